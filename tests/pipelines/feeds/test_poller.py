"""Concurrency of feeds and the tick, resumable backfills, table feeds, and a custom provider."""

import re
import sys
import threading
from importlib import invalidate_caches
from pathlib import Path

import pytest
from support.provider_server import API_KEY, get_true_value
from support.servers import wait_until

from smogcast.models.hours import iso
from smogcast.pipelines.feeds import poller, providers
from smogcast.state import archive, feeds

TABLE_TEMPLATE = "start,station,variable,value,unit\n{},T,pm10,{},ug/m3\n"


@pytest.fixture
def start_poller(server):
    """A function that starts a poller's sessions. They are stopped at teardown."""
    pollers = []

    def start(harness):
        feed_poller = poller.Poller(harness.settings)
        pollers.append(feed_poller)
        feed_poller.start_sessions(server.now)
        return feed_poller

    yield start
    server.shutdown_event.set()
    for feed_poller in pollers:
        feed_poller.stop_event.set()
        feed_poller.join_sessions()


@pytest.mark.parametrize("fault", ["hang", "drip"])
@pytest.mark.parametrize("is_first_tick", [True, False])
def test_unresponsive_provider_blocks_neither_tick_nor_other_feeds(
    make_harness, server, start_poller, monkeypatch, fault, is_first_tick
):
    server.inject_fault("/v3/", fault)
    harness = make_harness({"provider": "openaq", "timeout": 120}, "gios", "cams")
    if not is_first_tick:
        archive.advance_watermark(harness.store, harness.current_hour - 1)
    feed_poller = start_poller(harness)
    wait_until(lambda: [feed.status for feed in harness.get_health_by_feed().values()] == ["ok", "ok"])
    monkeypatch.setattr(poller, "IDLE_TIMEOUT_SECONDS", 0.05)
    feed_poller.wait_for_polls()
    assert "openaq" not in harness.get_health_by_feed()  # it is still waiting for its response

    def is_polled_again():
        # A feed is skipped while the thread of its previous session is still exiting.
        feed_poller.start_sessions(server.now)
        return len(server.list_requests("getData")) >= 8

    wait_until(is_polled_again)
    assert len(server.list_requests("/v3/")) == 1


def test_only_first_tick_waits_for_backfill(make_harness, server, start_poller):
    harness = make_harness({"provider": "gios", "history_days": 12})
    start_poller(harness).wait_for_polls()
    assert min(harness.load_values("MzWar1", "no2")) == server.first_hour

    archive.advance_watermark(harness.store, harness.current_hour)
    server.inject_fault("records", "hang")
    harness = make_harness({"provider": "openaq", "history_days": 12, "timeout": 120})
    start_poller(harness).wait_for_polls()
    assert max(harness.load_values("100", "no2")) == harness.current_hour - 1
    assert min(harness.load_values("100", "no2")) == harness.current_hour - 120


def test_interrupted_backfill_resumes(make_harness, server):
    harness = make_harness({"provider": "gios", "history_days": 12})
    stop_event = threading.Event()
    progress_reports = []

    def record_progress(*progress):
        progress_reports.append(progress)
        if progress[1] == 2:
            stop_event.set()

    assert "2 of 4 downloads" in harness.poll(report_progress=record_progress, stop_event=stop_event).warnings[0]
    assert not harness.poll(hours_later=30, report_progress=record_progress).warnings
    assert progress_reports == [("gios", completed_count, 4) for completed_count in (0, 1, 2, 2, 3, 4)]
    assert len(server.list_requests("archivalData")) == 4
    assert harness.load_values("MzWar1", "pm10") == dict(server.list_values(1, "pm10"))
    # Backfilled rows get their usual arrival hour, although they were stored after a tick.
    assert harness.load_rows("MzWar1", "pm10")["seen"].min() == server.first_hour + 2


def test_failed_backfill_is_reported_and_retried(make_harness, server):
    server.inject_fault("archivalData/getDataBySensor/1000", 500, times=3)
    harness = make_harness({"provider": "gios", "history_days": 12})
    assert re.match("1 of 4 downloads .* answered 500", harness.poll().warnings[0])
    assert not harness.poll().warnings and len(server.list_requests("archivalData")) == 7


def test_feed_removed_from_settings_is_not_reported(make_harness):
    make_harness("cams").poll()
    harness = make_harness()
    poller.Poller(harness.settings).start_sessions(harness.server.now)
    assert not harness.get_health_by_feed()


def test_table_url_takes_secrets_from_environment(make_harness, server, monkeypatch, caplog):
    harness = make_harness(
        {"provider": "tables", "url": f"{server.url}/table.csv?key=${{TOKEN}}", "credit": "The city"}
    )
    assert "TOKEN" in harness.poll().error
    monkeypatch.setenv("TOKEN", API_KEY)
    server.inject_fault("table", (400, b"bad request /table.csv?key=k3y%2Fof%2Bthe-tests"), times=1)
    assert "key=***" in harness.poll().error
    assert harness.poll().status == "ok" and harness.load_values("T1", "no2") == dict(server.list_values(1, "no2"))
    assert server.list_requests("key=k3y%2Fof%2Bthe-tests$") and feeds.list_credits(harness.store) == ["The city"]
    assert "the-tests" not in caplog.text + "".join(harness.store.db.iterdump())


def test_directory_feed_reads_each_file_version_once(make_harness, tmp_path):
    harness = make_harness({"provider": "tables", "folder": "drop"})
    assert "no folder" in harness.poll().error
    directory = tmp_path / "drop" / "july"
    directory.mkdir(parents=True)
    last_hour = harness.current_hour - 1
    for n in range(4):
        (directory / f"bad{n}.csv").write_text("<html>")
    (directory / "good.csv").write_text(TABLE_TEMPLATE.format(iso(last_hour), 10))
    (directory / "coming.csv.part").write_text(TABLE_TEMPLATE.format(iso(last_hour - 1), 1))
    for _ in range(2):
        health = harness.poll()
        assert health.status == "ok" and "bad0.csv" in health.error and len(health.warnings) == 3
    (directory / "good.csv").write_text(TABLE_TEMPLATE.format(iso(last_hour), 10.5))
    harness.poll(hours_later=1)
    assert harness.load_rows("T", "pm10")[["hour", "value"]].tolist() == [(last_hour, 10), (last_hour, 10.5)]
    assert harness.poll(hours_later=12).status == "stale"


def test_future_readings_are_dropped_with_warning(make_harness, server):
    harness = make_harness({"provider": "tables", "url": f"{server.url}/table.csv"})
    rows = "".join(f"{iso(harness.current_hour + n)},T,pm10,0,ug/m3\n" for n in range(3))
    server.inject_fault("table", (TABLE_TEMPLATE.format(iso(harness.current_hour - 1), 40) + rows).encode())
    assert "check the clock" in harness.poll().warnings[0]
    assert harness.load_values("T", "pm10") == {harness.current_hour - 1: 40}


def test_documented_provider_example_works(make_harness, server, tmp_path, monkeypatch):
    docs = (Path(__file__).parents[3] / "docs" / "feeds.md").read_text(encoding="utf-8")
    (tmp_path / "my_city.py").write_text(re.search(r"```python\n(.*?)```", docs, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.setattr(providers, "__path__", [*providers.__path__, str(tmp_path)])
    monkeypatch.setitem(providers.PROVIDERS, *re.search(r'`"(my-city)": "(.*?)",`', docs).groups())
    invalidate_caches()
    harness = make_harness("my-city")
    assert harness.poll().status == "ok"
    assert harness.load_values("T0", "pm10")[harness.current_hour - 1] == get_true_value(
        0, "pm10", harness.current_hour - 1
    )
    del sys.modules[f"{providers.__name__}.my_city"]


def test_future_rows_of_unchanged_table_never_become_measurements(make_harness, server):
    harness = make_harness({"provider": "tables", "url": f"{server.url}/table.csv"})
    first_hour = harness.current_hour - 1
    placeholders = "".join(f"{iso(harness.current_hour + n)},T,pm10,5,ug/m3\n" for n in range(3))
    table = TABLE_TEMPLATE.format(iso(first_hour), 40) + placeholders
    for hours_later in (0, 3):
        server.inject_fault("table", table.encode())
        harness.poll(hours_later)
    assert harness.load_values("T", "pm10") == {first_hour: 40}


def test_paused_writer_in_feed_directory_gives_no_truncated_value(make_harness, tmp_path):
    harness = make_harness({"provider": "tables", "folder": "drop"})
    (tmp_path / "drop").mkdir()
    hour = harness.current_hour - 2
    (tmp_path / "drop" / "upload.csv.partial").write_text(TABLE_TEMPLATE.format(iso(hour - 1), 1))
    with (tmp_path / "drop" / "logger.csv").open("w") as file:
        file.write(f"time,station,pm10\n{iso(hour)},T,120\n{iso(hour + 1)},T,1")
        file.flush()
        harness.poll()
        file.write("85\n")
    harness.poll(hours_later=1)
    assert harness.load_rows("T", "pm10")[["hour", "value"]].tolist() == [(hour, 120), (hour + 1, 185)]


def test_table_feed_stores_a_named_forecast(make_harness, tmp_path):
    (tmp_path / "official").mkdir()
    (tmp_path / "official" / "today.csv").write_text("date,station,run,PM10\n2026-07-16,T0,2026-07-15T07:00Z,40\n")
    harness = make_harness({"provider": "tables", "folder": "official", "forecast": "official"})
    assert harness.poll().status == "ok"
    values = harness.load_values("T0", "pm10@official@day", run_hour=harness.current_hour - 1)
    assert list(values.values()) == [40] * 24
