from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from smogcast.models.core.region import Station
from smogcast.models.errors import InputError
from smogcast.models.hours import to_hour, to_time
from smogcast.state import archive, input_warnings, intake, locations, metadata
from smogcast.state.intake import IngestResult
from smogcast.state.readings import Readings
from smogcast.state.store import Store

BASE_HOUR = to_hour(datetime(2024, 1, 1, tzinfo=UTC))


@pytest.fixture
def store():
    with Store() as store:
        yield store


def get_time_at(hour):
    return to_time(BASE_HOUR) + timedelta(hours=hour)


def make_readings(values, **columns):
    table = {"time": list(map(get_time_at, values)), "station": "A", "variable": "pm10", "value": list(values.values())}
    return Readings(pd.DataFrame(table | columns))


def load_rows(store, is_forecast=False):
    """Return each row's hour, arrival hour and value."""
    rows = archive.load_location_rows(store, "A", is_forecast, "hour", *archive.UNBOUNDED_HOUR_RANGE)
    return [
        (hour - BASE_HOUR, arrival_hour - BASE_HOUR, value)
        for hour, arrival_hour, value in rows[["hour", "seen", "value"]].tolist()
    ]


def test_history_arrives_after_its_hour_and_its_delay(store):
    intake.ingest_readings(
        store, make_readings({0: 10, 99: 20}), "file", get_time_at(100.2), is_history=True, delay_hours=2
    )
    assert load_rows(store) == [(0, 3, 10), (99, 100, 20)]  # a value that was received is not delayed


@pytest.mark.parametrize("is_history", [False, True])
def test_a_future_value_is_skipped_and_an_equal_real_one_is_stored_later(store, is_history):
    result = intake.ingest_readings(
        store, make_readings({4: 9, 5: 10, 6: 11, 7: 12}), "file", get_time_at(5.2), is_history=is_history
    )
    assert result.new_count == 1
    assert "file: Skipped 2 values from the future" in input_warnings.list_warnings(store, get_time_at(5.2))[0]
    assert intake.ingest_readings(store, make_readings({6: 11}), "file", get_time_at(7.2)) == IngestResult(new_count=1)
    assert load_rows(store) == [(4, 5, 9), (6, 7, 11)]
    assert input_warnings.list_warnings(store, get_time_at(30)) == []


@pytest.mark.parametrize(
    ("values", "now", "expected_hours", "has_warning"),
    [
        ({5: 10}, 5.5, [], False),
        ({5: 10}, 5.95, [5], False),
        ({5: 10, 6: 10}, 5.95, [5], False),
        ({5: 10, 6: 10, 7: 10}, 5.95, [], True),
        ({4: 10, 9: np.nan}, 5.5, [4], False),
    ],
)
def test_the_hour_in_progress_is_skipped_unless_within_clock_skew(store, values, now, expected_hours, has_warning):
    intake.ingest_readings(store, make_readings(values), "file", get_time_at(now))
    assert [hour for hour, _, _ in load_rows(store)] == expected_hours
    assert bool(input_warnings.list_warnings(store, get_time_at(now))) == has_warning


@pytest.mark.parametrize(("day_offset", "expected_count"), [(0, 1), (8, 2)])
def test_a_daily_value_needs_its_legal_day_to_have_ended(store, day_offset, expected_count):
    days = pd.date_range("2024-01-01", periods=4)
    table = pd.DataFrame({"day": days, "station": "A", "variable": "pm10", "value": 20.0})
    assert (
        intake.ingest_readings(store, Readings(daily=table), "file", get_time_at(42), day_offset=day_offset).new_count
        == expected_count
    )
    assert input_warnings.list_warnings(store, get_time_at(42))


def test_future_rows_that_format_1_stored_are_hidden(store):
    intake.ingest_readings(store, make_readings({4: 9, 5: 10, 6: 11}), "file", get_time_at(8))
    assert len(load_rows(store)) == 3
    store.db.execute("UPDATE arrivals SET arrived_at = ?", (get_time_at(5.2).timestamp(),))
    assert load_rows(store) == [(4, 5, 9)]
    assert archive.get_latest_reading_hour(store, BASE_HOUR + 9) == BASE_HOUR + 5
    assert intake.ingest_readings(store, make_readings({6: 11}), "file", get_time_at(7.2)) == IngestResult(new_count=1)


def test_new_rows_arrive_after_the_watermark(store):
    archive.advance_watermark(store, BASE_HOUR)
    archive.advance_watermark(store, BASE_HOUR + 200)
    intake.ingest_readings(store, make_readings({0: 10, 190: 20}), "feed", get_time_at(200.5))
    assert load_rows(store) == [(0, 201, 10), (190, 201, 20)]


def test_only_old_unrevised_history_is_backdated(store):
    intake.ingest_readings(store, make_readings({0: 10}), "file", get_time_at(1))
    archive.advance_watermark(store, BASE_HOUR + 200)
    intake.ingest_readings(store, make_readings({0: 11, 1: 12, 190: 20}), "file", get_time_at(200.5), is_history=True)
    assert load_rows(store) == [(0, 1, 10), (0, 201, 11), (1, 2, 12), (190, 201, 20)]
    assert store.db.execute("SELECT backdated FROM places").fetchall() == [(1,)]


def test_live_revision_arrives_when_received(store):
    intake.ingest_readings(store, make_readings({10: 30}), "feed", get_time_at(11.1))
    assert intake.ingest_readings(store, make_readings({10: 28}), "feed", get_time_at(14.1)) == IngestResult(
        revised_count=1
    )
    assert load_rows(store) == [(10, 11, 30), (10, 14, 28)]


def test_invalid_value_is_stored_only_to_withdraw_a_value(store):
    intake.ingest_readings(store, make_readings({0: 10}), "feed", get_time_at(1))
    assert intake.ingest_readings(store, make_readings({0: np.nan, 1: np.nan}), "feed", get_time_at(2)) == IngestResult(
        revised_count=1
    )
    assert intake.ingest_readings(store, make_readings({0: np.nan, 1: np.nan}), "feed", get_time_at(3)) == IngestResult(
        unchanged_count=1
    )
    np.testing.assert_equal(load_rows(store), [(0, 1, 10), (0, 2, np.nan)])


@pytest.mark.parametrize(
    ("available", "arrival_hour"), [(get_time_at(4.5), 5), (pd.NaT, intake.DEFAULT_NWP_DELAY_HOURS)]
)
def test_a_run_arrives_when_it_was_published(store, available, arrival_hour):
    intake.ingest_readings(
        store,
        make_readings({30: 5}, run=get_time_at(0), available=available),
        "file",
        get_time_at(100),
        is_history=True,
    )
    intake.ingest_readings(
        store,
        make_readings({30: 6}, run=get_time_at(24), available=get_time_at(28)),
        "file",
        get_time_at(100),
        is_history=True,
    )
    assert (load_rows(store, is_forecast=True), load_rows(store)) == ([(30, arrival_hour, 5), (30, 28, 6)], [])


def test_last_of_overlapping_deliveries_takes_precedence(store):
    generator = np.random.default_rng(0)
    expected_values = {}
    for delivery_index in range(20):
        hours = generator.choice(2000, 300, replace=False).tolist()
        delivered_values = dict(zip(hours, generator.integers(3, size=300).astype(float), strict=True))
        unchanged_count = sum(expected_values.get(hour) == value for hour, value in delivered_values.items())
        new_count = len(delivered_values.keys() - expected_values.keys())
        is_history = bool(delivery_index % 2)
        result = intake.ingest_readings(
            store, make_readings(delivered_values), "feed", get_time_at(2000 + delivery_index), is_history=is_history
        )
        assert result == IngestResult(new_count, 300 - new_count - unchanged_count, unchanged_count)
        dump_before = list(store.db.iterdump())
        assert intake.ingest_readings(
            store, make_readings(delivered_values), "feed", get_time_at(2000.5 + delivery_index), is_history=is_history
        ) == IngestResult(unchanged_count=300)
        assert list(store.db.iterdump()) == dump_before
        expected_values |= delivered_values
        assert {hour: value for hour, _, value in sorted(load_rows(store), key=lambda row: row[1])} == expected_values


def test_daily_values_are_counted_and_missing_value_codes_become_null(store):
    def ingest_daily_values(*values):
        days = pd.date_range("2024-01-01", periods=len(values))
        table = pd.DataFrame({"day": days, "station": "A", "variable": "pm10", "value": values})
        return intake.ingest_readings(store, Readings(daily=table), "file", get_time_at(100))

    assert ingest_daily_values(51, -999) == IngestResult(new_count=2)
    assert ingest_daily_values(49, -999, 20) == IngestResult(1, 1, 1)
    assert store.db.execute("SELECT day, value FROM daily_values").fetchall() == [
        ("2024-01-01", 49),
        ("2024-01-02", None),
        ("2024-01-03", 20),
    ]
    assert load_rows(store) == []


def test_rejected_delivery_is_rolled_back(store):
    readings = make_readings({0: 1, -BASE_HOUR - 5: 2})
    readings.stations = [Station("A", "Park", 52, 5)]
    with pytest.raises(InputError, match="outside 1970"):
        intake.ingest_readings(store, readings, "file", get_time_at(1))
    assert locations.load_locations(store) == {}


def test_deliveries_of_one_poll_are_summed_in_its_report(store):
    for hour, now in (0, 5), (1, 6), (2, 6):
        intake.ingest_readings(
            store, Readings(make_readings({hour: 1}).rows, notes=[f"Note {hour}."]), "feed", get_time_at(now)
        )
    [report] = metadata.INGEST_REPORTS.get(store)
    assert (report["new"], report["notes"]) == (2, ["Note 1.", "Note 2."])


@pytest.mark.parametrize(("constant", "limit"), [("_BATCH_ROWS", 1), ("_BATCH_ROWS", 70), ("_MAX_BATCH_GROUPS", 3)])
def test_the_size_of_a_batch_does_not_change_the_store(constant, limit, monkeypatch):
    def ingest_deliveries():
        generator = np.random.default_rng(0)
        with Store() as store:
            archive.advance_watermark(store, BASE_HOUR + 700)
            results = []
            for _ in range(3):
                table = {
                    "time": list(map(get_time_at, generator.integers(0, 5, 200) * 200.0)),
                    "station": generator.choice(list("ABCDE"), 200),
                    "variable": generator.choice(["pm10", "no2"], 200),
                    "value": generator.choice([1, 2, np.nan], 200),
                    "run": pd.to_datetime(generator.choice([None, get_time_at(0)], 200), utc=True),
                }
                readings = Readings(pd.DataFrame(table))
                results.append(intake.ingest_readings(store, readings, "file", get_time_at(900), is_history=True))
            return results, list(store.db.iterdump())

    expected_results, expected_dump = ingest_deliveries()
    assert expected_results[-1].revised_count and expected_results[-1].unchanged_count
    monkeypatch.setattr(intake, constant, limit)
    assert ingest_deliveries() == (expected_results, expected_dump)
