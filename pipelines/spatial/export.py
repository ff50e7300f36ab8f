"""The forecast between the stations as files for a GIS: GeoJSON, and NetCDF with the CF conventions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ...models.core.variables import describe_variable
from ...models.errors import UnavailableError
from ...models.hours import iso
from ...state.timezones import get_hour_shift
from .frame import list_grid_points
from .grid import ForecastGrid
from .outlook import BACKGROUND_NOTE, SpatialOutlook
from .rows import build_place_rows, list_locations

if TYPE_CHECKING:
    import xarray as xr

CF_STANDARD_NAMES = {
    "pm10": "mass_concentration_of_pm10_ambient_aerosol_particles_in_air",
    "pm25": "mass_concentration_of_pm2p5_ambient_aerosol_particles_in_air",
    "no2": "mass_concentration_of_nitrogen_dioxide_in_air",
    "no": "mass_concentration_of_nitrogen_monoxide_in_air",
    "o3": "mass_concentration_of_ozone_in_air",
    "so2": "mass_concentration_of_sulfur_dioxide_in_air",
    "co": "mass_concentration_of_carbon_monoxide_in_air",
}
CF_CELL_METHODS = {
    "day": "time: mean",
    "hour": "time: maximum (interval: 1 hour)",
    "8h": "time: maximum (interval: 1 hour comment: of running 8-hour means)",
}


class _GridVariable(NamedTuple):
    """`values[day, point]`, NaN where unknown, and their CF `attributes`."""

    name: str
    values: np.ndarray
    attributes: dict[str, str]


def _iter_grid_variables(grid: ForecastGrid) -> Iterator[_GridVariable]:
    spatial = grid.spatial
    unknown = np.full((len(spatial.dates), np.prod(grid.shape)), np.nan)
    for name, pollutant in spatial.pollutants.items():
        estimates = grid.estimate(pollutant)
        statistic = pollutant.legal_statistic
        description = f"background {describe_variable(name).label}, {STATISTIC_LABELS[pollutant.period]}"
        attributes = {"long_name": description, "units": "ug m-3", "cell_methods": CF_CELL_METHODS[pollutant.period]}
        standard_name = {"standard_name": CF_STANDARD_NAMES[name]} if name in CF_STANDARD_NAMES else {}
        yield _GridVariable(
            name, estimates.compute_mean(statistic) if estimates else unknown, attributes | standard_name
        )
        bounds = estimates.compute_range(statistic) if estimates else (unknown, unknown)
        for percent, values in zip((10, 90), bounds, strict=True):
            long_name = f"{description}, {percent}th percentile"
            yield _GridVariable(f"{name}_q{percent}", values, attributes | {"long_name": long_name})
        for rule, statistic in pollutant.rules.items():
            values = unknown
            if estimates and statistic in pollutant.interpolators:
                is_in_force = np.array([rule.is_in_force(day) for day in spatial.dates])
                values = np.where(is_in_force[:, None], estimates.compute_probability(rule, statistic), np.nan)
            long_name = f"probability of {rule.threshold_record.label}".replace("µg/m³", "ug m-3")
            yield _GridVariable(_get_probability_name(rule.id), values, {"long_name": long_name, "units": "1"})


def _get_probability_name(rule_id: str) -> str:
    return "chance_" + re.sub(r"\W", "_", rule_id)


def build_dataset(spatial: SpatialOutlook) -> xr.Dataset:
    """Return the grid on the dimensions `time`, `lat` and `lon`. A time is the start of a legal day, in UTC."""
    import xarray as xr

    grid = ForecastGrid.from_outlook(spatial)
    summary = spatial.newest_summary
    hour_shift = get_hour_shift(summary.region.timezone)
    times = (summary.day_start_hours.astype(np.int64) * 3600 + hour_shift).astype("datetime64[s]")
    variables: dict[str, Any] = {
        name: (
            ("time", "lat", "lon"),
            values.reshape(-1, *grid.shape).astype("f4"),
            attributes | {"grid_mapping": "crs"},
        )
        for name, values, attributes in _iter_grid_variables(grid)
    }
    variables["time_bounds"] = (("time", "bounds"), np.column_stack([times, times + np.timedelta64(1, "D")]))
    ellipsoid = {"semi_major_axis": 6378137.0, "inverse_flattening": 298.257223563}
    variables["crs"] = ((), np.int32(0), {"grid_mapping_name": "latitude_longitude", **ellipsoid})
    issue_time = np.datetime64(summary.issue_hour * 3600 + hour_shift, "s")
    coordinates = {
        "time": ("time", times, {"standard_name": "time", "axis": "T", "bounds": "time_bounds"}),
        "lat": ("lat", grid.latitudes, {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"}),
        "lon": ("lon", grid.longitudes, {"standard_name": "longitude", "units": "degrees_east", "axis": "X"}),
        "forecast_reference_time": ((), issue_time, {"standard_name": "forecast_reference_time"}),
    }
    attributes = {
        "Conventions": "CF-1.8",
        "title": "Model guidance on background air quality",
        "source": f"smogcast {version('smogcast')}",
        "history": f"Issued {iso(summary.issue_hour)}",
        "comment": " ".join([*spatial.outlook.warnings(), *spatial.list_notes()]),
        "stale": str(spatial.is_stale).lower(),
    }
    return xr.Dataset(variables, coordinates, attributes)


def encode_netcdf(spatial: SpatialOutlook) -> bytes:
    """Return `build_dataset` in the classic format, which needs no optional library."""
    dataset = build_dataset(spatial)
    time_encoding = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "standard", "dtype": "float64"}
    encoding: dict[str, dict[str, Any]] = {name: {"_FillValue": None} for name in ("lat", "lon")}
    encoding |= {
        name: time_encoding | {"_FillValue": None} for name in ("time", "time_bounds", "forecast_reference_time")
    }
    return bytes(dataset.to_netcdf(engine="scipy", encoding=encoding))


def encode_geojson(spatial: SpatialOutlook, day: int) -> bytes:
    """Return the known cells, the areas, the places and the stations on `day`, where 0 is today.

    Raises:
        UnavailableError: The newest issue does not cover `day`, or no station has a position.
    """
    day_index = spatial.get_day_index(day)
    if day_index is None:
        raise UnavailableError("The newest forecast does not cover that day.")
    shared = {
        "issued": iso(spatial.newest_summary.issue_hour),
        "date": spatial.dates[day_index].isoformat(),
        "stale": spatial.is_stale,
    }
    features = [
        {"type": "Feature", "geometry": geometry, "properties": shared | properties}
        for geometry, properties in (
            *_iter_cells(ForecastGrid.from_outlook(spatial), day_index),
            *_iter_locations(spatial, day),
            *_iter_stations(spatial, day),
        )
    ]
    return msgspec.json.encode({"type": "FeatureCollection", "description": BACKGROUND_NOTE, "features": features})


type _Feature = tuple[dict[str, Any], dict[str, Any]]


def _iter_cells(grid: ForecastGrid, day_index: int) -> Iterator[_Feature]:
    variables = list(_iter_grid_variables(grid))
    names = [variable.name for variable in variables]
    columns = [
        item.values[day_index].astype(float).round(3 if item.attributes["units"] == "1" else 1) for item in variables
    ]
    table = np.column_stack(columns)
    is_known = np.isfinite(table).any(axis=1)
    half_size = np.array([grid.longitudes[1] - grid.longitudes[0], grid.latitudes[1] - grid.latitudes[0]]) / 2
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) * half_size
    centres = list_grid_points(grid.latitudes, grid.longitudes)[is_known, None, ::-1]
    # The encoder writes NaN as null.
    for ring, values in zip((centres + corners).round(5).tolist(), table[is_known].tolist(), strict=True):
        yield {"type": "Polygon", "coordinates": [ring]}, {"kind": "cell", **dict(zip(names, values, strict=True))}


def _iter_locations(spatial: SpatialOutlook, day: int) -> Iterator[_Feature]:
    locations = list_locations(spatial)
    properties: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for row in build_place_rows(spatial, locations, [day]):
        rules = spatial.pollutants[row["pollutant"]].rules
        chances = {_get_probability_name(rule.id): row[f"chance_{rule.id}"] for rule in rules}
        properties[row["name"], row["kind"]] |= _select_values(row) | chances
    for location in locations:
        geometry = _create_point(location.latitude, location.longitude)
        if location.is_area and spatial.boundaries:
            geometry = spatial.boundaries.to_geojson_geometry(location.name)
        yield geometry, {"kind": location.kind, "name": location.name, **properties[location.name, location.kind]}


def _iter_stations(spatial: SpatialOutlook, day: int) -> Iterator[_Feature]:
    properties: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in spatial.outlook.daily_rows(day):
        properties[row["station"]] |= _select_values(dict(row)) | {"stale": row["stale"]}
    for station in spatial.stations:
        description = {
            "kind": "station",
            "name": station.name or station.id,
            "station": station.id,
            "type": station.type,
        }
        yield _create_point(station.latitude, station.longitude), description | properties[station.id]


def _select_values(row: dict[str, Any]) -> dict[str, Any]:
    name = row["pollutant"]
    columns = {"": "value", "_q10": "value_q10", "_q90": "value_q90", "_outcome": "outcome"}
    return {name + suffix: row[column] for suffix, column in columns.items()}


def _create_point(latitude: float | None, longitude: float | None) -> dict[str, Any]:
    return {"type": "Point", "coordinates": [longitude, latitude]}
