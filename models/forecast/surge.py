"""Following a surge: readings that stay far above what the recent forecasts allowed for, as in dust or smoke.

The members are trained on ordinary conditions, and forecast such a level to decay within hours. No predictor explains
the surge, so none can predict its end: the correction extends the level and widens the forecast.
All values are in `to_log` units.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean, get_median

WINDOW_HOURS = 12
"""Hours of readings that are compared with the forecasts. Their median ignores a short plume, such as fireworks."""
NEWEST_HOURS = 3
MIN_CEILING_LEAD = 12
"""Shorter leads follow the newest readings by themselves, and would hide that the forecast for tomorrow does not."""
ONSET_EXCESS = np.log(1.5)
FULL_EXCESS = np.log(2.2)
"""How far the readings exceed the forecasts' ninth decile where the correction starts, and where it is complete."""
DECAY_HOURS = np.array([18, 36, 72, 120, 200, 300, 500, 500, 500])
"""For each decile, the lead at which 1/e of its distance to the surge is still added."""
DECILE_OFFSETS = np.linspace(-0.3, 0.3, 9)
"""Where each decile lies relative to the surge's level, if the surge lasts."""


class Surge(NamedTuple):
    """A measured surge. Each array is `[station, pollutant]`.

    Attributes:
        strength: From 0 to 1.
        level: The sustained level of the readings.
        excess: How far that is above the recent forecasts' ninth decile.
    """

    strength: np.ndarray
    level: np.ndarray
    excess: np.ndarray


def get_recent_ceiling(
    forecasts: Iterable[tuple[int, np.ndarray]], fallback: np.ndarray, issue_hour: int
) -> np.ndarray:
    """Return `[hour, station, pollutant]` the mean ninth decile that was forecast for the hours before `issue_hour`.

    Args:
        forecasts: Each earlier forecast's issue hour and its ninth decile, `[lead, station, pollutant]`.
        fallback: The value for hours that no forecast covers. Its shape is that of the result.
    """
    hours = np.arange(issue_hour - len(fallback), issue_hour)
    aligned = [np.full(fallback.shape, np.nan, np.float32)]
    for forecast_hour, ninth_decile in forecasts:
        leads = hours - forecast_hour
        is_covered = (leads >= MIN_CEILING_LEAD) & (leads < HORIZON_HOURS)
        aligned.append(np.where(is_covered[:, None, None], ninth_decile[leads.clip(0, HORIZON_HOURS - 1)], np.nan))
    ceiling = compute_finite_mean(np.stack(aligned), 0)
    return np.where(np.isnan(ceiling), fallback, ceiling)


def measure_surge(readings: np.ndarray, ceiling: np.ndarray) -> Surge:
    """Measure how far `readings` stay above `ceiling`.

    Args:
        readings: `[hour, station, pollutant]` up to the issue time. The newest `WINDOW_HOURS` present ones count.
        ceiling: The result of `get_recent_ceiling` for the same hours.
    """
    is_present = ~np.isnan(readings)
    recency_rank = np.cumsum(is_present[::-1], axis=0)[::-1]
    in_window = is_present & (recency_rank <= WINDOW_HOURS)
    is_newest = is_present & (recency_rank <= NEWEST_HOURS)

    def get_sustained_value(values: np.ndarray) -> np.ndarray:
        window_median = get_median(np.where(in_window, values, np.nan), axis=0)
        newest_median = get_median(np.where(is_newest, values, np.nan), axis=0)
        return np.minimum(window_median, newest_median)

    excess = get_sustained_value(readings - ceiling)
    strength = np.clip((excess - ONSET_EXCESS) / (FULL_EXCESS - ONSET_EXCESS), 0, 1)
    has_enough_readings = in_window.sum(axis=0) >= WINDOW_HOURS // 2
    return Surge(np.where(has_enough_readings, strength, 0), np.nan_to_num(get_sustained_value(readings)), excess)


def hold_ceiling(ninth_decile: np.ndarray, surge: Surge, baseline: np.ndarray) -> np.ndarray:
    """Return `ninth_decile[lead, station, pollutant]`, capped in a full surge at the ceiling that the surge broke.

    The members rise with a surge, which would end it while it lasts. It ends when the readings fall instead, or
    when `baseline[lead, station, pollutant]` has adapted to a permanent change.
    """
    broken_ceiling = np.where(surge.strength == 1, surge.level - surge.excess, np.inf)
    return np.minimum(ninth_decile, np.maximum(broken_ceiling, baseline)).astype(ninth_decile.dtype)


def apply_surge_correction(deciles: np.ndarray, strength: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Return `deciles[9, lead, station, pollutant]` raised towards `level`; unchanged where `strength` is 0."""
    if not strength.any():
        return deciles
    targets = level + DECILE_OFFSETS[:, None, None, None]
    shares = np.exp(-np.arange(HORIZON_HOURS) / DECAY_HOURS[:, None])[..., None, None]
    raised = deciles + strength * shares * np.maximum(targets - deciles, 0)
    return np.sort(raised, axis=0).astype(np.float32)
