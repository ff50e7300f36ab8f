"""Parse a column of readings, whose cells may be compass points or have flags attached."""

from typing import NamedTuple

import numpy as np

from ..options import format_option
from .flags import find_invalid_rows, split_attached_flags
from .numbers import NumberParser
from .options import ReadOptions
from .sheet import Column, Sheet
from .wording import format_truncated_list

_COMPASS_POINTS = "n nne ne ene e ese se sse s ssw sw wsw w wnw nw nnw"
_DEGREES_BY_DIRECTION = {point: str(22.5 * index) for index, point in enumerate(_COMPASS_POINTS.split())}
_DEGREES_BY_DIRECTION |= {"n": "360", "calm": "", "cv": "", "var": "", "vrb": ""}


class ParsedValues(NamedTuple):
    """A column's numbers, shape (rows,). One that its flag marks invalid is NaN although `has_value` is true."""

    values: np.ndarray
    has_value: np.ndarray
    notes: list[str]


def parse_values(
    sheet: Sheet, column: Column, variable: str | None, number_parser: NumberParser, options: ReadOptions
) -> ParsedValues:
    """Parse `column`, and report a question on any text or flag that is not understood.

    Args:
        variable: The variable of the whole column, if it has only one.
    """
    if variable == "wind_direction" and column.cells.type == "string":
        column = column.map_texts(column.heading, lambda text: _DEGREES_BY_DIRECTION.get(text.lower(), text))
    values, is_invalid = number_parser.try_parse_column(column)
    if not is_invalid.any():
        return ParsedValues(values, ~np.isnan(values), [])

    numbers, flags = split_attached_flags(column, is_invalid)
    has_flag = flags.map_to_array(bool, bool)
    stripped_values, is_still_invalid = number_parser.try_parse_column(numbers)
    values[has_flag] = stripped_values[has_flag]
    is_invalid[has_flag] = is_still_invalid[has_flag]
    number_parser.report_invalid_cells(column, is_invalid)
    values[is_invalid] = np.nan
    has_value = ~np.isnan(values)

    is_flagged = find_invalid_rows(sheet, flags, has_value, options, is_attached=True)
    values[is_flagged] = np.nan
    if not is_flagged.any():
        return ParsedValues(values, has_value, [])
    flag_list = format_truncated_list(sorted(flags.take_rows(is_flagged).distinct_texts))
    note = f"Values that carry {flag_list} count as invalid. {format_option('valid')} accepts a flag."
    return ParsedValues(values, has_value, [note])
