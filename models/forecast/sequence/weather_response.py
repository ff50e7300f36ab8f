"""Each series' own linear response to the weather, by ridge regression.

It is how the station-independent weights learn what is local: which wind brings smoke, and the effect of any weather
variable that the pretraining did not have.
"""

from typing import NamedTuple

import numpy as np

from ...core.numerics import compute_finite_mean

BLOCK_ISSUE_COUNT = 14
"""The coefficients are refitted after each block of issues: a week, as training has two issues a day."""
BLOCK_DECAY_FACTOR = 0.5 ** (1 / 78)
FITTED_HOURS = 24
"""The hours before each issue that enter the regression."""
REGIONAL_PENALTY_HOURS = 250
STATION_PENALTY_HOURS = 700
"""The evidence that moves the region's coefficients halfway from 0, and a station's halfway from the region's."""
MIN_REGRESSOR_VARIANCE = 0.3
"""Keeps the coefficient of a rare event, such as rain, from being fitted to its first occurrence."""


class WeatherResponse(NamedTuple):
    """Fitted responses, with a leading axis for successive fits.

    Attributes:
        coefficients: `[fit, pollutant, station, regressor]`.
        hour_count: `[fit, pollutant]` the effective number of hours behind them.
    """

    coefficients: np.ndarray
    hour_count: np.ndarray


def fit_responses(regressors: np.ndarray, anomaly: np.ndarray) -> WeatherResponse:
    """Return a fit before each block of issues, from the earlier blocks only, and a last one from all of them.

    Args:
        regressors: `[issue, past hour, regressor]`, whose last regressor is the constant 1.
        anomaly: `[issue, pollutant, station, past hour]`; NaN in gaps.
    """
    issue_count, pollutant_count, station_count, _ = anomaly.shape
    regressor_count = regressors.shape[-1]
    gram = np.zeros((pollutant_count, regressor_count, regressor_count))
    moments = np.zeros((pollutant_count, regressor_count, 1 + station_count))
    coefficients = [np.zeros((pollutant_count, station_count, regressor_count))]
    hour_counts = [np.zeros(pollutant_count)]
    for start in range(0, issue_count, BLOCK_ISSUE_COUNT):
        block = slice(start, start + BLOCK_ISSUE_COUNT)
        rows = regressors[block, -FITTED_HOURS:].reshape(-1, regressor_count).astype(float)
        readings = anomaly[block, ..., -FITTED_HOURS:].transpose(1, 0, 3, 2).reshape(pollutant_count, len(rows), -1)
        regional = compute_finite_mean(readings, 2)[..., None]
        # A station's gap counts as agreement with the region, so that all stations share one Gram matrix.
        targets = np.nan_to_num(np.concatenate([regional, readings - regional], axis=2))
        observed_rows = rows * np.isfinite(regional)
        gram = BLOCK_DECAY_FACTOR * gram + observed_rows.mT @ rows
        moments = BLOCK_DECAY_FACTOR * moments + observed_rows.mT @ targets
        coefficients.append(_solve_ridge(gram, moments))
        hour_counts.append(gram[:, -1, -1])
    return WeatherResponse(np.array(coefficients, np.float32), np.array(hour_counts, np.float32))


def _solve_ridge(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return `[pollutant, station, regressor]`: the regional coefficients plus each station's deviation."""
    hour_count = np.maximum(gram[:, -1:, -1:], 1)
    identity = np.eye(gram.shape[-1])
    penalty = identity * np.maximum(gram / hour_count, MIN_REGRESSOR_VARIANCE)
    regional = np.linalg.solve(gram + REGIONAL_PENALTY_HOURS * penalty, moments[..., :1])
    deviations = np.linalg.solve(gram + STATION_PENALTY_HOURS * penalty, moments[..., 1:])
    return (regional + deviations).mT
