"""The verdict: one day's outlook for the whole network, as a level and a few sentences in plain language."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..models.alerts.assessment import Outcome, get_zone_membership
from ..models.alerts.rules import THRESHOLD_KINDS, Threshold
from ..models.bulletins.guidance import list_zone_probabilities
from ..models.bulletins.records import ThresholdProbability
from ..models.core.variables import describe_variable
from ..models.summary import ForecastSummary
from ..state.alerts import AlertRecord
from .omitted_stations import describe_omitted_stations
from .text import format_probability, format_zone_names

MIN_REPORTED_PROBABILITY = 0.05
"""An all-clear names the highest probability of an exceedance only from this value."""


class Verdict(NamedTuple):
    """`level` is `clear`, `unknown`, or the kind of the most severe threshold that is exceeded or has an open alert."""

    level: str
    sentence: str


class _ZoneAssessment(NamedTuple):
    """The assessment of one zone against one threshold on one day."""

    zone: str
    threshold: Threshold
    probability: float
    outcome: int
    location: str


def build_verdict(
    days: Sequence[tuple[ForecastSummary, int]], alerts: Sequence[AlertRecord], unknown_zones: set[str]
) -> Verdict:
    """Return the verdict on one day.

    Args:
        days: Each issue that covers the day, with the day's index in it.
        alerts: The warnings that are open for the day.
        unknown_zones: Zones that lack the evidence for an all-clear, whatever their assessment in `days`.
    """
    assessments = [
        assessment for summary, day_index in days for assessment in _iter_zone_assessments(summary, day_index)
    ]
    unknown_zones = unknown_zones | {
        assessment.zone for assessment in assessments if assessment.outcome == Outcome.UNKNOWN
    }
    caveat = ""
    if unknown_zones:
        caveat = f"{format_zone_names(unknown_zones)} cannot be judged in full, for lack of fresh data that counts."

    findings = [finding for finding in (*_describe_exceedances(assessments), _describe_open_alert(alerts)) if finding]
    if findings:
        level = max((finding.level for finding in findings), key=THRESHOLD_KINDS.index)
        sentences = [finding.sentence for finding in findings]
        return Verdict(level, " ".join([*sentences, caveat]).strip())
    if caveat:
        return Verdict("unknown", f"No all-clear: {caveat}")
    if not assessments:
        return Verdict("unknown", "No all-clear: there is no forecast, or no rule to hold it against.")
    return Verdict("clear", f"{_describe_all_clear(assessments)} {describe_omitted_stations(days)}".strip())


def _iter_zone_assessments(summary: ForecastSummary, day_index: int) -> Iterator[_ZoneAssessment]:
    zones, is_in_zone = get_zone_membership(summary.region)
    for zone_index, zone in enumerate(zones):
        stations = np.flatnonzero(is_in_zone[:, zone_index])
        for pollutant in summary.region.pollutants:
            for item in list_zone_probabilities(summary, zone_index, day_index, stations, pollutant):
                yield _ZoneAssessment(zone, item.threshold, item.probability, item.outcome, _describe_location(item))


def _describe_location(item: ThresholdProbability) -> str:
    """Say which stations a zone's probability refers to, as in `at any station, likeliest Hill Park`."""
    scope = "at any station" if item.is_any_station else "at enough stations"
    if item.is_by_area:
        scope = "over enough area or population"
    return f"{scope}, likeliest {item.station_name}" if item.station_name else scope


def _describe_exceedances(assessments: Sequence[_ZoneAssessment]) -> list[Verdict]:
    """Describe each threshold that is, or is expected to be, exceeded, the most severe first."""
    groups: dict[tuple[Threshold, int], list[_ZoneAssessment]] = defaultdict(list)
    for assessment in assessments:
        if assessment.outcome >= Outcome.EXPECTED:
            groups[assessment.threshold, assessment.outcome].append(assessment)
    findings = []
    for threshold, outcome in sorted(groups, key=lambda key: (key[0].severity_rank, key[1]), reverse=True):
        group = groups[threshold, outcome]
        zone_names = format_zone_names({assessment.zone for assessment in group})
        predicate = f"is exceeded in {zone_names}"
        if outcome == Outcome.EXPECTED:
            likeliest = max(group, key=lambda assessment: assessment.probability)
            probability = f"{'up to ' if len(group) > 1 else ''}{format_probability(likeliest.probability)}"
            predicate = f"is expected to be exceeded in {zone_names} (chance {probability} {likeliest.location})"
        findings.append(Verdict(threshold.kind, f"The {_format_threshold(threshold)} {predicate}."))
    return findings


def _describe_open_alert(alerts: Sequence[AlertRecord]) -> Verdict | None:
    """Describe the most severe of `alerts`, if there is one."""
    if not alerts:
        return None
    threshold = max((alert.message.threshold for alert in alerts), key=lambda threshold: threshold.severity_rank)
    worst_alerts = [alert for alert in alerts if alert.message.threshold == threshold]
    subject = "An exercise alert" if all(alert.exercise for alert in worst_alerts) else "An alert"
    zone_names = format_zone_names({alert.message.zone for alert in worst_alerts})
    return Verdict(threshold.kind, f"{subject} is open in {zone_names}, for the {_format_threshold(threshold)}.")


def _describe_all_clear(assessments: Sequence[_ZoneAssessment]) -> str:
    labels = dict.fromkeys(describe_variable(assessment.threshold.pollutant).label for assessment in assessments)
    sentence = f"No threshold for {' or '.join(labels)} is expected to be exceeded."
    likeliest = max(assessments, key=lambda assessment: assessment.probability)
    if likeliest.probability < MIN_REPORTED_PROBABILITY:
        return sentence
    return (
        f"{sentence} The highest chance is {format_probability(likeliest.probability)}, "
        f"for the {_format_threshold(likeliest.threshold)} in {likeliest.zone} ({likeliest.location})."
    )


def _format_threshold(threshold: Threshold) -> str:
    name, _, definition = threshold.label.partition(": ")
    if threshold.kind in ("information", "alert"):
        name += " threshold"
    return f"{name} ({definition})"
