"""`read_frame` gives the same readings as the equivalent Parquet file."""

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import get_hourly_values

from smogcast.models.errors import InputError
from smogcast.pipelines.readers.files import read_bytes, read_file, read_frame
from smogcast.pipelines.readers.options import ReadOptions

TIMES = pd.date_range("2024-01-31T13:00Z", periods=2, freq="h")
TABLE = pd.DataFrame(
    {"time": TIMES.append(TIMES), "station": list("AABB"), "pm10": [1.5, 2, 3, 4], "no2": [5, 6.9, np.nan, np.nan]}
)
LONG = TABLE.melt(["time", "station"])
PIVOTED = TABLE.pivot(index="time", columns="station").dropna(axis="columns")
UNNAMED_PIVOTED = PIVOTED.rename_axis(index=None, columns=[None, None])
MLFORECAST = TABLE.rename(columns={"station": "unique_id", "time": "ds"})
EXPECTED_PM10 = {
    "2024-01-31T13 A pm10": 1.5,
    "2024-01-31T14 A pm10": 2,
    "2024-01-31T13 B pm10": 3,
    "2024-01-31T14 B pm10": 4,
}
EXPECTED = EXPECTED_PM10 | {"2024-01-31T13 A no2": 5, "2024-01-31T14 A no2": 6.9}
FRAMES = {
    "column per pollutant": TABLE,
    "long": LONG,
    "shuffled row numbers": TABLE.iloc[[3, 0, 2, 1]],
    "named DatetimeIndex": TABLE.set_index("time"),
    "unnamed DatetimeIndex": TABLE.set_index("time").rename_axis(None),
    "index that repeats a column": TABLE.set_index("time", drop=False),
    "MultiIndex": LONG.set_index(["station", "variable", "time"]),
    "unnamed MultiIndex": LONG.set_index(["station", "variable", "time"]).rename_axis([None] * 3),
    "mlforecast headings": MLFORECAST,
    "mlforecast index": MLFORECAST.set_index(["unique_id", "ds"]),
    "pollutant and station columns": PIVOTED,
    "station and pollutant columns": PIVOTED.swaplevel(axis="columns"),
    "unnamed pollutant and station columns": UNNAMED_PIVOTED,
    "unnamed station and pollutant columns": UNNAMED_PIVOTED.swaplevel(axis="columns"),
    "float32 MultiIndex columns": PIVOTED.astype("float32"),
    "local timezone": TABLE.assign(time=TABLE["time"].dt.tz_convert("Europe/Rome")),
    "extension dtypes": TABLE.astype({"station": "category", "pm10": "Float64", "no2": "Float32"}),
    "mixed cell types": TABLE.assign(no2=[5, 6.9, "n/a", None]),
}


def read_values(frame, **options):
    return get_hourly_values(read_frame(frame, "observations", ReadOptions(**options)))


def assert_readings_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.rows, expected.rows, check_exact=True)
    pd.testing.assert_frame_equal(actual.daily, expected.daily, check_exact=True)
    assert (actual.stations, actual.notes, actual.timezone) == (expected.stations, expected.notes, expected.timezone)


@pytest.mark.parametrize("layout", FRAMES)
def test_all_layouts_give_the_same_values_and_are_not_modified(layout):
    frame = FRAMES[layout]
    original = frame.copy()
    assert read_values(frame) == EXPECTED
    pd.testing.assert_frame_equal(frame, original, check_exact=True)


@pytest.mark.parametrize("layout", ["long", "shuffled row numbers", "MultiIndex", "local timezone", "extension dtypes"])
def test_a_frame_is_read_as_its_parquet_file_is(layout):
    frame = FRAMES[layout]
    expected = read_bytes(frame.to_parquet(), "observations", ReadOptions())
    assert_readings_equal(read_frame(frame, "observations", ReadOptions()), expected)


def test_station_columns_require_the_variable_and_may_have_integer_headings():
    frame = PIVOTED["pm10"]
    assert read_values(frame, variable="pm10") == EXPECTED_PM10
    assert "2024-01-31T13 101 pm10" in read_values(frame.set_axis([101, 102], axis="columns"), variable="pm10")
    with pytest.raises(InputError, match='variable="pm10"'):
        read_values(frame)


def test_the_mlforecast_target_requires_the_variable():
    frame = MLFORECAST.drop(columns="no2").rename(columns={"pm10": "y"})
    assert read_values(frame, variable="pm10") == EXPECTED_PM10
    assert read_values(frame, column="y=pm10") == EXPECTED_PM10
    with pytest.raises(InputError, match='variable="pm10"'):
        read_values(frame)


def test_naive_timestamps_require_the_timezone():
    frame = PIVOTED.tz_convert("Europe/Rome").tz_localize(None)
    assert read_values(frame, clock="Europe/Rome", stamp="start", unit="ug/m3") == EXPECTED
    with pytest.raises(InputError, match=r"^observations: .*clock="):
        read_values(frame)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (TABLE[["time", "station", "pm10", "pm10"]], "more than one column named 'pm10'"),
        (PIVOTED.rename(columns={"pm10": "a", "no2": "b"}).rename_axis(columns=[None, None]), "which level"),
        (pd.concat({"raw": PIVOTED}, axis="columns"), "nlevels=3"),
        (TABLE.drop(columns="time"), "no column of dates"),
        (pd.DataFrame(), "found no header"),
    ],
)
def test_an_invalid_frame_is_rejected_with_the_cause(frame, cause):
    with pytest.raises(InputError, match=cause):
        read_values(frame)


@pytest.mark.parametrize("network", ["paris", "wroclaw-2017"])
@pytest.mark.parametrize(
    "name", ["observations.parquet", "weather.parquet", "nwp.parquet", "stations.csv", "sites.csv"]
)
def test_frames_of_real_networks_are_read_as_their_files_are(shared, network, name):
    path = shared / "data" / network / name
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    assert_readings_equal(read_frame(frame, path.stem, ReadOptions()), read_file(path, ReadOptions()))
