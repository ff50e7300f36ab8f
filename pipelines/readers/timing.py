"""Determine the timestamp and the averaging period of each row from a table's time columns."""

import re
from dataclasses import dataclass

import numpy as np

from ..options import format_option
from . import clocks, names
from .numbers import MISSING_VALUE_TEXTS
from .options import ReadOptions, parse_timezone
from .questions import Question, report_question
from .sheet import Column, NoTableError, Sheet, is_date
from .timestamps import DAY_SECONDS, HOUR_SECONDS, ParsedTimestamps, convert_numeric_timestamp, parse_timestamps

ColumnsByRole = dict[str, list[Column]]
"""A table's columns by the keys of `names.ROLE_PATTERNS`."""
_UTC_PATTERN = re.compile(r"(?i)(utc|gmt)(\s*[+-]\d\d?(:\d\d)?)?")
_WEEKEND_DAYS = (2, 3)
"""Saturday and Sunday, as days since 1970 modulo 7."""


@dataclass
class RowTiming:
    """The timestamps and periods of a table's rows. An attribute is None if the table does not state it.

    Attributes:
        column: The main timestamps as text, possibly combined from several columns.
        period_side: Whether a timestamp marks the `start` or the `end` of its period.
        timezone: The timezone in the heading, such as `UTC+1`.
        period_minutes: The length of each row's period, shape (rows,). NaN for a row that does not state it.
    """

    column: Column
    timestamps: ParsedTimestamps
    period_side: str | None
    timezone: str | None
    period_minutes: np.ndarray | None

    @property
    def has_offsets(self) -> bool:
        """Whether there are timestamps with a time of day, and all of them have a UTC offset."""
        has_time = ~np.isnan(self.timestamps.date_seconds + self.timestamps.time_of_day_seconds)
        return bool(has_time.any() and not np.isnan(self.timestamps.utc_offset_seconds[has_time]).any())

    @property
    def is_daily(self) -> bool:
        return self.period_minutes is not None and bool((self.period_minutes == names.DAY_MINUTES).all())

    def find_date_only_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` whose timestamp has no time of day."""
        return np.isnan(self.timestamps.time_of_day_seconds)[self.timestamps.codes[rows]]

    def get_date_seconds(self, rows: np.ndarray) -> np.ndarray:
        """Return the dates of daily `rows` in seconds since 1970.

        A day that is written in another timezone may start on the previous evening or end on the next morning.
        """
        codes = self.timestamps.codes[rows]
        dates = self.timestamps.date_seconds[codes]
        times_of_day = self.timestamps.time_of_day_seconds[codes]
        if self.period_side == "end":
            return np.where(times_of_day < 12 * HOUR_SECONDS, dates - DAY_SECONDS, dates)
        if self.period_side == "start":
            return np.where(times_of_day > 12 * HOUR_SECONDS, dates + DAY_SECONDS, dates)
        return dates


def build_timestamp_column(roles: ColumnsByRole, role: str | None = None) -> Column | None:
    """Combine date and time columns into the timestamps of `role`, or the main ones if `role` is None.

    Returns:
        None if the table has no such timestamps.
    """
    date_role, date_column = _find_date_column(
        roles, (role, "time", "day") if role else ("start", "time", "day", "end")
    )
    if date_column is None:
        return None
    if role:
        time_roles = (role,)
    elif date_role == "end":
        time_roles = ("end", "start", "time", "hour")
    else:
        time_roles = ("start", "time", "hour")
    time_columns = [
        column
        for time_role in time_roles
        for column in _sort_utc_first(roles.get(time_role, []))
        if not _contains_dates(column) and column.sample_texts
    ]
    if not time_columns or any(re.search(r"[T ](?!00:00)\d\d?:\d\d", text) for text in date_column.sample_texts):
        return date_column if role in (None, date_role) else None
    parts = [date_column, time_columns[0], *roles.get("minute", [])[:1]]
    return Column.combine_columns(f"{date_column.heading}/{time_columns[0].heading}", parts, _join_timestamp)


def remove_query_range(roles: ColumnsByRole) -> None:
    """Remove the `start` and `end` roles if they bound the whole export, as InfluxDB's do, and not each row."""
    start_columns = list(filter(_contains_dates, roles.get("start", [])))
    time_columns = list(filter(_contains_dates, roles.get("time", []))) if start_columns else []
    if time_columns and len(start_columns[0].distinct_texts) < len(time_columns[0].distinct_texts):
        del roles["start"]
        roles.pop("end", None)


def _find_date_column(roles: ColumnsByRole, date_roles: tuple[str, ...]) -> tuple[str, Column | None]:
    """Return the role and the first column with dates among `date_roles`, or else one built from year, month, day."""
    for role in date_roles:
        for column in _sort_utc_first(roles.get(role, [])):
            if _contains_dates(column):
                return role, column
    if {"year", "month", "day"} <= roles.keys():
        parts = [roles[role][0] for role in ("year", "month", "day")]
        return "day", Column.combine_columns("/".join(part.heading for part in parts), parts, _join_date)
    return "", None


def parse_row_timing(
    sheet: Sheet, roles: ColumnsByRole, options: ReadOptions, default_date_order: str | None
) -> RowTiming:
    """Parse the time columns of a table.

    Raises:
        NoTableError: The table has no time column.
        InputError: The time column has no dates, or is ambiguous.
    """
    column = build_timestamp_column(roles)
    if column is None:
        option = format_option("column", "HEADING=time")
        if roles.get("time"):
            message = f"is not a date. Write it like 2024-01-31 13:00, or add {option}."
            raise sheet.make_cell_error(0, roles["time"][0], message)
        raise NoTableError(f"{sheet.source_name}: has no column of dates. Name it with {option}.")
    timestamps = parse_timestamps(sheet, column, options.date_order, default_date_order)
    period_side = _detect_period_side(column, timestamps, roles)
    timezone_match = _UTC_PATTERN.search(column.heading)
    timezone = timezone_match[0].replace(" ", "") if timezone_match else None
    timing = RowTiming(column, timestamps, period_side, timezone, period_minutes=None)

    end_column = None if period_side == "end" else build_timestamp_column(roles, "end")
    if end_column is not None:
        end_timestamps = parse_timestamps(sheet, end_column, options.date_order, default_date_order)
        timing.period_side = "start"
        timing.period_minutes = _compute_period_minutes(timestamps, end_timestamps)
    elif "period" in roles:
        timing.period_minutes = roles["period"][0].map_to_array(names.parse_period_minutes, np.float32)
    if timing.period_minutes is None or np.isnan(timing.period_minutes).all():
        timing.period_minutes = _infer_daily_periods(sheet, timing)
    return timing


def _detect_period_side(column: Column, timestamps: ParsedTimestamps, roles: ColumnsByRole) -> str | None:
    """Return `start` or `end` if the headings or the timestamps show which side of its period a timestamp marks."""
    keywords = {names.detect_column_role(heading) for heading in column.heading.split("/")}
    keywords |= {word.lower() for word in re.findall("(?i)end|beg|start", column.heading)}
    if "start" in roles or keywords & {"beg", "start"}:
        return "start"
    if "end" in keywords:
        return "end"
    if timestamps.period_side is None and column in roles.get("end", []):
        return "end"
    return timestamps.period_side


def _infer_daily_periods(sheet: Sheet, timing: RowTiming) -> np.ndarray | None:
    """Return `DAY_MINUTES` for the rows whose timestamps show daily values and NaN for others, or None if none do.

    Raises:
        InputError: The timestamps could be either hourly or daily.
    """
    timestamps = timing.timestamps
    has_date = ~np.isnan(timestamps.date_seconds)
    is_date_only = has_date & np.isnan(timestamps.time_of_day_seconds)
    is_midnight = has_date & (timestamps.time_of_day_seconds % DAY_SECONDS == 0)
    if (is_date_only == has_date).all() or (has_date.sum() > 2 and (is_date_only | is_midnight)[has_date].all()):
        return np.broadcast_to(np.float32(names.DAY_MINUTES), len(timestamps.codes))
    if is_date_only.any() and timing.has_offsets:
        return np.where(is_date_only, np.float32(names.DAY_MINUTES), np.nan)[timestamps.codes]
    intervals = np.diff(np.unique(timestamps.local_seconds[has_date]))
    if len(intervals) > 5 and intervals.min() >= DAY_SECONDS - HOUR_SECONDS:
        message = "and the other times are a day apart. Write daily values with dates alone, or add a column `end`."
        raise sheet.make_cell_error(int(has_date[timestamps.codes].argmax()), timing.column, message)
    return None


def find_daily_rows(sheet: Sheet, timing: RowTiming, rows: np.ndarray) -> np.ndarray:
    """Return a mask of the daily values among the `rows` of one series, in a table that has times of day.

    A date without a time is either a daily value, or midnight as spreadsheets write it.

    Raises:
        InputError: The timestamps do not show which of the two it is.
    """
    is_date_only = timing.find_date_only_rows(rows)
    if not is_date_only.any():
        return is_date_only
    timestamps = timing.timestamps
    is_midnight = timestamps.time_of_day_seconds % DAY_SECONDS == 0
    if is_date_only.all() and (len(rows) > 1 or is_midnight.any()):
        return is_date_only
    if not is_midnight.any():
        return np.zeros(len(rows), bool)
    codes = timestamps.codes[rows]
    local_seconds = timestamps.local_seconds[codes]
    midnights = local_seconds[is_midnight[codes]]
    has_explicit_midnight = np.isin(local_seconds, midnights) | np.isin(local_seconds + DAY_SECONDS, midnights)
    is_ambiguous = is_date_only & ~has_explicit_midnight
    # Spreadsheets omit every midnight's time, so a few days whose midnight is missing prove nothing.
    if is_ambiguous.sum() > is_date_only.sum() / 2:
        message = "has no time of day, as other rows have. Add it, or split the file."
        raise sheet.make_cell_error(int(rows[is_ambiguous.argmax()]), timing.column, message)
    return is_date_only


def parse_forecast_times(sheet: Sheet, column: Column, timezone: str | None, options: ReadOptions) -> np.ndarray:
    """Return a column of run or availability times in seconds since 1970, with NaN for empty cells.

    Raises:
        InputError: A cell is not a time, or has no UTC offset while `timezone` is None.
    """
    parsed = parse_timestamps(sheet, column, options.date_order)
    if timezone is None and (np.isnan(parsed.utc_offset_seconds) & ~np.isnan(parsed.date_seconds)).any():
        location = f"{sheet.source_name}, column {column.heading!r}"
        report_question(Question(location, "its times have no zone.", "clock", ["UTC"]))
        timezone = "UTC"
    if timezone:
        times, _ = clocks.convert_to_utc(
            parsed, parse_timezone(timezone), is_period_end=False, series_codes=np.arange(len(parsed.codes))
        )
    else:
        times = (parsed.local_seconds - parsed.utc_offset_seconds)[parsed.codes]
    is_invalid = np.isnan(times) & column.map_to_array(lambda text: text.lower() not in MISSING_VALUE_TEXTS, bool)
    if is_invalid.any():
        raise sheet.make_cell_error(int(is_invalid.argmax()), column, "is not a time. Write it like 2024-01-31T06:00Z.")
    return times


def _compute_period_minutes(start: ParsedTimestamps, end: ParsedTimestamps) -> np.ndarray:
    """Return the minutes from each row's `start` to its `end`."""
    start_seconds = (start.local_seconds - np.nan_to_num(start.utc_offset_seconds))[start.codes]
    end_seconds = (end.local_seconds - np.nan_to_num(end.utc_offset_seconds))[end.codes]
    minutes = ((end_seconds - start_seconds) / 60).astype(np.float32)
    minutes = np.where(np.abs(minutes) < 2, minutes, np.round(minutes))  # Loggers add seconds of jitter.
    minutes[minutes < -12 * 60] += names.DAY_MINUTES  # The end is after midnight and has no date of its own.
    minutes[minutes == 59] = 60
    # A daylight saving transition, which falls on a weekend, changes the apparent length by an hour.
    minutes[np.abs(minutes - names.DAY_MINUTES) <= 61] = names.DAY_MINUTES
    if np.isfinite(minutes).any():
        median_minutes = np.nanmedian(minutes)
        is_weekend = np.isin(start.date_seconds[start.codes] // DAY_SECONDS % 7, _WEEKEND_DAYS)
        minutes[(np.abs(minutes - median_minutes) == 60) & is_weekend] = median_minutes
    return minutes


def _contains_dates(column: Column) -> bool:
    """Return whether `column` has dates or numeric timestamps, rather than times of day or days of the month."""
    numeric_pattern = r"\d{5}($|[.,])|\d{10}|\d{6}[T_ ]\d"
    if not re.search(r"(?i)time|zeit|tijd|heure|ora|czas|hh", column.heading):
        numeric_pattern += r"|\d{6}$"  # Under such a heading, six digits are HHMMSS.
    return any(is_date(text) or re.match(numeric_pattern, text) for text in column.sample_texts)


def _sort_utc_first(columns: list[Column]) -> list[Column]:
    return sorted(columns, key=lambda column: not _UTC_PATTERN.search(column.heading))


def _join_date(year: str, month: str, day: str) -> str:
    return f"{year}-{month}-{day}" if month else year


def _join_timestamp(date: str, time: str, minute: str = "") -> str:
    if time.lower() in MISSING_VALUE_TEXTS:
        return date
    date = re.sub(r"[T ]00:00(:00(\.0+)?)?$", "", convert_numeric_timestamp(date))
    return f"{date} {time}:{minute:0>2}" if minute else f"{date} {time}"
