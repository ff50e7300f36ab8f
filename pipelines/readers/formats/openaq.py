"""Parse responses of OpenAQ's v3 API."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from ....models.core.region import Station
from ....state.readings import Readings
from ...options import format_option
from ..collect import ReadingsCollector
from ..options import ReadOptions
from ..sensor_series import SensorSeries
from .rows import parse_coordinates, parse_optional_number, parse_valid_rows, validate_unix_time

ResultRows = list[dict[str, Any]]
"""The `results` list of a response."""
UnitResolver = Callable[[str, str], str]
"""Returns the true unit of a variable, given the variable and the unit with which OpenAQ labels it."""


class _HourlyRow(NamedTuple):
    variable: str
    unit: str
    start_time: float
    period_minutes: float
    value: float
    has_flags: bool
    utc_offset: timedelta | None


def read_openaq_json(document: Any, options: ReadOptions) -> Readings | None:
    """Return the stations or readings in `document`, or None if it is not an OpenAQ response."""
    match document:
        case {"meta": {"name": "openaq-api"}, "results": list(rows)}:
            if rows and "sensors" in rows[0]:
                notes: list[str] = []
                return Readings(stations=parse_valid_rows(rows, parse_station, notes), notes=notes)
            if rows and "sensorsId" in rows[0]:
                return _parse_latest_rows(rows)
            readings = parse_hourly_rows(rows, options.station or "openaq")
            if not options.station:
                readings.notes.append(f"The reply does not name its station; {format_option('station')} does.")
            return readings
    return None


def parse_station(location: dict[str, Any]) -> Station:
    """Parse a row of `/locations`."""
    coordinates = location["coordinates"]
    name = (location["name"] or "").strip()
    return Station(str(location["id"]), name, *parse_coordinates(coordinates["latitude"], coordinates["longitude"]))


def parse_hourly_rows(rows: ResultRows, station_id: str, resolve_unit: UnitResolver = lambda _, unit: unit) -> Readings:
    """Parse the rows of `/hours` or `/measurements`. A null value is an hour that OpenAQ marks invalid."""
    collector = ReadingsCollector("the OpenAQ reply")
    parsed_rows = parse_valid_rows(rows, _parse_hourly_row, collector.notes)
    samples_by_series = defaultdict(list)
    for row in parsed_rows:
        if 0 < row.period_minutes <= 60:
            samples_by_series[row.variable, row.unit].append((row.start_time, row.period_minutes, row.value))
        else:
            collector.add_note_count("Skipped {} for periods that are not an hour or less.", 1)
        if row.has_flags:
            collector.add_note_count("Kept {} on which OpenAQ has a flag.", 1)
    if parsed_rows and parsed_rows[0].utc_offset is not None:
        collector.set_source_timezone(parsed_rows[0].utc_offset / timedelta(hours=1))
    for (variable, labelled_unit), samples in samples_by_series.items():
        times, period_minutes, values = np.array(samples, float).T
        unit = resolve_unit(variable, labelled_unit)
        collector.add_series(SensorSeries(station_id, variable, times, values, unit, period_minutes=period_minutes))
    return collector.build_readings()


def _parse_hourly_row(row: dict[str, Any]) -> _HourlyRow:
    period = row["period"]
    start_time = _parse_unix_time(period["datetimeFrom"])
    # `value` is rounded to three significant digits, and the summary's mean is not.
    mean = (row.get("summary") or {}).get("avg")
    value = row["value"] if mean is None or row["value"] is None else round(mean, 6)
    local_time = period["datetimeFrom"].get("local")
    return _HourlyRow(
        variable=row["parameter"]["name"].strip(),
        unit=row["parameter"]["units"].strip(),
        start_time=start_time,
        period_minutes=(_parse_unix_time(period["datetimeTo"]) - start_time) / 60,
        value=parse_optional_number(value),
        has_flags=bool((row.get("flagInfo") or {}).get("hasFlags")),
        utc_offset=datetime.fromisoformat(local_time).utcoffset() if local_time else None,
    )


def _parse_latest_rows(rows: ResultRows) -> Readings:
    """Parse the rows of `/latest`, which have one value per sensor."""
    collector = ReadingsCollector("the OpenAQ reply")
    collector.notes.append("The reply names no pollutant or unit, so each value stands under its sensor's number.")
    for series in parse_valid_rows(rows, _parse_latest_row, collector.notes):
        collector.add_series(series)
    return collector.build_readings()


def _parse_latest_row(row: dict[str, Any]) -> SensorSeries:
    times = np.array([_parse_unix_time(row["datetime"])])
    values = np.array([parse_optional_number(row["value"])])
    variable = f"sensor_{row['sensorsId']}"
    return SensorSeries(str(row["locationsId"]), variable, times, values, is_period_end=True, period_minutes=60)


def _parse_unix_time(timestamp: dict[str, str]) -> float:
    return validate_unix_time(datetime.fromisoformat(timestamp["utc"]).timestamp())
