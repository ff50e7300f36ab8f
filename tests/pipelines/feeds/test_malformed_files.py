"""Malformed responses that tests/benchmarks/fuzz_feeds.py found, read as saved files."""

import json

import pandas as pd
import pytest

from smogcast.models.errors import InputError
from smogcast.pipelines.readers.files import read_bytes
from smogcast.pipelines.readers.formats.steps import ModelStep, resample_steps_to_hourly
from smogcast.pipelines.readers.options import ReadOptions


def read_document(document):
    return read_bytes(json.dumps(document).encode(), "reply.json", ReadOptions())


def test_latest_openaq_value_beyond_floating_point_costs_no_other():
    row = {"datetime": {"utc": "2026-07-01T10:00Z"}, "locationsId": 1, "sensorsId": 2, "value": 7}
    readings = read_document({"meta": {"name": "openaq-api"}, "results": [row | {"value": 10**400}, row]})
    assert readings.rows["value"].tolist() == [7]
    assert any("Skipped 1 malformed row" in note for note in readings.notes)


def test_unpaired_surrogate_in_a_name_is_replaced_and_a_pair_is_kept():
    location = {"id": 1, "name": "A\ud800 \U0001f3ed", "sensors": [], "coordinates": {"latitude": 1, "longitude": 2}}
    (station,) = read_document({"meta": {"name": "openaq-api"}, "results": [location]}).stations
    assert station.name == "A? \U0001f3ed"


def test_met_norway_position_beyond_floating_point_is_rejected():
    properties = {"meta": {"updated_at": "2026-07-01T10:00Z", "units": {}}, "timeseries": []}
    with pytest.raises(InputError, match="usual shape"):
        read_document({"type": "Feature", "geometry": {"coordinates": [10**400, 52]}, "properties": properties})


def test_model_step_that_would_overflow_is_skipped():
    steps = [ModelStep(24, "site", "temperature", hour, hour, value) for hour, value in [(24, 1), (25, 1e308), (26, 3)]]
    assert resample_steps_to_hourly(steps, []).rows["value"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("utc_offset_seconds", [1e308, float("nan"), -86400])
def test_impossible_open_meteo_offset_is_rejected(utc_offset_seconds):
    document = {
        "latitude": 52,
        "longitude": 5,
        "utc_offset_seconds": utc_offset_seconds,
        "hourly_units": {"time": "iso8601", "temperature_2m": "°C"},
        "hourly": {"time": ["2026-07-01T10:00"], "temperature_2m": [20]},
    }
    with pytest.raises(InputError, match="UTC offset"):
        read_document(document)


def test_parquet_file_whose_row_count_contradicts_its_columns_is_rejected():
    times = pd.date_range("2026-07-01", periods=37, freq="h", tz="UTC")
    data = pd.DataFrame({"time": times, "station": "a", "pm10": 5.0}).to_parquet()
    # In the footer's Thrift encoding, the row count is the integer field that precedes the list of row groups.
    row_count_field, larger_field = (bytes([0x16, 2 * row_count, 0x19, 0x1C]) for row_count in (37, 38))
    assert data.count(row_count_field) == 1
    with pytest.raises(InputError, match="differ in length"):
        read_bytes(data.replace(row_count_field, larger_field), "reply.parquet", ReadOptions())


def test_open_meteo_csv_with_a_damaged_offset_heading_is_rejected():
    location = "latitude,longitude,elevation,utc_offset-seconds,timezone\n52.5,13.4,38,0,GMT\n"
    data = f"{location}\ntime,temperature_2m (°C)\n2026-07-01T10:00,20\n".encode()
    with pytest.raises(InputError, match="UTC offset"):
        read_bytes(data, "reply.csv", ReadOptions())
