"""The rules by which a bulletin and the published alerts agree: on each day, both name the same threshold.

Each function concerns one zone and pollutant. The day after tomorrow needs no alert, but must match one that covers it.
"""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple

from ..alerts.messages import AlertMessage, DayOutlook, MessageAction, ThresholdDay
from ..alerts.records import AlertRecord
from ..alerts.rules import Rule, Threshold
from ..hours import to_date, to_day_start_hour
from .entries import create_entry, create_guidance_entry, create_unknown_entry
from .records import BulletinEntry, ZoneGuidance, get_severity_rank

WARNING_DAY_COUNT = 2
"""Today and tomorrow."""
HOLDING_PROBABILITY = 0.25
"""A later day of a message's period counts as warned only from this probability, the default release level."""


class WarnedDay(NamedTuple):
    """What `message` says of one day. `peak` is in µg/m³."""

    threshold: Threshold
    peak: float | None
    message: AlertMessage


@dataclass(frozen=True)
class AlertChange:
    """One step that makes the published alerts match a bulletin.

    Attributes:
        action: `approve` or `reject` the pending `record`; or `send` the new `message`, in the episode of `record` if
            there is one.
    """

    action: Literal["approve", "reject", "send"]
    message: AlertMessage
    record: AlertRecord | None = None


def find_warned_days(messages: Sequence[AlertMessage], today: date) -> dict[date, WarnedDay]:
    """Return, for each day from `today` on, the most severe warning among `messages`."""
    warned_days: dict[date, WarnedDay] = {}
    for message in messages:
        for day, warned in _list_message_days(message).items():
            previous_rank = get_severity_rank(warned_days[day].threshold if day in warned_days else None)
            if day >= today and warned.threshold.severity_rank >= previous_rank:
                warned_days[day] = warned
    return warned_days


def _list_message_days(message: AlertMessage) -> dict[date, WarnedDay]:
    if not message.is_open:
        return {}
    peaks = {outlook.start: outlook.peak for outlook in message.days}
    # A warning that only awaits evidence for its all-clear "stands for now", and says nothing against the next day.
    improving_hours = {
        outlook.start
        for outlook in message.days
        if outlook.outcome == "not expected" and (outlook.chance or 0) < HOLDING_PROBABILITY
    }
    days = {
        to_date(hour, message.day_offset): WarnedDay(message.threshold, peaks.get(hour, message.peak), message)
        for hour in range(message.start_hour, message.stop_hour, 24)
        if hour == message.start_hour or hour not in improving_hours
    }
    for lower in message.lower_severity_days:
        days[to_date(lower.day.start, message.day_offset)] = WarnedDay(lower.threshold, lower.day.peak, message)
    return days


def apply_warning(entry: BulletinEntry, warned: WarnedDay | None, rules: Sequence[Rule]) -> BulletinEntry:
    """Raise `entry` to a warning in force, so that accepting the guidance never lifts a warning by itself."""
    if warned is None:
        return entry
    is_higher = warned.threshold.severity_rank > get_severity_rank(entry.threshold)
    if is_higher or (warned.threshold == entry.threshold and _has_manual_peak(warned)):
        return _create_alert_entry(entry.guidance, warned, rules)
    return entry


def align_entry(
    entry: BulletinEntry, guidance: ZoneGuidance, warned: WarnedDay | None, rules: Sequence[Rule]
) -> BulletinEntry:
    """Return a signed `entry` as it must read once the alerts have changed, given the current `guidance`."""
    if warned:
        has_same_value = not _has_manual_peak(warned) or warned.peak == entry.value
        if warned.threshold == entry.threshold and has_same_value:
            return entry
        return _create_alert_entry(guidance, warned, rules)
    if not _sends_alerts(entry.threshold, rules) and entry.source != "alert":
        return entry
    if _sends_alerts(guidance.threshold, rules) and guidance.threshold != guidance.measured_threshold:
        # The warning was lifted against the guidance, which is no evidence of clean air.
        return create_unknown_entry(guidance, "alert")
    return create_guidance_entry(guidance)


def _has_manual_peak(warned: WarnedDay) -> bool:
    return bool(warned.message.author) and not warned.message.days and warned.peak is not None


def _create_alert_entry(guidance: ZoneGuidance, warned: WarnedDay, rules: Sequence[Rule]) -> BulletinEntry:
    is_comparable = warned.threshold.period == guidance.period
    is_above = warned.peak is not None and warned.peak > warned.threshold.value
    return create_entry(guidance, "alert", warned.threshold, warned.peak if is_comparable and is_above else None, rules)


def _sends_alerts(threshold: Threshold | None, rules: Sequence[Rule]) -> bool:
    return any(rule.sends_alerts and rule.threshold_record == threshold for rule in rules)


def is_outside_days(message: AlertMessage, days: Sequence[date]) -> bool:
    """Return whether `message` is a warning or a correction that concerns none of a bulletin's `days`.

    Signing neither approves nor rejects such a message, since the bulletin says nothing for or against it.
    """
    if not message.is_open:
        return message.action == "correct"
    return _list_message_days(message).keys().isdisjoint(days)


def _forecasts_past_day(message: AlertMessage, today: date) -> bool:
    """Return whether `message` is a warning that still forecasts a day of its period which has ended since."""
    return message.is_open and any(
        outlook.start >= message.start_hour
        and to_date(outlook.start, message.day_offset) < today
        and outlook.outcome != "exceeded"
        and not outlook.past
        for outlook in message.days
    )


def plan_alert_changes(
    entries: Sequence[BulletinEntry],
    published: Sequence[AlertRecord],
    pending: Sequence[AlertRecord],
    rules: Sequence[Rule],
    day_offset: int,
) -> list[AlertChange]:
    """Return the steps after which the public has exactly the warnings of `entries`.

    Args:
        entries: One for each day of the bulletin, today first.
        published: The warning that is in force in each episode.
        pending: The messages that wait for a decision.
    """
    today = entries[0].guidance.day
    last_day = entries[-1].guidance.day
    warned_days = find_warned_days([record.message for record in published], today)
    required = _select_warning_entries(entries, warned_days, rules)

    def is_matching(records: Sequence[AlertRecord]) -> bool:
        days = find_warned_days([record.message for record in records], today)
        if {day for day in days if day <= last_day} != {entry.guidance.day for entry in required}:
            return False
        return all(_is_entry_matched(entry, days[entry.guidance.day]) for entry in required)

    has_pending_warning = any(record.message.is_open for record in pending)
    bulletin_days = [entry.guidance.day for entry in entries]
    pending = [record for record in pending if not is_outside_days(record.message, bulletin_days)]

    # First preference: the pending messages, which are newer than what the public has.
    replaced_episodes = {record.message.episode_id for record in pending}
    remaining = [record for record in published if record.message.episode_id not in replaced_episodes]
    has_all_clear = any(record.message.action == "clear" for record in pending)
    is_all_clear_supported = not required and all(entry.level != "unknown" for entry in entries[:WARNING_DAY_COUNT])
    has_other_warning = bool(remaining) or has_pending_warning
    can_approve = not has_all_clear or (is_all_clear_supported and not has_other_warning)
    can_approve &= not any(_forecasts_past_day(record.message, today) for record in pending)
    if pending and can_approve and is_matching([*remaining, *pending]):
        return [AlertChange("approve", record.message, record) for record in pending]
    if is_matching(published):
        return [AlertChange("reject", record.message, record) for record in pending]

    # A warning that begins after the bulletin's last day does not contradict it.
    affected = [record for record in published if to_date(record.message.start_hour, day_offset) <= last_day]
    changes = []
    if required:
        open_pending = [record for record in pending if record.message.is_open and record not in published]
        previous = affected.pop() if affected else next(iter(open_pending), None)
        changes.append(AlertChange("send", _create_message(required, previous, day_offset, last_day), previous))
    changes += [AlertChange("send", record.message.create_closing_message("cancel"), record) for record in affected]
    changed_episodes = {change.message.episode_id for change in changes}
    obsolete = [record for record in pending if record.message.episode_id not in changed_episodes]
    return [*(AlertChange("reject", record.message, record) for record in obsolete), *changes]


def _select_warning_entries(
    entries: Sequence[BulletinEntry], warned_days: dict[date, WarnedDay], rules: Sequence[Rule]
) -> list[BulletinEntry]:
    """Return the entries that an alert must state."""
    selected = []
    for day_index, entry in enumerate(entries):
        warned = warned_days.get(entry.guidance.day)
        is_stated = entry.source == "alert" or (warned is not None and warned.threshold == entry.threshold)
        needs_alert = _sends_alerts(entry.threshold, rules) and (day_index < WARNING_DAY_COUNT or warned is not None)
        if entry.threshold and (is_stated or needs_alert):
            selected.append(entry)
    return selected


def _is_entry_matched(entry: BulletinEntry, warned: WarnedDay) -> bool:
    if warned.threshold != entry.threshold:
        return False
    has_own_value = entry.source == "forecaster" and entry.value is not None
    return not has_own_value or warned.threshold.period != entry.guidance.period or warned.peak == entry.value


def _create_message(
    entries: Sequence[BulletinEntry], previous: AlertRecord | None, day_offset: int, last_day: date
) -> AlertMessage:
    """Return the warning for `entries`, without its id. It continues the episode of `previous`, if there is one."""
    threshold = max((entry.threshold for entry in entries), key=get_severity_rank)
    assert threshold
    days = {entry.guidance.day for entry in entries}
    top_entries = [entry for entry in entries if entry.threshold == threshold]
    # A message's period has no gaps, so it ends before a day without a warning.
    first_day = top_entries[0].guidance.day
    if first_day + timedelta(days=1) not in days:
        top_entries = top_entries[:1]
    outlooks = [_to_day_outlook(entry, day_offset) for entry in top_entries]
    stop_hour = outlooks[-1].start + 24

    action: MessageAction = "open"
    if previous and previous.approval == "approved":
        action = "update"
        if threshold != previous.message.threshold:
            action = "escalate" if threshold.severity_rank > previous.message.threshold.severity_rank else "ease"
        elif top_entries[-1].guidance.day == last_day:  # keep the days beyond the bulletin
            stop_hour = max(stop_hour, previous.message.stop_hour)
    return AlertMessage(
        id="",
        episode_id=previous.message.episode_id if previous else "",
        action=action,
        is_open=True,
        zone=entries[0].guidance.zone,
        threshold=threshold,
        start_hour=outlooks[0].start,
        stop_hour=stop_hour,
        day_offset=day_offset,
        is_observed=any(outlook.outcome == "exceeded" for outlook in outlooks),
        peak=max((outlook.peak for outlook in outlooks if outlook.peak is not None), default=None),
        days=tuple(outlooks),
        lower_severity_days=tuple(
            ThresholdDay(entry.threshold, _to_day_outlook(entry, day_offset))
            for entry in entries
            if entry.threshold and entry.threshold != threshold
        ),
    )


def _to_day_outlook(entry: BulletinEntry, day_offset: int) -> DayOutlook:
    guidance = entry.guidance
    probability = guidance.find_probability(entry.threshold)
    is_comparable = entry.threshold is not None and entry.threshold.period == guidance.period
    outlook = DayOutlook(
        start=to_day_start_hour(guidance.day, day_offset),
        outcome="exceeded" if entry.threshold == guidance.measured_threshold else "expected",
        chance=None,
        peak=entry.value if is_comparable else None,
    )
    return replace(outlook, chance=probability.probability) if probability and entry.source == "guidance" else outlook
