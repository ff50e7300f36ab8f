"""Input rows that carry both their valid hour and their arrival hour, so that a replay has no look-ahead."""

from bisect import bisect
from dataclasses import dataclass, field

import numpy as np

ARRIVAL_DTYPE = np.dtype(
    [("seen", "<i4"), ("hour", "<i4"), ("run", "<i4"), ("place", "<i4"), ("variable", "<i2"), ("value", "<f8")]
)
"""One input value.

`seen` is the arrival hour: the first issue that may use the row. `hour` is the valid hour. `run` is the NWP run hour,
or 0 for a measurement. `place` is the station or site index. A NaN `value` withdraws an earlier value.
"""

BEFORE_ALL_ARRIVALS = -(2**31)
"""An hour that precedes every arrival hour."""


@dataclass(frozen=True)
class Arrivals:
    """A region's `ARRIVAL_DTYPE` rows. Each array is sorted by arrival hour, so a revision is a later row.

    Attributes:
        readings: `place` indexes `Region.stations` and `variable` indexes `Region.measured_variables`.
        weather: Measured weather; `place` indexes `Region.sites` and `variable` indexes `Region.weather_variables`.
        nwp: Forecast weather, indexed like `weather`.
        outside: Outside forecasts; `place` indexes the stations and `variable` `Region.outside_variables`.
    """

    readings: np.ndarray
    weather: np.ndarray
    nwp: np.ndarray
    outside: np.ndarray = field(default_factory=lambda: np.zeros(0, ARRIVAL_DTYPE))

    def select_by_arrival(self, after_hour: int, until_hour: int) -> Arrivals:
        """Return the rows whose arrival hour is in `(after_hour, until_hour]`."""

        def select_rows(rows: np.ndarray) -> np.ndarray:
            # np.searchsorted would copy the whole strided column first.
            arrival_hours = rows["seen"]
            return rows[bisect(arrival_hours, after_hour) : bisect(arrival_hours, until_hour)]

        return Arrivals(*map(select_rows, (self.readings, self.weather, self.nwp, self.outside)))


def write_rows_to_grid(grid: np.ndarray, first_hour: int, rows: np.ndarray) -> np.ndarray:
    """Write `rows` into `grid[hour - first_hour, location, variable]` in place, and return `grid`.

    A later row overwrites an earlier one. Rows outside the grid's hours are ignored.
    """
    hour_indices = rows["hour"] - first_hour
    in_range = (hour_indices >= 0) & (hour_indices < len(grid))
    grid[hour_indices[in_range], rows["place"][in_range], rows["variable"][in_range]] = rows["value"][in_range]
    return grid


def build_grid(
    rows: np.ndarray, start_hour: int, stop_hour: int, location_count: int, variable_count: int
) -> np.ndarray:
    """Return the latest values as `[hour in range(start_hour, stop_hour), location, variable]`, NaN where missing."""
    grid = np.full((stop_hour - start_hour, location_count, variable_count), np.nan)
    return write_rows_to_grid(grid, start_hour, rows)
