"""The annual exceedance budget: how many of the exceedances that a limit value allows have occurred."""

from typing import Literal, NamedTuple, TypedDict

import numpy as np

from ..core.numerics import divide_or_nan
from ..core.quality_control import QualityFlag
from .assessment import split_usable_and_suspect
from .indices import MIN_VALID_HOURS_PER_DAY
from .rules import Rule, compute_exceedance_bounds, find_consecutive_exceedances, find_daily_exceedances, reshape_by_day

MIN_ANNUAL_DATA_CAPTURE = 0.85
"""The fraction of days that must have a known outcome for a count to be reported as within its allowance."""
MIN_SUSTAINED_COLLAPSE_HOURS = 24
"""A collapsed reading is left out if the series has this many within a day of it."""


class StationBudget(TypedDict):
    """One station's budget. An annual rule has a `mean` in µg/m³; any other has `unit`, `used` and `left`."""

    unit: Literal["hours", "days"] | None
    allowed: int | None
    used: int | None
    left: int | None
    mean: float | None
    unknown_days: int
    outcome: str


class YearReadings(NamedTuple):
    """One pollutant in whole legal days, from the day before a year to its last complete day.

    Attributes:
        usable: `[hour, station]` readings in µg/m³, with NaN for missing and flagged ones.
        suspect: The flagged readings that could be real, on the same axes.
    """

    usable: np.ndarray
    suspect: np.ndarray
    is_year_complete: bool


class DailyExceedances(NamedTuple):
    """`[day of the year, station]` the exceedances of a rule, and whether gaps leave a day without one in doubt."""

    counts: np.ndarray
    is_unknown: np.ndarray


def select_counted_readings(values: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `usable` and `suspect` readings of `YearReadings`, from `values[hour, station, variable]`.

    The collapse check, which guards all-clears, also flags an analyser's brief dips to zero or below. Dropping them
    would bias the legal figures, so they count. The level before such a dip is suspect, since it may have continued.
    """
    usable, suspect = split_usable_and_suspect(values, flags)
    is_collapsed = flags == QualityFlag.COLLAPSED
    for station, variable in np.argwhere(is_collapsed.any(axis=0)):
        collapsed_hours = np.flatnonzero(is_collapsed[:, station, variable])
        window_starts, window_stops = np.searchsorted(collapsed_hours, [collapsed_hours - 24, collapsed_hours + 25])
        hours = collapsed_hours[window_stops - window_starts < MIN_SUSTAINED_COLLAPSE_HOURS]
        series = usable[:, station, variable]
        last_usable_hours = np.maximum.accumulate(np.where(np.isnan(series), 0, np.arange(len(series))))
        suspect[hours, station, variable] = series[last_usable_hours[hours]]
        series[hours] = values[hours, station, variable]
    return usable, suspect


def apply_official_means(readings: YearReadings, official_daily_means: np.ndarray) -> YearReadings:
    """Replace each day's hours by its value in `official_daily_means[day, station]`, unless that is NaN."""
    if np.isnan(official_daily_means).all():
        return readings
    official_hourly = np.repeat(official_daily_means, 24, axis=0)
    lacks_official_mean = np.isnan(official_hourly)
    return readings._replace(
        usable=np.where(lacks_official_mean, readings.usable, official_hourly),
        suspect=np.where(lacks_official_mean, readings.suspect, np.nan),
    )


def counts_hours(rule: Rule) -> bool:
    """Return whether the rule's exceedances are counted in hours, not in days."""
    return rule.period == "hour" and rule.hours == rule.days == 1


def find_exceedances(rule: Rule, readings: YearReadings) -> DailyExceedances:
    is_pending = np.zeros(readings.usable.shape, bool)
    is_certain, is_possible = compute_exceedance_bounds(
        rule, readings.usable, is_pending, readings.suspect > rule.effective_threshold
    )
    no_zones = np.zeros((readings.usable.shape[1], 0), bool)
    # Day 0 belongs to the previous year.
    is_day_exceeded = find_consecutive_exceedances(rule, find_daily_exceedances(rule, is_certain, no_zones))[1:]
    is_day_possible = find_consecutive_exceedances(rule, find_daily_exceedances(rule, is_possible, no_zones))[1:]
    counts = is_certain[1:].sum(1) if counts_hours(rule) else is_day_exceeded.astype(int)
    return DailyExceedances(counts, is_unknown=is_day_possible & ~is_day_exceeded)


def assess_annual_mean(rule: Rule, year_readings: YearReadings) -> list[StationBudget]:
    """Return each station's budget under a limit on the annual mean."""
    readings = year_readings.usable[24:]
    day_count = len(readings) // 24
    is_year_complete = year_readings.is_year_complete
    valid_hours_by_day = reshape_by_day(~np.isnan(readings)).sum(1)
    valid_hours = valid_hours_by_day.sum(0)
    means = divide_or_nan(np.nansum(readings, 0), valid_hours)
    unknown_days = (valid_hours_by_day < MIN_VALID_HOURS_PER_DAY).sum(0)
    has_capture = valid_hours >= max(rule.capture * 24 * day_count, 1)
    is_above = has_capture & (means > rule.effective_threshold)
    outcomes = np.where(
        is_above,
        "exceeded" if is_year_complete else "above so far",
        _get_compliant_outcomes(has_capture, is_year_complete),
    )
    return [
        StationBudget(
            unit=None,
            allowed=rule.allowed,
            used=None,
            left=None,
            mean=None if np.isnan(mean) else round(float(mean), 1),
            unknown_days=int(unknown_day_count),
            outcome=str(outcome),
        )
        for mean, unknown_day_count, outcome in zip(means, unknown_days, outcomes, strict=True)
    ]


def count_exceedances(rule: Rule, exceedances: DailyExceedances, is_year_complete: bool) -> list[StationBudget]:
    """Return each station's budget under a limit on hours or days."""
    day_count = len(exceedances.counts)
    used_counts = exceedances.counts.sum(0)
    allowed_count = rule.allowed or 0
    unknown_days = exceedances.is_unknown.sum(0)
    has_capture = day_count - unknown_days >= max(MIN_ANNUAL_DATA_CAPTURE * day_count, 1)
    outcomes = np.where(used_counts > allowed_count, "exceeded", _get_compliant_outcomes(has_capture, is_year_complete))
    return [
        StationBudget(
            unit="hours" if counts_hours(rule) else "days",
            allowed=rule.allowed,
            used=int(used_count),
            left=max(allowed_count - int(used_count), 0),
            mean=None,
            unknown_days=int(unknown_day_count),
            outcome=str(outcome),
        )
        for used_count, unknown_day_count, outcome in zip(used_counts, unknown_days, outcomes, strict=True)
    ]


def _get_compliant_outcomes(has_capture: np.ndarray, is_year_complete: bool) -> np.ndarray:
    """Return `[station]` the outcome that applies if the limit is not exceeded."""
    return np.where(has_capture, "not exceeded" if is_year_complete else "within so far", "unknown")
