"""The figures of the distribution analysis. Mappings are keyed by station id, unless stated otherwise."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from matplotlib.axes import Axes

from ...models.qgamma.goodness import LEAST_SQUARES_FIT_NAME, LIKELIHOOD_FIT_NAME, Comparison, align_bin_edges
from ...models.qgamma.memory import MAX_LAG_HOURS, QExponential
from ..options import format_option
from ..reports.page import ReportPage
from .inputs import DataSelection, format_variable_label

MAX_PLOTTED_STATIONS = 3
"""How many stations get panels of their own. The tables hold every station."""
RETURN_PERIOD_HOURS = {"week": 168, "month": 730, "year": 8766, "10 years": 87660}
MARKER_BY_STATION_TYPE = {"traffic": "oC1", "background": "sC0", "industrial": "^C3", "rural": "DC2", "unknown": "PC6"}
TIME_OF_DAY_LABELS = {"all": "All hours", "day": "From daytime hours", "night": "From night hours"}
_LINE_STYLE_BY_FIT = {LIKELIHOOD_FIT_NAME: "-", LEAST_SQUARES_FIT_NAME: "--"}

type DecayFits = dict[str, dict[str, QExponential]]
"""Fitted autocorrelations by time of day, then by station id."""


def plot_series(page: ReportPage, selection: DataSelection, series: dict[str, np.ndarray]) -> None:
    caption = (
        f"Hourly {selection.pollutant_label}. Figures of single stations show the first {MAX_PLOTTED_STATIONS}; "
        f"{format_option('stations')} chooses them."
    )
    with page.add_figure("series", caption, len(series), row_height_inches=2, sharex=True) as (_, panels):
        for panel, (station_id, values) in zip(panels, series.items(), strict=True):
            panel.plot(selection.times, values, linewidth=0.4)
            panel.set(title=selection.get_station(station_id).label, ylabel=format_variable_label(selection.pollutant))
        panels[-1].set_xlabel("Time (UTC)")


def plot_densities(page: ReportPage, selection: DataSelection, fits: dict[str, Comparison]) -> None:
    """Plot each station's densities on linear, log-linear and log-log axes."""
    caption = "The observed density with the q-Gamma fitted both ways, and three common alternatives by likelihood."
    x_label = format_variable_label(selection.pollutant)
    with page.add_figure("densities", caption, len(fits), 3, row_height_inches=3.1) as (figure, panels):
        for row, (station_id, fit) in enumerate(fits.items()):
            linear_panel, semilog_panel, loglog_panel = panels[3 * row : 3 * row + 3]
            values = fit.values  # sorted
            linear_edges = align_bin_edges(np.linspace(0, values[-1], 60), values, equal_width=True)
            first_log_edge = max(values[0], np.quantile(values, 0.001))
            log_edges = align_bin_edges(np.geomspace(first_log_edge, 1.05 * values[-1], 45), values)
            _draw_density(linear_panel, fit, fit.bin_edges[:-1], x_label, x_scale="linear", y_scale="linear")
            _draw_density(semilog_panel, fit, linear_edges, x_label, x_scale="linear", y_scale="log")
            _draw_density(loglog_panel, fit, log_edges, x_label, x_scale="log", y_scale="log")
            y_label = f"Density (per {selection.unit or 'unit'})"
            linear_panel.set_title(selection.format_station(station_id))
            linear_panel.set(xlim=(0, np.quantile(values, 0.995)), ylabel=y_label)
            semilog_panel.set_title(f"q = {fit.qgamma.q:.2f}, α = {fit.qgamma.alpha:.2f}, λ = {fit.qgamma.rate:.3g}")
            loglog_panel.set_title(f"The fit is {fit.verdict}")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)


def _draw_density(
    panel: Axes, fit: Comparison, bin_edges: np.ndarray, x_label: str, *, x_scale: str, y_scale: str
) -> None:
    counts, _ = np.histogram(fit.values, bin_edges)
    density = counts / np.diff(bin_edges) / len(fit.values)
    is_occupied = density > 0
    centres = ((bin_edges[:-1] + bin_edges[1:]) / 2)[is_occupied]
    density = density[is_occupied]
    panel.plot(centres, density, "o", color="0.25", markersize=3, label="Observed", zorder=3)
    x = np.geomspace(centres[0] / 1.5, bin_edges[-1], 400)
    for name, distribution in fit.distributions.items():
        panel.plot(x, np.exp(distribution.logpdf(x)), _LINE_STYLE_BY_FIT.get(name, ":"), label=name)
    y_limits = (0, 1.2 * density.max()) if y_scale == "linear" else (density.min() / 4, 3 * density.max())
    panel.set(xscale=x_scale, yscale=y_scale, ylim=y_limits, xlabel=x_label)


def plot_parameters(page: ReportPage, unit: str, fits: dict[str, Comparison], station_types: dict[str, str]) -> None:
    alpha_points = {station_id: (fit.qgamma.alpha, fit.qgamma.q) for station_id, fit in fits.items()}
    rate_points = {station_id: (fit.qgamma.rate, fit.qgamma.q) for station_id, fit in fits.items()}
    max_q = max(1.1, *(fit.qgamma.q for fit in fits.values()))
    caption = "Each station's maximum-likelihood parameters, by site type."
    with page.add_figure("parameters", caption, 1, 2) as (_, (alpha_panel, rate_panel)):
        for panel, points in ((alpha_panel, alpha_points), (rate_panel, rate_points)):
            panel.set_ylim(0.99, max_q + 0.01)
            _draw_points_by_type(panel, points, station_types)
        alpha_panel.set(xlabel="α", ylabel="q")
        rate_panel.set(xlabel=f"λ (per {unit or 'unit'})", ylabel="q")
        alpha_panel.legend(title="Site type")


def plot_return_levels(page: ReportPage, selection: DataSelection, fits: dict[str, Comparison]) -> None:
    period_hours = np.geomspace(24, RETURN_PERIOD_HOURS["10 years"], 30)
    ticks = {"day": 24} | {name: hours for name, hours in RETURN_PERIOD_HOURS.items() if name != "week"}
    y_label = format_variable_label(selection.pollutant)
    caption = "Fitted and observed return levels, with 95% intervals. Only a good fit is drawn beyond the record."
    with page.add_figure("return_levels", caption, 1, len(fits), row_height_inches=4) as (figure, panels):
        for panel, (station_id, fit) in zip(panels, fits.items(), strict=True):
            fitted, observed = fit.return_levels(period_hours)
            is_drawn = ~np.isnan(observed) | (fit.verdict == "good")
            low, high = fit.compute_fitted_intervals(period_hours)[:, is_drawn]
            panel.plot(period_hours[is_drawn], fitted[is_drawn], label="q-Gamma")
            panel.fill_between(period_hours[is_drawn], low, high, alpha=0.2, label="Its 95% interval")
            panel.plot(period_hours, observed, "o", color="0.25", label="Observed")
            low, high = fit.compute_observed_intervals(period_hours)
            panel.vlines(period_hours, low, high, "0.5", label="Its 95% interval")
            title = f"{selection.format_station(station_id)}\nThe fit is {fit.verdict}"
            panel.set(title=title, xscale="log", xlabel="Return period", ylabel=y_label)
            panel.set_xticks(list(ticks.values()), list(ticks))
            panel.minorticks_off()
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)


def plot_autocorrelations(
    page: ReportPage,
    selection: DataSelection,
    raw_correlations: dict[str, np.ndarray],
    correlations: dict[str, dict[str, np.ndarray]],
    decays: DecayFits,
) -> None:
    """Plot one row per station and one column per time of day.

    Args:
        page: The page to add to.
        selection: Names the stations.
        raw_correlations: `[lag]` autocorrelations with the daily cycle, of the stations to plot.
        correlations: `[lag]` autocorrelations without it, by station id and then by time of day.
        decays: The fits to `correlations`.
    """
    lags = np.arange(MAX_LAG_HOURS + 1)
    row_count = len(raw_correlations)
    caption = "The autocorrelation (points) and its q-exponential fit (lines)."
    with page.add_figure("autocorrelation", caption, row_count, 3, row_height_inches=2.6, sharey=True) as (_, panels):
        for panel, (station_id, time_of_day) in zip(panels, product(raw_correlations, TIME_OF_DAY_LABELS), strict=True):
            if time_of_day == "all":
                panel.plot(raw_correlations[station_id], color="0.7", label="With the daily cycle")
            panel.plot(correlations[station_id][time_of_day], "o", color="0.25", markersize=2.5, label="Observed")
            if decay := decays[time_of_day].get(station_id):
                panel.plot(lags, decay(lags), label=f"q = {decay.q:.2f}, λ = {decay.rate:.3f} per hour")
                panel.legend()
            title = f"{selection.format_station(station_id)}\n{TIME_OF_DAY_LABELS[time_of_day]}"
            panel.set(title=title, xlabel="Lag (hours)", ylabel="Correlation")


def plot_decay_parameters(page: ReportPage, decays: DecayFits, station_types: dict[str, str]) -> None:
    caption = "Each station's q-exponential, by site type."
    with page.add_figure("decay", caption, 1, 3, sharex=True, sharey=True) as (_, panels):
        for panel, (time_of_day, title) in zip(panels, TIME_OF_DAY_LABELS.items(), strict=True):
            points = {station_id: (decay.q, decay.rate) for station_id, decay in decays[time_of_day].items()}
            _draw_points_by_type(panel, points, station_types)
            panel.set(title=title, xlabel="q", ylabel="λ (per hour)")
        panels[0].legend(title="Site type")


def _draw_points_by_type(panel: Axes, points: Mapping[str, tuple[float, float]], station_types: dict[str, str]) -> None:
    for station_type, marker in MARKER_BY_STATION_TYPE.items():
        type_points = [point for station_id, point in points.items() if station_types[station_id] == station_type]
        if type_points:
            panel.plot(*zip(*type_points, strict=True), marker, markersize=7, alpha=0.8, label=station_type)
