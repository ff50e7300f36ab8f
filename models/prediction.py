"""A forecast distribution, as every member hands it to the blend."""

from statistics import NormalDist

import numpy as np
from msgspec import field

from .core.horizon import DECILE_LEVELS
from .core.stored import StoredRecord
from .detrend import from_log

NORMAL_DECILES = np.array([NormalDist().inv_cdf(level) for level in DECILE_LEVELS], np.float32)
"""The nine deciles of the standard normal distribution."""


class Prediction(StoredRecord, frozen=True):
    """One member's forecast in µg/m³. Values are never negative, and NaN where the member has no forecast.

    Attributes:
        mean: `[lead, station, pollutant]`.
        deciles: `[9, lead, station, pollutant]`.
    """

    mean: np.ndarray = field(name="mean")
    deciles: np.ndarray = field(name="deciles")

    @staticmethod
    def from_lognormal(log_mean: np.ndarray, log_spread: np.ndarray) -> Prediction:
        """Build a prediction from the mean and standard deviation of `to_log(concentration)`, which broadcast."""
        return Prediction.from_log_deciles(log_mean + NORMAL_DECILES[:, None, None, None] * log_spread)

    @staticmethod
    def from_log_deciles(deciles: np.ndarray) -> Prediction:
        """Build a prediction from the deciles of `to_log(concentration)`, with the mean of a matching log-normal."""
        spread = (deciles[-1] - deciles[0]) / (2 * NORMAL_DECILES[-1])
        mean = from_log(deciles.mean(axis=0) + spread**2 / 2)
        return Prediction(mean.astype(np.float32), from_log(deciles).astype(np.float32))
