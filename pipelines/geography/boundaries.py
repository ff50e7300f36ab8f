"""The areas of `map.boundaries`: their cells, their annual means and their outlines."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import ceil, cos, radians, sqrt
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ...models.core.region import KM_PER_DEGREE
from ...models.spatial.areas import AreaCells
from .geojson import Area

MAX_CANDIDATE_CELLS = 200_000
"""Bounds the grid over an area that fills little of its bounding box."""
MAX_OUTLINE_VERTICES = 100
MAX_OUTLINE_COUNT = 20


class Boundaries:
    """Points are `[point, (latitude, longitude)]`.

    Attributes:
        areas: The named areas, by name.
    """

    def __init__(self, areas: Sequence[Area]) -> None:
        self.areas = {area.name: area for area in areas if area.name}
        self._annual_areas = [area for area in areas if area.annual_means]
        self._cells: dict[tuple[str, int], AreaCells] = {}

    @property
    def has_annual_means(self) -> bool:
        return bool(self._annual_areas)

    def is_near_any(self, points: Sequence[tuple[float, float]], max_degrees: float) -> bool:
        """Return whether the bounding box of a named area is within `max_degrees` of one of `points`."""
        boxes = shapely.envelope([area.shape for area in self.areas.values()])
        return bool(shapely.dwithin(boxes, shapely.MultiPoint(np.array(points)[:, ::-1]), max_degrees).any())

    def to_geojson_geometry(self, name: str) -> dict[str, Any]:
        """Return the area `name`, with the winding order of RFC 7946."""
        return shapely.orient_polygons(self.areas[name].shape).__geo_interface__

    def find_annual_means(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return, by pollutant, `[point]` the mean of the smallest polygon that has one; NaN outside them."""
        return {pollutant: _look_up_values(*index, points) for pollutant, index in self._annual_indices.items()}

    def get_cells(self, name: str, cell_count: int) -> AreaCells:
        """Return about `cell_count` cells of the area `name`."""
        if (name, cell_count) not in self._cells:
            area = self.areas[name]
            points = _cover_with_points(area.shape, cell_count)
            area_km2 = compute_area_km2(area.shape)
            densities = _look_up_values(*self._density_index, points)
            population = area.population
            if population is None and np.isfinite(densities).mean() > 0.95:
                population = float(np.nanmean(densities) * area_km2)
            weights = np.nan_to_num(densities) if np.nansum(densities) else np.ones(len(points))
            cells = AreaCells(points, area_km2, population, weights / weights.sum(), self.find_annual_means(points))
            self._cells[name, cell_count] = cells
        return self._cells[name, cell_count]

    def list_rings(self, tolerance_degrees: float) -> list[np.ndarray]:
        """Return the named areas' rings for drawing, without the detail below `tolerance_degrees`."""
        shapes = shapely.simplify(
            [area.shape for area in self.areas.values()], tolerance_degrees, preserve_topology=False
        )
        rings = shapely.get_rings(shapely.get_parts(shapes))
        return [shapely.get_coordinates(ring)[:, ::-1] for ring in rings if not ring.is_empty]

    def list_outlines(self, name: str) -> list[np.ndarray]:
        """Return closed, anticlockwise rings of few points that enclose the area `name`; none if there is no such area.

        Holes are filled, and simplifying only enlarges a ring, so that a warning reaches everyone in the area.
        """
        if name not in self.areas:
            return []
        shape = self.areas[name].shape
        parts = shapely.get_parts(shape)
        if len(parts) > MAX_OUTLINE_COUNT:
            parts = [shape.convex_hull]
        return [_simplify_outline(shapely.Polygon(shapely.get_exterior_ring(part))) for part in parts]

    @cached_property
    def _annual_indices(self) -> dict[str, tuple[shapely.STRtree, np.ndarray]]:
        pollutants = sorted({pollutant for area in self._annual_areas for pollutant in area.annual_means})
        return {
            name: _build_index(
                (area, area.annual_means[name]) for area in self._annual_areas if name in area.annual_means
            )
            for name in pollutants
        }

    @cached_property
    def _density_index(self) -> tuple[shapely.STRtree, np.ndarray]:
        return _build_index(
            (area, area.population / compute_area_km2(area.shape))
            for area in self.areas.values()
            if area.population is not None
        )


def compute_area_km2(shape: BaseGeometry) -> float:
    """Return the area in the sinusoidal projection, which preserves it."""
    centre_longitude = shape.bounds[0]

    def project(coordinates: np.ndarray) -> np.ndarray:
        longitudes, latitudes = coordinates.T
        return np.column_stack([(longitudes - centre_longitude) * np.cos(np.radians(latitudes)), latitudes])

    return shapely.transform(shape, project).area * KM_PER_DEGREE**2


def _build_index(items: Iterable[tuple[Area, float]]) -> tuple[shapely.STRtree, np.ndarray]:
    """Return a tree of the areas, the smallest first, and their values followed by NaN."""
    ordered = sorted(items, key=lambda item: item[0].shape.area)
    return shapely.STRtree([area.shape for area, _ in ordered]), np.array([*(value for _, value in ordered), np.nan])


def _look_up_values(tree: shapely.STRtree, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `[point]` the value of the first polygon that contains it."""
    point_indices, polygon_indices = tree.query(shapely.points(points[:, ::-1]))
    shapely.prepare(tree.geometries)
    latitudes, longitudes = points[point_indices].T
    is_inside = shapely.intersects_xy(tree.geometries[polygon_indices], longitudes, latitudes)
    first_indices = np.full(len(points), len(values) - 1)
    np.minimum.at(first_indices, point_indices[is_inside], polygon_indices[is_inside])
    return values[first_indices]


def _cover_with_points(shape: BaseGeometry, count: int) -> np.ndarray:
    """Return the centres of about `count` equal cells inside `shape`, and at least one point."""
    west, south, east, north = shape.bounds
    width = east - west
    height = north - south
    candidate_count = min(count * width * height / shape.area, MAX_CANDIDATE_CELLS)
    aspect_ratio = width * cos(radians((south + north) / 2)) / height
    column_count = min(ceil(sqrt(candidate_count * aspect_ratio)), ceil(candidate_count))
    row_count = ceil(candidate_count / column_count)
    longitudes, latitudes = np.meshgrid(
        west + width * (np.arange(column_count) + 0.5) / column_count,
        south + height * (np.arange(row_count) + 0.5) / row_count,
    )
    shapely.prepare(shape)
    is_inside = shapely.contains_xy(shape, longitudes, latitudes)
    if not is_inside.any():
        return shapely.get_coordinates(shape.representative_point())[:, ::-1]
    points = np.column_stack([latitudes[is_inside], longitudes[is_inside]])
    # A thin area that happens to lie along the grid can catch far more centres than its size suggests.
    return points[:: ceil(len(points) / (2 * count))]


def _simplify_outline(polygon: shapely.Polygon) -> np.ndarray:
    outline = polygon
    tolerance = polygon.length / (50 * MAX_OUTLINE_VERTICES)
    while shapely.get_num_coordinates(outline) > MAX_OUTLINE_VERTICES:
        enlarged = polygon.simplify(tolerance).buffer(1.1 * tolerance, join_style="mitre", mitre_limit=2)
        outline = shapely.Polygon(shapely.get_exterior_ring(enlarged))
        tolerance *= 1.5
    return shapely.get_coordinates(shapely.orient_polygons(outline))[:, ::-1]
