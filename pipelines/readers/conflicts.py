"""Resolve or explain rows of one series that have the same time and different values."""

from collections.abc import Sequence

import numpy as np

from ...models.core.variables import is_missing_value_code
from .sheet import Column, is_number


def find_clock_change_placeholders(times: np.ndarray, timestamp_codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that only fill the hour that a clock change omits, in a table with 24 hours a day.

    Such a row has no reading, and its time either does not exist or equals that of a differently written timestamp.

    Args:
        times: Unix seconds, NaN for a local time that does not exist.
        timestamp_codes: Equal for rows whose timestamps are written alike.
    """
    is_unusable = np.isnan(values) | is_missing_value_code(values)
    is_empty = is_unusable | (values == 0)
    is_placeholder = is_empty & np.isnan(times)
    if not is_empty.any():
        return is_placeholder
    # An unusable value ranks below zero, which can be a reading.
    ranks = is_empty.astype(np.int8) + is_unusable
    order = np.lexsort((ranks, times))
    better_rows, worse_rows = order[:-1], order[1:]
    is_same_time = times[better_rows] == times[worse_rows]
    is_other_timestamp = timestamp_codes[better_rows] != timestamp_codes[worse_rows]
    is_placeholder[worse_rows[is_same_time & is_other_timestamp & (ranks[worse_rows] > ranks[better_rows])]] = True
    return is_placeholder


def find_distinguishing_column(
    keys: Sequence[np.ndarray], values: np.ndarray, rows: np.ndarray, columns: Sequence[Column]
) -> Column | None:
    """Return the one of `columns` that identifies several series among `rows`, or None if there is none.

    Such a column differs wherever two rows have equal `keys` and different `values`, and its texts repeat.

    Args:
        keys, values: Shape (len(rows),).
    """
    if not columns or (np.diff(keys[0]) > 0).all():
        return None
    order = np.lexsort(keys)
    is_conflict = np.abs(np.diff(values[order])) > 0
    for key in keys:
        is_conflict &= np.diff(key[order]) == 0
    conflict_count = is_conflict.sum()
    if not conflict_count:
        return None
    first_rows = rows[order[:-1][is_conflict]]
    second_rows = rows[order[1:][is_conflict]]
    candidates = []
    for column in columns:
        text_indices = column.text_indices
        if (text_indices[first_rows] == text_indices[second_rows]).any():
            continue
        text_count = len(np.unique(text_indices[rows]))
        is_numeric = all(map(is_number, column.sample_texts))
        repeats_texts = text_count <= len(rows) / 2 and (conflict_count > 1 or not is_numeric)
        is_single_time = conflict_count >= len(rows) / 2 and not is_numeric
        if repeats_texts or is_single_time:
            candidates.append((is_numeric, text_count, column))
    return min(candidates, key=lambda candidate: candidate[:2])[2] if candidates else None
