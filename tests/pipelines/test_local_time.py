"""The legal day of simulated stations in half-hour and 45-minute zones, and without a `timezone`."""

import json

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import load_stored_values, read_content
from support.service_harness import run_cli

from smogcast.models.hours import get_civil_hours, get_day_start_hour, to_hour
from smogcast.pipelines import network, settings
from smogcast.pipelines.alerts import cap
from smogcast.pipelines.local_time import resolve_timezone
from smogcast.state import alerts, intake
from smogcast.state.store import Store

TIMEZONES = ["Asia/Kolkata", "Asia/Kathmandu", "America/St_Johns", "Australia/Adelaide", "Pacific/Chatham"]
NOW = pd.Timestamp("2023-08-01T12:10Z")


def simulate_days(timezone):
    """Three local days in standard time. The second has a mean of 56, and under 50 without its first or last hour."""
    date = "2023-07-10" if timezone.startswith(("Australia", "Pacific")) else "2023-01-10"
    series = pd.Series(np.resize([28.0, 32.0], 72), pd.date_range(date, periods=72, freq="h", tz=timezone))
    series.iloc[[24, 47]] += 312
    return series


def write_csv(path, series):
    series.rename("pm10").to_frame().assign(station="a").to_csv(path, index_label="time")
    return path


def count_exceedances(directory, settings_text, series, *options):
    (directory / "smogcast.toml").write_text(settings_text)
    run_cli("import", write_csv(directory / "a.csv", series), *options, cwd=directory)
    rows = json.loads(run_cli("alerts", "budget", "--format", "json", "--now", NOW.isoformat(), cwd=directory).out)
    return next(row["used"] for row in rows if row["rule"] == "eu-pm10-day")


@pytest.mark.parametrize("timezone", TIMEZONES)
@pytest.mark.parametrize("notation", ["offset", "clock", "utc"])
@pytest.mark.parametrize(("minutes", "stamp"), [(60, "start"), (60, "end"), (15, "start"), (10, "end")])
def test_the_local_hours_of_a_day_form_one_legal_day(timezone, notation, minutes, stamp, tmp_path):
    hourly = simulate_days(timezone)
    values = hourly.to_numpy().repeat(60 // minutes)
    series = pd.Series(values, pd.date_range(hourly.index[0], periods=len(values), freq=f"{minutes}min"))
    if stamp == "end":
        series = series.shift(freq=f"{minutes}min")
    series = {"offset": series, "clock": series.tz_localize(None), "utc": series.tz_convert("UTC")}[notation]
    clock = timezone if notation == "clock" else None
    configuration = settings.Settings(timezone=timezone, files={"clock": clock, "stamp": stamp})
    ((region, arrivals),) = network.load([write_csv(tmp_path / "a.csv", series)], configuration)

    rows = arrivals.readings
    first_hour = get_day_start_hour(to_hour(hourly.index[12]), region.day_offset)
    assert rows["hour"].tolist() == list(range(first_hour, first_hour + 72))
    assert rows["value"].tolist() == hourly.tolist()
    assert get_civil_hours(first_hour, first_hour + 1, timezone) % 24 == 0
    # No issue sees an hour before its end.
    assert rows["seen"].tolist() == [to_hour(time) + 2 for time in hourly.index]


@pytest.mark.parametrize(
    ("timezone", "settings_text", "expected_count"),
    [
        ("Asia/Kolkata", 'timezone = "Asia/Kolkata"', 1),
        ("Asia/Kolkata", 'timezone = "Asia/Kolkata"\nday_offset = 5', 1),  # as `init` of 0.1.0 wrote it
        ("America/St_Johns", 'timezone = "America/St_Johns"\nday_offset = -3.5', 1),
        ("Asia/Kathmandu", "", 1),
        ("Asia/Shanghai", "", 1),
        ("Asia/Shanghai", 'timezone = "UTC"', 0),
        ("Asia/Shanghai", "day_offset = 0", 0),
    ],
)
def test_the_budget_counts_the_official_day(timezone, settings_text, expected_count, tmp_path):
    assert count_exceedances(tmp_path, settings_text, simulate_days(timezone)) == expected_count


def test_a_backtest_follows_the_files_offset_unless_the_settings_name_a_timezone(tmp_path):
    path = write_csv(tmp_path / "a.csv", simulate_days("Asia/Shanghai"))
    for values, expected_offset in ({}, 8), ({"timezone": "UTC"}, 0):
        ((region, _),) = network.load([path], settings.Settings(folder=tmp_path, **values))
        assert region.day_offset == expected_offset


@pytest.mark.parametrize(
    "second_file", ["time,station,pm10\n2023-01-01T00:00+01:00,a,5", "station,latitude,longitude\na,52.1,5.1"]
)
def test_a_summer_offset_gives_way_to_standard_time(second_file):
    with Store() as store:
        intake.ingest_readings(store, read_content("time,station,pm10\n2023-07-01T00:00+02:00,a,5"), "test", NOW)
        assert resolve_timezone(store, settings.Settings()).day_offset == 2
        intake.ingest_readings(store, read_content(second_file), "test", NOW)
        assert resolve_timezone(store, settings.Settings()).day_offset == 1


def test_hourly_readings_keep_the_index_that_the_first_release_stored():
    with Store() as store:
        intake.ingest_readings(store, read_content("time,station,pm10\n2023-07-01T00:00+05:30,a,5"), "test", NOW)
        assert load_stored_values(store) == {pd.Timestamp("2023-06-30T18:00Z"): 5}


@pytest.mark.parametrize(("timezone", "expected_values"), [("Europe/Rome", [20, 60]), ("UTC", [40])])
def test_samples_follow_the_hours_of_the_settings_or_else_of_the_file(timezone, expected_values, tmp_path):
    times = pd.date_range("2023-01-10T10:00Z", periods=4, freq="30min").tz_convert("Asia/Kolkata")
    path = write_csv(tmp_path / "a.csv", pd.Series([10, 30, 50, 70], times))
    ((_, arrivals),) = network.load([path], settings.Settings(timezone=timezone))
    assert arrivals.readings["value"].tolist() == expected_values


def test_a_fractional_day_offset_must_fit_the_timezone():
    with pytest.raises(ValueError, match=r"day_offset=5\.5"):
        settings.Settings(timezone="Europe/Rome", day_offset=5.5)


def test_an_alert_of_the_service_runs_from_local_midnight_to_midnight(tmp_path):
    (tmp_path / "smogcast.toml").touch()
    (tmp_path / "inbox").mkdir()
    write_csv(tmp_path / "inbox" / "a.csv", simulate_days("Asia/Kolkata"))
    clock = ["--now", "2023-01-12T19:10Z"]
    run_cli("run", "--once", *clock, cwd=tmp_path)
    name = run_cli("alerts", "raise", "--pollutant", "pm10", "--note", "Dust", *clock, cwd=tmp_path).out.strip()
    configuration = settings.load(tmp_path / "smogcast.toml")
    with Store(configuration.store) as store:
        record = alerts.get_record(store, name)
        document = cap.render_cap_document(store, record, configuration).decode()
    row = record.to_row(record.issued_at)
    assert (row["start"], row["end"]) == ("2023-01-12T18:30:00Z", "2023-01-13T18:30:00Z")
    assert "<onset>2023-01-12T18:30:00" in document
    assert "<expires>2023-01-13T18:30:00" in document
