"""The tolerances of the weather checks. docs/weather.md gives their measured false-alarm rates."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..variables import WEATHER_VARIABLES, describe_variable

INFINITY = float("inf")
VENTILATION_VARIABLES = "wind_speed", "wind_speed_100m", "boundary_layer_height"


class Tolerance(NamedTuple):
    """How one variable is checked. Its level is `log(mean + log_offset)`, or the mean where `log_offset` is 0.

    The three errors are standard deviations of a level over many days; an infinite one disables that comparison.

    Attributes:
        constant_hours: The span of equal values from which a series is stuck.
        min_shift: The smallest change of level that is a fault.
        history_error: Against the source's own reference level.
        overlap_error: Against the previous run, on the hours that both cover.
        cross_error: Against the other source, after subtracting their usual difference.
    """

    constant_hours: float = INFINITY
    log_offset: float = 0
    min_shift: float = INFINITY
    history_error: float = INFINITY
    overlap_error: float = INFINITY
    cross_error: float = INFINITY


TOLERANCES = {
    "temperature": Tolerance(24, 0, 8, 5, 0.8, 0.9),
    "humidity": Tolerance(24, 1, 0.7, 0.25, 0.1, 0.18),
    "pressure": Tolerance(36, 0, 25, 8, 2, 2),
    "wind_speed": Tolerance(24, 1, 0.48, 0.2, 0.09, 0.125),
    "wind_direction": Tolerance(36, 0, 1.5, INFINITY, 0.17, 0.25),
    "precipitation": Tolerance(24),
    "radiation": Tolerance(36, 10, 0.8, 0.45, 0.15, 0.2),
    "boundary_layer_height": Tolerance(36, 20, 0.8, 0.4, 0.25, 0.25),
    "temperature_925hpa": Tolerance(24, 0, 8, 6, 1, 1.2),
    "temperature_850hpa": Tolerance(24, 0, 8, 6, 1, 1.2),
    "wind_speed_100m": Tolerance(24, 1, 0.48, 0.25, 0.1, 0.15),
    # A clear or an overcast sky lasts for any length of time, and one can follow the other between two runs.
    "cloud_cover": Tolerance(),
}


class Limits(NamedTuple):
    """`[variable]` arrays: the fields of `Tolerance`, the physical range, and masks of special variables."""

    constant_hours: np.ndarray
    log_offset: np.ndarray
    min_shift: np.ndarray
    history_error: np.ndarray
    overlap_error: np.ndarray
    cross_error: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    is_checked: np.ndarray
    is_direction: np.ndarray
    is_humidity: np.ndarray
    is_radiation: np.ndarray
    is_intermittent: np.ndarray
    is_ventilation: np.ndarray
    has_low_spells: np.ndarray


@cache
def get_limits(variables: tuple[str, ...]) -> Limits:
    """Return the limits of `variables`. Pollutants and unknown names have only their physical range."""
    tolerances = np.array([TOLERANCES.get(name, Tolerance()) for name in variables], float)
    columns = dict(zip(Tolerance._fields, tolerances.reshape(-1, len(Tolerance._fields)).T, strict=True))

    def build_mask(*names: str) -> np.ndarray:
        return np.array([name in names for name in variables], bool)

    return Limits(
        **columns,
        lowest=np.array([describe_variable(name).min_value for name in variables], float),
        highest=np.array([describe_variable(name).max_value for name in variables], float),
        is_checked=build_mask(*WEATHER_VARIABLES),
        is_direction=build_mask("wind_direction"),
        is_humidity=build_mask("humidity"),
        is_radiation=build_mask("radiation"),
        is_intermittent=build_mask("precipitation", "radiation", "cloud_cover"),
        is_ventilation=build_mask(*VENTILATION_VARIABLES),
        has_low_spells=build_mask(*VENTILATION_VARIABLES, "temperature", "temperature_925hpa", "temperature_850hpa"),
    )
