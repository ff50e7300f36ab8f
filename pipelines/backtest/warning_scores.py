"""How a backtest's warnings did at the user's trigger, and which trigger would have cost her least."""

from typing import NamedTuple

import pandas as pd

COUNT_COLUMNS = ["hits", "misses", "false_alarms"]
BASELINE_TRIGGER = "early persistence"
"""The baseline that warns as early as the forecast does."""
MIN_EVENT_COUNT = 10
"""With fewer exceedance days, the best trigger of the past is mostly luck."""


class TriggerRecommendation(NamedTuple):
    """The `trigger` for a `miss_cost`. Unless `is_measured`, it is the best one for calibrated probabilities."""

    miss_cost: float
    trigger: float
    is_measured: bool


def summarise_warnings(alerts: pd.DataFrame, trigger_probability: float) -> pd.DataFrame:
    """Return one row for each rule in the table `alerts`, over all regions: the forecast beside persistence."""
    alerts = alerts.assign(total_warning_hours=alerts["warning_hours"].fillna(0) * alerts["hits"])

    def sum_regions(trigger: str) -> pd.DataFrame:
        rows = alerts.loc[alerts["trigger"] == trigger]
        return rows.groupby(["rule", "label", "pollutant"], sort=False)[[*COUNT_COLUMNS, "total_warning_hours"]].sum()

    forecast = sum_regions(f"{trigger_probability:g}")
    summary = forecast.loc[:, COUNT_COLUMNS]
    summary["warning_hours"] = (forecast["total_warning_hours"] / forecast["hits"]).round(1)
    persistence = sum_regions(BASELINE_TRIGGER).loc[:, COUNT_COLUMNS].add_prefix("persistence_")
    return summary.join(persistence).reset_index()


def recommend_trigger(alerts: pd.DataFrame, miss_cost: float) -> TriggerRecommendation:
    """Return the trigger with the least cost over all rules, where a miss costs `miss_cost` false alarms."""
    calibrated_trigger = 1 / (1 + miss_cost)
    triggers = pd.to_numeric(alerts["trigger"], errors="coerce")
    totals = alerts.groupby(triggers)[COUNT_COLUMNS].sum()
    event_count = (totals["hits"] + totals["misses"]).max()
    if event_count < MIN_EVENT_COUNT:
        return TriggerRecommendation(miss_cost, round(calibrated_trigger, 2), is_measured=False)
    costs = miss_cost * totals["misses"] + totals["false_alarms"]
    cheapest_triggers = costs.index[costs == costs.min()].tolist()
    trigger = min(cheapest_triggers, key=lambda candidate: abs(candidate - calibrated_trigger))
    return TriggerRecommendation(miss_cost, trigger, is_measured=True)
