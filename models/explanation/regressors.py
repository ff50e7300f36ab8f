"""The daily regressors of the explanation, and the cause to which each belongs."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from ..core.calendar import SATURDAY, SUNDAY
from ..core.numerics import compute_finite_mean, divide_or_nan

Cause = Literal["recent_pollution", "ventilation", "wind_direction", "temperature", "rain", "weekday", "other"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
WEATHER_COLUMNS = ("wind_speed", "wind_direction", "temperature", "precipitation", "boundary_layer_height")
"""The last axis of the weather arrays in this package."""
WIND_SPEED, WIND_DIRECTION, TEMPERATURE, PRECIPITATION, MIXING_HEIGHT = range(len(WEATHER_COLUMNS))
TEMPERATURE_SCALE = 10
"""In K. It gives the temperature's coefficient a size like the others'."""


class Regressor(NamedTuple):
    """A column of the regression, and its coefficient for a primary pollutant before any day has been seen."""

    cause: Cause
    prior: float = 0.0


WEATHER_REGRESSORS = {
    "wind_speed": Regressor("ventilation", -0.45),
    "calm": Regressor("ventilation"),
    "mixing_height": Regressor("ventilation", -0.1),
    "east": Regressor("wind_direction"),
    "north": Regressor("wind_direction"),
    "across": Regressor("wind_direction"),
    "diagonal": Regressor("wind_direction"),
    "temperature": Regressor("temperature"),
    "rain": Regressor("rain", -0.1),
}
REGRESSORS = (
    *WEATHER_REGRESSORS.values(),
    *(Regressor(regressor.cause) for regressor in WEATHER_REGRESSORS.values()),
    Regressor("weekday", -0.05),
    Regressor("weekday", -0.1),
    Regressor("weekday"),
    Regressor("weekday"),
    Regressor("recent_pollution"),
)
"""The day's weather; the previous day's; Saturday and Sunday; the same for the last readings; their anomaly."""
DAY_TYPE_COLUMNS = slice(2 * len(WEATHER_REGRESSORS), 2 * len(WEATHER_REGRESSORS) + 2)


def average_sites(weather: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return `[..., WEATHER_COLUMNS]` the mean over the sites of `weather[..., site, variable]`."""
    result = np.full((*weather.shape[:-2], len(WEATHER_COLUMNS)), np.nan)
    for column, name in enumerate(WEATHER_COLUMNS):
        if name not in variables:
            continue
        values = weather[..., variables.index(name)]
        if name == "wind_direction":
            east, north = (compute_finite_mean(function(np.radians(values)), -1) for function in (np.sin, np.cos))
            result[..., column] = np.degrees(np.arctan2(east, north)) % 360
        else:
            result[..., column] = np.maximum(compute_finite_mean(values, -1), -np.inf if column == TEMPERATURE else 0)
    return result


def compute_wind_harmonics(days: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[day]` the mean sine and cosine of `order` times the direction in `days[day, 24, WEATHER_COLUMNS]`."""
    angles = order * np.radians(days[..., WIND_DIRECTION])
    weights = np.isfinite(angles) * np.nan_to_num(days[..., WIND_SPEED], nan=1)
    total_weights = weights.sum(axis=1)
    sine = divide_or_nan(np.nansum(weights * np.sin(angles), axis=1), total_weights)
    cosine = divide_or_nan(np.nansum(weights * np.cos(angles), axis=1), total_weights)
    return sine, cosine


def build_weather_regressors(days: np.ndarray, usual_weather: np.ndarray) -> np.ndarray:
    """Return `[day, WEATHER_REGRESSORS]` from `days[day, 24, WEATHER_COLUMNS]`; NaN where the weather is unknown.

    Args:
        usual_weather: The means of the preceding weeks, which broadcast to `[day, WEATHER_COLUMNS]`.
    """
    means = compute_finite_mean(days, 1)

    def compute_log_ratio(column: int, offset: float) -> np.ndarray:
        return np.log((means[:, column] + offset) / (usual_weather[..., column] + offset))

    wind_speed = compute_log_ratio(WIND_SPEED, 1)
    columns = [
        wind_speed,
        np.minimum(wind_speed, 0),
        compute_log_ratio(MIXING_HEIGHT, 50),
        *(component / 2 for order in (1, 2) for component in compute_wind_harmonics(days, order)),
        (means[:, TEMPERATURE] - usual_weather[..., TEMPERATURE]) / TEMPERATURE_SCALE,
        compute_log_ratio(PRECIPITATION, 1 / 24) / 2,
    ]
    return np.stack(columns, axis=-1)


def encode_day_types(day_types: np.ndarray) -> np.ndarray:
    """Return `[..., 2]` the indicators of Saturday and of Sunday."""
    return (day_types[..., None] == [SATURDAY, SUNDAY]).astype(float)


def join_regressors(
    weather: np.ndarray,
    previous_weather: np.ndarray,
    day_types: np.ndarray,
    reading_day_types: np.ndarray,
    anomalies: np.ndarray,
) -> np.ndarray:
    """Return `[day, station, pollutant, REGRESSORS]`. `anomalies[day, station, pollutant]` are the last readings'."""
    shared = np.hstack([weather, previous_weather, encode_day_types(day_types), encode_day_types(reading_day_types)])
    repeated = np.broadcast_to(shared[:, None, None], (*anomalies.shape, shared.shape[1]))
    return np.concatenate([repeated, anomalies[..., None]], axis=-1)
