from types import SimpleNamespace

import pandas as pd
import pytest

from smogcast.pipelines.backtest.warning_scores import recommend_trigger, summarise_warnings
from smogcast.pipelines.reports.backtest.report import format_skill_summary
from smogcast.pipelines.reports.backtest.warning_findings import find_pollutants_with_missed_days, list_warning_findings

ALERTS = pd.DataFrame(
    [
        ("north", "0.2", 10, 2, 9, 40.0),
        ("north", "0.5", 3, 9, 1, 30.0),
        ("north", "early persistence", 2, 10, 8, 24.0),
        ("south", "0.2", 5, 1, 6, 35.0),
        ("south", "0.5", 1, 5, 0, 10.0),
        ("south", "early persistence", 0, 6, 3, None),
    ],
    columns=["region", "trigger", "hits", "misses", "false_alarms", "warning_hours"],
).assign(rule="limit", label="PM10 above 50", pollutant="pm10")


def test_report_opens_with_the_record_at_the_users_trigger_over_all_regions():
    tables = {"alerts": ALERTS, "warnings": summarise_warnings(ALERTS, 0.5)}
    scores = SimpleNamespace(tables=tables, trigger_probability=0.5, miss_cost=3)
    record, recommendation = list_warning_findings(scores)
    assert "Of 18 such days, your trigger of 50% warned of 4 (on average 25 hours" in record
    assert "missed 14, with 1 false alarm." in record
    assert "would have warned of 2 and missed 16, with 11 false alarms" in record
    assert recommendation.startswith("Recommended trigger: 20% if a miss costs as much as 3 false alarms")
    assert find_pollutants_with_missed_days(scores) == {"pm10"}


@pytest.mark.parametrize(("miss_cost", "expected"), [(1, 0.5), (1.2, 0.5), (1.3, 0.2), (10, 0.2)])
def test_recommended_trigger_had_the_least_cost(miss_cost, expected):
    assert recommend_trigger(ALERTS, miss_cost).trigger == expected


def test_few_exceedances_give_the_trigger_of_a_calibrated_forecast():
    assert recommend_trigger(ALERTS[ALERTS["region"] == "south"], 3) == (3, 0.25, False)


def test_forecast_that_misses_most_days_is_not_called_worth_using():
    row = {"pollutant": "pm10", "days": 90, "cover80": 0.8}
    row |= {f"skill_{name}{suffix}": 0.3 for name in ("persistence", "climatology") for suffix in ("", "_low")}
    assert "worth using" in format_skill_summary(row)
    assert "worth using" not in format_skill_summary(row, misses_most_days=True)
