"""Convert local timestamps to UTC, including the hours that daylight saving time repeats or skips."""

from collections import defaultdict
from datetime import tzinfo

import numpy as np
import pandas as pd

from .timestamps import ParsedTimestamps


def convert_to_utc(
    timestamps: ParsedTimestamps, timezone: tzinfo, is_period_end: bool, series_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Convert each row's timestamp to Unix time.

    If a series has an ambiguous local time twice, the row order decides which is summer time.

    Args:
        timestamps: The parsed column.
        timezone: Applies to the timestamps that have no UTC offset.
        is_period_end: Whether a timestamp marks the end of its period.
        series_codes: The index of each row's series, shape (rows,).

    Returns:
        The seconds since 1970, shape (rows,), and the indices of the rows that remain ambiguous. The seconds are NaN
        for those rows, and for local times that do not exist.
    """
    local_seconds = timestamps.local_seconds
    earliest, latest = _find_utc_candidates(local_seconds, timezone)
    unambiguous = np.where(earliest == latest, earliest, np.nan)
    if is_period_end:
        # Agencies write the instant of a transition with either the old or the new UTC offset.
        earliest_end, latest_end = (seconds + 1 for seconds in _find_utc_candidates(local_seconds - 1, timezone))
        unambiguous = np.where(np.isnan(unambiguous) & (earliest_end == latest_end), earliest_end, unambiguous)
        earliest = np.fmin(earliest, earliest_end)
        latest = np.fmax(latest, latest_end)
    has_offset = ~np.isnan(timestamps.utc_offset_seconds)
    times = np.where(has_offset, local_seconds - timestamps.utc_offset_seconds, unambiguous)[timestamps.codes]

    is_ambiguous = (earliest < latest) & ~has_offset
    ambiguous_rows: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row in np.flatnonzero(is_ambiguous[timestamps.codes]).tolist():
        ambiguous_rows[series_codes[row], timestamps.codes[row]].append(row)
    is_descending = (np.diff(local_seconds) < 0).sum() > len(local_seconds) / 2
    for (_, code), rows in ambiguous_rows.items():
        if len(rows) == 2:
            first_row, second_row = reversed(rows) if is_descending else rows
            times[first_row] = earliest[code]
            times[second_row] = latest[code]
    unresolved_rows = [row for rows in ambiguous_rows.values() for row in rows if np.isnan(times[row])]
    return times, np.array(unresolved_rows, int)


def _find_utc_candidates(local_seconds: np.ndarray, timezone: tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """Return the earliest and the latest Unix time of each local time. Both are NaN if it does not exist."""
    fixed_offset = timezone.utcoffset(None)
    if fixed_offset is not None:
        times = local_seconds - fixed_offset.total_seconds()
        return times, times
    naive_times = pd.DatetimeIndex(np.nan_to_num(local_seconds).astype(np.int64).astype("datetime64[s]"))

    def localise(is_dst: bool) -> np.ndarray:
        times = naive_times.tz_localize(timezone, ambiguous=np.full(len(local_seconds), is_dst), nonexistent="NaT")
        return np.where(times.isna() | np.isnan(local_seconds), np.nan, times.astype(np.int64))

    as_dst = localise(is_dst=True)
    as_standard = localise(is_dst=False)
    return np.minimum(as_dst, as_standard), np.maximum(as_dst, as_standard)
