"""Storing alert messages and decisions, and queueing them in the outbox. The policy is `models.alerts.approval`.

`now` is a Unix time. An `alert_id` is the id or short id of a message, or the id of an episode, which stands for its
newest message. The column `standing` marks the effective message of an open episode.
"""

import re
from copy import replace
from typing import NamedTuple

from ..models.alerts import approval
from ..models.alerts.detection import AlertOutlook
from ..models.alerts.episode_state import create_withdrawal_message
from ..models.alerts.messages import AlertMessage
from ..models.alerts.records import AlertRecord, format_timestamp
from ..models.errors import ConflictError, NotFoundError
from . import metadata, outbox
from .codec import decode_msgpack, encode_msgpack
from .store import Store

RECORD_COLUMNS = (
    "message, number, region, hour, exercise, issued_at, expires_at, "
    "approval, decided_by, decided_at, reason, reminders"
)
"""In the order of the fields of `AlertRecord`."""
SHORT_ID_PATTERN = re.compile(r"[Aa]([0-9]{1,15})")


class UnknownAlertError(NotFoundError):
    """No message or episode has the requested id."""


class AlertRouting(NamedTuple):
    """The outbox channels of the operator and of the public, and whether new episodes are exercises."""

    operator_queues: tuple[str, ...] = ()
    public_queues: tuple[str, ...] = ()
    has_influx: bool = False
    is_exercise: bool = False


def commit_alerts(
    store: Store, region_name: str, issue_hour: int, outlook: AlertOutlook, routing: AlertRouting, now: float
) -> None:
    """Record and queue the messages of a live issue. The operation is idempotent."""
    with store.transaction():
        for message in outlook.messages:
            add_message(store, message, region_name, routing, now, issue_hour)
        # Withdraw the episodes whose detector state was lost or whose region was removed.
        open_episode_ids = {episode_id for episode_id, _, _ in outlook.open_episodes}
        condition = """standing = 1 AND hour < ?
                       AND (region = ? OR region NOT NULL AND region NOT IN (SELECT name FROM regions))"""
        for record in _select_records(store, condition, issue_hour, region_name):
            if record.message.episode_id not in open_episode_ids:
                withdrawal = create_withdrawal_message(record.message, issue_hour)
                add_message(store, withdrawal, record.region, routing, now, issue_hour)


def add_message(
    store: Store, message: AlertMessage, region_name: str | None, routing: AlertRouting, now: float, issue_hour: int
) -> None:
    """Record `message` unless its id exists, and queue it for the operator. Call this inside a transaction.

    `region_name` is None in a manual episode. `routing.is_exercise` applies to the first message of an episode, and
    later messages inherit its flag.
    """
    if _select_records(store, "id = ?", message.id):
        return
    message = replace(message, hour_shift_seconds=metadata.HOUR_SHIFT_SECONDS.get(store))
    history = list_episode_messages(store, message.episode_id)
    status = approval.get_initial_approval(message, history)
    is_exercise = approval.is_exercise_history(history) if history else routing.is_exercise
    expires_at = approval.compute_expiry_time(message, now, is_manual_episode=region_name is None)
    if status != "muted":
        query = """UPDATE alerts SET standing = 0, approval = iif(approval = 'pending', 'expired', approval)
                   WHERE episode = ? AND (standing OR approval = 'pending')"""
        store.db.execute(query, (message.episode_id,))
        for channel in routing.operator_queues:
            outbox.enqueue_entry(store, channel, "alert", message.id, now)
        if routing.has_influx:
            outbox.enqueue_entry(store, outbox.INFLUX_CHANNEL, "alert", message.id, now)
    is_standing = message.is_open and status != "muted"
    blob = encode_msgpack(message)
    store.db.execute(
        """INSERT INTO alerts (id, episode, region, hour, standing, message, exercise, issued_at, expires_at, approval)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            message.id,
            message.episode_id,
            region_name,
            issue_hour,
            is_standing,
            blob,
            is_exercise,
            now,
            expires_at,
            status,
        ),
    )


def record_decision(
    store: Store, alert_id: str, is_approved: bool, decided_by: str, reason: str, routing: AlertRouting, now: float
) -> AlertRecord:
    """Approve or reject a message, and return its updated record. An approved message is queued for the public.

    Raises:
        UnknownAlertError: `alert_id` does not exist.
        ConflictError: The message is not pending, or it is an all-clear that contradicts another open alert.
    """
    with store.transaction():
        record = get_record(store, alert_id)
        _check_is_pending(store, record, now)
        if is_approved and record.message.action == "clear":
            _check_no_other_warning(store, record, now)
        query = "UPDATE alerts SET approval = ?, decided_by = ?, decided_at = ?, reason = ? WHERE number = ?"
        store.db.execute(
            query, ("approved" if is_approved else "rejected", decided_by, now, reason, record.sequence_number)
        )
        if is_approved:
            for channel in routing.public_queues:
                outbox.enqueue_entry(store, channel, "public", record.message.id, now)
        elif approval.is_override(record.message):
            _revert_override(store, record, routing, now)
        return get_record(store, record.message.id)


def _check_is_pending(store: Store, record: AlertRecord, now: float) -> None:
    if record.is_pending(now):
        return
    newest = list_episode_messages(store, record.message.episode_id)[-1]
    hint = (
        f" Its episode's newest message is {newest.message.id}."
        if newest.sequence_number > record.sequence_number
        else ""
    )
    raise ConflictError(f"{record.message.id} is not waiting for a decision: it is {record.get_approval(now)}.{hint}")


def _check_no_other_warning(store: Store, all_clear: AlertRecord, now: float) -> None:
    if warning := approval.find_conflicting_warning(all_clear, list_current_records(store, now), now):
        raise ConflictError(
            f"The all-clear {all_clear.message.id} contradicts the open alert {warning.message.id} for the same zone "
            "and pollutant. Cancel that alert first, or leave the all-clear unapproved."
        )


def _revert_override(store: Store, rejected: AlertRecord, routing: AlertRouting, now: float) -> None:
    """Put the episode of the override `rejected` in the state that it would have without it."""
    episode_id = rejected.message.episode_id
    remaining = approval.drop_rejected_overrides(_select_records(store, "episode = ?", episode_id))
    if not remaining:
        return
    newest = remaining[-1]
    if newest.approval in ("muted", "expired") and now < newest.expires_at:
        # The override suppressed or replaced this message. A copy keeps the record of that intact.
        reissued = replace(newest.message, id=f"{newest.message.id}.r{rejected.sequence_number}")
        add_message(store, reissued, newest.region, routing, now, max(newest.issue_hour, rejected.issue_hour))
        return
    effective = [record for record in remaining if record.approval != "muted"][-1]
    query = "UPDATE alerts SET standing = (number = ? AND ?) WHERE episode = ?"
    store.db.execute(query, (effective.sequence_number, effective.message.is_open, episode_id))


def queue_reminders(store: Store, routing: AlertRouting, now: float) -> list[AlertRecord]:
    """Queue the due reminders of pending messages, if a public channel exists, and return those messages."""
    condition = "approval = 'pending' AND expires_at > ?1 AND issued_at + ?2 * (1 << reminders) <= ?1"
    # The first query avoids taking the write lock when nothing is due.
    if not routing.public_queues or not _select_records(store, condition, now, approval.FIRST_REMINDER_SECONDS):
        return []
    with store.transaction():
        records = _select_records(store, condition, now, approval.FIRST_REMINDER_SECONDS)
        for record in records:
            # After downtime, one reminder replaces all that were missed.
            reminder_count = approval.count_due_reminders(record, now)
            store.db.execute(
                "UPDATE alerts SET reminders = ? WHERE number = ?", (reminder_count, record.sequence_number)
            )
            for channel in routing.operator_queues:
                outbox.enqueue_entry(store, channel, "reminder", f"{record.message.id} {reminder_count}", now)
        return records


def get_record(store: Store, alert_id: str) -> AlertRecord:
    """Return the record of `alert_id`, or raise `UnknownAlertError`."""
    if short_id := SHORT_ID_PATTERN.fullmatch(alert_id):
        records = _select_records(store, "number = ?", int(short_id[1]))
    else:
        records = _select_records(store, "id = ?", alert_id) or list_episode_messages(store, alert_id)
    if not records:
        raise UnknownAlertError(f"There is no alert {alert_id}.")
    return records[-1]


def get_record_as_of(store: Store, alert_id: str, now: float) -> AlertRecord:
    """Return what `get_record` would have returned at `now`, or raise `NotFoundError`."""
    message = get_record(store, alert_id).message
    episode_id = message.episode_id
    if SHORT_ID_PATTERN.fullmatch(alert_id):
        alert_id = message.id
    history = _select_records(store, "episode = ? AND issued_at <= ?", episode_id, now)
    for record in reversed(approval.rewind_approvals(history, now)):
        if record.message.id == alert_id or (alert_id == episode_id and record.approval != "muted"):
            return record
    raise NotFoundError(f"{alert_id} had not been issued by {format_timestamp(now)}.")


def list_episode_messages(store: Store, episode_id: str) -> list[AlertRecord]:
    """Return the episode's unmuted messages, oldest first."""
    return _select_records(store, "episode = ? AND approval != 'muted'", episode_id)


def is_exercise_episode(store: Store, episode_id: str) -> bool:
    """Return whether the episode began as an exercise; False if it has no message."""
    return approval.is_exercise_history(list_episode_messages(store, episode_id))


def list_records_as_of(store: Store, now: float) -> list[AlertRecord]:
    """Return the messages issued by `now`, oldest first, each with its approval at that time."""
    return approval.rewind_approvals(_select_records(store, "issued_at <= ?", now), now)


def list_current_records(store: Store, now: float) -> list[AlertRecord]:
    """Return, as of `now`, the effective message of each episode that is open or waits for a decision."""
    # An episode that was open at `now` either still is, or has a message that expires later.
    candidates = "SELECT episode FROM alerts WHERE standing = 1 OR expires_at > ?1"
    records = _select_records(store, f"issued_at <= ?1 AND approval != 'muted' AND episode IN ({candidates})", now)
    return approval.select_current_records(approval.rewind_approvals(records, now), now)


def list_published_records(store: Store, unexpired_at: float = 0) -> list[AlertRecord]:
    """Return the approved messages that expire after the Unix time `unexpired_at`, oldest first."""
    return _select_records(store, "approval = 'approved' AND expires_at > ?", unexpired_at)


def list_last_published_records(store: Store, now: float) -> list[AlertRecord]:
    """Return each episode's last message that was approved by `now`, unless it has expired, oldest first."""
    condition = """expires_at > ?1 AND number IN (SELECT max(number) FROM alerts WHERE approval = 'approved'
                                                  AND coalesce(decided_at, issued_at) <= ?1 GROUP BY episode)"""
    return _select_records(store, condition, now)


def list_pending_records(store: Store, now: float) -> list[AlertRecord]:
    return _select_records(store, "approval = 'pending' AND issued_at <= ?1 AND expires_at > ?1", now)


def list_newest_records(store: Store, limit: int, offset: int) -> list[AlertRecord]:
    """Return one page of all messages, newest first."""
    condition = "number IN (SELECT number FROM alerts ORDER BY number DESC LIMIT ? OFFSET ?)"
    return _select_records(store, condition, limit, offset)[::-1]


def list_annotation_ids(store: Store) -> list[str]:
    """Return the ids of the messages that have an annotation in InfluxDB, oldest first."""
    rows = store.db.execute("SELECT id FROM alerts WHERE approval != 'muted' ORDER BY number")
    return [message_id for (message_id,) in rows]


def _select_records(store: Store, condition: str, *parameters: object) -> list[AlertRecord]:
    rows = store.db.execute(f"SELECT {RECORD_COLUMNS} FROM alerts WHERE {condition} ORDER BY number", parameters)
    return [AlertRecord(decode_msgpack(blob, AlertMessage), *columns) for blob, *columns in rows]
