"""Extract station ids and details from a table."""

import math
import re

import numpy as np

from ...models.core.region import Station
from ...models.errors import InputError
from .names import parse_station_type
from .numbers import MISSING_VALUE_TEXTS
from .sheet import Column, Sheet, group_rows
from .timing import ColumnsByRole

_DETAIL_ROLES = ("name", "latitude", "longitude", "position", "type", "zone")
_MAX_DEGREES = {"latitude": 90, "longitude": 180}


def find_station_id_column(roles: ColumnsByRole) -> Column | None:
    """Return the column that identifies stations, preferring a code to a name.

    Further station columns become `roles["name"]`, unless that exists.
    """
    columns = sorted(roles.get("station", []), key=lambda column: not re.search("(?i)id$|code", column.heading))
    if len(columns) > 1:
        roles.setdefault("name", columns[1:])
    return next(iter(columns + roles.get("name", [])), None)


def unescape_station_id(text: str) -> str:
    """Remove the leading apostrophe that keeps a spreadsheet from evaluating `text` as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def parse_station(station_id: str, details: dict[str, str]) -> Station:
    """Return a station from its `details` by role. Raise `ValueError` if a coordinate is not in decimal degrees."""
    latitude_text = details.get("latitude", "")
    longitude_text = details.get("longitude", "")
    if "position" in details:
        latitude_text, _, longitude_text = details["position"].strip("()").partition(",")
    return Station(
        id=station_id,
        name=unescape_station_id(details.get("name", "")),
        latitude=_parse_degrees(latitude_text, "latitude"),
        longitude=_parse_degrees(longitude_text, "longitude"),
        type=parse_station_type(details.get("type", "")),
        zone=details.get("zone", ""),
    )


def extract_stations(
    sheet: Sheet, roles: ColumnsByRole, station_id_column: Column | None, default_station_id: str
) -> list[Station]:
    """Return each station that has details in its first row.

    Raises:
        InputError: A coordinate is invalid.
    """
    detail_columns = {role: roles[role][0] for role in _DETAIL_ROLES if role in roles}
    if not detail_columns:
        return []
    _, first_rows = group_rows([station_id_column] if station_id_column else [], len(sheet.line_numbers))
    texts_by_role = {
        role: column.take_rows(first_rows).map_to_array(str, object) for role, column in detail_columns.items()
    }
    if station_id_column:
        station_ids = station_id_column.take_rows(first_rows).map_to_array(unescape_station_id, object)
    else:
        station_ids = np.full(len(first_rows), default_station_id, object)
    stations = []
    for index, station_id in enumerate(station_ids):
        details = {role: texts[index] for role, texts in texts_by_role.items()}
        if not station_id or not any(details.values()):
            continue
        try:
            stations.append(parse_station(station_id, details))
        except ValueError as error:
            raise InputError(f"{sheet.source_name}, line {sheet.line_numbers[first_rows[index]]}: {error}") from None
    return stations


def _parse_degrees(text: str, axis: str) -> float | None:
    if text.lower() in MISSING_VALUE_TEXTS:
        return None
    number = text.replace(",", ".").strip(" °")
    degrees = float(number) if re.fullmatch(r"(?i)[-+]?\d+(\.\d*)?(e[-+]?\d+)?", number) else math.inf
    if abs(degrees) > _MAX_DEGREES[axis]:
        raise ValueError(f"{text[:40]!r} is no {axis}. Give decimal degrees.")
    return degrees
