"""GRIB and NetCDF files written by their own libraries, with accumulations and steps of several hours."""

import bz2

import eccodes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from smogcast.models.errors import SmogcastError
from smogcast.models.hours import to_time
from smogcast.pipelines.readers import limits
from smogcast.pipelines.readers.files import read_bytes
from smogcast.pipelines.readers.formats.steps import ModelStep, resample_steps_to_hourly
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.state import feeds

SITE = "52.10N5.10E"
READ_OPTIONS = ReadOptions(near=(52.1, 5.1))


def encode_grib(run, name, value, step, summed_from=None):
    """A field of 2° cells that has `value` at 52°N 6°E, the point nearest to the site, and more elsewhere."""
    message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {"dataDate": int(f"{to_time(run):%Y%m%d}"), "dataTime": run % 24 * 100, "typeOfProcessedData": 1}
    keys |= {} if summed_from is None else {"productDefinitionTemplateNumber": 8}
    keys |= {"shortName": name, "stepRange": str(step) if summed_from is None else f"{summed_from}-{step}"}
    for key, setting in (keys | {"bitsPerValue": 24}).items():
        eccodes.codes_set(message, key, setting)
    latitudes, longitudes = (eccodes.codes_get_array(message, axis) for axis in ("latitudes", "longitudes"))
    eccodes.codes_set_values(message, value + np.where((latitudes == 52) & (longitudes == 6), 0, 1))
    data = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return data


def test_run_split_across_files_and_polls_is_resampled_to_hours(make_harness, tmp_path):
    harness = make_harness({"provider": "grids", "folder": "nwp"})
    directory = tmp_path / "nwp"
    run = harness.current_hour - 8
    directory.mkdir()
    (directory / "3.grib2").write_bytes(encode_grib(run, "2t", 283.15, 3) + encode_grib(run, "tp", 0.003, 3, 0))
    (directory / "0.grib2.bz2").write_bytes(
        bz2.compress(encode_grib(run, "2t", 280.15, 0) + encode_grib(run, "10u", -3, 0))
    )
    assert harness.poll().status == "ok"
    later_messages = (
        encode_grib(run, "tp", 0.009, 6, 0),
        encode_grib(run, "10v", -4, 0),
        encode_grib(run, "ssrd", 3 * 3600 * 50, 3, 0),
    )
    (directory / "6.grib2").write_bytes(
        b"".join([*later_messages, encode_grib(run, "blh", 800, 6), encode_grib(run, "tcc", 0.5, 6)])
    )
    assert harness.poll(hours_later=1).status == "ok"

    def approx_values(variable, **options):
        return pytest.approx(
            [v for _, v in sorted(harness.load_values(SITE, variable, run_hour=run, **options).items())], 1e-3
        )

    assert approx_values("temperature") == [7, 8, 9, 10]
    assert approx_values("precipitation") == [1, 1, 1, 2, 2, 2]
    assert approx_values("precipitation", max_arrival_hour=harness.current_hour - 1) == [1, 1, 1]
    assert (approx_values("radiation"), approx_values("boundary_layer_height")) == ([50, 50, 50], [800])
    assert (approx_values("wind_speed"), approx_values("wind_direction")) == ([5], [36.87])

    archive_before = harness.dump_archive()
    assert harness.poll().status == "ok" and harness.dump_archive() == archive_before
    (directory / "next.grib2").write_bytes(encode_grib(run + 240, "2t", 280, 0))
    harness.poll(hours_later=240)
    assert feeds.FeedCheckpoints(harness.store, "grids").get(f"steps {run}") is None


def test_hourly_values_preserve_accumulations_across_steps_and_resets():
    random = np.random.default_rng(5)
    for _ in range(20):
        rain = random.exponential(1, 200)
        steps = []
        start = stop = 0
        for length in random.choice([1, 3, 6], 12).tolist():
            if random.random() < 0.3:  # the accumulation is reset
                start = stop
            stop += length
            steps.append(ModelStep(24, "S", "precipitation", 24 + start, 24 + stop, rain[start:stop].sum()))
        random.shuffle(steps)
        hourly = resample_steps_to_hourly(steps, []).rows["value"].to_numpy()
        assert len(hourly) == stop
        assert [hourly[step.start_hour - 24 : step.stop_hour - 24].sum() for step in steps] == pytest.approx(
            [step.value for step in steps], abs=1e-2
        )


def test_wind_direction_interpolates_along_shorter_arc_and_skips_long_gaps():
    steps = [ModelStep(24, "S", "wind_direction", hour, hour, value) for hour, value in ((24, 350), (26, 10), (38, 90))]
    assert resample_steps_to_hourly(steps, []).rows["value"].tolist() == [350, 0, 10, 90]


def read_netcdf_rows(tmp_path, fields, **times):
    coordinates = {"latitude": [52.25, 52.0], "longitude": [5.0, 5.25], **times}
    axis = next(name for name, values in times.items() if not isinstance(values, tuple) and np.ndim(values))
    cell = np.array([[9, 9], [1, 9]])
    variables = {
        name: ((axis, "latitude", "longitude"), np.multiply.outer(values, cell), {"units": unit})
        for name, (unit, values) in fields.items()
    }
    xr.Dataset(variables, coordinates).to_netcdf(tmp_path / "grid.nc")
    return read_bytes((tmp_path / "grid.nc").read_bytes(), "grid.nc", READ_OPTIONS).rows.set_index("variable")


def test_netcdf_forecast_accumulates_from_run_start(tmp_path):
    run = pd.Timestamp("2026-01-01")
    steps = pd.to_timedelta([0, 3, 6], "h")
    rows = read_netcdf_rows(
        tmp_path, {"tp": ("m", [0, 0.003, 0.009])}, step=steps, time=run, valid_time=("step", run + steps)
    )
    assert rows["value"].tolist() == [1, 1, 1, 2, 2, 2] and set(rows["run"]) == {run.tz_localize("UTC")}


def test_era5_is_past_weather_accumulated_over_preceding_hour(tmp_path):
    fields = {"tp": ("m", [0.001, 0.002]), "t2m": ("K", [293.15, 293.15]), "d2m": ("K", [293.15, 283.15])}
    rows = read_netcdf_rows(tmp_path, fields, valid_time=pd.date_range("2026-01-01T01", periods=2, freq="h"))
    assert rows["run"].isna().all() and rows.loc["precipitation", "time"].dt.hour.tolist() == [0, 1]
    assert rows.loc["precipitation", "value"].tolist() == [1, 2]
    assert rows.loc["humidity", "value"].tolist() == pytest.approx([100, 52.5], abs=0.1)  # 12.28 of 23.39 hPa


def test_corrupt_and_oversized_files_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_BYTES", 10**5)
    grib_message = encode_grib(24, "2t", 280, 0)
    cases = {
        grib_message[:-9]: "cut off",
        grib_message[:28] + b"\xff" + grib_message[29:]: "is damaged",  # the year's high byte
        bz2.compress(grib_message)[:-9]: "cut off",
        bz2.compress(bytes(10**6)): "limit",
        b"CDF\1" + b"\xff" * 99: "cannot be read",
    }
    for data, expected_text in cases.items():
        with pytest.raises(SmogcastError, match=expected_text):
            read_bytes(data, "file", READ_OPTIONS)


def encode_level(name, value, level_type=None, level=None):
    message = eccodes.codes_new_from_message(encode_grib(480_000, name, value, 0))
    if level_type:
        eccodes.codes_set(message, "typeOfLevel", level_type)
        eccodes.codes_set(message, "level", level)
    data = eccodes.codes_get_message(message)
    eccodes.codes_release(message)
    return data


def test_grib_levels_give_upper_air_temperature_wind_and_total_cloud():
    messages = [
        *(encode_level("t", 273.15 + level / 100, "isobaricInhPa", level) for level in (925, 850, 500)),
        encode_level("100u", 3),
        encode_level("100v", 4),
        encode_level("tcc", 0.4),
        encode_level("tcc", 0.9, "isobaricInhPa", 850),
    ]
    rows = read_bytes(b"".join(messages), "run.grib2", READ_OPTIONS).rows
    expected = {"temperature_925hpa": 9.25, "temperature_850hpa": 8.5, "wind_speed_100m": 5, "cloud_cover": 40}
    assert dict(zip(rows["variable"], rows["value"], strict=True)) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("axis", ["pressure_level", "isobaricInhPa"])
def test_netcdf_levels_give_upper_air_temperature_wind_and_cloud(tmp_path, axis):
    surface = "valid_time", "latitude", "longitude"
    fields = {
        "t": ((axis, *surface), np.reshape([280.15, 275.15, 250], (3, 1, 1, 1)), {"units": "K"}),
        "u100": (surface, [[[3.0]]], {"units": "m s**-1"}),
        "v100": (surface, [[[-4.0]]], {"units": "m s**-1"}),
        "tcc": (surface, [[[0.25]]], {"units": "(0 - 1)"}),
    }
    coordinates = {
        axis: [925.0, 850, 500],
        "valid_time": [pd.Timestamp("2026-01-01")],
        "latitude": [52.0],
        "longitude": [5.0],
    }
    xr.Dataset(fields, coordinates).to_netcdf(tmp_path / "grid.nc")
    rows = read_bytes((tmp_path / "grid.nc").read_bytes(), "grid.nc", READ_OPTIONS).rows
    expected = {"temperature_925hpa": 7, "temperature_850hpa": 2, "wind_speed_100m": 5, "cloud_cover": 25}
    assert dict(zip(rows["variable"], rows["value"], strict=True)) == pytest.approx(expected)
