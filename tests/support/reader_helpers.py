"""Helpers that read in-memory tables and flatten the results for assertions."""

import io
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
import xlwt

from smogcast.models.errors import InputError
from smogcast.models.hours import to_hour, to_time
from smogcast.pipelines.readers.files import read_bytes
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.state import archive


def read_content(content, **options):
    return read_bytes(content.encode() if isinstance(content, str) else content, "file.csv", ReadOptions(**options))


def get_read_error(content, **options):
    with pytest.raises(InputError) as error_info:
        read_content(content, **options)
    assert "\n" not in str(error_info.value)
    return str(error_info.value)


def get_hourly_values(readings):
    """Return the values by keys like `"2024-01-31T13 station variable"`. A value marked invalid is None."""
    rows = readings.rows
    keys = [f"{row.time:%Y-%m-%dT%H} {row.station} {row.variable}" for row in rows.itertuples()]
    assert len(set(keys)) == len(keys)
    return {key: None if pd.isna(value) else value for key, value in zip(keys, rows["value"], strict=True)}


def get_daily_values(readings):
    return {f"{day:%Y-%m-%d} {station} {name}": value for day, station, name, value in readings.daily.to_numpy()}


def join_notes(readings):
    return "\n".join(readings.notes)


def make_workbook(*sheets):
    """Return an .xlsx file with a sheet for each list of rows."""
    workbook = openpyxl.Workbook()
    for index, rows in enumerate(sheets):
        sheet = workbook.create_sheet() if index else workbook.active
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def make_legacy_workbook(rows):
    """Return an .xls file with one sheet."""
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Sheet")
    date_style = xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row):
            style = date_style if isinstance(cell, datetime) else xlwt.Style.default_style
            sheet.write(row_index, column_index, cell, style)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def load_stored_values(store, station="a", issue_time=None):
    """Return each hour's newest value that is visible at `issue_time`, without withdrawn hours."""
    last_issue = archive.UNBOUNDED_HOUR_RANGE[1] if issue_time is None else to_hour(issue_time)
    rows = archive.load_location_rows(store, station, False, "seen", archive.UNBOUNDED_HOUR_RANGE[0], last_issue)
    newest = {to_time(row["hour"]): float(row["value"]) for row in rows}
    return {time: value for time, value in newest.items() if not pd.isna(value)}
