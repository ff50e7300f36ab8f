"""Fitting and forecasting for the fuzzy-analogue member."""

from itertools import count

import numpy as np

from ..core.history import History
from ..core.horizon import HORIZON_HOURS
from ..core.quality_control import LOOKBACK_HOURS, NWP_LOOKBACK_HOURS
from ..detrend import DetrendedIssue, from_log, to_log
from ..prediction import Prediction
from . import search
from .fuzzy import alpha_beta
from .library import AnalogueLibrary, build_library, compute_nanmean, compute_pollution_state, get_cycle_slots
from .search import CALIBRATION_HOURS, WEATHER_LOOKBACK_HOURS, AnalogueQuery
from .tuning import tune_hyperparameters

SPREAD_INFLATION = 1.08
"""Analogues are matched on measured weather, so their spread lacks the error of the weather forecast."""

_LEADS = np.arange(HORIZON_HOURS)[:, None, None]
# The weights of two corrections at each lead, from regressions of the forecast error on them.
_ALPHA_BETA_WEIGHT = 0.15 * 0.5 ** (_LEADS / 36)
_LAST_ERROR_WEIGHT = 0.55 * 0.5 ** (_LEADS / 2.5)


def fit(history: History) -> AnalogueLibrary:
    """Build the library of `history`, with the k, epsilon and eta that best forecast its last year."""
    next_bulletin_hour = next(filter(history.region.is_bulletin_hour, count(history.stop_hour)))
    return tune_hyperparameters(build_library(history), next_bulletin_hour)


def forecast(library: AnalogueLibrary, issue: DetrendedIssue) -> tuple[Prediction, tuple[int, ...]]:
    """Forecast `issue` from the analogues in `library`.

    Returns:
        The prediction, which is NaN at leads without NWP, and the issue hours of the most similar days, best first.
    """
    region = issue.region
    baselines = issue.baselines
    pollutant_count = len(region.pollutants)
    rows = search.find_candidate_rows(library, issue.hour)
    # The runs are joined along the site axis and averaged with the sites. Their mean has a smaller error than one run.
    window = slice(NWP_LOOKBACK_HOURS - WEATHER_LOOKBACK_HOURS, NWP_LOOKBACK_HOURS + HORIZON_HOURS)
    nwp = np.hstack(list(issue.inputs.nwp[:, window]))
    has_nwp = np.isfinite(nwp[WEATHER_LOOKBACK_HOURS:]).sum(axis=(1, 2)) > 0
    if len(rows) < search.MIN_LIBRARY_DAYS or not has_nwp.any():
        missing = np.full((HORIZON_HOURS, len(region.stations), pollutant_count), np.nan)
        return Prediction.from_lognormal(missing, missing), ()

    station_season = np.where(baselines.has_measurements, baselines.level - baselines.slow_level, np.nan)
    season = compute_nanmean(station_season, 0)[:pollutant_count]
    cycle = library.daily_cycle[get_cycle_slots(region, issue.hour - 24, issue.hour + HORIZON_HOURS)]
    baseline = baselines.level[:, :pollutant_count] - season + cycle
    readings = issue.inputs.readings[LOOKBACK_HOURS - 24 :, :, :pollutant_count]
    regional_anomaly = compute_nanmean(to_log(readings) - baseline[:24], 1)
    measured_weather = np.full((len(nwp), *issue.inputs.weather.shape[1:]), np.nan)
    measured_weather[:WEATHER_LOOKBACK_HOURS] = issue.inputs.weather[LOOKBACK_HOURS - WEATHER_LOOKBACK_HOURS :]
    query = AnalogueQuery(
        issue_hour=issue.hour,
        measured_weather=library.scale_weather_steps(measured_weather, region.weather_variables),
        nwp=library.scale_weather_steps(nwp, region.weather_variables),
        pollution_state=compute_pollution_state(regional_anomaly, season)[-1],
    )

    _, fuzzy_weather, mismatches = search.match_weather(library, rows, query)
    _, _, eta = library.hyperparameters
    mean, maximum, spread = search.pollution(library, rows, query, fuzzy_weather, mismatches, eta)
    baseline = baseline[24 - CALIBRATION_HOURS :]
    log_median = adjust_to_recent_readings(mean + baseline, maximum + baseline, readings[-CALIBRATION_HOURS:])
    log_median[~has_nwp] = np.nan
    spread = SPREAD_INFLATION * spread[CALIBRATION_HOURS:] * np.sqrt(1 - _LAST_ERROR_WEIGHT**2)
    similar_day_hours = search.find_similar_days(rows, mismatches, has_nwp) + library.start_hour
    return Prediction.from_lognormal(log_median, spread), tuple(similar_day_hours.tolist())


def adjust_to_recent_readings(mean: np.ndarray, maximum: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """Return the forecast hours of `mean`, shifted towards the alpha-beta aggregate and the last reading.

    Args:
        mean: `[CALIBRATION_HOURS + HORIZON_HOURS, station, pollutant]` the analogues' mean, in `to_log` units.
        maximum: Their maximum, in the same shape and units.
        readings: `[CALIBRATION_HOURS, station, pollutant]` in µg/m³.
    """
    mean_concentration = from_log(mean)
    max_concentration = from_log(maximum)
    alpha, beta = alpha_beta(mean_concentration[:CALIBRATION_HOURS], max_concentration[:CALIBRATION_HOURS], readings)
    aggregate = to_log(alpha * mean_concentration + beta * max_concentration)
    shift = np.clip(aggregate - mean, -0.5, 0.5)[CALIBRATION_HOURS:]
    last_error = np.nan_to_num(to_log(readings[-1]) - mean[CALIBRATION_HOURS - 1])
    return mean[CALIBRATION_HOURS:] + _ALPHA_BETA_WEIGHT * shift + _LAST_ERROR_WEIGHT * last_error
