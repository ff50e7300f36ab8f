"""Ozone's AOT40, and its targets over several years, as in Directive 2008/50/EC, Annex VII."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ..core.numerics import compute_finite_mean, divide_or_nan
from ..hours import to_day_start_hour

AOT40_THRESHOLD = 80.0
"""In µg/m³, which is 40 ppb."""
AOT40_HOURS = range(8, 20)
"""The hours that start from 08:00 and end by 20:00."""
MIN_AOT40_CAPTURE = 0.9
AOT40_MONTHS = {"vegetation": range(5, 8), "forest": range(4, 10)}
AOT40_TARGET = 18_000
AOT40_LONG_TERM_OBJECTIVE = 6_000
"""In µg/m³·h, both for vegetation. The target applies to the mean of `AOT40_YEAR_COUNT` years."""
AOT40_YEAR_COUNT = 5
MIN_AOT40_YEAR_COUNT = 3
HEALTH_TARGET_YEAR_COUNT = 3
SUMMER_MONTHS = range(4, 10)
MIN_VALID_SUMMER_MONTHS = 5
MIN_VALID_DAYS_PER_MONTH = 27
CET_UTC_OFFSET = 1
EUROPEAN_UTC_OFFSETS = range(-1, 4)


class Aot40(NamedTuple):
    """`[station]` sums in µg/m³·h over the season's hours so far.

    Attributes:
        capture: The fraction of those hours that were measured.
        estimate: `measured` divided by `capture`; NaN below `MIN_AOT40_CAPTURE`.
    """

    measured: np.ndarray
    capture: np.ndarray
    estimate: np.ndarray
    is_season_complete: bool


def compute_aot40(hourly: np.ndarray, year: int, day_offset: int, months: range) -> Aot40 | None:
    """Return the AOT40 of `months`, or None if they have not begun.

    Args:
        hourly: `[hour, station]` in µg/m³, from the start of the legal `year`.
        day_offset: The legal day's offset from UTC. Outside Europe it replaces Central European Time.
    """
    clock_offset = CET_UTC_OFFSET if day_offset in EUROPEAN_UTC_OFFSETS else day_offset
    hours = to_day_start_hour(date(year, 1, 1), day_offset) + np.arange(len(hourly))
    start_hour = to_day_start_hour(date(year, months.start, 1), clock_offset)
    stop_hour = to_day_start_hour(date(year, months.stop, 1), clock_offset)
    is_counted = (hours >= start_hour) & (hours < stop_hour) & np.isin((hours + clock_offset) % 24, AOT40_HOURS)
    values = hourly[is_counted]
    if not len(values):
        return None
    capture = np.mean(~np.isnan(values), axis=0)
    measured = np.where(capture > 0, np.nansum(np.maximum(values - AOT40_THRESHOLD, 0), axis=0), np.nan)
    estimate = np.where(capture >= MIN_AOT40_CAPTURE, divide_or_nan(measured, capture), np.nan)
    season_hour_count = (stop_hour - start_hour) // 24 * len(AOT40_HOURS)
    return Aot40(measured, capture, estimate, is_season_complete=len(values) == season_hour_count)


def has_summer_capture(daily_maxima: np.ndarray, year: int) -> np.ndarray:
    """Return `[station]` whether `daily_maxima[day of the year, station]` suffice for a year's count of days."""
    days = np.datetime64(date(year, 1, 1)) + np.arange(len(daily_maxima))
    months = days.astype("datetime64[M]").astype(int) % 12 + 1
    valid_day_counts = np.array([np.sum(~np.isnan(daily_maxima[months == month]), axis=0) for month in SUMMER_MONTHS])
    return np.sum(valid_day_counts >= MIN_VALID_DAYS_PER_MONTH, axis=0) >= MIN_VALID_SUMMER_MONTHS


def average_years(annual_values: np.ndarray, min_year_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[station]` the mean of `annual_values[year, station]`, NaN with too few years, and the years' count."""
    year_counts = np.count_nonzero(~np.isnan(annual_values), axis=0)
    return np.where(year_counts >= min_year_count, compute_finite_mean(annual_values, 0), np.nan), year_counts
