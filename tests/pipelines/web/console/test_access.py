"""Accounts, sessions and forms, over HTTP."""

import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import httpx
import pytest
from support.console_harness import PASSWORD
from support.service_harness import DEMO_NOW, run_cli

from smogcast.pipelines.demo.serving import serve_demo
from smogcast.pipelines.regions import build_regions
from smogcast.pipelines.web.api import create_app
from smogcast.pipelines.web.console import state
from smogcast.pipelines.web.console.app import create_console_app
from smogcast.pipelines.web.server import run_http_server
from smogcast.state import audit

FORECAST_PATH = "/console/bulletin/forecast?zone=Smogville&pollutant=pm10&day=2024-02-11"


def list_paths(console, method):
    routes = create_console_app(console.settings, lambda: console.now).routes
    paths = [route.path for route in routes if method in route.methods and "/static/" not in route.path]
    return ["/console" + path.replace("{id}", "A1").replace("{name:path}", "") for path in paths]


def list_actions(console):
    with console.open_store() as store:
        return audit.list_actions(store)


def run_users(console, monkeypatch, *arguments, password=PASSWORD, check=True):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{password}\r\n"))
    return run_cli("users", *arguments, cwd=console.directory, check=check)


def test_every_route_needs_a_session_and_every_form_its_token_and_role(console):
    anonymous = console.start().create_client()
    viewer = console.create_client("read.only")
    forecaster = console.create_client("first.user")
    actions_before = list_actions(console)
    for path in list_paths(console, "GET"):
        response = anonymous.get(path)
        assert (response.status_code, "Smogville" in response.text) == (401, False), path
        assert "default-src 'none'" in response.headers["content-security-policy"]
    viewer_fields = viewer.get_hidden_fields("/console/account")
    forecaster_fields = forecaster.get_hidden_fields("/console/account")
    for path in list_paths(console, "POST"):
        assert anonymous.post(path, data=forecaster_fields).status_code in (401, 403), path
        assert forecaster.post(path, data=viewer_fields).status_code == 403, path
        cross_site = forecaster.post(path, data=forecaster_fields, headers={"Sec-Fetch-Site": "cross-site"})
        assert cross_site.status_code == 403, path
        if "account" not in path and "sign-" not in path:
            assert "can only read" in viewer.post(path, data=viewer_fields).text, path
    assert list_actions(console) == actions_before


def test_sessions_end_on_sign_out_password_change_and_removal(console, monkeypatch):
    console.start()
    clients = [console.create_client(name) for name in ("first.user", "second.user", "second.user", "read.only")]
    copied_cookies = httpx.Cookies(clients[0].cookies)
    clients[0].submit_form("/console/account", {}, "/console/sign-out")
    clients[0].cookies = copied_cookies
    fields = {"password": PASSWORD, "new_password": "another long password"}
    assert "is changed" in clients[1].submit_form("/console/account", fields, "/console/account/password").text
    run_users(console, monkeypatch, "remove", "read.only")
    assert [client.get("/console/").status_code for client in clients] == [401, 200, 401, 401]


def test_sign_in_is_rate_limited_and_stays_on_the_console(console, monkeypatch):
    assert "12 to" in run_users(console, monkeypatch, "add", "new", "viewer", password="short", check=False).err
    assert "exists" in run_users(console, monkeypatch, "add", "FIRST.user", "viewer", check=False).err
    run_users(console, monkeypatch, "add", "Zoë", "viewer")
    client = console.start().create_client()

    def sign_in(name, password, next_path="/console/"):
        return client.submit_form("/console/sign-in", {"name": name, "password": password, "next": next_path})

    assert sign_in("demo", "").status_code == 401
    assert [sign_in("first.user", "wrong").status_code for _ in range(5)] == [401] * 5
    assert sign_in("first.user", PASSWORD).status_code == 429
    assert sign_in("Zoë", PASSWORD, "/health").url.path == "/console/"
    store_paths = [path for path in console.directory.glob("smogcast.db*") if path.is_file()]
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in store_paths)


@pytest.mark.parametrize("headers", [{"Host": "air.example"}, {"X-Forwarded-For": "192.0.2.1"}])
def test_unreleased_content_needs_a_token_through_a_proxy(console, monkeypatch, headers):
    console.write_settings(http='names = ["air.example"]')
    client = console.start().create_client()
    assert client.get("/forecast.json").status_code == 200
    client.headers.update(headers)
    client.follow_redirects = False
    for path in ("/forecast.json", "/hourly.csv", "/alerts.json", "/openapi.json"):
        assert client.get(path).status_code == 401
    assert client.get("/").headers["location"] == "/console/"
    assert [client.get(path).status_code for path in ("/health", "/metrics", "/alerts.atom")] == [200] * 3
    assert "secure" in client.get("/console/").headers["set-cookie"]
    client.headers["Authorization"] = f"Bearer {run_users(console, monkeypatch, 'token', 'first.user').out.strip()}"
    assert client.get("/forecast.json").status_code == 200
    assert client.get("/console/").status_code == 401
    run_users(console, monkeypatch, "password", "first.user")
    assert client.get("/forecast.json").status_code == 401


def test_any_address_other_than_loopback_needs_authentication(console):
    """The application is configured for all interfaces, while the test's socket stays on loopback."""
    loopback_settings = console.settings.http
    console.write_settings(http='host = "0.0.0.0"')
    with run_http_server(create_app(console.settings, lambda: console.now), loopback_settings):
        client = console.create_client()
        assert [client.get(path).status_code for path in ("/forecast.json", "/health")] == [401, 200]


def test_repeated_forms_take_effect_once(console):
    client = console.start().create_client("first.user")
    days = {"first_day": "2024-02-10", "last_day": "2024-02-10"}
    forms = {
        "/console/alerts/new": {"zone": "Smogville", "level": "eu-o3-alert", "note": "Fire", **days},
        "/console/bulletin/preview": {},
    }
    for path, fields in forms.items():
        data = client.get_hidden_fields(path) | fields
        with ThreadPoolExecutor(3) as executor:
            responses = list(executor.map(lambda _, path=path, data=data: client.post(path, data=data), range(3)))
        assert len({(response.status_code, response.url) for response in responses}) == 1
    actions = [row["action"] for row in list_actions(console) if row["user"] == "first.user"]
    assert (actions.count("alert.raise"), actions.count("bulletin.sign")) == (1, 1)


def test_rejected_cancellation_keeps_the_warning_and_an_approved_one_ends_it(console):
    client = console.start().create_client("first.user")
    fields = {"zone": "Smogville", "level": "eu-o3-alert", "first_day": "2024-02-10", "last_day": "2024-02-10"}
    path = client.submit_form("/console/alerts/new", fields | {"note": "Forest fire"}).url.path
    client.submit_form(path, {"action": "approve"}).raise_for_status()
    for decision, is_warning_expected in (("reject", True), ("approve", False)):
        cancellation = client.submit_form(path, {"action": "cancel", "note:cancel": "Over"}).raise_for_status()
        client.submit_form(cancellation.url.path, {"action": decision}).raise_for_status()
        assert ("Forest fire" in client.get(console.public_url).text) == is_warning_expected


def test_invalid_input_gets_a_message_and_keeps_the_text(console):
    client = console.start().create_client("first.user")
    for value in ("many", "nan", "1e999", "-5"):
        response = client.submit_form(FORECAST_PATH, {"value": value, "reason": "Keep this"})
        assert (response.status_code, "Keep this" in response.text) == (422, True)
    assert client.submit_form(FORECAST_PATH, {"value": "60,5", "reason": "=1+1"}).status_code == 200
    assert client.submit_form("/console/bulletin", {"text:en": "x" * 5001}).status_code == 422
    assert client.submit_form("/console/bulletin", {"text:en": "x" * 500_000}).status_code == 413
    expected_codes = {
        "/console/stations?day=9": 422,
        "/console/stations?page=-1": 422,
        "/console/changes?issue=99999999999": 422,
        "/console/changes?issue=9999999": 200,
        "/console/station?id=nowhere": 404,
        "/console/alerts/A999": 404,
        "/console/bulletins/x": 404,
        FORECAST_PATH.replace("02-11", "03-11"): 404,
        "/console/nothing": 404,
    }
    assert {path: client.get(path).status_code for path in expected_codes} == expected_codes


def test_exclusion_reaches_the_next_tick_is_audited_and_can_be_undone(console):
    def list_exclusions():
        with console.open_store() as store:
            return build_regions(store, console.settings)[0].exclusions

    client = console.start().create_client("first.user")
    fields = {"station": "hill park", "variable": "pm10", "start": "2024-02-09T06:00", "end": "2024-02-09T08:30"}
    assert "Hill Park, PM10" in client.submit_form("/console/health", fields | {"reason": "=1+1"}).text
    (exclusion,) = list_exclusions()
    assert (exclusion.station, exclusion.start_hour % 24, exclusion.stop_hour % 24) == ("park", 6, 9)
    client.submit_form("/console/health", {"undo": "1"})
    assert list_exclusions() == ()
    rows = list(csv.DictReader(io.StringIO(client.get("/console/audit.csv").content.decode("utf-8-sig"))))
    assert [(row["user"], row["action"], row["detail"]) for row in rows[:2]] == [
        ("first.user", "exclusion.undo", ""),
        ("first.user", "exclusion.add", "'=1+1"),
    ]


def test_late_bulletin_stale_guidance_and_chosen_index_are_shown(console):
    client = console.start().create_client("first.user")
    client.submit_form("/console/account", {"index": "us_aqi"}, "/console/account/index")
    page = client.get("/console/").text
    assert ("US index" in page, 'id="late"' in page, 'id="stale"' in page) == (True, False, False)
    console.now += timedelta(hours=2)
    page = client.get("/console/").text
    assert 'id="late"' in page
    assert 'id="stale"' in page
    assert "Below thresholds" not in page[page.index('id="zones"') : page.index('id="yesterday"')]
    console.now += timedelta(days=5)
    client = console.create_client("first.user")
    for path in ("", "stations", "station?id=park", "bulletin", "bulletin/preview", "skill", "health", "public/"):
        assert client.get(f"/console/{path}").status_code == 200
    assert client.submit_form("/console/bulletin/preview", {}).status_code == 409


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_demo_serves_a_sign_in_link_that_works_once(lived):
    with serve_demo(lived, datetime.fromisoformat(DEMO_NOW)) as links:
        assert "Prepare the bulletin" in httpx.get(links.sign_in, follow_redirects=True, timeout=60).text
        assert httpx.get(links.sign_in, timeout=60).status_code == 401
        assert "This is an exercise" in httpx.get(links.public_site, timeout=60).text
    with pytest.raises(httpx.ConnectError):
        httpx.get(links.public_site)


def test_snapshot_is_never_signed_and_expires(console, monkeypatch):
    client = console.start().create_client("first.user")
    refresh = console.app.state.refresh
    refresh()
    console.issue_no2_alert_guidance()
    refresh()  # The issues have changed since the last poll, so a tick may still be running.
    assert "issued Sat 10 Feb, 09:00" in client.get("/console/").text
    assert "changed after your preview" in client.submit_form("/console/bulletin/preview", {}).text
    assert "issued Sat 10 Feb, 10:00" in client.get("/console/").text

    refresh()
    console.now += timedelta(hours=2)
    monkeypatch.setattr(state, "SNAPSHOT_LIFETIME_SECONDS", 0)
    assert 'id="stale"' in client.get("/console/").text


def test_no_page_waits_for_a_map_and_an_open_page_gets_no_newer_one(console):
    client = console.start().create_client("first.user")
    paths = ("/console/map", "/console/bulletin/preview")
    assert all("map-pending" in client.get(path).text for path in paths)
    console.app.state.refresh()
    console.app.state.refresh()  # it draws once the issues are the same as at its last call
    urls = [re.findall(r'<option data-src="([^"]+)"', client.get(path).text)[0] for path in paths]
    assert all('data-day="2024-02-12"' in client.get(url).text for url in urls)

    console.issue_no2_alert_guidance()
    console.set_forecast(value=300)
    console.app.state.refresh()
    console.app.state.refresh()
    assert [client.get(url).status_code for url in urls] == [404, 404]
