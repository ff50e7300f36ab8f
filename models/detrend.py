"""The Detrend stage: causal rolling baselines, a seasonal level and a daily cycle that follows civil time.

They are means of `to_log(concentration)`, in which pollution is nearly Gaussian and the cycle nearly additive.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import field

from .core.calendar import get_day_type
from .core.horizon import HORIZON_HOURS
from .core.issue import CleanedIssue
from .core.numerics import divide_or_nan
from .core.quality_control import LOOKBACK_HOURS, NWP_LOOKBACK_HOURS, SETTLING_HOURS, InputWindow
from .core.stored import StoredRecord
from .hours import get_civil_hours

LOG_OFFSET = 5.0
"""µg/m³ added before the logarithm, so that noise around zero does not dominate."""
LEVEL_HALF_LIFE_HOURS = 21 * 24
"""The half-life of the seasonal level and the daily cycle."""
SLOW_LEVEL_HALF_LIFE_HOURS = 90 * 24
"""The half-life of the slow level, which captures the persistent differences between stations."""
CYCLE_SLOT_COUNT = 3 * 24
"""The daily cycle has one slot for each day type and hour of the day."""
MIN_MEASURED_WEATHER_SHARE = 0.1
"""With fewer measurements for each forecast hour, the weather's level comes from the forecasts."""
DEFAULT_CONCENTRATION = 20.0
"""µg/m³ assumed for a pollutant of which the whole region has no reading yet."""
_HOURLY_DECAY = 0.5 ** (1 / np.array([LEVEL_HALF_LIFE_HOURS] * CYCLE_SLOT_COUNT + [SLOW_LEVEL_HALF_LIFE_HOURS]))
"""For each row of `BaselineState.moments`."""


def to_log(concentration: np.ndarray) -> np.ndarray:
    """Return `log(concentration + LOG_OFFSET)` for µg/m³. Negative concentrations count as zero."""
    return np.log(np.maximum(concentration, 0) + LOG_OFFSET)


def from_log(logarithm: np.ndarray) -> np.ndarray:
    """Invert `to_log`, and return non-negative concentrations in µg/m³."""
    return np.maximum(np.exp(logarithm) - LOG_OFFSET, 0)


@dataclass(frozen=True)
class Baselines:
    """The baselines as of one issue time, in `to_log` units. A series with little data is shrunk towards its region.

    The `variable` axis is `Region.measured_variables`.

    Attributes:
        level: `[station, variable]` seasonal level.
        slow_level: `[station, variable]` level over several months.
        expected: `[LOOKBACK_HOURS + HORIZON_HOURS, station, variable]` level plus daily cycle.
        anomaly: `[LOOKBACK_HOURS, station, variable]` usable readings minus `expected`; NaN in gaps.
        settled_anomaly: `[1 + elapsed_hours, station, variable]` anomalies of the newly settled hours, preceded by the
            hour before them. They do not depend on which issues were skipped, so running sums must use these.
        has_measurements: `[station, variable]` whether the series has ever had a usable reading.
        reading_count: `[station, variable]` the effective number of readings behind `slow_level`.
        weather_level: `[site, weather variable]` the mean weather over the period of `level`, in its own units.
    """

    level: np.ndarray
    slow_level: np.ndarray
    expected: np.ndarray
    anomaly: np.ndarray
    settled_anomaly: np.ndarray
    has_measurements: np.ndarray
    reading_count: np.ndarray
    weather_level: np.ndarray


@dataclass(frozen=True)
class DetrendedIssue(CleanedIssue):
    """An issue after the Detrend stage."""

    baselines: Baselines


class BaselineState(StoredRecord, frozen=True):
    """The Detrend stage's state.

    Attributes:
        moments: `[(count, sum), CYCLE_SLOT_COUNT + 1, station, variable]` exponentially weighted sums for each cycle
            slot, followed by those for the slow level.
        reference_baseline: `[CYCLE_SLOT_COUNT, station, variable]` the baseline at the last learning issue.
        weather_moments: `[(count, sum), (measured, forecast), site, weather variable]` exponentially weighted sums of
            the day before each learning issue; None in store format 1.
    """

    moments: np.ndarray = field(name="moments")
    reference_baseline: np.ndarray = field(name="reference")
    weather_moments: np.ndarray | None = field(name="weather", default=None)


def update_baselines(state: BaselineState | None, issue: CleanedIssue) -> tuple[BaselineState, Baselines]:
    """Return the next state and the issue's baselines.

    Newly settled hours are added to the state. Hours that may still be revised count for this issue only.
    """
    region = issue.region
    log_readings = to_log(issue.inputs.readings.astype(float))
    civil_hours = get_civil_hours(issue.hour - LOOKBACK_HOURS, issue.hour + HORIZON_HOURS, region.timezone)
    slots = get_day_type(civil_hours, region.country) * 24 + civil_hours % 24
    if state is None:
        empty_moments = np.zeros((2, CYCLE_SLOT_COUNT + 1, *log_readings.shape[1:]))
        _, _, default_baselines = _estimate_baselines(empty_moments)
        state = BaselineState(empty_moments, default_baselines)

    settled_rows = issue.inputs.newly_settled_rows
    provisional_rows = slice(LOOKBACK_HOURS - SETTLING_HOURS, LOOKBACK_HOURS)
    settled_moments = _update_moments(state.moments, log_readings[settled_rows], slots[settled_rows])
    current_moments = _update_moments(settled_moments, log_readings[provisional_rows], slots[provisional_rows])
    level, slow_level, slot_baselines = _estimate_baselines(current_moments)
    expected = slot_baselines[slots]
    anomaly_rows = slice(settled_rows.start - 1, settled_rows.stop)
    weather_moments = _update_weather_moments(state.weather_moments, issue.inputs)
    baselines = Baselines(
        level=level.astype(np.float32),
        slow_level=slow_level.astype(np.float32),
        expected=expected.astype(np.float32),
        anomaly=(log_readings - expected[:LOOKBACK_HOURS]).astype(np.float32),
        settled_anomaly=log_readings[anomaly_rows] - state.reference_baseline[slots[anomaly_rows]],
        has_measurements=current_moments[0, CYCLE_SLOT_COUNT] > 0,
        reading_count=current_moments[0, CYCLE_SLOT_COUNT].astype(np.float32),
        weather_level=_estimate_weather_level(weather_moments),
    )
    if region.is_learning_hour(issue.hour):
        return BaselineState(settled_moments, slot_baselines, weather_moments), baselines
    return BaselineState(settled_moments, state.reference_baseline, state.weather_moments), baselines


def _update_weather_moments(moments: np.ndarray | None, inputs: InputWindow) -> np.ndarray:
    """Return `moments` with the last 24 hours added. Learning issues are 12 hours apart on average."""
    values = np.stack([inputs.weather[-24:], inputs.nwp[0, NWP_LOOKBACK_HOURS - 24 : NWP_LOOKBACK_HOURS]])
    is_present = np.isfinite(values)
    terms = np.stack([is_present, np.where(is_present, values, 0)]).sum(axis=2, dtype=float)
    if moments is None:
        return terms
    return 0.5 ** (12 / LEVEL_HALF_LIFE_HOURS) * moments + terms


def _estimate_weather_level(moments: np.ndarray) -> np.ndarray:
    """Return the mean of the measured weather, or that of the forecasts where it is rarely measured."""
    counts, totals = moments
    measured_mean, forecast_mean = divide_or_nan(totals, counts)
    measured_count, forecast_count = counts
    is_measured = measured_count > MIN_MEASURED_WEATHER_SHARE * forecast_count
    return np.where(is_measured, measured_mean, forecast_mean).astype(np.float32)


def _update_moments(moments: np.ndarray, log_readings: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return `moments` after the consecutive hours of `log_readings[hour, station, variable]` in `slots[hour]`."""
    hour_count = len(log_readings)
    age_hours = np.arange(hour_count)[::-1]
    # Every hour counts for its own slot, and for the slow level in the last row.
    weights = np.zeros((CYCLE_SLOT_COUNT + 1, hour_count))
    weights[slots, np.arange(hour_count)] = _HOURLY_DECAY[0] ** age_hours
    weights[-1] = _HOURLY_DECAY[-1] ** age_hours
    is_present = ~np.isnan(log_readings)
    terms = np.stack([is_present, np.where(is_present, log_readings, 0)]).reshape(2, hour_count, -1)
    return moments * _HOURLY_DECAY[:, None, None] ** hour_count + (weights @ terms).reshape(moments.shape)


def _estimate_baselines(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the level, the slow level and each slot's baseline. Each mean is shrunk towards a more pooled one."""
    counts, totals = moments[:, :CYCLE_SLOT_COUNT]
    slow_counts, slow_totals = moments[:, CYCLE_SLOT_COUNT]
    default_level = to_log(np.array(DEFAULT_CONCENTRATION))
    regional_level = _shrink_mean(slow_totals.sum(0), slow_counts.sum(0), default_level, prior_weight=1e-3)
    slow_level = _shrink_mean(slow_totals, slow_counts, regional_level, prior_weight=6)
    level = _shrink_mean(totals.sum(0), counts.sum(0), slow_level, prior_weight=24)

    # The axes from here on are `[day type, hour of day, station, variable]`. An all-days cycle pools the day types.
    deviations = (totals - counts * level).reshape(3, 24, *level.shape)
    counts = counts.reshape(3, 24, *level.shape)
    regional_cycle = _shrink_mean(deviations.sum(2, keepdims=True), counts.sum(2, keepdims=True), 0, prior_weight=1)
    regional_all_days = _shrink_mean(deviations.sum((0, 2))[:, None], counts.sum((0, 2))[:, None], 0, prior_weight=1)
    station_all_days = _shrink_mean(deviations.sum(0), counts.sum(0), regional_all_days, prior_weight=2)
    prior_cycle = station_all_days + (regional_cycle - regional_all_days) / 2
    cycle = _shrink_mean(deviations, counts, prior_cycle, prior_weight=3)
    return level, slow_level, level + cycle.reshape(CYCLE_SLOT_COUNT, *level.shape)


def _shrink_mean(total: np.ndarray, count: np.ndarray, prior: np.ndarray | float, prior_weight: float) -> np.ndarray:
    """Return the mean of `count` values that sum to `total`, and of `prior_weight` values equal to `prior`."""
    return (total + prior_weight * prior) / (count + prior_weight)
