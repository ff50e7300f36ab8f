"""Selecting from and merging the `Readings` that providers download."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import replace

import pandas as pd

from ...models.core.region import Station
from ...models.errors import InputError
from ...models.hours import to_time
from ...state.readings import Readings
from ..readers.wording import format_count

MAX_PARTIAL_READS = 200
"""Bounds the search for a table's rejected rows. Each takes about twice the binary logarithm of the row count."""


def assign_location(readings: Readings, location: Station) -> Readings:
    """Attribute all of `readings` to `location`."""
    rows = readings.rows.assign(station=location.id)
    daily = readings.daily.assign(station=location.id)
    return Readings(rows, daily, [location], readings.notes)


def select_variables(readings: Readings, variables: Sequence[str]) -> Readings:
    rows = readings.rows[readings.rows["variable"].isin(variables)]
    daily = readings.daily[readings.daily["variable"].isin(variables)]
    return replace(readings, rows=rows, daily=daily)


def select_hours(readings: Readings, start_hour: int, stop_hour: int) -> Readings:
    """Return the hours `range(start_hour, stop_hour)`, and the daily values of the days that overlap them."""
    last_time = to_time(stop_hour - 1)
    is_selected_hour = pd.to_datetime(readings.rows["time"], utc=True).between(to_time(start_hour), last_time)
    is_selected_day = pd.to_datetime(readings.daily["day"], utc=True).between(to_time(start_hour - 23), last_time)
    return replace(readings, rows=readings.rows[is_selected_hour], daily=readings.daily[is_selected_day])


def merge_readings(parts: Sequence[Readings], *, prefer_valid: bool = False) -> Readings:
    """Merge `parts`. Of duplicate rows keep the first or, with `prefer_valid`, the first that has a valid value."""

    def merge_tables(tables: list[pd.DataFrame], empty_table: pd.DataFrame) -> pd.DataFrame:
        merged = pd.concat([table for table in tables if len(table)] or [empty_table], ignore_index=True)
        if prefer_valid:
            merged = merged.sort_values("value", key=pd.isna, kind="stable")
        return merged.drop_duplicates([column for column in merged if column != "value"])

    return Readings(
        merge_tables([part.rows for part in parts], Readings().rows),
        merge_tables([part.daily for part in parts], Readings().daily),
        list(dict.fromkeys(station for part in parts for station in part.stations)),
        list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def read_accepted_rows(row_count: int, read_rows: Callable[[slice], Readings], warnings: list[str]) -> Readings:
    """Read a provider's table without the rows that the table reader rejects, which are found by bisection.

    Args:
        read_rows: Reads a slice of the table's `row_count` rows, or raises `InputError`.
        warnings: Receives the number of skipped rows, with the first cause.

    Raises:
        InputError: No row can be read.
    """
    pending_ranges = deque([(0, row_count)])
    parts_by_start = {}
    errors = []
    skipped_count = 0
    while pending_ranges:
        start, stop = pending_ranges.popleft()
        try:
            parts_by_start[start] = read_rows(slice(start, stop))
        except InputError as error:
            errors.append(error)
            if stop - start > 1 and 2 * len(errors) < MAX_PARTIAL_READS:
                middle = (start + stop) // 2
                pending_ranges += (start, middle), (middle, stop)
            else:
                skipped_count += stop - start
    if not errors:
        return parts_by_start[0]
    if not parts_by_start:
        raise errors[0]
    if skipped_count:
        warnings.append(f"Skipped {format_count(skipped_count, 'malformed row')} ({errors[0]!s:.200}).")
    return merge_readings([parts_by_start[start] for start in sorted(parts_by_start)], prefer_valid=True)


def split_hour_range(start_hour: int, stop_hour: int, chunk_hours: int) -> Iterator[tuple[int, int]]:
    """Yield `(start, stop)` chunks, newest first. Cuts at multiples of `chunk_hours` keep them stable across polls."""
    for chunk_start in reversed(range(start_hour - start_hour % chunk_hours, stop_hour, chunk_hours)):
        yield max(chunk_start, start_hour), min(chunk_start + chunk_hours, stop_hour)
