"""The general table reader, and minimal examples of agencies' layouts."""

from datetime import datetime, time

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import (
    get_daily_values,
    get_hourly_values,
    get_read_error,
    join_notes,
    make_workbook,
    read_content,
)

UTC_OPTIONS = {"clock": "UTC", "stamp": "start"}
EXPECTED_VALUES = {
    "2024-01-31T13 A pm10": 1.5,
    "2024-01-31T14 A pm10": 2,
    "2024-01-31T13 B pm10": 3,
    "2024-01-31T14 B pm10": 4,
}
HOUR_HEADINGS = "".join(f",{hour:02}:00" for hour in range(1, 25))
DAY_VALUES = "".join(f",{hour}" for hour in range(1, 25))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "time,station,variable,value|2024-01-31T13:00Z,A,pm10,1.5|2024-01-31T14:00Z,A,PM10,2"
            "|2024-01-31T14:00+01:00,B,pm10,3|2024-01-31T09:00-05:00,B,pm10,4",
            {},
        ),
        ("Date,A,B|2024-01-31 13:00,1.5,3|2024-01-31 14:00,2,4", UTC_OPTIONS | {"variable": "pm10"}),
        ("Date,A PM10,B PM10|2024-01-31 13:00,1.5,3|2024-01-31 14:00,2,4", UTC_OPTIONS),
        ("Date,Hour,pm10_A,pm10_B|2024-01-31,14,1.5,3|2024-01-31,15,2,4", {"clock": "UTC", "stamp": "end"}),
        ("Year,Month,Day,Hour,A,B|2024,1,31,13,1.5,3|2024,1,31,14,2,4", UTC_OPTIONS | {"variable": "pm10"}),
        (
            "Date,From,To,A,B|31/1/2024,14:00,15:00,1.5,3|31/1/2024,15:00,16:00,2,4",
            {"clock": "UTC+1", "variable": "PM10"},
        ),
        (
            "Station;A;B|Pollutant;PM10;PM10|Unit;mg/m3;µg/m³|31.01.2024 13:00;0,0015;3|31.01.2024 14:00;0,002;4",
            UTC_OPTIONS,
        ),
        (
            "Wanneer,Plek,Fijnstof,Memo|2024-01-31 13:00,A,1.5,7|2024-01-31 14:00,A,2,9|2024-01-31 13:00,B,3,8"
            "|2024-01-31 14:00,B,4,1",
            UTC_OPTIONS | {"column": ["Plek=station", "Fijnstof=pm10", "Memo=skip"]},
        ),
    ],
)
def test_all_layouts_give_the_same_values(text, options):
    assert get_hourly_values(read_content(text.replace("|", "\n"), **options)) == EXPECTED_VALUES


def test_hour_columns_are_melted_with_their_flags():
    header = "Station,Date" + "".join(f",H{hour:02},V{hour:02}" for hour in range(1, 25))
    row = "A,2024-01-31" + "".join(f",{hour},{'N' if hour == 3 else 'V'}" for hour in range(1, 25))
    values = get_hourly_values(read_content(f"{header}\n{row}\n", clock="UTC", variable="pm10"))
    assert values == {f"2024-01-31T{hour:02} A pm10": None if hour == 2 else hour + 1 for hour in range(24)}


def test_uk_air_grid_keeps_its_provisional_rows():
    text = (
        f"All Data GMT hour ending\nLeeds Centre Nitrogen dioxide ugm-3\nDate{HOUR_HEADINGS}\n30-01-2024{DAY_VALUES}\n"
    )
    values = get_hourly_values(read_content(f"{text}##31-01-2024{DAY_VALUES}\n"))
    assert values == {f"2024-01-{d}T{h:02} Leeds Centre no2": h + 1 for d in (30, 31) for h in range(24)}


def test_uk_air_site_file_takes_its_station_from_the_title_and_drops_suspect_values():
    text = (
        "Data supplied by UK-AIR on 1/2/2025\nAll Data GMT hour ending\nStatus: R =Ratified\n,,Leeds Centre\n"
        'Date,time,"PM<SUB>10</SUB> particulate matter (Hourly measured)",status,unit,Volatile PM10,status,unit\n \n'
        "01-02-2024,01:00,11.5,R,ugm-3 (FIDAS),2,R,ugm-3\n01-02-2024,02:00,900,S,ugm-3 (FIDAS),3,R,ugm-3\n"
    )
    assert get_hourly_values(read_content(text)) == {
        "2024-02-01T00 Leeds Centre pm10": 11.5,
        "2024-02-01T01 Leeds Centre pm10": None,
    }


def test_airnow_is_utc_and_tolerates_any_name_encoding():
    line = b"07/01/24|18:00|060370000|Ca\xf1ada|-8|NO2|PPB|10|Agency\r\n"
    assert get_hourly_values(read_content(line)) == {"2024-07-01T18 060370000 no2": 19.125}


def test_aqs_csv_uses_gmt_and_restores_leading_zeros():
    text = (
        "State Code,County Code,Site Num,Parameter Code,POC,Date Local,Time Local,Date GMT,Time GMT,"
        "Sample Measurement,Units of Measure\n6,37,2,42602.0,1,2024-01-30,16:00,2024-01-31,00:00,10,Parts per billion\n"
    )
    assert get_hourly_values(read_content(text)) == {"2024-01-31T00 06-037-0002 no2": 19.125}


def test_uba_long_table_is_detected():
    text = (
        "Stationscode;Schadstoff;Datum;Uhrzeit;Messwert;Einheit\nDENW260;Feinstaub (PM₁₀);'01.07.2024';'24:00';9;µg/m³"
    )
    assert get_hourly_values(read_content(text)) == {"2024-07-01T21 DENW260 pm10": 9}


def test_gios_workbook_is_read_with_text_numbers_and_inexact_timestamps():
    rows = [["Kod stacji", "A", "B"], ["Wskaźnik", "PM10", "PM10"], ["Czas uśredniania", "1g", "1g"]]
    rows += [[datetime(2024, 1, 31, 15, 0, 4), "1,5", 3], [datetime(2024, 1, 31, 15, 59, 57), "2", 4]]
    assert get_hourly_values(read_content(make_workbook(rows))) == EXPECTED_VALUES


def test_workbooks_have_typed_cells_and_sheets_without_data():
    rows = [["Date", "Time", "A", "B"], [datetime(2024, 1, 31), time(13), 1.5, 3]]
    rows.append([datetime(2024, 1, 31), time(14), 2, 4])
    readings = read_content(make_workbook([["About these data"]], rows), variable="pm10", **UTC_OPTIONS)
    assert get_hourly_values(readings) == EXPECTED_VALUES
    assert "Skipped the sheet" in join_notes(readings)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("day,station,pm10\n2024-01-31,A,51\n", {}),
        ("Date,Site,PM10 daily mean\n31/01/2024,A,51\n", {}),
        ("Start,End,Site,PM10\n2024-01-30 23:00,2024-01-31 23:00,A,51\n", {}),
        ("End,Site,Averaging period,PM10\n2024-02-01 00:00,A,day,51\n", {}),
        ("Date,Site,PM10\n2024-01-31,A,51\n", {"stamp": "end", "clock": "UTC+1"}),
    ],
)
def test_daily_values_keep_their_date(text, options):
    readings = read_content(text, **options)
    assert (get_daily_values(readings), get_hourly_values(readings)) == ({"2024-01-31 A pm10": 51}, {})


@pytest.mark.parametrize(
    "text",
    [
        "time,station,PM10 24h mean,pm10\n2024-01-31T13:00Z,A,x,5\n",
        "start,end,station,PM10 daily,pm10\n2024-01-31T13:00Z,2024-01-31T14:00Z,A,9,5\n",
        "time,station,variable,value\n2024-01-31T13:00Z,A,pm10,5\n2024-01-31T13:00Z,A,PM10 running mean,9\n",
    ],
)
def test_longer_means_in_an_hourly_table_are_skipped(text):
    readings = read_content(text)
    assert get_hourly_values(readings) == {"2024-01-31T13 A pm10": 5}
    assert "a running or daily mean is no hourly value" in join_notes(readings)


@pytest.mark.parametrize("minutes", [1, 10, 15, 30])
@pytest.mark.parametrize("stamp", ["start", "end"])
def test_short_periods_average_as_in_pandas(minutes, stamp):
    generator = np.random.default_rng(minutes)
    times = pd.date_range("2024-01-31", periods=600, freq=f"{minutes}min")
    series = pd.Series(generator.uniform(1, 90, 600).round(1), times, name="PM10").sample(
        frac=0.85, random_state=generator
    )
    side = "left" if stamp == "start" else "right"
    hours = series.resample("h", closed=side, label="left")
    means = hours.mean()[hours.count() * minutes >= 45]
    values = get_hourly_values(read_content(series.to_csv(index_label="Time"), clock="UTC", stamp=stamp, station="A"))
    assert values == pytest.approx({f"{hour:%Y-%m-%dT%H} A pm10": mean for hour, mean in means.items()})


def test_subhourly_wind_direction_has_a_circular_mean_and_precipitation_is_summed():
    text = "time,site,wind_direction,precipitation\n2024-01-31T13:00Z,A,350,1\n2024-01-31T13:30Z,A,30,2\n"
    assert get_hourly_values(read_content(text)) == {
        "2024-01-31T13 A wind_direction": 10,
        "2024-01-31T13 A precipitation": 3,
    }


@pytest.mark.parametrize("timezone", ["Europe/Lisbon", "America/Santiago", "Australia/Sydney"])
@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_year_of_local_time_is_converted_to_utc(timezone, stamp, order):
    hours = pd.date_range("2023-01-01", "2024-01-01", freq="h", tz="UTC")
    timestamps = hours + pd.Timedelta(hours=1) if stamp == "end" else hours
    local_times = timestamps.tz_convert(timezone).tz_localize(None)
    table = pd.DataFrame({"Time": local_times, "PM10": np.arange(len(hours))})[::order]
    rows = read_content(table.to_csv(index=False), clock=timezone, stamp=stamp).rows
    assert (rows["time"] == hours).all()
    assert (rows["value"] == np.arange(len(hours))).all()


def test_ambiguous_local_times_are_skipped_and_nonexistent_ones_rejected():
    options = {"clock": "Europe/Rome", "stamp": "start", "station": "A"}
    readings = read_content("Time,PM10\n2024-10-27 01:00,1\n2024-10-27 02:00,2\n2024-10-27 03:00,3\n", **options)
    assert get_hourly_values(readings) == {"2024-10-26T23 A pm10": 1, "2024-10-27T02 A pm10": 3}
    assert "Skipped 1 value in the hour that the clocks repeat" in join_notes(readings)
    assert "never came in Europe/Rome" in get_read_error("Time,PM10\n2024-03-31 02:00,1\n", **options)


def test_one_timed_value_per_day_is_rejected_as_ambiguous():
    rows = "".join(f"2024-01-0{day}T23:00Z,A,{day}\n" for day in range(1, 9))
    assert "a day apart" in get_read_error(f"time,station,pm10\n{rows}")


def test_a_flag_column_applies_to_the_variable_that_it_names():
    text = "time,station,pm10,pm10 flag,no2\n2024-01-31T13:00Z,A,1,K,3\n2024-01-31T14:00Z,A,2,C,4\n"
    assert "line 2, column 'pm10 flag': 'K' is an unknown flag" in get_read_error(text)
    assert list(get_hourly_values(read_content(text, valid="K")).values()) == [1, None, 3, 4]


def test_unknown_series_are_kept_but_not_row_numbers_or_remarks():
    rows = "".join(f"{n}.0,2024-01-31T1{n}:00Z,A,{n * n},{n % 2},fine\n" for n in range(1, 5))
    readings = read_content(f"No,time,station,Traffic count,pm10,Remark\n{rows}")
    assert set(readings.rows["variable"]) == {"pm10", "traffic_count"}
    assert "'No', 'Remark'" in join_notes(readings)


def test_a_station_list_is_parsed():
    text = "Code;Name;Lat;Lon;Type;Start date\n007;Żory;50,05;18,69;Urban traffic;2004-05-01\nSource: the agency\n"
    [station] = read_content(text).stations
    assert (station.id, station.name, station.latitude, station.type) == ("007", "Żory", 50.05, "traffic")


def test_similar_station_ids_are_reported():
    readings = read_content("time,station,pm10\n2024-01-31T13:00Z,Park,1\n2024-01-31T14:00Z,PARK.,2\n")
    assert "Kept apart" in join_notes(readings)
