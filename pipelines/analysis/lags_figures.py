"""The figures of the lag analysis."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ...models.lags.search import Front
from ..reports.page import ReportPage
from .inputs import DataSelection, format_variable_label

COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")

type RSquaredTable = dict[tuple[str, str], dict[str, float]]
"""R² by (validation, model), then by period."""


class Cycles(NamedTuple):
    """A series' mean at each hour of the day by day type, and its valid values in each of the 12 months."""

    daily_means: dict[str, pd.Series]
    monthly_values: list[np.ndarray]


def plot_pareto_front(page: ReportPage, front: Front, predictor_count: int) -> None:
    errors, model_sizes, max_exponents = front.objectives.T
    r_squared = 1 - errors
    caption = "The best regressions found for each size and highest exponent."
    with page.add_figure("pareto_front", caption) as (_, [panel]):
        for exponent in np.unique(max_exponents):
            mask = max_exponents == exponent
            panel.plot(model_sizes[mask], r_squared[mask], "o-", label=f"Highest exponent {exponent:.0f}")
        choice = front.choice
        panel.plot(model_sizes[choice], r_squared[choice], "ko", markersize=13, fillstyle="none", label="The choice")
        panel.set(xlabel="Number of predictors", ylabel="Cross-validated R²", xticks=range(predictor_count + 1))
        panel.legend()


def plot_fit(
    page: ReportPage, selection: DataSelection, r_squared: RSquaredTable, measured: np.ndarray, estimated: np.ndarray
) -> None:
    """Plot the five models' R² by period, and the lagged forest's out-of-bag `estimated` against `measured`."""
    periods = list(next(iter(r_squared.values())))
    positions = np.arange(len(periods))
    quantity = f"{selection.pollutant_label} ({selection.unit})"
    caption = "Left: R² by season. Right: out of bag, the lagged forest cannot reach the highest readings."
    with page.add_figure("fit", caption, 1, 2, row_height_inches=4.4, width_ratios=[3, 2]) as (figure, panels):
        bar_panel, scatter_panel = panels
        for index, ((validation, model), by_period) in enumerate(r_squared.items()):
            label = f"{model}, {validation.lower()}"
            bar_panel.bar(positions + (index - 2) / 6, list(by_period.values()), width=1 / 6, label=label)
        bar_panel.set_xticks(positions, periods)
        bar_panel.set(xlabel="Period", ylabel="R²")
        figure.legend(loc="outside upper center", ncols=3)
        scatter_panel.plot(measured, estimated, ".", color="0.3", alpha=0.15, markersize=2.5)
        scatter_panel.axline((0, 0), slope=1, color="k", linewidth=0.8)
        scatter_panel.set(xlabel=f"Measured {quantity}", ylabel=f"Estimated {quantity}")


def plot_importances(
    page: ReportPage, importances: dict[str, dict[str, np.ndarray]], predictor_labels: list[str]
) -> None:
    """Plot the overall `[predictor]` values of `importances[period][model]`, and their change with lags by period."""
    positions = np.arange(len(predictor_labels))
    caption = "Importance is the squared error that a predictor's splits remove, with the largest set to 100."
    with page.add_figure("importance", caption, 1, 2, row_height_inches=4.6, sharey=True) as (_, panels):
        overall_panel, change_panel = panels
        overall_panel.barh(positions - 0.2, importances["All"]["Current"], height=0.4, color="0.7", label="Current")
        overall_panel.barh(positions + 0.2, importances["All"]["Lagged"], height=0.4, color="0.3", label="Lagged")
        overall_panel.set_yticks(positions, predictor_labels)
        overall_panel.set(xlabel="Importance (largest = 100)", ylim=(len(predictor_labels) - 0.5, -0.5))
        for index, (period, by_model) in enumerate(importances.items()):
            offset = (index - (len(importances) - 1) / 2) / 6
            change_panel.barh(positions + offset, by_model["Lagged"] - by_model["Current"], height=1 / 6, label=period)
        change_panel.axvline(0, color="k", linewidth=0.8)
        change_panel.set(xlabel="Change in importance, lagged minus current")
        overall_panel.legend()
        change_panel.legend(loc="upper left", bbox_to_anchor=(1, 1))


def plot_cycles(page: ReportPage, timezone_label: str, cycles: dict[str, Cycles]) -> None:
    """Plot the daily and annual cycle of each variable in `cycles`."""
    caption = "Left: the mean daily cycle. Right: each month's median, quartiles, and 5th and 95th percentiles."
    with page.add_figure("cycles", caption, len(cycles), 2) as (_, panels):
        for name, daily_panel, monthly_panel in zip(cycles, panels[::2], panels[1::2], strict=True):
            for label, means in cycles[name].daily_means.items():
                daily_panel.plot(means, ".-", label=label)
            daily_panel.set(xlabel=f"Hour of the day ({timezone_label})", ylabel=format_variable_label(name))
            daily_panel.set_xticks(range(0, 24, 3))
            daily_panel.legend()
            monthly_panel.boxplot(cycles[name].monthly_values, whis=(5, 95), showfliers=False)
            monthly_panel.set(xlabel="Month", ylabel=format_variable_label(name))


def plot_wind_rose(
    page: ReportPage,
    percent_by_speed: dict[str, np.ndarray],
    sector_means: np.ndarray,
    mean_label: str,
    calm_share: float,
) -> None:
    """Plot the `[sector]` percentage of hours, stacked by speed class, and the `[sector]` mean concentration."""
    angles = np.radians(np.linspace(0, 360, len(COMPASS_POINTS), endpoint=False))
    caption = f"Where the wind comes from, and what it brings. Calms, {calm_share:.0%} of the hours, are left out."
    polar = {"projection": "polar"}
    with page.add_figure("wind_rose", caption, 1, 2, row_height_inches=4.4, subplot_kw=polar) as (figure, panels):
        frequency_panel, mean_panel = panels
        bottom = np.zeros(len(angles))
        for label, percent in percent_by_speed.items():
            frequency_panel.bar(angles, percent, width=0.7, bottom=bottom, label=label)
            bottom = bottom + percent
        mean_panel.bar(angles, np.nan_to_num(sector_means), width=0.7, color="C5")
        for panel, title in ((frequency_panel, "Share of the hours (%)"), (mean_panel, mean_label)):
            panel.set(theta_offset=np.pi / 2, theta_direction=-1, title=title, axisbelow=False)
            panel.set_xticks(angles, COMPASS_POINTS)
            panel.yaxis.set_major_locator(MaxNLocator(4, prune="lower"))
        figure.legend(loc="outside left center")
