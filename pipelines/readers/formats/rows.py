"""Parse the rows of a provider's response one by one, so that a malformed row does not discard the others."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..wording import format_count

MALFORMED_DATA_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What parsing raises for JSON or CSV of an unexpected shape."""
_UNIX_TIME_RANGE = 365 * 86400, 230 * 365 * 86400
"""1971 to 2199, which lies within the store's range."""
_SURROGATE_ESCAPE_PATTERN = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(content: str | bytes) -> Any:
    """Parse JSON, with a replacement for each character that is not valid Unicode and so could not be stored."""
    text = content if isinstance(content, str) else content.decode("utf-8-sig", "replace")
    document = json.loads(text)
    if _SURROGATE_ESCAPE_PATTERN.search(text):
        return json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
    return document


def parse_valid_rows[Row, Result](
    rows: Iterable[Row], parse_row: Callable[[Row], Result], notes: list[str]
) -> list[Result]:
    """Return the result of `parse_row` for each well-formed row, and append a note on the others to `notes`.

    If every row is malformed, the format has changed, and the first row's exception is raised.
    """
    results = []
    first_error = None
    skipped_count = 0
    for row in rows:
        try:
            results.append(parse_row(row))
        except MALFORMED_DATA_ERRORS as error:
            first_error = first_error or error
            skipped_count += 1
    if first_error and not results:
        raise first_error
    if first_error:
        cause = f"{type(first_error).__name__}: {first_error!s:.80}"
        notes.append(f"Skipped {format_count(skipped_count, 'malformed row')} ({cause}).")
    return results


def validate_unix_time(seconds: float) -> float:
    """Return `seconds`, or raise `ValueError` if it is outside the years that can be stored."""
    first, last = _UNIX_TIME_RANGE
    if not first <= seconds <= last:
        raise ValueError("the time is outside 1971 to 2199")
    return seconds


def parse_optional_number(value: float | str | None) -> float:
    """Return a JSON value as a number, with NaN for null."""
    return float("nan") if value is None else float(value)


def parse_coordinates(latitude: float | str, longitude: float | str) -> tuple[float, float]:
    """Return the coordinates in degrees, or raise `ValueError` if they are not a position on Earth."""
    coordinates = float(latitude), float(longitude)
    if not (abs(coordinates[0]) <= 90 and abs(coordinates[1]) <= 360):
        raise ValueError(f"the coordinates {coordinates} are out of range")
    return coordinates
