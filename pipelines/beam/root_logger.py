"""Keeping Beam from configuring the root logger of the caller's process."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ...models.concurrency import SharedContext


def _is_relevant(record: logging.LogRecord) -> bool:
    """Return False for the warning about Beam's BigQuery client, which smogcast does not use."""
    return "bigquery" not in record.pathname


@contextmanager
def _protect_root_logger() -> Iterator[None]:
    # Beam calls `logging.basicConfig`, which has no effect while the root logger has a handler.
    handler = logging.NullHandler() if logging.root.handlers else logging.StreamHandler()
    logging.root.addHandler(handler)
    logging.root.addFilter(_is_relevant)
    try:
        yield
    finally:
        logging.root.removeFilter(_is_relevant)
        logging.root.removeHandler(handler)


root_logger_protected = SharedContext(_protect_root_logger)
