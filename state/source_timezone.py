"""The time zone in which the pollutant readings are written, for settings that name none."""

from zoneinfo import ZoneInfo

from .metadata import SOURCE_TIMEZONE
from .store import Store
from .timezones import get_standard_offset


def get_source_timezone(store: Store) -> str:
    """Return the recorded zone name; empty if all readings came in UTC."""
    return SOURCE_TIMEZONE.get(store)


def record_source_timezone(store: Store, timezone: str) -> None:
    """Record the first non-empty `timezone`. A fixed offset is replaced only by its own standard time, an hour less."""
    current_timezone = get_source_timezone(store)
    if not timezone or timezone == current_timezone:
        return
    if current_timezone:
        difference = get_standard_offset(ZoneInfo(current_timezone)) - get_standard_offset(ZoneInfo(timezone))
        if difference != 1 or not current_timezone.startswith("Etc/"):
            return
    SOURCE_TIMEZONE.set(store, timezone)
