"""Scores of hourly forecasts, kept as sums that can be added over any hours, stations or issues."""

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from ..core.horizon import DECILE_LEVELS
from ..core.numerics import divide_or_nan

if TYPE_CHECKING:
    from ..forecast.blend import Ensemble
    from ..prediction import Prediction

BLEND_NAME = "blend"
BASELINE_NAMES = ("persistence", "climatology")


class ScoreTerm(IntEnum):
    """The first axis of every array of sums. The last two are the baselines' CRPS on the member's own hours."""

    COUNT = 0
    FORECAST = 1
    OBSERVED = 2
    FORECAST_SQUARED = 3
    OBSERVED_SQUARED = 4
    ERROR_SQUARED = 5
    COVERED = 6
    CRPS = 7
    PERSISTENCE_CRPS = 8
    CLIMATOLOGY_CRPS = 9


def stack_forecasts(
    blend: Ensemble | Prediction, member_predictions: dict[str, Prediction]
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the member names and `[mean and 9 deciles, member, HORIZON_HOURS, station, pollutant]`.

    The blend comes first, then the `BASELINE_NAMES`, then the other members.
    """
    members = {BLEND_NAME: blend, **{name: member_predictions[name] for name in BASELINE_NAMES}, **member_predictions}
    forecasts = np.empty((1 + len(DECILE_LEVELS), len(members), *blend.mean.shape), np.float32)
    for index, member in enumerate(members.values()):
        forecasts[0, index] = member.mean
        forecasts[1:, index] = member.deciles
    return tuple(members), forecasts


def compute_crps(deciles: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return the CRPS of `deciles[9, ...]`, estimated as twice their mean pinball loss."""
    errors = observed - deciles
    weighted_errors = np.einsum("d,d...->...", DECILE_LEVELS.astype(errors.dtype), errors)
    negative_errors = np.minimum(errors, 0, out=errors).sum(axis=0)
    return (weighted_errors - negative_errors) * (2 / len(DECILE_LEVELS))


def compute_score_terms(forecasts: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Return `[ScoreTerm, member, ...]` for `forecasts` in the layout of `stack_forecasts`.

    All terms are zero where the observation, the member or a baseline is missing, so that a member is always compared
    with the baselines on the same hours.
    """
    forecasts = np.asarray(forecasts, np.float32)
    observed = np.asarray(observed, np.float32)
    mean = forecasts[0]
    deciles = forecasts[1:]
    crps = compute_crps(deciles, observed)
    persistence_crps, climatology_crps = crps[1:3]
    is_scored = np.isfinite(crps + mean) & np.isfinite(persistence_crps + climatology_crps)
    values_by_term = {
        ScoreTerm.COUNT: 1,
        ScoreTerm.FORECAST: mean,
        ScoreTerm.OBSERVED: observed,
        ScoreTerm.FORECAST_SQUARED: mean**2,
        ScoreTerm.OBSERVED_SQUARED: observed**2,
        ScoreTerm.ERROR_SQUARED: (mean - observed) ** 2,
        ScoreTerm.COVERED: (deciles[0] <= observed) & (observed <= deciles[-1]),
        ScoreTerm.CRPS: crps,
        ScoreTerm.PERSISTENCE_CRPS: persistence_crps,
        ScoreTerm.CLIMATOLOGY_CRPS: climatology_crps,
    }
    terms = np.zeros((len(ScoreTerm), *mean.shape), np.float32)
    for term, values in values_by_term.items():
        np.copyto(terms[term], values, where=is_scored)
    return terms


def compute_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Return the scores of `sums[ScoreTerm, ...]`, NaN where undefined. Skill is 1 - CRPS / the baseline's CRPS."""
    sums = np.asarray(sums, float)
    means = divide_or_nan(sums, sums[ScoreTerm.COUNT])
    forecast_mean = means[ScoreTerm.FORECAST]
    observed_mean = means[ScoreTerm.OBSERVED]
    bias = forecast_mean - observed_mean
    forecast_variance = means[ScoreTerm.FORECAST_SQUARED] - forecast_mean**2
    observed_variance = means[ScoreTerm.OBSERVED_SQUARED] - observed_mean**2
    covariance = (forecast_variance + observed_variance + bias**2 - means[ScoreTerm.ERROR_SQUARED]) / 2
    # The variance of a constant series is only rounding error, so its correlation is undefined.
    has_variance = (forecast_variance > 1e-5 * forecast_mean**2) & (observed_variance > 1e-5 * observed_mean**2)
    variance_product = np.where(has_variance, forecast_variance * observed_variance, 0)
    return {
        "hours": sums[ScoreTerm.COUNT],
        "observed": observed_mean,
        "bias": bias,
        "rmse": np.sqrt(means[ScoreTerm.ERROR_SQUARED]),
        "correlation": divide_or_nan(covariance, np.sqrt(variance_product)),
        "crps": means[ScoreTerm.CRPS],
        "cover80": means[ScoreTerm.COVERED],
        "skill_persistence": 1 - divide_or_nan(sums[ScoreTerm.CRPS], sums[ScoreTerm.PERSISTENCE_CRPS]),
        "skill_climatology": 1 - divide_or_nan(sums[ScoreTerm.CRPS], sums[ScoreTerm.CLIMATOLOGY_CRPS]),
    }
