"""Parse dates and times of day in the common regional formats."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from .questions import Question, report_question
from .sheet import EMPTY_SCALAR, NAN_SCALAR, Column, Sheet, pc

HOUR_SECONDS = 3600
DAY_SECONDS = 86400
_MONTH_NAMES = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_SUBSTITUTIONS = (
    (r"^[#' ]+|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"[\x{a0}\x{202f}日]", " "),
    (r"[年月]", "-"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(\d\d|\d{4}|\d{6})$", r"\1-\2-\3 \4"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)($|[t_ ])", r"\1-\2-\3\4"),
    (r"^(\d\d)(\d\d)(\d\d)($|[t_ ])", r"\1-\2-\3\4"),
    (r"^([a-z]{3,9})\.? (\d\d?),? (\d{4})", r"\2 \1 \3"),
)
"""Patterns and replacements that rewrite other formats into one that `_TIMESTAMP_PATTERN` matches."""
_ISO_PATTERN = re.compile(r"[0-9]{4}-[-+:0-9TZ ]+")
"""Matches timestamps that no substitution would change."""
_TIMESTAMP_PATTERN = (
    r"^(?P<first>\d{1,4})(?P<separator>[-/. ]) ?(?P<middle>\d\d?|[a-z]{3,9})[-/., ]+(?P<last>\d{4}|\d\d?)\.?"
    r"(?:[t_ ,:]+(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,]\d+)?)?)?h? ?(?P<am_pm>[ap]m)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+–]) ?(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>\d\d))?)?)? *$"
)
_GROUPS_BY_DATE_ORDER = {
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
    "ymd": ("first", "middle", "last"),
}
"""The groups of `_TIMESTAMP_PATTERN` that hold the year, the month and the day."""
_EXCEL_DAYS_TO_1970 = 25569
_MAX_JITTER_SECONDS = 5

_Groups = dict[str, pa.Array]
"""The text of each group of `_TIMESTAMP_PATTERN` for each distinct timestamp. It is empty where there is no match."""


@dataclass
class ParsedTimestamps:
    """The distinct timestamps of a column. Row `i` has the timestamp at index `codes[i]` of the other arrays.

    Attributes:
        date_seconds: Seconds from 1970 to the start of the written date. NaN if the timestamp is invalid.
        time_of_day_seconds: Seconds since that start. NaN if no time is written.
        utc_offset_seconds: Seconds ahead of UTC. NaN if no offset is written.
        period_side: `start` or `end` if the timestamps show which one they mark, as `01:00-02:00` and `24:00` do.
    """

    codes: np.ndarray
    date_seconds: np.ndarray
    time_of_day_seconds: np.ndarray
    utc_offset_seconds: np.ndarray
    period_side: str | None

    @property
    def local_seconds(self) -> np.ndarray:
        return self.date_seconds + np.nan_to_num(self.time_of_day_seconds)


def parse_timestamps(
    sheet: Sheet, column: Column, date_order: str | None, default_date_order: str | None = None
) -> ParsedTimestamps:
    """Parse the timestamps in `column`, to the second.

    Args:
        sheet: The sheet of `column`, for error messages.
        column: The timestamps.
        date_order: The user's order for dates such as 01/02/2024: `dmy`, `mdy` or `ymd`.
        default_date_order: The usual order of the file's format.

    Raises:
        OpenQuestionsError: The date order is ambiguous.
    """
    groups = _extract_groups(column.distinct_texts)
    dates = _parse_dates(sheet, column, groups, date_order, default_date_order)

    hours = _parse_digits(groups["hour"])
    minutes = np.nan_to_num(_parse_digits(groups["minute"]))
    seconds = np.nan_to_num(_parse_digits(groups["second"]))
    is_12_hour = _contain_substring(groups["am_pm"], "m") & (hours <= 12)
    pm_hours = np.where(_contain_substring(groups["am_pm"], "pm"), 12, 0)
    hours = np.where(is_12_hour, hours % 12 + pm_hours, hours)
    times_of_day = _remove_jitter(dates, hours * HOUR_SECONDS + minutes * 60 + seconds)
    offsets = _parse_utc_offsets(groups)
    has_time = ~np.isnan(times_of_day)

    period_side = "end" if (hours == 24).any() else None
    if _is_time_range(times_of_day[has_time], offsets[has_time]):
        period_side = "start"
        offsets = np.full(len(offsets), np.nan)
    is_invalid = (times_of_day > DAY_SECONDS) | (minutes > 59) | (seconds > 60) | (np.abs(offsets) > 14 * HOUR_SECONDS)
    dates[is_invalid] = np.nan
    if _is_midnight_end_of_day(dates[has_time], times_of_day[has_time]):
        period_side = "end"
        times_of_day = np.where(times_of_day == 0, DAY_SECONDS, times_of_day)
    return ParsedTimestamps(column.text_indices, dates, times_of_day, offsets, period_side)


def convert_numeric_timestamp(text: str) -> str:
    """Convert Unix time in seconds to nanoseconds, or an Excel serial date, to ISO 8601. Other text is unchanged."""
    integer, _, fraction = text.replace(",", ".").partition(".")
    if len(integer) not in (5, 10, 13, 16, 19) or not (integer + fraction.removesuffix("e0")).isdecimal():
        return text
    if len(integer) == 5:
        minutes_since_1970 = round((float(f"{integer}.{fraction}") - _EXCEL_DAYS_TO_1970) * 1440)
        return str(np.datetime64(minutes_since_1970, "m")).removesuffix("T00:00")
    # Ten digits that start with 19 or 20 are YYYYMMDDHH.
    return f"{np.datetime64(int(integer[:10]), 's')}Z" if integer < "19" else text


def _remove_jitter(dates: np.ndarray, times_of_day: np.ndarray) -> np.ndarray:
    """Round times such as 15:59:57 to the whole minute, unless the timestamps are only seconds apart."""
    rounded = np.round(times_of_day / 60) * 60
    is_jitter = np.abs(times_of_day - rounded) <= _MAX_JITTER_SECONDS
    if is_jitter.all():
        return rounded
    intervals = np.diff(np.unique(dates + times_of_day))
    is_dense = (intervals <= 2 * _MAX_JITTER_SECONDS).sum() > len(intervals) / 2
    return times_of_day if is_dense else np.where(is_jitter, rounded, times_of_day)


def _extract_groups(raw_texts: list[str]) -> _Groups:
    texts = pc.utf8_lower(pa.array([convert_numeric_timestamp(text) for text in raw_texts], pa.string()))
    if not all(map(_ISO_PATTERN.fullmatch, raw_texts)):
        for pattern, replacement in _SUBSTITUTIONS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    matches = pc.extract_regex(texts, _TIMESTAMP_PATTERN)
    groups = [group.fill_null(EMPTY_SCALAR) if group.null_count else group for group in matches.flatten()]
    return dict(zip(matches.type.names, groups, strict=True))


def _contain_substring(texts: pa.Array, substring: str) -> np.ndarray:
    return pc.match_substring(texts, substring).to_numpy(zero_copy_only=False)


def _parse_digits(texts: pa.Array) -> np.ndarray:
    """Return the numbers in `texts`, with NaN for any text that is not all digits."""
    return pc.if_else(pc.ascii_is_decimal(texts), texts, NAN_SCALAR).cast(pa.float64()).to_numpy()


def _parse_dates(
    sheet: Sheet, column: Column, groups: _Groups, date_order: str | None, default_date_order: str | None
) -> np.ndarray:
    """Return the date of each distinct timestamp in seconds since 1970, or NaN."""
    numbers = {name: _parse_digits(groups[name]) for name in ("first", "middle", "last")}
    month_prefixes = pc.utf8_slice_codeunits(groups["middle"], 0, 3)
    named_months = pc.index_in(month_prefixes, _MONTH_NAMES).to_numpy(zero_copy_only=False) + 1
    numbers["middle"] = np.fmax(numbers["middle"], named_months)
    dates_by_order = {
        order: _to_date_seconds(numbers[year], numbers[month], numbers[day])
        for order, (year, month, day) in _GROUPS_BY_DATE_ORDER.items()
    }
    dates = np.where(numbers["first"] > 99, dates_by_order["ymd"], dates_by_order["dmy"])
    needs_order = (numbers["first"] <= 99) & np.isnan(named_months)
    if not needs_order.any():
        return dates

    if not date_order and _contain_substring(groups["separator"], ".")[needs_order].all():
        default_date_order = "dmy"
    candidates = {order: order_dates[needs_order] for order, order_dates in dates_by_order.items()}
    selected_order = _select_date_order(candidates, date_order, default_date_order)
    if selected_order is None:
        all_dates = list(dates_by_order.values())
        is_ambiguous = needs_order & (np.fmax.reduce(all_dates) != np.fmin.reduce(all_dates))
        location, cell = sheet.describe_cell(int(is_ambiguous[column.text_indices].argmax()), column)
        problem = f"{cell} is ambiguous in the order of day, month and year."
        report_question(Question(location, problem, "date_order", list(_GROUPS_BY_DATE_ORDER)))
        selected_order = max(candidates, key=lambda order: np.isfinite(candidates[order]).sum())
    dates[needs_order] = candidates[selected_order]
    return dates


def _to_date_seconds(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return seconds since 1970, or NaN for an invalid date. A two-digit year is from 1970 to 2069."""
    year = np.where(year < 100, (year - 70) % 100 + 1970, year)
    is_in_range = (year > 1970) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_in_range, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    month_start = months.astype("datetime64[D]").astype(int)
    next_month_start = (months + np.timedelta64(1, "M")).astype("datetime64[D]").astype(int)
    is_valid = is_in_range & (day <= next_month_start - month_start)
    return np.where(is_valid, (month_start + day - 1) * DAY_SECONDS, np.nan)


def _select_date_order(
    dates_by_order: dict[str, np.ndarray], user_order: str | None, default_order: str | None
) -> str | None:
    """Return the order that gives the most valid dates, or None if several do and their dates differ.

    In a tie, `default_order` is selected unless another order gives a shorter time span, and then `user_order`.
    """
    valid_counts = {order: np.isfinite(dates).sum() for order, dates in dates_by_order.items()}
    orders = [order for order, count in valid_counts.items() if count == max(valid_counts.values())]
    if not valid_counts[orders[0]]:
        return orders[0]
    spans = {order: np.nanmax(dates_by_order[order]) - np.nanmin(dates_by_order[order]) for order in orders}
    min_span = min(spans.values())
    if default_order in orders and spans[default_order] == min_span:
        return default_order
    if user_order in orders:
        return user_order
    # 13/01/24 could be in 2013, but then the next day would be a year later.
    orders = [order for order in orders if order != "ymd" or spans[order] == min_span]
    first_dates = dates_by_order[orders[0]]
    all_agree = all(np.array_equal(dates_by_order[order], first_dates, equal_nan=True) for order in orders)
    return orders[0] if all_agree else None


def _parse_utc_offsets(groups: _Groups) -> np.ndarray:
    """Return the UTC offsets in seconds, or NaN where none is written."""
    minutes = _parse_digits(groups["offset_hours"]) * 60 + np.nan_to_num(_parse_digits(groups["offset_minutes"]))
    offsets = minutes * np.where(_contain_substring(groups["sign"], "+"), 60, -60)
    is_utc = pc.binary_length(groups["utc"]).to_numpy() > 0
    offsets[is_utc & np.isnan(offsets)] = 0
    return offsets


def _is_time_range(times_of_day: np.ndarray, offsets: np.ndarray) -> bool:
    """Return whether the negative offsets are really the end times of equal periods, as in `01:00-02:00`."""
    if len(np.unique(times_of_day)) <= 1:
        return False
    durations = np.unique((-offsets - times_of_day) % DAY_SECONDS)
    return len(durations) == 1 and bool(durations[0] <= HOUR_SECONDS)


def _is_midnight_end_of_day(dates: np.ndarray, times_of_day: np.ndarray) -> bool:
    """Return whether each 00:00 follows 23:00 of the same date, as when a spreadsheet has rewritten 24:00."""
    times = pd.unique(dates + times_of_day)
    midnight_indices = np.flatnonzero(times % DAY_SECONDS == 0)
    return len(midnight_indices) > 0 and all(
        index > 1 and times[index - 2] < times[index - 1] == times[index] + 23 * HOUR_SECONDS
        for index in midnight_indices
    )
