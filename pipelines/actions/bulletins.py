"""Editing and signing today's bulletin. `context.settings` must have their time zone resolved."""

from datetime import date

from ...models.bulletins.consistency import AlertChange
from ...models.bulletins.entries import create_override
from ...models.bulletins.records import Bulletin, EntryKey, ZoneGuidance
from ...models.errors import ConflictError, InputError
from ...state import alerts, audit, drafts
from ..alerts import overrides
from ..bulletins.draft import build_draft
from ..bulletins.guidance import Guidance
from ..bulletins.publication import publish_bulletin
from ..bulletins.wording import describe_alert_change
from ..text import sanitise_line
from .context import ActionContext, distribute_messages

MAX_DISCUSSION_LENGTH = 5000


def set_forecast(
    context: ActionContext,
    guidance: Guidance,
    key: EntryKey,
    author: str,
    *,
    level: str | None,
    value: float | None,
    reason: str,
    revision: int | None = None,
) -> None:
    """Replace the guidance for `key` in the draft. See `create_override` for `level` and `value`.

    Raises:
        InputError: The forecast is invalid.
        NotFoundError: The bulletin does not cover `key`.
        ConflictError: Someone else has changed it since `revision`.
    """
    rules = context.settings.alerts.build_policy().rules
    override = create_override(guidance.get_zone_guidance(key), level, value, sanitise_line(reason), rules)
    level_name = override.threshold.id if override.threshold else "below thresholds"
    detail = f"{level_name}{'' if value is None else f', {value:g} µg/m³'}: {override.reason}"
    with context.store.transaction():
        if _save_item(context, guidance, drafts.get_override_key(key), override, author, revision):
            audit.record_action(context.store, context.now, author, "forecast.set", _format_key(key), detail)


def reset_forecast(
    context: ActionContext, guidance: Guidance, key: EntryKey, author: str, revision: int | None = None
) -> None:
    """Return to the guidance for `key`. Raises as `set_forecast` does."""
    guidance.get_zone_guidance(key)
    with context.store.transaction():
        if _save_item(context, guidance, drafts.get_override_key(key), None, author, revision):
            audit.record_action(context.store, context.now, author, "forecast.reset", _format_key(key))


def write_discussion(
    context: ActionContext, guidance: Guidance, language: str, text: str, author: str, revision: int | None = None
) -> None:
    """Set the discussion in `language`. An empty `text`, or the generated one, keeps following the forecast.

    Raises:
        InputError: `language` is not configured, or `text` is too long.
        ConflictError: Someone else has changed it since `revision`.
    """
    languages = context.settings.alerts.languages
    if language not in languages:
        raise InputError(f"The language {language!r} is not among `alerts.languages`: {', '.join(languages)}.")
    text = normalise_discussion(text)
    if len(text) > MAX_DISCUSSION_LENGTH:
        raise InputError(f"The discussion has {len(text):,} characters. Shorten it to {MAX_DISCUSSION_LENGTH:,}.")
    with context.store.transaction():
        generated_text = build_draft(context.store, context.settings, guidance, context.now).generated_texts[language]
        content = None if text in ("", generated_text) else drafts.DiscussionDraft(text, generated_text)
        if _save_item(context, guidance, drafts.get_discussion_key(language), content, author, revision):
            audit.record_action(context.store, context.now, author, "discussion.write", language, text)


def normalise_discussion(text: str) -> str:
    return "\n".join(sanitise_line(line).rstrip() for line in text.splitlines()).strip()


def start_draft(context: ActionContext, today: date, seen: list[ZoneGuidance], author: str) -> None:
    """Record the guidance that the first edit of `today` was based on. Later changes to it are reported."""
    if not drafts.Draft(context.store, today).get_baseline().revision:
        drafts.save_item(context.store, today, drafts.BASELINE_KEY, seen, author)


def acknowledge_guidance(context: ActionContext, today: date, seen: list[ZoneGuidance], author: str) -> None:
    """Record that `author` has `seen` this guidance, so that only further changes are reported."""
    with context.store.transaction():
        drafts.save_item(context.store, today, drafts.BASELINE_KEY, seen, author)
        audit.record_action(context.store, context.now, author, "guidance.acknowledge")


def sign_bulletin(context: ActionContext, guidance: Guidance, signer: str, fingerprint: str) -> Bulletin:
    """Publish the draft, together with its alert changes, in one transaction.

    Args:
        fingerprint: That of the draft which `signer` previewed.

    Raises:
        ConflictError: The draft has changed since the preview, has no content, or is published already.
    """
    store = context.store
    with store.transaction():
        draft = build_draft(store, context.settings, guidance, context.now)
        if draft.is_published and draft.previous:
            raise ConflictError(f"{draft.previous.signed_by} has signed this already, as {draft.previous.id}.")
        if draft.fingerprint != fingerprint:
            raise ConflictError(
                "The bulletin changed after your preview, through new guidance or someone's edit, so it was not "
                "signed. Check it again."
            )
        if all(entry.level == "unknown" for entry in draft.bulletin.entries):
            raise ConflictError("There is no current guidance to publish. Set your own forecast first.")
        for change in draft.alert_changes:
            _apply_alert_change(context, change, signer, draft.bulletin.id)
        bulletin = publish_bulletin(store, context.settings, draft.create_signed(signer), context.now)
        drafts.save_item(store, bulletin.day, drafts.BASELINE_KEY, list(guidance.zones.values()), signer)
    distribute_messages(context)
    return bulletin


def _apply_alert_change(context: ActionContext, change: AlertChange, signer: str, bulletin_id: str) -> None:
    store = context.store
    settings = context.settings
    record = change.record
    if change.action == "send":
        record = overrides.record_bulletin_message(store, settings, change.message, record, signer, context.now)
    assert record
    routing = settings.alerts.build_routing(has_influx=settings.influx is not None)
    is_approved = change.action != "reject"
    reason = f"Bulletin {bulletin_id}"
    alerts.record_decision(store, record.message.id, is_approved, signer, reason, routing, context.now.timestamp())
    action = "alert.approve" if is_approved else "alert.reject"
    detail = f"{reason}. {describe_alert_change(change)}"
    audit.record_action(store, context.now, signer, action, record.short_id, detail)


def _save_item(
    context: ActionContext, guidance: Guidance, key: str, content: object, author: str, revision: int | None
) -> bool:
    start_draft(context, guidance.days[0], list(guidance.zones.values()), author)
    return drafts.save_item(context.store, guidance.days[0], key, content, author, revision)


def _format_key(key: EntryKey) -> str:
    return " ".join(map(str, key))
