"""Naming an option in a message, in the syntax of the interface through which it was called."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type OptionFormatter = Callable[[str, str | None], str]


def format_as_keyword(name: str, value: str | None) -> str:
    """Use the syntax that a Python keyword argument and the settings file share."""
    return f"`{name}`" if value is None else f"{name}={json.dumps(value, ensure_ascii=False)}"


_formatter: ContextVar[OptionFormatter] = ContextVar("option_formatter", default=format_as_keyword)


def format_option(name: str, value: str | None = None) -> str:
    """Return the option with the keyword `name`, and optionally a `value` for it, as its user would write it."""
    return _formatter.get()(name, value)


@contextmanager
def use_option_formatter(formatter: OptionFormatter) -> Iterator[None]:
    """Format options with `formatter` inside the block, in this thread."""
    token = _formatter.set(formatter)
    try:
        yield
    finally:
        _formatter.reset(token)
