"""Other forecasts by name: their import, their scores beside smogcast's, and their place in the blend."""

import json
from copy import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from support.service_harness import HOUR, START_TIME, run_cli

import smogcast
from smogcast.models.core.arrivals import ARRIVAL_DTYPE
from smogcast.models.core.region import Region, Station
from smogcast.models.errors import ConfigurationError
from smogcast.models.hours import to_hour
from smogcast.models.verification.comparison import ComparisonAccumulator
from smogcast.pipelines import network, regions, settings
from smogcast.pipelines.settings import Settings
from smogcast.state import archive
from smogcast.state.store import Store

BULLETIN_TIME = START_TIME + 3 * HOUR
TOMORROW = pd.Timestamp("2024-02-02T00:00Z")
OFFICIAL_CSV = """date,station,run,PM10
2024-02-02,market,2024-02-01T11:00Z,40
2024-02-03,market,2024-02-01T11:00Z,90
2024-02-02,market,2024-01-31T11:00Z,70
2024-02-02,Smogville,2024-02-01T11:00Z,30
2024-02-02,markte,2024-02-01T11:00Z,30
"""


def test_live_bulletin_is_scored_beside_a_daily_forecast_that_is_imported_afterwards(life):
    bulletin = life.run_tick(BULLETIN_TIME)
    now = "--now", "2024-02-03T01:00Z"
    life.write_input(TOMORROW + 25 * HOUR)
    run_cli("import", *life.settings.inbox.glob("*.csv"), *now, cwd=life.directory)
    assert "--forecast NAME" in run_cli("compare", *now, cwd=life.directory, check=False).err

    (life.directory / "official.csv").write_text(OFFICIAL_CSV)
    assert "needs a name" in run_cli("import", "official.csv", *now, cwd=life.directory, check=False).err
    output = run_cli("import", "official.csv", "--forecast", "official", *now, cwd=life.directory).out
    assert "names markte, which is no station or zone and has no position. Did you mean market?" in output

    (row,) = json.loads(run_cli("compare", "--format", "json", *now, cwd=life.directory).out)
    readings = life.town.readings[life.town.readings["time"].dt.floor("D") == TOMORROW]
    observed = readings.groupby("station")["pm10"].mean()[list(bulletin.region.station_ids)]
    official = np.where(observed.index == "market", 40, 30)
    ours = bulletin.hourly.mean[15:39, :, 0].mean(axis=0)
    assert (row["forecast"], row["quantity"], row["cases"], row["issued_later_hours"]) == (
        "official",
        "daily mean",
        4,
        2,
    )
    expected = [np.abs(ours - observed).mean(), np.abs(official - observed).mean(), (official - observed).mean()]
    assert [row["mae"], row["other_mae"], row["other_bias"]] == pytest.approx(expected, abs=0.011)
    assert "A verdict needs 21 days" in run_cli("compare", *now, cwd=life.directory).out


def test_named_forecast_changes_nothing_until_it_is_blended(life):
    life.write_input(BULLETIN_TIME)
    (life.directory / "official.csv").write_text(OFFICIAL_CSV.replace("01T11", "01T01"))
    now = "--now", BULLETIN_TIME.isoformat()
    run_cli("import", *life.settings.inbox.glob("*.csv"), *now, cwd=life.directory)
    with life.open_store() as store:
        (region_before,) = regions.build_regions(store, life.settings)
    run_cli("import", "official.csv", "--forecast", "official", *now, cwd=life.directory)
    with life.open_store() as store:
        (region,) = regions.build_regions(store, life.settings)
        assert not store.db.execute("SELECT * FROM daily_values").fetchall()
    assert region.axes == region_before.axes and not region.blended_forecasts

    life.write_settings('blend_forecasts = ["official"]')
    medians = life.run_tick(BULLETIN_TIME, write_input=False).members["official"].deciles[4, :, :, 0]
    assert np.isnan(medians[:15]).all()
    np.testing.assert_allclose(medians[15:39], np.tile([40, 30, 30, 30], (24, 1)), atol=0.1)


@pytest.mark.parametrize(
    ("name", "content", "expected_text"),
    [
        ("official", "time,station,PM10\n2024-02-02T00:00Z,a,4\n", "needs its issue time"),
        ("official", "time,run,station,temperature\n2024-02-02T00:00Z,2024-02-01T00:00Z,a,4\n", "holds no pollutant"),
        ("persistence", OFFICIAL_CSV, "reserved"),
        ("a@b", OFFICIAL_CSV, "must be a letter"),
    ],
)
def test_invalid_forecast_is_rejected_and_never_stored_as_readings(tmp_path, name, content, expected_text):
    (tmp_path / "smogcast.toml").write_text('[files]\nstamp = "start"')
    (tmp_path / "forecast.csv").write_text(content)
    result = run_cli("import", "forecast.csv", "--forecast", name, cwd=tmp_path, check=False)
    assert result.code == 1 and expected_text in result.err
    with Store(tmp_path / "smogcast.db") as store:
        assert not store.db.execute("SELECT * FROM arrivals").fetchall()


def test_blended_forecast_cannot_share_its_name_with_a_member(tmp_path):
    (tmp_path / "smogcast.toml").write_text('blend_forecasts = ["mine"]\n[members]\nmine = "a:b"')
    with pytest.raises(ConfigurationError, match="also the name"):
        settings.load(tmp_path / "smogcast.toml")


def test_station_takes_the_nearest_place_and_a_daily_value_covers_the_legal_day(town):
    places = pd.DataFrame(
        {"station": ["east", "west", "far"], "latitude": [50.08, 50.02, 52], "longitude": [20.03, 19.87, 20]}
    )
    forecast = pd.DataFrame(
        {"date": "2024-02-02", "run": "2024-02-01T08:00Z", "station": places["station"], "pm10": [1, 2, 3]}
    )
    sources = [
        network.NamedFrame("stations", town.stations),
        network.NamedFrame("readings", town.readings[-200:]),
        network.NamedFrame("places", places),
        network.NamedForecast("model", network.NamedFrame("model", forecast)),
    ]
    with network.load_sources(sources, Settings(timezone="Europe/Warsaw")) as loaded:
        (region,) = regions.build_regions(loaded.store, loaded.settings)
        rows = archive.load_arrivals(loaded.store, region).outside
    values = {region.station_ids[place]: value for place, value in rows[["place", "value"]].tolist()}
    assert (values["works"], values["park"]) == (1, 2)
    first_hour = to_hour(datetime(2024, 2, 1, 23, tzinfo=UTC))
    assert sorted(set(rows["hour"])) == list(range(first_hour, first_hour + 24))


def test_backtest_compares_on_the_cases_that_both_have(town):
    readings = town.readings[town.readings["time"].between("2024-02-01T00:00Z", "2024-02-05T23:00Z")]
    hourly = readings.loc[readings["station"] == "ring", ["time", "station", "pm10"]]
    other = hourly.assign(pm10=hourly["pm10"] + 3, run=hourly["time"].dt.floor("D") - 16 * HOUR)
    result = smogcast.run_backtest(readings, other_forecasts={"model": other}, start="2024-02-03", end="2024-02-04")
    row = result.tables["comparison"].set_index("quantity").loc["hourly"]

    ours = result.forecasts.query("station == 'ring' and pollutant == 'pm10'").dropna()
    is_tomorrow = ours["time"].dt.floor("D") == ours["issued"] + 15 * HOUR
    errors = (ours["mean"] - ours["observed"])[is_tomorrow]
    assert (row["cases"], row["days"], row["issued_later_hours"]) == (len(errors), 2, -1)
    assert [row["mae"], row["other_mae"]] == pytest.approx([errors.abs().mean(), 3], abs=1e-3)
    assert any("and model by 3.0" in finding for finding in result.findings)


def compare_errors(errors, other_errors, region=None, issue_offset=-15):
    """Return the hourly comparison of two forecasts with these `[day]` errors at one station."""
    region = region or Region("town", (Station("a"),), ("pm10",), ("pm10",), outside_variables=("pm10@other",))
    rows = np.zeros(24 * len(errors), ARRIVAL_DTYPE)
    rows["hour"] = 2400 + np.arange(len(rows))
    rows["run"] = rows["hour"] // 24 * 24 + issue_offset
    rows["seen"] = rows["hour"] + 1
    rows["value"] = 100 + np.repeat(other_errors, 24)
    accumulator = ComparisonAccumulator(100, len(errors))
    accumulator.add_region(region, rows, "pm10", 100 + np.repeat(errors, 24)[:, None], np.full((len(rows), 1), 100))
    return next((entry for entry in accumulator.list_comparisons() if entry.quantity == "hourly"), None)


def test_interval_covers_no_difference_for_equal_forecasts_and_excludes_it_for_a_better_one():
    rng = np.random.default_rng(0)
    comparisons = [compare_errors(*rng.normal(0, 10, (2, 120))) for _ in range(100)]
    assert 88 <= sum(entry.difference_low < 0 < entry.difference_high for entry in comparisons) <= 99
    errors = rng.normal(0, 10, (2, 120))
    assert "smogcast is better" in compare_errors(errors[0] / 2, errors[1]).description
    assert "other is better" in compare_errors(errors[0], errors[1] / 2).description


def test_values_issued_within_their_day_or_too_early_or_from_an_archive_are_not_compared():
    errors = np.ones(3)
    assert compare_errors(errors, errors, issue_offset=-1).days == 3
    assert compare_errors(errors, errors, issue_offset=0) is None
    assert compare_errors(errors, errors, issue_offset=-40) is None
    region = Region("town", (Station("a"),), ("pm10",), ("pm10",))
    assert compare_errors(errors, errors, replace(region, outside_variables=("pm10",))) is None
