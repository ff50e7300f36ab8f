"""The service's periodic work on bulletins: automatic publication, and notices to the forecasters."""

import logging
from datetime import datetime, timedelta

from ...models.hours import to_date, to_hour
from ...state import bulletins, metadata, notices, progress
from ...state.store import Store
from ..settings import Settings
from .draft import find_guidance_changes, get_deadline, load_baseline
from .guidance import load_guidance
from .publication import publish_guidance
from .wording import describe_guidance_change

ACTIVE_USE_PERIOD = timedelta(days=7)
"""Reminders are sent only if a bulletin was signed within this period, since not every installation publishes one."""

log = logging.getLogger(__name__)


def run_bulletin_schedule(store: Store, settings: Settings, now: datetime) -> None:
    """Do what is due at `now`. Each step is idempotent."""
    _handle_deadline(store, settings, now)
    _report_guidance_changes(store, settings, now)


def _handle_deadline(store: Store, settings: Settings, now: datetime) -> None:
    today = to_date(to_hour(now), settings.day_offset)
    if now.timestamp() < get_deadline(today, settings) or bulletins.get_last_version(store, today):
        return
    outcome = "The public site will soon show no current bulletin."
    if settings.bulletin.automatic:
        guidance = load_guidance(store, settings, now)
        if not guidance.is_stale:
            with store.transaction():
                if not bulletins.get_last_version(store, today):
                    publish_guidance(store, settings, guidance, now)
            outcome = "The guidance was published automatically. Signing replaces it."

    since = (now - ACTIVE_USE_PERIOD).timestamp()
    if bulletins.has_signed_since(store, since):
        title = f"The bulletin for {today} is late"
        body = f"Nobody has signed it. {outcome}"
        _notify_forecasters(store, settings, notices.Notice(f"late-{today}", "bulletin_late", title, body), now)


def _report_guidance_changes(store: Store, settings: Settings, now: datetime) -> None:
    """After each tick, report the thresholds that the guidance has crossed, each once for each version."""
    header = bulletins.find_current_header(store, now.timestamp())
    if header is None:
        return
    issue_hour = min((entry.last_issue_hour for entry in progress.list_region_progress(store)), default=0)
    reported = metadata.REPORTED_GUIDANCE_CHANGES.get(store)
    if reported["issue_hour"] == issue_hour:
        return
    reported_keys = reported["keys"] if reported["bulletin"] == header.id else []
    guidance = load_guidance(store, settings, now)
    lines = []
    for change in find_guidance_changes(load_baseline(store, guidance.days[0], now), guidance):
        after = change.after
        key = f"{after.zone} {after.pollutant} {after.day} {after.threshold.id if after.threshold else after.level}"
        if key not in reported_keys:
            reported_keys.append(key)
            lines.append(describe_guidance_change(change))
    with store.transaction():
        if lines:
            title = f"New guidance has crossed a threshold since the bulletin {header.id}"
            notice = notices.Notice(f"guidance-{header.id}-{issue_hour}", "guidance_changed", title, "\n".join(lines))
            _notify_forecasters(store, settings, notice, now)
        metadata.REPORTED_GUIDANCE_CHANGES.set(
            store, {"bulletin": header.id, "issue_hour": issue_hour, "keys": reported_keys}
        )


def _notify_forecasters(store: Store, settings: Settings, notice: notices.Notice, now: datetime) -> None:
    channels = [channel for channel in settings.alerts.channels if not channel.public and channel.type != "cap"]
    if notices.queue_notice(store, notice, [channel.queue_name for channel in channels], now.timestamp()):
        log.warning("%s.", notice.title)
