"""Format counts and lists for notes and error messages."""

from collections.abc import Iterable, Sequence

_MAX_LISTED_ITEMS = 6


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, such as `1,200 values`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_truncated_list(items: Iterable[str | int], max_count: int = _MAX_LISTED_ITEMS) -> str:
    """Return the first `max_count` distinct `items`, followed by the number of omitted ones."""
    distinct_items = list(dict.fromkeys(items))
    text = ", ".join(repr(item[:60] if isinstance(item, str) else item) for item in distinct_items[:max_count])
    omitted_count = len(distinct_items) - max_count
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def format_alternatives(choices: Sequence[str]) -> str:
    """Join `choices` as in `a, b or c`."""
    leading_choices = ", ".join(choices[:-1])
    return f"{leading_choices} or {choices[-1]}" if leading_choices else choices[-1]
