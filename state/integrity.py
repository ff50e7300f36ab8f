"""Detecting damage in a store: classifying errors, the full check, and the marker file that reports the result."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from ..models.alerts.messages import AlertMessage
from ..models.core.region import Region
from ..models.errors import UnavailableError
from ..models.verification.scorecard import BandScore
from .codec import CorruptDataError, decode_msgpack, decompress, has_checksum, remove_checksum

DAMAGE_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StoreDamagedError(UnavailableError):
    """The store is damaged, and must be restored from a backup."""

    def __init__(self, path: Path | None, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"The store {self.path} is damaged ({self.cause}). Keep your backups, check the disk, stop the service "
            "and run `smogcast restore` with the newest backup."
        )


def is_damage_error(error: BaseException | None) -> bool:
    """Return whether `error` means that stored bytes are wrong, as opposed to a full disk or a busy store."""
    if isinstance(error, CorruptDataError):
        return True
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in DAMAGE_ERROR_CODES


def is_store_error(error: BaseException) -> bool:
    """Return whether `error` is the store's fault, and so says nothing about the input that was being stored."""
    return isinstance(error, sqlite3.Error | CorruptDataError | StoreDamagedError)


def compute_model_digest(model: bytes) -> str:
    return sha256(model).hexdigest()[:32]


def verify_model(model: bytes, digest: str) -> None:
    """Raise `CorruptDataError` if `model` fails its checksum or, in format 1, which has none, its `digest`."""
    if has_checksum(model):
        remove_checksum(model)
    elif compute_model_digest(model) != digest:
        raise CorruptDataError("a model does not match its digest")


VALUE_CHECKS: dict[str, tuple[str, Callable[..., object]]] = {
    "arrivals": ("rows", decompress),
    "samples": ("samples", decompress),
    "forecasts": ("summary", decompress),
    "models": ("model, digest", verify_model),
    # These are decoded too, because the migration from format 1 computes checksums of whatever it finds.
    "regions": ("definition", partial(decode_msgpack, value_type=Region)),
    "snapshots": ("state", partial(decode_msgpack, value_type=Any)),  # pyright: ignore[reportArgumentType]
    "trajectories": ("array", partial(decode_msgpack, value_type=np.ndarray)),
    "alerts": ("message", partial(decode_msgpack, value_type=AlertMessage)),
    "scores": ("score", partial(decode_msgpack, value_type=BandScore)),
    "bulletins": ("bulletin", remove_checksum),
    "draft_items": ("content", lambda content: content is None or remove_checksum(content)),
    "notices": ("notice", remove_checksum),
    "zone_results": ("results", remove_checksum),
    "facts": ("value", json.loads),
    "feed_marks": ("value", json.loads),
}
"""By table: the columns that SQLite's own check does not look into, and a function that raises if they are damaged."""


def find_damage(connection: sqlite3.Connection) -> str | None:
    """Read every page and every blob, and describe the first damage. The time is proportional to the store's size."""
    location = "pages"
    try:
        (check_result,) = connection.execute("PRAGMA integrity_check(1)").fetchall()[0]
        if check_result != "ok":
            return check_result.splitlines()[-1]
        for table, (columns, verify) in VALUE_CHECKS.items():
            location = f"table {table}"
            with closing(connection.execute(f"SELECT {columns} FROM {table}")) as rows:
                for row in rows:
                    verify(*row)
    except sqlite3.DatabaseError as error:
        if is_transient_error(error):
            raise
        return f"{location}: {error}"
    except (CorruptDataError, ValueError, TypeError) as error:
        return f"{location}: {error}"
    return None


def is_transient_error(error: sqlite3.Error) -> bool:
    """Return whether `error` comes from a lock, a permission or a lack of space, and not from the file's content."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_LOCKED,
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_READONLY,
    )


def _get_marker_path(store_path: Path) -> Path:
    # A separate file, because a damaged store may accept no write.
    return Path(f"{store_path.resolve()}.damaged")


def record_damage(store_path: Path | None, cause: str) -> StoreDamagedError:
    """Write the marker that makes the health check fail, and return the error to raise."""
    if store_path:
        with suppress(OSError):  # a full disk must not hide the returned error
            _get_marker_path(store_path).write_text(cause, encoding="utf-8", errors="replace")
    return StoreDamagedError(store_path, cause)


def get_recorded_damage(store_path: Path | None) -> StoreDamagedError | None:
    if store_path is None:
        return None
    try:
        cause = _get_marker_path(store_path).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return None
    return StoreDamagedError(store_path, cause)


def clear_recorded_damage(store_path: Path | None) -> None:
    if store_path:
        _get_marker_path(store_path).unlink(missing_ok=True)
