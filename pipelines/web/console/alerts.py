"""The list of alerts, one message with its previews, and the forms that act on them."""

import json
from copy import replace

from starlette.responses import Response

from ....models.alerts.approval import find_effective_record
from ....models.alerts.records import AlertRecord
from ....models.alerts.rules import Threshold
from ....models.errors import ConflictError, InputError
from ....models.hours import to_date
from ....state import alerts, notices
from ...actions import alerts as actions
from ...alerts.channels import ChannelMessage, render_channel_message
from ...alerts.open_alerts import list_public_warnings
from ...alerts.overrides import MAX_NOTE_LENGTH, ManualOverride
from ...alerts.rendering import render_alert_text
from ...settings.alerts import ChannelSettings
from .context import PAGE_SIZE, Redirect, RequestContext

MAX_LISTED_ALERTS = 100
MAX_EPISODE_MESSAGES = 30
MAX_REASON_LENGTH = 500
PREVIEW_NOTE = "Check the preview. Nothing is published until you approve it."


def show_alerts(context: RequestContext) -> Response:
    history = alerts.list_newest_records(context.store, PAGE_SIZE + 1, context.page_offset)
    return context.render(
        "alerts",
        pending=_sort_by_severity(context.pending_alerts),
        published=_sort_by_severity(list_public_warnings(context.store, context.now)),
        max_count=MAX_LISTED_ALERTS,
        page=context.create_page(history),
    )


def _sort_by_severity(records: list[AlertRecord]) -> list[AlertRecord]:
    return sorted(records, key=lambda record: record.message.threshold.severity_rank, reverse=True)


def show_alert(context: RequestContext) -> Response:
    store = context.store
    timestamp = context.now.timestamp()
    record = alerts.get_record(store, context.request.path_params["id"])
    message = record.message
    history = alerts.list_episode_messages(store, message.episode_id)
    effective = find_effective_record(history, timestamp)
    channels = context.settings.alerts.channels
    return context.render(
        "alert",
        record=record,
        texts=render_alert_text(record, context.settings),
        channel_messages=[(channel, _preview_channel(context, record, channel)) for channel in channels],
        deliveries=notices.list_delivery_statuses(store, message.id),
        history=history[::-1][:MAX_EPISODE_MESSAGES],
        effective=effective,
        can_amend=effective.message.id == message.id and effective.is_open(timestamp),
        thresholds=[item for item in _list_thresholds(context) if item.pollutant == message.threshold.pollutant],
        max_note_length=MAX_NOTE_LENGTH,
    )


def _preview_channel(context: RequestContext, record: AlertRecord, channel: ChannelSettings) -> ChannelMessage:
    """Return what `channel` receives. A public one receives the message only once it is approved."""
    if channel.public and record.approval != "approved":
        record = replace(record, approval="approved", decided_at=context.now.timestamp())
    message = render_channel_message(context.store, record, channel, context.settings)
    if channel.type == "webhook":
        return message._replace(body=json.dumps(json.loads(message.body), indent=1, ensure_ascii=False))
    return message


def change_alert(context: RequestContext) -> Redirect:
    record = alerts.get_record(context.store, context.request.path_params["id"])
    action = context.get_text("action")
    if action in ("approve", "reject"):
        return _decide_alert(context, record, is_approved=action == "approve")
    newest = alerts.list_episode_messages(context.store, record.message.episode_id)[-1]
    if newest.short_id != context.get_text("newest"):
        raise ConflictError(
            f"This alert has a newer message, {newest.short_id}, so yours was not saved. Read it first."
        )
    if action == "cancel":
        override = ManualOverride(context.get_text("note:cancel"), context.user_name)
        result = actions.cancel_alert(context.action, record.message.id, override)
    elif action == "amend":
        result = actions.amend_alert(context.action, record.message.id, _parse_amendment(context, record))
    else:
        raise InputError("Choose one of approve, reject, amend and cancel.")
    needs_approval = result.record.approval == "pending"
    return Redirect(_get_path(result.record), PREVIEW_NOTE if needs_approval else "Done. The public was never warned.")


def _decide_alert(context: RequestContext, record: AlertRecord, *, is_approved: bool) -> Redirect:
    decide = actions.approve_alert if is_approved else actions.reject_alert
    reason = context.get_text("reason")
    if len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Shorten the reason to {MAX_REASON_LENGTH} characters.")
    result = decide(context.action, record.message.id, context.user_name, reason)
    message = f"{record.short_id} is {'published' if is_approved else 'rejected'}."
    if result.bulletin:
        message += f" The bulletin was corrected to agree with it, as version {result.bulletin.version}."
    return Redirect(_get_path(record), message)


def _parse_amendment(context: RequestContext, record: AlertRecord) -> ManualOverride:
    """Return the form's changes. Days that are unchanged are left out, so that the message keeps the model's values."""
    message = record.message
    days = (context.get_date("first_day"), context.get_date("last_day"))
    if days == (to_date(message.start_hour, message.day_offset), to_date(message.stop_hour - 1, message.day_offset)):
        days = (None, None)
    level = context.get_text("level") or None
    return ManualOverride(context.get_text("note"), context.user_name, level, *days, context.get_number("peak"))


def show_raise_form(context: RequestContext) -> Response:
    zones = sorted({zone for zone, _ in context.guidance.subjects})
    return context.render("raise", zones=zones, thresholds=_list_thresholds(context), max_note_length=MAX_NOTE_LENGTH)


def raise_alert(context: RequestContext) -> Redirect:
    threshold = next((item for item in _list_thresholds(context) if item.id == context.get_text("level")), None)
    if threshold is None:
        raise InputError("Choose a level.")
    days = (context.get_date("first_day"), context.get_date("last_day"))
    peak = context.get_number("peak")
    override = ManualOverride(context.get_text("note"), context.user_name, threshold.id, *days, peak)
    result = actions.raise_alert(context.action, context.form.get("zone"), threshold.pollutant, override)
    return Redirect(_get_path(result.record), PREVIEW_NOTE)


def _list_thresholds(context: RequestContext) -> list[Threshold]:
    """Return the short-term thresholds in force: those of the forecast pollutants first, and those that alert first."""
    rules = context.settings.alerts.build_policy().rules
    today = context.guidance.days[0]
    rules = [rule for rule in rules if rule.period != "year" and rule.is_in_force(today)]
    pollutants = list(dict.fromkeys([*context.settings.pollutants, *(rule.pollutant for rule in rules)]))
    rules.sort(
        key=lambda rule: (pollutants.index(rule.pollutant), not rule.sends_alerts, rule.threshold_record.severity_rank)
    )
    return [rule.threshold_record for rule in rules]


def _get_path(record: AlertRecord) -> str:
    return f"/console/alerts/{record.short_id}"
