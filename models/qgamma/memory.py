"""The persistence of anomalies: the autocorrelation, and the q-exponential that describes its decay."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from ..errors import InputError

MAX_LAG_HOURS = 48
DAYTIME_HOURS = range(7, 19)
"""In civil time."""
MIN_PAIR_COUNT = 50
MAX_DECAY_RMSE = 0.06
"""Above this RMSE, a q-exponential is a poor fit to the autocorrelation."""


class QExponential(NamedTuple):
    """`(1 + (q - 1) * rate * t)**(-1 / (q - 1))`: exponential at `q = 1`, slower above 1, finite support below 1."""

    q: float
    rate: float

    def __call__(self, lag: ArrayLike) -> np.ndarray:
        # The inverse Box-Cox transform is the same function, and is also exact at q = 1.
        return np.nan_to_num(special.inv_boxcox(-self.rate * np.asarray(lag, float), 1 - self.q))

    @property
    def half_life(self) -> float:
        """The lag at which the correlation has fallen to a half."""
        return float(-special.boxcox(0.5, 1 - self.q) / self.rate)

    def compute_rmse(self, correlation: np.ndarray) -> float:
        """Return the RMSE against a `correlation` at lags 0, 1, 2..."""
        return float(np.sqrt(np.nanmean((self(np.arange(len(correlation))) - correlation) ** 2)))


def compute_autocorrelation(
    series: np.ndarray, start_mask: np.ndarray | bool = True, max_lag: int = MAX_LAG_HOURS
) -> np.ndarray:
    """Return the correlation at lags 0 to `max_lag`, over the complete pairs whose first hour is in `start_mask`."""
    start_values = np.where(start_mask, series, np.nan)
    correlation = np.full(max_lag + 1, np.nan)
    for lag in range(min(max_lag + 1, len(series))):
        pairs = np.stack([start_values[: len(series) - lag], series[lag:]])
        pairs = pairs.compress(np.isfinite(pairs[0] + pairs[1]), axis=1)
        if pairs.shape[1] >= MIN_PAIR_COUNT and np.ptp(pairs, axis=1).all():
            correlation[lag] = np.corrcoef(pairs)[0, 1]
    return correlation


def by_time_of_day(series: np.ndarray, hour_of_day: np.ndarray) -> dict[str, np.ndarray]:
    """Return the autocorrelation of `series[time]` for pairs that start at any hour, by day and by night.

    The mean daily cycle is removed first, because no monotonic decay can fit its peak at a lag of 24 hours.
    """
    is_present = np.isfinite(series)
    counts = np.bincount(hour_of_day[is_present], minlength=24)
    totals = np.bincount(hour_of_day[is_present], series[is_present], 24)
    anomaly = series - (totals / np.maximum(counts, 1))[hour_of_day]
    is_daytime = np.isin(hour_of_day, DAYTIME_HOURS)
    start_masks = {"all": True, "day": is_daytime, "night": ~is_daytime}
    return {name: compute_autocorrelation(anomaly, start_mask) for name, start_mask in start_masks.items()}


def fit_decay(correlation: np.ndarray) -> QExponential:
    """Fit a `correlation` at lags 0, 1, 2... by least squares, ignoring NaN.

    Raises:
        InputError: If fewer than four lags have a value.
    """
    lags = np.flatnonzero(np.isfinite(correlation))
    if len(lags) < 4:
        raise InputError(f"An autocorrelation needs at least {MIN_PAIR_COUNT} pairs of varying hours at four lags.")

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        return QExponential(*parameters)(lags) - correlation[lags]

    solution = optimize.least_squares(compute_residuals, (1.5, 0.1), bounds=((-1, 1e-5), (20, 50)))
    return QExponential(*solution.x.tolist())
