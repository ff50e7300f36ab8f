"""The UpdateKramersMoyal stage: running drift and diffusion of each station coupled to its closest partner.

Each hour gives a vector `z = (1, x, m, dx)`. `x` holds the anomalies of the station (x1), its partner (x2) and the
rest of the region (x3); `m` their moving averages; `dx` their next increments. Every fit below follows from the sums
of `z_i * z_j` times each quadratic term of (x1, x2).
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from msgspec import field

from ..core.quality_control import SETTLING_HOURS
from ..core.stored import StoredRecord
from ..eof.tracking import CovarianceState, TrackedIssue
from ..hours import get_civil_hours
from .directions import compute_principal_angle
from .polynomial import (
    BIVARIATE_TERMS,
    UNIVARIATE_TERMS,
    compute_pairwise_products,
    compute_quadratic_terms,
    get_symmetric_indices,
    get_upper_triangle_indices,
)

INCREMENT_HALF_LIFE_HOURS = 60 * 24
MOVING_AVERAGE_HOURS = 36
"""The timescale of the moving average, which captures slow changes in the weather."""
MAX_ANOMALY = 3.0
"""Anomalies are clipped to this, a factor of 20, so that one outlier cannot dominate the fourth moments."""
MIN_PARTNER_CORRELATION = 0.2
"""A station with a lower correlation to every other station has no partner."""
PARTNER_SWITCH_MARGIN = 0.05
"""The increase in correlation that a new partner needs, because a change of partner resets the pair's sums."""
REGIONAL_PRIOR_HOURS = 200
"""The weight of the region's average pair, in hours of a pair's own data."""
PRIOR_HOURS = 12
"""The weight of the following values of a typical city, in hours of a pair's own data."""
PRIOR_VARIANCE = 0.2
PRIOR_DECAY = 0.15
PRIOR_MOVING_AVERAGE_COEFFICIENT = 0.07
PRIOR_DIFFUSION = 0.02
DAILY_PRIOR_HOURS = 100
"""The weight of the region's all-day coefficients, in hours of data at one time of day."""

STATE_SLICE = slice(1, 7)
"""`(x, m)` within `z`."""
INCREMENT_SLICE = slice(7, 10)
"""`dx` within `z`."""
VECTOR_SIZE = 10


class MomentState(StoredRecord, frozen=True):
    """The state of UpdateKramersMoyal.

    Attributes:
        partner_index: `[station, pollutant]` index of the coupled station; the station's own while it has none.
        moving_average: `[station, pollutant]` of the anomalies before the newest settled hour.
        sums: `[station, pollutant, quadratic term, i <= j]` exponentially decayed sums.
        time_of_day_sums: `[pollutant, civil hour, i <= j]` the region's decayed sums of `z_i * z_j` near each hour.
    """

    partner_index: np.ndarray = field(name="partner")
    moving_average: np.ndarray = field(name="memory")
    sums: np.ndarray = field(name="sums")
    time_of_day_sums: np.ndarray = field(name="daily")


@dataclass(frozen=True)
class Dynamics:
    """Each pair's coefficients, per hour and in `detrend.to_log` units. They are fitted on first use."""

    moments: MomentState

    @cached_property
    def drift(self) -> np.ndarray:
        """`[station, pollutant, 3, 6]` the mean of dx as a linear function of x and m."""
        sums = self._pooled_sums[:, :, 0]
        ridge = PRIOR_HOURS * PRIOR_VARIANCE
        prior = np.kron([[-PRIOR_DECAY], [PRIOR_MOVING_AVERAGE_COEFFICIENT]], np.eye(3))
        gram = sums[..., STATE_SLICE, STATE_SLICE] + ridge * np.eye(6)
        return np.linalg.solve(gram, sums[..., STATE_SLICE, INCREMENT_SLICE] + ridge * prior).mT

    @cached_property
    def diffusion(self) -> tuple[np.ndarray, np.ndarray]:
        """D2 without the squared drift: its diagonal `[station, pollutant, term, 3]`, and its mean `[..., 3, 3]`."""
        squares = _sum_residual_products(self._pooled_sums, self.drift[:, :, None]) / 2
        squares[:, :, 0] += PRIOR_HOURS * PRIOR_DIFFUSION * np.eye(3)
        gram = self._pooled_sums[..., *get_upper_triangle_indices(3)] + PRIOR_HOURS * np.eye(len(BIVARIATE_TERMS))
        return np.linalg.solve(gram, squares.diagonal(axis1=-2, axis2=-1)), squares[:, :, 0] / gram[..., :1, :1]

    @cached_property
    def daily_cycle(self) -> tuple[np.ndarray, np.ndarray]:
        """Each time of day's offset to `drift`, `[pollutant, civil hour, 3, 6]`, and its factor on the diffusion.

        An anomaly persists through a calm night, and decays quickly with the mixing in the morning.
        """
        sums = self.moments.time_of_day_sums[..., get_symmetric_indices(VECTOR_SIZE)]
        all_day_sums = sums.sum(axis=1, keepdims=True) + PRIOR_HOURS * PRIOR_VARIANCE * np.eye(VECTOR_SIZE)
        sums = np.concatenate(
            [all_day_sums, sums + DAILY_PRIOR_HOURS * all_day_sums / all_day_sums[..., :1, :1]], axis=1
        )
        drift = np.linalg.solve(sums[..., STATE_SLICE, STATE_SLICE], sums[..., STATE_SLICE, INCREMENT_SLICE]).mT
        variance = _sum_residual_products(sums, drift)[..., 0, 0] / sums[..., 0, 0]
        return drift[:, 1:] - drift[:, :1], variance[:, 1:] / variance[:, :1]

    def estimate_coefficients(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Return the paper's estimates, M1 / tau and M2 / (2 tau) at one hour, without priors or pooling.

        Returns:
            The coefficients of each station and of each pair, by InfluxDB field name, each `[station, pollutant]`.
            They are NaN with less than two days of data. Those of a pair are also NaN without a partner.
        """
        sums = self.moments.sums[..., get_symmetric_indices(VECTOR_SIZE)]
        hour_count = sums[:, :, 0, 0, 0]
        station_mask = np.where(hour_count >= 2 * 24, 1, np.nan)
        pair_mask = np.where(self.moments.partner_index == np.arange(len(hour_count))[:, None], np.nan, station_mask)
        gram = sums[..., *get_upper_triangle_indices(3)] + 1e-9 * np.eye(len(BIVARIATE_TERMS))
        dx1 = INCREMENT_SLICE.start
        dx2 = INCREMENT_SLICE.start + 1
        targets = sums[..., [0, 0, dx1, dx1, dx2], [dx1, dx2, dx1, dx2, dx2]] * [1, 1, 0.5, 0.5, 0.5]
        x1_terms = [BIVARIATE_TERMS.index(term) for term in UNIVARIATE_TERMS]
        line = np.linalg.solve(gram[..., :2, :2], targets[..., :2, :1])[..., 0]
        parabola = np.linalg.solve(gram[..., x1_terms, :][..., x1_terms], targets[..., x1_terms, 2:3])[..., 0]
        plane = np.linalg.solve(gram[..., :3, :3], targets[..., :3, :2])
        surface = np.linalg.solve(gram, targets)
        d11, d12, d22 = np.moveaxis(surface[..., 0, 2:], -1, 0)
        univariate = {
            "hours": hour_count,
            "drift_slope": line[..., 1],
            "decay_rate": -np.log(np.clip(1 + line[..., 1], 1e-3, None)),
            "diffusion": parabola[..., 0],
            "diffusion_slope": parabola[..., 1],
            "diffusion_curvature": parabola[..., 2],
        }
        bivariate = {f"drift_{i + 1}{j + 1}": plane[..., j + 1, i] for i in range(2) for j in range(2)}
        bivariate |= {"diffusion_11": d11, "diffusion_12": d12, "diffusion_22": d22}
        bivariate["angle"] = compute_principal_angle(d11, d12, d22)
        station_coefficients = {name: values * station_mask for name, values in univariate.items()}
        pair_coefficients = {name: values * pair_mask for name, values in bivariate.items()}
        return station_coefficients, pair_coefficients

    @cached_property
    def _pooled_sums(self) -> np.ndarray:
        """`[station, pollutant, term, i, j]` each pair's sums plus up to `REGIONAL_PRIOR_HOURS` of the region's."""
        regional = self.moments.sums.sum(axis=0)
        pooled = self.moments.sums + regional * REGIONAL_PRIOR_HOURS / (regional[:, :1, :1] + REGIONAL_PRIOR_HOURS)
        return pooled.take(get_symmetric_indices(VECTOR_SIZE), axis=-1)


@dataclass(frozen=True)
class PreparedIssue(TrackedIssue):
    """An issue after the UpdateKramersMoyal stage, with everything that the members read."""

    dynamics: Dynamics


def step(moments: MomentState | None, issue: TrackedIssue) -> tuple[MomentState, Dynamics]:
    """Add the newly settled increments, except those next to a gap, and return the new state and its dynamics."""
    anomaly = np.clip(issue.baselines.settled_anomaly[..., : len(issue.region.pollutants)], -MAX_ANOMALY, MAX_ANOMALY)
    hour_count, station_count, pollutant_count = anomaly[1:].shape
    if moments is None:
        moments = _create_empty_state(station_count, pollutant_count)

    moving_average = compute_moving_average(anomaly[:-1], moments.moving_average)
    x = stack_coupled_series(anomaly, moments.partner_index)
    m = stack_coupled_series(moving_average[:-1], moments.partner_index)
    z = np.concatenate([np.ones_like(x[1:, ..., :1]), x[:-1], m, np.diff(x, axis=0)], -1)
    z = np.where(np.isnan(z).any(axis=-1, keepdims=True), 0, z).transpose(1, 2, 0, 3)
    decay = 0.5 ** (np.arange(hour_count, -1, -1) / INCREMENT_HALF_LIFE_HOURS)
    weighted_terms = compute_quadratic_terms(z[..., 1:3]) * decay[1:, None]
    products = compute_pairwise_products(z)
    sums = decay[0] * moments.sums + weighted_terms.mT @ products

    stop_hour = issue.hour - SETTLING_HOURS - 1
    civil_hours = get_civil_hours(stop_hour - hour_count, stop_hour, issue.region.timezone)
    hour_distance = np.abs((civil_hours - np.arange(24)[:, None] + 12) % 24 - 12)
    time_of_day_weights = np.maximum(1 - hour_distance / 2, 0) * decay[1:]
    time_of_day_sums = decay[0] * moments.time_of_day_sums + time_of_day_weights @ products.sum(axis=0)

    partner_index = moments.partner_index
    if issue.region.is_learning_hour(issue.hour):
        partner_index = _select_partners(issue.modes.covariance, partner_index)
        sums[partner_index != moments.partner_index] = 0
    moments = MomentState(partner_index, moving_average[-1], sums, time_of_day_sums)
    return moments, Dynamics(moments)


def compute_moving_average(anomaly: np.ndarray, initial_average: np.ndarray) -> np.ndarray:
    """Return the exponential average before each hour of `anomaly[hour, ...]` and after the last. NaN counts as 0."""
    terms = np.concatenate([initial_average[None], np.where(np.isnan(anomaly), 0, anomaly / MOVING_AVERAGE_HOURS)])
    return (_get_decay_matrix(len(terms)) @ terms.reshape(len(terms), -1)).reshape(terms.shape)


def stack_coupled_series(values: np.ndarray, partner_index: np.ndarray) -> np.ndarray:
    """Stack `values[..., station, pollutant]`, the partner's values and the other stations' mean on a new last axis.

    The last two are 0 for a station without a partner.
    """
    station_indices = np.arange(len(partner_index))[:, None]
    pollutant_indices = np.arange(partner_index.shape[1])
    is_present = ~np.isnan(values)
    zero_filled = np.where(is_present, values, 0)
    others_total = zero_filled.sum(axis=-2, keepdims=True) - zero_filled
    others_count = is_present.sum(axis=-2, keepdims=True) - is_present
    has_no_partner = partner_index == station_indices
    partner_values = np.where(has_no_partner, 0, values[..., partner_index, pollutant_indices])
    others_mean = np.where(has_no_partner, 0, others_total / np.maximum(others_count, 1))
    return np.stack([values, partner_values, others_mean], axis=-1)


def _create_empty_state(station_count: int, pollutant_count: int) -> MomentState:
    product_count = len(get_upper_triangle_indices(VECTOR_SIZE)[0])
    return MomentState(
        partner_index=np.repeat(np.arange(station_count)[:, None], pollutant_count, axis=1),
        moving_average=np.zeros((station_count, pollutant_count)),
        sums=np.zeros((station_count, pollutant_count, len(BIVARIATE_TERMS), product_count)),
        time_of_day_sums=np.zeros((pollutant_count, 24, product_count)),
    )


@cache
def _get_decay_matrix(hour_count: int) -> np.ndarray:
    hours = np.arange(hour_count)
    return np.tril((1 - 1 / MOVING_AVERAGE_HOURS) ** np.subtract.outer(hours, hours))


def _sum_residual_products(sums: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Return the sums `[..., 3, 3]` of the products of the residuals `dx - drift @ (x, m)`."""
    residual_map = np.concatenate([-drift, np.broadcast_to(np.eye(3), (*drift.shape[:-1], 3))], axis=-1)
    return residual_map @ sums[..., 1:, 1:] @ residual_map.mT


def _select_partners(covariance: CovarianceState, partner_index: np.ndarray) -> np.ndarray:
    """Return the new `partner_index`. A candidate's correlation is scaled by the fraction of hours that it covers."""
    station_count, pollutant_count = partner_index.shape
    matrix = covariance.matrix[:pollutant_count]
    shared_hours = covariance.shared_hour_count[:pollutant_count]
    deviation = np.sqrt(matrix.diagonal(axis1=1, axis2=2))
    station_hours = shared_hours.diagonal(axis1=1, axis2=2)
    scores = matrix / deviation[:, None] / deviation[..., None] * shared_hours / (station_hours[..., None] + 24)
    # Rounding makes ties independent of how the hours were divided among issues.
    scores = np.where(np.eye(station_count), MIN_PARTNER_CORRELATION, scores.round(6))
    current_scores = np.take_along_axis(scores, partner_index.T[..., None], axis=2)[..., 0]
    should_switch = scores.max(axis=2) > current_scores + PARTNER_SWITCH_MARGIN
    return np.where(should_switch, scores.argmax(axis=2), partner_index.T).T.copy()
