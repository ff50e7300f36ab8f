"""`smogcast feeds check`."""

import json

import pytest
import tomli_w
from support.provider_server import API_KEY, get_true_value, get_weather_value
from support.service_harness import run_cli

from smogcast.models.hours import iso, to_hour


def run_check(server, directory, *feed_tables):
    feeds = [{"url": server.url, "near": server.centre, **table} for table in feed_tables]
    (directory / "smogcast.toml").write_text(tomli_w.dumps({"feeds": feeds}))
    result = run_cli("feeds", "check", "--format", "json", "--now", server.now.isoformat(), cwd=directory, check=False)
    return result, json.loads(result.out)


def test_each_feed_shows_its_newest_value_from_one_download_and_no_store_is_created(server, tmp_path):
    station_feeds = [{"provider": name} for name in ("eea", "gios", "openaq", "airnow")]
    other_feeds = [
        {"provider": "tables", "url": f"{server.url}/table.csv"},
        {"provider": "open-meteo"},
        {"provider": "cams"},
        {"provider": "met-norway", "contact": "me@example.org"},
    ]
    result, rows = run_check(server, tmp_path, *station_feeds, *other_feeds)
    assert result.code == 0 and result.err.count(": ok.") == 8
    row_by_series = {(row["feed"], row["variable"]): row for row in rows}
    hour = to_hour(server.now)
    for feed in "eea", "gios", "openaq", "airnow", "tables":
        row = row_by_series[feed, "no2" if feed == "eea" else "pm10"]
        assert (row["time"], row["unit"], row["run"]) == (iso(hour - 1), "µg/m³", None)
        assert row["value"] == pytest.approx(get_true_value(0, row["variable"], hour - 1))
    wind = row_by_series["open-meteo", "wind_speed"]
    run = server.latest_run_hour
    assert (wind["time"], wind["run"], wind["unit"]) == (iso(hour), iso(run), "m/s")
    assert wind["value"] == get_weather_value("wind_speed_10m", hour, run)
    assert len(server.list_requests("/blob/|getData|/hours|HourlyData|table.csv|^/v1/|compact")) == 8
    assert [path.name for path in tmp_path.iterdir()] == ["smogcast.toml"]


def test_failing_and_stale_feeds_are_named_without_the_key_and_the_rest_are_shown(server, tmp_path):
    server.inject_fault("/hours", (401, {"detail": API_KEY}))
    server.inject_fault("table.csv", b"start,station,variable,value,unit\n2026-07-01T00:00Z,T,pm10,7,ug/m3\n")
    server.inject_fault("getData/1000", 500)
    feeds = {"provider": "openaq"}, {"provider": "tables", "url": f"{server.url}/table.csv"}, {"provider": "gios"}
    result, rows = run_check(server, tmp_path, *feeds)
    assert result.code == 1 and API_KEY not in result.err
    assert "openaq: failed: 127.0.0.1 answered 401" in result.err and "is 344 h old" in result.err
    assert "gios: ok." in result.err and "MzWar0 pm10: 127.0.0.1 answered 500" in result.err
    assert [(row["feed"], row["variable"]) for row in rows] == [("tables", "pm10"), ("gios", "no2")]


def test_check_uses_the_stored_catalogue_and_changes_nothing(make_harness, server, tmp_path):
    harness = make_harness("gios")
    harness.poll()
    dump_before = list(harness.store.db.iterdump())
    server.requests.clear()
    assert run_check(server, tmp_path, {"provider": "gios", "history_days": 0})[0].code == 0
    assert len(server.requests) == 1 and list(harness.store.db.iterdump()) == dump_before
