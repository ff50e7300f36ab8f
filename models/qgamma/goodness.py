"""Goodness of fit of the q-Gamma and of common alternative distributions to a series of concentrations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, signal, stats

from .distribution import QGamma, fit, fit_binned, select_positive_values
from .return_levels import assign_blocks, compute_fitted_interval, compute_observed_interval, fit_jackknife

LIKELIHOOD_FIT_NAME = "q-Gamma, likelihood"
LEAST_SQUARES_FIT_NAME = "q-Gamma, least squares"
ALTERNATIVE_DISTRIBUTIONS = {"Gamma": stats.gamma, "Lognormal": stats.lognorm, "Weibull": stats.weibull_min}
HISTOGRAM_BIN_COUNT = 60
"""The number of bins below the 99.9th percentile."""
MAX_CDF_DISTANCE = 0.03
"""A fit is poor if its Kolmogorov-Smirnov distance exceeds both this and the 5% critical value."""
MAX_TAIL_RELATIVE_ERROR = 0.2
"""A fitted return level that is further than this from the observed one disagrees with it."""
TAIL_EXCEEDANCE_COUNTS = np.array([100, 30, 10, 5, 3, 2, 1.01])
"""The tail is judged at the levels that this many hours of the record exceed."""
MIN_RELIABLE_EXCEEDANCE_COUNT = 3
"""With fewer hours above it, an observed level has no interval."""
MIN_DECISIVE_EXCEEDANCE_COUNT = 30
"""With this many hours above an observed level, a fit that disagrees is poor even if they form one episode."""


class GoodnessOfFit(NamedTuple):
    """Measures of fit. The field names are the columns of `goodness.csv`.

    Attributes:
        ssr: The sum of the squared residuals of the histogram's counts.
        distance: The Kolmogorov-Smirnov distance between the fitted and the empirical CDF.
    """

    log_likelihood: float
    aic: float
    bic: float
    anderson_darling: float
    ssr: float
    distance: float


@dataclass(frozen=True)
class Comparison:
    """Every distribution fitted to one series.

    Attributes:
        values: The positive values, sorted.
        excluded_count: The number of values that were zero or negative.
        bin_edges, bin_counts: The histogram. Its last bin is open, so that every value is counted.
        distributions: By name. Each has `logpdf`, `cdf`, `sf` and `isf`.
        block_indices: For each of `values`, the block of consecutive hours in which it was measured.
    """

    values: np.ndarray
    excluded_count: int
    bin_edges: np.ndarray
    bin_counts: np.ndarray
    distributions: dict[str, Any]
    goodness: dict[str, GoodnessOfFit]
    block_indices: np.ndarray

    @property
    def qgamma(self) -> QGamma:
        return self.distributions[LIKELIHOOD_FIT_NAME]

    @property
    def peak_count(self) -> int:
        """The number of maxima of the smoothed histogram whose prominence exceeds its noise and 10% of their height."""
        smoothed_counts = np.pad(ndimage.gaussian_filter1d(self.bin_counts[:-1].astype(float), 1), 1)
        min_prominence = np.maximum(0.1 * smoothed_counts, 4 * np.sqrt(smoothed_counts))
        return len(signal.find_peaks(smoothed_counts, height=0.1 * smoothed_counts.max(), prominence=min_prominence)[0])

    @cached_property
    def verdict(self) -> str:
        """One of `good`, `unconfirmed in the tail`, `poor in the tail`, `poor` and `bad: more than one peak`."""
        if self.peak_count > 1:
            return "bad: more than one peak"
        # 1.36 / sqrt(n) is the 5% critical value of the Kolmogorov-Smirnov distance.
        if self.goodness[LIKELIHOOD_FIT_NAME].distance > max(MAX_CDF_DISTANCE, 1.36 / len(self.values) ** 0.5):
            return "poor"
        return self._judge_tail()

    def _judge_tail(self) -> str:
        """The tail is poor where a fitted level disagrees with the observed one by more than chance explains."""
        hour_count = len(self.values) + self.excluded_count
        exceedance_counts = TAIL_EXCEEDANCE_COUNTS[len(self.values) / 10 >= TAIL_EXCEEDANCE_COUNTS]
        period_hours = hour_count / exceedance_counts
        fitted, observed = self.return_levels(period_hours)
        low, high = self.compute_observed_intervals(period_hours)
        is_disagreeing = np.abs(fitted - observed) > MAX_TAIL_RELATIVE_ERROR * observed
        is_significant = (fitted < low) | (fitted > high) | (exceedance_counts >= MIN_DECISIVE_EXCEEDANCE_COUNT)
        if np.any(is_disagreeing & is_significant):
            return "poor in the tail"
        # The highest readings scatter widely even if the fit is right and the hours are independent.
        expected_counts = len(self.values) * self.qgamma.sf(observed)
        min_counts, max_counts = stats.gamma.interval(0.95, exceedance_counts)
        is_improbable = (expected_counts < min_counts) | (expected_counts > max_counts)
        return "unconfirmed in the tail" if np.any(is_disagreeing & is_improbable) else "good"

    def return_levels(self, hours: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return the fitted and the observed level exceeded once in `hours`. The latter is NaN beyond the record."""
        probability = self._to_probability(hours)
        observed = np.quantile(self.values, 1 - probability)
        return self.qgamma.isf(probability), np.where(probability * len(self.values) >= 1, observed, np.nan)

    def compute_fitted_intervals(self, hours: ArrayLike) -> np.ndarray:
        """Return `[low and high, period]` the fitted levels' 95% intervals, which assume that the q-Gamma is right."""
        return compute_fitted_interval(self.qgamma, self._jackknife_fits, np.atleast_1d(self._to_probability(hours)))

    def compute_observed_intervals(self, hours: ArrayLike) -> np.ndarray:
        """Return `[low and high, period]` the observed levels' 95% intervals; NaN where too few hours exceed one."""
        probability = np.atleast_1d(self._to_probability(hours))
        intervals = compute_observed_interval(self.values, self.block_indices, probability)
        return np.where((probability * len(self.values)).round(6) >= MIN_RELIABLE_EXCEEDANCE_COUNT, intervals, np.nan)

    @cached_property
    def _jackknife_fits(self) -> list[QGamma]:
        return fit_jackknife(self.values, self.block_indices)

    def _to_probability(self, hours: ArrayLike) -> np.ndarray:
        """Return the fraction of the positive values that exceeds the level of one hour in `hours`."""
        return np.minimum((1 + self.excluded_count / len(self.values)) / np.asarray(hours), 1)


def compare(series: ArrayLike) -> Comparison:
    """Fit the q-Gamma both ways, and the alternatives by maximum likelihood, to a `series` that may have gaps."""
    positive_values = select_positive_values(series)
    order = np.argsort(positive_values)
    values = positive_values[order]
    hours = np.flatnonzero(np.isfinite(series) & np.greater(series, 0))
    edges = align_bin_edges(
        np.linspace(0, np.quantile(values, 0.999), HISTOGRAM_BIN_COUNT + 1), values, equal_width=True
    )
    edges = np.append(edges, 1e6 * values[-1])
    counts = np.histogram(values, edges)[0]
    likelihood_fit = fit(values)
    distributions: dict[str, Any] = {
        LIKELIHOOD_FIT_NAME: likelihood_fit,
        LEAST_SQUARES_FIT_NAME: fit_binned(edges, counts, likelihood_fit),
    }
    distributions |= {name: family(*family.fit(values, floc=0)) for name, family in ALTERNATIVE_DISTRIBUTIONS.items()}
    goodness = {
        name: assess(distribution, 2 if name in ALTERNATIVE_DISTRIBUTIONS else 3, values, edges, counts)
        for name, distribution in distributions.items()
    }
    excluded_count = int(np.sum(np.less_equal(series, 0)))
    return Comparison(values, excluded_count, edges, counts, distributions, goodness, assign_blocks(hours)[order])


def align_bin_edges(edges: np.ndarray, values: np.ndarray, equal_width: bool = False) -> np.ndarray:
    """Move `edges` midway between the multiples to which `values` were rounded, to avoid aliasing in a histogram."""
    unique_values, repeat_counts = np.unique(values, return_counts=True)
    # Only frequent values define the rounding step, because a few filled or converted values may lie between them.
    frequent_values = unique_values[repeat_counts >= 0.2 * repeat_counts.max()]
    step = float(np.median(np.diff(frequent_values if len(frequent_values) > 2 else unique_values)))
    scaled_edges = edges / step
    if equal_width:
        scaled_edges = np.arange(0, scaled_edges[-1] + 1, np.ceil(scaled_edges[1]))
    return np.unique(np.where(scaled_edges > 0, np.round(scaled_edges) + 0.5, 0)) * step


def assess(
    distribution: Any, parameter_count: int, values: np.ndarray, edges: np.ndarray, counts: np.ndarray
) -> GoodnessOfFit:
    """Measure the fit of `distribution` to the sorted `values` and their histogram."""
    n = len(values)
    unique_values, first_indices, repeat_counts = np.unique(values, return_index=True, return_counts=True)
    cdf, survival = np.maximum([distribution.cdf(unique_values), distribution.sf(unique_values)], np.finfo(float).tiny)
    # The mean rank of tied values, as a fraction: summing over ties gives the usual formula exactly.
    empirical_cdf = (first_indices + repeat_counts / 2) / n
    log_likelihood = float(repeat_counts @ distribution.logpdf(unique_values))
    log_terms = empirical_cdf * np.log(cdf) + (1 - empirical_cdf) * np.log(survival)
    return GoodnessOfFit(
        log_likelihood=log_likelihood,
        aic=2 * parameter_count - 2 * log_likelihood,
        bic=parameter_count * np.log(n) - 2 * log_likelihood,
        anderson_darling=float(-n - 2 * repeat_counts @ log_terms),
        ssr=float(np.square(counts - n * np.diff(distribution.cdf(edges))).sum()),
        distance=float(np.abs(empirical_cdf - cdf).max()),
    )
