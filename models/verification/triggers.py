"""The backtest's warning scores for a range of trigger probabilities."""

from typing import TypedDict

import numpy as np

from ..alerts.assessment import get_zone_membership
from ..alerts.detection import AlertPolicy, AssessedIssue
from ..alerts.rules import Rule, compute_exceedance_bounds, find_consecutive_exceedances, find_daily_exceedances
from ..core.history import History
from ..core.region import Region
from ..hours import get_day_start_hour
from .events import compute_contingency_scores


class TriggerScoreRow(TypedDict):
    """The scores of one rule's warnings, counted in zone-days.

    Attributes:
        trigger: The trigger probability, or the name of a persistence baseline.
        csi: The critical success index; None where undefined.
        warning_hours: The mean time from a correct warning to the start of its day; None without hits.
    """

    rule: str
    label: str
    pollutant: str
    trigger: str
    hits: int
    misses: int
    false_alarms: int
    csi: float | None
    warning_hours: float | None


def compute_observed_exceedances(rule: Rule, history: History) -> tuple[int, np.ndarray, np.ndarray]:
    """Evaluate `rule` on the final readings.

    Returns:
        The start hour of the first day, `[day, zone]` whether the threshold was exceeded, and `[day, zone]` whether
        the day can be scored. It can if it was exceeded, or if `rule.stations` stations have a known outcome.
    """
    region = history.region
    start_hour = get_day_start_hour(history.start_hour, rule.get_day_offset(region.day_offset))
    hour_count = history.stop_hour - start_hour
    readings = history.readings[..., region.measured_variables.index(rule.pollutant)]
    whole_day_padding = (history.start_hour - start_hour, -hour_count % 24), (0, 0)
    hourly = np.pad(readings, whole_day_padding, constant_values=np.nan)
    is_pending = np.broadcast_to(np.arange(len(hourly))[:, None] >= hour_count, hourly.shape)

    _, is_in_zone = get_zone_membership(region)
    counts_for_zone = is_in_zone & np.array([[rule.is_station_eligible(station)] for station in region.stations])
    is_exceeded, is_possible = (
        find_consecutive_exceedances(rule, find_daily_exceedances(rule, bound, counts_for_zone))
        for bound in compute_exceedance_bounds(rule, hourly, is_pending, np.zeros_like(is_pending))
    )
    station_count = len(region.stations)
    has_known_outcome = (is_exceeded | ~is_possible)[:, :station_count]
    has_enough_stations = has_known_outcome.astype(int) @ counts_for_zone >= rule.stations
    is_zone_exceeded = is_exceeded[:, station_count:]
    return start_hour, is_zone_exceeded, has_enough_stations | is_zone_exceeded


class ContingencyTable:
    """Accumulates a backtest's warnings. A zone-day has a warning if any issue on the day before reached the trigger.

    Attributes:
        warning_lead_hours: By rule id and day start hour, `[trigger, zone]` hours from the first warning to the start
            of the day; 0 without a warning.
    """

    def __init__(self, region: Region, policy: AlertPolicy) -> None:
        self.region = region
        self.policy = policy
        trigger_probabilities = {*(np.arange(1, 10) / 10).tolist(), policy.trigger_probability}
        self.trigger_probabilities = np.array(sorted(trigger_probabilities), np.float32)
        self.warning_lead_hours: dict[str, dict[int, np.ndarray]] = {}

    def add_issue(self, issue: AssessedIssue) -> None:
        """Record the warnings for tomorrow that `issue` would raise at each trigger probability."""
        outlook = issue.alert_outlook
        for threshold, today_start_hour, probability in zip(
            outlook.thresholds, outlook.day_start_hours, outlook.probability, strict=True
        ):
            zone_probability = probability[1, len(self.region.stations) :]
            if np.isnan(zone_probability).all():
                continue
            tomorrow_start_hour = today_start_hour + 24
            is_warned = zone_probability >= self.trigger_probabilities[:, None]
            lead_hours = np.where(is_warned, tomorrow_start_hour - issue.hour, 0).astype(np.uint8)
            leads_by_day = self.warning_lead_hours.setdefault(threshold.id, {})
            leads_by_day[tomorrow_start_hour] = np.maximum(leads_by_day.get(tomorrow_start_hour, 0), lead_hours)

    def compute_score_rows(self, history: History) -> list[TriggerScoreRow]:
        """Return a row for each trigger and baseline, for each rule with at least one exceedance or warning.

        `persistence` repeats the previous day. It needs all of that day, so it has no lead time. `early persistence`
        repeats the day before that, which is the last complete day when warnings are issued.
        """
        rows = []
        for rule in self.policy.rules:
            if rule.id in self.warning_lead_hours:
                rows += self._score_rule(rule, history)
        return rows

    def _score_rule(self, rule: Rule, history: History) -> list[TriggerScoreRow]:
        leads_by_day = self.warning_lead_hours[rule.id]
        start_hour, is_exceeded, is_scorable = compute_observed_exceedances(rule, history)
        days = (np.array(list(leads_by_day)) - start_hour) // 24
        # Early persistence needs two preceding days.
        in_range = (days >= 2) & (days < len(is_exceeded))
        days = days[in_range]
        is_case = is_scorable[days]
        is_observed = is_exceeded[days][is_case]
        leads_by_trigger = np.array(list(leads_by_day.values()))[in_range].swapaxes(0, 1)[:, is_case]
        if not is_observed.any() and not leads_by_trigger.any():
            return []

        rows = [
            _create_score_row(rule, f"{trigger:g}", lead_hours > 0, lead_hours, is_observed)
            for trigger, lead_hours in zip(self.trigger_probabilities, leads_by_trigger, strict=True)
        ]
        for name, lag_days in (("persistence", 1), ("early persistence", 2)):
            is_warned = is_exceeded[days - lag_days][is_case]
            lead_hours = np.full(is_observed.shape, 24 * (lag_days - 1))
            rows.append(_create_score_row(rule, name, is_warned, lead_hours, is_observed))
        return rows


def _create_score_row(
    rule: Rule, trigger: str, is_warned: np.ndarray, lead_hours: np.ndarray, is_observed: np.ndarray
) -> TriggerScoreRow:
    scores = compute_contingency_scores(is_warned, is_observed)
    is_hit = is_warned & is_observed
    return TriggerScoreRow(
        rule=rule.id,
        label=rule.threshold_record.label,
        pollutant=rule.pollutant,
        trigger=trigger,
        hits=int(scores["hits"]),
        misses=int(scores["misses"]),
        false_alarms=int(scores["false_alarms"]),
        csi=None if np.isnan(scores["csi"]) else round(scores["csi"], 3),
        warning_hours=round(float(lead_hours[is_hit].mean()), 1) if is_hit.any() else None,
    )
