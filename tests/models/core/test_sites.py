"""Matching stations to weather sites."""

import random

import pytest

from smogcast.models.core import sites as sites_module
from smogcast.models.core.region import Station, compute_distance_km
from smogcast.models.core.sites import (
    MAX_WEATHER_SITES,
    UNKNOWN_DISTANCE_KM,
    LocationCatalog,
    LocationIndex,
    find_nearest_sources,
    select_weather_sites,
)


def make_location(location_id, latitude):
    return Station(location_id, latitude=latitude, longitude=20.0)


def make_catalog(latitudes_by_id, active_ids=()):
    locations = {location_id: make_location(location_id, latitude) for location_id, latitude in latitudes_by_id.items()}
    variables = {location_id: {"temperature"} for location_id in locations}
    return LocationCatalog(locations, variables, {location_id: {"temperature"} for location_id in active_ids})


def test_sites_are_limited_to_those_nearest_to_the_most_stations():
    catalog = make_catalog({f"cell{index}": 50.0 + index for index in range(MAX_WEATHER_SITES + 1)})
    latitudes = [50.0, *(51.0 + index for index in range(MAX_WEATHER_SITES) for _ in range(2))]
    stations = [make_location(f"station{index}", latitude) for index, latitude in enumerate(latitudes)]
    sites, nearest_site_indices = select_weather_sites(stations, catalog)
    assert sites == catalog.locations[1:]
    assert sites[nearest_site_indices[0]].id == "cell1"


def test_inactive_series_is_continued_only_by_a_nearby_location():
    site = make_location("site", 50.0)
    for latitude, expected_ids in ((50.3, ["active", "inactive"]), (51.0, ["inactive"])):
        catalog = make_catalog({"inactive": 50.0, "active": latitude}, active_ids=["active"])
        assert [source.location for source in find_nearest_sources("nwp", [site], catalog)] == expected_ids


def compute_expected_distance_km(station, location):
    if station.id == location.id:
        return -1
    if station.latitude is None or location.latitude is None:
        return UNKNOWN_DISTANCE_KM
    return compute_distance_km(station.latitude, station.longitude, location.latitude, location.longitude)


@pytest.mark.parametrize("unlocated_fraction", [0.1, 0.95])
def test_tree_gives_the_order_of_a_full_scan(monkeypatch, unlocated_fraction):
    """The grid straddles the date line, and has tied distances and repeated positions."""
    monkeypatch.setattr(sites_module, "MAX_SCANNED_LOCATIONS", 0)
    generator = random.Random(0)
    locations = [
        Station(str(index))
        if generator.random() < unlocated_fraction
        else Station(str(index), "", generator.randrange(8) / 8, generator.choice([179.5, 179.75, 180, -179.75]))
        for index in range(60)
    ]
    location_index = LocationIndex(locations)
    for station in [*locations[:8], Station("unlocated"), Station("other", "", 0.3, 179.9)]:
        distances_km = [compute_expected_distance_km(station, location) for location in locations]
        expected_order = sorted(range(len(locations)), key=distances_km.__getitem__)
        assert [index for index, _ in location_index.iterate_nearest(station)] == expected_order
        if station.latitude is not None:
            expected_indices = {index for index, distance_km in enumerate(distances_km) if distance_km <= 30}
            assert set(location_index.find_within(station, 30)) == expected_indices
