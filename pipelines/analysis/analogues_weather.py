"""Verification of the fuzzy weather forecast against measured weather: the paper's Figures 1 to 9, Tables 1 and 2."""

from datetime import date

import numpy as np
import pandas as pd

from ...models.analogues.library import compute_nanmean
from ...models.analogues.review import AnalogueEvaluation, BulletinEvaluation, weather_scores
from ...models.analogues.search import MIN_LIBRARY_DAYS
from ...models.core.variables import describe_variable
from ..reports.page import ReportPage
from . import analogues_figures as figures
from .analogues_figures import VariablesByIndex
from .inputs import DataSelection, append_unit

MAX_IMPROVED_ERROR_RATIO = 0.98
"""A centroid improves on the NWP when its error is below this fraction of the NWP's."""
MIN_RANK_CORRELATION = 0.2
"""Fuzziness counts as related to the error above this Spearman correlation."""
CENTROID_DESCRIPTIONS = {
    "Centroid to measured": "The paper's centroid",
    "Shifted centroid to measured": "The service's centroid, which adds the similar runs' errors to the run,",
}


def add_weather_sections(
    page: ReportPage, selection: DataSelection, hindcast: AnalogueEvaluation, example_day: BulletinEvaluation
) -> None:
    """Add the sections for the weather variables that were verified on at least `MIN_LIBRARY_DAYS` days."""
    variable_names = selection.region.weather_variables
    hourly_scores = weather_scores(hindcast.days, variable_names)  # [day, lead, variable] by score
    daily_scores = {name: compute_nanmean(values, 1) for name, values in hourly_scores.items()}
    day_counts = np.isfinite(daily_scores["Fuzziness"]).sum(axis=0)
    variables = {
        index: describe_variable(name)
        for index, name in enumerate(variable_names)
        if day_counts[index] >= MIN_LIBRARY_DAYS
    }
    page.add_heading("The fuzzy weather forecast")
    if hindcast.uses_measured_weather or not variables:
        page.add_paragraph(
            "It cannot be checked here: that needs an archive of weather forecasts, and measured weather."
        )
        return
    page.add_paragraph(
        "Each hour of each variable is a fuzzy number, fitted to what was measured after the similar runs. Its area is "
        "the fuzziness, its centre of gravity the centroid, and its height at the measured value the membership."
    )
    dates = [selection.get_date(day.issue_hour) for day in hindcast.days]
    example_index = next(index for index, day in enumerate(hindcast.days) if day is example_day)
    example_date = dates[example_index]
    figures.plot_fuzzy_forecast(page, variables, example_day, example_date)
    for name in ("Fuzziness", "Membership"):
        scores = hourly_scores[name]
        figures.plot_score_by_lead(
            page, name, variables, scores[example_index], compute_nanmean(scores, 0), example_date
        )
    _add_error_section(page, variables, daily_scores, dates)
    _add_fuzziness_section(page, variables, hourly_scores["Fuzziness"], daily_scores, hindcast)


def _add_error_section(
    page: ReportPage, variables: VariablesByIndex, daily_scores: dict[str, np.ndarray], dates: list[date]
) -> None:
    """Compare the centroids' errors with the NWP's. Each of `daily_scores` is `[day, variable]`."""
    mean_scores = {name: compute_nanmean(values, 0) for name, values in daily_scores.items()}
    page.add_heading("Does it improve on the NWP?")
    for name, description in CENTROID_DESCRIPTIONS.items():
        is_improved = mean_scores[name] < MAX_IMPROVED_ERROR_RATIO * mean_scores["NWP to measured"]
        improved_labels = [variable.label for index, variable in variables.items() if is_improved[index]]
        page.add_finding(
            f"{description} improves on the NWP by over {1 - MAX_IMPROVED_ERROR_RATIO:.0%} for "
            f"{_format_variable_subset(improved_labels, len(variables))}."
        )
    page.add_paragraph(
        "A centroid can only remove the errors that a weather model repeats. The paper's also pulls an unusual "
        "forecast towards the more ordinary runs that resemble it; the shifted one does not."
    )
    labels = {index: append_unit(variable.label, variable.unit) for index, variable in variables.items()}
    mean_rows = [
        {"Variable": label} | {name: values[index] for name, values in mean_scores.items()}
        for index, label in labels.items()
    ]
    page.add_table("errors", "Mean absolute differences, fuzziness and membership over all forecasts.", mean_rows)
    daily_rows = [
        {"Date": pd.Timestamp(issue_date), "Variable": label}
        | {name: values[day_index, index] for name, values in daily_scores.items()}
        for day_index, issue_date in enumerate(dates)
        for index, label in labels.items()
    ]
    page.add_table("errors_by_day", "The same for each forecast.", daily_rows, max_displayed_rows=0)


def _add_fuzziness_section(
    page: ReportPage,
    variables: VariablesByIndex,
    hourly_fuzziness: np.ndarray,
    daily_scores: dict[str, np.ndarray],
    hindcast: AnalogueEvaluation,
) -> None:
    """Relate fuzziness to the errors. `hourly_fuzziness` is `[day, lead, variable]`."""
    mean_fuzziness = compute_nanmean(daily_scores["Fuzziness"], 0)
    rank_correlations = {}
    fuzziness_by_lead = {}
    errors_by_quintile = {}
    for index, variable in variables.items():
        scores = pd.DataFrame({name: values[:, index] for name, values in daily_scores.items()})
        rank_correlations[variable.label] = scores.corr("spearman")["Fuzziness"]
        fuzziness_by_lead[variable.label] = compute_nanmean(hourly_fuzziness[..., index], 0) / mean_fuzziness[index]
        errors_by_quintile[variable.label] = _compute_errors_by_quintile(scores)
    related_labels = [
        label
        for label, correlations in rank_correlations.items()
        if correlations["Centroid to measured"] > MIN_RANK_CORRELATION
    ]
    relative_fuzziness = (daily_scores["Fuzziness"] / mean_fuzziness)[:, list(variables)]
    pollution_correlation = _correlate_with_pollution_error(compute_nanmean(relative_fuzziness, 1), hindcast)

    page.add_heading("Does low fuzziness go with small error?")
    finding = (
        "Low fuzziness goes with a small error of the centroid (rank correlation over days above "
        f"{MIN_RANK_CORRELATION}) for {_format_variable_subset(related_labels, len(variables))}."
    )
    if np.isfinite(pollution_correlation):
        finding += f" Its rank correlation with the error of the pollution forecast is {pollution_correlation:.2f}."
    page.add_finding(finding)
    figures.plot_fuzziness_and_error(page, fuzziness_by_lead, errors_by_quintile)
    table = pd.DataFrame(rank_correlations).T[["Centroid to measured", "NWP to measured", "Membership"]]
    caption = "Rank correlation, over the days, of fuzziness with each measure."
    page.add_table("fuzziness", caption, table.rename_axis("Variable").reset_index())


def _compute_errors_by_quintile(daily_scores: pd.DataFrame) -> list[float]:
    """Return the centroid's mean error in each quintile of fuzziness, relative to its mean over all days."""
    errors = daily_scores.dropna().sort_values("Fuzziness")["Centroid to measured"].to_numpy()
    mean_error = max(errors.mean(), 1e-12)
    return [quintile.mean() / mean_error for quintile in np.array_split(errors, 5)]


def _correlate_with_pollution_error(daily_values: np.ndarray, hindcast: AnalogueEvaluation) -> float:
    """Return the Spearman correlation of `daily_values[day]` with the corrected analogues' mean absolute error."""
    errors = np.array([day.pollution["Corrected analogues"] - day.pollution["Measured"] for day in hindcast.days])
    table = pd.DataFrame({"value": daily_values, "error": compute_nanmean(np.abs(errors), 1)})
    return table.corr("spearman").to_numpy()[0, 1]


def _format_variable_subset(labels: list[str], variable_count: int) -> str:
    text = f"{len(labels)} of {variable_count} weather variables"
    return f"{text}: {', '.join(labels).lower()}" if labels else text
