"""The time zone and legal day of settings that name no `timezone`."""

from statistics import mode
from zoneinfo import ZoneInfo

from ..state import locations
from ..state.source_timezone import get_source_timezone
from ..state.store import Store
from ..state.timezones import get_seasonal_offsets, get_standard_offset
from .settings import Settings


def resolve_timezone(store: Store, settings: Settings) -> Settings:
    """Return `settings`; if they name no `timezone`, with the zone in which the stored readings were written."""
    if "timezone" in settings.model_fields_set:
        return settings
    timezone = get_source_timezone(store)
    if not timezone:
        return settings
    # An offset alone does not show whether it is daylight saving time; the stations' position does.
    if timezone.startswith("Etc/") and (station_timezone := find_station_timezone(store)):
        utc_offset = get_standard_offset(ZoneInfo(timezone))
        if utc_offset in get_seasonal_offsets(ZoneInfo(station_timezone)):
            timezone = station_timezone
    return settings.with_timezone(timezone)


def find_station_timezone(store: Store) -> str:
    """Return the zone in which most stations lie; empty if none has a position."""
    from .geolocation import find_timezone_at  # slow to load

    timezones = [
        find_timezone_at(station.latitude, station.longitude)
        for station in locations.load_locations(store).values()
        if station.latitude is not None and station.longitude is not None
    ]
    return mode(timezones) if timezones else ""
