"""Parse responses of the GIOŚ API."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from ....models.errors import InputError
from ....state.readings import Readings
from ..clocks import convert_to_utc
from ..collect import ReadingsCollector
from ..names import make_predictor_name, parse_variable_name
from ..options import ReadOptions
from ..sensor_series import SensorSeries
from ..timestamps import ParsedTimestamps
from .rows import parse_optional_number, parse_valid_rows, validate_unix_time

LIVE_DATA_KEY = "Lista danych pomiarowych"
ARCHIVE_DATA_KEY = "Lista archiwalnych wyników pomiarów"
SENSOR_LIST_KEY = "Lista stanowisk pomiarowych dla podanej stacji"
_TIMEZONE_BY_DATA_KEY = {LIVE_DATA_KEY: ZoneInfo("Europe/Warsaw"), ARCHIVE_DATA_KEY: timezone(timedelta(hours=1))}


class ManualSensorError(InputError):
    """The requested sensor is sampled manually, so it never has live data."""


def read_gios_json(document: Any, options: ReadOptions) -> Readings | None:
    """Return the readings in `document`, or None if it is not a GIOŚ response."""
    if not isinstance(document, dict):
        return None
    raise_for_api_error(document)
    if SENSOR_LIST_KEY in document:
        sensors = (f"{row['Identyfikator stanowiska']} {row['Wskaźnik - kod']}" for row in document[SENSOR_LIST_KEY])
        return Readings(notes=[f"This is a station's list of sensors, without readings: {', '.join(sensors)}."])
    for data_key in _TIMEZONE_BY_DATA_KEY:
        if data_key in document:
            return parse_hourly_rows(document[data_key], data_key)
    return None


def raise_for_api_error(document: dict[str, Any]) -> None:
    """Raise `ManualSensorError` or `InputError` if `document` is an error response."""
    code = document.get("error_code")
    if code == "API-ERR-100003":
        raise ManualSensorError(f"GIOŚ answers {code}: the sensor is manual and has no hourly data. Use another.")
    if code and "error_reason" in document:
        raise InputError(f"GIOŚ refused the request with {code!s:.40}: {document['error_reason']!s:.160}")


def parse_hourly_rows(rows: list[dict[str, Any]], data_key: str) -> Readings:
    """Parse the rows under `data_key`, which determines their timezone. A timestamp marks the end of its hour."""
    collector = ReadingsCollector("the GIOŚ reply")
    rows_by_sensor = defaultdict(list)
    for sensor_code, local_seconds, value in parse_valid_rows(rows, _parse_row, collector.notes):
        rows_by_sensor[sensor_code].append((local_seconds, value))
    for sensor_code, sensor_rows in rows_by_sensor.items():
        # A sensor code has the form STATION-POLLUTANT-PERIOD.
        station_id, _, suffix = sensor_code.partition("-")
        pollutant, _, period = suffix.rpartition("-")
        if period != "1g":
            collector.add_note_count("Skipped {} from a sensor that is not hourly.", len(sensor_rows))
            continue
        local_times, values = np.array(sensor_rows).T
        times = _convert_times(local_times, data_key)
        has_time = ~np.isnan(times)
        collector.add_note_count("Skipped {} that cannot be placed around a change of the clocks.", (~has_time).sum())
        variable = parse_variable_name(pollutant) or make_predictor_name(pollutant)
        collector.add_series(
            SensorSeries(station_id, variable, times[has_time], values[has_time], is_period_end=True, period_minutes=60)
        )
    return collector.build_readings()


def _parse_row(row: dict[str, Any]) -> tuple[str, float, float]:
    """Return the sensor code, the local time in seconds since 1970, and the value."""
    local_seconds = datetime.fromisoformat(row["Data"]).replace(tzinfo=UTC).timestamp()
    return row["Kod stanowiska"].strip(), validate_unix_time(local_seconds), parse_optional_number(row["Wartość"])


def _convert_times(local_times: np.ndarray, data_key: str) -> np.ndarray:
    """Return the Unix time of each row of one sensor, or NaN where daylight saving time leaves it undefined."""
    codes, local_seconds = pd.factorize(local_times)
    timestamps = ParsedTimestamps(
        codes=codes,
        date_seconds=local_seconds,
        time_of_day_seconds=np.zeros_like(local_seconds),
        utc_offset_seconds=np.full_like(local_seconds, np.nan),
        period_side="end",
    )
    times, _ = convert_to_utc(
        timestamps, _TIMEZONE_BY_DATA_KEY[data_key], is_period_end=True, series_codes=np.zeros(len(codes), int)
    )
    return times
