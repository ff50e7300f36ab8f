"""The figures of the cycles, the wind and the trend."""

import calendar
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from ...models.core.variables import describe_variable
from ...models.period.wind import WindSurface
from ..reports.page import ReportPage
from .margins import set_margins
from .series import PlottedSeries, SeriesTrend

WIND_PANELS_PER_ROW = 2
WIND_TITLE_LENGTH = 40
TREND_LABELS = {"measured": "Measured", "adjusted": "Without the weather's influence"}
_TREND_COLOURS = {"measured": "C0", "adjusted": "C1"}


def plot_cycles(
    page: ReportPage, hourly: Sequence[tuple[PlottedSeries, np.ndarray]], local_hours: np.ndarray, timezone_label: str
) -> None:
    """Plot the weekly and the daily cycle of each series' `[hour]` values, which are at the civil `local_hours`."""
    # 1 January 1970 was a Thursday.
    hours_of_week = (local_hours + 3 * 24) % 168
    is_weekend = hours_of_week >= 5 * 24
    caption = "The mean at each hour of the week and of the day. The band holds the middle half of the readings."
    options = {"row_height_inches": 2.6, "width_ratios": [5, 2], "sharey": "row"}
    with page.add_figure("cycles", caption, len(hourly), 2, **options) as (figure, panels):
        set_margins(figure, left=0.8, right=0.15, top=0.65, bottom=0.5, gap=0.6)
        figure.subplots_adjust(wspace=0.05)
        for (series, values), week_panel, day_panel in zip(hourly, panels[::2], panels[1::2], strict=True):
            by_hour = pd.Series(values).groupby(hours_of_week)
            means = by_hour.mean().reindex(range(168))
            low, high = (by_hour.quantile(level).reindex(means.index) for level in (0.25, 0.75))
            week_panel.plot(means, color="0.2", label="Mean")
            week_panel.fill_between(means.index, low, high, color="0.85", label="25th to 75th percentile")
            week_panel.set_xticks(range(0, 168, 24), list(calendar.day_abbr), horizontalalignment="left")
            week_panel.grid(axis="x", color="0.9")
            week_panel.set(title=series.title, ylabel=_format_axis_label(series), xlim=(0, 167))
            for label, is_selected in (("Monday to Friday", ~is_weekend), ("Weekend", is_weekend)):
                day_means = pd.Series(values[is_selected]).groupby(hours_of_week[is_selected] % 24).mean()
                day_panel.plot(day_means, label=label)
            day_panel.set(xticks=range(0, 24, 6), xlim=(0, 23), ylim=0)
        panels[-2].set_xlabel(f"Hour of the week ({timezone_label})")
        panels[-1].set_xlabel("Hour of the day")
        handles = [handle for panel in panels[:2] for handle in panel.get_legend_handles_labels()[0]]
        figure.legend(handles=handles, loc="upper center", ncols=4)


def plot_wind_surfaces(page: ReportPage, surfaces: Sequence[tuple[PlottedSeries, WindSurface]]) -> None:
    caption = (
        "The mean by where the wind comes from and its speed, which grows from the centre. A high centre points to "
        "local sources, and a high edge to a source in that direction. The wind is that of the nearest weather site."
    )
    column_count = min(len(surfaces), WIND_PANELS_PER_ROW)
    row_count = math.ceil(len(surfaces) / column_count)
    with page.add_figure("polar", caption, row_count, column_count, row_height_inches=4.4) as (figure, panels):
        set_margins(figure, left=0.1, right=0.4, top=0.55, bottom=0, gap=0.6)
        for panel, (series, surface) in zip(panels, surfaces, strict=False):
            contours = panel.contourf(surface.speeds, surface.speeds, surface.means, 12, cmap="YlOrRd")
            figure.colorbar(contours, ax=panel, label=_format_axis_label(series), shrink=0.85, ticks=MaxNLocator(6))
            _draw_compass(panel, max_speed=surface.speeds[-1])
            panel.set_title(series.wrap_title(WIND_TITLE_LENGTH))
        for panel in panels[len(surfaces) :]:
            panel.remove()


def _draw_compass(panel: Axes, max_speed: float) -> None:
    for speed in MaxNLocator(4, integer=True).tick_values(0, max_speed):
        if 0 < speed <= max_speed:
            panel.add_artist(Circle((0, 0), speed, fill=False, color="0.4", linewidth=0.6, linestyle=":"))
            panel.text(0.71 * speed, -0.71 * speed, f"{speed:g} m/s", fontsize=8)
    for name, (east, north) in {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}.items():
        panel.plot([0, east * max_speed], [0, north * max_speed], color="0.4", linewidth=0.6)
        panel.text(1.08 * east * max_speed, 1.08 * north * max_speed, name, ha="center", va="center")
    limits = (-1.15 * max_speed, 1.15 * max_speed)
    panel.set(xlim=limits, ylim=limits, aspect="equal")
    panel.set_axis_off()


def plot_trends(page: ReportPage, series_trends: Sequence[SeriesTrend]) -> None:
    caption = "Monthly means, and their trends with 95% intervals."
    with page.add_figure("trend", caption, len(series_trends), row_height_inches=2.6, sharex=True) as (figure, panels):
        set_margins(figure, left=0.8, right=0.2, top=0.35, bottom=0.4, gap=0.45)
        for panel, (series, monthly_means, trends, _) in zip(panels, series_trends, strict=True):
            months = monthly_means.index.to_numpy()
            for name, trend in trends.items():
                label = TREND_LABELS[name]
                if trend:
                    label += f": {trend.slope:+.1f} ({trend.low:+.1f} to {trend.high:+.1f}) µg/m³ a year"
                    line = trend.intercept + trend.slope * np.arange(len(months)) / 12
                    panel.plot(months, line, "--", color=_TREND_COLOURS[name], linewidth=1)
                panel.plot(months, monthly_means[name], ".-", color=_TREND_COLOURS[name], label=label)
            # The space above the data is for the legend.
            upper_limit = 1.3 * max(np.nanmax(monthly_means.to_numpy()), 1)
            panel.set(title=series.title, ylabel=_format_axis_label(series), ylim=(0, upper_limit))
            panel.legend(loc="upper left", ncols=2)


def _format_axis_label(series: PlottedSeries) -> str:
    variable = describe_variable(series.group.pollutant)
    return f"{variable.label} ({variable.unit})"
