"""The alerts that are open at a given time, for the operator or for the public, and the days that they cover."""

from datetime import datetime

from ...models.alerts.records import AlertRecord, AlertRow
from ...models.hours import get_day_start_hour, to_hour
from ...state import alerts
from ...state.store import Store


def list_open_alerts(store: Store, now: datetime) -> list[AlertRecord]:
    """Return the current records, and each public warning that an unapproved message would end, shorten or lower."""
    records = alerts.list_current_records(store, now.timestamp())
    public_warnings = [
        record
        for record in list_public_warnings(store, now)
        if not any(_includes_warning(current, record) for current in records)
    ]
    return sorted([*records, *public_warnings], key=lambda record: record.sequence_number)


def list_public_warnings(store: Store, now: datetime) -> list[AlertRecord]:
    """Return the warnings that the public has at `now`: approved, unexpired, and not ended by an approved message."""
    return [record for record in alerts.list_last_published_records(store, now.timestamp()) if record.message.is_open]


def is_warning(record: AlertRecord) -> bool:
    """Return whether the message keeps its episode open and was not rejected."""
    return record.message.is_open and record.approval != "rejected"


def _includes_warning(record: AlertRecord, published: AlertRecord) -> bool:
    """Return whether `record` warns of at least the days and the threshold of `published`, in the same episode."""
    message = record.message
    return (
        is_warning(record)
        and message.episode_id == published.message.episode_id
        and message.start_hour <= published.message.start_hour
        and message.stop_hour >= published.message.stop_hour
        and message.threshold.severity_rank >= published.message.threshold.severity_rank
    )


def covers_day(record: AlertRecord, hour: int, now: datetime) -> bool:
    """Return whether an open alert applies to the legal day that contains `hour`.

    An alert that is still open after its period applies to every day up to that of `now`.
    """
    message = record.message
    first_hour = get_day_start_hour(hour, message.day_offset)
    stop_hour = max(message.stop_hour, to_hour(now) + 1)
    return message.start_hour < first_hour + 24 and first_hour < stop_hour


def tabulate_alerts(store: Store, now: datetime, *, include_closed: bool = False) -> list[AlertRow]:
    """Return the open alerts at `now`, or with `include_closed` every message issued by then, oldest first."""
    timestamp = now.timestamp()
    records = alerts.list_records_as_of(store, timestamp) if include_closed else list_open_alerts(store, now)
    return [record.to_row(timestamp) for record in records]
