"""The draft of a day's bulletin. Each part has its own revision, so edits to different parts never conflict."""

import json
from datetime import date
from typing import NamedTuple

from msgspec import field

from ..models.bulletins.records import EntryKey, Override, ZoneGuidance
from ..models.core.stored import StoredRecord
from ..models.errors import ConflictError
from .codec import decode_msgpack, encode_msgpack
from .store import Store

BASELINE_KEY = "baseline"


class DiscussionDraft(StoredRecord, frozen=True):
    """A forecaster's `text`, and the `generated_text` at the time, which shows if the forecast has changed since."""

    text: str = field(name="text")
    generated_text: str = field(name="generated")


class DraftItem[T](NamedTuple):
    """One part. `revision` is 0 before its first edit, and `content` is None while it has none."""

    revision: int
    author: str
    content: T | None


class Draft:
    """The stored parts of the draft for `day`."""

    def __init__(self, store: Store, day: date) -> None:
        query = "SELECT key, revision, author, content FROM draft_items WHERE day = ?"
        self._items = {key: DraftItem(*item) for key, *item in store.db.execute(query, (day.isoformat(),))}

    def get_override(self, key: EntryKey) -> DraftItem[Override]:
        return self._decode_item(get_override_key(key), Override)

    def get_discussion(self, language: str) -> DraftItem[DiscussionDraft]:
        return self._decode_item(get_discussion_key(language), DiscussionDraft)

    def get_baseline(self) -> DraftItem[list[ZoneGuidance]]:
        """Return the guidance that was current at the first edit, or at the last signature."""
        return self._decode_item(BASELINE_KEY, list[ZoneGuidance])

    def _decode_item[T](self, key: str, content_type: type[T]) -> DraftItem[T]:
        revision, author, blob = self._items.get(key, (0, "", None))
        return DraftItem(revision, author, None if blob is None else decode_msgpack(blob, content_type))


def get_override_key(key: EntryKey) -> str:
    zone, pollutant, day = key
    return json.dumps(["override", zone, pollutant, day.isoformat()])


def get_discussion_key(language: str) -> str:
    return json.dumps(["discussion", language])


def save_item(
    store: Store, day: date, key: str, content: object, author: str, expected_revision: int | None = None
) -> bool:
    """Store `content`, or with None remove it, and return whether that changed anything.

    Raises:
        ConflictError: The part has other content, and a revision other than `expected_revision`.
    """
    blob = None if content is None else encode_msgpack(content)
    with store.transaction():
        query = "SELECT revision, author, content FROM draft_items WHERE day = ? AND key = ?"
        row = store.db.execute(query, (day.isoformat(), key)).fetchone()
        revision, previous_author, previous_blob = row or (0, "", None)
        if blob == previous_blob:
            return False
        if expected_revision not in (None, revision):
            raise ConflictError(
                f"{previous_author} changed this while you were editing, so yours was not saved. "
                "Compare the two, and save again to replace theirs."
            )
        row = (day.isoformat(), key, revision + 1, author, blob)
        store.db.execute("REPLACE INTO draft_items VALUES (?, ?, ?, ?, ?)", row)
        return True
