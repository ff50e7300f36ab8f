"""The generated discussion, from which a forecaster starts."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from ...models.alerts.rules import Threshold
from ...models.bulletins.records import LEVELS, BulletinEntry, get_severity_rank
from ...models.core.variables import describe_variable
from ...models.summary import ForecastSummary
from ..explanation.sentence import describe_reason, find_reason
from ..translation import Translator, load_translator
from .guidance import get_risk

MAX_NAMED_ZONES = 4
TREND_RATIO = 1.25
"""A day's highest value must differ from the previous day's by this factor to be called a rise or a fall."""


def generate_reason(entries: Sequence[BulletinEntry], summaries: Sequence[ForecastSummary], language: str) -> str:
    """Return the sentence on the zone and pollutant with the highest risk.

    It explains the guidance, so it is empty if their entries depart from that, or are incomplete.
    """
    if not entries:
        return ""
    leading = max(entries, key=lambda entry: (LEVELS.index(entry.level), get_risk(entry.guidance))).guidance
    own_entries = [entry for entry in entries if entry.guidance.key[:2] == leading.key[:2]]
    summary = next((item for item in summaries if leading.zone in item.alert_outlook.zones), None)
    if summary is None or any(entry.source != "guidance" or entry.level == "unknown" for entry in own_entries):
        return ""
    reason = find_reason(summary, leading.pollutant, zone=leading.zone)
    if reason is None:
        return ""
    clear_dates = set(reason.dates) - {entry.guidance.day for entry in entries if entry.level != "clear"}
    sentence = describe_reason(reason, load_translator(language), clear_dates)
    has_other_zones = any(entry.guidance.zone != leading.zone for entry in entries)
    return f"{leading.zone}. {sentence}" if has_other_zones else sentence


def generate_discussion(entries: Sequence[BulletinEntry], language: str) -> str:
    """Return a paragraph for each day: its most severe exceedance for each pollutant, and its trend."""
    translator = load_translator(language)
    entries_by_day: dict[date, list[BulletinEntry]] = defaultdict(list)
    for entry in entries:
        entries_by_day[entry.guidance.day].append(entry)
    worst_threshold = max((entry.threshold for entry in entries), key=get_severity_rank, default=None)

    paragraphs = []
    previous_value = None
    for day, day_entries in sorted(entries_by_day.items()):
        sentences = _describe_levels(day_entries, translator)
        if worst_threshold:
            values = [entry.value for entry in day_entries if entry.guidance.pollutant == worst_threshold.pollutant]
            value = None if None in values else max(value for value in values if value is not None)
            sentences += _describe_trend(worst_threshold.pollutant, previous_value, value, translator)
            previous_value = value
        paragraphs.append(f"{translator.format_day(day)}. {' '.join(sentences)}")
    return "\n\n".join(paragraphs)


def _describe_levels(entries: Sequence[BulletinEntry], translator: Translator) -> list[str]:
    _ = translator.translate
    zones_by_threshold: dict[Threshold, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.threshold:
            zones_by_threshold[entry.threshold].append(entry.guidance.zone)
    sentences = [
        _(
            "{pollutant} is expected to exceed the {level} of {value} µg/m³{duration} in {zones}.",
            duration=_describe_duration(threshold, translator),
            pollutant=describe_variable(threshold.pollutant).label,
            level=translator.get_threshold_name(threshold.kind),
            value=translator.format_number(threshold.value),
            zones=translator.format_names(sorted(zones_by_threshold[threshold]), MAX_NAMED_ZONES),
        )
        for threshold in sorted(zones_by_threshold, key=get_severity_rank, reverse=True)
    ]
    sentences += _describe_unknown_entries(entries, translator)
    return sentences or [_("No threshold is expected to be exceeded.")]


def _describe_unknown_entries(entries: Sequence[BulletinEntry], translator: Translator) -> list[str]:
    """Return the sentences on missing forecasts. They name the pollutant where the zone has a forecast of another."""
    _ = translator.translate
    known_zones = {entry.guidance.zone for entry in entries if entry.level != "unknown"}
    zones_by_label: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if entry.level == "unknown":
            label = describe_variable(entry.guidance.pollutant).label if entry.guidance.zone in known_zones else ""
            zones_by_label[label].add(entry.guidance.zone)
    sentences = []
    for label, zones in sorted(zones_by_label.items()):
        names = translator.format_names(sorted(zones), MAX_NAMED_ZONES)
        if label:
            sentences.append(_("There is no complete {pollutant} forecast for {zones}.", pollutant=label, zones=names))
        else:
            sentences.append(_("There is no complete forecast for {zones}.", zones=names))
    return sentences


def _describe_duration(threshold: Threshold, translator: Translator) -> str:
    """Return what qualifies the threshold's value, with a leading space; empty for a plain threshold."""
    _ = translator.translate
    text = f" ({_('8-hour mean')})" if threshold.period == "8h" else ""
    if threshold.hours > 1:
        text += f" {_('for {count} hours running', count=threshold.hours)}"
    if threshold.days > 1:
        text += f" {_('on {count} days running', count=threshold.days)}"
    return text


def _describe_trend(
    pollutant: str, previous_value: float | None, value: float | None, translator: Translator
) -> list[str]:
    _ = translator.translate
    if previous_value is None or value is None:
        return []
    label = describe_variable(pollutant).label
    if value > previous_value * TREND_RATIO:
        return [_("{pollutant} will be higher than on the day before.", pollutant=label)]
    if value < previous_value / TREND_RATIO:
        return [_("{pollutant} will be lower than on the day before.", pollutant=label)]
    return []
