"""Adding readings to the archive: assigning each row's arrival hour, and skipping the values that are unchanged.

`archive` explains the fields `seen` and `place`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..models.core.arrivals import ARRIVAL_DTYPE
from ..models.core.quality_control import REVISION_WINDOW_HOURS, mask_invalid_values
from ..models.core.sampling import find_last_indices
from ..models.errors import InputError
from ..models.hours import to_hour
from . import archive, input_warnings, locations, metadata, premature, samples, station_case
from .codec import compress_each
from .readings import Readings, list_names, map_names, to_unix_seconds
from .source_timezone import record_source_timezone
from .store import Store

DEFAULT_NWP_DELAY_HOURS = 6
"""The time from a run's start to its publication, if its source gives none."""
CHUNK_HOURS = 30 * 24
HOUR_BITS = 21
"""The width of an hour in a packed row key."""
MAX_VARIABLES = 200
_SERIES_SHIFT = 2 * HOUR_BITS
_GROUP_SHIFT = _SERIES_SHIFT + 9
"""A packed row key holds, from its lowest bit: the hour, the run hour, the variable and the index of its group."""
_MAX_BATCH_GROUPS = 2 ** (63 - _GROUP_SHIFT)
_BATCH_ROWS = 100_000
MAX_INGEST_REPORTS = 5
MAX_NOTES_PER_REPORT = 20


@dataclass
class IngestResult:
    """Counts of hourly and daily values, and `notes` on what was skipped or assigned to another id."""

    new_count: int = 0
    revised_count: int = 0
    unchanged_count: int = 0
    notes: list[str] = field(default_factory=list)


class _Changes(NamedTuple):
    """The delivered rows that differ from the archive, by ascending packed key, and which revise a stored value."""

    rows: np.ndarray
    keys: np.ndarray
    is_revision: np.ndarray
    unchanged_count: int


def ingest_readings(
    store: Store,
    readings: Readings,
    source: str,
    now: datetime,
    *,
    is_history: bool = False,
    delay_hours: int = 0,
    day_offset: int = 0,
    cutoff: datetime | None = None,
) -> IngestResult:
    """Store the new and changed values of `readings`, in one transaction.

    A row's arrival hour is after the watermark, unless the row is backdated: it then gets the arrival hour that it
    would have had if delivered on time. Only new rows older than the revision window are backdated, and only if
    `is_history` is set or they precede the store's first issue.

    Args:
        source: The name of the file or feed.
        is_history: Whether `readings` is an import of past data. If not, a revision arrives at `now`.
        delay_hours: The time from the end of a measurement's hour to its arrival. A run arrives when it is published.
        day_offset: The UTC offset of the legal day, in hours.
        cutoff: A measurement whose hour or legal day has not ended at this time is skipped. Defaults to `now`.

    Raises:
        InputError: `readings` cannot be stored. Any other exception is not caused by `readings`.
    """
    if "run" in readings.daily and readings.daily["run"].notna().any():
        raise InputError(
            "Daily values with a run time are a forecast, which needs a name: `smogcast import` takes one."
        )
    result = IngestResult()
    with store.transaction():
        record_source_timezone(store, readings.timezone)
        readings = samples.merge_samples(store, readings, cutoff or now)
        filtered = premature.remove_premature_values(readings, cutoff or now, day_offset)
        _report_premature_values(store, filtered, source, now, result)
        readings = _merge_case_variants(store, filtered.readings, now, result)
        locations.upsert_locations(store, readings.stations)
        if not readings.daily.empty:
            _add_daily_values(store, readings.daily, result)
        for table, is_completion in samples.split_completions(readings.rows):
            rows = _to_rows(store, table, now, delay_hours)
            _add_hourly_rows(store, rows, source, now, result, is_history=is_history, is_completion=is_completion)
        if result.new_count or result.revised_count or result.notes:
            _save_ingest_report(store, source, now, result, result.notes + readings.notes)
    return result


def _report_premature_values(
    store: Store, filtered: premature.FilteredReadings, source: str, now: datetime, result: IngestResult
) -> None:
    if filtered.future_count:
        note = (
            f"Skipped {filtered.future_count:,} values from the future. Check the source's clock and time zone; "
            "a forecast needs a `run` column."
        )
        result.notes.append(note)
        input_warnings.add_warning(store, f"{source}: {note}", now)
    if filtered.in_progress_count:
        result.notes.append(
            f"Skipped {filtered.in_progress_count:,} values of the hour or day in progress; send them again once it "
            'has ended. If the timestamps mark the end of the hour, set `stamp = "end"`.'
        )


def _merge_case_variants(store: Store, readings: Readings, now: datetime, result: IngestResult) -> Readings:
    variants = station_case.find_case_variants(store, readings)
    for variant_id, stored_id in variants.items():
        note = f"The id {variant_id} was read as {stored_id}, from which it differs only in letter case."
        result.notes.append(note)
        input_warnings.add_warning(store, note, now)
    return station_case.rename_stations(readings, variants)


def _save_ingest_report(store: Store, source: str, now: datetime, result: IngestResult, notes: list[str]) -> None:
    """Record the source's last delivery for `smogcast status`. Deliveries with the same `now` are summed."""
    reports = {report["source"]: report for report in metadata.INGEST_REPORTS.get(store)}
    report = reports.pop(source, None)
    if report is None or report["at"] != now.timestamp():
        report = metadata.IngestReport(source=source, at=now.timestamp(), new=0, revised=0, notes=[])
    report["new"] += result.new_count
    report["revised"] += result.revised_count
    report["notes"] = list(dict.fromkeys(report["notes"] + notes))[:MAX_NOTES_PER_REPORT]
    metadata.INGEST_REPORTS.set(store, [report, *reports.values()][:MAX_INGEST_REPORTS])


def _add_hourly_rows(
    store: Store,
    rows: np.ndarray,
    source: str,
    now: datetime,
    result: IngestResult,
    *,
    is_history: bool,
    is_completion: bool,
) -> None:
    location_ids = {number: location_id for location_id, number in locations.get_location_numbers(store).items()}
    watermark = metadata.WATERMARK.get_or(store, archive.UNBOUNDED_HOUR_RANGE[0])
    first_issue_hour = metadata.FIRST_ISSUE_HOUR.get_or(store, archive.UNBOUNDED_HOUR_RANGE[0])
    for batch, group_starts in _split_into_batches(rows):
        changed_rows, keys, is_revision, unchanged_count = _find_changes(store, location_ids, batch, group_starts)
        result.revised_count += int(is_revision.sum())
        result.new_count += int((~is_revision).sum())
        result.unchanged_count += unchanged_count
        if not len(changed_rows):
            continue

        _extend_series(store, changed_rows, keys, ~is_revision)
        if is_completion:  # further samples of an hour get the arrival hour of a first delivery
            is_revision = np.zeros_like(is_revision)
        arrival_hours = changed_rows["seen"]
        if not is_history:
            arrival_hours = np.where(is_revision, np.maximum(arrival_hours, to_hour(now)), arrival_hours)
        is_past_data = is_history | (arrival_hours <= first_issue_hour)
        is_before_revision_window = arrival_hours <= watermark + 1 - REVISION_WINDOW_HOURS
        is_backdated = is_past_data & ~is_revision & is_before_revision_window
        changed_rows["seen"] = np.where(is_backdated, arrival_hours, np.maximum(arrival_hours, watermark + 1))
        backdated_groups = np.unique(keys[is_backdated] >> _GROUP_SHIFT)
        store.db.executemany(
            "UPDATE places SET backdated = backdated + 1 WHERE number = ?",
            batch["place"][group_starts[backdated_groups], None].tolist(),
        )
        _insert_chunks(store, changed_rows, keys, source, now)


def _split_into_batches(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield about `_BATCH_ROWS` rows at a time in whole groups, with the index of each group's first row.

    A group holds one location's measurements, or its forecasts.
    """
    group_keys = np.where(rows["run"] > 0, rows["place"] * 2 + 1, rows["place"] * 2)
    order = np.argsort(group_keys, kind="stable")
    group_starts = _find_run_starts(group_keys[order])
    batch_keys = group_starts // _BATCH_ROWS + np.arange(len(group_starts)) // _MAX_BATCH_GROUPS
    group_bounds = np.append(group_starts, len(rows))
    for first_group, stop_group in pairwise([*_find_run_starts(batch_keys), len(group_starts)]):
        start, stop = group_bounds[first_group], group_bounds[stop_group]
        yield rows.take(order[start:stop]), group_starts[first_group:stop_group] - start


def _find_run_starts(keys: np.ndarray) -> np.ndarray:
    """Return the index of the first key of each run of equal `keys`."""
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(is_start)


def _to_rows(store: Store, table: pd.DataFrame, now: datetime, delay_hours: int) -> np.ndarray:
    """Convert `table`, which has the columns of `Readings.rows`, to rows with their on-time arrival hours."""
    rows = np.zeros(len(table), ARRIVAL_DTYPE)
    rows["place"], rows["variable"] = _assign_numbers(store, table)
    rows["value"] = table["value"].to_numpy()
    rows["hour"] = _to_hours(table["time"])
    earliest_hours = rows["hour"] + 1.0
    due_hours = earliest_hours + delay_hours
    if "ends_late" in table:
        due_hours[table["ends_late"].eq(True).to_numpy()] += 1

    is_forecast = table["run"].notna().to_numpy() if "run" in table else np.zeros(len(table), bool)
    if is_forecast.any():
        forecasts = table[is_forecast]
        run_hours = _to_hours(forecasts["run"])
        available_hours = np.full(len(forecasts), np.nan)
        if "available" in forecasts:
            available_hours = _to_hours(forecasts["available"])
        rows["run"][is_forecast] = run_hours
        earliest_hours[is_forecast] = np.fmax(run_hours, available_hours)
        due_hours[is_forecast] = np.where(
            np.isnan(available_hours), run_hours + DEFAULT_NWP_DELAY_HOURS, np.ceil(earliest_hours[is_forecast])
        )
    # A value that has been received is available to the current issue, regardless of its source's usual delay.
    is_available_now = earliest_hours <= now.timestamp() / 3600
    rows["seen"] = np.where(is_available_now, np.minimum(due_hours, to_hour(now)), due_hours)
    return rows


def _to_hours(times: pd.Series) -> np.ndarray:
    """Return fractional hours since 1970, with NaN for NaT. Raises `InputError` if one exceeds `HOUR_BITS`."""
    hours = to_unix_seconds(times) / 3600
    is_out_of_range = (hours < 1) | (hours >= 2**HOUR_BITS)
    if is_out_of_range.any():
        raise InputError(f"The time {times.iloc[is_out_of_range.argmax()]} is outside 1970 to 2208. Check the dates.")
    return hours


def _assign_numbers(store: Store, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's location number and variable number, after registering the new locations and variables."""
    station_column = table["station"]
    variable_column = table["variable"]
    number_by_location = locations.get_location_numbers(store, list_names(station_column))
    number_by_variable = locations.get_variable_numbers(store, list_names(variable_column))
    if len(number_by_variable) > MAX_VARIABLES:
        raise InputError(f"A store holds at most {MAX_VARIABLES} variables. Are these columns really stations?")
    return map_names(station_column, number_by_location), map_names(variable_column, number_by_variable)


def _find_changes(store: Store, location_ids: dict[int, str], rows: np.ndarray, group_starts: np.ndarray) -> _Changes:
    """Compare a batch of `rows` with the archive. A revision never arrives before the value that it replaces."""
    group_ranges = _compute_ranges(rows, group_starts, "hour").tolist()
    stored_groups = [
        archive.load_location_rows(store, location_ids[number], bool(is_forecast), "hour", first_hour, last_hour)
        for number, is_forecast, first_hour, last_hour in group_ranges
    ]
    keys, rows = _deduplicate_rows(rows, np.diff(group_starts, append=len(rows)))
    stored_rows = archive.concatenate_rows(stored_groups)
    is_stored = np.zeros(len(rows), bool)
    stored_values = np.full(len(rows), np.nan)
    if len(stored_rows):
        stored_keys, stored_rows = _deduplicate_rows(stored_rows, np.array([len(group) for group in stored_groups]))
        indices = np.searchsorted(stored_keys, keys).clip(max=len(stored_rows) - 1)
        is_stored = stored_keys[indices] == keys
        stored_values = np.where(is_stored, stored_rows["value"][indices], np.nan)
        rows["seen"] = np.where(is_stored, np.maximum(rows["seen"], stored_rows["seen"][indices]), rows["seen"])
    is_changed = (rows["value"] != stored_values) & ~(np.isnan(rows["value"]) & np.isnan(stored_values))
    unchanged_count = int((is_stored & ~is_changed).sum())
    return _Changes(np.compress(is_changed, rows), keys[is_changed], is_stored[is_changed], unchanged_count)


def _deduplicate_rows(rows: np.ndarray, group_sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct packed keys of consecutive groups of `rows` in ascending order, and the last row for each."""
    keys = (rows["variable"].astype(np.int64) << HOUR_BITS | rows["run"]) << HOUR_BITS | rows["hour"]
    keys |= np.repeat(np.arange(len(group_sizes)) << _GROUP_SHIFT, group_sizes)
    indices = find_last_indices(keys)
    return keys[indices], rows.take(indices)


def _compute_ranges(rows: np.ndarray, starts: np.ndarray, *fields: str) -> np.ndarray:
    """Describe the segments of `rows` that begin at `starts`, each of which is within one group.

    Returns:
        For each segment: its location number, 1 if it holds forecasts, and the minimum and maximum of each of `fields`.
    """
    columns = [rows["place"][starts], rows["run"][starts] > 0]
    for name in fields:
        columns += [np.minimum.reduceat(rows[name], starts), np.maximum.reduceat(rows[name], starts)]
    return np.column_stack(columns)


def _extend_series(store: Store, rows: np.ndarray, keys: np.ndarray, is_new: np.ndarray) -> None:
    """Extend each series' hour range to cover `rows`, and add those that are `is_new` to its `value_count`."""
    starts = _find_run_starts(keys >> _SERIES_SHIFT)
    new_counts = np.add.reduceat(is_new, starts, dtype=np.int64)
    store.db.executemany(
        """INSERT INTO series (place, forecast, first_hour, last_hour, variable, value_count) VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET
               first_hour = min(first_hour, excluded.first_hour), last_hour = max(last_hour, excluded.last_hour),
               value_count = value_count + excluded.value_count""",
        np.column_stack([_compute_ranges(rows, starts, "hour"), rows["variable"][starts], new_counts]).tolist(),
    )


def _insert_chunks(store: Store, rows: np.ndarray, keys: np.ndarray, source: str, now: datetime) -> None:
    """Append `rows` to the archive, as one compressed chunk for each group and period of `CHUNK_HOURS`."""
    chunk_keys = (keys >> _GROUP_SHIFT << HOUR_BITS) | (rows["hour"] // CHUNK_HOURS)
    order = np.argsort(chunk_keys, kind="stable")
    rows = rows.take(order)
    starts = _find_run_starts(chunk_keys[order])
    ranges = _compute_ranges(rows, starts, "hour", "seen").tolist()
    blobs = compress_each(rows[start:stop].tobytes() for start, stop in pairwise([*starts.tolist(), len(rows)]))
    arrived_at = now.timestamp()
    store.db.executemany(
        "INSERT INTO arrivals VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((*chunk_range, arrived_at, source, blob) for chunk_range, blob in zip(ranges, blobs, strict=True)),
    )


def _add_daily_values(store: Store, table: pd.DataFrame, result: IngestResult) -> None:
    """Store official daily values. They bypass quality control, so an invalid value is stored as NULL."""
    values = table["value"].to_numpy(float, copy=True)
    for variable, indices in table.groupby("variable", observed=True).indices.items():
        values[indices] = mask_invalid_values(values[indices, None], (str(variable),))[:, 0]
    location_numbers, variable_numbers = _assign_numbers(store, table)
    days = pd.to_datetime(table["day"]).dt.strftime("%Y-%m-%d")
    rows = list(zip(location_numbers.tolist(), variable_numbers.tolist(), days.tolist(), values.tolist(), strict=True))
    update = """UPDATE daily_values SET value = ?4
                WHERE place = ?1 AND variable = ?2 AND day = ?3 AND value IS NOT ?4"""
    revised_count = store.db.executemany(update, rows).rowcount
    new_count = store.db.executemany("INSERT OR IGNORE INTO daily_values VALUES (?, ?, ?, ?)", rows).rowcount
    result.new_count += new_count
    result.revised_count += revised_count
    result.unchanged_count += len(rows) - new_count - revised_count
