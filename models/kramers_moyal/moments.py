"""Conditional moments on a grid, and the Kramers-Moyal coefficients that follow (the paper's Equations 9 and 10).

A series is `[time]` or `[time, variable]` at even steps, with NaN in gaps. Rates are per step. As in the paper the
noise has variance 2, so D2 = M2 / (2 tau).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from ..errors import InputError
from .polynomial import get_symmetric_indices, get_upper_triangle_indices

MIN_INCREMENTS_PER_CELL = 20
"""A cell with fewer increments has no estimate."""
_RANGE_SAMPLE_SIZE = 5000
"""The number of values sampled from a long series to find its range, unless it is mostly gaps."""
_CHUNK_STEPS = 1 << 14
"""Steps processed at once; few enough to fit in the CPU cache."""


@dataclass(frozen=True)
class Grid:
    """`bin_count` equal cells along each variable, from `low[variable]` to `high[variable]`."""

    low: np.ndarray
    high: np.ndarray
    bin_count: int

    @classmethod
    def from_series(cls, series: np.ndarray, bin_count: int | None = None) -> Grid:
        """Build a grid over the central 99% of each variable, by default with as many cells as the data can fill.

        Raises:
            InputError: If a variable is constant or has too few values.
        """
        series = as_columns(series)
        stride = len(series) // _RANGE_SAMPLE_SIZE | 1
        if 2 * np.count_nonzero(np.isnan(series[::stride])) > len(series) // stride:
            stride = 1
        sorted_values = np.sort(series[::stride].T)
        counts = [int(values.searchsorted(np.nan)) for values in sorted_values]
        if min(counts) < 2 * MIN_INCREMENTS_PER_CELL:
            raise InputError(
                f"Drift and diffusion need at least {2 * MIN_INCREMENTS_PER_CELL} values, and there are {min(counts)}."
            )
        bounds = [(values[n // 200], values[n - 1 - n // 200]) for values, n in zip(sorted_values, counts, strict=True)]
        if any(low == high for low, high in bounds):
            raise InputError("A constant series has no drift or diffusion. Choose one that varies.")
        max_bin_count = int((stride * min(counts)) ** (1 / (len(bounds) + 1)) / 2.4)
        low, high = np.array(bounds).T
        return cls(low, high, bin_count or min(max(max_bin_count, 5), 30 // len(bounds)))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.bin_count,) * len(self.low)

    @property
    def axes(self) -> np.ndarray:
        """`[variable, bin]` centres."""
        return (self.low + (np.arange(self.bin_count)[:, None] + 0.5) * (self.high - self.low) / self.bin_count).T

    @property
    def centres(self) -> np.ndarray:
        """`[*shape, variable]`."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1)

    def find_cell_indices(self, points: np.ndarray) -> np.ndarray:
        """Return the flat cell index of each of `points[variable, point]`.

        Each axis has `bin_count + 1` bins. Bin 0 takes NaN and the values outside the grid.
        """
        cell = None
        for values, low, high in zip(points, self.low.tolist(), self.high.tolist(), strict=True):
            width = (high - low) / self.bin_count
            position = values - (low - width)
            position *= 1 / width
            position[~(position < self.bin_count + 1)] = 0
            index = position.clip(0, self.bin_count, out=position).astype(np.intp)
            cell = index if cell is None else cell * (self.bin_count + 1) + index
        return np.asarray(cell)


@dataclass(frozen=True)
class Coefficients:
    """Estimates in each cell of `grid`; NaN in a cell with fewer than `MIN_INCREMENTS_PER_CELL` increments.

    Attributes:
        increment_count: `[*shape]`.
        drift: `[*shape, variable]` D1, and `drift_error` its standard error.
        diffusion: `[*shape, variable, variable]` D2, and `diffusion_error` its standard error.
    """

    grid: Grid
    increment_count: np.ndarray
    drift: np.ndarray
    diffusion: np.ndarray
    drift_error: np.ndarray
    diffusion_error: np.ndarray

    @property
    def has_estimate(self) -> np.ndarray:
        """`[*shape]` which cells have estimates."""
        return ~np.isnan(self.drift[..., 0])


@dataclass(frozen=True)
class ConditionalMoments:
    """Sums over the increments that start in each cell. `+` combines those of two segments of a series.

    Attributes:
        sums: `[*shape, term]` of 1, each increment, each product of two, and each such product squared.
    """

    grid: Grid
    sums: np.ndarray

    @classmethod
    def of(cls, series: np.ndarray, grid: Grid, lag: int = 1) -> ConditionalMoments:
        """Accumulate the increments of `series` over `lag` steps, except those that span a gap."""
        series = as_columns(series)
        size = len(grid.low)
        pairs = list(combinations_with_replacement(range(size), 2))
        sums = np.zeros((1 + size + 2 * len(pairs), (grid.bin_count + 1) ** size))
        for start in range(0, len(series) - lag, _CHUNK_STEPS):
            chunk = np.ascontiguousarray(series[start : start + _CHUNK_STEPS + lag].T)
            increments = chunk[:, lag:] - chunk[:, :-lag]
            cell = grid.find_cell_indices(chunk[:, :-lag])
            is_missing = np.isnan(chunk)
            if is_missing.any():
                is_gap = np.logical_or.reduce(is_missing)
                for step in range(1, lag + 1):
                    cell[is_gap[step : step + len(cell)]] = 0
            products = [increments[i] * increments[j] for i, j in pairs]
            terms = None, *increments, *products, *map(np.square, products)
            for total, term in zip(sums, terms, strict=True):
                total += np.bincount(cell, term, len(total))
        return cls(grid, sums.T.reshape(*[grid.bin_count + 1] * size, -1)[(slice(1, None),) * size])

    def __add__(self, other: ConditionalMoments) -> ConditionalMoments:
        return ConditionalMoments(self.grid, self.sums + other.sums)

    @property
    def coefficients(self) -> Coefficients:
        """M1 and M2 / 2, with their standard errors: the paper's D1 and D2 if the lag is one step."""
        size = len(self.grid.low)
        count = self.sums[..., :1]
        means = self.sums / np.where(count < MIN_INCREMENTS_PER_CELL, np.nan, count)
        pair_indices = get_symmetric_indices(size)
        pair_count = len(get_upper_triangle_indices(size)[0])
        first_moment = means[..., 1 : 1 + size]
        second_moment = means[..., 1 + size + pair_indices]
        fourth_moment = means[..., pair_indices - pair_count]
        first_error = np.sqrt(np.abs(second_moment.diagonal(0, -2, -1) - first_moment**2) / (count - 1))
        second_error = np.sqrt(np.abs(fourth_moment - second_moment**2) / (count[..., None] - 1))
        return Coefficients(self.grid, count[..., 0], first_moment, second_moment / 2, first_error, second_error / 2)


def estimate(
    series: np.ndarray, grid: Grid | None = None, method: Literal["first step", "slope"] = "first step"
) -> Coefficients:
    """Estimate drift and diffusion from M(1) / 1, as in the paper, or from the slope of M over lags 1 to 3."""
    grid = grid or Grid.from_series(series)
    lag_1 = ConditionalMoments.of(series, grid).coefficients
    if method == "first step":
        return lag_1
    # The least-squares line through three equally spaced points has the slope of the outer two.
    lag_3 = ConditionalMoments.of(series, grid, 3).coefficients
    return Coefficients(
        grid,
        lag_3.increment_count,
        (lag_3.drift - lag_1.drift) / 2,
        (lag_3.diffusion - lag_1.diffusion) / 2,
        np.hypot(lag_3.drift_error, lag_1.drift_error) / 2,
        np.hypot(lag_3.diffusion_error, lag_1.diffusion_error) / 2,
    )


def as_columns(series: np.ndarray) -> np.ndarray:
    """Return `series` as a float array `[time, variable]`."""
    series = np.asarray(series, float)
    return series[:, None] if series.ndim == 1 else series
