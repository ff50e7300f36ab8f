"""The SQLite file: opening it, migrating it, and its transactions."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from ..models.errors import ConfigurationError, ConflictError, UnavailableError
from . import integrity
from .codec import add_checksum
from .files import acquire_access_lock, remove_database, replace_durably

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
APPLICATION_ID = int.from_bytes(b"smog")
BUSY_TIMEOUT_SECONDS = 120


class Store:
    """One connection, for one thread. Without a `path` the store lives in memory.

    An error that shows damage is recorded for the health check when it leaves the `with` block, and is raised as a
    `StoreDamagedError`. With `is_temporary`, no other process uses the file, so it gets no lock and no such record.
    """

    def __init__(self, path: Path | None = None, *, is_temporary: bool = False) -> None:
        self.path = path
        self._shared_path = None if is_temporary else path
        with ExitStack() as resources:
            try:
                if self._shared_path:
                    lock = acquire_access_lock(self._shared_path, BUSY_TIMEOUT_SECONDS, exclusive=False)
                    resources.callback(lock.close)
                self.db = sqlite3.connect(path or ":memory:", timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
                resources.callback(self.db.close)
                self._migrate()
                self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864;")
            except sqlite3.DatabaseError as error:
                if integrity.is_damage_error(error):
                    raise integrity.record_damage(self._shared_path, str(error)) from error
                raise UnavailableError(f"Cannot open the store {path}: {error}.") from error
            self._resources = resources.pop_all()

    @classmethod
    def existing(cls, path: Path) -> Self:
        """Open the store at `path` without creating it. Raises `UnavailableError` if it does not exist yet."""
        if not path.exists():
            raise UnavailableError(f"There is no store at {path} yet. Start with `smogcast import` or `smogcast run`.")
        return cls(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        with self._resources:
            if damage := self.record_if_damage(error):
                raise damage from error

    def record_if_damage(self, error: BaseException | None) -> integrity.StoreDamagedError | None:
        """Record `error` if it shows damage, and return the error for users. For errors that are not re-raised."""
        if not integrity.is_damage_error(error):
            return None
        return integrity.record_damage(self._shared_path, str(error))

    def verify(self) -> None:
        """Check every page and blob, and record the result. Raises `StoreDamagedError`."""
        if cause := integrity.find_damage(self.db):
            raise integrity.record_damage(self._shared_path, cause)
        integrity.clear_recorded_damage(self._shared_path)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit everything in the block or nothing. Inside another transaction the block joins that one."""
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.db.commit()
        finally:
            self.db.rollback()

    def get_metadata(self, key: str, default: Any = None) -> Any:
        """Return the JSON value of `key`, or `default`. Prefer the typed keys in `metadata`."""
        row = self.db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else default

    def set_metadata(self, key: str, value: object) -> None:
        self.db.execute("REPLACE INTO facts VALUES (?, ?)", (key, json.dumps(value)))

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy to `path`, even while the service is writing. Only a verified copy gets that name."""
        temporary_path = path.with_name(f"{path.name}.part")
        remove_database(temporary_path)
        try:
            with closing(sqlite3.connect(temporary_path)) as connection:
                self.db.backup(connection)
            with closing(sqlite3.connect(temporary_path)) as connection:
                cause = integrity.find_damage(connection)
            if cause:
                self.verify()
                raise UnavailableError(
                    f"The copy for {path} is damaged ({cause}), but the store is not. Check that disk."
                )
            replace_durably(temporary_path, path)
        finally:
            remove_database(temporary_path)

    def _migrate(self) -> None:
        """Apply the scripts `NNN_part.sql` whose number is above the store's format version, all or none."""
        scripts = [(int(path.name[:3]), path) for path in sorted(MIGRATIONS_DIRECTORY.glob("*.sql"))]
        latest_version = scripts[-1][0]
        if self._read_version(latest_version) == latest_version:
            return
        self.db.create_function("add_checksum", 1, add_checksum, deterministic=True)
        with self.transaction():
            version = self._read_version(latest_version)  # another process may have migrated the store meanwhile
            for number, path in scripts:
                if number > version:
                    for statement in _split_statements(path.read_text(encoding="utf-8")):
                        self.db.execute(statement)
            self.db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.db.execute(f"PRAGMA user_version = {latest_version}")

    def _read_version(self, latest_version: int) -> int:
        """Return the format version. Raises `ConfigurationError` if the file is not a supported store."""
        query = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
        version, application_id, table_count = self.db.execute(query).fetchone()
        if table_count and application_id != APPLICATION_ID:
            raise ConfigurationError(f"{self.path} is another program's database. Set `store` to a different file.")
        if version > latest_version:
            raise ConfigurationError(
                f"{self.path} has format {version}, written by a newer smogcast. Upgrade smogcast."
            )
        return version


@contextmanager
def acquire_writer_lock(path: Path) -> Iterator[None]:
    """Hold the writer lock of the store at `path`. The operating system releases it if this process ends."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(f"{path.resolve()}.lock", blocking=False).acquire()
    except Timeout:
        raise ConflictError(f"Another `smogcast run` is using {path}. Stop it first.") from None
    with lock:
        yield


def _split_statements(script: str) -> Iterator[str]:
    """Yield the statements of `script`. `executescript` would commit the transaction that makes a migration atomic."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
