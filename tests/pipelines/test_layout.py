"""Which series make up a region: mistyped names, letter case, and forecasts for each station."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from smogcast.models import replay
from smogcast.models.core.quality_control import NWP_LOOKBACK_HOURS
from smogcast.models.core.region import Station
from smogcast.models.hours import to_hour
from smogcast.models.outside.inputs import collect_outside_forecasts
from smogcast.pipelines import regions
from smogcast.pipelines.health.inputs import list_input_warnings
from smogcast.pipelines.settings import Settings
from smogcast.state import archive, intake, locations
from smogcast.state.readings import Readings
from smogcast.state.store import MIGRATIONS_DIRECTORY, Store

NOW = datetime(2024, 2, 1, 12, tzinfo=UTC)
HOUR = pd.Timedelta(hours=1)
STATION_IDS = ("market", "park", "ring", "school", "tower", "works")


def add_readings(store, station, variable, hour_count, stations=()):
    times = pd.date_range(end=NOW - HOUR, periods=hour_count, freq="h")
    rows = pd.DataFrame({"time": times, "station": station, "variable": variable, "value": 20.0 + times.hour})
    return intake.ingest_readings(store, Readings(rows, stations=list(stations)), "file", NOW)


def add_run(store, place, variable, value, age_hours=12):
    run = NOW - age_hours * HOUR
    times = pd.date_range(run, periods=96, freq="h")
    rows = pd.DataFrame({"time": times, "station": place, "variable": variable, "value": float(value), "run": run})
    intake.ingest_readings(store, Readings(rows), "file", NOW)


def get_region(store, **settings):
    (region,) = regions.build_regions(store, Settings(**settings))
    return region


def get_warnings(store):
    return dict(list_input_warnings(store, Settings(), NOW))


@pytest.fixture
def store():
    with Store() as store:
        for station in STATION_IDS:
            add_readings(store, station, "pm10", 48)
        for age_hours in (12, 24, 36, 48):
            add_run(store, "mast", "wind_speed", 3, age_hours)
        yield store


@pytest.mark.parametrize(
    ("place", "variable"), [("markte", "pm10"), ("park", "pm1O"), ("park", "no2"), ("airfield", "humidity")]
)
def test_a_few_stray_values_change_no_region_and_a_real_series_joins_whole(store, place, variable):
    region = get_region(store)
    assert get_warnings(store) == {}
    for _ in range(5):  # repeated deliveries do not add up
        add_readings(store, place, variable, 3)
    assert get_region(store) == region
    assert f"{place} has too few values to be used (3 of {variable})" in get_warnings(store)["series"]

    assert add_readings(store, place, variable, locations.MIN_VALUE_COUNT).unchanged_count == 3
    assert get_region(store).axes != region.axes
    assert get_warnings(store) == {}


def test_a_run_under_a_mistyped_site_id_does_not_displace_the_site(store):
    region = get_region(store)
    add_run(store, "amst", "wind_speed", 3)
    assert get_region(store) == region
    assert "Did you mean mast?" in get_warnings(store)["series"]


def test_a_declared_station_joins_at_once_but_a_copied_position_declares_nothing(store):
    add_readings(store, "market", "pm10", 1, [Station("market", latitude=50, longitude=20)])
    add_readings(store, "markte", "pm10", 1, [Station("markte", latitude=50, longitude=20)])
    add_readings(store, "located", "pm10", 1, [Station("located", latitude=50.1, longitude=20)])
    add_readings(store, "named", "pm10", 1)
    assert set(get_region(store, stations={"named": {}}).station_ids) == {*STATION_IDS, "located", "named"}


def test_a_new_store_starts_with_its_first_values():
    with Store() as store:
        add_readings(store, "mast", "wind_speed", 48)
        add_readings(store, "market", "pm10", 1)
        assert get_region(store).station_ids == ("market",)


def test_another_letter_case_is_the_same_station_unless_it_is_elsewhere(store):
    assert add_readings(store, "MARKET", "pm10", 49).new_count == 1
    assert get_region(store).station_ids == STATION_IDS
    assert "MARKET was read as market" in get_warnings(store)["input"]

    locations.upsert_locations(store, [Station("park", latitude=50, longitude=20)])
    add_readings(store, "Park", "pm10", 1, [Station("Park", latitude=50.1, longitude=20)])
    assert "Park" in get_region(store).station_ids


def test_a_format_1_store_keeps_short_series_and_ids_that_differ_in_case(tmp_path):
    path = tmp_path / "smogcast.db"
    with closing(sqlite3.connect(path)) as connection:
        for script in sorted(MIGRATIONS_DIRECTORY.glob("001_*.sql")):
            connection.executescript(script.read_text(encoding="utf-8"))
        connection.executescript(f"""
            PRAGMA application_id = {int.from_bytes(b"smog")}; PRAGMA user_version = 1;
            INSERT INTO places (id) VALUES ('a'), ('A'); INSERT INTO variables VALUES (1, 'pm10');
            INSERT INTO series VALUES (1, 0, 1, 400000, 470000), (2, 0, 1, 470000, 470000);""")
    with Store(path) as store:
        assert add_readings(store, "a", "pm10", 20).new_count == 20
        assert add_readings(store, "A", "pm10", 1).new_count == 1
        assert get_region(store).station_ids == ("A", "a")


def get_outside_forecast(store, region):
    """Return the chemistry model's uncorrected PM10 for each station, at the first lead."""
    (issue,) = replay.replay_issues(region, archive.load_arrivals(store, region), [to_hour(NOW)])
    return collect_outside_forecasts(issue)["cams"][NWP_LOOKBACK_HOURS, :, 0]


@pytest.mark.parametrize("cell_value", [np.nan, 99])
def test_each_station_gets_its_own_outside_forecast_and_never_a_neighbours(store, cell_value):
    if not np.isnan(cell_value):
        add_run(store, "mast", "pm10", cell_value)
        assert get_region(store).sites == ("mast",)
    own_values = [10, 20, 30, 40, 50]
    for station, value in zip(STATION_IDS, own_values, strict=False):
        add_run(store, station, "pm10", value)
    expected = [*own_values, cell_value]
    np.testing.assert_allclose(get_outside_forecast(store, get_region(store)), expected, rtol=0.01)
