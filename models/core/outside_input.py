"""Outside forecasts of pollutants as an input: their variables in the archive, and their grid in Clean."""

from typing import NamedTuple

import numpy as np
from msgspec import field

from .region import Region
from .stored import StoredRecord
from .variables import POLLUTANTS
from .weather_input.grids import NWP_RETENTION_HOURS, add_runs, advance_grid

CHEMISTRY_MODEL_NAME = "cams"
"""The name of the pollutant forecasts that were stored without one. They are always blended."""
_SEPARATOR = "@"
_DAILY_SUFFIX = "day"


class OutsideVariable(NamedTuple):
    """One pollutant of the forecast `name`.

    A daily mean is stored in each UTC hour of its date, and is moved to the legal day when it is loaded.
    """

    pollutant: str
    name: str
    is_daily: bool

    @property
    def stored_name(self) -> str:
        """The variable's name in the archive, such as `pm10@official` or `pm10@official@day`."""
        parts = [self.pollutant, self.name, _DAILY_SUFFIX] if self.is_daily else [self.pollutant, self.name]
        return _SEPARATOR.join(parts)


def parse_outside_variable(stored_name: str) -> OutsideVariable | None:
    """Invert `OutsideVariable.stored_name`. A plain pollutant is the chemistry model's, and weather gives None."""
    if stored_name in POLLUTANTS:
        return OutsideVariable(stored_name, CHEMISTRY_MODEL_NAME, is_daily=False)
    pollutant, *other_parts = stored_name.split(_SEPARATOR)
    return OutsideVariable(pollutant, other_parts[0], other_parts[1:] == [_DAILY_SUFFIX]) if other_parts else None


def list_outside_variables(region: Region) -> list[OutsideVariable]:
    """Return the parsed `region.outside_variables`, in their order."""
    return [variable for variable in map(parse_outside_variable, region.outside_variables) if variable]


class OutsideGrid(StoredRecord, frozen=True):
    """The newest run's `values` and its `run_hours`, both `[hour, 1, station, outside variable]`."""

    values: np.ndarray = field(name="values")
    run_hours: np.ndarray = field(name="run_hours")


def advance_outside_grid(
    grid: OutsideGrid | None, region: Region, issue_hour: int, elapsed_hours: int, lookback_hours: int, rows: np.ndarray
) -> OutsideGrid | None:
    """Return the grid that starts `lookback_hours` before `issue_hour`, with the newly arrived `rows` added.

    It is None unless the region blends an outside forecast.
    """
    if not region.blended_forecasts:
        return None
    if grid is None:
        shape = lookback_hours + NWP_RETENTION_HOURS, 1, len(region.stations), len(region.outside_variables)
        grid = OutsideGrid(np.full(shape, np.nan, np.float32), np.zeros(shape, np.int32))
    first_hour = issue_hour - lookback_hours
    # The second condition makes the result independent of the hours at which issues are made.
    is_retained = (rows["hour"] >= first_hour) & (rows["hour"] - rows["seen"] < NWP_RETENTION_HOURS)
    values = advance_grid(grid.values, elapsed_hours)
    run_hours = advance_grid(grid.run_hours, elapsed_hours, 0)
    return OutsideGrid(*add_runs(values, run_hours, first_hour, rows.compress(is_retained)))
