"""Detection of sensor collapses: readings that fall further or faster than the air can, and stay there.

A front also cleans the air within an hour. It differs from a fault in that it leaves a plausible, varying
concentration, and that it lowers the other pollutants and the other stations too.
"""

import statistics
from typing import NamedTuple

import numpy as np

from .numerics import get_median

ELEVATED_LEVELS = {"pm10": 50.0, "pm25": 25.0, "no2": 60.0, "o3": 120.0, "nox": 150.0, "so2": 125.0, "co": 1000.0}
"""µg/m³ from which the air counts as polluted; near the daily limit values, where there are such."""
CONTEXT_HOURS = 20
"""Hours before a drop in which its reference readings are looked for, so that a gap does not hide the drop."""
MAX_COLLAPSE_HOURS = 48
"""Hours for which one drop keeps its series suspect. With `CONTEXT_HOURS` it must fit in an issue's input window."""
COLLAPSE_LOOKBACK_HOURS = CONTEXT_HOURS + MAX_COLLAPSE_HOURS
"""How many earlier hours can affect whether a reading is marked."""
EVIDENCE_HOURS = 3
"""Hours of low readings that an all-clear needs. Every check must have reached its verdict by then."""
REFERENCE_COUNT = 3
"""Readings before a drop that define the level from which it fell."""
ABRUPT_DROP_FACTOR = 4
EXTREME_DROP_FACTOR = 50
CONFIRMING_FACTOR = 2
"""How far another pollutant must fall for the drop to count as a change of air mass."""
NEIGHBOUR_FACTOR = 3
CONFIRMED_NEIGHBOUR_FACTOR = 8
"""How far below the other stations a reading may lie after an unconfirmed drop, and after a confirmed one."""
NEAR_ZERO_LEVEL = 1.0
ZERO_RECOVERY_LEVEL = 5.0
FLAT_TOLERANCE = 0.09
"""µg/m³; just under the resolution of a reading with one decimal."""
FLOOR_HOURS = 24
MIN_AMBIENT_LEVELS = {"pm10": 1.0, "pm25": 0.5, "no2": 0.3, "nox": 0.5, "co": 10.0}
"""µg/m³ below which ambient air does not stay for `FLOOR_HOURS`. Other pollutants can be absent for days."""


class _Drop(NamedTuple):
    """An abrupt fall at `values[row, station, variable]`. `reference` holds the readings before it, oldest first."""

    row: int
    station: int
    variable: int
    reference: np.ndarray


def find_collapsed_readings(values: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return a boolean mask of the readings that belong to a collapse.

    Args:
        values: `[consecutive hour, station, variable]` in µg/m³, with NaN for gaps and invalid readings.
        variables: The name of each variable.
    """
    elevated_levels = np.array([ELEVATED_LEVELS.get(name, np.inf) for name in variables])
    # Ozone rises when clean air arrives, so its fall confirms nothing.
    is_tracer = np.array([name in ELEVATED_LEVELS and name != "o3" for name in variables], bool)
    is_collapsed = _find_readings_below_floor(values, variables)
    drops = _find_drops(values, elevated_levels)
    for drop in drops:
        rows, is_implausible = _check_plausibility(values, drop, elevated_levels[drop.variable], is_tracer)
        is_collapsed[rows, drop.station, drop.variable] |= is_implausible
    if not drops:
        return is_collapsed

    # A collapsed station must not vouch for its neighbours.
    plausible_values = np.where(is_collapsed, np.nan, values)
    for drop in drops:
        if drop.reference.min() >= elevated_levels[drop.variable]:
            rows, is_contradicted = _check_against_network(plausible_values, drop, is_tracer)
            is_collapsed[rows, drop.station, drop.variable] |= is_contradicted
    return is_collapsed & ~np.isnan(values)


def _find_readings_below_floor(values: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Mark the readings that end `FLOOR_HOURS` hours in which at least half are present and none reaches the floor."""
    floors = np.array([MIN_AMBIENT_LEVELS.get(name, -np.inf) for name in variables])
    is_low = values < floors
    if np.count_nonzero(is_low) < FLOOR_HOURS // 2:
        return np.zeros(values.shape, bool)
    low_count = _count_in_trailing_window(is_low)
    normal_count = _count_in_trailing_window(values >= floors)
    return is_low & (low_count >= FLOOR_HOURS // 2) & (normal_count == 0)


def _count_in_trailing_window(mask: np.ndarray) -> np.ndarray:
    totals = mask.cumsum(axis=0, dtype=np.int32)
    totals[FLOOR_HOURS:] -= totals[:-FLOOR_HOURS].copy()
    return totals


def _find_drops(values: np.ndarray, elevated_levels: np.ndarray) -> list[_Drop]:
    """Find the readings that are `ABRUPT_DROP_FACTOR` below the previous one, which was not already low."""
    row_numbers = np.arange(len(values), dtype=np.int32)[:, None, None]
    last_present_row = np.maximum.accumulate(np.where(np.isnan(values), 0, row_numbers), axis=0)
    previous = np.take_along_axis(values, last_present_row[:-1], axis=0)
    is_drop = (values[1:] * ABRUPT_DROP_FACTOR <= previous) & (previous >= elevated_levels / 5)

    drops = []
    for previous_row, station, variable in np.argwhere(is_drop).tolist():
        row = previous_row + 1
        context = values[max(row - CONTEXT_HOURS, 0) : row, station, variable]
        reference = context[~np.isnan(context)][-REFERENCE_COUNT:]
        is_from_elevated_level = len(reference) and reference.max() >= elevated_levels[variable]
        # Most drops are ordinary ones between low values.
        if is_from_elevated_level or (len(reference) and _is_flat_near_zero(values[row:, station, variable])):
            drops.append(_Drop(row, station, variable, reference))
    return drops


def _check_plausibility(
    values: np.ndarray, drop: _Drop, elevated_level: float, is_tracer: np.ndarray
) -> tuple[slice, np.ndarray]:
    """Return the rows from `drop` on, and which of them no real air could give, whatever other stations read."""
    rows = slice(drop.row, drop.row + MAX_COLLAPSE_HOURS)
    series = values[rows, drop.station, drop.variable]
    first_value = series[0]
    was_elevated = drop.reference.max() >= elevated_level
    is_flat = _is_flat(series)
    is_extreme = first_value * EXTREME_DROP_FACTOR <= statistics.median(drop.reference.tolist())
    is_near_zero = series < NEAR_ZERO_LEVEL
    if not (is_flat or is_extreme or is_near_zero.any()):
        return rows, is_near_zero
    is_repeated = _mark_repeated_values(series)

    if is_near_zero[0] and (was_elevated or is_flat):
        has_recovered = series >= ZERO_RECOVERY_LEVEL
    elif was_elevated and (is_extreme or is_flat) and not _is_confirmed(values, drop, is_tracer):
        has_recovered = series > first_value * ABRUPT_DROP_FACTOR if is_extreme else ~is_repeated & ~np.isnan(series)
    else:
        return rows, is_near_zero & is_repeated & was_elevated
    # One fault can give way to another, which begins with no drop of its own.
    is_degenerate = (is_near_zero | is_repeated) & _mark_until(series > drop.reference.max() / 2)
    return rows, _mark_until(has_recovered) | is_degenerate


def _check_against_network(values: np.ndarray, drop: _Drop, is_tracer: np.ndarray) -> tuple[slice, np.ndarray]:
    """Return the rows from `drop` on, and which of them the other stations or the other pollutants contradict."""
    rows = slice(drop.row, drop.row + MAX_COLLAPSE_HOURS)
    series = values[rows, drop.station, drop.variable]
    level = drop.reference.min()
    context = values[max(drop.row - CONTEXT_HOURS, 0) : drop.row, drop.station, drop.variable]
    # After a short plume, such as fireworks, the readings only return to where they were.
    is_end_of_plume = np.count_nonzero(context < 2 * series[0]) > CONTEXT_HOURS // 2
    if not series[0] * ABRUPT_DROP_FACTOR <= level or is_end_of_plume:
        return rows, np.zeros(len(series), bool)

    is_confirmed = _is_confirmed(values, drop, is_tracer)
    neighbour_level = get_median(np.delete(values[rows, :, drop.variable], drop.station, axis=1), axis=1)
    factor = CONFIRMED_NEIGHBOUR_FACTOR if is_confirmed else NEIGHBOUR_FACTOR
    is_below_neighbours = series * factor < neighbour_level
    if is_confirmed:
        # A front takes an hour or two to cross a city.
        is_below_neighbours[: EVIDENCE_HOURS - 1] = False
    is_unwitnessed = np.isnan(neighbour_level) & (not is_confirmed and _has_tracers(values, drop, is_tracer))
    has_neighbours_agreed = np.logical_or.accumulate(series * NEIGHBOUR_FACTOR >= neighbour_level)
    is_contradicted = is_below_neighbours | (is_unwitnessed & ~has_neighbours_agreed)
    return rows, is_contradicted & _mark_until(series > level / 2)


def _get_tracer_falls(values: np.ndarray, drop: _Drop, is_tracer: np.ndarray) -> np.ndarray:
    """Return the factor by which each of the station's other pollutants fell around `drop`; NaN without data."""
    is_other = is_tracer & (np.arange(len(is_tracer)) != drop.variable)
    tracers = values[max(drop.row - CONTEXT_HOURS, 0) : drop.row + EVIDENCE_HOURS, drop.station][:, is_other]
    drop_index = min(drop.row, CONTEXT_HOURS)
    own_context = values[drop.row - drop_index : drop.row, drop.station, drop.variable]
    reference_rows = np.flatnonzero(~np.isnan(own_context))[-REFERENCE_COUNT:]
    before = get_median(tracers[reference_rows], axis=0)
    after = np.fmin.reduce(tracers[drop_index:], axis=0)
    # A frozen logger repeats a value for every pollutant.
    after[_is_flat(tracers[drop_index:])] = 0
    return before / np.maximum(after, 1e-3)


def _is_confirmed(values: np.ndarray, drop: _Drop, is_tracer: np.ndarray) -> bool:
    falls = _get_tracer_falls(values, drop, is_tracer)
    return bool(((falls >= CONFIRMING_FACTOR) & (falls < EXTREME_DROP_FACTOR)).any())


def _has_tracers(values: np.ndarray, drop: _Drop, is_tracer: np.ndarray) -> bool:
    return bool(np.isfinite(_get_tracer_falls(values, drop, is_tracer)).any())


def _is_flat(values: np.ndarray) -> np.ndarray:
    """Return whether the first `EVIDENCE_HOURS` rows of `values[hour, ...]` are present and equal."""
    first_rows = values[:EVIDENCE_HOURS]
    return (np.ptp(first_rows, axis=0) <= FLAT_TOLERANCE) & (len(first_rows) == EVIDENCE_HOURS)


def _is_flat_near_zero(series: np.ndarray) -> bool:
    return bool(series[0] < NEAR_ZERO_LEVEL and _is_flat(series))


def _mark_repeated_values(series: np.ndarray) -> np.ndarray:
    """Mark the hours of `series` that lie in a run of `EVIDENCE_HOURS` or more equal values."""
    is_new_value = ~(np.abs(np.diff(series, prepend=np.nan)) <= FLAT_TOLERANCE)
    run_indices = np.cumsum(is_new_value)
    return np.bincount(run_indices)[run_indices] >= EVIDENCE_HOURS


def _mark_until(has_recovered: np.ndarray) -> np.ndarray:
    """Return True for each hour before the first one of `has_recovered`."""
    return ~np.logical_or.accumulate(has_recovered)
