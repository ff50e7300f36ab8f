"""Premature values: measurements of an hour or a day that had not ended when they arrived."""

from copy import replace
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from .archive import CLOCK_SKEW_SECONDS
from .readings import Readings, to_unix_seconds


@dataclass(frozen=True)
class FilteredReadings:
    """`readings` without premature values, and the numbers of valid values that were removed.

    Attributes:
        in_progress_count: Values of the current hour or day. Many sources send a running mean, so this is no fault.
        future_count: Values of an hour or day that had not begun.
    """

    readings: Readings
    in_progress_count: int
    future_count: int


def remove_premature_values(readings: Readings, now: datetime, day_offset: int) -> FilteredReadings:
    """Remove the measurements whose hour, or legal day at UTC + `day_offset` hours, has not ended at `now`."""
    rows = readings.rows
    hour_start = to_unix_seconds(rows["time"])
    if "run" in rows:
        hour_start = np.where(rows["run"].isna(), hour_start, -np.inf)
    rows, hours_in_progress, future_hours = _filter_table(rows, hour_start, 3600, now)

    day_start = to_unix_seconds(readings.daily["day"]) - day_offset * 3600
    daily, days_in_progress, future_days = _filter_table(readings.daily, day_start, 24 * 3600, now)
    return FilteredReadings(
        replace(readings, rows=rows, daily=daily), hours_in_progress + days_in_progress, future_hours + future_days
    )


def _filter_table(
    table: pd.DataFrame, start_seconds: np.ndarray, period_seconds: int, now: datetime
) -> tuple[pd.DataFrame, int, int]:
    """Return the rows whose period has ended, and the counts of in-progress and of future values."""
    if not (start_seconds + period_seconds > now.timestamp()).any():
        return table, 0, 0
    has_value = table["value"].notna().to_numpy()
    is_future = start_seconds > now.timestamp() + CLOCK_SKEW_SECONDS
    future_count = int((is_future & has_value).sum())
    # Beside future values, a period that is about to end is a placeholder rather than a sign of clock skew.
    tolerance_seconds = 0 if future_count else CLOCK_SKEW_SECONDS
    is_premature = start_seconds + period_seconds > now.timestamp() + tolerance_seconds
    in_progress_count = int((is_premature & has_value).sum()) - future_count
    return table.loc[~is_premature], in_progress_count, future_count
