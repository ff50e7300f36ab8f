"""Actions on alerts. Each one records a decision or a manual message, and then delivers what is due."""

from dataclasses import dataclass

from ...models.alerts.records import AlertRecord
from ...models.bulletins.records import Bulletin
from ...models.errors import ConflictError
from ...state import alerts, audit
from ..alerts import overrides
from ..alerts.open_alerts import list_public_warnings
from ..alerts.overrides import ManualOverride
from ..bulletins.publication import align_bulletin
from ..local_time import resolve_timezone
from ..options import format_option
from ..text import sanitise_line
from .context import ActionContext, distribute_messages


@dataclass(frozen=True)
class ActionResult:
    """The message that was decided or created, and the error of each failed channel, which is retried later.

    Attributes:
        bulletin: The version that an approval published, so that the bulletin agrees with the alert.
    """

    record: AlertRecord
    delivery_errors: dict[str, str]
    bulletin: Bulletin | None = None


def approve_alert(context: ActionContext, alert_id: str, decided_by: str, reason: str = "") -> ActionResult:
    """Release a pending message to the public channels. `reason` is recorded and not published.

    Raises:
        NotFoundError: `alert_id` does not exist.
        ConflictError: The message is not pending, or it is an all-clear that contradicts another open alert.
    """
    return _decide_alert(context, alert_id, decided_by, reason, is_approved=True)


def reject_alert(context: ActionContext, alert_id: str, decided_by: str, reason: str = "") -> ActionResult:
    """Withhold a pending message from the public channels. Rejecting an amendment or a cancellation reverts it.

    Raises:
        NotFoundError: `alert_id` does not exist.
        ConflictError: The message is not pending.
    """
    return _decide_alert(context, alert_id, decided_by, reason, is_approved=False)


def raise_alert(context: ActionContext, zone: str | None, pollutant: str, override: ManualOverride) -> ActionResult:
    """Open a manual episode, whose message waits for approval. `zone` may be None if there is only one.

    Raises:
        InputError: `zone`, `pollutant`, or the level or days of `override` are invalid.
        NotFoundError: The store has no stations.
        ConflictError: An episode is already open for `zone` and `pollutant`.
    """
    with context.store.transaction():
        record = overrides.record_manual_alert(context.store, context.settings, zone, pollutant, override, context.now)
        _record_action(context, override.author, "alert.raise", record, override.note)
    return _report_and_deliver(context, record)


def amend_alert(context: ActionContext, alert_id: str, override: ManualOverride) -> ActionResult:
    """Add a note to an open episode, or change its level, days or peak.

    Raises:
        InputError: The level or days of `override` are invalid.
        NotFoundError: `alert_id` does not exist.
        ConflictError: The episode is not open.
    """
    _check_rehearsal_target(context, alert_id)
    with context.store.transaction():
        record = overrides.record_amendment(context.store, context.settings, alert_id, override, context.now)
        _record_action(context, override.author, "alert.amend", record, override.note)
    return _report_and_deliver(context, record)


def cancel_alert(context: ActionContext, alert_id: str, override: ManualOverride) -> ActionResult:
    """End an open episode without an all-clear.

    Raises:
        NotFoundError: `alert_id` does not exist.
        ConflictError: The episode is not open.
    """
    _check_rehearsal_target(context, alert_id)
    with context.store.transaction():
        record = overrides.record_cancellation(context.store, context.settings, alert_id, override, context.now)
        _record_action(context, override.author, "alert.cancel", record, override.note)
    return _report_and_deliver(context, record)


def _decide_alert(
    context: ActionContext, alert_id: str, decided_by: str, reason: str, *, is_approved: bool
) -> ActionResult:
    _check_rehearsal_target(context, alert_id)
    settings = context.settings
    routing = settings.alerts.build_routing(has_influx=settings.influx is not None)
    store = context.store
    now = context.now
    decided_by = sanitise_line(decided_by)
    reason = sanitise_line(reason)
    bulletin = None
    with store.transaction():
        previous_warnings = list_public_warnings(store, now)
        record = alerts.record_decision(store, alert_id, is_approved, decided_by, reason, routing, now.timestamp())
        _record_action(context, decided_by, "alert.approve" if is_approved else "alert.reject", record, reason)
        if is_approved:
            bulletin = align_bulletin(store, resolve_timezone(store, settings), record, previous_warnings, now)
    return _report_and_deliver(context, record, bulletin)


def _record_action(context: ActionContext, user: str, action: str, record: AlertRecord, note: str) -> None:
    detail = f"{record.message.zone}, {record.message.threshold.label}. {sanitise_line(note)}".strip()
    audit.record_action(context.store, context.now, user, action, record.short_id, detail)


def _check_rehearsal_target(context: ActionContext, alert_id: str) -> None:
    """Raise `ConflictError` if a rehearsal would change a real alert."""
    if not context.is_rehearsal:
        return
    episode_id = alerts.get_record(context.store, alert_id).message.episode_id
    if not alerts.is_exercise_episode(context.store, episode_id):
        option = format_option("now")
        raise ConflictError(f"{alert_id} is a real alert, so {option} cannot change it. Omit {option}.")


def _report_and_deliver(context: ActionContext, record: AlertRecord, bulletin: Bulletin | None = None) -> ActionResult:
    if context.on_recorded:
        context.on_recorded(record)
    return ActionResult(record, distribute_messages(context), bulletin)
