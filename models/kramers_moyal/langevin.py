"""The Langevin equation fitted to a series: its surfaces, the noise that it implies, and paths drawn from it."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .moments import MIN_INCREMENTS_PER_CELL, Coefficients, Grid, as_columns
from .polynomial import compute_quadratic_terms

MIN_DIFFUSION_FRACTION = 0.1
"""The lower bound on the eigenvalues of a fitted diffusion matrix, relative to the smallest one of the mean matrix."""


@dataclass(frozen=True)
class Langevin:
    """dX = h(X) dt + g(X) sqrt(2 dt) N(0, 1), with h and D2 = g g' quadratic inside `grid` and constant beyond it.

    Attributes:
        drift: `[term, variable]`, for the terms of `compute_quadratic_terms`.
        diffusion: `[term, variable, variable]`.
        min_eigenvalue: The lower bound on the eigenvalues of D2.
    """

    grid: Grid
    drift: np.ndarray
    diffusion: np.ndarray
    min_eigenvalue: float

    @classmethod
    def fit(cls, coefficients: Coefficients) -> Langevin:
        """Fit Equation 11 by least squares, with each cell weighted by its number of increments.

        Raises:
            InputError: If no cell has an estimate.
        """
        has_estimate = coefficients.has_estimate
        if not has_estimate.any():
            raise InputError(
                f"No grid cell has {MIN_INCREMENTS_PER_CELL} increments between consecutive hours. Provide more data."
            )
        count = coefficients.increment_count[has_estimate]
        diffusion = coefficients.diffusion[has_estimate]
        weights = np.sqrt(count)
        terms = compute_quadratic_terms(coefficients.grid.centres[has_estimate]) * weights[:, None]
        scale = np.maximum(np.abs(terms).max(axis=0), 1e-300)
        pseudoinverse = np.linalg.pinv(terms / scale) / scale[:, None] * weights
        eigenvalues = np.linalg.eigvalsh(np.average(diffusion, axis=0, weights=count))
        min_eigenvalue = MIN_DIFFUSION_FRACTION * max(eigenvalues[0], 1e-9 * eigenvalues[-1])
        drift = pseudoinverse @ coefficients.drift[has_estimate]
        return cls(coefficients.grid, drift, np.tensordot(pseudoinverse, diffusion, 1), min_eigenvalue)

    def drift_at(self, points: np.ndarray) -> np.ndarray:
        """Return h, `[..., variable]`, at `points[..., variable]`."""
        return self._compute_terms(points) @ self.drift

    def diffusion_at(self, points: np.ndarray, power: float = 1) -> np.ndarray:
        """Return a power of D2, `[..., variable, variable]`, always positive definite; `power=0.5` gives g."""
        eigenvalues, eigenvectors = np.linalg.eigh(np.tensordot(self._compute_terms(points), self.diffusion, 1))
        return (eigenvectors * np.maximum(eigenvalues, self.min_eigenvalue)[..., None, :] ** power) @ eigenvectors.mT

    def noise(self, series: np.ndarray) -> np.ndarray:
        """Return Gamma of Equation 12, `[time - 1, variable]`, with variance near 2; NaN at gaps and off the grid."""
        series = as_columns(series)
        is_inside = ((series[:-1] >= self.grid.low) & (series[:-1] <= self.grid.high)).all(axis=1)
        points = series[:-1][is_inside]
        noise = np.full(series[1:].shape, np.nan)
        residual = series[1:][is_inside] - points - self.drift_at(points)
        noise[is_inside] = (self.diffusion_at(points, -0.5) @ residual[..., None])[..., 0]
        return noise

    def simulate(self, start: np.ndarray, steps: int, seed: int = 0) -> np.ndarray:
        """Simulate paths `[step, ..., variable]` from `start[..., variable]`, clipped one grid width off the grid."""
        rng = np.random.default_rng(seed)
        width = self.grid.high - self.grid.low
        paths = [np.asarray(start, float)]
        for _ in range(steps):
            state = paths[-1]
            noise = self.diffusion_at(state, 0.5) @ rng.normal(0, np.sqrt(2), (*state.shape, 1))
            next_state = state + self.drift_at(state) + noise[..., 0]
            paths.append(np.clip(next_state, self.grid.low - width, self.grid.high + width))
        return np.array(paths[1:])

    def _compute_terms(self, points: np.ndarray) -> np.ndarray:
        return compute_quadratic_terms(np.clip(points, self.grid.low, self.grid.high))


def linearise_coefficients(coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes `[i, j]` of drift i along variable j, and the mean of D2 over the data."""
    has_estimate = coefficients.has_estimate
    points = coefficients.grid.centres[has_estimate]
    count = coefficients.increment_count[has_estimate]
    weights = np.sqrt(count)[:, None]
    design = np.column_stack([points, np.ones(len(points))]) * weights
    slopes = np.linalg.lstsq(design, coefficients.drift[has_estimate] * weights)[0][:-1].T
    return slopes, np.average(coefficients.diffusion[has_estimate], axis=0, weights=count)


def continuous(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit an Ornstein-Uhlenbeck process to `series`, and return its drift slopes and D2.

    Unlike `linearise_coefficients`, this has no finite-step bias. The one-step transition matrix is exp(slopes), and
    the stationary covariance C satisfies slopes C + C slopes' = -2 D2.
    """
    series = as_columns(series)
    pairs = np.hstack([series[:-1], series[1:]])
    size = series.shape[1]
    joint_covariance = np.cov(pairs[~np.isnan(pairs).any(axis=1)].T)
    covariance = joint_covariance[:size, :size]
    lagged_covariance = joint_covariance[size:, :size]
    eigenvalues, eigenvectors = np.linalg.eig(lagged_covariance @ np.linalg.pinv(covariance))
    rates = np.log(np.where(np.real(eigenvalues) > 1e-3, eigenvalues, 1e-3))
    slopes = np.real((eigenvectors * rates) @ np.linalg.pinv(eigenvectors))
    return slopes, -(slopes @ covariance + covariance @ slopes.T) / 2
