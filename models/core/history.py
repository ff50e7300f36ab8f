"""A region's complete record as of one cutoff hour, for training and analysis."""

from dataclasses import dataclass

import numpy as np

from .arrivals import BEFORE_ALL_ARRIVALS, Arrivals, build_grid
from .quality_control import flag_readings, mask_flagged_values, mask_invalid_values
from .region import Region


@dataclass(frozen=True)
class History:
    """The latest revision of every value that had arrived by `stop_hour`. NaN marks gaps and flagged values.

    Attributes:
        readings: `[hour in range(start_hour, stop_hour), station, measured variable]`.
        weather: `[hour in range(start_hour, stop_hour), site, weather variable]` measured weather.
        nwp: Forecast weather as `ARRIVAL_DTYPE` rows.
    """

    region: Region
    start_hour: int
    stop_hour: int
    readings: np.ndarray
    weather: np.ndarray
    nwp: np.ndarray

    @classmethod
    def from_arrivals(cls, region: Region, arrivals: Arrivals, stop_hour: int) -> History:
        """Build the history from the rows that had arrived by `stop_hour`. It starts at the first reading."""
        available = arrivals.select_by_arrival(BEFORE_ALL_ARRIVALS, stop_hour)
        start_hour = int(available.readings["hour"].min(initial=stop_hour))
        raw_readings = build_grid(
            available.readings, start_hour, stop_hour, len(region.stations), len(region.measured_variables)
        )
        raw_weather = build_grid(
            available.weather, start_hour, stop_hour, len(region.sites), len(region.weather_variables)
        )
        readings = mask_flagged_values(raw_readings, flag_readings(raw_readings, region, start_hour))
        weather = mask_invalid_values(raw_weather, region.weather_variables)
        return cls(region, start_hour, stop_hour, readings, weather, available.nwp)
