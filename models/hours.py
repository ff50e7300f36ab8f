"""Time inside smogcast: an hour is the number of hours from 1970-01-01T00:00Z to its start."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from math import ceil
from zoneinfo import ZoneInfo

import numpy as np

_CACHE_BLOCK_HOURS = 1024
"""Civil hours are computed and cached in blocks of this length."""


def to_hour(time: datetime) -> int:
    """Return the hour that contains an aware `time`."""
    return int(time.timestamp() // 3600)


def to_time(hour: int) -> datetime:
    """Return the start of `hour`, in UTC."""
    return datetime.fromtimestamp(int(hour) * 3600, UTC)


def iso(hour: int, hour_shift: int = 0) -> str:
    """Return the start of `hour`, plus `hour_shift` seconds, as in `2024-01-01T00:00:00Z`."""
    return f"{to_time(hour) + timedelta(seconds=hour_shift):%Y-%m-%dT%H:%M:%SZ}"


def get_day_start_hour(hour: int, day_offset: int) -> int:
    """Return the first hour of the legal day that contains `hour`. Legal days use UTC + `day_offset` all year."""
    return hour - (hour + day_offset) % 24


def to_day_start_hour(day: date, day_offset: int) -> int:
    """Return the first hour of the legal `day`."""
    return 24 * (day - date(1970, 1, 1)).days - day_offset


def to_date(hour: int, day_offset: int) -> date:
    """Return the legal day that contains `hour`."""
    return to_time(hour + day_offset).date()


def get_civil_hours(start_hour: int, stop_hour: int, timezone: str) -> np.ndarray:
    """Return the local time of each hour in `range(start_hour, stop_hour)`, as hours since 1970-01-01T00:00 local.

    For a result `civil_hour`, `civil_hour % 24` is the hour of the day and `civil_hour // 24` the day since 1970.
    """
    first_block = start_hour // _CACHE_BLOCK_HOURS
    last_block = max(first_block, (stop_hour - 1) // _CACHE_BLOCK_HOURS)
    blocks = [_compute_civil_hour_block(block, timezone) for block in range(first_block, last_block + 1)]
    first_hour = first_block * _CACHE_BLOCK_HOURS
    return np.concatenate(blocks)[start_hour - first_hour : stop_hour - first_hour]


@lru_cache(maxsize=1024)
def _compute_civil_hour_block(block_index: int, timezone: str) -> np.ndarray:
    zone = ZoneInfo(timezone)
    hours = range(block_index * _CACHE_BLOCK_HOURS, (block_index + 1) * _CACHE_BLOCK_HOURS)
    offsets = (datetime.fromtimestamp(hour * 3600, zone).utcoffset() or timedelta() for hour in hours)
    # With a fractional UTC offset, an hour represents the local hour that starts within it; see `state.timezones`.
    return np.array(hours) + [ceil(offset / timedelta(hours=1)) for offset in offsets]
