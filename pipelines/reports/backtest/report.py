"""The backtest's report: its conclusions, and the scores of the hourly forecasts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ....models.core.variables import describe_variable
from ....models.verification.bootstrap import BLOCK_DAYS, MIN_BOOTSTRAP_DAYS
from ....models.verification.sums import BASELINE_NAMES, BLEND_NAME
from ....state.timezones import format_utc_offset, get_hour_shift, to_utc_offset
from ...backtest.scores import BacktestScores
from ...text import format_timezone
from ..page import ReportPage
from . import comparison, episodes, figures
from .interpolation import add_interpolation_section, list_interpolation_findings
from .tables import format_table_for_display
from .warning_findings import find_pollutants_with_missed_days, list_warning_findings

DISPLAYED_SCORE_COLUMNS = ["bias", "rmse", "correlation", "crps", "cover80"]
HINDSIGHT_CAUSES = {
    "stand-in": "there were no archived weather forecasts, so measured weather with added errors stood in for them",
    "hindsight": "their weather forecasts equal the measured weather",
}
"""By the keys of `ScoreAccumulator.weather_source_counts`."""


def build_backtest_report(scores: BacktestScores) -> ReportPage:
    """Return the page, which opens with its conclusions."""
    page = ReportPage("Backtest", _describe_setup(scores))
    for finding in _list_findings(scores):
        page.add_finding(finding)
    tables = scores.tables
    accumulator = scores.accumulator

    episodes.add_warnings_section(page, scores)

    page.add_heading("Tomorrow, hour by hour")
    page.add_paragraph(
        "Errors are in µg/m³. CRPS is the error of the whole forecast distribution, and skill the share of a "
        "baseline's CRPS that is saved on the same hours. Persistence repeats the last value at that time of day; "
        "climatology is the recent mean for that time and kind of day. Coverage is the share of readings inside the "
        f"80% range. Brackets hold 95% intervals, from resampling blocks of {BLOCK_DAYS} days."
    )
    figures.plot_daily_series(page, accumulator, scores.pollutants)
    caption = "The blend is the forecast that is issued; the others are its members."
    _add_score_table(page, "tomorrow", caption, tables["tomorrow"])
    figures.plot_member_skill(page, tables["tomorrow"], scores.pollutants)
    comparison.add_comparison_section(page, scores)

    page.add_heading("By lead")
    page.add_paragraph("These count two issues a day: the bulletin, and one whose hour moves around the clock.")
    figures.plot_crps_by_lead(page, tables["leads"], scores.pollutants)
    _add_score_table(page, "bands", "The blend, by hours ahead.", tables["bands"])
    _add_download(page, scores, "members", "Every member in every lead band, with intervals.")
    _add_download(page, scores, "leads", "Every member at every lead.")

    page.add_heading("By season and station")
    _add_score_table(page, "seasons", "The blend for tomorrow, by season.", tables["seasons"])
    _add_download(page, scores, "season_members", "Every member by season, with intervals.")
    _add_score_table(page, "stations", "The blend for tomorrow, by station.", tables["stations"], scores.station_names)
    _add_download(page, scores, "station_members", "Every member by station and lead band.")

    page.add_heading("Is the uncertainty honest?")
    figures.plot_rank_histograms(page, tables["ranks"], scores.pollutants)
    _add_download(page, scores, "ranks", "The same for every lead band.")
    episodes.add_exceedances_section(page, scores)
    episodes.add_alerts_section(page, scores)
    episodes.add_fairmode_section(page, scores)
    add_interpolation_section(page, scores)
    return page


def _describe_setup(scores: BacktestScores) -> str:
    regions = [history.region for history in scores.accumulator.histories.values()]
    station_count = sum(len(region.stations) for region in regions)
    stations = "1 station" if station_count == 1 else f"{station_count} stations"
    region = regions[0]
    utc_offset = format_utc_offset(to_utc_offset(region.day_offset, region.timezone))
    bulletin_minutes = (60 * region.bulletin_hour - get_hour_shift(region.timezone) // 60) % (24 * 60)
    hour, minute = divmod(bulletin_minutes, 60)
    return (
        f"{scores.accumulator.day_count} daily bulletins from {scores.first_date} to {scores.last_date}, at "
        f"{stations}. Each was issued at {hour:02}:{minute:02} {utc_offset}, from the readings that had arrived by "
        f"then. Days start at midnight {utc_offset}. Rush hours follow {format_timezone(region.timezone)} time, with "
        f"{region.country or 'no'} public holidays."
    )


def _list_findings(scores: BacktestScores) -> list[str]:
    tomorrow = scores.tables["tomorrow"]
    blend_rows = tomorrow.loc[tomorrow["member"] == BLEND_NAME].to_dict("records")
    unmeasured = [name for name in scores.accumulator.daily_forecasts if name not in scores.pollutants]
    pollutants_with_missed_days = find_pollutants_with_missed_days(scores)
    return [
        *list_warning_findings(scores),
        *(format_skill_summary(row, row["pollutant"] in pollutants_with_missed_days) for row in blend_rows),
        *list_interpolation_findings(scores),
        _describe_weather_sources(scores.accumulator.weather_source_counts),
        *(f"{describe_variable(name).label} was not measured in this period." for name in unmeasured),
    ]


def format_skill_summary(row: Mapping[Any, Any], misses_most_days: bool = False) -> str:
    """Say whether the forecast is worth using, from its `row` of the table `tomorrow`.

    Args:
        misses_most_days: Whether the trigger missed most of the exceedances of one of the pollutant's rules.
    """
    skills = {name: row[f"skill_{name}"] for name in BASELINE_NAMES}
    lower_bounds = [row[f"skill_{name}_low"] for name in BASELINE_NAMES]
    if row["days"] < MIN_BOOTSTRAP_DAYS:
        verdict = (
            f"is not yet proven here, with only {row['days']} of the {MIN_BOOTSTRAP_DAYS} days that a verdict needs"
        )
    elif all(bound > 0 for bound in lower_bounds):
        verdict = "is worth using here"
        if misses_most_days:
            verdict = "beats the baselines on ordinary days, but cannot be relied on for warnings at this trigger"
    elif all(skill > 0 for skill in skills.values()):
        verdict = "is not yet proven here, since its lead over the baselines could be luck"
    else:
        verdict = "is not worth using here"
    comparison = " and ".join(
        f"{abs(skill):.0%} {'lower' if skill >= 0 else 'higher'} than {name}'s" for name, skill in skills.items()
    )
    return (
        f"The {describe_variable(row['pollutant']).label} forecast {verdict}: its error for tomorrow (CRPS) was "
        f"{comparison}, and its 80% range held {row['cover80']:.0%} of the readings."
    )


def _describe_weather_sources(bulletin_counts: Counter[str]) -> str:
    shares = {source: f"{max(count / bulletin_counts.total(), 0.01):.0%}" for source, count in bulletin_counts.items()}
    hindsight_parts = [
        f"{shares[source]} of the bulletins: {cause}" for source, cause in HINDSIGHT_CAUSES.items() if source in shares
    ]
    if hindsight_parts:
        return (
            f"The weather was known in hindsight for {'; and for '.join(hindsight_parts)}. Live forecasts need a feed "
            "of weather forecasts, and even then expect larger errors than these."
        )
    if "forecast" in shares:
        return f"{shares['forecast']} of the bulletins had an archived forecast of tomorrow's weather."
    return "No bulletin had a forecast of tomorrow's weather. With weather data, expect smaller errors than these."


def _add_download(page: ReportPage, scores: BacktestScores, name: str, caption: str) -> None:
    """Add the table `name` as a CSV file only."""
    page.add_table(name, caption, scores.tables[name], max_displayed_rows=0)


def _add_score_table(
    page: ReportPage, name: str, caption: str, table: pd.DataFrame, station_names: Mapping[str, str] | None = None
) -> None:
    """Display the main columns of `table`, and keep them all in its CSV file."""
    label_columns = table.columns[: list(table.columns).index("days")]
    varying_labels = [column for column in label_columns if table[column].nunique() > 1]
    columns = dict.fromkeys(["pollutant", *varying_labels, "days", *DISPLAYED_SCORE_COLUMNS])
    display_table = table.loc[:, list(columns)]
    if station_names and "station" in display_table:
        display_table["station"] = [station_names[station_id] for station_id in table["station"]]
    for baseline in BASELINE_NAMES:
        skill_columns = (table[f"skill_{baseline}{suffix}"] for suffix in ("", "_low", "_high"))
        display_table[f"skill against {baseline}"] = list(map(_format_skill, *skill_columns, strict=True))
    page.add_table(name, caption, table, display_table=format_table_for_display(display_table))


def _format_skill(skill: float, low: float, high: float) -> str:
    has_interval = high - low > 1e-4
    return f"{skill:z.0%} ({low:z.0%} to {high:z.0%})" if has_interval else f"{skill:z.0%}"
