"""The extent of a map, its projection and its grid."""

from dataclasses import dataclass
from math import ceil, cos, radians, sqrt

import numpy as np

from ...models.core.region import KM_PER_DEGREE

GRID_CELL_COUNT = 10_000
MIN_SPAN_KM = 8.0
MARGIN_FACTOR = 1.25
ASPECT_LIMITS = (0.7, 1.2)
"""Of the height to the width, so that a map fits both a phone and a page."""


@dataclass(frozen=True)
class MapFrame:
    """An equirectangular projection, true to scale at its centre. Points are `[point, (latitude, longitude)]`."""

    latitude: float
    longitude: float
    width_km: float
    height_km: float

    @classmethod
    def from_points(cls, points: np.ndarray) -> MapFrame:
        """Return a frame around `points`, which may lie on both sides of the 180th meridian."""
        latitudes = points[:, 0]
        longitudes = points[0, 1] + wrap_longitudes(points[:, 1] - points[0, 1])
        latitude = float(latitudes.min() + latitudes.max()) / 2
        longitude = float(wrap_longitudes((longitudes.min() + longitudes.max()) / 2))
        width_km = max(MARGIN_FACTOR * np.ptp(longitudes) * KM_PER_DEGREE * cos(radians(latitude)), MIN_SPAN_KM)
        height_km = MARGIN_FACTOR * np.ptp(latitudes) * KM_PER_DEGREE
        min_aspect, max_aspect = ASPECT_LIMITS
        width_km = max(width_km, height_km / max_aspect)
        return cls(latitude, longitude, float(width_km), float(max(height_km, width_km * min_aspect)))

    @property
    def km_per_longitude(self) -> float:
        return KM_PER_DEGREE * max(cos(radians(self.latitude)), 0.01)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return `[point, (east, north)]` in km from the south-western corner."""
        east = wrap_longitudes(points[:, 1] - self.longitude) * self.km_per_longitude + self.width_km / 2
        north = (points[:, 0] - self.latitude) * KM_PER_DEGREE + self.height_km / 2
        return np.column_stack([east, north])

    def build_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending latitudes and longitudes of about `GRID_CELL_COUNT` points, from edge to edge."""
        row_count = ceil(sqrt(GRID_CELL_COUNT * self.height_km / self.width_km))
        column_count = ceil(GRID_CELL_COUNT / row_count)
        latitudes = self.latitude + np.linspace(-0.5, 0.5, row_count) * self.height_km / KM_PER_DEGREE
        longitudes = self.longitude + np.linspace(-0.5, 0.5, column_count) * self.width_km / self.km_per_longitude
        return latitudes, longitudes


def wrap_longitudes(longitudes: np.ndarray) -> np.ndarray:
    return (longitudes + 180) % 360 - 180


def list_grid_points(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Return `[row * column, (latitude, longitude)]`."""
    return np.stack(np.meshgrid(latitudes, wrap_longitudes(longitudes), indexing="ij"), axis=-1).reshape(-1, 2)
