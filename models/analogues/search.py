"""The paper's four stages for one issue.

Three days of weather never repeat, so each block of hours gets its own analogues, matched on the day that ends with
it. Analogues start at the same time of day as the issue, and have ended before it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.horizon import HORIZON_HOURS
from .fuzzy import Fuzzy, aggregate, distance, mismatch, nearest
from .library import ANOMALY_RESOLUTION, STEP_HOURS, AnalogueLibrary

BLOCK_HOURS = 6
CALIBRATION_HOURS = 12
"""The hours before the issue time that are also forecast, to fit alpha and beta."""
WEATHER_LOOKBACK_HOURS = CALIBRATION_HOURS + 24 - BLOCK_HOURS
"""The weather window starts this many hours before the issue time."""
STEP_OFFSET_HOURS = np.arange(-WEATHER_LOOKBACK_HOURS, HORIZON_HOURS, STEP_HOURS)
BLOCK_OFFSET_HOURS = np.arange(-CALIBRATION_HOURS, HORIZON_HOURS, BLOCK_HOURS)
"""First hours of the steps and the blocks, counted from the issue time."""
RUN_COUNT_RANGE = 20, 80
"""The minimum and maximum number of NWP runs that the threshold epsilon selects."""
DAY_COUNT_RANGE = 60, 180
"""The minimum and maximum number of days that the threshold eta selects."""
SIMILAR_DAY_COUNT = 5
"""The number of days that are reported to explain a forecast."""
MIN_LIBRARY_DAYS = 14
"""With fewer days in the whole library there is no forecast."""
MIN_FUZZY_WIDTH = 0.15
"""The minimum flank width, as a fraction of a column's range. With narrower flanks all days would mismatch equally."""
RIDGE_PENALTY = 60.0
"""The shrinkage of the stage 4 regression, as an equivalent number of analogues."""
MATCH_HALF_LIFE_HOURS = 8.0
"""The half-life of the weather's weight in a match, counted back from the end of the block."""

_STEP_AGE_HOURS = BLOCK_OFFSET_HOURS[:, None] + BLOCK_HOURS - STEP_HOURS - STEP_OFFSET_HOURS
"""`[block, step]` the hours from each step to the last step of each block."""
_IS_IN_BLOCK_DAY = (_STEP_AGE_HOURS >= 0) & (_STEP_AGE_HOURS < 24)
_BLOCK_DAY_STEPS = np.nonzero(_IS_IN_BLOCK_DAY)[1].reshape(len(BLOCK_OFFSET_HOURS), -1)
"""`[block, 8]` the indices of the steps in the 24 hours that end with each block."""
_REGRESSION_SPANS = np.array([[0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 0, 0, 0, 0]], np.float32)
"""`[span, step]` the regression uses the mean weather of a block, of the previous block, and of the rest of the day."""


@dataclass(frozen=True)
class AnalogueQuery:
    """The data available at `issue_hour`, in the library's units. NaN marks a gap.

    Attributes:
        measured_weather: `[step, column]`, NaN from the issue time on.
        nwp: `[step, column]`.
        pollution_state: Like a row of `AnalogueLibrary.pollution_state`.
    """

    issue_hour: int
    measured_weather: np.ndarray
    nwp: np.ndarray
    pollution_state: np.ndarray


class WeatherMatch(NamedTuple):
    """The results of `run_distances`, `fuzzy_forecast` and `day_mismatches`."""

    distances: np.ndarray
    weather: Fuzzy
    mismatches: np.ndarray


def match_weather(library: AnalogueLibrary, rows: np.ndarray, query: AnalogueQuery) -> WeatherMatch:
    """Run stages 1 to 3 on the candidate `rows`, with the library's hyperparameters."""
    k, epsilon, _ = library.hyperparameters.tolist()
    distances = run_distances(library, rows, query.nwp, k)
    weather = fuzzy_forecast(library, rows, query, distances, epsilon)
    return WeatherMatch(distances, weather, day_mismatches(library, rows, weather, k))


def build_past_query(library: AnalogueLibrary, row: int) -> AnalogueQuery:
    """Reconstruct the query of the past issue at `row` from the library."""
    hours = row + STEP_OFFSET_HOURS
    is_absent = np.isnan(library.scale[1])
    return AnalogueQuery(
        issue_hour=int(library.start_hour) + row,
        measured_weather=np.where(is_absent | (STEP_OFFSET_HOURS >= 0)[:, None], np.nan, library.weather[hours]),
        nwp=np.where(is_absent, np.nan, library.nwp[hours]),
        pollution_state=library.pollution_state[row - 1].astype(np.float32),
    )


def find_candidate_rows(library: AnalogueLibrary, issue_hour: int) -> np.ndarray:
    """Return the rows at the time of day of `issue_hour` whose whole window is in the library and before that hour."""
    issue_row = issue_hour - int(library.start_hour)
    first_row = WEATHER_LOOKBACK_HOURS + (issue_row - WEATHER_LOOKBACK_HOURS) % 24
    last_row = min(issue_row, len(library.weather)) - HORIZON_HOURS
    return np.arange(first_row, last_row + 1, 24)


def run_distances(library: AnalogueLibrary, rows: np.ndarray, nwp: np.ndarray, k: float) -> np.ndarray:
    """Return the distances `[block, row]` from `nwp[step, column]` to the archived runs, or infinity (stage 1)."""
    hours = rows[:, None] + STEP_OFFSET_HOURS
    distances = distance(library.nwp.take(hours, 0), np.nan_to_num(nwp), k, _compute_match_weights(library, nwp))
    return np.where(library.has_run[rows[:, None] + BLOCK_OFFSET_HOURS], distances, np.inf).T


def find_similar_runs(
    rows: np.ndarray, distances: np.ndarray, epsilon: float, leads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows `[run, lead]` at `leads` hours after the nearest runs, and whether each is selected (stage 1)."""
    indices, is_selected = nearest(distances, epsilon, *RUN_COUNT_RANGE)
    blocks = np.maximum((leads + CALIBRATION_HOURS) // BLOCK_HOURS, 0)
    return rows[indices[blocks].T] + leads, is_selected[blocks].T


def fuzzy_forecast(
    library: AnalogueLibrary, rows: np.ndarray, query: AnalogueQuery, distances: np.ndarray, epsilon: float
) -> Fuzzy:
    """Fit fuzzy numbers `[step, column]` to the query's run plus the errors of similar runs (stage 2).

    Measured steps are centred on the measurement. With too few similar runs, no errors are added.
    """
    hours, is_selected = find_similar_runs(rows, distances, epsilon, STEP_OFFSET_HOURS)
    has_error = is_selected[..., None] & library.has_nwp.take(hours, 0)
    errors = np.where(has_error, library.weather.take(hours, 0) - library.nwp.take(hours, 0), np.nan)
    is_unmeasured = np.isnan(query.measured_weather)
    uses_errors = is_unmeasured & (2 * has_error.sum(axis=0) >= RUN_COUNT_RANGE[0])
    best_estimate = np.where(is_unmeasured, query.nwp, query.measured_weather)
    return Fuzzy.fit(best_estimate + np.where(uses_errors, errors, 0), MIN_FUZZY_WIDTH)


def day_mismatches(library: AnalogueLibrary, rows: np.ndarray, forecast: Fuzzy, k: float) -> np.ndarray:
    """Return the mismatch `[block, row]` of past weather with `forecast`; infinite without data (stage 3)."""
    candidates = library.weather.take(rows[:, None] + STEP_OFFSET_HOURS, 0)
    filled_forecast = Fuzzy(*(np.nan_to_num(parameter, nan=1) for parameter in forecast))
    mismatches = mismatch(filled_forecast, candidates, k, _compute_match_weights(library, forecast.low))
    has_data = (library.has_weather & library.has_anomaly.any(axis=0))[rows[:, None] + BLOCK_OFFSET_HOURS]
    return np.where(has_data, mismatches, np.inf).T


def analogues(rows: np.ndarray, mismatches: np.ndarray, eta: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows `[block, analogue]`, best first, and their weights, which are 0 if not selected (stage 3)."""
    indices, is_selected = nearest(mismatches, eta, *DAY_COUNT_RANGE)
    similarity = np.where(is_selected, np.maximum(1 - np.take_along_axis(mismatches, indices, 1), 1e-3), 0)
    analogue_count = max(is_selected.sum(axis=1).max(), 1)
    return rows[indices[:, :analogue_count]], similarity[:, :analogue_count]


def find_similar_days(rows: np.ndarray, mismatches: np.ndarray, has_nwp: np.ndarray) -> np.ndarray:
    """Return the rows that best match the next 48 hours, as far as `has_nwp[lead]` is true, best first."""
    is_compared = (BLOCK_OFFSET_HOURS >= 0) & (BLOCK_OFFSET_HOURS < 48) & has_nwp[np.maximum(BLOCK_OFFSET_HOURS, 0)]
    max_count = SIMILAR_DAY_COUNT if is_compared.any() else 0
    indices, is_selected = nearest(mismatches[is_compared].sum(axis=0), np.inf, 0, max_count)
    return rows[indices[is_selected]]


def pollution(
    library: AnalogueLibrary,
    rows: np.ndarray,
    query: AnalogueQuery,
    forecast: Fuzzy,
    mismatches: np.ndarray,
    eta: float,
) -> np.ndarray:
    """Return the analogues' weighted mean, maximum and spread, as anomalies `[3, hour, station, pollutant]` (stage 4).

    The hours run from `CALIBRATION_HOURS` before the issue time to the horizon. No analogue is exact, so a ridge
    regression on the analogues corrects for their differences from the query in weather, season and earlier pollution.
    """
    analogue_rows, similarity = analogues(rows, mismatches, eta)
    block_rows = analogue_rows + BLOCK_OFFSET_HOURS[:, None]
    weights = (similarity * library.has_anomaly.take(block_rows + BLOCK_HOURS // 2, 1)).astype(np.float32)
    values = library.anomaly.take(block_rows[..., None] + np.arange(BLOCK_HOURS), 1).reshape(*weights.shape, -1)
    differences = _compute_differences(library, analogue_rows, query, forecast.centroid)
    statistics = _aggregate_with_regression(values.astype(np.float32), weights, differences)
    statistics = statistics.reshape(3, len(weights), len(BLOCK_OFFSET_HOURS) * BLOCK_HOURS, -1)
    return ANOMALY_RESOLUTION * np.moveaxis(statistics, 1, -1)


def _aggregate_with_regression(values: np.ndarray, weights: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Return the corrected mean, maximum and spread `[3, pollutant, block, value]`.

    Args:
        values: `[pollutant, block, analogue, value]`, which is overwritten.
        weights: `[pollutant, block, analogue]`.
        differences: The result of `_compute_differences`.
    """
    count = (weights > 0).sum(axis=-1, keepdims=True, dtype=np.float32)
    weights = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-9)
    mean, maximum = aggregate(values, weights)
    mean_difference = weights[..., None, :] @ differences
    centred = differences - mean_difference
    weighted = (centred * weights[..., None]).mT
    gram = weighted @ centred
    moments = weighted @ values
    shrinkage = (np.diagonal(gram, axis1=-2, axis2=-1) + 1e-3) * RIDGE_PENALTY / np.maximum(count, 1)
    inverse = np.linalg.inv(gram + shrinkage[..., None] * np.eye(gram.shape[-1], dtype=np.float32))
    slopes = inverse @ moments
    bias = (mean_difference @ slopes)[..., 0, :]
    explained_variance = (slopes * (2 * moments - gram @ slopes)).sum(axis=-2)
    variance = (weights[..., None, :] @ np.square(values, out=values))[..., 0, :] - mean**2 - explained_variance
    # Each effective parameter lowers the in-sample error, and raises the prediction error by as much.
    parameter_count = (inverse * gram).sum(axis=(-2, -1))[..., None] + 1
    spread = np.sqrt(np.maximum(variance, 0) * (count + parameter_count) / np.maximum(count - parameter_count, 1))
    return np.where(count >= MIN_LIBRARY_DAYS / 2, [mean - bias, maximum - bias, spread], np.nan)


def _compute_differences(
    library: AnalogueLibrary, analogue_rows: np.ndarray, query: AnalogueQuery, centroid: np.ndarray
) -> np.ndarray:
    """Return each analogue's features minus the query's, `[block, analogue, feature]`; 0 where the query has NaN."""
    span_weights = _REGRESSION_SPANS / _REGRESSION_SPANS.sum(axis=1, keepdims=True)
    span_means = np.kron(span_weights, np.eye(centroid.shape[1], dtype=np.float32)).T
    query_weather = centroid[_BLOCK_DAY_STEPS].reshape(len(BLOCK_OFFSET_HOURS), 1, -1)
    step_rows = analogue_rows[..., None] + STEP_OFFSET_HOURS[_BLOCK_DAY_STEPS][:, None]
    analogue_weather = library.weather.take(step_rows, 0).reshape(*analogue_rows.shape, -1)
    weather = (analogue_weather - np.nan_to_num(query_weather)) @ (np.isfinite(query_weather).mT * span_means)
    analogue_state = library.pollution_state.take(analogue_rows - 1, 0)
    state = (analogue_state - np.nan_to_num(query.pollution_state)) * np.isfinite(query.pollution_state)
    hour_offsets = analogue_rows + library.start_hour - query.issue_hour
    year_angle = (2 * np.pi / 8766 * hour_offsets).astype(np.float32)[..., None]
    return np.concatenate([weather, state, np.sin(year_angle), np.cos(year_angle) - 1], axis=-1, dtype=np.float32)


def _compute_match_weights(library: AnalogueLibrary, values: np.ndarray) -> np.ndarray:
    """Return the weights `[block, step, column]` of `values[step, column]` in each block's match; 0 for NaN."""
    step_weights = _IS_IN_BLOCK_DAY * 0.5 ** (_STEP_AGE_HOURS / MATCH_HALF_LIFE_HOURS)
    return step_weights[..., None] * np.isfinite(values) * library.column_weights
