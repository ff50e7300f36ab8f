"""The findings that open the backtest's report: what the user's trigger would have warned of."""

from collections.abc import Mapping
from typing import Any

from ...backtest.scores import BacktestScores
from ...backtest.warning_scores import MIN_EVENT_COUNT, recommend_trigger

EXAMPLE_MISS_COSTS = 1, 3, 10


def list_warning_findings(scores: BacktestScores) -> list[str]:
    """Return a finding for each rule with an exceedance or a warning, and the recommended trigger."""
    if "warnings" not in scores.tables:
        return ["No rule was broken or forecast to be in this period, so it says nothing about episodes."]
    rows = scores.tables["warnings"].to_dict("records")
    return [
        *(_describe_rule(row, scores.trigger_probability) for row in rows if _count_events(row) or row["false_alarms"]),
        _describe_recommendation(scores),
    ]


def find_pollutants_with_missed_days(scores: BacktestScores) -> set[str]:
    """Return the pollutants with a rule whose exceedances were missed more often than warned of."""
    if "warnings" not in scores.tables:
        return set()
    warnings = scores.tables["warnings"]
    return set(warnings.loc[warnings["misses"] > warnings["hits"], "pollutant"])


def _count_events(row: Mapping[Any, Any]) -> int:
    return row["hits"] + row["misses"]


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _describe_rule(row: Mapping[Any, Any], trigger_probability: float) -> str:
    warning_time = f" (on average {row['warning_hours']:.0f} hours before the day began)" if row["hits"] else ""
    return (
        f"{row['label']}. Of {_format_count(_count_events(row), 'such day')}, your trigger of "
        f"{trigger_probability:.0%} warned of {row['hits']}{warning_time} and missed {row['misses']}, with "
        f"{_format_count(row['false_alarms'], 'false alarm')}. Repeating the last complete day would have warned of "
        f"{row['persistence_hits']} and missed {row['persistence_misses']}, with "
        f"{_format_count(row['persistence_false_alarms'], 'false alarm')}."
    )


def _describe_recommendation(scores: BacktestScores) -> str:
    miss_costs = EXAMPLE_MISS_COSTS if scores.miss_cost is None else (scores.miss_cost,)
    recommendations = [recommend_trigger(scores.tables["alerts"], miss_cost) for miss_cost in miss_costs]
    choices = "; ".join(
        f"{recommendation.trigger:.0%} if a miss costs as much as {recommendation.miss_cost:g} "
        f"false alarm{'' if recommendation.miss_cost == 1 else 's'}"
        for recommendation in recommendations
    )
    if recommendations[0].is_measured:
        basis = "That would have cost least in this period, over all rules."
    else:
        basis = f"With under {MIN_EVENT_COUNT} exceedances to go by, that takes the chances at face value."
    advice = " Set miss_cost under [alerts] to your own figure." if scores.miss_cost is None else ""
    return f"Recommended trigger: {choices}. {basis}{advice}"
