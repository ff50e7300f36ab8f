"""Find the header row of a sheet, which may be below titles and above rows of units."""

import re
from collections.abc import Callable
from copy import replace

from ..options import format_option
from .names import detect_column_role, parse_variable_name
from .sheet import HEADER_SEARCH_ROWS, TIME_ROLES, Column, NoTableError, Sheet, is_date, is_number
from .timestamps import convert_numeric_timestamp
from .units import is_unit

RoleResolver = Callable[[str], str | None]
"""Maps a heading to its role, such as `time` or `station`, or to a variable that the user assigned to it."""


def apply_detected_header(sheet: Sheet, resolve_role: RoleResolver) -> Sheet:
    """Return the data rows of `sheet`, with the header's cells as headings and all rows above them as `title_rows`.

    Raises:
        NoTableError: There is no header among the first `HEADER_SEARCH_ROWS` rows.
    """
    rows = sheet.first_rows
    header_index = _find_header_by_time_heading(rows, resolve_role)
    if header_index is None:
        header_index = _find_header_above_dates(rows)
    if header_index is None and sheet.columns and _holds_serial_dates(sheet.columns[0]):
        sheet = replace(sheet, columns=[sheet.columns[0].map_texts("", convert_numeric_timestamp), *sheet.columns[1:]])
        rows = sheet.first_rows
        header_index = _find_header_above_dates(rows)
    if header_index is None:
        header_index = _find_header_by_any_role(rows, resolve_role)
    if header_index is None or len(sheet.columns) < 2:
        raise NoTableError(
            f"{sheet.source_name}: found no header above a column of times in the first {HEADER_SEARCH_ROWS} lines. "
            f"Add a row of headings, or name the time column with {format_option('column', 'HEADING=time')}."
        )
    headings = rows[header_index]
    data_start = header_index + 1
    while data_start < len(rows) and _is_metadata_row(rows[data_start]):
        data_start += 1
    starts_with_date = data_start < len(rows) and any(map(is_date, rows[data_start]))
    if not starts_with_date and not any(resolve_role(heading) in TIME_ROLES for heading in headings):
        data_start = header_index + 1  # In a list of stations, rows without dates and numbers are data.
    for row in rows[header_index + 1 : data_start]:
        headings = _complete_headings(headings, row, resolve_role)
    data = sheet.take_rows(slice(data_start, None)).with_headings(headings)
    return replace(data, title_rows=rows[:data_start], header_row_index=header_index)


def _complete_headings(headings: list[str], lower_row: list[str], resolve_role: RoleResolver) -> list[str]:
    """Fill the empty `headings` above the names in a second header row, which merged cells leave."""
    if not any(map(parse_variable_name, lower_row)):
        return headings
    completed: list[str] = []
    for heading, cell in zip(headings, lower_row, strict=True):
        if heading or not cell:
            completed.append(heading)
        elif completed and not resolve_role(cell) and not resolve_role(completed[-1]):
            completed.append(completed[-1])
        else:
            completed.append(cell)
    return completed


def _find_header_by_time_heading(rows: list[list[str]], resolve_role: RoleResolver) -> int | None:
    """Return the index of the last row with a time heading above the first cell that looks like a time."""
    header_index = None
    time_columns: list[int] = []
    for row_index, row in enumerate(rows):
        if any(row[column][:1].isdigit() or is_date(row[column]) for column in time_columns):
            return header_index
        if any(map(is_date, row)):
            continue
        row_time_columns = [column for column, cell in enumerate(row) if resolve_role(cell) in TIME_ROLES]
        if row_time_columns:
            header_index = row_index
            time_columns = row_time_columns
    return None


def _find_header_above_dates(rows: list[list[str]]) -> int | None:
    """Return the index of a row of station codes above the first data row, or else of the last row of several cells."""
    data_start = next(
        (index for index, row in enumerate(rows) if any(map(is_date, row)) and any(map(is_number, row))), 0
    )
    candidates = [
        index for index, row in enumerate(rows[:data_start]) if sum(map(bool, row)) > 1 and not any(map(is_date, row))
    ]
    candidates = [index for index in candidates if not _is_unit_row(rows[index])] or candidates
    for index in candidates:
        if detect_column_role(rows[index][0]) == "station" and all(rows[index][:3]):
            return index
    return candidates[-1] if candidates else None


def _find_header_by_any_role(rows: list[list[str]], resolve_role: RoleResolver) -> int | None:
    """Return the index of the first row with a time or station heading, for a table without dated rows."""
    key_roles = {*TIME_ROLES, "station"}
    for index, row in enumerate(rows):
        if all(row[:2]) and not key_roles.isdisjoint(map(resolve_role, row)):
            return index
    return None


def _holds_serial_dates(column: Column) -> bool:
    """Return whether most cells are a spreadsheet's serial dates with a time of day, from 1982 to 2064."""
    texts = column.sample_texts
    return sum(bool(re.fullmatch(r"[345]\d{4}[.,]\d+(e0)?", text)) for text in texts) > len(texts) / 2


def _is_unit_row(row: list[str]) -> bool:
    cells = [cell.strip("()[]") for cell in row if cell]
    return all(map(is_unit, cells)) and any(len(cell) > 1 for cell in cells)


def _is_metadata_row(row: list[str]) -> bool:
    """Return whether a row below the header describes the columns, as a row of units does."""
    if any(map(is_date, row)):
        return False
    return not any(map(is_number, row)) or bool(row[0] and detect_column_role(row[0]))
