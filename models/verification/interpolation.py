"""Scores of the interpolation: tomorrow's daily mean at each background station, from the other stations' forecasts."""

from collections import defaultdict
from copy import replace
from typing import NamedTuple

import numpy as np

from ..alerts.assessment import AssessmentInputs
from ..alerts.station_fields import build_station_field
from ..core.daily import compute_valid_daily_means
from ..core.history import History
from ..forecast.blend import BlendedIssue
from ..spatial.field import StationField, Statistic, merge_fields
from ..spatial.fit import MIN_STATION_COUNT
from ..spatial.kriging import Interpolator, compute_distances_km


class LeftOutCase(NamedTuple):
    """One station on one day, in µg/m³.

    Attributes:
        is_known: Whether the station is within the interpolation's reach of the others.
        mean, q10, q90: The interpolated forecast.
        nearest: The forecast of the nearest other background station.
        own: The station's own forecast.
    """

    pollutant: str
    station: str
    day_start_hour: int
    is_known: bool
    observed: float
    mean: float
    q10: float
    q90: float
    nearest: float
    own: float


class InterpolationScorer:
    """Collects the bulletins of all regions, since a map is made from all of them together."""

    def __init__(self) -> None:
        self._days: dict[tuple[str, int], list[tuple[StationField, np.ndarray]]] = defaultdict(list)

    def add_issue(self, issue: BlendedIssue, history: History) -> None:
        region = issue.region
        if not region.is_bulletin_hour(issue.hour):
            return
        inputs = AssessmentInputs(issue)
        for index, pollutant in enumerate(region.pollutants):
            field = build_station_field(inputs, Statistic(pollutant, "day", 1, -region.day_offset % 24))
            if field is None:
                continue
            first_row = field.today_start_hour + 24 - history.start_hour
            stations = [region.station_ids.index(station_id) for station_id in field.station_ids]
            (observed,) = compute_valid_daily_means(history.readings[None, first_row : first_row + 24, stations, index])
            # Only tomorrow's samples are kept, as the field's first day.
            field = replace(field, today_start_hour=field.today_start_hour + 24, samples=field.samples[1:2].copy())
            self._days[pollutant, field.today_start_hour].append((field, observed))

    def list_cases(self) -> list[LeftOutCase]:
        """Return the measured station-days on which enough other stations were reporting."""
        cases = []
        for (pollutant, day_start_hour), regions in self._days.items():
            field = merge_fields([field for field, _ in regions])
            if len(field.station_ids) <= MIN_STATION_COUNT:
                continue
            interpolator = Interpolator(field)
            weights = interpolator.compute_leave_one_out_weights()
            (samples,) = interpolator.sample_points(weights, range(1))
            own_means = field.samples[0].mean(axis=0, dtype=float)
            distances_km = compute_distances_km(field.coordinates, field.coordinates)
            np.fill_diagonal(distances_km, np.inf)
            columns = (
                weights.distances_km <= interpolator.reach_km,
                np.concatenate([observed for _, observed in regions]),
                samples.mean(axis=0),
                *np.quantile(samples, [0.1, 0.9], axis=0),
                own_means[distances_km.argmin(axis=1)],
                own_means,
            )
            rows = zip(field.station_ids, *(column.tolist() for column in columns), strict=True)
            cases += [LeftOutCase(pollutant, station_id, day_start_hour, *values) for station_id, *values in rows]
        return [case for case in cases if np.isfinite(case.observed)]
