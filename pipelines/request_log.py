"""Keeping URLs, which may hold keys, out of the log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_suppressed: ContextVar[bool] = ContextVar("is_request_log_suppressed", default=False)


@contextmanager
def suppress_request_log() -> Iterator[None]:
    """Drop httpx's log records of the requests made in this context."""
    # The filter passes all other records, and stays installed: a removal would race with other threads.
    logging.getLogger("httpx").addFilter(_is_record_allowed)
    with _is_suppressed.set(True):
        yield


def _is_record_allowed(_: logging.LogRecord) -> bool:
    return not _is_suppressed.get()
