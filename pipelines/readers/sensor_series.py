"""The series that a reader passes to `ReadingsCollector`."""

from dataclasses import dataclass

import numpy as np


@dataclass
class SensorSeries:
    """One sensor's values, in any order. All times are seconds since 1970, UTC.

    Attributes:
        values: NaN where the source marks a value invalid. Gaps must be omitted.
        unit: Empty if `values` are already in smogcast's unit.
        is_period_end: Whether `times` mark the end of each period.
        period_minutes: The length of each period, at most 60. If None, it is inferred from the spacing of `times`.
        run_times, available_times: For a forecast, when its model run started and when it was published.
        sensor: The source's name for the sensor, if any.
        may_be_partial: Whether values that look hourly and have no `period_minutes` may be sub-hourly samples.
    """

    station: str
    variable: str
    times: np.ndarray
    values: np.ndarray
    unit: str = ""
    is_period_end: bool = False
    period_minutes: np.ndarray | float | None = None
    run_times: np.ndarray | None = None
    available_times: np.ndarray | None = None
    sensor: str = ""
    may_be_partial: bool = False


@dataclass
class HourlySeriesBatch:
    """Several sensors' measurements of one variable, one sensor after another, that need no sorting or averaging.

    Attributes:
        sensors: Each sensor's station id and name.
        row_counts: Each sensor's number of rows.
        times: Whole UTC hours, distinct and ascending for each sensor. The other fields are those of `SensorSeries`.
    """

    sensors: list[tuple[str, str]]
    row_counts: list[int]
    variable: str
    times: np.ndarray
    values: np.ndarray
    unit: str
    is_period_end: bool
    may_be_partial: bool
