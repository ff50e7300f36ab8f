"""The stations that a report covers. They include inactive ones, and those that have only daily means."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import replace
from typing import Any, NamedTuple

import numpy as np

from ...models.core.region import Region, Station
from ...models.core.variables import POLLUTANTS
from ...models.errors import NotFoundError
from ...state import archive
from ...state.store import Store
from ..alerts.budget import RegionYear
from ..regions import build_daily_region, build_regions
from ..settings import Settings
from ..text import suggest_close_match
from .dates import ReportPeriod


class StationGroup(NamedTuple):
    """The reported stations of one region that measure `pollutant`, as `indices` into the region's stations."""

    readings: RegionYear
    pollutant: str
    indices: list[int]

    @property
    def region(self) -> Region:
        return self.readings.region

    @property
    def stations(self) -> list[Station]:
        return [self.region.stations[index] for index in self.indices]

    @property
    def key_rows(self) -> list[dict[str, Any]]:
        """For each station, the cells that identify its row in a table."""
        return [{"station": station.id, "name": station.name, "pollutant": self.pollutant} for station in self.stations]


def _list_regions(store: Store, settings: Settings, period: ReportPeriod) -> list[Region]:
    """Return regions that hold every station and pollutant, whether or not they are forecast."""
    # A station that has since closed belongs in the report of a period in which it measured.
    stations = {name: station.model_copy(update={"active": True}) for name, station in settings.stations.items()}
    settings = settings.model_copy(update={"pollutants": tuple(POLLUTANTS), "stations": stations})
    daily_variables = defaultdict[str, set[str]](set)
    for location_id, variable in archive.list_daily_series(store, period.first_day, period.last_day):
        if variable in POLLUTANTS:
            daily_variables[location_id].add(variable)

    regions = []
    for region in build_regions(store, settings, save_assignments=False):
        location_ids = [source.location for source in region.sources if source.table == "readings"]
        variables = {name for location_id in location_ids for name in daily_variables.pop(location_id, ())}
        added_variables = sorted(variables - set(region.measured_variables))
        regions.append(replace(region, measured_variables=(*region.measured_variables, *added_variables)))
    if daily_variables:
        regions.append(build_daily_region(store, settings, daily_variables))
    return regions


def list_station_groups(
    store: Store, settings: Settings, period: ReportPeriod, station_ids: Collection[str]
) -> list[StationGroup]:
    """Return a group for each region and pollutant, with the stations in `station_ids`, or all if that is empty.

    Raises:
        NotFoundError: A station is unknown.
    """
    regions = _list_regions(store, settings, period)
    closed_ids = {station_id for station_id, station in settings.stations.items() if not station.active}
    known_ids = {station_id for region in regions for station_id in region.station_ids}
    for station_id in station_ids:
        if station_id not in known_ids:
            raise NotFoundError(f"There is no station {station_id!r}.{suggest_close_match(station_id, known_ids)}")
    groups = []
    for region in regions:
        readings = RegionYear(store, region, period.year, period.as_of_hour, period.last_day)
        for pollutant in region.measured_variables:
            indices = readings.list_station_indices(pollutant) if pollutant in POLLUTANTS else []
            indices = [index for index in indices if not station_ids or region.stations[index].id in station_ids]
            indices = [
                index
                for index in indices
                if region.stations[index].id not in closed_ids or _has_readings(readings, pollutant, index)
            ]
            if indices:
                groups.append(StationGroup(readings, pollutant, indices))
    return groups


def _has_readings(readings: RegionYear, pollutant: str, station_index: int) -> bool:
    return not np.isnan(readings.get_readings(pollutant, "day").usable[24:, station_index]).all()


def narrow_region(region: Region, station_indices: Sequence[int], variables: tuple[str, ...]) -> Region:
    """Return `region` with only these stations and measured `variables`, which is faster to load for many years."""
    stations = tuple(region.stations[index] for index in station_indices)
    station_ids = {station.id for station in stations}
    sources = [
        replace(
            source,
            location_index=station_indices.index(source.location_index),
            variables=tuple(name for name in source.variables if name in variables),
        )
        for source in region.sources
        if source.table == "readings" and source.location_index in station_indices
    ]
    exclusions = tuple(exclusion for exclusion in region.exclusions if exclusion.station in station_ids)
    return Region(
        region.name, stations, (), variables, day_offset=region.day_offset, exclusions=exclusions, sources=(*sources,)
    )
