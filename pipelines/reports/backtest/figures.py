"""The backtest's figures of the hourly forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from ....models.core.horizon import HORIZON_HOURS
from ....models.core.numerics import divide_or_nan
from ....models.core.variables import describe_variable
from ....models.verification import daily
from ....models.verification.accumulator import TOMORROW_WINDOW, ScoreAccumulator
from ....models.verification.sums import BLEND_NAME
from ..page import ReportPage

MEMBER_LINE_STYLES: dict[str, dict[str, Any]] = {
    BLEND_NAME: {"color": "black", "linewidth": 2.4, "zorder": 3},
    "persistence": {"color": "0.5", "linestyle": "--"},
    "climatology": {"color": "0.5", "linestyle": ":"},
}


def plot_daily_series(page: ReportPage, accumulator: ScoreAccumulator, pollutants: list[str]) -> None:
    dates = (accumulator.first_day + 1 + np.arange(accumulator.day_count)).astype("datetime64[D]")
    caption = "Each day as forecast the day before, averaged over the stations that measured it."
    with page.add_figure("series", caption, len(pollutants), row_height_inches=2.6, sharex=True) as (_, panels):
        for axes, pollutant in zip(panels, pollutants, strict=True):
            daily_forecasts = accumulator.daily_forecasts[pollutant].values()
            pairs = np.dstack([[days.observed, days.forecast] for days in daily_forecasts])
            is_paired = np.isfinite(pairs).all(axis=0)
            observed, forecast = divide_or_nan(pairs.sum(axis=2, where=is_paired), is_paired.sum(axis=1))
            axes.plot(dates, observed, ".-", color="0.3", linewidth=0.8, markersize=3, label="Measured")
            axes.plot(dates, forecast, color="C1", linewidth=1.1, label="Forecast")
            axes.set(
                title=f"{describe_variable(pollutant).label}, {daily.get_daily_statistic_label(pollutant)}",
                ylabel="µg/m³",
            )
        panels[0].legend(ncols=2)


def plot_member_skill(page: ReportPage, table: pd.DataFrame, pollutants: list[str]) -> None:
    caption = "Each member's skill against climatology for tomorrow, with its 95% interval."
    with page.add_figure("members", caption, 1, len(pollutants)) as (_, panels):
        for axes, pollutant in zip(panels, pollutants, strict=True):
            rows = table.loc[table["pollutant"] == pollutant].sort_values("skill_climatology")
            skill, low, high = (100 * rows[f"skill_climatology{suffix}"] for suffix in ("", "_low", "_high"))
            axes.barh(rows["member"], skill, color=["C1" if name == BLEND_NAME else "C5" for name in rows["member"]])
            axes.hlines(rows["member"], low, high, color="0.2")
            axes.axvline(0, color="0.2", linewidth=0.8)
            axes.set(title=describe_variable(pollutant).label, xlabel="CRPS saved (%)")


def plot_crps_by_lead(page: ReportPage, leads: pd.DataFrame, pollutants: list[str]) -> None:
    member_names = leads["member"].unique().tolist()
    unstyled_names = [name for name in member_names if name not in MEMBER_LINE_STYLES]
    lead_hours = np.arange(HORIZON_HOURS) + 1
    caption = "CRPS by hours ahead; lower is better. A member is drawn where it made at least four forecasts in five."
    with page.add_figure("leads", caption, 1, len(pollutants), row_height_inches=4.2) as (figure, panels):
        for axes, pollutant in zip(panels, pollutants, strict=True):
            rows = leads.loc[leads["pollutant"] == pollutant]
            hour_counts, crps = (
                rows.pivot(index="lead", columns="member", values=name).reindex(index=lead_hours, columns=member_names)
                for name in ("hours", "crps")
            )
            for name in member_names:
                has_enough_hours = hour_counts[name] >= 0.8 * hour_counts[BLEND_NAME]
                style: dict[str, Any] = MEMBER_LINE_STYLES.get(name) or {"color": f"C{unstyled_names.index(name)}"}
                axes.plot(lead_hours, np.where(has_enough_hours, crps[name], np.nan), label=name, **style)
            axes.set(title=describe_variable(pollutant).label, xlabel="Lead (hours)", ylabel="CRPS (µg/m³)")
            axes.set_ylim(bottom=0)
            axes.set_xticks(range(0, HORIZON_HOURS + 1, 12))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")


def plot_rank_histograms(page: ReportPage, ranks: pd.DataFrame, pollutants: list[str]) -> None:
    caption = (
        "Where tomorrow's readings fell among the forecast's deciles. Flat is right; high ends mean too narrow a "
        "range, and a slope means bias."
    )
    tomorrow = ranks.loc[ranks["lead"] == TOMORROW_WINDOW]
    with page.add_figure("ranks", caption, 1, len(pollutants), row_height_inches=3) as (_, panels):
        for axes, pollutant in zip(panels, pollutants, strict=True):
            counts = tomorrow.loc[tomorrow["pollutant"] == pollutant, "hours"]
            axes.bar(np.arange(5, 100, 10), 100 * counts / counts.sum(), 9, color="C5")
            axes.axhline(10, color="0.2", linestyle="--", label="Calibrated")
            axes.set(
                title=describe_variable(pollutant).label, xlabel="Percentile of the forecast", ylabel="Readings (%)"
            )
        panels[0].legend(loc="lower center")
