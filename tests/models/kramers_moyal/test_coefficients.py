import numpy as np
import pytest
from kramersmoyal import km
from scipy import linalg, signal, stats
from support.processes import make_diffusion_matrix, simulate_ornstein_uhlenbeck

from smogcast.models.errors import InputError
from smogcast.models.kramers_moyal import checks, directions, periodic
from smogcast.models.kramers_moyal.directions import Eigensystem
from smogcast.models.kramers_moyal.langevin import Langevin, continuous, linearise_coefficients
from smogcast.models.kramers_moyal.moments import ConditionalMoments, Grid, estimate

pytestmark = pytest.mark.filterwarnings("error")


def test_estimators_have_their_theoretical_bias():
    series = simulate_ornstein_uhlenbeck(400_000, 0.2, 0.5)
    decay_fraction = -np.expm1(-0.2 * np.array([1, 2, 3]))
    for method, expected_rate in {
        "first step": decay_fraction[0],
        "slope": np.polyfit([1, 2, 3], decay_fraction, 1)[0],
    }.items():
        assert np.ravel(linearise_coefficients(estimate(series, method=method))) == pytest.approx(
            [-expected_rate, 2.5 * expected_rate], rel=0.03
        )
    assert np.ravel(continuous(series)) == pytest.approx([-0.2, 0.5], rel=0.02)


def test_standard_errors_match_the_actual_errors():
    result = estimate(simulate_ornstein_uhlenbeck(200_000, 0.1, np.eye(2)))
    decay_fraction = -np.expm1(-0.1)
    points = result.grid.centres
    drift = (result.drift + decay_fraction * points) / result.drift_error
    off_diagonal = (
        result.diffusion[..., 0, 1] - decay_fraction**2 * points.prod(axis=-1) / 2
    ) / result.diffusion_error[..., 0, 1]
    assert [np.nanstd(drift), np.nanstd(off_diagonal)] == pytest.approx([1, 1], abs=0.15)


@pytest.mark.parametrize("size", [1, 2])
def test_coefficients_match_kramersmoyal(size):
    series = simulate_ornstein_uhlenbeck(60_000, 0.2, make_diffusion_matrix(0.5, 1, 0.5)[:size, :size])
    powers = [[0], [1], [2]] if size == 1 else [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    # A kernel narrower than a bin leaves plain bin means.
    reference, axes = km(series, bins=[12] * size, powers=powers, bw=0.01, center_edges=False, conv_method="direct")
    actual = estimate(series, Grid(*np.array([[edges[0], edges[-1]] for edges in axes]).T, 12))
    assert actual.has_estimate.sum() >= 10**size / 2
    assert pytest.approx(reference[1 : 1 + size, actual.has_estimate]) == actual.drift[actual.has_estimate].T
    assert actual.diffusion[actual.has_estimate][:, 0, 0] == pytest.approx(reference[1 + size, actual.has_estimate])
    if size == 2:
        # kramersmoyal divides by 1! 1!, not by 2!.
        assert 2 * actual.diffusion[actual.has_estimate][:, 0, 1] == pytest.approx(reference[4, actual.has_estimate])


@pytest.mark.parametrize("seed", range(4))
def test_segment_sums_add_up_and_match_a_histogram(seed):
    rng = np.random.default_rng(seed)
    series = simulate_ornstein_uhlenbeck(40_000, 0.2, np.eye(2), seed)
    lag = 1 + seed
    series[rng.random(series.shape) < 0.05] = np.nan
    grid = Grid.from_series(series)
    split_index = rng.integers(100, 39_000)
    full_moments = ConditionalMoments.of(series, grid, lag)
    combined_moments = ConditionalMoments.of(series[: split_index + lag], grid, lag) + ConditionalMoments.of(
        series[split_index:], grid, lag
    )
    assert combined_moments.sums == pytest.approx(full_moments.sums)
    spans = np.lib.stride_tricks.sliding_window_view(series, lag + 1, axis=0)
    spans = spans[~np.isnan(spans).any(axis=(1, 2))]
    edges = np.linspace(grid.low, grid.high, grid.bin_count + 1).T
    is_inside = (spans[..., 0] > grid.low).all(axis=1) & (spans[..., 0] < grid.high).all(axis=1)
    expected = np.histogramdd(spans[is_inside, :, 0], edges, weights=spans[is_inside, 1, -1] - spans[is_inside, 1, 0])[
        0
    ]
    assert full_moments.sums[1:-1, 1:-1, 2] == pytest.approx(expected[1:-1, 1:-1])


def test_increments_never_span_a_gap_and_short_series_are_rejected():
    series = np.array([10, 12, np.nan, np.nan, np.nan, 40, 41])
    count, total = ConditionalMoments.of(series, Grid(np.zeros(1), np.full(1, 50), 1)).sums[0, :2]
    assert (count, total / count) == (2, 1.5)
    with pytest.raises(InputError, match="at least 40 values, and there are 4"):
        estimate(series)


def test_constant_and_nonconsecutive_series_are_rejected_and_a_sparse_one_is_accepted():
    with pytest.raises(InputError, match="constant"):
        estimate(np.full(500, 7))
    series = simulate_ornstein_uhlenbeck(600, 0.2, 1)[:, 0]
    assert estimate(np.pad(series, 100_000, constant_values=np.nan)).increment_count == pytest.approx(
        estimate(series).increment_count
    )
    series[::2] = np.nan
    with pytest.raises(InputError, match="consecutive"):
        Langevin.fit(estimate(series))


@pytest.mark.parametrize("angle", [-1.2, 0.4, np.pi / 2])
def test_known_rotation_is_recovered_and_decouples_the_noise(angle):
    series = simulate_ornstein_uhlenbeck(100_000, 0.05, make_diffusion_matrix(angle, 3, 1))
    before = Eigensystem.of(estimate(series))
    after = Eigensystem.of(estimate(directions.rotate(series, before.rotation)))
    assert np.sin(before.rotation - angle) == pytest.approx(0, abs=0.02)
    assert before.compute_weighted_mean(before.eigenvalues) == pytest.approx([3, 1], rel=0.05)
    assert before.sources == 2 and after.is_decoupled and before.is_decoupled == (angle == np.pi / 2)
    assert after.compute_weighted_mean(after.noise_ratio) == pytest.approx(3**-0.5, abs=0.02)
    # R is |x| rate / sqrt(D2), and x is Gaussian with the variance D2 / rate.
    assert after.compute_weighted_mean(after.predictability) == pytest.approx([np.sqrt(0.05 * 2 / np.pi)] * 2, rel=0.08)


def test_single_source_is_detected_and_radial_noise_is_not_decoupled():
    assert (
        Eigensystem.of(estimate(simulate_ornstein_uhlenbeck(30_000, 0.05, make_diffusion_matrix(0.7, 1, 0.01)))).sources
        == 1
    )
    rng = np.random.default_rng(0)
    paths = [np.zeros(100, complex)]
    for innovations in rng.normal(size=(500, 2, 100)):
        outward = np.exp(1j * np.angle(paths[-1]))
        paths.append(0.9 * paths[-1] + outward * (innovations[0] + 0.3j * innovations[1]))
    flat = np.vstack([paths, np.full(100, np.nan)]).ravel("F")
    series = np.column_stack([flat.real, flat.imag])
    rotated = directions.rotate(series, Eigensystem.of(estimate(series)).rotation)
    assert not Eigensystem.of(estimate(rotated)).is_decoupled


def test_mean_difference_and_polar_transforms():
    pair = np.array([[0.0, 0], [2, 0], [0, 8], [2, 8]])
    assert directions.mean_and_difference(pair)[3] == pytest.approx([5, -3])
    assert directions.polar(pair)[1:] == pytest.approx(np.array([[2, 0], [2, np.pi / 2], [8**0.5, np.pi / 4]]))


def test_coupled_drift_is_recovered_without_finite_step_bias():
    slopes, diffusion = np.array([[-0.4, 0.25], [0.05, -0.2]]), make_diffusion_matrix(0.6, 2, 1)
    transition = linalg.expm(slopes)
    covariance = linalg.solve_continuous_lyapunov(slopes, -2 * diffusion)
    innovations = np.random.default_rng(0).multivariate_normal(
        [0, 0], covariance - transition @ covariance @ transition.T, 200_000
    )
    eigenvalues, axes = map(np.real, np.linalg.eig(transition))
    components = [
        signal.lfilter([1], [1, -eigenvalue], row)
        for eigenvalue, row in zip(eigenvalues, linalg.solve(axes, innovations.T), strict=True)
    ]
    result = continuous((axes @ components).T)
    assert result[0] == pytest.approx(slopes, abs=0.01) and result[1] == pytest.approx(diffusion, abs=0.03)


def test_simulated_quadratic_equation_is_recovered_with_white_gaussian_noise():
    grid = Grid(np.full(1, -30.0), np.full(1, 30.0), 10)
    truth = Langevin(grid, np.array([[0], [-0.05], [0]]), np.array([0.5, 0.04, 0.005]).reshape(3, 1, 1), 0.01)
    paths = truth.simulate(np.zeros((200, 1)), 1000)[..., 0]
    series = np.vstack([paths, np.full(200, np.nan)]).ravel("F")
    fitted = Langevin.fit(estimate(series))
    assert fitted.drift[1, 0] == pytest.approx(-0.05, rel=0.05)
    assert fitted.diffusion.ravel() == pytest.approx([0.5, 0.04, 0.005 + 0.05**2 / 2], rel=0.1)
    noise = checks.noise_test(fitted.noise(series)[:, 0])
    assert noise.variance == pytest.approx(2, rel=0.05) and noise.is_white and noise.is_gaussian


def test_unstable_indefinite_fit_gives_bounded_paths():
    rng = np.random.default_rng(0)
    diffusion = rng.normal(size=(6, 2, 2))
    unstable = Langevin(Grid(-np.ones(2), np.ones(2), 5), rng.normal(0, 9, (6, 2)), diffusion + diffusion.mT, 0.01)
    assert np.abs(unstable.simulate(np.zeros((50, 2)), 200)).max() <= 3


def test_checks_detect_violated_assumptions():
    rng = np.random.default_rng(0)
    markov = simulate_ornstein_uhlenbeck(100_000, 0.2, 0.2)[:, 0]
    second_order = signal.lfilter([1], [1, -1.3, 0.5], rng.normal(size=100_000))
    passed, failed = checks.markov_test(markov, 2), checks.markov_test(second_order, 2)
    assert passed.is_markov and not failed.is_markov and failed.total_variation > 2 * passed.total_variation
    assert failed.partial_correlation == pytest.approx(-0.5, abs=0.01)
    assert np.nansum(passed.one_point_density[6]) * np.diff(passed.bin_centres)[0] == pytest.approx(1)
    assert checks.measurement_noise(markov) < 0.01
    assert checks.measurement_noise(markov + rng.normal(0, 0.5, markov.size)) == pytest.approx(0.2, abs=0.01)
    assert not checks.noise_test(markov).is_white
    skewed = rng.exponential(size=20_000)
    assert not checks.noise_test(skewed).is_gaussian
    assert checks.noise_test(skewed).excess_kurtosis == pytest.approx(stats.kurtosis(skewed))


def test_eleven_years_are_detrended_as_in_the_paper():
    series = np.random.default_rng(0).gamma(3, 10, (11, 52 * 168))
    first = (series - series.mean(axis=0)).reshape(-1, 14, 24)
    assert np.allclose(periodic.detrend(series.ravel()), (first - first.mean(axis=1, keepdims=True)).ravel())


def test_detrending_one_year_keeps_noise_and_removes_cycles_in_civil_time():
    hours = np.arange(4 * 8736)
    civil_hours = hours + np.where(hours % 8736 > 4000, 1, 0)
    noise = np.random.default_rng(0).normal(size=len(hours))
    series = np.where(hours < 8736, 30 + 9 * (civil_hours % 24 == 8) - 5 * (civil_hours % 168 >= 120) + noise, np.nan)
    detrended = periodic.detrend(series, civil_hours)
    assert np.nanvar(detrended) == pytest.approx(10 / 11 * 13 / 14, abs=0.04)
    assert periodic.estimate_variance_loss(series, civil_hours) == pytest.approx(1 - 10 / 11 * 13 / 14, abs=0.02)
