"""The checks of one NWP run, against the previous run and the source's own history."""

import numpy as np
from msgspec import field

from ..stored import StoredRecord
from . import levels, patterns
from .faults import Cause
from .levels import Estimate, Reference
from .limits import Limits

LEAD_COUNT = 144
"""The hours after the run time that are checked. The result applies to the whole run."""
MIN_OVERLAP_HOURS = 12
"""With less overlap, a change of unit between two runs can pass unnoticed."""
RUN_WEIGHT_HOURS = 12


class RunState(StoredRecord, frozen=True):
    """What the earlier runs have shown. Arrays are `[site, variable]` unless stated otherwise.

    Attributes:
        previous: `[LEAD_COUNT, site, variable]` the last run with no fault other than a shift.
        previous_run: Its run time.
        shift: Its shift of level if that is a fault, else 0.
        discontinuity_hour: When a run last arrived with less than `MIN_OVERLAP_HOURS` of overlap.
        cause: The `Cause` of the last run.
        arrival_hour: When that run arrived.
    """

    previous: np.ndarray = field(name="previous")
    previous_run: np.ndarray = field(name="previous_run")
    shift: np.ndarray = field(name="shift")
    reference: Reference = field(name="reference")
    discontinuity_hour: np.ndarray = field(name="discontinuity_hour")
    cause: np.ndarray = field(name="cause")
    arrival_hour: np.ndarray = field(name="arrival_hour")

    @classmethod
    def create_empty(cls, shape: tuple[int, int]) -> RunState:
        return cls(
            previous=np.full((LEAD_COUNT, *shape), np.nan, np.float32),
            previous_run=np.zeros(shape, np.int64),
            shift=np.zeros(shape),
            reference=Reference.create_empty(shape),
            discontinuity_hour=np.zeros(shape, np.int64),
            cause=np.zeros(shape, np.uint8),
            arrival_hour=np.zeros(shape, np.int64),
        )


def check_run(state: RunState, values: np.ndarray, run: int, hour: int, limits: Limits) -> tuple[RunState, np.ndarray]:
    """Check the `values[LEAD_COUNT, site, variable]` of `run` that arrive at `hour`.

    Returns:
        The next state, and a `[site, variable]` `Cause`.
    """
    is_given = ~np.isnan(values).all(axis=0) & limits.is_checked
    is_same_run = state.previous_run == run
    # A run can arrive in parts.
    values = np.where(np.isnan(values) & is_same_run & is_given, state.previous, values)
    invalid_causes = patterns.classify_invalid(values, limits)
    cause = patterns.summarise_invalid(values, invalid_causes)
    values = np.where(invalid_causes == Cause.NONE, values, np.nan)
    reference = state.reference.get_mean(hour)
    cause[(cause == Cause.NONE) & patterns.find_copies(values, state.previous, limits) & ~is_same_run] = Cause.REPEATED
    is_faulty = cause != Cause.NONE
    is_constant = _find_constant_variables(values, is_faulty, is_given, reference, limits)
    cause[is_constant & (~is_faulty | (cause == Cause.REPEATED))] = Cause.CONSTANT

    is_comparable = is_given & (cause == Cause.NONE)
    mean = levels.compute_mean(values)
    history = levels.compare_with_history(mean, _count_hours(values), reference, limits)
    aligned = _align_previous(state, run)
    overlap_hours = _count_hours(values + aligned)
    overlap = _compare_with_previous(state, values, aligned, overlap_hours, limits)
    shift = _update_shift(state, overlap.combine(history), reference, limits)
    cause = np.where(is_comparable, levels.classify_shift(shift, limits), cause)
    cause[~is_given] = Cause.NONE

    is_new_level = is_comparable & (shift == 0) & ~is_same_run
    is_discontinuous = is_comparable & (overlap_hours < MIN_OVERLAP_HOURS)
    next_state = RunState(
        previous=np.where(is_comparable, values, state.previous),
        previous_run=np.where(is_comparable, run, state.previous_run),
        shift=np.where(is_comparable, shift, state.shift),
        reference=state.reference.add_sample(np.where(is_new_level, mean, np.nan), RUN_WEIGHT_HOURS, hour),
        discontinuity_hour=np.where(is_discontinuous, hour, state.discontinuity_hour),
        cause=np.where(is_given, cause, state.cause),
        arrival_hour=np.where(is_given, hour, state.arrival_hour),
    )
    return next_state, cause


def _find_constant_variables(
    values: np.ndarray, is_faulty: np.ndarray, is_given: np.ndarray, reference: np.ndarray, limits: Limits
) -> np.ndarray:
    """Return a `[site, variable]` mask of constant series; `is_faulty` marks those already rejected."""
    is_flat = np.fmax.reduce(values, axis=0) == np.fmin.reduce(values, axis=0)
    is_continuous = is_given & ~limits.is_intermittent
    is_constant = patterns.find_constant(values, limits, reference).any(axis=0)
    is_constant |= is_flat & is_continuous & ((~np.isnan(values)).sum(axis=0) >= 2 * patterns.MIN_VALUE_COUNT)
    # No rain is a valid forecast, unless everything else at the site is broken too.
    is_site_broken = (is_constant | is_faulty | ~is_continuous).all(axis=1) & (is_constant & is_continuous).any(axis=1)
    return is_constant | (is_flat & is_site_broken[:, None])


def _count_hours(values: np.ndarray) -> np.ndarray:
    """Return the hours that `values` represent; a value stands for up to 3."""
    is_given = ~np.isnan(values)
    span = len(values) - is_given[::-1].argmax(axis=0) - is_given.argmax(axis=0)
    return np.minimum(span, 3 * is_given.sum(axis=0))


def _align_previous(state: RunState, run: int) -> np.ndarray:
    """Return `state.previous` on the lead axis of `run`."""
    leads = np.arange(LEAD_COUNT)[:, None, None] + (run - state.previous_run)
    aligned = np.take_along_axis(state.previous, leads % LEAD_COUNT, axis=0)
    return np.where((leads >= 0) & (leads < LEAD_COUNT), aligned, np.nan)


def _compare_with_previous(
    state: RunState, values: np.ndarray, aligned: np.ndarray, overlap_hours: np.ndarray, limits: Limits
) -> Estimate:
    """Return the shift of `values`: that of the previous run, plus the step between the two."""
    difference = levels.compute_difference(values, aligned, limits)
    direction_shift = 1 - np.where(state.shift == 0, difference, -difference)
    shift = np.where(limits.is_direction, direction_shift, state.shift + difference)
    return Estimate.create(shift, limits.overlap_error, overlap_hours)


def _update_shift(state: RunState, estimate: Estimate, reference: np.ndarray, limits: Limits) -> np.ndarray:
    is_onset = estimate.score_onset(limits) > 0
    has_faded = (np.abs(estimate.shift) < limits.min_shift / 2) & (estimate.precision > 0)
    continues = (state.shift != 0) & (estimate.score_recovery(state.shift) == 0) & ~has_faded
    # Without a reference, the earlier runs may be the broken ones.
    is_fault = (is_onset | continues) & ~np.isnan(reference)
    return np.where(is_fault, np.where(limits.is_direction, levels.REVERSED_SHIFT, estimate.shift), 0)
