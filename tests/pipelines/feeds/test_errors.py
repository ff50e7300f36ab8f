"""Servers that return errors, hang, or send truncated or oversized responses."""

import gzip
import logging
import time
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from support.provider_server import API_KEY, OPENAQ_RESET_SECONDS, FakeProviderServer, Fault

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.feeds import client
from smogcast.pipelines.feeds.errors import FatalFeedError
from smogcast.pipelines.feeds.poll_state import PollState

DATA_PATH_PATTERNS = {
    "openaq": "/hours",
    "eea": "/blob/",
    "gios": "getData",
    "airnow": "HourlyData",
    "open-meteo": "/v1/",
    "cams": "/v1/",
    "met-norway": "compact",
    "tables": "table.csv",
}
ERROR_TEXT_BY_FAULT = {
    401: "answered 401",
    429: "answered 429",
    500: "answered 500",
    "cut": "truncated",
    "hang": "timed out",
}


def make_feed_table(provider, server, **overrides):
    required_settings = {"met-norway": {"contact": "me@example.org"}, "tables": {"url": f"{server.url}/table.csv"}}
    return {"provider": provider, **required_settings.get(provider, {}), **overrides}


@pytest.mark.parametrize("provider", DATA_PATH_PATTERNS)
def test_provider_reports_each_fault_stores_nothing_and_recovers(make_harness, server, provider):
    server.first_hour = server.latest_run_hour  # little data, for speed
    server.inject_fault(DATA_PATH_PATTERNS[provider], 500)
    harness = make_harness(make_feed_table(provider, server))
    harness.poll()  # reads the catalogue with the default timeout
    for response, expected_text in ERROR_TEXT_BY_FAULT.items():
        server.faults = [Fault(DATA_PATH_PATTERNS[provider], response)]
        server.requests.clear()
        health = make_harness(make_feed_table(provider, server, timeout=0.02 if response == "hang" else 20)).poll()
        assert health.status == "failing" and expected_text in health.error
        assert len(server.list_requests(DATA_PATH_PATTERNS[provider])) <= 9 and not harness.dump_archive()
    server.faults = [Fault(DATA_PATH_PATTERNS[provider], b"<html>Maintenance</html>")]
    assert harness.poll().status != "ok" and not harness.dump_archive()
    server.faults = [Fault(DATA_PATH_PATTERNS[provider], response, 1) for response in (429, "cut")]
    health = harness.poll()
    assert (health.status, health.error) == ("ok", "")


EMPTY_RESPONSES = {
    "openaq": {"meta": {"limit": 1000, "found": 0}, "results": []},
    "gios": {"Lista danych pomiarowych": [], "totalPages": 0},
    "airnow": b"",
    "tables": b"start,station,variable,value,unit\n",
}


@pytest.mark.parametrize("provider", EMPTY_RESPONSES)
def test_empty_success_response_is_not_healthy(make_harness, server, provider):
    server.first_hour = server.latest_run_hour
    harness = make_harness(make_feed_table(provider, server))
    assert harness.poll().status == "ok"
    archive_before = harness.dump_archive()
    server.inject_fault(DATA_PATH_PATTERNS[provider], EMPTY_RESPONSES[provider])
    for _ in "fetched", "not modified":
        assert harness.poll().status != "ok"
    assert harness.dump_archive() == archive_before


def test_old_data_and_unpolled_feed_are_stale(make_harness, server):
    harness = make_harness(make_feed_table("tables", server))
    server.inject_fault("table.csv", server.handle_table({}, {}))
    assert [harness.poll(hours).status for hours in (0, 5, 6)] == ["ok", "ok", "stale"]
    server.faults.clear()
    assert harness.poll().status == "ok"
    server.now = server.now.replace(day=server.now.day + 1)
    assert harness.get_health_by_feed()["tables"].status == "stale"


def test_rejected_key_is_sent_once_and_redacted(make_harness, server, caplog):
    server.inject_fault("/hours", (401, {"detail": f"Invalid credentials {API_KEY}"}))
    health = make_harness("openaq").poll()
    assert len(server.list_requests("/hours")) == 1 and "check the key" in health.error
    assert API_KEY not in health.error + caplog.text and "401" in caplog.text


def test_key_is_not_sent_across_redirect_to_another_server(make_harness, server):
    with FakeProviderServer(server.now) as other_server:
        server.inject_fault("/v3/", (302, b"", {"Location": f"{other_server.url}/v3/locations"}))
        assert "redirects to another server" in make_harness("openaq").poll().error and not other_server.requests
        server.inject_fault("table.csv", (302, b"", {"Location": f"{other_server.url}/table.csv"}))
        assert make_harness(make_feed_table("tables", server)).poll().status == "ok"


@pytest.fixture
def http(monkeypatch):
    """A client limited to two calls in ten seconds, on a fake clock that advances only when it sleeps."""
    clock = SimpleNamespace(now=time.monotonic(), sleep_durations=[])

    def sleep(seconds):
        clock.now += seconds
        if seconds > 0:
            clock.sleep_durations.append(round(seconds, 3))

    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 1)
    http = client.HttpClient(20, [(2, 10)], PollState(SimpleNamespace(wait=sleep)), {}, "")
    http.sleep_durations = clock.sleep_durations
    yield http
    http.close()


def test_requests_respect_rate_limit(http, server):
    for _ in range(5):
        http.fetch(f"{server.url}/data/ecmwf_ifs/static/meta.json")
    assert http.sleep_durations == [10, 10]


@pytest.mark.parametrize(
    ("response", "times", "expected_sleeps"),
    [
        (503, 2, [1, 2]),
        (429, 6, [1, 2, 4, 8, 16, 32]),
        ((429, b"", {"Retry-After": "17"}), 1, [17]),
        ((429, b"", {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "41"}), 1, [41]),
    ],
)
def test_backoff_doubles_unless_server_requests_longer_delay(http, server, response, times, expected_sleeps):
    http.rate_limits = ()
    server.inject_fault("meta", response, times)
    assert (
        http.fetch(f"{server.url}/data/ecmwf_ifs/static/meta.json").status_code == 200
        and http.sleep_durations == expected_sleeps
    )


def test_exhausted_openaq_quota_delays_the_next_request_until_its_reset(http, server):
    """Another program that shares the key has used most of this minute's calls."""
    http.rate_limits = ()
    server.openaq_remaining_calls = 2
    fetch_location = partial(http.fetch, f"{server.url}/v3/locations/100", headers={"X-API-Key": API_KEY})
    fetch_location()
    fetch_location()
    assert http.sleep_durations == []
    server.openaq_remaining_calls = 60
    fetch_location()
    assert http.sleep_durations == [OPENAQ_RESET_SECONDS]


def test_long_retry_after_aborts_without_sleeping(http, server):
    server.inject_fault("", (429, b"", {"Retry-After": "3600"}))
    with pytest.raises(FatalFeedError, match="60 minutes"):
        http.fetch(server.url)
    assert not http.sleep_durations


def test_trickling_response_times_out(http, server):
    server.inject_fault("", "drip")
    http.timeout_seconds = 0.05
    with pytest.raises(SmogcastError, match="timed out"):
        http.fetch(server.url)


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        ((200, b"", {"Content-Length": 2**40}), "over the limit"),
        ((200, bytes(2**21), {"Content-Length": None}), "over the limit"),
        ((200, gzip.compress(bytes(2**23)), {"Content-Encoding": "gzip"}), "over the limit"),
        ((200, gzip.compress(gzip.compress(b"x")), {"Content-Encoding": "gzip, gzip"}), "not requested"),
        ((302, b"", {"Location": "/"}), "redirects more than"),
    ],
    ids=["declared", "undeclared", "gzip-bomb", "stacked", "loop"],
)
def test_response_over_limits_is_rejected_without_retry(http, server, monkeypatch, response, expected_text):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 2**20)
    server.inject_fault("", response)
    with pytest.raises(SmogcastError, match=expected_text):
        http.fetch(server.url)
    assert not http.sleep_durations


def test_paging_stops_at_page_limit(make_harness, server):
    server.inject_fault("getData", {"Lista danych pomiarowych": [{}], "totalPages": 10**9})
    assert "more than 50 pages" in make_harness({"provider": "gios", "stations": ["MzWar0"]}).poll().error


def test_httpx_logs_other_requests_but_not_feed_urls(make_harness, server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPEN_METEO_API_KEY", API_KEY)
    assert make_harness("cams").poll().status == "ok"
    assert server.list_requests("apikey=.*the-tests")
    assert "the-tests" not in caplog.text

    httpx.get(f"{server.url}/unrelated", timeout=60)
    assert f"GET {server.url}/unrelated" in caplog.text
