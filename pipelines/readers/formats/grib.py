"""Decode GRIB messages with ecCodes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import eccodes

from ....models.core.region import Station
from ....models.errors import InputError
from ....models.hours import to_hour
from ..options import ReadOptions
from .fields import (
    ACCUMULATED_VARIABLES,
    VARIABLE_BY_FIELD_NAME,
    VARIABLE_BY_PRESSURE_LEVEL,
    WIND_COMPONENTS,
    require_unit_conversion,
)
from .rows import MALFORMED_DATA_ERRORS
from .steps import ModelStep

# A constant field of any size is encoded in a few bytes, so the file size does not bound the memory.
MAX_GRID_POINTS = 30_000_000
MAX_GRID_POINT_DISTANCE_KM = 100
_MISSING_VALUE = 1e30
_PARAMETER_KEYS = ("discipline", "parameterCategory", "parameterNumber")
_NOAA_BOUNDARY_LAYER_PARAMETER = (0, 3, 196)
_CLOUD_LAYER_LEVEL_TYPE_PATTERN = re.compile(r"isobaric|hybrid|generalVertical|CloudLayer|unknown")
"""NOAA's models also use `tcc` for the cloud at one level or in one layer."""


def decode_steps(
    data: bytes, sites: Sequence[Station], options: ReadOptions, skipped_fields: set[str]
) -> Iterator[ModelStep]:
    """Yield each message's value at each site, and add the names of unused fields to `skipped_fields`."""
    point_indices_by_grid: dict[str, list[int]] = {}
    start = data.find(b"GRIB")
    while start >= 0:
        is_edition_1 = data[start + 7 : start + 8] == b"\1"
        length_field = data[start + 4 : start + 7] if is_edition_1 else data[start + 8 : start + 16]
        stop = start + int.from_bytes(length_field)
        if stop <= start + 16 or data[stop - 4 : stop] != b"7777":
            raise InputError("the GRIB file is cut off or damaged; fetch it again")
        message = None
        try:
            message = eccodes.codes_new_from_message(data[start:stop])
            yield from _decode_message(message, sites, point_indices_by_grid, skipped_fields)
        except eccodes.CodesInternalError as error:
            raise InputError(f"ecCodes cannot decode it: {error}") from None
        except MALFORMED_DATA_ERRORS as error:  # ecCodes passes on impossible dates and inconsistent grid sizes.
            raise InputError(f"a GRIB message is damaged ({error!s:.80}); fetch it again") from None
        finally:
            if message is not None:
                eccodes.codes_release(message)
        start = data.find(b"GRIB", stop)


def _find_nearest_point(message: Any, site: Station) -> int:
    """Return the index of the grid point nearest to `site`."""
    with suppress(eccodes.OutOfAreaError):
        point = eccodes.codes_grib_find_nearest(message, site.latitude, site.longitude)[0]
        # ecCodes detects a location outside the grid only on a regular latitude-longitude grid.
        if point["distance"] <= MAX_GRID_POINT_DISTANCE_KM or eccodes.codes_get(message, "gridType") == "regular_ll":
            return point["index"]
    raise InputError(f"the grid does not cover {site.id}")


def _identify_variable(field_name: str, level_type: str | None, level: int | None) -> str:
    """Return the variable of a field at a level, or "" if it is not used."""
    if (field_name, level_type) == ("t", "isobaricInhPa"):
        return VARIABLE_BY_PRESSURE_LEVEL.get(level or 0, "")
    if field_name in ("u", "v") and (level_type, level) == ("heightAboveGround", 100):
        return f"wind_{field_name}_100m"
    if field_name == "tcc" and _CLOUD_LAYER_LEVEL_TYPE_PATTERN.search(level_type or ""):
        return ""
    return VARIABLE_BY_FIELD_NAME.get(field_name, "")


def _decode_message(
    message: Any, sites: Sequence[Station], point_indices_by_grid: dict[str, list[int]], skipped_fields: set[str]
) -> Iterator[ModelStep]:
    """Yield the message's value at each site. `point_indices_by_grid` caches the slow nearest-point search."""
    get_key: Any = partial(eccodes.codes_get, message)

    def get_optional_key(key: str) -> Any:
        return get_key(key) if eccodes.codes_is_defined(message, key) else None

    grid_type = get_key("gridType")
    if grid_type == "unstructured_grid":
        raise InputError("its grid is unstructured and holds no coordinates; use the regular-lat-lon files")
    if get_key("numberOfPoints") > MAX_GRID_POINTS:
        raise InputError(f"its grid has more than {MAX_GRID_POINTS:,} points; cut out your area first")
    field_name = get_key("shortName")
    unit = get_key("units")
    step_type = get_key("stepType")
    if tuple(map(get_optional_key, _PARAMETER_KEYS)) == _NOAA_BOUNDARY_LAYER_PARAMETER:
        field_name = "hpbl"
        unit = "m"
    variable = _identify_variable(field_name.lower(), get_optional_key("typeOfLevel"), get_optional_key("level"))
    # Wind components along the axes of a rotated or projected grid would give a wrong direction.
    is_rotated_wind = (
        variable in WIND_COMPONENTS and get_optional_key("uvRelativeToGrid") and not grid_type.startswith("re")
    )
    is_supported_step = step_type == "instant" or (step_type in ("accum", "avg") and variable in ACCUMULATED_VARIABLES)
    if not variable or not is_supported_step or is_rotated_wind or get_optional_key("perturbationNumber"):
        skipped_fields.add(field_name)
        return

    eccodes.codes_set(message, "stepUnits", "m")
    eccodes.codes_set(message, "missingValue", _MISSING_VALUE)
    run_time = datetime.strptime(f"{get_key('dataDate')}{get_key('dataTime'):04}", "%Y%m%d%H%M").replace(tzinfo=UTC)
    start_lead, start_minute = divmod(run_time.minute + get_key("startStep", int), 60)
    stop_lead, stop_minute = divmod(run_time.minute + get_key("endStep", int), 60)
    if start_minute or stop_minute or (step_type != "instant" and start_lead == stop_lead):
        return
    run_hour = to_hour(run_time)
    zero, scale = require_unit_conversion(variable, unit)
    if step_type == "avg":
        scale *= stop_lead - start_lead
    is_analysis = get_optional_key("dataType") == "an" or get_optional_key("marsClass") in ("ea", "l5")
    grid_hash = get_key("md5GridSection")
    if grid_hash not in point_indices_by_grid:
        point_indices_by_grid[grid_hash] = [_find_nearest_point(message, site) for site in sites]
    values = eccodes.codes_get_values(message)[point_indices_by_grid[grid_hash]].tolist()
    start_hour = run_hour + start_lead
    stop_hour = run_hour + stop_lead
    for site, value in zip(sites, values, strict=True):
        if value != _MISSING_VALUE:
            yield ModelStep(run_hour, site.id, variable, start_hour, stop_hour, (value - zero) * scale, is_analysis)
