"""What is ambiguous is refused with the option that settles it, and all such questions come at once."""

import numpy as np
import pytest
from support.reader_helpers import get_hourly_values, get_read_error, join_notes, read_content

from smogcast.pipelines.readers import names
from smogcast.pipelines.readers.files import read_bytes
from smogcast.pipelines.readers.options import LenientReadOptions
from smogcast.pipelines.readers.questions import OpenQuestionsError

PM10 = [21, 30, 26, 28]
OTHER = [11, 14, 12, 17]


def format_table(columns):
    """Return a tidy table of the station A, with hourly rows from 2024-03-05T00:00Z."""
    rows = enumerate(zip(*columns.values(), strict=True))
    lines = [",".join([f"2024-03-05T{hour:02}:00Z", "A", *map(str, row)]) for hour, row in rows]
    return "\n".join([",".join(["time", "station", *columns]), *lines])


def read_series(columns, **options):
    rows = read_content(format_table(columns), **options).rows
    return {variable: group["value"].tolist() for variable, group in rows.groupby("variable", observed=True)}


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        *[(heading, None) for heading in ("PM1.0", "pm1_0", "PM 1,0", "coco", "Modelled NO2", "PM10-2.5", "CO2")],
        *[(heading, "pm10") for heading in ("PM10.0", "pm_10", "MP10 (Partículas Inaláveis)")],
        ("Ozone (O3)", "o3"),
        ("Modelled Temperature", "temperature"),
    ],
)
def test_a_heading_is_a_variable_only_if_it_names_one(heading, expected):
    assert names.parse_variable_name(heading) == expected


@pytest.mark.parametrize(
    ("columns", "suggestion", "answer", "expected"),
    [
        ({"pm2.5_atm": PM10, "temp": OTHER}, 'column="pm2.5_atm=pm25"', {"column": "pm2.5_atm=pm25"}, {"pm25": PM10}),
        ({"P1": PM10}, "only 'P1'", {"column": "P1=pm10"}, {"pm10": PM10}),
        ({"cars": PM10}, "=predictor", {"column": "cars=predictor"}, {"cars": PM10}),
        ({"Staub (ug/m3)": PM10, "temp": OTHER}, "concentrations", {"column": "Staub (ug/m3)=pm10"}, {"pm10": PM10}),
        ({"RH": [0, 0, 3, 12]}, 'column="RH=skip"', {"column": "RH=predictor"}, {"rh_predictor": [0, 0, 3, 12]}),
        ({"RH (mm)": OTHER}, "=precipitation", {"column": "RH (mm)=precipitation"}, {"precipitation": OTHER}),
        ({"temp": OTHER, "CO": [2, 3, 7, 8]}, 'column="CO=skip"', {"column": "CO=skip"}, {"temperature": OTHER}),
        ({"NO_1": OTHER, "NO_2": PM10}, "sensor of NO", {"column": ["NO_1=skip", "NO_2=no"]}, {"no": PM10}),
        (
            {"parameter": ["no2"] * 4, "Breite": [50.123] * 4, "Ergebnis": PM10},
            'column="Ergebnis=value"',
            {"column": "Ergebnis=value"},
            {"no2": PM10},
        ),
        ({"variable": [8] * 4, "value": PM10}, 'rename="8=pm10"', {"rename": "8=no2"}, {"no2": PM10}),
        ({"variable": ["PM10-81102"] * 4, "value": PM10}, "PM10-81102=", {"rename": "pm10 81102=pm10"}, {"pm10": PM10}),
        ({"co": [0.5, 0.8, 1, 2]}, 'unit="co=mg/m3"', {"unit": "co=mg/m3"}, {"co": [500, 800, 1000, 2000]}),
        ({"co (ug/m3)": [0.5, 1, 2]}, 'scale="co=1000"', {"scale": "co=1000"}, {"co": [500, 1000, 2000]}),
        ({"co (ug/m3)": [0.5, 1, 2]}, "=1)", {"scale": "co=1"}, {"co": [0.5, 1, 2]}),
        ({"o3": [0.01, 0.02, 0.04]}, 'unit="o3=ppm"', {"unit": "o3=ppm"}, {"o3": [19.953, 39.906, 79.812]}),
        ({"pressure": [101300, 101200, 99800]}, "=Pa", {"unit": "pressure=Pa"}, {"pressure": [1013, 1012, 998]}),
        ({"temp": [164, 173, 179]}, "0.1degC", {"unit": "temp=0.1 °C"}, {"temperature": [16.4, 17.3, 17.9]}),
        (
            {"temp": [-12, -3, 5, 14, 22, 31]},
            "0.1degC",
            {"scale": "temperature=0.1"},
            {"temperature": [-1.2, -0.3, 0.5, 1.4, 2.2, 3.1]},
        ),
        (
            {"temp (°C)": [280.15, 281.15, 283.15]},
            "temperature (K)",
            {"column": "temp (°C)=temperature (K)"},
            {"temperature": [7, 8, 10]},
        ),
        ({"humidity": [0.4, 0.5, 0.6]}, "100%", {"unit": "humidity=100%"}, {"humidity": [40, 50, 60]}),
        ({"wind_speed_10m": [18, 36]}, "km/h", {"unit": "wind_speed=km/h"}, {"wind_speed": [5, 10]}),
        (
            {"variable": ["temp"] * 4, "value": OTHER, "unit": ["stopnie"] * 4},
            "unknown unit",
            {"unit": "temperature=degC"},
            {"temperature": OTHER},
        ),
        ({"pm10": ["21", "30(C)", "26 E"]}, 'valid="C"', {"valid": "E"}, {"pm10": [21, np.nan, 26]}),
        ({"pm10": ["102", "10²", "２０．５"]}, 'missing="10²"', {"missing": "10²"}, {"pm10": [102, 20.5]}),
        ({"pm10": ["21*", "30*", "26"]}, 'valid="*"', {"valid": "*"}, {"pm10": [21, 30, 26]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_suggested_option_settles_the_question(columns, suggestion, answer, expected):
    assert suggestion in get_read_error(format_table(columns))
    actual = read_series(columns, **answer)
    for variable, values in expected.items():
        assert actual[variable] == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    "columns",
    [
        {"pm10": PM10, "pm10_forecast": OTHER},
        {"NO_2": PM10, "O_3": OTHER},
        {"no2": [-200, -200, 40, 44]},
        {"so2": [0, -0.1, 0, 0.01]},
        {"pm10": [0.1, 0.1, 0.1, 0.1]},
        {"o3 (ug/m3)": [0.1, 0.15, 0.05, 0.1]},
        {"wind_direction": [2, 5, 3, 6], "temperature": [48.5, 50, 51, 49]},
    ],
    ids=str,
)
def test_unusual_air_and_faulty_sensors_raise_no_question(columns):
    assert list(read_series(columns).values()).count(next(iter(columns.values()))) == 1


def test_a_doubtful_scale_is_a_note_in_a_one_hour_file_and_in_a_backtest():
    assert "Check the unit: " in join_notes(read_content(format_table({"pm10": [20], "co": [0.8]})))
    content = format_table({"co": [0.5, 0.8, 1]}).encode()
    assert "would fit mg/m3" in join_notes(read_bytes(content, "file.csv", LenientReadOptions()))


def test_a_general_unit_does_not_confirm_the_scale_of_co():
    assert "mg/m3" in get_read_error(format_table({"no2": PM10, "co": [0.5, 0.8, 1, 2]}), unit="ug/m3")


def test_all_open_questions_come_in_one_error():
    text = (
        "Date;NO2;Flag NO2;pm10_raw;Pressure;Temp\n01/02/2024 10:00;21;K;7;101300;1.234\n"
        "01/02/2024 11:00;Calib;K;9;101200;2\n01/02/2024 12:00;26;Z;8;101250;3\n"
    )
    with pytest.raises(OpenQuestionsError) as error_info:
        read_content(text)
    expected = ["date_order", "clock", "stamp", "missing", "valid", "decimal", "column", "unit", "unit"]
    assert [question.option for question in error_info.value.questions] == expected
    assert str(error_info.value).startswith("file.csv: has 9 open questions. (1) ")
    answers = {"date_order": "dmy", "clock": "UTC", "stamp": "end", "missing": "Calib", "valid": "K"}
    answers |= {"decimal": "point", "column": "pm10_raw=pm10", "unit": ["ug/m3", "pressure=Pa"]}
    assert len(get_hourly_values(read_content(text, **answers))) == 11


def test_a_misspelled_heading_in_a_default_option_is_a_question():
    table = format_table({"no2": PM10, "Fijnstof": OTHER})
    assert 'column="Fynstof=pm10" matches no heading' in get_read_error(table, column="Fynstof=pm10")
    assert "Kept as predictors" in join_notes(read_content(table, column="Stikstof=no2"))


def test_scale_applies_to_predictors_and_spares_missing_value_codes():
    series = read_series({"pm10": [210, -999, 260], "cars": [1, 5, 2]}, scale={"pm10": 0.1, "Cars": 100})
    assert series == {"pm10": [21, -999, 26], "cars": [100, 500, 200]}


def test_a_stated_unit_comes_before_the_option_and_a_note_says_so():
    readings = read_content(format_table({"no2 (ug/m3)": [20]}), unit="no2=ppb")
    assert readings.rows["value"].tolist() == [20]
    assert "which comes before `unit`" in join_notes(readings)
