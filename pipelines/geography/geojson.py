"""Reading districts, zones and annual means from a GeoJSON file."""

import codecs
import re
from collections import defaultdict
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...models.core.variables import POLLUTANTS
from ...models.errors import InputError
from ..settings.geography import MAX_ANNUAL_MEAN, MAX_NAME_LENGTH, MapSettings
from ..text import sanitise_line

MAX_FILE_BYTES = 20_000_000
MAX_FEATURE_COUNT = 50_000
MAX_NAMED_AREA_COUNT = 1000
MAX_POPULATION = 2e9
MAX_LISTED_PROPERTIES = 12
LONGITUDE_LATITUDE_SYSTEMS = re.compile(r"(CRS84|\b4326|\b4258|\b4269)$", re.IGNORECASE)
"""WGS 84, and ETRS89 and NAD83, which are within 2 m of it."""
CONVERSION_ADVICE = "Export it as GeoJSON in WGS 84 (EPSG:4326)."


@dataclass(frozen=True)
class Area:
    """A polygon in degrees of longitude and latitude. One without a `name` only supplies `annual_means`, in µg/m³."""

    name: str
    shape: BaseGeometry
    population: float | None
    annual_means: dict[str, float]


class _Geometry(msgspec.Struct):
    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometries: list[_Geometry] = []


class _Feature(msgspec.Struct):
    geometry: _Geometry | None = None
    properties: dict[str, Any] | None = None


class _Document(_Feature):
    type: str = ""
    features: list[_Feature] = []
    crs: dict[str, Any] | None = None


type _Ring = list[list[float]]


def read_areas(path: Path, settings: MapSettings) -> list[Area]:
    """Return the file's polygons. Features that share a name become one area.

    Raises:
        InputError: The file is missing, too large, or not GeoJSON polygons in longitude and latitude.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        return _parse_areas(content, settings)
    except OSError as error:
        raise InputError(f"{path.name} (`map.boundaries`) cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path.name} (`map.boundaries`): {error}") from None


def _parse_areas(content: bytes, settings: MapSettings) -> list[Area]:
    features = _decode_features(content)
    areas = []
    for number, feature in enumerate(features, 1):
        properties = {key.casefold(): value for key, value in (feature.properties or {}).items()}
        name = _parse_name(properties.get(settings.name_property.casefold()))
        try:
            if area := _parse_area(name, feature.geometry, properties, settings):
                areas.append(area)
        except InputError as error:
            raise InputError(f"feature {number}{f' ({name})' if name else ''} {error}") from None
    if not areas:
        raise InputError("it has no Polygon or MultiPolygon. Points belong under [places] in the settings.")
    if not any(area.name or area.annual_means for area in areas):
        keys = sanitise_line(", ".join(list(features[0].properties or ())[:MAX_LISTED_PROPERTIES]))[:300]
        raise InputError(
            f"no polygon has the property {settings.name_property!r}. "
            f"Set `map.name_property` to the one that names them. The first feature has: {keys or 'none'}."
        )
    return _merge_namesakes(areas)


def _decode_features(content: bytes) -> list[_Feature]:
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Simplify its polygons.")
    if content.startswith((b"PK", b"SQLite", b"\0\0\x27\x0a")):
        raise InputError(f"it is a ZIP archive, a GeoPackage or a shapefile. {CONVERSION_ADVICE}")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        document = msgspec.json.decode(content.decode("utf-16" if is_utf16 else "utf-8-sig"), type=_Document)
    except UnicodeDecodeError:
        raise InputError("it is not in UTF-8. Save it in that encoding.") from None
    except RecursionError:
        raise InputError("its JSON is nested too deeply.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"it is not GeoJSON: {error}.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"it is not complete, valid JSON: {error}.") from None

    if document.type not in ("FeatureCollection", "Feature"):
        raise InputError(f"its type is {document.type[:40]!r}, not 'FeatureCollection'. {CONVERSION_ADVICE}")
    system = (document.crs or {}).get("properties")
    system_name = str(system.get("name", "")) if isinstance(system, dict) else ""
    if system_name and not LONGITUDE_LATITUDE_SYSTEMS.search(system_name):
        raise InputError(f"its coordinates are in {system_name[:60]!r}. {CONVERSION_ADVICE}")
    if len(document.features) > MAX_FEATURE_COUNT:
        raise InputError(f"it has {len(document.features):,} features, and the limit is {MAX_FEATURE_COUNT:,}.")
    return document.features if document.type == "FeatureCollection" else [document]


def _parse_name(value: object) -> str:
    return sanitise_line(str(value)).strip()[:MAX_NAME_LENGTH] if isinstance(value, str | int | float) else ""


def _parse_area(
    name: str, geometry: _Geometry | None, properties: dict[str, Any], settings: MapSettings
) -> Area | None:
    """Return None for a feature without polygons."""
    if geometry is None:
        return None
    polygons = [polygon for part in (geometry, *geometry.geometries) for polygon in _parse_polygons(part)]
    if not polygons:
        return None
    # Real boundaries often touch or cross themselves slightly.
    shape = shapely.make_valid(shapely.MultiPolygon(polygons), method="structure", keep_collapsed=False)
    if shape.is_empty:
        raise InputError("encloses no area.")
    annual_means = {
        pollutant: mean
        for pollutant in POLLUTANTS
        if (mean := _parse_quantity(properties, f"annual_{pollutant}", MAX_ANNUAL_MEAN))
    }
    return Area(name, shape, _parse_quantity(properties, settings.population_property, MAX_POPULATION), annual_means)


def _parse_polygons(geometry: _Geometry) -> list[shapely.Polygon]:
    try:
        if geometry.type == "Polygon":
            polygons = [msgspec.json.decode(geometry.coordinates, type=list[_Ring])]
        elif geometry.type == "MultiPolygon":
            polygons = msgspec.json.decode(geometry.coordinates, type=list[list[_Ring]])
        else:
            return []
    except msgspec.ValidationError as error:
        raise InputError(f"has coordinates that are not those of a {geometry.type}: {error}.") from None
    return [
        shapely.Polygon(_parse_ring(rings[0]), [_parse_ring(ring) for ring in rings[1:]]) for rings in polygons if rings
    ]


def _parse_ring(ring: _Ring) -> np.ndarray:
    if len(ring) < 3 or min(map(len, ring)) < 2:
        raise InputError("has a ring without three positions of longitude and latitude.")
    coordinates = np.array([position[:2] for position in ring])
    is_outside = (np.abs(coordinates) > [180.001, 90]).any(axis=1)
    if is_outside.any():
        x, y = coordinates[is_outside.argmax()]
        raise InputError(f"has the position {x:.10g}, {y:.10g}, which is not longitude, latitude. {CONVERSION_ADVICE}")
    return coordinates


def _parse_quantity(properties: dict[str, Any], key: str, max_value: float) -> float | None:
    """Return None for a missing value. Statistical offices write one as a negative number."""
    value = properties.get(key.casefold())
    if value is None or value == "":
        return None
    try:
        number = float(str(value))
    except ValueError:
        number = float("nan")
    if not isfinite(number) or number > max_value:
        raise InputError(f"has {key} = {str(value)[:40]!r}, which is not a plain number up to {max_value:,.0f}.")
    return number if number >= 0 else None


def _merge_namesakes(areas: list[Area]) -> list[Area]:
    """Return one area for each name, followed by each feature's annual means as an unnamed area."""
    parts_by_name = defaultdict(list)
    for area in areas:
        if area.name:
            parts_by_name[area.name].append(area)
    if len(parts_by_name) > MAX_NAMED_AREA_COUNT:
        raise InputError(f"it names {len(parts_by_name):,} areas, and the limit is {MAX_NAMED_AREA_COUNT:,}.")
    merged = []
    for name, parts in parts_by_name.items():
        populations = [part.population for part in parts if part.population is not None]
        shape = parts[0].shape if len(parts) == 1 else shapely.union_all([part.shape for part in parts])
        merged.append(Area(name, shape, sum(populations) if populations else None, {}))
    return merged + [Area("", area.shape, None, area.annual_means) for area in areas if area.annual_means]
