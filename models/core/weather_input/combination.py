"""Average the runs of several weather models that forecast for the same position."""

import numpy as np

from ..numerics import compute_finite_mean
from ..region import Region

MAX_RUN_LAG_HOURS = 24
"""A run is left out of the mean if another model's is newer by more than this, as after the failure of its feed."""


def combine_weather_models(nwp: np.ndarray, run_hours: np.ndarray, region: Region) -> np.ndarray:
    """Return `nwp[..., site, variable]` with the mean of each of `region.site_groups` at all sites of that group.

    Args:
        run_hours: The run hour of each value of `nwp`.
    """
    if not region.site_groups:
        return nwp
    is_direction = np.array([name == "wind_direction" for name in region.weather_variables])
    combined = nwp.copy()
    for group in map(list, region.site_groups):
        group_run_hours = run_hours[..., group, :]
        is_current = group_run_hours >= group_run_hours.max(axis=-2, keepdims=True) - MAX_RUN_LAG_HOURS
        values = np.where(is_current, nwp[..., group, :], np.nan)
        mean = compute_finite_mean(values, -2)
        angles = np.radians(values[..., is_direction])
        mean_angle = np.arctan2(compute_finite_mean(np.sin(angles), -2), compute_finite_mean(np.cos(angles), -2))
        mean[..., is_direction] = np.degrees(mean_angle) % 360
        combined[..., group, :] = mean[..., None, :]
    return combined
