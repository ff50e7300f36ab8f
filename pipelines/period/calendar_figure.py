"""The calendar of daily values."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ..reports.page import ReportPage
from .dates import ReportPeriod
from .margins import set_margins
from .series import PlottedSeries
from .station_tables import select_daily_values

MONTHS_PER_ROW = 6
MONTH_WIDTH = 7.6
MONTH_HEIGHT = 8.2
"""In cells, with the month's margin and headings."""
MONTH_PANELS_PER_ROW = 3
MONTH_TITLE_LENGTH = 38
MISSING_COLOUR = "0.85"
_CELL_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def plot_calendars(page: ReportPage, all_series: Sequence[PlottedSeries], period: ReportPeriod) -> None:
    """Give each series a row in a year's report, and a panel in a month's."""
    column_count = 1 if period.is_year else min(len(all_series), MONTH_PANELS_PER_ROW)
    row_count = math.ceil(len(all_series) / column_count)
    caption = "Each day's value. Weeks start on Monday."
    with page.add_figure("calendar", caption, row_count, column_count, row_height_inches=4.1) as (figure, panels):
        title_inches = 0.4 if period.is_year else 0.7
        set_margins(figure, left=0.1, right=0.65, top=0.3 + title_inches, bottom=0, gap=title_inches)
        figure.subplots_adjust(wspace=0.3)
        for panel, series in zip(panels, all_series, strict=False):
            _draw_calendar(panel, series, period)
        for panel in panels[len(all_series) :]:
            panel.remove()
        handles = [
            Patch(facecolor="white", edgecolor="black", linewidth=1.5, label="Above the limit"),
            Patch(facecolor=MISSING_COLOUR, label="Too few readings"),
        ]
        figure.legend(handles=handles, loc="upper right", ncols=2)


def _draw_calendar(panel: Axes, series: PlottedSeries, period: ReportPeriod) -> None:
    group = series.group
    limit = series.limit
    averaging_period = limit.period if limit else "day"
    values = select_daily_values(group, period, averaging_period)[:, 0]
    centres = _draw_month_headings(panel, period)
    corners = centres[:, None] + _CELL_CORNERS
    # One extreme day would otherwise leave all others in one colour.
    high_value = np.quantile(np.nan_to_num(values), 0.99)
    norm = Normalize(0, max(high_value, limit.threshold if limit else 1))
    colour_map = colormaps["YlOrRd"].with_extremes(bad=MISSING_COLOUR)
    cells = PolyCollection(list(corners), array=values, cmap=colour_map, norm=norm, edgecolors="white", linewidths=0.5)
    panel.add_collection(cells)
    label = f"{STATISTIC_LABELS[averaging_period].capitalize()} (µg/m³)"
    panel.figure.colorbar(cells, ax=panel, label=label, extend="max", pad=0.01, shrink=0.85, fraction=0.04)

    title = series.title if period.is_year else series.wrap_title(MONTH_TITLE_LENGTH)
    if limit:
        counts = group.readings.get_exceedances(limit).counts
        exceeded_days = np.flatnonzero(counts[period.first_day_index :, group.indices[0]])
        outlines = PolyCollection(list(corners[exceeded_days]), facecolors="none", edgecolors="black", linewidths=1.5)
        panel.add_collection(outlines)
        start = f" from {limit.valid_from.year}" if limit.valid_from.year > period.year else ""
        separator = ". " if period.is_year else "\n"
        title += f"{separator}Days above the limit{start} ({limit.threshold:g} µg/m³): {len(exceeded_days)}"
    is_dark = values > 0.7 * norm.inverse(1)
    day_numbers = period.days.day.astype(str).to_numpy()
    _draw_texts(panel, day_numbers[is_dark].tolist(), centres[is_dark], "white")
    _draw_texts(panel, day_numbers[~is_dark].tolist(), centres[~is_dark], "0.2")
    panel.set_title(title, fontsize=11 if period.is_year else 9)
    panel.set_aspect("equal")
    panel.set_axis_off()


def _draw_month_headings(panel: Axes, period: ReportPeriod) -> np.ndarray:
    """Lay out the months, and return `[day, x and y]` the centres of the days' cells."""
    days = period.days
    month_rows, month_columns = np.divmod(days.month.to_numpy() - period.first_day.month, MONTHS_PER_ROW)
    origins = np.column_stack([month_columns * MONTH_WIDTH, -month_rows * MONTH_HEIGHT])
    weekdays = days.day_of_week.to_numpy()
    weeks = (days.day.to_numpy() + 5 - weekdays) // 7
    for day, (x, y) in zip(pd.DatetimeIndex(days[days.is_month_start]), origins[days.is_month_start], strict=True):
        panel.text(x + 3, y + 1.4, f"{day:%B %Y}", horizontalalignment="center", fontsize=9)
        _draw_texts(panel, list("MTWTFSS"), np.column_stack([x + np.arange(7), np.full(7, y + 0.9)]), "0.45")
    column_count, row_count = (MONTHS_PER_ROW, 12 // MONTHS_PER_ROW) if period.is_year else (1, 1)
    panel.set(xlim=(-0.7, (column_count - 1) * MONTH_WIDTH + 6.7), ylim=(-(row_count - 1) * MONTH_HEIGHT - 5.7, 2.2))
    return origins + np.column_stack([weekdays, -weeks])


def _draw_texts(panel: Axes, texts: Sequence[str], centres: np.ndarray, colour: str) -> None:
    """Draw `texts` as one path, since a text artist for each day would take seconds."""
    paths = [
        _get_centred_path(text).transformed(Affine2D().translate(*centre))
        for text, centre in zip(texts, centres, strict=True)
    ]
    # `add_patch` would compute the extent of every curve.
    panel.add_artist(PathPatch(Path.make_compound_path(*paths), facecolor=colour, linewidth=0, zorder=3))


@cache
def _get_centred_path(text: str) -> Path:
    path = TextPath((0, 0), text, size=0.48)
    vertices = np.asarray(path.vertices)
    return Path(vertices - (vertices.min(axis=0) + vertices.max(axis=0)) / 2, path.codes)
