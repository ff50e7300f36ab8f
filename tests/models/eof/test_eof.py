import numpy as np
import pytest
import xarray
from support.processes import replay_issues_from_readings, simulate_ornstein_uhlenbeck
from xeofs.single import EOF

from smogcast.models.detrend import from_log, to_log
from smogcast.models.eof import spectrum, tracking
from smogcast.models.eof.decomposition import decompose
from smogcast.models.errors import InputError
from smogcast.state.influx import diagnostics

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate_field(time_count, station_count, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(time_count, 3)) * [6, 3, 2] @ rng.normal(size=(3, station_count))
    return 30 + shared + rng.normal(size=(time_count, station_count))


def build_two_centres(first, second):
    """Return the text's two sine-shaped centres of action, which do not overlap, with these time series."""
    bump = np.outer(*[np.sin(np.linspace(0, np.pi, 8))] * 2).ravel()
    patterns = np.kron(np.eye(2), bump / np.linalg.norm(bump))
    return np.column_stack([first, second]) @ patterns, patterns


@pytest.mark.parametrize(("station_count", "tolerance"), [(12, 1e-10), (300, 1e-6)])
def test_modes_match_xeofs(station_count, tolerance):
    table = simulate_field(2500, station_count)
    array = xarray.DataArray(table, {"time": np.arange(2500), "station": np.arange(station_count)})
    actual = decompose(table, 3)
    reference = EOF(3, solver="full").fit(array, "time")
    signs = np.sign((reference.components().values @ actual.patterns).diagonal())
    assert np.allclose(actual.variances[:3], reference.explained_variance(), tolerance)
    assert np.allclose(actual.explained[:3], reference.explained_variance_ratio(), tolerance)
    assert np.allclose(actual.patterns * signs, reference.components().T, atol=tolerance)
    assert np.allclose(actual.components * signs, reference.scores().T, atol=1000 * tolerance)


def test_truncation_error_is_the_next_singular_value():
    (c1, c2), (s1, s2) = np.cos([np.pi / 6, np.pi / 8]), np.sin([np.pi / 6, np.pi / 8])
    left, right = np.array([[c1, s1, 0], [-s1, c1, 0], [0, 0, 1]]), np.array([[1, 0, 0], [0, c2, s2], [0, -s2, c2]])
    table = left @ np.diag([1, 1e-3, 1e-6]) @ right.T
    decomposition = decompose(table, centre=False)
    errors = [np.linalg.norm(table - decomposition.reconstruct(modes), 2) for modes in (1, 2, 3)]
    assert errors == pytest.approx([1e-3, 1e-6, 0], abs=1e-12)


def test_centring_a_wide_table_leaves_one_numerical_zero():
    table = simulate_field(34, 100)
    assert not spectrum.numerical_zeros(table)[1].any()
    assert spectrum.numerical_zeros(table - table.mean(axis=0))[1].tolist() == [False] * 33 + [True]
    assert decompose(table, centre=False).explained[0] > 0.85 > decompose(table).explained[0]


def test_noisy_travelling_wave_is_two_modes_in_quadrature_and_truncation_denoises_it():
    wave = 10 * np.sin(2 * np.pi * (np.arange(400) % 20 / 10 - np.arange(480)[:, None] / 24))
    decomposition = spectrum.with_noise(wave, 3, 6)
    assert (
        decomposition.explained[:2] == pytest.approx([25 / 59] * 2, abs=0.01)
        and spectrum.elbow(decomposition.variances) == 2
    )
    first, *others = spectrum.neighbouring_pairs(decomposition, 6)
    assert first.propagates and first.lag == 6 and not any(pair.propagates for pair in others)
    errors = spectrum.reconstruction_errors(decomposition, wave)
    assert errors.argmin() == 2 and errors[2] < 0.4


def test_two_centres_give_one_mode_in_phase_and_two_in_quadrature():
    phase = np.arange(340) / 34 * 2 * np.pi
    in_phase = decompose(build_two_centres(np.sin(phase), np.sin(phase))[0])
    assert in_phase.explained[0] == pytest.approx(1) and not spectrum.neighbouring_pairs(in_phase, 3)
    table, patterns = build_two_centres(1.05 * np.sin(phase), np.cos(phase))
    in_quadrature = decompose(table, 2)
    assert in_quadrature.explained[:2] == pytest.approx([0.524, 0.476], abs=1e-3)
    assert np.allclose(in_quadrature.patterns.T, patterns)


@pytest.mark.parametrize(("time_count", "expected_fraction"), [(34, 0.4), (5000, 1)])
def test_norths_rule_detects_mode_mixing_in_a_short_sample(time_count, expected_fraction):
    outcomes = []
    for series in np.random.default_rng(0).normal(size=(20, 2, time_count)) * [[1.1], [1]]:
        table, patterns = build_two_centres(*series)
        decomposition = decompose(table, 2)
        samples = np.array([spectrum.independent_samples(component) for component in decomposition.components.T])
        is_separated = spectrum.separated(
            decomposition.variances, spectrum.north_errors(decomposition.variances[:2], samples)
        )[0]
        outcomes.append((is_separated, patterns[0] @ decomposition.patterns[:, 0] > 0.98))
    assert np.mean(outcomes, axis=0) == pytest.approx([expected_fraction, expected_fraction], abs=0.15)


def test_norths_error_matches_eigenvalue_scatter_of_autocorrelated_series():
    runs = [decompose(simulate_ornstein_uhlenbeck(4000, 0.1, np.diag([1, 0.1]), seed)) for seed in range(100)]
    errors = [spectrum.north_errors(r.variances[0], spectrum.independent_samples(r.components[:, 0])) for r in runs]
    assert np.mean(errors) == pytest.approx(np.std([run.variances[0] for run in runs]), rel=0.2)


def test_gaps_barely_change_the_modes_and_are_filled_near_the_noise_level():
    table = simulate_field(5000, 15)
    is_masked = np.random.default_rng(1).random(table.shape) < 0.25
    is_masked[7] = True
    is_masked[:2000, 0] = True
    complete = decompose(table, 3)
    decomposition = decompose(np.where(is_masked, np.nan, table), 3)
    assert np.abs(complete.patterns.T @ decomposition.patterns).diagonal() == pytest.approx(1, abs=0.01)
    assert np.flatnonzero(np.isnan(decomposition.components).any(axis=1)).tolist() == [7]
    assert np.nanstd((decomposition.reconstruct(3) - table)[is_masked]) < 1.5


def test_leave_one_out_estimate_equals_gaussian_conditioning():
    decomposition = decompose(simulate_field(500, 9))
    anomaly = simulate_field(1, 9, seed=1) - 30
    precision = np.linalg.inv(
        decomposition.factors.loadings @ decomposition.factors.loadings.T
        + np.diag(decomposition.factors.noise_variance)
    )
    estimate, error = decomposition.factors.estimate_leave_one_out(anomaly)
    assert estimate == pytest.approx(anomaly - anomaly @ precision / precision.diagonal())
    assert error[0] == pytest.approx(precision.diagonal() ** -0.5)


@pytest.mark.parametrize(
    ("table", "cause"),
    [(np.ones((50, 1)), "two stations"), (np.full((50, 3), 0.1), "constant"), ([[1, np.nan], [2, 3]], "Column 1")],
)
def test_invalid_tables_are_rejected_with_the_cause(table, cause):
    with pytest.raises(InputError, match=cause):
        decompose(table)


@pytest.fixture(scope="module")
def readings():
    return from_log(4 + simulate_ornstein_uhlenbeck(40 * 24, 0.1, 0.02 + 0.002 * np.eye(6)))


def test_running_covariance_equals_batch_covariance_for_any_issue_schedule(readings):
    incomplete = np.where(np.random.default_rng(0).random((300, 6)) < 0.1, np.nan, readings[:300])
    hourly = replay_issues_from_readings(incomplete, range(1, 301))
    (sparse,) = replay_issues_from_readings(incomplete)
    anomaly = np.nan_to_num([issue.baselines.settled_anomaly[1, :, 0] for issue in hourly])
    batch = anomaly.T * 0.5 ** (np.arange(300)[::-1] / tracking.COVARIANCE_HALF_LIFE_HOURS) @ anomaly
    assert hourly[-1].modes.covariance.product_sums[0] == pytest.approx(batch)
    assert sparse.modes.covariance.product_sums[0] == pytest.approx(batch)


def test_gaps_are_filled_and_flagged_without_changing_the_readings(readings):
    incomplete = readings.copy()
    incomplete[-30:, 0] = np.nan
    incomplete[-5] = np.nan
    (issue,) = replay_issues_from_readings(incomplete)
    modes = issue.modes
    is_masked = np.isnan(incomplete[-48:])
    assert np.array_equal(np.isnan(issue.inputs.readings[-48:, :, 0]), is_masked)
    is_masked[-5] = False
    assert np.array_equal(modes.is_filled[..., 0], is_masked) and np.array_equal(
        modes.standard_error[..., 0] > 0, is_masked
    )
    truth = to_log(readings[-48:]) - issue.baselines.expected[-120:-72, :, 0]
    assert np.sqrt(np.mean((modes.filled_anomaly[..., 0] - truth)[is_masked] ** 2)) < 0.25
    assert np.isnan(modes.filled_anomaly[-5]).all()


def test_local_deviation_is_an_outlier_and_regional_episode_is_not(readings):
    local, regional = readings.copy(), readings.copy()
    local[-24:, 2] *= 4
    regional[-24:] *= 4
    control, local, regional = (replay_issues_from_readings(values)[0].modes for values in (readings, local, regional))
    assert np.flatnonzero(local.is_outlier).tolist() == [2]
    assert not control.is_outlier.any() and not regional.is_outlier.any()
    assert regional.regional_share[0] > 0.95 and local.regional_share[0] < 0.7


@pytest.mark.parametrize("station_count", [1, 2])
def test_fewer_than_three_stations_give_no_outlier(readings, station_count):
    values = readings[:400, :station_count].copy()
    values[-24:, 0] *= 10
    (issue,) = replay_issues_from_readings(values)
    assert not issue.modes.is_outlier.any() and np.isnan(issue.modes.regional_share[0]) == (station_count == 1)
    tables = diagnostics._build_eof_tables(issue)
    assert all(len(values) == len(table.tags["pollutant"]) for table in tables for values in table.fields.values())
