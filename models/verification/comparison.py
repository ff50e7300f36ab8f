"""Score outside forecasts beside smogcast's bulletins, on the cases that both have."""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..core.numerics import compute_finite_mean
from ..core.outside_input import CHEMISTRY_MODEL_NAME, list_outside_variables
from ..core.quality_control import mask_invalid_values
from ..core.region import Region
from ..core.variables import describe_variable
from .bootstrap import MIN_BOOTSTRAP_DAYS, compute_mean_interval
from .daily import MIN_VALID_HOURS

MAX_ISSUE_AGE_HOURS = 24
"""An outside forecast that was issued longer before the bulletin is not compared with it."""


@dataclass(frozen=True)
class ForecastComparison:
    """One outside forecast against the bulletins, for tomorrow. Errors are in µg/m³.

    Attributes:
        quantity: `daily mean` or `hourly`.
        cases: The number of station-days or station-hours that have both forecasts and a reading.
        mae, bias: The mean absolute error and the mean error of smogcast's mean forecast.
        other_mae, other_bias: The same for the outside forecast, as it was issued.
        difference: `mae` minus `other_mae`, so negative where smogcast is better.
        difference_low, difference_high: Its 95% interval; None with fewer than `MIN_BOOTSTRAP_DAYS` days.
        issued_later_hours: How long after the bulletin the outside forecast was issued, on average.
    """

    forecast: str
    pollutant: str
    quantity: str
    days: int
    cases: int
    mae: float
    other_mae: float
    difference: float
    difference_low: float | None
    difference_high: float | None
    bias: float
    other_bias: float
    issued_later_hours: float

    @property
    def description(self) -> str:
        """The result as one sentence."""
        low = self.difference_low
        high = self.difference_high
        if low is None or high is None:
            verdict = f"A verdict needs {MIN_BOOTSTRAP_DAYS} days"
        else:
            interval = f"(95% interval of the difference: {low:+.1f} to {high:+.1f})"
            if high < 0:
                verdict = f"smogcast is better {interval}"
            elif low > 0:
                verdict = f"{self.forecast} is better {interval}"
            else:
                verdict = f"Neither is clearly better {interval}"
        return (
            f"Tomorrow's {self.quantity} {describe_variable(self.pollutant).label} on {self.days} days: smogcast was "
            f"off by {self.mae:.1f} µg/m³ on average, and {self.forecast} by {self.other_mae:.1f}. {verdict}."
        )


class _Term(IntEnum):
    """The columns of the daily sums."""

    COUNT = 0
    ABSOLUTE_ERROR = 1
    OTHER_ABSOLUTE_ERROR = 2
    ERROR = 3
    OTHER_ERROR = 4
    ISSUE_OFFSET = 5


class ComparisonAccumulator:
    """Sums the errors of any regions over `day_count` forecast days from `first_day`, a legal day since 1970."""

    def __init__(self, first_day: int, day_count: int) -> None:
        self._days = first_day + np.arange(day_count)
        self._sums = defaultdict[tuple[str, str, str], np.ndarray](lambda: np.zeros((day_count, len(_Term))))

    def add_region(
        self, region: Region, outside_rows: np.ndarray, pollutant: str, forecast: np.ndarray, observed: np.ndarray
    ) -> None:
        """Add one pollutant of `region`.

        Args:
            outside_rows: The region's `Arrivals.outside`.
            forecast: `[24 * day_count, station]` each day's mean forecast in the bulletin of the day before, or NaN.
            observed: The usable readings on the same axes.
        """
        forecast = forecast.reshape(len(self._days), 24, -1)
        observed = observed.reshape(forecast.shape)
        variables = list_outside_variables(region)
        daily_variables = {variable for variable in variables if variable.is_daily}
        for variable_index, variable in enumerate(variables):
            if variable.pollutant != pollutant:
                continue
            rows = outside_rows.compress(outside_rows["variable"] == variable_index)
            if variable.name == CHEMISTRY_MODEL_NAME:  # Its archived values, which arrive late, were never forecasts.
                rows = rows.compress(rows["seen"] <= rows["hour"])
            other, issue_offsets = self._select_nearest_runs(region, rows, pollutant)
            if not variable.is_daily:
                self._add_cases((variable.name, pollutant, "hourly"), forecast, other, observed, issue_offsets)
            # A forecast that has both kinds is judged by the daily means that it states.
            if variable.is_daily or variable._replace(is_daily=True) not in daily_variables:
                means = [_compute_daily_means(values) for values in (forecast, other, observed)]
                self._add_cases((variable.name, pollutant, "daily mean"), *means, issue_offsets=issue_offsets)

    def list_comparisons(self) -> list[ForecastComparison]:
        """Return a comparison for each forecast, pollutant and quantity that has any case."""
        return [_build_comparison(*key, sums) for key, sums in sorted(self._sums.items()) if sums.any()]

    def _select_nearest_runs(self, region: Region, rows: np.ndarray, pollutant: str) -> tuple[np.ndarray, np.ndarray]:
        """Select for each day and station the run that was issued nearest in time to the bulletin, and before the day.

        Returns:
            Its values `[day, 24, station]`, and `[day, 1, station]` the hours from the bulletin to its issue.
        """
        day_start_hours = 24 * self._days - region.day_offset
        values = np.full((len(self._days), 24, len(region.stations)), np.nan)
        day_indices, hours_of_day = np.divmod(rows["hour"] - day_start_hours[0], 24)
        hours_before_day = rows["hour"] - hours_of_day - rows["run"]
        offsets = 24 - region.bulletin_hour - hours_before_day
        is_eligible = (day_indices >= 0) & (day_indices < len(values)) & (hours_before_day > 0)
        is_eligible &= offsets >= -MAX_ISSUE_AGE_HOURS

        issue_offsets = np.full((len(values), 1, len(region.stations)), np.nan)
        # The nearest run comes last, and of two equally near the earlier.
        for offset in sorted(set(offsets[is_eligible].tolist()), key=lambda hours: (abs(hours), hours), reverse=True):
            in_run = is_eligible & (offsets == offset)
            run_values = np.full_like(values, np.nan)
            run_values[day_indices[in_run], hours_of_day[in_run], rows["place"][in_run]] = rows["value"][in_run]
            run_values = mask_invalid_values(run_values[..., None], (pollutant,))[..., 0]
            covers_day = np.isfinite(run_values).sum(axis=1, keepdims=True) >= MIN_VALID_HOURS
            values = np.where(covers_day, run_values, values)
            issue_offsets[covers_day] = offset
        return values, issue_offsets

    def _add_cases(
        self,
        key: tuple[str, str, str],
        forecast: np.ndarray,
        other: np.ndarray,
        observed: np.ndarray,
        issue_offsets: np.ndarray,
    ) -> None:
        """Add the cases `[day, hour, station]` in which all three values exist."""
        errors = forecast - observed
        other_errors = other - observed
        terms = np.broadcast_arrays(1, np.abs(errors), np.abs(other_errors), errors, other_errors, issue_offsets)
        self._sums[key] += np.where(np.isfinite(errors + other_errors), terms, 0).sum(axis=(2, 3)).T


def _compute_daily_means(values: np.ndarray) -> np.ndarray:
    """Return `[day, 1, station]` from `values[day, 24, station]`; NaN with fewer than `MIN_VALID_HOURS`."""
    has_capture = np.isfinite(values).sum(axis=1) >= MIN_VALID_HOURS
    return np.where(has_capture, compute_finite_mean(values, 1), np.nan)[:, None]


def _build_comparison(name: str, pollutant: str, quantity: str, daily_sums: np.ndarray) -> ForecastComparison:
    daily_sums = daily_sums[daily_sums[:, _Term.COUNT] > 0]
    counts = daily_sums[:, _Term.COUNT]
    means = (daily_sums.sum(axis=0) / counts.sum()).tolist()
    differences = daily_sums[:, _Term.ABSOLUTE_ERROR] - daily_sums[:, _Term.OTHER_ABSOLUTE_ERROR]
    low, high = compute_mean_interval(differences, counts) or (None, None)
    return ForecastComparison(
        forecast=name,
        pollutant=pollutant,
        quantity=quantity,
        days=len(counts),
        cases=int(counts.sum()),
        mae=means[_Term.ABSOLUTE_ERROR],
        other_mae=means[_Term.OTHER_ABSOLUTE_ERROR],
        difference=means[_Term.ABSOLUTE_ERROR] - means[_Term.OTHER_ABSOLUTE_ERROR],
        difference_low=low,
        difference_high=high,
        bias=means[_Term.ERROR],
        other_bias=means[_Term.OTHER_ERROR],
        issued_later_hours=means[_Term.ISSUE_OFFSET],
    )
