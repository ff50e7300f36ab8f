"""How the difference between two locations grows with their distance, and its estimate from a network."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import field

from ..core.stored import StoredRecord

LOCAL_RANGE_KM = 10
"""A variance as large as the nugget is shared over this distance. Few networks are dense enough to fit it."""
NUGGET_FACTORS = 2.0 ** np.arange(-5, 5.5, 0.5)
DRIFT_FACTORS = 3.0 ** np.arange(-2, 3)
"""The candidates for the nugget and the drift, each relative to the slope, as multiples of the prior's."""
SHAPE_PENALTY = 0.02
"""The cost of a candidate's squared log distance from the prior. It decides where a few stations cannot."""
MIN_SCALE = 0.05
"""The smallest fitted slope, relative to the prior's. Duplicated series would otherwise leave no error at all."""


class Variogram(StoredRecord, frozen=True):
    """An exponential variogram with a local component, in squared log units.

    Attributes:
        nugget: The variance that is specific to one location.
        slope: The growth of the semivariance per km, at distances well below `range_km`.
        drift: The variance of a day's trend of the anomaly with the long-term level. With it, a town follows other
            towns more closely than the countryside.
    """

    nugget: float = field(name="nugget")
    slope: float = field(name="slope")
    range_km: float = field(name="range")
    drift: float = field(name="drift", default=0.0)

    @property
    def sill(self) -> float:
        """The covariance at zero distance, without the nugget and the drift."""
        return self.slope * self.range_km + self.nugget

    def compute_covariance(self, distances_km: np.ndarray, levels: np.ndarray, other_levels: np.ndarray) -> np.ndarray:
        """Return `[location, other location]` without the nugget. The levels are relative to the network's mean."""
        regional = self.slope * self.range_km * np.exp(distances_km / -self.range_km)
        local = self.nugget * np.exp(distances_km / -LOCAL_RANGE_KM)
        return regional + local + self.drift * np.outer(levels, other_levels)


def invert_kriging_system(covariance: np.ndarray) -> np.ndarray:
    """Return the inverse of `covariance[..., station, station]`, bordered by the constraint that weights sum to 1."""
    border = [(0, 0)] * (covariance.ndim - 2) + [(0, 1), (0, 1)]
    system = np.pad(covariance, border, constant_values=1)
    system[..., -1, -1] = 0
    return np.linalg.inv(system)


def compute_semivariances(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `[station, station]` the sum of half the squared differences of `values[day, station]`, and its count."""
    is_present = np.isfinite(values).astype(float)
    filled = np.nan_to_num(values)
    squares = filled.T**2 @ is_present
    return (squares + squares.T) / 2 - filled.T @ filled, is_present.T @ is_present


def fit_variogram(
    values: np.ndarray, distances_km: np.ndarray, levels: np.ndarray, prior: Variogram, prior_day_count: float
) -> tuple[Variogram, np.ndarray]:
    """Maximise the restricted likelihood of `values[day, station]`, to which `prior_day_count` days of `prior` add.

    Returns:
        The variogram, and `[station]` the variance by which each station's leave-one-out error exceeds its prediction.
    """
    station_count = len(levels)
    identity = np.eye(station_count)
    prior_covariance = prior.compute_covariance(distances_km, levels, levels) + prior.nugget * identity
    variances = prior_covariance.diagonal()
    prior_semivariance = (variances[:, None] + variances) / 2 - prior_covariance
    totals, counts = compute_semivariances(values)
    semivariance = (totals + prior_day_count * prior_semivariance) / (counts + prior_day_count)

    drift_factors = DRIFT_FACTORS if prior.drift else np.ones(1)
    factors = np.stack(np.meshgrid(NUGGET_FACTORS, drift_factors), axis=-1).reshape(-1, 2)
    nuggets, drifts = (factors * [prior.nugget, prior.drift]).T
    spatial_covariance = replace(prior, nugget=0, drift=0).compute_covariance(distances_km, levels, levels)
    covariances = spatial_covariance + nuggets[:, None, None] * (identity + np.exp(distances_km / -LOCAL_RANGE_KM))
    covariances += drifts[:, None, None] * np.outer(levels, levels)
    inverses = invert_kriging_system(covariances)
    precisions = inverses[:, :-1, :-1]
    # The rows of a precision sum to zero, so its quadratic form needs only the semivariances.
    scales = np.maximum(-(precisions * semivariance).sum(axis=(1, 2)) / (station_count - 1), MIN_SCALE)
    log_determinants = np.linalg.slogdet(covariances).logabsdet - np.log(-inverses[:, -1, -1])
    penalties = SHAPE_PENALTY * (np.log(factors) ** 2).sum(axis=1)
    best = np.argmin(log_determinants + (station_count - 1) * np.log(scales) + penalties)

    scale = float(scales[best])
    variogram = Variogram(
        scale * float(nuggets[best]), scale * prior.slope, prior.range_km, scale * float(drifts[best])
    )
    precision = precisions[best]
    residual_weights = precision / precision.diagonal()[:, None]
    squared_errors = -((residual_weights @ semivariance) * residual_weights).sum(axis=1)
    return variogram, squared_errors - scale / precision.diagonal()


def pool_variograms(variograms: Sequence[Variogram], weights: Sequence[float]) -> Variogram:
    """Return the weighted mean of `variograms`, which have the same range."""
    parameters = [(variogram.nugget, variogram.slope, variogram.drift) for variogram in variograms]
    nugget, slope, drift = np.average(parameters, axis=0, weights=weights).tolist()
    return Variogram(nugget, slope, variograms[0].range_km, drift)
