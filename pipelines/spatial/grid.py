"""The forecast on the map's grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...models.alerts.location_estimates import PointEstimates
from ...models.core.region import Station
from ...models.errors import UnavailableError
from .frame import MapFrame, list_grid_points
from .outlook import PollutantOutlook, SpatialOutlook

if TYPE_CHECKING:
    from ..geography.boundaries import Boundaries

MAX_EXTENT_FACTOR = 4
"""A place or boundary enlarges the stations' frame by this factor at most."""


@dataclass(frozen=True)
class ForecastGrid:
    """`latitudes[row]` and `longitudes[column]` ascend. Its points are in row-major order."""

    spatial: SpatialOutlook
    frame: MapFrame
    latitudes: np.ndarray
    longitudes: np.ndarray

    @classmethod
    def from_outlook(cls, spatial: SpatialOutlook) -> ForecastGrid:
        """Raises `UnavailableError` if no station has a position."""
        if not spatial.stations:
            raise UnavailableError("There is no map, because no station has a position. Add them under [stations].")
        places = [(place.latitude, place.longitude) for place in spatial.settings.places.values()]
        frame = choose_frame(spatial.stations, places, spatial.boundaries)
        return cls(spatial, frame, *frame.build_grid())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.latitudes), len(self.longitudes)

    def estimate(self, pollutant: PollutantOutlook) -> PointEstimates | None:
        return self.spatial.estimate_points(pollutant, list_grid_points(self.latitudes, self.longitudes))


def choose_frame(
    stations: Sequence[Station], places: Sequence[tuple[float, float]], boundaries: Boundaries | None
) -> MapFrame:
    """Return a frame around the `stations`, which have positions, and around the places and areas near them."""
    station_points = np.array([(station.latitude, station.longitude) for station in stations])
    frame = MapFrame.from_points(station_points)
    size = np.array([frame.width_km, frame.height_km])
    bounds = [area.shape.bounds for area in boundaries.areas.values()] if boundaries else []
    corners = [[place, place] for place in places] + [
        [(south, west), (north, east)] for west, south, east, north in bounds
    ]
    corner_points = np.array(corners, float).reshape(-1, 2)
    offsets = np.abs(frame.project(corner_points) - size / 2)
    is_near = (offsets <= MAX_EXTENT_FACTOR * size.max() / 2).reshape(-1, 4).all(axis=1)
    return MapFrame.from_points(np.concatenate([station_points, corner_points[is_near.repeat(2)]]))
