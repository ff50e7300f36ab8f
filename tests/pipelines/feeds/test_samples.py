"""Recorded responses and real grids, through the same reader as `smogcast read`."""

import pandas as pd
import pytest

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.feeds.providers.eea import parse_file_urls
from smogcast.pipelines.readers.files import read_file
from smogcast.pipelines.readers.options import ReadOptions

OPENAQ_HOURS = "openaq-v3-hours/hours_2023_shape.json"
OPENAQ_MEASUREMENTS = "openaq-v3-hours/sensor_7772024_measurements.json"
OPENAQ_LATEST = "openaq-v3-locations/latest_820323.json"
GIOS = "gios-api/getData_3764_pm10.json"
MET_NORWAY = "met-norway/london_complete_wrapped.json"
GFS_WIND = "grib2-gfs/gfs_10u_20210509T06_f000.grib2"
GFS_RADIATION = "grib2-gfs/gfs_radiation_avg_20250129T06_f027.grib2"
ECMWF_2008 = "grib2-ecmwf/ecmwf_2t_2008020612.grib2"
IFS = "grib2-ecmwf/ifs_0p25_20260310_first_message.grib2"
ERA5 = "netcdf/era5_2t_packed.nc"
CFGRIB = "netcdf/cfgrib_2t_msl.nc"
KELVIN = 273.15


@pytest.fixture
def read_sample(shared):
    return lambda name, near=None: read_file(shared / "feeds" / name, ReadOptions(near=near))


@pytest.mark.parametrize(
    ("name", "near", "variable", "start_time", "expected_values", "tolerance"),
    [
        (OPENAQ_HOURS, None, "pm25", "2023-10-16T12", [6, 7.5], 0),
        (OPENAQ_MEASUREMENTS, None, "co", "2024-01-29T15", [909, 748.2], 0),
        (OPENAQ_LATEST, None, "sensor_6344694", "2026-08-06T11", [13.51], 0),
        (OPENAQ_LATEST, None, "sensor_14798912", "2026-08-06T11", [8.21], 0),
        (GIOS, None, "pm10", "2025-07-04T11", [7.4, 7.6], 0),
        (MET_NORWAY, None, "temperature", "2020-07-20T11", [291.95 - KELVIN, 292.75 - KELVIN], 1e-9),
        (MET_NORWAY, None, "wind_speed", "2020-07-20T11", [2.3, 2.7], 0),
        (MET_NORWAY, None, "wind_direction", "2020-07-20T11", [349.3], 0),
        (GFS_WIND, (52, 13), "wind_u", "2021-05-09T06", [0.0913], 1e-4),
        (GFS_WIND, (51, -1), "wind_u", "2021-05-09T06", [1.3813], 1e-4),
        (GFS_RADIATION, (52, 13), "radiation", "2025-01-30T06", [33.54] * 3, 5e-3),
        (GFS_RADIATION, (52, 13), "longwave_radiation", "2025-01-30T06", [291.17] * 3, 5e-3),
        (ECMWF_2008, (52, 14), "temperature", "2008-02-06T12", [283.595 - KELVIN], 1e-3),
        (ECMWF_2008, (60, 0), "temperature", "2008-02-06T12", [279 - KELVIN], 1e-3),
        (IFS, (52, 13), "snow_albedo", "2026-03-10T00", [0.8496], 1e-4),
        (IFS, (72, -40), "snow_albedo", "2026-03-10T00", [0.8203], 1e-4),
        (ERA5, (80, 0), "temperature", "2021-03-01T12", [260.209 - KELVIN], 1e-3),
        (ERA5, (20, 40), "temperature", "2021-03-01T12", [299.55 - KELVIN], 1e-3),
        (CFGRIB, (70, -20), "temperature", "2020-05-13T12", [270.52 - KELVIN], 1e-3),
        (CFGRIB, (55, -10), "temperature", "2020-05-13T12", [280.938 - KELVIN], 1e-3),
    ],
)
def test_sample_has_expected_values(read_sample, name, near, variable, start_time, expected_values, tolerance):
    rows = read_sample(name, near).rows
    series = rows[rows["variable"] == variable].set_index("time")["value"]
    times = pd.date_range(start_time, periods=len(expected_values), freq="h", tz="UTC")
    assert series[times].tolist() == pytest.approx(expected_values, abs=tolerance)


@pytest.mark.parametrize(
    ("name", "near", "expected_text"),
    [
        ("gios-api/getData_3765_manual_error.json", None, "API-ERR-100003"),
        ("grib2-icon/icon_global_2021112018_000_TOT_PREC.grib2", (52, 13), "unstructured"),
        (GFS_WIND, None, "near.*LAT,LON"),
        (ECMWF_2008, (-30, 100), "does not cover"),
        (CFGRIB, (-30, 100), "does not cover"),
    ],
)
def test_unsupported_sample_is_rejected(read_sample, name, near, expected_text):
    with pytest.raises(SmogcastError, match=expected_text):
        read_sample(name, near)


def test_samples_have_expected_stations_and_runs(read_sample, shared):
    rio = read_sample("openaq-v3-locations/locations_rio.json").stations
    assert (len(rio), rio[0].id, rio[0].name) == (28, "820323", "Centro Kunak")
    assert read_sample("openaq-v3-locations/location_2178.json").stations[0].name == "Del Norte"
    assert read_sample(GIOS).rows["station"].tolist() == ["MzWarKondrat"] * 20
    note = read_sample("gios-api/station_sensors.json").notes[0]
    assert "3760 NO2" in note and "3765 PM2.5, 14688 PM2.5" in note
    assert set(read_sample(MET_NORWAY).rows["run"]) == {pd.Timestamp("2020-07-20T01Z")}
    assert read_sample(ERA5, (20, 40)).rows["run"].isna().all()
    urls = list(parse_file_urls((shared / "feeds/eea-parquet/urls_reply_MT.csv").read_bytes()).values())
    assert urls[0].endswith("MT/SPO-MT00003_00001_100.parquet") and urls[1].endswith("_00005_100.parquet")


def test_recorded_catalogues_give_expected_sensors(make_harness, server, shared):
    def serve_sample(pattern, name):
        server.inject_fault(pattern, (shared / "feeds" / name).read_bytes())

    serve_sample("locations/2178", "openaq-v3-locations/location_2178.json")
    serve_sample("/hours", OPENAQ_HOURS)
    serve_sample("station/sensors", "gios-api/station_sensors.json")
    serve_sample("getData", GIOS)
    make_harness({"provider": "openaq", "stations": [2178]}, {"provider": "gios", "stations": ["MzWar0"]}).poll()
    requested_ids = {
        path.split("?")[0].removesuffix("/hours").rpartition("/")[2] for path in server.list_requests("/hours|getData")
    }
    assert requested_ids == {"3916", "3919", "3760", "3764"}
