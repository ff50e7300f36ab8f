"""The upper tail of a forecast: beyond the ninth decile it follows a q-Gamma, so that no level is impossible.

A tail is `[alpha, q, rate]` of the excess over the ninth decile, in units of that decile's distance from the median.
SciPy is imported on use, because the read-only commands load the forecast's types.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

DEFAULT_TAIL = np.array([1.0, 1.15, 2.2])
"""A q-exponential with a q typical of urban sites, and the mean excess of a lognormal with a log-spread of 0.5."""
MIN_EXCESS_COUNT = 200
"""With fewer excesses, `DEFAULT_TAIL` replaces a fit."""
MAX_TAIL_INDEX = 30.0
MIN_TAIL_INDEX = 2.5
"""Bounds on the exponent with which the exceedance probability decays. The lower one keeps the variance finite."""
MIN_EXCESS_SCALE = 0.5
"""The minimum unit of excess in µg/m³, so that even a forecast without spread has a tail."""


def fit_tail(median: np.ndarray, ninth_decile: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Fit the tail of out-of-sample forecasts with this `median` and `ninth_decile`, in µg/m³, ignoring NaN."""
    from .distribution import QGamma, fit

    excess = (observed - ninth_decile) / np.maximum(ninth_decile - median, MIN_EXCESS_SCALE)
    excess = excess[excess > 0]
    try:
        distribution = fit(excess) if len(excess) >= MIN_EXCESS_COUNT else QGamma(*DEFAULT_TAIL)
    except InputError:
        return DEFAULT_TAIL
    a, b, _ = distribution.beta_prime
    tail_index = float(np.clip(b, MIN_TAIL_INDEX, MAX_TAIL_INDEX))
    # The scale preserves the median excess.
    scale = float(distribution.isf(0.5) / QGamma.from_beta_prime(a, tail_index, 1).isf(0.5))
    return np.array(QGamma.from_beta_prime(a, tail_index, scale))


def extend(
    median: np.ndarray, ninth_decile: np.ndarray, levels: ArrayLike, tail: np.ndarray = DEFAULT_TAIL
) -> np.ndarray:
    """Return the quantiles `[level, ...]` at `levels` in `[0.9, 1)`, given `median` and `ninth_decile` in µg/m³."""
    from .distribution import QGamma

    excess = QGamma(*tail).isf(np.minimum(10 * (1 - np.asarray(levels, float)), 1)).astype(ninth_decile.dtype)
    return ninth_decile + np.multiply.outer(excess, np.maximum(ninth_decile - median, MIN_EXCESS_SCALE))
