import re
from datetime import timedelta
from xml.etree import ElementTree

import httpx
import pytest

from smogcast.pipelines.actions import alerts as alert_actions
from smogcast.pipelines.actions.bulletins import write_discussion
from smogcast.pipelines.alerts.overrides import ManualOverride
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.web.public import create_public_app

LANGUAGES = 'languages = ["en", "pl", "fr", "de", "es", "nl"]'
PUBLIC_SETTINGS = 'agency = "Air & <Water>"\nlogo = "logo.svg"\ndirectory = "site"'


@pytest.fixture
def site(console):
    (console.directory / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    console.write_settings(alerts=LANGUAGES, public=PUBLIC_SETTINGS)
    with httpx.Client(base_url=console.start().public_url, verify=False, timeout=60) as client:
        yield client


def crawl_site(client):
    """Return every file that can be reached by links from the home page."""
    texts = {}
    names = ["index.html"]
    while names:
        name = names.pop()
        texts[name] = client.get(name).raise_for_status().text
        links = set(re.findall(r'(?:href|src)="([^"#]+)"', texts[name])) - {"data:,"}
        names += links - texts.keys() - set(names)
    return texts


def test_no_route_shows_a_draft_a_rejected_message_a_private_note_or_a_name(console, site):
    def write_text(text):
        console.run_action(write_discussion, console.load_guidance(), "en", text, "PRIVATE writer")

    def raise_alert(pollutant, note):
        override = ManualOverride(note, "PRIVATE author")
        return console.run_action(alert_actions.raise_alert, None, pollutant, override).record.short_id

    console.set_forecast(value=160, reason="PRIVATE reason")
    write_text("Released <b>text</b>.")
    console.sign_bulletin()
    console.run_action(alert_actions.approve_alert, raise_alert("o3", "Released note"), "PRIVATE approver", "PRIVATE")
    console.run_action(alert_actions.reject_alert, raise_alert("pm25", "PRIVATE rejected"), "PRIVATE rejecter")
    raise_alert("no2", "PRIVATE pending")
    console.set_forecast(value=7777, reason="PRIVATE draft reason")
    write_text("PRIVATE draft")

    texts = crawl_site(site)
    exported = {path.name: path.read_text(encoding="utf-8") for path in (console.directory / "site").iterdir()}
    assert texts == exported
    assert [route.path for route in create_public_app(console.settings).routes] == ["/{name:path}"]
    for name, text in texts.items():
        assert not re.search(r"PRIVATE|first\.user|7777|demo|<script(?! src=.map)|<Water", text), name
        if name.endswith((".atom", ".svg")):
            ElementTree.fromstring(text)
    for expected in ("Released &lt;b&gt;text", "Released note", "<b>160</b>", "Air &amp; &lt;Water&gt;"):
        assert expected in texts["en.html"]
    assert "Prognoza jakości powietrza" in texts["pl.html"]
    for path in ("/console/", "/forecast.json", "/alerts.json", "/health", "/smogcast.db", "/..%2Fsmogcast.db"):
        assert site.get(path).status_code == 404
    assert site.post("/").status_code == 405


def test_past_days_and_an_expired_bulletin_leave_every_file(console, site):
    console.sign_bulletin()
    assert list((console.directory / "site").glob("map-*"))
    console.now += timedelta(hours=20)
    days = site.get("bulletin.json").json()["bulletin"]["highest"]
    assert [day["date"] for day in days] == ["2024-02-11", "2024-02-12"]
    console.now += timedelta(hours=7)
    Service(console.settings, LocalEngine()).update_bulletins(console.now)
    assert site.get("bulletin.json").json()["bulletin"] is None
    for name in ("index.html", "badge-en.svg"):
        assert "No current bulletin" in site.get(name).text
        assert "No current bulletin" in (console.directory / "site" / name).read_text(encoding="utf-8")
    assert not list((console.directory / "site").glob("map-*"))
    assert "bulletin-2024" not in site.get("feed-en.atom").text


def test_automatic_bulletin_is_labelled(console, site):
    console.write_settings(alerts=LANGUAGES, tables="[bulletin]\nautomatic = true\ndeadline_hours = 0")
    Service(console.settings, LocalEngine()).update_bulletins(console.now)
    assert site.get("bulletin.json").json()["bulletin"]["automatic"]
    for name in ("en.html", "feed-en.atom", "badge-en.svg"):
        assert "automatic" in site.get(name).text.lower()
    assert "forecaster on duty" not in site.get("en.html").text
