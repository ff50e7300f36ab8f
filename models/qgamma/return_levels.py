"""Intervals of return levels. High hours come in episodes, so hours are left out or resampled in whole blocks."""

import numpy as np
from scipy import stats

from ..errors import InputError
from .distribution import QGamma, fit

BLOCK_HOURS = 168
JACKKNIFE_GROUP_COUNT = 8
RESAMPLE_COUNT = 400


def assign_blocks(hours: np.ndarray) -> np.ndarray:
    """Return the index of the block of each of the ascending `hours`: its week, or less in a short record."""
    block_hours = np.clip(len(hours) // (2 * JACKKNIFE_GROUP_COUNT), 1, BLOCK_HOURS)
    return np.unique(hours // block_hours, return_inverse=True)[1]


def fit_jackknife(values: np.ndarray, block_indices: np.ndarray) -> list[QGamma]:
    """Fit positive `values` once without each group of blocks. Return no fit if too few values would remain."""
    subsets = [values[block_indices % JACKKNIFE_GROUP_COUNT != group] for group in range(JACKKNIFE_GROUP_COUNT)]
    try:
        return [fit(subset) for subset in subsets]
    except InputError:
        return []


def compute_fitted_interval(full_fit: QGamma, jackknife_fits: list[QGamma], probability: np.ndarray) -> np.ndarray:
    """Return `[low and high, probability]` the 95% interval of the level that `full_fit` exceeds with `probability`."""
    group_count = len(jackknife_fits)
    if not group_count:
        return np.full((2, len(probability)), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):  # a probability of 1 has the level 0
        log_levels = np.log([subset_fit.isf(probability) for subset_fit in jackknife_fits])
        standard_error = np.sqrt((group_count - 1) * log_levels.var(axis=0))
    factor = np.exp(stats.t.ppf(0.975, group_count - 1) * standard_error)
    return full_fit.isf(probability) * np.array([1 / factor, factor])


def compute_observed_interval(values: np.ndarray, block_indices: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return `[low and high, probability]` the bootstrap's 95% interval of an upper quantile of the sorted `values`.

    It cannot reach above the highest value, so it is too narrow for a level that only a few hours exceed.
    """
    block_sizes = np.bincount(block_indices)
    block_count = len(block_sizes)
    draw_counts = np.random.default_rng(0).multinomial(
        block_count, np.full(block_count, 1 / block_count), RESAMPLE_COUNT
    )
    # A resample's quantile is rarely deeper in the tail than this; if it is, the last value stands for it.
    tail_size = min(int(3 * probability.max() * len(values)) + 200, len(values))
    tail_values = values[::-1][:tail_size]
    cumulative_counts = draw_counts[:, block_indices[::-1][:tail_size]].cumsum(axis=1)
    ranks = np.outer(draw_counts @ block_sizes, probability)
    indices = np.array([np.searchsorted(*pair, side="right") for pair in zip(cumulative_counts, ranks, strict=True)])
    return np.quantile(tail_values[np.minimum(indices, tail_size - 1)], [0.025, 0.975], axis=0)
