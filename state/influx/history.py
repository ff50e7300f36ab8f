"""Sending the whole history again: on request, or when InfluxDB lacks the checkpoint that the last export wrote.

`now` is a Unix time.
"""

import logging
from collections.abc import Callable
from contextlib import suppress

from ...models.errors import SmogcastError
from .. import metadata, outbox
from ..store import Store
from . import references
from .writer import AccessDeniedError, InfluxConnection, InfluxRejectedError, InfluxUnavailableError, drain_outbox

log = logging.getLogger(__name__)


def resend_history(
    store: Store, influx: InfluxConnection, now: float, report_progress: Callable[[str, int, int], None]
) -> int:
    """Send everything in the store to InfluxDB, and return the number of outbox entries.

    Raises:
        InfluxUnavailableError: The remaining entries stay queued.
        InfluxRejectedError: Some entries were rejected, and the others were sent.
    """
    references.queue_full_export(store, influx.settings, now)
    requeue_lost_history(store, influx, now)
    entry_count = len(outbox.list_pending_entries(store, outbox.INFLUX_CHANNEL))
    for sent_count, _ in enumerate(drain_outbox(store, influx, now, wait_for_lock=True), 1):
        report_progress("Sending", sent_count, entry_count)
    for backlog in outbox.list_backlogs(store):
        if backlog.channel == outbox.INFLUX_CHANNEL and backlog.rejected_count:
            raise InfluxRejectedError(
                f"{backlog.rejected_count} of {entry_count} entries were refused. {backlog.error}"
            )
    return entry_count


def requeue_lost_history(store: Store, influx: InfluxConnection, now: float) -> None:
    """Queue everything again if the database was dropped, emptied or rolled back, and write a new checkpoint.

    An outage raises nothing here, because the export that follows reports it.
    """
    references.set_export_target(store, influx.settings, now)
    if metadata.INFLUX_CHECKPOINT.get(store) is None:  # format 1 kept no checkpoint, so the history is unverified
        references.queue_full_export(store, influx.settings, now)
    is_readable = True
    try:
        if not _has_checkpoint(influx, metadata.INFLUX_CHECKPOINT.get_or(store, references.NO_CHECKPOINT)):
            _record_loss(store, influx, now)
    except AccessDeniedError:
        is_readable = False
    except SmogcastError:
        return

    checkpoint = int(now // 3600 * 3600)
    is_written = False
    with suppress(SmogcastError):
        influx.send_lines(f"service checkpoint=1 {checkpoint}\n".encode())
        is_written = True
    if influx.was_database_missing:  # the only evidence that credentials without read access get
        _record_loss(store, influx, now)
    if is_written:
        with store.transaction():
            metadata.INFLUX_CHECKPOINT.set(store, checkpoint)
            metadata.INFLUX_IS_READABLE.set(store, is_readable)


def _has_checkpoint(influx: InfluxConnection, checkpoint: int) -> bool:
    try:
        return bool(influx.run_query(f'SELECT "checkpoint" FROM "service" WHERE time = {checkpoint}s'))
    except InfluxUnavailableError as error:
        if "not found" in str(error):
            return False
        raise


def _record_loss(store: Store, influx: InfluxConnection, now: float) -> None:
    if metadata.INFLUX_CHECKPOINT.get(store) == references.NO_CHECKPOINT:  # everything is queued already
        return
    log.warning("InfluxDB's database %s has lost its history, which is sent again.", influx.settings.database)
    with store.transaction():
        references.queue_full_export(store, influx.settings, now)
        metadata.INFLUX_LOST_AT.set(store, now)
