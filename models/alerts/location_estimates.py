"""A pollutant's interpolated distribution at some points or areas, and the probability of each rule there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..spatial.areas import AreaCells
from ..spatial.field import Statistic
from ..spatial.kriging import Interpolator, PointWeights
from .assessment import FORECAST_DAYS
from .probability import estimate_run_probability
from .rules import Rule

type Interpolators = Mapping[Statistic, Interpolator]


class Coverage(NamedTuple):
    """For each location: whether it is within reach, its distance from a station, and whether it has its own mean."""

    is_known: np.ndarray
    distances_km: np.ndarray
    has_own_mean: np.ndarray


class LocationEstimates:
    """Results are `[FORECAST_DAYS, location]`, NaN where unknown, and are computed on first use.

    Args:
        interpolators: One pollutant's. They must include `legal_statistic`.
    """

    def __init__(self, interpolators: Interpolators, legal_statistic: Statistic) -> None:
        self.interpolators = interpolators
        self.legal_statistic = legal_statistic
        self._samples: dict[Statistic, np.ndarray] = {}

    @cached_property
    def coverage(self) -> Coverage:
        raise NotImplementedError

    def compute_mean(self, statistic: Statistic, *, masks_unknown: bool = True) -> np.ndarray:
        """Without `masks_unknown`, locations out of reach keep their values, from which a map traces smooth bands."""
        means = self._get_samples(statistic).mean(axis=1)
        return self._mask_unknown(means) if masks_unknown else means

    def compute_range(self, statistic: Statistic) -> np.ndarray:
        """Return `[(first decile, ninth decile), day, location]`."""
        ordered = np.sort(self._get_samples(statistic), axis=1)
        count = ordered.shape[1]
        # The mean of the two samples beside each decile.
        ranks = np.array([[count // 10, (count - 1) // 10], [9 * count // 10, (9 * count - 1) // 10]])
        return self._mask_unknown(ordered[:, ranks].mean(axis=2).swapaxes(0, 1))

    def compute_probability(self, rule: Rule, statistic: Statistic, *, masks_unknown: bool = True) -> np.ndarray:
        """Return the probability that the location itself exceeds `rule`, whatever area the rule asks of a zone."""
        probability = estimate_run_probability(rule, self._get_samples(statistic, rule.days - 1))
        return self._mask_unknown(probability) if masks_unknown else probability

    def _get_samples(self, statistic: Statistic, past_day_count: int = 0) -> np.ndarray:
        day_count = past_day_count + len(FORECAST_DAYS)
        if len(self._samples.get(statistic, ())) < day_count:
            self._samples[statistic] = self._draw_samples(statistic, range(-past_day_count, len(FORECAST_DAYS)))
        return self._samples[statistic][-day_count:]

    def _draw_samples(self, statistic: Statistic, days: range) -> np.ndarray:
        """Return `[day, sample, location]` in µg/m³."""
        raise NotImplementedError

    def _mask_unknown(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.coverage.is_known, values, np.nan)


class PointEstimates(LocationEstimates):
    """Estimates at `points[point, (latitude, longitude)]`, whose `annual_means[point]` are NaN where unknown."""

    def __init__(
        self, interpolators: Interpolators, legal_statistic: Statistic, points: np.ndarray, annual_means: np.ndarray
    ) -> None:
        super().__init__(interpolators, legal_statistic)
        self._points = points
        self._annual_means = annual_means
        self._weights: dict[Statistic, PointWeights] = {}

    @cached_property
    def coverage(self) -> Coverage:
        weights = self._get_weights(self.legal_statistic)
        is_known = weights.distances_km <= self.interpolators[self.legal_statistic].reach_km
        return Coverage(is_known, weights.distances_km, weights.has_own_mean)

    def _get_weights(self, statistic: Statistic) -> PointWeights:
        if statistic not in self._weights:
            self._weights[statistic] = self.interpolators[statistic].compute_weights(self._points, self._annual_means)
        return self._weights[statistic]

    def _draw_samples(self, statistic: Statistic, days: range) -> np.ndarray:
        return self.interpolators[statistic].sample_points(self._get_weights(statistic), days)


class AreaEstimates(LocationEstimates):
    """Estimates of the mean over each of `areas`."""

    def __init__(self, interpolators: Interpolators, legal_statistic: Statistic, areas: Sequence[AreaCells]) -> None:
        super().__init__(interpolators, legal_statistic)
        self._areas = areas
        self._weights: dict[Statistic, list[PointWeights]] = {}

    @cached_property
    def coverage(self) -> Coverage:
        reach_km = self.interpolators[self.legal_statistic].reach_km
        rows = [
            (
                area.is_within_reach(weights.distances_km, reach_km),
                weights.distances_km.min(),
                any(weights.has_own_mean),
            )
            for area, weights in zip(self._areas, self._get_weights(self.legal_statistic), strict=True)
        ]
        return Coverage(*map(np.array, zip(*rows, strict=True)))

    def _get_weights(self, statistic: Statistic) -> list[PointWeights]:
        if statistic not in self._weights:
            interpolator = self.interpolators[statistic]
            self._weights[statistic] = [
                interpolator.compute_weights(area.points, area.annual_means.get(statistic.pollutant))
                for area in self._areas
            ]
        return self._weights[statistic]

    def _draw_samples(self, statistic: Statistic, days: range) -> np.ndarray:
        interpolator = self.interpolators[statistic]
        means = [interpolator.sample_area(weights, days).mean(axis=-1) for weights in self._get_weights(statistic)]
        return np.stack(means, axis=-1)
