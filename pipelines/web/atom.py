"""The Atom feed of published alerts."""

from collections.abc import Callable
from datetime import datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from ...models.hours import to_hour
from ...state import alerts
from ...state.store import Store
from ..alerts.rendering import render_alert_text
from ..reports.redaction import redact_records
from ..settings import Settings


def render_atom_feed(
    store: Store, settings: Settings, now: datetime, feed_url: str, get_message_url: Callable[[str], str]
) -> bytes:
    """Return a feed of the approved messages that have not expired at `now`, newest first.

    Args:
        get_message_url: Maps a message id to the URL of its CAP document.
    """
    feed_id = f"urn:smogcast:{settings.alerts.sender}"
    records = redact_records(alerts.list_published_records(store, now.timestamp()))
    updated_at = max((record.decided_at or 0 for record in records), default=3600 * to_hour(now))
    feed = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    _add_text_elements(feed, id=feed_id, title="Air-quality alerts", updated=alerts.format_timestamp(updated_at))
    _add_text_elements(SubElement(feed, "author"), name=settings.alerts.sender)
    SubElement(feed, "link", rel="self", href=feed_url)
    for record in reversed(records):
        texts_by_language = render_alert_text(record, settings)
        text = next(iter(texts_by_language.values()))
        entry = SubElement(feed, "entry")
        _add_text_elements(
            entry,
            id=f"{feed_id}:{record.message.id}",
            title=text.headline,
            updated=alerts.format_timestamp(record.decided_at or record.issued_at),
            summary=text.description,
        )
        SubElement(entry, "link", rel="alternate", type="application/cap+xml", href=get_message_url(record.message.id))
    return tostring(feed, "utf-8", xml_declaration=True)


def _add_text_elements(parent: Element, **texts_by_tag: str) -> None:
    for tag, text in texts_by_tag.items():
        SubElement(parent, tag).text = text
