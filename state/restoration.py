"""Replacing a store with a backup. The new store is built beside the old one, and one rename puts it in service."""

import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..models.errors import InputError, SmogcastError, UnavailableError
from ..models.hours import to_hour
from . import integrity, metadata
from .files import JOURNAL_SUFFIXES, acquire_access_lock, remove_database, replace_durably
from .influx import references
from .salvage import Salvage, SalvageReport
from .store import APPLICATION_ID, Store, acquire_writer_lock

LOCK_TIMEOUT_SECONDS = 30
APPLICATION_ID_BYTES = slice(68, 72)
"""The position of `PRAGMA application_id` in SQLite's file header."""


@dataclass(frozen=True)
class RestoreResult:
    """`replaced_path` is None if there was no store. `backup_hour` is the backup's last issue hour, or 0."""

    replaced_path: Path | None
    backup_hour: int
    salvage: SalvageReport


def restore_backup(backup_path: Path, store_path: Path, now: datetime) -> RestoreResult:
    """Replace the store with the backup plus the store's newer alerts and readings. The backup is only read.

    After an error, the store is unchanged.

    Raises:
        InputError: The backup is missing or damaged.
        ConflictError: The store is in use.
        UnavailableError: The disk is full or not writable.
    """
    is_clock_jump_undone = backup_path.name == f"{store_path.name}.before-jump"
    store_path = store_path.resolve()
    _check_backup_file(backup_path, store_path)
    staging_path = Path(f"{store_path}.restoring")
    with acquire_writer_lock(store_path):
        try:
            backup_hour = _stage_backup(backup_path, staging_path)
            with closing(acquire_access_lock(store_path, LOCK_TIMEOUT_SECONDS, exclusive=True)):
                report = _merge_store(store_path, staging_path, now, is_clock_jump_undone)
                replaced_path = _keep_replaced_store(store_path, now)
                if replaced_path:
                    shutil.copymode(store_path, staging_path)
                # SQLite would apply the old store's journal to the new file.
                for suffix in JOURNAL_SUFFIXES:
                    Path(f"{store_path}{suffix}").unlink(missing_ok=True)
                replace_durably(staging_path, store_path)
                integrity.clear_recorded_damage(store_path)
        except (OSError, sqlite3.OperationalError) as error:
            raise UnavailableError(
                f"Cannot restore {backup_path}: {error}. It needs as much free space beside {store_path} as the backup "
                "takes. The store is still in place."
            ) from error
        finally:
            remove_database(staging_path)
    return RestoreResult(replaced_path, backup_hour, report)


def _check_backup_file(backup_path: Path, store_path: Path) -> None:
    advice = "Name a file that `smogcast backup` wrote."
    if not backup_path.is_file():
        raise InputError(f"{backup_path} is not a backup. {advice}")
    if store_path.exists() and backup_path.samefile(store_path):
        raise InputError(f"{backup_path} is the store itself. {advice}")
    with backup_path.open("rb") as file:
        header = file.read(APPLICATION_ID_BYTES.stop)
    if int.from_bytes(header[APPLICATION_ID_BYTES]) != APPLICATION_ID:
        raise InputError(f"{backup_path} is not a backup, or its header is damaged. {advice}")


def _stage_backup(backup_path: Path, staging_path: Path) -> int:
    """Copy, migrate and verify the backup. Returns its last issue hour, or 0."""
    remove_database(staging_path)
    shutil.copyfile(backup_path, staging_path)
    with suppress(FileNotFoundError):  # only a replaced store has a write-ahead log
        shutil.copyfile(f"{backup_path}-wal", f"{staging_path}-wal")
    try:
        with Store(staging_path, is_temporary=True) as staging:
            staging.verify()
            references.invalidate_export_target(staging)
            return metadata.WATERMARK.get_or(staging, 0)
    except integrity.StoreDamagedError as error:
        raise InputError(f"{backup_path} is damaged ({error.cause}). Try an older backup.") from error
    except SmogcastError as error:
        raise type(error)(str(error).replace(str(staging_path), str(backup_path))) from error


def _merge_store(store_path: Path, staging_path: Path, now: datetime, is_clock_jump_undone: bool) -> SalvageReport:
    """Copy the newer rows into the staged store, and leave both stores with an empty write-ahead log."""
    # A missing store is read as a database without tables.
    source_path = store_path if store_path.exists() else ":memory:"
    with closing(sqlite3.connect(source_path)) as source, Store(staging_path, is_temporary=True) as staging:
        try:
            source.execute("PRAGMA writable_schema = ON")  # SQLite then reads what it can of a truncated file
            source.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except sqlite3.DatabaseError as error:
            if integrity.is_transient_error(error):
                raise
        report = Salvage(source, staging, to_hour(now), is_clock_jump_undone=is_clock_jump_undone).copy_all()
        staging.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return report


def _keep_replaced_store(store_path: Path, now: datetime) -> Path | None:
    """Link or copy the store to a second path, so that `store_path` exists throughout. Return that path."""
    if not store_path.exists():
        return None
    base_name = f"{store_path}.replaced-{now:%Y%m%dT%H%M%S}"
    replaced_path = Path(base_name)
    attempt = 1
    while replaced_path.exists():
        attempt += 1
        replaced_path = Path(f"{base_name}-{attempt}")
    for suffix in ("", *JOURNAL_SUFFIXES):
        source = Path(f"{store_path}{suffix}")
        target = Path(f"{replaced_path}{suffix}")
        if source.exists():
            try:
                target.hardlink_to(source)
            except OSError:  # the file system has no hard links
                shutil.copyfile(source, target)
    return replaced_path
