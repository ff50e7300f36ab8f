"""The report's section on ozone: AOT40, and the targets that are averaged over years."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...models.alerts.rules import Rule
from ...models.period import ozone
from ...models.period.statistics import compute_daily_values
from ...state.store import Store
from ..alerts.budget import RegionYear
from ..reports.page import ReportPage
from .dates import ReportPeriod
from .limits import format_outcomes
from .station_tables import concatenate_tables
from .stations import StationGroup, narrow_region


def add_ozone_section(
    page: ReportPage, store: Store, groups: Sequence[StationGroup], period: ReportPeriod, rules: Sequence[Rule]
) -> None:
    groups = [group for group in groups if group.pollutant == "o3"]
    aot40 = concatenate_tables([table for group in groups for table in _tabulate_aot40(group)])
    if aot40.empty:
        return
    page.add_heading("Ozone and vegetation")
    caption = (
        "AOT40 in µg/m³·h: the sum of each hour's excess over 80 µg/m³ from 08:00 to 20:00, from May to July for "
        f"vegetation and April to September for forests. The estimate allows for gaps, and needs a capture of "
        f"{ozone.MIN_AOT40_CAPTURE:.0%}. The long-term objective for vegetation is {ozone.AOT40_LONG_TERM_OBJECTIVE:,}."
    )
    page.add_table("aot40", caption, aot40, max_displayed_rows=0)
    excerpt = aot40.pivot(index=["station", "name"], columns="season", values=["estimate", "capture"])
    excerpt.columns = [f"{season.capitalize()}: {quantity}" for quantity, season in excerpt.columns]
    suffix = "" if aot40["season_complete"].all() else " A season that has not ended is summed so far."
    page.add_excerpt("aot40", f"AOT40 in µg/m³·h, and its capture in percent.{suffix}", excerpt.reset_index())
    if not (period.is_year and period.is_complete):
        return

    targets = concatenate_tables(
        [table for group in groups for table in _tabulate_targets(store, group, period, rules)]
    )
    caption = (
        f"The target values, which apply to means over the years up to {period.year}. `years` counts those with enough "
        f"data; AOT40 needs {ozone.MIN_AOT40_YEAR_COUNT}."
    )
    page.add_table("ozone_targets", caption, targets, max_displayed_rows=0)
    excerpt = targets.pivot(index=["station", "name"], columns="target", values="mean").reset_index()
    page.add_excerpt("ozone_targets", "The means; a dash marks too few years with enough data.", excerpt)
    for target, rows in targets.groupby("target", sort=False):
        page.add_finding(f"O3 target, {target}: {format_outcomes(rows, 'mean')}.")


def _compute_aot40(group: StationGroup, season: str) -> ozone.Aot40 | None:
    hourly = group.readings.get_readings("o3", "hour").usable[24:, group.indices]
    return ozone.compute_aot40(hourly, group.readings.year, group.region.day_offset, ozone.AOT40_MONTHS[season])


def _tabulate_aot40(group: StationGroup) -> list[pd.DataFrame]:
    tables = []
    for season in ozone.AOT40_MONTHS:
        if aot40 := _compute_aot40(group, season):
            columns = {
                "season": season,
                "season_complete": aot40.is_season_complete,
                "capture": (100 * aot40.capture).round(1),
                "measured": aot40.measured.round(),
                "estimate": aot40.estimate.round(),
            }
            tables.append(pd.DataFrame(group.key_rows).assign(**columns))
    return tables


def _tabulate_targets(
    store: Store, group: StationGroup, period: ReportPeriod, rules: Sequence[Rule]
) -> list[pd.DataFrame]:
    ozone_region = narrow_region(group.region, group.indices, ("o3",))
    year_groups = [group]
    for years_ago in range(1, ozone.AOT40_YEAR_COUNT):
        readings = RegionYear(store, ozone_region, period.year - years_ago, period.as_of_hour)
        year_groups.append(StationGroup(readings, "o3", list(range(len(group.indices)))))

    tables = []
    for rule in group.readings.select_rules(rules):
        if (rule.pollutant, rule.kind, rule.period) == ("o3", "limit", "8h") and rule.allowed is not None:
            counts = [_count_days(year_group, rule) for year_group in year_groups[: ozone.HEALTH_TARGET_YEAR_COUNT]]
            start = f" from {rule.valid_from.year}" if rule.valid_from.year > period.year else ""
            target = f"at most {rule.allowed} days above {rule.threshold:g} µg/m³{start}, 3-year mean"
            tables.append(_tabulate_target(group, target, rule.allowed, np.array(counts), min_year_count=1))
    seasons = [_compute_aot40(year_group, "vegetation") for year_group in year_groups]
    estimates = np.array([season.estimate for season in seasons if season])
    target = f"AOT40 of at most {ozone.AOT40_TARGET:,} µg/m³·h, 5-year mean"
    return [*tables, _tabulate_target(group, target, ozone.AOT40_TARGET, estimates, ozone.MIN_AOT40_YEAR_COUNT)]


def _count_days(group: StationGroup, rule: Rule) -> np.ndarray:
    """Return `[station]` the days above `rule` in a year; NaN if it lacks data, unless it already has too many."""
    readings = group.readings.get_rule_readings(rule)
    counts = group.readings.get_exceedances(rule).counts.sum(axis=0)
    has_capture = ozone.has_summer_capture(compute_daily_values("8h", readings.usable)[1:], group.readings.year)
    return np.where(has_capture | (counts > (rule.allowed or 0)), counts, np.nan)[group.indices]


def _tabulate_target(
    group: StationGroup, target: str, allowed: int, annual_values: np.ndarray, min_year_count: int
) -> pd.DataFrame:
    means, year_counts = ozone.average_years(annual_values, min_year_count)
    outcomes = np.select([np.isnan(means), means >= allowed + 0.5], ["unknown", "exceeded"], "not exceeded")
    columns = {"target": target, "years": year_counts, "mean": means.round(1), "allowed": allowed, "outcome": outcomes}
    return pd.DataFrame(group.key_rows).assign(**columns)
