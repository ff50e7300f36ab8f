"""Limits, labels and malformed rows of the real services, as the loopback server reproduces them."""

import gzip
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from support.provider_server import API_KEY, get_true_value

from smogcast.models.hours import iso, to_hour, to_time
from smogcast.pipelines.feeds import client, poller
from smogcast.pipelines.feeds.errors import PollDeadlineError
from smogcast.pipelines.feeds.providers import gios
from smogcast.pipelines.feeds.providers.airnow import AirNow
from smogcast.pipelines.feeds.providers.open_meteo import OpenMeteo
from smogcast.state import feeds, locations

SITE = "52.10N5.10E"


@pytest.fixture(autouse=True)
def short_lookback(monkeypatch):
    """Spare the downloads of single hours and archived runs."""
    monkeypatch.setattr(AirNow, "lookback_hours", 2)
    monkeypatch.setattr(OpenMeteo, "lookback_hours", 25)


@pytest.mark.parametrize(
    ("provider_name", "gas", "factor"), [("CPCB", "no2", 1), ("CPCB", "nox", 1912.5), ("AirNow", "no2", 1.9125)]
)
def test_only_cpcb_gases_labelled_ppb_are_read_in_the_units_of_their_importer(
    make_harness, server, provider_name, gas, factor
):
    server.openaq_provider = provider_name
    server.openaq_gas_name = gas
    server.openaq_gas_unit = "ppb"
    harness = make_harness({"provider": "openaq", "stations": [100], "history_days": 6})
    harness.settings = harness.settings.model_copy(update={"pollutants": [gas]})
    warnings = harness.poll().warnings
    expected = {hour: factor * value for hour, value in server.list_values(0, gas, harness.current_hour - 144)}
    assert harness.load_values("100", gas) == pytest.approx(expected)
    assert any("labelled ppb" in warning for warning in warnings) == (provider_name == "CPCB")


def test_key_without_archive_access_gets_recent_weather_and_is_told_the_plan(make_harness, server, monkeypatch):
    monkeypatch.setenv("OPEN_METEO_API_KEY", API_KEY)
    server.has_professional_plan = False
    harness = make_harness({"provider": "open-meteo", "history_days": 200})
    health = harness.poll()
    assert (health.status, health.error, len(health.warnings)) == ("ok", "", 1)
    assert "Professional plan" in health.warnings[0]
    hours = sorted(harness.load_values(SITE, "temperature"))
    assert hours == list(range(harness.current_hour - 90 * 24, harness.current_hour - 24))
    assert len(server.list_requests("archive|run=")) == 1
    assert all("apikey=" in path for path in server.list_requests("/v1/"))


@pytest.mark.parametrize(
    ("model", "expected_text"),
    [("icon_eu", ""), ("gfs_global", ""), ("icon_seamless", "several models"), ("ifs", "lists no runs")],
)
def test_model_name_is_translated_for_its_metadata_or_rejected_with_examples(
    make_harness, server, model, expected_text
):
    server.first_hour = server.latest_run_hour
    health = make_harness({"provider": "open-meteo", "model": model}).poll()
    if expected_text:
        assert health.status == "failing" and expected_text in health.error and "icon_eu" in health.error
    else:
        assert (health.latest_data_hour, health.error) == (server.latest_run_hour, "")
        assert f"models={model}" in server.list_requests("/v1/forecast")[0]


def limit_sensor_requests(monkeypatch, max_count):
    """Let each deadline pass after `max_count` requests for a sensor's hours, as OpenAQ's rate limit would."""
    fetch = client.HttpClient.fetch
    counts_by_deadline = {}

    def fetch_within_quota(http, url, *arguments, **options):
        deadline = http.poll_state.deadline
        counts_by_deadline[deadline] = counts_by_deadline.get(deadline, 0) + ("/hours" in url)
        if counts_by_deadline[deadline] > max_count:
            raise PollDeadlineError("the poll reached its deadline")
        return fetch(http, url, *arguments, **options)

    monkeypatch.setattr(client.HttpClient, "fetch", fetch_within_quota)


def test_sensors_beyond_the_deadline_are_polled_after_it(make_harness, server, monkeypatch):
    monkeypatch.setattr(poller, "POLL_TIMEOUT_SECONDS", 30)
    monkeypatch.setattr("smogcast.pipelines.feeds.providers.openaq.OpenAQ.rate_limits", ((3, 40),))
    sleep = client.HttpClient.sleep_within_deadline

    def skip_permitted_sleep(http, seconds):
        sleep(http, seconds if time.monotonic() + seconds >= http.poll_state.deadline else 0)

    monkeypatch.setattr(client.HttpClient, "sleep_within_deadline", skip_permitted_sleep)
    health = make_harness("openaq").poll()
    assert (health.status, health.error, len(server.list_requests("/hours"))) == ("ok", "", 4)


def test_sensors_beyond_the_whole_session_come_first_in_the_next(make_harness, server, monkeypatch):
    limit_sensor_requests(monkeypatch, 1)
    harness = make_harness("openaq")
    for _ in range(3):
        assert "deadline" in harness.poll(hours_later=1).error
    sensor_ids = [path.split("/")[3] for path in server.list_requests("/hours")]
    assert sensor_ids == ["1000", "1001", "1010", "1011", "1000", "1001"]


def test_eea_station_with_conflicting_rows_is_listed_once_with_its_closed_points(make_harness, server):
    server.extra_eea_catalogue_lines = [
        'NL00000,"""Old name""",SPO.3_pm10:1,PM10,5.1,52.15,urban,"""Industrial""",31/12/2015',
        "NL00000,Stale open row,SPO.0_no2:1,NO2,5.1,52.15,urban,Traffic,,31/12/1995 00:00:00",
        "NL00007,Closed,SPO.7_pm10:1,PM10,5.1,52.1,urban,Traffic,31/12/2015",
        "NL00008,Broken,SPO.8_pm10:1,PM10,east,52.1,urban,Traffic,",
    ]
    server.value_overrides = {(0, "pm10", server.first_hour): None}
    harness = make_harness({"provider": "eea", "history_days": 12})
    assert "Skipped 1 malformed row" in harness.poll().warnings[0]
    stations = locations.load_locations(harness.store)
    assert list(stations) == ["NL00000", "NL00001"]
    assert (stations["NL00000"].name, stations["NL00000"].latitude) == ("Straße 0", 52.11)
    values = harness.load_values("NL00000", "pm10")
    assert values[server.first_hour] == get_true_value(3, "pm10", server.first_hour)
    assert values[server.first_hour + 1] == get_true_value(0, "pm10", server.first_hour + 1)


def append_eea_row(table, start):
    row = table.slice(0, 1).to_pylist()[0] | {"Start": start, "End": start.replace(hour=start.hour + 1)}
    return pa.concat_tables([table, pa.Table.from_pylist([row], table.schema)])


@pytest.mark.parametrize(("month", "day"), [(3, 29), (10, 25)])
def test_eea_row_at_an_impossible_local_hour_costs_no_other(make_harness, server, month, day):
    """In March 02:00 does not exist. In October it occurs twice, and here has a third value."""
    server.now = datetime(2026, month, day, 12, 5, tzinfo=UTC)
    server.first_hour = server.verified_until_hour = to_hour(server.now) - 30
    server.live_timezone = ZoneInfo("Europe/Rome")
    server.edit_eea_table = lambda table: append_eea_row(table, datetime(2026, month, day, 2))
    harness = make_harness({"provider": "eea", "stations": ["NL00000"], "clock": "Europe/Rome"})
    health = harness.poll()
    assert (health.status, health.error) == ("ok", "")
    transition_hour = to_hour(server.now) - 11
    stored = harness.load_values("NL00000", "pm10")
    expected = {hour: value for hour, value in server.list_values(0, "pm10") if abs(hour - transition_hour) > 1}
    assert {hour: stored.get(hour) for hour in expected} == expected


def test_empty_eea_file_is_no_error(make_harness, server):
    server.edit_eea_table = lambda table: table.slice(0, 0 if table["Pollutant"][0].as_py() == 8 else None)
    health = make_harness({"provider": "eea", "stations": ["NL00000"], "history_days": 12}).poll()
    assert (health.status, health.error) == ("ok", "")
    assert not any("history" in warning for warning in health.warnings)


def test_eea_revision_of_the_previous_month_is_stored(make_harness, server):
    harness = make_harness({"provider": "eea", "stations": ["NL00000"]})
    harness.poll()
    revised_hour = harness.current_hour - 2
    harness.poll(hours_later=40 * 24)
    server.value_overrides[0, "pm10", revised_hour] = 77
    harness.poll(hours_later=1)
    assert harness.load_values("NL00000", "pm10")[revised_hour] == 77


def test_gios_archive_is_paced_and_credited_as_its_terms_ask(make_harness, server, monkeypatch):
    monkeypatch.setattr(gios, "ARCHIVE_RATE_LIMIT", (2, 0.6))
    monkeypatch.setattr(client, "MAX_THROTTLED_ATTEMPTS", 1)
    server.gios_archive_window_seconds = 0.3
    harness = make_harness({"provider": "gios", "history_days": 4})
    assert harness.poll().warnings == () and len(server.list_requests("archival")) == 4
    (credit,) = feeds.list_credits(harness.store)
    assert "Źródło danych: GIOŚ - EKOINFONET" in credit and "przetworzone" in credit


def test_gios_station_without_a_list_of_sensors_costs_no_other_and_joins_later(make_harness, server):
    server.inject_fault("station/sensors/100", 404, times=1)
    harness = make_harness("gios")
    assert "No list of sensors for MzWar0" in harness.poll().warnings[0]
    assert list(locations.load_locations(harness.store)) == ["MzWar1"]
    assert harness.poll(hours_later=1).warnings == ()
    assert harness.load_values("MzWar0", "pm10")


def corrupt_openaq_hours(server, hour):
    query = {"datetime_from": iso(hour - 3), "datetime_to": iso(hour + 1)}
    document = server.handle_openaq_hours(query, {"X-API-Key": API_KEY}, "1000")
    document["results"][0]["value"] = "n/a"
    document["results"][1]["period"] = None
    return "1000/hours", document


def corrupt_gios_data(server, hour):
    document = server.handle_gios_data({}, {}, "data/getData", "1000") | {"totalPages": 1}
    document["Lista danych pomiarowych"][3]["Data"] = "0001-01-01 00:00:00"
    document["Lista danych pomiarowych"][4] = None
    return "getData/1000", document


def corrupt_airnow_hour(server, hour):
    timestamp = f"{to_time(hour):%Y%m%d%H}"
    body = server.handle_airnow_hour({}, {}, timestamp)
    return timestamp, body + b"13/45/26|99:00|060370001|Site|-8|PM10|UG/M3|x|Agency\r\n"


@pytest.mark.parametrize(
    ("provider", "station_id", "corrupt_response"),
    [
        ("openaq", "100", corrupt_openaq_hours),
        ("gios", "MzWar0", corrupt_gios_data),
        ("airnow", "060370000", corrupt_airnow_hour),
    ],
)
def test_malformed_row_costs_no_other(make_harness, server, provider, station_id, corrupt_response):
    hour = to_hour(server.now) - 1
    server.first_hour = hour - 8
    server.inject_fault(*corrupt_response(server, hour))
    harness = make_harness(provider)
    assert harness.poll().error == ""
    assert harness.load_values(station_id, "pm10")[hour] == get_true_value(0, "pm10", hour)


def test_malformed_row_or_file_in_the_openaq_archive_costs_no_other(make_harness, server):
    day = f"{to_time(to_hour(server.now) - 7 * 24):%Y%m%d}"
    text = gzip.decompress(server.handle_openaq_archive({}, {}, "100", day))
    server.inject_fault(day, gzip.compress(text + b"\n100,1000,S,yesterday,1,2,pm10,ug/m3,5"))
    server.inject_fault(str(int(day) - 1), b"\x1f\x8b damaged")
    harness = make_harness({"provider": "openaq", "stations": [100], "history_days": 9})
    assert "still to come" in harness.poll().warnings[0]
    assert len(harness.load_values("100", "pm10")) == 8 * 24


def test_malformed_value_in_a_weather_run_costs_no_other(make_harness, server):
    run = server.latest_run_hour
    query = {
        "hourly": "temperature_2m,wind_speed_10m,cloud_cover",
        "start_date": iso(run)[:10],
        "end_date": iso(run + 96)[:10],
    }
    document = server.handle_open_meteo(query, {}, "forecast")
    document["hourly"]["temperature_2m"][30] = "warm"
    document["hourly"]["time"][31] = None
    del document["hourly"]["cloud_cover"][5:]
    server.inject_fault("forecast.*start_date", document)
    server.first_hour = run
    harness = make_harness("open-meteo")
    assert harness.poll().error == ""
    assert [len(harness.load_values(SITE, name, run_hour=run)) for name in ("temperature", "wind_speed")] == [94, 95]
