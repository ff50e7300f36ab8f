"""Determine the period that each row of a table covers, and separate daily values from hourly and shorter ones."""

from copy import replace

import numpy as np

from ...models.core.variables import POLLUTANTS
from ..options import format_option
from . import conflicts, names
from .collect import ReadingsCollector
from .layout import ValueColumn
from .questions import Question, report_question
from .sensor_series import SensorSeries
from .sheet import Sheet
from .table_groups import ColumnSeries, RowGroups
from .table_times import RowTimes, TimeConvention
from .timestamps import DAY_SECONDS, HOUR_SECONDS
from .timing import RowTiming, find_daily_rows

_MIN_DAILY_VALUE_COUNT = 4
"""From this many values a day apart on, a series in an hourly table may be daily."""


class PeriodResolver:
    """Resolves the periods of one table's series, and adds the series to `collector` by period.

    Args:
        is_generic: Whether the table has no agency format, so that a series that may be daily is a question.
    """

    def __init__(
        self,
        sheet: Sheet,
        groups: RowGroups,
        timing: RowTiming,
        convention: TimeConvention,
        row_times: RowTimes,
        collector: ReadingsCollector,
        *,
        is_generic: bool,
    ) -> None:
        self._sheet = sheet
        self._groups = groups
        self._timing = timing
        self._convention = convention
        self._row_times = row_times
        self._collector = collector
        self._is_generic = is_generic
        has_only_timestamps = timing.period_minutes is None and row_times.run_times is None
        has_times_of_day = not np.isnan(timing.timestamps.time_of_day_seconds).any()
        self._has_whole_hours = has_only_timestamps and has_times_of_day and _are_whole_hours(row_times.times)

    def find_plain_hourly_series(self, value_column: ValueColumn, column_series: ColumnSeries) -> list[bool]:
        """Return whether each series has distinct, ascending whole hours that cannot be the times of daily values."""
        series, rows, starts = column_series
        if not series or not self._has_whole_hours or "period" in value_column.labels:
            return [False] * len(series)
        times = self._row_times.times.take(rows)
        intervals = np.empty(len(times), np.float32)
        np.subtract(times[1:], times[:-1], out=intervals[1:])
        intervals[starts] = np.inf
        min_intervals = np.minimum.reduceat(intervals, starts)
        has_one_row = np.isinf(min_intervals)
        is_hourly = (min_intervals > 0) & (min_intervals < DAY_SECONDS - 2 * HOUR_SECONDS)
        return (has_one_row | is_hourly).tolist()

    def has_one_value_per_day(self, values: np.ndarray) -> bool:
        """Return whether the `values` of a column, NaN where empty, come once a day for some group of rows."""
        rows_by_group = [rows[~np.isnan(values[rows])] for rows in self._groups.rows_by_group]
        return any(len(rows) > 1 and self._is_spaced_daily(rows) for rows in rows_by_group)

    def get_period_minutes(
        self, value_column: ValueColumn, variable_text: str, rows: np.ndarray, labels: dict[str, str]
    ) -> np.ndarray:
        """Return each row's period from the time columns, `labels` or the series' timestamps. It is NaN if unknown."""
        minutes = (
            np.full(len(rows), np.nan) if self._timing.period_minutes is None else self._timing.period_minutes[rows]
        )
        minutes = np.where(np.isnan(minutes), names.parse_period_minutes(labels.get("period", "")), minutes)
        if self._row_times.run_times is not None or not np.isnan(minutes).all():
            return minutes
        is_daily = find_daily_rows(self._sheet, self._timing, rows)
        variable = names.parse_variable_name(variable_text)
        if variable in POLLUTANTS and not is_daily.all() and len(rows) > 1 and self._is_spaced_daily(rows):
            named_minutes = names.parse_period_minutes(variable_text)
            is_daily[:] = named_minutes == names.DAY_MINUTES
            if np.isnan(named_minutes) and len(rows) >= _MIN_DAILY_VALUE_COUNT and self._is_generic:
                self._ask_if_daily(value_column, variable, labels)
        return np.where(is_daily, names.DAY_MINUTES, minutes)

    def add_series(self, series: SensorSeries, rows: np.ndarray, period_minutes: np.ndarray) -> None:
        """Add the daily and the hourly values of `series`, which has the times and values of all `rows`."""
        is_daily = period_minutes == names.DAY_MINUTES
        if is_daily.any():
            # In an hourly table, the times of daily values follow the table's convention.
            is_hourly_table = self._timing.period_minutes is None
            timing = (
                replace(self._timing, period_side=self._convention.period_side) if is_hourly_table else self._timing
            )
            dates = timing.get_date_seconds(rows[is_daily])
            daily_series = replace(series, times=dates, values=series.values[is_daily])
            self._collector.add_series(self._add_run_times(daily_series, rows[is_daily]), is_daily=True)
        is_hourly = self._select_hourly_rows(rows, series.values, period_minutes)
        rows = rows[is_hourly]
        period_minutes = period_minutes[is_hourly]
        series = replace(
            series,
            times=series.times[is_hourly],
            values=series.values[is_hourly],
            period_minutes=None if np.isnan(period_minutes).any() else period_minutes,
        )
        self._collector.add_series(self._add_run_times(series, rows))

    def _is_spaced_daily(self, rows: np.ndarray) -> bool:
        """Return whether all `rows` have the same time of day, on different days."""
        timestamps = self._timing.timestamps
        times_of_day = np.nan_to_num(timestamps.time_of_day_seconds[timestamps.codes[rows[:100]]])
        if np.ptp(times_of_day) > HOUR_SECONDS:
            return False
        intervals = np.diff(np.sort(timestamps.local_seconds[timestamps.codes[rows]]))
        return bool((intervals >= DAY_SECONDS - HOUR_SECONDS).all())

    def _ask_if_daily(self, value_column: ValueColumn, variable: str, labels: dict[str, str]) -> None:
        choices = [f"{variable}_daily", f"{variable}_hourly"]
        if "variable" in self._groups.key_columns and not value_column.has_variable_heading:
            option, name = "rename", labels["variable"]
        elif "station" in value_column.labels:
            option, name = "column", value_column.column.heading
            choices = [f"{choice}@{labels['station']}" for choice in choices]
        else:
            option, name = "column", value_column.column.heading
        problem = f"{name[:60]!r} has one value a day among hourly rows, so it may be a daily mean."
        report_question(Question(self._sheet.source_name, problem, option, choices, {name: ()}))

    def _add_run_times(self, series: SensorSeries, rows: np.ndarray) -> SensorSeries:
        """Return `series` with the run and availability times of its `rows`, if the table holds forecasts."""
        run_times = self._row_times.run_times
        if run_times is None:
            return series
        available_times = None if self._row_times.available_times is None else self._row_times.available_times[rows]
        return replace(series, run_times=np.nan_to_num(run_times[rows]), available_times=available_times)

    def _select_hourly_rows(self, rows: np.ndarray, values: np.ndarray, period_minutes: np.ndarray) -> np.ndarray:
        """Return a mask of the `rows` that cover at most an hour at an unambiguous time, and count the skipped ones.

        Raises:
            InputError: A selected row has a local time that does not exist.
        """
        is_other_period = (period_minutes > 60) | (period_minutes <= 0)
        unsupported_count = (is_other_period & (period_minutes != names.DAY_MINUTES)).sum()
        self._collector.add_note_count("Skipped {} for periods other than a day, an hour or less.", unsupported_count)
        is_ambiguous = np.isin(rows, self._row_times.ambiguous_rows) & ~is_other_period
        self._collector.add_note_count(
            "Skipped {} in the hour that the clocks repeat, which is given only once.", is_ambiguous.sum()
        )
        is_selected = ~is_other_period & ~is_ambiguous
        if self._row_times.has_named_timezone:
            selected_rows = rows[is_selected]
            is_placeholder = conflicts.find_clock_change_placeholders(
                self._row_times.times[selected_rows], self._timing.timestamps.codes[selected_rows], values[is_selected]
            )
            self._collector.add_note_count(
                "Skipped {} without a reading in the hour that the clocks omit.", is_placeholder.sum()
            )
            is_selected[is_selected] = ~is_placeholder
        is_nonexistent = is_selected & np.isnan(self._row_times.times[rows])
        if is_nonexistent.any():
            remedy = f"If the file keeps one offset all year, add it, as in {format_option('clock', 'UTC+1')}."
            message = f"never came in {self._convention.timezone}. {remedy}"
            raise self._sheet.make_cell_error(int(rows[is_nonexistent.argmax()]), self._timing.column, message)
        return is_selected


def is_longer_mean(variable_text: str, is_daily: bool) -> bool:
    """Return whether a name such as `PM10 24h mean` shows a running mean, or a longer period than the rows have."""
    if not names.parse_variable_name(variable_text):
        return False
    minutes = names.parse_period_minutes(variable_text)
    return minutes == names.RUNNING_MEAN_MINUTES or (minutes > 60 and not (is_daily and minutes == names.DAY_MINUTES))


def _are_whole_hours(times: np.ndarray) -> bool:
    """Return whether all Unix `times` are whole hours. NaN is not."""
    hours = times / HOUR_SECONDS
    return bool((hours == np.floor(hours)).all())
