"""Parsers from files, HTTP responses and DataFrames to `Readings`. The entry points are in `files`."""
