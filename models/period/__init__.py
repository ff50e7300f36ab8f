"""The statistics of a month or a year of readings."""
