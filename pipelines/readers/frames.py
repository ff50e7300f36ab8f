"""Flatten a DataFrame's index and column levels into a plain table, and encode it for the Parquet reader."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...models.errors import InputError
from .names import detect_column_role, parse_variable_name
from .typed import format_cell


def encode_frame_as_parquet(frame: pd.DataFrame, name: str) -> bytes:
    """Return `frame` as a Parquet file with one level of headings and no index.

    Raises:
        InputError: The headings are not unique, or their meaning cannot be determined.
    """
    if frame.columns.has_duplicates:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{name}: has more than one column named {duplicate!r}. Rename or drop one.")
    if isinstance(frame.columns, pd.MultiIndex):
        frame = _stack_station_level(frame, name)
    columns = {str(heading): column for heading, column in frame.items()}
    columns = _extract_index_columns(frame.index, list(columns)) | columns
    table = pa.table([_to_arrow_array(column) for column in columns.values()], names=list(columns))
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="none")
    return buffer.getvalue().to_pybytes()


def _stack_station_level(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Move the station level of (variable, station) or (station, variable) columns into the index."""
    remedy = "Use one level for the pollutant, such as pm10, and one for the station."
    if frame.columns.nlevels != 2:
        raise InputError(f"{name}: its MultiIndex columns have nlevels={frame.columns.nlevels}, not 2. {remedy}")
    levels = [frame.columns.unique(level=index) for index in range(2)]
    first_score, second_score = (_score_variable_level(level) for level in levels)
    if first_score == second_score:
        raise InputError(f"{name}: cannot determine which level of its columns is the pollutant. {remedy}")
    station_level = 1 if first_score > second_score else 0
    if station_level == 1:
        frame = frame.swaplevel(axis="columns")
    frames_by_station = {station_id: pd.DataFrame(frame[station_id]) for station_id in levels[station_level]}
    return pd.concat(frames_by_station, names=["station"])


def _score_variable_level(level: pd.Index) -> tuple[bool, bool, float]:
    """Return a sort key that is higher for the level that holds variables. Its name outranks its labels."""
    role = detect_column_role(str(level.name))
    return role == "variable", role != "station", _compute_variable_fraction(level)


def _compute_variable_fraction(labels: Iterable[object]) -> float:
    """Return the fraction of `labels` that name a known variable."""
    is_variable = [parse_variable_name(str(label)) is not None for label in labels]
    return sum(is_variable) / max(len(is_variable), 1)


def _extract_index_columns(index: pd.Index, headings: list[str]) -> dict[str, pd.Series]:
    """Return the levels of `index` by heading, except row numbers and levels that repeat one of `headings`."""
    columns: dict[str, pd.Series] = {}
    for level_index in range(index.nlevels):
        level = index.get_level_values(level_index)
        if level.name is not None:
            heading = str(level.name)
        elif isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            heading = "time"
        elif pd.api.types.is_integer_dtype(level):
            continue
        elif index.nlevels > 1:
            heading = "variable" if _compute_variable_fraction(level.unique()) == 1 else "station"
        else:
            heading = "index"  # The table reader ignores this column unless it holds the only dates.
        if heading not in headings:
            columns.setdefault(heading, pd.Series(level))
    return columns


def _to_arrow_array(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:
        # Arrow has no type for mixed cells, such as numbers and "n/a". They are parsed as a workbook's are.
        return pa.array(column.astype(object).map(format_cell, na_action="ignore"), pa.string(), from_pandas=True)
