"""The scalar components of a drift vector and a diffusion matrix, labelled as in the paper: D1[1], D2[12] and so on."""

from typing import NamedTuple

import numpy as np

from ...models.kramers_moyal.langevin import Langevin
from ...models.kramers_moyal.moments import Coefficients, Grid
from ...models.kramers_moyal.polynomial import get_upper_triangle_indices


class ComponentEstimate(NamedTuple):
    """One component's estimates and standard errors, with the shape of the grid."""

    label: str
    values: np.ndarray
    errors: np.ndarray


def split_components(drift: np.ndarray, diffusion: np.ndarray) -> dict[str, np.ndarray]:
    """Split `drift[..., i]` and the upper triangle of `diffusion[..., i, j]` into arrays by label."""
    variable_count = drift.shape[-1]
    components = {f"D1[{i + 1}]": drift[..., i] for i in range(variable_count)}
    for i, j in zip(*get_upper_triangle_indices(variable_count), strict=True):
        components[f"D2[{i + 1}{j + 1}]"] = diffusion[..., i, j]
    return components


def list_component_estimates(coefficients: Coefficients) -> list[ComponentEstimate]:
    values = split_components(coefficients.drift, coefficients.diffusion)
    errors = split_components(coefficients.drift_error, coefficients.diffusion_error)
    return [ComponentEstimate(label, values[label], errors[label]) for label in values]


def evaluate_components(equation: Langevin, grid: Grid) -> dict[str, np.ndarray]:
    """Evaluate each fitted quadratic at the centres of the grid's cells."""
    return split_components(equation.drift_at(grid.centres), equation.diffusion_at(grid.centres))


def format_component_unit(label: str, unit: str) -> str:
    """Return the unit of the component `label` for a series in `unit`."""
    return f"{unit} per h" if label.startswith("D1") else f"({unit})² per h"
