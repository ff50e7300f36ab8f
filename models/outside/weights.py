"""The weight that an outside forecast earns in the blend, from its verified errors."""

from collections.abc import Mapping

import numpy as np

from ..core.numerics import compute_finite_mean
from ..detrend import to_log
from ..prediction import NORMAL_DECILES, Prediction
from .correction import CorrectedForecast

OUTSIDE_PRIOR_WEIGHT = 0.005
"""The weight of an outside forecast that has shown no skill."""
MAX_EARNED_WEIGHT = 9
"""Relative to all other members together."""


def add_earned_weights(
    prior_weights: np.ndarray, predictions: Mapping[str, Prediction], outside_forecasts: Mapping[str, CorrectedForecast]
) -> np.ndarray:
    """Return `prior_weights[member, lead, station, pollutant]` with those of the outside forecasts raised.

    An outside forecast's weight relates to the other members' as the precision that it adds does to their precision.
    The weights are not normalised, and one that is 0 stays 0.

    Args:
        predictions: By member, in the order of the first axis.
    """
    names = list(predictions)
    outside_names = [name for name in names if name in outside_forecasts]
    if not outside_names:
        return prior_weights
    variances = [_compute_variance(predictions[name]) for name in names if name not in outside_forecasts]
    best_variance = np.nan_to_num(np.fmin.reduce(variances))
    total_weight = prior_weights.sum(axis=0)
    weights = prior_weights.copy()
    for name in outside_names:
        relative_weight = np.minimum(outside_forecasts[name].precision_gain * best_variance, MAX_EARNED_WEIGHT)
        member_weights = weights[names.index(name)]
        member_weights += np.where(member_weights > 0, relative_weight[:, None] * total_weight, 0)
    return weights


def _compute_variance(prediction: Prediction) -> np.ndarray:
    """Return `[lead, pollutant]` the variance that the deciles imply in `to_log` units, averaged over the stations."""
    spread = (to_log(prediction.deciles[-1]) - to_log(prediction.deciles[0])) / (2 * NORMAL_DECILES[-1])
    return compute_finite_mean(spread**2, 1)
