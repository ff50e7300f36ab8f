"""Online learning from the blend's errors: corrections to the members' weights, to the bias and to the spread."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import field

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean, divide_or_nan
from ..core.stored import StoredRecord

KNOT_LEADS = (0, 5, 20, HORIZON_HOURS - 1)
"""The leads at which corrections are estimated. Other leads are interpolated linearly."""
REGIME_COUNT = 4
WEIGHT_HALF_LIFE_FORECASTS = 240
BIAS_HALF_LIFE_FORECASTS = 30
"""Half-lives count learning issues, of which there are two a day."""
WEIGHT_RIDGE = 2.0
BIAS_RIDGE = 90.0
"""A ridge penalty is the amount of evidence that moves an estimate halfway from its prior."""
DEVIATION_RIDGE = 400
"""A further penalty, in forecasts, on a member's mean squared deviation: an outlying member needs more evidence."""
MIN_SPREAD_GAIN = 0.03
"""The minimum change in the logarithm of the spread per unit of coverage error."""
MAX_LOG_ERROR = 1.5
"""Errors in `to_log` units are clipped to this magnitude."""
NOMINAL_MISS_RATE = 0.2
"""The fraction of readings that should lie outside the interval from the first to the ninth decile."""

_KNOT_WEIGHTS = np.array([np.interp(np.arange(HORIZON_HOURS), KNOT_LEADS, row) for row in np.eye(len(KNOT_LEADS))])
"""`[knot, lead]` interpolation weights."""


def get_regimes(has_model: bool, has_nwp: np.ndarray) -> np.ndarray:
    """Return `[lead]` regime indices: 2 if a trained model was used, plus 1 where an NWP run covers the lead."""
    return (2 if has_model else 0) + has_nwp.astype(int)


class ErrorStatistics(StoredRecord, frozen=True):
    """Exponentially decayed sums for each `[regime, knot, pollutant]` cell, written `...` below.

    Attributes:
        product_sums: `[..., member, member + 1]` products of the members' deviations from the prior blend with each
            other and, in the last column, with the prior blend's error.
        bias_sums: `[2, ...]` the count and the sum of that error.
        spread_state: `[2, ...]` the number of forecasts, and the logarithm of the spread factor.
    """

    product_sums: np.ndarray = field(name="products")
    bias_sums: np.ndarray = field(name="bias")
    spread_state: np.ndarray = field(name="spread")

    @classmethod
    def create_empty(cls, member_count: int, pollutant_count: int) -> ErrorStatistics:
        cell_shape = REGIME_COUNT, len(KNOT_LEADS), pollutant_count
        return cls(
            product_sums=np.zeros((*cell_shape, member_count, member_count + 1)),
            bias_sums=np.zeros((2, *cell_shape)),
            spread_state=np.zeros((2, *cell_shape)),
        )

    def reindex_members(self, old_names: Sequence[str], new_names: Sequence[str]) -> ErrorStatistics:
        """Return the statistics for the members `new_names`. A member that is not in `old_names` starts at zero."""
        rows = reindex_member_axis(self.product_sums, old_names, new_names, axis=-2)
        deviation_products = reindex_member_axis(rows[..., :-1], old_names, new_names, axis=-1)
        return replace(self, product_sums=np.concatenate([deviation_products, rows[..., -1:]], axis=-1))

    def compute_corrections(self, regime: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the corrections for a forecast whose leads have the regimes `regime[lead]`.

        Returns:
            The weight changes `[member, lead, pollutant]`, then the bias in `to_log` units and the spread factor, both
            `[lead, pollutant]`.
        """
        forecast_count, log_spread_factor = self.spread_state
        effective_count = np.clip(forecast_count, 1, WEIGHT_HALF_LIFE_FORECASTS / np.log(2))[..., None, None]
        gram = self.product_sums[..., :-1]
        penalised_gram = gram + np.eye(gram.shape[-1]) * (WEIGHT_RIDGE + DEVIATION_RIDGE * gram / effective_count)
        cell_weight_changes = np.linalg.solve(penalised_gram, self.product_sums[..., -1:])[..., 0]
        error_count, error_sum = self.bias_sums
        cell_bias = error_sum / (error_count + BIAS_RIDGE)

        cell_weights = _compute_cell_weights(regime)
        bias, lead_log_spread_factor = np.einsum("rkl,xrkp->xlp", cell_weights, [cell_bias, log_spread_factor])
        weight_changes = np.einsum("rkl,rkpm->mlp", cell_weights, cell_weight_changes)
        return weight_changes, bias, np.exp(lead_log_spread_factor)

    def add_forecast_errors(
        self, regime: np.ndarray, member_deviations: np.ndarray, error: np.ndarray, normalised_error: np.ndarray
    ) -> ErrorStatistics:
        """Return the statistics updated with one forecast.

        Args:
            regime: `[lead]`; see `get_regimes`.
            member_deviations: `[member, lead, station, pollutant]` each member's median minus the prior blend's.
            error: `[lead, station, pollutant]` the observation minus the prior blend's median; NaN if unobserved.
            normalised_error: The issued forecast's error, scaled so that its first and ninth decile are -1 and 1.
        """
        is_observed = np.isfinite(error)
        clipped_error = np.clip(error, -MAX_LOG_ERROR, MAX_LOG_ERROR)
        cell_weights = _compute_cell_weights(regime) / _KNOT_WEIGHTS.sum(axis=1, keepdims=True)

        terms = np.where(is_observed, np.concatenate([member_deviations, clipped_error[None]]), 0)
        terms = terms.transpose(1, 3, 0, 2)  # [lead, pollutant, member + 1, station]
        station_counts = is_observed.sum(axis=1)[..., None, None]
        mean_products = np.nan_to_num(divide_or_nan(terms[:, :, :-1] @ terms.mT, station_counts))

        is_outside_interval = np.abs(normalised_error) > 1
        coverage_errors = np.where(is_observed, is_outside_interval.astype(float) - NOMINAL_MISS_RATE, np.nan)
        lead_values = np.nan_to_num(
            [is_observed.any(axis=1), compute_finite_mean(clipped_error, 1), compute_finite_mean(coverage_errors, 1)]
        )
        added_count, added_error, coverage_error = np.einsum("rkl,xlp->xrkp", cell_weights, lead_values)

        forecast_count, log_spread_factor = self.spread_state
        spread_gain = np.maximum(3 / (forecast_count + 15), MIN_SPREAD_GAIN)
        log_spread_factor = np.clip(log_spread_factor + spread_gain * coverage_error, -1, 1)
        product_decay = 0.5 ** (added_count[..., None, None] / WEIGHT_HALF_LIFE_FORECASTS)
        bias_decay = 0.5 ** (1 / BIAS_HALF_LIFE_FORECASTS)
        return ErrorStatistics(
            product_sums=self.product_sums * product_decay + np.tensordot(cell_weights, mean_products, 1),
            bias_sums=self.bias_sums * bias_decay + [added_count, added_error],
            spread_state=np.stack([forecast_count + added_count, log_spread_factor]),
        )


def reindex_member_axis(
    values: np.ndarray, old_names: Sequence[str], new_names: Sequence[str], axis: int
) -> np.ndarray:
    """Return `values` with `axis` relabelled from `old_names` to `new_names`, and zeros for the added names."""
    old_values = dict(zip(old_names, np.unstack(values, axis=axis), strict=True))
    zeros: np.ndarray = np.zeros_like(old_values[old_names[0]])
    return np.stack([old_values.get(name, zeros) for name in new_names], axis=axis)


def _compute_cell_weights(regime: np.ndarray) -> np.ndarray:
    """Return `[regime, knot, lead]` the weight of each lead in each cell."""
    is_in_regime = np.arange(REGIME_COUNT)[:, None, None] == regime
    return np.where(is_in_regime, _KNOT_WEIGHTS, 0)
