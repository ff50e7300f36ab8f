"""The CorrectOutside stage: correct each outside forecast by station, and measure what it adds.

All values are in `to_log` units. The correction has two steps:

1. A bias for each station and hour of the day. It hardly depends on the lead, so it is learned from the newest value
   for each past hour. That includes archived values, which were never forecasts.
2. A regression of the anomaly on the debiased forecast and the recent readings. Its coefficients and its errors depend
   on the lead, so they are learned only from values as they were known at an issue time.

The axes `[forecast, station, pollutant]` are written `...` below.
"""

from copy import replace
from dataclasses import dataclass

import numpy as np
from msgspec import field

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean, divide_or_nan
from ..core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS, NWP_LOOKBACK_HOURS
from ..core.stored import StoredRecord
from ..detrend import DetrendedIssue, to_log
from ..prediction import Prediction
from .inputs import HOUR_COUNT, collect_outside_forecasts

BIAS_DECAY_FACTOR = 0.5 ** (1 / 21)
"""Per day. The half-life equals that of the baselines, with which the debiased forecast is compared."""
REGRESSION_DECAY_FACTOR = 0.5 ** (1 / 60)
"""Per learning issue, of which there are two a day."""
LEARNING_DELAY_HOURS = HORIZON_HOURS + MAX_FEED_LAG_HOURS
KNOT_LEADS = (0, 12, 36, HORIZON_HOURS - 1)
"""The leads at which coefficients and errors are estimated. Other leads are interpolated linearly."""
BIAS_PRIOR_HOURS = 6
CYCLE_PRIOR_DAYS = 3
"""The amounts of data that move a station's bias, and the daily cycle of that bias, halfway from zero."""
PRIOR_COEFFICIENTS = np.array([1.0, 0, 0, 0])
"""Of the predictors of `_build_predictors`. Without evidence, the debiased forecast is taken as it is."""
COEFFICIENT_RIDGE = 0.3
"""About the sum of squares of a predictor in two forecasts."""
OWN_STATION_WEIGHT = 0.5
"""The weight of a station's own sums, which are added to the mean of its region's."""
PRIOR_ERROR_VARIANCE = 0.2
PRIOR_FORECAST_COUNT = 2
"""The weight of `PRIOR_ERROR_VARIANCE`. It hides any gain until several forecasts have been verified."""
MAX_LOG_ERROR = 2
LATEST_READING_DECAY_HOURS = 6

_KNOT_WEIGHTS = np.array([np.interp(np.arange(HORIZON_HOURS), KNOT_LEADS, row) for row in np.eye(len(KNOT_LEADS))])
"""`[knot, lead]` interpolation weights."""
_KNOT_MEAN_WEIGHTS = _KNOT_WEIGHTS / _KNOT_WEIGHTS.sum(axis=1, keepdims=True)
_REFERENCE_PREDICTORS = slice(2, len(PRIOR_COEFFICIENTS))
"""The predictors that do not depend on the outside forecast."""
_STATION_AXIS = 2
"""In an array `[knot, forecast, station, pollutant]`."""


class PendingCorrection(StoredRecord, frozen=True):
    """A learning issue whose observations are not complete yet, in half precision.

    Attributes:
        baseline: `[lead, station, pollutant]`.
        predictors: `[lead, ..., predictor]`.
        anomalies: `[2, lead, ...]` the predicted anomaly with the outside forecast, and without it.
    """

    issue_hour: int = field(name="hour")
    baseline: np.ndarray = field(name="baseline")
    predictors: np.ndarray = field(name="predictors")
    anomalies: np.ndarray = field(name="anomalies")


class CorrectionState(StoredRecord, frozen=True):
    """The stage's exponentially decayed sums.

    Attributes:
        bias_sums: `[2, UTC hour of day, ...]` the count and the sum of reading minus forecast.
        product_sums: `[knot, ..., predictor, predictor + 1]` products of the predictors with each other and, in the
            last column, with the observed anomaly.
        error_sums: `[3, knot, ...]` the number of verified forecasts, and the squared errors of both `anomalies`.
    """

    bias_sums: np.ndarray = field(name="bias_sums")
    product_sums: np.ndarray = field(name="product_sums")
    error_sums: np.ndarray = field(name="error_sums")
    pending: tuple[PendingCorrection, ...] = field(name="pending", default=())

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> CorrectionState:
        """Return the state without evidence. `shape` is `[forecast, station, pollutant]`."""
        predictor_count = len(PRIOR_COEFFICIENTS)
        return cls(
            bias_sums=np.zeros((2, 24, *shape)),
            product_sums=np.zeros((len(KNOT_LEADS), *shape, predictor_count, predictor_count + 1)),
            error_sums=np.zeros((3, len(KNOT_LEADS), *shape)),
        )


@dataclass(frozen=True)
class CorrectedForecast:
    """One outside forecast after its correction.

    Attributes:
        precision_gain: `[lead, pollutant]` the inverse of its error variance, minus that of the same regression without
            it, on forecasts that have been verified; 0 if it adds nothing.
    """

    prediction: Prediction
    precision_gain: np.ndarray


@dataclass(frozen=True)
class CorrectedIssue(DetrendedIssue):
    """An issue after the CorrectOutside stage, with the `outside_forecasts` by name."""

    outside_forecasts: dict[str, CorrectedForecast]


def correct_outside_forecasts(
    state: CorrectionState | None, issue: DetrendedIssue
) -> tuple[CorrectionState, dict[str, CorrectedForecast]]:
    """Return the next state and the corrected forecasts. Only a learning issue changes the state."""
    region = issue.region
    pollutants = slice(len(region.pollutants))
    raw_forecasts = collect_outside_forecasts(issue)
    state = state or CorrectionState.create_empty((len(raw_forecasts), len(region.stations), len(region.pollutants)))
    if not raw_forecasts:
        return state, {}
    readings = to_log(issue.inputs.readings[..., pollutants])
    baseline = issue.baselines.expected[-HOUR_COUNT:, :, pollutants]
    forecasts = to_log(np.stack(list(raw_forecasts.values()), axis=1))  # [hour, ...]

    hours_of_day = (issue.hour - NWP_LOOKBACK_HOURS + np.arange(HOUR_COUNT)) % 24
    past_errors = readings[-NWP_LOOKBACK_HOURS:, None] - forecasts[:NWP_LOOKBACK_HOURS]
    # Each day is added once, when late readings and archived values have arrived. The later days are added afresh.
    if region.is_bulletin_hour(issue.hour):
        oldest_day_sums = _sum_by_hour_of_day(past_errors[:24], hours_of_day[0])
        state = replace(state, bias_sums=BIAS_DECAY_FACTOR * state.bias_sums + oldest_day_sums)
    bias = _estimate_bias(state.bias_sums + _sum_by_hour_of_day(past_errors[24:], hours_of_day[0]))
    predictors = _build_predictors(forecasts + bias[hours_of_day] - baseline[:, None], issue)

    is_learning_issue = region.is_learning_hour(issue.hour)
    if is_learning_issue:
        state = _learn_from_verified_forecasts(state, readings, issue.hour)
    anomalies = _predict_anomalies(state.product_sums, predictors)
    future_baseline = baseline[NWP_LOOKBACK_HOURS:]
    if is_learning_issue and np.isfinite(anomalies[0]).any():
        arrays = (array.astype(np.float16) for array in (future_baseline, predictors, anomalies))
        state = replace(state, pending=(*state.pending, PendingCorrection(issue.hour, *arrays)))

    spread, precision_gain = _estimate_errors(state.error_sums)
    return state, {
        name: CorrectedForecast(
            Prediction.from_lognormal(future_baseline + anomalies[0, :, index], spread[:, index]),
            precision_gain[:, index],
        )
        for index, name in enumerate(raw_forecasts)
    }


def _sum_by_hour_of_day(errors: np.ndarray, first_hour_of_day: int) -> np.ndarray:
    """Return the terms of `CorrectionState.bias_sums` for whole days of `errors[hour, ...]`."""
    by_day = np.clip(errors, -2 * MAX_LOG_ERROR, 2 * MAX_LOG_ERROR).reshape(-1, 24, *errors.shape[1:])
    sums = np.stack([np.isfinite(by_day).sum(axis=0), np.nansum(by_day, axis=0)])
    return np.roll(sums, first_hour_of_day, axis=1)


def _estimate_bias(bias_sums: np.ndarray) -> np.ndarray:
    """Return `[hour of day, ...]` each station's bias plus its daily cycle, both shrunk towards zero."""
    counts, sums = bias_sums
    station_bias = sums.sum(axis=0) / (counts.sum(axis=0) + BIAS_PRIOR_HOURS)
    return station_bias + (sums - counts * station_bias) / (counts + CYCLE_PRIOR_DAYS)


def _build_predictors(forecast_anomalies: np.ndarray, issue: DetrendedIssue) -> np.ndarray:
    """Return `[lead, ..., predictor]` from the debiased `forecast_anomalies[HOUR_COUNT, ...]`.

    The predictors are the forecast anomaly, which is NaN without a forecast; its mean over the last day; the readings'
    anomaly over that day; and their anomaly over the last three hours, which fades with the lead.
    """
    reading_anomalies = issue.baselines.anomaly[-24:, None, :, : len(issue.region.pollutants)]
    last_day_readings = np.nan_to_num(compute_finite_mean(reading_anomalies, 0))
    latest_readings = compute_finite_mean(reading_anomalies[-3:], 0)
    latest_change = np.nan_to_num(latest_readings - last_day_readings)
    # Where readings are missing, the forecast's own past says nothing about its error.
    last_day = forecast_anomalies[NWP_LOOKBACK_HOURS - 24 : NWP_LOOKBACK_HOURS]
    last_day_forecast = np.nan_to_num(compute_finite_mean(np.where(np.isnan(reading_anomalies), np.nan, last_day), 0))
    decay = np.exp(-np.arange(HORIZON_HOURS) / LATEST_READING_DECAY_HOURS)[:, None, None, None]
    predictors = forecast_anomalies[NWP_LOOKBACK_HOURS:], last_day_forecast, last_day_readings, decay * latest_change
    return np.stack(np.broadcast_arrays(*predictors), axis=-1)


def _predict_anomalies(product_sums: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """Return `[2, lead, ...]` the regression's anomaly with all predictors, and with `_REFERENCE_PREDICTORS`."""
    pooled_sums = _pool_stations(product_sums)
    anomalies = []
    for subset in slice(len(PRIOR_COEFFICIENTS)), _REFERENCE_PREDICTORS:
        prior = PRIOR_COEFFICIENTS[subset]
        gram = pooled_sums[..., subset, subset] + COEFFICIENT_RIDGE * np.eye(len(prior))
        moments = pooled_sums[..., subset, -1:] + COEFFICIENT_RIDGE * prior[:, None]
        coefficients = np.tensordot(_KNOT_WEIGHTS.T, np.linalg.solve(gram, moments)[..., 0], 1)
        anomalies.append((coefficients * predictors[..., subset]).sum(axis=-1))
    return np.stack(anomalies)


def _pool_stations(sums: np.ndarray) -> np.ndarray:
    return OWN_STATION_WEIGHT * sums + sums.mean(axis=_STATION_AXIS, keepdims=True)


def _estimate_errors(error_sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard deviation `[lead, ...]` and the precision gain `[lead, forecast, pollutant]`."""
    counts, squared_errors, _ = error_sums
    prior_sum = PRIOR_FORECAST_COUNT * PRIOR_ERROR_VARIANCE
    variance = (_pool_stations(squared_errors) + prior_sum) / (_pool_stations(counts) + PRIOR_FORECAST_COUNT)

    station_counts = np.count_nonzero(counts, axis=_STATION_AXIS)
    regional_sums = np.nan_to_num(divide_or_nan(error_sums.sum(axis=_STATION_AXIS + 1), station_counts))
    precision, reference_precision = (regional_sums[0] + PRIOR_FORECAST_COUNT) / (regional_sums[1:] + prior_sum)
    precision_gain = np.maximum(precision - reference_precision, 0)
    return np.sqrt(np.tensordot(_KNOT_WEIGHTS.T, variance, 1)), np.tensordot(_KNOT_WEIGHTS.T, precision_gain, 1)


def _learn_from_verified_forecasts(state: CorrectionState, readings: np.ndarray, issue_hour: int) -> CorrectionState:
    """Add the pending forecasts that are `LEARNING_DELAY_HOURS` old to the sums, and remove them.

    Args:
        readings: `[LOOKBACK_HOURS, station, pollutant]` before `issue_hour`.
    """
    product_sums = REGRESSION_DECAY_FACTOR * state.product_sums
    error_sums = REGRESSION_DECAY_FACTOR * state.error_sums
    due_forecasts = [entry for entry in state.pending if entry.issue_hour + LEARNING_DELAY_HOURS <= issue_hour]
    for forecast in due_forecasts:
        first_row = LOOKBACK_HOURS - (issue_hour - forecast.issue_hour)
        if first_row < 0:
            continue
        observed = (readings[first_row : first_row + HORIZON_HOURS] - forecast.baseline)[:, None]
        errors = np.clip(observed - forecast.anomalies, -MAX_LOG_ERROR, MAX_LOG_ERROR)
        is_verified = np.isfinite(errors[0])
        targets = np.broadcast_to(observed, is_verified.shape)[..., None]
        terms = np.where(is_verified[..., None], np.concatenate([forecast.predictors, targets], axis=-1), 0)
        product_sums = product_sums + np.tensordot(_KNOT_MEAN_WEIGHTS, terms[..., :-1, None] * terms[..., None, :], 1)
        error_terms = np.stack([is_verified, *np.where(is_verified, errors**2, 0)])
        error_sums = error_sums + np.einsum("kl,xl...->xk...", _KNOT_MEAN_WEIGHTS, error_terms)
    return CorrectionState(state.bias_sums, product_sums, error_sums, state.pending[len(due_forecasts) :])
