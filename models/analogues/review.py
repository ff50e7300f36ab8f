"""The fuzzy-analogue method replayed on past bulletins at one station, hour by hour and in the variables' own units."""

from copy import replace
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..core.arrivals import build_grid
from ..core.history import History
from ..core.horizon import HORIZON_HOURS
from ..core.quality_control import NWP_RETENTION_HOURS, mask_invalid_values
from ..detrend import from_log, to_log
from ..errors import InputError
from . import search
from .fuzzy import Fuzzy, aggregate, alpha_beta
from .library import (
    MAX_LIBRARY_YEARS,
    AnalogueLibrary,
    build_library,
    compute_nanmean,
    compute_reference_levels,
    get_cycle_slots,
    select_archived_nwp,
)
from .member import SPREAD_INFLATION, adjust_to_recent_readings
from .search import BLOCK_HOURS, BLOCK_OFFSET_HOURS, CALIBRATION_HOURS, MIN_LIBRARY_DAYS, WEATHER_LOOKBACK_HOURS
from .tuning import tune_hyperparameters

LEADS = np.arange(HORIZON_HOURS)
MAX_EVALUATION_DAYS = 365


@dataclass(frozen=True)
class BulletinEvaluation:
    """One bulletin. Weather is `[lead, variable]`; a wind direction lies within 180° of the run's.

    Attributes:
        fuzzy_forecast: The paper's fuzzy forecast, from what was measured after the similar runs.
        shifted_fuzzy_forecast: The service's, from the similar runs' errors added to this run.
        pollution: `[CALIBRATION_HOURS + HORIZON_HOURS]` concentrations: "Measured", and each method's forecast.
        similar_day_hours: Issue hours of the most similar days.
        mean_analogue_counts: The mean numbers of runs and of days selected for a block.
    """

    issue_hour: int
    nwp: np.ndarray
    measured_weather: np.ndarray
    fuzzy_forecast: Fuzzy
    shifted_fuzzy_forecast: Fuzzy
    pollution: dict[str, np.ndarray]
    similar_day_hours: np.ndarray
    mean_analogue_counts: tuple[float, float]


@dataclass(frozen=True)
class AnalogueEvaluation:
    """The `days` in order, the k, epsilon and eta tuned before them, and whether measured weather replaced NWP."""

    days: list[BulletinEvaluation]
    hyperparameters: np.ndarray
    uses_measured_weather: bool


def evaluate_analogues(history: History, station_index: int, pollutant: str) -> AnalogueEvaluation:
    """Forecast the later half of the usable days, at most `MAX_EVALUATION_DAYS`, each from the days before it.

    Raises:
        InputError: If `history` has no weather, or too few days with both readings and weather.
    """
    history = _select_series(history, station_index, pollutant)
    library = build_library(history)
    archived_nwp = select_archived_nwp(history, history.start_hour)[:, 0]
    next_bulletin_hour = next(filter(history.region.is_bulletin_hour, count(history.stop_hour)))
    rows = search.find_candidate_rows(library, next_bulletin_hour)
    rows = rows[library.has_weather[rows] & np.isfinite(history.readings[rows[:, None] + LEADS]).any(axis=(1, 2, 3))]
    if len(rows) < 4 * MIN_LIBRARY_DAYS:
        raise InputError(
            f"Analogues need at least {4 * MIN_LIBRARY_DAYS} days with both readings and changing weather, and "
            f"{history.region.station_ids[0]} has {len(rows)}. Provide more data, or add a weather file."
        )
    rows = rows[len(rows) // 2 :]
    runs = _select_runs(history, rows)
    uses_measured_weather = len(runs) < MIN_LIBRARY_DAYS
    if uses_measured_weather:
        runs = {}
    test_rows = (rows.tolist() if uses_measured_weather else list(runs))[-MAX_EVALUATION_DAYS:]
    cutoff_hour = history.start_hour + test_rows[0]
    library = tune_hyperparameters(build_library(history, cutoff_hour), cutoff_hour)
    reference_levels, _ = compute_reference_levels(to_log(history.readings))
    days = [
        _evaluate_bulletin(history, library, archived_nwp, reference_levels[row - 1], row, runs.get(row))
        for row in test_rows
    ]
    return AnalogueEvaluation(days, library.hyperparameters, uses_measured_weather)


def weather_scores(days: list[BulletinEvaluation], variables: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the terms of Equation 14, the fuzziness and the membership, each `[day, lead, variable]`.

    Where any score is NaN, all are.
    """

    def compute_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(_unwrap_wind_direction(first, second, variables) - second)

    def score_day(day: BulletinEvaluation) -> dict[str, np.ndarray]:
        return {
            "NWP to measured": compute_distance(day.nwp, day.measured_weather),
            "Centroid to NWP": compute_distance(day.fuzzy_forecast.centroid, day.nwp),
            "Centroid to measured": compute_distance(day.fuzzy_forecast.centroid, day.measured_weather),
            "Shifted centroid to measured": compute_distance(day.shifted_fuzzy_forecast.centroid, day.measured_weather),
            "Fuzziness": day.fuzzy_forecast.fuzziness,
            "Membership": day.fuzzy_forecast.membership(day.measured_weather),
        }

    scores_by_day = [score_day(day) for day in days]
    scores = {name: np.array([day_scores[name] for day_scores in scores_by_day]) for name in scores_by_day[0]}
    is_complete = np.isfinite(list(scores.values())).all(axis=0)
    return {name: np.where(is_complete, values, np.nan) for name, values in scores.items()}


def _select_series(history: History, station_index: int, pollutant: str) -> History:
    """Return the last `MAX_LIBRARY_YEARS` of one series, with the weather of its nearest site."""
    region = history.region
    if not region.sites:
        raise InputError("Analogues need weather. Add a file of measured weather, and one of forecasts if you can.")
    start_hour = max(history.start_hour, history.stop_hour - MAX_LIBRARY_YEARS * 8766)
    hours = slice(start_hour - history.start_hour, None)
    site_index = region.nearest_site_indices[station_index]
    nwp = history.nwp[history.nwp["place"] == site_index]
    nwp["place"] = 0
    station_region = replace(
        region,
        stations=(region.stations[station_index],),
        pollutants=(pollutant,),
        sites=(region.sites[site_index],),
        nearest_site_indices=(0,),
    )
    readings = history.readings[hours, station_index, region.measured_variables.index(pollutant), None, None]
    weather = history.weather[hours, site_index, None]
    return History(station_region, start_hour, history.stop_hour, readings, weather, nwp)


def _select_runs(history: History, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Return the NWP `[WEATHER_LOOKBACK_HOURS + HORIZON_HOURS, 1, variable]` that had arrived at each of `rows`.

    A row is omitted if no lead is covered.
    """
    variables = history.region.weather_variables
    issue_hours = history.start_hour + rows
    starts, stops = np.searchsorted(history.nwp["seen"], [issue_hours - NWP_RETENTION_HOURS, issue_hours], "right")
    runs = {}
    for row, hour, start, stop in zip(rows, issue_hours, starts, stops, strict=True):
        run = build_grid(
            history.nwp[start:stop], hour - WEATHER_LOOKBACK_HOURS, hour + HORIZON_HOURS, 1, len(variables)
        )
        run = mask_invalid_values(run, variables)
        if np.isfinite(run[WEATHER_LOOKBACK_HOURS:]).any():
            runs[int(row)] = run
    return runs


def _evaluate_bulletin(
    history: History,
    library: AnalogueLibrary,
    archived_nwp: np.ndarray,
    reference_level: np.ndarray,
    row: int,
    run: np.ndarray | None,
) -> BulletinEvaluation:
    """Forecast the bulletin at `row` from `run`, or from the measured weather if `run` is None."""
    variables = history.region.weather_variables
    measured_weather = history.weather[row + LEADS, 0]
    query = search.build_past_query(library, row)
    if run is None:
        nwp = measured_weather
        has_nwp = np.ones(HORIZON_HOURS, bool)
    else:
        query = replace(query, nwp=library.scale_weather_steps(run, variables))
        nwp = run[WEATHER_LOOKBACK_HOURS:, 0]
        has_nwp = np.isfinite(nwp).any(axis=1)
    rows = search.find_candidate_rows(library, query.issue_hour)
    _, epsilon, eta = library.hyperparameters
    distances, fuzzy_weather, mismatches = search.match_weather(library, rows, query)

    hours, is_selected = search.find_similar_runs(rows, distances, epsilon, LEADS)
    outcomes = np.where(is_selected[..., None] & np.isfinite(nwp), history.weather[hours, 0], np.nan)
    shifted_outcomes = outcomes - archived_nwp[hours] + nwp
    min_width = np.fmax(np.fmax.reduce(outcomes, (0, 1)) - np.fmin.reduce(outcomes, (0, 1)), 1) / 100

    series = history.readings[:, 0, 0]
    measured = series[row - CALIBRATION_HOURS : row + HORIZON_HOURS]
    analogue_rows, weights = search.analogues(rows, mismatches, eta)
    analogue_hours = (analogue_rows + BLOCK_OFFSET_HOURS[:, None])[..., None] + np.arange(BLOCK_HOURS)
    forecasts = _aggregate_concentrations(series[analogue_hours], weights, measured)

    slots = get_cycle_slots(history.region, query.issue_hour - CALIBRATION_HOURS, query.issue_hour + HORIZON_HOURS)
    baseline = reference_level + library.daily_cycle[slots]
    mean, maximum, spread = search.pollution(library, rows, query, fuzzy_weather, mismatches, eta)
    log_median = adjust_to_recent_readings(
        mean + baseline, maximum + baseline, measured[:CALIBRATION_HOURS, None, None]
    )
    corrected_mean = from_log(log_median + (SPREAD_INFLATION * spread[CALIBRATION_HOURS:]) ** 2 / 2).ravel()
    padding = np.full(CALIBRATION_HOURS, np.nan)
    forecasts["Corrected analogues"] = np.append(padding, corrected_mean)
    forecasts["Persistence"] = np.append(padding, np.resize(series[row - 24 : row], HORIZON_HOURS))
    is_covered = np.append(np.ones(CALIBRATION_HOURS, bool), has_nwp)
    forecasts = {name: np.where(is_covered, values, np.nan) for name, values in forecasts.items()}
    return BulletinEvaluation(
        issue_hour=query.issue_hour,
        nwp=nwp,
        measured_weather=_unwrap_wind_direction(measured_weather, nwp, variables),
        fuzzy_forecast=Fuzzy.fit(_unwrap_wind_direction(outcomes, nwp, variables), min_width),
        shifted_fuzzy_forecast=Fuzzy.fit(_unwrap_wind_direction(shifted_outcomes, nwp, variables), min_width),
        pollution={"Measured": measured} | forecasts,
        similar_day_hours=search.find_similar_days(rows, mismatches, has_nwp) + history.start_hour,
        mean_analogue_counts=(float(is_selected.sum(axis=0)[has_nwp].mean()), float((weights > 0).sum(axis=1).mean())),
    )


def _aggregate_concentrations(series: np.ndarray, weights: np.ndarray, measured: np.ndarray) -> dict[str, np.ndarray]:
    """Apply the paper's unmodified stage 4 to the analogues' concentrations `series[block, analogue, hour]`."""
    block_means = compute_nanmean(series, 2)
    weights = weights * np.isfinite(block_means)
    filled_series = np.nan_to_num(np.where(np.isnan(series), block_means[..., None], series))
    has_analogue = weights.any(axis=1, keepdims=True)
    mean, maximum = (np.where(has_analogue, values, np.nan).ravel() for values in aggregate(filled_series, weights))
    alpha, beta = alpha_beta(mean[:CALIBRATION_HOURS], maximum[:CALIBRATION_HOURS], measured[:CALIBRATION_HOURS])
    return {"Weighted mean": mean, "Maximum": maximum, "Alpha-beta": np.maximum(alpha * mean + beta * maximum, 0)}


def _unwrap_wind_direction(values: np.ndarray, reference: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return `values[..., variable]` with the wind direction shifted by whole turns to within 180° of `reference`."""
    is_direction = [name == "wind_direction" for name in variables]
    return np.where(is_direction, reference + (values - reference + 180) % 360 - 180, values)
