"""Today's bulletin as it would be if it were signed now, with the alerts that signing would send."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from ...models.alerts.records import AlertRecord
from ...models.bulletins.consistency import (
    AlertChange,
    apply_warning,
    find_warned_days,
    is_outside_days,
    plan_alert_changes,
)
from ...models.bulletins.entries import apply_override, create_guidance_entry
from ...models.bulletins.records import Bulletin, BulletinEntry, EntryKey, Passage, ZoneGuidance
from ...models.hours import to_day_start_hour
from ...models.summary import ForecastSummary
from ...state import alerts, bulletins, drafts
from ...state.codec import encode_msgpack
from ...state.store import Store
from ..alerts.open_alerts import list_public_warnings
from ..health.checks import TICK_MINUTE
from ..settings import Settings
from .discussion import generate_discussion, generate_reason
from .guidance import Guidance

EXPIRY_GRACE_SECONDS = 3600
"""How long a bulletin stays current after its successor is due."""

type RecordsBySubject = Mapping[tuple[str, str], Sequence[AlertRecord]]


class GuidanceChange(NamedTuple):
    """A zone, pollutant and day whose guidance has crossed a threshold."""

    before: ZoneGuidance
    after: ZoneGuidance


@dataclass(frozen=True)
class BulletinDraft:
    """The next version of today's bulletin.

    Attributes:
        bulletin: Its `signed_by` is still empty.
        items: The stored edits, with their revisions.
        generated_texts: The generated discussion, by language.
        undecided_alerts: The pending messages about other days, which signing leaves pending.
        previous: Today's last published version.
    """

    bulletin: Bulletin
    items: drafts.Draft
    generated_texts: dict[str, str]
    alert_changes: list[AlertChange]
    undecided_alerts: list[AlertRecord]
    previous: Bulletin | None

    @cached_property
    def entries_by_key(self) -> dict[EntryKey, BulletinEntry]:
        return {entry.guidance.key: entry for entry in self.bulletin.entries}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that signing would publish, by which a signature refers to what was previewed."""
        changes = [(change.action, change.message) for change in self.alert_changes]
        return sha256(encode_msgpack((self.bulletin.id, _get_content(self.bulletin), changes))).hexdigest()[:16]

    @property
    def is_published(self) -> bool:
        """Whether a forecaster has signed this content already."""
        if self.previous is None or self.previous.is_automatic or self.alert_changes:
            return False
        return _get_content(self.previous) == _get_content(self.bulletin)

    def create_signed(self, signer: str) -> Bulletin:
        return replace(self.bulletin, signed_by=signer)

    @property
    def outdated_languages(self) -> list[str]:
        """The languages whose discussion was written before the forecast last changed."""
        return [
            language
            for language, generated_text in self.generated_texts.items()
            if (saved := self.items.get_discussion(language).content) and saved.generated_text != generated_text
        ]


def _get_content(bulletin: Bulletin) -> object:
    entries = [(entry.guidance.key, entry.level, entry.threshold, entry.value) for entry in bulletin.entries]
    return sorted(entries, key=lambda entry: entry[0]), bulletin.discussions, bulletin.index_scale


def get_deadline(day: date, settings: Settings) -> float:
    """Return the Unix time at which the bulletin of `day` is late. It is never before the bulletin hour's issue."""
    hour = to_day_start_hour(day, settings.day_offset) + settings.bulletin_hour
    return hour * 3600 + max(settings.bulletin.deadline_hours * 3600, (TICK_MINUTE + 5) * 60)


def group_by_subject(records: Iterable[AlertRecord], is_exercise: bool) -> RecordsBySubject:
    """Group the exercises, or else the real alerts, among `records` by zone and pollutant."""
    groups = defaultdict(list)
    for record in records:
        if bool(record.exercise) == is_exercise:
            groups[record.message.zone, record.message.threshold.pollutant].append(record)
    return groups


def build_draft(store: Store, settings: Settings, guidance: Guidance, now: datetime) -> BulletinDraft:
    """Combine the guidance, the warnings in force and the forecasters' edits. A later one takes precedence."""
    today = guidance.days[0]
    rules = settings.alerts.build_policy().rules
    items = drafts.Draft(store, today)
    published = group_by_subject(list_public_warnings(store, now), settings.alerts.exercise)
    pending = group_by_subject(alerts.list_pending_records(store, now.timestamp()), settings.alerts.exercise)

    entries = []
    alert_changes = []
    outside_records = []
    for subject in guidance.subjects:
        subject_published = published.get(subject, ())
        subject_pending = pending.get(subject, ())
        outside = [record for record in subject_pending if is_outside_days(record.message, guidance.days)]
        outside_records += outside
        inside = [record for record in subject_pending if record not in outside]
        standing = _select_standing_records(subject_published, inside)
        warned_days = find_warned_days([record.message for record in standing], today)
        subject_entries = []
        for day in guidance.days:
            zone_guidance = guidance.zones[*subject, day]
            _, author, override = items.get_override(zone_guidance.key)
            if override:
                subject_entries.append(apply_override(zone_guidance, override, author, rules))
            else:
                subject_entries.append(apply_warning(create_guidance_entry(zone_guidance), warned_days.get(day), rules))
        entries += subject_entries
        alert_changes += plan_alert_changes(
            subject_entries, subject_published, subject_pending, rules, settings.day_offset
        )

    generated_texts = generate_texts(entries, settings, guidance.outlook.summaries)
    own_texts = {
        language: saved.text for language in generated_texts if (saved := items.get_discussion(language).content)
    }
    bulletin = create_bulletin(store, settings, today, entries, combine_discussions(generated_texts, own_texts), now)
    previous = bulletins.load_bulletin(store, f"{today}-v{bulletin.version - 1}") if bulletin.version > 1 else None
    # A new message replaces the pending one of its episode.
    changed_episodes = {change.message.episode_id for change in alert_changes}
    undecided_alerts = [record for record in outside_records if record.message.episode_id not in changed_episodes]
    return BulletinDraft(bulletin, items, generated_texts, alert_changes, undecided_alerts, previous)


def _select_standing_records(published: Sequence[AlertRecord], pending: Sequence[AlertRecord]) -> list[AlertRecord]:
    """Return the newest message of each episode that the public knows of, or that a forecaster has worked on."""
    records = {record.message.episode_id: record for record in published}
    for record in pending:
        if record.message.author or record.message.episode_id in records:
            records[record.message.episode_id] = record
    return list(records.values())


def list_resulting_warnings(draft: BulletinDraft, warnings: Sequence[AlertRecord]) -> list[AlertRecord]:
    """Return what the public `warnings` would be after signing. The records of new messages are not stored."""
    bulletin = draft.bulletin
    changes = [change for change in draft.alert_changes if change.action != "reject"]
    changed_episodes = {change.message.episode_id for change in changes}
    new_warnings = [
        AlertRecord(
            change.message, 0, None, 0, bulletin.is_exercise, bulletin.signed_at, bulletin.expires_at, "approved"
        )
        for change in changes
        if change.message.is_open
    ]
    unchanged = [record for record in warnings if record.message.episode_id not in changed_episodes]
    return [
        record
        for record in (*unchanged, *new_warnings)
        if record.exercise == bulletin.is_exercise and record.message.stop_hour * 3600 > bulletin.signed_at
    ]


def generate_texts(
    entries: Sequence[BulletinEntry], settings: Settings, summaries: Sequence[ForecastSummary] = ()
) -> dict[str, str]:
    """Return the discussion by language. With the `summaries` behind `entries`, it starts with the reason."""
    return {
        language: f"{generate_reason(entries, summaries, language)}\n\n{generate_discussion(entries, language)}".strip()
        for language in settings.alerts.languages
    }


def combine_discussions(
    generated_texts: Mapping[str, str], own_texts: Mapping[str, str]
) -> dict[str, tuple[Passage, ...]]:
    """Return each language's passages: its own text, or else the generated one and then the first own text."""
    own_passages = {language: Passage(language, text, is_generated=False) for language, text in own_texts.items()}
    untranslated = list(own_passages.values())[:1]
    return {
        language: (own_passages[language],)
        if language in own_passages
        else (Passage(language, text, is_generated=True), *untranslated)
        for language, text in generated_texts.items()
    }


def create_bulletin(
    store: Store,
    settings: Settings,
    day: date,
    entries: Sequence[BulletinEntry],
    discussions: dict[str, tuple[Passage, ...]],
    now: datetime,
) -> Bulletin:
    """Return the next version for `day`, unsigned."""
    return Bulletin(
        day=day,
        version=bulletins.get_last_version(store, day) + 1,
        signed_at=now.timestamp(),
        signed_by="",
        expires_at=get_deadline(day + timedelta(days=1), settings) + EXPIRY_GRACE_SECONDS,
        is_exercise=settings.alerts.exercise,
        index_scale=settings.index,
        entries=tuple(entries),
        discussions=discussions,
    )


def find_guidance_changes(baseline: Iterable[ZoneGuidance], guidance: Guidance) -> list[GuidanceChange]:
    """Return the items of `baseline` for which `guidance` now expects another threshold, or can no longer tell."""
    return [
        GuidanceChange(before, after)
        for before in baseline
        if (after := guidance.zones.get(before.key))
        if (before.level, before.threshold) != (after.level, after.threshold)
    ]


def load_baseline(store: Store, today: date, now: datetime) -> list[ZoneGuidance]:
    """Return the guidance that the forecasters last worked from: that of today's draft, or of the current bulletin."""
    if baseline := drafts.Draft(store, today).get_baseline().content:
        return baseline
    current = bulletins.load_current_bulletin(store, now.timestamp())
    return [entry.guidance for entry in current.entries] if current else []
