"""A region's history in whole legal days."""

import numpy as np

from .history import History
from .numerics import compute_finite_mean

MIN_VALID_HOURS = 18
"""The hours that a daily value needs."""


def split_into_days(history: History, hourly: np.ndarray, max_day_count: int) -> tuple[int, np.ndarray]:
    """Return the first hour, and `hourly[hour of history, ...]` as `[day, 24, ...]`, of the last whole legal days."""
    day_offset = history.region.day_offset
    stop_hour = history.stop_hour - (history.stop_hour + day_offset) % 24
    day_count = min(max((stop_hour - history.start_hour) // 24, 0), max_day_count)
    start_hour = stop_hour - 24 * day_count
    first_row = start_hour - history.start_hour
    return start_hour, hourly[first_row : first_row + 24 * day_count].reshape(day_count, 24, *hourly.shape[1:])


def compute_valid_daily_means(days: np.ndarray) -> np.ndarray:
    """Return the means of `days[day, 24, ...]`; NaN with fewer than `MIN_VALID_HOURS`."""
    return np.where(np.isfinite(days).sum(axis=1) >= MIN_VALID_HOURS, compute_finite_mean(days, 1), np.nan)
