"""The forecast horizon, its lead bands, and the quantile levels of every forecast."""

import numpy as np

HORIZON_HOURS = 72
"""Hours forecast. Index 0 on a lead axis is the hour that starts at the issue time; users call it lead 1."""
DECILE_LEVELS = np.arange(1, 10) / 10
"""The probability levels 0.1 to 0.9 along a decile axis."""
LEAD_BANDS = {"1-6": slice(0, 6), "7-24": slice(6, 24), "25-48": slice(24, 48), "49-72": slice(48, 72)}
"""Each lead band's label, with leads counted from 1, and its slice of a lead axis."""
