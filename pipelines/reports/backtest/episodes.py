"""The part of the backtest's report about whole days: exceedances, alerts and the FAIRMODE indicators."""

import numpy as np
import pandas as pd
from matplotlib.patches import Circle

from ....models.core.variables import describe_variable
from ....models.verification import daily
from ...backtest.scores import BacktestScores
from ...options import format_option
from ..page import ReportPage
from .tables import format_table_for_display

MAX_DISPLAYED_ALERT_ROWS = 120


def add_warnings_section(page: ReportPage, scores: BacktestScores) -> None:
    if "warnings" not in scores.tables:
        return
    page.add_heading("Warnings at your trigger")
    table = scores.tables["warnings"]
    display_table = format_table_for_display(table.drop(columns=["rule", "pollutant"]))
    caption = (
        f"Zone-days at a trigger of {scores.trigger_probability:.0%}. Persistence repeats the last day that had ended "
        "24 hours ahead."
    )
    page.add_table("warnings", caption, table, display_table=display_table)


def add_exceedances_section(page: ReportPage, scores: BacktestScores) -> None:
    page.add_heading("High days")
    if "exceedances" not in scores.tables:
        page.add_paragraph(f"No day forecast has the {daily.MIN_VALID_HOURS} measured hours that a daily value needs.")
        return
    coverage = " and ".join(
        f"{share:.0%} of days for {describe_variable(name).label}'s {daily.get_daily_statistic_label(name)}"
        for name, share in scores.daily_coverage.items()
    )
    page.add_paragraph(
        "The chance that a station passes a threshold tomorrow: FAIRMODE's default one, and the level that one day in "
        f"ten passed here. A chance of {scores.trigger_probability:.0%}, your trigger, counts as a warning. "
        "Persistence repeats the last complete day; climatology is the station's share of such days in this very "
        "period. A lower Brier score is better. CSI, the critical success index, is hits over hits, misses and false "
        "alarms; a dash means undefined. "
        f"The 80% range of the day's value held it on {coverage}."
    )
    table = scores.tables["exceedances"]
    display_table = format_table_for_display(
        table.drop(columns=["correct_negatives", "frequency_bias", "gss", "accuracy"])
    )
    page.add_table("exceedances", "Station-days above a threshold in µg/m³.", table, display_table=display_table)
    _plot_reliability(page, scores.tables["reliability"], table)
    page.add_table("reliability", "The points of that figure.", scores.tables["reliability"], max_displayed_rows=0)


def _plot_reliability(page: ReportPage, reliability: pd.DataFrame, exceedances: pd.DataFrame) -> None:
    event_counts = exceedances.groupby(["pollutant", "threshold"])["events"].first().to_dict()
    by_pollutant = reliability.groupby("pollutant", sort=False)
    caption = "Reliability: an honest chance lies on the diagonal. A larger point stands for more station-days."
    with page.add_figure("reliability", caption, 1, len(by_pollutant), row_height_inches=4) as (_, panels):
        for axes, (pollutant, curves) in zip(panels, by_pollutant, strict=True):
            for threshold, curve in curves.groupby("threshold", sort=False):
                forecast_percent = 100 * curve["chance"]
                observed_percent = 100 * curve["frequency"]
                label = f"Above {threshold:g} µg/m³ (events: {event_counts[pollutant, threshold]})"
                (line,) = axes.plot(forecast_percent, observed_percent, label=label)
                marker_sizes = 4 + 12 * np.log(curve["cases"])
                axes.scatter(forecast_percent, observed_percent, marker_sizes, color=line.get_color())
            axes.plot([0, 100], [0, 100], "--", color="0.6", zorder=0)
            title = f"{describe_variable(str(pollutant)).label}, {daily.get_daily_statistic_label(str(pollutant))}"
            axes.set(title=title, xlabel="Chance given (%)", ylabel="Happened (%)")
            axes.legend(loc="upper left")


def add_alerts_section(page: ReportPage, scores: BacktestScores) -> None:
    page.add_heading("Alerts")
    if "alerts" not in scores.tables:
        page.add_paragraph("No rule was broken or forecast to be in this period.")
        return
    page.add_paragraph(
        "What your rules would have given at each trigger probability; nothing was sent. A zone's day counts as warned "
        "of if any issue of the day before reached the trigger, and warning hours run from the first such "
        "issue to the start of a day that was hit, on average. Persistence repeats the day before, once that is over. "
        "Early persistence repeats the last day that had ended 24 hours ahead."
    )
    if not scores.every_hour:
        option = format_option("every_hour")
        page.add_paragraph(f"Two issues a day were replayed, which favours persistence. {option} replays all 24.")
    table = scores.tables["alerts"]
    display_table = table.drop(columns=["rule", "pollutant"])
    if table["region"].nunique() == 1:
        display_table = display_table.drop(columns="region")
    labels = display_table["label"]
    display_table["label"] = labels.mask(labels == labels.shift(), "")
    own_trigger = f"{scores.trigger_probability:g}"
    display_table["trigger"] = display_table["trigger"].replace(own_trigger, f"{own_trigger} (yours)")
    page.add_table(
        "alerts",
        "Zone-days, by rule and trigger probability.",
        table,
        max_displayed_rows=MAX_DISPLAYED_ALERT_ROWS,
        display_table=format_table_for_display(display_table),
    )


def add_fairmode_section(page: ReportPage, scores: BacktestScores) -> None:
    page.add_heading("FAIRMODE")
    if "fairmode" not in scores.tables:
        page.add_paragraph(
            "The indicators need whole days of PM10, PM2.5, NO2 or O3, each with a measured day two days before."
        )
        return
    page.add_paragraph(
        "The forecast indicator MQI_f is tomorrow's RMSE over that of persistence widened by the measurement "
        "uncertainty. A network passes when 90% of its stations are at 1 or less (MQI90). Passing proves little, since "
        "persistence itself always passes; the plain ratio is the same comparison without the widening."
    )
    summary = scores.tables["fairmode"]
    page.add_table("fairmode", "The network's indicators.", summary, display_table=format_table_for_display(summary))
    by_station = scores.tables["fairmode_stations"]
    _plot_target_diagram(page, by_station)
    caption = "By station. mpi1 and mpi2 were not checked against FAIRMODE's guidance or another implementation."
    page.add_table("fairmode_stations", caption, by_station, max_displayed_rows=0)


def _plot_target_diagram(page: ReportPage, by_station: pd.DataFrame) -> None:
    groups = by_station.groupby(["pollutant", "quantity"], sort=False)
    caption = (
        "Target plot, in units of persistence's widened RMSE: a station inside the circle passes. It lies on the right "
        "when its false alarms outnumber its misses."
    )
    with page.add_figure("target", caption, 1, len(groups)) as (_, panels):
        for axes, ((pollutant, quantity), rows) in zip(panels, groups, strict=True):
            sign = np.where(rows["false_alarms"] > rows["misses"], 1, -1)
            axes.add_patch(Circle((0, 0), 1, color="C2", alpha=0.15))
            axes.plot(sign * rows["centred_rmse"], rows["bias"], "o", alpha=0.7)
            axes.axhline(0, color="0.6", linewidth=0.8)
            axes.axvline(0, color="0.6", linewidth=0.8)
            limit = 1.15 * max(1, rows["mqi"].max())
            axes.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect=1, xlabel="Centred RMSE", ylabel="Bias")
            axes.set_title(f"{describe_variable(str(pollutant)).label}, {quantity}")
