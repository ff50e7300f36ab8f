"""The figures of the Kramers-Moyal analysis. Series are `[hour, station]`, with one or two stations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import CenteredNorm, LogNorm
from matplotlib.lines import Line2D

from ...models.kramers_moyal.checks import NEGLIGIBLE_CORRELATION, MarkovTestResult, NoiseTestResult
from ...models.kramers_moyal.directions import Eigensystem
from ...models.kramers_moyal.moments import Coefficients, Grid
from ..reports.page import ReportPage
from .inputs import DataSelection, find_most_complete_window
from .kramers_moyal_components import format_component_unit, list_component_estimates

DETAIL_WINDOW_HOURS = 14 * 24
ANGLE_LABEL = "φ (°)"
NOISE_CORRELATION_LABEL = "Correlation of the noises"
_COLOUR_OPTIONS_BY_MAP: dict[str, dict[str, Any]] = {
    ANGLE_LABEL: {"cmap": "twilight", "vmin": -90, "vmax": 90},
    NOISE_CORRELATION_LABEL: {"cmap": "RdBu_r", "vmin": -1, "vmax": 1},
}


class MomentCurve(NamedTuple):
    """The `[lag]` conditional moments M1 and M2 of the first station, from one state."""

    state_label: str
    lag_hours: Sequence[int]
    first_moment: np.ndarray
    second_moment: np.ndarray


def plot_series(
    page: ReportPage, selection: DataSelection, station_ids: list[str], measured: np.ndarray, detrended: np.ndarray
) -> None:
    times = selection.times
    detail_window = find_most_complete_window(~np.isnan(detrended).any(axis=1), DETAIL_WINDOW_HOURS)
    caption = "Each series before and after detrending: the whole period, and two weeks of it."
    with page.add_figure("series", caption, len(station_ids), 2, row_height_inches=2.9) as (_, panels):
        for index, station_id in enumerate(station_ids):
            overview_panel, detail_panel = panels[2 * index : 2 * index + 2]
            for panel, window, line_width in ((overview_panel, slice(None), 0.3), (detail_panel, detail_window, 1)):
                panel.plot(times[window], measured[window, index], linewidth=line_width, label="measured, y")
                panel.plot(times[window], detrended[window, index], linewidth=line_width, label="detrended, x")
                panel.set(
                    title=selection.get_station(station_id).label,
                    xlabel="Time (UTC)",
                    ylabel=f"{selection.pollutant_label} ({selection.unit})",
                )
        panels[1].legend()


def plot_moments(page: ReportPage, unit: str, station_id: str, curves: dict[str, list[MomentCurve]]) -> None:
    """Plot M1 above M2, with one column for each of the two series in `curves`."""
    caption = f"Conditional moments of {station_id} from low, middling and high states, in {unit}."
    with page.add_figure("moments", caption, 2, 2, row_height_inches=3, sharex=True) as (_, panels):
        for series_name, top_panel, bottom_panel in zip(curves, panels[:2], panels[2:], strict=True):
            for curve in curves[series_name]:
                top_panel.plot(curve.lag_hours, curve.first_moment, "o-", markersize=3)
                bottom_panel.plot(curve.lag_hours, curve.second_moment, "o-", markersize=3, label=curve.state_label)
            top_panel.set(title=series_name.capitalize(), ylabel=f"M1 ({unit})")
            bottom_panel.legend(loc="lower right")
            bottom_panel.set(xlabel="τ (h)", ylabel=f"M2 (({unit})²)", xlim=0, ylim=0)


def plot_markov_tests(page: ReportPage, name: str, unit: str, station_id: str, tests: list[MarkovTestResult]) -> None:
    """Plot the conditional densities of each of the two `tests` as contours, above two cross-sections."""
    caption = (
        f"{station_id}: p(x(t) | x(t − 1 h)), solid, and the same given an earlier hour too, dashed, with two cuts."
    )
    with page.add_figure(name, caption, 2, 2, row_height_inches=3.1) as (figure, panels):
        for test, contour_panel, cut_panel in zip(tests, panels[:2], panels[2:], strict=True):
            centres = test.bin_centres
            levels = np.nanmax(test.one_point_density) * np.array([0.05, 0.2, 0.5])
            contour_panel.contour(centres, centres, test.one_point_density, levels, linestyles="solid", colors="C0")
            contour_panel.contour(centres, centres, test.two_point_density, levels, linestyles="dashed", colors="C1")
            valid_rows = np.flatnonzero(~np.isnan(test.two_point_density[:, 0])).tolist()
            third = len(valid_rows) // 3
            for row, colour in zip(valid_rows[third :: max(third, 1)], ("C2", "C3"), strict=False):
                label = f"x(t − 1 h) = {centres[row]:.3g}"
                contour_panel.axhline(centres[row], color=colour, linestyle=":")
                cut_panel.plot(centres, test.one_point_density[row], color=colour, label=label)
                cut_panel.plot(centres, test.two_point_density[row], "o--", color=colour)
                cut_panel.legend()
            title = f"{station_id}, also given x(t − {test.lag} h) = {test.conditioning_value:.2g}"
            contour_panel.set(title=title, xlabel=f"x(t) ({unit})", ylabel=f"x(t − 1 h) ({unit})")
            cut_panel.set(xlabel=f"x(t) ({unit})", ylabel=f"Density (per {unit})")
        handles = [
            Line2D([], [], color="0.3", label="Given the last hour"),
            Line2D([], [], color="0.3", linestyle="--", label="Given an earlier hour too"),
        ]
        figure.legend(handles=handles, loc="outside upper center", ncols=2)


def plot_noise(page: ReportPage, noise: np.ndarray, tests: list[NoiseTestResult]) -> None:
    bin_edges = np.linspace(-6, 6, 49)
    gaussian_density = np.exp(-(bin_edges**2) / 2) / np.sqrt(2 * np.pi)
    caption = "Autocorrelation of the noise, and its density at unit variance beside a Gaussian."
    with page.add_figure("noise", caption, 1, 3, row_height_inches=3.3) as (_, panels):
        correlation_panel, linear_panel, log_panel = panels
        for number, (series, test) in enumerate(zip(noise.T, tests, strict=True), 1):
            correlation_panel.plot(test.autocorrelation, "o-", markersize=2, label=f"Γ{number}")
            density, _ = np.histogram(series / np.nanstd(series), bin_edges, density=True)
            linear_panel.stairs(density, bin_edges)
            log_panel.stairs(density, bin_edges)
        correlation_panel.axhspan(-NEGLIGIBLE_CORRELATION, NEGLIGIBLE_CORRELATION, color="0.92", label="negligible")
        correlation_panel.set(xlabel="Lag (h)", ylabel="Autocorrelation")
        correlation_panel.legend()
        for panel in (linear_panel, log_panel):
            panel.plot(bin_edges, gaussian_density, "k--", linewidth=1, label="Gaussian")
            panel.set(xlabel="Γ (standard deviations)", ylabel="Density")
        linear_panel.legend()
        log_panel.set(yscale="log", ylim=(1e-4, 1))


def plot_univariate_coefficients(
    page: ReportPage,
    unit: str,
    estimates_by_station: dict[str, dict[str, Coefficients]],
    fits_by_station: dict[str, dict[str, np.ndarray]],
) -> None:
    """Plot each station's estimates by method, and its fitted components on the grid of the first-step estimate."""
    caption = "Both estimators with standard errors, and the quadratic fitted to the first."
    with page.add_figure("one_dimension", caption, len(fits_by_station), 2, row_height_inches=3) as (_, panels):
        for index, (station_id, estimates) in enumerate(estimates_by_station.items()):
            station_panels = panels[2 * index : 2 * index + 2]
            for method, coefficients in estimates.items():
                for panel, component in zip(station_panels, list_component_estimates(coefficients), strict=True):
                    panel.errorbar(coefficients.grid.axes[0], component.values, component.errors, fmt="o", label=method)
            states = estimates["first step"].grid.axes[0]
            for panel, (label, curve) in zip(station_panels, fits_by_station[station_id].items(), strict=True):
                panel.plot(states, curve, color="k", linewidth=1, label="quadratic fit")
                y_label = f"{label.partition('[')[0]} ({format_component_unit(label, unit)})"
                panel.set(title=station_id, xlabel=f"x ({unit})", ylabel=y_label)
        panels[0].legend()


def plot_joint_density(page: ReportPage, unit: str, detrended: np.ndarray, coefficients: Coefficients) -> None:
    grid = coefficients.grid
    cell_area = np.prod((grid.high - grid.low) / grid.bin_count)
    density = coefficients.increment_count / coefficients.increment_count.sum() / cell_area
    positive_density = np.where(density > 0, density, np.nan)
    caption = "Where the pair spends its time."
    with page.add_figure("joint_density", caption, 1, 2, row_height_inches=4.2) as (_, (scatter_panel, density_panel)):
        scatter_panel.plot(*detrended.T, ".", markersize=1.5, alpha=0.3)
        scatter_panel.set(title="Every hour", xlabel=f"x1 ({unit})", ylabel=f"x2 ({unit})")
        _draw_heatmap(density_panel, grid, positive_density, f"Joint density (per ({unit})²)", unit, norm=LogNorm())


def plot_coefficient_surfaces(
    page: ReportPage, unit: str, coefficients: Coefficients, fitted_surfaces: dict[str, np.ndarray]
) -> None:
    """Plot each component's estimates under contours of its `fitted_surfaces[bin, bin]`, and the drift vectors."""
    grid = coefficients.grid
    has_estimate = coefficients.has_estimate
    caption = "The estimates in colour, and contours of the fitted quadratics. D2[12] is the noise that both share."
    with page.add_figure("coefficients", caption, 2, 3, row_height_inches=3.3) as (_, panels):
        vector_panel = panels.pop(2)
        for panel, (label, values, _) in zip(panels, list_component_estimates(coefficients), strict=True):
            title = f"{label} ({format_component_unit(label, unit)})"
            if label.startswith("D1"):
                _draw_heatmap(panel, grid, values, title, unit, cmap="RdBu_r", norm=CenteredNorm())
            else:
                _draw_heatmap(panel, grid, values, title, unit, cmap="YlOrBr")
            contours = panel.contour(*grid.axes, fitted_surfaces[label].T, 4, colors="k", linewidths=0.7)
            panel.clabel(contours, fontsize=8)
        vector_panel.quiver(*grid.centres[has_estimate].T, *coefficients.drift[has_estimate].T, angles="xy", color="C0")
        vector_panel.set(title="Drift vector", xlabel=f"x1 ({unit})", ylabel=f"x2 ({unit})")


def plot_coefficient_cuts(
    page: ReportPage, unit: str, coefficients: Coefficients, fitted_surfaces: dict[str, np.ndarray]
) -> None:
    """Plot each component against x1, in one bin of x2 on either side of its mode."""
    grid = coefficients.grid
    states = grid.axes[0]
    modal_bin = int(coefficients.increment_count.sum(axis=0).argmax())
    cut_bins = [index for index in (modal_bin - 1, modal_bin + 2) if 0 <= index < grid.bin_count]
    caption = "Cuts through the surfaces: estimates with standard errors, and the fits as lines."
    with page.add_figure("coefficient_cuts", caption, 2, 3, row_height_inches=2.9) as (_, panels):
        legend_panel = panels.pop(2)
        for panel, (label, values, errors) in zip(panels, list_component_estimates(coefficients), strict=True):
            for index, cut_bin in enumerate(cut_bins):
                colour = f"C{index}"
                cut_label = f"x2 = {grid.axes[1, cut_bin]:.3g} {unit}"
                panel.errorbar(states, values[:, cut_bin], errors[:, cut_bin], fmt="o", color=colour, label=cut_label)
                panel.plot(states, fitted_surfaces[label][:, cut_bin], color=colour)
            panel.set(xlabel=f"x1 ({unit})", ylabel=f"{label} ({format_component_unit(label, unit)})")
        legend_panel.legend(*panels[0].get_legend_handles_labels(), loc="center")
        legend_panel.set_axis_off()


def plot_eigensystem(
    page: ReportPage,
    name: str,
    caption: str,
    system: Eigensystem,
    maps: dict[str, np.ndarray],
    unit: str,
    axis_symbol: str,
) -> None:
    """Plot the diffusion ellipses, and each of the eight `maps[bin, bin]` under its title."""
    grid = system.coefficients.grid
    with page.add_figure(name, caption, 3, 3, row_height_inches=3.1) as (_, (ellipse_panel, *map_panels)):
        _draw_ellipses(ellipse_panel, system)
        ellipse_panel.set(
            title="Diffusion ellipses", xlabel=f"{axis_symbol}1 ({unit})", ylabel=f"{axis_symbol}2 ({unit})"
        )
        for panel, (title, values) in zip(map_panels, maps.items(), strict=True):
            _draw_heatmap(panel, grid, values, title, unit, axis_symbol, **_COLOUR_OPTIONS_BY_MAP.get(title, {}))


def _draw_heatmap(
    panel: Axes, grid: Grid, values: np.ndarray, title: str, unit: str, axis_symbol: str = "x", **colour_options: Any
) -> None:
    """Draw `values[bin, bin]` over the pair's states. `colour_options` are passed to `pcolormesh`."""
    has_explicit_scale = "norm" in colour_options or "vmax" in colour_options
    if not has_explicit_scale:
        # Otherwise one outlier would set the whole colour scale.
        colour_options["vmax"] = np.nanquantile(values, 0.97)
    mesh = panel.pcolormesh(*grid.axes, values.T, **colour_options)
    panel.figure.colorbar(mesh, ax=panel, pad=0.02, extend="neither" if has_explicit_scale else "max")
    panel.set(title=title, xlabel=f"{axis_symbol}1 ({unit})", ylabel=f"{axis_symbol}2 ({unit})")


def _draw_ellipses(panel: Axes, system: Eigensystem) -> None:
    grid = system.coefficients.grid
    has_estimate = system.coefficients.has_estimate
    axis_lengths = np.sqrt(system.eigenvalues[has_estimate])
    axis_lengths /= np.quantile(axis_lengths[:, 0], 0.9) * grid.bin_count
    ellipses = EllipseCollection(
        axis_lengths[:, 0],
        axis_lengths[:, 1],
        np.degrees(system.angle[has_estimate]),
        # Lengths relative to the panel's width keep shapes and angles independent of the axes' scales.
        units="width",
        offsets=grid.centres[has_estimate],
        offset_transform=panel.transData,
        color="C0",
        alpha=0.7,
    )
    panel.add_collection(ellipses)
    panel.set(xlim=(grid.low[0], grid.high[0]), ylim=(grid.low[1], grid.high[1]))
