import numpy as np
import pytest
from scipy import integrate, signal, stats
from support.processes import replay_issues_from_readings, simulate_ornstein_uhlenbeck

from smogcast.models.errors import InputError
from smogcast.models.forecast import blend
from smogcast.models.forecast.members import registry
from smogcast.models.qgamma import memory, tail
from smogcast.models.qgamma.distribution import QGamma, fit
from smogcast.models.qgamma.goodness import LEAST_SQUARES_FIT_NAME, LIKELIHOOD_FIT_NAME, compare

pytestmark = pytest.mark.filterwarnings("error")


def draw_sample(distribution, size, seed=0):
    a, b, scale = distribution.beta_prime
    return stats.betaprime(a, b, scale=scale).rvs(size, random_state=seed)


def test_density_matches_the_paper_and_has_a_gamma_limit():
    distribution = QGamma(2.5, 1.12, 0.2)
    x = np.array([0.5, 10, 80, 400])

    def compute_paper_density(x):
        return x**1.5 * (1 + 0.12 * 0.2 * x) ** (-1 / 0.12)

    total = integrate.quad(compute_paper_density, 0, np.inf)[0]
    assert np.exp(distribution.logpdf(x)) == pytest.approx(compute_paper_density(x) / total)
    assert distribution.cdf(10) == pytest.approx(integrate.quad(compute_paper_density, 0, 10)[0] / total)
    assert distribution.isf(distribution.sf(x)) == pytest.approx(x)
    assert QGamma(2.5, 1, 0.2).logpdf(x) == pytest.approx(stats.gamma(2.5, scale=5).logpdf(x), abs=1e-4)


@pytest.mark.parametrize("truth", [QGamma(3, 1.12, 0.2), QGamma(1.2, 1.3, 0.5), QGamma(4, 1, 0.3)])
def test_both_fits_recover_known_parameters(truth):
    result = compare(draw_sample(truth, 60_000))
    for name in (LIKELIHOOD_FIT_NAME, LEAST_SQUARES_FIT_NAME):
        assert result.distributions[name].q == pytest.approx(truth.q, abs=0.02)
        assert result.distributions[name] == pytest.approx(truth, rel=0.12)
    assert result.verdict == "good"
    assert result.goodness[LEAST_SQUARES_FIT_NAME].ssr <= result.goodness[LIKELIHOOD_FIT_NAME].ssr
    assert min(result.goodness, key=lambda name: result.goodness[name].bic) == (
        LIKELIHOOD_FIT_NAME if truth.q > 1 else "Gamma"
    )
    assert result.return_levels([1000])[0] == pytest.approx(truth.isf([1e-3]), rel=0.08)


@pytest.mark.parametrize("seed", range(8))
def test_fit_reaches_scipys_likelihood(seed):
    rng = np.random.default_rng(seed)
    values = rng.gamma(rng.uniform(0.5, 8), 10 ** rng.uniform(-2, 3), 400) * rng.lognormal(0, rng.uniform(0, 1), 400)
    reference = stats.betaprime.logpdf(values, *stats.betaprime.fit(values, floc=0)).sum()
    assert fit(values).logpdf(values).sum() > reference - 0.01


def test_anderson_darling_matches_scipy_on_rounded_values_with_zeros_and_gaps():
    series = np.append(draw_sample(QGamma(2, 1.1, 0.15), 3000).round(), [np.nan, -2])
    result = compare(series)
    assert result.excluded_count == (series <= 0).sum() and result.bin_counts.sum() == (series > 0).sum()
    known_parameters = dict(zip(("a", "b", "scale"), result.qgamma.beta_prime, strict=True), loc=0)
    reference = stats.goodness_of_fit(
        stats.betaprime, result.values, known_params=known_parameters, n_mc_samples=2
    ).statistic
    assert result.goodness[LIKELIHOOD_FIT_NAME].anderson_darling == pytest.approx(reference)
    assert result.verdict == "good"


def test_verdict_reports_bad_and_poor_fits():
    rng = np.random.default_rng(0)
    assert compare(np.append(rng.exponential(6, 3000), rng.normal(60, 18, 9000))).verdict.startswith("bad")
    assert compare(rng.triangular(0, 90, 100, 9000)).verdict == "poor"
    fireworks = np.append(rng.gamma(4, 5, 30_000), rng.uniform(100, 200, 60))
    assert compare(fireworks).verdict == "poor in the tail"


@pytest.mark.parametrize(("values", "cause"), [([1, 2, 3], "at least 30"), ([7] * 99, "constant"), ([0] * 99, "above")])
def test_invalid_series_are_rejected_with_the_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        compare(values)


@pytest.mark.parametrize("q", [0.7, 1, 1.5, 2.7])
def test_decay_is_recovered_for_q_below_and_above_one(q):
    lags = np.arange(49)
    curve = np.exp(-0.2 * lags) if q == 1 else np.maximum(1 + (q - 1) * 0.2 * lags, 0) ** (-1 / (q - 1))
    result = memory.fit_decay(curve)
    assert result == pytest.approx((q, 0.2), abs=1e-3)
    assert result(result.half_life) == pytest.approx(0.5)


def test_autoregression_with_gaps_and_daily_cycle_decays_exponentially():
    rng = np.random.default_rng(0)
    hour_of_day = np.arange(60_000) % 24
    series = signal.lfilter([1], [1, -np.exp(-0.25)], rng.normal(size=hour_of_day.size)) + 3 * np.sin(
        hour_of_day / 24 * 2 * np.pi
    )
    series[rng.random(hour_of_day.size) < 0.2] = np.nan
    for correlation in memory.by_time_of_day(series, hour_of_day).values():
        assert memory.fit_decay(correlation) == (pytest.approx(1, abs=0.15), pytest.approx(0.25, abs=0.03))
    with pytest.raises(InputError, match="pairs"):
        memory.fit_decay(memory.compute_autocorrelation(series[:20]))


def test_fitted_tail_is_calibrated_and_extends_beyond_the_training_data():
    rng = np.random.default_rng(0)
    median = rng.uniform(10, 60, 100_000)
    ninth_decile = median * np.exp(0.5 * stats.norm.ppf(0.9))
    observed = median * rng.lognormal(0, 0.5, median.size)
    quantiles = tail.extend(
        median, ninth_decile, [0.9, 0.95, 0.99, 0.999, 1 - 1e-9], tail.fit_tail(median, ninth_decile, observed)
    )
    assert quantiles[0] == pytest.approx(ninth_decile)
    assert (observed > quantiles[1:4]).mean(axis=1) == pytest.approx([0.05, 0.01, 0.001], rel=0.2)
    assert observed.max() < quantiles[4].max() < np.inf
    assert tail.fit_tail(median[:50], ninth_decile[:50], observed[:50]) == pytest.approx(tail.DEFAULT_TAIL)


def test_ensemble_gives_an_unobserved_level_a_small_probability():
    readings = np.clip(
        30 * np.exp(simulate_ornstein_uhlenbeck(900, 0.1, 0.02 * np.eye(2))), 0, 70 + np.arange(900)[:, None] % 2
    )
    (issue,) = replay_issues_from_readings(readings)
    issue = registry.ForecastIssue.extend(issue, registry.forecast_members(None, issue))
    ensemble = blend.blend_members(None, issue, None)[1]
    assert 0 < (ensemble.trajectories[:, 24:] > 1.25 * readings.max()).mean() < 0.05


def test_tail_is_poor_if_only_the_rarest_levels_are_too_high():
    sample = draw_sample(QGamma(2, 1.22, 0.15), 40_000)
    start = np.quantile(sample, 0.999)
    result = compare(np.where(sample > start, start + (sample - start) / 10, sample))
    fitted, observed = result.return_levels([1000, 8766])
    assert fitted[0] == pytest.approx(observed[0], rel=0.1) and fitted[1] > 1.5 * observed[1]
    assert result.verdict == "poor in the tail"


def test_intervals_contain_the_true_level_and_widen_with_episodes():
    truth = QGamma(3, 1.12, 0.2)
    sample = draw_sample(truth, 12_000)
    independent = compare(sample)
    episodes = compare(sample[:1000].repeat(12))
    for method in ("compute_fitted_intervals", "compute_observed_intervals"):
        low, high = getattr(independent, method)([168])[:, 0]
        assert low < truth.isf(1 / 168) < high < 1.25 * low
        assert np.ptp(getattr(episodes, method)([168])) > 1.5 * (high - low)
    assert np.isnan(independent.compute_observed_intervals([8766])).all()
