"""Parsers for the formats of particular providers. Both the feeds and `files` call them."""
