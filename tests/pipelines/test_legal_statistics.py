"""The legal statistic and each level's probability, against the stored trajectories of the demo."""

import json

import pytest
from support.service_harness import DEMO_NOW, run_cli

from smogcast.models.alerts.legal_statistics import select_legal_period
from smogcast.pipelines.settings.alerts import AlertSettings
from smogcast.state import forecasts
from smogcast.state.store import Store


def test_rows_equal_the_statistics_of_the_trajectories(lived):
    rows = json.loads(run_cli("forecast", "--format", "json", "--now", DEMO_NOW, cwd=lived).out)
    with Store(lived / "smogcast.db") as store:
        (summary,) = forecasts.load_latest_forecasts(store)
        tomorrow = forecasts.trajectories(store, "Smogville")[:, 15:39].astype(float)
    for row in rows:
        hourly = tomorrow[
            ..., summary.region.station_ids.index(row["station"]), ["pm10", "no2"].index(row["pollutant"])
        ]
        values = hourly.mean(axis=1) if row["pollutant"] == "pm10" else hourly.max(axis=1)
        assert row["value"] == pytest.approx(values.mean(), abs=0.1)
        assert row["information_chance"] == pytest.approx(
            (values >= row["information_threshold"] + 0.5).mean(), abs=0.03
        )
        assert row["limit_chance"] == pytest.approx((values >= row["limit_threshold"] + 0.5).mean(), abs=0.03)
        assert [level["chance"] for level in row["levels"]] == [
            row[f"{kind}_chance"] for kind in ("limit", "information", "alert")
        ]
        peak_time = f"2024-02-11T{hourly.mean(axis=0).argmax():02}:00:00Z"
        assert row["peak_time"] == (peak_time if row["pollutant"] == "no2" else None)
        assert row["not_counted"] == ("information; alert" if row["station"] == "ring" else "")


def test_verdict_lists_every_breach_with_its_likeliest_station(lived):
    verdict = run_cli("forecast", "--now", DEMO_NOW, cwd=lived).out.splitlines()[1]
    assert verdict.index("PM10 information threshold") < verdict.index("PM10 limit")
    assert verdict.count("at any station, likeliest") >= 2


@pytest.mark.parametrize(
    ("rule_set", "pollutant", "expected"),
    [("eu", "o3", "hour"), ("who", "o3", "8h"), ("poland", "o3", "8h"), ("eu", "pm10", "day"), ("eu", "no2", "hour")],
)
def test_legal_period_follows_the_most_severe_rule(rule_set, pollutant, expected):
    thresholds = [rule.threshold_record for rule in AlertSettings(rule_sets=(rule_set,)).build_policy().rules]
    assert select_legal_period(pollutant, thresholds) == expected
