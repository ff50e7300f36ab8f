"""The directives' daily values and percentiles. Hourly arrays are `[hour, station]` in whole legal days, in µg/m³."""

import numpy as np

from ..alerts.budget import counts_hours
from ..alerts.indices import MIN_VALID_HOURS_PER_DAY
from ..alerts.rules import ROUNDING_TOLERANCE, AveragingPeriod, Rule, compute_period_means, reshape_by_day

LEGAL_PERCENTILES = {90.41: 90.4}
"""Directive 2008/50/EC, Annex I, states the percentile for 35 days with one decimal."""


def compute_daily_values(
    period: AveragingPeriod, hourly: np.ndarray, min_valid_count: int = MIN_VALID_HOURS_PER_DAY
) -> np.ndarray:
    """Return `[day, station]` the daily mean, or the highest mean over `period` that ends on the day.

    It is NaN with fewer than `min_valid_count` hours, or for `8h` with fewer running means.
    """
    means = compute_period_means(period, hourly)
    counted_values = means if period == "8h" else reshape_by_day(hourly)
    has_capture = np.count_nonzero(~np.isnan(counted_values), axis=1) >= min_valid_count
    return np.where(has_capture, np.fmax.reduce(means, axis=1), np.nan)


def compute_percentile(values: np.ndarray, percentile: float) -> np.ndarray:
    """Return for each column the valid value of rank `percentile` × count / 100, rounded half up; NaN without any."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    valid_counts = np.count_nonzero(~np.isnan(values), axis=0)
    ranks = np.floor(percentile * valid_counts / 100 + 0.5 + ROUNDING_TOLERANCE).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), np.maximum(ranks - 1, 0)[None], axis=0)[0]


def get_equivalent_percentile(rule: Rule) -> float | None:
    """Return the percentile that is above the threshold if a full year has more exceedances than `rule` allows."""
    if not rule.allowed or rule.period == "year" or rule.hours > 1 or rule.days > 1:
        return None
    value_count = 8760 if counts_hours(rule) else 365
    percentile = round(100 * max(1 - rule.allowed / value_count, 0), 2)
    return LEGAL_PERCENTILES.get(percentile, percentile)


def compute_rule_percentile(rule: Rule, percentile: float, hourly: np.ndarray) -> np.ndarray:
    """Return `[station]` a percentile of the values that `rule` counts. `hourly` starts one day early."""
    if counts_hours(rule):
        return compute_percentile(hourly[24:], percentile)
    return compute_percentile(compute_daily_values(rule.period, hourly, rule.get_min_valid_hours(24))[1:], percentile)
