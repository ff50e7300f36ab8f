"""A day's weather in a few numbers."""

from math import isnan
from typing import NamedTuple

import numpy as np

from ..core.numerics import compute_finite_mean
from .attribution import MIN_WEATHER_HOURS
from .regressors import MIXING_HEIGHT, PRECIPITATION, TEMPERATURE, WIND_SPEED, compute_wind_harmonics

MIN_WIND_STEADINESS = 0.5
"""The length of the mean unit wind vector below which a day's wind counts as variable."""


class DailyWeather(NamedTuple):
    """None marks a value that is unknown.

    Attributes:
        wind_speed: The mean, in m/s.
        wind_direction: Where the wind comes from, in degrees; None also if it is variable.
        temperature: The mean, in °C.
        rain: The total, in mm.
        mixing_height: The mean height of the boundary layer, in m.
    """

    wind_speed: float | None
    wind_direction: float | None
    temperature: float | None
    rain: float | None
    mixing_height: float | None


def summarise_weather(hours: np.ndarray) -> DailyWeather:
    """Summarise one day's `hours[24, WEATHER_COLUMNS]`."""
    hours = np.where(np.isfinite(hours).sum(axis=0) >= MIN_WEATHER_HOURS, hours, np.nan).astype(float)
    means = compute_finite_mean(hours, 0)
    (east,), (north,) = compute_wind_harmonics(hours[None], 1)
    direction = np.degrees(np.arctan2(east, north)).round() % 360
    values = (
        means[WIND_SPEED].round(1),
        direction if np.hypot(east, north) >= MIN_WIND_STEADINESS else np.nan,
        means[TEMPERATURE].round(1),
        (24 * means[PRECIPITATION]).round(1),
        means[MIXING_HEIGHT].round(-1),
    )
    return DailyWeather(*(None if isnan(value) else float(value) for value in values))
