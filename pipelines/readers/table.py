"""The general table reader: add a `Sheet` with headings, in any layout, to a `ReadingsCollector`."""

import re
from collections import defaultdict
from contextlib import suppress
from copy import replace
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ...models.core.variables import POLLUTANTS
from ..options import format_option
from . import conflicts, names, stations
from .collect import ReadingsCollector
from .flags import find_invalid_rows
from .hour_columns import melt_hour_columns
from .layout import TableLayout, ValueColumn, detect_layout
from .numbers import NumberParser
from .options import ReadOptions
from .questions import Question, report_question
from .sensor_series import HourlySeriesBatch, SensorSeries
from .sheet import NoTableError, Sheet
from .table_groups import RowGroups, SeriesRows
from .table_periods import PeriodResolver, is_longer_mean
from .table_times import TimeConvention
from .table_units import UnitResolver
from .table_variables import EXAMPLE_COUNT, SeriesName, VariableResolver
from .timing import RowTiming, parse_row_timing
from .titles import extract_table_properties
from .undated_rows import check_single_table, check_undated_rows, drop_summary_rows
from .units import find_unit_conversion, normalise_unit
from .values import parse_values
from .wording import format_truncated_list

_TIME_OF_DAY_PATTERN = re.compile(r"\d\d?:\d\d(:\d\d)?")


@dataclass(frozen=True)
class SourceTable:
    """A sheet with the options that the user and its format give.

    Attributes:
        format_name: The agency format, or None for a generic table. Only generic tables contribute unknown variables.
        default_date_order: The order in which the format writes dates, unless a spreadsheet has changed it.
        period_end_variables: The variables whose timestamps mark the end of the hour, whatever the others mark.
    """

    sheet: Sheet
    options: ReadOptions
    format_name: str | None = None
    default_date_order: str | None = None
    period_end_variables: tuple[str, ...] = ()


def read_table(table: SourceTable, collector: ReadingsCollector) -> None:
    """Add the readings and stations in `table` to `collector`.

    Raises:
        NoTableError: No column holds dates, or none holds a known variable.
        InputError: A cell is invalid, or the table is ambiguous under its options.
    """
    if not len(table.sheet.line_numbers):
        collector.notes.append("There are no rows below the header.")
        return
    if table.format_name is None:
        table = replace(table, options=_add_title_options(table.sheet, table.options))
    table = replace(table, sheet=melt_hour_columns(drop_summary_rows(table.sheet, collector)))
    layout = _detect_layout(table)
    if _is_station_list(layout):
        id_column = stations.find_station_id_column(layout.columns_by_role)
        for station in stations.extract_stations(table.sheet, layout.columns_by_role, id_column, ""):
            collector.stations[station.id] = station
        return
    timing = _parse_timing(table, layout)
    has_date = ~np.isnan(timing.timestamps.date_seconds)[timing.timestamps.codes]
    if not has_date.all():
        if table.format_name is None:
            check_single_table(table.sheet, np.flatnonzero(~has_date))
        check_undated_rows(table.sheet, layout, timing.column, has_date, collector)
        table = replace(table, sheet=table.sheet.take_rows(has_date))
        layout = _detect_layout(table)
        timing = _parse_timing(table, layout)
    _require_value_columns(table.sheet, layout)
    _TableReader(table, layout, timing, collector).read_series()


def _add_title_options(sheet: Sheet, options: ReadOptions) -> ReadOptions:
    """Return `options` with the station, the variable and the unit that the titles give to the whole table."""
    properties = extract_table_properties(sheet)
    variable = properties.get("variable")
    # A sheet named CO or NO may be named after a state or a country.
    if not variable or (options.variable and variable.lower() in ("co", "no")):
        variable = options.variable
    units = list(options.unit)
    if unit := properties.get("unit"):
        known_variable = names.parse_variable_name(variable or "")
        is_weather_unit = (
            known_variable and known_variable not in POLLUTANTS and find_unit_conversion(known_variable, unit)
        )
        units.append(f"{known_variable}={unit}" if is_weather_unit else unit)
    station = options.station or properties.get("station")
    return options.model_copy(update={"station": station, "variable": variable, "unit": units})


def _detect_layout(table: SourceTable) -> TableLayout:
    return detect_layout(table.sheet, table.options, include_predictors=table.format_name is None)


def _parse_timing(table: SourceTable, layout: TableLayout) -> RowTiming:
    return parse_row_timing(table.sheet, layout.columns_by_role, table.options, table.default_date_order)


def _is_station_list(layout: TableLayout) -> bool:
    """Return whether the rows describe stations. Such a list may have start dates, but has no measurements."""
    roles = layout.columns_by_role.keys()
    has_details = bool(roles & {"station", "name"}) and bool(roles & {"latitude", "position", "type", "zone"})
    has_measurements = not all(value_column.is_optional for value_column in layout.value_columns)
    return has_details and not roles & {"time", "day"} and not has_measurements


def _require_value_columns(sheet: Sheet, layout: TableLayout) -> None:
    if layout.value_columns:
        return
    headings = [heading for heading in layout.skipped_headings if heading]
    candidates = f", among {format_truncated_list(headings)}" if headings else ""
    remedy = f"Say what a column holds, as in {format_option('column', 'HEADING=pm10')}."
    raise NoTableError(f"{sheet.source_name}: no column holds a known variable{candidates}. {remedy}")


class _TableReader:
    """Reads each value column as series by station, variable, sensor and unit."""

    def __init__(
        self, table: SourceTable, layout: TableLayout, timing: RowTiming, collector: ReadingsCollector
    ) -> None:
        sheet = table.sheet
        options = table.options
        is_generic = table.format_name is None
        self.sheet = sheet
        self.options = options
        self.is_generic = is_generic
        self.period_end_variables = table.period_end_variables
        self.value_columns = layout.value_columns
        self.roles = layout.columns_by_role
        self.timing = timing
        self.collector = collector

        self.groups = RowGroups(sheet, layout)
        self.id_column = self.groups.key_columns.get("station")
        self.spare_columns = [column for column in layout.spare_columns if column is not self.id_column]
        number_columns = (value_column.column for value_column in self.value_columns)
        self.number_parser = NumberParser(sheet, number_columns, options)
        self.variables = VariableResolver(sheet, layout, self.groups, options, is_generic=is_generic)
        self.convention = TimeConvention(sheet, timing, options, table.format_name, collector)
        self.units = UnitResolver(sheet.source_name, options, is_generic=is_generic, is_tidy=self.convention.is_tidy)
        self.convention.ask_required_options()
        self.variables.ask_required_options()
        self.row_times = self.convention.convert_times(self.roles, self.groups.group_indices)
        self.periods = PeriodResolver(
            sheet, self.groups, timing, self.convention, self.row_times, collector, is_generic=is_generic
        )

    def read_series(self) -> None:
        """Add every series, the stations and the notes to the collector."""
        sheet = self.sheet
        for value_column in self.value_columns:
            self._read_column(value_column)
        self.variables.check_unknown_names()
        for station in stations.extract_stations(sheet, self.roles, self.id_column, self.options.station or sheet.stem):
            self.collector.stations[station.id] = station
        self.collector.notes += self.units.finish_table()
        self.collector.notes += self.variables.format_notes()

    def _read_column(self, value_column: ValueColumn) -> None:
        parsed = self._parse_column(value_column)
        if parsed is None:
            return
        values, has_value = parsed
        flag_column = value_column.companion_columns.get("flag")
        if flag_column:
            values[find_invalid_rows(self.sheet, flag_column, has_value, self.options)] = np.nan
        if not has_value.any():
            self.variables.empty_headings.append(value_column.column.heading)
        unit_column = value_column.companion_columns.get("unit")
        if unit_column:
            unit_column = unit_column.map_texts(unit_column.heading, lambda text: normalise_unit(text) or text)

        column_series = self.groups.split_column(value_column, has_value, unit_column)
        plain_hourly_mask = self.periods.find_plain_hourly_series(value_column, column_series)
        batches: dict[tuple[str, str], list[SeriesRows]] = defaultdict(list)
        for series, is_plain_hourly in zip(column_series.series, plain_hourly_mask, strict=True):
            self.groups.check_key_labels(series)
            if is_plain_hourly:
                batches[series.labels.get("variable", ""), series.unit].append(series)
            else:
                self._read_other_series(value_column, series, values)
        for batch in batches.values():
            self._read_hourly_batch(value_column, batch, values)

    def _parse_column(self, value_column: ValueColumn) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the numbers of `value_column` and a mask of the rows that have one, or None if it is skipped."""
        column = value_column.column
        variable_text = value_column.labels.get("variable", "")
        variable = self.variables.resolve_variable(variable_text)
        if variable_text and not variable:
            self.variables.skipped_headings.append(column.heading)
            return None
        is_mean = value_column.has_variable_heading and is_longer_mean(variable_text, self.timing.is_daily)
        if value_column.has_variable_heading and not is_mean:
            self.variables.register_variable(variable or "")
        if value_column.is_optional:
            values = self._parse_optional_values(value_column)
            if values is None:
                self.variables.skipped_headings.append(column.heading)
                return None
            return values, ~np.isnan(values)
        if is_mean and not self._holds_daily_means(value_column):
            self._note_longer_mean(variable_text)
            return None
        values, has_value, notes = parse_values(self.sheet, column, variable, self.number_parser, self.options)
        self.collector.notes += notes
        return values, has_value

    def _parse_optional_values(self, value_column: ValueColumn) -> np.ndarray | None:
        """Return the numbers of a column that need not be read, or None if it does not look like a measurement."""
        column = value_column.column
        values, is_invalid = self.number_parser.try_parse_column(column)
        values[is_invalid] = np.nan
        is_numeric = is_invalid.sum() <= len(is_invalid) / 10
        has_known_variable = any(other.has_variable_heading for other in self.value_columns)
        if is_numeric and (not has_known_variable or self.groups.varies_like_measurement(values)):
            return values
        if value_column.is_optional and names.find_mentioned_pollutant(column.heading) and np.isfinite(values).any():
            self.variables.register_unknown_series(value_column, column.heading, "", values[np.isfinite(values)])
        return None

    def _holds_daily_means(self, value_column: ValueColumn) -> bool:
        """Return whether a column such as `PM10 daily mean` has a value once a day, in a table of hourly rows."""
        if names.parse_period_minutes(value_column.labels["variable"]) != names.DAY_MINUTES:
            return False
        values, _ = self.number_parser.try_parse_column(value_column.column)
        return self.periods.has_one_value_per_day(values)

    def _note_longer_mean(self, variable_text: str) -> None:
        self.collector.notes.append(f"Skipped {variable_text[:100]!r}: a running or daily mean is no hourly value.")

    def _register_series(
        self, value_column: ValueColumn, name: SeriesName, unit: str, values: np.ndarray, is_daily: bool
    ) -> bool:
        """Record the variable for the table's checks and notes. Return False if the series is skipped."""
        if is_longer_mean(name.variable_text, is_daily):
            self._note_longer_mean(name.variable_text)
            return False
        self.variables.register_series(value_column, name, unit, values)
        if name.variable in self.period_end_variables and self.convention.period_side != "end":
            self.collector.notes.append(
                "The headings are Open-Meteo's, so rain and radiation are moved to the hour that they cover."
            )
        return True

    def _is_period_end(self, variable: str) -> bool:
        return self.convention.period_side == "end" or variable in self.period_end_variables

    def _read_hourly_batch(self, value_column: ValueColumn, batch: list[SeriesRows], column_values: np.ndarray) -> None:
        """Add plain hourly series that share their variable label and their unit."""
        unit = batch[0].unit
        name = self.variables.resolve_series_name(value_column, batch[0].labels)
        rows = np.concatenate([series.rows for series in batch])
        values = column_values.take(rows)
        if not name or not self._register_series(value_column, name, unit, values, is_daily=False):
            return
        row_counts = [len(series.rows) for series in batch]
        series_values = [values[start:stop] for start, stop in pairwise(accumulate(row_counts, initial=0))]
        self.collector.add_hourly_batch(
            HourlySeriesBatch(
                sensors=[(self._register_station(labels), labels.get("sensor", "")) for labels, _, _ in batch],
                row_counts=row_counts,
                variable=name.variable,
                times=self.row_times.times.take(rows),
                values=values,
                unit=self.units.resolve_unit(value_column, name.variable, unit, series_values),
                is_period_end=self._is_period_end(name.variable),
                may_be_partial=self.is_generic,
            )
        )

    def _read_other_series(self, value_column: ValueColumn, series_rows: SeriesRows, column_values: np.ndarray) -> None:
        """Add a series with any periods, order and duplicates."""
        labels, unit, rows = series_rows
        name = self.variables.resolve_series_name(value_column, labels)
        if not name:
            return
        values = column_values[rows]
        period_minutes = self.periods.get_period_minutes(value_column, name.variable_text, rows, labels)
        is_daily = bool((period_minutes == names.DAY_MINUTES).all())
        if not self._register_series(value_column, name, unit, values, is_daily):
            return
        unit = self.units.resolve_unit(value_column, name.variable, unit, [values])
        if self._report_mixed_series(value_column, rows, values, period_minutes):
            return
        series = SensorSeries(
            self._register_station(labels),
            name.variable,
            self.row_times.times[rows],
            values,
            unit,
            is_period_end=self._is_period_end(name.variable),
            sensor=labels.get("sensor", ""),
            may_be_partial=self.is_generic,
        )
        self.periods.add_series(series, rows, period_minutes)

    def _report_mixed_series(
        self, value_column: ValueColumn, rows: np.ndarray, values: np.ndarray, period_minutes: np.ndarray
    ) -> bool:
        """Report a question and return True if an unused column shows that `rows` belong to several series."""
        columns = [column for column in self.spare_columns if column is not value_column.column]
        if not self.is_generic or not columns or value_column.is_optional:
            return False
        keys = [self.row_times.times[rows], np.nan_to_num(period_minutes)]
        if self.row_times.run_times is not None:
            keys.append(np.nan_to_num(self.row_times.run_times[rows]))
        column = conflicts.find_distinguishing_column(keys, values, rows, columns)
        if column is None:
            return False
        problem = f"has several values for one time, which the column {column.heading[:60]!r} tells apart."
        subjects = {column.heading: column.sample_texts[:EXAMPLE_COUNT]}
        holds_times_of_day = all(map(_TIME_OF_DAY_PATTERN.fullmatch, column.sample_texts))
        choices = ["time", "skip"] if holds_times_of_day else ["station", "variable", "sensor", "skip"]
        report_question(Question(self.sheet.source_name, problem, "column", choices, subjects))
        return True

    def _register_station(self, labels: dict[str, str]) -> str:
        """Return the station id for `labels`, and add any station details in them to the collector."""
        text = labels.get("station") or labels.get("name") or self.options.station or ""
        station_id = stations.unescape_station_id(text)
        if not station_id:
            station_id = self.sheet.stem
            self.collector.notes.append(
                f"No station is named, so it is called {station_id!r}. {format_option('station')} changes that."
            )
        if not self.id_column and labels.keys() & {"name", "latitude", "position", "type"}:
            with suppress(ValueError):
                self.collector.stations.setdefault(station_id, stations.parse_station(station_id, labels))
        return station_id
