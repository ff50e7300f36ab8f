"""Interpret the validity flags that a table gives next to its values."""

import re

import numpy as np

from ..options import format_option
from .names import normalise_name
from .numbers import MISSING_VALUE_TEXTS
from .options import ReadOptions
from .questions import Question, report_question
from .sheet import Column, Sheet
from .wording import format_truncated_list

_VALID_PATTERN = r"v|valid|validated|verified|ratified|provisional|preliminary|unverified|ok|good"
_INVALID_PATTERN = r"i|invalid|notvalid|bad|error|fault|suspect|rejected|missing|nodata|calibration|maintenance"
_VALID, _INVALID, _UNKNOWN = 1.0, 0.0, np.nan
_MARK_PATTERN = r"[#*!?@$^&~]{1,3}"
_ATTACHED_FLAG_PATTERN = re.compile(
    rf"(?P<prefix>{_MARK_PATTERN})?\s*(?P<number>[-+]?[\d.,]*\d)"
    rf"(?(prefix)|\s*[(\[]?(?P<suffix>[A-Za-z]{{1,3}}\*?|{_MARK_PATTERN})[)\]]?)"
)
_INVALIDATING_MARKS = ("#", "*", "x")
"""Attached to a minority of the values, these mean invalid, as in the files of Taiwan's Ministry of Environment."""


def split_attached_flags(column: Column, is_selected: np.ndarray) -> tuple[Column, Column]:
    """Split cells such as `3.2#` in the rows `is_selected` into numbers and flags. Other cells become empty."""
    matches = [_ATTACHED_FLAG_PATTERN.fullmatch(text[:100]) for text in column.distinct_texts]
    parts = [
        ("", ""),
        *((match["number"], match["prefix"] or match["suffix"]) if match else ("", "") for match in matches),
    ]
    codes = np.where(is_selected, column.text_indices + 1, 0)
    numbers, flags = zip(*parts, strict=True)
    return Column.from_texts(column.heading, numbers, codes), Column.from_texts(column.heading, flags, codes)


def find_invalid_rows(
    sheet: Sheet, flag_column: Column, has_value: np.ndarray, options: ReadOptions, is_attached: bool = False
) -> np.ndarray:
    """Return a mask of the rows that `flag_column` marks invalid. An empty flag is valid.

    Args:
        is_attached: Whether the flags come from `split_attached_flags`.

    Raises:
        OpenQuestionsError: A row for which `has_value` is true has an unknown flag.
    """
    user_valid_flags = {flag.casefold() for flag in options.valid}
    # Under the heading `valid`, 1 means valid. Under `flag`, it could mean either.
    is_validity_column = bool(re.search(r"(?<!in)valid(ity|ite)?$|^valid", normalise_name(flag_column.heading)))
    distinct_flags = {flag.casefold() for flag in flag_column.distinct_texts} - set(MISSING_VALUE_TEXTS)
    has_few_flags = is_attached and flag_column.map_to_array(bool, bool).sum() <= has_value.sum() / 2

    def classify_flag(flag: str) -> float:
        flag = flag.casefold()
        if flag in user_valid_flags or not flag:
            return _VALID
        if re.fullmatch(_INVALID_PATTERN, normalise_name(flag)) or (has_few_flags and flag in _INVALIDATING_MARKS):
            return _INVALID
        is_empty = flag in MISSING_VALUE_TEXTS and not is_attached
        if is_empty or re.fullmatch(_VALID_PATTERN, normalise_name(flag)):
            return _VALID
        if is_validity_column and not is_attached and re.fullmatch(r"-?\d{1,9}|true|false|yes|no|[tfyn]", flag):
            return _VALID if flag[0] in "123456789ty" else _INVALID
        return _INVALID if user_valid_flags or distinct_flags == {"v", "n"} else _UNKNOWN

    validity = flag_column.map_to_array(classify_flag, np.float16)
    is_unknown = np.isnan(validity) & has_value
    if is_unknown.any():
        unknown_flags = flag_column.take_rows(is_unknown).distinct_texts
        location, cell = sheet.describe_cell(int(is_unknown.argmax()), flag_column)
        others = f" Others are {format_truncated_list(unknown_flags[1:])}." if unknown_flags[1:] else ""
        hint = f"Name each flag that marks a valid reading, or give {format_option('valid', 'none')}."
        if not is_attached:
            hint += f" {format_option('column', f'{flag_column.heading}=skip')} ignores the flags."
        report_question(
            Question(location, f"{cell} is an unknown flag.{others}", "valid", unknown_flags[:1], hint=hint)
        )
    return validity == _INVALID
