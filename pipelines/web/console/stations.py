"""The list of stations, and one station's page."""

import unicodedata
from datetime import date
from typing import NamedTuple

import numpy as np
from starlette.responses import Response

from ....models.alerts.assessment import split_usable_and_suspect
from ....models.alerts.rules import AveragingPeriod
from ....models.bulletins.scorecard import compute_daily_peaks
from ....models.core.horizon import HORIZON_HOURS
from ....models.errors import NotFoundError
from ....models.hours import get_day_start_hour, to_date, to_hour
from ....models.summary import ForecastSummary
from ....state import archive, forecasts, progress
from ...explanation.overview import explain_region
from ...explanation.what_if import WHAT_IF_NOTE, list_what_if_rows
from ...forecast_rows import DailyRow
from ...reports.explanation import render_explanation
from ...reports.fan_chart import HISTORY_HOURS, find_matching_prediction
from .charts import GUIDANCE_NAME, HourlyChart, Series, build_hourly_chart
from .context import RequestContext

RECENT_ISSUE_COUNT = 3
"""The earlier issues that are listed besides those of the bulletin hour."""
MEMBER_STYLE_COUNT = 9


class Comparison(NamedTuple):
    """A member's or an earlier issue's legal statistic in µg/m³ for each day; None where it has none."""

    name: str
    values: list[float | None]


class PollutantView(NamedTuple):
    """One pollutant at the station. `rows` has each day's row, or None. `earlier` is keyed by issue hour."""

    pollutant: str
    period: AveragingPeriod
    rows: list[DailyRow | None]
    chart: HourlyChart
    member_chart: HourlyChart | None
    members: list[Comparison]
    earlier: dict[int, list[float | None]]


def show_stations(context: RequestContext) -> Response:
    day_index = context.get_integer("day", default=1, maximum=2)
    rows = context.guidance.rows_by_day[day_index]
    if words := _fold_text(context.get_text("q")).split():
        texts = (_fold_text(f"{row['name']} {row['station']} {row['zone']} {row['pollutant']}") for row in rows)
        rows = [row for row, text in zip(rows, texts, strict=True) if all(word in text for word in words)]
    page = context.create_page(rows[context.page_offset :])
    return context.render("stations", page=page, day_index=day_index, row_count=len(rows))


def _fold_text(text: str) -> str:
    """Remove case and accents, so that a search needs no special keyboard."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold().translate(str.maketrans("łøđ", "lod")))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def show_station(context: RequestContext) -> Response:
    station_id = context.request.query_params.get("id", "")
    guidance = context.guidance
    summary = next((item for item in guidance.outlook.summaries if station_id in item.region.station_ids), None)
    if summary is None:
        raise NotFoundError(f"There is no forecast for a station with the id {station_id!r}.")
    issues = _load_earlier_issues(context, summary)
    bulletin_issue = next((issue for issue in issues if issue.members), None)
    readings = _load_readings(context, summary, station_id)
    rows_by_day = [
        {row["pollutant"]: row for row in rows if row["station"] == station_id} for rows in guidance.rows_by_day
    ]
    station_index = summary.region.station_ids.index(station_id)
    measured = [summary.region.pollutants[index] for other, index in summary.series_indices if other == station_index]
    views = []
    for pollutant in dict.fromkeys([*rows_by_day[1], *measured]):
        series_index = (station_index, summary.region.pollutants.index(pollutant))
        period = summary.legal_statistics.periods[series_index[1]]
        member_chart, members = _compare_members(context, bulletin_issue, station_id, pollutant, period)
        views.append(
            PollutantView(
                pollutant=pollutant,
                period=period,
                rows=[rows.get(pollutant) for rows in rows_by_day],
                chart=_build_forecast_chart(context, summary, issues, series_index, readings.get(pollutant)),
                member_chart=member_chart,
                members=members,
                earlier={
                    issue.issue_hour: _list_issue_values(issue, station_id, pollutant, period, guidance.days)
                    for issue in issues
                },
            )
        )
    station = summary.region.stations[station_index]
    explanation = explain_region(guidance.outlook, summary, station_id=station_id)
    spatial = context.state.load_spatial_outlook(context.store, context.settings, guidance)
    return context.render(
        "station",
        station=station,
        summary=summary,
        views=views,
        bulletin_issue=bulletin_issue,
        explanation=explanation and render_explanation(explanation),
        what_if_rows=[row for day in (1, 2) for row in list_what_if_rows(spatial, day, station_id)],
        what_if_note=WHAT_IF_NOTE,
    )


def _load_earlier_issues(context: RequestContext, summary: ForecastSummary) -> list[ForecastSummary]:
    """Return the newest issues and the bulletin issues of the last two days, newest first, from `summary` on."""
    region = summary.region
    first_hour = get_day_start_hour(summary.issue_hour, region.day_offset) - 48
    hours = forecasts.list_live_issue_hours(context.store, region.name, first_hour, summary.issue_hour)
    selected = [
        hour for index, hour in enumerate(hours) if index <= RECENT_ISSUE_COUNT or region.is_bulletin_hour(hour)
    ]
    return [issue for hour in selected if (issue := forecasts.load_forecast(context.store, region.name, hour))]


def _load_readings(context: RequestContext, summary: ForecastSummary, station_id: str) -> dict[str, np.ndarray]:
    """Return the station's usable readings of the `HISTORY_HOURS` before the issue, by variable."""
    entry = progress.load_progress(context.store, summary.region.name)
    if entry is None or station_id not in entry.region.station_ids:
        return {}
    hours = (summary.issue_hour - HISTORY_HOURS, summary.issue_hour, to_hour(context.now))
    readings, _ = split_usable_and_suspect(*archive.load_measurements(context.store, entry.region, *hours))
    station_readings = readings[:, entry.region.station_ids.index(station_id)].T
    return dict(zip(entry.region.measured_variables, station_readings, strict=True))


def _build_forecast_chart(
    context: RequestContext,
    summary: ForecastSummary,
    issues: list[ForecastSummary],
    series_index: tuple[int, int],
    readings: np.ndarray | None,
) -> HourlyChart:
    first_hour = summary.issue_hour - HISTORY_HOURS

    def align_values(values: np.ndarray, start_hour: int) -> np.ndarray:
        return _align_values(values, start_hour - first_hour, HISTORY_HOURS + HORIZON_HOURS)

    series = [
        Series(GUIDANCE_NAME, "forecast", align_values(summary.hourly.mean[:, *series_index], summary.issue_hour))
    ]
    if readings is not None:
        series.insert(0, Series("measured", "measured", align_values(readings, first_hour)))
    today_start_hour = int(summary.day_start_hours[0])
    previous = next((issue for issue in issues if issue.members and issue.issue_hour < today_start_hour), None)
    if previous and (prediction := find_matching_prediction(previous, summary, series_index, "hourly")):
        name = f"{to_date(previous.issue_hour, previous.region.day_offset):%A}'s guidance"
        series.append(Series(name, "earlier", align_values(prediction.mean, previous.issue_hour)))
    deciles = summary.hourly.deciles[..., *series_index]
    band = (align_values(deciles[0], summary.issue_hour), align_values(deciles[-1], summary.issue_hour))
    pollutant = summary.region.pollutants[series_index[1]]
    thresholds = [threshold for threshold in summary.alert_outlook.thresholds if threshold.pollutant == pollutant]
    thresholds.sort(key=lambda threshold: threshold.severity_rank)
    return build_hourly_chart(first_hour, summary.issue_hour, context.settings.timezone, series, thresholds, band)


def _align_values(values: np.ndarray, start_index: int, length: int) -> np.ndarray:
    """Return an array of `length` with `values` from `start_index` on, which may be negative, and NaN elsewhere."""
    indices = np.arange(length) - start_index
    is_covered = (indices >= 0) & (indices < len(values))
    return np.where(is_covered, values.take(indices, mode="clip"), np.nan)


def _find_series(issue: ForecastSummary, station_id: str, pollutant: str) -> tuple[int, int] | None:
    region = issue.region
    if station_id not in region.station_ids or pollutant not in region.pollutants:
        return None
    return region.station_ids.index(station_id), region.pollutants.index(pollutant)


def _select_days(issue: ForecastSummary, values: np.ndarray, days: tuple[date, ...]) -> list[float | None]:
    """Return, for each of `days`, the element of `values`, which has one for each day of `issue`."""
    issue_days = [to_date(hour, issue.region.day_offset) for hour in issue.day_start_hours]
    values_by_day = {day: value for day, value in zip(issue_days, values.tolist(), strict=True) if not np.isnan(value)}
    return [values_by_day.get(day) for day in days]


def _list_issue_values(
    issue: ForecastSummary, station_id: str, pollutant: str, period: AveragingPeriod, days: tuple[date, ...]
) -> list[float | None]:
    series_index = _find_series(issue, station_id, pollutant)
    if series_index is None or issue.legal_statistics.periods[series_index[1]] != period:
        return [None] * len(days)
    return _select_days(issue, issue.legal_statistics.mean[:, *series_index], days)


def _compare_members(
    context: RequestContext, issue: ForecastSummary | None, station_id: str, pollutant: str, period: AveragingPeriod
) -> tuple[HourlyChart | None, list[Comparison]]:
    """Return the chart of each member's mean in `issue`, and its statistic for each day that it mostly covers."""
    if issue is None or (series_index := _find_series(issue, station_id, pollutant)) is None:
        return None, []
    means = {name: member.mean[:, *series_index] for name, member in issue.members.items()}
    series = [
        Series(name, f"member-{index % MEMBER_STYLE_COUNT}", mean)
        for index, (name, mean) in enumerate(means.items())
        if not np.isnan(mean).all()
    ]
    series.append(Series("blend", "forecast", issue.hourly.mean[:, *series_index]))
    comparisons = []
    for line in series:
        start_index = issue.issue_hour - int(issue.day_start_hours[0])
        hourly = _align_values(line.values, start_index, 24 * len(issue.day_start_hours))
        peaks = compute_daily_peaks(period, hourly[:, None])[:, 0]
        peaks[0] = np.nan  # a member's day of issue lacks the measured hours
        comparisons.append(Comparison(line.name, _select_days(issue, peaks, context.guidance.days)))
    chart = build_hourly_chart(issue.issue_hour, issue.issue_hour, context.settings.timezone, series, ())
    return chart, comparisons
