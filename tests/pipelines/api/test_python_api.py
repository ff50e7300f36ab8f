"""`import smogcast`, on the simulated town."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.service_harness import DEMO_NOW, run_cli

import smogcast
from smogcast.models.errors import ConfigurationError, ConflictError, InputError, NotFoundError
from smogcast.pipelines.demo.town import simulate_town

END = pd.Timestamp("2024-02-01", tz="UTC")
HOUR = pd.Timedelta(hours=1)
QUANTILE_COLUMNS = [f"q{percentile}" for percentile in range(10, 100, 10)]


@pytest.fixture(scope="module")
def tables():
    """18 days of two stations, of which `ring` does not measure PM10."""
    town = simulate_town(END, 18)
    observations = town.readings[town.readings["station"].isin(["market", "ring"])]
    observations = observations.assign(pm10=observations["pm10"].mask(observations["station"] == "ring"))
    return {"observations": observations, "weather": town.weather, "nwp": town.nwp, "stations": town.stations}


@pytest.fixture(scope="module")
def result(tables):
    return smogcast.run_backtest(**tables, start="2024-01-28", end="2024-01-29")


@pytest.fixture(scope="module")
def forecaster(tables):
    return smogcast.Forecaster().fit(**tables)


@pytest.fixture(scope="module")
def forecast(forecaster):
    return forecaster.predict()


def test_every_forecast_stands_beside_its_observation(result, tables):
    forecasts = result.forecasts
    assert list(forecasts) == ["issued", "time", "station", "pollutant", "mean", *QUANTILE_COLUMNS, "observed"]
    assert len(forecasts) == 4 * 72 * 3
    assert (forecasts.groupby("issued")["time"].min() == sorted(set(forecasts["issued"]))).all()
    readings = tables["observations"].melt(["time", "station"], var_name="pollutant")
    merged = forecasts.merge(readings, how="left", on=["time", "station", "pollutant"])
    np.testing.assert_allclose(merged["observed"], merged["value"])


def test_scores_equal_those_computed_from_the_forecasts(result):
    forecasts = result.forecasts.dropna()
    lead_hours = (forecasts["time"] - forecasts["issued"]) / HOUR
    # The stations lie in Poland, so the bulletin is at 08:00 UTC and tomorrow starts 15 hours later.
    tomorrow = forecasts[(forecasts["issued"].dt.hour == 8) & lead_hours.between(15, 38)]
    squared_errors = (tomorrow["mean"] - tomorrow["observed"]) ** 2
    expected = squared_errors.groupby(tomorrow["pollutant"]).mean() ** 0.5
    scores = result.scores.query("member == 'blend' and lead == 'tomorrow'").set_index("pollutant")
    assert scores["rmse"].to_dict() == pytest.approx(expected.to_dict(), rel=1e-4)


def test_the_result_displays_and_writes_the_commands_report(result, tmp_path):
    assert "PM10 forecast is not yet proven" in result._repr_html_()
    assert "--every-hour" not in result._repr_html_()
    assert result.figures["leads"].axes
    result.write_report(tmp_path)
    assert {path.stem for path in tmp_path.glob("*.csv")} == result.tables.keys()


def test_a_forecast_is_labelled_and_marks_what_was_never_measured(forecast):
    assert forecast.issued == END
    assert forecast.hourly["time"].unique().tolist() == list(pd.date_range(END, periods=72, freq="h"))
    assert set(forecast.hourly["name"]) == {"Market Square", "Ring Road"}
    for table in (forecast.hourly, forecast.daily):
        assert table["mean"].gt(0).all()
        assert set(table.loc[table["estimate"], ["station", "pollutant"]].itertuples(index=False)) == {("ring", "pm10")}
    assert set(forecast.daily.loc[forecast.daily["estimate"], "outcome"]) == {"unknown"}
    assert "Market Square" in forecast._repr_html_()


def test_the_dataset_and_the_plot_show_the_hourly_table(forecast):
    expected = forecast.hourly.query("station == 'market' and pollutant == 'no2'")
    dataset = forecast.to_xarray()
    np.testing.assert_array_equal(dataset["q90"].sel(station="market", pollutant="no2"), expected["q90"])
    assert dataset["estimate"].sel(station="ring").to_series().to_dict() == {"no2": False, "pm10": True}
    panels = {axes.get_title(): axes for axes in forecast.plot("Market Square").axes}
    np.testing.assert_array_equal(panels["NO2"].lines[0].get_ydata(), expected["mean"])
    with pytest.raises(NotFoundError, match="market, ring"):
        forecast.plot("harbour")


def test_a_forecast_within_the_data_cannot_see_what_came_later(forecaster, tables):
    issue_time = END - 72 * HOUR
    known_tables = tables | {
        "observations": tables["observations"].query("time < @issue_time"),
        "weather": tables["weather"].query("time < @issue_time"),
        "nwp": tables["nwp"].query("available <= @issue_time"),
    }
    expected = smogcast.Forecaster().fit(**known_tables).predict()
    pd.testing.assert_frame_equal(forecaster.predict(issue_time).hourly, expected.hourly)


def test_a_saved_forecaster_gives_the_same_forecast_and_takes_newer_readings(forecaster, forecast, tmp_path):
    forecaster.save(tmp_path / "forecaster.db")
    loaded = smogcast.Forecaster.load(tmp_path / "forecaster.db")
    pd.testing.assert_frame_equal(loaded.predict().hourly, forecast.hourly)

    newer = loaded.update(pd.DataFrame({"time": [END], "station": "market", "pm10": 180.0})).predict()
    assert newer.issued == END + HOUR
    selection = "station == 'market' and pollutant == 'pm10' and time == @newer.issued"
    assert newer.hourly.query(selection)["mean"].item() > forecast.hourly.query(selection)["mean"].item()
    assert not any("without a trained model" in warning for warning in newer.warnings)


def test_wide_naive_observations_alone_are_enough(tables):
    wide = tables["observations"].pivot(index="time", columns="station", values="no2").tz_localize(None).tail(72)
    with pytest.raises(InputError, match='clock="') as error:
        smogcast.Forecaster(variable="no2").fit(wide)
    assert "--" not in str(error.value)
    forecast = smogcast.Forecaster(variable="no2", clock="UTC", pollutants="no2").fit(wide).predict()
    assert set(forecast.hourly["station"]) == {"market", "ring"}
    assert any("without a trained model" in warning for warning in forecast.warnings)


def test_mistakes_raise_errors_that_name_them(forecaster, tables):
    with pytest.raises(ConfigurationError, match="timezone"):
        smogcast.Forecaster(timezon="UTC")
    with pytest.raises(ConflictError, match="fit"):
        smogcast.Forecaster().predict()
    with pytest.raises(InputError, match="`weather` must be"):
        smogcast.run_backtest(tables["observations"], weather=np.zeros(3))
    with pytest.raises(InputError, match="start='01/02/2024'"):
        smogcast.run_backtest(tables["observations"], start="01/02/2024")
    with pytest.raises(InputError, match="outside the readings"):
        forecaster.predict("2019-01-01")


def test_the_services_forecast_equals_the_commands(demo):
    forecast = smogcast.load_forecast(demo / "smogcast.toml", now=DEMO_NOW)
    printed = run_cli("forecast", "--format", "json", "--now", DEMO_NOW, cwd=demo).out
    expected = pd.DataFrame(json.loads(printed))
    tomorrow = forecast.daily[forecast.daily["date"] == expected["date"].iloc[0]].reset_index(drop=True)
    columns = ["station", "pollutant", "mean", "q90", "chance", "outcome"]
    pd.testing.assert_frame_equal(tomorrow[columns], expected[columns])


def test_a_table_is_read_in_smogcasts_units(tmp_path):
    (tmp_path / "readings.csv").write_text("time;station;CO (mg/m3)\n2024-01-01 01:00;a;0,8\n2024-01-01 02:00;a;0,9\n")
    table = smogcast.read_table(tmp_path / "readings.csv", clock="UTC+1", stamp="start")
    assert table.iloc[0].tolist() == [pd.Timestamp("2024-01-01T00:00Z"), "a", "co", 800]
    assert table.attrs["units"] == {"co": "µg/m³"}


def test_an_analysis_returns_its_tables_and_figures(town):
    report = smogcast.analyze_eof(town.readings, stations=town.stations, pollutant="no2")
    assert report.findings
    assert report.figures
    assert all(isinstance(table, pd.DataFrame) for table in report.tables.values())


def test_importing_is_light_and_a_forecast_leaves_the_process_as_it_was():
    script = """
import logging, sys
import smogcast
assert not {"pandas", "numpy", "apache_beam"} & sys.modules.keys()
import matplotlib, numpy, pandas, scipy.linalg, threadpoolctl

def describe_process():
    blas = [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    httpx_logger = logging.getLogger("httpx")
    # Reading "backend" would import pyplot.
    style = {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}
    return logging.root.handlers[:], httpx_logger.level, httpx_logger.disabled, blas, style

before = describe_process()
for name in smogcast.__all__:
    getattr(smogcast, name)
times = pandas.date_range("2024-01-01", periods=48, freq="h", tz="UTC")
smogcast.Forecaster().fit(pandas.DataFrame({"time": times, "station": "a", "pm10": range(20, 68)})).predict().plot("a")
assert describe_process() == before
assert "matplotlib.pyplot" not in sys.modules
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}  # with one thread, a leaked limit would change nothing
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert (process.returncode, process.stderr) == (0, "")
