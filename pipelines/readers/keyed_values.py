"""A series as parallel arrays with one sortable key a row, and the operations on several such series."""

from typing import NamedTuple

import numpy as np

from ...models.core.quality_control import STUCK_HOURS_WHEN_LOW, QualityFlag, flag_values
from ...models.core.sampling import SECONDS_PER_HOUR

TIME_BITS = 34


class KeyedValues(NamedTuple):
    """Values with sortable keys: the time in seconds in the low `TIME_BITS` bits, and the run hour above them."""

    keys: np.ndarray
    values: np.ndarray
    available_times: np.ndarray | None = None

    def take_rows(self, rows: np.ndarray) -> KeyedValues:
        available_times = None if self.available_times is None else self.available_times[rows]
        return KeyedValues(self.keys[rows], self.values[rows], available_times)

    @property
    def has_runs(self) -> bool:
        return bool(self.keys.max(initial=0) >> TIME_BITS)


def concatenate_values(parts: list[KeyedValues]) -> KeyedValues:
    available_times = None
    if any(part.available_times is not None for part in parts):
        available_times = np.concatenate(
            [
                np.full(len(part.keys), np.nan) if part.available_times is None else part.available_times
                for part in parts
            ]
        )
    keys = np.concatenate([part.keys for part in parts])
    values = np.concatenate([part.values for part in parts])
    return KeyedValues(keys, values, available_times)


def count_flags_by_series(batch: list[KeyedValues], variable: str) -> np.ndarray:
    """Return the number of values with each `QualityFlag` other than `NONE`, shape (series, flags)."""
    rows = concatenate_values(batch)
    series_ends = np.cumsum([len(series.keys) for series in batch])
    # A NaN at each gap ends a sequence of equal values. Those after a series keep it out of the next one's context.
    row_count = len(rows.values)
    padding_counts = np.zeros(row_count + 1, np.int64)
    padding_counts[1:-1] = np.diff(rows.keys) != SECONDS_PER_HOUR
    padding_counts[series_ends] = STUCK_HOURS_WHEN_LOW
    padded_indices = np.arange(row_count) + padding_counts[:-1].cumsum()
    values = np.full(row_count + padding_counts.sum(), np.nan)
    values[padded_indices] = rows.values
    flags = flag_values(values[:, None], (variable,))[padded_indices, 0]
    flagged_rows = np.flatnonzero(flags)
    counts = np.zeros((len(batch), len(QualityFlag)), np.int64)
    np.add.at(counts, (np.searchsorted(series_ends, flagged_rows, "right"), flags[flagged_rows]), 1)
    return counts
