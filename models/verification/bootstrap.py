"""Confidence intervals of scores. Errors are autocorrelated over days, so days are resampled in blocks."""

from functools import lru_cache

import numpy as np

from .sums import ScoreTerm, compute_scores

BLOCK_DAYS = 7
RESAMPLE_COUNT = 1000
MIN_BOOTSTRAP_DAYS = 3 * BLOCK_DAYS


def compute_confidence_intervals(daily_sums: np.ndarray) -> dict[str, np.ndarray]:
    """Return each score's 95% interval as `[low, high]`, by the circular block bootstrap.

    A member and its baselines are resampled on the same days of `daily_sums[day, ScoreTerm]`. The intervals are NaN
    with fewer than `MIN_BOOTSTRAP_DAYS` scored days.
    """
    daily_sums = daily_sums[daily_sums[:, ScoreTerm.COUNT] > 0]
    day_count = len(daily_sums)
    if day_count < MIN_BOOTSTRAP_DAYS:
        return {name: np.full(2, np.nan) for name in compute_scores(np.zeros(len(ScoreTerm)))}
    resampled_scores = compute_scores((_draw_day_counts(day_count) @ daily_sums).T)
    intervals = np.quantile(list(resampled_scores.values()), [0.025, 0.975], axis=1).T
    return dict(zip(resampled_scores, intervals, strict=True))


def compute_mean_interval(daily_sums: np.ndarray, daily_counts: np.ndarray) -> tuple[float, float] | None:
    """Return the 95% interval of the mean of all cases, from each `[day]` that has any; None with too few days."""
    if len(daily_counts) < MIN_BOOTSTRAP_DAYS:
        return None
    day_counts = _draw_day_counts(len(daily_counts))
    low, high = np.quantile(day_counts @ daily_sums / (day_counts @ daily_counts), [0.025, 0.975]).tolist()
    return low, high


@lru_cache(maxsize=8)
def _draw_day_counts(day_count: int) -> np.ndarray:
    """Return `[resample, day]` how often each day is drawn."""
    block_count = round(day_count / BLOCK_DAYS)
    block_starts = np.random.default_rng(0).multinomial(block_count, np.full(day_count, 1 / day_count), RESAMPLE_COUNT)
    return np.sum([np.roll(block_starts, shift, axis=1) for shift in range(BLOCK_DAYS)], axis=0, dtype=float)
