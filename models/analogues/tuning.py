"""Tuning of k, epsilon and eta, by forecasting days of the past year from the days before them."""

from copy import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..core.horizon import HORIZON_HOURS
from . import search
from .fuzzy import Fuzzy
from .library import ANOMALY_RESOLUTION, AnalogueLibrary
from .search import CALIBRATION_HOURS

TRIAL_DAY_COUNT = 16
HYPERPARAMETER_GRID = (0.5, 0.25, 0.75), (40, 70), (150, 100)
"""The candidates for k, and for the typical numbers of runs and of days that epsilon and eta select.

The search starts from the first of each.
"""


class _Trial(NamedTuple):
    """The summed absolute error of the trial days, and the k, epsilon and eta that gave it."""

    error: float
    hyperparameters: tuple[float, float, float]


def tune_hyperparameters(library: AnalogueLibrary, cutoff_hour: int) -> AnalogueLibrary:
    """Return `library` with the hyperparameters that best forecast its regional mean before `cutoff_hour`.

    The search is one pass of coordinate descent. With too few days, `library` is returned unchanged.
    """
    day_rows = search.find_candidate_rows(library, cutoff_hour)[2 * search.MIN_LIBRARY_DAYS :]
    day_rows = day_rows[library.has_weather[day_rows] & library.has_anomaly[:, day_rows].any(axis=0)][-365:]
    if len(day_rows) < TRIAL_DAY_COUNT:
        return library
    regional = replace(library, anomaly=library.anomaly.mean(axis=2, keepdims=True, dtype=np.float32))
    trial_rows = day_rows[np.linspace(0, len(day_rows) - 1, TRIAL_DAY_COUNT).astype(int)].tolist()
    queries = [search.build_past_query(regional, row) for row in trial_rows]
    cases = [(search.find_candidate_rows(regional, query.issue_hour), query) for query in queries]

    @cache
    def compute_distances(k: float) -> list[np.ndarray]:
        return [search.run_distances(regional, rows, query.nwp, k) for rows, query in cases]

    @cache
    def match_weather(k: float, run_count: float) -> tuple[float, list[Fuzzy], list[np.ndarray]]:
        epsilon = _find_threshold(compute_distances(k), int(run_count))
        forecasts = []
        mismatches = []
        for (rows, query), distances in zip(cases, compute_distances(k), strict=True):
            forecast = search.fuzzy_forecast(regional, rows, query, distances, epsilon)
            forecasts.append(forecast)
            mismatches.append(search.day_mismatches(regional, rows, forecast, k))
        return epsilon, forecasts, mismatches

    @cache
    def run_trial(k: float, run_count: float, day_count: float) -> _Trial:
        epsilon, forecasts, mismatches = match_weather(k, run_count)
        eta = _find_threshold(mismatches, int(day_count))
        total_error = 0.0
        for row, (rows, query), forecast, mismatch in zip(trial_rows, cases, forecasts, mismatches, strict=True):
            mean = search.pollution(regional, rows, query, forecast, mismatch, eta)[0, CALIBRATION_HOURS:].T
            hours = slice(row, row + HORIZON_HOURS)
            errors = np.nan_to_num(mean[:, 0]) - ANOMALY_RESOLUTION * regional.anomaly[:, hours, 0]
            total_error += float(np.abs(errors[regional.has_anomaly[:, hours]]).sum())
        return _Trial(total_error, (k, epsilon, eta))

    best = [values[0] for values in HYPERPARAMETER_GRID]
    for index, values in enumerate(HYPERPARAMETER_GRID):
        candidates = [[*best[:index], value, *best[index + 1 :]] for value in values]
        best = min(candidates, key=lambda candidate: run_trial(*candidate))
    return replace(library, hyperparameters=np.array(run_trial(*best).hyperparameters))


def _find_threshold(distances_by_day: list[np.ndarray], count: int) -> float:
    """Return the median distance within which a block has `count` candidates. A block with fewer contributes 1."""
    thresholds = [
        np.sort(distances, axis=1)[:, count] if distances.shape[1] > count else np.ones(len(distances))
        for distances in distances_by_day
    ]
    return float(np.median(np.minimum(thresholds, 1)))
