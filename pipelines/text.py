"""Formatting and escaping text for terminals, logs, pages and CSV files."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from math import floor
from typing import Any, TextIO

FORMULA_PREFIXES = ("=", "+", "-", "@")


def escape_csv_cell[T](value: T) -> T | str:
    """Escape a string so that a spreadsheet does not evaluate it as a formula. A list becomes JSON."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    # The csv module does not quote a carriage return, which would then start a new row.
    text = value.replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text


def write_csv(rows: Sequence[Mapping[str, Any]], file: TextIO) -> None:
    """Write a header and `rows`, which all have the same keys. Write nothing if `rows` is empty."""
    if not rows:
        return
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(escape_csv_cell, rows[0]))
    writer.writerows(map(escape_csv_cell, row.values()) for row in rows)


def suggest_close_match(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean X?" to append to an error message, or "" if no choice resembles `word`."""
    matches = get_close_matches(word, list(choices), 1)
    return f" Did you mean {matches[0]}?" if matches else ""


def format_probability(probability: float | None) -> str:
    """Format a percentage for the forecaster: below 1%, to a tenth."""
    if probability is None or probability >= 0.01:
        return format_whole_percentage(probability)
    return "<0.1%" if probability < 0.001 else f"{probability:.1%}"


def format_whole_percentage(probability: float | None) -> str:
    """Format a percentage for the public. Neither 0% nor 100% is ever claimed."""
    if probability is None:
        return ""
    if probability < 0.01:
        return "<1%"
    if probability > 0.99:
        return ">99%"
    return f"{probability:.0%}"


def format_concentration(value: float | None) -> str:
    """Format µg/m³ as a whole number. Legal limits round half up, whereas Python's formats round half to even."""
    if value is None:
        return "–"
    # In floating point, a mean of exactly 50.5 can be slightly smaller.
    return str(floor(round(value, 9) + 0.5))


def format_zone_names(names: set[str], max_count: int = 4) -> str:
    """Join sorted `names` as in "A, B and C". Beyond `max_count` items, the last one counts the remaining zones."""
    items = sorted(names)
    if len(items) > max_count:
        items = [*items[: max_count - 1], f"{len(items) - max_count + 1} more zones"]
    leading_items = ", ".join(items[:-1])
    return f"{leading_items} and {items[-1]}" if leading_items else items[-1]


def ensure_full_stop(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def format_timezone(timezone: str) -> str:
    """Return the display name of an IANA time zone. The sign of `Etc/GMT-8` is inverted: it is UTC+8."""
    if not timezone.startswith(("Etc/GMT+", "Etc/GMT-")):
        return timezone
    utc_offset_hours = -int(timezone.removeprefix("Etc/GMT"))
    return f"UTC{utc_offset_hours:+}"


def sanitise_line(text: str) -> str:
    """Replace line breaks and other unprintable characters with spaces, for a terminal or a log."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)
