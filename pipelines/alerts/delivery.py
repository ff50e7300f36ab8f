"""Delivering the outbox's messages: channels concurrently, each channel in order, and each message at least once."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from queue import Empty, SimpleQueue
from threading import Thread
from typing import NamedTuple

from ...models.alerts.messages import AlertMessage
from ...models.alerts.records import AlertRecord
from ...models.alerts.rules import Threshold
from ...models.errors import ConfigurationError, NotFoundError, SmogcastError
from ...models.hours import to_hour
from ...state import alerts, notices, outbox
from ...state.store import Store
from ..settings import Settings
from ..settings.alerts import QUEUE_PREFIX, ChannelSettings
from .channels import SendFunction, build_notice_sender, build_sender
from .rendering import check_templates

DELIVERY_TIMEOUT_SECONDS = 40.0
"""The time after which a channel that is still sending has failed. No message is started in its second half."""
ORPHAN_RETENTION_SECONDS = 24 * 3600.0
"""The time for which entries are kept for a channel that was removed from the settings."""
MAX_MESSAGES_PER_CHANNEL = 200
"""The limit for one call, so that a long backlog never delays a forecast."""

log = logging.getLogger(__name__)


class _Delivery(NamedTuple):
    entry: outbox.OutboxEntry
    send: SendFunction


class _SendResult(NamedTuple):
    """The outcome of the channel's send function at `position`. `error` is empty on success."""

    channel_name: str
    position: int
    error: str


def deliver_alerts(store: Store, settings: Settings, now: datetime) -> dict[str, str]:
    """Send what is due, and return the error of each channel that failed. Its messages stay queued."""
    timestamp = now.timestamp()
    for record in alerts.queue_reminders(store, settings.alerts.build_routing(has_influx=False), timestamp):
        log.warning("Alert %s is waiting for `smogcast alerts approve` or `reject`.", record.message.id)
    queues = {backlog.channel for backlog in outbox.list_backlogs(store) if backlog.channel.startswith(QUEUE_PREFIX)}
    if not queues:
        return {}

    from filelock import FileLock

    channels = settings.alerts.channels
    # Without the lock, a command that runs concurrently with the service would send the same messages again.
    with FileLock(f"{store.path}.alerts.lock") if store.path else nullcontext():
        for queue in queues - {channel.queue_name for channel in channels}:
            _drop_orphaned_entries(store, queue, timestamp)
        deliveries = {channel.name: _prepare_deliveries(store, channel, settings, timestamp) for channel in channels}
        senders = {name: [delivery.send for delivery in deliveries[name]] for name in deliveries}
        errors = {}
        for channel_name, position, error in _send_concurrently(senders):
            entry = deliveries[channel_name][position].entry
            if error:
                errors[channel_name] = error
                outbox.schedule_retry(store, entry, error, timestamp)
                log.warning("Alert channel %s failed and will be tried again: %s.", channel_name, error)
            else:
                notices.record_delivery(store, QUEUE_PREFIX + channel_name, entry, timestamp)
        return errors


def send_test_message(settings: Settings, now: datetime, channel_names: Sequence[str] = ()) -> dict[str, str]:
    """Send a message that is marked as a test, and is not recorded, to `channel_names` or else to every channel.

    Returns:
        Each channel's error, which is empty on success.

    Raises:
        ConfigurationError: No channel is configured, or a template is invalid.
        NotFoundError: One of `channel_names` is not configured.
    """
    channels = _select_channels(settings, channel_names)
    check_templates(settings)
    hour = to_hour(now)
    timestamp = now.timestamp()
    message_id = f"test-{now:%Y%m%d%H%M%S}"
    threshold = Threshold("test", "pm10", "information", 90.0, "day")
    message = AlertMessage(message_id, message_id, "test", False, "smogcast", threshold, hour, hour + 1)
    record = AlertRecord(
        message,
        sequence_number=0,
        region=None,
        issue_hour=hour,
        exercise=False,
        issued_at=timestamp,
        expires_at=timestamp + 3600,
        approval="internal",
    )
    with Store() as empty_store:
        senders = {channel.name: [build_sender(empty_store, record, channel, settings)] for channel in channels}
    errors = {result.channel_name: result.error for result in _send_concurrently(senders)}
    return {channel_name: errors[channel_name] for channel_name in senders}


def _select_channels(settings: Settings, channel_names: Sequence[str]) -> list[ChannelSettings]:
    channels = {channel.name: channel for channel in settings.alerts.channels}
    if not channels:
        raise ConfigurationError("There is no channel to test. Add an [[alerts.channels]] table to the settings.")
    if unknown_names := set(channel_names) - channels.keys():
        raise NotFoundError(f"There is no channel {min(unknown_names)}. Choose from {', '.join(channels)}.")
    return [channels[name] for name in channel_names or channels]


def _drop_orphaned_entries(store: Store, queue: str, now: float) -> None:
    entries = outbox.list_pending_entries(store, queue)
    expired_entries = [entry for entry in entries if entry.queued_at < now - ORPHAN_RETENTION_SECONDS]
    if expired_entries:
        log.warning("The channel %s is no longer in the settings: %d messages dropped.", queue, len(expired_entries))
        outbox.acknowledge_entries(store, expired_entries)


def _prepare_deliveries(store: Store, channel: ChannelSettings, settings: Settings, now: float) -> list[_Delivery]:
    """Render the channel's due entries in order, and delete the entries that it must not receive."""
    deliveries = []
    for entry in outbox.list_pending_entries(store, channel.queue_name)[:MAX_MESSAGES_PER_CHANNEL]:
        if entry.kind == notices.OUTBOX_KIND:
            notice = notices.load_notice(store, entry.reference)
            if channel.type == "cap" or (channel.public and notice.type != "bulletin"):
                outbox.acknowledge_entries(store, [entry])
            elif outbox.is_due(entry, now):
                deliveries.append(_Delivery(entry, build_notice_sender(notice, channel)))
            else:
                break
            continue
        message_id, _, reminder_number = entry.reference.partition(" ")
        record = alerts.get_record(store, message_id)
        is_reminder = bool(reminder_number)
        is_obsolete_reminder = is_reminder and not record.is_pending(now)
        is_unsupported = channel.type == "cap" and (is_reminder or record.message.action == "doubt")
        # The channel may have been made public after the entry was queued.
        lacks_approval = channel.public and record.approval != "approved"
        if is_obsolete_reminder or is_unsupported or lacks_approval:
            outbox.acknowledge_entries(store, [entry])
        elif outbox.is_due(entry, now):
            deliveries.append(_Delivery(entry, build_sender(store, record, channel, settings, reminder_number)))
        else:
            break
    return deliveries


def _send_concurrently(senders: dict[str, list[SendFunction]]) -> Iterator[_SendResult]:
    """Call each channel's send functions in order on its own thread. A channel stops at its first error."""
    results: SimpleQueue[tuple[_SendResult, bool]] = SimpleQueue()
    started_at = time.monotonic()
    deadline = started_at + DELIVERY_TIMEOUT_SECONDS
    last_start_time = started_at + DELIVERY_TIMEOUT_SECONDS / 2

    def send_in_order(channel_name: str) -> None:
        for position, send in enumerate(senders[channel_name]):
            error = _try_send(send)
            is_last = bool(error) or position + 1 == len(senders[channel_name]) or time.monotonic() > last_start_time
            results.put((_SendResult(channel_name, position, error), is_last))
            if is_last:
                return

    active_positions = {channel_name: 0 for channel_name in senders if senders[channel_name]}
    # Daemon threads, unlike a pool, let the process exit while a slow receiver is still responding.
    for channel_name in active_positions:
        Thread(target=send_in_order, args=(channel_name,), daemon=True).start()
    try:
        while active_positions:
            result, is_last = results.get(timeout=max(deadline - time.monotonic(), 0))
            if is_last:
                del active_positions[result.channel_name]
            else:
                active_positions[result.channel_name] = result.position + 1
            yield result
    except Empty:
        for channel_name, position in active_positions.items():
            yield _SendResult(channel_name, position, "the receiver did not answer in time")


def _try_send(send: SendFunction) -> str:
    """Call `send`, and return its error message, which is empty on success."""
    try:
        send()
    except SmogcastError as error:
        return str(error).rstrip(".")
    except Exception as error:  # its text might include a URL with a token
        return f"sending failed ({type(error).__name__})"
    return ""
