"""What every map shows besides its data: boundaries, names and a scale. Positions are pixels from the top left."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....models.core.region import Station
from ...spatial.frame import MapFrame

if TYPE_CHECKING:
    from ...geography.boundaries import Boundaries

WIDTH = 380
"""About a phone's width, so that text keeps its size there."""
FONT_SIZE = 10.5
CHARACTER_WIDTH = 0.58 * FONT_SIZE
MAX_LABEL_LENGTH = 24
MAX_LABEL_COUNT = 24
MAX_LABEL_CANDIDATES = 200
MARKER_RADIUS = 5.0
SCALE_BAR_MARGIN = 12
BOUNDARY_TOLERANCE = 0.4


class Anchor(NamedTuple):
    """Something that may get a label. One without a marker is labelled at its position, and others beside it."""

    name: str
    latitude: float
    longitude: float
    has_marker: bool = True


class Label(NamedTuple):
    """`x` and `y` are the centre of the text."""

    text: str
    x: float
    y: float
    is_area: bool


@dataclass(frozen=True)
class MapScene:
    """`outlines` are closed rings, `[vertex, (x, y)]`. The scale bar starts `SCALE_BAR_MARGIN` from the lower left."""

    frame: MapFrame
    outlines: list[np.ndarray]
    labels: list[Label]

    @classmethod
    def create(cls, frame: MapFrame, anchors: Sequence[Anchor], boundaries: Boundaries | None) -> MapScene:
        """Label as many of `anchors` as fit, in their order."""
        scene = cls(frame, [], [])
        tolerance_degrees = BOUNDARY_TOLERANCE / scene.pixels_per_km / 111
        rings = map(scene.to_pixels, boundaries.list_rings(tolerance_degrees) if boundaries else ())
        size = np.array([scene.width, scene.height])
        outlines = [ring for ring in rings if (ring.max(axis=0) > 0).all() and (ring.min(axis=0) < size).all()]
        return cls(frame, outlines, _place_labels(scene, anchors))

    @property
    def width(self) -> int:
        return WIDTH

    @property
    def height(self) -> int:
        return round(self.frame.height_km * self.pixels_per_km)

    @property
    def pixels_per_km(self) -> float:
        return WIDTH / self.frame.width_km

    @property
    def scale_bar_km(self) -> float:
        """The longest round distance within a quarter of the width."""
        max_km = self.frame.width_km / 4
        magnitude = 10 ** floor(log10(max_km))
        return max(factor * magnitude for factor in (1, 2, 5) if factor * magnitude <= max_km)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Return `[point, (x, y)]` for `points[point, (latitude, longitude)]`."""
        east, north = self.frame.project(points).T
        return np.column_stack([east, self.frame.height_km - north]) * self.pixels_per_km

    def locate(self, latitude: float | None, longitude: float | None) -> tuple[float, float]:
        x, y = self.to_pixels(np.array([[latitude, longitude]], float))[0].round(1).tolist()
        return x, y


def list_station_anchors(stations: Sequence[Station]) -> list[Anchor]:
    """Return an anchor for each station that has a position, those in background air first."""
    return [
        Anchor(station.name or station.id, station.latitude, station.longitude)
        for station in sorted(stations, key=lambda station: station.type in ("traffic", "industrial"))
        if station.latitude is not None and station.longitude is not None
    ]


def _place_labels(scene: MapScene, anchors: Sequence[Anchor]) -> list[Label]:
    """Give each label the first position at which it covers no marker, no other label and not the scale bar."""
    positions = scene.to_pixels(np.array([anchor[1:3] for anchor in anchors], float).reshape(-1, 2))
    size = np.array([scene.width, scene.height])
    has_marker = np.array([anchor.has_marker for anchor in anchors], bool)
    markers = positions[has_marker]
    # Each obstacle is its centre, its half width and its half height.
    obstacles = [(0, scene.height, 2 * SCALE_BAR_MARGIN + scene.scale_bar_km * scene.pixels_per_km, 32)]
    labels = []
    for anchor, position in list(zip(anchors, positions, strict=True))[:MAX_LABEL_CANDIDATES]:
        if len(labels) == MAX_LABEL_COUNT:
            break
        text = anchor.name if len(anchor.name) <= MAX_LABEL_LENGTH else anchor.name[: MAX_LABEL_LENGTH - 1] + "…"
        half_size = np.array([len(text) * CHARACTER_WIDTH / 2, FONT_SIZE / 2 + 1])
        across, down = half_size + MARKER_RADIUS + 1
        offsets = [(0, -down), (0, down), (across, 0), (-across, 0)]
        if not anchor.has_marker:
            offsets = [(0, 0), *offsets[:2]]
        # A label keeps clear of other markers, so that it cannot be taken for theirs.
        other_markers = markers[(markers != position).any(axis=1)]
        clearance = MARKER_RADIUS * (2 if anchor.has_marker else 1)
        boxes = np.concatenate([obstacles, np.pad(other_markers, [(0, 0), (0, 2)], constant_values=clearance)])
        for centre in position + np.array(offsets):
            is_inside = (centre >= half_size).all() and (centre <= size - half_size).all()
            if is_inside and not (np.abs(boxes[:, :2] - centre) < boxes[:, 2:] + half_size).all(axis=1).any():
                x, y = centre.round(1).tolist()
                labels.append(Label(text, x, y, not anchor.has_marker))
                obstacles.append((x, y, *(half_size + 3)))
                break
    return labels
