"""Preparing a table as a named outside forecast: the agency's official one, or any other model's."""

from copy import replace

import numpy as np
import pandas as pd

from ..models.core.outside_input import OutsideVariable
from ..models.core.variables import POLLUTANTS
from ..models.errors import InputError
from ..state.readings import Readings
from .options import format_option
from .settings.members import validate_member_name


def label_forecast(readings: Readings, name: str) -> Readings:
    """Return the pollutants of `readings` as the outside forecast `name`, which no member uses unless it is blended.

    Raises:
        InputError: `name` is invalid, there is no pollutant, or a value has no issue time.
    """
    try:
        validate_member_name(name)
    except ValueError as error:
        raise InputError(f"Cannot store the forecast: {error}.") from None
    tables = []
    for table, is_daily in (readings.rows, False), (_expand_days(readings.daily), True):
        table = table.loc[table["variable"].isin(list(POLLUTANTS))]
        if table.empty:
            continue
        if "run" not in table or table["run"].isna().any():
            raise InputError(
                f"Every value of the forecast {name} needs its issue time. Add a column `run`, name one with "
                f"{format_option('column', 'HEADING=run')}, or give {format_option('run', 'TIME')}."
            )
        stored_names = {pollutant: OutsideVariable(pollutant, name, is_daily).stored_name for pollutant in POLLUTANTS}
        tables.append(table.assign(variable=table["variable"].astype(str).map(stored_names)))
    if not tables and (len(readings.rows) or len(readings.daily)):
        raise InputError(f"The forecast {name} holds no pollutant.")
    if not tables:
        return readings
    rows = pd.concat(tables, ignore_index=True)
    notes = [*readings.notes, f"Stored its pollutants as the forecast {name}."]
    return replace(readings, rows=rows, daily=Readings().daily, notes=notes, timezone="", samples=[])


def _expand_days(daily: pd.DataFrame) -> pd.DataFrame:
    """Return a row with a `time` for each UTC hour of each row of `daily`."""
    hourly = daily.take(np.repeat(np.arange(len(daily)), 24))
    hour_offsets = pd.to_timedelta(np.tile(np.arange(24), len(daily)), unit="h")
    times = pd.DatetimeIndex(pd.to_datetime(hourly["day"], utc=True)) + hour_offsets
    return hourly.drop(columns="day").reset_index(drop=True).assign(time=times)
