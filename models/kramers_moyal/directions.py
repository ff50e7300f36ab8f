"""The stochastic eigendirections of a pair, and the changes of variables that the paper compares (Sections 5 to 7)."""

from dataclasses import dataclass

import numpy as np

from .moments import Coefficients

SINGLE_SOURCE_EIGENVALUE_RATIO = 10
"""Above this ratio of the eigenvalues, the weaker source of noise is negligible."""
MAX_DECOUPLED_CORRELATION = 0.2
"""Two noises are decoupled if their mean absolute correlation is below this."""


@dataclass(frozen=True)
class Eigensystem:
    """The diffusion matrix in each cell of a pair's grid, diagonalised; NaN in a cell without an estimate.

    Attributes:
        eigenvalues: `[bin, bin, 2]`, the larger first.
        angle: `[bin, bin]` phi, from the first axis to the larger eigenvalue's direction (Equation 21).
        noise_ratio: `[bin, bin]` Q, the weaker variable's noise over the stronger one's (Equation 22).
        predictability: `[bin, bin, variable]` R, drift over noise (Equation 23).
        noise_correlation: `[bin, bin]` the correlation of the two variables' noises.
    """

    coefficients: Coefficients
    eigenvalues: np.ndarray
    angle: np.ndarray
    noise_ratio: np.ndarray
    predictability: np.ndarray
    noise_correlation: np.ndarray

    @classmethod
    def of(cls, coefficients: Coefficients) -> Eigensystem:
        """Diagonalise the 2 by 2 diffusion matrix in each cell of `coefficients`."""
        diagonal = np.maximum(coefficients.diffusion.diagonal(axis1=-2, axis2=-1), 1e-150)
        off_diagonal = coefficients.diffusion[..., 0, 1]
        half_trace = diagonal.mean(axis=-1)
        radius = np.hypot((diagonal[..., 0] - diagonal[..., 1]) / 2, off_diagonal)
        return cls(
            coefficients,
            eigenvalues=np.stack([half_trace + radius, np.maximum(half_trace - radius, 1e-12 * half_trace)], axis=-1),
            angle=compute_principal_angle(diagonal[..., 0], off_diagonal, diagonal[..., 1]),
            noise_ratio=np.sqrt(diagonal.min(axis=-1) / diagonal.max(axis=-1)),
            predictability=np.abs(coefficients.drift) / np.sqrt(diagonal),
            noise_correlation=off_diagonal / np.sqrt(diagonal.prod(axis=-1)),
        )

    @property
    def eigenvalue_ratio(self) -> np.ndarray:
        """`[bin, bin]` the larger eigenvalue over the smaller."""
        return self.eigenvalues[..., 0] / self.eigenvalues[..., 1]

    @property
    def rotation(self) -> float:
        """The median angle, taken about the mean direction because -pi/2 and pi/2 are the same axis."""
        mean = np.angle(self.compute_weighted_mean(np.exp(2j * self.angle))) / 2
        return float(_wrap_axis_angle(mean + np.nanmedian(_wrap_axis_angle(self.angle - mean))))

    @property
    def sources(self) -> int:
        """The number of independent noises that drive the pair."""
        return 1 if np.nanmedian(self.eigenvalue_ratio) > SINGLE_SOURCE_EIGENVALUE_RATIO else 2

    @property
    def is_decoupled(self) -> bool:
        return bool(self.compute_weighted_mean(np.abs(self.noise_correlation)) < MAX_DECOUPLED_CORRELATION)

    def compute_weighted_mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values[bin, bin]`, with each cell weighted by its number of increments."""
        has_estimate = self.coefficients.has_estimate
        return np.average(values[has_estimate], weights=self.coefficients.increment_count[has_estimate], axis=0)


def compute_principal_angle(d11: np.ndarray, d12: np.ndarray, d22: np.ndarray) -> np.ndarray:
    """Return the angle of Equation 21, in radians from -pi/2 to pi/2. D2 has the same eigenvectors as g."""
    return np.arctan2(2 * d12, d11 - d22) / 2


def rotate(pair: np.ndarray, angle: float) -> np.ndarray:
    """Return the components of `pair[time, 2]` parallel and perpendicular to the direction `angle`, in radians."""
    cosine, sine = np.cos(angle), np.sin(angle)
    return pair @ np.array([[cosine, -sine], [sine, cosine]])


def mean_and_difference(pair: np.ndarray) -> np.ndarray:
    """Return the mean and half the difference of the columns of `pair[time, 2]` (Equation 24)."""
    return pair @ np.array([[1, 1], [1, -1]]) / 2


def polar(pair: np.ndarray) -> np.ndarray:
    """Return the radius and the angle of `pair[time, 2]` (Equation 25).

    Each variable is measured in standard deviations above its minimum, so that the angle never wraps.
    """
    first, second = ((pair - np.nanmin(pair, axis=0)) / np.nanstd(pair, axis=0)).T
    return np.column_stack([np.hypot(first, second), np.arctan2(second, first)])


def _wrap_axis_angle(angle: np.ndarray) -> np.ndarray:
    """Return the angle of the same axis in [-pi/2, pi/2)."""
    return (angle + np.pi / 2) % np.pi - np.pi / 2
