"""`smogcast analyze km` and `eof` from the command line, and its errors for unusable data."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from support.processes import make_diffusion_matrix, simulate_ornstein_uhlenbeck
from support.service_harness import run_cli

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def write_readings(directory, values, station_ids="ABCDEFGH", pollutant="no2"):
    times = pd.date_range("2021-01-01", periods=len(values), freq="h", tz="UTC", name="time")
    table = pd.DataFrame(values, times, pd.Index(list(station_ids)[: values.shape[1]], name="station"))
    table.stack().rename(pollutant).dropna().to_csv(directory / "data.csv")


def run_analyze_command(directory, *arguments):
    """Run `analyze`, and return its page unescaped and without images."""
    run_cli("analyze", *arguments, "--out", "out", cwd=directory)
    source = (directory / "out/index.html").read_text("utf-8")
    page_text = html.unescape(re.sub(r"<img.*?>", "", source))
    assert not re.search(r"\b(nan|inf)\b", page_text)
    assert "<script" not in source
    return page_text


def test_km_recovers_rotation_under_daily_cycle(tmp_path):
    daily_cycle = 15 * np.sin(np.arange(8760) / 24 * 2 * np.pi)[:, None]
    anomalies = simulate_ornstein_uhlenbeck(8760, 0.1, make_diffusion_matrix(np.radians(30), 12, 3))
    write_readings(tmp_path, 100 + daily_cycle + anomalies, ["=A1", "<script>"])

    page_text = run_analyze_command(tmp_path, "km", "data.csv", "--stations", "=A1,<script>")

    assert int(re.search(r"One rotation, by (\d+)°, decouples", page_text)[1]) == pytest.approx(30, abs=2)
    for finding in ("Two independent", "Markov property holds", "noise is white", "no sign of measurement noise"):
        assert finding in page_text
    table = pd.read_csv(tmp_path / "out/table_1.csv", index_col=0)
    assert list(table) == ["measured", "detrended", "rotated", "mean and difference", "polar"]
    assert table.loc["Q", "rotated"] == pytest.approx(0.5, abs=0.05)
    assert pd.read_csv(tmp_path / "out/noise.csv")["station"][0] == "'=A1"


def test_km_on_one_short_series_is_one_dimensional(tmp_path):
    write_readings(tmp_path, 100 + simulate_ornstein_uhlenbeck(600, 0.1, 9), pollutant="nox")
    page_text = run_analyze_command(tmp_path, "km", "data.csv")
    assert "one-dimensional analysis" in page_text
    assert "--stations A,B" in page_text


def test_eof_from_store_detects_travelling_wave_and_duplicate_station(tmp_path):
    values = 50 + 10 * np.sin(2 * np.pi * (np.arange(8) / 8 - np.arange(900)[:, None] / 36))
    values += np.random.default_rng(0).normal(size=values.shape)
    values[:, 7] = values[:, 6]
    values[100:130] = np.nan
    write_readings(tmp_path, values)
    (tmp_path / "smogcast.toml").touch()
    run_cli("import", "data.csv", cwd=tmp_path)

    page_text = run_analyze_command(tmp_path, "eof", "--from", "2021-01-02", "--to", "2021-01-31")

    assert "modes 1 and 2, with a period near 36 h" in page_text
    assert "1 of the 8 singular values" in page_text
    assert len(pd.read_csv(tmp_path / "out/components.csv")) == 30 * 24


@pytest.mark.parametrize(
    ("case", "arguments", "expected_message"),
    [
        ("short", ["distribution"], "has 100 usable hours, and an analysis needs 168"),
        ("fortnight", ["km"], "needs at least 504 pairs of consecutive hours"),
        ("constant", ["eof"], "never changes"),
        ("single", ["eof"], "EOFs compare stations"),
        ("disjoint", ["eof"], "hours with two stations"),
        ("disjoint", ["km", "--stations", "A,B"], "pairs of consecutive hours"),
        ("duplicate", ["km"], "copies of one series"),
        ("periodic", ["km"], "only repeats itself"),
        ("valid", ["km", "--stations", "A,B,C"], "one station or a pair"),
        ("valid", ["km", "--stations", "A,B", "--stations", "C"], "one station or a pair"),
        ("valid", ["km", "--stations", "a"], "no station 'a'"),
        ("valid", ["km", "--pollutant", "o3"], "Choose from no2"),
        ("valid", ["eof", "--from", "2030-01-01"], "run from 2021-01-01"),
        ("valid", ["eof", "--from", "2021-02-01", "--to", "2021-01-01"], "--from 2021-02-01 is after --to 2021-01-01"),
    ],
)
def test_unusable_data_give_one_line_error(tmp_path, case, arguments, expected_message):
    values = 100 + simulate_ornstein_uhlenbeck(1400, 0.1, 9 * np.eye(3))
    hours = np.arange(1400)[:, None]
    values_by_case = {
        "valid": values,
        "short": values[:100],
        "fortnight": values[:336],
        "constant": np.full_like(values, 20),
        "single": values[:, :1],
        "disjoint": np.where((hours < 700) == [True, False], values[:, :2], np.nan),
        "duplicate": values[:, [0, 0]],
        "periodic": 20.0 + hours % 24,
    }
    write_readings(tmp_path, values_by_case[case])

    result = run_cli("analyze", *arguments, "data.csv", "--out", "out", cwd=tmp_path, check=False)

    assert result.code != 0
    assert expected_message in result.err
    assert len(result.err.splitlines()) == 1
    assert not (tmp_path / "out").exists()
