"""The report's sections with figures: the calendar, the cycles, the wind and the trend."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...models.hours import get_civil_hours
from ...models.period import trend, wind
from ...state.store import Store
from ..reports.page import ReportPage
from ..text import format_timezone
from . import figures
from .calendar_figure import plot_calendars
from .dates import ReportPeriod
from .series import PlottedSeries, SeriesTrend, compute_series_trend
from .station_tables import select_hourly_values

MIN_PLOTTED_MONTHS = 3


def add_pattern_sections(
    page: ReportPage, store: Store, all_series: Sequence[PlottedSeries], period: ReportPeriod, timezone: str
) -> None:
    plot_calendars(page, all_series, period)
    hourly = [(series, select_hourly_values(series.group, period, "hour")[:, 0]) for series in all_series]
    hourly = [(series, values) for series, values in hourly if not np.isnan(values).all()]
    if hourly:
        page.add_heading("Daily and weekly cycles")
        local_hours = get_civil_hours(period.start_hour, period.stop_hour, timezone)
        figures.plot_cycles(page, hourly, local_hours, format_timezone(timezone))
        _add_wind_section(page, store, hourly, period)
    _add_trend_section(page, [compute_series_trend(store, series, period) for series in all_series])


def _add_wind_section(
    page: ReportPage, store: Store, hourly: Sequence[tuple[PlottedSeries, np.ndarray]], period: ReportPeriod
) -> None:
    page.add_heading("By wind")
    surfaces = []
    for series, values in hourly:
        weather = series.load_weather(store, period.start_hour, period.stop_hour)
        has_wind = {"wind_speed", "wind_direction"} <= weather.keys()
        if has_wind and (
            surface := wind.compute_wind_surface(values, weather["wind_speed"], weather["wind_direction"])
        ):
            surfaces.append((series, surface))
        else:
            page.add_paragraph(
                f"{series.title} has no polar plot, which needs {wind.MIN_HOUR_COUNT} hours with a reading and the "
                "wind's measured speed and direction."
            )
    if surfaces:
        figures.plot_wind_surfaces(page, surfaces)


def _add_trend_section(page: ReportPage, series_trends: Sequence[SeriesTrend]) -> None:
    page.add_heading("Trend")
    page.add_paragraph(
        f"A figure needs {MIN_PLOTTED_MONTHS} months, a slope {trend.MIN_TREND_MONTHS} months, and the removal of the "
        f"weather's influence {trend.MIN_ADJUSTMENT_DAYS} days with measured weather. The result estimates "
        "each month in normal weather; it also reflects changes of instrument and distant sources."
    )
    series_trends = [item for item in series_trends if item.monthly_means["measured"].count() >= MIN_PLOTTED_MONTHS]
    if not series_trends:
        return
    figures.plot_trends(page, series_trends)
    slope_rows = []
    monthly_tables = []
    for series, monthly_means, trends, weather_share in series_trends:
        keys = series.group.key_rows[0]
        columns = {"month": pd.DatetimeIndex(monthly_means.index).strftime("%Y-%m"), **monthly_means.round(1)}
        monthly_tables.append(pd.DataFrame(keys | columns))
        for name, estimate in trends.items():
            slope, low, high, _ = estimate or [np.nan] * 4
            slope_rows.append(
                keys
                | {"series": name, "months": monthly_means[name].count(), "slope": slope, "low": low, "high": high}
                | {"weather_share": weather_share if name == "adjusted" else np.nan}
            )
    caption = (
        "Slopes in µg/m³ a year, with 95% intervals. weather_share is the share of the day-to-day variance that the "
        "weather explains."
    )
    page.add_table("trend", caption, pd.DataFrame(slope_rows).round(2))
    page.add_table("trend_months", "The monthly means.", pd.concat(monthly_tables), max_displayed_rows=0)
