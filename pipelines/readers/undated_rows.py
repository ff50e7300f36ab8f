"""Check the rows of a table that have no date: remarks, footers, repeated headers, or the start of another table."""

import re

import numpy as np

from . import names, stations
from .collect import ReadingsCollector
from .layout import TableLayout
from .sheet import TIME_ROLES, Column, Sheet, is_number
from .titles import parse_title_station
from .wording import format_truncated_list

_MAX_SUMMARY_ROWS = 10
_SUMMARY_PATTERN = re.compile(r"(?i)total|sum|mean|average|min|max|count")


def drop_summary_rows(sheet: Sheet, collector: ReadingsCollector) -> Sheet:
    """Return `sheet` without the rows at its end that start with a word such as `Total`, and add a note on them."""
    row_count = len(sheet.line_numbers)
    if not sheet.columns:
        return sheet
    last_labels = sheet.columns[0].take_rows(slice(-_MAX_SUMMARY_ROWS, None)).map_to_array(str, object).tolist()
    while row_count > 1 and last_labels and _SUMMARY_PATTERN.fullmatch(last_labels.pop().strip(".:")):
        row_count -= 1
    if row_count == len(sheet.line_numbers):
        return sheet
    collector.notes.append(
        f"Skipped summary rows: line {format_truncated_list(sheet.line_numbers[row_count:].tolist())}."
    )
    return sheet.take_rows(slice(row_count))


def check_single_table(sheet: Sheet, rows: np.ndarray) -> None:
    """Raise `InputError` if one of the undated `rows` starts a table with other headings or for another station."""
    if not sheet.title_rows:
        return
    undated = sheet.take_rows(rows)
    remedy = "Put each table in a file or sheet of its own."
    header = sheet.title_rows[sheet.header_row_index]
    is_header = np.zeros(len(rows), bool)
    columns = [column for column in undated.columns if column.heading and column.heading in header]
    for column in columns:
        if names.detect_column_role(column.heading) in TIME_ROLES:
            is_header |= _find_heading_cells(column)
    for column in columns if is_header.any() else []:
        is_changed = is_header & ~_find_heading_cells(column) & column.map_to_array(bool, bool)
        if is_changed.any():
            raise undated.make_cell_error(int(is_changed.argmax()), column, f"is another table's heading. {remedy}")

    title_stations = {parse_title_station(row) for row in sheet.title_rows[: sheet.header_row_index]} - {""}
    if title_stations and len(undated.columns) > 1:
        row_stations = Column.combine_columns("", undated.columns[:2], lambda *cells: parse_title_station(cells))
        is_other = row_stations.map_to_array(lambda station: bool(station) and station not in title_stations, bool)
        if is_other.any():
            message = f"starts the table of another station. {remedy}"
            raise undated.make_cell_error(int(is_other.argmax()), undated.columns[0], message)


def _find_heading_cells(column: Column) -> np.ndarray:
    heading = names.normalise_name(column.heading)
    return column.map_to_array(lambda text: names.normalise_name(text) == heading, bool)


def check_undated_rows(
    sheet: Sheet, layout: TableLayout, time_column: Column, has_date: np.ndarray, collector: ReadingsCollector
) -> None:
    """Add a note on the rows without a date, such as remarks, repeated headers and footers.

    Raises:
        InputError: Such a row looks like a reading, or no row has a date.
    """
    rows = np.flatnonzero(~has_date)
    has_number = np.zeros(len(rows), bool)
    for value_column in layout.value_columns:
        has_number |= value_column.column.take_rows(rows).map_to_array(is_number, bool)
    has_text = np.zeros(len(rows), bool)
    for column in sheet.columns:
        has_text |= column.take_rows(rows).map_to_array(bool, bool)

    time_cells = time_column.take_rows(rows)
    last_dated_row = len(has_date) - 1 - has_date[::-1].argmax()
    is_data_row = rows <= last_dated_row
    is_data_row |= time_cells.map_to_array(lambda text: bool(re.match(r"[\W_]*\d", text)), bool)
    id_column = stations.find_station_id_column(dict(layout.columns_by_role))
    if id_column:
        # A trailing row that names a station is a reading, unless it is labelled as a summary.
        names_station = np.isin(id_column.text_indices[rows], id_column.text_indices[has_date])
        is_summary = time_cells.map_to_array(lambda text: bool(_SUMMARY_PATTERN.search(text)), bool)
        is_data_row |= names_station & ~is_summary
    is_invalid = (has_number & is_data_row) | ~has_date.any()
    if is_invalid.any():
        message = "is not a date and time. Write it like 2024-01-31 13:00, in a year from 1971 on."
        raise sheet.make_cell_error(int(rows[is_invalid.argmax()]), time_column, message)
    if has_text.any():
        line_list = format_truncated_list(sheet.line_numbers[rows[has_text]].tolist())
        collector.notes.append(f"Skipped rows with no time, such as footers: line {line_list}.")
