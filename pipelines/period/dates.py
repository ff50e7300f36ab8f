"""The legal days that a report covers."""

import calendar
import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

import pandas as pd

from ...models.errors import InputError
from ...models.hours import to_date, to_day_start_hour, to_hour

PERIOD_PATTERN = re.compile(r"(19[7-9][0-9]|2[0-9]{3})(?:-(0[1-9]|1[0-2]))?")


class ReportPeriod(NamedTuple):
    """A calendar year or month, up to `last_day`, the last of its days that has ended.

    Attributes:
        label: As in `2024` or `March 2024`.
        day_offset: The legal day's offset from UTC, in hours.
        as_of_hour: When the report is made.
    """

    label: str
    first_day: date
    last_day: date
    is_year: bool
    is_complete: bool
    day_offset: int
    as_of_hour: int

    @property
    def year(self) -> int:
        return self.first_day.year

    @property
    def start_hour(self) -> int:
        return to_day_start_hour(self.first_day, self.day_offset)

    @property
    def stop_hour(self) -> int:
        return to_day_start_hour(self.last_day, self.day_offset) + 24

    @property
    def days(self) -> pd.DatetimeIndex:
        return pd.date_range(self.first_day, self.last_day)

    @property
    def first_day_index(self) -> int:
        """The number of the year's days before the period."""
        return (self.first_day - date(self.year, 1, 1)).days


def parse_period(text: str, now: datetime, day_offset: int) -> ReportPeriod:
    """Parse `YYYY` or `YYYY-MM`.

    Raises:
        InputError: `text` has another form, or no day of the period has ended by `now`.
    """
    match = PERIOD_PATTERN.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a period. Give a year or a month, such as 2024 or 2024-03.")
    year = int(match[1])
    is_year = match[2] is None
    first_month, last_month = (1, 12) if is_year else (int(match[2]), int(match[2]))
    first_day = date(year, first_month, 1)
    last_day = date(year, last_month, calendar.monthrange(year, last_month)[1])
    label = str(year) if is_year else f"{first_day:%B %Y}"
    yesterday = to_date(to_hour(now), day_offset) - timedelta(days=1)
    if yesterday < first_day:
        raise InputError(f"No day of {label} has ended yet. Give an earlier period.")
    return ReportPeriod(
        label, first_day, min(last_day, yesterday), is_year, last_day <= yesterday, day_offset, to_hour(now)
    )
