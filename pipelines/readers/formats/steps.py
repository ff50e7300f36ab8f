"""Resample a weather model's steps, which may span several hours or accumulate, to hourly rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....models.core.region import Station
from ....state.readings import Readings

MAX_STEP_HOURS = 6
MAX_ABSOLUTE_VALUE = 1e30
"""A larger value is skipped, because interpolating and rounding it could overflow."""
ValuesByHour = dict[int, float]
_SumsByPeriod = dict[tuple[int, int], float]


class ModelStep(NamedTuple):
    """One value of a model at one site, in smogcast's units. Hours count from 1970, UTC.

    Attributes:
        run_hour: The start of the model run, or 0 if there is no run.
        start_hour: Equals `stop_hour` for an instantaneous value. Otherwise `value` is the sum over the hours
            `range(start_hour, stop_hour)`.
        is_analysis: Whether the value describes past weather and is therefore not a forecast.
    """

    run_hour: int
    site_id: str
    variable: str
    start_hour: int
    stop_hour: int
    value: float
    is_analysis: bool = False


def resample_steps_to_hourly(steps: Iterable[ModelStep], sites: Sequence[Station]) -> Readings:
    """Interpolate instantaneous values and distribute sums evenly, over steps of up to `MAX_STEP_HOURS`."""
    instants: dict[tuple[int, str], dict[str, ValuesByHour]] = defaultdict(lambda: defaultdict(dict))
    sums: dict[tuple[int, bool, str, str], _SumsByPeriod] = defaultdict(dict)
    for step in steps:
        if abs(step.value) > MAX_ABSOLUTE_VALUE:
            continue
        if step.start_hour == step.stop_hour:
            run_hour = 0 if step.is_analysis else step.run_hour
            instants[run_hour, step.site_id][step.variable][step.stop_hour] = step.value
        else:
            sums_by_period = sums[step.run_hour, step.is_analysis, step.site_id, step.variable]
            sums_by_period[step.start_hour, step.stop_hour] = step.value

    rows = []
    for (run_hour, site_id), series in instants.items():
        for variable, values in _resample_instants(series).items():
            rows += [(hour, site_id, variable, value, run_hour) for hour, value in values.items()]
    for (run_hour, is_analysis, site_id, variable), sums_by_period in sums.items():
        stored_run_hour = 0 if is_analysis else run_hour
        values = _distribute_sums(sums_by_period)
        rows += [(hour, site_id, variable, value, stored_run_hour) for hour, value in values.items()]
    table = pd.DataFrame(sorted(rows), columns=["time", "station", "variable", "value", "run"])
    for column in "time", "run":
        seconds = table[column].where(table[column] != 0).astype(float) * 3600
        table[column] = pd.to_datetime(seconds, unit="s", utc=True)
    return Readings(table.astype({"value": float}).round({"value": 4}), stations=list(sites))


def _resample_instants(series: dict[str, ValuesByHour]) -> dict[str, ValuesByHour]:
    """Interpolate each variable, then derive wind from its components and humidity from the dew point."""
    hourly = {variable: _interpolate_hours(values) for variable, values in series.items()}
    if "wind_direction" in series:
        # Unwrapping interpolates along the shorter arc, so that 350° and 10° give north and not south.
        hours = sorted(series["wind_direction"])
        unwrapped = np.unwrap([series["wind_direction"][hour] for hour in hours], period=360)
        directions = _interpolate_hours(dict(zip(hours, unwrapped, strict=True)))
        hourly["wind_direction"] = {hour: degrees % 360 for hour, degrees in directions.items()}
    if "wind_u" in hourly and "wind_v" in hourly:
        components = _join_on_hour(hourly.pop("wind_u"), hourly.pop("wind_v"))
        hourly["wind_speed"] = {hour: np.hypot(u, v) for hour, u, v in components}
        hourly["wind_direction"] = {hour: np.degrees(np.arctan2(-u, -v)) % 360 for hour, u, v in components}
    if "wind_u_100m" in hourly and "wind_v_100m" in hourly:
        components = _join_on_hour(hourly.pop("wind_u_100m"), hourly.pop("wind_v_100m"))
        hourly["wind_speed_100m"] = {hour: np.hypot(u, v) for hour, u, v in components}
    if "dew_point" in hourly and "temperature" in hourly and "humidity" not in hourly:
        hourly["humidity"] = {
            hour: 100 * _compute_saturation_pressure(dew_point) / _compute_saturation_pressure(temperature)
            for hour, dew_point, temperature in _join_on_hour(hourly.pop("dew_point"), hourly["temperature"])
        }
    return hourly


def _join_on_hour(left: ValuesByHour, right: ValuesByHour) -> list[tuple[int, float, float]]:
    return [(hour, value, right[hour]) for hour, value in left.items() if hour in right]


def _compute_saturation_pressure(celsius: float) -> float:
    """Return the saturation vapour pressure over water in hPa, by the Magnus formula."""
    return 6.112 * np.exp(17.62 * celsius / (243.12 + celsius))


def _interpolate_hours(values: ValuesByHour) -> ValuesByHour:
    hourly = dict(values)
    for start, stop in pairwise(sorted(values)):
        if stop - start <= MAX_STEP_HOURS:
            slope = (values[stop] - values[start]) / (stop - start)
            hourly |= {hour: values[start] + slope * (hour - start) for hour in range(start + 1, stop)}
    return hourly


def _distribute_sums(sums_by_period: _SumsByPeriod) -> ValuesByHour:
    """Return the amount for each hour. Sums with the same start hour are cumulative, so they are differenced."""
    increments = []
    previous_by_start: dict[int, tuple[int, float]] = {}
    for (start, stop), total in sorted(sums_by_period.items()):
        previous_stop, previous_total = previous_by_start.get(start, (start, 0))
        increments.append((stop - previous_stop, previous_stop, total - previous_total))
        previous_by_start[start] = stop, total
    hourly = {}
    # Shorter periods come last and overwrite longer ones. GRIB packing can make an increment slightly negative.
    for hour_count, start, amount in sorted(increments, reverse=True):
        if hour_count <= MAX_STEP_HOURS:
            hourly |= dict.fromkeys(range(start, start + hour_count), max(amount, 0) / hour_count)
    return hourly
