"""The morning page: one self-contained HTML file on today and tomorrow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from ...models.alerts.assessment import FORECAST_DAYS, split_usable_and_suspect
from ...models.alerts.indices import get_band_name
from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ...models.alerts.rules import AveragingPeriod
from ...models.bulletins.scorecard import compute_daily_peaks
from ...models.core.region import Region
from ...models.core.variables import describe_variable
from ...models.hours import get_day_start_hour, to_date, to_day_start_hour, to_hour
from ...models.summary import ForecastSummary
from ...state import archive, bulletins, feeds, forecasts, progress
from ...state.store import Store
from ..alerts.budget import compute_budget_rows
from ..alerts.open_alerts import list_open_alerts
from ..alerts.rendering import render_alert_text
from ..explanation.overview import MAX_EXPLAINED_REGIONS, explain_region
from ..explanation.similar_days import list_similar_days
from ..forecast_rows import DailyRow, sort_for_display
from ..health.checks import get_stale_timestamp, list_caveats, run_health_checks
from ..html_templates import create_html_environment
from ..local_time import resolve_timezone
from ..outlook import Outlook, find_day_index
from ..settings import Settings
from ..spatial.outlook import SpatialOutlook
from ..text import format_concentration, format_probability, format_zone_names
from ..translation import SOURCE_LANGUAGE, load_translator
from .explanation import render_explanation
from .fan_chart import HISTORY_HOURS, FanChart, build_fan_chart
from .forecast_text import (
    describe_regional_shares,
    describe_row_statistic,
    format_data_age,
    format_local_time,
    format_risk,
)
from .maps.html import MapDocument
from .maps.layers import build_forecast_map
from .redaction import redact_checks, redact_records

MAX_CHARTS_PER_POLLUTANT = 80
"""The stations with the highest risk get the charts."""

_templates = create_html_environment(Path(__file__).parent)
_templates.filters |= {
    "percent": format_probability,
    "age": format_data_age,
    "risk": format_risk,
    "statistic": describe_row_statistic,
    "label": lambda name: describe_variable(name).label,
    "concentration": format_concentration,
}

type _BudgetRow = Mapping[str, Any]


class _TomorrowRow(DailyRow):
    """A daily row with the value that yesterday's bulletin issue forecast, the pollutant's index band, and a chart."""

    previous_value: float | None
    index_band: str
    chart: FanChart | None


class _YesterdayRow(TypedDict):
    """Yesterday's legal statistic in µg/m³, as forecast the day before and as measured.

    `breached_threshold` is the highest threshold over the same period that the measurement exceeds.
    """

    station: str
    pollutant: str
    value: float
    q10: float
    q90: float
    measured: float | None
    breached_threshold: float | None


class _BudgetTable(TypedDict):
    """One pollutant's budget. `rules` has a row for each column heading; `stations` has each station's rows by rule."""

    pollutant: str
    rules: dict[str, _BudgetRow]
    stations: list[tuple[str, dict[str, _BudgetRow]]]


def render_morning_page(store: Store, settings: Settings, now: datetime, *, include_private: bool = False) -> str:
    """Return the page. `include_private` adds rejected alerts, who decided, and the details of every health check."""
    settings = resolve_timezone(store, settings)
    hour = to_hour(now)
    today = to_date(hour, settings.day_offset)
    summaries = forecasts.load_latest_forecasts(store, hour)
    regions = {entry.region.name: entry.region for entry in progress.list_region_progress(store)}
    views = [_RegionView(store, summary, regions[summary.region.name], now) for summary in summaries]
    checks = run_health_checks(store, settings, now)
    open_alerts = list_open_alerts(store, now)
    if not include_private:
        open_alerts = redact_records(open_alerts)
        checks = redact_checks(checks)
    outlook = Outlook(
        summaries,
        now,
        regions_without_forecast=forecasts.find_regions_without_forecast(store, summaries),
        open_alerts=open_alerts,
    )
    zones = {zone for summary in summaries for zone in summary.alert_outlook.zones}
    issue_hours = [summary.issue_hour for summary in summaries]
    rules = settings.alerts.build_policy().rules
    budget_rows = [row for region in regions.values() for row in compute_budget_rows(store, region, rules, hour)]
    spatial = SpatialOutlook.load(store, settings, outlook) if summaries else None
    forecast_map = build_forecast_map(spatial) if spatial else None
    explanations = [explain_region(outlook, summary) for summary in summaries[:MAX_EXPLAINED_REGIONS]]
    return _templates.get_template("morning.html.j2").render(
        network_name=format_zone_names(zones) if zones else "your network",
        issued=format_local_time(min(issue_hours), settings.timezone) if summaries else "",
        stale_from=get_stale_timestamp(min(issue_hours) + 1) if summaries else 0,
        now=now.timestamp(),
        today=today,
        verdicts=[(today + timedelta(day), outlook.get_verdict(day)) for day in range(len(FORECAST_DAYS))],
        caveats=[caveat for summary in summaries for caveat in list_caveats(summary)],
        alerts=[
            (record.to_row(now.timestamp()), next(iter(render_alert_text(record, settings).values())))
            for record in open_alerts
        ],
        suspect_readings=[row for summary in summaries for row in summary.alert_outlook.to_suspect_reading_rows()],
        tomorrow=_build_tomorrow_tables(outlook, views, settings.index),
        yesterday=sorted((row for view in views for row in view.iter_yesterday_rows()), key=_get_review_rank),
        timezone=settings.timezone,
        index_scale=settings.index,
        statistic_labels=STATISTIC_LABELS,
        published=bulletins.find_current_header(store, now.timestamp()),
        similar=[(view.region, view.list_similar_days(), describe_regional_shares(view.summary)) for view in views],
        map_html=forecast_map and MapDocument(forecast_map, load_translator(SOURCE_LANGUAGE), today).render_embedded(),
        map_notes=spatial.list_notes()[1:] if spatial else [],
        explanations=[(item, render_explanation(item)) for item in explanations if item],
        budgets=_build_budget_tables(budget_rows),
        station_names={
            station.id: station.name or station.id for region in regions.values() for station in region.stations
        },
        checks=checks,
        credits=feeds.list_credits(store),
        exercise=settings.alerts.exercise,
    )


@dataclass
class _RegionView:
    """A region's newest issue, with the earlier bulletins and readings that the page compares it to.

    Attributes:
        region: The region as it is now. Unlike `summary.region`, it has the sources needed to read the archive.
    """

    store: Store
    summary: ForecastSummary
    region: Region
    now: datetime

    def build_tomorrow_row(self, row: DailyRow, index_scale: str, *, include_chart: bool) -> _TomorrowRow:
        issued_region = self.summary.region
        series_index = (
            issued_region.station_ids.index(row["station"]),
            issued_region.pollutants.index(row["pollutant"]),
        )
        index_value = cast(int | None, row.get(index_scale))
        chart = None
        if include_chart:
            measured = self._select_series(self._recent_readings, row["station"], row["pollutant"])
            thresholds = [item for item in self.summary.alert_outlook.thresholds if item.pollutant == row["pollutant"]]
            chart = build_fan_chart(self.summary, self._previous_bulletin, series_index, measured, thresholds)
        return _TomorrowRow(
            **row,
            previous_value=self._find_previous_value(row),
            index_band="unknown" if index_value is None else get_band_name(index_scale, index_value),
            chart=chart,
        )

    def iter_yesterday_rows(self) -> Iterator[_YesterdayRow]:
        bulletin = self._load_bulletin(days_ago=2)
        if bulletin is None:
            return
        day = to_date(bulletin.day_start_hours[1], self.region.day_offset)
        statistics = bulletin.legal_statistics
        peaks = {period: self._load_daily_peaks(day, period) for period in set(statistics.periods)}
        for station_index, pollutant_index in bulletin.series_indices:
            station_id = bulletin.region.stations[station_index].id
            if station_id not in self.region.station_ids:
                continue
            pollutant = bulletin.region.pollutants[pollutant_index]
            period = statistics.periods[pollutant_index]
            cell = (1, station_index, pollutant_index)
            measured = self._select_series(peaks[period], station_id, pollutant)[0]
            breached_thresholds = [
                threshold.value
                for threshold in bulletin.alert_outlook.thresholds
                if (threshold.pollutant, threshold.period) == (pollutant, period) and measured >= threshold.value + 0.5
            ]
            yield _YesterdayRow(
                station=station_id,
                pollutant=pollutant,
                value=float(np.nan_to_num(statistics.mean[cell])),
                q10=float(statistics.q10[cell]),
                q90=float(statistics.q90[cell]),
                measured=_to_optional_float(measured),
                breached_threshold=max(breached_thresholds, default=None),
            )

    def list_similar_days(self) -> list[tuple[date, list[float | None]]]:
        """Return each past date that resembles tomorrow, with the highest daily mean of each pollutant on it."""
        day_index = find_day_index(self.summary, 1, self.now)
        similar_days = [] if day_index is None else list_similar_days(self.store, self.summary, day_index)
        return [(day, [means.get(name) for name in self.region.pollutants]) for day, means in similar_days]

    @cached_property
    def _previous_bulletin(self) -> ForecastSummary | None:
        return self._load_bulletin(days_ago=1)

    @cached_property
    def _recent_readings(self) -> np.ndarray:
        return self._load_usable_readings(self.summary.issue_hour - HISTORY_HOURS, self.summary.issue_hour)

    def _find_previous_value(self, row: DailyRow) -> float | None:
        """Return the row's legal statistic as yesterday's bulletin issue forecast it."""
        previous = self._previous_bulletin
        if previous is None or (day_index := find_day_index(previous, 1, self.now)) is None:
            return None
        region = previous.region
        if row["station"] not in region.station_ids or row["pollutant"] not in region.pollutants:
            return None
        pollutant_index = region.pollutants.index(row["pollutant"])
        statistics = previous.legal_statistics
        if statistics.periods[pollutant_index] != row["statistic"]:
            return None
        return _to_optional_float(statistics.mean[day_index, region.station_ids.index(row["station"]), pollutant_index])

    def _load_bulletin(self, days_ago: int) -> ForecastSummary | None:
        """Return that day's bulletin, unless it is missing, a hindcast, or `summary` itself."""
        day_start_hour = get_day_start_hour(to_hour(self.now), self.region.day_offset) - 24 * days_ago
        bulletin = forecasts.load_forecast(self.store, self.region.name, day_start_hour + self.region.bulletin_hour)
        if bulletin is None or bulletin.mode != "live" or bulletin.issue_hour == self.summary.issue_hour:
            return None
        return bulletin

    def _load_usable_readings(self, start_hour: int, stop_hour: int) -> np.ndarray:
        """Return `[hour, station, measured variable]` as known at `now`, with NaN for flagged readings."""
        values, flags = archive.load_measurements(self.store, self.region, start_hour, stop_hour, to_hour(self.now))
        usable_readings, _ = split_usable_and_suspect(values, flags)
        return usable_readings

    def _load_daily_peaks(self, day: date, period: AveragingPeriod) -> np.ndarray:
        """Return `[1, station, measured variable]`. An official daily value overrides the mean of the hours."""
        region = self.region
        start_hour = to_day_start_hour(day, region.day_offset)
        # An 8-hour mean may start on the day before.
        means = compute_daily_peaks(period, self._load_usable_readings(start_hour - 24, start_hour + 24))[1:]
        if period != "day":
            return means
        for (station_id, variable, _), value in archive.load_daily_values(self.store, region, day, day).items():
            if variable in region.measured_variables:
                means[0, region.station_ids.index(station_id), region.measured_variables.index(variable)] = value
        return means

    def _select_series(self, values: np.ndarray, station_id: str, pollutant: str) -> np.ndarray:
        """Return one series of `values[time, station, measured variable]`; all NaN if the region no longer has it."""
        if station_id not in self.region.station_ids or pollutant not in self.region.measured_variables:
            return np.full(len(values), np.nan)
        return values[:, self.region.station_ids.index(station_id), self.region.measured_variables.index(pollutant)]


def _get_review_rank(row: _YesterdayRow) -> tuple[bool, bool, float]:
    """Return a sort key that puts breaches first, then misses of the 80% range, and then the largest errors."""
    measured = row["measured"]
    if measured is None:
        return True, True, 0
    return row["breached_threshold"] is None, row["q10"] <= measured <= row["q90"], -abs(measured - row["value"])


def _to_optional_float(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _build_tomorrow_tables(
    outlook: Outlook, views: Sequence[_RegionView], index_scale: str
) -> dict[str, list[_TomorrowRow]]:
    """Return tomorrow's rows by pollutant, the highest risk first."""
    views_by_station = {station_id: view for view in views for station_id in view.summary.region.station_ids}
    tables: dict[str, list[_TomorrowRow]] = defaultdict(list)
    for row in sort_for_display(outlook.daily_rows(1)):
        table = tables[row["pollutant"]]
        view = views_by_station[row["station"]]
        table.append(view.build_tomorrow_row(row, index_scale, include_chart=len(table) < MAX_CHARTS_PER_POLLUTANT))
    return tables


def _build_budget_tables(rows: Iterable[_BudgetRow]) -> list[_BudgetTable]:
    """Return a table for each pollutant, with a column for each rule and a row for each station, highest use first."""
    rows_by_pollutant: dict[str, list[_BudgetRow]] = defaultdict(list)
    for row in rows:
        rows_by_pollutant[row["pollutant"]].append(row)

    tables = []
    for pollutant, pollutant_rows in rows_by_pollutant.items():
        rules: dict[str, _BudgetRow] = {}
        cells_by_station: dict[str, dict[str, _BudgetRow]] = defaultdict(dict)
        for row in pollutant_rows:
            rules.setdefault(row["rule"], row)
            cells_by_station[row["station"]][row["rule"]] = row
        stations = sorted(cells_by_station.items(), key=lambda item: _get_budget_use(item[1]), reverse=True)
        tables.append(_BudgetTable(pollutant=pollutant, rules=rules, stations=stations))
    return tables


def _get_budget_use(cells_by_rule: dict[str, _BudgetRow]) -> list[float]:
    """Return a station's exceedance count, or else its annual mean, for each rule."""
    return [cell["used"] or cell["mean"] or 0 for cell in cells_by_rule.values()]
