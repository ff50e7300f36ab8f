"""Stored samples, so that an hour has the same mean however its samples are split over files, polls and ticks."""

from collections import defaultdict
from copy import replace
from datetime import datetime
from itertools import accumulate, batched, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..models.core.quality_control import is_missing_value_code
from ..models.core.sampling import (
    CONTEXT_SECONDS,
    SAMPLE_DTYPE,
    SECONDS_PER_HOUR,
    HourlyMeans,
    compute_hourly_means,
    find_last_indices,
    is_in_hourly_run,
    is_on_hourly_grid,
)
from .codec import compress_each, decompress
from .readings import Readings, SampleSeries
from .store import Store

WEEK_SECONDS = 7 * 24 * SECONDS_PER_HOUR
HOURLY_RETENTION_SECONDS = 30 * 24 * SECONDS_PER_HOUR
"""How long values that look hourly are kept, in case the other samples of their hours follow."""
MIN_COMPRESSED_BYTES = 2048
"""A smaller week is stored uncompressed: it is usually in progress, and is written again with every delivery."""
_SERIES_PER_BATCH = 64
"""Series are checked and written in batches, which share the fixed cost of each call and bound the memory."""

SeriesKey = tuple[str, str, str]
"""Feed, station and variable."""
SensorKey = tuple[str, bool]
"""Sensor, and whether its timestamps mark the end of their period."""


_NO_SAMPLES = np.zeros(0, SAMPLE_DTYPE)


class _MergedSeries(NamedTuple):
    """One series' samples by sensor, near the times of its `delivery`: those `stored`, and those `combined` with it."""

    key: SeriesKey
    delivery: list[SampleSeries]
    stored: dict[SensorKey, np.ndarray]
    combined: dict[SensorKey, np.ndarray]


class _SensorSamples(NamedTuple):
    """One sensor's `samples` to store. `is_subhourly` has a flag for each, or is None if none of them is."""

    key: SeriesKey
    sensor_key: SensorKey
    samples: np.ndarray
    is_subhourly: np.ndarray | None


class _Update(NamedTuple):
    """One sensor's hourly means before and after a delivery, and the hours of its delivered and revised samples."""

    before: HourlyMeans
    after: HourlyMeans
    delivered_hours: np.ndarray
    revised_hours: np.ndarray


def merge_samples(store: Store, readings: Readings, now: datetime, feed: str = "") -> Readings:
    """Store `readings.samples`, and return `readings` with the hourly means of all samples stored so far.

    An hour that no longer reaches the data capture gets a NaN row, which withdraws it. The result's `samples` are the
    series that were averaged again. Call it in the transaction that stores the result.
    """
    if not readings.samples:
        return readings
    now_seconds = now.timestamp()
    store.db.execute("DELETE FROM samples WHERE expires_at < ?", (now_seconds,))
    deliveries: dict[SeriesKey, list[SampleSeries]] = defaultdict(list)
    for series in readings.samples:
        deliveries[feed, series.station, series.variable].append(series)

    tables = []
    averaged_series = []
    for keys in batched(deliveries, _SERIES_PER_BATCH, strict=False):
        batch = [_merge_series(store, key, deliveries[key], now_seconds) for key in keys]
        for series, updates in _save_batch(store, batch, now_seconds):
            _, station, variable = series.key
            tables.append(_build_rows(station, variable, updates))
            averaged_series += series.delivery
    if not averaged_series:
        return replace(readings, samples=[])

    notes = readings.notes
    if future_count := sum(np.count_nonzero(series.samples["time"] > now_seconds) for series in averaged_series):
        notes = [*notes, f"Skipped {future_count:,} samples dated after their arrival. Check the source's clock."]
    tables = [table for table in (_drop_reader_means(readings.rows, averaged_series), *tables) if len(table)]
    rows = pd.concat(tables, ignore_index=True) if tables else readings.rows.iloc[:0]
    return replace(readings, rows=rows, notes=notes, samples=averaged_series)


def split_completions(rows: pd.DataFrame) -> list[tuple[pd.DataFrame, bool]]:
    """Split `rows` by their `is_completion` column, and return each non-empty part with that value."""
    if "is_completion" not in rows:
        return [(rows, False)] if len(rows) else []
    mask = rows["is_completion"].eq(True)
    parts = [(rows.loc[~mask], False), (rows.loc[mask], True)]
    return [(part, is_completion) for part, is_completion in parts if len(part)]


def _merge_series(store: Store, key: SeriesKey, delivery: list[SampleSeries], now_seconds: float) -> _MergedSeries:
    """Combine the stored samples of one series with those of `delivery` that are not after `now_seconds`."""
    first_time = min(series.samples["time"].item(0) for series in delivery)
    last_time = max(series.samples["time"].item(-1) for series in delivery)
    stored = _load_samples(store, key, first_time - 2 * CONTEXT_SECONDS, last_time + 2 * CONTEXT_SECONDS)
    combined = dict(stored)
    for series in delivery:
        samples = series.samples
        if last_time > now_seconds:
            samples = samples[samples["time"] <= now_seconds]
        sensor_key = series.sensor, series.marks_end
        combined[sensor_key] = _combine_samples(combined.get(sensor_key, _NO_SAMPLES), samples)
    return _MergedSeries(key, delivery, stored, combined)


def _save_batch(
    store: Store, batch: list[_MergedSeries], now_seconds: float
) -> list[tuple[_MergedSeries, list[_Update]]]:
    """Store the changed sensors of `batch`. Return the series with sub-hourly samples; the others' rows stand."""
    is_hourly_batch = _are_on_hourly_grid(batch)
    changed_sensors = []
    subhourly_series = []
    for series in batch:
        updates = {} if is_hourly_batch or _are_on_hourly_grid([series]) else _compute_updates(series)
        for sensor_key, samples in series.combined.items():
            if _has_changed(series.stored.get(sensor_key, _NO_SAMPLES), samples):
                is_subhourly = updates[sensor_key].after.is_subhourly if updates else None
                changed_sensors.append(_SensorSamples(series.key, sensor_key, samples, is_subhourly))
        if any(update.before.is_subhourly.any() or update.after.is_subhourly.any() for update in updates.values()):
            subhourly_series.append((series, list(updates.values())))
    if changed_sensors:
        _save_samples(store, changed_sensors, now_seconds)
    return subhourly_series


def _are_on_hourly_grid(batch: list[_MergedSeries]) -> bool:
    arrays = (samples for series in batch for samples in (*series.stored.values(), *series.combined.values()))
    return is_on_hourly_grid(_concatenate_samples(*arrays))


def _compute_updates(series: _MergedSeries) -> dict[SensorKey, _Update]:
    """Average each sensor's samples before and after the delivery, in the order of the sensors' keys."""
    _, _, variable = series.key
    hour_shift = max(delivered.hour_shift for delivered in series.delivery)
    delivered_times = np.concatenate([delivered.samples["time"] for delivered in series.delivery])
    updates = {}
    for sensor_key, samples in sorted(series.combined.items()):
        _, marks_end = sensor_key
        old_samples = series.stored.get(sensor_key, _NO_SAMPLES)
        before = compute_hourly_means(old_samples, variable, marks_end, hour_shift)
        after = compute_hourly_means(samples, variable, marks_end, hour_shift)

        is_delivered = np.isin(samples["time"], delivered_times)
        old_indices = np.searchsorted(samples["time"], old_samples["time"])
        is_revised = _differs(samples["value"][old_indices], old_samples["value"])
        updates[sensor_key] = _Update(before, after, after.sample_hours[is_delivered], before.sample_hours[is_revised])
    return updates


def _concatenate_samples(*arrays: np.ndarray) -> np.ndarray:
    """Concatenate `SAMPLE_DTYPE` arrays as bytes, which is several times faster than field by field."""
    return np.frombuffer(b"".join([array.tobytes() for array in arrays]), SAMPLE_DTYPE)


def _combine_samples(old_samples: np.ndarray, new_samples: np.ndarray) -> np.ndarray:
    """Return the union of both by time. A new sample replaces an old one, whose period stays if the value does."""
    if not len(old_samples):
        return new_samples
    if not len(new_samples) or new_samples["time"][0] > old_samples["time"][-1]:
        return _concatenate_samples(old_samples, new_samples)
    _, old_indices, new_indices = np.intersect1d(old_samples["time"], new_samples["time"], True, True)
    is_revised = _differs(old_samples["value"][old_indices], new_samples["value"][new_indices])
    new_samples = new_samples.copy()
    is_repeated = ~is_revised & (new_samples["period"][new_indices] == 0)
    new_samples["period"][new_indices[is_repeated]] = old_samples["period"][old_indices[is_repeated]]
    times = new_samples["time"]
    is_hourly_file = (np.diff(times) >= SECONDS_PER_HOUR).all() and is_in_hourly_run(times).any()
    if is_hourly_file and is_revised.sum() > len(is_revised) / 2:
        # These are validated hourly means, which replace the samples, and not revisions of one sample in each hour.
        new_samples["period"][new_samples["period"] == 0] = SECONDS_PER_HOUR
    samples = np.concatenate([old_samples, new_samples])
    return samples[find_last_indices(samples["time"])]


def _build_rows(station: str, variable: str, updates: list[_Update]) -> pd.DataFrame:
    """Return a row for each hour that received a sample or whose mean changed."""
    old_hours, old_values = _select_sensor_values([update.before for update in updates])
    new_hours, new_values = _select_sensor_values([update.after for update in updates])
    hours = np.union1d(old_hours, new_hours)
    previous_values = np.full(len(hours), np.nan)
    previous_values[np.searchsorted(hours, old_hours)] = old_values
    values = np.full(len(hours), np.nan)
    values[np.searchsorted(hours, new_hours)] = new_values

    is_changed = _differs(values, previous_values)
    delivered_hours = np.concatenate([update.delivered_hours for update in updates])
    is_delivered = np.isin(hours, delivered_hours) & np.isin(hours, new_hours)
    had_samples = np.isin(hours, np.concatenate([update.before.sample_hours for update in updates]))
    is_revised = np.isin(hours, np.concatenate([update.revised_hours for update in updates]))
    mask = is_changed | is_delivered
    return pd.DataFrame(
        {
            "time": _to_timestamps(hours[mask]),
            "station": station,
            "variable": variable,
            "value": values[mask],
            "ends_late": any(update.after.has_late_end for update in updates),
            "is_completion": (is_changed & had_samples & ~is_revised)[mask],
        }
    )


def _select_sensor_values(sensors: list[HourlyMeans]) -> tuple[np.ndarray, np.ndarray]:
    """Return hours and values of the sensor with the most usable hours, with its gaps filled from the others."""
    ranked = sorted(sensors, key=lambda means: _is_usable(means.values).sum())
    hours = np.concatenate([means.hours for means in ranked])
    values = np.concatenate([means.values for means in ranked])
    order = np.argsort(_is_usable(values), kind="stable")
    indices = order[find_last_indices(hours[order])]
    return hours[indices], values[indices]


def _drop_reader_means(rows: pd.DataFrame, averaged_series: list[SampleSeries]) -> pd.DataFrame:
    """Return `rows` without the means that the reader computed from `averaged_series` alone."""
    if rows.empty:
        return rows
    hours: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for series in averaged_series:
        hours[series.station, series.variable].append(series.hours)
    row_hours = rows["time"].to_numpy("datetime64[h]").astype(np.int64)
    row_indices = rows.groupby(["station", "variable"], observed=True).indices
    is_replaced = np.zeros(len(rows), bool)
    for key in hours.keys() & row_indices.keys():
        indices = row_indices[key]
        is_replaced[indices] = np.isin(row_hours[indices], np.concatenate(hours[key]))
    if "run" in rows:
        is_replaced &= rows["run"].isna().to_numpy()
    return rows.loc[~is_replaced]


def _load_samples(store: Store, key: SeriesKey, first_time: int, last_time: int) -> dict[SensorKey, np.ndarray]:
    """Return each sensor's samples in the whole weeks that cover `first_time` to `last_time`."""
    query = """SELECT sensor, marks_end, samples FROM samples
               WHERE feed = ? AND station = ? AND variable = ? AND week BETWEEN ? AND ? ORDER BY week"""
    weeks = int(first_time // WEEK_SECONDS), int(last_time // WEEK_SECONDS)
    chunks: dict[SensorKey, list[bytes]] = defaultdict(list)
    for sensor, marks_end, blob in store.db.execute(query, (*key, *weeks)):
        chunks[sensor, bool(marks_end)].append(decompress(blob))
    return {sensor_key: np.frombuffer(b"".join(blobs), SAMPLE_DTYPE) for sensor_key, blobs in chunks.items()}


def _save_samples(store: Store, sensors: list[_SensorSamples], now_seconds: float) -> None:
    """Replace each week that the samples of `sensors` reach. Every sensor has at least one sample."""
    samples = _concatenate_samples(*(sensor.samples for sensor in sensors))
    sensor_starts = list(accumulate((len(sensor.samples) for sensor in sensors[:-1]), initial=0))
    is_subhourly = np.zeros(len(samples), bool)
    for sensor, start in zip(sensors, sensor_starts, strict=True):
        if sensor.is_subhourly is not None:
            is_subhourly[start : start + len(sensor.samples)] = sensor.is_subhourly

    weeks = samples["time"] // WEEK_SECONDS
    is_record_start = np.ones(len(samples), bool)
    is_record_start[1:] = weeks[1:] != weeks[:-1]
    is_record_start[sensor_starts] = True
    starts = np.flatnonzero(is_record_start)
    sensor_indices = np.searchsorted(sensor_starts, starts, "right") - 1
    has_subhourly = np.logical_or.reduceat(is_subhourly, starts)

    data = samples.tobytes()
    offsets = [*(starts * SAMPLE_DTYPE.itemsize).tolist(), len(data)]
    blobs = compress_each((data[start:stop] for start, stop in pairwise(offsets)), MIN_COMPRESSED_BYTES)
    expires_at = now_seconds + HOURLY_RETENTION_SECONDS
    records = [
        (*sensors[index].key, week, *sensors[index].sensor_key, None if is_permanent else expires_at, blob)
        for index, week, is_permanent, blob in zip(
            sensor_indices.tolist(), weeks[starts].tolist(), has_subhourly.tolist(), blobs, strict=True
        )
    ]
    store.db.executemany("REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?)", records)


def _has_changed(old_samples: np.ndarray, samples: np.ndarray) -> bool:
    return len(samples) != len(old_samples) or samples.tobytes() != old_samples.tobytes()


def _differs(values: np.ndarray, other_values: np.ndarray) -> np.ndarray:
    return (values != other_values) & ~(np.isnan(values) & np.isnan(other_values))


def _is_usable(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) & ~is_missing_value_code(values)


def _to_timestamps(hours: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((hours * SECONDS_PER_HOUR).astype("datetime64[s]"), tz="UTC")
