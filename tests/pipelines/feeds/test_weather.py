"""Open-Meteo, CAMS and MET Norway: what is stored must carry the right run and arrival."""

from datetime import timedelta

import numpy as np
import pytest
from support.provider_server import API_KEY, Fault, get_weather_value

from smogcast.models import replay
from smogcast.models.core.quality_control import NWP_LOOKBACK_HOURS
from smogcast.models.core.region import Region
from smogcast.models.core.weather_input.combination import combine_weather_models
from smogcast.pipelines import regions
from smogcast.pipelines.feeds.providers import open_meteo
from smogcast.state import archive, feeds, locations

SITE = "52.10N5.10E"
MET_NORWAY_FEED = {"provider": "met-norway", "contact": "me@example.org"}


def test_runs_keep_start_hour_and_never_arrive_before_publication(make_harness, server):
    harness = make_harness({"provider": "open-meteo", "history_days": 10})
    health = harness.poll()
    assert (health.status, health.latest_data_hour, health.warnings) == ("ok", server.latest_run_hour, ())
    rows = harness.load_rows(SITE, "boundary_layer_height", is_forecast=True)
    archived_run_hours = [run for run in range(harness.current_hour - 240, harness.current_hour - 12) if run % 12 == 0]
    assert np.unique(rows["run"]).tolist() == [*archived_run_hours, server.latest_run_hour]
    assert (rows["hour"] >= rows["run"]).all() and (rows["hour"] - rows["run"]).max() == 95
    assert (
        rows["seen"] == np.where(rows["run"] == server.latest_run_hour, harness.current_hour, rows["run"] + 7)
    ).all()
    assert rows["value"].tolist() == [
        get_weather_value("boundary_layer_height", *row) for row in rows[["hour", "run"]].tolist()
    ]
    # Rain is timestamped at the end of its hour.
    run = archived_run_hours[0]
    assert harness.load_values(SITE, "precipitation", run_hour=run)[run + 5] == get_weather_value(
        "precipitation", run + 6, run
    )

    past_weather_rows = harness.load_rows(SITE, "temperature")
    assert sorted(past_weather_rows["hour"]) == list(range(harness.current_hour - 240, harness.current_hour - 24))
    assert (past_weather_rows["seen"] > past_weather_rows["hour"] + 24).all()

    archive_before = harness.dump_archive()
    server.requests.clear()
    assert harness.poll().status == "ok" and harness.dump_archive() == archive_before
    assert not server.list_requests("v1/forecast")


def test_run_is_fetched_once_after_propagation_and_missed_runs_follow(make_harness, server):
    harness = make_harness("open-meteo")
    harness.poll()
    first_run_hour = server.latest_run_hour
    new_run_metadata = {
        "last_run_initialisation_time": (first_run_hour + 6) * 3600,
        "last_run_availability_time": server.now.timestamp(),
    }
    server.inject_fault("meta.json", new_run_metadata, times=1)
    assert harness.poll().latest_data_hour == first_run_hour
    server.requests.clear()
    harness.poll(hours_later=48)
    rows = harness.load_rows(SITE, "temperature", is_forecast=True)
    assert np.unique(rows["run"][rows["run"] >= first_run_hour] - first_run_hour).tolist() == [0, 12, 24, 36, 48]
    assert len(server.list_requests("run=")) == 3
    assert (rows["seen"][rows["run"] > first_run_hour] > harness.current_hour - 48).all()


def test_feed_without_new_runs_becomes_stale(make_harness, server):
    harness = make_harness("cams")
    assert harness.poll().status == "ok"
    run = server.latest_run_hour
    assert harness.load_values(SITE, "no2", run_hour=run)[run + 30] == get_weather_value(
        "nitrogen_dioxide", run + 30, run
    )
    assert all(series.is_forecast for series in locations.list_series(harness.store))
    assert "cams_europe" in server.list_requests("air-quality")[0]
    server.inject_fault("meta.json", server.handle_open_meteo_metadata({}, {}))
    assert harness.poll(hours_later=24).status == "ok"
    assert harness.poll(hours_later=24).status == "stale"


def test_all_null_variable_is_reported_and_others_are_kept(make_harness, server):
    server.null_weather_variables = {"boundary_layer_height"}
    harness = make_harness("open-meteo")
    health = harness.poll()
    assert health.status == "ok" and "boundary_layer_height" in health.warnings[0]
    assert len(harness.load_values(SITE, "wind_speed", run_hour=server.latest_run_hour)) == 96
    assert "boundary_layer_height" not in {series.variable for series in locations.list_series(harness.store)}


def test_run_missing_from_archive_is_not_an_error(make_harness, server):
    server.inject_fault(
        "run=", (200, b"Unexpected error while streaming data: modelRunUnavailable(domain: x)"), times=2
    )
    server.first_hour += 24 * 8
    health = make_harness("open-meteo").poll()
    assert (health.status, health.error) == ("ok", "")


def test_failing_archive_does_not_block_latest_run(make_harness, server):
    server.inject_fault("/v1/", 500)
    harness = make_harness("open-meteo")
    assert harness.poll().status == "failing"
    server.faults = [Fault("run=|archive", 500)]
    assert harness.poll(hours_later=1).latest_data_hour == server.latest_run_hour


def test_rejection_reason_is_quoted_without_key(make_harness, server, monkeypatch, caplog):
    monkeypatch.setenv("OPEN_METEO_API_KEY", API_KEY)
    server.inject_fault("air-quality", (400, {"error": True, "reason": f"The key {API_KEY} has expired"}))
    health = make_harness("cams").poll()
    assert health.status == "failing" and "The key *** has expired" in health.error
    assert "apikey=" in server.list_requests("air-quality")[0] and "the-tests" not in caplog.text


def test_backfill_stops_at_daily_quota_and_resumes_next_day(make_harness, server, monkeypatch):
    monkeypatch.setattr(open_meteo, "FREE_TIER_DAILY_DOWNLOADS", 4)
    harness = make_harness({"provider": "open-meteo", "history_days": 10})
    assert harness.poll().warnings == ("3 of 7 downloads of history are still to come.",)
    assert harness.poll(hours_later=1).warnings
    assert not harness.poll(hours_later=23).warnings


def test_weather_sites_follow_stations_found_in_same_poll(make_harness, server):
    harness = make_harness(
        {"provider": "cams", "near": None}, {"provider": "gios", "near": None, "stations": ["MzWar0", "MzWar2"]}
    )
    assert harness.poll().status == "ok"
    assert {series.location_id for series in locations.list_series(harness.store) if series.is_forecast} == {
        "52.11N5.10E",
        "55.10N5.10E",
    }


def test_weather_feed_without_coordinates_names_setting(make_harness):
    assert "near = [LAT, LON]" in make_harness({"provider": "cams", "near": None}).poll().error


def test_met_norway_steps_are_resampled_and_cache_headers_respected(make_harness, server):
    harness = make_harness(MET_NORWAY_FEED)
    assert harness.poll().status == "ok"
    run = server.latest_run_hour
    leads = range(7, harness.current_hour + 96 - run)
    assert harness.load_values(SITE, "temperature", run_hour=run) == pytest.approx(
        {run + lead: lead / 10 for lead in leads}
    )
    assert harness.load_values(SITE, "precipitation", run_hour=run) == {run + lead: 0.5 for lead in leads}
    assert set(harness.load_rows(SITE, "temperature", is_forecast=True)["seen"]) == {harness.current_hour}
    assert feeds.list_credits(harness.store) == ["Weather: MET Norway (NLOD 2.0, CC BY 4.0)"]

    archive_before = harness.dump_archive()
    server.now += timedelta(minutes=10)
    assert harness.poll().status == "ok" and len(server.requests) == 1
    assert harness.poll(hours_later=1).status == "ok" and "If-Modified-Since" in server.requests[1][1]
    assert harness.dump_archive() == archive_before


def test_met_norway_is_not_called_without_contact(make_harness, server):
    assert "`contact`" in make_harness("met-norway").poll().error and not server.requests


def replay_latest_issue(harness):
    (region,) = regions.build_regions(harness.store, harness.settings)
    (issue,) = replay.replay_issues(region, archive.load_arrivals(harness.store, region), [harness.current_hour])
    return issue


def test_two_weather_models_keep_their_own_runs_and_are_averaged(make_harness, server, monkeypatch):
    monkeypatch.setattr(open_meteo.OpenMeteo, "lookback_hours", 25)
    server.first_hour = server.latest_run_hour
    server.offset_by_model = {"icon_eu": 2}
    feed_tables = ["open-meteo", {"provider": "open-meteo", "name": "icon", "model": "icon_eu"}, "gios"]
    harness = make_harness(*feed_tables)
    assert harness.poll().warnings == ()
    run = server.latest_run_hour
    hour = harness.current_hour
    first_value = get_weather_value("temperature_2m", hour, run)
    assert harness.load_values(SITE, "temperature", run_hour=run)[hour] == first_value
    assert harness.load_values(f"{SITE}-icon", "temperature", run_hour=run)[hour] == first_value + 2

    issue = replay_latest_issue(harness)
    assert issue.region.sites == (SITE, f"{SITE}-icon")
    nwp = dict(zip(issue.region.weather_variables, issue.inputs.nwp[0, NWP_LOOKBACK_HOURS].T, strict=True))
    for name in "temperature", "wind_speed_100m", "cloud_cover":
        assert nwp[name] == pytest.approx([first_value + 1] * 2)
    for name in "temperature_925hpa", "temperature_850hpa":  # which only the second model has
        assert nwp[name] == pytest.approx([first_value + 2] * 2)

    reordered_harness = make_harness(*reversed(feed_tables))
    reordered_harness.poll(hours_later=6)
    expected = get_weather_value("temperature_2m", hour, run + 6)
    assert harness.load_values(SITE, "temperature", run_hour=run + 6)[hour] == expected


def test_models_are_averaged_around_north_and_without_an_outdated_run():
    region = Region("town", (), (), (), weather_variables=("wind_direction", "wind_speed"), site_groups=((0, 2),))
    nwp = np.array([[350, 2], [90, 9], [20, 4]], float)[None].repeat(2, axis=0)
    run_hours = np.array([[100, 100, 76], [100, 100, 75]])[..., None].repeat(2, axis=2)
    expected = [[[5, 3], [90, 9], [5, 3]], [[350, 2], [90, 9], [350, 2]]]
    np.testing.assert_allclose(combine_weather_models(nwp, run_hours, region), expected)


def test_past_cams_values_arrive_after_their_hour_and_are_no_weather(make_harness, server):
    harness = make_harness({"provider": "cams", "history_days": 10}, "gios")
    assert harness.poll().warnings == ()
    rows = harness.load_rows(SITE, "pm10", is_forecast=True)
    past_rows = rows[rows["run"] != server.latest_run_hour]
    assert sorted(past_rows["hour"]) == list(range(harness.current_hour - 240, harness.current_hour - 72))
    assert (past_rows["seen"] > past_rows["hour"]).all() and (past_rows["seen"] <= past_rows["hour"] + 24).all()
    issue = replay_latest_issue(harness)
    assert not issue.region.weather_variables
    assert np.isfinite(issue.outside_forecasts["cams"].prediction.mean).all()
