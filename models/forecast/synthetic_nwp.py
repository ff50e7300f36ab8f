"""Synthetic NWP runs, for periods that have measured weather but no archived forecasts.

A model trained on perfect weather would rely too much on NWP, so the runs get errors of the size that a regional
weather model has one day ahead. They never miss a front, so they remain slightly optimistic.
"""

from copy import replace

import numpy as np

from ..core.arrivals import ARRIVAL_DTYPE, Arrivals, build_grid
from ..core.quality_control import NWP_HORIZON_HOURS, mask_invalid_values
from ..core.region import Region
from ..core.variables import describe_variable
from ..core.weather_input.screening import SOURCE_CHANGE_RUN

ADDITIVE_ERROR_SCALES = {
    "temperature": 1.6,
    "humidity": 9.0,
    "pressure": 0.8,
    "wind_direction": 30.0,
    "cloud_cover": 22.0,
    "temperature_925hpa": 1.2,
    "temperature_850hpa": 1.0,
}
"""The standard deviation of the error one day ahead, in the variable's unit."""
MULTIPLICATIVE_ERROR_SCALES = {
    "wind_speed": 0.33,
    "wind_speed_100m": 0.28,
    "precipitation": 0.9,
    "radiation": 0.25,
    "boundary_layer_height": 0.35,
}
"""The standard deviation of the error of the logarithm one day ahead."""
SHARED_ERROR_SCALE = 0.75
"""The relative size of the error that all runs share, so that averaging runs does not remove it."""
ERROR_CORRELATION_HOURS = 8
MAX_INTERPOLATED_GAP_HOURS = 5


def simulate_nwp_runs(
    weather: np.ndarray, variables: tuple[str, ...], issue_rows: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """Simulate runs `[run, lead, site, variable]` that forecast `weather[hour, site, variable]` from `issue_rows`.

    A variable without an error scale is NaN, as are the hours outside `weather`.
    """
    hours = issue_rows[:, None] + leads
    is_in_range = (hours >= 0) & (hours < len(weather))
    hours = np.where(is_in_range, hours, 0)
    true_weather = np.where(is_in_range[..., None, None], _interpolate_gaps(weather, variables)[hours], np.nan)
    shared_error = draw_red_noise((len(weather), 1, len(variables)), seed=0)[hours]
    run_error = draw_red_noise((len(leads), len(issue_rows), 1, len(variables)), seed=1).swapaxes(0, 1)
    run_error_scale = 0.3 + np.maximum(leads, 0)[:, None, None] / 72
    error = SHARED_ERROR_SCALE * shared_error + run_error_scale * run_error
    additive_scales = [
        ADDITIVE_ERROR_SCALES.get(name, 0 if name in MULTIPLICATIVE_ERROR_SCALES else np.nan) for name in variables
    ]
    log_scales = np.array([MULTIPLICATIVE_ERROR_SCALES.get(name, 0) for name in variables])
    values = true_weather * np.exp(log_scales * error - log_scales**2 / 2) + additive_scales * error
    values = np.where([name == "wind_direction" for name in variables], values % 360, values)
    min_values = [describe_variable(name).min_value for name in variables]
    max_values = [describe_variable(name).max_value for name in variables]
    return np.clip(values, min_values, max_values).astype(np.float32)


def mask_variables_without_nwp(weather: np.ndarray, region: Region, nwp: np.ndarray) -> np.ndarray:
    """Return `weather` with NaN for the variables that the arrival rows `nwp` lack. Without real runs, mask nothing."""
    row_counts = np.bincount(nwp["variable"], minlength=len(region.weather_variables))
    has_nwp = (row_counts > 0) & _get_meteorological_mask(region)
    return np.where(has_nwp | ~has_nwp.any(), weather, np.nan)


def add_synthetic_nwp(region: Region, arrivals: Arrivals) -> tuple[Arrivals, int]:
    """Add two synthetic runs per day before the first archived run.

    The runs are derived from later measurements. They are for backtests, which must disclose them.

    Returns:
        The extended arrivals, and the hour at which the synthetic period ends, or 0 if no run was added.
    """
    measured_hours = arrivals.weather["hour"]
    if not len(measured_hours):
        return arrivals, 0
    variables = region.weather_variables
    start_hour = int(measured_hours.min())
    stop_hour = int(measured_hours.max()) + 1
    is_meteorological = _get_meteorological_mask(region)[arrivals.nwp["variable"]]
    archive_start_hour = int(arrivals.nwp["seen"][is_meteorological].min(initial=stop_hour))
    weather = build_grid(arrivals.weather, start_hour, stop_hour, len(region.sites), len(variables))
    weather = mask_variables_without_nwp(mask_invalid_values(weather, variables), region, arrivals.nwp)
    issue_hours = np.arange(start_hour, archive_start_hour - 24, 12)
    values = simulate_nwp_runs(weather, variables, issue_hours - start_hour, np.arange(NWP_HORIZON_HOURS + 12))
    run, lead, site, variable = np.nonzero(np.isfinite(values))
    if not len(run):
        return arrivals, 0
    run_hours = issue_hours[run]
    synthetic_rows = np.rec.fromarrays(
        [run_hours, run_hours + lead, run_hours, site, variable, values[run, lead, site, variable]], ARRIVAL_DTYPE
    )
    # Synthetic runs are unbiased. Without this marker, screening would report the real runs' bias as a change of unit.
    source_change = np.array(
        [(issue_hours[-1], start_hour, SOURCE_CHANGE_RUN, site[0], variable[0], np.nan)], ARRIVAL_DTYPE
    )
    rows = np.concatenate([np.asarray(synthetic_rows, ARRIVAL_DTYPE), source_change, arrivals.nwp])
    return replace(arrivals, nwp=rows[np.argsort(rows["seen"], kind="stable")]), archive_start_hour


def _get_meteorological_mask(region: Region) -> np.ndarray:
    """Return whether each of `region.weather_variables` has an error scale."""
    error_scales = ADDITIVE_ERROR_SCALES | MULTIPLICATIVE_ERROR_SCALES
    return np.array([name in error_scales for name in region.weather_variables], bool)


def _interpolate_gaps(weather: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Fill short gaps in `weather[hour, site, variable]` linearly. Wind direction takes the nearest value."""
    hours = np.arange(len(weather))[:, None, None]
    is_present = np.isfinite(weather)
    previous_hour = np.maximum.accumulate(np.where(is_present, hours, 0), axis=0)
    next_hour = np.minimum.accumulate(np.where(is_present, hours, len(weather) - 1)[::-1], axis=0)[::-1]
    fraction = (hours - previous_hour) / np.maximum(next_hour - previous_hour, 1)
    fraction = np.where([name == "wind_direction" for name in variables], fraction.round(), fraction)
    previous_value = np.take_along_axis(weather, previous_hour, 0)
    next_value = np.take_along_axis(weather, next_hour, 0)
    is_short_gap = next_hour - previous_hour <= MAX_INTERPOLATED_GAP_HOURS + 1
    return np.where(is_short_gap, previous_value + fraction * (next_value - previous_value), np.nan)


def draw_red_noise(shape: tuple[int, ...], seed: int) -> np.ndarray:
    """Draw AR(1) noise of unit variance, correlated over `ERROR_CORRELATION_HOURS` steps of the first axis."""
    noise = np.random.default_rng(seed).standard_normal(shape)
    autocorrelation = np.exp(-1 / ERROR_CORRELATION_HOURS)
    noise[1:] *= np.sqrt(1 - autocorrelation**2)
    for step in 2 ** np.arange(7):
        noise[step:] += autocorrelation**step * noise[:-step]
    return noise
