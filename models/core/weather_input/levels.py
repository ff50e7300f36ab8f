"""Levels of weather series, and the tests for a shift of level, which a change of unit or scale causes.

For the wind direction, a shift is 0 where it agrees with its comparison and `REVERSED_SHIFT` where it is opposite.
"""

from typing import NamedTuple

import numpy as np
from msgspec import field

from ..numerics import divide_or_nan
from ..stored import StoredRecord
from .faults import Cause
from .limits import Limits

REVERSED_SHIFT = 2.0
ONSET_SCORE = 4.5
"""Standard deviations from which a shift is a fault."""
RECOVERY_SCORE = 4.0
"""Twice the log-likelihood ratio by which no shift must fit better than the fault's shift."""
CORRELATION_HOURS = 24
"""Over this many hours, the variance of a level is twice that over many days."""
STAGNATION_FACTOR = 1.6
"""Widens the history error of low wind, shallow mixing and cold: they last for days, and are when episodes happen."""
MEMORY_HOURS = 30 * 24
MIN_REFERENCE_HOURS = 72
EXPIRY_HOURS = 60 * 24
"""A reference that had no valid data for this long is learned again, so a permanent change is adopted in the end."""


class Reference(StoredRecord, frozen=True):
    """`[site, variable]` moving means of accepted data, the hours of data in them, and the hour of the last update."""

    mean: np.ndarray = field(name="mean")
    weight: np.ndarray = field(name="weight")
    updated: np.ndarray = field(name="updated")

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> Reference:
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64))

    def is_expired(self, hour: int) -> np.ndarray:
        return (self.weight > 0) & (hour - self.updated > EXPIRY_HOURS)

    def get_mean(self, hour: int) -> np.ndarray:
        """Return `mean`, with NaN where it has too little data or has expired at `hour`."""
        return np.where((self.weight >= MIN_REFERENCE_HOURS) & ~self.is_expired(hour), self.mean, np.nan)

    def add_sample(self, sample: np.ndarray, sample_hours: np.ndarray | float, hour: int) -> Reference:
        """Return the reference with the mean `sample` of `sample_hours` hours added; NaN adds nothing."""
        is_given = ~np.isnan(sample)
        weight = np.where(self.is_expired(hour), 0, self.weight) + sample_hours
        mean = self.mean + (sample - self.mean) * sample_hours / np.maximum(weight, 1)
        return Reference(
            np.where(is_given, mean, self.mean),
            np.where(is_given, np.minimum(weight, MEMORY_HOURS), self.weight),
            np.where(is_given, hour, self.updated),
        )


class Estimate(NamedTuple):
    """A shift of level with the inverse of its variance. Both are 0 where there is no evidence."""

    shift: np.ndarray
    precision: np.ndarray

    @classmethod
    def create(cls, shift: np.ndarray, error: np.ndarray, hour_count: np.ndarray) -> Estimate:
        """Return the estimate from `hour_count` hours of data, given the `error` over many days."""
        is_unknown = np.isnan(shift)
        precision = hour_count / (hour_count + CORRELATION_HOURS) / error**2
        return cls(np.where(is_unknown, 0, shift), np.where(is_unknown, 0, precision))

    def combine(self, other: Estimate) -> Estimate:
        precision = self.precision + other.precision
        total = self.shift * self.precision + other.shift * other.precision
        return Estimate(total / np.maximum(precision, 1e-12), precision)

    def score_onset(self, limits: Limits) -> np.ndarray:
        """Return the shift in standard deviations where it is a fault, and 0 elsewhere."""
        size = np.where(limits.is_direction, self.shift, np.abs(self.shift))
        score = size * np.sqrt(self.precision)
        return np.where((size >= limits.min_shift) & (score >= ONSET_SCORE), score, 0)

    def score_recovery(self, fault_shift: np.ndarray) -> np.ndarray:
        """Return how much better no shift fits than `fault_shift` where that ends the fault, and 0 elsewhere."""
        score = ((self.shift - fault_shift) ** 2 - self.shift**2) * self.precision
        return np.where(score >= RECOVERY_SCORE, score, 0)


def to_level(mean: np.ndarray, limits: Limits) -> np.ndarray:
    logarithm = np.log(np.maximum(mean, 0) + np.maximum(limits.log_offset, 1e-9))
    return np.where(limits.log_offset > 0, logarithm, mean)


def compute_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean of `values` along the first axis, or NaN where there is none."""
    is_given = ~np.isnan(values)
    count = is_given.sum(axis=0)
    return divide_or_nan(np.where(is_given, values, 0).sum(axis=0), count)


def compute_difference(values: np.ndarray, other: np.ndarray, limits: Limits) -> np.ndarray:
    """Return the level of `values` minus that of `other` on their common hours; for a direction, the mean cosine."""
    difference = values - other
    pair = np.where(np.isnan(difference)[:, None], np.nan, np.stack([values, other], axis=1))
    level, other_level = to_level(compute_mean(pair), limits)
    return np.where(limits.is_direction, compute_mean(np.cos(np.radians(difference))), level - other_level)


def compare_with_history(mean: np.ndarray, hour_count: np.ndarray, reference: np.ndarray, limits: Limits) -> Estimate:
    """Return the shift of `mean`, taken over `hour_count` hours, from the `reference` mean."""
    shift = to_level(mean, limits) - to_level(reference, limits)
    # Less than a day of radiation may be all night.
    shift = np.where(limits.is_radiation & (hour_count < 24), np.nan, shift)
    error = limits.history_error * np.where(limits.has_low_spells & (shift < 0), STAGNATION_FACTOR, 1)
    return Estimate.create(shift, error, hour_count)


def classify_shift(shift: np.ndarray, limits: Limits) -> np.ndarray:
    """Return the `Cause` for each fault's `shift`, and `NONE` where it is 0."""
    cause = np.where(limits.is_direction, Cause.REVERSED, np.where(shift > 0, Cause.TOO_HIGH, Cause.TOO_LOW))
    return np.where(shift == 0, Cause.NONE, cause).astype(np.uint8)
