"""Array statistics that skip NaN, and return NaN without a warning where there are no values."""

import numpy as np


def get_median(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the median of the values along `axis` that are not NaN. Several times faster than `np.nanmedian`."""
    if values.shape[axis] == 0:
        return values.sum(axis) * np.nan
    ordered = np.sort(values, axis)
    counts = np.count_nonzero(~np.isnan(values), axis, keepdims=True)
    lower = np.take_along_axis(ordered, np.maximum(counts - 1, 0) // 2, axis)
    upper = np.take_along_axis(ordered, counts // 2, axis)
    return ((lower + upper) / 2).squeeze(axis)


def divide_or_nan(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """Return the quotient, NaN where `denominator` is zero."""
    return numerator / np.where(np.equal(denominator, 0), np.nan, denominator)


def compute_finite_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of the finite values along `axis`. Single-precision input gives a single-precision result."""
    is_finite = np.isfinite(values)
    return divide_or_nan(np.where(is_finite, values, 0).sum(axis), is_finite.sum(axis, np.float32))


def compute_weighted_means(weights: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return `[..., filter, column]` means of the finite values of `series[..., hour, column]`.

    Each row of `weights[filter, hour]` holds the non-negative weights of one mean.
    """
    is_finite = np.isfinite(series)
    return divide_or_nan(weights @ np.where(is_finite, series, 0), weights @ is_finite.astype(np.float32))


def compute_decay_weights(hour_count: int, timescale_hours: tuple[float, ...]) -> np.ndarray:
    """Return `[timescale, hour]` weights that are 1 at the last hour and fall to 1/e one timescale earlier."""
    age_hours = np.arange(hour_count)[::-1]
    exponents = age_hours / np.array(timescale_hours)[:, None]
    # The cap keeps single-precision weights from underflowing to zero.
    return np.exp(-np.minimum(exponents, 60)).astype(np.float32)
