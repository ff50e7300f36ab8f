"""Published bulletins, which are never rewritten, and the measured results that score them. `now` is a Unix time."""

from datetime import date
from typing import NamedTuple

from ..models.bulletins.records import Bulletin, ZoneResult
from ..models.errors import NotFoundError
from .codec import decode_msgpack, encode_msgpack
from .store import Store

BULLETIN_ID = "day || '-v' || version"


class BulletinHeader(NamedTuple):
    """The fields of a `Bulletin` that can be read without decoding it."""

    id: str
    day: str
    version: int
    signed_at: float
    signed_by: str
    expires_at: float
    is_exercise: bool


def save_bulletin(store: Store, bulletin: Bulletin) -> None:
    header = (bulletin.signed_at, bulletin.signed_by, bulletin.expires_at, bulletin.is_exercise)
    row = (bulletin.day.isoformat(), bulletin.version, *header, encode_msgpack(bulletin))
    store.db.execute("INSERT INTO bulletins VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def load_bulletin(store: Store, bulletin_id: str) -> Bulletin:
    """Return the bulletin with an id such as `2024-01-31-v2`, or raise `NotFoundError`."""
    day, _, version = bulletin_id.partition("-v")
    row = store.db.execute("SELECT bulletin FROM bulletins WHERE day = ? AND version = ?", (day, version)).fetchone()
    if row is None:
        raise NotFoundError(f"There is no bulletin {bulletin_id}.")
    return decode_msgpack(row[0], Bulletin)


def list_headers(store: Store, now: float, limit: int = -1, offset: int = 0) -> list[BulletinHeader]:
    """Return the bulletins that were published by `now`, newest first."""
    query = f"""SELECT {BULLETIN_ID}, day, version, signed_at, signed_by, expires_at, exercise FROM bulletins
                WHERE signed_at <= ? ORDER BY day DESC, version DESC LIMIT ? OFFSET ?"""
    return [BulletinHeader(*row) for row in store.db.execute(query, (now, limit, offset))]


def find_current_header(store: Store, now: float) -> BulletinHeader | None:
    """Return the newest bulletin at `now`, unless it has expired."""
    return next((header for header in list_headers(store, now, 1) if now < header.expires_at), None)


def load_current_bulletin(store: Store, now: float) -> Bulletin | None:
    header = find_current_header(store, now)
    return load_bulletin(store, header.id) if header else None


def get_last_version(store: Store, day: date) -> int:
    """Return the number of the day's newest version, or 0."""
    return store.db.execute("SELECT max(version) FROM bulletins WHERE day = ?", (day.isoformat(),)).fetchone()[0] or 0


def find_last_signed_id(store: Store, day: date, before: float) -> str | None:
    """Return the last version of `day` that a person signed before the Unix time `before`."""
    query = f"""SELECT {BULLETIN_ID} FROM bulletins WHERE day = ? AND signed_by != '' AND signed_at < ?
                ORDER BY version DESC"""
    row = store.db.execute(query, (day.isoformat(), before)).fetchone()
    return row[0] if row else None


def has_signed_since(store: Store, since: float) -> bool:
    query = "SELECT 1 FROM bulletins WHERE signed_by != '' AND signed_at >= ?"
    return store.db.execute(query, (since,)).fetchone() is not None


def has_real_bulletin(store: Store) -> bool:
    return store.db.execute("SELECT 1 FROM bulletins WHERE NOT exercise").fetchone() is not None


def save_results(store: Store, day: date, results: list[ZoneResult]) -> None:
    store.db.execute("REPLACE INTO zone_results VALUES (?, ?)", (day.isoformat(), encode_msgpack(results)))


def load_results(store: Store, first_day: date, last_day: date) -> list[ZoneResult]:
    query = "SELECT results FROM zone_results WHERE day BETWEEN ? AND ? ORDER BY day"
    rows = store.db.execute(query, (first_day.isoformat(), last_day.isoformat())).fetchall()
    return [result for (blob,) in rows for result in decode_msgpack(blob, list[ZoneResult])]
