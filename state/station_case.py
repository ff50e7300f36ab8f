"""Station ids that differ from a stored id only in letter case."""

from collections import defaultdict
from copy import replace

import pandas as pd

from . import locations
from .readings import Readings, list_names
from .store import Store


def find_case_variants(store: Store, readings: Readings) -> dict[str, str]:
    """Map each new id in `readings` to the one established id that equals it except for letter case.

    An id is another station, and is not mapped, if it has another position, or if both ids report the same value slot.
    """
    delivered_stations = {station.id: station for station in readings.stations}
    delivered_ids = set(delivered_stations)
    for table in filter(len, (readings.rows, readings.daily)):
        delivered_ids.update(list_names(table["station"]))
    new_ids = delivered_ids - locations.get_location_numbers(store).keys()
    if not new_ids:
        return {}

    stored_stations = locations.load_locations(store)
    established_ids: dict[str, set[str]] = defaultdict(set)
    for series in locations.list_series(store):
        if series.value_count >= locations.MIN_VALUE_COUNT:
            established_ids[series.location_id.casefold()].add(series.location_id)

    variants = {}
    for new_id in sorted(new_ids):
        candidates = established_ids[new_id.casefold()]
        if len(candidates) != 1:
            continue
        (stored_id,) = candidates
        stations = stored_stations[stored_id], delivered_stations.get(new_id)
        positions = {
            (station.latitude, station.longitude) for station in stations if station and station.latitude is not None
        }
        if len(positions) <= 1 and not _has_overlap(readings.rows, new_id, stored_id):
            variants[new_id] = stored_id
    return variants


def rename_stations(readings: Readings, new_ids: dict[str, str]) -> Readings:
    """Return `readings` with each station id that is a key of `new_ids` replaced by its value."""
    if not new_ids:
        return readings
    rows, daily = (
        table.assign(station=table["station"].astype(str).replace(new_ids)) for table in (readings.rows, readings.daily)
    )
    stations = [replace(station, id=new_ids.get(station.id, station.id)) for station in readings.stations]
    return replace(readings, rows=rows, daily=daily, stations=stations)


def _has_overlap(rows: pd.DataFrame, first_id: str, second_id: str) -> bool:
    key_columns = [column for column in ("time", "variable", "run") if column in rows]
    keys = rows.loc[rows["station"].isin([first_id, second_id]), ["station", *key_columns]].drop_duplicates()
    return bool(keys.duplicated(key_columns).any())
