"""The English wording of levels, alert states and changes, which the console and the terminal share."""

from datetime import date

from ...models.alerts.messages import AlertMessage
from ...models.alerts.records import AlertRecord
from ...models.alerts.rules import Threshold
from ...models.bulletins.consistency import AlertChange
from ...models.bulletins.records import Level, ZoneGuidance, get_severity_rank
from ...models.core.variables import describe_variable
from ...models.hours import to_date
from ...state.notices import DeliveryStatus
from ..settings.alerts import QUEUE_PREFIX
from ..text import format_concentration, format_probability
from .draft import GuidanceChange

LEVEL_NAMES: dict[Level, str] = {
    "clear": "Below thresholds",
    "unknown": "Cannot be judged",
    "guideline": "Above a guideline",
    "limit": "Above a limit",
    "information": "Information level",
    "alert": "Alert level",
}
SOURCE_NAMES = {"guidance": "Guidance", "forecaster": "Forecaster", "alert": "Alert in force"}
ACTION_NAMES = {
    "open": "New warning",
    "update": "Update",
    "escalate": "Higher level",
    "ease": "Lower level",
    "correct": "Correction",
    "unknown": "Data missing",
    "clear": "All-clear",
    "withdraw": "Withdrawal",
    "cancel": "Cancellation",
    "doubt": "Suspect reading",
    "test": "Test",
}
APPROVAL_NAMES = {
    "pending": "Waiting for approval",
    "approved": "Published",
    "rejected": "Rejected",
    "expired": "Not sent: replaced or expired",
    "internal": "For staff only",
    "muted": "Not sent: you cancelled this alert",
}


def describe_level(level: Level, threshold: Threshold | None) -> str:
    """Return the level's name, with the value of its threshold, as in `Alert level (150)`."""
    return f"{LEVEL_NAMES[level]} ({threshold.short_label})" if threshold else LEVEL_NAMES[level]


def describe_borderline(guidance: ZoneGuidance) -> str:
    """Return the chance of a threshold on which the value and the level seem to disagree; empty if they agree."""
    if guidance.value is None or guidance.level == "unknown":
        return ""
    value = int(format_concentration(guidance.value))
    for item in guidance.probabilities:
        threshold = item.threshold
        if threshold.period != guidance.period or threshold.hours > 1 or threshold.days > 1:
            continue
        is_reached_by_level_only = threshold == guidance.threshold and value <= threshold.value
        is_higher = threshold.severity_rank > get_severity_rank(guidance.threshold)
        if is_reached_by_level_only or (is_higher and value > threshold.value):
            text = f"{format_probability(item.probability)} chance above {threshold.value:g}"
            return text if item.station_name == guidance.station_name else f"{text} where that level counts"
    return ""


def describe_state(record: AlertRecord, now: float) -> str:
    return APPROVAL_NAMES[record.get_approval(now)]


def describe_delivery(status: DeliveryStatus) -> str:
    channel_name = status.channel.removeprefix(QUEUE_PREFIX)
    if status.delivered_at is not None:
        return f"{channel_name}: delivered"
    return (
        f"{channel_name}: failed, and will be tried again ({status.error})"
        if status.error
        else f"{channel_name}: queued"
    )


def describe_guidance_change(change: GuidanceChange) -> str:
    def describe(guidance: ZoneGuidance) -> str:
        return f"{describe_level(guidance.level, guidance.threshold).lower()} at {format_concentration(guidance.value)}"

    after = change.after
    subject = f"{after.zone}, {describe_variable(after.pollutant).label}, {after.day:%A}"
    return f"{subject}: was {describe(change.before)} µg/m³, now {describe(after)} µg/m³."


def describe_message(message: AlertMessage) -> str:
    days = dict.fromkeys(to_date(hour, message.day_offset) for hour in (message.start_hour, message.stop_hour - 1))
    period = " to ".join(map(_format_day, days))
    text = f"{ACTION_NAMES[message.action].lower()} for {message.zone}, {period}. {message.threshold.label}."
    for lower in message.lower_severity_days:
        day = _format_day(to_date(lower.day.start, message.day_offset))
        text += f" Also {day}: {describe_level(lower.threshold.kind, lower.threshold).lower()}."
    return text


def _format_day(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def describe_alert_change(change: AlertChange) -> str:
    """Return a line such as `Send: New warning for Smogville, PM10 alert: ..., Sun 11 Feb`."""
    message = change.message
    verb = change.action.capitalize()
    if change.record and change.action != "send":
        verb += f" {change.record.short_id}"
    line = f"{verb}: {describe_message(message)}"
    if change.action == "reject":
        return f"{line} The bulletin does not call for it."
    if message.is_open and {day.outcome for day in message.days} == {"not expected"}:
        return f"{line} It is no longer expected, but the warning stands until it is cleared."
    return line
