"""The report's sections on what was really issued: forecasts, bulletins and alerts."""

from dataclasses import asdict
from datetime import datetime

import pandas as pd

from ...models.alerts.records import format_timestamp
from ...models.bulletins.records import LevelValue, ZoneResult
from ...models.bulletins.scorecard import score_guidance
from ...models.core.variables import describe_variable
from ...models.verification.sums import BASELINE_NAMES
from ...state import alerts, bulletins, scores
from ...state.store import Store
from ..bulletins.results import build_scorecard_row, tabulate_scorecard
from ..comparison import compare_live_forecasts
from ..reports.page import ReportPage
from ..settings import Settings
from .dates import ReportPeriod

MAX_DISPLAYED_ALERTS = 1000
ALERT_HEADINGS = {
    "short_id": "Alert",
    "issued": "Issued (UTC)",
    "action": "Action",
    "zone": "Zone",
    "label": "Threshold",
    "author": "Raised by",
    "approval": "Decision",
    "decided_by": "Decided by",
    "decided": "Decided (UTC)",
    "reason": "Reason",
    "exercise": "Exercise",
}


def add_forecast_section(
    page: ReportPage, store: Store, settings: Settings, period: ReportPeriod, now: datetime
) -> None:
    page.add_heading("Forecasts as issued")
    page.add_paragraph(
        "These are the live forecasts of the whole network, as they were stored at the time. Backtests and hours that "
        "were replayed after an outage are not among them."
    )
    table_count = len(page.tables)
    _add_scorecard(page, bulletins.load_results(store, period.first_day, period.last_day))
    _add_hourly_scores(page, store, period)
    _add_comparisons(page, store, settings, period)
    _add_bulletins(page, store, period, now)
    if len(page.tables) == table_count:
        page.add_paragraph("No forecast was issued and scored in this period.")


def _add_scorecard(page: ReportPage, results: list[ZoneResult]) -> None:
    guidance_rows = [
        build_scorecard_row(pollutant, "every day", case_count, "guidance", score)
        for pollutant, (case_count, score) in score_guidance(results).items()
    ]
    paired_rows = [
        {**row, "cases": "signed days" if row["cases"] == "all" else row["cases"]}
        for row in tabulate_scorecard(results)
    ]
    rows = sorted([*guidance_rows, *paired_rows], key=lambda row: row["pollutant"])
    if not rows:
        return
    caption = (
        "Each zone's forecast for tomorrow against what it measured: the zone-days with the correct level, too low a "
        "level (a miss) and too high a level (a false alarm), and the mean absolute error in µg/m³."
    )
    page.add_table("scorecard", caption, rows)
    for row in rows:
        if (row["forecast"], row["cases"]) in (("guidance", "every day"), ("signed", "signed days")):
            subject = "The guidance" if row["forecast"] == "guidance" else "The signed bulletins"
            page.add_finding(
                f"{subject} for {describe_variable(row['pollutant']).label} had the correct level on {row['correct']} "
                f"of {row['count']} zone-days, too low a level on {row['too_low']} and too high on {row['too_high']}."
            )
    zone_days = [
        {
            "date": pd.Timestamp(result.day),
            "zone": result.zone,
            "pollutant": result.pollutant,
            **_flatten_level_value("measured", result.measured),
            **_flatten_level_value("guidance", result.guidance),
            **_flatten_level_value("signed", result.signed),
            "overridden": result.is_overridden,
        }
        for result in results
    ]
    page.add_table("zone_days", "Each zone and day, with values in µg/m³.", zone_days, max_displayed_rows=0)


def _flatten_level_value(prefix: str, item: LevelValue | None) -> dict[str, object]:
    return {f"{prefix}_level": item.level if item else None, f"{prefix}_value": item.value if item else None}


def _add_hourly_scores(page: ReportPage, store: Store, period: ReportPeriod) -> None:
    rows = [
        {
            "region": score.region,
            "pollutant": score.pollutant,
            "bulletins": score.bulletin_count,
            "bias": score.bias,
            "rmse": score.rmse,
            "crps": score.crps,
            "cover80": score.coverage_80,
            **{f"skill_{name}": score.skill.get(name, float("nan")) for name in BASELINE_NAMES},
        }
        for score in scores.sum_scores(store, period.start_hour, period.stop_hour - 1)
    ]
    if rows:
        caption = (
            "The hourly guidance of the period's bulletin hours, over all stations and leads. Errors are in µg/m³; "
            "cover80 is the share of readings in the 80% range, and skill the share of a baseline's CRPS that it saved."
        )
        page.add_table("guidance_scores", caption, pd.DataFrame(rows).round(3), max_displayed_rows=len(rows))


def _add_comparisons(page: ReportPage, store: Store, settings: Settings, period: ReportPeriod) -> None:
    comparisons = compare_live_forecasts(store, settings, period.stop_hour, len(period.days))
    if not comparisons:
        return
    for comparison in comparisons:
        if comparison.quantity != "hourly":
            page.add_finding(comparison.description)
    caption = (
        "The guidance for tomorrow beside other forecasts, at the same stations and hours. Errors are in µg/m³, and "
        "the difference is negative where smogcast is better."
    )
    page.add_table("comparison", caption, pd.DataFrame(map(asdict, comparisons)).round(2))


def _add_bulletins(page: ReportPage, store: Store, period: ReportPeriod, now: datetime) -> None:
    headers = [
        header
        for header in bulletins.list_headers(store, now.timestamp())[::-1]
        if period.first_day.isoformat() <= header.day <= period.last_day.isoformat()
    ]
    if not headers:
        return
    rows = [
        {
            "id": header.id,
            "date": pd.Timestamp(header.day),
            "published": format_timestamp(header.signed_at),
            "signed_by": header.signed_by,
            "exercise": bool(header.is_exercise),
        }
        for header in headers
    ]
    caption = "Each published version of a bulletin. One that nobody signed was automatic."
    page.add_table("bulletins", caption, rows, max_displayed_rows=0)
    published_days = {header.day for header in headers}
    signed_days = {header.day for header in headers if header.signed_by}
    exercise_count = sum(header.is_exercise for header in headers)
    page.add_finding(
        f"A bulletin was published on {len(published_days)} of {len(period.days)} days, and signed on "
        f"{len(signed_days)}." + (f" Exercises: {exercise_count} of {len(headers)} versions." if exercise_count else "")
    )


def add_alert_section(page: ReportPage, store: Store, period: ReportPeriod, now: datetime) -> None:
    """List every message that was issued in the period, with its decision as of `now`."""
    rows = [
        record.to_row(now.timestamp())
        for record in alerts.list_records_as_of(store, now.timestamp())
        if period.start_hour <= record.issued_at / 3600 < period.stop_hour
    ]
    page.add_heading("Alerts")
    if not rows:
        page.add_paragraph("No alert was issued in this period.")
        return
    table = pd.DataFrame(rows)
    display_table = table.loc[:, list(ALERT_HEADINGS)].rename(columns=ALERT_HEADINGS)
    caption = "Every message, with who decided on it. An internal or muted one was never meant for the public."
    page.add_table("alerts", caption, table, max_displayed_rows=MAX_DISPLAYED_ALERTS, display_table=display_table)
    decisions = ", ".join(f"{count} {approval}" for approval, count in table["approval"].value_counts().items())
    exercise_count = table["exercise"].sum()
    page.add_finding(
        f"Alert episodes: {table['episode'].nunique()}. Their messages: {decisions}."
        + (f" Exercises: {exercise_count} of {len(table)} messages." if exercise_count else "")
    )
