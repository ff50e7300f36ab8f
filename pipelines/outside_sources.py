"""Matching the locations of named outside forecasts to stations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..models.core.outside_input import CHEMISTRY_MODEL_NAME, parse_outside_variable
from ..models.core.region import SourceMapping, Station
from ..models.core.sites import LocationIndex
from ..state.locations import SeriesInfo
from .text import suggest_close_match

MAX_LOCATION_DISTANCE_KM = 50


def is_named_forecast(series: SeriesInfo) -> bool:
    variable = parse_outside_variable(series.variable)
    return series.is_forecast and variable is not None and variable.name != CHEMISTRY_MODEL_NAME


class OutsideCatalog:
    """The locations of each named forecast's variables.

    Args:
        all_series: Any series of the archive; only those of named forecasts are used.
        locations_by_id: The description of every location in the archive.
        station_location_ids: The locations that hold readings of a pollutant.
    """

    def __init__(
        self, all_series: Iterable[SeriesInfo], locations_by_id: Mapping[str, Station], station_location_ids: set[str]
    ) -> None:
        self._station_location_ids = station_location_ids
        locations_by_variable: dict[str, list[Station]] = defaultdict(list)
        for series in all_series:
            if is_named_forecast(series):
                locations_by_variable[series.variable].append(locations_by_id[series.location_id])
        self._matchers_by_variable = {
            stored_name: _LocationMatcher(locations, station_location_ids)
            for stored_name, locations in locations_by_variable.items()
        }

    def find_sources(
        self, station: Station, station_index: int, own_ids: Sequence[str], pollutants: Sequence[str]
    ) -> list[SourceMapping]:
        """Return the sources of `pollutants` for `station`, whose present and former ids are `own_ids`."""
        return [
            SourceMapping("outside", location_id, station_index, (stored_name,))
            for stored_name, matcher in sorted(self._matchers_by_variable.items())
            if (variable := parse_outside_variable(stored_name)) and variable.pollutant in pollutants
            for location_id in matcher.match_by_name(station, own_ids) or matcher.match_by_position(station)
        ]

    def describe_unmatched_locations(self, own_ids_by_station: Mapping[Station, Sequence[str]]) -> list[str]:
        """Return a message for each location that has no position and serves no station, such as a mistyped id."""
        messages = []
        for stored_name, matcher in self._matchers_by_variable.items():
            variable = parse_outside_variable(stored_name)
            assert variable
            used_ids = set(self._station_location_ids)
            for station, own_ids in own_ids_by_station.items():
                used_ids.update(matcher.match_by_name(station, own_ids) or matcher.network_ids)
            messages += [
                f"The forecast {variable.name} names {location.id}, which is no station or zone and has no position."
                f"{suggest_close_match(location.id, self._station_location_ids)}"
                for location in matcher.locations
                if location.id not in used_ids and location.latitude is None
            ]
        return list(dict.fromkeys(messages))


class _LocationMatcher:
    """Matches stations to the `locations` of one forecast variable.

    Attributes:
        network_ids: The id of the only location, unless it is a station. Such a forecast is for the whole network.
    """

    def __init__(self, locations: list[Station], station_location_ids: set[str]) -> None:
        self.locations = locations
        self._location_ids = {location.id for location in locations}
        candidates = [location for location in locations if location.id not in station_location_ids]
        self.network_ids = [candidates[0].id] if len(candidates) == len(locations) == 1 else []
        self._id_by_zone = {location.id.casefold(): location.id for location in reversed(candidates)}
        self._located_candidates = list(filter(_has_position, candidates))
        self._index = LocationIndex(self._located_candidates)

    def match_by_name(self, station: Station, own_ids: Sequence[str]) -> list[str]:
        """Return those of the station's `own_ids` that are locations, or else the location named as its zone."""
        if matching_ids := [location_id for location_id in own_ids if location_id in self._location_ids]:
            return matching_ids
        zone_id = self._id_by_zone.get(station.zone.casefold())
        return [] if zone_id is None else [zone_id]

    def match_by_position(self, station: Station) -> list[str]:
        """Return the nearest location that is not a station or, if no distance is known, `network_ids`."""
        if not self._located_candidates or not _has_position(station):
            return self.network_ids
        index, distance_km = next(self._index.iterate_nearest(station))
        return [self._located_candidates[index].id] if distance_km <= MAX_LOCATION_DISTANCE_KM else []


def _has_position(location: Station) -> bool:
    return location.latitude is not None and location.longitude is not None
