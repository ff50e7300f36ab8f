"""A factor model that estimates a station's anomaly from the stations that reported."""

from dataclasses import dataclass

import numpy as np

MAX_FACTOR_MODES = 4
"""The maximum number of modes in the model. A small network gets one for every three stations."""
MIN_NOISE_FRACTION = 1e-3
"""The lower bound on a station's noise variance, as a fraction of the mean station variance."""


def compute_eigenpairs(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return variances `[mode]`, largest first, and unit patterns `[station, mode]` with a positive largest entry."""
    variances, patterns = np.linalg.eigh(covariance)
    largest_entries = patterns[np.abs(patterns).argmax(axis=0), np.arange(len(patterns))]
    # A covariance estimated pairwise over different hours can have slightly negative eigenvalues.
    return np.maximum(variances[::-1], 0), (patterns * np.sign(largest_entries))[:, ::-1]


@dataclass(frozen=True)
class Factors:
    """Anomalies as a few modes plus each station's own noise (probabilistic principal components).

    Attributes:
        loadings: `[station, mode]` patterns, scaled to the variance that they have above the noise.
        noise_variance: `[station]` the variance that the modes do not explain.
    """

    loadings: np.ndarray
    noise_variance: np.ndarray

    @classmethod
    def from_eigenpairs(cls, variances: np.ndarray, patterns: np.ndarray, station_variance: np.ndarray) -> Factors:
        """Build the model from the result of `compute_eigenpairs` and `station_variance[station]`."""
        station_count = len(patterns)
        mode_count = min(MAX_FACTOR_MODES, max(station_count // 3, 1))
        variances = variances[:mode_count]
        unexplained_variance = max(station_variance.sum() - variances.sum(), 0)
        noise_floor = unexplained_variance / max(station_count - mode_count, 1)
        loadings = patterns[:, :mode_count] * np.sqrt(np.maximum(variances - noise_floor, 0))
        noise_variance = station_variance - (loadings**2).sum(axis=1)
        return cls(loadings, np.maximum(noise_variance, MIN_NOISE_FRACTION * station_variance.mean()))

    def estimate_leave_one_out(self, anomaly: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimate each value of `anomaly[time, station]` from the other stations.

        Returns:
            The estimates and their standard errors, both `[time, station]`.
        """
        is_present = ~np.isnan(anomaly)
        weights = is_present / self.noise_variance
        values = np.where(is_present, anomaly, 0)
        station_count, mode_count = self.loadings.shape
        outer_products = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(station_count, mode_count**2)
        precision = (weights @ outer_products).reshape(len(values), mode_count, mode_count) + np.eye(mode_count)
        posterior_covariance = np.linalg.inv(precision)
        scores = np.matmul(posterior_covariance, ((weights * values) @ self.loadings)[..., None])[..., 0]
        fitted = scores @ self.loadings.T
        variance = posterior_covariance.reshape(len(values), mode_count**2) @ outer_products.T
        # Removing a station's leverage on its own fit is equivalent to refitting without that station.
        leverage = variance * weights
        return (fitted - leverage * values) / (1 - leverage), np.sqrt(self.noise_variance + variance / (1 - leverage))

    def fill_gaps(self, anomaly: np.ndarray) -> np.ndarray:
        """Return `anomaly[time, station]` with its gaps estimated, except at times when no station reported."""
        is_missing = np.isnan(anomaly)
        estimates, _ = self.estimate_leave_one_out(anomaly)
        return np.where(is_missing & ~is_missing.all(axis=1, keepdims=True), estimates, anomaly)
