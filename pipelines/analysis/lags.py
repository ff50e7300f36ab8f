"""The lag analysis: the lag at which each predictor best explains a pollutant, and its effect on a random forest."""

import numpy as np

from ...models.core.variables import describe_variable
from ...models.errors import InputError
from ...models.lags.forest import TREE_COUNT, scores
from ...models.lags.regression import EXCLUDED_LAG
from ...models.lags.search import PAPER_CONFIG, R_SQUARED_TOLERANCE, Front
from ...models.lags.study import (
    MIN_GROUP_HOURS,
    MIN_STUDY_HOURS,
    VALIDATION_BLOCK_COUNT,
    LagStudy,
    compute_weekly_profile,
    find_split_index,
    study,
)
from ..options import format_option
from ..reports.page import ReportPage
from . import lags_data
from . import lags_figures as figures
from .inputs import DataSelection

WEEKLY_PROFILE_LABEL = "Weekly profile"
OUT_OF_BAG_LABEL = "Out of bag"
BLOCKS_LABEL = "Blocks of time"


def add_sections(page: ReportPage, selection: DataSelection) -> None:
    """Add the analysis of "Lag Variables in Nitrogen Oxide Concentration Modelling" for the first station to `page`."""
    station_id = selection.station_ids[0]
    page.figure_footnote = selection.format_footnote(selection.get_station(station_id).label)
    pollutant_label = selection.pollutant_label
    custom_predictors = lags_data.get_custom_predictors(selection)
    weather = selection.get_station_weather(station_id)
    # As in the paper, wind direction is no predictor, because a power of an angle is meaningless.
    weather.pop("wind_direction", None)
    candidates = custom_predictors | weather
    measured_predictors = {name: values for name, values in candidates.items() if _has_variation(values)}
    if not measured_predictors:
        raise InputError(
            f"Lags need something to explain {pollutant_label} at {station_id} with. Add a file of measured weather, "
            "or an hourly series such as traffic counts."
        )
    has_predictor = np.isfinite(list(measured_predictors.values())).any(axis=0)
    target = np.where(has_predictor, selection.values[:, 0], np.nan)
    selection.require_min_count(
        int(np.isfinite(target).sum()), MIN_STUDY_HOURS, f"hours with a reading and a predictor at {station_id}"
    )

    predictors = measured_predictors
    uses_weekly_profile = custom_predictors.keys().isdisjoint(measured_predictors)
    if uses_weekly_profile:
        predictors = {WEEKLY_PROFILE_LABEL: compute_weekly_profile(target, selection.local_hours)} | predictors
    predictor_labels = [describe_variable(name).label for name in predictors]
    season_masks = lags_data.build_season_masks(selection)
    lag_study = study(np.column_stack(list(predictors.values())), target, season_masks)

    page.add_paragraph(
        f"This is {station_id}; {format_option('stations')} chooses another. The models explain each hour's "
        f"{pollutant_label} from what was measured in that hour and before it, so their scores are not forecast skill."
    )
    if uses_weekly_profile:
        page.add_paragraph(
            f"There are no traffic counts, so the mean {pollutant_label} at each hour of the week, taken from the "
            "search's hours only, stands in for them. It already holds traffic's lag."
        )
    for name, values in candidates.items():
        label = describe_variable(name).label
        if name not in measured_predictors:
            page.add_paragraph(f"{label} never changes, and is left out.")
        elif not _has_variation(values[: find_split_index(target)]):
            page.add_paragraph(f"{label} is missing or constant in the search's hours, so it gets no lag.")
    _add_search_section(page, selection, lag_study, predictor_labels)
    _add_forest_section(page, selection, lag_study, target, season_masks)
    _add_importance_section(page, lag_study, predictor_labels)
    lags_data.report(selection, page, measured_predictors)


def _has_variation(values: np.ndarray) -> bool:
    """Return whether `values` has two different values, ignoring NaN."""
    return bool(np.fmax.reduce(values) > np.fmin.reduce(values))


def _add_search_section(
    page: ReportPage, selection: DataSelection, lag_study: LagStudy, predictor_labels: list[str]
) -> None:
    front = lag_study.front
    split_date = selection.times[lag_study.evaluation_rows[0]].astype("datetime64[D]")
    page.add_heading("The lags")
    page.add_paragraph(
        f"NSGA-II ran {PAPER_CONFIG.run_count} times on the hours before {split_date}, the first 30%. It chose whether "
        f"to keep each predictor, its lag (0 to {PAPER_CONFIG.max_lag} h) and its exponent (1 to "
        f"{PAPER_CONFIG.max_exponent}), seeking a linear regression with a high {PAPER_CONFIG.fold_count}-fold "
        "cross-validated R², few predictors and low exponents. The choice is the simplest model within "
        f"{R_SQUARED_TOLERANCE} of the best R²."
    )
    selected_lags = [
        f"{label.lower()} {lag} h"
        for label, lag in zip(predictor_labels, lag_study.lags, strict=True)
        if lag != EXCLUDED_LAG
    ]
    if selected_lags:
        page.add_finding(f"The best lags: {', '.join(selected_lags)}.")
    else:
        page.add_finding(f"No predictor explains {selection.pollutant_label} at any lag.")
    figures.plot_pareto_front(page, front, len(predictor_labels))

    page.add_table(
        "lags",
        "The choice. A predictor that it leaves out stays in the forest, without a lag.",
        {
            "Predictor": predictor_labels,
            "Kept": ["no" if lag == EXCLUDED_LAG else "yes" for lag in lag_study.lags],
            "Lag (h)": np.maximum(lag_study.lags, 0),
            "Exponent": front.exponents[front.choice],
        },
    )
    front_rows = [_build_model_row(front, index, predictor_labels) for index in range(len(front.lags))]
    page.add_table("pareto_front", "The Pareto front over all runs.", front_rows)
    run_rows = [
        {"Run": number} | _build_model_row(run_front, run_front.choice, predictor_labels)
        for number, run_front in enumerate(lag_study.run_fronts, 1)
    ]
    caption = "What each run alone would choose. A lag on which they differ is poorly determined."
    page.add_table("runs", caption, run_rows)


def _build_model_row(front: Front, model_index: int, predictor_labels: list[str]) -> dict[str, float | int | str]:
    """Return a model's objectives, and its term for each predictor."""
    error, predictor_count, max_exponent = front.objectives[model_index]
    row = {"R²": 1 - error, "Predictors": int(predictor_count), "Highest exponent": int(max_exponent)}
    terms = zip(predictor_labels, front.lags[model_index], front.exponents[model_index], strict=True)
    return row | {label: _format_term(lag, exponent) for label, lag, exponent in terms}


def _format_term(lag: int, exponent: int) -> str:
    if lag == EXCLUDED_LAG:
        return ""
    return f"{lag} h, power {exponent}" if exponent > 1 else f"{lag} h"


def _add_forest_section(
    page: ReportPage,
    selection: DataSelection,
    lag_study: LagStudy,
    target: np.ndarray,
    season_masks: dict[str, np.ndarray],
) -> None:
    measured = target[lag_study.evaluation_rows]
    period_masks = {"All": np.ones(len(measured), bool)}
    for season, mask in season_masks.items():
        evaluation_mask = mask[lag_study.evaluation_rows]
        if evaluation_mask.sum() >= MIN_GROUP_HOURS:
            period_masks[season] = evaluation_mask
    estimates = {(OUT_OF_BAG_LABEL, model): forest.estimates for model, forest in lag_study.out_of_bag.items()}
    estimates |= {(BLOCKS_LABEL, model): values for model, values in lag_study.block_estimates.items()}
    rows = []
    r_squared: figures.RSquaredTable = {key: {} for key in estimates}
    for period, mask in period_masks.items():
        for (validation, model), values in estimates.items():
            model_scores = scores(values[mask], measured[mask])
            rows.append({"Period": period, "Validation": validation, "Model": model, **model_scores})
            r_squared[validation, model][period] = model_scores["R²"]

    page.add_heading("The forest, with and without lags")
    page.add_paragraph(
        f"Forests of {TREE_COUNT} trees were grown on the other {len(measured):,} hours. Out of bag is the paper's "
        "validation, and is optimistic: an hour's neighbours are among the hours that they learn from. By blocks, "
        f"each of {VALIDATION_BLOCK_COUNT} stretches of time is estimated from the others. The all-lags regression is "
        "linear in every lag of every predictor."
    )
    page.add_finding(
        f"Out of bag, the lags {_describe_lag_effect(r_squared, OUT_OF_BAG_LABEL)}. By blocks of time they "
        f"{_describe_lag_effect(r_squared, BLOCKS_LABEL)}; the all-lags regression has "
        f"{r_squared[BLOCKS_LABEL, 'All-lags regression']['All']:.3f}."
    )
    caption = (
        f"The five scores. MADE and RMSE are in {selection.unit}; MAPE is a fraction, and leaves out readings below 1."
    )
    page.add_table("scores", caption, rows)
    figures.plot_fit(page, selection, r_squared, measured, lag_study.out_of_bag["Lagged"].estimates)


def _describe_lag_effect(r_squared: figures.RSquaredTable, validation: str) -> str:
    without_lags = round(r_squared[validation, "Current"]["All"], 3)
    with_lags = round(r_squared[validation, "Lagged"]["All"], 3)
    if without_lags == with_lags:
        return f"leave the forest's R² at {without_lags:.3f}"
    verb = "raise" if with_lags > without_lags else "lower"
    return f"{verb} the forest's R² from {without_lags:.3f} to {with_lags:.3f}"


def _add_importance_section(page: ReportPage, lag_study: LagStudy, predictor_labels: list[str]) -> None:
    overall = {model: forest.importance for model, forest in lag_study.out_of_bag.items()}
    importances = {"All": overall} | lag_study.group_importances
    current = overall["Current"]
    lagged = overall["Lagged"]
    most_changed_index = np.abs(lagged - current).argmax()
    page.add_heading("Importance")
    page.add_finding(
        f"With lags, {predictor_labels[lagged.argmax()].lower()} matters most. The importance that they change most is "
        f"that of {predictor_labels[most_changed_index].lower()}, from {current[most_changed_index]:.0f} to "
        f"{lagged[most_changed_index]:.0f}."
    )
    figures.plot_importances(page, importances, predictor_labels)
    rows = [
        {"Period": period, "Model": model} | dict(zip(predictor_labels, values, strict=True))
        for period, importances_by_model in importances.items()
        for model, values in importances_by_model.items()
    ]
    page.add_table("importance", "Importances; each season has its own forests.", rows)
