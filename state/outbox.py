"""The outbox: references that are committed with the data they identify, and deleted when acknowledged."""

from collections.abc import Iterable
from typing import NamedTuple

from .store import Store

INFLUX_CHANNEL = "influx"
INITIAL_BACKOFF_SECONDS = 30.0
"""The delay before the first retry. It doubles with each attempt."""
MAX_BACKOFF_SECONDS = 900.0


class OutboxEntry(NamedTuple):
    id: int
    kind: str
    reference: str
    queued_at: float
    due_at: float
    attempt_count: int


class ChannelBacklog(NamedTuple):
    """One channel's queue: its counts of pending and of rejected entries, the oldest one's Unix time, and an error."""

    channel: str
    pending_count: int
    rejected_count: int
    oldest_queued_at: float
    error: str


def enqueue_entry(store: Store, channel: str, kind: str, reference: str, now: float) -> None:
    """Add an entry at the Unix time `now`."""
    store.db.execute(
        "INSERT INTO outbox (channel, kind, reference, queued_at, due_at) VALUES (?, ?, ?, ?, ?)",
        (channel, kind, reference, now, now),
    )


def list_pending_entries(store: Store, channel: str) -> list[OutboxEntry]:
    """Return the channel's entries, oldest first. To keep their order, stop at the first that is not due or fails."""
    query = """SELECT id, kind, reference, queued_at, due_at, attempts FROM outbox
               WHERE channel = ? AND due_at NOT NULL ORDER BY id"""
    return [OutboxEntry(*row) for row in store.db.execute(query, (channel,))]


def is_due(entry: OutboxEntry, now: float) -> bool:
    """Return whether `entry` is due. A delay above `MAX_BACKOFF_SECONDS` means that the clock has jumped back."""
    delay_seconds = entry.due_at - now
    return delay_seconds <= 0 or delay_seconds > MAX_BACKOFF_SECONDS


def acknowledge_entries(store: Store, entries: Iterable[OutboxEntry]) -> None:
    with store.transaction():
        store.db.executemany("DELETE FROM outbox WHERE id = ?", [(entry.id,) for entry in entries])


def schedule_retry(store: Store, entry: OutboxEntry, error: str, now: float) -> None:
    """Postpone `entry` with exponential backoff. `error` is shown to users, so it must hold no secret."""
    backoff_seconds = min(INITIAL_BACKOFF_SECONDS * 2 ** min(entry.attempt_count, 10), MAX_BACKOFF_SECONDS)
    _record_failure(store, entry, error, now + backoff_seconds)


def reject_entry(store: Store, entry: OutboxEntry, error: str) -> None:
    """Mark `entry` as permanently rejected. It stays in the outbox, and does not block later entries."""
    _record_failure(store, entry, error, None)


def list_backlogs(store: Store) -> list[ChannelBacklog]:
    query = """SELECT channel, count(due_at), count(*) - count(due_at), min(queued_at), max(error)
               FROM outbox GROUP BY channel"""
    return [ChannelBacklog(*row) for row in store.db.execute(query)]


def _record_failure(store: Store, entry: OutboxEntry, error: str, due_at: float | None) -> None:
    query = "UPDATE outbox SET attempts = attempts + 1, error = ?, due_at = ? WHERE id = ?"
    store.db.execute(query, (error, due_at, entry.id))
