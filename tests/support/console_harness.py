"""The console and the public site on loopback, with a clock that the test sets."""

import re
from contextlib import ExitStack
from copy import replace
from datetime import datetime, timedelta
from functools import cache
from html import unescape

import httpx
import numpy as np

from smogcast.models.alerts.assessment import Outcome
from smogcast.pipelines import accounts, settings
from smogcast.pipelines.actions.bulletins import set_forecast, sign_bulletin
from smogcast.pipelines.actions.context import ActionContext
from smogcast.pipelines.bulletins.draft import build_draft
from smogcast.pipelines.bulletins.guidance import load_guidance
from smogcast.pipelines.web.api import create_app
from smogcast.pipelines.web.public import create_public_app
from smogcast.pipelines.web.server import run_http_server
from smogcast.state import forecasts, metadata, progress, users
from smogcast.state.store import Store

from .servers import find_free_port
from .service_harness import DEMO_NOW

PASSWORD = "correct horse battery"
ROLES = {"first.user": "forecaster", "second.user": "forecaster", "read.only": "viewer"}
OFFLINE_BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    # Emulating a GPU, and rendering each window's address bar, take much of the browser's CPU time.
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]
ZONE = "Smogville"

get_password_hash = cache(lambda: accounts.hash_password(PASSWORD))


class ConsoleHarness:
    """A copy of the demo's `directory`, with the accounts of `ROLES`. `now` is the clock of every part."""

    def __init__(self, directory):
        self.directory = directory
        self.now = datetime.fromisoformat(DEMO_NOW)
        self.port = find_free_port()
        self.public_port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.public_url = f"http://127.0.0.1:{self.public_port}"
        self._servers = ExitStack()
        self.write_settings()
        with self.open_store() as store:
            for name, role in ROLES.items():
                users.save_user(store, users.User(name, role, get_password_hash()))

    def write_settings(self, alerts="", http="", public="", tables=""):
        path = self.directory / "smogcast.toml"
        path.write_text(
            f'timezone = "UTC"\n[http]\nport = {self.port}\n{http}\n[public]\n{public}\n'
            f"[alerts]\nexercise = true\n{alerts}\n{tables}",
            encoding="utf-8",
        )
        self.settings = settings.load(path)

    def open_store(self):
        return Store(self.settings.store)

    def start(self):
        """Start both servers anew, with nothing but the store from before."""
        self.stop()
        self.app = create_app(self.settings, lambda: self.now)
        self._servers.enter_context(run_http_server(self.app, self.settings.http))
        public_app = create_public_app(self.settings, lambda: self.now)
        self._servers.enter_context(run_http_server(public_app, settings.HttpSettings(port=self.public_port)))
        return self

    def stop(self):
        self._servers.close()

    def create_client(self, name=None):
        """Return an HTTP client, signed in as `name` through a sign-in link."""
        client = FormClient(base_url=self.url, follow_redirects=True, timeout=60, verify=False)
        if name:
            with self.open_store() as store:
                secret = accounts.create_sign_in_secret(store, name, self.now)
            client.get("/console/sign-in", params={"link": secret}).raise_for_status()
        return client

    def run_action(self, action, *arguments, **options):
        with self.open_store() as store:
            return action(ActionContext(store, self.settings, self.now), *arguments, **options)

    def load_guidance(self):
        with self.open_store() as store:
            return load_guidance(store, self.settings, self.now)

    def build_draft(self):
        with self.open_store() as store:
            return build_draft(store, self.settings, self.load_guidance(), self.now)

    def set_forecast(self, day_index=1, value=None, level=None, reason="A reason", pollutant="pm10"):
        guidance = self.load_guidance()
        key = (ZONE, pollutant, guidance.days[day_index])
        self.run_action(set_forecast, guidance, key, "first.user", level=level, value=value, reason=reason)

    def sign_bulletin(self):
        return self.run_action(sign_bulletin, self.load_guidance(), "first.user", self.build_draft().fingerprint)

    def issue_no2_alert_guidance(self):
        """Advance an hour, and store an issue that differs from the last in expecting NO2's alert level tomorrow."""
        self.now += timedelta(hours=1)
        with self.open_store() as store:
            (summary,) = forecasts.load_latest_forecasts(store)
            outlook = summary.alert_outlook
            index = [threshold.id for threshold in outlook.thresholds].index("eu-no2-alert")
            outcome = np.array(outlook.outcome)
            outcome[index, 1] = Outcome.EXPECTED
            hour = summary.issue_hour + 1
            changed = replace(summary, issue_hour=hour, alert_outlook=replace(outlook, outcome=outcome))
            forecasts.save_forecast(store, changed, self.now.timestamp())
            (entry,) = progress.list_region_progress(store)
            progress.save_progress(store, entry._replace(last_issue_hour=hour), {})
            metadata.WATERMARK.set(store, hour)


class FormClient(httpx.Client):
    def get_hidden_fields(self, path):
        """Return the hidden fields of the forms on the page at `path`."""
        pairs = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', self.get(path).text)
        return {name: unescape(value) for name, value in pairs}

    def submit_form(self, path, fields, action=None):
        """Open the page at `path`, and post its hidden fields with `fields` to `action` or the same path."""
        return self.post(action or path, data=self.get_hidden_fields(path) | fields)
