"""Following the level: how far an episode lifts the last day and the forecast above the usual level.

An average of members that were fitted to mostly ordinary days shrinks towards the usual level, and is too sure of
itself in an episode. The blend therefore raises and widens its forecast in proportion to this elevation.
All values are in `to_log` units.
"""

import numpy as np

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean

ONSET = 0.2
"""The excess over the usual level at which an episode begins to count."""
MAX_EXCESS = 1.5
"""Beyond this excess, `surge` follows the level."""
FORECAST_SHARE = 0.5
"""The weight of the forecast's excess. The rest is that of the last 24 readings."""
TAIL_EXPONENT = 0.3
TAIL_FACTOR_RANGE = 0.65, 1.2
USUAL_NINTH_DECILE = 0.5
"""The ninth decile's excess over the usual level at which the fitted tail applies unchanged."""
_LEAD_FACTORS = np.interp(np.arange(HORIZON_HOURS), [0, 12], [0.3, 1])[:, None, None]
"""The first leads stay near the newest reading, which already holds the level."""


def compute_elevation(median: np.ndarray, recent_level: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the elevation `[lead, station, pollutant]`, which is 0 on an ordinary day.

    Args:
        median: `[lead, station, pollutant]` the members' blended median.
        recent_level: `[station, pollutant]` the mean of the last 24 readings; NaN without any.
        baseline: `[lead, station, pollutant]` the rolling baseline.
    """
    usual_level = compute_finite_mean(baseline, 0)
    forecast_excess = np.clip(median - usual_level - ONSET, 0, MAX_EXCESS)
    recent_excess = np.clip(recent_level - usual_level - ONSET, 0, MAX_EXCESS)
    elevation = FORECAST_SHARE * np.nan_to_num(forecast_excess) + (1 - FORECAST_SHARE) * np.nan_to_num(recent_excess)
    return _LEAD_FACTORS * elevation


def compute_tail_factor(ninth_decile: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the factor on the tail above `ninth_decile`. All three are `[lead, station, pollutant]`.

    One tail is fitted to all hours, but a high ninth decile is passed by proportionally less than a low one.
    """
    regional_level = compute_finite_mean(compute_finite_mean(baseline, 0), 0)
    excess = np.nan_to_num(ninth_decile - regional_level - USUAL_NINTH_DECILE)
    return np.clip(np.exp(-TAIL_EXPONENT * excess), *TAIL_FACTOR_RANGE)
