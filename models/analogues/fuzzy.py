"""The mathematics of "Fuzzy weather forecast in forecasting pollution concentrations", on plain arrays."""

from typing import NamedTuple

import numpy as np

PLATEAU_QUANTILES = 0.4, 0.6
"""The quantiles of a sample between which its fuzzy number is 1."""
HALF_GAUSSIAN_AREA = float(np.sqrt(np.pi / 2))
"""The area under half of a Gaussian of height 1 and width 1."""


class Fuzzy(NamedTuple):
    """Two-sided Gaussian fuzzy numbers: 1 from `low` to `high`, with Gaussian flanks of the given widths."""

    low: np.ndarray
    high: np.ndarray
    left_width: np.ndarray
    right_width: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, min_width: float | np.ndarray = 1e-9) -> Fuzzy:
        """Fit `samples[sample, ...]`, ignoring NaN. Each flank is the half-Gaussian with the mean of that tail.

        Values on the edge of the plateau count in the tail, so that a few wet days among dry ones give a narrow flank.
        """
        sorted_samples = np.sort(samples, axis=0)
        last_index = np.maximum((~np.isnan(samples)).sum(axis=0) - 1, 0)
        tail_size = np.maximum(PLATEAU_QUANTILES[0] * last_index, 1)

        def get_quantile(level: float) -> np.ndarray:
            return np.take_along_axis(sorted_samples, np.rint(level * last_index).astype(int)[None], 0)[0]

        def fit_width(excess: np.ndarray) -> np.ndarray:
            width = HALF_GAUSSIAN_AREA * np.fmax(excess, 0).sum(0) / tail_size
            return np.maximum(width, min_width).astype(samples.dtype)

        low, high = map(get_quantile, PLATEAU_QUANTILES)
        return cls(low, high, fit_width(low - samples), fit_width(samples - high))

    def membership(self, values: np.ndarray) -> np.ndarray:
        """Return the membership of `values` (Equation 5), which broadcast against the fuzzy numbers."""
        z = np.maximum((self.low - values) / self.left_width, (values - self.high) / self.right_width)
        # Beyond 8 widths the Gaussian is 0 to single precision, and underflow is slow.
        np.square(np.clip(z, 0, 8, out=z), out=z)
        z *= -0.5
        return np.exp(z, out=z)

    @property
    def fuzziness(self) -> np.ndarray:
        """The area under the membership function, in the variable's unit (Equation 12)."""
        return HALF_GAUSSIAN_AREA * (self.left_width + self.right_width) + self.high - self.low

    @property
    def centroid(self) -> np.ndarray:
        """The centroid (Equation 13), computed about the middle of the plateau to preserve precision."""
        moment = (self.right_width - self.left_width) * (
            self.right_width + self.left_width + HALF_GAUSSIAN_AREA * (self.high - self.low) / 2
        )
        return (self.low + self.high) / 2 + moment / self.fuzziness


def distance(candidates: np.ndarray, query: np.ndarray, k: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the distance `[candidate]` of Equations 1 and 2.

    A mean replaces the paper's sum, so that the distance is in [0, 1] for columns scaled to [0, 1].

    Args:
        candidates: `[candidate, hour, column]`.
        query: `[hour, column]`.
        k: The Minkowski exponent. Below 1, one large difference does not outweigh many small ones.
        weights: `[window, hour, column]`, to measure in several windows at once and return `[candidate, window]`.
            A window without any weight gives 0.
    """
    terms = (candidates - query).reshape(len(candidates), query.size)
    np.abs(terms, out=terms)
    terms = _raise_to_power(terms, k)
    if weights is None:
        return terms.mean(axis=1) ** (1 / k)
    weights = weights.reshape(len(weights), -1)
    normalised_weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    return (terms @ normalised_weights.T.astype(terms.dtype)) ** (1 / k)


def _raise_to_power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Return `values ** exponent`, and overwrite `values`. `np.power` is several times slower."""
    if exponent not in (0.25, 0.5, 0.75):
        values += 1e-30  # The logarithm of zero is slow, and raises a warning.
        np.log(values, out=values)
        values *= exponent
        return np.exp(values, out=values)
    square_roots = np.sqrt(values, out=values)
    if exponent == 0.5:
        return square_roots
    fourth_roots = np.sqrt(square_roots)
    return fourth_roots if exponent == 0.25 else np.multiply(square_roots, fourth_roots, out=values)


def mismatch(forecast: Fuzzy, candidates: np.ndarray, k: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the `distance` from 1 of the membership of `candidates[candidate, hour, column]` (Equation 7)."""
    return distance(forecast.membership(candidates), np.ones_like(forecast.low), k, weights)


def nearest(distances: np.ndarray, limit: float, min_count: int, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Select the nearest candidates along the last axis of `distances` (Equation 3).

    Returns:
        The indices of the `max_count` nearest, nearest first, and whether each is selected. A candidate is selected if
        its distance is finite, and it is below `limit` or among the first `min_count`.
    """
    indices = np.argsort(distances, axis=-1)[..., :max_count]
    sorted_distances = np.take_along_axis(distances, indices, -1)
    is_required = np.arange(indices.shape[-1]) < min_count
    return indices, np.isfinite(sorted_distances) & ((sorted_distances < limit) | is_required)


def aggregate(series: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and the maximum of `series[..., analogue, value]` over the analogues (Equation 8).

    An analogue is excluded where `weights[..., analogue]` is 0.
    """
    mean = (weights[..., None, :] @ series)[..., 0, :] / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-9)
    return mean, series.max(axis=-2, where=weights[..., None] > 0, initial=series.min())


def alpha_beta(mean: np.ndarray, maximum: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit `alpha * mean + beta * maximum` to `measured[hour, ...]` by least squares (Equations 9 to 11), ignoring NaN.

    Where the fit is singular, alpha is 1 and beta is 0, which gives the weighted mean.
    """
    is_present = np.isfinite(mean + maximum + measured)
    mean, maximum, measured = (np.where(is_present, array, 0).astype(float) for array in (mean, maximum, measured))
    mean_squares = (mean * mean).sum(axis=0)
    max_squares = (maximum * maximum).sum(axis=0)
    cross_products = (mean * maximum).sum(axis=0)
    mean_moment = (mean * measured).sum(axis=0)
    max_moment = (maximum * measured).sum(axis=0)
    determinant = mean_squares * max_squares - cross_products**2
    is_invertible = determinant > 1e-6 * mean_squares * max_squares
    determinant = np.where(is_invertible, determinant, 1)
    alpha = (mean_moment * max_squares - max_moment * cross_products) / determinant
    beta = (max_moment * mean_squares - cross_products * mean_moment) / determinant
    return np.where(is_invertible, alpha, 1), np.where(is_invertible, beta, 0)
