"""Read formats with typed cells, workbooks and Parquet, into `Sheet`s."""

import io
import re
import zipfile
from collections.abc import Iterator
from copy import replace
from datetime import date, timedelta
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ...models.errors import InputError
from . import archives, limits
from .sheet import Column, Sheet, clean_cell_text, pc

PARQUET_SIGNATURE = b"PAR1"
XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# Matches a cell's start tag by its reference. A self-closing tag is only formatting, and allocates no memory.
_CELL_TAG_TEMPLATE = rb"""<(?:\w+:)?c [^>]*?\br=["']%b["'][^>]*(?<!/)>"""


def read_workbook(name: str, stem: str, stream: IO[bytes], is_zip: bool) -> Iterator[Sheet]:
    """Yield each visible worksheet, with all its rows and no headings."""
    try:
        workbook = CalamineWorkbook.from_filelike(_repack_workbook(name, stream) if is_zip else stream)
        sheet_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
        ]
        cell_count = 0
        for sheet_name in sheet_names:
            worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            last_row, last_column = worksheet.end or (0, 0)
            cell_count += (last_row + 1) * (last_column + 1)
            limits.enforce_limit(name, last_column + 1, limits.MAX_COLUMNS, "columns")
            limits.enforce_limit(name, cell_count, limits.MAX_WORKBOOK_CELLS, "cells for a workbook")
            cells = worksheet.to_python(skip_empty_area=False)
            source_name, sheet_stem = name, stem
            if len(sheet_names) > 1:
                source_name = f"{name}, sheet {sheet_name!r}"
                sheet_stem = sheet_name
            sheet = Sheet.from_rows(source_name, sheet_stem, [list(map(format_cell, row)) for row in cells])
            yield replace(sheet, worksheet_name=sheet_name)
    except CalamineError as error:
        raise InputError(f"{name}: cannot be opened as a workbook ({error}). Save it again as .xlsx.") from None


def format_cell(cell: object) -> str:
    """Return a typed value as text that parses the same with either decimal mark."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # An exponent keeps the point in 1.234 from being parsed as a thousands separator.
        return text + "e0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, timedelta):
        hours, minutes = divmod(round(cell.total_seconds() / 60), 60)
        return f"{hours}:{minutes:02}"
    if isinstance(cell, date) and cell.year <= 1900:
        return "24:00"  # Excel stores this time as one day after its epoch.
    return "" if cell is None else str(cell)


def read_parquet(name: str, stem: str, stream: IO[bytes]) -> Sheet:
    """Return the columns of a Parquet file, except nested ones. The limits are checked on the metadata first."""
    try:
        metadata = pq.read_metadata(stream)
        limits.enforce_limit(name, metadata.num_columns, limits.MAX_COLUMNS, "columns")
        limits.enforce_limit(name, metadata.num_rows * metadata.num_columns, limits.MAX_CELLS, "cells")
        size = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        limits.enforce_limit(name, size, limits.MAX_FILE_BYTES, "unpacked bytes")
        headings = [field.name for field in metadata.schema.to_arrow_schema() if not pa.types.is_nested(field.type)]
        file = pq.ParquetFile(stream, read_dictionary=headings, pre_buffer=False)
        columns = []
        for heading in headings:
            cells = file.read([heading], use_threads=False).column(0)
            if len(cells) != metadata.num_rows:
                raise InputError(f"{name}: is damaged Parquet (its columns differ in length). Fetch it again.")
            columns.append(_to_column(clean_cell_text(heading), cells))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{name}: is damaged or cut-off Parquet ({str(error)[:80]!r}). Fetch it again.") from None
    return Sheet(name, stem, columns, np.arange(1, metadata.num_rows + 1, dtype=np.int32))


def _to_column(heading: str, cells: pa.ChunkedArray) -> Column:
    """Keep float64 cells as they are, and convert any other type to text, with nulls as empty cells."""
    if not len(cells):  # An empty column has no chunk, and so no dictionary.
        return Column.from_texts(heading, [])
    if cells.type == pa.float64():
        return Column(heading, cells, np.arange(len(cells), dtype=np.int32))
    encoded = (cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()).combine_chunks()
    encoded.dictionary.validate(full=True)
    # The conversion to text makes a decimal or float32 6.9 exactly the float64 6.9.
    texts = pa.chunked_array([encoded.dictionary.cast(pa.string()).fill_null(""), [""]])
    codes = pc.fill_null(encoded.indices.cast(pa.int32()), len(texts) - 1).to_numpy()
    return Column(heading, texts, codes)


def _repack_workbook(name: str, stream: IO[bytes]) -> io.BytesIO:
    """Return an uncompressed copy of the workbook, after checking its sizes.

    Calamine trusts the sizes that a zip file declares, and allocates every cell up to the farthest one.
    """
    parts = dict(archives.extract_workbook_parts(name, stream))
    if "xl/workbook.xml" not in parts:
        raise InputError(f"{name}: is an OpenDocument or binary workbook. Save it as .xlsx or CSV.")
    buffer = io.BytesIO()
    cell_count = 0
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in parts.items():
            archive.writestr(path, content)
            cell_count += _count_allocated_cells(content)
            limits.enforce_limit(name, cell_count, limits.MAX_WORKBOOK_CELLS, "cells for a workbook")
    buffer.seek(0)
    return buffer


def _count_allocated_cells(worksheet_xml: bytes) -> int:
    """Return the size of the rectangle from A1 to the last column and row that have content."""
    column_letters = set(re.findall(_CELL_TAG_TEMPLATE % rb"([A-Z]{1,4})\d+", worksheet_xml))
    row_numbers = set(re.findall(_CELL_TAG_TEMPLATE % rb"[A-Z]+(\d{1,12})", worksheet_xml))
    return max(map(_to_column_number, column_letters), default=0) * max(map(int, row_numbers), default=0)


def _to_column_number(letters: bytes) -> int:
    """Return 1 for A, 27 for AA, and so on."""
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number
