"""The network's regions, derived from the stored series and the settings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from ..models.core.outside_input import CHEMISTRY_MODEL_NAME, list_outside_variables, parse_outside_variable
from ..models.core.partition import assign_regions
from ..models.core.quality_control import LOOKBACK_HOURS
from ..models.core.region import Exclusion, Region, SourceMapping, Station
from ..models.core.sites import (
    LocationCatalog,
    VariablesByLocation,
    add_colocated_sites,
    find_nearest_sources,
    find_site_candidates,
    select_chemistry_sources,
    select_weather_sites,
)
from ..models.core.variables import POLLUTANTS, WEATHER_VARIABLES
from ..models.errors import ConfigurationError
from ..models.hours import to_hour
from ..state import exclusions, locations, metadata
from ..state.archive import UNBOUNDED_HOUR_RANGE
from ..state.locations import SeriesInfo
from ..state.store import Store
from .local_time import resolve_timezone
from .outside_sources import OutsideCatalog, is_named_forecast
from .pending_series import split_series
from .settings import ExclusionSettings, Settings
from .text import suggest_close_match


@dataclass(frozen=True)
class _Inventory:
    """The archive's established series, grouped by their role in a region.

    Attributes:
        location_ids_by_station: For each active station, the locations that hold its readings, oldest first.
        readings: The variables measured at those locations, except weather.
        station_forecasts: Pollutants forecast under a station's id. They apply to that station only.
        weather_catalog: The locations with measured weather.
        nwp_catalog: The locations with forecast weather.
        chemistry_catalog: The other locations with a forecast of pollutants that has no name.
        site_candidates: The locations that may become a region's weather sites.
        outside_catalog: The locations of the named outside forecasts.
    """

    locations_by_id: dict[str, Station]
    location_ids_by_station: dict[str, list[str]]
    readings: VariablesByLocation
    station_forecasts: VariablesByLocation
    weather_catalog: LocationCatalog
    nwp_catalog: LocationCatalog
    chemistry_catalog: LocationCatalog
    site_candidates: LocationCatalog
    outside_catalog: OutsideCatalog


def build_regions(store: Store, settings: Settings, *, save_assignments: bool = True) -> list[Region]:
    """Return every region that measures one of `settings.pollutants`, sorted by name.

    Args:
        save_assignments: Whether to store the region of each new station, which makes the assignment permanent.

    Raises:
        ConfigurationError: An exclusion ends before it starts.
    """
    settings = resolve_timezone(store, settings)
    inventory = _load_inventory(store, settings)
    stations_by_region = _group_stations(store, inventory, save_assignments=save_assignments)
    all_exclusions = _list_exclusions(store, settings)
    regions = [
        _build_region(name, stations, inventory, all_exclusions, settings)
        for name, stations in sorted(stations_by_region.items())
    ]
    return [region for region in regions if region is not None]


def describe_unknown_names(store: Store, settings: Settings) -> list[str]:
    """Return a message for each station or variable that the settings name and that has no stored series.

    The same for each blended forecast, and for each location of an outside forecast that matches no station.
    """
    all_series = locations.list_series(store)
    station_ids = {*settings.stations, *(exclusion.station for exclusion in settings.exclude)}
    station_ids -= {station_id for station_id, station in settings.stations.items() if station.formerly}
    station_ids |= {former_id for station in settings.stations.values() for former_id in station.formerly}
    variables = {exclusion.variable for exclusion in settings.exclude if exclusion.variable}
    named_variables = (parse_outside_variable(series.variable) for series in filter(is_named_forecast, all_series))
    forecast_names = {variable.name for variable in named_variables if variable}
    return [
        *_describe_missing_names(station_ids, {series.location_id for series in all_series}),
        *_describe_missing_names(variables, {series.variable for series in all_series}),
        *_describe_missing_names(set(settings.blend_forecasts), forecast_names),
        *(_describe_unmatched_locations(_load_inventory(store, settings)) if forecast_names else ()),
    ]


def _describe_unmatched_locations(inventory: _Inventory) -> list[str]:
    own_ids_by_station = {
        inventory.locations_by_id[station_id]: own_ids
        for station_id, own_ids in inventory.location_ids_by_station.items()
    }
    return inventory.outside_catalog.describe_unmatched_locations(own_ids_by_station)


def _describe_missing_names(configured_names: set[str], stored_names: set[str]) -> list[str]:
    return [
        f"The settings name {name}, which has no data.{suggest_close_match(name, stored_names)}"
        for name in sorted(configured_names - stored_names)
    ]


def _load_inventory(store: Store, settings: Settings) -> _Inventory:
    locations_by_id = _load_locations(store, settings)
    established_series, _ = split_series(store, settings)
    measured_series = [series for series in established_series if not series.is_forecast]
    forecast_series = [series for series in established_series if series.is_forecast and not is_named_forecast(series)]
    measured = _group_variables(measured_series)
    forecast = _group_variables(forecast_series)
    pollutants = set(POLLUTANTS)

    location_ids_by_station = _find_station_locations(settings, measured, locations_by_id)
    readings = {
        location_id: measured.get(location_id, set()) - set(WEATHER_VARIABLES)
        for location_ids in location_ids_by_station.values()
        for location_id in location_ids
    }
    weather = {location_id: names - readings.get(location_id, pollutants) for location_id, names in measured.items()}
    station_forecasts = {
        location_id: names & pollutants
        for location_id, names in forecast.items()
        if measured.get(location_id, set()) & pollutants or location_id in readings
    }
    nwp = {location_id: names - pollutants for location_id, names in forecast.items()}
    chemistry = {
        location_id: names & pollutants
        for location_id, names in forecast.items()
        if location_id not in station_forecasts
    }

    measuring_ids = {location_id for location_id, names in measured.items() if names & pollutants}
    watermark_hour = metadata.WATERMARK.get_or(store, UNBOUNDED_HOUR_RANGE[1])
    active_forecasts = _find_active_variables(forecast_series, watermark_hour)
    return _Inventory(
        locations_by_id=locations_by_id,
        location_ids_by_station=location_ids_by_station,
        readings=readings,
        station_forecasts=station_forecasts,
        weather_catalog=LocationCatalog(
            locations_by_id, weather, _find_active_variables(measured_series, watermark_hour)
        ),
        nwp_catalog=LocationCatalog(locations_by_id, nwp, active_forecasts),
        chemistry_catalog=LocationCatalog(locations_by_id, chemistry, active_forecasts),
        site_candidates=LocationCatalog(locations_by_id, find_site_candidates(nwp, weather), {}),
        outside_catalog=OutsideCatalog(established_series, locations_by_id, {*readings, *measuring_ids}),
    )


def _load_locations(store: Store, settings: Settings) -> dict[str, Station]:
    """Return the stored locations by id, with the overrides under [stations] applied.

    A renamed station inherits the description of its newest id that has coordinates.
    """
    locations_by_id = locations.load_locations(store)
    for station_id, station_settings in settings.stations.items():
        ids_newest_first = (station_id, *reversed(station_settings.formerly))
        descriptions = [locations_by_id[id_] for id_ in ids_newest_first if id_ in locations_by_id]
        with_coordinates = [description for description in descriptions if description.latitude is not None]
        base_description = (with_coordinates or descriptions or [Station(station_id)])[0]
        overrides = station_settings.model_dump(exclude={"formerly", "active"}, exclude_none=True)
        locations_by_id[station_id] = replace(base_description, id=station_id, **overrides)
    return locations_by_id


def _group_variables(all_series: Sequence[SeriesInfo]) -> VariablesByLocation:
    variables: VariablesByLocation = {}
    for series in all_series:
        variables.setdefault(series.location_id, set()).add(series.variable)
    return variables


def _find_active_variables(all_series: Sequence[SeriesInfo], watermark_hour: int) -> VariablesByLocation:
    """Return the series that end at most `LOOKBACK_HOURS` before the newest series of the same variable."""
    newest_hours: dict[str, int] = defaultdict(int)
    for series in all_series:
        newest_hours[series.variable] = max(newest_hours[series.variable], min(series.last_hour, watermark_hour))
    return _group_variables(
        [series for series in all_series if series.last_hour >= newest_hours[series.variable] - LOOKBACK_HOURS]
    )


def _find_station_locations(
    settings: Settings, measured: VariablesByLocation, locations_by_id: dict[str, Station]
) -> dict[str, list[str]]:
    """Return, for each active station that measures a pollutant, the locations of its readings, oldest first."""
    location_ids_by_station = {location_id: [location_id] for location_id in sorted(locations_by_id)}
    retired_ids = set()
    for station_id, station in settings.stations.items():
        location_ids_by_station[station_id] = [*station.formerly, station_id]
        retired_ids.update(station.formerly)
        if not station.active:
            retired_ids.add(station_id)
    measuring_ids = {location_id for location_id, names in measured.items() if names & set(POLLUTANTS)}
    return {
        station_id: location_ids
        for station_id, location_ids in location_ids_by_station.items()
        if station_id not in retired_ids and measuring_ids.intersection(location_ids)
    }


def _group_stations(store: Store, inventory: _Inventory, *, save_assignments: bool) -> dict[str, list[Station]]:
    """Return each region's stations, sorted by id. A station keeps its stored region, also after it is renamed."""
    stored_assignments = locations.load_region_assignments(store)
    inherited_assignments = {
        station_id: stored_assignments[location_id]
        for station_id, location_ids in inventory.location_ids_by_station.items()
        for location_id in location_ids
        if location_id in stored_assignments
    }
    stations = [inventory.locations_by_id[station_id] for station_id in inventory.location_ids_by_station]
    assignments = assign_regions(stations, inherited_assignments)
    new_assignments = dict(assignments.items() - stored_assignments.items())
    if save_assignments and new_assignments:
        locations.save_region_assignments(store, new_assignments)

    stations_by_region = defaultdict(list)
    for station_id, region_name in sorted(assignments.items()):
        stations_by_region[region_name].append(inventory.locations_by_id[station_id])
    return stations_by_region


def _build_region(
    name: str, stations: list[Station], inventory: _Inventory, all_exclusions: list[Exclusion], settings: Settings
) -> Region | None:
    """Return None if `stations` measure none of `settings.pollutants`."""
    reading_sources = [
        SourceMapping("readings", location_id, station_index, tuple(sorted(inventory.readings[location_id])))
        for station_index, station in enumerate(stations)
        for location_id in inventory.location_ids_by_station[station.id]
    ]
    measured_variables = {variable for source in reading_sources for variable in source.variables}
    pollutants = tuple(pollutant for pollutant in settings.pollutants if pollutant in measured_variables)
    if not pollutants:
        return None
    station_ids = {station.id for station in stations}
    nearest_sites, nearest_site_indices = select_weather_sites(stations, inventory.site_candidates)
    sites, site_groups = add_colocated_sites(nearest_sites, inventory.nwp_catalog)
    site_sources = [
        *find_nearest_sources("weather", sites, inventory.weather_catalog),
        *find_nearest_sources("nwp", sites, inventory.nwp_catalog),
    ]
    outside_sources = list(_find_outside_sources(stations, pollutants, inventory))
    region = Region(
        name=name,
        stations=tuple(stations),
        pollutants=pollutants,
        measured_variables=pollutants + tuple(sorted(measured_variables - set(pollutants))),
        sites=tuple(site.id for site in sites),
        nearest_site_indices=nearest_site_indices,
        weather_variables=tuple(sorted({variable for source in site_sources for variable in source.variables})),
        timezone=settings.timezone,
        country=settings.country,
        day_offset=settings.day_offset,
        bulletin_hour=settings.bulletin_hour,
        exclusions=tuple(exclusion for exclusion in all_exclusions if exclusion.station in station_ids),
        sources=(*reading_sources, *site_sources, *outside_sources),
        site_groups=site_groups,
        outside_variables=tuple(sorted({variable for source in outside_sources for variable in source.variables})),
    )
    forecast_names = {variable.name for variable in list_outside_variables(region)}
    blended_names = forecast_names & {CHEMISTRY_MODEL_NAME, *settings.blend_forecasts}
    return replace(region, blended_forecasts=tuple(sorted(blended_names)))


def _find_outside_sources(
    stations: list[Station], pollutants: tuple[str, ...], inventory: _Inventory
) -> Iterator[SourceMapping]:
    """Yield each station's sources of the chemistry model's and the named forecasts' `pollutants`."""
    for station_index, station in enumerate(stations):
        own_ids = inventory.location_ids_by_station[station.id]
        own_variables = {location_id: inventory.station_forecasts.get(location_id, set()) for location_id in own_ids}
        for source in select_chemistry_sources(station, station_index, own_variables, inventory.chemistry_catalog):
            if variables := tuple(name for name in source.variables if name in pollutants):
                yield replace(source, variables=variables)
        yield from inventory.outside_catalog.find_sources(station, station_index, own_ids, pollutants)


def _list_exclusions(store: Store, settings: Settings) -> list[Exclusion]:
    """Return the exclusions of the settings and of the console, under each station's current id."""
    current_ids = {
        former_id: station_id for station_id, station in settings.stations.items() for former_id in station.formerly
    }
    all_exclusions = []
    for entry in settings.exclude:
        station_id = current_ids.get(entry.station, entry.station)
        start_hour, stop_hour = _get_excluded_hours(entry, settings.day_offset)
        if start_hour >= stop_hour:
            raise ConfigurationError(f"The exclusion for {station_id} ends before it starts. Swap `from` and `to`.")
        all_exclusions.append(Exclusion(station_id, entry.variable, start_hour, stop_hour))
    for _, exclusion, _, _ in exclusions.list_exclusions(store):
        all_exclusions.append(replace(exclusion, station=current_ids.get(exclusion.station, exclusion.station)))
    return all_exclusions


def _get_excluded_hours(entry: ExclusionSettings, day_offset: int) -> tuple[int, int]:
    """Return the start and the exclusive stop hour. A missing bound is unbounded."""
    start_hour, stop_hour = (bound // 2 for bound in UNBOUNDED_HOUR_RANGE)
    if entry.first is not None:
        start_hour = _to_hour_range(entry.first, day_offset).start
    if entry.last is not None:
        stop_hour = _to_hour_range(entry.last, day_offset).stop
    return start_hour, stop_hour


def _to_hour_range(period: datetime | date, day_offset: int) -> range:
    """Return the one hour that contains a time, or the 24 hours of a legal day."""
    if isinstance(period, datetime):
        return range(to_hour(period), to_hour(period) + 1)
    start_hour = to_hour(datetime.combine(period, time(), UTC)) - day_offset
    return range(start_hour, start_hour + 24)
