"""Detect agencies' table formats by their content, and supply the options that each format implies."""

import re
from collections.abc import Callable
from copy import replace
from typing import Any

from ...models.core.variables import POLLUTANTS
from ...models.errors import InputError
from . import names
from .header import apply_detected_header
from .layout import build_role_resolver
from .option_matching import record_names
from .options import ReadOptions
from .questions import set_preview
from .sheet import TIME_ROLES, Column, Sheet, is_date
from .table import SourceTable
from .typed import format_cell

_ColumnsByName = dict[str, Column]
"""A sheet's columns by normalised heading."""

AIRNOW_ROW_PATTERN = re.compile(
    rb"\W{0,5}\d\d?/\d\d?/\d{2,4}\W{1,4}\d\d?:00(:00)?\W{1,4}\w{8,12}\W[^\n]{1,80}?\W-?\d\d?\W{1,4}[A-Z]"
)
"""Matches a line of HourlyData with any separator: the date, time, site id, site name, UTC offset and parameter."""
_AIRNOW_CELLS_PATTERN = re.compile(
    r"(?i)\d\d?:00(:00)?( [AP]M)?\t\w{8,12}\t[^\t]*\t-?\d\d?(\.\d+)?\t[A-Z][^\t]*\t[^\t]+\t[^\t]*\t"
)
"""Matches the cells of such a line that follow its date, joined by tabs."""
_OPEN_METEO_HEADING_PATTERN = re.compile(r"(temperature|relativehumidity|dewpoint)2m|wind(speed|direction)10m")
_PREVIEW_ROW_COUNT = 5
_MLFORECAST_HEADINGS = {"unique_id": "station", "ds": "time"}
_AIRNOW_HEADINGS = ("date", "time", "station", "name", "utc offset", "parameter", "unit", "value", "id")
_UBA_HEADINGS = ("Station code", "Date", "PM10 running mean", "O3 µg/m³", "NO2 µg/m³", "PM2.5 running mean", "Index")
_EEA_POLLUTANTS = {"1": "so2", "5": "pm10", "7": "o3", "8": "no2", "9": "nox", "10": "co", "38": "no", "6001": "pm25"}
_AQS_PARAMETERS = {
    "81102": "pm10",
    "88101": "pm25",
    "42602": "no2",
    "44201": "o3",
    "42601": "no",
    "42603": "nox",
    "42401": "so2",
    "42101": "co",
    "62101": "temperature",
    "62201": "humidity",
    "64101": "pressure",
    "61103": "wind_speed",
    "61104": "wind_direction",
}


def detect_table_format(sheet: Sheet, options: ReadOptions) -> SourceTable:
    """Return the table in `sheet`, with its agency format if it has one. The header may still be among the rows."""
    if not any(column.heading for column in sheet.columns):
        if _is_headerless_uba(sheet):
            format_name = "a UBA export without its header, so in UBA's usual order PM10, O3, NO2, PM2.5"
            sheet = sheet.with_headings(_UBA_HEADINGS)
            return _build_table(format_name, sheet, options, clock="Europe/Berlin", stamp="end")
        if airnow_table := _detect_airnow(sheet, options):
            return airnow_table
        sheet = apply_detected_header(sheet, build_role_resolver(options))
    headings = [column.heading for column in sheet.columns]
    record_names("column", headings)
    set_preview([headings, *sheet.take_rows(slice(_PREVIEW_ROW_COUNT)).first_rows])
    columns = {names.normalise_name(column.heading): column for column in sheet.columns}
    for detect_format in _FORMAT_DETECTORS:
        if table := detect_format(sheet, columns, options):
            return table
    sheet = sheet.with_headings(_translate_mlforecast_headings(headings, options))
    period_end_variables = ("precipitation", "radiation") if _has_open_meteo_headings(headings) else ()
    return SourceTable(sheet, options, period_end_variables=period_end_variables)


def _has_open_meteo_headings(headings: list[str]) -> bool:
    """Return whether a table is Open-Meteo's without its location, as its Python client and spreadsheets leave it."""
    if any(names.detect_column_role(heading) in ("station", "name", "end") for heading in headings):
        return False
    if any(names.parse_variable_name(heading) in POLLUTANTS for heading in headings):
        return False
    field_names = (names.normalise_name(names.split_unit(heading)[0]) for heading in headings)
    return any(map(_OPEN_METEO_HEADING_PATTERN.fullmatch, field_names))


def _translate_mlforecast_headings(headings: list[str], options: ReadOptions) -> list[str]:
    """Replace `unique_id`, `ds` and `y`, unless `options.column` maps them or the replacement already exists."""
    resolve_role = build_role_resolver(options)
    replacements = dict(_MLFORECAST_HEADINGS)
    has_pollutant = any(names.parse_variable_name(heading) in POLLUTANTS for heading in headings)
    if "ds" in headings and not has_pollutant:  # In any other table, `y` is a coordinate.
        replacements["y"] = "value"
    translated_headings = []
    for heading in headings:
        is_mapped = resolve_role(heading) != names.detect_column_role(heading)
        replacement = replacements.get(heading, heading)
        translated_headings.append(heading if is_mapped or replacement in headings else replacement)
    return translated_headings


def _detect_airnow(sheet: Sheet, options: ReadOptions) -> SourceTable | None:
    """Return the table of an AirNow HourlyData file, which has no header and writes dates as MM/DD/YY."""
    rows = sheet.first_rows
    data_start = next((index for index, row in enumerate(rows) if is_date(row[0]) and any(row[1:])), None)
    if data_start is None or not _AIRNOW_CELLS_PATTERN.match("\t".join(rows[data_start][1:9])):
        return None
    if any(row[1] and names.detect_column_role(row[0]) in TIME_ROLES for row in rows[:data_start]):
        return None
    sheet = replace(sheet, columns=sheet.columns[: len(_AIRNOW_HEADINGS)])
    sheet = sheet.take_rows(slice(data_start, None)).with_headings(_AIRNOW_HEADINGS)
    dates, _, station_ids, *_ = sheet.columns
    sheet.columns[0] = dates.map_texts("date", lambda text: re.sub(r"(\d\d)/(\d\d)/(\d\d)$", r"20\3-\1-\2", text))
    # The padding restores a leading zero that a spreadsheet has dropped.
    sheet.columns[2] = station_ids.map_texts("station", lambda text: text.zfill(9) if text.isdecimal() else text)
    return _build_table("AirNow HourlyData", sheet, options, default_date_order="mdy", clock="UTC", stamp="start")


def parse_aqs_response(name: str, document: Any) -> Sheet | None:
    """Return a JSON response of the EPA AQS API as a sheet, or None if `document` is not one."""
    if not isinstance(document, dict) or not {"Header", "Data"} <= document.keys():
        return None
    records = document["Data"]
    if not records:
        raise InputError(f"{name}: this AQS reply holds no rows. Ask for another place or period.")
    headings = list(records[0])
    rows = [[format_cell(record.get(heading)) for heading in headings] for record in records]
    return Sheet.from_rows(name, name, rows).with_headings(headings)


def _build_table(
    format_name: str, sheet: Sheet, options: ReadOptions, default_date_order: str | None = "dmy", **overrides: Any
) -> SourceTable:
    """Return a table whose format replaces the fields of `options` that are given in `overrides`."""
    if "unit" in overrides:  # The user's unit for a single variable still applies where the file gives none.
        overrides["unit"] = [*overrides["unit"], *(unit for unit in options.unit if "=" in unit)]
    return SourceTable(sheet, options.model_copy(update=overrides), format_name, default_date_order)


def _select_columns(sheet: Sheet, **columns: Column | None) -> Sheet:
    """Return `sheet` with only `columns`, each under its keyword as the heading. None is omitted."""
    return replace(sheet, columns=[replace(column, heading=heading) for heading, column in columns.items() if column])


def _is_headerless_uba(sheet: Sheet) -> bool:
    first_row = next(filter(any, sheet.first_rows), [])
    if len(first_row) != len(_UBA_HEADINGS):
        return False
    return bool(re.fullmatch(r"DE[A-Z]{2}\d{3} \d.* \d\d:00", " ".join(first_row[:2])))


def _detect_uk_air(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    companions = [column for column in sheet.columns if names.normalise_name(column.heading) in ("status", "unit")]
    has_uk_air_unit = any(re.search(r"\b[mu]gm-3", text) for column in companions for text in column.sample_texts)
    has_title = any("gmthourending" in names.normalise_name(cell) for row in sheet.title_rows for cell in row[:3])
    if not has_title and not (has_uk_air_unit and {"date", "time", "status"} <= columns.keys()):
        return None
    overrides: dict[str, Any] = {"clock": "UTC", "stamp": "end", "valid": ["V", "P", "P*", "N", "R"], "unit": ["ug/m3"]}
    row_above_header = sheet.title_rows[sheet.header_row_index - 1] if sheet.header_row_index else [""]
    if not companions and "time" not in columns:
        overrides |= _parse_uk_air_title(sheet.source_name, " ".join(filter(None, row_above_header)), options)
    elif has_title and not any(row_above_header[:2]):
        row_above_header[0] = "Site name"  # The row holds site names, and the layout detection needs its label.
    elif site_code := re.search(r"(?:^|_)([A-Z][A-Z0-9]{1,3})_\d{4}", sheet.stem):
        overrides["station"] = options.station or site_code[1]
    combined_columns = [] if "unit" in columns else companions
    return _build_table("a UK-AIR download", _split_status_columns(sheet, combined_columns), options, **overrides)


def _parse_uk_air_title(source_name: str, text: str, options: ReadOptions) -> dict[str, Any]:
    """Return the options in the title of a one-pollutant table, such as `Leeds Centre Nitrogen dioxide ugm-3`."""
    title, unit = names.split_unit(text)
    words = title.split()
    for split_index in range(1, len(words)):
        station = " ".join(words[:split_index])
        variable = " ".join(words[split_index:])
        if not names.parse_variable_name(variable):
            continue
        if re.search(r"(?i)volatile$| in$", station):
            raise InputError(f"{source_name}: {title!r} is only a part of {variable}. Download the whole.")
        return {"station": station, "variable": variable, "unit": [unit] if unit else options.unit}
    return {}


def _split_status_columns(sheet: Sheet, combined_columns: list[Column]) -> Sheet:
    """Split each of `combined_columns`, in which UK-AIR's Data Selector writes a status and a unit in one cell."""
    columns: list[Column] = []
    for column in sheet.columns:
        if column in combined_columns:
            columns.append(column.map_texts("status", lambda text: text.partition(" ")[0]))
            columns.append(column.map_texts("unit", lambda text: text.partition(" ")[2]))
        else:
            columns.append(column)
    is_split = [column in combined_columns for column in sheet.columns]
    title_rows = []
    for row in sheet.title_rows:
        cells: list[str] = []
        for cell, is_split_column in zip(row, is_split, strict=False):
            cells += [cell, ""] if is_split_column else [cell]
        title_rows.append(cells)
    return replace(sheet, columns=columns, title_rows=title_rows)


def _detect_eea(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    if not {"samplingpoint", "pollutant", "start", "end", "value", "unit", "validity"} <= columns.keys():
        return None
    sampling_points = columns["samplingpoint"]

    def parse_station_id(sampling_point: str) -> str:
        if options.station and len(sampling_points.distinct_texts) == 1:
            return options.station
        country = re.escape(sampling_point[:2])
        match = re.search(rf"[-_.]({country}(\d{{4}}[A-Z]|[A-Z]{{2}}\d{{3}}|\d{{5}}))(?=[-_.]|$)", sampling_point)
        return match[1] if match else sampling_point

    sheet = _select_columns(
        sheet,
        station=sampling_points.map_texts("", parse_station_id),
        sensor=sampling_points,
        variable=columns["pollutant"].map_texts("", lambda code: _EEA_POLLUTANTS.get(code, f"pollutant {code}")),
        **{heading: columns[heading] for heading in ("start", "end", "value", "unit", "validity")},
    )
    timezone = options.clock or _get_eea_timezone(sampling_points, columns.get("verification"))
    return _build_table("an EEA download", sheet, options, default_date_order=None, clock=timezone, valid=[])


def _get_eea_timezone(sampling_points: Column, verification: Column | None) -> str:
    """Return UTC+1, except for the two data sets known to use another timezone. Verification 1 is verified data."""
    countries = {sampling_point[:2] for sampling_point in sampling_points.distinct_texts}
    codes = set(verification.distinct_texts) if verification else set()
    if countries == {"IT"} and codes and codes <= {"2", "3"}:
        return "Europe/Rome"
    if countries == {"IE"} and codes == {"1"}:
        return "UTC"
    return "UTC+1"


def _detect_gios(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    row_labels = {names.normalise_name(next(filter(None, row), "")) for row in sheet.title_rows}
    if not {"kodstacji", "wskaznik"} <= row_labels:
        return None
    return _build_table("a GIOŚ workbook", sheet, options, clock="UTC+1", stamp="end", unit=["co=mg/m3", "ug/m3"])


def _detect_uba(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    is_wide = any(re.search("onehouraverage|hourlyfloating|einstundenmittelwert|gleitend", name) for name in columns)
    is_long = {"uhrzeit", "messwert"} <= columns.keys()
    if columns.keys() & {"stationcode", "stationscode"} and (is_wide or is_long):
        return _build_table("a UBA export", sheet, options, clock="Europe/Berlin", stamp="end")
    return None


def _detect_aqs(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    state = columns.get("statecode")
    county = columns.get("countycode")
    site = columns.get("sitenum") or columns.get("sitenumber")
    required_names = {"parametercode", "dategmt", "timegmt", "samplemeasurement", "unitsofmeasure"}
    if not (state and county and site and required_names <= columns.keys()):
        return None
    sheet = _select_columns(
        sheet,
        # The padding restores leading zeros that a spreadsheet has dropped.
        station=Column.combine_columns("", [state, county, site], "{:0>2}-{:0>3}-{:0>4}".format),
        sensor=columns.get("poc"),
        variable=columns["parametercode"].map_texts("", lambda code: _AQS_PARAMETERS.get(code, f"parameter {code}")),
        date=columns["dategmt"],
        time=columns["timegmt"],
        value=columns["samplemeasurement"],
        unit=columns["unitsofmeasure"],
        duration=columns.get("sampleduration"),
        latitude=columns.get("latitude"),
        longitude=columns.get("longitude"),
    )
    return _build_table("EPA AQS data", sheet, options, default_date_order="mdy", clock="UTC", stamp="start")


def _detect_openaq(sheet: Sheet, columns: _ColumnsByName, options: ReadOptions) -> SourceTable | None:
    has_sensor_id = "sensorsid" in columns or "sensorid" in columns
    if has_sensor_id and {"locationid", "datetime", "parameter", "value"} <= columns.keys():
        return _build_table("an OpenAQ archive file", sheet, options, default_date_order=None, stamp="end")
    return None


_FORMAT_DETECTORS: tuple[Callable[[Sheet, _ColumnsByName, ReadOptions], SourceTable | None], ...] = (
    _detect_uk_air,
    _detect_eea,
    _detect_gios,
    _detect_uba,
    _detect_aqs,
    _detect_openaq,
)
