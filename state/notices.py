"""Notices (rendered bulletins and reminders for the channels), and the record of what each channel has received."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import field

from ..models.core.stored import StoredRecord
from . import outbox
from .codec import decode_msgpack, encode_msgpack
from .store import Store

OUTBOX_KIND = "notice"


class Notice(StoredRecord, frozen=True):
    """`title` and `body` go to chat and e-mail. A webhook also receives `details`, a JSON object, as further keys."""

    id: str = field(name="id")
    type: Literal["bulletin", "bulletin_late", "guidance_changed"] = field(name="type")
    title: str = field(name="title")
    body: str = field(name="body")
    details: str = field(name="details", default="{}")


class DeliveryStatus(NamedTuple):
    """One message on one outbox `channel`. `delivered_at` is a Unix time, or None while the message is queued."""

    channel: str
    delivered_at: float | None
    error: str


def queue_notice(store: Store, notice: Notice, queues: Iterable[str], now: float) -> bool:
    """Record and queue `notice` unless its id exists, and return whether it was new. `now` is a Unix time."""
    if has_notice(store, notice.id):
        return False
    with store.transaction():
        cursor = store.db.execute("INSERT OR IGNORE INTO notices VALUES (?, ?)", (notice.id, encode_msgpack(notice)))
        if not cursor.rowcount:
            return False
        for queue in queues:
            outbox.enqueue_entry(store, queue, OUTBOX_KIND, notice.id, now)
        return True


def has_notice(store: Store, notice_id: str) -> bool:
    return store.db.execute("SELECT 1 FROM notices WHERE id = ?", (notice_id,)).fetchone() is not None


def load_notice(store: Store, notice_id: str) -> Notice:
    (blob,) = store.db.execute("SELECT notice FROM notices WHERE id = ?", (notice_id,)).fetchone()
    return decode_msgpack(blob, Notice)


def record_delivery(store: Store, channel: str, entry: outbox.OutboxEntry, now: float) -> None:
    """Remove `entry` from the outbox, and record that `channel` received it at the Unix time `now`."""
    with store.transaction():
        store.db.execute("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?)", (entry.reference, channel, now))
        outbox.acknowledge_entries(store, [entry])


def list_delivery_statuses(store: Store, reference: str) -> list[DeliveryStatus]:
    """Return the status of the alert message or notice with the id `reference`, on each channel that it is for."""
    query = """SELECT channel, delivered_at, '' FROM deliveries WHERE reference = ?1
               UNION ALL SELECT channel, NULL, error FROM outbox WHERE reference = ?1 AND channel != ?2 ORDER BY 1"""
    return [DeliveryStatus(*row) for row in store.db.execute(query, (reference, outbox.INFLUX_CHANNEL))]
