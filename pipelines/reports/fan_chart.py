"""The geometry of a fan chart, which the morning page draws as SVG. A chart library takes seconds for 69 stations."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from ...models.alerts.rules import Threshold
from ...models.core.horizon import HORIZON_HOURS
from ...models.hours import to_date
from ...models.prediction import Prediction
from ...models.summary import ForecastSummary

HISTORY_HOURS = 48
"""Hours shown before the issue time."""
# In SVG user units; y increases downwards.
PLOT_LEFT = 32
PLOT_TOP = 18
PLOT_BOTTOM = 138
HOUR_WIDTH = 3

MIN_AXIS_MAXIMUM = 5
"""In µg/m³."""
MAX_THRESHOLD_RATIO = 2.2
"""A threshold of this many times the highest plotted value is not drawn, because it would flatten the curves."""
MAX_TICK_INTERVALS = 4
MIN_LABELLED_DAY_HOURS = 9


class Frame(TypedDict):
    """The edges of the plot area. `now` is the x coordinate of the issue time."""

    left: float
    right: float
    top: float
    bottom: float
    now: float


class DaySpan(NamedTuple):
    left: float
    right: float
    label: str


class FanChart(TypedDict):
    """The SVG coordinates of one series' chart.

    Attributes:
        outer: The polygon of the 80% range.
        inner: The polygon of the 40% range.
        mean: The path of the forecast mean.
        measured: The path of the readings.
        earlier: The path of the previous bulletin's mean; empty if there is none.
        thresholds: The y coordinate and the label of each threshold that is drawn.
        levels: The y coordinate and the label of each grid line.
    """

    frame: Frame
    outer: str
    inner: str
    mean: str
    measured: str
    earlier: str
    thresholds: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    days: list[DaySpan]


@dataclass(frozen=True)
class _Axes:
    """Maps leads and concentrations to SVG coordinates. `y_scale` is in SVG units per µg/m³."""

    y_scale: float

    def to_y(self, concentration: float) -> float:
        return round(PLOT_BOTTOM - self.y_scale * max(float(concentration), 0), 1)

    def format_points(self, first_lead: int, values: np.ndarray) -> list[str]:
        """Return "x,y" for each hourly value, and "" for NaN."""
        return [
            "" if isnan(value) else f"{_to_x(lead) + 1},{self.to_y(value):g}"
            for lead, value in enumerate(values.tolist(), first_lead)
        ]

    def format_path(self, first_lead: int, values: np.ndarray) -> str:
        """Return SVG path data that is interrupted at each NaN."""
        commands = []
        previous_point = ""
        for point in self.format_points(first_lead, values):
            if point:
                # The zero-length segment "h0" draws a value between two gaps as a dot.
                commands.append(f" {point}" if previous_point else f"M{point}h0L{point}")
            previous_point = point
        return "".join(commands)

    def format_band(self, lower: np.ndarray, upper: np.ndarray) -> str:
        """Return the points of the polygon between two forecast quantiles."""
        return " ".join(self.format_points(0, upper) + self.format_points(0, lower)[::-1])


def build_fan_chart(
    summary: ForecastSummary,
    previous_bulletin: ForecastSummary | None,
    series_index: tuple[int, int],
    measured: np.ndarray,
    thresholds: Sequence[Threshold],
) -> FanChart:
    """Return the chart of one series.

    Args:
        series_index: The station and pollutant index in `summary`.
        measured: The `HISTORY_HOURS` readings before the issue time, in µg/m³.
    """
    mean = summary.hourly.mean[:, *series_index]
    deciles = summary.hourly.deciles[..., *series_index]
    previous = find_matching_prediction(previous_bulletin, summary, series_index, "hourly")
    previous_mean = previous.mean if previous else ()
    max_value = np.nanmax([*measured, *deciles[-1], *previous_mean, MIN_AXIS_MAXIMUM])
    labels = label_thresholds(
        threshold for threshold in thresholds if threshold.value < MAX_THRESHOLD_RATIO * max_value
    )
    axis_maximum = max([max_value, *labels]) * 1.03
    tick_step = choose_tick_step(axis_maximum)
    axes = _Axes(y_scale=(PLOT_BOTTOM - PLOT_TOP) / (np.ceil(axis_maximum / tick_step) * tick_step))

    previous_path = ""
    if previous_bulletin and previous:
        previous_path = axes.format_path(previous_bulletin.issue_hour - summary.issue_hour, previous.mean)
    return FanChart(
        frame=Frame(left=PLOT_LEFT, right=_to_x(HORIZON_HOURS), top=PLOT_TOP, bottom=PLOT_BOTTOM, now=_to_x(0)),
        outer=axes.format_band(deciles[0], deciles[8]),
        inner=axes.format_band(deciles[2], deciles[6]),
        mean=axes.format_path(0, mean),
        measured=axes.format_path(-HISTORY_HOURS, measured),
        earlier=previous_path,
        thresholds=[(axes.to_y(value), label) for value, label in labels.items()],
        levels=[(axes.to_y(level), f"{level:g}") for level in np.arange(0, axis_maximum + tick_step, tick_step)],
        days=_list_day_spans(summary),
    )


def label_thresholds(thresholds: Iterable[Threshold]) -> dict[float, str]:
    """Return a label for each distinct value, such as `90 information, alert (day)`."""
    groups: dict[float, list[Threshold]] = defaultdict(list)
    for threshold in sorted(thresholds, key=lambda threshold: threshold.severity_rank):
        groups[threshold.value].append(threshold)
    return {
        value: f"{value:g} {', '.join(dict.fromkeys(threshold.kind for threshold in group))} ({group[0].period})"
        for value, group in sorted(groups.items())
    }


def find_matching_prediction(
    other: ForecastSummary | None,
    summary: ForecastSummary,
    series_index: tuple[int, int],
    resolution: Literal["hourly", "daily"],
) -> Prediction | None:
    """Return the prediction in `other` for a series of `summary`, or None. The two may have different stations."""
    station_id = summary.region.stations[series_index[0]].id
    pollutant = summary.region.pollutants[series_index[1]]
    if not other or station_id not in other.region.station_ids or pollutant not in other.region.pollutants:
        return None
    other_index = (other.region.station_ids.index(station_id), other.region.pollutants.index(pollutant))
    prediction = other.hourly if resolution == "hourly" else other.daily
    if np.isnan(prediction.mean[0, *other_index]):
        return None
    return Prediction(prediction.mean[:, *other_index], prediction.deciles[..., *other_index])


def _to_x(lead: float) -> float:
    return PLOT_LEFT + HOUR_WIDTH * (HISTORY_HOURS + lead)


def choose_tick_step(axis_maximum: float) -> float:
    """Return the smallest of 1, 2, 5, 10, 20, ... that reaches `axis_maximum` in `MAX_TICK_INTERVALS` steps."""
    steps = np.outer(10.0 ** np.arange(7), [1, 2, 5]).flat
    return next(step for step in steps if MAX_TICK_INTERVALS * step >= axis_maximum)


def _list_day_spans(summary: ForecastSummary) -> list[DaySpan]:
    """Return the visible part of each legal day. A part that is too narrow for its weekday has no label."""
    first_midnight_lead = int(summary.day_start_hours[0]) - summary.issue_hour - HISTORY_HOURS
    spans = []
    for midnight_lead in range(first_midnight_lead, HORIZON_HOURS, 24):
        start_lead = max(midnight_lead, -HISTORY_HOURS)
        stop_lead = min(midnight_lead + 24, HORIZON_HOURS)
        label = ""
        if stop_lead - start_lead >= MIN_LABELLED_DAY_HOURS:
            label = f"{to_date(summary.issue_hour + start_lead, summary.region.day_offset):%a}"
        spans.append(DaySpan(_to_x(start_lead), _to_x(stop_lead), label))
    return spans
