"""The checks of measured weather, against its own history and the NWP for the same hours."""

from copy import replace
from typing import NamedTuple

import numpy as np
from msgspec import field

from ..numerics import divide_or_nan
from ..stored import StoredRecord
from . import levels, patterns
from .faults import Cause
from .levels import Estimate, Reference
from .limits import Limits
from .run_checks import RunState

LEARNING_DELAY_HOURS = 72
"""The age at which a value enters the references; by then most faults have been detected."""
TAIL_HOURS = np.array([1, 2, 3, 4, 6, 9, 12, 15, 18, 24, 30, 36, 48, 60, 72, 96, 120, 168])
"""A shift may have begun or ended this many hours ago."""
MIN_DIRECTION_AGREEMENT = 0.5
"""The usual mean cosine between measured and forecast direction below which a reversal cannot be seen."""
SHIFT_GAIN = 0.1
"""The share of the newest estimate in a continuing fault's shift, for each checkpoint; there are two a day."""


class MeasuredState(StoredRecord, frozen=True):
    """What the measurements have shown. Arrays are `[site, variable]` unless stated otherwise.

    Attributes:
        causes: `[hour, site, variable]` the `Cause` of each value at the last checkpoint.
        shift: The shift of level of a continuing fault, else 0.
        onset_hour: When that fault began.
        difference: The usual `levels.compute_difference` from the NWP.
    """

    causes: np.ndarray = field(name="causes")
    shift: np.ndarray = field(name="shift")
    onset_hour: np.ndarray = field(name="onset_hour")
    reference: Reference = field(name="reference")
    difference: Reference = field(name="difference")

    @classmethod
    def create_empty(cls, hour_count: int, shape: tuple[int, int]) -> MeasuredState:
        return cls(
            causes=np.zeros((hour_count, *shape), np.uint8),
            shift=np.zeros(shape),
            onset_hour=np.zeros(shape, np.int64),
            reference=Reference.create_empty(shape),
            difference=Reference.create_empty(shape),
        )


class Comparison(NamedTuple):
    """`[tail, site, variable]` shifts over each of the last `TAIL_HOURS`.

    Attributes:
        cross: Of the measurements from the NWP.
        forecast_history: Of the NWP from its own reference.
    """

    cross: Estimate
    forecast_history: Estimate


def check_measured(
    state: MeasuredState, runs: RunState, values: np.ndarray, forecast: np.ndarray, hour: int, limits: Limits
) -> tuple[MeasuredState, np.ndarray]:
    """Check the `values[hour, site, variable]` before `hour`; `forecast` is the accepted NWP for the same hours.

    Returns:
        The state with new `causes`, and the `[site, variable]` shift of the NWP where that is the source at fault.
    """
    reference = state.reference.get_mean(hour)
    causes = _classify_patterns(values, reference, limits)
    valid = np.where(causes == Cause.NONE, values, np.nan)
    hours = np.arange(hour - len(values), hour)[:, None, None]
    is_shifted = state.shift != 0
    # Values of a fault that has ended must not start it again.
    is_current = np.where(is_shifted, hours >= state.onset_hour, state.causes == Cause.NONE)
    valid = np.where(is_current, valid, np.nan)

    mean, hour_count = _compute_tail_means(valid)
    history = levels.compare_with_history(mean, hour_count, reference, limits)
    cross, forecast_history = compare_sources(state, runs, valid, forecast, hour, limits)
    # Runs that agree with their predecessors have not changed unit. Otherwise the less usual source is at fault.
    is_unverified = hour - runs.discontinuity_hour < len(values)
    is_less_usual = np.abs(forecast_history.shift) > np.abs(history.shift)
    blames_forecast = is_unverified & ~is_shifted & (is_less_usual | limits.is_direction)
    forecast_estimate = Estimate(-cross.shift, cross.precision).combine(forecast_history)
    forecast_score = np.where(blames_forecast & ~limits.is_direction, forecast_estimate.score_onset(limits), 0)
    forecast_shift = _select_best(forecast_estimate.shift, forecast_score)

    estimate = history.combine(cross)
    onset_score = np.where(blames_forecast & (cross.precision > 0), 0, estimate.score_onset(limits))
    state, shift_causes, has_recovered = _update_shift(state, estimate, onset_score, hours, limits)
    causes = np.where(causes == Cause.NONE, shift_causes, causes)
    causes = np.where((causes == Cause.NONE) & ~has_recovered, state.causes, causes)
    causes[np.isnan(values)] = Cause.NONE
    return replace(state, causes=causes), forecast_shift


def compare_sources(
    state: MeasuredState, runs: RunState, values: np.ndarray, forecast: np.ndarray, hour: int, limits: Limits
) -> Comparison:
    """Compare the measured `values` with `forecast` on the hours before `hour` that both cover."""
    error = values - forecast
    series = np.stack([values, forecast, np.cos(np.radians(error))], axis=1)
    means, hour_counts = _compute_tail_means(np.where(np.isnan(error)[:, None], np.nan, series))
    measured_mean, forecast_mean, agreement = means.swapaxes(0, 1)
    hour_count = hour_counts[:, 0]
    usual = state.difference.get_mean(hour)
    level_shift = levels.to_level(measured_mean, limits) - levels.to_level(forecast_mean, limits) - usual
    usual_agreement = np.where(np.abs(usual) >= MIN_DIRECTION_AGREEMENT, usual, np.nan)
    direction_shift = 1 - np.clip(agreement / usual_agreement, -1, 1)
    shift = np.where(limits.is_direction, direction_shift, level_shift)
    # An anemometer stalls on calm nights, and NWP misses that.
    is_calm_night = limits.is_ventilation & (shift < 0) & (hour_count < 24)
    cross_error = limits.cross_error * np.where(is_calm_night, levels.STAGNATION_FACTOR, 1)
    return Comparison(
        Estimate.create(shift, cross_error, hour_count),
        levels.compare_with_history(forecast_mean, hour_count, runs.reference.get_mean(hour), limits),
    )


def update_references(
    state: MeasuredState, values: np.ndarray, forecast: np.ndarray, hour: int, elapsed_hours: int, limits: Limits
) -> MeasuredState:
    """Learn from the accepted `values` that have reached `LEARNING_DELAY_HOURS` in the last `elapsed_hours`."""
    rows = slice(-LEARNING_DELAY_HOURS - elapsed_hours, -LEARNING_DELAY_HOURS)
    accepted = np.where(state.causes[rows] == Cause.NONE, values[rows], np.nan)
    difference = levels.compute_difference(accepted, forecast[rows], limits)
    return replace(
        state,
        reference=state.reference.add_sample(levels.compute_mean(accepted), elapsed_hours, hour),
        difference=state.difference.add_sample(difference, elapsed_hours, hour),
    )


def _classify_patterns(values: np.ndarray, reference: np.ndarray, limits: Limits) -> np.ndarray:
    causes = patterns.classify_invalid(values, limits)
    valid = np.where(causes == Cause.NONE, values, np.nan)
    is_repeated = patterns.find_copies(valid[-24:], valid[-48:-24], limits)
    if is_repeated.any():
        # The copies may have begun more than a day ago, before this checkpoint's predecessor could see them.
        is_original = np.abs(valid[24:] - valid[:-24]) > 0
        is_in_last_stretch = ~np.logical_or.accumulate(is_original[::-1])[::-1]
        causes[24:][is_repeated & is_in_last_stretch & ~np.isnan(valid[24:])] = Cause.REPEATED
    causes[patterns.find_constant(valid, limits, reference)] = Cause.CONSTANT
    return causes


def _compute_tail_means(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of `values` over each of the last `TAIL_HOURS`, and the hours that they represent."""
    is_given = ~np.isnan(values[::-1])
    count = is_given.cumsum(axis=0)[TAIL_HOURS - 1]
    total = np.where(is_given, values[::-1], 0).cumsum(axis=0, dtype=float)[TAIL_HOURS - 1]
    tail_hours = TAIL_HOURS.reshape(-1, *[1] * (values.ndim - 1))
    span = np.maximum(tail_hours - is_given.argmax(axis=0), 0)
    return divide_or_nan(total, count), np.minimum(span, 3 * count)


def _select_best(candidates: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return the `[site, variable]` candidate of the tail with the highest `score`, or 0 where all scores are 0."""
    if not score.any():
        return np.zeros(score.shape[1:], candidates.dtype)
    best = np.take_along_axis(np.broadcast_to(candidates, score.shape), score.argmax(axis=0)[None], axis=0)[0]
    return np.where(score.any(axis=0), best, 0)


def _update_shift(
    state: MeasuredState, estimate: Estimate, onset_score: np.ndarray, hours: np.ndarray, limits: Limits
) -> tuple[MeasuredState, np.ndarray, np.ndarray]:
    """Start or end a fault. Return the state, and for `hours` the fault's causes and a mask of those after its end."""
    hour = int(hours.max()) + 1
    tail_hours = TAIL_HOURS[:, None, None]
    was_shifted = state.shift != 0
    is_onset = ~was_shifted & onset_score.any(axis=0)
    if not (was_shifted | is_onset).any():
        return state, np.zeros_like(state.causes), np.zeros(state.causes.shape, bool)
    onset_hour = np.where(is_onset, hour - _select_best(tail_hours, onset_score), state.onset_hour)
    onset_shift = np.where(limits.is_direction, levels.REVERSED_SHIFT, _select_best(estimate.shift, onset_score))
    shift = np.where(is_onset, onset_shift, state.shift)

    # Ending a fault takes nearly as much evidence as starting one, since every tail is another chance to end it.
    recovery_score = estimate.score_recovery(state.shift)
    min_score = np.minimum(levels.ONSET_SCORE**2, 0.6 * state.shift**2 * estimate.precision.max(axis=0))
    recovery_score = np.where((recovery_score >= min_score) & (onset_score == 0), recovery_score, 0)
    recovered_hours = _select_best(tail_hours, recovery_score)
    has_recovered = hours >= hour - recovered_hours
    is_affected = (hours >= onset_hour) & ~has_recovered
    causes = np.where(is_affected, levels.classify_shift(shift, limits), Cause.NONE).astype(np.uint8)

    is_tracked = was_shifted & (estimate.precision[-1] > 0) & ~limits.is_direction
    shift = np.where(is_tracked, shift + SHIFT_GAIN * (estimate.shift[-1] - shift), shift)
    has_faded = np.abs(shift) < limits.min_shift / 2
    has_ended = (recovered_hours > 0) | has_faded | state.reference.is_expired(hour)
    return replace(state, shift=np.where(has_ended, 0, shift), onset_hour=onset_hour), causes, has_recovered
