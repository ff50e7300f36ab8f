"""Parse cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from .names import split_unit
from .options import ReadOptions
from .questions import Question, report_question
from .sheet import EMPTY_SCALAR, NAN_SCALAR, Column, Sheet, pc
from .units import normalise_unit
from .wording import format_truncated_list

MISSING_VALUE_TEXTS = (
    *("", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "nil", "missing"),
    *("no data", "no\xa0data", "nodata", "nd", "n/d", "n.d."),
    *("#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#num!", "\\n"),
)
"""The lower-case texts that stand for a missing value."""
_PADDING_CHARACTERS = " \t\xa0'\""
_DECIMAL_POINT_PATTERN = r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?$"
_DECIMAL_COMMA_PATTERN = r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[-+]?\d{1,2})?$"


class NumberParser:
    """Parses the numbers of one sheet. The decimal mark is `options.decimal`, or is inferred from all `columns`."""

    def __init__(self, sheet: Sheet, columns: Iterable[Column], options: ReadOptions) -> None:
        self._sheet = sheet
        self._missing_texts = pa.array([*MISSING_VALUE_TEXTS, *map(str.lower, options.missing)], pa.string())
        self._missing_numbers = [float(text) for text in options.missing if re.fullmatch(r"-?\d+(\.\d+)?", text)]
        text_columns = [column.cells for column in columns if column.cells.type == pa.string()]
        self._decimal_mark = options.decimal or _detect_decimal_mark(text_columns, sheet.is_point_ambiguous)

    def parse_column(self, column: Column) -> np.ndarray:
        """Return the numbers in `column`, with NaN for missing values. Any other text is reported as a question."""
        values, is_invalid = self.try_parse_column(column)
        self.report_invalid_cells(column, is_invalid)
        return np.where(is_invalid, np.nan, values) if is_invalid.any() else values

    def report_invalid_cells(self, column: Column, is_invalid: np.ndarray) -> None:
        """Report one question on all the texts in the rows `is_invalid` of `column`, if there are any."""
        if not is_invalid.any():
            return
        texts = column.take_rows(is_invalid).distinct_texts
        first_row = int(is_invalid.argmax())
        location, cell = self._sheet.describe_cell(first_row, column)
        # The option is compared with the cell as it is written: `texts` would have 102 for 10².
        raw_text = str(column.cells[column.codes[first_row]].as_py()).strip(_PADDING_CHARACTERS)
        others = f" Others are {format_truncated_list(texts[1:])}." if texts[1:] else ""
        hint = "That is for text which stands for no reading; correct any other."
        report_question(Question(location, f"{cell} is not a number.{others}", "missing", [raw_text[:60]], hint=hint))

    def try_parse_column(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers in `column`, and a mask of the rows that hold neither a finite number nor a missing value.

        Raises:
            OpenQuestionsError: A number such as 1,234 is ambiguous, because the decimal mark is unknown.
        """
        values, is_invalid = self._parse_rows(column)
        unit = normalise_unit(split_unit(column.heading)[1])
        if unit and is_invalid.any():
            has_unit = column.map_to_array(lambda text: _strip_unit(text, unit) != text, bool)
            numbers = column.map_texts(column.heading, lambda text: _strip_unit(text, unit))
            stripped_values, is_still_invalid = self._parse_rows(numbers)
            values[has_unit] = stripped_values[has_unit]
            is_invalid[has_unit] = is_still_invalid[has_unit]
        if self._missing_numbers:
            values[np.isin(values, self._missing_numbers)] = np.nan
        return values, is_invalid

    def _parse_rows(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        chunks = _blank_unused_cells(column).chunks or [pa.array([], pa.string())]
        results = [self._parse_cells(chunk) for chunk in chunks]
        values, is_invalid, is_ambiguous = (
            np.concatenate(arrays)[column.codes] for arrays in zip(*results, strict=True)
        )
        if is_ambiguous.any():
            location, cell = self._sheet.describe_cell(int(is_ambiguous.argmax()), column)
            problem = f"{cell} may be a decimal or over a thousand."
            report_question(Question(location, problem, "decimal", ["point", "comma"]))
            values[is_ambiguous] = np.nan
        return values, is_invalid | np.isinf(values)

    def _parse_cells(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the values of `cells`, a mask of the invalid ones and a mask of the ambiguous ones."""
        all_false = np.zeros(len(cells), bool)
        if cells.type != pa.string():
            return _to_numpy(cells), all_false, all_false
        cells = pc.if_else(pc.is_in(cells, self._missing_texts), NAN_SCALAR, cells)
        if self._decimal_mark == "point":
            with suppress(pa.ArrowInvalid):  # The fast path, for plain numbers.
                return _to_numpy(cells.cast(pa.float64())), all_false, all_false
        is_missing = pc.is_in(_trim_and_lower(cells), self._missing_texts)
        texts, fits_point, fits_comma = _match_number_formats(cells)
        is_ambiguous = pc.and_(pc.and_(fits_point, fits_comma), pc.match_substring_regex(texts, "[.,]"))
        uses_comma = fits_comma if self._decimal_mark == "comma" else pc.and_not(fits_comma, fits_point)
        from_comma_format = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
        from_point_format = pc.replace_substring(texts, ",", "")
        texts = pc.if_else(uses_comma, from_comma_format, from_point_format)
        is_numeric = pc.or_(fits_point, fits_comma)
        values = pc.if_else(pc.and_not(is_numeric, is_missing), texts, NAN_SCALAR).cast(pa.float64())
        is_invalid = ~_to_numpy(pc.or_(is_numeric, is_missing))
        return _to_numpy(values), is_invalid, all_false if self._decimal_mark else _to_numpy(is_ambiguous)


def _blank_unused_cells(column: Column) -> pa.ChunkedArray:
    """Return the cells of `column` without the texts that no row has, such as its heading, which are no numbers."""
    if column.cells.type != pa.string():
        return column.cells
    is_used = np.zeros(len(column.cells), bool)
    is_used[column.codes] = True
    return pc.if_else(is_used, column.cells, EMPTY_SCALAR)


def _strip_unit(text: str, unit: str) -> str:
    """Return the number in a cell such as `96%` if its suffix is `unit`, and otherwise `text`."""
    match = re.fullmatch(r"([-+]?[\d.,]*\d)\s*([^\d.,\s].*)", text[:100])
    return match[1] if match and normalise_unit(match[2]) == unit else text


def _to_numpy(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _trim_and_lower(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim(cells, _PADDING_CHARACTERS))


def _match_number_formats(cells: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the texts without grouping spaces, and masks of those valid with a decimal point and with a comma."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # Only cells with full-width digits are normalised, because 10² must not become 102.
        cells = pc.if_else(pc.match_substring_regex(cells, "[０-９]"), pc.utf8_normalize(cells, "NFKC"), cells)
    texts = pc.replace_substring(_trim_and_lower(cells), "−", "-")
    texts = pc.replace_substring_regex(texts, "[ \xa0\u202f'’](\\d{3})\\b", r"\1")
    fits_point = pc.match_substring_regex(texts, _DECIMAL_POINT_PATTERN)
    fits_comma = pc.match_substring_regex(texts, _DECIMAL_COMMA_PATTERN)
    return texts, fits_point, fits_comma


def _detect_decimal_mark(columns: list[pa.ChunkedArray], is_point_ambiguous: bool) -> str | None:
    """Return `point` or `comma` if all unambiguous numbers use that mark, and otherwise None."""
    if not is_point_ambiguous and not any(map(_has_comma_in_number, columns)):
        return "point"
    marks = set()
    for cells in columns:
        texts, fits_point, fits_comma = _match_number_formats(cells)
        # `typed.format_cell` writes exponents whatever the locale of the workbook's text cells.
        has_no_exponent = pc.invert(pc.match_substring(texts, "e"))
        if pc.any(pc.and_(has_no_exponent, pc.and_not(fits_point, fits_comma))).as_py():
            marks.add("point")
        if pc.any(pc.and_(has_no_exponent, pc.and_not(fits_comma, fits_point))).as_py():
            marks.add("comma")
    return marks.pop() if len(marks) == 1 else None


def _has_comma_in_number(cells: pa.ChunkedArray) -> bool:
    if not pc.any(pc.match_substring(cells, ",")).as_py():  # Compiling the pattern below takes milliseconds.
        return False
    return bool(pc.any(pc.match_substring_regex(cells, r"^[^\pL]*\d,\d[^\pL]*$")).as_py())
