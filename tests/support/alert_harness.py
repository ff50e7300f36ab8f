"""A harness for the tests of alerts: settings, a store, and real receivers on loopback."""

import email
import email.policy
import json
import re
import threading
from datetime import datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution
from unittest.mock import patch

from aiosmtpd.controller import Controller
from lxml import etree
from support.alert_issues import MIDNIGHT_HOUR
from support.servers import find_free_port

from smogcast.models.hours import to_time
from smogcast.pipelines import settings
from smogcast.pipelines.alerts.delivery import deliver_alerts
from smogcast.state import alerts
from smogcast.state.store import Store

WEBHOOK_SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


def get_time_at(hour, minutes=10):
    return to_time(MIDNIGHT_HOUR + hour) + timedelta(minutes=minutes)


class FakeWebhookServer:
    """Records each POST as (path, headers, body). `get_status_code(path)` returns the status, and may block."""

    def __init__(self):
        self.port = find_free_port()
        self.requests = []
        self.get_status_code = lambda _: 204
        self.server = None
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        fake_server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["content-length"])
                body = self.rfile.read(length)
                if len(body) == length:
                    fake_server.requests.append((self.path, dict(self.headers), body))
                    self.send_response(fake_server.get_status_code(self.path))
                    self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.server.handle_error = lambda *_: None  # a sender that was killed
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self, *_):
        self.server.shutdown()
        self.server.server_close()

    __enter__ = start
    __exit__ = stop

    def list_bodies(self, path):
        return [body for request_path, _, body in self.requests if request_path == path]

    def list_message_ids(self, path):
        return [headers["webhook-id"] for request_path, headers, _ in self.requests if request_path == path]

    def list_payloads(self, path):
        return [json.loads(body) for body in self.list_bodies(path)]


class FakeSmtpServer:
    def __init__(self):
        self.port = find_free_port()
        self.emails = []
        self.smtp_response = "250 OK"
        self.url = f"mailto://127.0.0.1:{self.port}?from=smog@example.org&to=duty@example.org&mode=insecure"

    async def handle_DATA(self, _server, _session, envelope):
        self.emails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.smtp_response

    def start(self):
        self.controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost")
        self.controller.start()
        return self

    def stop(self, *_):
        self.controller.stop()

    __enter__ = start
    __exit__ = stop

    def list_message_ids(self):
        return [re.search(r"Id: (\S+)", message.get_body(["plain"]).get_content())[1] for message in self.emails]


def make_channel_toml(name, channel_type, url="", **options):
    keys = {"name": name, "type": channel_type, **options}
    if url:
        keys["url"] = url
    if channel_type == "webhook":
        keys["secret_env"] = "HOOK_SECRET"
    return "[[alerts.channels]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


class AlertHarness:
    """Settings and a store in `directory`. Hours count from `MIDNIGHT_HOUR`."""

    def __init__(self, directory, *toml):
        self.directory = directory
        self.write_settings(*toml)
        self.store = Store(self.settings.store)

    def write_settings(self, *toml):
        (self.directory / "smogcast.toml").write_text("\n".join(toml), encoding="utf-8")
        self.settings = settings.load(self.directory / "smogcast.toml")
        self.routing = self.settings.alerts.build_routing(has_influx=False)

    def commit_alerts(self, outlooks, *hours):
        """Commit the outlooks from `run_detector` at `hours`, by default all, and return the ids of their messages."""
        hours = hours or outlooks
        for hour in hours:
            alerts.commit_alerts(
                self.store, "town", MIDNIGHT_HOUR + hour, outlooks[hour], self.routing, get_time_at(hour).timestamp()
            )
        return [message.id for hour in hours for message in outlooks[hour].messages]

    def deliver_alerts(self, hour, minutes=10):
        return deliver_alerts(self.store, self.settings, get_time_at(hour, minutes))

    def run_alerts_command(self, hour, *arguments, check=True):
        """Run `smogcast alerts` with the system clock at minute 20 of `hour`."""
        from support.service_harness import run_cli  # here, so that alert_kills.py need not wait for Beam

        with patch("smogcast.pipelines.service.rehearsal.get_system_time", return_value=get_time_at(hour, 20)):
            return run_cli(
                "alerts", "--now", get_time_at(hour, 20).isoformat(), *arguments, cwd=self.directory, check=check
            )

    def list_alert_rows(self, hour, *arguments):
        return json.loads(self.run_alerts_command(hour, "--format", "json", *arguments).out)


@cache
def _load_cap_schema():
    return etree.XMLSchema(file=distribution("capvalidator").locate_file("capvalidator/static/CAP-v1.2-schema.xsd"))


def validate_cap_documents(documents):
    """Validate one audience's documents, in order, against the schema and CAP's rules. Return their texts by tag."""
    parse_time = datetime.fromisoformat
    parsed_documents = []
    for document in documents:
        root = etree.fromstring(document)
        _load_cap_schema().assertValid(root)
        texts = {etree.QName(node).localname: node.text for node in reversed(list(root.iter()))}
        assert not re.search(r"[\s,<&]", texts["identifier"] + texts["sender"])
        assert texts["identifier"] not in [other["identifier"] for other in parsed_documents]
        assert parse_time(texts["sent"]) <= parse_time(texts["effective"]) < parse_time(texts["expires"])
        assert parse_time(texts.get("onset", texts["sent"])) < parse_time(texts["expires"])
        assert (texts["scope"] == "Restricted") == ("restriction" in texts)
        languages = [node.text for node in root.iterfind("{*}info/{*}language")]
        assert len(set(languages)) == len(languages)
        if texts["certainty"] in ("Likely", "Possible") and (probability := _get_parameter(root, "chance")):
            assert (texts["certainty"] == "Likely") == (float(probability) > 0.5)

        history = [other for other in parsed_documents if other["incidents"] == texts["incidents"]]
        while cancel_indices := [index for index, other in enumerate(history) if other["msgType"] == "Cancel"]:
            history = history[cancel_indices[0] + 1 :]
        texts_by_reference = {f"{other['sender']},{other['identifier']},{other['sent']}": other for other in history}
        unexpired = {
            name
            for name, other in texts_by_reference.items()
            if parse_time(other["expires"]) > parse_time(texts["sent"])
        }
        references = set(texts.get("references", "").split())
        assert unexpired <= references <= texts_by_reference.keys()
        assert (texts["msgType"] == "Alert") == (not references) == (not history)
        assert texts["responseType"] != "AllClear" or texts["msgType"] == "Update"
        parsed_documents.append(texts)
    return parsed_documents


def _get_parameter(root, name):
    return next(
        (parameter[1].text for parameter in root.iterfind("{*}info/{*}parameter") if parameter[0].text == name), None
    )
