"""The geometry of the console's hourly charts. Coordinates are percentages of the plot area, from its top left."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from math import ceil, isnan
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ....models.alerts.rules import Threshold
from ....models.hours import to_time
from ....state.timezones import get_hour_shift
from ...reports.fan_chart import MIN_AXIS_MAXIMUM, choose_tick_step
from ...text import format_concentration

HOUR_MARK_INTERVAL = 6
GUIDANCE_NAME = "guidance"
"""The name of the series to which a chart's band belongs."""
PERIOD_NAMES = {"hour": "hourly", "8h": "8-hour mean", "day": "daily mean"}


class Series(NamedTuple):
    """A line. `values` has one concentration in µg/m³ for each hour of the chart, and NaN in gaps."""

    name: str
    style: str
    values: np.ndarray


class Mark(NamedTuple):
    position: float
    label: str
    style: str = ""


class HourlyChart(NamedTuple):
    """A chart, and the same values as text.

    Attributes:
        lines: The name, style and SVG path of each series.
        band: The SVG polygon of the 80% range.
        thresholds: Lines across the chart. Each label is in the legend.
        readouts: For each hour, its time and values.
    """

    lines: list[tuple[str, str, str]]
    band: str
    ticks: list[Mark]
    thresholds: list[Mark]
    hours: list[Mark]
    days: list[Mark]
    issue_position: float
    readouts: list[str]


def build_hourly_chart(
    first_hour: int,
    issue_hour: int,
    timezone: str,
    series: Sequence[Series],
    thresholds: Sequence[Threshold],
    band: tuple[np.ndarray, np.ndarray] | None = None,
) -> HourlyChart:
    """Return the chart of `series`, whose values start at `first_hour`. `band` holds the lower and upper bound."""
    hour_count = len(series[0].values)
    all_values = np.concatenate([*(line.values for line in series), *(band or ())])
    highest = max(np.nanmax(all_values, initial=MIN_AXIS_MAXIMUM), *(item.value for item in thresholds), 0)
    tick_step = choose_tick_step(highest * 0.7)
    axis_maximum = ceil(highest * 1.04 / tick_step) * tick_step

    def to_x(index: float) -> float:
        return round(100 * index / hour_count, 2)

    def to_y(value: float) -> float:
        return round(100 - 100 * max(float(value), 0) / axis_maximum, 1)

    def format_points(values: np.ndarray) -> list[str]:
        return ["" if isnan(value) else f"{to_x(index + 0.5)},{to_y(value)}" for index, value in enumerate(values)]

    def format_path(values: np.ndarray) -> str:
        points = format_points(values)
        pairs = zip(["", *points], points, strict=False)
        return "".join(f" {point}" if previous else f"M{point}h0L{point}" for previous, point in pairs if point)

    shift = timedelta(seconds=get_hour_shift(timezone))
    times = [(to_time(first_hour + index) + shift).astimezone(ZoneInfo(timezone)) for index in range(hour_count)]
    band_points = [*format_points(band[1]), *reversed(format_points(band[0]))] if band else []
    return HourlyChart(
        lines=[(line.name, line.style, format_path(line.values)) for line in series],
        band=" ".join(filter(None, band_points)),
        ticks=[Mark(to_y(value), f"{value:g}") for value in np.arange(0, axis_maximum + 1, tick_step)],
        thresholds=[Mark(to_y(item.value), _describe_threshold(item), item.kind) for item in thresholds],
        hours=[
            Mark(to_x(index), f"{time:%H}", f"hour-{time.hour}")
            for index, time in enumerate(times)
            if time.hour % HOUR_MARK_INTERVAL == 0
        ],
        days=[Mark(to_x(index), f"{time:%a} {time.day}") for index, time in enumerate(times) if time.hour == 12],
        issue_position=to_x(issue_hour - first_hour),
        readouts=[
            _describe_hour(time, {line.name: line.values[index] for line in series}, band and _get_range(band, index))
            for index, time in enumerate(times)
        ],
    )


def _get_range(band: tuple[np.ndarray, np.ndarray], index: int) -> str:
    lower, upper = (float(bound[index]) for bound in band)
    return "" if isnan(lower) else f"80% range {format_concentration(lower)}–{format_concentration(upper)}"


def _describe_threshold(threshold: Threshold) -> str:
    label = f"{threshold.kind} {threshold.value:g}, {PERIOD_NAMES[threshold.period]}"
    if threshold.hours > 1:
        label += f", {threshold.hours} hours"
    return f"{label}, {threshold.days} days" if threshold.days > 1 else label


def _describe_hour(time: datetime, values: Mapping[str, float], range_text: str | None) -> str:
    parts = {name: f"{name} {format_concentration(float(value))}" for name, value in values.items() if not isnan(value)}
    if range_text and GUIDANCE_NAME in parts:
        parts[GUIDANCE_NAME] += f" ({range_text})"
    return f"{time:%a %H:%M}: {', '.join(parts.values()) or 'no value'}"
