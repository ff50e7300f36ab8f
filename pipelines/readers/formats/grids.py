"""Read GRIB and NetCDF files. Their decoders need the `grids` extra, and run in a subprocess."""

import atexit
import bz2
import io
import math
from collections.abc import Sequence
from copy import replace
from functools import partial

from ....models.core.region import Station
from ....models.errors import ConfigurationError, InputError
from ....state.readings import Readings
from ...options import format_option
from .. import limits
from ..options import ReadOptions
from ..sites import create_weather_site
from ..units import Corrections, get_corrections, use_corrections
from .decoder_process import DecoderProcess
from .steps import ModelStep, resample_steps_to_hourly

GRID_SIGNATURES = (b"GRIB", b"BZh9", b"CDF\1", b"CDF\2", b"CDF\5", b"\x89HDF")
_MAX_LISTED_FIELDS = 12
_DECODER = DecoderProcess()
atexit.register(_DECODER.close)


def read_grid(data: bytes, options: ReadOptions) -> Readings:
    """Return the hourly values at the grid point nearest to `options.near`."""
    if options.near is None:
        raise InputError(f"this is a grid; say where to read it with {format_option('near', 'LAT,LON')}")
    sites = [create_weather_site(*options.near)]
    steps, notes = read_model_steps(data, sites, options)
    return replace(resample_steps_to_hourly(steps, sites), notes=notes)


def read_model_steps(data: bytes, sites: Sequence[Station], options: ReadOptions) -> tuple[list[ModelStep], list[str]]:
    """Return the values at the grid point nearest to each site, and notes on the skipped fields.

    Raises:
        ConfigurationError: The `grids` extra is not installed.
        InputError: `data` cannot be decoded, or does not cover a site.
    """
    if data.startswith(b"BZh"):  # The DWD serves GRIB compressed with bzip2.
        data = _decompress_bzip2(data)
    decode = partial(_decode_steps, data, sites, options, get_corrections())
    try:
        steps, skipped_fields = _DECODER.call(decode, compute_timeout_seconds(len(data), len(sites)))
    except ChildProcessError as error:
        raise InputError(f"it seems damaged ({error}); fetch it again") from None
    if not skipped_fields:
        return steps, []
    field_list = ", ".join(sorted(skipped_fields)[:_MAX_LISTED_FIELDS])
    if len(skipped_fields) > _MAX_LISTED_FIELDS:
        field_list += "..."
    return steps, [f"Skipped fields that smogcast does not use: {field_list}."]


def compute_timeout_seconds(byte_count: int, site_count: int) -> float:
    """Return a timeout that only an endless loop reaches. It allows for the imports, and for each site's values."""
    return 30 + site_count * (5 + 10 * byte_count / limits.MEGABYTE)


def _decode_steps(
    data: bytes, sites: Sequence[Station], options: ReadOptions, corrections: Corrections
) -> tuple[list[ModelStep], set[str]]:
    """Return the steps that have a value, and the names of the unused fields. This runs in the subprocess."""
    try:
        if data.startswith(b"GRIB"):
            from .grib import decode_steps
        else:
            from .netcdf import decode_steps
    except ImportError:
        raise ConfigurationError("GRIB and NetCDF need an extra; run `pip install 'smogcast[grids]'`") from None
    skipped_fields: set[str] = set()
    with use_corrections(units=corrections.units, factors=corrections.factors):
        steps = [step for step in decode_steps(data, sites, options, skipped_fields) if not math.isnan(step.value)]
    return steps, skipped_fields


def _decompress_bzip2(data: bytes) -> bytes:
    try:
        with bz2.open(io.BytesIO(data)) as stream:
            content = stream.read(limits.MAX_IN_MEMORY_BYTES + 1)
    except OSError, EOFError:
        raise InputError("the bzip2 file is cut off or damaged; fetch it again") from None
    if len(content) > limits.MAX_IN_MEMORY_BYTES:
        raise InputError(f"it unpacks to more than the limit of {limits.MAX_IN_MEMORY_BYTES:,} bytes; split it")
    return content
