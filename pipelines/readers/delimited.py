"""Parse CSV and other delimited text into a `Sheet`, in blocks, so that the whole text is never in memory."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...models.errors import InputError
from . import limits
from .questions import OpenQuestionsError, Question, report_question
from .sheet import HEADER_SEARCH_ROWS, Column, Sheet, is_date, pc

BLOCK_CHARACTERS = 8 * limits.MEGABYTE
_MAX_QUOTED_CELL_LINES = 200
_arrow_csv: Any = pyarrow.csv


def read_delimited(name: str, stem: str, stream: IO[bytes], encoding: str, errors: str = "surrogateescape") -> Sheet:
    """Return every row of the text, including titles and the header. Short rows are padded with empty cells.

    Raises:
        InputError: The text is not in `encoding`, is malformed, or exceeds a limit.
    """
    separator = ""
    column_count = 0
    row_count = 0
    blocks: list[Sheet] = []
    try:
        for text in _read_blocks(name, stream, encoding, errors):
            try:
                data = text.encode()
            except UnicodeEncodeError as error:  # `error.start` is the first byte that could not be decoded.
                line_number = row_count + 1 + text.count("\n", 0, error.start)
                report_question(make_encoding_question(f"{name}, line {line_number}", encoding))
                data = text.encode(errors="replace")
            if not separator:
                separator, column_count = _detect_separator(text)
                limits.enforce_limit(name, column_count, limits.MAX_COLUMNS, "columns")
            line_count = _count_lines(data)
            limits.enforce_limit(name, (row_count + line_count) * column_count, limits.MAX_CELLS, "cells")
            block = _parse_block(name, data, separator, column_count, row_count)
            if len(block.line_numbers) < line_count:  # A quoted cell spans several lines.
                _check_quotes_closed(block, separator, row_count)
            blocks.append(block)
            row_count += len(block.line_numbers)
    except UnicodeError:
        raise OpenQuestionsError(name, [make_encoding_question(name, encoding)]) from None
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"{name}: is not a table ({str(error)[:80]!r}). Look for an unclosed quote.") from None
    column_count = max((len(block.columns) for block in blocks), default=0)
    limits.enforce_limit(name, row_count * column_count, limits.MAX_CELLS, "cells")
    columns = [_concatenate_column(blocks, index) for index in range(column_count)]
    line_numbers = np.arange(1, row_count + 1, dtype=np.int32)
    return Sheet(name, stem, columns, line_numbers, is_point_ambiguous=separator == ";")


def make_encoding_question(location: str, encoding: str) -> Question:
    hint = "cp1252 suits Windows files in Western languages, and cp1250 those in Central European ones."
    return Question(location, f"is not {encoding} text.", "encoding", ["cp1252"], hint=hint)


def _read_blocks(name: str, stream: IO[bytes], encoding: str, errors: str) -> Iterator[str]:
    """Yield blocks of whole rows: each extends to the end of its last line, and of any open quoted cell."""
    with io.TextIOWrapper(stream, encoding, errors) as file:
        while block := file.read(BLOCK_CHARACTERS):
            line_remainder = file.readline(BLOCK_CHARACTERS)
            limits.enforce_limit(name, len(line_remainder), BLOCK_CHARACTERS - 1, "characters in a line")
            block += line_remainder
            if line_remainder and _has_unpaired_quote(block):
                for _ in range(_MAX_QUOTED_CELL_LINES):
                    line = file.readline(BLOCK_CHARACTERS // _MAX_QUOTED_CELL_LINES)
                    block += line
                    if not line or _has_unpaired_quote(line):
                        break
            block = block.removeprefix("\ufeff")
            if block:
                yield block


def _has_unpaired_quote(text: str) -> bool:
    return text.count('"') % 2 == 1


def _count_lines(data: bytes) -> int:
    # NumPy is many times faster than `bytes.count` here.
    newline_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    return newline_count if data.endswith(b"\n") else newline_count + 1


def _detect_separator(text: str) -> tuple[str, int]:
    """Return the separator that splits the most lines into the same number of cells, and that number."""
    lines = text.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    best_line_count = 0
    best_dialect = (",", 1)
    # The comma is last, and so loses ties, because it may be a decimal mark.
    for separator in ";\t|,":
        if not any(separator in line for line in lines):
            continue
        line_counts = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        line_count, column_count = max(((count, width) for width, count in line_counts.items()), default=(0, 0))
        if line_count > best_line_count:
            best_line_count = line_count
            best_dialect = (separator, column_count)
    return best_dialect


def _parse_block(name: str, data: bytes, separator: str, column_count: int, row_offset: int) -> Sheet:
    """Parse UTF-8 `data` that follows `row_offset` earlier rows. A ragged row is one without `column_count` cells."""
    ragged_lines: dict[int, str] = {}

    def collect_ragged_row(row: Any) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip" if len(ragged_lines) <= limits.MAX_RAGGED_ROWS else "error"

    column_names = list(map(str, range(column_count)))
    column_types = dict.fromkeys(column_names, pa.dictionary(pa.int32(), pa.string()))
    try:
        table = _arrow_csv.read_csv(
            pa.BufferReader(data),
            _arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=column_names),
            _arrow_csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values=True,
                invalid_row_handler=collect_ragged_row,
            ),
            _arrow_csv.ConvertOptions(column_types=column_types, check_utf8=False),
        )
    finally:
        limits.enforce_limit(name, len(ragged_lines), limits.MAX_RAGGED_ROWS, "rows of uneven length")
    arrays = [column.combine_chunks() for column in table.columns]
    columns = [Column("", pa.chunked_array([array.dictionary]), array.indices.to_numpy()) for array in arrays]
    block = Sheet(name, "", columns, np.arange(len(table)))
    if ragged_lines:
        rows = [next(csv.reader([line.rstrip(separator)], delimiter=separator)) for line in ragged_lines.values()]
        last_index = len(table) + len(ragged_lines) - 1
        may_be_truncated = last_index in ragged_lines and last_index - 1 not in ragged_lines
        is_short_data_row = len(rows[-1]) < column_count and any(map(is_date, rows[-1]))
        if may_be_truncated and is_short_data_row and not data.endswith(b"\n"):
            raise InputError(f"{name}, line {row_offset + last_index + 1}: the file stops in mid-row. Fetch it again.")
        block = _insert_rows(block, rows, list(ragged_lines))
    return block


def _check_quotes_closed(block: Sheet, separator: str, row_offset: int) -> None:
    """Raise `InputError` if a quoted cell contains what looks like further data rows."""
    for column in block.columns:
        contains_row = pc.match_substring_regex(column.cells, rf"\n[^\n]*\d[^\n]*{re.escape(separator)}[^\n]*\d")
        if pc.any(contains_row).as_py():
            line_number = row_offset + 1 + contains_row.to_numpy()[column.codes].argmax()
            raise InputError(
                f"{block.source_name}, line {line_number}: a quote opens and takes in the next rows. "
                "Close or remove it."
            )


def _insert_rows(block: Sheet, rows: list[list[str]], row_indices: list[int]) -> Sheet:
    """Return `block` with `rows` inserted, such that they end up at `row_indices`."""
    name = block.source_name
    column_count = max(len(block.columns), *map(len, rows))
    row_count = len(block.line_numbers)
    limits.enforce_limit(name, column_count, limits.MAX_COLUMNS, "columns")
    limits.enforce_limit(name, column_count * len(rows), limits.MAX_WORKBOOK_CELLS, "cells in rows of uneven length")
    limits.enforce_limit(name, column_count * row_count, limits.MAX_CELLS, "cells")
    parts = [block, Sheet.from_rows("", "", rows)]
    ranks = np.arange(len(rows))
    order = np.insert(block.line_numbers, row_indices - ranks, row_count + ranks)
    columns = [_concatenate_column(parts, index).take_rows(order) for index in range(column_count)]
    return Sheet(name, "", columns, order)


def _concatenate_column(blocks: list[Sheet], index: int) -> Column:
    return Column.concatenate_rows("", [_get_column_or_empty(block, index) for block in blocks])


def _get_column_or_empty(block: Sheet, index: int) -> Column:
    if index < len(block.columns):
        return block.columns[index]
    return Column.from_texts("", [""], np.zeros(len(block.line_numbers), np.int32))
