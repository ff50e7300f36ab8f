"""The daily statistics that the rules need, at the background stations, as the input of the interpolation."""

from collections.abc import Sequence
from math import ceil
from typing import cast

import numpy as np

from ..detrend import from_log
from ..spatial.field import StationField, Statistic
from ..spatial.fit import SpatialFit, is_background_station
from ..spatial.transform import to_log_units
from .assessment import LOOKBACK_DAYS, AssessmentInputs
from .legal_statistics import select_legal_period
from .probability import compute_daily_levels
from .rules import AveragingPeriod, Rule, Threshold

MAX_STORED_TRAJECTORIES = 100
"""Bounds the size of a stored issue."""
LOG_MEAN_OFFSET = 0.1
"""How far the logarithm of a long-term mean typically lies above the mean logarithm of its hours."""
MAX_CONCENTRATION = float(np.finfo(np.float16).max)


def get_rule_statistic(rule: Rule, default_day_offset: int) -> Statistic:
    """Return the statistic that `rule` compares with its threshold."""
    return Statistic(rule.pollutant, rule.period, rule.hours, -rule.get_day_offset(default_day_offset) % 24)


def build_station_fields(
    inputs: AssessmentInputs, thresholds: Sequence[Threshold], day_start_hours: Sequence[int]
) -> tuple[StationField, ...]:
    """Return the fields of each pollutant's daily mean and legal statistic, and of the statistics of `thresholds`."""
    region = inputs.issue.region
    statistics = [
        Statistic(pollutant, period, 1, -region.day_offset % 24)
        for pollutant in region.pollutants
        for period in ("day", select_legal_period(pollutant, thresholds))
    ]
    statistics += [
        Statistic(threshold.pollutant, threshold.period, threshold.hours, start_hour % 24)
        for threshold, start_hour in zip(thresholds, day_start_hours, strict=True)
    ]
    fields = (build_station_field(inputs, statistic) for statistic in dict.fromkeys(statistics))
    return tuple(field for field in fields if field)


def build_station_field(inputs: AssessmentInputs, statistic: Statistic) -> StationField | None:
    """Return None if no background station is reporting. A silent one would give an all-clear without evidence."""
    issue = inputs.issue
    stations = issue.region.stations
    day_offset = issue.region.day_offset
    series = inputs.get_series(statistic.pollutant, day_offset - (day_offset + statistic.day_start_hour) % 24)
    is_used = series.is_reporting & [is_background_station(station) for station in stations]
    if not is_used.any():
        return None
    fit = issue.members.spatial_fits.get(statistic.pollutant) or SpatialFit.create_prior(len(stations))
    anomaly_fit = fit.daily_mean if statistic.period == "day" else fit.daily_peak
    slow_levels = issue.baselines.slow_level[is_used, issue.region.pollutants.index(statistic.pollutant)]
    rolling_levels = to_log_units(from_log(slow_levels + LOG_MEAN_OFFSET))
    means = series.get_period_means(cast(AveragingPeriod, statistic.period))
    step = ceil(means.joined.shape[2] / MAX_STORED_TRAJECTORIES)

    def compute_values(period_means: np.ndarray) -> np.ndarray:
        levels = compute_daily_levels(period_means[..., is_used], statistic.hours)
        return np.where(np.isfinite(levels), levels.clip(0, MAX_CONCENTRATION), np.nan).astype(np.float16)

    used_stations = [stations[index] for index in np.flatnonzero(is_used)]
    return StationField(
        statistic=statistic,
        today_start_hour=series.today_start_hour,
        station_ids=tuple(station.id for station in used_stations),
        coordinates=np.array([(station.latitude, station.longitude) for station in used_stations]),
        levels=_fill_levels(fit.levels[is_used], rolling_levels),
        level_day_count=fit.day_count,
        level_changes=fit.level_changes[is_used],
        level_variogram=fit.level_variogram,
        anomaly_variogram=anomaly_fit.variogram,
        nuggets=anomaly_fit.nuggets[is_used],
        measured=compute_values(means.measured[:LOOKBACK_DAYS]),
        samples=compute_values(means.joined[:, :, ::step])[1:],
    )


def _fill_levels(fitted_levels: np.ndarray, rolling_levels: np.ndarray) -> np.ndarray:
    """Give a station that had no readings at the last training its rolling level, aligned with the others'."""
    is_fitted = np.isfinite(fitted_levels)
    offset = np.mean((fitted_levels - rolling_levels)[is_fitted]) if is_fitted.any() else 0
    return np.where(is_fitted, fitted_levels, rolling_levels + offset)
