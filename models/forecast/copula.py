"""A copula for the forecast errors across hours, stations and pollutants, fitted to past errors.

The normal scores of the errors are modelled as the sum of three processes, from fast to slow, each with its own
covariance between series (a linear model of coregionalisation). Slow errors tend to be regional, and fast ones local.
Each trajectory's scores are then scaled as a whole, which makes the copula a scale mixture of Gaussians.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ..core.horizon import HORIZON_HOURS

TRAJECTORY_COUNT = 100
LAG_HOURS = np.array([0, 3, 14])
"""The lags at which the covariances are accumulated."""
_LAGS = np.arange(HORIZON_HOURS)
CORRELATION_KERNELS = np.array([(1 + _LAGS / 1.1) * np.exp(-_LAGS / 1.1), np.exp(-_LAGS / 8), np.exp(-_LAGS / 60)])
"""`[component, lag]` the autocorrelation of each process. The fast one is smooth, because readings are hourly means."""
PRIOR_VARIANCE_FRACTIONS = np.array([0.35, 0.45, 0.2])
"""`[component]` the prior fraction of the variance."""
PRIOR_STATION_CORRELATIONS = np.array([0.2, 0.6, 0.75])
"""`[component]` the prior correlation between stations."""
PRIOR_POLLUTANT_CORRELATION = 0.4
PRIOR_HOURS = 6 * HORIZON_HOURS
"""The weight of the prior, in hours of observed errors."""
LOCAL_ERROR_FACTOR = 0.7
"""Scales the stations' departures from their mean error, relative to that mean.

Stations err together more on high days than the covariance of all days says. Without this factor some station passes
a threshold in too many trajectories, and a zone's probability is too high.
"""
LOG_SCALE_DEVIATION = 0.45
"""The standard deviation of the logarithm of a trajectory's scale.

Large errors come together on the days that a forecast fails. With one scale for all trajectories, their extreme hours
would be spread over too many of them, and a day's highest hour would be forecast too high.
"""
_PAIR_COUNT = TRAJECTORY_COUNT // 2
_PAIR_SCALES = np.exp(
    [NormalDist(0, LOG_SCALE_DEVIATION).inv_cdf((index + 0.5) / _PAIR_COUNT) for index in range(_PAIR_COUNT)],
    dtype=np.float32,
)
_KERNELS_AT_LAGS = CORRELATION_KERNELS[:, LAG_HOURS].T


def compute_lagged_moments(normal_scores: np.ndarray) -> np.ndarray:
    """Return counts and product sums `[2, lag, series, series]` of `normal_scores[lead, station, pollutant]`."""
    scores = normal_scores.reshape(HORIZON_HOURS, -1)
    terms = np.stack([np.isfinite(scores), np.nan_to_num(scores)])
    products = np.stack([terms[:, lag:].mT @ terms[:, : HORIZON_HOURS - lag] for lag in LAG_HOURS], axis=1)
    return (products + products.mT) / 2


def build_trajectories(quantiles: np.ndarray, lagged_moments: np.ndarray, seed: int) -> np.ndarray:
    """Reorder marginal quantiles into trajectories with the rank correlation of the copula.

    Args:
        quantiles: `[lead, station, pollutant, TRAJECTORY_COUNT]`, ascending along the last axis.
        lagged_moments: A sum of results of `compute_lagged_moments`.
        seed: Selects the noise paths.

    Returns:
        `[TRAJECTORY_COUNT, lead, station, pollutant]`.
    """
    order = _sample_correlated_noise(lagged_moments, quantiles.shape[1], quantiles.shape[2], seed).argsort(axis=-1)
    order += np.arange(0, quantiles.size, TRAJECTORY_COUNT).reshape(*quantiles.shape[:3], 1)
    trajectories = np.empty(quantiles.shape, np.float32)
    trajectories.reshape(-1)[order] = quantiles
    return np.moveaxis(trajectories, -1, 0)


def _sample_correlated_noise(
    lagged_moments: np.ndarray, station_count: int, pollutant_count: int, seed: int
) -> np.ndarray:
    """Return noise `[lead, station, pollutant, TRAJECTORY_COUNT]` in antithetic pairs."""
    pollutant_correlation = _build_equicorrelation_matrix(pollutant_count, PRIOR_POLLUTANT_CORRELATION)
    prior = [
        fraction * np.kron(_build_equicorrelation_matrix(station_count, correlation), pollutant_correlation)
        for fraction, correlation in zip(PRIOR_VARIANCE_FRACTIONS, PRIOR_STATION_CORRELATIONS, strict=True)
    ]
    counts, product_sums = lagged_moments
    covariances = (product_sums + PRIOR_HOURS * np.tensordot(_KERNELS_AT_LAGS, prior, 1)) / (counts + PRIOR_HOURS)
    eigenvalues, eigenvectors = np.linalg.eigh(np.tensordot(np.linalg.inv(_KERNELS_AT_LAGS), covariances, 1))
    # The symmetric square root does not depend on the signs of the eigenvectors.
    roots = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None]) @ eigenvectors.mT
    series_count = station_count * pollutant_count
    pool_size = max(series_count, 64)
    rng = np.random.default_rng(seed)
    pool_indices = rng.permutation(pool_size)[:series_count]
    noise = _get_noise_pool(pool_size)[:, pool_indices]
    samples = (roots.astype(np.float32) @ noise).sum(axis=0).reshape(station_count, pollutant_count, HORIZON_HOURS, -1)
    samples += (1 / LOCAL_ERROR_FACTOR - 1) * samples.mean(axis=0)
    samples *= rng.permutation(_PAIR_SCALES)
    return np.moveaxis(np.concatenate([samples, -samples], axis=-1), 2, 0)


def _build_equicorrelation_matrix(size: int, correlation: float) -> np.ndarray:
    return correlation + (1 - correlation) * np.eye(size)


@lru_cache(maxsize=8)
def _get_noise_pool(size: int) -> np.ndarray:
    """Return autocorrelated noise `[component, size, lead * TRAJECTORY_COUNT / 2]`, cached as it is slow to draw."""
    component_count = len(CORRELATION_KERNELS)
    roots = np.linalg.cholesky(CORRELATION_KERNELS[:, np.abs(_LAGS[:, None] - _LAGS)])
    shape = component_count, size, HORIZON_HOURS, _PAIR_COUNT
    white_noise = np.random.default_rng(0).standard_normal(shape)
    return (roots[:, None] @ white_noise).reshape(component_count, size, -1).astype(np.float32)
