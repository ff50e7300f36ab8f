"""Recording a forecaster's manual messages, such as for dust or a fire. `actions.alerts` adds their delivery."""

from copy import replace
from dataclasses import dataclass
from datetime import date, datetime

from ...models.alerts.approval import find_effective_record
from ...models.alerts.assessment import get_zone_membership
from ...models.alerts.messages import AlertMessage, create_episode_id
from ...models.alerts.records import AlertRecord
from ...models.alerts.rules import Threshold
from ...models.errors import ConflictError, InputError, NotFoundError
from ...models.hours import get_day_start_hour, to_date, to_hour
from ...state import alerts
from ...state.store import Store
from ..local_time import resolve_timezone
from ..options import format_option
from ..regions import build_regions
from ..settings import Settings
from ..text import sanitise_line

MAX_NOTE_LENGTH = 2000
MAX_DAYS_FROM_TODAY = 14


@dataclass(frozen=True)
class ManualOverride:
    """A forecaster's input. In an amendment, a field that is None keeps its previous value.

    Attributes:
        level: A rule's id, or its kind if only one rule has that kind.
        peak: The expected peak, in µg/m³.
    """

    note: str
    author: str
    level: str | None = None
    first_day: date | None = None
    last_day: date | None = None
    peak: float | None = None

    def __post_init__(self) -> None:
        if not self.note.strip() or len(self.note) > MAX_NOTE_LENGTH:
            raise InputError(f"Give a {format_option('note')} of 1 to {MAX_NOTE_LENGTH} characters that says why.")
        if self.peak is not None and not 0 < self.peak < 1e6:
            raise InputError(f"Give {format_option('peak')} as a concentration in µg/m³, above 0.")


def record_manual_alert(
    store: Store, settings: Settings, zone: str | None, pollutant: str, override: ManualOverride, now: datetime
) -> AlertRecord:
    """Open a manual episode. Its first day defaults to today, and its last day to its first."""
    settings = resolve_timezone(store, settings)
    zone = _resolve_zone(store, settings, zone)
    hour = to_hour(now)
    first_day = override.first_day or to_date(hour, settings.day_offset)
    last_day = override.last_day or first_day
    threshold = _select_threshold(settings, pollutant, override.level, first_day)
    is_exercise = settings.alerts.exercise
    with store.transaction():
        _check_no_open_episode(store, zone, pollutant, is_exercise, now)
        episode_id = _create_manual_episode_id(store, zone, pollutant, hour, is_exercise)
        start_hour, stop_hour = _to_hour_range(first_day, last_day, hour, settings.day_offset)
        message = AlertMessage(
            id="",
            episode_id=episode_id,
            action="open",
            is_open=True,
            zone=zone,
            threshold=threshold,
            start_hour=start_hour,
            stop_hour=stop_hour,
            day_offset=settings.day_offset,
            peak=override.peak,
        )
        return _add_manual_message(store, settings, message, None, override, now)


def record_amendment(
    store: Store, settings: Settings, alert_id: str, override: ManualOverride, now: datetime
) -> AlertRecord:
    """Add a message that applies `override` to the open episode of `alert_id`."""
    with store.transaction():
        record = _get_open_record(store, alert_id, now)
        previous = record.message
        message = replace(previous, action="update", revised_days=())
        first_day = to_date(previous.start_hour, previous.day_offset)
        last_day = to_date(previous.stop_hour - 1, previous.day_offset)

        has_new_days = bool(override.first_day or override.last_day)
        if has_new_days:
            start_hour, stop_hour = _to_hour_range(
                override.first_day or first_day, override.last_day or last_day, to_hour(now), previous.day_offset
            )
            message = replace(message, start_hour=start_hour, stop_hour=stop_hour)

        has_new_level = override.level not in (None, previous.threshold.kind, previous.threshold.id)
        if has_new_level:
            threshold = _select_threshold(settings, previous.threshold.pollutant, override.level, last_day)
            action = "escalate" if threshold.severity_rank > previous.threshold.severity_rank else "ease"
            message = replace(message, threshold=threshold, action=action)

        if has_new_days or has_new_level or override.peak:
            # The model's values were computed for another period, threshold or peak.
            peak = override.peak or previous.peak
            message = replace(message, days=(), lower_severity_days=(), probability=None, is_observed=False, peak=peak)
        return _add_manual_message(store, settings, message, record.region, override, now)


def record_cancellation(
    store: Store, settings: Settings, alert_id: str, override: ManualOverride, now: datetime
) -> AlertRecord:
    """Add a message that ends the open episode of `alert_id`."""
    with store.transaction():
        record = _get_open_record(store, alert_id, now)
        message = record.message.create_closing_message("cancel")
        return _add_manual_message(store, settings, message, record.region, override, now)


def record_bulletin_message(
    store: Store, settings: Settings, message: AlertMessage, previous: AlertRecord | None, author: str, now: datetime
) -> AlertRecord:
    """Add a `message` that matches a bulletin: to the episode of `previous`, or else to a new manual episode."""
    region_name = None
    if previous:
        effective = find_effective_record(alerts.list_episode_messages(store, message.episode_id), now.timestamp())
        # The service no longer updates an episode that it has ended.
        region_name = effective.region if effective.message.is_open else None
    else:
        subject = (message.zone, message.threshold.pollutant)
        episode_id = _create_manual_episode_id(store, *subject, to_hour(now), settings.alerts.exercise)
        message = replace(message, episode_id=episode_id)
    return _add_message(store, settings, replace(message, author=author), region_name, now)


def _create_manual_episode_id(store: Store, zone: str, pollutant: str, hour: int, is_exercise: bool) -> str:
    episode_id = f"own-{create_episode_id(zone, pollutant, hour)}"
    is_id_used = bool(alerts.list_episode_messages(store, episode_id))
    if is_id_used and alerts.is_exercise_episode(store, episode_id) != is_exercise:
        episode_id += "-exercise" if is_exercise else "-actual"
    return episode_id


def _resolve_zone(store: Store, settings: Settings, zone: str | None) -> str:
    zones = sorted(name for region in build_regions(store, settings) for name in get_zone_membership(region)[0])
    if not zones:
        raise NotFoundError("The store has no stations yet. Start with `smogcast import` or `smogcast run`.")
    if zone is None and len(zones) == 1:
        return zones[0]
    if zone is None or zone not in zones:
        raise InputError(f"Name one of the zones with {format_option('zone')}: {', '.join(zones)}.")
    return zone


def _check_no_open_episode(store: Store, zone: str, pollutant: str, is_exercise: bool, now: datetime) -> None:
    for record in alerts.list_current_records(store, now.timestamp()):
        message = record.message
        is_same_subject = message.zone == zone and message.threshold.pollutant == pollutant
        # An open exercise must not block a real alert, nor the reverse.
        if message.is_open and is_same_subject and record.exercise == is_exercise:
            raise ConflictError(f"{record.short_id} is already open there. Amend that alert instead.")


def _get_open_record(store: Store, alert_id: str, now: datetime) -> AlertRecord:
    """Return the effective record of the episode of `alert_id`, or raise `ConflictError` if it is not open."""
    timestamp = now.timestamp()
    episode_id = alerts.get_record(store, alert_id).message.episode_id
    record = find_effective_record(alerts.list_episode_messages(store, episode_id), timestamp)
    if record.is_pending(timestamp) and not record.message.is_open:
        raise ConflictError(f"{record.message.id} ends this episode and waits for a decision. Approve or reject it.")
    if not record.is_open(timestamp):
        raise ConflictError(f"{episode_id} has ended. Raise a new alert instead.")
    return record


def _select_threshold(settings: Settings, pollutant: str, level: str | None, day: date) -> Threshold:
    """Return the one threshold whose id or kind is `level`. Without a `level`, return the lowest that raises alerts."""
    rules = settings.alerts.build_policy().rules
    all_thresholds = [rule.threshold_record for rule in rules if rule.is_in_force(day) and rule.period != "year"]
    thresholds = [threshold for threshold in all_thresholds if threshold.pollutant == pollutant]
    if not thresholds:
        pollutants = ", ".join(sorted({threshold.pollutant for threshold in all_thresholds})) or "none"
        raise InputError(f"No rule covers the pollutant {pollutant}. Those with rules: {pollutants}.")
    if level is None:
        warning_thresholds = [threshold for threshold in thresholds if threshold.kind in ("information", "alert")]
        return min(warning_thresholds or thresholds, key=lambda threshold: threshold.severity_rank)

    matches = [threshold for threshold in thresholds if threshold.id == level]
    if not matches:
        matches = [threshold for threshold in thresholds if threshold.kind == level]
    if not matches:
        kinds = [threshold.kind for threshold in thresholds]
        rule_ids = [threshold.id for threshold in thresholds]
        choices = ", ".join(dict.fromkeys(kinds + rule_ids))
        raise InputError(f"There is no level {level} for {pollutant}. Choose from {choices}.")
    if len(matches) > 1:
        candidates = "; ".join(f"{threshold.id} ({threshold.label})" for threshold in matches)
        raise InputError(f"{format_option('level', level)} matches several rules. Use one of their ids: {candidates}.")
    return matches[0]


def _to_hour_range(first_day: date, last_day: date, current_hour: int, day_offset: int) -> tuple[int, int]:
    """Return the start hour of `first_day` and the hour at which `last_day` ends."""
    today = to_date(current_hour, day_offset)
    first_index = (first_day - today).days
    last_index = (last_day - today).days
    if not (-MAX_DAYS_FROM_TODAY <= first_index <= last_index and 0 <= last_index <= MAX_DAYS_FROM_TODAY):
        raise InputError(f"Give days in order and within {MAX_DAYS_FROM_TODAY} days of now, the last not before today.")
    today_start_hour = get_day_start_hour(current_hour, day_offset)
    return today_start_hour + 24 * first_index, today_start_hour + 24 * (last_index + 1)


def _add_manual_message(
    store: Store,
    settings: Settings,
    message: AlertMessage,
    region_name: str | None,
    override: ManualOverride,
    now: datetime,
) -> AlertRecord:
    message = replace(message, note=sanitise_line(override.note), author=override.author)
    return _add_message(store, settings, message, region_name, now)


def _add_message(
    store: Store, settings: Settings, message: AlertMessage, region_name: str | None, now: datetime
) -> AlertRecord:
    message_count = len(alerts.list_episode_messages(store, message.episode_id))
    message_id = f"{message.episode_id}.own{message_count + 1}"
    message = replace(message, id=message_id)
    routing = settings.alerts.build_routing(has_influx=settings.influx is not None)
    alerts.add_message(store, message, region_name, routing, now.timestamp(), to_hour(now))
    return alerts.get_record(store, message_id)
