"""The q-Gamma distribution, and its fits by maximum likelihood and by binned least squares."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from ..errors import InputError

MIN_SAMPLE_SIZE = 30
"""The number of positive values that a fit needs."""


class QGamma(NamedTuple):
    """The density proportional to `x**(alpha - 1) * (1 + (q - 1) * rate * x)**(-1 / (q - 1))`, for `q >= 1`.

    `rate` is the paper's lambda. The methods are named as in `scipy.stats`.
    """

    alpha: float
    q: float
    rate: float

    @classmethod
    def from_beta_prime(cls, a: float, b: float, scale: float) -> QGamma:
        return cls(float(a), float(1 + 1 / (a + b)), float((a + b) / scale))

    @property
    def beta_prime(self) -> tuple[float, float, float]:
        """The shapes `a` and `b` and the scale of the equivalent beta-prime distribution. `sf(x)` decays as `x**-b`."""
        q_minus_1 = max(self.q - 1, 1e-9)
        return self.alpha, 1 / q_minus_1 - self.alpha, 1 / (q_minus_1 * self.rate)

    def logpdf(self, x: ArrayLike) -> np.ndarray:
        a, b, scale = self.beta_prime
        scaled = np.divide(x, scale)
        return special.xlogy(a - 1, scaled) - (a + b) * np.log1p(scaled) - special.betaln(a, b) - np.log(scale)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        a, b, scale = self.beta_prime
        return special.betainc(a, b, x / np.add(x, scale))

    def sf(self, x: ArrayLike) -> np.ndarray:
        a, b, scale = self.beta_prime
        return special.betainc(b, a, scale / np.add(x, scale))

    def isf(self, probability: ArrayLike) -> np.ndarray:
        """Return the value that is exceeded with the given `probability`."""
        a, b, scale = self.beta_prime
        beta_quantile = special.betainccinv(a, b, probability)
        return scale * beta_quantile / (1 - beta_quantile)


def select_positive_values(values: ArrayLike) -> np.ndarray:
    """Return the finite, positive `values` as a flat array.

    Raises:
        InputError: If there are fewer than `MIN_SAMPLE_SIZE`, or they are nearly constant.
    """
    values = np.ravel(values).astype(float)
    values = values[np.isfinite(values) & (values > 0)]
    if len(values) < MIN_SAMPLE_SIZE:
        raise InputError(
            f"A distribution needs at least {MIN_SAMPLE_SIZE} values above zero, and there are {len(values)}."
        )
    if values.std() < 0.01 * values.mean():
        raise InputError("A distribution needs values that vary, and these are nearly constant.")
    return values


def fit(values: ArrayLike) -> QGamma:
    """Fit the positive `values` by maximum likelihood.

    For a given scale, `x / (x + scale)` is a beta variable whose likelihood depends on only two means. The search is
    therefore over the scale alone, and each step is one pass over the data.

    Raises:
        InputError: See `select_positive_values`.
    """
    sample = select_positive_values(values)
    geometric_mean = np.exp(np.log(sample).mean())
    sample = sample / geometric_mean

    def compute_profile(log_scale: float) -> tuple[float, float, float]:
        """Return the negative profile log-likelihood per value, and the shapes `a` and `b` that attain it."""
        statistic_b = np.log1p(sample * np.exp(-log_scale)).mean()
        statistic_a = statistic_b + log_scale
        a, b = _fit_beta_shapes(statistic_a, statistic_b)
        return a * statistic_a + b * statistic_b + special.betaln(a, b), a, b

    # At these bounds the distribution is nearly an inverse gamma and a gamma, respectively.
    bounds = np.log([1e-3, 1e5 * sample.mean()])
    best_log_scale: Any = optimize.fminbound(lambda log_scale: compute_profile(log_scale)[0], *bounds, xtol=1e-4)
    _, a, b = compute_profile(best_log_scale)
    return QGamma.from_beta_prime(a, b, geometric_mean * np.exp(best_log_scale))


def fit_binned(bin_edges: np.ndarray, bin_counts: np.ndarray, initial_fit: QGamma) -> QGamma:
    """Fit a histogram by least squares on its `bin_counts`, starting from `initial_fit`."""

    def build_distribution(log_parameters: np.ndarray) -> QGamma:
        a, inverse_b, rate = np.exp(log_parameters)
        return QGamma.from_beta_prime(a, 1 / inverse_b, 1 / (rate * inverse_b))

    def compute_residuals(log_parameters: np.ndarray) -> np.ndarray:
        return np.diff(build_distribution(log_parameters).cdf(bin_edges)) - bin_fractions

    bin_fractions = bin_counts / bin_counts.sum()
    a, b, scale = initial_fit.beta_prime
    # Near the gamma limit the residuals are insensitive to b, so the search starts away from it.
    start = np.log([a, max(1 / b, 0.01), b / scale])
    solution = optimize.least_squares(compute_residuals, start, bounds=(start - 12, start + 12), gtol=1e-12)
    return build_distribution(solution.x)


def _fit_beta_shapes(statistic_a: float, statistic_b: float) -> tuple[float, float]:
    """Return the maximum-likelihood shapes of a beta sample `u`, by Newton's method.

    Args:
        statistic_a: `-mean(log(u))`.
        statistic_b: `-mean(log(1 - u))`.
    """
    geometric_mean = np.exp(-statistic_a)
    complement_geometric_mean = np.exp(-statistic_b)
    denominator = 2 * (-np.expm1(-statistic_b) - geometric_mean)
    a = 0.5 + geometric_mean / denominator
    b = 0.5 + complement_geometric_mean / denominator
    for _ in range(30):
        shapes = a, b, a + b
        digamma_a, digamma_b, digamma_sum = special.psi(shapes).tolist()
        trigamma_a, trigamma_b, trigamma_sum = special.zeta(2, shapes).tolist()
        gradient_a = digamma_a - digamma_sum + statistic_a
        gradient_b = digamma_b - digamma_sum + statistic_b
        determinant = trigamma_a * trigamma_b - trigamma_sum * (trigamma_a + trigamma_b)
        step_a = ((trigamma_b - trigamma_sum) * gradient_a + trigamma_sum * gradient_b) / determinant
        step_b = (trigamma_sum * gradient_a + (trigamma_a - trigamma_sum) * gradient_b) / determinant
        a = max(a - step_a, a / 4)
        b = max(b - step_b, b / 4)
        if abs(step_a) < 1e-5 * a and abs(step_b) < 1e-5 * b:
            break
    return a, b
