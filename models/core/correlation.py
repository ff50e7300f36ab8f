"""Lagged correlation of series with gaps."""

from collections.abc import Sequence

import numpy as np


def compute_lagged_correlation(first: np.ndarray, second: np.ndarray, lags: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return `[lag]` correlations of `first[time]` with `second[time + lag]`, over the times that have both values.

    The result is 0 where no time has both values, or where a series is constant.
    """
    series = np.stack([first, second])
    is_present = ~np.isnan(series)
    anomalies = np.where(is_present, series - np.nanmean(series, axis=1, keepdims=True), 0)
    weights = is_present.astype(float)
    variances = (anomalies**2).sum(axis=1) / weights.sum(axis=1)
    scale = float(np.sqrt(variances.prod())) or np.inf
    product_sums = np.zeros(len(lags))
    pair_counts = np.zeros(len(lags))
    for index, lag in enumerate(lags):
        overlap = max(len(first) - lag, 0)
        product_sums[index] = anomalies[0, :overlap] @ anomalies[1, lag:]
        pair_counts[index] = weights[0, :overlap] @ weights[1, lag:]
    return product_sums / np.maximum(pair_counts, 1) / scale
