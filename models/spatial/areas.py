"""A district or zone as a set of points, and the level that a given part of it exceeds."""

from dataclasses import dataclass

import numpy as np

MIN_KNOWN_SHARE = 0.8
"""An area is unknown if less of it than this is within the interpolation's reach."""


@dataclass(frozen=True)
class AreaCells:
    """Cells of equal size that cover an area.

    Attributes:
        points: `[cell, (latitude, longitude)]`.
        population: The area's inhabitants, if known.
        population_shares: `[cell]` sums to 1; equal shares where nothing says how the inhabitants are distributed.
        annual_means: By pollutant, `[cell]` the user's long-term means in µg/m³; NaN where unknown.
    """

    points: np.ndarray
    area_km2: float
    population: float | None
    population_shares: np.ndarray
    annual_means: dict[str, np.ndarray]

    def is_within_reach(self, distances_km: np.ndarray, reach_km: float) -> bool:
        """Return whether enough of the area and of its inhabitants are near a station, from `distances_km[cell]`."""
        is_near = distances_km <= reach_km
        return bool(min(is_near.mean(), self.population_shares @ is_near) >= MIN_KNOWN_SHARE)


def compute_share_levels(samples: np.ndarray, cell_shares: np.ndarray, min_share: float) -> np.ndarray:
    """Return the highest level that cells with `min_share` of `cell_shares` all reach, in `samples[..., cell]`."""
    order = np.argsort(-samples, axis=-1)
    cumulative_shares = np.cumsum(cell_shares[order], axis=-1)
    positions = np.argmax(cumulative_shares >= min_share - 1e-9, axis=-1, keepdims=True)
    return np.take_along_axis(samples, np.take_along_axis(order, positions, -1), -1)[..., 0]
