"""The store's catalogue: stations and weather sites, variables, and which series exist."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import astuple

from ..models.core.region import Station
from .store import Store

MIN_VALUE_COUNT = 12
"""The number of values from which a series is no longer treated as a mistyped name."""
UNCOUNTED_VALUE_COUNT = 2**31
"""Reported for a series that is older than the `value_count` column, so that it stays in use."""


class SeriesInfo(NamedTuple):
    location_id: str
    is_forecast: bool
    variable: str
    first_hour: int
    last_hour: int
    value_count: int


def upsert_locations(store: Store, stations: Iterable[Station]) -> None:
    """Insert or update `stations`. An empty field keeps its stored value."""
    store.db.executemany(
        """INSERT INTO places (id, name, latitude, longitude, type, zone) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (id) DO UPDATE SET
               name = coalesce(nullif(excluded.name, ''), name),
               latitude = coalesce(excluded.latitude, latitude),
               longitude = coalesce(excluded.longitude, longitude),
               type = coalesce(nullif(excluded.type, ''), type),
               zone = coalesce(nullif(excluded.zone, ''), zone)""",
        map(astuple, stations),
    )


def load_locations(store: Store) -> dict[str, Station]:
    query = "SELECT id, name, latitude, longitude, type, zone FROM places ORDER BY id"
    return {row[0]: Station(*row) for row in store.db.execute(query)}


def list_series(store: Store) -> list[SeriesInfo]:
    query = """SELECT id, forecast, variables.name, first_hour, last_hour, coalesce(value_count, ?) FROM series
               JOIN places ON places.number = place JOIN variables ON variables.number = variable ORDER BY 1, 2, 3"""
    return [SeriesInfo(*row) for row in store.db.execute(query, (UNCOUNTED_VALUE_COUNT,))]


def get_location_numbers(store: Store, new_ids: Iterable[str] = ()) -> dict[str, int]:
    """Register `new_ids`, and return the archive's number for every location id."""
    store.db.executemany("INSERT OR IGNORE INTO places (id) VALUES (?)", [(new_id,) for new_id in new_ids])
    return dict(store.db.execute("SELECT id, number FROM places"))


def get_variable_numbers(store: Store, new_names: Iterable[str] = ()) -> dict[str, int]:
    """Register `new_names`, and return the archive's number for every variable name."""
    store.db.executemany("INSERT OR IGNORE INTO variables (name) VALUES (?)", [(name,) for name in new_names])
    return dict(store.db.execute("SELECT name, number FROM variables"))


def load_region_assignments(store: Store) -> dict[str, str]:
    """Return the name of the assigned region, by station id."""
    return dict(store.db.execute("SELECT id, region FROM places WHERE region NOT NULL"))


def save_region_assignments(store: Store, region_by_station: dict[str, str]) -> None:
    with store.transaction():
        get_location_numbers(store, region_by_station)
        store.db.executemany(
            "UPDATE places SET region = ? WHERE id = ?",
            [(region_name, station_id) for station_id, region_name in region_by_station.items()],
        )
