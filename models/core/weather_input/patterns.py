"""Faults that show in the values alone. Every array is `[consecutive hour, site, variable]`, with NaN for a gap."""

import numpy as np

from ..variables import is_missing_value_code
from .faults import Cause
from .limits import Limits

MIN_VALUE_COUNT = 6
MAX_STEP_HOURS = 6
"""The most that a gap adds to a stretch of equal values: two nights with missing days between are no fault."""
MIN_REPEATED_CHANGES = 5
"""Identical series must change value this often to be copies; short or flat series agree by chance."""
SATURATED_HUMIDITY = 90
SATURATED_HOURS = 120
"""Fog holds the humidity at one value for days."""
MIN_SUNLIT_RADIATION = 30
"""The reference level in W/m² below which days without radiation may be the polar night."""
INVALID_SHARE = 0.25
"""The share of invalid values from which the remaining values of a series are not trusted either."""


def classify_invalid(values: np.ndarray, limits: Limits) -> np.ndarray:
    """Return `MISSING_CODE`, `IMPOSSIBLE` or `NONE` for each of `values`."""
    causes = np.zeros(values.shape, np.uint8)
    causes[(values < limits.lowest) | (values > limits.highest) | np.isinf(values)] = Cause.IMPOSSIBLE
    causes[is_missing_value_code(values)] = Cause.MISSING_CODE
    return causes


def find_valid_rows(rows: np.ndarray, limits: Limits) -> np.ndarray:
    """Return a mask of the `ARRIVAL_DTYPE` rows whose value is possible and is no missing-value code."""
    values = rows["value"]
    is_in_range = (values >= limits.lowest[rows["variable"]]) & (values <= limits.highest[rows["variable"]])
    return is_in_range & np.isfinite(values) & ~is_missing_value_code(values)


def summarise_invalid(values: np.ndarray, causes: np.ndarray) -> np.ndarray:
    """Return the `[site, variable]` cause where `INVALID_SHARE` of `values` have one in `classify_invalid`."""
    code_count = (causes == Cause.MISSING_CODE).sum(axis=0)
    impossible_count = (causes == Cause.IMPOSSIBLE).sum(axis=0)
    is_invalid = code_count + impossible_count > INVALID_SHARE * (~np.isnan(values)).sum(axis=0)
    cause = np.where(code_count >= impossible_count, Cause.MISSING_CODE, Cause.IMPOSSIBLE)
    return np.where(is_invalid, cause, Cause.NONE).astype(np.uint8)


def find_constant(values: np.ndarray, limits: Limits, reference: np.ndarray) -> np.ndarray:
    """Return a mask of the values in stretches of equal values that last too long. Gaps do not end a stretch.

    `reference` is the source's `[site, variable]` reference mean.
    """
    mask = np.zeros(values.shape, bool)
    site, variable, hour = np.nonzero(~np.isnan(values).transpose(1, 2, 0))
    if not len(hour):
        return mask
    flat_values = values[hour, site, variable]
    is_start = np.ones(len(hour), bool)
    is_start[1:] = (flat_values[1:] != flat_values[:-1]) | (variable[1:] != variable[:-1]) | (site[1:] != site[:-1])
    starts = np.flatnonzero(is_start)
    counts = np.append(starts[1:], len(hour)) - starts
    step_hours = np.where(is_start, 1, np.minimum(np.diff(hour, prepend=0), MAX_STEP_HOURS))
    spans = np.add.reduceat(step_hours, starts)
    max_spans = _get_constant_hours(flat_values[starts], site[starts], variable[starts], limits, reference)
    mask[hour, site, variable] = np.repeat((spans >= max_spans) & (counts >= MIN_VALUE_COUNT), counts)
    return mask


def _get_constant_hours(
    value: np.ndarray, site: np.ndarray, variable: np.ndarray, limits: Limits, reference: np.ndarray
) -> np.ndarray:
    hours = limits.constant_hours[variable]
    hours[limits.is_humidity[variable] & (value >= SATURATED_HUMIDITY)] = SATURATED_HOURS
    is_sunlit = limits.is_radiation[variable] & (reference[site, variable] > MIN_SUNLIT_RADIATION)
    hours[limits.is_intermittent[variable] & (value <= 0.1) & ~is_sunlit] = np.inf
    return hours


def find_copies(values: np.ndarray, earlier: np.ndarray, limits: Limits) -> np.ndarray:
    """Return a `[site, variable]` mask of where `values` vary, and equal `earlier` wherever both are given."""
    is_paired = ~np.isnan(values + earlier)
    is_equal = values == earlier
    is_copy = (is_equal == is_paired).all(axis=0) & is_paired.any(axis=0) & limits.is_checked
    if not is_copy.any():
        return is_copy
    ordered = np.sort(np.where(is_paired, values, np.nan), axis=0)
    is_varying = (np.diff(ordered, axis=0) > 0).sum(axis=0) >= MIN_REPEATED_CHANGES
    # Dry or cloudless days do repeat, so an intermittent variable needs a second one at its site.
    is_evidence = is_copy & is_varying & ~limits.is_intermittent
    return is_copy & is_evidence.any(axis=1, keepdims=True)
