"""The fuzzy-analogue analysis: a hindcast of past bulletins from the days whose weather matched their forecast."""

import numpy as np
import pandas as pd

from ...models.analogues.library import compute_nanmean
from ...models.analogues.review import AnalogueEvaluation, BulletinEvaluation, evaluate_analogues
from ...models.analogues.search import BLOCK_HOURS, CALIBRATION_HOURS
from ..options import format_option
from ..reports.page import ReportPage
from . import analogues_figures as figures
from .analogues_weather import add_weather_sections
from .inputs import DataSelection

MIN_SCORED_HOURS = 24
SIMILAR_DAY_MEAN_HOURS = 48
"""The hours after an issue time over which the table of similar days averages the readings."""


def add_sections(page: ReportPage, selection: DataSelection) -> None:
    """Add the analysis of "Fuzzy weather forecast in forecasting pollution concentrations" for the first station."""
    station_index = selection.get_station_index(selection.station_ids[0])
    page.figure_footnote = selection.format_footnote(selection.region.stations[station_index].label)
    hindcast = evaluate_analogues(selection.history, station_index, selection.pollutant)
    example_day = max(hindcast.days, key=_compute_severity)
    _add_search_section(page, selection, hindcast)
    add_weather_sections(page, selection, hindcast, example_day)
    _add_aggregation_section(page, selection, hindcast, example_day)
    _add_similar_days_table(page, selection, hindcast, example_day)


def _compute_severity(day: BulletinEvaluation) -> float:
    """Return the median reading times the number of scored hours, which ranks episodes above spikes and gaps."""
    measured = day.pollution["Measured"]
    scored_values = measured[np.isfinite(measured + day.pollution["Weighted mean"])]
    if not len(scored_values):
        return 0.0
    return float(np.median(scored_values)) * len(scored_values)


def _add_search_section(page: ReportPage, selection: DataSelection, hindcast: AnalogueEvaluation) -> None:
    first_date = selection.get_date(hindcast.days[0].issue_hour)
    last_date = selection.get_date(hindcast.days[-1].issue_hour)
    page.add_heading("The search")
    page.add_paragraph(
        f"{len(hindcast.days)} daily forecasts for {selection.station_ids[0]} ({format_option('stations')} chooses "
        f"another), from {first_date} to {last_date}, were made again at {selection.region.bulletin_hour:02}:00 "
        f"standard time, each from earlier days only. For every {BLOCK_HOURS} hours ahead the method finds past "
        "weather forecasts like the current one, turns what followed them into a fuzzy weather forecast, finds the "
        f"past days whose measured weather fits that, and combines their {selection.pollutant_label}."
    )
    if hindcast.uses_measured_weather:
        page.add_finding(
            "There are too few weather forecasts (NWP) for these days, so measured weather stands in for them. "
            "The errors below are smaller than a real forecast's would be."
        )
    mean_run_count, mean_day_count = np.mean([day.mean_analogue_counts for day in hindcast.days], axis=0)
    page.add_table(
        "settings",
        "The settings, chosen on the days before the first forecast. Both limits lie between 0 and 1.",
        {
            "Setting": ["k", "epsilon", "eta", "Runs kept", "Days kept"],
            "Meaning": [
                "Exponent of the distance",
                "Greatest distance of a similar run",
                "Greatest mismatch of a similar day",
                "Mean number of similar runs",
                "Mean number of similar days",
            ],
            "Value": [*hindcast.hyperparameters, mean_run_count, mean_day_count],
        },
    )


def _add_aggregation_section(
    page: ReportPage, selection: DataSelection, hindcast: AnalogueEvaluation, example_day: BulletinEvaluation
) -> None:
    methods = [name for name in example_day.pollution if name != "Measured"]
    forecasts = np.array([_stack_pollution(hindcast, method) for method in methods])
    errors = forecasts - _stack_pollution(hindcast, "Measured")  # [method, day, lead]
    is_scored = np.isfinite(errors).all(axis=0)
    selection.require_min_count(int(is_scored.sum()), MIN_SCORED_HOURS, "forecast hours with a reading")
    errors[:, ~is_scored] = np.nan
    scored_errors = errors[:, is_scored]
    rmse = dict(zip(methods, np.sqrt(np.mean(scored_errors**2, axis=1)), strict=True))
    rmse_by_lead = {
        method: np.sqrt(compute_nanmean(method_errors**2, 0))
        for method, method_errors in zip(methods, errors, strict=True)
    }
    best_method = min(rmse, key=rmse.__getitem__)
    other_scores = [f"{method.lower()} {value:.1f}" for method, value in rmse.items() if method != best_method]

    page.add_heading(f"From similar days to {selection.pollutant_label}")
    page.add_paragraph(
        "The weighted mean, the maximum and alpha-beta are the paper's aggregations of the similar days' readings. "
        f"Alpha-beta mixes the other two so as to fit the {CALIBRATION_HOURS} hours before the issue time. Corrected "
        "analogues are what the service uses: their mean, adjusted for how they differ from today. Persistence "
        "repeats the last 24 hours."
    )
    page.add_finding(
        f"The lowest RMSE for {selection.pollutant_label} is {rmse[best_method]:.1f} {selection.unit}, from "
        f"{best_method.lower()}. The others: {', '.join(other_scores)}."
    )
    figures.plot_aggregations(page, selection, example_day, rmse_by_lead)
    page.add_table(
        "aggregation",
        f"Errors in {selection.unit}, on the {is_scored.sum():,} hours that every method forecast.",
        {
            "Method": methods,
            "RMSE": list(rmse.values()),
            "Mean absolute error": np.abs(scored_errors).mean(axis=1),
            "Bias": scored_errors.mean(axis=1),
        },
    )


def _stack_pollution(hindcast: AnalogueEvaluation, name: str) -> np.ndarray:
    """Return the `[day, lead]` concentrations of the series `name`, from each issue time on."""
    return np.array([day.pollution[name][CALIBRATION_HOURS:] for day in hindcast.days])


def _add_similar_days_table(
    page: ReportPage, selection: DataSelection, hindcast: AnalogueEvaluation, example_day: BulletinEvaluation
) -> None:
    series = selection.values[:, 0]

    def compute_following_mean(issue_hour: int) -> float:
        return float(compute_nanmean(series[issue_hour - selection.start_hour :][:SIMILAR_DAY_MEAN_HOURS], 0))

    mean_label = f"Mean {selection.pollutant_label} over {SIMILAR_DAY_MEAN_HOURS} h ({selection.unit})"
    other_days = [day for day in hindcast.days if day is not example_day]
    rows = [
        {
            "Forecast": pd.Timestamp(selection.get_date(day.issue_hour)),
            mean_label: compute_following_mean(day.issue_hour),
            "Similar day": pd.Timestamp(selection.get_date(similar_hour)),
            "Its mean": compute_following_mean(similar_hour),
        }
        for day in [example_day, *other_days]
        for similar_hour in day.similar_day_hours
    ]
    example_date = selection.get_date(example_day.issue_hour)
    caption = f"The most similar days of each forecast, best first, starting with {example_date}."
    page.add_table("similar_days", caption, rows, max_displayed_rows=len(example_day.similar_day_hours))
