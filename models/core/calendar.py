"""Weekdays, public holidays, and the day types that have distinct traffic patterns."""

from datetime import date, timedelta
from functools import lru_cache

import numpy as np

WORKDAY, SATURDAY, SUNDAY = range(3)


def get_weekday(civil_hours: np.ndarray) -> np.ndarray:
    """Return 0 for Monday to 6 for Sunday, for hours from `hours.get_civil_hours`."""
    return (civil_hours // 24 + 3) % 7


def is_holiday(civil_hours: np.ndarray, country: str) -> np.ndarray:
    """Return whether each civil hour is on a public holiday. An empty or unknown ISO 3166 `country` has none."""
    days = civil_hours // 24
    if not days.size:
        return np.zeros(days.shape, bool)
    first_day = int(days.min())
    return _flag_holidays(country, first_day, int(days.max()))[days - first_day]


def get_day_type(civil_hours: np.ndarray, country: str) -> np.ndarray:
    """Return `WORKDAY`, `SATURDAY` or `SUNDAY` for each civil hour; a public holiday counts as a Sunday."""
    regular_day_type = np.maximum(get_weekday(civil_hours) - 4, WORKDAY)
    return np.where(is_holiday(civil_hours, country), SUNDAY, regular_day_type)


@lru_cache(maxsize=16)
def _flag_holidays(country: str, first_day: int, last_day: int) -> np.ndarray:
    """Return whether each day from `first_day` to `last_day`, counted from 1970, is a public holiday."""
    dates = [date(1970, 1, 1) + timedelta(days=day) for day in range(first_day, last_day + 1)]
    return np.array([day in _get_holidays(country, day.year) for day in dates], bool)


@lru_cache(maxsize=512)
def _get_holidays(country: str, year: int) -> frozenset[date]:
    import holidays

    try:
        return frozenset(holidays.country_holidays(country, years=year) if country else ())
    except NotImplementedError:
        return frozenset()
