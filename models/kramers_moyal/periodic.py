"""The paper's two-step detrending (Equations 1 and 2). It looks ahead, so the service uses `models.detrend`."""

import numpy as np

HOURS_PER_WEEK = 7 * 24
WEEKS_PER_YEAR = 52
BLOCK_DAYS = 14
SAMPLES_PER_MEAN = 11
"""The number of values in each mean of the paper, which has eleven years of data."""
_HOURS_PER_YEAR = HOURS_PER_WEEK * WEEKS_PER_YEAR


def count_smoothing_weeks(series: np.ndarray) -> int:
    """Return the odd number of neighbouring weeks that gives each mean at least `SAMPLES_PER_MEAN` values."""
    year_count = max(round(np.count_nonzero(~np.isnan(series)) / _HOURS_PER_YEAR), 1)
    return int(np.ceil(SAMPLES_PER_MEAN / year_count)) | 1


def detrend(series: np.ndarray, civil_hours: np.ndarray | None = None) -> np.ndarray:
    """Subtract the mean 52-week cycle from hourly `series[time]`, and then the mean day of each 14-day block.

    `civil_hours[time]` makes the cycles follow daylight saving time; by default it is the row index. A value that is
    the only one in its mean becomes NaN.
    """
    hours = np.arange(len(series)) if civil_hours is None else civil_hours - civil_hours[0]
    hour_of_year = hours % _HOURS_PER_YEAR
    week_count = count_smoothing_weeks(series)
    sums = _sum_by_bin(series, hour_of_year, _HOURS_PER_YEAR)
    shifted_sums = [np.roll(sums, HOURS_PER_WEEK * (week - week_count // 2), axis=1) for week in range(week_count)]
    total, count = np.sum(shifted_sums, axis=0)[:, hour_of_year]
    series = series - total / np.where(count > 1, count, np.nan)

    # The remaining days join the last block, because a short block would have too few values in each mean.
    block_count = max(len(series) // (BLOCK_DAYS * 24), 1)
    bin_indices = np.minimum(hours // (BLOCK_DAYS * 24), block_count - 1) * 24 + hours % 24
    total, count = _sum_by_bin(series, bin_indices, block_count * 24)[:, bin_indices]
    return series - total / np.where(count > 1, count, np.nan)


def estimate_variance_loss(series: np.ndarray, civil_hours: np.ndarray | None = None) -> float:
    """Return the fraction of the variance that `detrend` removes from white noise with the gaps of `series`."""
    noise = np.where(np.isnan(series), np.nan, np.random.default_rng(0).normal(size=len(series)))
    return float(1 - np.nanvar(detrend(noise, civil_hours)) / np.nanvar(noise))


def _sum_by_bin(series: np.ndarray, bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the sum and the count `[2, bin]` of the values of `series` that are not NaN."""
    is_present = ~np.isnan(series)
    totals = np.bincount(bin_indices[is_present], series[is_present], bin_count)
    counts = np.bincount(bin_indices[is_present], minlength=bin_count)
    return np.array([totals, counts])
