"""The Clean stage: the inputs available at an issue time. Invalid readings are flagged, never deleted."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from msgspec import field

from .arrivals import Arrivals, write_rows_to_grid
from .collapse import find_collapsed_readings
from .horizon import HORIZON_HOURS
from .outside_input import OutsideGrid, advance_outside_grid
from .region import Region
from .stored import StoredRecord
from .variables import POLLUTANTS, describe_variable, is_missing_value_code
from .weather_input.combination import combine_weather_models
from .weather_input.faults import NO_FAULTS, WeatherReport
from .weather_input.grids import NWP_RETENTION_HOURS, add_runs, advance_grid
from .weather_input.screening import ScreeningState, screen_weather

LOOKBACK_HOURS = 192
"""Hours before the issue time that are available to every stage."""
MAX_FEED_LAG_HOURS = 8
"""The maximum lag of a working feed. A station with a longer lag counts as silent."""
REVISION_WINDOW_HOURS = 72
"""The maximum age of a revision that an issue uses. Later revisions reach the archive, training and the scores."""
STUCK_HOURS = 8
"""The number of consecutive equal readings from which an instrument counts as stuck."""
STUCK_HOURS_WHEN_LOW = 24
"""The same up to `LOW_CONCENTRATION`, because valid integer readings near the detection limit often repeat."""
LOW_CONCENTRATION = 10.0
"""µg/m³."""
COARSE_STEP_COUNT = 10
"""A reading of at most this many steps of its instrument's resolution counts as low too."""
SETTLING_HOURS = REVISION_WINDOW_HOURS + STUCK_HOURS_WHEN_LOW
"""The age at which a reading is settled: neither it nor its flag can change, so running sums may include it."""
NWP_LOOKBACK_HOURS = 72
"""Hours of NWP before the issue time in an `InputWindow`."""
NWP_HORIZON_HOURS = HORIZON_HOURS + 6
"""Hours of NWP from the issue time on in an `InputWindow`."""
NWP_RUN_COUNT = 3
"""The number of NWP runs that are kept for each hour."""


class QualityFlag(IntEnum):
    """The reason why a reading is not used; `NONE` for a usable reading or a gap."""

    NONE = 0
    MISSING_CODE = 1
    IMPOSSIBLE = 2
    STUCK = 3
    EXCLUDED = 4
    COLLAPSED = 5


@dataclass(frozen=True)
class InputWindow:
    """The recent measurements and the NWP that are available at one issue time. NaN marks a gap.

    Attributes:
        raw_readings: `[LOOKBACK_HOURS, station, measured variable]` as reported, up to the hour before the issue time.
        flags: A `QualityFlag` for each value of `raw_readings`.
        readings: `raw_readings` without the flagged values, in single precision.
        weather: `[LOOKBACK_HOURS, site, weather variable]` measured weather.
        nwp: `[NWP_RUN_COUNT, NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS, site, weather variable]`. For each value, the
            latest run that has it comes first. The sites of a group hold the mean of their models.
        nwp_run_hours: `[NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS]` the latest run hour that covers each hour, or 0.
        elapsed_hours: Hours since the previous issue; at most 24, because every day has a bulletin.
        weather_report: The values that screening removed from `weather`, `nwp` and `nwp_run_hours`.
        outside: `[hour, station, outside variable]` the newest values of the outside forecasts, from
            `NWP_LOOKBACK_HOURS` before the issue time. None unless one of them is blended.
    """

    raw_readings: np.ndarray
    flags: np.ndarray
    readings: np.ndarray
    weather: np.ndarray
    nwp: np.ndarray
    nwp_run_hours: np.ndarray
    elapsed_hours: int
    weather_report: WeatherReport = NO_FAULTS
    outside: np.ndarray | None = None

    @property
    def newly_settled_rows(self) -> slice:
        """The rows of the lookback axis that have become settled since the previous issue."""
        return slice(LOOKBACK_HOURS - SETTLING_HOURS - self.elapsed_hours, LOOKBACK_HOURS - SETTLING_HOURS)

    @property
    def age_hours(self) -> np.ndarray:
        """`[station, measured variable]` hours since the latest usable reading ended; `LOOKBACK_HOURS` without one."""
        is_present = ~np.isnan(self.readings[::-1])
        return np.where(is_present.any(axis=0), is_present.argmax(axis=0), LOOKBACK_HOURS)


class InputState(StoredRecord, frozen=True):
    """The Clean stage's state: the input grids as of `issue_hour`, before flagging."""

    issue_hour: int = field(name="hour")
    raw_readings: np.ndarray = field(name="measured")
    weather: np.ndarray = field(name="weather")
    nwp: np.ndarray = field(name="nwp")
    nwp_run_hours: np.ndarray = field(name="runs")
    screening: ScreeningState | None = field(name="screening", default=None)
    outside: OutsideGrid | None = field(name="outside", default=None)


def clean_inputs(
    state: InputState | None, region: Region, issue_hour: int, arrivals: Arrivals
) -> tuple[InputState, InputWindow]:
    """Advance `state` to `issue_hour`, and return the new state and the issue's inputs.

    Args:
        state: The state after the previous issue, or None before the first.
        arrivals: The rows that have arrived since the previous issue.
    """
    state = state or _create_empty_state(region, issue_hour - 1)
    elapsed_hours = issue_hour - state.issue_hour
    first_hour = issue_hour - LOOKBACK_HOURS

    raw_readings = advance_grid(state.raw_readings, elapsed_hours)
    raw_readings = write_rows_to_grid(raw_readings, first_hour, _drop_late_rows(arrivals.readings))
    flags = flag_readings(raw_readings, region, first_hour)

    screening = state.screening or ScreeningState.create(state.issue_hour, state.weather)
    screened = screen_weather(screening, region, issue_hour, _drop_late_rows(arrivals.weather), arrivals.nwp)
    nwp = advance_grid(state.nwp, elapsed_hours)
    run_hours = advance_grid(state.nwp_run_hours, elapsed_hours, 0)
    nwp, run_hours = add_runs(nwp, run_hours, issue_hour - NWP_LOOKBACK_HOURS, screened.nwp_rows)
    outside = advance_outside_grid(
        state.outside, region, issue_hour, elapsed_hours, NWP_LOOKBACK_HOURS, arrivals.outside
    )

    nwp_hour_count = NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS
    valid_nwp = mask_invalid_values(nwp[:nwp_hour_count], region.weather_variables)
    combined_nwp = combine_weather_models(valid_nwp, run_hours[:nwp_hour_count], region)
    is_meteorological = np.array([name not in POLLUTANTS for name in region.weather_variables], bool)
    inputs = InputWindow(
        raw_readings=raw_readings,
        flags=flags,
        readings=mask_flagged_values(raw_readings, flags).astype(np.float32),
        weather=screened.weather,
        nwp=np.moveaxis(combined_nwp, 1, 0),
        nwp_run_hours=run_hours[:nwp_hour_count, 0].max(axis=(1, 2), initial=0, where=is_meteorological),
        elapsed_hours=elapsed_hours,
        weather_report=screened.report,
        outside=outside.values[:, 0] if outside else None,
    )
    next_state = InputState(issue_hour, raw_readings, screened.state.measured, nwp, run_hours, screened.state, outside)
    return next_state, inputs


def flag_readings(raw_readings: np.ndarray, region: Region, first_hour: int) -> np.ndarray:
    """Return a `QualityFlag` for each value of `raw_readings[hour - first_hour, station, measured variable]`."""
    flags = flag_values(raw_readings, region.measured_variables)
    for exclusion in region.exclusions:
        hours = slice(max(exclusion.start_hour - first_hour, 0), max(exclusion.stop_hour - first_hour, 0))
        is_excluded_variable = [exclusion.variable in (None, name) for name in region.measured_variables]
        flags[hours, region.station_ids.index(exclusion.station), is_excluded_variable] = QualityFlag.EXCLUDED
    flags[np.isnan(raw_readings)] = QualityFlag.NONE

    # The collapse check includes stuck readings, so that its result does not depend on hours before `first_hour`.
    is_unflagged = flags == QualityFlag.NONE
    valid_values = np.where(is_unflagged | (flags == QualityFlag.STUCK), raw_readings, np.nan)
    is_collapsed = find_collapsed_readings(valid_values, region.measured_variables)
    flags[is_collapsed & is_unflagged] = QualityFlag.COLLAPSED
    return flags


def flag_values(values: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return a `QualityFlag` for each of `values[consecutive hour, ..., variable]`, from its own series alone."""
    flags = np.zeros(values.shape, np.uint8)
    flags[_find_stuck_readings(values)] = QualityFlag.STUCK
    flags[_is_out_of_range(values, variables)] = QualityFlag.IMPOSSIBLE
    flags[is_missing_value_code(values)] = QualityFlag.MISSING_CODE
    return flags


def mask_flagged_values(values: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Return `values` with NaN wherever `flags` is not `QualityFlag.NONE`."""
    return np.where(flags == QualityFlag.NONE, values, np.nan)


def mask_invalid_values(values: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return `values[..., variable]` with NaN for missing-value codes and out-of-range values."""
    return np.where(_is_out_of_range(values, variables) | is_missing_value_code(values), np.nan, values)


def _is_out_of_range(values: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    descriptions = [describe_variable(name) for name in variables]
    min_values = [description.min_value for description in descriptions]
    max_values = [description.max_value for description in descriptions]
    return (values < min_values) | (values > max_values) | np.isinf(values)


def _find_stuck_readings(values: np.ndarray) -> np.ndarray:
    """Return whether each of `values[consecutive hour, ...]` is in an implausibly long run of equal values."""
    run_lengths = _compute_run_lengths(values)
    is_stuck = run_lengths >= np.where(values > LOW_CONCENTRATION, STUCK_HOURS, STUCK_HOURS_WHEN_LOW)
    is_short_run = is_stuck & (run_lengths < STUCK_HOURS_WHEN_LOW)
    if not is_short_run.any():
        return is_stuck
    is_short_run[1:] &= values[1:] != values[:-1]
    for start, *series_index in np.argwhere(is_short_run).tolist():
        context = values[max(start - STUCK_HOURS_WHEN_LOW, 0) : start + 1, *series_index]
        if _is_coarse_reading(context[np.isfinite(context) & ~is_missing_value_code(context)]):
            is_stuck[start : start + run_lengths[start, *series_index], *series_index] = False
    return is_stuck


def _is_coarse_reading(readings: np.ndarray) -> bool:
    """Return whether `readings` move in steps so large that the last one is within `COARSE_STEP_COUNT` of zero."""
    if np.count_nonzero(np.diff(readings)) < 2:
        return False
    resolution = np.diff(np.unique(readings)).min()
    step_counts = readings / resolution
    is_quantised = (np.abs(step_counts - step_counts.round()) < 0.1).all()
    has_small_last_step = abs(step_counts[-1] - step_counts[-2]) < 2.5
    return bool(is_quantised and has_small_last_step and step_counts[-1] < COARSE_STEP_COUNT + 0.5)


def _compute_run_lengths(values: np.ndarray) -> np.ndarray:
    """Return the length of the run of equal values, along the first axis, to which each value belongs."""
    series = np.moveaxis(values, 0, -1)
    is_run_start = np.ones(series.shape, bool)
    is_run_start[..., 1:] = series[..., 1:] != series[..., :-1]
    lengths = np.diff(np.flatnonzero(is_run_start), append=is_run_start.size)
    return np.moveaxis(np.repeat(lengths, lengths).reshape(series.shape), -1, 0)


def _create_empty_state(region: Region, issue_hour: int) -> InputState:
    weather_shape = len(region.sites), len(region.weather_variables)
    nwp_shape = NWP_LOOKBACK_HOURS + NWP_RETENTION_HOURS, NWP_RUN_COUNT, *weather_shape
    return InputState(
        issue_hour=issue_hour,
        raw_readings=np.full((LOOKBACK_HOURS, len(region.stations), len(region.measured_variables)), np.nan),
        weather=np.full((LOOKBACK_HOURS, *weather_shape), np.nan, np.float32),
        nwp=np.full(nwp_shape, np.nan, np.float32),
        nwp_run_hours=np.zeros(nwp_shape, np.int32),
    )


def _drop_late_rows(rows: np.ndarray) -> np.ndarray:
    """Return the rows that arrived within `REVISION_WINDOW_HOURS` of their valid hour."""
    return rows.compress(rows["seen"] - rows["hour"] <= REVISION_WINDOW_HOURS)
