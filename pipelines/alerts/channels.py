"""Sending one message to one channel. A failure raises a `SmogcastError` whose text holds no address or secret."""

import base64
import hmac
import json
import logging
import os
import re
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from ssl import SSLContext
from typing import NamedTuple

from msgspec.structs import asdict

from ...models.alerts.messages import DayOutlook, ThresholdDay
from ...models.alerts.records import AlertRecord
from ...models.errors import ConfigurationError, UnavailableError
from ...models.hours import to_date
from ...state.files import write_atomically
from ...state.notices import Notice
from ...state.store import Store
from ..request_log import suppress_request_log
from ..settings import Settings
from ..settings.alerts import ChannelSettings
from . import cap
from .rendering import AlertText, render_alert_text

REQUEST_TIMEOUT_SECONDS = 15.0
"""The timeout of each phase of an HTTP request. Standard Webhooks recommends 15 to 30 seconds."""
CHAT_MARKUP_PATTERN = re.compile(r"(?<!\w)@|@(?=everyone|here)|\](?=\()|<(?=[A-Za-z!/#])")
"""Mentions, links and tags. Some chat services act on them even in plain text, and Apprise escapes no title."""
PRIVATE_COLUMNS = ("author", "decided_by", "reason", "suspect")
"""The keys of `AlertRow` that a public webhook does not receive."""
BASE64_SECRET_PREFIX = "whsec_"

SendFunction = Callable[[], None]


class ChannelMessage(NamedTuple):
    """A rendered message. Only chat and e-mail have a `title`."""

    identifier: str
    title: str
    body: str


def build_sender(
    store: Store, record: AlertRecord, channel: ChannelSettings, settings: Settings, reminder_number: str = ""
) -> SendFunction:
    """Return a function that sends `record`, or its reminder with `reminder_number`. It can run on any thread."""
    identifier, title, body = render_channel_message(store, record, channel, settings, reminder_number)
    if channel.type == "apprise":
        return partial(_send_notification, channel, title, body, record.message.is_open)
    if channel.folder:
        return partial(_write_file, settings.folder / channel.folder / f"{identifier}.xml", body.encode())
    content_type = "application/cap+xml" if channel.type == "cap" else "application/json"
    return partial(_post_webhook, channel, identifier, body.encode(), content_type)


def build_notice_sender(notice: Notice, channel: ChannelSettings) -> SendFunction:
    """Return a function that sends `notice` to a webhook or an Apprise `channel`."""
    if channel.type == "apprise":
        body = f"{notice.body}\n\nId: {notice.id}"
        return partial(_send_notification, channel, notice.title, body, notice.type != "bulletin")
    payload = {"id": notice.id, "type": notice.type, "title": notice.title, "body": notice.body}
    encoded_payload = json.dumps(payload | json.loads(notice.details), ensure_ascii=False).encode()
    return partial(_post_webhook, channel, notice.id, encoded_payload, "application/json")


def render_channel_message(
    store: Store, record: AlertRecord, channel: ChannelSettings, settings: Settings, reminder_number: str = ""
) -> ChannelMessage:
    """Return `record`, or its reminder with `reminder_number`, as `channel` receives it."""
    if channel.type == "cap":
        document = cap.render_cap_document(store, record, settings, is_public=channel.public)
        return ChannelMessage(cap.get_cap_identifier(record, channel.public), "", document.decode())

    message = record.message
    is_reminder = bool(reminder_number)
    identifier = f"{message.id}.reminder{reminder_number}" if is_reminder else message.id
    has_public_channel = any(other.public for other in settings.alerts.channels)
    texts = render_alert_text(
        record,
        settings,
        include_approval_hint=record.approval == "pending" and has_public_channel,
        is_reminder=is_reminder,
        is_internal=not channel.public,
    )
    if channel.type == "apprise":
        title, *paragraphs = [
            part for text in texts.values() for part in (text.headline, text.description, text.instruction)
        ]
        body = "\n\n".join(filter(None, [*paragraphs, f"Id: {identifier}"]))
        return ChannelMessage(identifier, title, body)

    payload = _build_webhook_payload(record, identifier, texts, is_public=channel.public, is_reminder=is_reminder)
    return ChannelMessage(identifier, "", json.dumps(payload, ensure_ascii=False))


def _build_webhook_payload(
    record: AlertRecord, identifier: str, texts: dict[str, AlertText], *, is_public: bool, is_reminder: bool
) -> dict[str, object]:
    message = record.message

    def to_day_row(day: DayOutlook) -> dict[str, object]:
        date = to_date(day.start, message.day_offset).isoformat()
        return {"date": date, "outcome": day.outcome, "chance": day.chance, "peak": day.peak}

    def to_threshold_day_row(entry: ThresholdDay) -> dict[str, object]:
        return {"rule": entry.threshold.id, **to_day_row(entry.day)}

    if is_reminder:
        payload_type = "reminder"
    elif message.action == "test":
        payload_type = "test"
    else:
        payload_type = "alert"
    omitted_columns = PRIVATE_COLUMNS if is_public else ()
    row = {column: value for column, value in record.to_row(record.issued_at).items() if column not in omitted_columns}
    return row | {
        "id": identifier,
        "type": payload_type,
        "stations": [asdict(station) for station in message.stations],
        "silent": [asdict(station) for station in message.silent_stations],
        "days": [to_day_row(day) for day in message.days],
        "milder": [to_threshold_day_row(entry) for entry in message.lower_severity_days],
        "revised": [to_threshold_day_row(entry) for entry in message.revised_days],
        "text": {language: text._asdict() for language, text in texts.items()},
    }


def _get_environment_variable(name: str) -> str:
    value = os.environ.get(name)
    if not value:
        raise ConfigurationError(f"the environment variable {name} is not set")
    return value


def _get_signing_key(variable_name: str) -> bytes:
    """Decode a Standard Webhooks secret, which is `whsec_` followed by base64. Any other secret is used as it is."""
    secret = _get_environment_variable(variable_name)
    try:
        if secret.startswith(BASE64_SECRET_PREFIX):
            return base64.b64decode(f"{secret.removeprefix(BASE64_SECRET_PREFIX)}==")
        return secret.encode()
    except ValueError:
        raise ConfigurationError(
            f"the secret in {variable_name} starts with whsec_, but the rest is not base64"
        ) from None


def _get_url(channel: ChannelSettings) -> str:
    return _get_environment_variable(channel.url_env) if channel.url_env else channel.url


def _post_webhook(channel: ChannelSettings, identifier: str, body: bytes, content_type: str) -> None:
    """POST `body` with the headers and the signature of the Standard Webhooks specification."""
    import httpx

    # The receiver compares this with its own clock, so it is the system time even in a rehearsal.
    timestamp = str(int(time.time()))
    # Standard Webhooks advises against a full stop in an id, but receivers recognise repeats by the ids of 0.1.0.
    headers = {"content-type": content_type, "webhook-id": identifier, "webhook-timestamp": timestamp}
    if channel.secret_env:
        signed_content = f"{identifier}.{timestamp}.".encode() + body
        digest = hmac.digest(_get_signing_key(channel.secret_env), signed_content, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
    try:
        with (
            suppress_request_log(),
            httpx.stream(
                "POST",
                _get_url(channel),
                content=body,
                headers=headers,
                timeout=REQUEST_TIMEOUT_SECONDS,
                verify=_get_ssl_context(),
            ) as response,
        ):
            if not response.is_success:
                raise UnavailableError(f"the receiver answered with HTTP {response.status_code}")
    except httpx.InvalidURL, httpx.UnsupportedProtocol:
        raise ConfigurationError("its address is not an http or https URL") from None
    except httpx.HTTPError as error:
        raise UnavailableError(f"the receiver cannot be reached ({type(error).__name__})") from None


@cache
def _get_ssl_context() -> SSLContext:
    """Return a shared context, because loading the certificates takes ten times as long as a request."""
    import httpx

    return httpx.create_ssl_context()


def _send_notification(channel: ChannelSettings, title: str, body: str, is_warning: bool) -> None:
    import apprise

    logging.getLogger("apprise").disabled = True  # it logs URLs, which hold passwords
    # With a `service_timeout`, Apprise would send from a shared thread pool, which blocked channels can exhaust.
    asset = apprise.AppriseAsset(app_id="smogcast", app_desc="smogcast", async_mode=False, service_timeout=0)
    services = apprise.Apprise(asset=asset)
    if not services.add(_get_url(channel)):
        raise ConfigurationError("Apprise does not understand its address")
    notify_type = apprise.NotifyType.WARNING if is_warning else apprise.NotifyType.INFO
    is_sent = services.notify(
        _escape_chat_markup(body), _escape_chat_markup(title), notify_type, body_format=apprise.NotifyFormat.TEXT
    )
    if not is_sent:
        raise UnavailableError("the service cannot be reached or refused the message; `apprise -vv` tells which")


def _escape_chat_markup(text: str) -> str:
    return CHAT_MARKUP_PATTERN.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def _write_file(path: Path, body: bytes) -> None:
    try:
        write_atomically(path, body)
    except OSError as error:
        raise UnavailableError(f"cannot write to {path.parent}: {error.strerror}") from None
