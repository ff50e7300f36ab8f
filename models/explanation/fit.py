"""Regressions of each station's daily mean on the weather, the day of the week and the last readings."""

import numpy as np
from msgspec import field

from ..core.arrivals import build_grid
from ..core.calendar import SUNDAY, get_day_type
from ..core.daily import compute_valid_daily_means, split_into_days
from ..core.history import History
from ..core.numerics import compute_finite_mean, divide_or_nan
from ..core.quality_control import mask_invalid_values
from ..core.region import Region
from ..core.stored import StoredRecord
from ..detrend import LEVEL_HALF_LIFE_HOURS, to_log
from ..hours import get_civil_hours
from .regressors import (
    DAY_TYPE_COLUMNS,
    REGRESSORS,
    average_sites,
    build_weather_regressors,
    encode_day_types,
    join_regressors,
)

FIT_DAY_COUNT = 3 * 365
MAX_LAG_DAYS = 3
PRIOR_DAILY_PERSISTENCE = 0.5
PRIOR_LOG_MEAN_OFFSET = 0.05
"""How far the logarithm of a daily mean typically lies above the mean logarithm of its hours."""
REGIONAL_PENALTY = 1.0
STATION_PENALTY = 4.0
"""Ridge penalties: the region's coefficients are shrunk towards the prior, and each station's towards the region's."""
MIN_SUNDAY_COUNT = 6
"""The Sundays and holidays that a station needs for an estimate of their effect."""


class ExplanationFit(StoredRecord, frozen=True):
    """A region's regressions, in `to_log` units.

    Attributes:
        day_count: The days that they were fitted on.
        offsets: `[station, pollutant]` a usual day's mean, relative to `Baselines.level`.
        regressor_means: `[REGRESSORS]` the regressors of a usual day.
        coefficients: `[lag, station, pollutant, REGRESSORS]` for a day that ends 0 to `MAX_LAG_DAYS` days after the
            last readings.
        sunday_effects: `[day type, station, pollutant]` a Sunday minus that type of day, in the same weather. NaN with
            fewer than `MIN_SUNDAY_COUNT` Sundays.
        sunday_errors: Their standard errors.
    """

    day_count: int = field(name="days")
    offsets: np.ndarray = field(name="offsets")
    regressor_means: np.ndarray = field(name="means")
    coefficients: np.ndarray = field(name="coefficients")
    sunday_effects: np.ndarray = field(name="sunday_effects")
    sunday_errors: np.ndarray = field(name="sunday_errors")

    @classmethod
    def create_prior(cls, region: Region) -> ExplanationFit:
        """Return typical coefficients, for a region without history."""
        shape = len(region.stations), len(region.pollutants)
        coefficients = np.zeros((MAX_LAG_DAYS + 1, *shape, len(REGRESSORS)))
        # Ozone is not emitted, and its response to wind and traffic differs between places and seasons.
        is_primary = np.array([pollutant != "o3" for pollutant in region.pollutants])
        coefficients[1:] = np.outer(is_primary, [regressor.prior for regressor in REGRESSORS])
        coefficients[..., -1] = PRIOR_DAILY_PERSISTENCE ** np.arange(MAX_LAG_DAYS + 1)[:, None, None]
        regressor_means = np.zeros(len(REGRESSORS))
        regressor_means[DAY_TYPE_COLUMNS] = 1 / 7
        unknown = np.full((3, *shape), np.nan)
        return cls(0, np.full(shape, PRIOR_LOG_MEAN_OFFSET), regressor_means, coefficients, unknown, unknown)


def fit_explanation(history: History) -> ExplanationFit:
    """Fit the regressions on measured weather, and on the latest forecasts where nothing was measured."""
    region = history.region
    prior = ExplanationFit.create_prior(region)
    start_hour, readings = split_into_days(history, history.readings[..., : len(region.pollutants)], FIT_DAY_COUNT)
    day_count = len(readings)
    if day_count <= 2 * MAX_LAG_DAYS:
        return prior
    _, weather = split_into_days(history, _join_weather(history), FIT_DAY_COUNT)
    day_types = get_day_type(get_civil_hours(start_hour, start_hour + 24 * day_count, region.timezone), region.country)
    day_types = day_types[12::24]
    levels = _compute_rolling_levels(compute_valid_daily_means(to_log(readings)))
    usual_weather = _compute_rolling_levels(compute_finite_mean(weather, 1))
    weather_regressors = build_weather_regressors(weather, usual_weather)
    log_means = to_log(compute_valid_daily_means(readings))
    offsets = compute_finite_mean(log_means - levels, 0)
    offsets = np.where(np.isnan(offsets), prior.offsets, offsets)
    anomalies = log_means - levels - offsets

    days = np.arange(MAX_LAG_DAYS, day_count)

    def build_regressors(lag: int) -> np.ndarray:
        weather_pair = weather_regressors[days], weather_regressors[days - 1]
        return join_regressors(*weather_pair, day_types[days], day_types[days - lag], anomalies[days - lag])

    first_regressors = build_regressors(1)
    regressor_means = np.nan_to_num(compute_finite_mean(first_regressors[:, 0, 0], 0))
    regressor_means[-1] = 0
    coefficients = prior.coefficients.copy()
    for lag in range(1, MAX_LAG_DAYS + 1):
        targets = log_means[days] - levels[days - lag] - offsets
        coefficients[lag] = _fit_stations(build_regressors(lag) - regressor_means, targets, prior.coefficients[lag, 0])
    centred_regressors = first_regressors - regressor_means
    sunday_effects, sunday_errors = _fit_sunday_effects(centred_regressors, anomalies[days], day_types[days])
    return ExplanationFit(day_count, offsets, regressor_means, coefficients, sunday_effects, sunday_errors)


def _join_weather(history: History) -> np.ndarray:
    """Return `[hour, WEATHER_COLUMNS]`."""
    variables = history.region.weather_variables
    nwp = build_grid(history.nwp, history.start_hour, history.stop_hour, *history.weather.shape[1:])
    measured = average_sites(history.weather, variables)
    return np.where(np.isnan(measured), average_sites(mask_invalid_values(nwp, variables), variables), measured)


def _compute_rolling_levels(values: np.ndarray) -> np.ndarray:
    """Return the mean of `values[day, ...]` up to each day, with the half-life of `Baselines.level`."""
    weights = 2 ** (24 * np.arange(len(values)) / LEVEL_HALF_LIFE_HOURS)
    weights = weights.reshape(-1, *[1] * (values.ndim - 1)) * np.isfinite(values)
    return divide_or_nan(np.cumsum(weights * np.nan_to_num(values), axis=0), np.cumsum(weights, axis=0))


def _compute_normal_equations(regressors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices `[station, pollutant, column, column]` and the right-hand sides, with a last axis of 1."""
    design = np.moveaxis(np.nan_to_num(regressors) * np.isfinite(targets)[..., None], 0, -2)
    return design.mT @ design, design.mT @ np.moveaxis(np.nan_to_num(targets), 0, -1)[..., None]


def _fit_stations(regressors: np.ndarray, targets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return `[station, pollutant, REGRESSORS]`, shrunk towards `prior[pollutant, REGRESSORS]`."""
    matrices, right_sides = _compute_normal_equations(regressors, targets)
    identity = np.eye(len(REGRESSORS))
    # Stations share their days, so the region has the evidence of one station and not of all.
    regional = np.linalg.solve(
        matrices.mean(axis=0) + REGIONAL_PENALTY * identity,
        right_sides.mean(axis=0) + REGIONAL_PENALTY * prior[..., None],
    )
    return np.linalg.solve(matrices + STATION_PENALTY * identity, right_sides + STATION_PENALTY * regional)[..., 0]


def _fit_sunday_effects(
    regressors: np.ndarray, anomalies: np.ndarray, day_types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `ExplanationFit.sunday_effects` and their errors. They are evidence, so no prior enters them."""
    design = np.nan_to_num(regressors[..., : DAY_TYPE_COLUMNS.stop])
    matrices, right_sides = _compute_normal_equations(design, anomalies)
    penalties = np.full(DAY_TYPE_COLUMNS.stop, REGIONAL_PENALTY / 10)
    penalties[DAY_TYPE_COLUMNS] = 1e-6
    inverses = np.linalg.inv(matrices + np.diag(penalties))
    coefficients = (inverses @ right_sides)[..., 0]
    residuals = anomalies - (design * coefficients).sum(axis=-1)
    degrees_of_freedom = np.maximum(np.isfinite(anomalies).sum(axis=0) - len(penalties), 1)
    residual_variance = np.nansum(residuals**2, axis=0) / degrees_of_freedom

    contrasts = encode_day_types(np.array(SUNDAY)) - encode_day_types(np.arange(3))
    effects = np.einsum("tc,spc->tsp", contrasts, coefficients[..., DAY_TYPE_COLUMNS])
    variances = np.einsum("tc,spcd,td->tsp", contrasts, inverses[..., DAY_TYPE_COLUMNS, DAY_TYPE_COLUMNS], contrasts)
    has_sundays = np.isfinite(anomalies[day_types == SUNDAY]).sum(axis=0) >= MIN_SUNDAY_COUNT
    errors = np.sqrt(variances * residual_variance)
    return np.where(has_sundays, effects, np.nan), np.where(has_sundays, errors, np.nan)
