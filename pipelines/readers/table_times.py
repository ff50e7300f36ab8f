"""Determine the timezone of a table and the side of the period that it stamps, and convert its times to UTC."""

from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ...state.timezones import get_standard_offset
from ..options import format_option
from . import clocks, names
from .collect import ReadingsCollector
from .options import ReadOptions, parse_timezone
from .questions import Question, report_question
from .sheet import Sheet
from .timing import ColumnsByRole, RowTiming, parse_forecast_times


class RowTimes(NamedTuple):
    """The times of a table's rows in Unix seconds, shape (rows,).

    Attributes:
        times: NaN for a local time that does not exist.
        ambiguous_rows: The indices of the rows in an hour that the clocks repeat, and that is given only once.
        run_times, available_times: For a table of forecasts, when each row's run started and was published.
        has_named_timezone: Whether the times were converted from a zone that may have summer time.
    """

    times: np.ndarray
    ambiguous_rows: np.ndarray
    run_times: np.ndarray | None
    available_times: np.ndarray | None
    has_named_timezone: bool


class TimeConvention:
    """What the timestamps of one table mean.

    Args:
        format_name: The agency format, or None for a generic table.

    Attributes:
        is_tidy: Whether the table has smogcast's own layout, which documents its period side and its units.
        period_side: `start` or `end`, or None if neither the table nor `options` state it.
        timezone: That of timestamps without an offset, or None if neither the table nor `options` state it.
    """

    def __init__(
        self,
        sheet: Sheet,
        timing: RowTiming,
        options: ReadOptions,
        format_name: str | None,
        collector: ReadingsCollector,
    ) -> None:
        self._sheet = sheet
        self._timing = timing
        self._options = options
        self._collector = collector

        time_heading = names.normalise_name(timing.column.heading)
        headings = {names.normalise_name(column.heading) for column in sheet.columns}
        has_tidy_times = (time_heading == "time" and timing.has_offsets) or time_heading == "day"
        self.is_tidy = format_name is None and has_tidy_times
        is_openair = time_heading == "date" and (timing.has_offsets or bool(headings & {"ws", "wd", "code"}))
        if format_name:
            self._format_description = format_name
        elif self.is_tidy:
            self._format_description = "a tidy table"
        else:
            self._format_description = "an openair table" if is_openair else "a table"

        default_side = "start" if self.is_tidy or is_openair else None
        self.period_side = timing.period_side or options.stamp or default_side
        if options.allows_assumptions and not self.period_side and not timing.is_daily:
            self.period_side = "start"
            option = format_option("stamp", "end")
            collector.notes.append(f"Times were assumed to mark the hour's start. {option} changes that.")
        self.timezone = timing.timezone or options.clock

    def ask_required_options(self) -> None:
        """Report a question for the timezone and for the side of the period, where they are unknown."""
        if self._timing.is_daily:
            return
        name = self._sheet.source_name
        if not self.timezone and not self._timing.has_offsets:
            problem = "does not say which time zone its clock keeps."
            hint = "A name follows summer time, and an offset holds all year."
            report_question(Question(name, problem, "clock", ["Europe/Rome", "UTC+1", "UTC"], hint=hint))
        if not self.period_side:
            problem = "does not say whether a time marks the start or the end of its hour."
            report_question(Question(name, problem, "stamp", ["start", "end"]))

    def convert_times(self, roles: ColumnsByRole, group_indices: np.ndarray) -> RowTimes:
        """Return the times of all rows. Set the collector's timezone, and add a note on the convention."""
        timing = self._timing
        timezone = parse_timezone(self.timezone or "UTC")
        is_period_end = self.period_side == "end"
        times, ambiguous_rows = clocks.convert_to_utc(timing.timestamps, timezone, is_period_end, group_indices)
        run_times = self._parse_forecast_column(roles, "run")
        available_times = self._parse_forecast_column(roles, "available")
        if run_times is None and self._options.run:
            run_times = np.broadcast_to(self._options.run.timestamp(), len(times))

        stated_offset = float(np.nanmin(timing.timestamps.utc_offset_seconds)) / 3600 if timing.has_offsets else 0
        standard_offset = get_standard_offset(timezone)
        if isinstance(timezone, ZoneInfo) and not timezone.key.startswith("Etc/"):
            self._collector.set_source_timezone(standard_offset, timezone.key)
        else:
            self._collector.set_source_timezone(stated_offset or standard_offset)
        self._collector.notes.append(self._format_note())
        return RowTimes(times, ambiguous_rows, run_times, available_times, isinstance(timezone, ZoneInfo))

    def _parse_forecast_column(self, roles: ColumnsByRole, role: str) -> np.ndarray | None:
        if role not in roles:
            return None
        return parse_forecast_times(self._sheet, roles[role][0], self.timezone, self._options)

    def _format_note(self) -> str:
        if self._timing.is_daily:
            convention = "daily values"
        else:
            offset_source = "their own offsets" if self._timing.has_offsets else f"the clock {self.timezone}"
            convention = f"times mark the {self.period_side} of their period, by {offset_source}"
        units = ", in smogcast's units unless others are given" if self.is_tidy else ""
        return f"Taken as {self._format_description}{units}: {convention}."
