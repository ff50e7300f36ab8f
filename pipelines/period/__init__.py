"""The period report: the figures that an agency owes for a month or a year."""
