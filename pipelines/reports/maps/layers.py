"""The forecast map's content, independent of its language: a layer for each view and day."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from hashlib import sha256
from itertools import groupby
from typing import Literal, NamedTuple

import contourpy
import numpy as np

from ....models.alerts.location_estimates import PointEstimates
from ....models.alerts.rules import AveragingPeriod, Rule, Threshold
from ....models.core.quality_control import MAX_FEED_LAG_HOURS
from ....models.core.region import Station
from ...spatial.grid import ForecastGrid
from ...spatial.outlook import PollutantOutlook, SpatialOutlook
from ...spatial.rows import Location, PlaceRow, build_place_rows, list_locations
from .scene import Anchor, MapScene, list_station_anchors

DEFAULT_THRESHOLD = 50
LEVEL_FACTORS = (0.2, 0.4, 0.6, 0.8, 1, 1.4, 2)
"""The edges of the bands, as multiples of the lowest threshold."""
LEVEL_COLOURS = ("#eef6fb", "#cfe5f2", "#a9d0e6", "#e3e9b4", "#fbe381", "#f5a35c", "#d9534a", "#8e2a6b")
PROBABILITY_EDGES = (0.05, 0.2, 0.5, 0.8)
PROBABILITY_COLOURS = ("#f7f4fa", "#dcd0ea", "#b79fd6", "#8a62b8", "#5a2d8c")
MIN_MAPPED_PROBABILITY = 0.02
"""A rule above the lowest gets a view only if some station has this probability."""

type LayerKey = tuple[str, date]
"""A pollutant and a day."""


class MapItem(NamedTuple):
    """A location or a station, at a position in pixels. An area has no `shape`, and so no marker."""

    name: str
    shape: Literal["place", "station", "hotspot"] | None
    x: float
    y: float


class Reading(NamedTuple):
    """A location's value in a layer: µg/m³ with its 80% range, or a probability. None means unknown."""

    value: float | None
    q10: float | None = None
    q90: float | None = None


@dataclass(frozen=True)
class MapLayer:
    """One view on one day.

    Attributes:
        bands: The colour and the SVG path of each band that occurs, from the lowest. Each is drawn over the last.
        readings: One for each of `ForecastMap.items`.
    """

    day: date
    bands: list[tuple[str, str]]
    readings: list[Reading]

    @cached_property
    def ranking(self) -> list[int]:
        """The indices of `readings`, the highest first and the unknown last."""
        values = [-1 if reading.value is None else reading.value for reading in self.readings]
        return sorted(range(len(values)), key=lambda index: -values[index])


@dataclass(frozen=True)
class MapView:
    """A pollutant's legal statistic or, with a `threshold`, the probability of exceeding it.

    Attributes:
        edges: Between the bands, which have `colours`.
        unknown_path: The SVG path of the area that is out of reach.
    """

    pollutant: str
    period: AveragingPeriod
    threshold: Threshold | None
    edges: tuple[float, ...]
    colours: tuple[str, ...]
    unknown_path: str
    layers: list[MapLayer]

    @property
    def days(self) -> list[date]:
        return [layer.day for layer in self.layers]

    def find_layer(self, day: date) -> MapLayer | None:
        return next((layer for layer in self.layers if layer.day == day), None)

    def get_colour(self, value: float | None) -> str | None:
        return None if value is None else self.colours[bisect_right(self.edges, value)]


@dataclass(frozen=True)
class ForecastMap:
    """The first of `views` is that of the highest risk.

    Attributes:
        items: `location_count` places and areas, and then the stations.
        boundary_path: The SVG path of the scene's outlines.
        digest: Identifies the issues, `items` and `boundary_path`, in hexadecimal.
    """

    scene: MapScene
    items: list[MapItem]
    location_count: int
    boundary_path: str
    views: list[MapView]
    digest: str

    @property
    def days(self) -> list[date]:
        return sorted({day for view in self.views for day in view.days})

    def select_layers(self, layer_keys: Container[LayerKey]) -> ForecastMap | None:
        """Return the map with only the layers of `layer_keys`; None if none is left."""
        views = [
            replace(view, layers=[layer for layer in view.layers if (view.pollutant, layer.day) in layer_keys])
            for view in self.views
        ]
        views = _sort_by_risk(views)
        return replace(self, views=views) if views else None


def build_forecast_map(spatial: SpatialOutlook) -> ForecastMap | None:
    """Return the layers of each pollutant and day; None without any, or without positions."""
    if not spatial.stations:
        return None
    grid = ForecastGrid.from_outlook(spatial)
    locations = list_locations(spatial)
    anchors = [
        Anchor(item.name, item.latitude, item.longitude, not item.is_area) for item in locations if item.kind != "zone"
    ]
    scene = MapScene.create(grid.frame, anchors + list_station_anchors(spatial.stations), spatial.boundaries)
    rows = build_place_rows(spatial, locations, list(spatial.days_by_index.values()))
    builder = _ViewBuilder(grid, scene, locations, rows)
    views = _sort_by_risk(
        [view for pollutant in spatial.pollutants.values() for view in builder.build_views(pollutant)]
    )
    if not views:
        return None
    items = _list_items(scene, locations, spatial.stations)
    boundary_path = format_path(scene.outlines)
    issues = [(summary.region.name, summary.issue_hour) for summary in spatial.summaries]
    digest = sha256(repr((issues, items, boundary_path)).encode()).hexdigest()
    return ForecastMap(scene, items, len(locations), boundary_path, views, digest)


def _list_items(scene: MapScene, locations: Sequence[Location], stations: Sequence[Station]) -> list[MapItem]:
    items = [
        MapItem(item.name, None if item.is_area else "place", *scene.locate(item.latitude, item.longitude))
        for item in locations
    ]
    for station in stations:
        shape = "hotspot" if station.type in ("traffic", "industrial") else "station"
        items.append(MapItem(station.name or station.id, shape, *scene.locate(station.latitude, station.longitude)))
    return items


def _sort_by_risk(views: Sequence[MapView]) -> list[MapView]:
    """Return the `views` that have a layer, grouped by pollutant as they are, the highest risk first."""
    groups = [list(group) for _, group in groupby(views, key=lambda view: view.pollutant)]
    return [view for group in sorted(groups, key=_get_risk, reverse=True) for view in group if view.layers]


def _choose_level_edges(thresholds: Sequence[float]) -> tuple[float, ...]:
    """Return `LEVEL_FACTORS` times the lowest of `thresholds`. The next and the highest replace their nearest edges."""
    lowest, *higher = sorted(set(thresholds)) or [DEFAULT_THRESHOLD]
    del higher[1:-1]
    edges = [round(factor * lowest, 1) for factor in LEVEL_FACTORS]
    upper_edges = sorted(edges[-2:], key=lambda edge: min((abs(edge - value) for value in higher), default=0))
    return (*edges[:-2], *sorted([*higher, *upper_edges[len(higher) :]]))


def _get_risk(views: list[MapView]) -> float:
    """Return the highest value of a pollutant, relative to its scale."""
    level_view = views[0]
    values = [layer.readings[layer.ranking[0]].value or 0 for layer in level_view.layers]
    return max(values, default=0) / level_view.edges[-1]


class _ViewBuilder:
    def __init__(
        self,
        grid: ForecastGrid,
        scene: MapScene,
        locations: Sequence[Location],
        rows: Sequence[PlaceRow],
    ) -> None:
        self._grid = grid
        self._spatial = grid.spatial
        self._scene = scene
        self._locations = locations
        self._rows = {(row["name"], row["kind"], row["pollutant"], row["date"]): row for row in rows}

    def build_views(self, pollutant: PollutantOutlook) -> list[MapView]:
        """Return the view of the level, and then those of the probabilities."""
        estimates = self._grid.estimate(pollutant)
        unknown_path = f"M0 0H{self._scene.width}V{self._scene.height}H0Z"
        if estimates and pollutant.interpolator:
            unknown_path = self._trace_area_above(estimates.coverage.distances_km, pollutant.interpolator.reach_km)
        edges = _choose_level_edges([rule.threshold for rule in pollutant.rules if rule.period == pollutant.period])
        views = [MapView(pollutant.name, pollutant.period, None, edges, LEVEL_COLOURS, unknown_path, [])]
        self._add_layers(views[0], pollutant, None, estimates)
        for index, rule in enumerate(pollutant.rules):
            if index == 0 or self._get_max_station_probability(rule) >= MIN_MAPPED_PROBABILITY:
                scale = PROBABILITY_EDGES, PROBABILITY_COLOURS
                views.append(MapView(pollutant.name, rule.period, rule.threshold_record, *scale, unknown_path, []))
                self._add_layers(views[-1], pollutant, rule, estimates)
        return views

    def _add_layers(
        self, view: MapView, pollutant: PollutantOutlook, rule: Rule | None, estimates: PointEstimates | None
    ) -> None:
        values = None
        if estimates and rule is None:
            values = estimates.compute_mean(pollutant.legal_statistic, masks_unknown=False)
        elif estimates and rule and pollutant.rules[rule] in pollutant.interpolators:
            values = estimates.compute_probability(rule, pollutant.rules[rule], masks_unknown=False)
        for day_index in self._spatial.days_by_index:
            day = self._spatial.dates[day_index]
            if rule and not rule.is_in_force(day):
                continue
            bands = [] if values is None else self._trace_bands(values[day_index], view)
            rows = [self._rows[item.name, item.kind, pollutant.name, day.isoformat()] for item in self._locations]
            readings = [_get_row_reading(row, view) for row in rows]
            station_readings = self._find_station_readings(pollutant.name, rule, day_index)
            readings += [station_readings.get(station.id, Reading(None)) for station in self._spatial.stations]
            view.layers.append(MapLayer(day, bands, readings))

    def _trace_bands(self, values: np.ndarray, view: MapView) -> list[tuple[str, str]]:
        """Return `MapLayer.bands`. A band includes the higher ones, so that each contour is stored once."""
        lower_edges = (-np.inf, *view.edges)
        lowest_index = bisect_right(view.edges, np.fmin.reduce(values))
        bands = [
            (view.colours[index], self._trace_area_above(values, lower_edges[index]))
            for index in range(lowest_index, len(lower_edges))
        ]
        return [(colour, path) for colour, path in bands if path]

    def _trace_area_above(self, values: np.ndarray, edge: float) -> str:
        """Return the SVG path, for the even-odd rule, around the cells whose `values` exceed `edge`."""
        row_count, column_count = self._grid.shape
        generator = contourpy.contour_generator(
            np.linspace(0, self._scene.width, column_count),
            np.linspace(self._scene.height, 0, row_count),
            values.reshape(row_count, column_count),
            fill_type=contourpy.FillType.ChunkCombinedOffset,
        )
        (points,), (offsets,) = generator.filled(edge, np.inf)  # pyright: ignore[reportAssignmentType]
        return "" if points is None or offsets is None else format_path(np.split(points, offsets[1:-1]))

    def _get_max_station_probability(self, rule: Rule) -> float:
        outlooks = [summary.alert_outlook for summary in self._spatial.summaries]
        return max(
            np.nan_to_num(outlook.probability[outlook.thresholds.index(rule.threshold_record)]).max()
            for outlook in outlooks
            if rule.threshold_record in outlook.thresholds
        )

    def _find_station_readings(self, pollutant: str, rule: Rule | None, day_index: int) -> dict[str, Reading]:
        """Return the stations' own forecasts by id, except where their readings have stopped."""
        readings = {}
        for summary in self._spatial.summaries:
            outlook = summary.alert_outlook
            if pollutant not in summary.region.pollutants or (rule and rule.threshold_record not in outlook.thresholds):
                continue
            pollutant_index = summary.region.pollutants.index(pollutant)
            statistics = summary.legal_statistics
            columns = [
                array[day_index, :, pollutant_index] for array in (statistics.mean, statistics.q10, statistics.q90)
            ]
            if rule:
                columns = [outlook.probability[outlook.thresholds.index(rule.threshold_record), day_index]]
            for index, station_id in enumerate(summary.region.station_ids):
                if summary.age_hours[index, pollutant_index] <= MAX_FEED_LAG_HOURS and np.isfinite(columns[0][index]):
                    readings[station_id] = Reading(*(float(column[index]) for column in columns))
        return readings


def _get_row_reading(row: PlaceRow, view: MapView) -> Reading:
    if view.threshold:
        return Reading(row[f"chance_{view.threshold.id}"])
    return Reading(row["value"], row["value_q10"], row["value_q90"])


def format_path(rings: Sequence[np.ndarray]) -> str:
    """Return closed `rings[vertex, (x, y)]` as an SVG path with relative coordinates, to a tenth of a pixel."""
    parts = []
    for ring in rings:
        tenths = np.rint(10 * ring).astype(int)
        start, *steps = (np.diff(tenths, axis=0, prepend=0) / 10).tolist()
        parts.append(f"M{start[0]:g} {start[1]:g}l" + " ".join(f"{dx:g} {dy:g}" for dx, dy in steps) + "z")
    return "".join(parts)
