"""The TrackModes stage: a running covariance of the stations' anomalies, for gap filling and outlier detection."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import field

from ..core.stored import StoredRecord
from ..detrend import DetrendedIssue
from ..outside.correction import CorrectedIssue
from .factors import Factors, compute_eigenpairs

COVARIANCE_HALF_LIFE_HOURS = 45 * 24
GAP_FILL_HOURS = 48
"""The hours before the issue time in which gaps are filled."""
REPORTED_MODE_COUNT = 3
PRIOR_VARIANCE = 0.2
PRIOR_CORRELATION = 0.5
PRIOR_HOURS = 24
"""The weight of the prior covariance, in hours that a pair of stations has in common."""
RESIDUAL_AUTOCORRELATION = 0.85
"""The one-hour autocorrelation of a station's deviation from its network."""
OUTLIER_STANDARD_ERRORS = 2.5
OUTLIER_FACTOR = 1.5
OUTLIER_MIN_HOURS = 12
"""An outlier has this many readings in the last day, and their mean deviation exceeds both limits above."""


class CovarianceState(StoredRecord, frozen=True):
    """The state of TrackModes: exponentially decayed counts and sums of products, `[variable, station, station]`."""

    shared_hour_count: np.ndarray = field(name="count")
    product_sums: np.ndarray = field(name="products")

    @property
    def matrix(self) -> np.ndarray:
        """`[variable, station, station]` the covariance about the baselines, shrunk towards the prior."""
        prior = PRIOR_VARIANCE * np.where(np.eye(self.shared_hour_count.shape[1]), 1, PRIOR_CORRELATION)
        return (self.product_sums + PRIOR_HOURS * prior) / (self.shared_hour_count + PRIOR_HOURS)


class ModeDiagnostics(NamedTuple):
    """The results for one variable. `Modes.diagnostics` stacks them along a last `variable` axis.

    Attributes:
        filled_anomaly: `[hour, station]` the anomaly with its gaps estimated.
        standard_error: `[hour, station]` of `filled_anomaly`.
        disagreement: `[station]` the last day's mean deviation from the other stations, in standard errors.
        disagrees: `[station]` whether the station is an outlier.
        regional_share: `[]` the first mode's fraction of the last day's squared anomaly.
        patterns: `[station, REPORTED_MODE_COUNT]`.
        explained: `[REPORTED_MODE_COUNT]` each mode's fraction of the variance.
    """

    filled_anomaly: np.ndarray
    standard_error: np.ndarray
    disagreement: np.ndarray
    disagrees: np.ndarray
    regional_share: np.ndarray
    patterns: np.ndarray
    explained: np.ndarray


@dataclass(frozen=True)
class Modes:
    """The EOF analysis of the last `GAP_FILL_HOURS`, in `detrend.to_log` units.

    It is computed on first use, so a warm-up only updates the sums.

    Attributes:
        anomaly: `[GAP_FILL_HOURS, station, variable]` as measured; NaN in gaps.
        has_measurements: `[station, variable]` whether the series has ever had a usable reading.
    """

    covariance: CovarianceState
    anomaly: np.ndarray
    has_measurements: np.ndarray

    @property
    def filled_anomaly(self) -> np.ndarray:
        """`anomaly` with gaps estimated from the other stations, if any reported. For model inputs only."""
        return self.diagnostics.filled_anomaly

    @property
    def is_filled(self) -> np.ndarray:
        """Which values of `filled_anomaly` are estimates."""
        return np.isnan(self.anomaly) & ~np.isnan(self.filled_anomaly)

    @property
    def standard_error(self) -> np.ndarray:
        """The standard error of `filled_anomaly`; 0 for a measurement."""
        return self.diagnostics.standard_error

    @property
    def is_outlier(self) -> np.ndarray:
        """`[station, variable]` whether the last day was far from the estimate from at least two other stations."""
        return self.diagnostics.disagrees

    @property
    def regional_share(self) -> np.ndarray:
        """`[variable]` the first mode's fraction of the last day's squared anomaly; NaN without two stations."""
        return self.diagnostics.regional_share

    @cached_property
    def diagnostics(self) -> ModeDiagnostics:
        anomalies = np.moveaxis(self.anomaly, -1, 0)
        by_variable = map(_diagnose_variable, self.covariance.matrix, anomalies, self.has_measurements.T, strict=True)
        return ModeDiagnostics(*(np.stack(arrays, axis=-1) for arrays in zip(*by_variable, strict=True)))


@dataclass(frozen=True)
class TrackedIssue(CorrectedIssue):
    """An issue after the TrackModes stage."""

    modes: Modes


def step(state: CovarianceState | None, issue: DetrendedIssue) -> tuple[CovarianceState, Modes]:
    """Add the newly settled hours to `state`, and return the new state and the modes of `issue`."""
    settled_anomaly = issue.baselines.settled_anomaly[1:].T
    decay = 0.5 ** (np.arange(settled_anomaly.shape[-1], -1, -1) / COVARIANCE_HALF_LIFE_HOURS)
    is_present = ~np.isnan(settled_anomaly)
    terms = np.stack([is_present, np.where(is_present, settled_anomaly, 0)])
    sums = (terms * decay[1:]) @ terms.mT
    if state is not None:
        sums += decay[0] * np.stack([state.shared_hour_count, state.product_sums])
    state = CovarianceState(*sums)
    return state, Modes(state, issue.baselines.anomaly[-GAP_FILL_HOURS:], issue.baselines.has_measurements)


def _diagnose_variable(covariance: np.ndarray, anomaly: np.ndarray, has_measurements: np.ndarray) -> ModeDiagnostics:
    """Find the outliers and fill the gaps in one variable's `anomaly[hour, station]`."""
    station_count = len(has_measurements)
    measuring_count = int(has_measurements.sum())
    result = ModeDiagnostics(
        filled_anomaly=anomaly.copy(),
        standard_error=np.where(np.isnan(anomaly), np.nan, 0),
        disagreement=np.full(station_count, np.nan),
        disagrees=np.zeros(station_count, bool),
        regional_share=np.array(np.nan),
        patterns=np.full((station_count, REPORTED_MODE_COUNT), np.nan),
        explained=np.full(REPORTED_MODE_COUNT, np.nan),
    )
    if measuring_count < 2:
        return result
    covariance = covariance[np.ix_(has_measurements, has_measurements)]
    anomaly = anomaly[:, has_measurements]
    variances, patterns = compute_eigenpairs(covariance)
    factors = Factors.from_eigenpairs(variances, patterns, covariance.diagonal())

    is_outlier = np.zeros(measuring_count, bool)
    final_scores = np.full(measuring_count, np.nan)
    while True:
        inliers = np.where(is_outlier, np.nan, anomaly)
        estimate, error = factors.estimate_leave_one_out(inliers)
        scores, exceeds_limits = _score_deviations(inliers[-24:], estimate[-24:], error[-24:])
        final_scores = np.where(is_outlier, final_scores, scores)
        if not exceeds_limits.any():
            break
        # One faulty station raises its neighbours' scores too, so only the worst is removed in each iteration.
        is_outlier[np.where(exceeds_limits, np.abs(scores), 0).argmax()] = True
    result.disagreement[has_measurements] = final_scores
    result.disagrees[has_measurements] = is_outlier

    if np.isnan(anomaly).any():
        nan_if_no_station = np.where(np.isnan(inliers).all(axis=1, keepdims=True), np.nan, 1)
        filled_anomaly, standard_error = _fill_gaps(anomaly, estimate * nan_if_no_station, error * nan_if_no_station)
        result.filled_anomaly[:, has_measurements] = filled_anomaly
        result.standard_error[:, has_measurements] = standard_error
    mode_count = min(REPORTED_MODE_COUNT, measuring_count)
    result.regional_share[...] = _compute_explained_fraction(patterns[:, 0], anomaly[-24:])
    result.patterns[has_measurements, :mode_count] = patterns[:, :mode_count]
    result.explained[:mode_count] = variances[:mode_count] / variances.sum()
    return result


def _score_deviations(anomaly: np.ndarray, estimate: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each station's mean deviation from `estimate` in standard errors, and whether it exceeds the limits."""
    is_present = ~np.isnan(anomaly)
    is_comparable = is_present & (is_present.sum(axis=1, keepdims=True) >= 3)
    hour_count = is_comparable.sum(axis=0)
    hour_count = np.where(hour_count >= OUTLIER_MIN_HOURS, hour_count, np.nan)
    deviation = np.where(is_comparable, anomaly - estimate, 0)
    scores = (deviation / error).sum(axis=0) / hour_count
    mean_deviation = deviation.sum(axis=0) / hour_count
    return scores, (np.abs(scores) > OUTLIER_STANDARD_ERRORS) & (np.abs(mean_deviation) > np.log(OUTLIER_FACTOR))


def _fill_gaps(anomaly: np.ndarray, estimate: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill gaps with `estimate` plus the station's last residual, decayed. Return the values and their errors."""
    is_present = ~np.isnan(anomaly)
    hours = np.arange(len(anomaly))[:, None]
    residual = anomaly - estimate
    last_hour = np.maximum.accumulate(np.where(np.isnan(residual), -1, hours), axis=0)
    decay = np.where(last_hour < 0, 0, RESIDUAL_AUTOCORRELATION ** (hours - last_hour))
    decayed_residual = np.where(last_hour < 0, 0, decay * np.take_along_axis(residual, last_hour, axis=0))
    filled_anomaly = np.where(is_present, anomaly, estimate + decayed_residual)
    return filled_anomaly, np.where(is_present, 0, error * np.sqrt(1 - decay**2))


def _compute_explained_fraction(pattern: np.ndarray, anomaly: np.ndarray) -> float:
    """Return the fraction of the squared `anomaly[hour, station]` along `pattern`, over hours with two stations."""
    anomaly = anomaly[(~np.isnan(anomaly)).sum(axis=1) >= 2]
    values = np.nan_to_num(anomaly)
    squared_norm = ~np.isnan(anomaly) @ pattern**2
    total = (values**2).sum()
    return ((values @ pattern) ** 2 / np.maximum(squared_norm, 1e-12)).sum() / total if total else np.nan
