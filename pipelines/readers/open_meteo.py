"""Parse Open-Meteo responses in JSON, CSV or workbook format."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...models.core.region import Station
from ...models.core.variables import POLLUTANTS
from ...models.errors import InputError
from ..options import format_option
from . import names, stations, timestamps
from .collect import ReadingsCollector
from .numbers import NumberParser
from .options import ReadOptions
from .sensor_series import SensorSeries
from .sheet import Column, Sheet, is_number
from .sites import format_site_id
from .typed import format_cell
from .wording import format_truncated_list

_MODEL_PREFIXES = (
    "best|cams|ecmwf|era5|cerra|gfs|ncep|icon|dwd|gem|cmc|meteo|ar[op]|ukmo|jma|kma|metno|knmi|dmi|bom|cma|italia"
)
_FIELD_PATTERN = re.compile(rf"(?s)(.*?)(?:_previous_day(\d))?(?:_((?:{_MODEL_PREFIXES})\w*))?")
_FALLBACK_FIELDS = ("rain", "surface_pressure")
"""Used only if the response has no other field for the same variable."""
_PERIOD_END_VARIABLES = ("precipitation", "radiation")
"""Their timestamps mark the end of the hour that they cover."""


class _Field(NamedTuple):
    """A column such as `temperature_2m_previous_day1_icon_d2 (°C)`. `lead_days` is 0 for the latest run."""

    column: Column
    name: str
    unit: str
    variable: str
    lead_days: int
    model: str


def format_missing_run_note() -> str:
    """Return the note that is added when weather values have no model run."""
    option = format_option("run", "TIME")
    return f"The reply names no model run, so it counts as past weather. For a forecast, add {option}."


def read_open_meteo_json(name: str, document: Any, options: ReadOptions, collector: ReadingsCollector) -> bool:
    """Add a JSON response for one or more locations to `collector`. Return False if `document` is not one."""
    if isinstance(document, dict) and document.get("error") is True and "reason" in document:
        raise InputError(f"{name}: is Open-Meteo's refusal, {str(document['reason'])[:200]!r}. Ask again.")
    responses = document if isinstance(document, list) else [document]
    if not responses or not all(isinstance(item, dict) and "utc_offset_seconds" in item for item in responses):
        return False
    for response in responses:
        if "hourly" not in response:
            raise InputError(f"{name}: has no hourly values. Ask Open-Meteo for `hourly` variables.")
        hourly = response["hourly"]
        units = response["hourly_units"]
        rows = [list(map(format_cell, row)) for row in zip(*hourly.values(), strict=True)]
        sheet = Sheet.from_rows(name, name, rows).with_headings([f"{key} ({units[key]})" for key in hourly])
        location = {key: format_cell(response[key]) for key in ("latitude", "longitude", "utc_offset_seconds")}
        _read_location(sheet, location, options, collector)
    return True


def read_open_meteo_sheet(sheet: Sheet, options: ReadOptions, collector: ReadingsCollector) -> bool:
    """Add a CSV or workbook response to `collector`. Return False if `sheet` is not one.

    Such a response is a table of locations, followed by tables of current, hourly and daily values.
    """
    location_header_row = _find_location_header(sheet)
    if location_header_row is None:
        return False
    location_keys = [cell.lower() for cell in sheet.first_rows[location_header_row]]
    if "latitude" not in location_keys:
        return False
    has_location_ids = "location_id" in location_keys
    time_columns = (column for column in sheet.columns if "time" in map(str.lower, column.sample_texts))
    time_column = next(time_columns, sheet.columns[1 if has_location_ids else 0])
    header_rows = np.flatnonzero(time_column.map_to_array(lambda text: text.lower() == "time", bool)).tolist()
    if not header_rows:
        return False
    hourly_table = _extract_hourly_table(sheet, time_column, header_rows)
    for row in range(location_header_row + 1, header_rows[0]):
        location = dict(zip(location_keys, (column.get_text(row) for column in sheet.columns), strict=True))
        if not is_number(location["latitude"]):
            continue
        location_table = hourly_table
        if has_location_ids:
            location_ids = hourly_table.columns[0].map_to_array(str, object)
            location_table = hourly_table.take_rows(location_ids == location["location_id"])
        _read_location(location_table, location, options, collector)
    return True


def _find_location_header(sheet: Sheet) -> int | None:
    for row_index, row in enumerate(sheet.first_rows[:10]):
        if "utcoffsetseconds" in map(names.normalise_name, row):
            return row_index
    return None


def _extract_hourly_table(sheet: Sheet, time_column: Column, header_rows: list[int]) -> Sheet:
    """Return the table with the most times of day, among those that start at `header_rows`."""
    has_time = time_column.map_to_array(lambda text: bool(re.search(r"\d:\d\d|^\d{10}$|^\d{5}[.,]\d", text)), bool)
    row_ranges = zip(header_rows, [*header_rows[1:], len(has_time)], strict=True)
    start, stop = max(row_ranges, key=lambda row_range: has_time[slice(*row_range)].sum())
    if not has_time[start:stop].any():
        raise InputError(f"{sheet.source_name}: has no hourly values. Ask Open-Meteo for `hourly` variables.")
    is_data_row = time_column.map_to_array(lambda text: text[:1].isdigit(), bool)
    rows = start + np.flatnonzero(is_data_row[start:stop])
    return sheet.take_rows(rows).with_headings([column.get_text(start) for column in sheet.columns])


def _read_location(sheet: Sheet, location: dict[str, str], options: ReadOptions, collector: ReadingsCollector) -> None:
    """Add the hourly table of one location, which has `latitude`, `longitude` and `utc_offset_seconds`."""
    if not len(sheet.line_numbers):
        return
    latitude, longitude, utc_offset_seconds = _parse_location(sheet.source_name, location)
    times = _parse_times(sheet, utc_offset_seconds, options)
    fields, skipped_names = _select_fields(sheet)
    number_parser = NumberParser(sheet, (field.column for field in fields), options)
    site_ids = _register_sites(latitude, longitude, (field.model for field in fields), options, collector)
    notes = collector.notes
    notes.append("Taken as an Open-Meteo reply. Rain and radiation are moved to the hour that they cover.")
    for field in fields:
        values = number_parser.parse_column(field.column)
        has_value = ~np.isnan(values)
        if not has_value.any():
            notes.append(f"{field.name} holds no values and was left out.")
            continue
        series = SensorSeries(
            site_ids[field.model],
            field.variable,
            times[has_value],
            values[has_value],
            field.unit,
            is_period_end=field.variable in _PERIOD_END_VARIABLES,
            period_minutes=60,
        )
        if field.lead_days:
            series.run_times = series.times - field.lead_days * timestamps.DAY_SECONDS
        elif options.run:
            series.run_times = np.full(has_value.sum(), options.run.timestamp())
        elif field.variable in POLLUTANTS:
            series.run_times = series.times
            notes.append(
                "Pollutants here are a model's, so each hour counts as a run of its own. "
                f"{format_option('run')} gives the real one."
            )
        else:
            notes.append(format_missing_run_note())
        collector.add_series(series)
    if skipped_names:
        notes.append(f"Skipped, as no measurement that smogcast uses: {format_truncated_list(skipped_names)}.")


def _parse_location(source_name: str, location: dict[str, str]) -> tuple[float, float, float]:
    """Return the latitude, the longitude and the UTC offset in seconds."""
    error = InputError(f"{source_name}: a location lacks its coordinates or UTC offset. Fetch it again.")
    try:
        point = stations.parse_station("", location)
        utc_offset_seconds = float(location["utc_offset_seconds"])
    except KeyError, ValueError:
        raise error from None
    if point.latitude is None or point.longitude is None or not abs(utc_offset_seconds) < timestamps.DAY_SECONDS:
        raise error
    return point.latitude, point.longitude, utc_offset_seconds


def _parse_times(sheet: Sheet, utc_offset_seconds: float, options: ReadOptions) -> np.ndarray:
    """Return each row's Unix time. Open-Meteo uses one offset for the whole response, even across a DST change."""
    column = next(column for column in sheet.columns if names.detect_column_role(column.heading) == "time")
    parsed = timestamps.parse_timestamps(sheet, column, options.date_order)
    offsets = np.where(np.isnan(parsed.utc_offset_seconds), utc_offset_seconds, 0)
    times = (parsed.local_seconds - offsets)[parsed.codes]
    is_invalid = np.isnan(times)
    if is_invalid.any():
        raise sheet.make_cell_error(
            int(is_invalid.argmax()), column, "is not a time from 1971 on. Ask for other dates."
        )
    return times


def _select_fields(sheet: Sheet) -> tuple[list[_Field], list[str]]:
    """Return one field per variable, lead and model, and the names of the columns with unknown variables."""
    fields: dict[tuple[str, int, str], _Field] = {}
    skipped_names = []
    for column in sorted(sheet.columns, key=lambda column: column.heading.lower().startswith(_FALLBACK_FIELDS)):
        name, _, unit = column.heading.removesuffix(")").partition("(")
        name = name.strip()
        match = _FIELD_PATTERN.fullmatch(name.lower())
        assert match is not None  # The pattern matches any text.
        base_name, lead_text, model = match.groups("")
        variable = names.parse_variable_name(base_name)
        if variable:
            if not unit:
                raise InputError(
                    f"{sheet.source_name}: the heading {column.heading[:60]!r} lacks its unit. Fetch it again."
                )
            lead_days = int(lead_text or 0)
            fields.setdefault((variable, lead_days, model), _Field(column, name, unit, variable, lead_days, model))
        elif name and not names.detect_column_role(name):
            skipped_names.append(name)
    return list(fields.values()), skipped_names


def _register_sites(
    latitude: float, longitude: float, models: Iterable[str], options: ReadOptions, collector: ReadingsCollector
) -> dict[str, str]:
    """Add a site for each of `models` at one location to `collector`, and return the site ids by model."""
    base_id = options.station or format_site_id(latitude, longitude)
    if base_id in collector.stations:  # Two locations in one grid cell have the same coordinates.
        base_id += f"-{len(collector.stations) + 1}"
    site_ids: dict[str, str] = {}
    for model in dict.fromkeys(models):
        if not site_ids:
            site_ids[model] = base_id
        else:
            site_ids[model] = f"{base_id}-{model}"
            collector.notes.append(f"The model {model} has a site of its own, {site_ids[model]}.")
    for site_id in site_ids.values() or [base_id]:
        collector.stations[site_id] = Station(site_id, "", latitude, longitude)
    return site_ids
