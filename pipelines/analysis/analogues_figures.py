"""The figures of the fuzzy-analogue analysis."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MultipleLocator

from ...models.analogues.fuzzy import Fuzzy
from ...models.analogues.review import LEADS, BulletinEvaluation
from ...models.analogues.search import CALIBRATION_HOURS
from ...models.core.variables import Variable
from ..reports.page import ReportPage
from .inputs import DataSelection, append_unit

LEAD_AXIS_LABEL = "Hours after the issue time"

type VariablesByIndex = dict[int, Variable]
"""Weather variables by their index on the region's weather axis."""


def plot_aggregations(
    page: ReportPage, selection: DataSelection, example_day: BulletinEvaluation, rmse_by_lead: dict[str, np.ndarray]
) -> None:
    """Plot each aggregation method's forecast of `example_day`, and its `[lead]` RMSE over all days."""
    hours = np.arange(-CALIBRATION_HOURS, len(LEADS))
    unit = selection.unit
    caption = (
        f"Left: the forecast of {selection.get_date(example_day.issue_hour)}, at the worst episode. Right: all "
        "forecasts, without the maximum, whose error is far larger."
    )
    with page.add_figure("aggregation", caption, 1, 2, row_height_inches=4.2) as (figure, (example_panel, error_panel)):
        example_panel.plot(hours, example_day.pollution["Measured"], "k.", label="Measured")
        example_panel.axvline(0, color="0.7", linewidth=0.8)
        for method, rmse in rmse_by_lead.items():
            (line,) = example_panel.plot(hours, example_day.pollution[method], label=method)
            if method != "Maximum":
                error_panel.plot(LEADS, rmse, color=line.get_color())
        example_panel.set(xlabel=LEAD_AXIS_LABEL, ylabel=f"{selection.pollutant_label} ({unit})", ylim=(0, None))
        error_panel.set(xlabel=LEAD_AXIS_LABEL, ylabel=f"RMSE ({unit})", ylim=(0, None))
        figure.legend(loc="outside upper center", ncols=6)


def plot_fuzzy_forecast(
    page: ReportPage, variables: VariablesByIndex, day: BulletinEvaluation, issue_date: date
) -> None:
    caption = f"The fuzzy forecast of {issue_date}: the darker, the higher the membership."
    with _add_variable_panels(page, "fuzzy_forecast", caption, variables) as panels:
        for panel, (index, variable) in zip(panels, variables.items(), strict=True):
            nwp = day.nwp[:, index]
            offsets = np.zeros(len(LEADS))
            if variable.unit == "°":
                # Multiples of 360° keep the line continuous where the direction passes through north.
                has_nwp = np.isfinite(nwp)
                offsets[has_nwp] = np.unwrap(nwp[has_nwp], period=360) - nwp[has_nwp]
                panel.yaxis.set_major_locator(MultipleLocator(90))
                panel.yaxis.set_major_formatter(_format_direction)
            low, high, left_width, right_width = (parameter[:, index] for parameter in day.fuzzy_forecast)
            forecast = Fuzzy(low + offsets, high + offsets, left_width, right_width)
            measured = np.where(np.isfinite(low), day.measured_weather[:, index] + offsets, np.nan)
            _draw_membership_bands(panel, forecast, variable)
            panel.plot(*_drop_missing_leads(forecast.centroid), "C0", label="Centroid")
            panel.plot(*_drop_missing_leads(nwp + offsets), "C1", label="NWP")
            panel.plot(*_drop_missing_leads(measured), "k.", label="Measured")
            panel.set(ylabel=append_unit(variable.label, variable.unit), title="")


def _format_direction(degrees: float, _position: float | None) -> str:
    return f"{degrees % 360:.0f}"


def _draw_membership_bands(panel: Axes, forecast: Fuzzy, variable: Variable) -> None:
    """Shade where the membership of the `[lead]` `forecast` is at least 0.1, 0.5 and 1."""
    has_forecast = np.isfinite(forecast.low)
    # A slightly negative `min_value` is a sensor's tolerance; the quantity itself is never negative.
    lower_limit = variable.min_value if variable.min_value < -50 else 0
    for membership in (0.1, 0.5, 1.0):
        width_multiple = np.sqrt(-2 * np.log(membership))
        lower = (forecast.low - width_multiple * forecast.left_width)[has_forecast]
        upper = (forecast.high + width_multiple * forecast.right_width)[has_forecast]
        if variable.unit != "°":
            lower = np.maximum(lower, lower_limit)
            upper = np.maximum(upper, lower_limit)
        label = "Membership 0.1, 0.5 and 1" if membership == 1 else None
        panel.fill_between(LEADS[has_forecast], lower, upper, color="C0", alpha=0.22, linewidth=0, label=label)


def plot_score_by_lead(
    page: ReportPage,
    score_name: str,
    variables: VariablesByIndex,
    example_scores: np.ndarray,
    mean_scores: np.ndarray,
    example_date: date,
) -> None:
    """Plot the `[lead, variable]` "Fuzziness" or "Membership" of one day, and its mean over all days."""
    with _add_variable_panels(page, score_name.lower(), f"{score_name} by hour.", variables) as panels:
        for panel, (index, variable) in zip(panels, variables.items(), strict=True):
            panel.plot(*_drop_missing_leads(example_scores[:, index]), ".-", linewidth=0.8, label=str(example_date))
            panel.plot(*_drop_missing_leads(mean_scores[:, index]), label="Mean of all forecasts")
            if score_name == "Fuzziness":
                panel.set(ylabel=append_unit(score_name, variable.unit), ylim=(0, None))
            else:
                panel.set(ylabel="Membership (0 to 1)", ylim=(0, 1.05))


def plot_fuzziness_and_error(
    page: ReportPage, fuzziness_by_lead: dict[str, np.ndarray], errors_by_quintile: dict[str, list[float]]
) -> None:
    """Plot relative fuzziness by lead, and the relative error by quintile of fuzziness, for each variable's label."""
    quintiles = range(1, 6)
    caption = "Left: fuzziness of all variables. Right: the centroid's error, with the days sorted by fuzziness."
    with page.add_figure("fuzziness_and_error", caption, 1, 2, row_height_inches=4.2) as (figure, panels):
        lead_panel, quintile_panel = panels
        for label, fuzziness in fuzziness_by_lead.items():
            lead_panel.plot(*_drop_missing_leads(fuzziness), label=label)
            quintile_panel.plot(quintiles, errors_by_quintile[label], "o-")
        lead_panel.set(xlabel=LEAD_AXIS_LABEL, ylabel="Fuzziness / its mean")
        quintile_panel.set(xlabel="Fifth of the days, least fuzzy first", ylabel="Error / its mean", xticks=quintiles)
        figure.legend(loc="outside upper center", ncols=4)


@contextmanager
def _add_variable_panels(
    page: ReportPage, name: str, caption: str, variables: VariablesByIndex
) -> Iterator[list[Axes]]:
    """Add a figure with a shared legend, and yield one panel per variable, with the lead on its x axis."""
    panel_count = len(variables)
    column_count = min(panel_count, 3)
    row_count = math.ceil(panel_count / column_count)
    with page.add_figure(name, caption, row_count, column_count, row_height_inches=2.7) as (figure, panels):
        for panel in panels[panel_count:]:
            panel.remove()
        for panel, variable in zip(panels, variables.values(), strict=False):
            panel.set(title=variable.label, xlabel=LEAD_AXIS_LABEL)
        yield panels[:panel_count]
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)


def _drop_missing_leads(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the leads and values where `values[lead]` is finite, so that three-hourly data draw a continuous line."""
    is_finite = np.isfinite(values)
    return LEADS[is_finite], values[is_finite]
