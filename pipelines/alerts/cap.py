"""Rendering messages in the Common Alerting Protocol (CAP), version 1.2."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...models.alerts.messages import AlertMessage
from ...models.alerts.records import AlertRecord, format_timestamp
from ...state import alerts
from ...state.store import Store
from ..geography.loading import try_load_boundaries
from ..settings import Settings
from ..text import sanitise_line
from .rendering import AlertText, render_alert_text

CAP_NAMESPACE = "urn:oasis:names:tc:emergency:cap:1.2"
SEVERITY_BY_THRESHOLD_KIND = {"alert": "Severe", "information": "Moderate", "limit": "Minor", "guideline": "Minor"}
CANCELLING_ACTIONS = ("cancel", "withdraw")


def render_cap_document(store: Store, record: AlertRecord, settings: Settings, *, is_public: bool = True) -> bytes:
    """Return the message as UTF-8 XML. A public document refers only to messages that were approved."""
    sender = settings.alerts.sender
    sent_at = _get_sent_time(record, is_public)
    superseded_records = _list_superseded_records(store, record, is_public)
    alert = Element("alert", xmlns=CAP_NAMESPACE)
    _add_children(
        alert,
        identifier=get_cap_identifier(record, is_public),
        sender=sender,
        sent=_format_time(sent_at),
        status=_get_status(record),
        msgType=_get_message_type(record.message, has_references=bool(superseded_records)),
        scope="Public" if is_public else "Restricted",
        restriction="" if is_public else "For the operator. Not approved for the public.",
        references=" ".join(_format_reference(other, sender, is_public) for other in superseded_records),
        incidents=record.message.episode_id,
    )
    boundaries, _ = try_load_boundaries(settings)
    outlines = boundaries.list_outlines(record.message.zone) if boundaries else []
    polygons = [" ".join(f"{latitude:.5f},{longitude:.5f}" for latitude, longitude in ring) for ring in outlines]
    for language, text in render_alert_text(record, settings, is_internal=not is_public).items():
        _add_info(alert, record, sent_at, language, text, polygons)
    indent(alert)
    return tostring(alert, "utf-8", xml_declaration=True)


def get_cap_identifier(record: AlertRecord, is_public: bool) -> str:
    """Return the document's id. The operator's document differs from the public one, so it needs its own."""
    return record.message.id if is_public else f"{record.message.id}.internal"


def _get_sent_time(record: AlertRecord, is_public: bool) -> float:
    return record.decided_at if is_public and record.decided_at else record.issued_at


def _list_superseded_records(store: Store, record: AlertRecord, is_public: bool) -> list[AlertRecord]:
    """Return the audience's previous message and its other unexpired ones, back to the last cancellation."""
    previous_records: list[AlertRecord] = []
    for other in alerts.list_episode_messages(store, record.message.episode_id):
        is_visible = other.approval == "approved" or not is_public
        if not is_visible or other.sequence_number >= record.sequence_number:
            continue
        if other.message.action in CANCELLING_ACTIONS:
            previous_records.clear()
        else:
            previous_records.append(other)
    sent_at = _get_sent_time(record, is_public)
    return [other for other in previous_records if other is previous_records[-1] or other.expires_at > sent_at]


def _format_reference(record: AlertRecord, sender: str, is_public: bool) -> str:
    return f"{sender},{get_cap_identifier(record, is_public)},{_format_time(_get_sent_time(record, is_public))}"


def _add_info(
    alert: Element, record: AlertRecord, sent_at: float, language: str, text: AlertText, polygons: list[str]
) -> None:
    """Append the `info` block for one language."""
    message = record.message
    onset_hour = min([message.start_hour, *(entry.day.start for entry in message.lower_severity_days)])
    onset_at = 3600 * onset_hour + message.hour_shift_seconds
    info = SubElement(alert, "info")
    _add_children(info, language=language, category="Env")
    _add_children(
        info,
        category="Health",
        event=text.event,
        responseType=_get_response_type(message),
        urgency=_get_urgency(message, onset_at, sent_at),
        severity=_get_severity(message),
        certainty=_get_certainty(message),
        effective=_format_time(sent_at),
        onset=_format_time(onset_at) if message.is_open else "",
        expires=_format_time(record.expires_at),
        headline=text.headline,
        description=text.description,
        instruction=text.instruction,
    )
    parameters = {
        "pollutant": message.threshold.pollutant,
        "rule": message.threshold.id,
        "threshold": message.threshold.value,
        "chance": message.probability,
        "peak": message.peak,
    }
    for name, value in parameters.items():
        if value is not None:
            _add_children(SubElement(info, "parameter"), valueName=name, value=str(value))
    area = SubElement(info, "area")
    _add_children(area, areaDesc=sanitise_line(message.zone))
    for polygon in polygons:
        _add_children(area, polygon=polygon)
    _add_children(SubElement(area, "geocode"), valueName="zone", value=sanitise_line(message.zone))


def _get_status(record: AlertRecord) -> str:
    if record.message.action == "test":
        return "Test"
    return "Exercise" if record.exercise else "Actual"


def _get_message_type(message: AlertMessage, *, has_references: bool) -> str:
    if not has_references:
        return "Alert"
    return "Cancel" if message.action in CANCELLING_ACTIONS else "Update"


def _get_response_type(message: AlertMessage) -> str:
    if message.is_open:
        return "Avoid"
    return "AllClear" if message.action == "clear" else "None"


def _get_urgency(message: AlertMessage, onset_at: float, sent_at: float) -> str:
    if not message.is_open:
        return "Past"
    if message.action == "unknown":
        return "Unknown"
    if message.stop_hour * 3600 + message.hour_shift_seconds <= sent_at:
        return "Past"
    return "Immediate" if onset_at <= sent_at else "Future"


def _get_severity(message: AlertMessage) -> str:
    if message.is_open:
        return SEVERITY_BY_THRESHOLD_KIND[message.threshold.kind]
    return "Minor" if message.action == "clear" else "Unknown"


def _get_certainty(message: AlertMessage) -> str:
    if not message.is_open:
        return "Unlikely" if message.action == "clear" else "Unknown"
    if message.action == "unknown":
        return "Unknown"
    if message.is_observed:
        return "Observed"
    if message.probability is None or message.probability > 0.5:
        return "Likely"
    return "Unlikely" if message.probability < 0.01 else "Possible"


def _add_children(parent: Element, **text_by_tag: str) -> None:
    """Append an element for each non-empty text, in order."""
    for tag, text in text_by_tag.items():
        if text:
            SubElement(parent, tag).text = text


def _format_time(unix_seconds: float) -> str:
    """Format a time in UTC. CAP requires `-00:00` in place of `Z`."""
    return format_timestamp(unix_seconds).replace("Z", "-00:00")
