"""Publishing a version of the bulletin. Call each function inside a transaction."""

from collections.abc import Sequence
from copy import replace
from datetime import datetime, timedelta

import msgspec

from ...models.alerts.records import AlertRecord
from ...models.bulletins.consistency import WARNING_DAY_COUNT, align_entry, apply_warning, find_warned_days
from ...models.bulletins.entries import create_guidance_entry
from ...models.bulletins.records import Bulletin
from ...models.errors import ConflictError
from ...models.hours import to_date, to_hour
from ...state import audit, bulletins, drafts, notices
from ...state.influx import references
from ...state.store import Store
from ..alerts.open_alerts import list_public_warnings
from ..settings import Settings
from ..text import sanitise_line
from ..translation import load_translator
from .draft import combine_discussions, create_bulletin, generate_texts, group_by_subject
from .guidance import Guidance, load_guidance
from .release import create_public_bulletin

AUTOMATIC_USER = "(automatic)"


def publish_bulletin(store: Store, settings: Settings, bulletin: Bulletin, now: datetime, detail: str = "") -> Bulletin:
    """Store `bulletin` with the warnings in force, and queue it for the channels. `detail` goes to the audit log.

    Raises:
        ConflictError: `bulletin` is an exercise, and would replace real bulletins.
    """
    if bulletin.is_exercise and bulletins.has_real_bulletin(store):
        raise ConflictError("This store has real bulletins, so it cannot publish an exercise. Use another store.")
    warnings = [
        record
        for record in list_public_warnings(store, now)
        if record.exercise == bulletin.is_exercise and record.message.stop_hour > to_hour(now)
    ]
    bulletin = replace(bulletin, warning_ids=tuple(record.message.id for record in warnings))
    bulletins.save_bulletin(store, bulletin)
    references.queue_bulletin(store, bulletin.day, bulletin.expires_at, now.timestamp())
    queues = [channel.queue_name for channel in settings.alerts.channels if channel.type != "cap"]
    notices.queue_notice(store, create_notice(bulletin, settings), queues, now.timestamp())
    audit.record_action(store, now, bulletin.signed_by or AUTOMATIC_USER, "bulletin.sign", bulletin.id, detail)
    return bulletin


def get_notice_id(bulletin_id: str) -> str:
    return f"bulletin-{bulletin_id}"


def create_notice(bulletin: Bulletin, settings: Settings) -> notices.Notice:
    """Return the bulletin as the channels receive it, in every language."""
    public = create_public_bulletin(bulletin, bulletin.day)
    paragraphs = []
    for language, passages in public.discussion.items():
        translator = load_translator(language)
        _ = translator.translate
        title = _("Air quality bulletin, {date}", date=translator.format_day(bulletin.day))
        if bulletin.version > 1:
            title += f" ({_('update {number}', number=bulletin.version - 1)})"
        if bulletin.is_exercise:
            title = _("EXERCISE: {text}", text=title)
        paragraphs += [title, *(passage.text for passage in passages if passage.language == language)]
        if bulletin.is_automatic:
            paragraphs.append(_("Automatic forecast. No forecaster has reviewed it."))
    title, *paragraphs = paragraphs
    body = "\n\n".join(filter(None, [*paragraphs, sanitise_line(settings.public.agency)]))
    details = msgspec.json.encode({"bulletin": public}).decode()
    return notices.Notice(get_notice_id(bulletin.id), "bulletin", title, body, details)


def publish_guidance(store: Store, settings: Settings, guidance: Guidance, now: datetime) -> Bulletin:
    """Publish `guidance` as an automatic bulletin. It uses no draft and sends no alert."""
    today = guidance.days[0]
    rules = settings.alerts.build_policy().rules
    published = group_by_subject(list_public_warnings(store, now), settings.alerts.exercise)
    entries = []
    for subject in guidance.subjects:
        warned_days = find_warned_days([record.message for record in published.get(subject, ())], today)
        for day in guidance.days:
            entry = create_guidance_entry(guidance.zones[*subject, day])
            entries.append(apply_warning(entry, warned_days.get(day), rules))
    discussions = combine_discussions(generate_texts(entries, settings, guidance.outlook.summaries), {})
    return publish_bulletin(store, settings, create_bulletin(store, settings, today, entries, discussions, now), now)


def align_bulletin(
    store: Store, settings: Settings, approved: AlertRecord, previous_warnings: Sequence[AlertRecord], now: datetime
) -> Bulletin | None:
    """Publish a new version of the current bulletin if the newly `approved` message contradicts it.

    The version is signed by the approver. Its discussion is generated, because the old one describes other levels.

    Args:
        previous_warnings: The public warnings before the approval.
    """
    current = bulletins.load_current_bulletin(store, now.timestamp())
    if current is None or current.is_exercise != bool(approved.exercise):
        return None
    subject = (approved.message.zone, approved.message.threshold.pollutant)
    today = to_date(to_hour(now), settings.day_offset)
    warned_before, warned_now = (
        find_warned_days([record.message for record in group.get(subject, ())], today)
        for group in (
            group_by_subject(previous_warnings, current.is_exercise),
            group_by_subject(list_public_warnings(store, now), current.is_exercise),
        )
    )
    days = {*warned_before, *warned_now, *(today + timedelta(days=index) for index in range(WARNING_DAY_COUNT))}
    guidance = load_guidance(store, settings, now)
    rules = settings.alerts.build_policy().rules
    entries = list(current.entries)
    has_new_level = False
    for index, entry in enumerate(current.entries):
        key = entry.guidance.key
        if key[:2] == subject and entry.guidance.day in days:
            aligned = align_entry(entry, guidance.zones.get(key, entry.guidance), warned_now.get(key[2]), rules)
            if (aligned.level, aligned.threshold, aligned.value) != (entry.level, entry.threshold, entry.value):
                entries[index] = aligned
                has_new_level |= aligned.threshold != entry.threshold
                drafts.save_item(store, current.day, drafts.get_override_key(key), None, approved.decided_by)
    if tuple(entries) == current.entries:
        return None

    discussions = combine_discussions(generate_texts(entries, settings), {}) if has_new_level else current.discussions
    bulletin = replace(
        create_bulletin(store, settings, current.day, entries, discussions, now),
        signed_by="" if current.is_automatic else approved.decided_by,
        is_exercise=current.is_exercise,
    )
    return publish_bulletin(store, settings, bulletin, now, f"follows alert {approved.short_id}")
