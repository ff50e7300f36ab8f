"""The exclusions that forecasters make in the console."""

from typing import NamedTuple

from ..models.core.region import Exclusion
from .store import Store


class StoredExclusion(NamedTuple):
    number: int
    exclusion: Exclusion
    reason: str
    author: str


def add_exclusion(store: Store, exclusion: Exclusion, reason: str, author: str) -> None:
    query = """INSERT INTO exclusions (station, variable, start_hour, stop_hour, reason, author)
               VALUES (?, ?, ?, ?, ?, ?)"""
    period = (exclusion.start_hour, exclusion.stop_hour)
    store.db.execute(query, (exclusion.station, exclusion.variable, *period, reason, author))


def delete_exclusion(store: Store, number: int) -> None:
    store.db.execute("DELETE FROM exclusions WHERE number = ?", (number,))


def list_exclusions(store: Store) -> list[StoredExclusion]:
    query = "SELECT number, reason, author, station, variable, start_hour, stop_hour FROM exclusions ORDER BY number"
    return [
        StoredExclusion(number, Exclusion(*fields), reason, author)
        for number, reason, author, *fields in store.db.execute(query)
    ]
