"""The year's budget, from imported files to `smogcast alerts budget`."""

import json

import numpy as np
import pandas as pd
import pytest
from support.service_harness import run_cli


@pytest.fixture
def compute_budget(tmp_path):
    """Return a function that imports tables into a new store, and returns the budget's rows by rule id."""
    (tmp_path / "smogcast.toml").write_text('timezone = "Europe/Warsaw"')

    def import_and_compute(*tables, now="2028-01-05T00:00Z"):
        for table in tables:
            table.assign(station="a").to_csv(tmp_path / "data.csv")
            run_cli("import", "data.csv", cwd=tmp_path)
        output = run_cli("alerts", "budget", "--year", 2025, "--now", now, "--format", "json", cwd=tmp_path).out
        return {row["rule"]: row for row in json.loads(output)}

    return import_and_compute


def make_year_table(**columns):
    return pd.DataFrame(columns, pd.date_range("2025-01-01", periods=8760, freq="h", tz="+01:00", name="time"))


def make_hourly_values(means):
    """Return hourly values with the daily `means`. They alternate, so that they are not flagged as stuck."""
    return np.repeat(np.array(means, float), 24) + np.tile([1, -1], 12 * len(means))


def test_counts_equal_those_of_pandas(compute_budget):
    generator = np.random.default_rng(0)
    table = make_year_table(pm10=(generator.uniform(18, 56, 365).repeat(24) + generator.normal(0, 2, 8760)).round(1))
    table["no2"] = generator.gamma(2, 20, 8760).round(1)
    table = table.mask(generator.random(table.shape) < 0.12)
    daily = table["pm10"].resample("D").agg(["mean", "count"])
    rows = compute_budget(table)
    means = daily["mean"][daily["count"] >= 18]
    for rule, used in {
        "eu-pm10-day": (means >= 50.5).sum(),
        "eu-pm10-day-2030": (means >= 45.5).sum(),
        "eu-no2-hour": (table["no2"] >= 200.5).sum(),
    }.items():
        assert (rows[rule]["used"], rows[rule]["left"]) == (used, max(rows[rule]["allowed"] - used, 0)) and used
    assert rows["eu-pm10-day"]["unknown_days"] == 365 - len(means) > 0
    assert rows["eu-pm10-year"]["mean"] == round(table["pm10"].mean(), 1)
    assert [rows[rule]["applies"] for rule in ("eu-pm10-day", "eu-pm10-day-2030")] == ["now", "from 2030"]
    assert [rows[rule]["outcome"] for rule in ("eu-pm10-year", "eu-pm10-year-2030")] == ["not exceeded", "exceeded"]


def test_limit_is_exceeded_when_the_36th_day_ends(compute_budget):
    before = compute_budget(
        make_year_table(pm10=make_hourly_values([50.5] * 36 + [50.4] * 329)), now="2025-02-05T22:59Z"
    )["eu-pm10-day"]
    after = compute_budget(now="2025-02-05T23:00Z")["eu-pm10-day"]
    assert [(row["used"], row["left"], row["outcome"]) for row in (before, after)] == [
        (35, 0, "within so far"),
        (36, 0, "exceeded"),
    ]


def test_official_daily_values_take_precedence_and_fill_gaps(compute_budget):
    hourly = make_year_table(pm10=make_hourly_values([60, 40, np.nan, 60] + [20] * 361))
    official = pd.DataFrame({"pm10": [50.4, 50.5, 70]}, pd.date_range("2025-01-01", periods=3, name="date"))
    before = compute_budget(hourly)["eu-pm10-day"]
    after = compute_budget(official)["eu-pm10-day"]
    assert [(row["used"], row["unknown_days"]) for row in (before, after)] == [(2, 1), (3, 0)]


def test_year_with_insufficient_data_is_unknown(compute_budget):
    assert {
        row["outcome"]
        for row in compute_budget(make_year_table(pm10=make_hourly_values([10] * 300 + [np.nan] * 65))).values()
    } == {"unknown"}


def test_brief_dip_counts_as_measured_and_a_sustained_collapse_does_not(compute_budget):
    values = make_hourly_values([30] * 365)
    values[24 * 10 : 24 * 11] += 30
    values[24 * 10 + 10 : 24 * 10 + 15] = [0.2, -3, -1, 0.5, -2]
    is_collapsed = (np.arange(8760) >= 24 * 100) & (np.arange(8760) < 24 * 160)
    values[24 * 100 - 6 : 24 * 100] += 40
    values[is_collapsed] = np.random.default_rng(0).uniform(-0.9, 0.9, is_collapsed.sum()).round(2)
    rows = compute_budget(make_year_table(pm10=values))
    # The dip keeps its day below the limit, which leaves that day in doubt.
    assert (rows["eu-pm10-day"]["used"], rows["eu-pm10-day"]["unknown_days"]) == (0, 1 + 60)
    assert rows["eu-pm10-year"]["mean"] == round(values[~is_collapsed].mean(), 1)
    assert rows["eu-pm10-day"]["outcome"] == "unknown"
