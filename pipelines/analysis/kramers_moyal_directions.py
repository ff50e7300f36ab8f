"""The Kramers-Moyal analysis's section on the eigendirections of a pair's noise, with the paper's Table 1."""

import numpy as np

from ...models.core.correlation import compute_lagged_correlation
from ...models.kramers_moyal.directions import (
    SINGLE_SOURCE_EIGENVALUE_RATIO,
    Eigensystem,
    mean_and_difference,
    polar,
    rotate,
)
from ...models.kramers_moyal.moments import Coefficients, estimate
from ..reports.page import ReportPage
from . import kramers_moyal_figures as figures


def add_eigendirections_section(
    page: ReportPage, unit: str, measured: np.ndarray, detrended: np.ndarray, coefficients: Coefficients
) -> None:
    """Add the eigensystems of the pair and its transformations. `coefficients` are those of `detrended[hour, 2]`."""
    original_system = Eigensystem.of(coefficients)
    pairs = {
        "measured": measured,
        "detrended": detrended,
        "rotated": rotate(detrended, original_system.rotation),
        "mean and difference": mean_and_difference(detrended),
        "polar": polar(detrended),
    }
    systems = {name: Eigensystem.of(estimate(pair)) for name, pair in pairs.items()}
    rotated_system = systems["rotated"]

    page.add_heading("Stochastic eigendirections")
    page.add_paragraph(
        "Each ellipse is the noise in one state: its axes are the eigenvectors of D2, and their lengths the roots of "
        "the eigenvalues λ. φ is the angle of the long axis. Q is the weaker variable's noise over the stronger "
        "one's, and R a variable's drift over its noise: the larger R, the more predictable."
    )
    _add_eigensystem_maps(page, "eigendirections_detrended", "The detrended pair.", original_system, unit, "x")
    caption = f"The pair rotated by the median angle, {np.degrees(original_system.rotation):.0f}°, into u1 and u2."
    _add_eigensystem_maps(page, "eigendirections_rotated", caption, rotated_system, unit, "u")

    summaries = {name: _summarise_pair(pair, systems[name]) for name, pair in pairs.items()}
    columns = {name: list(summary.values()) for name, summary in summaries.items()}
    caption = (
        f"The paper's Table 1, in {unit} and radians, with means and standard deviations over the cells. The polar "
        "pair is a radius in standard deviations and an angle, so its Q compares unlike units."
    )
    page.add_table("table_1", caption, {"quantity": list(summaries["measured"]), **columns})

    page.add_finding(_describe_noise_sources(original_system))
    page.add_finding(_describe_decoupling(original_system, rotated_system))
    mean_predictability = original_system.compute_weighted_mean(original_system.predictability)
    page.add_finding(
        f"In a typical hour, drift over noise (R) is {' and '.join(f'{value:.2f}' for value in mean_predictability)}; "
        "below 1, noise rules the next hour."
    )


def _describe_noise_sources(system: Eigensystem) -> str:
    ratio = np.nanmedian(system.eigenvalue_ratio)
    if system.sources == 2:
        return (
            f"Two independent sources of noise drive the pair: the larger eigenvalue is typically {ratio:.1f} times "
            f"the smaller, short of the {SINGLE_SOURCE_EIGENVALUE_RATIO} at which one could be neglected."
        )
    return f"One source of noise dominates: the larger eigenvalue is typically {ratio:.0f} times the smaller."


def _describe_decoupling(original_system: Eigensystem, rotated_system: Eigensystem) -> str:
    original_coupling, rotated_coupling = (
        float(system.compute_weighted_mean(np.abs(system.noise_correlation)))
        for system in (original_system, rotated_system)
    )
    effect = "decouples" if rotated_system.is_decoupled else "does not decouple"
    description = (
        f"One rotation, by {np.degrees(original_system.rotation):.0f}°, {effect} the noises: the typical size of "
        f"their correlation goes from {original_coupling:.2f} to {rotated_coupling:.2f}."
    )
    if original_system.is_decoupled:
        description += " They were nearly separate already."
    return description


def _add_eigensystem_maps(
    page: ReportPage, name: str, caption: str, system: Eigensystem, unit: str, axis_symbol: str
) -> None:
    """Add a figure and a table, both called `name`, of the eigensystem's quantities in each cell."""
    maps = {
        figures.ANGLE_LABEL: np.degrees(system.angle),
        "Q": system.noise_ratio,
        "R1": system.predictability[..., 0],
        "R2": system.predictability[..., 1],
        "λ max / λ min": system.eigenvalue_ratio,
        f"λ max (({unit})² per h)": system.eigenvalues[..., 0],
        f"λ min (({unit})² per h)": system.eigenvalues[..., 1],
        figures.NOISE_CORRELATION_LABEL: system.noise_correlation,
    }
    figures.plot_eigensystem(page, name, caption, system, maps, unit, axis_symbol)
    centres = system.coefficients.grid.centres
    columns = {f"{axis_symbol}1": centres[..., 0], f"{axis_symbol}2": centres[..., 1], **maps}
    table = {label: values[system.coefficients.has_estimate] for label, values in columns.items()}
    page.add_table(name, "The maps above.", table, max_displayed_rows=0)


def _summarise_pair(pair: np.ndarray, system: Eigensystem) -> dict[str, float]:
    """Return the column of the paper's Table 1 for `pair[hour, 2]`."""
    summary = {}
    for label, values in (("mean", np.nanmean(pair, axis=0)), ("σ", np.nanstd(pair, axis=0))):
        for number, value in enumerate(values, 1):
            # Adding 0 turns a negative zero into zero.
            summary[f"{label} {number}"] = value.round(9) + 0
    cell_values = {
        "|φ|": np.abs(system.angle),
        "Q": system.noise_ratio,
        "R1": system.predictability[..., 0],
        "R2": system.predictability[..., 1],
    }
    for label, values in cell_values.items():
        summary[label] = np.nanmean(values)
        summary[f"{label}, spread"] = np.nanstd(values)
    summary["correlation μ"] = compute_lagged_correlation(pair[:, 0], pair[:, 1], [0])[0]
    return summary
