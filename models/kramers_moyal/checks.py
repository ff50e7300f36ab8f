"""Tests of the Langevin equation's assumptions: the Markov property, no measurement noise, and white Gaussian noise."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..core.correlation import compute_lagged_correlation
from .moments import MIN_INCREMENTS_PER_CELL, Grid

MARKOV_BIN_COUNT = 13
NEGLIGIBLE_CORRELATION = 0.1
"""A correlation below this explains under 1% of a variance. With years of data, any correlation is significant."""


@dataclass(frozen=True)
class MarkovTestResult:
    """The densities of x(t) given x(t - 1), and given also that x(t - `lag`) lay in its modal bin.

    Attributes:
        one_point_density: `[bin of x(t - 1), bin of x(t)]`; NaN in a row with too few values.
        two_point_density: The same, with the additional condition on x(t - `lag`).
        conditioning_value: The centre of the modal bin.
        total_variation: The distance between the two densities, from 0 to 1, averaged over all pairs of earlier bins.
        partial_correlation: Of x(t) and x(t - `lag`) given x(t - 1); unlike `total_variation`, it needs no bins.
    """

    lag: int
    bin_centres: np.ndarray
    one_point_density: np.ndarray
    two_point_density: np.ndarray
    conditioning_value: float
    total_variation: float
    partial_correlation: float

    @property
    def is_markov(self) -> bool:
        return abs(self.partial_correlation) < NEGLIGIBLE_CORRELATION


def markov_test(series: np.ndarray, lag: int) -> MarkovTestResult:
    """Test whether x(t) in `series[time]` depends on x(t - `lag`) given x(t - 1), as in the paper's Section 4."""
    triples = np.column_stack([series[:-lag], series[lag - 1 : -1], series[lag:]])
    triples = triples[~np.isnan(triples).any(axis=1)]
    grid = Grid.from_series(series, MARKOV_BIN_COUNT)
    counts, _ = np.histogramdd(triples, MARKOV_BIN_COUNT, [(grid.low[0], grid.high[0])] * 3)
    one_point = _normalise_counts(counts.sum(0))
    two_point = _normalise_counts(counts)
    total_variation = np.nansum(np.abs(two_point - one_point).sum(-1) / 2 * counts.sum(-1)) / max(counts.sum(), 1)
    modal_bin = counts.sum((1, 2)).argmax()
    bin_width = (grid.high[0] - grid.low[0]) / MARKOV_BIN_COUNT
    precision = np.linalg.pinv(np.cov(triples.T))
    bin_centres = grid.axes[0]
    return MarkovTestResult(
        lag=lag,
        bin_centres=bin_centres,
        one_point_density=one_point / bin_width,
        two_point_density=two_point[modal_bin] / bin_width,
        conditioning_value=bin_centres[modal_bin],
        total_variation=total_variation,
        partial_correlation=-precision[0, 2] / np.sqrt(precision[0, 0] * precision[2, 2]),
    )


def _normalise_counts(counts: np.ndarray) -> np.ndarray:
    """Return probabilities along the last axis of `counts`; NaN where the total is too small."""
    totals = counts.sum(-1)
    return counts / np.where(totals < MIN_INCREMENTS_PER_CELL, np.nan, totals)[..., None]


def measurement_noise(series: np.ndarray) -> float:
    """Return the fraction of the variance of `series[time]` that is white measurement noise.

    Such noise makes M / tau diverge as tau goes to 0, because the autocorrelation then extrapolates to less than 1.
    """
    lag_1, lag_2 = compute_lagged_correlation(series, series, [1, 2])
    return float(np.clip(1 - lag_1**2 / lag_2, 0, 1)) if min(lag_1, lag_2) > 0 else 1.0


@dataclass(frozen=True)
class NoiseTestResult:
    """Statistics that compare reconstructed noise with Equation 4.

    Attributes:
        autocorrelation: `[lag]` from 0.
        normal_distance: The maximum difference between its CDF and the normal CDF, in the central 95%.
    """

    variance: float
    autocorrelation: np.ndarray
    skewness: float
    excess_kurtosis: float
    normal_distance: float

    @property
    def max_autocorrelation(self) -> float:
        return float(np.abs(self.autocorrelation[1:]).max())

    @property
    def is_white(self) -> bool:
        return self.max_autocorrelation < NEGLIGIBLE_CORRELATION

    @property
    def is_gaussian(self) -> bool:
        return self.normal_distance < 0.05


def noise_test(noise: np.ndarray, max_lag: int = 48) -> NoiseTestResult:
    """Test whether one variable's `noise[time]` is white and Gaussian."""
    values = noise[~np.isnan(noise)]
    standardised = np.sort(values - values.mean()) / values.std()
    levels = np.linspace(0.025, 0.975, 39)
    empirical_cdf = np.searchsorted(standardised, [NormalDist().inv_cdf(level) for level in levels]) / len(values)
    return NoiseTestResult(
        variance=float(values.var()),
        autocorrelation=compute_lagged_correlation(noise, noise, range(max_lag + 1)),
        skewness=float(np.mean(standardised**3)),
        excess_kurtosis=float(np.mean(standardised**4) - 3),
        normal_distance=float(np.abs(empirical_cdf - levels).max()),
    )
