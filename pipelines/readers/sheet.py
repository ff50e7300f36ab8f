"""`Sheet` and `Column`: a table of cells, independent of the file format."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from ...models.errors import InputError

pc: Any = pyarrow.compute
"""Typed as `Any`, because its functions are generated at import time."""
EMPTY_SCALAR = pa.scalar("", pa.string())
NAN_SCALAR = pa.scalar("nan", pa.string())
"""Arguments for `pc`, which would otherwise spend longer on converting a `str` than on a short array."""

HEADER_SEARCH_ROWS = 200
"""The number of leading rows that are inspected to detect the header and the layout."""
TIME_ROLES = ("time", "start", "end", "year", "day")
_DATE_PATTERN = re.compile(
    r"(?i)\W*([a-z]{3,9},? )?(\d{1,4}[-/. 年]+(\d\d?|[a-z]{3,9})[-/., 月]+\d{1,4}|(19|20)\d\d[01]\d[0-3]\d"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})"
)
_NUMBER_PATTERN = re.compile(r"(?i)[-+]?[\d.,]*\d(e[-+]?\d+)?")


class NoTableError(InputError):
    """A file or worksheet contains no table of readings or stations."""


@dataclass(eq=False)
class Column:
    """A dictionary-encoded column: row `i` is `cells[codes[i]]`, so a repeated text is parsed once.

    `cells` are strings, except for Parquet's float64 columns. Columns compare by identity.
    """

    heading: str
    cells: pa.ChunkedArray
    codes: np.ndarray

    @classmethod
    def from_texts(cls, heading: str, texts: Sequence[str], codes: np.ndarray | None = None) -> Self:
        """Return a column whose row `i` is `texts[codes[i]]`, or `texts[i]` if `codes` is None."""
        if codes is None:
            codes = np.arange(len(texts), dtype=np.int32)
        return cls(heading, pa.chunked_array([texts], pa.string()), codes)

    @classmethod
    def concatenate_rows(cls, heading: str, parts: Sequence[Self]) -> Self:
        """Return a column with the rows of all `parts`, in order."""
        offsets = np.cumsum([0, *(len(part.cells) for part in parts)]).tolist()
        chunks = [chunk for part in parts for chunk in _cast_to_string(part.cells).chunks]
        cells = pa.chunked_array(chunks, pa.string())
        codes = np.concatenate([part.codes + offset for part, offset in zip(parts, offsets[:-1], strict=True)])
        return cls(heading, cells, codes)

    @classmethod
    def combine_columns(cls, heading: str, parts: Sequence[Self], combine: Callable[..., str]) -> Self:
        """Return a column whose text in each row is `combine` of the texts of `parts` in that row."""
        codes, first_rows = group_rows(parts, len(parts[0].codes))
        arguments = [[part.distinct_texts[index] for index in part.text_indices[first_rows].tolist()] for part in parts]
        return cls.from_texts(heading, list(map(combine, *arguments, strict=True)), codes)

    @property
    def distinct_texts(self) -> list[str]:
        """The distinct texts after `clean_cell_text`, in order of first appearance."""
        return self._factorised[1]

    @property
    def text_indices(self) -> np.ndarray:
        """The index of each row's text in `distinct_texts`."""
        return self._factorised[0]

    @cached_property
    def sample_texts(self) -> list[str]:
        """The distinct non-empty texts among the first `HEADER_SEARCH_ROWS` rows."""
        return [text for text in self.take_rows(slice(HEADER_SEARCH_ROWS)).distinct_texts if text]

    def get_text(self, row: int) -> str:
        return self.take_rows(slice(row, row + 1)).distinct_texts[0]

    def take_rows(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def map_texts(self, heading: str, transform: Callable[[str], str]) -> Self:
        """Return a column with `transform` applied to each row's text."""
        return self.from_texts(heading, [transform(text) for text in self.distinct_texts], self.text_indices)

    def map_to_array(self, transform: Callable[[str], Any], dtype: type) -> np.ndarray:
        """Return `transform` of each row's text, shape (rows,). It is called once per distinct text."""
        return np.array([transform(text) for text in self.distinct_texts], dtype)[self.text_indices]

    @cached_property
    def _factorised(self) -> tuple[np.ndarray, list[str]]:
        # Three encodings are composed: rows to the cells in use, those to raw texts, and those to cleaned texts.
        cell_indices, used_codes = pd.factorize(self.codes, size_hint=min(len(self.cells), len(self.codes)))
        cells = self.cells.take(used_codes)
        if len(cells) > HEADER_SEARCH_ROWS:  # Blocks repeat cells. For few cells, cleaning them again costs less.
            raw_cells = cells.combine_chunks().dictionary_encode(null_encoding="encode")
            cell_indices = raw_cells.indices.to_numpy().take(cell_indices)
            cells = raw_cells.dictionary
        texts = [clean_cell_text(text or "") for text in _cast_to_string(cells).to_pylist()]
        indices_by_text: dict[str, int] = {}
        text_indices = [indices_by_text.setdefault(text, len(indices_by_text)) for text in texts]
        return np.array(text_indices, np.int32).take(cell_indices), list(indices_by_text)


@dataclass
class Sheet:
    """Columns of equal length.

    Attributes:
        source_name: Identifies the file or worksheet in messages.
        stem: The file name without directory and suffix, or the worksheet name. It is the default station id.
        line_numbers: The line number of each row in the file.
        title_rows: The rows above the data. They include the header, at `header_row_index`.
        is_point_ambiguous: Whether the point in 1.234 may be a thousands separator, as in semicolon-separated files.
        worksheet_name: The name of a workbook's sheet.
    """

    source_name: str
    stem: str
    columns: list[Column]
    line_numbers: np.ndarray
    title_rows: list[list[str]] = field(default_factory=list)
    header_row_index: int = 0
    is_point_ambiguous: bool = False
    worksheet_name: str = ""

    @classmethod
    def from_rows(cls, source_name: str, stem: str, rows: Sequence[Sequence[str]]) -> Self:
        """Return a sheet without headings. Short rows are padded with empty cells."""
        columns = [Column.from_texts("", texts) for texts in zip_longest(*rows, fillvalue="")]
        return cls(source_name, stem, columns, np.arange(1, len(rows) + 1))

    @cached_property
    def first_rows(self) -> list[list[str]]:
        """The texts of the first `HEADER_SEARCH_ROWS` rows."""
        columns = [column.take_rows(slice(HEADER_SEARCH_ROWS)) for column in self.columns]
        texts = [[column.distinct_texts[index] for index in column.text_indices.tolist()] for column in columns]
        return [list(row) for row in zip(*texts, strict=True)]

    def take_rows(self, rows: np.ndarray | slice) -> Self:
        columns = [column.take_rows(rows) for column in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])

    def with_headings(self, headings: Sequence[str]) -> Self:
        """Return a copy with `headings`. Surplus headings are dropped, and missing ones are empty."""
        padded_headings = [*headings, *[""] * len(self.columns)]
        columns = [replace(column, heading=padded_headings[index]) for index, column in enumerate(self.columns)]
        return replace(self, columns=columns)

    def make_cell_error(self, row: int, column: Column, message: str) -> InputError:
        """Return an error that gives the cell's location and text, followed by `message`."""
        location, cell = self.describe_cell(row, column)
        return InputError(f"{location}: {cell} {message}")

    def describe_cell(self, row: int, column: Column) -> tuple[str, str]:
        """Return the cell's location and its quoted text, for a message."""
        location = f"{self.source_name}, line {self.line_numbers[row]}, column {column.heading[:60]!r}"
        cell = str(column.cells[column.codes[row]].as_py()).strip()
        return location, repr(cell[:60])


def _cast_to_string(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if cells.type == pa.string() else cells.cast(pa.string())


def clean_cell_text(text: str) -> str:
    """Return `text` without padding, quotes, typographic variants, or the `.0` that pandas appends to integers."""
    text = text.strip(" \t\r\n\0\xa0\ufeff\u200b")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    if text.endswith(".0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")


def is_date(text: str) -> bool:
    """Return whether `text` starts with something that has the form of a date."""
    return bool(_DATE_PATTERN.match(text))


def is_number(text: str) -> bool:
    """Return whether `text` has the form of a number, with any decimal mark."""
    return bool(_NUMBER_PATTERN.fullmatch(text[:100]))


def group_rows(columns: Sequence[Column], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Group the rows by their texts in `columns`.

    Returns:
        The group index of each row, numbered in order of first appearance, and the first row of each group.
    """
    group_indices = columns[0].text_indices if columns else np.zeros(row_count, np.int32)
    for column in columns[1:]:
        combined_codes = group_indices.astype(np.int64) * len(column.distinct_texts) + column.text_indices
        group_indices = pa.array(combined_codes).dictionary_encode().indices.to_numpy()
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(group_indices), prepend=np.int32(-1)))
    return group_indices, first_rows
