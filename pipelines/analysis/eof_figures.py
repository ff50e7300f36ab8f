"""The figures of the EOF analysis."""

import math
from itertools import compress

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from ...models.core.region import Station
from ...models.eof.decomposition import Decomposition
from ..geography.boundaries import Boundaries
from ..reports.maps.figure import draw_scene
from ..reports.maps.scene import MapScene, list_station_anchors
from ..reports.page import ReportPage
from ..spatial.grid import choose_frame
from .inputs import DataSelection, find_most_complete_window

MAX_STATION_LABELS = 80
MAX_LABEL_LENGTH = 48
MIN_MAPPED_STATIONS = 3
DETAIL_WINDOW_HOURS = 14 * 24


def plot_spectrum(
    page: ReportPage,
    variance_percent: np.ndarray,
    error_percent: np.ndarray,
    uncentred_percent: np.ndarray,
    retained_count: int,
) -> None:
    """Plot the `[mode]` shares of the variance with their errors, and of the mean square of the uncentred data."""
    mode_numbers = np.arange(1, len(variance_percent) + 1)
    caption = "Each mode's share of the variance with North's errors, and of the mean square if the mean is left in."
    with page.add_figure("spectrum", caption, 1, 3) as (_, panels):
        linear_panel, log_panel, uncentred_panel = panels
        for panel in (linear_panel, log_panel):
            panel.errorbar(mode_numbers, variance_percent, error_percent, fmt="o-", capsize=2)
            panel.axvline(retained_count + 0.5, color="C1", linestyle="--", label="elbow")
            panel.set(title="Mean removed", ylabel="Variance (%)")
        linear_panel.legend()
        log_panel.set(title="The same, on a log scale", yscale="log", ylim=max(variance_percent[-1] / 2, 1e-4))
        uncentred_panel.plot(mode_numbers, uncentred_percent, "o-")
        uncentred_panel.set(title="Mean left in", ylabel="Mean square (%)")
        for panel in panels:
            panel.set_xlabel("Mode")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_patterns(page: ReportPage, stations: list[Station], decomposition: Decomposition, mode_count: int) -> None:
    """Plot the stations' weights in the first `mode_count` modes as bars, sorted by the first mode."""
    order = np.argsort(decomposition.patterns[:, 0])
    labels = [f"{stations[index].label[:MAX_LABEL_LENGTH]} {stations[index].type}".strip() for index in order]
    positions = np.arange(len(labels))
    label_step = math.ceil(len(labels) / MAX_STATION_LABELS)
    height = 1.5 + 0.19 * min(len(labels), MAX_STATION_LABELS)
    caption = "Each station's weight in the leading modes."
    options = {"row_height_inches": height, "sharex": True, "sharey": True}
    with page.add_figure("modes", caption, 1, mode_count, **options) as (_, panels):
        for mode, panel in enumerate(panels):
            weights = decomposition.patterns[order, mode]
            panel.barh(positions, weights, color=np.where(weights < 0, "C0", "C1"))
            panel.axvline(0, color="k", linewidth=0.7)
            panel.set(title=_format_mode_title(decomposition, mode), xlabel="Weight")
        panels[0].set_yticks(positions[::label_step], labels[::label_step])


def plot_pattern_maps(
    page: ReportPage,
    stations: list[Station],
    boundaries: Boundaries | None,
    decomposition: Decomposition,
    mode_count: int,
) -> None:
    """Plot the weights on the forecast's map, if at least `MIN_MAPPED_STATIONS` have a position."""
    points = np.array([(station.latitude, station.longitude) for station in stations], float)
    has_position = np.isfinite(points).all(axis=1)
    if has_position.sum() < MIN_MAPPED_STATIONS:
        return
    frame = choose_frame(list(compress(stations, has_position)), [], boundaries)
    scene = MapScene.create(frame, list_station_anchors(stations), boundaries)
    x, y = scene.to_pixels(points[has_position]).T
    row_count = math.ceil(mode_count / 2)
    height = 0.5 + 4.3 * scene.height / scene.width
    caption = "The same weights by place."
    with page.add_figure("maps", caption, row_count, 2, row_height_inches=height) as (figure, panels):
        for mode, panel in enumerate(panels[:mode_count]):
            draw_scene(panel, scene)
            weights = decomposition.patterns[has_position, mode]
            markers = panel.scatter(x, y, s=60, c=weights, cmap="RdBu_r", norm=CenteredNorm(), edgecolors="k", zorder=2)
            figure.colorbar(markers, ax=panel, label="Weight")
            panel.set_title(_format_mode_title(decomposition, mode))
        for panel in panels[mode_count:]:
            panel.remove()


def plot_components(page: ReportPage, selection: DataSelection, decomposition: Decomposition, mode_count: int) -> None:
    times = selection.times
    caption = "How strong each mode is: every hour, and the weekly mean. The rarest spikes run off the scale."
    with page.add_figure("components", caption, mode_count, 1, row_height_inches=1.8, sharex=True) as (_, panels):
        for mode, panel in enumerate(panels):
            component = decomposition.components[:, mode]
            weekly_mean = pd.Series(component).rolling(168, min_periods=84, center=True).mean()
            y_limit = 1.5 * np.nanquantile(np.abs(component), 0.999) + 1e-9
            panel.plot(times, component, linewidth=0.3, label="Hourly")
            panel.plot(times, weekly_mean, color="C1", linewidth=1, label="Weekly mean")
            title = _format_mode_title(decomposition, mode)
            panel.set(title=title, ylabel=f"PC ({selection.unit})", ylim=(-y_limit, y_limit))
        panels[-1].set_xlabel("Time (UTC)")
        panels[0].legend(loc="upper right", ncols=2)


def plot_noise_trials(
    page: ReportPage, unit: str, eigenvalues: dict[str, np.ndarray], errors: dict[str, np.ndarray]
) -> None:
    """Plot each trial's `[mode]` eigenvalues, and its reconstruction errors from zero modes upwards."""
    caption = "What added noise does to the spectrum and to the reconstruction."
    with page.add_figure("noise", caption, 1, 2) as (_, panels):
        spectrum_panel, error_panel = panels
        for label, trial_errors in errors.items():
            mode_counts = np.arange(len(trial_errors))
            spectrum_panel.semilogy(mode_counts[1:], eigenvalues[label], "o-")
            error_panel.plot(mode_counts, trial_errors, "o-", label=label)
        spectrum_panel.set(xlabel="Mode", ylabel=f"Eigenvalue (({unit})²)")
        error_panel.set(xlabel="Modes kept", ylabel=f"Distance from the data, RMS ({unit})", ylim=0)
        error_panel.legend()
        for panel in panels:
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_reconstructions(
    page: ReportPage,
    selection: DataSelection,
    reconstruction: np.ndarray,
    explained_shares: np.ndarray,
    mode_count_label: str,
) -> None:
    """Plot `reconstruction[hour, station]` at the stations with the highest and lowest `explained_shares`."""
    values = selection.values
    times = selection.times
    y_label = f"{selection.pollutant_label} ({selection.unit})"
    caption = f"The stations rebuilt best and worst from {mode_count_label}, each in a fortnight with few gaps."
    with page.add_figure("reconstruction", caption, 2, 1, row_height_inches=2.5) as (_, panels):
        for panel, index in zip(panels, (explained_shares.argmax(), explained_shares.argmin()), strict=True):
            window = find_most_complete_window(~np.isnan(values[:, index]), min(DETAIL_WINDOW_HOURS, len(values)))
            panel.plot(times[window], values[window, index], label="measured")
            panel.plot(times[window], reconstruction[window, index], label=f"from {mode_count_label}")
            panel.set_title(selection.get_station(selection.station_ids[index]).label)
            panel.set(xlabel="Time (UTC)", ylabel=y_label)
        panels[0].legend()


def _format_mode_title(decomposition: Decomposition, mode: int) -> str:
    return f"Mode {mode + 1}: {decomposition.explained[mode]:.1%}"
