"""Splitting a network into regions. A station keeps its region, unless most of its zone is in another."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from math import ceil

import numpy as np

from .region import Station, compute_distance_km

MAX_REGION_STATIONS = 32
"""The limit for a new region, unless a single zone has more. An existing region may grow to 1.5 times this."""
MAX_REGION_DIAMETER_KM = 200.0


def compute_station_distances(origins: Sequence[Station], destinations: Sequence[Station]) -> np.ndarray:
    """Return `[origin, destination]` distances in km; NaN where a station has no coordinates."""
    origin_coordinates = _get_coordinates(origins)
    destination_coordinates = _get_coordinates(destinations)
    return compute_distance_km(
        origin_coordinates[:, :1],
        origin_coordinates[:, 1:],
        destination_coordinates[:, 0],
        destination_coordinates[:, 1],
    )


def assign_regions(stations: Sequence[Station], existing_assignments: dict[str, str]) -> dict[str, str]:
    """Return the region name of every station id. Keeps `existing_assignments`, and never splits a zone."""
    zones: dict[tuple[str, str], list[Station]] = defaultdict(list)
    for station in stations:
        # A station without a zone forms a zone of its own.
        zone_key = (station.zone, "") if station.zone else ("", station.id)
        zones[zone_key].append(station)

    regions: dict[str, list[Station]] = defaultdict(list)
    new_zones = []
    for zone in zones.values():
        region_counts = Counter(
            existing_assignments[station.id] for station in zone if station.id in existing_assignments
        )
        if region_counts:
            majority_region, _ = region_counts.most_common(1)[0]
            regions[majority_region].extend(zone)
        else:
            new_zones.append(zone)

    unassigned_zones = []
    for zone in new_zones:
        nearby_region = _find_nearby_region(zone, regions)
        if nearby_region is None:
            unassigned_zones.append(zone)
        else:
            regions[nearby_region].extend(zone)

    for region_stations in _split_zones(unassigned_zones):
        used_names = {*regions, *existing_assignments.values()}
        regions[_choose_region_name(region_stations, used_names)] = region_stations
    return {station.id: name for name, region_stations in regions.items() for station in region_stations}


def _get_coordinates(stations: Sequence[Station]) -> np.ndarray:
    """Return `[station, (latitude, longitude)]` in degrees; NaN where unknown."""
    return np.array([(station.latitude, station.longitude) for station in stations], float).reshape(-1, 2)


def _find_nearby_region(zone: list[Station], regions: dict[str, list[Station]]) -> str | None:
    """Return the name of the nearest region with capacity for `zone`, or None if no such region is near enough."""
    max_distance_km = MAX_REGION_DIAMETER_KM / 2
    distances_km = {
        name: np.nan_to_num(compute_station_distances(zone, region_stations), nan=max_distance_km).min()
        for name, region_stations in regions.items()
        if len(region_stations) + len(zone) <= 1.5 * MAX_REGION_STATIONS
    }
    if not distances_km or min(distances_km.values()) > max_distance_km:
        return None
    return min(distances_km, key=lambda name: distances_km[name])


def _choose_region_name(stations: list[Station], used_names: set[str]) -> str:
    """Return the name of the stations' only zone, or else a numbered name.

    A region is the default zone, so a station's name would suggest that its alerts concern that station.
    """
    zone = stations[0].zone
    if zone and zone not in used_names and all(station.zone == zone for station in stations):
        return zone
    return next(name for number in count(1) if (name := f"Region {number}") not in used_names)


def _split_zones(zones: list[list[Station]]) -> Iterator[list[Station]]:
    """Yield groups of whole zones within the size and diameter limits.

    Bisects recursively along the axis between the two most distant stations.
    """
    stations = [station for zone in zones for station in zone]
    if not stations:
        return
    sample = stations[:: ceil(len(stations) / 1000)]  # bounds the memory of the distance matrix
    distances = np.nan_to_num(compute_station_distances(sample, sample))
    group_count = ceil(len(stations) / MAX_REGION_STATIONS)
    if len(zones) == 1 or (group_count == 1 and distances.max() <= MAX_REGION_DIAMETER_KM):
        yield stations
        return

    axis_ends = [sample[index] for index in divmod(int(distances.argmax()), len(sample))]
    distance_to_start, distance_to_end = np.nan_to_num(compute_station_distances(axis_ends, stations))
    zone_sizes = np.array([len(zone) for zone in zones])
    zone_offsets = np.cumsum(zone_sizes) - zone_sizes
    axis_positions = np.add.reduceat(distance_to_start - distance_to_end, zone_offsets) / zone_sizes
    order = np.argsort(axis_positions, kind="stable")
    if group_count == 1:
        # Only the diameter is too large, so split at the widest gap.
        split_index = 1 + int(np.diff(axis_positions[order]).argmax())
    else:
        target_size = len(stations) * (group_count // 2) / group_count
        split_index = 1 + int(np.abs(np.cumsum(zone_sizes[order])[:-1] - target_size).argmin())
    for zone_indices in (order[:split_index], order[split_index:]):
        yield from _split_zones([zones[index] for index in sorted(zone_indices)])
