"""A pollutant's mean as a smooth function of the wind vector."""

from typing import NamedTuple

import numpy as np

from ..core.numerics import divide_or_nan

GRID_SIZE = 61
MIN_HOUR_COUNT = 168
MIN_KERNEL_WEIGHT = 3.0
"""A point of the surface needs this many hours nearby, each weighted by the kernel, whose peak is 1."""
MIN_BANDWIDTH = 0.5
"""In m/s. Many sources round the speed to whole numbers."""
RELATIVE_BANDWIDTH = 0.08
"""Of the highest speed on the surface."""


class WindSurface(NamedTuple):
    """`means[north, east]` in µg/m³, for winds that come from `speeds[north]` and `speeds[east]`, in m/s."""

    speeds: np.ndarray
    means: np.ndarray


def compute_wind_surface(values: np.ndarray, speed: np.ndarray, direction: np.ndarray) -> WindSurface | None:
    """Smooth `[hour]` values with a Gaussian kernel. Return None with fewer than `MIN_HOUR_COUNT` complete hours.

    `direction` is where the wind comes from, in degrees clockwise from north. A calm needs none.
    """
    angle = np.radians(np.where(speed == 0, 0, direction))
    is_complete = ~np.isnan(values + speed + angle)
    if is_complete.sum() < MIN_HOUR_COUNT:
        return None
    values, speed, angle = values[is_complete], speed[is_complete], angle[is_complete]
    max_speed = max(np.ceil(np.quantile(speed, 0.995)), 1)
    grid = np.linspace(-max_speed, max_speed, GRID_SIZE)
    bandwidth = max(MIN_BANDWIDTH, RELATIVE_BANDWIDTH * max_speed)
    north_weights = np.exp(-0.5 * ((grid[:, None] - speed * np.cos(angle)) / bandwidth) ** 2)
    east_weights = np.exp(-0.5 * ((grid[:, None] - speed * np.sin(angle)) / bandwidth) ** 2)
    weights = north_weights @ east_weights.T
    means = divide_or_nan(north_weights * values @ east_weights.T, weights)
    is_supported = (weights >= MIN_KERNEL_WEIGHT) & (np.hypot(grid[:, None], grid) <= max_speed)
    return WindSurface(grid, np.where(is_supported, means, np.nan)) if is_supported.any() else None
