"""Decode NetCDF on a latitude-longitude grid, as the Climate Data Store and cfgrib write it."""

import warnings
from collections.abc import Iterator, Sequence

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import NetCDF4DataStore

from ....models.core.region import Station
from ....models.errors import InputError
from ....models.hours import to_hour
from ..options import ReadOptions
from .fields import ACCUMULATED_VARIABLES, VARIABLE_BY_FIELD_NAME, VARIABLE_BY_PRESSURE_LEVEL, require_unit_conversion
from .steps import ModelStep

# Applies to an axis, and to one variable at one site. A header can declare more values than the file contains.
MAX_VALUE_COUNT = 500_000
_AXIS_ALIASES = {"lat": "latitude", "lon": "longitude"}
_PRESSURE_AXES = ("pressure_level", "isobaricInhPa", "level")
"""The names of the vertical axis in hPa: the Climate Data Store's, cfgrib's, and the former Data Store's."""


def decode_steps(
    data: bytes, sites: Sequence[Station], options: ReadOptions, skipped_fields: set[str]
) -> list[ModelStep]:
    """Return each field's values at each site, and add the names of unused fields to `skipped_fields`."""
    try:
        with netCDF4.Dataset("grid", memory=data) as file, warnings.catch_warnings(action="ignore"):
            if any(len(axis) > MAX_VALUE_COUNT for axis in file.dimensions.values()):
                raise InputError(f"an axis has more than {MAX_VALUE_COUNT:,} values; split the file")
            grid = xr.open_dataset(NetCDF4DataStore(file), decode_timedelta=False)
            grid = grid.rename({alias: axis for alias, axis in _AXIS_ALIASES.items() if alias in grid.variables})
            if not {"latitude", "longitude"} <= grid.indexes.keys():
                raise InputError("it has no latitude and longitude axes; regrid it to a regular grid")
            return [step for site in sites for step in _decode_site(grid, site, options, skipped_fields)]
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"it cannot be read as GRIB or NetCDF ({error})") from None


def _find_nearest_point(grid: xr.Dataset, site: Station) -> dict[str, int]:
    """Return the index of the grid point nearest to `site` on each axis."""
    indices = {}
    for axis, degrees in ("latitude", site.latitude), ("longitude", site.longitude):
        distances = np.abs((grid[axis].values - degrees + 180) % 360 - 180)
        spacing = np.abs(np.diff(grid[axis].values[:2])).max(initial=0.25)
        if distances.min() > spacing:
            raise InputError(f"the grid does not cover {site.id}")
        indices[axis] = distances.argmin()
    return indices


def _identify_fields(point: xr.Dataset) -> Iterator[tuple[str, str, xr.DataArray]]:
    """Yield the name, the variable (or "") and the values of each field, with `t` split by its pressure levels."""
    for name, field in point.data_vars.items():
        field_name = str(name)
        axis = next((axis for axis in _PRESSURE_AXES if axis in field.coords), None)
        if field_name != "t" or axis is None:
            yield field_name, VARIABLE_BY_FIELD_NAME.get(field_name.lower(), ""), field
            continue
        by_level = field if axis in field.dims else field.expand_dims(axis)
        for index, level in enumerate(by_level[axis].values.tolist()):
            yield field_name, VARIABLE_BY_PRESSURE_LEVEL.get(level, ""), by_level.isel({axis: index})


def _decode_site(
    grid: xr.Dataset, site: Station, options: ReadOptions, skipped_fields: set[str]
) -> Iterator[ModelStep]:
    point = _find_nearest_point(grid, site)
    time_name = "valid_time" if "valid_time" in grid.variables else "time"
    if time_name not in grid.variables or grid[time_name].dtype.kind != "M":
        raise InputError("it has no `time` or `valid_time` in the standard calendar")
    run_name = next(
        (name for name in ("forecast_reference_time", "time") if name != time_name and name in grid.variables), None
    )
    valid_times = grid[time_name]
    run_times = grid[run_name or time_name]
    is_forecast = bool(run_name or options.run)
    default_run_hour = to_hour(options.run) if options.run else 0

    for field_name, variable, field in _identify_fields(grid.isel(point)):
        if field.size > MAX_VALUE_COUNT:
            raise InputError(f"{field_name} has more than {MAX_VALUE_COUNT:,} values at one point; split the file")
        field = field.squeeze()
        # Vertical levels and ensemble members would give several values for one hour.
        if not variable or not set(field.dims) <= {*valid_times.dims, *run_times.dims}:
            skipped_fields.add(field_name)
            continue
        is_accumulated = variable in ACCUMULATED_VARIABLES
        if is_accumulated and not _is_accumulation_start_known(grid, field, is_forecast):
            skipped_fields.add(f"{field_name} (the span of its sums is unknown)")
            continue
        zero, scale = require_unit_conversion(variable, field.attrs.get("units", ""))
        is_analysis = not is_forecast or field.attrs.get("GRIB_dataType") == "an"
        columns = xr.broadcast(field, valid_times.squeeze(), run_times.squeeze())
        for value, valid_time, run_time in zip(*(column.values.ravel() for column in columns), strict=True):
            stop_hour = _to_hour_index(valid_time)
            run_hour = _to_hour_index(run_time) if run_name else default_run_hour
            if not is_accumulated:
                start_hour = stop_hour
            elif is_forecast:
                start_hour = run_hour
            else:
                start_hour = stop_hour - 1
            is_whole_hour = valid_time == valid_time.astype("datetime64[h]")
            is_empty_sum = is_accumulated and start_hour == stop_hour
            if is_whole_hour and not is_empty_sum:
                converted_value = (float(value) - zero) * scale
                yield ModelStep(run_hour, site.id, variable, start_hour, stop_hour, converted_value, is_analysis)


def _is_accumulation_start_known(grid: xr.Dataset, field: xr.DataArray, is_forecast: bool) -> bool:
    """Return whether a convention gives the start of the sums, which NetCDF does not record.

    ERA5 sums cover one hour, and forecast sums start with the run. ERA5-Land and NOAA's models differ.
    """
    latitude_spacing = np.abs(np.diff(grid["latitude"].values[:2]))
    is_era5_land = not is_forecast and np.isclose(latitude_spacing, 0.1, atol=1e-3).any()
    is_noaa = grid.attrs.get("GRIB_centre") == "kwbc"
    return field.attrs.get("GRIB_stepType", "accum") == "accum" and not is_era5_land and not is_noaa


def _to_hour_index(time: np.datetime64) -> int:
    """Return the whole hours since 1970."""
    return int(time.astype("datetime64[h]").astype(int))
