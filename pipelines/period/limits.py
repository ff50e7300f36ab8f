"""The report's sections on the stations' statistics, limits and exceedances."""

from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from ...models.alerts.budget import MIN_ANNUAL_DATA_CAPTURE
from ...models.alerts.rules import Rule
from ...models.core.variables import POLLUTANTS
from ..reports.page import ReportPage
from .dates import ReportPeriod
from .station_tables import build_table, list_month_rows, tabulate_rules
from .stations import StationGroup

COMPLIANT_OUTCOMES = ("within so far", "not exceeded")
OUTCOMES = ("exceeded", "above so far", "unknown", *COMPLIANT_OUTCOMES)
"""In the order in which a finding lists them."""
MAX_DISPLAYED_DATE_ROWS = 300
_PERIOD_NOUNS = {"hour": "hour", "8h": "8 hours", "day": "day", "year": "year"}


def add_limit_sections(
    page: ReportPage,
    groups: Sequence[StationGroup],
    statistics: pd.DataFrame,
    period: ReportPeriod,
    rules: Sequence[Rule],
) -> None:
    limits, exceedances = tabulate_rules(groups, period, rules)
    page.add_heading("Stations")
    page.add_paragraph(
        "Concentrations are in µg/m³, and are rounded to the threshold's precision before they are compared with it. "
        "Faulty and excluded readings are left out. Nothing is subtracted for natural sources or winter sanding. "
        f"With a capture below {MIN_ANNUAL_DATA_CAPTURE:.0%}, a limit that is not already exceeded is unknown."
    )
    caption = "Capture in percent, mean, percentiles and maxima in the period, by station and pollutant."
    page.add_table("statistics", caption, statistics, max_displayed_rows=0)
    caption = "Each limit and threshold. The count covers the period, and later columns the year up to its end."
    page.add_table("limits", caption, limits, max_displayed_rows=0)
    if period.is_year:
        months = build_table([row for group in groups for row in list_month_rows(group, period)])
        page.add_table("months", "Each month's capture in percent and mean.", months, max_displayed_rows=0)

    for pollutant, variable in POLLUTANTS.items():
        own_statistics = statistics.loc[statistics["pollutant"] == pollutant]
        if own_statistics.empty:
            continue
        rows_by_rule = _select_displayed_rules(limits.loc[limits["pollutant"] == pollutant], rules)
        page.add_heading(variable.label)
        caption = "P is the percentile that corresponds to the allowed number."
        if not period.is_year:
            caption += " Percentiles and outcomes cover the year so far."
        page.add_excerpt("limits", caption, _build_overview(own_statistics, rows_by_rule, period))
        for rule, rows in rows_by_rule.items():
            page.add_finding(_describe_rule(rule, rows, period))
    if not limits["kind"].eq("limit").any():
        page.add_finding("No limit value in the settings' `rule_sets` applies to these pollutants.")
    _add_exceedance_section(page, exceedances, [rule.id for rule in rules if rule.valid_from.year <= period.year])


def _select_displayed_rules(limits: pd.DataFrame, rules: Sequence[Rule]) -> dict[Rule, pd.DataFrame]:
    """Return each limit value's rows of one pollutant's `limits`, by station; without any, each guideline's."""
    rows = limits.dropna(subset="outcome").set_index("station", drop=False)
    if rows["kind"].eq("limit").any():
        rows = rows.loc[rows["kind"] == "limit"]
    rule_ids = set(rows["rule"])
    return {rule: rows.loc[rows["rule"] == rule.id] for rule in rules if rule.id in rule_ids}


def _build_overview(
    statistics: pd.DataFrame, rows_by_rule: dict[Rule, pd.DataFrame], period: ReportPeriod
) -> pd.DataFrame:
    """Return one pollutant's row for each station, with headings for readers."""
    statistics = statistics.set_index("station", drop=False)
    overview = pd.DataFrame(
        {"Station": _list_labels(statistics), "Capture (%)": statistics["capture"], "Mean": statistics["mean"]}
    )
    outcomes_by_start: dict[str, dict[str, pd.Series]] = {}
    for rule, rows in rows_by_rule.items():
        start = rows["applies"].iloc[0]
        outcomes_by_start.setdefault(start, {})[_PERIOD_NOUNS[rule.period]] = rows["outcome"]
        if rule.period == "year":
            if not period.is_year and "Mean this year" not in overview:
                overview.insert(3, "Mean this year", rows["mean"])
            continue
        unit = rows["unit"].iloc[0]
        heading = f"{unit.capitalize()} > {rule.threshold:g}"
        allowance = f"{rule.allowed} allowed" + ("" if start == "now" else f" {start}")
        if period.is_year:
            overview[f"{heading} ({allowance})"] = rows["count"]
        else:
            overview[heading] = rows["count"]
            overview[f"{unit.capitalize()} this year ({allowance})"] = rows["used"]
        if rows["percentile"].notna().any():
            overview[f"P{rows['percentile'].iloc[0]:g} of {unit}"] = rows["percentile_value"]
    for start, outcomes in outcomes_by_start.items():
        by_station = pd.DataFrame(outcomes).reindex(overview.index).to_dict("records")
        overview[f"Limits {start}"] = [_summarise_outcomes(station_outcomes) for station_outcomes in by_station]
    return overview


def _summarise_outcomes(outcomes: Mapping[Hashable, object]) -> str:
    """Return one station's `outcomes[averaging period]`, as in `exceeded: day; unknown: year`."""
    periods_by_outcome = {
        outcome: periods
        for outcome in OUTCOMES
        if (periods := [str(period) for period, own_outcome in outcomes.items() if own_outcome == outcome])
    }
    failures = [outcome for outcome in periods_by_outcome if outcome not in COMPLIANT_OUTCOMES]
    if not failures:
        return ", ".join(periods_by_outcome)
    return "; ".join(f"{outcome}: {', '.join(periods_by_outcome[outcome])}" for outcome in failures)


def _list_labels(rows: pd.DataFrame) -> pd.Series:
    """Return each row's station as `name (id)`, or as its id if it has no other name."""
    has_name = (rows["name"] != "") & (rows["name"] != rows["station"])
    return (rows["name"] + " (" + rows["station"] + ")").where(has_name, rows["station"])


def _describe_rule(rule: Rule, rows: pd.DataFrame, period: ReportPeriod) -> str:
    first_row = rows.iloc[0]
    terms = [rule.threshold_record.label]
    if rule.period != "year":
        terms.append(f"{rule.allowed} {first_row['unit']} allowed")
    if first_row["applies"] != "now":
        terms.append(first_row["applies"])
    scope = f"In {period.year} alone" if (rule.pollutant, rule.period) == ("o3", "8h") else f"In {period.year}"
    value_column, unit = ("mean", "µg/m³") if rule.period == "year" else ("used", first_row["unit"])
    return f"{', '.join(terms)}. {scope}: {format_outcomes(rows, value_column, unit)}."


def format_outcomes(rows: pd.DataFrame, value_column: str, unit: str = "") -> str:
    """Return how many of the stations in `rows` have each outcome, and which has the highest `value_column`."""
    counts = rows["outcome"].value_counts()
    text = ", ".join(f"{outcome} at {counts[outcome]}" for outcome in OUTCOMES if outcome in counts)
    text += " station" if counts[max(counts.index, key=OUTCOMES.index)] == 1 else " stations"
    values = rows[value_column].astype(float).reset_index(drop=True)
    if not values.max() > 0:
        return text
    highest = f"{values.max():,g} {unit.removesuffix('s') if values.max() == 1 else unit}".strip()
    return f"{text}; the highest is {highest}, at {_list_labels(rows).iloc[int(values.argmax())]}"


def _add_exceedance_section(page: ReportPage, exceedances: pd.DataFrame, current_rule_ids: list[str]) -> None:
    page.add_heading("Exceedance dates")
    caption = (
        "Each day above a limit, information or alert threshold, with its mean or highest value, and for an hourly "
        "threshold its hours."
    )
    page.add_table("exceedances", caption, exceedances, max_displayed_rows=0)
    current = exceedances.loc[exceedances["rule"].isin(current_rule_ids)]
    if current.empty:
        page.add_paragraph("No usable reading exceeded a threshold that is in force.")
        return
    dates = current["date"].dt.strftime("%m-%d")
    by_threshold = dates.groupby([current["label"].rename("Threshold"), _list_labels(current).rename("Station")])
    excerpt = by_threshold.agg(Days="size", Dates=", ".join).reset_index()
    caption = "The dates, as month-day, under the thresholds that are in force."
    if len(excerpt) > MAX_DISPLAYED_DATE_ROWS:
        excerpt = excerpt.nlargest(MAX_DISPLAYED_DATE_ROWS, "Days").sort_index()
        caption += f" Only the {MAX_DISPLAYED_DATE_ROWS} longest lists are shown."
    page.add_excerpt("exceedances", caption, excerpt)
