"""What each zone measured, and how the signed bulletins and the guidance compare against it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..alerts.assessment import get_zone_membership
from ..alerts.indices import MIN_VALID_HOURS_PER_DAY
from ..alerts.legal_statistics import select_legal_period
from ..alerts.rules import (
    AveragingPeriod,
    Rule,
    Threshold,
    compute_exceedance_bounds,
    compute_period_means,
    find_consecutive_exceedances,
    find_daily_exceedances,
    reshape_by_day,
)
from ..core.region import Region
from .records import LEVELS, LevelValue, ZoneResult


class Score(NamedTuple):
    """Counts of zone-days by forecast level against measured level, and the mean absolute error in µg/m³."""

    correct_count: int
    too_low_count: int
    too_high_count: int
    mean_error: float | None


class Comparison(NamedTuple):
    """The scores of the signed bulletins and of their guidance, on the same zone-days."""

    pollutant: str
    is_overridden_only: bool
    case_count: int
    signed: Score
    guidance: Score


def compute_daily_peaks(period: AveragingPeriod, hourly: np.ndarray) -> np.ndarray:
    """Return `[day, station]` the highest mean over `period` of `hourly[hour, station]`; NaN with too few hours."""
    has_capture = reshape_by_day(~np.isnan(hourly)).sum(axis=1) >= MIN_VALID_HOURS_PER_DAY
    return np.where(has_capture, np.fmax.reduce(compute_period_means(period, hourly), axis=1), np.nan)


def compute_zone_results(region: Region, readings: np.ndarray, day: date, rules: Sequence[Rule]) -> list[ZoneResult]:
    """Return each zone's measured level and legal statistic on `day`, without forecasts.

    Args:
        readings: `[hour, station, measured variable]` usable readings of whole legal days, which end with `day`.
    """
    zones, is_in_zone = get_zone_membership(region)
    results = []
    for pollutant_index, pollutant in enumerate(region.pollutants):
        hourly = readings[..., pollutant_index]
        own_rules = [
            rule for rule in rules if rule.pollutant == pollutant and rule.period != "year" and rule.is_in_force(day)
        ]
        period = select_legal_period(pollutant, [rule.threshold_record for rule in own_rules])
        values = compute_daily_peaks(period, hourly)[-1]
        thresholds: list[Threshold | None] = [None] * len(zones)
        is_counted = is_in_zone.copy()
        no_hours = np.zeros(hourly.shape, bool)
        for rule in sorted(own_rules, key=lambda rule: rule.threshold_record.severity_rank):
            is_eligible = is_in_zone & np.array([[rule.is_station_eligible(station)] for station in region.stations])
            is_above, _ = compute_exceedance_bounds(rule, hourly, no_hours, no_hours)
            is_exceeded = find_consecutive_exceedances(rule, find_daily_exceedances(rule, is_above, is_eligible))
            for zone_index in np.flatnonzero(is_exceeded[-1, len(region.stations) :]):
                thresholds[zone_index] = rule.threshold_record
                is_counted[:, zone_index] = is_eligible[:, zone_index]
        for zone_index, zone in enumerate(zones):
            zone_values = np.where(is_counted[:, zone_index], values, np.nan)
            if not np.isnan(zone_values).all():
                station = region.stations[int(np.nanargmax(zone_values))]
                threshold = thresholds[zone_index]
                measured = LevelValue(threshold.kind if threshold else "clear", round(float(np.nanmax(zone_values)), 2))
                name = station.name or station.id
                results.append(ZoneResult(zone, pollutant, day, period, measured, name, measured_threshold=threshold))
    return results


def compare_levels(forecast: LevelValue | None, measured: LevelValue) -> int | None:
    """Return -1, 0 or 1 as the forecast level was too low, correct or too high; None if it gave no level."""
    if forecast is None or forecast.level == "unknown":
        return None
    return int(np.sign(LEVELS.index(forecast.level) - LEVELS.index(measured.level)))


def compare_forecasts(results: Iterable[ZoneResult]) -> list[Comparison]:
    """Score each pollutant over all zone-days with a signed level, and over those that differed from the guidance."""
    groups: dict[tuple[str, bool], list[tuple[LevelValue, LevelValue, LevelValue]]] = defaultdict(list)
    for result in results:
        if result.signed and result.guidance and "unknown" not in (result.signed.level, result.guidance.level):
            case = (result.signed, result.guidance, result.measured)
            groups[result.pollutant, False].append(case)
            if result.is_overridden:
                groups[result.pollutant, True].append(case)
    return [
        Comparison(*key, len(cases), signed=_compute_score(cases, 0), guidance=_compute_score(cases, 1))
        for key, cases in sorted(groups.items())
    ]


def score_guidance(results: Iterable[ZoneResult]) -> dict[str, tuple[int, Score]]:
    """Return, by pollutant, the number of zone-days on which the guidance gave a level, and its score on them."""
    groups: dict[str, list[tuple[LevelValue, LevelValue]]] = defaultdict(list)
    for result in results:
        if result.guidance and result.guidance.level != "unknown":
            groups[result.pollutant].append((result.guidance, result.measured))
    return {pollutant: (len(cases), _compute_score(cases, 0)) for pollutant, cases in sorted(groups.items())}


def _compute_score(cases: Sequence[tuple[LevelValue, ...]], forecast_index: int) -> Score:
    """Score the forecast at `forecast_index` of each case. Errors cover only the cases in which all have a value."""
    signs = [compare_levels(case[forecast_index], case[-1]) for case in cases]
    values = [[item.value for item in case if item.value is not None] for case in cases]
    errors = [abs(row[forecast_index] - row[-1]) for row in values if len(row) == len(cases[0])]
    return Score(signs.count(0), signs.count(-1), signs.count(1), fmean(errors) if errors else None)
