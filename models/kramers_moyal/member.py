"""The Langevin member: each station, its partner and its region, driven by correlated noise after the last reading.

With a linear drift and a quadratic diffusion, the first two moments of the Langevin equation obey a closed recursion.
It gives the limit of infinitely many simulated paths, without sampling noise. The state is `(1, x, m)`, with the
anomalies `x` and their moving averages `m` as defined in `kramers_moyal.tracking`.
"""

import numpy as np

from ..core.horizon import HORIZON_HOURS
from ..hours import get_civil_hours
from ..prediction import Prediction
from .polynomial import get_upper_triangle_indices
from .tracking import (
    MAX_ANOMALY,
    MOVING_AVERAGE_HOURS,
    Dynamics,
    PreparedIssue,
    compute_moving_average,
    stack_coupled_series,
)

DIFFUSION_RANGE = 0.3, 3.0
"""Bounds on the diffusion relative to its mean. A fitted quadratic can be negative or very large outside the data."""
SPREAD_INFLATION = 1.13
"""Anomalies are fitted against a baseline that already includes them, which understates the forecast spread."""
MAX_GROWTH_FACTOR = 1.5
"""The bound on the mean relative to the largest initial anomaly, in case the fitted drift is unstable."""
DIFFUSION_UPDATE_HOURS = 6
"""The diffusion is updated hourly for this many hours, and then at this interval, because it changes slowly."""
_DRIFT_FREE_TRANSITION = np.eye(7) + np.pad(np.kron([1, -1], np.eye(3)) / MOVING_AVERAGE_HOURS, ((4, 0), (1, 0)))
"""The one-hour transition matrix of `(1, x, m)` without drift, which only updates the moving averages."""


def forecast(issue: PreparedIssue) -> Prediction:
    """Predict a lognormal distribution for each lead, for every series that has ever been measured."""
    pollutant_count = len(issue.region.pollutants)
    recent_anomaly = issue.modes.filled_anomaly[..., :pollutant_count]
    standard_error = issue.modes.standard_error[..., :pollutant_count]
    earlier_anomaly = issue.baselines.anomaly[: -len(recent_anomaly), :, :pollutant_count]
    anomaly = np.clip(np.concatenate([earlier_anomaly, recent_anomaly]), -MAX_ANOMALY, MAX_ANOMALY)
    initial_moments, age_hours = _build_initial_moments(anomaly, standard_error, issue.dynamics.moments.partner_index)
    has_measurements = issue.baselines.has_measurements[:, :pollutant_count]
    age_hours = np.where(has_measurements, age_hours, 0)
    civil_hour = get_civil_hours(issue.hour - 1, issue.hour, issue.region.timezone)[0] - age_hours

    moments = propagate_moments(issue.dynamics, initial_moments, civil_hour, HORIZON_HOURS + int(age_hours.max()))
    step_indices = np.arange(HORIZON_HOURS)[:, None, None] + age_hours
    mean, variance = np.take_along_axis(moments, step_indices[None], axis=1)
    baseline = issue.baselines.expected[-HORIZON_HOURS:, :, :pollutant_count]
    log_median = np.where(has_measurements, baseline + mean, np.nan)
    return Prediction.from_lognormal(log_median, SPREAD_INFLATION * np.sqrt(variance))


def propagate_moments(
    dynamics: Dynamics, initial_moments: np.ndarray, civil_hour: np.ndarray, hour_count: int
) -> np.ndarray:
    """Return the mean and the variance of `x1`, `[2, hour, station, pollutant]`, for the next `hour_count` hours.

    `initial_moments[station, pollutant, 7, 7]` holds the mean products of `(1, x, m)` at `civil_hour[station,
    pollutant]`.
    """
    cycle_indices = np.arange(civil_hour.shape[1]), (civil_hour + np.arange(24)[:, None, None]) % 24
    drift_offset, diffusion_factor = (array[cycle_indices] for array in dynamics.daily_cycle)
    transition = np.broadcast_to(_DRIFT_FREE_TRANSITION, (24, *initial_moments.shape)).copy()
    transition[..., 1:4, 1:] += dynamics.drift + drift_offset
    transposed_transition = transition.mT.copy()

    # The state scales each noise but not their correlations, so the matrix stays positive definite.
    diffusion_surface, mean_diffusion = dynamics.diffusion
    relative_surface = diffusion_surface / mean_diffusion.diagonal(axis1=-2, axis2=-1)[..., None, :]
    moments = initial_moments
    noise_covariance = np.zeros(initial_moments.shape)
    x1_moments = np.empty((hour_count, *civil_hour.shape, 2))
    for hour in range(hour_count):
        if hour < DIFFUSION_UPDATE_HOURS or hour % DIFFUSION_UPDATE_HOURS == 0:
            quadratic_terms = moments[..., None, *get_upper_triangle_indices(3)]
            scale = np.sqrt((quadratic_terms @ relative_surface).clip(*DIFFUSION_RANGE))
            noise_covariance[..., 1:4, 1:4] = 2 * mean_diffusion * scale * scale.mT
        moments = transition[hour % 24] @ moments @ transposed_transition[hour % 24]
        moments += noise_covariance * diffusion_factor[hour % 24, ..., None, None]
        x1_moments[hour] = moments[..., 1, :2]
    mean, mean_square = np.moveaxis(x1_moments, -1, 0)
    max_mean = np.minimum(MAX_GROWTH_FACTOR * np.abs(initial_moments[..., 0, 1:]).max(axis=-1), MAX_ANOMALY)
    return np.stack([np.clip(mean, -max_mean, max_mean), np.clip(mean_square - mean**2, 0, MAX_ANOMALY**2 / 4)])


def _build_initial_moments(
    anomaly: np.ndarray, standard_error: np.ndarray, partner_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean products of `(1, x, m)` at each series' newest value, and that value's age in hours."""
    hour_count = len(standard_error)
    moving_average = compute_moving_average(anomaly, np.zeros(partner_index.shape))[-hour_count - 1 : -1]
    anomaly = anomaly[-hour_count:]
    is_present = ~np.isnan(anomaly[::-1])
    age_hours = np.where(is_present.any(axis=0), is_present.argmax(axis=0), hour_count - 1)
    history = stack_coupled_series(np.stack([anomaly, moving_average, standard_error**2]), partner_index)
    x, m, variance = np.take_along_axis(history, (-1 - age_hours)[None, None, ..., None], axis=1)[:, 0]
    state = np.concatenate([np.ones((*age_hours.shape, 1)), np.where(np.isnan(x), m, x), m], axis=-1)
    moments = state[..., None] * state[..., None, :]
    moments[..., [1, 2], [1, 2]] += np.nan_to_num(variance[..., :2])
    return moments, age_hours
