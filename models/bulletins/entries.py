"""A bulletin's entries, from the guidance, a forecaster's override or an alert. Concentrations are in µg/m³."""

from collections.abc import Sequence
from copy import replace
from math import inf

import numpy as np

from ..alerts.assessment import Outcome
from ..alerts.indices import INDEX_BANDS, INDEX_SCALES, compute_air_index
from ..alerts.rules import Rule, Threshold
from ..errors import InputError
from .records import BulletinEntry, EntrySource, Override, ZoneGuidance, get_severity_rank

BELOW_THRESHOLDS = "clear"
"""The `level` of an override that expects no exceedance. Any other level is a rule's id."""
MAX_CONCENTRATION = 200_000
MAX_REASON_LENGTH = 500


def select_rules(rules: Sequence[Rule], guidance: ZoneGuidance) -> list[Rule]:
    """Return the short-term rules for the pollutant and day of `guidance`, the least severe first."""
    selected = [
        rule
        for rule in rules
        if rule.pollutant == guidance.pollutant and rule.period != "year" and rule.is_in_force(guidance.day)
    ]
    return sorted(selected, key=lambda rule: rule.threshold_record.severity_rank)


def create_guidance_entry(guidance: ZoneGuidance) -> BulletinEntry:
    if guidance.level == "unknown":
        return create_unknown_entry(guidance, "guidance")
    indices = _compute_indices(guidance.pollutant, guidance.index_concentrations)
    return BulletinEntry(guidance, "guidance", guidance.level, guidance.threshold, guidance.value, indices)


def create_unknown_entry(guidance: ZoneGuidance, source: EntrySource) -> BulletinEntry:
    return BulletinEntry(guidance, source, "unknown", None, None, {})


def create_entry(
    guidance: ZoneGuidance, source: EntrySource, threshold: Threshold | None, value: float | None, rules: Sequence[Rule]
) -> BulletinEntry:
    """Return an entry at `threshold`. Without a `value`, it has the guidance's if that lies within the level.

    The indices follow the ratio of the value to the guidance's, since an index may use another averaging period.
    """
    index_value = value
    if value is None:
        lower_bound, upper_bound = _get_level_bounds(guidance, threshold, rules)
        if guidance.value is not None:
            index_value = min(max(guidance.value, lower_bound), upper_bound)
            value = guidance.value if index_value == guidance.value and guidance.level != "unknown" else None
        elif threshold:
            index_value = lower_bound

    concentrations: dict[str, float] = {}
    if index_value is not None and guidance.pollutant in INDEX_BANDS["eaqi"]:
        concentrations = dict.fromkeys(INDEX_SCALES, index_value)
        if guidance.value:
            ratio = index_value / guidance.value
            concentrations |= {scale: ratio * peak for scale, peak in guidance.index_concentrations.items()}
    level = threshold.kind if threshold else "clear"
    indices = _compute_indices(guidance.pollutant, concentrations)
    return BulletinEntry(guidance, source, level, threshold, value, indices)


def apply_override(guidance: ZoneGuidance, override: Override, author: str, rules: Sequence[Rule]) -> BulletinEntry:
    """Return the entry of `override`, or that of the guidance if the readings have since exceeded its level."""
    if get_severity_rank(override.threshold) < get_severity_rank(guidance.measured_threshold):
        return create_guidance_entry(guidance)
    entry = create_entry(guidance, "forecaster", override.threshold, override.value, rules)
    return replace(entry, reason=override.reason, author=author)


def create_override(
    guidance: ZoneGuidance, level: str | None, value: float | None, reason: str, rules: Sequence[Rule]
) -> Override:
    """Validate a forecaster's input. Without a `level`, it follows from `value`.

    Args:
        level: `BELOW_THRESHOLDS`, a rule's id, or a kind that only one rule has.

    Raises:
        InputError: The input is incomplete, or contradicts itself or the readings.
    """
    if not reason.strip() or len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Give a reason of 1 to {MAX_REASON_LENGTH} characters. It is recorded and not published.")
    if value is not None and not 0 <= value <= MAX_CONCENTRATION:
        raise InputError(f"Give the value as a concentration from 0 to {MAX_CONCENTRATION:,} µg/m³.")
    own_rules = select_rules(rules, guidance)
    if level:
        threshold = _parse_level(level, own_rules)
        if value is not None:
            _check_value_fits_level(guidance, value, threshold, own_rules)
    elif value is not None:
        threshold = _classify_value(guidance, value, own_rules)
    else:
        raise InputError("Give a value, a level or both.")
    measured = guidance.measured_threshold
    if measured and get_severity_rank(threshold) < measured.severity_rank:
        raise InputError(
            f"The readings have already exceeded a higher level ({measured.label}). If they are faulty, exclude them."
        )
    return Override(guidance.zone, guidance.pollutant, guidance.day, threshold, value, reason.strip())


def _parse_level(level: str, rules: Sequence[Rule]) -> Threshold | None:
    if level == BELOW_THRESHOLDS:
        return None
    matches = [rule for rule in rules if rule.id == level] or [rule for rule in rules if rule.kind == level]
    if len(matches) != 1:
        choices = ", ".join([BELOW_THRESHOLDS, *(rule.id for rule in rules)])
        raise InputError(f"The level {level!r} does not identify one rule. Choose from {choices}.")
    return matches[0].threshold_record


def _is_decided_by_value(rule: Rule, guidance: ZoneGuidance) -> bool:
    """Return whether one day's legal statistic alone determines if `rule` is exceeded."""
    return rule.period == guidance.period and rule.hours == rule.days == 1


def _classify_value(guidance: ZoneGuidance, value: float, rules: Sequence[Rule]) -> Threshold | None:
    """Return the most severe threshold that `value` exceeds. A run or another period counts if guidance expects it."""
    expected = [item.threshold for item in guidance.probabilities if item.outcome >= Outcome.EXPECTED]
    exceeded = [
        rule.threshold_record
        for rule in rules
        if value > rule.effective_threshold
        if _is_decided_by_value(rule, guidance) or rule.threshold_record in expected
    ]
    return exceeded[-1] if exceeded else None


def _check_value_fits_level(
    guidance: ZoneGuidance, value: float, threshold: Threshold | None, rules: Sequence[Rule]
) -> None:
    for rule in reversed(rules):
        record = rule.threshold_record
        is_above = value > rule.effective_threshold
        if record == threshold and not is_above and rule.period == guidance.period:
            raise InputError(f"{value:g} µg/m³ does not exceed the level ({record.label}). Change one of the two.")
        if is_above and _is_decided_by_value(rule, guidance) and record.severity_rank > get_severity_rank(threshold):
            raise InputError(f"{value:g} µg/m³ exceeds a higher level ({record.label}). Change one of the two.")


def _get_level_bounds(
    guidance: ZoneGuidance, threshold: Threshold | None, rules: Sequence[Rule]
) -> tuple[float, float]:
    """Return the lowest and highest value of the legal statistic at which `threshold` is the most severe exceeded."""
    lower_bound = threshold.value + 1 if threshold else 0
    higher_values = [
        rule.threshold
        for rule in select_rules(rules, guidance)
        if _is_decided_by_value(rule, guidance) and rule.threshold_record.severity_rank > get_severity_rank(threshold)
    ]
    return lower_bound, max(min(higher_values, default=inf), lower_bound)


def _compute_indices(pollutant: str, concentrations: dict[str, float]) -> dict[str, int]:
    return {scale: int(compute_air_index(scale, pollutant, np.array(value))) for scale, value in concentrations.items()}
