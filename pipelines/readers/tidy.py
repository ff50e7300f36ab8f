"""Render `Readings` as a short summary, or as the tidy CSV that smogcast reads back without options."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...models.core.region import Station
from ...models.core.variables import describe_variable, is_missing_value_code
from ...state.readings import Readings
from ..text import write_csv
from .sheet import pc
from .wording import format_count

_BATCH_ROWS = 200_000


def summarise_readings(readings: Readings) -> list[str]:
    """Return a sentence each for the hourly and the daily values: their count, variables, locations and period."""
    sentences = []
    for frequency, table, time_column in ("hourly", readings.rows, "time"), ("daily", readings.daily, "day"):
        if not len(table):
            continue
        count = format_count(len(table), f"{frequency} value")
        variables = ", ".join(describe_variable(name).label for name in table["variable"].unique())
        location_ids = table["station"].unique()
        locations = str(location_ids[0]) if len(location_ids) == 1 else f"{len(location_ids):,} locations"
        first_time, last_time = _format_column(table[time_column].agg(["min", "max"])).to_pylist()
        sentences.append(f"Read {count} of {variables} at {locations}, {first_time} to {last_time}.")
    if sentences:
        return sentences
    if readings.stations:
        return [f"Read no values, only the details of {format_count(len(readings.stations), 'location')}."]
    return ["Read no values."]


def mask_missing_value_codes(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with NaN in place of codes such as -9999 in its column `value`."""
    values = table["value"].to_numpy(float)
    return table.assign(value=np.where(is_missing_value_code(values), np.nan, values))


def write_tidy_csv(readings: Readings, stream: IO[bytes]) -> None:
    """Write the values as UTF-8 CSV, or the stations if there are no values.

    The `time` of a daily value is its date. A value that the source marks invalid, or a missing-value code such as
    -9999, has an empty `value`.
    """
    if readings.stations and readings.rows.empty and readings.daily.empty:
        stream.write(_format_csv([_to_station_row(station) for station in readings.stations]).encode())
        return
    headings = ["time", "station", "variable", "value"]
    headings += [heading for heading in ("run", "available") if heading in readings.rows or heading in readings.daily]
    stream.write(f"{','.join(headings)}\n".encode())
    # There can be millions of rows, so each distinct text is quoted once and Arrow joins the cells.
    for table in readings.rows, readings.daily.rename(columns={"day": "time"}):
        table = table.sort_values(["time", "station", "variable"], kind="stable")
        for start in range(0, len(table), _BATCH_ROWS):
            batch = mask_missing_value_codes(table.iloc[start : start + _BATCH_ROWS])
            columns = [_format_column(batch[heading]) if heading in batch else "" for heading in headings]
            lines = pc.binary_join_element_wise(*columns, ",")
            stream.write(("\n".join(lines.to_pylist()) + "\n").encode())


def _to_station_row(station: Station) -> dict[str, str | float | None]:
    return {
        "station": station.id,
        "name": station.name,
        "latitude": station.latitude,
        "longitude": station.longitude,
        "type": station.type,
        "zone": station.zone,
    }


def _format_column(column: pd.Series) -> pa.Array:
    """Return the CSV cells of `column`. A missing value is an empty cell."""
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy(), from_pandas=True).cast(pa.string()).fill_null("")
    codes, distinct_values = pd.factorize(column)
    if isinstance(distinct_values, pd.DatetimeIndex):
        resolution = "s" if distinct_values.tz else "D"
        cells = np.datetime_as_string(distinct_values.tz_localize(None).to_numpy(), resolution, "UTC").tolist()
    else:
        cells = [_format_text_cell(value) for value in distinct_values]
    # A missing value has the code -1, which wraps around to the appended empty cell.
    return pa.array([*cells, ""]).take(codes % (len(cells) + 1))


def _format_text_cell(text: str) -> str:
    """Return `text` escaped and quoted as `write_csv` writes it."""
    return _format_csv([{"cell": text}]).removeprefix("cell\n").removesuffix("\n")


def _format_csv(rows: Sequence[dict[str, Any]]) -> str:
    buffer = io.StringIO()
    write_csv(rows, buffer)
    return buffer.getvalue()
