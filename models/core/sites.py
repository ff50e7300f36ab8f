"""Matching stations to weather sites, and weather sites to the archive locations that supply their variables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from .region import EARTH_RADIUS_KM, SourceMapping, Station, compute_distance_km, to_unit_vectors
from .variables import POLLUTANTS, WEATHER_VARIABLES

if TYPE_CHECKING:
    from scipy.spatial import KDTree

MAX_WEATHER_SITES = 4
"""Per region. More sites add cost and little skill."""
MAX_FALLBACK_DISTANCE_KM = 50
"""The maximum distance from a site to an active location that continues an inactive series."""
UNKNOWN_DISTANCE_KM = 1e5
"""The distance to a location without coordinates, which therefore sorts last."""
MAX_SCANNED_LOCATIONS = 1024
"""Up to this many locations, computing every distance costs less than querying a tree."""
_CHORD_TOLERANCE = 1e-9
"""In earth radii. It exceeds the rounding error by which a tree and `compute_distance_km` can order two points."""

type VariablesByLocation = dict[str, set[str]]


class LocationIndex:
    """Finds the nearest of `locations` in logarithmic time. A tree selects candidates, and exact distances decide."""

    def __init__(self, locations: Sequence[Station]) -> None:
        self._location_count = len(locations)
        self._index_by_id = {location.id: index for index, location in enumerate(locations)}
        self._coordinates = _get_coordinates(locations)
        self._located_indices = np.flatnonzero(np.isfinite(self._coordinates).all(axis=1))

    def compute_distances_km(self, stations: Sequence[Station], indices: np.ndarray) -> np.ndarray:
        """Return `[station, index]` distances: -1 for a station's own id, and `UNKNOWN_DISTANCE_KM` if unknown."""
        latitudes, longitudes = _get_coordinates(stations).T[..., None]
        distances_km = compute_distance_km(latitudes, longitudes, *self._coordinates.take(indices, axis=0).T)
        distances_km[np.isnan(distances_km)] = UNKNOWN_DISTANCE_KM
        own_indices = np.array([self._index_by_id.get(station.id, -1) for station in stations])
        return np.where(own_indices[:, None] == indices, -1, distances_km)

    def iterate_nearest(self, station: Station) -> Iterator[tuple[int, float]]:
        """Yield each location's index and its `compute_distances_km`, nearest first. A tie goes to the lower index."""
        yielded_count = 0
        count = 4
        while yielded_count < self._location_count:
            indices = self._find_candidates(station, count)
            (distances_km,) = self.compute_distances_km([station], indices)
            count = min(count, len(indices))
            max_distance_km = np.partition(distances_km, count - 1)[count - 1]
            nearest = np.flatnonzero(distances_km <= max_distance_km)
            order = nearest[distances_km[nearest].argsort(kind="stable")[yielded_count:count]]
            yield from zip(indices[order].tolist(), distances_km[order].tolist(), strict=True)
            yielded_count = count
            count *= 8

    def find_within(self, station: Station, radius_km: float) -> np.ndarray:
        """Return the indices of the locations at most `radius_km` from `station`, which must have coordinates."""
        indices = self._located_indices
        if len(indices) > MAX_SCANNED_LOCATIONS:
            (point,) = to_unit_vectors(_get_coordinates([station]))
            indices = self._find_within_chord(point, radius_km / EARTH_RADIUS_KM)  # A chord is shorter than its arc.
        (distances_km,) = self.compute_distances_km([station], indices)
        return indices[distances_km <= radius_km]

    def _find_candidates(self, station: Station, count: int) -> np.ndarray:
        """Return ascending indices that include the `count` nearest locations."""
        if self._location_count <= max(count, MAX_SCANNED_LOCATIONS):
            return np.arange(self._location_count)
        (point,) = to_unit_vectors(_get_coordinates([station]))
        if np.isnan(point).any():
            indices = np.arange(count)
        elif len(self._located_indices) <= count:
            indices = np.concatenate([self._located_indices, np.arange(count)])
        else:
            chords, _ = self._tree.query(point, count)
            indices = self._find_within_chord(point, np.max(chords))
        own_index = self._index_by_id.get(station.id)
        return np.unique(indices if own_index is None else np.append(indices, own_index))

    def _find_within_chord(self, point: np.ndarray, chord: float) -> np.ndarray:
        return self._located_indices[self._tree.query_ball_point(point, chord + _CHORD_TOLERANCE)]

    @cached_property
    def _tree(self) -> KDTree:
        from scipy.spatial import KDTree  # `status` builds catalogs, and must not import SciPy.

        return KDTree(to_unit_vectors(self._coordinates[self._located_indices]))


def _get_coordinates(locations: Sequence[Station]) -> np.ndarray:
    """Return `[location, (latitude, longitude)]` in degrees; NaN where unknown."""
    return np.array([(location.latitude, location.longitude) for location in locations], float).reshape(-1, 2)


class LocationCatalog:
    """The locations that supply at least one variable, with their coordinates. One catalog serves all regions.

    Args:
        locations_by_id: The description of every location in the archive.
        variables: The variables that each location has in the archive.
        active_variables: The subset of `variables` that still receives values.
    """

    def __init__(
        self,
        locations_by_id: Mapping[str, Station],
        variables: VariablesByLocation,
        active_variables: VariablesByLocation,
    ) -> None:
        self.variables = variables
        self.all_variables: set[str] = set().union(*variables.values())
        self.locations = [locations_by_id[location_id] for location_id, names in variables.items() if names]
        self._active_variables = active_variables
        self.index = LocationIndex(self.locations)
        self._locations_by_position: dict[tuple[float | None, float | None], list[Station]] = defaultdict(list)
        for location in self.locations:
            self._locations_by_position[location.latitude, location.longitude].append(location)

    def get_active_variables(self, location_id: str) -> set[str]:
        return self._active_variables.get(location_id, set())

    def get_colocated_locations(self, site: Station) -> list[Station]:
        """Return the locations with exactly the coordinates of `site`, or none if it has no coordinates."""
        return [] if site.latitude is None else self._locations_by_position.get((site.latitude, site.longitude), [])


def find_site_candidates(nwp: VariablesByLocation, measured: VariablesByLocation) -> VariablesByLocation:
    """Return the locations with forecast weather; or else with measured weather; or else with any variable."""
    for variables in (nwp, measured):
        candidates = {location_id: names for location_id, names in variables.items() if names & set(WEATHER_VARIABLES)}
        if candidates:
            return candidates
    return {location_id: names for variables in (nwp, measured) for location_id, names in variables.items() if names}


def select_weather_sites(
    stations: Sequence[Station], candidates: LocationCatalog
) -> tuple[list[Station], tuple[int, ...]]:
    """Select up to `MAX_WEATHER_SITES` candidates: those that are nearest to the most stations.

    Returns:
        The sites, and for each station the index of its nearest site. Both are empty if there is no candidate.
    """
    if not candidates.locations:
        return [], ()
    nearest_locations = (next(candidates.index.iterate_nearest(station)) for station in stations)
    station_counts = Counter(index for index, _ in nearest_locations)
    ranked_indices = sorted(station_counts, key=lambda index: (-station_counts[index], index))
    selected_indices = sorted(ranked_indices[:MAX_WEATHER_SITES])
    sites = [candidates.locations[index] for index in selected_indices]
    distances_km = candidates.index.compute_distances_km(stations, np.array(selected_indices))
    return sites, tuple(distances_km.argmin(axis=1).tolist())


def add_colocated_sites(
    sites: Sequence[Station], nwp_catalog: LocationCatalog
) -> tuple[list[Station], tuple[tuple[int, ...], ...]]:
    """Append each other location that has forecast weather at the position of a site: a further weather model.

    Returns:
        The sites, and their `Region.site_groups`.
    """
    all_sites = list(sites)
    groups = []
    for site_index, site in enumerate(sites):
        colocated_sites = [
            location
            for location in nwp_catalog.get_colocated_locations(site)
            if location not in all_sites and nwp_catalog.variables[location.id] & WEATHER_VARIABLES.keys()
        ]
        if colocated_sites:
            groups.append((site_index, *range(len(all_sites), len(all_sites) + len(colocated_sites))))
            all_sites += colocated_sites
    return all_sites, tuple(groups)


def find_nearest_sources(
    table: Literal["weather", "nwp"], sites: Sequence[Station], catalog: LocationCatalog
) -> list[SourceMapping]:
    """Map each variable of each site to the nearest location that has it.

    Weather stations and NWP grid cells therefore need not coincide. If the nearest series is inactive, as imported
    history is, an active one within `MAX_FALLBACK_DISTANCE_KM` continues it.
    """
    return [
        source
        for site_index, site in enumerate(sites)
        for source in _find_site_sources(table, site, site_index, catalog)
    ]


def _find_site_sources(
    table: Literal["weather", "nwp"], site: Station, site_index: int, catalog: LocationCatalog
) -> list[SourceMapping]:
    """Return the site's sources, the nearest last: of two values that arrive together, the later source's is used."""
    unmapped_variables = set(catalog.all_variables)
    inactive_variables = set(catalog.all_variables)
    sources = []
    for index, distance_km in catalog.index.iterate_nearest(site):
        is_too_far = MAX_FALLBACK_DISTANCE_KM < distance_km < UNKNOWN_DISTANCE_KM
        fallback_variables = set() if is_too_far else inactive_variables
        if not unmapped_variables and not fallback_variables:
            break
        location_id = catalog.locations[index].id
        active_variables = catalog.get_active_variables(location_id)
        variables = catalog.variables[location_id] & (unmapped_variables | (fallback_variables & active_variables))
        if variables:
            sources.append(SourceMapping(table, location_id, site_index, tuple(sorted(variables))))
            unmapped_variables -= variables
            inactive_variables -= variables & active_variables
    return sources[::-1]


def select_chemistry_sources(
    station: Station, station_index: int, own_variables: VariablesByLocation, cell_catalog: LocationCatalog
) -> list[SourceMapping]:
    """Return the chemistry model's sources: the station's own series, and the nearest cell's if none is active.

    Args:
        own_variables: The pollutants that are forecast under the station's present and former ids.
        cell_catalog: The pollutants that are forecast at locations other than stations.
    """
    fallback_names = set(POLLUTANTS)
    for location_id, names in own_variables.items():
        fallback_names -= names & cell_catalog.get_active_variables(location_id)
    names_by_location = [
        (source.location, fallback_names & set(source.variables))
        for source in find_nearest_sources("nwp", [station], cell_catalog)
    ]
    names_by_location += own_variables.items()
    return [
        SourceMapping("outside", location_id, station_index, tuple(sorted(names)))
        for location_id, names in names_by_location
        if names
    ]
