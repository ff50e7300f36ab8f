"""Regression tests for bugs that users reported in similar tools."""

import io
import json
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import get_daily_values, get_hourly_values, join_notes, read_content

from smogcast.models.core.quality_control import QualityFlag
from smogcast.models.hours import to_date, to_hour
from smogcast.pipelines import regions
from smogcast.pipelines.settings import Settings
from smogcast.state import archive, intake
from smogcast.state.store import Store

MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)


def make_eea_parquet(*rows, sampling_point="DE/SPO.DE_DEBE010_PM1_dataGroup1"):
    table = pd.DataFrame(rows, columns=["Start", "End", "AggType", "Value", "Validity"])
    table = table.astype(dict.fromkeys(("Start", "End"), "datetime64[ns]"))
    file = io.BytesIO()
    table.assign(Samplingpoint=sampling_point, Pollutant=5, Unit="ug.m-3").to_parquet(file)
    return file.getvalue()


def read_open_meteo(offset, times, **columns):
    response = {"latitude": 52.5, "longitude": 13.4, "timezone": "Europe/Berlin", "utc_offset_seconds": offset}
    response["hourly_units"] = {"time": "iso8601"} | {name: unit for name, (unit, _) in columns.items()}
    response["hourly"] = {"time": times} | {name: series for name, (_, series) in columns.items()}
    return read_content(json.dumps(response), station="X")


def import_no2_values(series):
    """Import hourly NO2 `series` into a store. Return the notes, and the values that have no quality flag."""
    lines = [f"2024-01-01T{hour:02}:00Z,A,{value}" for hour, value in enumerate(series)]
    readings = read_content("\n".join(["time,station,no2", *lines]))
    first_hour = to_hour(MIDNIGHT)
    with Store() as store:
        intake.ingest_readings(store, readings, "file", datetime(2024, 2, 1, tzinfo=UTC), is_history=True)
        [region] = regions.build_regions(store, Settings(pollutants=("no2",)))
        stored, flags = archive.load_measurements(store, region, first_hour, first_hour + len(series))
    assert stored.ravel().tolist() == series  # nothing is deleted
    return join_notes(readings), stored[flags == QualityFlag.NONE].tolist()


def test_bug_1_an_hour_ending_at_24_belongs_to_its_day():
    text = "Date,Time,Nitrogen dioxide,Status\n2024-12-31,24:00:00,40,V ugm-3\n2025-01-01,01:00:00,10,V ugm-3\n"
    readings = read_content(text, station="A")
    assert get_hourly_values(readings) == {"2024-12-31T23 A no2": 40, "2025-01-01T00 A no2": 10}
    assert to_date(to_hour(readings.rows["time"][0]), 0) == date(2024, 12, 31)


def test_bug_3_eea_defaults_to_utc_plus_one():
    row = "2024-07-01 12:00", "2024-07-01 13:00", "hour", 30.0, 1
    assert get_hourly_values(read_content(make_eea_parquet(row))) == {"2024-07-01T11 DEBE010 pm10": 30}
    italian = make_eea_parquet(row, sampling_point="IT/SPO.IT0953A_5_BETA_1998-01-01_00:00:00")
    assert get_hourly_values(read_content(italian, clock="Europe/Rome")) == {"2024-07-01T10 IT0953A pm10": 30}


@pytest.mark.parametrize(
    ("country", "verification", "expected_hour"), [("IT", 3, 10), ("IT", 1, 11), ("IE", 1, 12), ("IE", 3, 11)]
)
def test_eea_data_sets_with_another_timezone_need_no_option(country, verification, expected_hour):
    row = "2024-07-01 12:00", "2024-07-01 13:00", "hour", 30.0, 1
    table = pd.read_parquet(io.BytesIO(make_eea_parquet(row, sampling_point=f"{country}/SPO.{country}0953A_5")))
    readings = read_content(table.assign(Verification=verification).to_parquet())
    assert get_hourly_values(readings) == {f"2024-07-01T{expected_hour} {country}0953A pm10": 30}


def test_bug_4_open_meteo_has_one_offset_in_any_timezone():
    times = ["2024-03-31T01:00", "2024-03-31T02:00", "2024-03-31T03:00"]
    readings = read_open_meteo(3600, times, temperature_2m=("°C", [1, 2, 3]))
    assert get_hourly_values(readings) == {f"2024-03-31T0{hour} X temperature": hour + 1 for hour in range(3)}


def test_bug_6_missing_value_codes_and_invalid_rows_enter_no_mean():
    notes, usable_values = import_no2_values([20, -999, 40])
    assert usable_values == [20, 40]
    assert "Flagged 1 value as a missing-value code" in notes
    invalid = read_content(make_eea_parquet(("2024-01-01 01:00", "2024-01-01 02:00", "hour", 30.0, -1)))
    assert get_hourly_values(invalid) == {"2024-01-01T00 DEBE010 pm10": None}
    quarters = "".join(f"2024-01-01T00:{15 * index:02}Z,A,{value}\n" for index, value in enumerate([20, -999, 40, 30]))
    assert get_hourly_values(read_content("time,station,pm10\n" + quarters)) == {"2024-01-01T00 A pm10": 30}


def test_bug_7_small_negatives_are_kept():
    notes, usable_values = import_no2_values([-0.4, 0.0, 1.0])
    assert (len(usable_values), np.mean(usable_values)) == (3, pytest.approx(0.2))
    assert "Flagged" not in notes


def test_bug_7_a_stuck_instrument_is_flagged_but_small_integers_are_not():
    notes, usable_values = import_no2_values([21, 23, *[500.0] * 12])
    assert usable_values == [21, 23]
    assert "Flagged 12 values as a stuck instrument's, in 'A NO2'" in notes
    notes, usable_values = import_no2_values([4, 4, 4, 5])
    assert usable_values == [4, 4, 4, 5]
    assert "Flagged" not in notes


def test_bug_8_units_are_converted_or_skipped_and_counted():
    rows = ["no2,20,ppb", "no2,0.02,ppm", "no2,38.25,\u00b5g/m³", "no2,38.25,\u03bcg/m³", "no2,38.25,ug.m-3"]
    rows += ["no2,38.25,µg/Nm³", "no2,11.6455,ug N m-3", "pm10,20,ppb"]
    lines = [f"2024-01-01T0{hour}:00Z,A,{row}" for hour, row in enumerate(rows)]
    readings = read_content("\n".join(["time,station,variable,value,unit", *lines]))
    assert get_hourly_values(readings) == pytest.approx(
        {f"2024-01-01T0{hour} A no2": 38.25 for hour in range(7)}, abs=1e-3
    )
    assert "Skipped 1 value of PM10: 'ppb' cannot be converted" in join_notes(readings)
    assert "Converted 1 value of NO2 from ppb to µg/m³ at 20 °C" in join_notes(readings)


@pytest.mark.parametrize("order", [1, -1])
def test_bug_9_the_sensor_with_most_values_has_priority_and_zero_is_a_value(order):
    lines = ["2024-01-01T09:00Z,S,a,12", "2024-01-01T10:00Z,S,a,0.0", "2024-01-01T11:00Z,S,a,7"]
    lines += ["2024-01-01T10:00Z,S,b,55", "2024-01-01T12:00Z,S,b,9"]
    values = get_hourly_values(read_content("\n".join(["time,station,sensor,pm10", *lines[::order]])))
    assert values == {f"2024-01-01T{hour:02} S pm10": value for hour, value in [(9, 12), (10, 0), (11, 7), (12, 9)]}


def test_bug_12_a_daily_row_is_never_an_hour():
    day = "2024-01-01 00:00", "2024-01-02 00:00", "day", 18.0, 1
    readings = read_content(make_eea_parquet(day, ("2024-01-01 01:00", "2024-01-01 02:00", "hour", 40.0, 1)))
    assert get_hourly_values(readings) == {"2024-01-01T00 DEBE010 pm10": 40}
    assert get_daily_values(readings) == {"2024-01-01 DEBE010 pm10": 18}


def test_bug_14_a_variable_of_nulls_is_reported_and_skipped():
    readings = read_open_meteo(
        0,
        ["2024-01-01T00:00", "2024-01-01T01:00", "2024-01-01T02:00"],
        wind_speed_10m_previous_day1=("km/h", [3.6, None, 7.2]),
        boundary_layer_height_previous_day1=("m", [None] * 3),
    )
    assert get_hourly_values(readings) == {"2024-01-01T00 X wind_speed": 1, "2024-01-01T02 X wind_speed": 2}
    assert "boundary_layer_height_previous_day1 holds no values" in join_notes(readings)
