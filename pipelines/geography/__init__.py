"""The user's places and boundaries."""
