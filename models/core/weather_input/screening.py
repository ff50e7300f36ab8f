"""Apply the weather checks to the rows in their order of arrival, whichever issues are made."""

from copy import replace
from typing import NamedTuple

import numpy as np
from msgspec import field

from ..arrivals import write_rows_to_grid
from ..region import Region
from ..stored import StoredRecord
from . import measured_checks, patterns
from .faults import NO_FAULTS, Cause, RejectedRun, WeatherFault, WeatherReport, WeatherSource
from .grids import NWP_RETENTION_HOURS, advance_grid
from .limits import Limits, get_limits
from .measured_checks import TAIL_HOURS, MeasuredState
from .run_checks import LEAD_COUNT, RunState, check_run

SOURCE_CHANGE_RUN = -1
"""The `run` of an NWP row without a value, after which the runs come from another source."""
REPORT_HOURS = 24
"""A fault of the measurements is reported until its last value is this old, or a valid one follows."""
CONFIRMATION_TAIL_INDEX = TAIL_HOURS.tolist().index(48)


class ScreeningState(StoredRecord, frozen=True):
    """The checks' state after the rows that had arrived by `hour`. Grids are `[hour, site, variable]`.

    Attributes:
        measured: The measurements before `hour`, as reported.
        forecast: The newest NWP for those hours and `NWP_RETENTION_HOURS` more, including runs rejected for a shift.
        is_forecast_shifted: Marks the values of such runs.
    """

    hour: int = field(name="hour")
    measured: np.ndarray = field(name="measured")
    forecast: np.ndarray = field(name="forecast")
    is_forecast_shifted: np.ndarray = field(name="is_forecast_shifted")
    measured_state: MeasuredState = field(name="measured_state")
    run_state: RunState = field(name="run_state")

    @classmethod
    def create(cls, hour: int, measured: np.ndarray) -> ScreeningState:
        """Return a state without history, for the grid `measured` that ends before `hour`."""
        hour_count, site_count, variable_count = measured.shape
        shape = site_count, variable_count
        forecast = np.full((hour_count + NWP_RETENTION_HOURS, *shape), np.nan, np.float32)
        measured_state = MeasuredState.create_empty(hour_count, shape)
        return cls(
            hour, measured, forecast, np.zeros(forecast.shape, bool), measured_state, RunState.create_empty(shape)
        )


class Screened(NamedTuple):
    """The next `state`, the accepted measurements as a grid, the accepted new NWP rows, and the `report`."""

    state: ScreeningState
    weather: np.ndarray
    nwp_rows: np.ndarray
    report: WeatherReport


def screen_weather(
    state: ScreeningState, region: Region, hour: int, weather_rows: np.ndarray, nwp_rows: np.ndarray
) -> Screened:
    """Advance to the issue at `hour`, given the rows that arrived after `state.hour`, in order of arrival."""
    if not state.measured.size:
        return Screened(replace(state, hour=hour), state.measured, nwp_rows, NO_FAULTS)
    limits = get_limits(region.weather_variables)
    weather_rows = weather_rows.compress(weather_rows["hour"] < weather_rows["seen"])
    source_change_hours = nwp_rows["seen"][nwp_rows["run"] == SOURCE_CHANGE_RUN].tolist()
    nwp_rows = nwp_rows.compress(
        (nwp_rows["hour"] - nwp_rows["seen"] < NWP_RETENTION_HOURS) & ~np.isnan(nwp_rows["value"])
    )
    weather_arrivals = np.ascontiguousarray(weather_rows["seen"])
    nwp_arrivals = np.ascontiguousarray(nwp_rows["seen"])
    # The first issue of a region also receives the rows from before `state.hour`.
    first_hour = int(min(weather_arrivals.min(initial=hour), nwp_arrivals.min(initial=hour), state.hour + 1))
    state = replace(state, hour=first_hour - 1)
    # The measurements' state changes at learning hours only, so it does not depend on which other issues are made.
    checkpoints = set(filter(region.is_learning_hour, range(first_hour, hour + 1)))

    is_accepted = np.ones(len(nwp_rows), bool)
    rejected_runs: list[RejectedRun] = []
    for event_hour in sorted({*checkpoints, *source_change_hours, *np.unique(nwp_arrivals).tolist(), hour}):
        new_weather = slice(*weather_arrivals.searchsorted([state.hour, event_hour], "right"))
        new_nwp = slice(*nwp_arrivals.searchsorted([state.hour, event_hour], "right"))
        state = _advance_state(state, event_hour, weather_rows[new_weather])
        rows = nwp_rows[new_nwp]
        for run in np.unique(rows["run"]).tolist():
            is_in_run = rows["run"] == run
            state, is_accepted[new_nwp][is_in_run], mask = _add_run(state, rows.compress(is_in_run), run, limits)
            if mask.any():
                rejected_runs.append(RejectedRun(event_hour, run, mask))
        if event_hour in source_change_hours:
            state = _reset_nwp_history(state)
        if event_hour in checkpoints:
            state = _run_checkpoint(state, region.count_hours_since_learning(event_hour), limits)

    causes = state.measured_state.causes
    if hour not in checkpoints:
        causes = _check_measured(state, limits)[0].causes
    report = WeatherReport(_list_faults(state, causes, region, limits), tuple(rejected_runs), causes)
    weather = np.where(causes == Cause.NONE, state.measured, np.nan)
    return Screened(state, weather, nwp_rows.compress(is_accepted), report)


def _advance_state(state: ScreeningState, hour: int, weather_rows: np.ndarray) -> ScreeningState:
    elapsed = hour - state.hour
    first_hour = hour - len(state.measured)
    causes = advance_grid(state.measured_state.causes, elapsed, Cause.NONE)
    # A revised value is judged again.
    revised = weather_rows.compress(weather_rows["hour"] >= first_hour)
    causes[revised["hour"] - first_hour, revised["place"], revised["variable"]] = Cause.NONE
    return replace(
        state,
        hour=hour,
        measured=write_rows_to_grid(advance_grid(state.measured, elapsed), first_hour, weather_rows),
        forecast=advance_grid(state.forecast, elapsed),
        is_forecast_shifted=advance_grid(state.is_forecast_shifted, elapsed, False),
        measured_state=replace(state.measured_state, causes=causes),
    )


def _reset_nwp_history(state: ScreeningState) -> ScreeningState:
    empty = ScreeningState.create(state.hour, state.measured)
    return replace(empty, measured_state=replace(state.measured_state, difference=empty.measured_state.difference))


def _add_run(
    state: ScreeningState, rows: np.ndarray, run: int, limits: Limits
) -> tuple[ScreeningState, np.ndarray, np.ndarray]:
    """Return the next state, a mask of the accepted `rows`, and a `[site, variable]` mask of the rejected series."""
    values = write_rows_to_grid(np.full((LEAD_COUNT, *state.measured.shape[1:]), np.nan, np.float32), run, rows)
    run_state, cause = check_run(state.run_state, values, run, state.hour, limits)
    row_causes = cause[rows["place"], rows["variable"]]
    is_valid = patterns.find_valid_rows(rows, limits)
    is_shift = cause >= Cause.TOO_HIGH
    comparable_rows = rows.compress(is_valid & ((row_causes == Cause.NONE) | (row_causes >= Cause.TOO_HIGH)))
    forecast = write_rows_to_grid(
        np.full_like(state.forecast, np.nan), state.hour - len(state.measured), comparable_rows
    )
    is_absent = np.isnan(forecast)
    next_state = replace(
        state,
        forecast=np.where(is_absent, state.forecast, forecast),
        is_forecast_shifted=np.where(is_absent, state.is_forecast_shifted, is_shift),
        run_state=run_state,
    )
    return next_state, is_valid & (row_causes == Cause.NONE), cause != Cause.NONE


def _get_accepted_forecast(state: ScreeningState) -> np.ndarray:
    past = slice(len(state.measured))
    return np.where(state.is_forecast_shifted[past], np.nan, state.forecast[past])


def _check_measured(state: ScreeningState, limits: Limits) -> tuple[MeasuredState, np.ndarray]:
    if np.isnan(state.measured).all():
        return state.measured_state, np.zeros(state.measured.shape[1:])
    forecast = _get_accepted_forecast(state)
    return measured_checks.check_measured(
        state.measured_state, state.run_state, state.measured, forecast, state.hour, limits
    )


def _run_checkpoint(state: ScreeningState, elapsed_hours: int, limits: Limits) -> ScreeningState:
    """Store the result of the measurements' checks, and apply what they show about the NWP.

    `elapsed_hours` is the time since the previous checkpoint.
    """
    measured_state, forecast_shift = _check_measured(state, limits)
    is_blamed = (forecast_shift != 0) & (state.run_state.shift == 0) & (state.run_state.cause == Cause.NONE)
    state = replace(state, measured_state=measured_state)
    shift = np.where(_find_confirmed_forecasts(state, limits), 0, state.run_state.shift)
    state = replace(
        state,
        run_state=replace(state.run_state, shift=np.where(is_blamed, forecast_shift, shift)),
        is_forecast_shifted=state.is_forecast_shifted | is_blamed,
    )
    forecast = _get_accepted_forecast(state)
    measured_state = measured_checks.update_references(
        measured_state, state.measured, forecast, state.hour, elapsed_hours, limits
    )
    return replace(state, measured_state=measured_state)


def _find_confirmed_forecasts(state: ScreeningState, limits: Limits) -> np.ndarray:
    """Return a `[site, variable]` mask of rejected NWP that agrees with the measurements again.

    A repair shows as a step between two runs, so this matters only where runs have recently failed to overlap.
    """
    runs = state.run_state
    past = slice(len(state.measured))
    is_unverified = (runs.shift != 0) & (state.hour - runs.discontinuity_hour < len(state.measured))
    if not is_unverified.any():
        return is_unverified
    accepted = np.where(state.measured_state.causes == Cause.NONE, state.measured, np.nan)
    rejected_forecast = np.where(state.is_forecast_shifted[past], state.forecast[past], np.nan)
    comparison = measured_checks.compare_sources(
        state.measured_state, runs, accepted, rejected_forecast, state.hour, limits
    )
    expected_shift = np.where(limits.is_direction, runs.shift, -runs.shift)
    return is_unverified & (comparison.cross.score_recovery(expected_shift)[CONFIRMATION_TAIL_INDEX] > 0)


def _list_faults(state: ScreeningState, causes: np.ndarray, region: Region, limits: Limits) -> tuple[WeatherFault, ...]:
    runs = state.run_state
    if not (runs.cause.any() or causes[-REPORT_HOURS:].any()):
        return ()
    nwp_cause = np.where(state.hour - runs.arrival_hour < NWP_RETENTION_HOURS, runs.cause, Cause.NONE)
    recent_values = state.measured[-REPORT_HOURS:]
    recent_causes = causes[-REPORT_HOURS:]
    newest_index = (~np.isnan(recent_values[::-1])).argmax(axis=0)
    newest_cause = np.take_along_axis(recent_causes[::-1], newest_index[None], axis=0)[0]
    # A single missing-value code is only a gap.
    invalid_cause = patterns.summarise_invalid(recent_values, recent_causes)
    measured_cause = np.where(newest_cause > Cause.IMPOSSIBLE, newest_cause, invalid_cause)
    measured_cause = np.where(limits.is_checked, measured_cause, Cause.NONE)
    cause_by_source: dict[WeatherSource, np.ndarray] = {"nwp": nwp_cause, "measured": measured_cause}
    return tuple(
        WeatherFault(source, region.sites[site], region.weather_variables[variable], Cause(int(cause[site, variable])))
        for source, cause in cause_by_source.items()
        for site, variable in np.argwhere(cause).tolist()
    )
