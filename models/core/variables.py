"""The built-in pollutants and weather variables. A variable with any other name is a generic predictor."""

from typing import NamedTuple

import numpy as np


class Variable(NamedTuple):
    """A quantity's label, its unit inside smogcast, and the range outside which a reading is impossible."""

    label: str
    unit: str
    min_value: float
    max_value: float


# Readings a little below zero are instrument noise, and dropping them would bias every mean.
POLLUTANTS = {
    "pm10": Variable("PM10", "µg/m³", -25, 20_000),
    "no2": Variable("NO2", "µg/m³", -25, 4_000),
    "pm25": Variable("PM2.5", "µg/m³", -25, 10_000),
    "o3": Variable("O3", "µg/m³", -25, 2_000),
    "no": Variable("NO", "µg/m³", -25, 6_000),
    "nox": Variable("NOx", "µg/m³", -25, 12_000),
    "so2": Variable("SO2", "µg/m³", -25, 20_000),
    "co": Variable("CO", "µg/m³", -500, 200_000),
}

WEATHER_VARIABLES = {
    "temperature": Variable("Temperature", "°C", -90, 60),
    "humidity": Variable("Humidity", "%", 0, 110),
    "pressure": Variable("Pressure", "hPa", 450, 1_100),
    "wind_speed": Variable("Wind speed", "m/s", 0, 110),
    "wind_direction": Variable("Wind direction", "°", 0, 360),
    "precipitation": Variable("Precipitation", "mm", -1, 400),
    "radiation": Variable("Radiation", "W/m²", -50, 1_600),
    "boundary_layer_height": Variable("Boundary-layer height", "m", 0, 8_000),
    "temperature_925hpa": Variable("Temperature at 925 hPa", "°C", -80, 55),
    "temperature_850hpa": Variable("Temperature at 850 hPa", "°C", -80, 50),
    "wind_speed_100m": Variable("Wind speed at 100 m", "m/s", 0, 120),
    # GRIB packing and interpolation overshoot slightly.
    "cloud_cover": Variable("Cloud cover", "%", -1, 101),
}


def describe_variable(name: str) -> Variable:
    """Return the description of `name`; an unknown name, such as a traffic count, has no unit and no bounds."""
    return POLLUTANTS.get(name) or WEATHER_VARIABLES.get(name) or Variable(name, "", float("-inf"), float("inf"))


def is_missing_value_code(values: np.ndarray) -> np.ndarray:
    """Return whether each value is a sentinel that data providers use for a missing value."""
    # 999 is not a sentinel: some PM monitors saturate at that value during real episodes.
    is_code = np.equal(values, -99)
    for code in -999, -9900, -9999, 9999, 99999:  # `np.isin` is several times slower on short arrays
        is_code |= np.equal(values, code)
    return is_code
