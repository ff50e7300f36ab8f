"""Made-up files with the peculiarities of agencies' exports."""

import io
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import (
    get_daily_values,
    get_hourly_values,
    get_read_error,
    join_notes,
    make_legacy_workbook,
    make_workbook,
    read_content,
)

UTC_OPTIONS = {"clock": "UTC", "stamp": "start"}
EXPECTED = {"2024-03-15T10 Park pm10": 21, "2024-03-15T11 Park pm10": 30}
TABLE = "time,station,pm10\n2024-03-15T10:00Z,Park,21\n2024-03-15T11:00Z,Park,30\n"


def make_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def format_samples(seconds, values):
    times = pd.Timestamp("2024-03-15T10:00Z") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"time": times, "station": "Park", "pm10": values}).to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Station: Park|Date,PM10|2024-03-15 10:00,21|2024-03-15 11:00,30", {}),
        ("Site name,Park|Pollutant: PM10|Unit: mg/m3|Date,Value|2024-03-15 10:00,0.021|2024-03-15 11:00,0.03", {}),
        ("Date,Stof|2024-03-15 10:00,21|2024-03-15 11:00,30", {"station": "Park", "variable": "pm10"}),
        ("Date,pm10_1|2024-03-15 10:00,21|2024-03-15 11:00,30", {"column": "pm10_1=pm10@Park"}),
        ("Date,Park,|,NO2 (ppb),PM10|2024-03-15 10:00,,21|2024-03-15 11:00,,30", {}),
        ("Date,Temp,Park|,,PM10|2024-03-15 10:00,,21|2024-03-15 11:00,,30", {}),
        ("Park,,Site name|PM10,Date,|21,2024-03-15 10:00,|30,2024-03-15 11:00,", {}),
        ("Kiedy,Park PM10,Park PM2.5|45366.416667,21,|45366.458333,30,", {}),
        ("Date,Kind,Park|2024-03-15 10:00,PM10,21|2024-03-15 11:00,PM10,30", {}),
        ("Date,Site,A,B,C|2024-03-15 10:00,Park,PM10,0.021,mg/m3|2024-03-15 11:00,Park,PM10,30,ug/m3", {}),
        ("Date,Breite,Park|2024-03-15 10:00,50.123,21|2024-03-15 11:00,50.123,30|2024-03-15 12:00,50.123,", None),
        ("unique_id,ds,y|Park,2024-03-15 10:00,21|Park,2024-03-15 11:00,30", None),
        ("# PM10 : dust (in 0.1 ug/m3)|# STN,YYYYMMDD,HH,PM10|Park,20240315,10,210|Park,20240315,11,300", {}),
        ("Fecha;Hora;Site;PM10|240315;1000;Park;21|240315;1100;Park;30", {"date_order": "ymd"}),
        ("time,station,pm10|1710496800000000000,Park,21|1710500400000000000,Park,30", {}),
        (
            "_start,_stop,_time,_value,_field,station|2024-03-01T00:00Z,2024-04-01T00:00Z,2024-03-15T10:00Z,21,pm10,Park"
            "|2024-03-01T00:00Z,2024-04-01T00:00Z,2024-03-15T11:00Z,30,pm10,Park",
            {},
        ),
        (
            "Date,Site,Parameter,NowCast Conc.,Raw Conc.|2024-03-15 10:00,Park,PM10 - Principal,19,21"
            "|2024-03-15 11:00,Park,PM10 - Principal,24,30",
            {},
        ),
        ("Date,Site,PM10 (µg/m³)|2024-03-15 10:00,Park,21 µg/m³|2024-03-15 11:00,Park,30ug/m3", {}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_layout_gives_the_expected_values(text, options):
    options = {"variable": "pm10"} if options is None else options
    assert get_hourly_values(read_content(text.replace("|", "\n"), **UTC_OPTIONS, **options)) == EXPECTED


def test_bilingual_hour_headings_are_hours_and_coordinates_no_values():
    header = "Pollutant//Polluant,Station//Poste,Latitude//Latitude,Date//Date"
    header += "".join(f",H{hour:02}//H{hour:02}" for hour in range(1, 25))
    row = "O3,7,44.5,2024-03-15" + "".join(f",{hour}" for hour in range(1, 25))
    values = get_hourly_values(read_content(f"{header}\n{row}", clock="UTC", unit="ug/m3"))
    assert values == {f"2024-03-15T{hour:02} 7 o3": hour + 1 for hour in range(24)}


def test_units_in_other_spellings_are_converted():
    text = "time,station,NO2 [pphm],Temperatur (Grad C),Pressure (1/10 hPa)\n2024-03-15T10:00Z,A,2,6.4,10132"
    assert list(get_hourly_values(read_content(text)).values()) == pytest.approx([38.25, 6.4, 1013.2])


def test_marks_attached_to_a_few_values_make_them_invalid():
    readings = read_content(format_samples(np.arange(6) * 3600, ["21", "3.2#", "26", "*135", "28", "9 V"]))
    assert list(get_hourly_values(readings).values()) == [21, None, 26, None, 28, 9]
    assert "Values that carry '#', '*' count as invalid" in join_notes(readings)


@pytest.mark.parametrize("placeholder", ["-999", "0", "5#"])
@pytest.mark.parametrize(("first_hour", "omitted_hour"), [(0, 2), (1, 2), (1, 3)])
def test_a_placeholder_for_the_omitted_hour_replaces_no_reading(first_hour, omitted_hour, placeholder):
    hours = range(first_hour, first_hour + 24)
    cells = [str(value) for value in range(1, 24)]
    cells.insert(hours.index(omitted_hour), placeholder)
    text = f"Date,{','.join(f'H{hour:02}' for hour in hours)}\n2024-03-31,{','.join(cells)}"
    rows = read_content(text, clock="Europe/Madrid", stamp="end" if first_hour else "start", variable="pm10").rows
    assert rows["value"].tolist() == list(range(1, 24))
    assert rows["time"].tolist() == list(pd.date_range("2024-03-30T23:00Z", periods=23, freq="h"))


def test_an_hour_table_may_end_in_a_total_but_loses_no_hour():
    text = "Date" + "".join(f",{hour}" for hour in range(24)) + "\n2024-03-15" + ",5" * 24 + "\nTotal" + ",5" * 24
    assert len(read_content(text, variable="pm10", **UTC_OPTIONS).rows) == 24
    assert "'1O' stands among hours" in get_read_error(text.replace(",10,", ",1O,"), variable="pm10", **UTC_OPTIONS)


def test_a_25th_hour_column_must_be_empty():
    header = "Date" + "".join(f",H{hour:02}" for hour in range(1, 26))
    row = "2024-10-27" + ",5" * 24
    options = {"clock": "UTC", "variable": "pm10"}
    assert len(read_content(f"{header}\n{row},\n", **options).rows) == 24
    assert "is a 25th hour" in get_read_error(f"{header}\n{row},7\n", **options)


@pytest.mark.parametrize("midnight", ["15.03.2024 00:00", "15.03.2024"])
def test_daily_rows_among_hourly_ones_stay_daily(midnight):
    text = f"Datum;Station;NO2;PM10\n14.03.2024;A;;23,4\n14.03.2024 23:00;A;27;\n15.03.2024;A;;19\n{midnight};A;22;\n"
    readings = read_content(text, unit="ug/m3", **UTC_OPTIONS)
    assert get_hourly_values(readings) == {"2024-03-14T23 A no2": 27, "2024-03-15T00 A no2": 22}
    assert get_daily_values(readings) == {"2024-03-14 A pm10": 23.4, "2024-03-15 A pm10": 19}


def test_daily_and_hourly_rows_of_one_series_are_separated():
    text = "Date,Station,PM10\n2024-03-14,A,23\n2024-03-14 00:00,A,20\n2024-03-14 01:00,A,27\n"
    readings = read_content(text, **UTC_OPTIONS)
    assert get_hourly_values(readings) == {"2024-03-14T00 A pm10": 20, "2024-03-14T01 A pm10": 27}
    assert get_daily_values(readings) == {"2024-03-14 A pm10": 23}


@pytest.mark.parametrize(("stamp", "first_day"), [("start", 11), ("end", 10)])
def test_one_value_a_day_among_hourly_rows_is_a_question(stamp, first_day):
    rows = [f"2024-03-{day} 0{hour}:00,A,5,{'' if hour else day}" for day in range(11, 15) for hour in range(2)]
    text = "\n".join(["Date,Station,Temp,PM10", *rows])
    assert 'column="PM10=pm10_daily"' in get_read_error(text, clock="UTC", stamp=stamp)
    readings = read_content(text, clock="UTC", stamp=stamp, column="PM10=pm10_daily")
    assert get_daily_values(readings) == {f"2024-03-{first_day + index} A pm10": 11 + index for index in range(4)}
    assert "pm10" in set(read_content(text, clock="UTC", stamp=stamp, column="PM10=pm10_hourly").rows["variable"])


@pytest.mark.parametrize("interval_seconds", [7, 10, 75, 90, 147, 210, 420])
def test_any_sampling_interval_covers_the_hour(interval_seconds):
    seconds = np.arange(20, 3600, interval_seconds)
    values = 10 + seconds / 360
    [mean] = get_hourly_values(read_content(format_samples(seconds, values))).values()
    assert mean == pytest.approx(15, abs=0.3)
    assert read_content(format_samples(seconds[seconds < 2100], 10)).rows.empty


@pytest.mark.parametrize("seed", range(4))
def test_randomly_spaced_samples_cover_their_hours_but_not_an_outage(seed):
    seconds = np.random.default_rng(seed).integers(40, 260, 200).cumsum()
    seconds = seconds[(seconds < 4 * 3600) & ((seconds < 3600 + 900) | (seconds > 2 * 3600 - 900))]
    assert read_content(format_samples(seconds, 10)).rows["time"].dt.hour.tolist() == [10, 12, 13]


def test_missing_quarter_hours_do_not_count_as_half_hours():
    minutes = np.array([0, 15, 30, 45, 60, 90, 135, 165, 195, 225])
    assert get_hourly_values(read_content(format_samples(minutes * 60, 10))) == {"2024-03-15T10 Park pm10": 10}


def test_an_archive_is_read_despite_its_metadata():
    members = {
        "Metadaten_Geräte.txt": b"Id;Ger\xe4t;von_datum\n1;A;20240101\n",
        "notes.txt": "No gaps.",
        "a.csv": TABLE,
    }
    readings = read_content(make_zip(members | {"empty.csv": "time,station,pm10\n"}))
    assert get_hourly_values(readings) == EXPECTED
    assert join_notes(readings).count("which gives no readings") == 3
    assert "found no header" in get_read_error(make_zip({"notes.txt": "No gaps."}))
    assert "'x' is not a number" in get_read_error(make_zip(members | {"b.csv": TABLE.replace("21", "x")}))


def test_the_questions_of_all_members_come_together():
    message = get_read_error(make_zip({"a.csv": TABLE.replace("pm10", "P1"), "b.csv": TABLE.replace("pm10", "P2")}))
    assert "P1=pm10" in message and "P2=pm10" in message


@pytest.mark.parametrize(("names", "hour_count"), [("XY", 1), ("XY", 2), ("12", 2)])
def test_a_column_that_tells_stations_apart_is_named(names, hour_count):
    rows = [f"2024-03-15T1{hour}:00Z,{name},{ord(name) + hour}" for name in names for hour in range(hour_count)]
    text = "\n".join(["time,Plek,pm10", *rows])
    assert 'column="Plek=station"' in get_read_error(text)
    assert set(read_content(text, column="Plek=station").rows["station"]) == set(names)


@pytest.mark.parametrize(
    ("second_header", "cause"),
    [("Station: B\nDate,PM10", "table of another station"), ("Date,NO2", "'NO2' is another table's heading")],
)
def test_a_second_table_is_not_merged_into_the_first(second_header, cause):
    template = "Station: A\nDate,PM10\n2024-03-15 10:00,2\n\n{}\n2024-03-15 11:00,4\n"
    assert cause in get_read_error(template.format(second_header), **UTC_OPTIONS)
    assert len(read_content(template.format("Station: A\nDate,PM10"), **UTC_OPTIONS).rows) == 2


@pytest.mark.parametrize("make_file", [make_workbook, make_legacy_workbook])
def test_a_workbook_names_its_station_in_a_title(make_file):
    rows = [["Station: Park"], [], ["Date", "PM10"], [datetime(2024, 3, 15, 10), 21], [datetime(2024, 3, 15, 11), 30.0]]
    assert get_hourly_values(read_content(make_file(rows), **UTC_OPTIONS)) == EXPECTED


def test_a_sheet_name_gives_the_variable():
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for sheet_name, value in ("PM10", 21), ("PM2.5", 9):
            pd.DataFrame({"Date": ["2024-03-15 10:00"], "Park": [value]}).to_excel(writer, sheet_name=sheet_name)
    values = get_hourly_values(read_content(file.getvalue(), **UTC_OPTIONS))
    assert values == {"2024-03-15T10 Park pm10": 21, "2024-03-15T10 Park pm25": 9}


def test_a_coarse_instrument_is_not_reported_as_stuck():
    assert "stuck" not in join_notes(read_content(format_samples(np.arange(13) * 3600, [50, 40, 40, *[30] * 10])))
    assert "stuck" in join_notes(read_content(format_samples(np.arange(13) * 3600, [47, 41, 36, *[30] * 10])))


@pytest.mark.parametrize(
    "content",
    [
        "7/14/2024,18:00,60370002,Azusa,-8,NO2,PPB,10,Agency\r\n",
        'sep=;\n"07/14/24";"18:00";"060370002";"Azusa";"-8";"NO2";"PPB";"10,0";"Agency"\n',
        "Export\n\n07/14/24\t18:00\t060370002\tAzusa\t-8\tNO2\tPPB\t10\tAgency\n".encode("utf-16"),
        make_workbook([[datetime(2024, 7, 14), "18:00", 60370002, "Azusa", -8, "NO2", "PPB", 10, "Agency"]]),
    ],
    ids=["Excel CSV", "semicolons", "Unicode text", "workbook"],
)
def test_a_resaved_airnow_file_is_recognised(content):
    assert get_hourly_values(read_content(content)) == {"2024-07-14T18 060370002 no2": 19.125}


@pytest.mark.parametrize("location", ["", "latitude,longitude,utc_offset_seconds\n52.5,13.4,0\n\n"])
def test_a_resaved_open_meteo_table_keeps_the_hour_of_its_rain(location):
    text = f"{location}temperature_2m (°C),precipitation (mm),time\n14.2,1.4,2024-03-15T11:00\n"
    values = get_hourly_values(read_content(text, station="X", **UTC_OPTIONS))
    assert values == {"2024-03-15T11 X temperature": 14.2, "2024-03-15T10 X precipitation": 1.4}


def test_an_empty_parquet_file_has_no_rows_and_is_not_damaged():
    headings = ["Samplingpoint", "Pollutant", "Start", "End", "Value", "Unit", "AggType", "Validity"]
    readings = read_content(pd.DataFrame(columns=headings).astype(str).to_parquet())
    assert readings.rows.empty
    assert "no rows" in join_notes(readings)


def test_wind_directions_in_tens_of_degrees_are_a_question():
    tens = np.arange(72) * 7 % 36 + 1
    text = format_samples(np.arange(72) * 3600, tens).replace("pm10", "wd")
    assert 'unit="wind_direction=10deg"' in get_read_error(text)
    assert read_content(text, unit="wind_direction=10deg").rows["value"].tolist() == (10 * tens).tolist()


def test_times_of_day_under_an_unknown_heading_are_a_question():
    text = "Datum;Tid;Station;PM10\n2024-03-15;10:00;Park;21\n2024-03-15;11:00;Park;30\n"
    assert 'column="Tid=time"' in get_read_error(text, **UTC_OPTIONS)
    assert get_hourly_values(read_content(text, column="Tid=time", **UTC_OPTIONS)) == EXPECTED
