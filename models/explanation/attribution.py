"""Splitting an issue's daily means into a usual day and one part for each cause."""

import numpy as np
from msgspec import field

from ..core.calendar import get_day_type
from ..core.numerics import compute_finite_mean
from ..core.quality_control import NWP_LOOKBACK_HOURS
from ..core.stored import StoredRecord
from ..detrend import LOG_OFFSET, DetrendedIssue, from_log, to_log
from ..hours import get_civil_hours, get_day_start_hour
from .fit import MAX_LAG_DAYS, ExplanationFit
from .regressors import (
    CAUSES,
    MIXING_HEIGHT,
    REGRESSORS,
    TEMPERATURE,
    WIND_SPEED,
    average_sites,
    build_weather_regressors,
    join_regressors,
)

PART_RELATIVE_ERROR = 0.5
"""The standard error of each regression part, as a share of its size."""
UNEXPLAINED_DEVIATION = 0.05
"""The standard deviation of what the forecast draws from other inputs, in `to_log` units."""
MIN_WEATHER_HOURS = 12
"""A day with fewer hours of a weather variable counts as not having it."""
_CAUSE_INDICATORS = np.array([[regressor.cause == cause for cause in CAUSES] for regressor in REGRESSORS], float)


class Explanation(StoredRecord, frozen=True):
    """Why an issue's daily means are what they are. Days count from the issue's own.

    Attributes:
        fitted_day_count: The days of history behind it; 0 if it uses typical coefficients.
        usual: `[station, pollutant]` the mean of a usual day of the last weeks, in µg/m³.
        parts: `[day, station, pollutant, CAUSES]` in µg/m³. With `usual`, they add up to the issued daily mean.
        weather: `[day, 24, WEATHER_COLUMNS]` the regional weather, measured where it can be and otherwise forecast.
        sunday_effects, sunday_errors: `[day, station, pollutant]`; see `ExplanationFit`.
    """

    fitted_day_count: int = field(name="days")
    usual: np.ndarray = field(name="usual")
    parts: np.ndarray = field(name="parts")
    weather: np.ndarray = field(name="weather")
    sunday_effects: np.ndarray = field(name="sunday_effects")
    sunday_errors: np.ndarray = field(name="sunday_errors")


def explain_daily_means(issue: DetrendedIssue, fit: ExplanationFit | None, daily_means: np.ndarray) -> Explanation:
    """Explain the issued `daily_means[day from today, station, pollutant]`, in µg/m³."""
    region = issue.region
    fit = fit or ExplanationFit.create_prior(region)
    day_count = len(daily_means)
    pollutants = slice(len(region.pollutants))
    today_start_hour = get_day_start_hour(issue.hour, region.day_offset)
    elapsed_hours = issue.hour - today_start_hour
    civil_hours = get_civil_hours(today_start_hour - 24, today_start_hour + 24 * day_count, region.timezone)
    hourly_day_types = get_day_type(civil_hours, region.country)
    day_types = hourly_day_types[36::24]

    usual_logs = issue.baselines.level[:, pollutants] + fit.offsets
    anomalies = to_log(compute_finite_mean(issue.inputs.readings[-24:, :, pollutants], 0)) - usual_logs
    anomalies = np.where(np.isnan(anomalies), compute_finite_mean(anomalies, 0), anomalies)
    weather, corrected_weather = _build_weather_days(issue, elapsed_hours, day_count)
    usual_weather = average_sites(issue.baselines.weather_level, region.weather_variables)
    weather_regressors = build_weather_regressors(corrected_weather, usual_weather)
    regressors = join_regressors(
        weather_regressors[1:],
        weather_regressors[:-1],
        day_types,
        np.full(day_count, hourly_day_types[elapsed_hours + 12]),
        np.broadcast_to(anomalies, daily_means.shape),
    )

    lags = np.arange(1, day_count + 1) - elapsed_hours / 24
    lag_weights = np.maximum(1 - np.abs(np.minimum(lags, MAX_LAG_DAYS)[:, None] - np.arange(MAX_LAG_DAYS + 1)), 0)
    coefficients = np.tensordot(lag_weights, fit.coefficients, 1)
    log_parts = np.nan_to_num(coefficients * (regressors - fit.regressor_means)) @ _CAUSE_INDICATORS
    usual = from_log(usual_logs)
    return Explanation(
        fitted_day_count=fit.day_count,
        usual=usual.astype(np.float32),
        parts=reconcile_parts(log_parts, usual, daily_means).astype(np.float32),
        weather=weather[1:].astype(np.float32),
        sunday_effects=fit.sunday_effects[day_types].astype(np.float32),
        sunday_errors=fit.sunday_errors[day_types].astype(np.float32),
    )


def reconcile_parts(log_parts: np.ndarray, usual: np.ndarray, issued: np.ndarray) -> np.ndarray:
    """Return parts `[..., CAUSES]` in µg/m³ that add up to `issued - usual`, from the regression's `log_parts`.

    The regression only approximates the forecast. Conditioning on the total shares the difference among the parts by
    their variance. No part may vanish or more than double; what remains belongs to the last cause, `other`.
    """
    log_departure = to_log(issued) - to_log(usual)
    variances = (PART_RELATIVE_ERROR * log_parts) ** 2
    total_variance = variances.sum(axis=-1) + UNEXPLAINED_DEVIATION**2
    corrections = variances * ((log_departure - log_parts.sum(axis=-1)) / total_variance)[..., None]
    relative_corrections = corrections / np.where(log_parts == 0, 1, log_parts)
    log_parts = log_parts * (1 + np.clip(relative_corrections, -0.75, 1))

    # The logarithmic mean of both concentrations converts every part at the same rate.
    is_usual = np.abs(log_departure) < 1e-4
    rate = np.where(is_usual, usual + LOG_OFFSET, (issued - usual) / np.where(is_usual, 1, log_departure))
    parts = log_parts * rate[..., None]
    parts[..., -1] = issued - usual - parts[..., :-1].sum(axis=-1)
    return parts


def _build_weather_days(issue: DetrendedIssue, elapsed_hours: int, day_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[day from yesterday, 24, WEATHER_COLUMNS]` as it arrived, and with the NWP's recent bias removed."""
    variables = issue.region.weather_variables
    measured = average_sites(issue.inputs.weather[-NWP_LOOKBACK_HOURS:], variables)
    nwp = average_sites(issue.inputs.nwp[0], variables)
    past_nwp = nwp[:NWP_LOOKBACK_HOURS]
    is_paired = np.isfinite(measured + past_nwp)
    measured_means = compute_finite_mean(np.where(is_paired, measured, np.nan), 0)
    nwp_means = compute_finite_mean(np.where(is_paired, past_nwp, np.nan), 0)
    corrected_nwp = nwp.copy()
    corrected_nwp[:, TEMPERATURE] += np.nan_to_num(measured_means - nwp_means)[TEMPERATURE]
    for column, offset in ((WIND_SPEED, 0.5), (MIXING_HEIGHT, 50)):
        corrected_nwp[:, column] *= np.nan_to_num(
            (measured_means[column] + offset) / (nwp_means[column] + offset), nan=1
        )

    def join_days(forecast: np.ndarray) -> np.ndarray:
        past = np.where(np.isnan(measured), forecast[:NWP_LOOKBACK_HOURS], measured)
        joined = np.concatenate([past, forecast[NWP_LOOKBACK_HOURS:]])
        first_row = NWP_LOOKBACK_HOURS - elapsed_hours - 24
        return joined[first_row : first_row + 24 * (day_count + 1)].reshape(day_count + 1, 24, -1)

    corrected_days = join_days(corrected_nwp)
    is_covered = np.isfinite(corrected_days).sum(axis=1, keepdims=True) >= MIN_WEATHER_HOURS
    return join_days(nwp), np.where(is_covered, corrected_days, np.nan)
