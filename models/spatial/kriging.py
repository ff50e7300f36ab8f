"""Kriging of the long-term level, and of each trajectory's anomaly about it. Points are `[point, (lat, lon)]`."""

from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import TypeGuard

import numpy as np

from ..core.region import EARTH_RADIUS_KM, to_unit_vectors
from .field import StationField
from .fit import MIN_ANNUAL_DAY_COUNT, MIN_STATION_COUNT
from .transform import from_log_units, to_log_units
from .variogram import invert_kriging_system

REACH_FACTOR = 1.5
REACH_LIMITS_KM = (5.0, 75.0)
"""The interpolation reaches `REACH_FACTOR` times the ninth decile of the stations' spacing, within these limits."""
ANNUAL_MEAN_VARIANCE = 0.035**2
"""The variance, in log units, by which a location's mean departs from its neighbours' from one year to the next."""
MAX_LEVEL_EXTRAPOLATION = 0.3
"""The drift is not followed further beyond the stations' levels than this, in log units."""
MAX_RESIDUAL_SCORE = 3
LOCAL_EXCESS_RANGE_KM = 3
"""What a station departs from its neighbours beyond that many standard deviations spreads only this far."""
CHEMISTRY_SLOPE_PRIOR = (0.5, 0.3)
"""The mean and standard deviation of the share of a chemistry model's log contrast that the air really has."""
CHEMISTRY_RANGE_KM = 100


@dataclass(frozen=True)
class ChemistryField:
    """A chemistry model's `values[day from today, cell]` in µg/m³, at `coordinates`. A day without a run is NaN."""

    coordinates: np.ndarray
    values: np.ndarray

    def interpolate_logs(self, points: np.ndarray) -> np.ndarray:
        """Return `[day, point]` in log units; 0 on a day without a run."""
        covariance = np.exp(compute_distances_km(points, self.coordinates) / -CHEMISTRY_RANGE_KM)
        return self._dual_weights[:, :-1] @ covariance.T + self._dual_weights[:, -1:]

    @cached_property
    def _dual_weights(self) -> np.ndarray:
        covariance = np.exp(compute_distances_km(self.coordinates, self.coordinates) / -CHEMISTRY_RANGE_KM)
        inverse = invert_kriging_system(covariance + 1e-3 * np.eye(len(covariance)))
        return np.nan_to_num(to_log_units(self.values) @ inverse[:-1])


@dataclass(frozen=True)
class PointWeights:
    """The interpolation to some points, in log units.

    Attributes:
        levels: `[point]` the long-term level.
        anomaly_weights: `[point, station]`.
        error_variance: `[point]` the variance of the interpolation's own error.
        day_shifts: `[day from today, point]` the corrections for local excesses and from the chemistry model.
        distances_km: `[point]` the distance to the nearest station.
        has_own_mean: `[point]` whether the user's annual mean is in the level.
    """

    points: np.ndarray
    levels: np.ndarray
    anomaly_weights: np.ndarray
    error_variance: np.ndarray
    day_shifts: np.ndarray
    distances_km: np.ndarray
    has_own_mean: np.ndarray


def compute_distances_km(points: np.ndarray, other_points: np.ndarray) -> np.ndarray:
    """Return `[point, other point]`."""
    # From the chords between unit vectors, which needs far fewer trigonometric functions than the haversine.
    squared_chords = np.maximum(2 - 2 * to_unit_vectors(points) @ to_unit_vectors(other_points).T, 0)
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(np.sqrt(squared_chords) / 2, 1))


def can_interpolate(field: StationField | None) -> TypeGuard[StationField]:
    return field is not None and len(field.station_ids) >= MIN_STATION_COUNT


class Interpolator:
    """Interpolates a `field` for which `can_interpolate` is true. Its systems are solved on first use."""

    def __init__(self, field: StationField, chemistry: ChemistryField | None = None) -> None:
        self.field = field
        self._chemistry = chemistry
        self._relative_levels = self._to_relative_levels(field.levels)

    @cached_property
    def reach_km(self) -> float:
        """The distance from the nearest station beyond which a result must be reported as unknown."""
        return float(np.clip(REACH_FACTOR * np.quantile(self._spacings_km, 0.9), *REACH_LIMITS_KM))

    @cached_property
    def _distances_km(self) -> np.ndarray:
        return compute_distances_km(self.field.coordinates, self.field.coordinates)

    @cached_property
    def _spacings_km(self) -> np.ndarray:
        """`[station]` the distance to the nearest other station."""
        return np.partition(self._distances_km, 1, axis=1)[:, 1]

    @cached_property
    def _level_inverse(self) -> np.ndarray:
        return invert_kriging_system(self._compute_level_covariance())

    @cached_property
    def _anomaly_inverse(self) -> np.ndarray:
        return invert_kriging_system(self._compute_anomaly_covariance())

    def _compute_level_covariance(self) -> np.ndarray:
        variogram = self.field.level_variogram
        levels = self._relative_levels
        return variogram.compute_covariance(self._distances_km, levels, levels) + variogram.nugget * np.eye(len(levels))

    def _compute_anomaly_covariance(self) -> np.ndarray:
        levels = self._relative_levels
        covariance = self.field.anomaly_variogram.compute_covariance(self._distances_km, levels, levels)
        return covariance + np.diag(self.field.nuggets)

    def compute_weights(self, points: np.ndarray, annual_means: np.ndarray | None = None) -> PointWeights:
        """Return the weights for `points`, whose `annual_means[point]` are in µg/m³, or NaN where unknown."""
        distances_km = compute_distances_km(points, self.field.coordinates)
        return self._solve(points, distances_km, annual_means, leaves_one_out=False)

    def compute_leave_one_out_weights(self, annual_means: np.ndarray | None = None) -> PointWeights:
        """Return the weights for each station's position from the other stations alone."""
        return self._solve(self.field.coordinates, self._distances_km, annual_means, leaves_one_out=True)

    def interpolate_logs(self, weights: PointWeights, days: range) -> np.ndarray:
        """Return `[day, trajectory, point]` in log units, without the interpolation's error."""
        shifts = np.array([weights.day_shifts[day] if day >= 0 else 0 * weights.levels for day in days])
        offsets = (weights.levels + shifts).astype(np.float32)
        # The trajectories are the last axis in memory, along which sorting is fastest.
        anomalies = weights.anomaly_weights.astype(np.float32) @ self.field.compute_anomalies(days).mT
        anomalies += offsets[..., None]
        return anomalies.mT

    def sample_points(self, weights: PointWeights, days: range) -> np.ndarray:
        """Return `[day, sample, point]` in µg/m³, with the interpolation's error, for each point on its own.

        All points get the same normal scores, so that a point's result does not depend on which others are asked for.
        """
        logs = self.interpolate_logs(weights, days)
        errors = np.outer(_get_normal_scores(logs.shape[1]), np.sqrt(weights.error_variance))
        return _add_antithetic_errors(logs, errors)

    def sample_area(self, weights: PointWeights, days: range) -> np.ndarray:
        """Return `[day, sample, point]` in µg/m³, with errors that are correlated between the points."""
        logs = self.interpolate_logs(weights, days)
        noise = np.random.default_rng(0).standard_normal(logs.shape[1:])
        return _add_antithetic_errors(logs, noise @ np.linalg.cholesky(self._compute_error_covariance(weights)).T)

    def _solve(
        self, points: np.ndarray, distances_km: np.ndarray, annual_means: np.ndarray | None, *, leaves_one_out: bool
    ) -> PointWeights:
        field = self.field
        level_variogram = field.level_variogram
        covariance = level_variogram.compute_covariance(distances_km, np.zeros(len(points)), self._relative_levels)
        level_weights, explained_variance = _solve_system(self._level_inverse, covariance, leaves_one_out)
        levels = level_weights @ field.levels
        level_variance = level_variogram.sill + level_variogram.nugget - explained_variance

        has_own_mean = np.zeros(len(points), bool)
        own_weight = 0
        if annual_means is not None and field.level_day_count >= MIN_ANNUAL_DAY_COUNT:
            has_own_mean = np.isfinite(annual_means)
            own_weight = has_own_mean * level_variance / (level_variance + ANNUAL_MEAN_VARIANCE)
            levels += own_weight * np.nan_to_num(to_log_units(annual_means) - levels)

        variogram = field.anomaly_variogram
        relative_levels = self._to_relative_levels(levels)
        covariance = variogram.compute_covariance(distances_km, relative_levels, self._relative_levels)
        anomaly_weights, explained_variance = _solve_system(self._anomaly_inverse, covariance, leaves_one_out)
        total_variance = variogram.sill + variogram.nugget + variogram.drift * relative_levels**2
        day_shifts = self._compute_excess_shifts(anomaly_weights, distances_km, leaves_one_out)
        day_shifts += np.where(has_own_mean, 0, self._compute_chemistry_shifts(points, level_weights))
        return PointWeights(
            points=points,
            levels=levels + own_weight * (anomaly_weights @ field.level_changes),
            anomaly_weights=anomaly_weights,
            error_variance=total_variance - explained_variance + np.where(has_own_mean, 0, level_variance),
            day_shifts=day_shifts,
            distances_km=self._spacings_km if leaves_one_out else distances_km.min(axis=1),
            has_own_mean=has_own_mean,
        )

    def _to_relative_levels(self, levels: np.ndarray) -> np.ndarray:
        station_levels = self.field.levels
        bounds = station_levels.min() - MAX_LEVEL_EXTRAPOLATION, station_levels.max() + MAX_LEVEL_EXTRAPOLATION
        return np.clip(levels, *bounds) - station_levels.mean()

    def _compute_excess_shifts(self, weights: np.ndarray, distances_km: np.ndarray, leaves_one_out: bool) -> np.ndarray:
        """Return `[day, point]` the shifts that confine a station's extreme excess to its surroundings."""
        precision = self._anomaly_inverse[:-1, :-1]
        # Both are `[..., point or 1, station]`. A station's leave-one-out residual is their quotient.
        numerators = (self._mean_anomalies @ precision)[:, None]
        denominators = precision.diagonal()[None]
        weight_changes = np.exp(distances_km / -LOCAL_EXCESS_RANGE_KM) - weights
        if leaves_one_out:
            factors = precision / denominators.T
            numerators = numerators - factors * numerators.mT
            denominators = denominators - factors * precision + np.eye(len(precision))
            np.fill_diagonal(weight_changes, 0)
        residuals = numerators / denominators
        limits = MAX_RESIDUAL_SCORE / np.sqrt(denominators)
        return np.vecdot(residuals - np.clip(residuals, -limits, limits), weight_changes)

    @cached_property
    def _mean_anomalies(self) -> np.ndarray:
        """`[day from today, station]`."""
        return np.nan_to_num(self.field.compute_anomalies(range(len(self.field.samples))).mean(axis=1))

    def _compute_chemistry_shifts(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `[day, point]` the model's contrast that the stations do not show, as far as they bear it out."""
        if self._chemistry is None:
            return np.zeros((len(self.field.samples), len(points)))
        station_logs, slopes = self._chemistry_regression
        return slopes[:, None] * (self._chemistry.interpolate_logs(points) - station_logs @ weights.T)

    @cached_property
    def _chemistry_regression(self) -> tuple[np.ndarray, np.ndarray]:
        """The model's `[day, station]` values in log units, and `[day]` the forecasts' slope against them."""
        assert self._chemistry
        field = self.field
        model_logs = self._chemistry.interpolate_logs(field.coordinates)
        forecast_logs = self._mean_anomalies + field.levels
        precision = invert_kriging_system(self._compute_level_covariance() + self._compute_anomaly_covariance())[
            :-1, :-1
        ]
        weighted_logs = model_logs @ precision
        prior_mean, prior_deviation = CHEMISTRY_SLOPE_PRIOR
        numerators = (weighted_logs * forecast_logs).sum(axis=1) + prior_mean / prior_deviation**2
        denominators = (weighted_logs * model_logs).sum(axis=1) + 1 / prior_deviation**2
        return model_logs, np.clip(numerators / denominators, 0, 1)

    def _compute_error_covariance(self, weights: PointWeights) -> np.ndarray:
        """Return `[point, point]`, whose diagonal is `weights.error_variance`."""
        field = self.field
        station_distances_km = compute_distances_km(weights.points, field.coordinates)
        point_distances_km = compute_distances_km(weights.points, weights.points)
        levels = self._to_relative_levels(weights.levels)
        parts = (
            (field.anomaly_variogram, self._anomaly_inverse, np.ones(len(levels))),
            (field.level_variogram, self._level_inverse, ~weights.has_own_mean),
        )
        total = np.zeros_like(point_distances_km)
        for variogram, inverse, is_uncertain in parts:
            cross_covariance = _append_ones(
                variogram.compute_covariance(station_distances_km, levels, self._relative_levels)
            )
            covariance = variogram.compute_covariance(point_distances_km, levels, levels)
            covariance += variogram.nugget * np.eye(len(levels)) - cross_covariance @ inverse @ cross_covariance.T
            total += covariance * np.outer(is_uncertain, is_uncertain)
        return total


def _append_ones(covariance: np.ndarray) -> np.ndarray:
    return np.hstack([covariance, np.ones((len(covariance), 1))])


def _solve_system(inverse: np.ndarray, covariance: np.ndarray, leaves_one_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights `[point, station]` for `covariance[point, station]`, and `[point]` the variance explained."""
    right_sides = _append_ones(covariance)
    solutions = right_sides @ inverse
    if leaves_one_out:
        # Deleting a row and a column of the system changes its inverse by a matrix of rank one.
        solutions = solutions - (solutions.diagonal() / inverse.diagonal()[:-1])[:, None] * inverse[:-1]
    return solutions[:, :-1], (solutions * right_sides).sum(axis=1)


def _add_antithetic_errors(logs: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Use each trajectory twice, with opposite errors, so that the errors are uncorrelated with the forecast."""
    errors = errors.T.astype(np.float32, order="C")
    day_count, trajectory_count, point_count = logs.shape
    # In place, since allocating a map's samples again costs more than the arithmetic.
    samples = np.empty((day_count, point_count, 2 * trajectory_count), np.float32)
    np.add(logs.mT, errors, out=samples[..., :trajectory_count])
    np.subtract(logs.mT, errors, out=samples[..., trajectory_count:])
    return from_log_units(samples, out=samples).mT


@cache
def _get_normal_scores(count: int) -> np.ndarray:
    """Return `count` evenly spaced quantiles of the half-normal distribution, in a fixed random order."""
    levels = 0.5 + (np.arange(count) + 0.5) / (2 * count)
    return np.random.default_rng(0).permutation([NormalDist().inv_cdf(level) for level in levels])
