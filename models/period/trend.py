"""A pollutant's trend over years, and the removal of the weather's influence from its daily means."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..alerts.rules import reshape_by_day
from ..core.numerics import compute_finite_mean, divide_or_nan

DAYS_PER_YEAR = 365.25
MIN_ADJUSTMENT_DAYS = 300
"""With fewer days the annual cycle cannot be told from the weather."""
MIN_WEATHER_HOURS_PER_DAY = 6
"""Three-hourly weather has eight values a day."""
MIN_WEATHER_COVERAGE = 0.8
"""A weather variable is used if it has this fraction of the days of the most complete one."""
RIDGE_PENALTY = 30.0
"""On the coefficients of the standardised weather terms, in days."""
LOG_OFFSET = 2.0
"""µg/m³ added before taking the logarithm, so that a mean near zero is no outlier."""
MIN_DAYS_PER_MONTH = 20
MIN_TREND_MONTHS = 30
BLOCK_MONTHS = 6
RESAMPLE_COUNT = 1000
_SKEWED_VARIABLES = ("wind_speed", "wind_speed_100m", "precipitation", "boundary_layer_height")


class Trend(NamedTuple):
    """A slope with its 95% interval, in µg/m³ per year, and its line's `intercept` at the first month, in µg/m³."""

    slope: float
    low: float
    high: float
    intercept: float


class WeatherAdjustment(NamedTuple):
    """`[day]` means in normal weather, and the fraction of the day-to-day variance that the weather explains."""

    adjusted: np.ndarray
    explained_share: float


def remove_weather_influence(
    daily_means: np.ndarray, hourly_weather: Mapping[str, np.ndarray]
) -> WeatherAdjustment | None:
    """Estimate each day's mean in the normal weather of its season. Return None with too few days of weather.

    The logarithm of the mean is regressed on a trend, the season, the weekday and the weather's anomalies, and the
    weather's terms are then subtracted. The mean over all days is preserved.

    Args:
        daily_means: `[day]` in µg/m³, of consecutive days.
        hourly_weather: By variable, `[24 * day]` values of the same days.
    """
    weather = _compute_daily_weather(hourly_weather)
    is_used = ~np.isnan(daily_means) & ~np.isnan(weather).any(axis=1)
    if not weather.shape[1] or is_used.sum() < MIN_ADJUSTMENT_DAYS:
        return None
    day_indices = np.flatnonzero(is_used)
    phase = 2 * np.pi * day_indices / DAYS_PER_YEAR
    season = np.column_stack([np.ones(len(phase)), np.cos(phase), np.sin(phase), np.cos(2 * phase), np.sin(2 * phase)])
    anomalies = _standardise(_subtract_fit(weather[is_used], season))
    previous_anomalies = np.roll(anomalies, 1, axis=0) * (np.diff(day_indices, prepend=-2) == 1)[:, None]
    # The products with the season let, say, a warm day lower particles in winter and raise them in summer.
    terms = [anomalies, previous_anomalies, anomalies**2, anomalies * season[:, 1:2], anomalies * season[:, 2:3]]
    weather_terms = _standardise(_subtract_fit(np.column_stack(terms), season))

    weekdays = day_indices[:, None] % 7 == np.arange(1, 7)
    calendar_terms = np.column_stack([season, weekdays, day_indices / DAYS_PER_YEAR])
    shifted_means = np.maximum(daily_means[is_used], 0) + LOG_OFFSET
    target = _subtract_fit(np.log(shifted_means), calendar_terms)
    predictors = _subtract_fit(weather_terms, calendar_terms)
    penalty = RIDGE_PENALTY * np.eye(predictors.shape[1])
    coefficients = np.linalg.solve(predictors.T @ predictors + penalty, predictors.T @ target)

    normalised = shifted_means / np.exp(weather_terms @ coefficients)
    adjusted = np.full(len(daily_means), np.nan)
    adjusted[is_used] = normalised * shifted_means.mean() / normalised.mean() - LOG_OFFSET
    unexplained_share = divide_or_nan(np.var(target - predictors @ coefficients), np.var(target))
    return WeatherAdjustment(adjusted, float(1 - unexplained_share))


def _compute_daily_weather(hourly_weather: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return `[day, predictor]` the daily means of the sufficiently complete variables, with NaN for gaps."""
    columns = []
    for name, values in hourly_weather.items():
        if name == "wind_direction":
            columns += [np.sin(np.radians(values)), np.cos(np.radians(values))]
        else:
            columns.append(np.log1p(np.maximum(values, 0)) if name in _SKEWED_VARIABLES else values)
    if not columns:
        return np.empty((1, 0))
    by_day = reshape_by_day(np.column_stack(columns))
    has_capture = np.sum(~np.isnan(by_day), axis=1) >= MIN_WEATHER_HOURS_PER_DAY
    day_counts = has_capture.sum(axis=0)
    means = np.where(has_capture, compute_finite_mean(by_day, 1), np.nan)
    return means[:, day_counts >= MIN_WEATHER_COVERAGE * day_counts.max()]


def _subtract_fit(values: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    return values - predictors @ np.linalg.lstsq(predictors, values)[0]


def _standardise(values: np.ndarray) -> np.ndarray:
    """Scale each column to unit variance, and clip it so that a faulty value has bounded influence."""
    return np.clip(values / np.maximum(values.std(axis=0), 1e-6), -5, 5)


def compute_monthly_means(daily_means: np.ndarray, month_indices: np.ndarray) -> np.ndarray:
    """Return `[month]` means, given each day's index of the month; NaN with fewer than `MIN_DAYS_PER_MONTH`."""
    is_valid = ~np.isnan(daily_means)
    day_counts = np.bincount(month_indices, is_valid)
    sums = np.bincount(month_indices, np.where(is_valid, daily_means, 0))
    return np.where(day_counts >= MIN_DAYS_PER_MONTH, divide_or_nan(sums, day_counts), np.nan)


def estimate_trend(monthly_means: np.ndarray) -> Trend | None:
    """Return the seasonal Theil-Sen trend of consecutive `monthly_means`; None with fewer than `MIN_TREND_MONTHS`.

    The slope is the median over all pairs of the same calendar month. The interval resamples the residuals in blocks.
    """
    months = np.flatnonzero(~np.isnan(monthly_means))
    month_count = len(months)
    if month_count < MIN_TREND_MONTHS:
        return None
    values = monthly_means[months]
    earlier, later = np.nonzero(np.triu(months[:, None] % 12 == months % 12, 1))
    pair_years = (months[later] - months[earlier]) / 12

    def compute_slope(series: np.ndarray) -> np.ndarray:
        return np.median((series[..., later] - series[..., earlier]) / pair_years, axis=-1)

    slope = float(compute_slope(values))
    detrended = values - slope * months / 12
    calendar_months = (months[:, None] % 12 == np.arange(12)).astype(float)
    # Residuals understate the errors, by the 13 parameters that were fitted.
    residuals = _subtract_fit(detrended, calendar_months) * np.sqrt(month_count / (month_count - 13))
    block_starts = np.random.default_rng(0).integers(month_count, size=(RESAMPLE_COUNT, month_count))
    block_indices, offsets = np.divmod(np.arange(month_count), BLOCK_MONTHS)
    slope_errors = compute_slope(residuals[(block_starts[:, block_indices] + offsets) % month_count])
    # The 97.5% quantile of Student's t, to first order, with the blocks as independent samples.
    t_quantile = 1.96 + 2.4 / (month_count / BLOCK_MONTHS - 1)
    margin = t_quantile * float(slope_errors.std())
    return Trend(slope, slope - margin, slope + margin, intercept=float(detrended.mean()))
