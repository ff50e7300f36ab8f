"""The reason for a forecast, and what Sunday's traffic would change, as tables and sentences."""
