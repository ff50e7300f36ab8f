"""Offline lookup of the time zone and country at given coordinates."""

from importlib.resources import files

from tzfpy import get_tz


def find_timezone_at(latitude: float, longitude: float) -> str:
    """Return the IANA name of the time zone at these coordinates, or "UTC" if there is none."""
    return get_tz(longitude, latitude) or "UTC"


def find_country_code(timezone: str) -> str:
    """Return the ISO 3166 code of the country of `timezone`, or "" if it belongs to none."""
    zone_table = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8")
    for line in zone_table.splitlines():
        columns = line.split("\t")  # country code, coordinates, time zone
        if not line.startswith("#") and columns[2:3] == [timezone]:
            return columns[0]
    return ""
