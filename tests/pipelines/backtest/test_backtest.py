from datetime import date

import numpy as np
import pandas as pd
import pytest
from support.reference_replay import dump_outputs
from support.service_harness import HOUR, START_TIME, run_cli

from smogcast.models.core.history import History
from smogcast.models.core.region import Region, Station
from smogcast.models.errors import SmogcastError
from smogcast.pipelines.backtest.run import choose_backtest_period
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.reports.backtest.report import format_skill_summary


def days_of_readings(days):
    region = Region("town", (Station("a"),), ("pm10",), ("pm10",))
    return [History(region, 0, 24 * days, np.ones((24 * days, 1, 1)), np.empty(0), np.empty(0))]


@pytest.mark.parametrize(
    ("days", "asked", "expected"),
    [
        (16, (None, None), ("1970-01-15", "1970-01-15")),
        (92, (None, None), ("1970-01-31", "1970-04-01")),
        (1096, (None, None), ("1972-01-01", "1972-12-30")),
        (1096, (None, date(1971, 12, 31)), ("1971-01-01", "1971-12-31")),
        (31, (date(1960, 1, 1), date(1980, 1, 1)), ("1970-01-02", "1970-01-30")),
    ],
)
def test_the_period_leaves_data_to_learn_from_and_to_check(days, asked, expected):
    assert tuple(map(str, choose_backtest_period(days_of_readings(days), *asked))) == expected


@pytest.mark.parametrize(
    ("days", "asked", "message"),
    [
        (10, (None, None), "14 days"),
        (90, (date(1971, 1, 1), None), "1970-01-01 to 1970-03-31"),
        (90, (date(1970, 3, 1), date(1970, 2, 1)), "Swap"),
    ],
)
def test_an_impossible_period_says_why(days, asked, message):
    with pytest.raises(SmogcastError, match=message):
        choose_backtest_period(days_of_readings(days), *asked)


@pytest.mark.parametrize(
    ("days", "skill", "low", "words"),
    [(90, 0.2, 0.1, "is worth"), (90, 0.02, -0.1, "luck"), (90, -0.1, -0.2, "not worth"), (9, 0.2, np.nan, "only 9")],
)
def test_the_verdict_needs_both_baselines_beaten_beyond_luck(days, skill, low, words):
    row = {"pollutant": "no2", "days": days, "cover80": 0.8, "skill_persistence": 0.3, "skill_persistence_low": 0.2}
    assert words in format_skill_summary(row | {"skill_climatology": skill, "skill_climatology_low": low})


def test_files_alone_give_a_report_that_admits_to_hindsight(tmp_path):
    town = simulate_town(pd.Timestamp("2024-02-01", tz="UTC"), 19, stagnation_periods=((-60, -10),))
    readings = town.readings[town.readings["station"].isin(["market", "ring"])].replace({"market": "=<b>$x$"})
    readings.loc[readings["station"] == "ring", "pm10"] = np.nan
    readings.to_csv(tmp_path / "readings.csv", index=False)
    town.weather.to_csv(tmp_path / "weather.csv", index=False)
    ran, out = run_cli("backtest", "readings.csv", "weather.csv", cwd=tmp_path), tmp_path / "backtest"
    assert ran.out.index("your trigger of 50%") < ran.out.index("The PM10 forecast is not yet proven")
    assert ran.err.startswith("readings.csv: Read ")

    page = (out / "index.html").read_text("utf-8")
    assert all("known in hindsight for 100% of the bulletins" in text for text in (ran.out, page))
    assert "<b>" not in page and ">nan<" not in page and "(yours)" in page
    stations = pd.read_csv(out / "stations.csv").set_index(["pollutant", "station"])
    assert list(stations.index) == [("pm10", "'=<b>$x$"), ("no2", "'=<b>$x$"), ("no2", "ring")]
    scored = readings[(readings["time"] >= "2024-01-28") & (readings["station"] == "ring")]["no2"]
    assert stations.loc[("no2", "ring"), ["hours", "observed"]].tolist() == pytest.approx([len(scored), scored.mean()])
    assert pd.read_csv(out / "alerts.csv")["hits"].max() > 0


@pytest.mark.usefixtures("first_tick")
def test_a_backtest_of_the_store_uses_its_weather_forecasts_and_changes_nothing(life):
    before, day = dump_outputs(life.settings), START_TIME - 48 * HOUR
    ran = run_cli("backtest", "--from", day.date(), "--to", day.date(), cwd=life.directory)
    assert "100% of the bulletins had an archived forecast" in ran.out and dump_outputs(life.settings) == before
