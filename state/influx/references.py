"""Queueing outbox entries for InfluxDB. Nothing is queued unless it is configured. `now` is a Unix time."""

import json
from datetime import date

from ...models.hours import iso
from ...models.verification.scorecard import Verification
from .. import alerts, locations, metadata, outbox, progress
from ..outbox import INFLUX_CHANNEL
from ..store import Store
from .settings import InfluxSettings

MAX_HOURS_PER_ENTRY = 30 * 24
"""The maximum period of readings in one entry, which bounds the memory needed to send it."""
NO_CHECKPOINT = 0
"""The value of `metadata.INFLUX_CHECKPOINT` after a full export is queued."""
LOSS_WARNING_SECONDS = 24 * 3600


def set_export_target(store: Store, settings: InfluxSettings | None, now: float) -> None:
    """Export to the database of `settings`. If it differs from the previous target, queue a full export."""
    if _format_target(settings) != metadata.INFLUX_TARGET.get(store):
        queue_full_export(store, settings, now)


def invalidate_export_target(store: Store) -> None:
    """Make the next `set_export_target` queue a full export."""
    if metadata.INFLUX_TARGET.get(store):
        metadata.INFLUX_TARGET.set(store, "unknown")


def list_history_warnings(store: Store, now: float) -> list[str]:
    """Return sentences for the health check: a loss of history in the last day, or that one cannot be detected."""
    if not metadata.INFLUX_TARGET.get(store):
        return []
    warnings = []
    lost_at = metadata.INFLUX_LOST_AT.get(store)
    if lost_at is not None and now - lost_at < LOSS_WARNING_SECONDS:
        progress_text = "is being sent" if outbox.list_pending_entries(store, INFLUX_CHANNEL) else "was sent"
        warnings.append(
            f"InfluxDB's database had lost its history at {iso(int(lost_at // 3600))}. "
            f"All that the store holds {progress_text} again."
        )
    if not metadata.INFLUX_IS_READABLE.get(store):
        warnings.append("InfluxDB's credentials cannot read, so an emptied database goes unnoticed. Grant read access.")
    return warnings


def queue_full_export(store: Store, settings: InfluxSettings | None, now: float) -> None:
    """Set the export target, and replace its queue with entries for everything in the store."""
    with store.transaction():
        metadata.INFLUX_TARGET.set(store, _format_target(settings))
        metadata.INFLUX_CHECKPOINT.set(store, NO_CHECKPOINT)
        store.db.execute("DELETE FROM outbox WHERE channel = ?", (INFLUX_CHANNEL,))
        if settings is None:
            return
        for key in store.db.execute("SELECT region, hour FROM forecasts ORDER BY hour, region").fetchall():
            _queue_entry(store, "issue", key, now)
        for key in store.db.execute("SELECT DISTINCT region, issued FROM scores").fetchall():
            _queue_entry(store, "scores", key, now)
        for message_id in alerts.list_annotation_ids(store):
            outbox.enqueue_entry(store, INFLUX_CHANNEL, "alert", message_id, now)
        for day, expires_at in dict(store.db.execute("SELECT day, expires_at FROM bulletins ORDER BY version")).items():
            queue_bulletin(store, date.fromisoformat(day), expires_at, now)
        measured_series = (series for series in locations.list_series(store) if not series.is_forecast)
        first_hour = min((series.first_hour for series in measured_series), default=0)
        for last_issue_hour, region, _ in progress.list_region_progress(store):
            queue_readings(store, region.name, first_hour or last_issue_hour, last_issue_hour, now)


def queue_issue(store: Store, region_name: str, issue_hour: int, now: float) -> None:
    _queue_entry(store, "issue", (region_name, issue_hour), now)


def queue_bulletin(store: Store, day: date, expires_at: float, now: float) -> None:
    """Queue the newest version of the bulletin of `day`, which expires at the Unix time `expires_at`."""
    _queue_entry(store, "published", (day.isoformat(), int(expires_at // 3600)), now)


def queue_scores(store: Store, region_name: str, verification: Verification, now: float) -> None:
    for issue_hour in sorted({score.key.issue_hour for score in verification.scores}):
        _queue_entry(store, "scores", (region_name, issue_hour), now)


def queue_readings(store: Store, region_name: str, start_hour: int, stop_hour: int, now: float) -> None:
    """Queue the readings of `[start_hour, stop_hour)`, newest first, in entries of at most `MAX_HOURS_PER_ENTRY`."""
    for entry_stop_hour in range(stop_hour, start_hour, -MAX_HOURS_PER_ENTRY):
        entry_start_hour = max(entry_stop_hour - MAX_HOURS_PER_ENTRY, start_hour)
        _queue_entry(store, "readings", (region_name, entry_start_hour, entry_stop_hour), now)


def _format_target(settings: InfluxSettings | None) -> str | None:
    return f"{settings.url} {settings.database}" if settings else None


def _queue_entry(store: Store, kind: str, key: tuple[str | int, ...], now: float) -> None:
    if metadata.INFLUX_TARGET.get(store):
        outbox.enqueue_entry(store, INFLUX_CHANNEL, kind, json.dumps(key), now)
