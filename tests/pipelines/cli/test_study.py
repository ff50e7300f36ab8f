"""`backtest` and `analyze` on a user's own file, with no settings."""

import pandas as pd
import pytest
from support.service_harness import run_cli

from smogcast.pipelines import network
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.pipelines.settings import Settings


@pytest.fixture
def readings(tmp_path):
    """Two stations' readings, saved as own.csv with times that have no offset."""
    rows = simulate_town(pd.Timestamp("2024-02-01", tz="UTC"), 17).readings.query("station in ('market', 'ring')")
    rows = rows.assign(time=rows["time"].dt.tz_localize(None))
    rows.to_csv(tmp_path / "own.csv", index=False, sep=";", decimal=",")
    return rows


def test_a_first_backtest_asks_only_for_the_clock_and_says_what_it_assumed(readings, tmp_path):
    refused = run_cli("backtest", "own.csv", cwd=tmp_path, check=False)
    assert [word for word in refused.err.split() if word.startswith("--")] == ["--clock"]

    ran = run_cli("backtest", "own.csv", "--clock", "UTC+8", "--from", "2024-01-30", cwd=tmp_path)
    page = (tmp_path / "backtest/index.html").read_text("utf-8")
    for said in "--stamp end changes that", "NO2 in µg/m³", "Days start at midnight UTC+8", "follow UTC+8 time":
        assert said in ran.err and said in page
    scores = pd.read_csv(tmp_path / "backtest/stations.csv").set_index(["pollutant", "station"])
    last_day = readings.query("station == 'ring' and time >= '2024-01-31'")
    assert scores.loc[("no2", "ring"), "observed"] == pytest.approx(last_day["no2"].mean())


def test_an_import_assumes_nothing(readings, tmp_path):
    (tmp_path / "smogcast.toml").touch()
    ran = run_cli("import", "own.csv", "--clock", "UTC+8", cwd=tmp_path, check=False)
    assert ran.code == 1 and "--stamp" in ran.err and "--unit" in ran.err


@pytest.mark.parametrize(
    ("suffix", "clock", "expected"),
    [
        ("", "Europe/Warsaw", ("Europe/Warsaw", "PL", 1)),
        ("", "UTC-5", ("Etc/GMT+5", "", -5)),
        ("Z", None, ("UTC", "", 0)),
        ("Z", "UTC+1", ("Etc/GMT-1", "", 1)),
        ("+08:00", None, ("Etc/GMT-8", "", 8)),
    ],
)
def test_days_follow_the_files_clock(suffix, clock, expected, tmp_path):
    (tmp_path / "own.csv").write_text(f"time,station,pm10\n2024-01-31T12:00{suffix},a,5\n")
    ((region, _),) = network.load([tmp_path / "own.csv"], Settings(files=ReadOptions(clock=clock, stamp="start")))
    assert (region.timezone, region.country, region.day_offset) == expected


def test_a_report_replaces_only_an_earlier_one(readings, tmp_path):
    (tmp_path / "stations.csv").write_text("mine")
    for command in ["backtest"], ["analyze", "eof"]:
        ran = run_cli(*command, "own.csv", "--clock", "UTC", "--out", ".", cwd=tmp_path, check=False)
        assert ran.code == 1 and "Give --out a new folder" in ran.err
    assert (tmp_path / "stations.csv").read_text() == "mine"

    ran = run_cli("analyze", "eof", "own.csv", "--clock", "UTC", cwd=tmp_path)
    assert ran.out.startswith("The first mode") and ran.out.endswith("eof/index.html\n")
    (tmp_path / "own.csv").rename(tmp_path / "eof/stations.csv")
    again = ["eof/stations.csv", "--clock", "UTC", "--from", "2024-01-30", "--out", "eof"]
    assert "would overwrite your" in run_cli("backtest", *again, cwd=tmp_path, check=False).err
