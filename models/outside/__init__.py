"""Forecasts from other sources: their correction by station, and the weight that they earn in the blend."""
