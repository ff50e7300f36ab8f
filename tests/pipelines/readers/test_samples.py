"""Agencies' real files give their documented values."""

import pandas as pd
import pytest
from support.reader_helpers import get_daily_values, get_hourly_values, join_notes

from smogcast.models.errors import InputError
from smogcast.pipelines.readers.files import read_file
from smogcast.pipelines.readers.options import ReadOptions

MYDATA_OPTIONS = {"clock": "UTC", "unit": ["co=ppm", "ppb"], "station": "MY1"}
ABSENT = "absent"
SAMPLES = {
    "openaq-s3/docs_excerpt_location-2178-20230222.csv": (
        {},
        {"2023-02-22T07 2178 pm10": 14, "2023-02-22T18 2178 pm10": 318},
    ),
    "eea-parquet/SPO_NO0110A_5_2064.parquet": (
        {},
        {"2015-10-02T05 NO0110A pm10": 6.9, "2015-10-02T06 NO0110A pm10": 8.2}
        | {"2015-10-04T14 NO0110A pm10": None, "2015-10-04T15 NO0110A pm10": None},
    ),
    "uk-air/selector_dundee_no2_2024.csv": (
        {},
        {"2024-01-01T00 Dundee Mains Loan no2": 15.90871, "2024-01-01T23 Dundee Mains Loan no2": 2.61267}
        | {"2024-07-01T00 Dundee Mains Loan no2": 4.02173, "2024-12-08T00 Dundee Mains Loan no2": -0.00312},
    ),
    "uk-air/sitefile_MY1_2023_head.csv": (
        {},
        {"2023-01-01T00 MY1 pm10": 11.594, "2023-01-01T00 MY1 no2": 19.89, "2023-01-01T00 MY1 co": 325.976}
        | {"2023-01-01T23 MY1 pm10": 15.459, "2023-01-01T23 MY1 no2": 42.4575},
    ),
    "uk-air/selector_multi_2020_head.csv": (
        {"station": "X"},
        {"2020-01-01T00 X no2": 69.24236, "2020-01-01T00 X pm10": 19.575, "2020-01-01T23 X no2": 18.46659},
    ),
    "gios-xlsx/DERIVED_2018_PM25_1g_first_week.xlsx": (
        {},
        {"2017-12-31T23 DsJelGorOgin pm25": 43.0102, "2017-12-31T23 DsWrocAlWisn pm25": 71.494}
        | {"2018-01-01T22 DsJelGorOgin pm25": 11.5},
    ),
    "us-aqs/sampleData_byCounty.json": (
        {},
        {"2016-01-01T05 37-183-0014 pm25": 8, "2016-01-01T06 37-183-0014 pm25": 8.7},
    ),
    "uba/DENW260_2022_head.csv": (
        {},
        {"2021-12-31T23 DENW260 no2": 9, "2022-03-27T00 DENW260 no2": 13, "2022-03-27T01 DENW260 no2": 10}
        | {"2022-10-29T23 DENW260 no2": 33, "2022-10-30T00 DENW260 no2": 36, "2022-10-30T01 DENW260 no2": 32}
        | {"2021-12-31T23 DENW260 pm10": ABSENT},
    ),
    "uba/DENW260_tail_no_header.csv": (
        {},
        {"2023-12-31T22 DENW260 no2": 4, "2023-12-31T23 DENW260 no2": 25, "2023-12-31T23 DENW260 pm10": ABSENT},
    ),
    "openair/kc1_2016_head.csv": (
        {"unit": "ug/m3"},
        {"2016-01-01T00 KC1 no2": 42.6968, "2016-01-01T01 KC1 no2": 47.4921, "2016-01-13T14 KC1 no2": ABSENT},
    ),
    "openair/DERIVED_mydata_1998-01.csv": (
        MYDATA_OPTIONS,
        {"1998-01-01T00 MY1 no2": 74.5875, "1998-01-01T00 MY1 pm10": 29, "1998-01-01T00 MY1 wind_speed": 0.6}
        | {"1998-01-01T00 MY1 wind_direction": 280, "1998-01-01T01 MY1 no2": ABSENT, "1998-01-01T01 MY1 pm10": 37},
    ),
    "rivm/2019_PM10_january.csv": (
        {"encoding": "latin-1", "clock": "UTC+1"},
        {"2018-12-31T23 NL01485 pm10": 220, "2019-01-01T00 NL01485 pm10": 68.2},
    ),
    "beijing-uci/PRSA_Data_Dongsi_first_month.csv": (
        {"clock": "UTC+8", "stamp": "start", "unit": "ug/m3"},
        {"2013-02-28T16 Dongsi pm10": 9, "2013-02-28T16 Dongsi no2": 17, "2013-02-28T16 Dongsi no": ABSENT}
        | {"2013-02-28T16 Dongsi wind_speed": 5.7, "2013-02-28T16 Dongsi wind_direction": 337.5},
    ),
    "open-meteo-forecast/multi_location.json": (
        {"station": "X"},
        {"2026-08-06T00 X temperature": 25.2, "2026-08-06T00 X wind_speed": 2.8333}
        | {"2026-08-06T00 X-2 temperature": 24.9},
    ),
    "open-meteo-forecast/berlin.csv": (
        {"station": "X"},
        {"2024-11-14T00 X temperature": 3, "2024-11-14T00 X wind_speed": 1.8611}
        | {"2024-11-14T00 X wind_direction": 216, "2024-11-14T00 X pressure": 1026.1},
    ),
    "open-meteo-forecast/brasilia_local_time.json": (
        {"station": "X"},
        {"2023-10-25T03 X temperature": 23.1, "2023-10-25T04 X temperature": 22.4},
    ),
    "open-meteo-single-runs/single_run.json": (
        {"station": "X", "run": "2026-09-01T00:00Z"},
        {"2026-09-01T00 X temperature": 14.7, "2026-09-01T02 X temperature": 14.4},
    ),
    "open-meteo-historical-forecast/winter_with_summer_offset.json": (
        {"station": "X"},
        {"2023-12-31T22 X temperature": 7.9, "2023-12-31T23 X temperature": 8.1},
    ),
    "open-meteo-archive/archive_gmt_minus9.json": (
        {"station": "X"},
        {"2022-12-29T09 X temperature": 25.2, "2022-12-29T10 X temperature": 25.5},
    ),
    "open-meteo-air-quality/pm10_two_models.json": (
        {"station": "X"},
        {"2026-10-03T22 X pm10": 35.3, "2026-10-03T22 X-cams_global pm10": 20.5},
    ),
    "open-meteo-air-quality/beijing_co.json": (
        {"station": "X"},
        {"2022-12-31T16 X co": 4048, "2022-12-31T17 X co": 3130},
    ),
}


@pytest.fixture
def read_sample(shared):
    return lambda name, **options: read_file(shared / "feeds" / name, ReadOptions(**options))


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_give_the_documented_values(read_sample, name):
    options, expected = SAMPLES[name]
    actual = get_hourly_values(read_sample(name, **options))
    assert {key: actual.get(key, ABSENT) for key in expected} == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [
        ("eea-parquet/SPO_NO0110A_5_2064.parquet", 98),
        ("eea-parquet/SPO-LU0100A_00005_100.parquet", 0),
        ("uk-air/selector_dundee_no2_2024.csv", 8784 - 47),
        ("us-aqs/sampleData_byCounty.json", 24),
    ],
)
def test_samples_give_the_documented_hour_counts(read_sample, name, expected_count):
    assert read_sample(name).rows["value"].count() == expected_count


def test_daily_rows_stay_daily(read_sample):
    readings = read_sample("eea-parquet/SPO-LU0100A_00005_100.parquet")
    assert get_daily_values(readings)["2013-01-01 LU0100A pm10"] == 4.7
    assert "2013-01-02 LU0100A pm10" not in get_daily_values(readings)  # that row spans two days
    assert "for periods other than a day" in join_notes(readings)
    assert get_daily_values(read_sample("us-aqs/sampleData_byCounty.json")) == {"2016-01-01 37-183-0014 pm25": 4.3}


def test_previous_runs_have_earlier_run_times(read_sample):
    rows = read_sample("open-meteo-previous-runs/previous_runs.json").rows
    rows = rows[(rows["time"] == "2026-10-02T00:00Z") & (rows["variable"] == "temperature")]
    lead_days = (rows["time"] - rows["run"]).dt.days.fillna(0)
    assert dict(zip(lead_days, rows["value"], strict=True)) == {0: 13.8, 1: 14.2, 2: 14.4}


@pytest.mark.parametrize(
    ("name", "options", "remedies"),
    [
        ("openair/kc1_2016_head.csv", {}, "unit="),
        ("openair/DERIVED_mydata_1998-01.csv", {}, "clock=.*unit="),
        ("rivm/2019_PM10_january.csv", {}, 'encoding="cp1252".*clock='),
        ("rivm/2019_PM10_january.csv", {"encoding": "latin-1"}, "clock="),
        ("beijing-uci/PRSA_Data_Dongsi_first_month.csv", {}, "clock=.*stamp=.*unit="),
    ],
)
def test_the_error_names_the_required_options(read_sample, name, options, remedies):
    with pytest.raises(InputError, match=remedies):
        read_sample(name, **options)


@pytest.mark.parametrize("name", ["observations", "weather", "nwp"])
def test_a_network_reads_as_pandas_reads_it(shared, name):
    path = shared / "data" / "paris" / f"{name}.parquet"
    table = pd.read_parquet(path).rename(columns={"site": "station"})
    keys = [key for key in ("station", "run", "available", "time") if key in table]
    expected = table.melt(keys).dropna().sort_values(["variable", *keys])
    actual = read_file(path, ReadOptions()).rows.sort_values(["variable", *keys])
    for column in "variable", *keys:
        assert (actual[column].astype(expected[column].dtype).array == expected[column].array).all()
    assert abs(actual["value"].to_numpy() - expected["value"].to_numpy()).max() < 1e-3
