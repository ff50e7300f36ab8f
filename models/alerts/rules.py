"""Legal thresholds as data, and the functions that evaluate them.

Hourly arrays have time first and stations last, and cover whole legal days. NaN marks a gap.
"""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from math import floor
from typing import Literal, get_args

import numpy as np
from msgspec import field

from ..core.region import Station
from ..core.stored import StoredRecord
from ..core.variables import describe_variable

ThresholdKind = Literal["guideline", "limit", "information", "alert"]
THRESHOLD_KINDS: tuple[ThresholdKind, ...] = get_args(ThresholdKind)
"""In ascending order of severity."""
AveragingPeriod = Literal["hour", "8h", "day", "year"]
MAX_CONSECUTIVE_DAYS = 4
"""A longer run of days would start before the lookback window of an issue."""
MIN_VALID_HOURS_PER_8H_MEAN = 6
"""The number of valid hours that an 8-hour mean needs."""
ROUNDING_TOLERANCE = 1e-9
"""Keeps a mean of exactly 50.5 from rounding down because of floating-point error."""


class Threshold(StoredRecord, frozen=True):
    """The public description of a rule, which is stored with every issue and message.

    Attributes:
        value: µg/m³.
        hours: Consecutive hours that must be above it; a run counts for the day on which it is complete.
        days: Consecutive days on which it must be exceeded; a run counts for its last day.
    """

    id: str = field(name="id")
    pollutant: str = field(name="pollutant")
    kind: ThresholdKind = field(name="kind")
    value: float = field(name="value")
    period: AveragingPeriod = field(name="period")
    hours: int = field(name="hours", default=1)
    days: int = field(name="days", default=1)

    @property
    def severity_rank(self) -> tuple[int, float, int, int]:
        """A sort key that increases with severity."""
        return THRESHOLD_KINDS.index(self.kind), self.value, self.days, self.hours

    @property
    def short_label(self) -> str:
        """The value with what distinguishes it from a plain threshold, as in `90, 3 days`."""
        parts = [f"{self.value:g}"]
        if self.period == "8h":
            parts.append("8-hour mean")
        if self.hours > 1:
            parts.append(f"{self.hours} hours")
        if self.days > 1:
            parts.append(f"{self.days} days")
        return ", ".join(parts)

    @property
    def label(self) -> str:
        period_name = {"hour": "hourly", "8h": "8-hour", "day": "daily", "year": "annual"}[self.period]
        pollutant_name = describe_variable(self.pollutant).label
        label = f"{pollutant_name} {self.kind}: {period_name} mean above {self.value:g} µg/m³"
        if self.hours > 1:
            label += f", {self.hours} hours running"
        if self.days > 1:
            label += f", {self.days} days running"
        return label


@dataclass(frozen=True)
class Rule:
    """A threshold with its evaluation method, scope and dates. docs/alerts.md describes each field."""

    id: str
    pollutant: str
    kind: ThresholdKind
    threshold: float
    period: AveragingPeriod
    source: str = ""
    hours: int = 1
    days: int = 1
    capture: float = 0.75
    rounding: Literal["half-up", "truncate", "none"] = "half-up"
    day_offset: int | None = None
    station_types: tuple[str, ...] | None = None
    stations: int = 1
    allowed: int | None = None
    notify: bool | None = None
    valid_from: date = date.min
    valid_until: date = date.max
    min_area_km2: float | None = None
    min_population: int | None = None
    min_population_share: float | None = None

    def __post_init__(self) -> None:
        checks = {
            "threshold must lie between 0 and 1,000,000": 0 < self.threshold < 1e6,
            "hours must be from 1 to 24": 1 <= self.hours <= 24,
            'hours needs period = "hour"': self.hours == 1 or self.period == "hour",
            f"days must be from 1 to {MAX_CONSECUTIVE_DAYS}": 1 <= self.days <= MAX_CONSECUTIVE_DAYS,
            "capture must be a share above 0 and up to 1, such as 0.75": 0 < self.capture <= 1,
            "day_offset must be from -12 to 14": -12 <= (self.day_offset or 0) <= 14,
            "stations must be 1 or more": self.stations >= 1,
            "allowed must be 0 or more": (self.allowed or 0) >= 0,
            "an annual mean cannot raise an alert": not (self.period == "year" and self.sends_alerts),
            "valid_from must not be after valid_until": self.valid_from <= self.valid_until,
            "min_area_km2 must be 0 or more": 0 <= (self.min_area_km2 or 0) < 1e9,
            "min_population must be 0 or more": (self.min_population or 0) >= 0,
            "min_population_share must be a share up to 1, such as 0.1": 0 <= (self.min_population_share or 0) <= 1,
        }
        for requirement, is_satisfied in checks.items():
            if not is_satisfied:
                raise ValueError(requirement)

    @cached_property
    def threshold_record(self) -> Threshold:
        return Threshold(self.id, self.pollutant, self.kind, self.threshold, self.period, self.hours, self.days)

    @property
    def sends_alerts(self) -> bool:
        """Whether an exceedance raises an alert: `notify`, or by default, whether the kind calls for one."""
        if self.notify is not None:
            return self.notify
        return self.kind in ("information", "alert")

    @property
    def has_area_criterion(self) -> bool:
        """Whether a zone needs a minimum area or population above the threshold."""
        return bool(self.min_area_km2 or self.min_population or self.min_population_share)

    @cached_property
    def effective_threshold(self) -> float:
        """The unrounded mean above which the threshold is exceeded, after `rounding` to its own precision."""
        if self.rounding == "none":
            return self.threshold + ROUNDING_TOLERANCE
        exponent = int(Decimal(repr(self.threshold)).normalize().as_tuple().exponent)
        precision = 10.0 ** min(exponent, 0)
        margin = precision * 0.5 if self.rounding == "half-up" else precision
        return self.threshold + margin - ROUNDING_TOLERANCE

    def is_in_force(self, day: date) -> bool:
        return self.valid_from <= day <= self.valid_until

    def get_day_offset(self, default: int) -> int:
        return default if self.day_offset is None else self.day_offset

    def is_station_eligible(self, station: Station) -> bool:
        """Return whether `station` counts for this rule.

        By default, traffic and industrial stations count only for limits and guidelines: they represent a small area.
        """
        if self.station_types is not None:
            return station.type in self.station_types
        return self.kind in ("limit", "guideline") or station.type not in ("traffic", "industrial")

    def get_min_valid_hours(self, hour_count: int) -> int:
        """Return how many of `hour_count` hours must be valid, rounded so that a `capture` of 0.83 means 20 of 24."""
        return max(floor(self.capture * hour_count + 0.5), 1)


def reshape_by_day(hourly: np.ndarray) -> np.ndarray:
    """Return `hourly[hour, ...]` as `[day, hour of day, ...]`."""
    return hourly.reshape(-1, 24, *hourly.shape[1:])


def reduce_rolling_window(operation: np.ufunc, values: np.ndarray, window_length: int) -> np.ndarray:
    """Reduce the `window_length` rows that end at each row with `operation`. Rows before the first count as zero."""
    result = values.copy()
    for lag in range(1, window_length):
        operation(result[lag:], values[:-lag], out=result[lag:])
        operation(result[:lag], values.dtype.type(0), out=result[:lag])
    return result


def compute_period_means(period: AveragingPeriod, hourly: np.ndarray) -> np.ndarray:
    """Return `[day, slot, ...]` means of the valid hours. A daily mean has one slot; others have one per end hour."""
    if period == "hour":
        return reshape_by_day(hourly)
    is_valid = ~np.isnan(hourly)
    values = np.where(is_valid, hourly, 0)
    hourly_counts = is_valid.view(np.uint8)
    if period == "8h":
        totals = reshape_by_day(reduce_rolling_window(np.add, values, 8))
        counts = reshape_by_day(reduce_rolling_window(np.add, hourly_counts, 8))
        min_count = MIN_VALID_HOURS_PER_8H_MEAN
    else:
        totals = reshape_by_day(values).sum(1, keepdims=True)
        counts = reshape_by_day(hourly_counts).sum(1, np.uint8, keepdims=True)
        min_count = 1
    # Unlike `divide_or_nan`, this keeps single-precision trajectories in single precision.
    return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts >= min_count)


def compute_exceedance_bounds(
    rule: Rule, hourly: np.ndarray, is_pending: np.ndarray, is_suspect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `[day, slot, ..., station]` whether each mean is certainly above the threshold, and whether it may be.

    Args:
        hourly: `[hour, ..., station]` usable readings.
        is_pending: The hours whose reading is still expected. A mean that includes one is not certain.
        is_suspect: The gaps that result from flagging a reading above the threshold.
    """
    means = compute_period_means(rule.period, hourly)
    is_above = means > rule.effective_threshold
    is_gap = np.isnan(means)
    is_valid = ~is_gap if rule.period == "8h" else ~np.isnan(reshape_by_day(hourly))
    lacks_capture = is_valid.view(np.uint8).sum(1, np.uint8, keepdims=True) < rule.get_min_valid_hours(24)

    def find_affected_means(is_affected_hour: np.ndarray) -> np.ndarray:
        if rule.period == "day":
            return np.any(reshape_by_day(is_affected_hour), 1, keepdims=True)
        window_length = 8 if rule.period == "8h" else 1
        return reshape_by_day(reduce_rolling_window(np.logical_or, is_affected_hour, window_length))

    is_certain = is_above & ~find_affected_means(is_pending)
    is_possible = is_above | lacks_capture | find_affected_means(is_pending | is_suspect)
    if rule.period == "day":
        return is_certain & ~lacks_capture, is_possible

    if rule.hours > 1 or rule.stations > 1:
        # Even with sufficient capture, a gap is a possible exceedance if it could complete a run or a station count.
        is_hour_above = is_above.reshape(hourly.shape)
        if rule.stations > 1:
            is_hour_above = np.any(is_hour_above, -1, keepdims=True)
        follows_exceedance = reduce_rolling_window(np.logical_or, is_hour_above, rule.hours)
        precedes_exceedance = reduce_rolling_window(np.logical_or, is_hour_above[::-1], rule.hours)[::-1]
        is_possible |= is_gap & reshape_by_day(follows_exceedance | precedes_exceedance)
    return is_certain, is_possible


def find_daily_exceedances(rule: Rule, is_above: np.ndarray, counts_for_zone: np.ndarray) -> np.ndarray:
    """Return `[day, ..., station + zone]` whether the rule's run of hours and its number of stations are reached.

    Args:
        is_above: `[day, slot, ..., station]` whether each mean is above the threshold.
        counts_for_zone: `[station, zone]` the stations that count for each zone.
    """
    if rule.hours > 1:
        is_hour_above = is_above.reshape(-1, *is_above.shape[2:])
        is_above = reshape_by_day(reduce_rolling_window(np.logical_and, is_hour_above, rule.hours))
    is_station_exceeded: np.ndarray = np.any(is_above, 1)
    # Several stations must be above the threshold in the same slot. For one station, the daily result is enough.
    is_slot_above = is_above if rule.stations > 1 else is_station_exceeded[:, None]
    station_counts = is_slot_above.astype(np.float32) @ counts_for_zone.astype(np.float32)
    is_zone_exceeded = (station_counts >= rule.stations).any(1)
    return np.concatenate([is_station_exceeded, is_zone_exceeded], axis=-1)


def find_consecutive_exceedances(rule: Rule, is_exceeded: np.ndarray) -> np.ndarray:
    """Return whether each day of `is_exceeded[day, ...]` completes the rule's run of days."""
    return reduce_rolling_window(np.logical_and, is_exceeded, rule.days)
