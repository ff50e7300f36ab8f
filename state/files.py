"""File operations: the lock that excludes other commands during `restore`, and atomic replacement."""

import os
import sqlite3
from pathlib import Path

from ..models.errors import ConflictError

JOURNAL_SUFFIXES = ("-wal", "-shm", "-journal")


def acquire_access_lock(store_path: Path, timeout_seconds: float, *, exclusive: bool) -> sqlite3.Connection:
    """Lock the store's path until the returned connection is closed or the process ends.

    Every open store holds the lock shared and `restore` holds it exclusively, so nothing writes to a replaced file.
    A transaction on an empty database is a portable reader-writer lock.
    """
    lock = sqlite3.connect(f"{store_path.resolve()}.access.lock", timeout=timeout_seconds, isolation_level=None)
    try:
        if exclusive:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        else:
            lock.execute("BEGIN")
            lock.execute("SELECT count(*) FROM sqlite_schema").fetchall()
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        holder = "Another smogcast command" if exclusive else "`smogcast restore`"
        raise ConflictError(f"{holder} is using {store_path}. Try again when it has ended.") from None
    return lock


def remove_database(path: Path) -> None:
    for suffix in ("", *JOURNAL_SUFFIXES):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` to `path`, creating its directory, so that a reader sees the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.part")
    with temporary_path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def replace_durably(source: Path, target: Path) -> None:
    """Rename `source` to `target`, so that a power failure leaves either the old file or the whole new one."""
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    source.replace(target)
    if os.name == "posix":
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
