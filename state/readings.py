"""The common format in which readers and feeds pass their data to the store."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..models.core.region import Station


@dataclass(slots=True)
class SampleSeries:
    """One sensor's measurements as a file gave them, where other files may hold more samples of the same hours.

    Attributes:
        sensor: Distinguishes the sensors of one variable at one station; usually empty.
        samples: `SAMPLE_DTYPE` rows with distinct ascending times, in smogcast's unit.
        marks_end: Whether a timestamp marks the end of its period.
        hour_shift: Seconds past a whole UTC hour at which local hours start.
        hours: The indices of the hours in `Readings.rows` that were computed from these samples alone.
    """

    station: str
    variable: str
    sensor: str
    samples: np.ndarray
    marks_end: bool
    hour_shift: int
    hours: np.ndarray


@dataclass
class Readings:
    """The contents of a file or a response, in smogcast's names and units.

    Attributes:
        rows: Hourly values: `time` (the hour's start, UTC), `station` (a station or a weather site), `variable` and
            `value`. A NaN `value` is one that the source marked invalid; it withdraws an earlier one. Forecasts also
            have `run` and, where known, `available`, both UTC; in a mixed table these are NaT for measurements.
            Two boolean columns are optional. `ends_late`: the hour ends in the UTC hour after that of its `time`, as
            in a half-hour zone. `is_completion`: the value changed only because more of its hour's samples arrived.
        daily: Official daily values: `day` (naive midnight), `station`, `variable`, `value`.
        stations: The source's descriptions of its stations or weather sites.
        notes: Plain sentences on what was converted or skipped, and why.
        timezone: The zone in which the source writes its pollutant readings; empty for UTC.
        samples: The samples from which `rows` was computed, for `samples.merge_samples`.
    """

    rows: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["time", "station", "variable", "value"]))
    daily: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["day", "station", "variable", "value"]))
    stations: list[Station] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timezone: str = ""
    samples: list[SampleSeries] = field(default_factory=list)


def list_names(column: pd.Series) -> list[str]:
    """Return the distinct names in the `station` or `variable` column of `Readings`, in order of first appearance."""
    array = column.array
    if not isinstance(array, pd.Categorical):
        return column.unique().tolist()
    # A reader's rows come in runs of one name, so only the first code of each run is hashed.
    codes = array.codes
    run_codes = np.concatenate([codes[:1], codes[1:][codes[1:] != codes[:-1]]])
    categories = array.categories.tolist()
    return [categories[code] for code in pd.unique(run_codes).tolist()]


def map_names(column: pd.Series, number_by_name: Mapping[str, int]) -> np.ndarray:
    """Return the number of each row's name. `number_by_name` must hold all of `list_names(column)`."""
    array = column.array
    codes, names = (array.codes, array.categories) if isinstance(array, pd.Categorical) else pd.factorize(column)
    return np.array([number_by_name.get(name, -1) for name in names.tolist()], np.int32).take(codes)


def to_unix_seconds(times: pd.Series) -> np.ndarray:
    """Return a time column of `Readings` as seconds since 1970, with NaN for NaT. Naive times count as UTC."""
    if times.dtype.kind != "M":
        times = pd.to_datetime(times, utc=True)
    unit = times.dtype.unit if isinstance(times.dtype, pd.DatetimeTZDtype) else "us"
    values = times.to_numpy(f"datetime64[{unit}]")
    ticks_per_second = np.timedelta64(1, "s") / np.timedelta64(1, unit)
    return np.where(np.isnat(values), np.nan, values.view(np.int64) / ticks_per_second)
