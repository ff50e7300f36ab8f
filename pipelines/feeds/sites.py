"""Weather sites: one for each cluster of stations, shared by all weather feeds and never moved."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from ...models.core.region import Station
from ...models.core.sites import LocationIndex
from ...models.core.variables import POLLUTANTS
from ...state import locations, metadata
from ...state.feeds import FeedCheckpoints
from ...state.store import Store
from ..readers.sites import create_weather_site
from ..settings import Settings

# About the spacing of a global model's grid, so closer sites would repeat one another.
SITE_RADIUS_KM = 25
SITE_SUFFIX_KEY = "site suffix"


def find_stations_with_readings(store: Store) -> set[str]:
    """Return the ids of the stations that have readings of a pollutant."""
    return {
        series.location_id
        for series in locations.list_series(store)
        if not series.is_forecast and series.variable in POLLUTANTS
    }


def find_site_points(store: Store, settings: Settings) -> list[list[float]]:
    """Return the stored `[latitude, longitude]` of each site, then those of the sites that are still needed.

    A site is needed at each feed's `near` and each station that has none within `SITE_RADIUS_KM`.
    """
    locations_by_id = locations.load_locations(store)
    stations = [
        *(locations_by_id[station_id] for station_id in sorted(find_stations_with_readings(store))),
        *settings.stations.values(),
    ]
    candidate_points = [feed.near for feed in settings.feeds if feed.near]
    for station in stations:
        if station.latitude is not None and station.longitude is not None:
            candidate_points.append((station.latitude, station.longitude))

    site_points = metadata.WEATHER_SITES.get(store)
    stored_count = len(site_points)
    all_points = [*site_points, *candidate_points]
    all_locations = [Station(str(index), "", *point) for index, point in enumerate(all_points)]
    location_index = LocationIndex(all_locations)
    has_site = np.zeros(len(all_points), bool)
    for index, location in enumerate(all_locations):
        if index >= stored_count:
            if has_site[index]:
                continue
            site_points.append(list(all_points[index]))
        has_site[location_index.find_within(location, SITE_RADIUS_KM)] = True
    return site_points


def update_weather_sites(store: Store, settings: Settings, feed_label: str) -> list[Station]:
    """Store the sites that are still needed, and return all sites under the ids that the feed `feed_label` uses."""
    with store.transaction():
        site_points = find_site_points(store, settings)
        metadata.WEATHER_SITES.set(store, site_points)
    suffix = FeedCheckpoints(store, feed_label).get(SITE_SUFFIX_KEY, "")
    sites = [create_weather_site(*point) for point in site_points]
    return [replace(site, id=site.id + suffix) for site in sites]


def assign_site_suffixes(store: Store, feed_labels: Sequence[str]) -> None:
    """Give each feed of a weather model its own site ids, so that none overwrites the runs of another.

    One feed uses the plain ids, and the others append their label. A feed keeps its ids if the feeds are reordered.
    """
    with store.transaction():
        all_checkpoints = [FeedCheckpoints(store, label) for label in feed_labels]
        suffixes = [checkpoints.get(SITE_SUFFIX_KEY) for checkpoints in all_checkpoints]
        owner_index = next((suffixes.index(suffix) for suffix in ("", None) if suffix in suffixes), None)
        for index, checkpoints in enumerate(all_checkpoints):
            checkpoints[SITE_SUFFIX_KEY] = "" if index == owner_index else f"-{checkpoints.feed}"
            checkpoints.save()
