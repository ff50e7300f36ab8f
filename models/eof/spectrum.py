"""Significance of modes: sampling errors, the elbow, numerical zeros, noise, and propagating pairs."""

from typing import NamedTuple

import numpy as np

from ..core.correlation import compute_lagged_correlation
from .decomposition import Decomposition, decompose

MAX_AUTOCORRELATION_LAG = 14 * 24
"""The maximum number of steps over which an autocorrelation is summed."""
MIN_QUADRATURE_CORRELATION = 0.5
"""A propagating pair has a `ModePair.quadrature` above this."""
MIN_VARIANCE_RATIO = 0.5
"""A propagating pair has a `ModePair.variance_ratio` above this."""


def independent_samples(component: np.ndarray) -> float:
    """Return the effective sample size for the variance of `component[time]`, in independent Gaussian values.

    Both autocorrelation and spikes, such as fireworks, make it much smaller than the number of rows.
    """
    squares = component**2
    value_count = int(np.count_nonzero(~np.isnan(component)))
    if not np.nanvar(squares):
        return value_count
    max_lag = min(MAX_AUTOCORRELATION_LAG, value_count // 20)
    autocorrelation = compute_lagged_correlation(squares, squares, range(1, max_lag + 1))
    correlation_time = 1 + 2 * autocorrelation[np.minimum.accumulate(autocorrelation) > 0].sum()
    return min(value_count, float(value_count * 2 * np.nanmean(squares) ** 2 / np.nanvar(squares) / correlation_time))


def north_errors(variances: np.ndarray, sample_size: np.ndarray | float) -> np.ndarray:
    """Return the sampling error of each eigenvalue for the effective `sample_size` (Equation 4.10)."""
    return variances * np.sqrt(2 / sample_size)


def separated(variances: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return whether each of the first `len(errors)` modes has an error bar that overlaps no neighbour's (North)."""
    combined_errors = errors + np.append(errors[1:], 0)
    is_separated_from_next = np.append(-np.diff(variances), np.inf)[: len(errors)] > combined_errors
    return is_separated_from_next & np.append(True, is_separated_from_next[:-1])


def elbow(variances: np.ndarray) -> int:
    """Return the number of modes before the point of the spectrum that is furthest below its chord."""
    chord = np.linspace(variances[0], variances[-1], len(variances))
    return max(int(np.argmax(chord - variances)), 1)


def numerical_zeros(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values of a `table` without gaps, and whether each is numerically zero (Equation 4.9)."""
    singular_values = np.linalg.svd(table, compute_uv=False)
    # Rounding error grows with the size of the table, so the text's unscaled epsilon would miss a true zero.
    return singular_values, singular_values <= singular_values[0] * np.finfo(float).eps * max(table.shape)


def reconstruction_errors(decomposition: Decomposition, truth: np.ndarray) -> np.ndarray:
    """Return the RMSE against `truth[time, station]` of the reconstructions with 0, 1, 2... modes, ignoring NaN."""
    residual = truth - decomposition.mean
    mean_squared_errors = [np.nanmean(residual**2)]
    for component, pattern in zip(decomposition.components.T, decomposition.patterns.T, strict=True):
        residual -= np.outer(component, pattern)
        mean_squared_errors.append(np.nanmean(residual**2))
    return np.sqrt(mean_squared_errors)


def with_noise(table: np.ndarray, standard_deviation: float, modes: int | None = None) -> Decomposition:
    """Decompose `table` plus independent Gaussian noise with the given `standard_deviation`."""
    return decompose(table + np.random.default_rng(0).normal(0, standard_deviation, table.shape), modes)


class ModePair(NamedTuple):
    """A mode and the next one.

    Attributes:
        mode: The index of the first mode.
        variance_ratio: The second mode's variance divided by the first's.
        lag: The steps by which the second follows the first. For a travelling wave, a quarter of its period.
        quadrature: The antisymmetric part of their correlation at that lag; 1 for a pure wave.
    """

    mode: int
    variance_ratio: float
    lag: int
    quadrature: float

    @property
    def propagates(self) -> bool:
        return self.quadrature > MIN_QUADRATURE_CORRELATION and self.variance_ratio > MIN_VARIANCE_RATIO


def neighbouring_pairs(decomposition: Decomposition, modes: int, max_lag: int = 72) -> list[ModePair]:
    """Compare each of the leading `modes` with the next one, at lags up to `max_lag` steps."""
    components = decomposition.components.T[:modes]
    variances = decomposition.variances
    lags = np.arange(1, max(min(max_lag, components.shape[1] // 4), 1) + 1)
    pairs = []
    for mode in range(len(components) - 1):
        if variances[mode + 1] < 1e-12 * variances[0]:
            break
        first, second = components[mode : mode + 2]
        forward = compute_lagged_correlation(first, second, lags)
        backward = compute_lagged_correlation(second, first, lags)
        quadrature = np.abs(forward - backward) / 2
        # A wave has a peak every half period. The first peak is at a quarter period.
        peak = int(np.argmax((quadrature >= 0.9 * quadrature.max()) & (quadrature >= np.append(quadrature[1:], 0))))
        variance_ratio = float(variances[mode + 1] / variances[mode])
        pairs.append(ModePair(mode, variance_ratio, int(lags[peak]), float(quadrature[peak])))
    return pairs
