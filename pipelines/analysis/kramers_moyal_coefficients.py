"""The Kramers-Moyal analysis's sections on drift and diffusion: the estimators and the quadratic fits."""

import numpy as np
import pandas as pd

from ...models.core.correlation import compute_lagged_correlation
from ...models.kramers_moyal.langevin import Langevin, continuous, linearise_coefficients
from ...models.kramers_moyal.moments import MIN_INCREMENTS_PER_CELL, Coefficients, estimate
from ...models.kramers_moyal.polynomial import BIVARIATE_TERMS, UNIVARIATE_TERMS, get_upper_triangle_indices
from ..reports.page import ReportPage
from . import kramers_moyal_figures as figures
from .kramers_moyal_components import (
    evaluate_components,
    format_component_unit,
    list_component_estimates,
    split_components,
)

ESTIMATION_METHODS = "first step", "slope"
MIN_DECAY_RATE_PER_HOUR = 1e-3
"""Bounds the reported decay time of a series that does not decay."""
SIMULATED_PATH_COUNT = 40
SIMULATED_STEP_COUNT = 600
BURN_IN_STEP_COUNT = 100
AUTOCORRELATION_LAG_HOURS = (1, 3, 6, 24)


def add_univariate_section(page: ReportPage, unit: str, station_ids: list[str], detrended: np.ndarray) -> None:
    """Add the drift and diffusion of each station of `detrended[hour, station]` alone, by every estimator."""
    estimates_by_station = {}
    fits_by_station = {}
    estimator_rows = []
    cell_rows = []
    decay_times = []
    for station_id, series in zip(station_ids, detrended.T, strict=True):
        estimates = _estimate_by_method(series)
        first_step = estimates["first step"]
        estimates_by_station[station_id] = estimates
        fits_by_station[station_id] = evaluate_components(Langevin.fit(first_step), first_step.grid)
        for method, coefficients in estimates.items():
            cells = _build_cell_table(coefficients).to_dict("records")
            cell_rows += [{"station": station_id, "estimator": method, **cell} for cell in cells]

        linear_models = _fit_linear_models(series, estimates)
        estimator_rows += [
            {"station": station_id, "estimator": method, "decay rate (1/h)": -slope.item(), "mean D2": diffusion.item()}
            for method, (slope, diffusion) in linear_models.items()
        ]
        corrected_slope, _ = linear_models["corrected"]
        decay_rate = max(-corrected_slope.item(), MIN_DECAY_RATE_PER_HOUR)
        decay_times.append(f"{1 / decay_rate:.1f} h at {station_id}")

    page.add_heading("Drift and diffusion at each station")
    page.add_paragraph(
        "The drift D1 pulls a series back, and the diffusion D2 shakes it. The paper takes the first step, M/τ at one "
        "hour; the alternative is the slope of M over the first three hours, which ignores measurement noise. Both "
        "underestimate a decay that is quick beside the step. The corrected estimate is the continuous linear process "
        "that has the same hourly behaviour."
    )
    figures.plot_univariate_coefficients(page, unit, estimates_by_station, fits_by_station)
    caption = f"The estimators compared; D2 is in {format_component_unit('D2', unit)}."
    page.add_table("estimators", caption, estimator_rows)
    page.add_table("one_dimension", "The points above.", cell_rows, max_displayed_rows=0)
    page.add_finding(f"An anomaly falls to 1/e of its size in {' and '.join(decay_times)}.")


def add_bivariate_section(
    page: ReportPage, unit: str, detrended: np.ndarray, coefficients: Coefficients, equation: Langevin
) -> None:
    """Add the joint density, drift vector and diffusion matrix of the pair `detrended[hour, 2]`."""
    page.add_heading("Drift and diffusion of the pair")
    page.add_paragraph(
        f"The central 99% of each variable is cut into {coefficients.grid.bin_count} bins. The "
        f"{coefficients.has_estimate.sum()} cells with at least {MIN_INCREMENTS_PER_CELL} one-hour increments get an "
        "estimate; none is taken across a gap."
    )
    fitted_surfaces = {
        label: np.where(coefficients.has_estimate, surface, np.nan)
        for label, surface in evaluate_components(equation, coefficients.grid).items()
    }
    figures.plot_joint_density(page, unit, detrended, coefficients)
    figures.plot_coefficient_surfaces(page, unit, coefficients, fitted_surfaces)
    figures.plot_coefficient_cuts(page, unit, coefficients, fitted_surfaces)
    caption = "Every cell's estimates and standard errors."
    page.add_table("coefficients", caption, _build_cell_table(coefficients), max_displayed_rows=0)

    rows = [
        {"estimator": method}
        | {f"slope of D1[{i + 1}] along x{j + 1}": slopes[i, j] for i, j in np.ndindex(2, 2)}
        | {f"mean D2[{i + 1}{j + 1}]": diffusion[i, j] for i, j in zip(*get_upper_triangle_indices(2), strict=True)}
        for method, (slopes, diffusion) in _fit_linear_models(detrended, _estimate_by_method(detrended)).items()
    ]
    caption = f"The pair as a linear process: slopes per hour, D2 in {format_component_unit('D2', unit)}."
    page.add_table("coupling", caption, rows)


def add_fit_tables(page: ReportPage, unit: str, detrended: np.ndarray, equation: Langevin) -> None:
    """Add the fitted equation's terms, and compare a simulation of it with `detrended[hour, station]`."""
    station_count = detrended.shape[1]
    terms = BIVARIATE_TERMS if station_count == 2 else UNIVARIATE_TERMS
    rows = [
        {"coefficient": label, **dict(zip(terms, factors, strict=True))}
        for label, factors in split_components(equation.drift, equation.diffusion).items()
    ]
    page.add_table("quadratic_fits", f"The factor of each term in the fitted quadratics, with x in {unit}.", rows)

    initial_states = np.zeros((SIMULATED_PATH_COUNT, station_count))
    paths = equation.simulate(initial_states, SIMULATED_STEP_COUNT)[BURN_IN_STEP_COUNT:, :, 0]
    # The gap keeps the autocorrelation from pairing the end of one path with the start of the next.
    gap = np.full((max(AUTOCORRELATION_LAG_HOURS), SIMULATED_PATH_COUNT), np.nan)
    simulated = np.vstack([paths, gap]).ravel("F")
    rows = [
        {"x1": name, "standard deviation": np.nanstd(series)}
        | {
            f"autocorrelation, {lag} h": compute_lagged_correlation(series, series, [lag])[0]
            for lag in AUTOCORRELATION_LAG_HOURS
        }
        for name, series in (("detrended", detrended[:, 0]), ("simulated", simulated))
    ]
    page.add_table("simulation", "The first station, beside 20,000 hours simulated from the fitted equation.", rows)


def _estimate_by_method(series: np.ndarray) -> dict[str, Coefficients]:
    return {method: estimate(series, method=method) for method in ESTIMATION_METHODS}


def _fit_linear_models(
    series: np.ndarray, estimates: dict[str, Coefficients]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the drift's slopes and the mean diffusion, from each of `estimates` and from the corrected estimator."""
    binned_models = {method: linearise_coefficients(coefficients) for method, coefficients in estimates.items()}
    return binned_models | {"corrected": continuous(series)}


def _build_cell_table(coefficients: Coefficients) -> pd.DataFrame:
    """Return one row per cell with an estimate: its centre, increment count, components and standard errors."""
    coordinates = np.moveaxis(coefficients.grid.centres, -1, 0)
    columns = {f"x{number}": values for number, values in enumerate(coordinates, 1)}
    columns["count"] = coefficients.increment_count
    for component in list_component_estimates(coefficients):
        columns[component.label] = component.values
        columns[f"{component.label} error"] = component.errors
    return pd.DataFrame({name: values[coefficients.has_estimate] for name, values in columns.items()})
