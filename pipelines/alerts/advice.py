"""Health advice for a message, derived from its expected concentrations."""

from datetime import date
from functools import cache
from typing import Literal, NamedTuple

from ...models.alerts.messages import AlertMessage, DayOutlook, ThresholdDay
from ...models.alerts.rules import Rule, Threshold
from ...models.hours import to_date
from ..settings.alerts import AlertSettings

AdviceLevel = Literal["everyone", "at_risk", "unknown", "normal"]


class Advice(NamedTuple):
    """`elevated_days` holds, for a message that ends an episode, the days still forecast above a threshold."""

    level: AdviceLevel
    elevated_days: tuple[ThresholdDay, ...] = ()


def select_advice(message: AlertMessage, rules: tuple[Rule, ...]) -> Advice:
    """Return who should limit outdoor activity. Only an all-clear with every day below all thresholds is `normal`."""
    last_day = to_date(message.stop_hour - 1, message.day_offset)
    configured_rules = _filter_comparable_rules(rules, message.threshold, last_day)
    who_rules = _filter_comparable_rules(_load_who_rules(), message.threshold, last_day)
    forecast_days = [day for day in message.days if not day.past]

    if message.is_open:
        peaks = [day.peak for day in forecast_days if day.start < message.stop_hour] if message.days else [message.peak]
        highest_peak = max((peak for peak in peaks if peak is not None), default=0.0)
        alert_thresholds = [
            rule.effective_threshold
            for rule in configured_rules + who_rules
            if _is_immediate_alert(rule, message.threshold)
        ]
        is_severe = message.threshold.kind == "alert" or any(highest_peak > value for value in alert_thresholds)
        return Advice("everyone" if is_severe else "at_risk")

    # A rule set such as `poland` has no limit value, so the WHO's guideline level replaces it.
    has_health_limit = any(rule.kind in ("limit", "guideline") for rule in configured_rules)
    reference_rules = configured_rules if has_health_limit else configured_rules + who_rules
    exceedances = (_find_exceeded_threshold(day, message.threshold, reference_rules) for day in forecast_days)
    if elevated_days := tuple(exceedance for exceedance in exceedances if exceedance):
        return Advice("at_risk", elevated_days)
    has_forecast = any(day.peak is not None for day in forecast_days)
    return Advice("normal" if message.action == "clear" and has_forecast else "unknown")


def _filter_comparable_rules(rules: tuple[Rule, ...], threshold: Threshold, day: date) -> list[Rule]:
    """Return the rules in force on `day` that apply to a peak over the averaging period of `threshold`."""
    periods = {threshold.period}
    if threshold.period == "hour":
        periods.add("8h")  # Ozone has only 8-hour limits, for which the hourly peak is an upper bound.
    return [
        rule
        for rule in rules
        if rule.pollutant == threshold.pollutant and rule.period in periods and rule.is_in_force(day)
    ]


def _is_immediate_alert(rule: Rule, threshold: Threshold) -> bool:
    """Return whether one peak over the period of `threshold` is enough to exceed the alert rule `rule`."""
    return rule.kind == "alert" and rule.period == threshold.period and rule.hours == rule.days == 1


def _find_exceeded_threshold(day: DayOutlook, threshold: Threshold, rules: list[Rule]) -> ThresholdDay | None:
    """Return `day` with `threshold` if that is expected, or else with the lowest of `rules` below the day's peak."""
    if day.outcome in ("expected", "exceeded"):
        return ThresholdDay(threshold, day)
    exceeded = [rule.threshold_record for rule in rules if day.peak is not None and day.peak > rule.effective_threshold]
    if not exceeded:
        return None
    return ThresholdDay(min(exceeded, key=lambda candidate: (candidate.value, candidate.severity_rank)), day)


@cache
def _load_who_rules() -> tuple[Rule, ...]:
    return AlertSettings(rule_sets=("who",)).build_policy().rules
