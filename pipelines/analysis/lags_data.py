"""The lag analysis's input series, and its section that describes them: statistics, cycles and the wind rose."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ...models.core.calendar import get_day_type
from ...models.core.variables import POLLUTANTS
from ..reports.page import ReportPage
from . import lags_figures as figures
from .inputs import DataSelection, format_variable_label
from .lags_figures import COMPASS_POINTS

SEASON_LABELS = ("Mar–May", "Jun–Aug", "Sep–Nov", "Dec–Feb")
"""Seasons are named by month, so that the names hold in both hemispheres."""
DAY_TYPE_LABELS = ("Working days", "Saturdays", "Sundays and holidays")
"""Indexed by the result of `get_day_type`."""
AGGREGATION_BY_STATISTIC = {"Mean": "mean", "Minimum": "min", "Maximum": "max", "Hours": "count"}
CALM_WIND_SPEED_MPS = 0.5
WIND_SPEED_BIN_EDGES_MPS = (2, 4, 6)


def get_custom_predictors(selection: DataSelection) -> dict[str, np.ndarray]:
    """Return the `[hour]` series that are not pollutants, such as traffic counts.

    Each is the first selected station's, or else that of the station with the most readings of it.
    """
    selected_index = selection.get_station_index(selection.station_ids[0])
    predictors = {}
    for variable_index, name in enumerate(selection.region.measured_variables):
        if name in POLLUTANTS or name == selection.pollutant:
            continue
        values = selection.history.readings[..., variable_index]
        hour_counts = np.isfinite(values).sum(axis=0)
        if hour_counts.any():
            station_index = selected_index if hour_counts[selected_index] else hour_counts.argmax()
            predictors[name] = values[:, station_index]
    return predictors


def build_season_masks(selection: DataSelection) -> dict[str, np.ndarray]:
    """Return an `[hour]` mask for each of `SEASON_LABELS`."""
    season_indices = (_get_months(selection) - 3) % 12 // 3
    return {label: season_indices == index for index, label in enumerate(SEASON_LABELS)}


def report(data: DataSelection, page: ReportPage, predictors: dict[str, np.ndarray]) -> None:
    """Add the paper's Table 1 and Figures 1 and A1 to A3 to `page`, for the first station and `[hour]` predictors."""
    series = {data.pollutant: data.values[:, 0]} | predictors
    page.add_heading("The data")
    _add_descriptive_table(page, data, series)
    plotted_names = [data.pollutant, *(name for name in get_custom_predictors(data) if name in predictors)]
    cycles = {name: _compute_cycles(data, series[name]) for name in plotted_names}
    figures.plot_cycles(page, data.timezone_label, cycles)
    _add_wind_rose(page, data)


def _add_descriptive_table(page: ReportPage, selection: DataSelection, series: dict[str, np.ndarray]) -> None:
    period_masks = {"All": np.ones(len(selection.times), bool)} | build_season_masks(selection)
    rows = [
        {"Variable": format_variable_label(name), "Statistic": statistic}
        | {period: float(pd.Series(values[mask]).agg(aggregation)) for period, mask in period_masks.items()}
        for name, values in series.items()
        for statistic, aggregation in AGGREGATION_BY_STATISTIC.items()
    ]
    page.add_table("descriptive", "Each series over all hours and by season.", rows)


def _compute_cycles(selection: DataSelection, values: np.ndarray) -> figures.Cycles:
    local_hours = selection.local_hours
    day_types = get_day_type(local_hours, selection.region.country)
    daily_means = {}
    for day_type, label in enumerate(DAY_TYPE_LABELS):
        mask = day_types == day_type
        daily_means[label] = pd.Series(values[mask]).groupby(local_hours[mask] % 24).mean()
    months = _get_months(selection)
    is_valid = ~np.isnan(values)
    return figures.Cycles(daily_means, [values[is_valid & (months == month)] for month in range(1, 13)])


def _add_wind_rose(page: ReportPage, selection: DataSelection) -> None:
    weather = selection.get_station_weather(selection.station_ids[0])
    missing_series = np.full(len(selection.times), np.nan)
    speed = weather.get("wind_speed", missing_series)
    direction = weather.get("wind_direction", missing_series)
    has_wind = (speed >= CALM_WIND_SPEED_MPS) & np.isfinite(direction)
    if not has_wind.any():
        page.add_paragraph("There is no wind rose, which needs both wind speed and wind direction.")
        return

    # Directions are rounded to 10° or 22.5°. Alternating offsets divide those on a boundary evenly between its sectors.
    dithered_direction = direction[has_wind] + np.resize([-2.5, 2.5], has_wind.sum())
    sector_count = len(COMPASS_POINTS)
    sector_degrees = 360 / sector_count
    sectors = ((dithered_direction + sector_degrees / 2) // sector_degrees).astype(int) % sector_count
    speed_bins = np.digitize(speed[has_wind], WIND_SPEED_BIN_EDGES_MPS)
    speed_labels = [
        f"{low:g} to {high:g} m/s" for low, high in pairwise((CALM_WIND_SPEED_MPS, *WIND_SPEED_BIN_EDGES_MPS))
    ]
    speed_labels.append(f"Over {WIND_SPEED_BIN_EDGES_MPS[-1]} m/s")
    percent_by_speed = {
        label: 100 * np.bincount(sectors[speed_bins == index], minlength=sector_count) / has_wind.sum()
        for index, label in enumerate(speed_labels)
    }
    sector_means = pd.Series(selection.values[has_wind, 0]).groupby(sectors).mean().reindex(range(sector_count))
    calm_share = (speed < CALM_WIND_SPEED_MPS).sum() / np.isfinite(speed).sum()

    mean_label = f"Mean {format_variable_label(selection.pollutant)}"
    figures.plot_wind_rose(page, percent_by_speed, sector_means.to_numpy(), mean_label, calm_share)
    columns = {
        "From": COMPASS_POINTS,
        **{f"{label} (%)": percent for label, percent in percent_by_speed.items()},
        mean_label: sector_means.to_numpy(),
    }
    page.add_table("wind_rose", "The wind rose.", columns, max_displayed_rows=0)


def _get_months(selection: DataSelection) -> np.ndarray:
    """Return the `[hour]` month in civil time, from 1 to 12."""
    return selection.local_hours.astype("datetime64[h]").astype("datetime64[M]").astype(int) % 12 + 1
