"""Time zones, including those that are not a whole number of hours from UTC.

An hour is indexed by the whole UTC hour in which it starts. In Asia/Kolkata the local hour from 00:00 starts at 18:30Z
and has the index of 18:00Z, so the zone's hour shift is 1800 s and its `day_offset` is 6.
"""

from datetime import date, datetime, timedelta, tzinfo
from math import ceil
from zoneinfo import ZoneInfo

_FRACTIONAL_ZONES = {
    -9.5: "Pacific/Marquesas",
    -3.5: "America/St_Johns",
    -2.5: "America/St_Johns",
    3.5: "Asia/Tehran",
    4.5: "Asia/Kabul",
    5.5: "Asia/Kolkata",
    5.75: "Asia/Kathmandu",
    6.5: "Asia/Yangon",
    8.75: "Australia/Eucla",
    9.5: "Australia/Darwin",
    10.5: "Australia/Adelaide",
    12.75: "Pacific/Chatham",
    13.75: "Pacific/Chatham",
}
"""The time zone database has fixed-offset zones for whole hours only."""


def get_seasonal_offsets(zone: tzinfo) -> list[float]:
    """Return the UTC offsets of `zone` in hours, in January and July of this year."""
    offsets = [zone.utcoffset(datetime(date.today().year, month, 1)) for month in (1, 7)]
    return [(offset or timedelta()) / timedelta(hours=1) for offset in offsets]


def get_standard_offset(zone: tzinfo) -> float:
    """Return the UTC offset of `zone` in hours, outside daylight saving time."""
    return min(get_seasonal_offsets(zone))


def to_hour_shift(utc_offset: float) -> int:
    """Return the seconds past a whole UTC hour at which the hours of a clock at `utc_offset` hours start."""
    return round(-utc_offset * 3600) % 3600


def get_hour_shift(timezone: str) -> int:
    """Return the seconds past a whole UTC hour at which the hours of `timezone` start."""
    return to_hour_shift(get_standard_offset(ZoneInfo(timezone)))


def to_day_offset(utc_offset: float, timezone: str) -> int:
    """Return the `day_offset`, in hour indices, of a legal day at `utc_offset` hours in `timezone`.

    In a fractional zone, the standard offset and both whole numbers next to it mean standard time.

    Raises:
        ValueError: `utc_offset` is fractional, and the hours of `timezone` do not start at that fraction.
    """
    standard_offset = get_standard_offset(ZoneInfo(timezone))
    if utc_offset % 1 not in (0, standard_offset % 1):
        raise ValueError(f"day_offset={utc_offset:g} does not start a day on a full hour of timezone={timezone!r}")
    if abs(utc_offset - standard_offset) < 1:
        return ceil(standard_offset)
    return ceil(utc_offset)


def to_utc_offset(day_offset: int, timezone: str) -> float:
    """Return the UTC offset in hours at which the legal day starts at midnight; the inverse of `to_day_offset`."""
    return day_offset - get_hour_shift(timezone) / 3600


def format_utc_offset(utc_offset: float) -> str:
    """Format `utc_offset` hours as `UTC`, `UTC+8` or `UTC-3:30`."""
    if utc_offset == 0:
        return "UTC"
    sign = "+" if utc_offset > 0 else "-"
    hours, minutes = divmod(round(abs(utc_offset) * 60), 60)
    return f"UTC{sign}{hours}:{minutes:02}" if minutes else f"UTC{sign}{hours}"


def find_timezone(utc_offset: float) -> str:
    """Return the name of a zone at `utc_offset` hours; empty for UTC and for an offset that no zone uses."""
    if utc_offset % 1 == 0 and utc_offset != 0 and -12 <= utc_offset <= 14:
        return f"Etc/GMT{-int(utc_offset):+}"  # POSIX names invert the sign.
    return _FRACTIONAL_ZONES.get(utc_offset, "")
