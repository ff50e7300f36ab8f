"""Hourly means from samples at any interval. Readers and the store share it, so split files equal one file."""

from typing import NamedTuple

import numpy as np

from .quality_control import is_missing_value_code
from .variables import describe_variable

SECONDS_PER_HOUR = 3600
MIN_CAPTURE_MINUTES = 45
"""The minimum data capture of an hourly mean under the EU's air-quality directive."""
MIN_HOURLY_RUN_LENGTH = 6
"""This many consecutive timestamps an hour apart are hourly values, even next to sub-hourly samples."""
CONTEXT_SECONDS = 24 * SECONDS_PER_HOUR
"""A sample's period is inferred from the timestamps within this distance."""
_LOCAL_CONTEXT_SECONDS = 3 * SECONDS_PER_HOUR
_GRID_TOLERANCE_SECONDS = 240
_JITTER_SECONDS = 600
_PENDING = 0
_MIN_STANDARD_INTERVAL_SECONDS = 300
_MAX_INTERVAL_SECONDS = SECONDS_PER_HOUR // 2

SAMPLE_DTYPE = np.dtype([("time", "<i8"), ("value", "<f8"), ("period", "<i2")])
"""Unix seconds; the value, NaN if marked invalid; the period in seconds, 0 if the source gives none. Stored as is."""


class HourlyMeans(NamedTuple):
    """The result of `compute_hourly_means`.

    Attributes:
        hours, values: `[hour]`: ascending hour indices and their values. Hours below the data capture are absent.
        sample_hours: `[sample]`: the index of the hour to which each sample belongs.
        is_subhourly: `[sample]`: whether the sample covers only part of its hour.
        is_usable: `[sample]`: whether it is valid, possible and no missing-value code.
        is_misaligned: `[sample]`: whether it is an hourly value that starts on neither a local nor a UTC hour.
        has_late_end: Whether any hour ends well after the UTC hour of its index does.
    """

    hours: np.ndarray
    values: np.ndarray
    sample_hours: np.ndarray
    is_subhourly: np.ndarray
    is_usable: np.ndarray
    is_misaligned: np.ndarray
    has_late_end: bool


def compute_hourly_means(samples: np.ndarray, variable: str, marks_end: bool, hour_shift: int) -> HourlyMeans:
    """Average one sensor's `SAMPLE_DTYPE` rows, which have distinct ascending times, over hours.

    Args:
        marks_end: Whether a timestamp marks the end of its period.
        hour_shift: Seconds past a whole UTC hour at which local hours start.
    """
    times = samples["time"]
    values = samples["value"]
    periods = samples["period"].astype(np.int64)
    if not periods.all():
        periods = np.where(periods > 0, periods, _infer_periods(times, marks_end, hour_shift))
    is_subhourly = periods < SECONDS_PER_HOUR

    starts = times - np.maximum(periods, 1) if marks_end else times
    is_local = np.where(is_subhourly, True, _is_on_grid(starts, hour_shift))
    midpoints = starts + np.maximum(periods - 1, 0) // 2
    sample_hours = np.where(is_local, midpoints - hour_shift, midpoints) // SECONDS_PER_HOUR
    is_misaligned = ~is_local & ~_is_on_grid(starts, 0)
    overruns = starts + periods - (sample_hours + 1) * SECONDS_PER_HOUR
    has_late_end = bool(hour_shift and is_subhourly.any()) or bool((overruns > _JITTER_SECONDS).any())

    limits = describe_variable(variable)
    is_usable = ~is_missing_value_code(values) & (values >= limits.min_value) & (values <= limits.max_value)
    hours = sample_hours[~is_subhourly]
    means = values[~is_subhourly]
    if is_subhourly.any():
        weights = np.where(is_usable, periods, 0)[is_subhourly]
        averaged_hours, averages = _average(sample_hours[is_subhourly], values[is_subhourly], weights, variable)
        hours = np.concatenate([averaged_hours, hours])
        means = np.concatenate([averages, means])
    # An hourly value takes precedence over the mean of samples, and a later one over an earlier one.
    indices = find_last_indices(hours)
    return HourlyMeans(
        hours[indices], means[indices], sample_hours, is_subhourly, is_usable, is_misaligned, has_late_end
    )


def is_on_hourly_grid(samples: np.ndarray) -> bool:
    """Return whether all `samples` are on whole UTC hours and state no shorter period, so that none is averaged."""
    has_offset = np.count_nonzero(samples["time"] % SECONDS_PER_HOUR)
    return not (has_offset or np.count_nonzero(samples["period"] % SECONDS_PER_HOUR))


def find_last_indices(keys: np.ndarray) -> np.ndarray:
    """Return the index of the last occurrence of each distinct key, in ascending order of keys."""
    order = np.argsort(keys, kind="stable")
    is_last = np.ones(len(keys), bool)
    is_last[:-1] = np.diff(keys[order]) > 0
    return order[is_last]


def is_in_hourly_run(times: np.ndarray) -> np.ndarray:
    """Return whether each of the ascending `times` is in a run of at least `MIN_HOURLY_RUN_LENGTH`, an hour apart."""
    starts_run = np.abs(np.diff(times, prepend=times[:1]) - SECONDS_PER_HOUR) >= _JITTER_SECONDS
    run_indices = np.cumsum(starts_run)
    return np.bincount(run_indices)[run_indices] >= MIN_HOURLY_RUN_LENGTH


def _average(
    hours: np.ndarray, values: np.ndarray, weights: np.ndarray, variable: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours that reach the data capture, and their means. `weights` are seconds, 0 for unusable values."""
    distinct_hours, indices = np.unique(hours, return_inverse=True)
    values = np.where(weights > 0, values, 0)
    covered_seconds = np.bincount(indices, weights)
    if variable == "wind_direction":
        east = np.bincount(indices, weights * np.sin(np.radians(values)))
        north = np.bincount(indices, weights * np.cos(np.radians(values)))
        means = np.degrees(np.arctan2(east, north)).round(6) % 360
    elif variable == "precipitation":
        means = np.bincount(indices, values)
    else:
        means = np.bincount(indices, weights * values) / covered_seconds.clip(1)
    is_captured = covered_seconds >= MIN_CAPTURE_MINUTES * 60
    return distinct_hours[is_captured], means.round(6)[is_captured]


def _infer_periods(times: np.ndarray, marks_end: bool, hour_shift: int) -> np.ndarray:
    """Return each sample's period in seconds, or `_PENDING` for an isolated one that is not evidently hourly."""
    exact_gaps = np.diff(times)
    gaps = _round_gaps(exact_gaps)
    is_whole_hours = _measure_grid_distance(gaps, 0) < _JITTER_SECONDS
    is_hourly = _is_on_grid(times, hour_shift) | _is_on_grid(times, 0) | _mark_endpoints(is_whole_hours, len(times))
    periods = np.where(is_hourly, SECONDS_PER_HOUR, _PENDING)
    # Other gaps just under an hour come from hourly values with imprecise timestamps.
    is_short = (gaps <= 45 * 60) | (gaps == 50 * 60)
    if not is_short.any():
        return periods

    hours = (times - hour_shift - (1 if marks_end else 0)) // SECONDS_PER_HOUR
    has_sibling = _mark_endpoints(is_short & (np.diff(hours) == 0), len(times))
    gap_times = times[1:]
    short_gap_count = _count_nearby(gap_times[is_short], times, CONTEXT_SECONDS)
    has_subhourly_context = short_gap_count > _count_nearby(gap_times, times, CONTEXT_SECONDS) / 10
    is_subhourly = has_sibling | (has_subhourly_context & ~is_in_hourly_run(times))

    short_gap_times = gap_times[is_short]
    intervals = _estimate_intervals(exact_gaps[is_short], short_gap_times, times, _LOCAL_CONTEXT_SECONDS)
    is_isolated = intervals == 0
    intervals[is_isolated] = _estimate_intervals(
        exact_gaps[is_short], short_gap_times, times[is_isolated], CONTEXT_SECONDS
    )
    return np.where(is_subhourly, intervals, periods)


def _round_gaps(gaps: np.ndarray) -> np.ndarray:
    """Round gaps in seconds to a step that hides the jitter of a logger's timestamps."""
    steps = np.select([gaps >= _MIN_STANDARD_INTERVAL_SECONDS - 30, gaps >= 55], [60, 10], 1)
    return (gaps + steps // 2) // steps * steps


def _estimate_intervals(gaps: np.ndarray, gap_times: np.ndarray, times: np.ndarray, radius: int) -> np.ndarray:
    """Return the sampling interval at each of `times`, from the `gaps` within `radius` seconds; 0 without any.

    It is the interval of the logger's grid or, if the samples follow no grid, their mean spacing.
    """
    if not len(times):
        return np.zeros(0, np.int64)
    all_intervals = _find_grid_intervals(_round_gaps(gaps), gap_times, np.concatenate([times, gap_times]), radius)
    intervals, gap_intervals = np.split(all_intervals, [len(times)])
    multiples = gaps / gap_intervals
    is_off_grid = np.abs(multiples - np.maximum(multiples.round(), 1)) > 0.1
    if not is_off_grid.any():
        return intervals
    is_irregular = _count_nearby(gap_times[is_off_grid], times, radius) > _count_nearby(gap_times, times, radius) / 4
    # An outage must not count as covered by the samples around it.
    is_outage = gaps > 3 * _average_nearby(gaps, gap_times, gap_times, radius)
    mean_gaps = _average_nearby(gaps[~is_outage], gap_times[~is_outage], times, radius)
    return np.where(is_irregular, mean_gaps.round().clip(1, _MAX_INTERVAL_SECONDS).astype(np.int64), intervals)


def _find_grid_intervals(gaps: np.ndarray, gap_times: np.ndarray, times: np.ndarray, radius: int) -> np.ndarray:
    """Return the most frequent gap within `radius` seconds of each time, or a frequent divisor of it; 0 without any."""
    modes = np.zeros(len(times), np.int64)
    max_counts = np.zeros(len(times), np.int64)
    distinct_gaps = np.unique(gaps)
    for gap in distinct_gaps:
        counts = _count_nearby(gap_times[gaps == gap], times, radius)
        modes[counts > max_counts] = gap
        max_counts = np.maximum(max_counts, counts)
    # No logger samples every 40 or 50 minutes: such a gap spans missing samples.
    intervals = np.where(modes > _MAX_INTERVAL_SECONDS, np.gcd(modes, SECONDS_PER_HOUR), modes)
    # If most samples are missing, a multiple of the interval is more frequent than the interval itself.
    for gap in distinct_gaps[distinct_gaps % _MIN_STANDARD_INTERVAL_SECONDS == 0][::-1]:
        counts = _count_nearby(gap_times[gaps == gap], times, radius)
        is_divisor = (intervals > gap) & (intervals % gap == 0) & (counts >= np.maximum(max_counts / 4, 2))
        intervals[is_divisor] = gap
    return intervals


def _average_nearby(values: np.ndarray, event_times: np.ndarray, times: np.ndarray, radius: int) -> np.ndarray:
    """Return the mean of the `values` whose `event_times` are within `radius` seconds of each time; 0 without any."""
    totals = np.concatenate([[0], values.cumsum()])
    starts = np.searchsorted(event_times, times - radius)
    stops = np.searchsorted(event_times, times + radius, "right")
    return (totals[stops] - totals[starts]) / np.maximum(stops - starts, 1)


def _count_nearby(event_times: np.ndarray, times: np.ndarray, radius: int) -> np.ndarray:
    return np.searchsorted(event_times, times + radius, "right") - np.searchsorted(event_times, times - radius)


def _mark_endpoints(gap_mask: np.ndarray, sample_count: int) -> np.ndarray:
    """Return a mask of the samples on either side of each gap in `gap_mask`."""
    mask = np.zeros(sample_count, bool)
    mask[1:] |= gap_mask
    mask[:-1] |= gap_mask
    return mask


def _measure_grid_distance(times: np.ndarray, hour_shift: int) -> np.ndarray:
    remainders = (times - hour_shift) % SECONDS_PER_HOUR
    return np.minimum(remainders, SECONDS_PER_HOUR - remainders)


def _is_on_grid(times: np.ndarray, hour_shift: int) -> np.ndarray:
    return _measure_grid_distance(times, hour_shift) <= _GRID_TOLERANCE_SECONDS
