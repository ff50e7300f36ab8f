"""A report's tables as an Excel workbook."""

import io
from collections.abc import Mapping, Sequence

import pandas as pd
from xlsxwriter import Workbook

from ...models.errors import InputError

MAX_SHEET_ROWS = 1_048_576
MAX_COLUMN_WIDTH = 60
"""In characters."""
WIDTH_SAMPLE_ROWS = 200
_WORKBOOK_OPTIONS = {
    "in_memory": True,
    "default_date_format": "yyyy-mm-dd",
    # A station's name or a forecaster's reason stays text, whatever it starts with.
    "strings_to_formulas": False,
    "strings_to_urls": False,
}


def encode_workbook(
    title: str, paragraphs: Sequence[str], tables: Mapping[str, pd.DataFrame], captions: Mapping[str, str]
) -> bytes:
    """Return a workbook with a sheet for each table, after one with `title`, `paragraphs` and the tables' `captions`.

    Raises:
        InputError: A table has more rows than a sheet.
    """
    buffer = io.BytesIO()
    with Workbook(buffer, _WORKBOOK_OPTIONS) as workbook:
        workbook.set_properties({"title": title})
        _add_summary_sheet(workbook, title, paragraphs, captions)
        for name, table in tables.items():
            _add_table_sheet(workbook, name, table)
    return buffer.getvalue()


def _add_summary_sheet(workbook: Workbook, title: str, paragraphs: Sequence[str], captions: Mapping[str, str]) -> None:
    sheet = workbook.add_worksheet("summary")
    sheet.set_column(0, 0, 130, workbook.add_format({"text_wrap": True, "valign": "top"}))
    sheet.write_string(0, 0, title, workbook.add_format({"bold": True, "font_size": 14}))
    lines = [*paragraphs, "", *(f"{name}: {caption}" for name, caption in captions.items())]
    for row_index, line in enumerate(lines, 1):
        sheet.write_string(row_index, 0, line)


def _add_table_sheet(workbook: Workbook, name: str, table: pd.DataFrame) -> None:
    if len(table) >= MAX_SHEET_ROWS:
        raise InputError(f"The table {name} has {len(table):,} rows, too many for a workbook. Select fewer stations.")
    sheet = workbook.add_worksheet(name)
    sheet.write_row(0, 0, table.columns, workbook.add_format({"bold": True, "bottom": 1}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
    for column_index, (heading, column) in enumerate(table.items()):
        cells = column.tolist()
        for row_index, cell in enumerate(cells, 1):
            if isinstance(cell, str):
                # `write` would make an array formula of text such as {=A1}, despite the workbook's options.
                sheet.write_string(row_index, column_index, cell)
            elif not pd.isna(cell):
                sheet.write(row_index, column_index, cell)
        width = max(len(str(cell)) for cell in [heading, *cells[:WIDTH_SAMPLE_ROWS]])
        sheet.set_column(column_index, column_index, min(width + 3, MAX_COLUMN_WIDTH))
