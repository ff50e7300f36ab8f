"""The tables of one `StationGroup`. docs/reports.md describes their columns."""

from collections.abc import Sequence
from copy import replace
from datetime import timedelta
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from ...models.alerts.budget import counts_hours
from ...models.alerts.rules import AveragingPeriod, Rule, reshape_by_day
from ...models.core.numerics import compute_finite_mean
from ...models.period.statistics import (
    compute_daily_values,
    compute_percentile,
    compute_rule_percentile,
    get_equivalent_percentile,
)
from ..alerts.budget import has_budget
from .dates import ReportPeriod
from .stations import StationGroup

LIMIT_COLUMNS = (
    *("station", "name", "pollutant", "rule", "kind", "label", "applies", "unit", "count", "used", "allowed", "left"),
    *("unknown_days", "mean", "percentile", "percentile_value", "outcome"),
)
EXCEEDANCE_COLUMNS = ("station", "name", "pollutant", "rule", "label", "date", "value", "hours")

type Row = dict[str, Any]


def select_hourly_values(group: StationGroup, period: ReportPeriod, averaging_period: AveragingPeriod) -> np.ndarray:
    """Return `[hour of the period, station]`, as the input of means over `averaging_period`."""
    readings = group.readings.get_readings(group.pollutant, averaging_period)
    return readings.usable[24 * (1 + period.first_day_index) :, group.indices]


def select_daily_values(group: StationGroup, period: ReportPeriod, averaging_period: AveragingPeriod) -> np.ndarray:
    """Return `[day of the period, station]` the daily mean, or the day's highest mean over `averaging_period`."""
    hourly = group.readings.get_readings(group.pollutant, averaging_period).usable[:, group.indices]
    return compute_daily_values(averaging_period, hourly)[1 + period.first_day_index :]


def tabulate_statistics(group: StationGroup, period: ReportPeriod) -> pd.DataFrame:
    hourly = select_hourly_values(group, period, "hour")
    with_official_means = select_hourly_values(group, period, "day")
    daily_means = select_daily_values(group, period, "day")
    is_flagged = group.readings.get_flagged_mask(group.pollutant)[-len(hourly) :, group.indices]
    columns = {
        "type": [station.type for station in group.stations],
        "zone": [station.zone for station in group.stations],
        "capture": 100 * np.mean(~np.isnan(with_official_means), axis=0),
        "valid_days": np.sum(~np.isnan(daily_means), axis=0),
        "flagged_hours": is_flagged.sum(axis=0),
        "mean": compute_finite_mean(with_official_means, 0),
        "p50_hour": compute_percentile(hourly, 50),
        "p98_hour": compute_percentile(hourly, 98),
        "max_hour": np.fmax.reduce(hourly),
        "max_8h": np.fmax.reduce(select_daily_values(group, period, "8h")),
        "max_day": np.fmax.reduce(daily_means),
    }
    return pd.DataFrame(group.key_rows).assign(**columns).round(1)


def list_month_rows(group: StationGroup, period: ReportPeriod) -> list[Row]:
    by_day = reshape_by_day(select_hourly_values(group, period, "day"))
    day_months = period.days.to_numpy().astype("datetime64[M]")
    rows = []
    for month in np.unique(day_months):
        hourly = by_day[day_months == month].reshape(-1, len(group.indices))
        captures = (100 * np.mean(~np.isnan(hourly), axis=0)).round(1)
        means = compute_finite_mean(hourly, 0).round(1)
        for keys, capture, mean in zip(group.key_rows, captures, means, strict=True):
            rows.append(keys | {"month": str(month), "capture": capture, "mean": mean})
    return rows


def tabulate_rules(
    groups: Sequence[StationGroup], period: ReportPeriod, rules: Sequence[Rule]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `limits` and `exceedances`. Guidelines, which most days exceed, get no dates."""
    limit_rows = []
    exceedance_rows = []
    for group in groups:
        for rule in group.readings.select_rules(rules):
            if rule.pollutant != group.pollutant:
                continue
            if not has_budget(rule):
                # Unlike a zone's alert, the count of a threshold covers stations of every type.
                rule = replace(rule, station_types=tuple({station.type for station in group.stations}))
            indices = [index for index in group.indices if rule.is_station_eligible(group.region.stations[index])]
            if not indices:
                continue
            eligible_group = group._replace(indices=indices)
            limit_rows += _list_limit_rows(eligible_group, period, rule)
            if rule.kind != "guideline" and rule.period != "year":
                exceedance_rows += _list_exceedance_rows(eligible_group, period, rule)
    integer_types = dict.fromkeys(("count", "used", "allowed", "left", "unknown_days"), "Int64")
    float_types = dict.fromkeys(("mean", "percentile", "percentile_value"), "float64")
    return (
        build_table(limit_rows, LIMIT_COLUMNS).astype(integer_types | float_types),
        build_table(exceedance_rows, EXCEEDANCE_COLUMNS).astype({"date": "datetime64[s]", "hours": "Int64"}),
    )


def _list_limit_rows(group: StationGroup, period: ReportPeriod, rule: Rule) -> list[Row]:
    budgets = {row["station"]: row for row in group.readings.list_budget_rows(rule)}
    rows: list[Row] = [{**keys, **budgets[keys["station"]], "kind": rule.kind} for keys in group.key_rows]
    if rule.period == "year":
        return rows
    counts = group.readings.get_exceedances(rule).counts[period.first_day_index :, group.indices].sum(axis=0)
    for row, count in zip(rows, counts.tolist(), strict=True):
        row["count"] = count
        if not has_budget(rule):
            del row["left"], row["outcome"]
    if percentile := get_equivalent_percentile(rule):
        hourly = group.readings.get_rule_readings(rule).usable[:, group.indices]
        for row, value in zip(rows, compute_rule_percentile(rule, percentile, hourly).round(1), strict=True):
            row.update(percentile=percentile, percentile_value=value)
    return rows


def _list_exceedance_rows(group: StationGroup, period: ReportPeriod, rule: Rule) -> list[Row]:
    counts = group.readings.get_exceedances(rule).counts[period.first_day_index :, group.indices]
    if not counts.any():
        return []
    hourly = group.readings.get_rule_readings(rule).usable[:, group.indices]
    daily_values = compute_daily_values(rule.period, hourly, min_valid_count=1)[1 + period.first_day_index :].round(1)
    key_rows = group.key_rows
    rule_columns = {"rule": rule.id, "label": rule.threshold_record.label}
    return [
        {
            **key_rows[station_index],
            **rule_columns,
            "date": period.first_day + timedelta(days=day_index),
            "value": daily_values[day_index, station_index],
            "hours": counts[day_index, station_index] if counts_hours(rule) else None,
        }
        for station_index, day_index in np.argwhere(counts.T).tolist()
    ]


def build_table(rows: Sequence[Row], columns: tuple[str, ...] | None = None) -> pd.DataFrame:
    """Return `rows` sorted by station, with `columns` or else their own."""
    sorted_rows = sorted(rows, key=itemgetter("station"))
    return pd.DataFrame(sorted_rows, columns=columns)


def concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of `tables`, sorted by station."""
    return pd.concat(tables).sort_values("station", kind="stable", ignore_index=True) if tables else pd.DataFrame()
