"""The station providers, against a server that reproduces each one's time zone, units and paging."""

import math
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from support.provider_server import API_KEY, get_true_value

from smogcast.models.hours import iso, to_hour
from smogcast.pipelines.feeds.providers import openaq
from smogcast.state import feeds, locations

STATION_ID_FORMATS = {"openaq": "10{}", "eea": "NL0000{}", "gios": "MzWar{}", "airnow": "06037000{}"}


@pytest.mark.parametrize(("provider", "days"), [("openaq", 8), ("eea", 12), ("gios", 12), ("airnow", 4)])
def test_each_hour_of_nearby_stations_is_stored_once(make_harness, server, provider, days):
    server.page_limit = 50
    harness = make_harness({"provider": provider, "history_days": days})
    health = harness.poll()
    assert (health.status, health.latest_data_hour, health.error, health.warnings) == (
        "ok",
        harness.current_hour - 1,
        "",
        (),
    )
    assert {series.location_id for series in locations.list_series(harness.store)} == {
        STATION_ID_FORMATS[provider].format(n) for n in (0, 1)
    }
    for n, variable in (0, "pm10"), (1, "no2"):
        expected = dict(server.list_values(n, variable, harness.current_hour - 24 * days))
        assert harness.load_values(STATION_ID_FORMATS[provider].format(n), variable) == pytest.approx(expected)
    assert (
        locations.load_locations(harness.store)[STATION_ID_FORMATS[provider].format(1)].latitude
        == server.get_position(1)[0]
    )
    assert len(feeds.list_credits(harness.store)) == 1

    archive_before = harness.dump_archive()
    server.requests.clear()
    assert harness.poll().status == "ok"
    assert harness.dump_archive() == archive_before
    assert not server.list_requests("records|archival|blob/2|findAll|locations|AQViewer|Site_Loc")


@pytest.mark.parametrize("provider", ["openaq", "eea", "gios"])
def test_outage_longer_than_lookback_leaves_no_gap(make_harness, server, provider):
    harness = make_harness(provider)
    harness.poll()
    start_hour = min(harness.load_values(STATION_ID_FORMATS[provider].format(0), "no2"))
    harness.poll(hours_later=9 * 24)
    assert harness.load_values(STATION_ID_FORMATS[provider].format(0), "no2") == dict(
        server.list_values(0, "no2", start_hour)
    )


def test_failing_sensor_catches_up_and_blocks_no_other(make_harness, server):
    harness = make_harness("openaq")
    harness.poll()
    start_hour = harness.current_hour - 120
    server.inject_fault("sensors/1000/", 500)
    for _ in range(2):
        health = harness.poll(hours_later=100)
    assert health.status == "ok" and "100 pm10" in health.error and "500" in health.error
    assert max(harness.load_values("101", "pm10")) == harness.current_hour - 1
    server.faults.clear()
    harness.poll(hours_later=1)
    assert harness.load_values("100", "pm10") == dict(server.list_values(0, "pm10", start_hour))


def test_late_and_revised_values_are_stored_but_not_backdated(make_harness, server):
    harness = make_harness("openaq")
    late_hour = harness.current_hour - 9
    revised_hour = harness.current_hour - 60
    server.value_overrides = {(0, "pm10", late_hour): None}
    harness.poll()
    server.value_overrides = {(0, "pm10", revised_hour): 77.0}
    harness.poll(hours_later=1)
    earlier_values = harness.load_values("100", "pm10", max_arrival_hour=harness.current_hour - 1)
    current_values = harness.load_values("100", "pm10")
    assert late_hour not in earlier_values and earlier_values[revised_hour] == get_true_value(0, "pm10", revised_hour)
    assert (current_values[late_hour], current_values[revised_hour]) == (get_true_value(0, "pm10", late_hour), 77)


def test_same_reading_from_two_providers_is_stored_once(make_harness, server):
    server.now = datetime(2024, 1, 15, 12, 5, tzinfo=UTC)
    server.first_hour = reading_hour = to_hour(server.now) - 2
    server.value_overrides = {(0, "pm10", reading_hour): 30, (0, "pm10", reading_hour + 1): None}
    make_harness({"provider": "airnow", "stations": ["060370000"]}).poll()
    header = "location_id,sensors_id,location,datetime,lat,lon,parameter,units,value\n"
    server.inject_fault(
        "location-100-20240115", f"{header}100,1,X,2024-01-15T11:00:00+00:00,1,2,pm10,µg/m³,30".encode()
    )
    server.inject_fault("records|/hours", 404)
    harness = make_harness({"provider": "openaq", "stations": [100], "rename": {"100": "060370000"}, "history_days": 7})
    harness.poll(hours_later=6 * 24)
    assert feeds.FeedCheckpoints(harness.store, "openaq").get("newest") == reading_hour
    assert harness.load_rows("060370000", "pm10")[["hour", "value"]].tolist() == [(reading_hour, 30)]


def test_first_listed_feed_supersedes_conflicting_feed(make_harness, server, tmp_path):
    hour = to_hour(server.now) - 3
    server.inject_fault("table.csv", f"start,station,variable,value,unit\n{iso(hour)},100,pm10,99,ug/m3\n".encode())
    harness = make_harness({"provider": "tables", "url": f"{server.url}/table.csv"}, "openaq")
    harness.poll()
    archive_before = harness.dump_archive()
    harness.poll()
    assert harness.load_values("100", "pm10")[hour] == 99 and harness.dump_archive() == archive_before


def test_eea_feed_accepts_civil_timezone(make_harness, server):
    server.now = datetime(2024, 7, 1, 11, 5, tzinfo=UTC)
    server.live_timezone = ZoneInfo("Europe/Rome")
    server.first_hour = reading_hour = to_hour(server.now) - 1  # its only row starts at 12:00 by the wall clock
    server.verified_until_hour = 0
    italian = make_harness({"provider": "eea", "clock": "Europe/Rome", "rename": {"NL00000": "Rome"}})
    italian.poll()
    assert list(italian.load_values("Rome", "pm10")) == [reading_hour]
    server.first_hour = reading_hour + 1
    server.live_timezone = ZoneInfo("Etc/GMT-1")
    german = make_harness("eea")
    german.poll(hours_later=1)
    assert list(german.load_values("NL00000", "pm10")) == [reading_hour + 1]


def test_gios_hours_are_correct_across_dst_transitions(make_harness, server):
    harness = make_harness("gios")
    for server.now in datetime(2026, 3, 29, 12, tzinfo=UTC), datetime(2026, 10, 25, 12, tzinfo=UTC):
        server.first_hour = harness.current_hour - 24
        harness.poll()
        assert harness.load_values("MzWar0", "no2").items() >= dict(server.list_values(0, "no2")).items()


@pytest.mark.parametrize("manual_sensor_id", [7, 9999])
def test_manual_sensor_does_not_hide_automatic_sensor_and_zero_is_valid(make_harness, server, manual_sensor_id):
    server.extra_gios_sensors = [(manual_sensor_id, "PM10")]
    harness = make_harness({"provider": "gios", "stations": ["MzWar0"]})
    server.value_overrides = {(0, "pm10", harness.current_hour - 2): 12, (0, "pm10", harness.current_hour - 1): 0.0}
    assert harness.poll().error == ""
    values = harness.load_values("MzWar0", "pm10")
    assert (values[harness.current_hour - 2], values[harness.current_hour - 1]) == (12, 0)
    harness.poll(hours_later=1)
    assert len(server.list_requests(f"getData/{manual_sensor_id}")) == 1


def test_lower_sensor_id_takes_precedence_without_duplicate_hours(make_harness, server):
    server.extra_gios_sensors = [(1002, "PM10")]  # it reads 100 higher
    harness = make_harness({"provider": "gios", "stations": ["MzWar0"]})
    harness.poll()
    rows = harness.load_rows("MzWar0", "pm10")
    assert rows[["hour", "value"]].tolist() == server.list_values(0, "pm10", harness.current_hour - 60)


def make_hour_row(hour, value, unit="µg/m³", name="pm10", **overrides):
    period = {"datetimeFrom": {"utc": iso(hour)}, "datetimeTo": {"utc": iso(hour + 1)}}
    return {"value": value, "parameter": {"name": name, "units": unit}, "period": period, **overrides}


def make_page(rows, declared_count=0, limit=1000):
    return {"meta": {"limit": limit, "found": declared_count}, "results": rows}


@pytest.mark.parametrize("second_page", [make_page([], 5000, 2), 404])
def test_paging_ends_at_empty_page(make_harness, server, monkeypatch, second_page):
    monkeypatch.setattr(openaq, "PAGE_SIZE", 2)
    harness = make_harness({"provider": "openaq", "stations": [100]})
    server.inject_fault(
        "1000/hours.*page=1", make_page([make_hour_row(harness.current_hour - n, n) for n in (2, 1)], ">2", 2)
    )
    server.inject_fault("1000/hours.*page=2", second_page)
    server.inject_fault("1001/hours", make_page([]))
    health = harness.poll()
    assert len(harness.load_values("100", "pm10")) == len(server.list_requests("1000/hours")) == 2
    assert not health.error
    assert any("declared 5000 rows and sent 2" in warning for warning in health.warnings) == (second_page != 404)


def test_empty_file_list_keeps_data_and_cursor_and_is_stale(make_harness, server):
    harness = make_harness("eea")
    harness.poll()
    archive_before = harness.dump_archive()
    cursor = feeds.FeedCheckpoints(harness.store, "eea").get("cursor")
    server.inject_fault("ParquetFile/urls", b"ParquetFileUrl\r\n")
    health = harness.poll(hours_later=1)
    assert health.status == "stale" and "no live files" in health.warnings[0]
    assert (harness.dump_archive(), feeds.FeedCheckpoints(harness.store, "eea").get("cursor")) == (
        archive_before,
        cursor,
    )


def test_openaq_rows_are_converted_unrounded_withdrawn_or_rejected(make_harness, server):
    harness = make_harness({"provider": "openaq", "stations": [100]})
    last_hour = harness.current_hour - 1
    harness.poll()
    unrounded_row = make_hour_row(last_hour, 0.0203, "ppm", "no2", summary={"avg": 0.02034})
    server.inject_fault("1001/hours", make_page([make_hour_row(last_hour - 1, None, "ppm", "no2"), unrounded_row]))
    server.inject_fault("1000/hours", make_page([make_hour_row(last_hour, 20, "ppb")]))
    health = harness.poll()
    values = harness.load_values("100", "no2")
    assert math.isnan(values[last_hour - 1]) and values[last_hour] == pytest.approx(20.34 * 1.9125)
    assert harness.load_values("100", "pm10")[last_hour] == get_true_value(0, "pm10", last_hour)
    assert "Skipped 1 value of PM10" in " ".join(health.warnings)


def test_openaq_credits_sources_and_requires_key(make_harness, server, monkeypatch):
    harness = make_harness("openaq")
    harness.poll()
    assert feeds.list_credits(harness.store)[0].endswith("; Simulated Agency")
    monkeypatch.setenv("OPENAQ_API_KEY", "")
    assert "OPENAQ_API_KEY" in harness.poll().error
    assert all(headers["X-API-Key"] == API_KEY for _, headers in server.requests)


def test_eea_file_url_on_another_server_is_rejected(make_harness, server):
    other_url = server.url.replace("http:", "https:")
    server.inject_fault("ParquetFile/urls", f"ParquetFileUrl\n{other_url}/blob/1/NL/SPO.0_pm10_1.parquet".encode())
    assert "another server" in make_harness("eea").poll().error


def test_unmatched_and_inapplicable_settings_are_reported(make_harness):
    assert "larger radius" in make_harness({"provider": "gios", "radius_km": 0.1}).poll().error
    warnings = make_harness({"provider": "gios", "stations": ["MzWar0", "Typo"], "clock": "UTC"}).poll().warnings
    assert warnings == ("`clock` does not apply to gios.", "The provider has no sensor for these stations: Typo.")
