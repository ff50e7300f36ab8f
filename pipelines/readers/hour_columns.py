"""Reshape tables that have a row for each day and a column for each hour."""

import re
from copy import replace

import numpy as np

from ...models.errors import InputError
from .names import detect_column_role
from .numbers import MISSING_VALUE_TEXTS
from .sheet import Column, Sheet, is_number

_MIN_HOUR_COLUMNS = 20
_HOUR_HEADING_PATTERN = re.compile(r"(?i)(h|hr|hour|hora|heure|ora|v)?[ _]?(\d\d?)(?:h|:00(?::00)?|00)?")


def melt_hour_columns(sheet: Sheet) -> Sheet:
    """Reshape a table with one row per day and one column per hour to one row per hour. Return any other unchanged.

    Raises:
        InputError: An hour's heading is invalid, or a 25th hour has a value: agencies differ in which column holds
            the hour that repeats.
    """
    value_columns: dict[int, Column] = {}
    flag_columns: dict[int, Column] = {}
    for column in sheet.columns:
        first_language_heading = column.heading.partition("//")[0].strip()
        if match := _HOUR_HEADING_PATTERN.fullmatch(first_language_heading):
            prefix, hour = match.groups("")
            columns_by_hour = flag_columns if prefix.lower() == "v" else value_columns
            columns_by_hour[int(hour)] = column
    if len(value_columns) < _MIN_HOUR_COLUMNS or max(value_columns) > 25:
        return sheet
    melted_columns = {*value_columns.values(), *flag_columns.values()}
    _check_no_hour_is_lost(sheet, melted_columns, len(value_columns))
    if 25 in value_columns:
        if value_columns[25].heading.isdecimal():
            return sheet  # These may be numbered stations.
        _check_column_is_empty(sheet, value_columns.pop(25))
        flag_columns.pop(25, None)
    if list(value_columns) == [*range(1, 24), 0]:
        value_columns[24] = value_columns.pop(0)

    day_count = len(sheet.line_numbers)
    hour_count = len(value_columns)
    other_columns = [
        column
        for column in sheet.columns
        if column not in melted_columns and detect_column_role(column.heading) != "value"
    ]
    result = replace(sheet, columns=other_columns).take_rows(np.arange(day_count).repeat(hour_count))
    hour_texts = [f"{hour}:00" for hour in value_columns]
    result.columns.append(Column.from_texts("hour", hour_texts, np.tile(np.arange(hour_count), day_count)))
    day_major_order = np.arange(hour_count * day_count).reshape(hour_count, day_count).T.ravel()
    for heading, columns_by_hour in ("value", value_columns), ("flag", flag_columns):
        if columns_by_hour.keys() == value_columns.keys():
            stacked = Column.concatenate_rows(heading, [columns_by_hour[hour] for hour in value_columns])
            result.columns.append(stacked.take_rows(day_major_order))
    return result


def _check_no_hour_is_lost(sheet: Sheet, hour_columns: set[Column], hour_count: int) -> None:
    """Raise `InputError` if an hour is absent and a column of numbers among `hour_columns` has another heading."""
    if hour_count >= 24:
        return
    indices = [index for index, column in enumerate(sheet.columns) if column in hour_columns]
    for column in sheet.columns[indices[0] : indices[-1]]:
        is_unknown = column not in hour_columns and not detect_column_role(column.heading)
        if is_unknown and any(map(is_number, column.sample_texts)):
            raise InputError(
                f"{sheet.source_name}: the heading {column.heading[:60]!r} stands among hours, but is none. Correct it."
            )


def _check_column_is_empty(sheet: Sheet, column: Column) -> None:
    has_value = column.map_to_array(lambda text: text.lower() not in MISSING_VALUE_TEXTS, bool)
    if has_value.any():
        message = (
            "is a 25th hour, so the times of that day are unknown. Remove the row, or give it as one row per hour."
        )
        raise sheet.make_cell_error(int(has_value.argmax()), column, message)
