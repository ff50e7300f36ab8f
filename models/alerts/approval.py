"""The approval policy: which messages need a decision, and which message defines an episode's state.

A `history` is the records of one episode, oldest first. `now` is a Unix time.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import replace

from .episode_state import RENEWAL_INTERVAL_HOURS
from .messages import AlertMessage
from .records import AlertRecord, ApprovalStatus

FIRST_REMINDER_SECONDS = 1800.0
"""The delay from a message to its first reminder. The delay doubles for each further reminder."""
VALIDITY_HOURS = RENEWAL_INTERVAL_HOURS + 2
"""Longer than the renewal interval, so that CAP consumers see no gap between a warning and its renewal."""


def get_initial_approval(message: AlertMessage, history: Sequence[AlertRecord]) -> ApprovalStatus:
    """Return the status of a new `message`, given the unmuted `history` before it."""
    history = drop_rejected_overrides(history)
    if history and _is_muted(message, history[-1].message):
        return "muted"
    if message.is_open:
        return "pending"
    published = [record.message for record in history if record.approval == "approved"]
    needs_public_follow_up = bool(published) and (published[-1].is_open or message.action == "correct")
    return "pending" if needs_public_follow_up else "internal"


def _is_muted(message: AlertMessage, previous: AlertMessage) -> bool:
    """Return whether `previous` is a manual cancellation that suppresses the automatic `message`.

    A cancellation overrides the forecast for its days, but not an observation, a higher severity or a further day.
    """
    if message.author or previous.action != "cancel":
        return False
    is_new_or_escalated = message.action in ("open", "escalate")
    is_extended = message.action in ("update", "ease") and message.stop_hour > previous.stop_hour
    is_observed_exceedance = message.is_observed and message.is_open
    return not (is_new_or_escalated or is_extended or is_observed_exceedance)


def compute_expiry_time(message: AlertMessage, now: float, *, is_manual_episode: bool) -> float:
    """Return the Unix time at which `message`, issued at `now`, expires."""
    end_time = message.stop_hour * 3600 + message.hour_shift_seconds
    if is_manual_episode and message.is_open:
        return end_time
    return max(now + VALIDITY_HOURS * 3600, end_time)


def count_due_reminders(record: AlertRecord, now: float) -> int:
    """Return the number of reminders that have become due for `record` by `now`."""
    return int((now - record.issued_at) // FIRST_REMINDER_SECONDS).bit_length()


def is_override(message: AlertMessage) -> bool:
    """Return whether `message` is a forecaster's amendment or cancellation."""
    return bool(message.author) and message.action != "open"


def drop_rejected_overrides(records: Iterable[AlertRecord]) -> list[AlertRecord]:
    return [record for record in records if not (record.approval == "rejected" and is_override(record.message))]


def is_exercise_history(history: Sequence[AlertRecord]) -> bool:
    """Return whether the episode began as an exercise; False if `history` is empty.

    In stores of 0.1.0, real ticks may have continued an exercise. Such an episode is real.
    """
    if not history or not history[0].exercise:
        return False
    return all(record.exercise for record in history if not record.message.author)


def find_conflicting_warning(
    all_clear: AlertRecord, current_records: Iterable[AlertRecord], now: float
) -> AlertRecord | None:
    """Return another episode's open warning for the zone and pollutant of `all_clear`, if there is one."""
    message = all_clear.message
    for other in current_records:
        is_same_subject = (
            other.message.zone == message.zone
            and other.message.threshold.pollutant == message.threshold.pollutant
            and other.exercise == all_clear.exercise
        )
        is_warning = other.is_open(now) and other.approval != "rejected"
        if is_same_subject and is_warning and other.message.episode_id != message.episode_id:
            return other
    return None


def find_effective_record(history: Sequence[AlertRecord], now: float) -> AlertRecord:
    """Return the record that defines the episode's state at `now`.

    That is the newest message, except for rejected overrides. If it has ended the episode without being published, a
    published warning remains in force until it expires. The service no longer updates it, so its `region` is None.
    """
    delivered = [record for record in history if record.approval != "muted"]
    newest = (drop_rejected_overrides(delivered) or delivered)[-1]
    approved = [record for record in delivered if record.approval == "approved"]
    if newest.is_open(now) or newest.is_pending(now) or not approved:
        return newest
    public_record = replace(approved[-1], region=None)
    return public_record if public_record.is_open(now) else newest


def select_current_records(records: Iterable[AlertRecord], now: float) -> list[AlertRecord]:
    """Return the effective record of each episode in `records` that is open or pending, oldest first."""
    histories: dict[str, list[AlertRecord]] = defaultdict(list)
    for record in records:
        histories[record.message.episode_id].append(record)
    effective_records = [find_effective_record(history, now) for history in histories.values()]
    current_records = [record for record in effective_records if record.is_open(now) or record.is_pending(now)]
    return sorted(current_records, key=lambda record: record.sequence_number)


def rewind_approvals(records: Sequence[AlertRecord], now: float) -> list[AlertRecord]:
    """Undo the decisions and replacements after `now`. `records` holds each episode's messages up to that time."""
    newest_numbers = {
        record.message.episode_id: record.sequence_number for record in records if record.approval != "muted"
    }
    rewound = []
    for record in records:
        is_decided_later = record.decided_at is not None and record.decided_at > now
        is_replaced_later = (
            record.approval == "expired" and record.sequence_number == newest_numbers[record.message.episode_id]
        )
        if is_decided_later or is_replaced_later:
            record = replace(record, approval="pending", decided_by="", decided_at=None, reason="")
        rewound.append(record)
    return rewound
