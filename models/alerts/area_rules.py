"""Rules that ask for a minimum area or population above the threshold, counted over the interpolated trajectories."""

from collections.abc import Mapping
from copy import replace

import numpy as np

from ..core.quality_control import MAX_FEED_LAG_HOURS
from ..spatial.areas import AreaCells, compute_share_levels
from ..spatial.kriging import Interpolator, can_interpolate
from .assessment import FORECAST_DAYS, TODAY_INDEX, AssessmentInputs, Outcome, RuleAssessment
from .probability import estimate_run_probability
from .rules import Rule
from .station_fields import build_station_field, get_rule_statistic


def list_required_shares(rule: Rule, cells: AreaCells) -> list[tuple[np.ndarray, float]]:
    """Return each alternative that the area can meet: its cells' weights, and the share that must be above."""
    alternatives = []
    if rule.min_area_km2:
        alternatives.append((np.full(len(cells.points), 1 / len(cells.points)), rule.min_area_km2 / cells.area_km2))
    if rule.min_population_share or rule.min_population:
        share = rule.min_population_share or 0
        if rule.min_population:
            share = max(share, rule.min_population / cells.population) if cells.population else np.inf
        alternatives.append((cells.population_shares, share))
    return [(weights, share) for weights, share in alternatives if share <= 1]


def apply_area_criteria(
    assessment: RuleAssessment,
    inputs: AssessmentInputs,
    cells_by_zone: Mapping[str, AreaCells],
    trigger_probability: float,
) -> RuleAssessment:
    """Return `assessment` with the rule's area or population criterion applied to the zones that have cells.

    A zone keeps the result of its stations if it can never meet the criterion, or is beyond the interpolation's reach.
    That errs towards a warning.
    """
    rule = assessment.rule
    if not rule.has_area_criterion or not cells_by_zone.keys() & set(inputs.zones):
        return assessment
    field = build_station_field(inputs, get_rule_statistic(rule, inputs.issue.region.day_offset))
    if not can_interpolate(field):
        return assessment
    interpolator = Interpolator(field)
    probability = assessment.probability.copy()
    outcome = assessment.outcome.copy()
    area_zones = []
    for zone_index, zone in enumerate(inputs.zones):
        if zone not in cells_by_zone:
            continue
        area_probability = _estimate_area_probability(rule, interpolator, cells_by_zone[zone])
        if area_probability is None:
            continue
        area_zones.append(zone)
        location = len(assessment.age_hours) + zone_index
        is_silent = assessment.age_hours > MAX_FEED_LAG_HOURS
        has_silent_station = bool((is_silent & assessment.counts_for_zone[:, zone_index]).any())
        probability[:, location], outcome[:, location] = _combine_with_stations(
            outcome[:, location], area_probability, trigger_probability, has_silent_station
        )
    return replace(assessment, probability=probability, outcome=outcome, area_zones=tuple(area_zones))


def _estimate_area_probability(rule: Rule, interpolator: Interpolator, cells: AreaCells) -> np.ndarray | None:
    """Return `[assessed day]` the probability that the criterion is met; NaN for a past day without readings."""
    alternatives = list_required_shares(rule, cells)
    weights = interpolator.compute_weights(cells.points, cells.annual_means.get(rule.pollutant))
    if not alternatives or not cells.is_within_reach(weights.distances_km, interpolator.reach_km):
        return None
    samples = interpolator.sample_area(weights, range(1 - rule.days - TODAY_INDEX, len(FORECAST_DAYS)))
    levels = np.max([compute_share_levels(samples, *alternative) for alternative in alternatives], axis=0)
    probability = estimate_run_probability(rule, levels[..., None])[:, 0]
    return np.where(np.isnan(levels[rule.days - 1 :, 0]), np.nan, probability)


def _combine_with_stations(
    station_outcome: np.ndarray, area_probability: np.ndarray, trigger_probability: float, has_silent_station: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a zone's probability and outcome, both `[assessed day]`.

    An exceedance counts as measured if a station measured one and the criterion is more likely met than not.
    """
    is_forecast_day = np.arange(len(station_outcome)) >= TODAY_INDEX
    is_exceeded = (station_outcome == Outcome.EXCEEDED) & ~(area_probability < 0.5)
    overruled_outcome = Outcome.UNKNOWN if has_silent_station else Outcome.NOT_EXPECTED
    outcome = np.where(station_outcome >= Outcome.EXPECTED, overruled_outcome, station_outcome)
    outcome[~is_forecast_day & (station_outcome == Outcome.EXCEEDED)] = Outcome.NOT_EXCEEDED
    outcome[is_forecast_day & (area_probability >= trigger_probability)] = Outcome.EXPECTED
    outcome[is_exceeded] = Outcome.EXCEEDED
    return np.where(is_exceeded, 1, np.where(is_forecast_day, area_probability, 0)), outcome
