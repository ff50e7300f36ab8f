from copy import replace

import numpy as np
import pytest
from scipy import linalg
from support.processes import (
    FIRST_HOUR,
    make_diffusion_matrix,
    replay_issues_from_readings,
    simulate_ornstein_uhlenbeck,
)

from smogcast.models.detrend import from_log, to_log
from smogcast.models.kramers_moyal import member, tracking
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.influx import diagnostics

pytestmark = pytest.mark.filterwarnings("error")
RATE = 0.15
DAYS = 120


@pytest.fixture(scope="module")
def readings():
    """Stations 0 and 1 share noise at a known angle; station 2 has its own."""
    diffusion = linalg.block_diag(make_diffusion_matrix(0.6, 0.03, 0.005), 0.015)
    return from_log(4 + simulate_ornstein_uhlenbeck(DAYS * 24, RATE, diffusion))


@pytest.fixture(scope="module")
def daily_issues(readings):
    return replay_issues_from_readings(readings, range(20 * 24, DAYS * 24 - 72, 23))


def build_tables(issue):
    return {table.name: table for table in diagnostics._build_kramers_moyal_tables(issue)}


def test_running_coefficients_recover_partner_rate_and_angle(daily_issues):
    station, pair = build_tables(daily_issues[-1]).values()
    assert pair.tags["partner"] == ("town1", "town0", "town2") and np.isnan(pair.fields["angle"][2])
    assert station.fields["decay_rate"] == pytest.approx([RATE] * 3, rel=0.25)
    assert pair.fields["angle"][:2] == pytest.approx([0.6, np.pi / 2 - 0.6], abs=0.06)
    diffusion = [pair.fields[f"diffusion_{entry}"][0] for entry in (11, 12, 22)]
    assert diffusion == pytest.approx(
        make_diffusion_matrix(0.6, 0.03, 0.005)[np.triu_indices(2)] * -np.expm1(-0.3) / 0.3, rel=0.2
    )


def test_hourly_updates_equal_sparse_updates_and_a_weighted_regression(readings):
    incomplete = np.where(np.random.default_rng(0).random((500, 1)) < 0.1, np.nan, readings[:500, :1])
    hourly = replay_issues_from_readings(incomplete, range(1, 501))
    (sparse,) = replay_issues_from_readings(incomplete)
    for name in ("sums", "time_of_day_sums", "moving_average"):
        assert getattr(hourly[-1].dynamics.moments, name) == pytest.approx(getattr(sparse.dynamics.moments, name))
    current, following = np.array([issue.baselines.settled_anomaly[:, 0, 0] for issue in hourly]).T
    weights = 0.5 ** (np.arange(len(current))[::-1] / tracking.INCREMENT_HALF_LIFE_HOURS)
    is_complete = ~np.isnan(current + following)
    slope = np.polyfit(current[is_complete], (following - current)[is_complete], 1, w=np.sqrt(weights[is_complete]))[0]
    assert build_tables(sparse)["km"].fields["drift_slope"] == pytest.approx([slope], rel=1e-4)


def test_skipping_issues_does_not_change_the_forecast(readings):
    hourly = replay_issues_from_readings(readings[:400], range(300, 401))
    (sparse,) = replay_issues_from_readings(readings[:400])
    assert np.allclose(member.forecast(hourly[-1]).deciles, member.forecast(sparse).deciles, rtol=1e-5)
    stored = decode_msgpack(encode_msgpack(sparse.dynamics.moments), tracking.MomentState)
    assert np.array_equal(tracking.step(stored, sparse)[0].sums, tracking.step(sparse.dynamics.moments, sparse)[0].sums)


def test_member_is_calibrated_and_almost_as_sharp_as_the_true_process(readings, daily_issues):
    deciles = to_log(np.array([member.forecast(issue).deciles[..., 0] for issue in daily_issues]))
    starts = np.array([issue.hour - FIRST_HOUR for issue in daily_issues])
    last, truth = to_log(readings[starts - 1]), to_log(readings[starts[:, None] + np.arange(72)])
    is_covered = (truth > deciles[:, 0]) & (truth < deciles[:, 8])
    assert is_covered[:, :3].mean() == pytest.approx(0.8, abs=0.07) and is_covered.mean() == pytest.approx(
        0.8, abs=0.06
    )
    true_mean = 4 + (last[:, None] - 4) * np.exp(-RATE * np.arange(1, 73))[:, None]
    for leads in (slice(3), slice(None)):
        assert (deciles[:, 4] - truth)[:, leads].std() < 1.1 * (true_mean - truth)[:, leads].std()


def test_moment_recursion_matches_simulated_paths_with_correlated_noise(daily_issues):
    dynamics = daily_issues[-1].dynamics
    rng = np.random.default_rng(0)
    state = np.array([1, 0.5, 0.3, 0.2, 0.1, 0, 0.1])
    initial_moments = np.broadcast_to(np.outer(state, state), (3, 1, 7, 7))
    civil_hour = np.full((3, 1), 20)
    mean, variance = member.propagate_moments(dynamics, initial_moments, civil_hour, 12)[..., 0, 0]
    shift, factor = (array[0] for array in dynamics.daily_cycle)
    surface, mean_diffusion = (array[0, 0] for array in dynamics.diffusion)
    x, m = np.tile(state[1:4], (40_000, 1)), np.tile(state[4:], (40_000, 1))
    for lead, hour in enumerate(np.arange(20, 32) % 24):
        scale = np.sqrt(
            (tracking.compute_quadratic_terms(x[:, :2]) @ surface / mean_diffusion.diagonal()).clip(
                *member.DIFFUSION_RANGE
            )
        )
        noise = scale * rng.multivariate_normal(np.zeros(3), 2 * factor[hour] * mean_diffusion, len(x))
        x, m = (
            x + np.hstack([x, m]) @ (dynamics.drift[0, 0] + shift[hour]).T + noise,
            m + (x - m) / tracking.MOVING_AVERAGE_HOURS,
        )
        assert (x[:, 0].mean(), x[:, 0].var()) == (
            pytest.approx(mean[lead], abs=0.01),
            pytest.approx(variance[lead], rel=0.05),
        )


def test_daily_cycle_learns_the_civil_hour_that_resets_anomalies():
    rng = np.random.default_rng(0)
    log_values = [np.zeros(8)]
    for hour in range(60 * 24):
        # Warsaw is an hour ahead in winter, so this is the step that starts at 09:00 there.
        log_values.append(log_values[-1] * (0 if hour % 24 == 8 else 0.95) + rng.normal(0, 0.1, 8))
    (issue,) = replay_issues_from_readings(from_log(4 + np.array(log_values)))
    assert issue.dynamics.daily_cycle[0][0, :, 0, 0].argmin() == 9


def test_station_with_a_gap_follows_its_partner_and_stale_data_widen_the_spread(readings):
    episode = readings[:1500].copy()
    episode[-12:, :2] = 200
    one_missing, all_missing = episode.copy(), episode.copy()
    one_missing[-12:, 0] = np.nan
    all_missing[-12:] = np.nan
    episode[-12:] += np.arange(12)[:, None]
    one_missing[-12:, 1] += np.arange(12)
    fresh_deciles, filled_deciles, stale_deciles = (
        to_log(member.forecast(replay_issues_from_readings(values)[0]).deciles[:, 0, 0, 0])
        for values in (episode, one_missing, all_missing)
    )
    assert filled_deciles[4] > 4.5 > stale_deciles[4]
    assert np.ptp(stale_deciles) > 1.3 * np.ptp(fresh_deciles)


@pytest.mark.parametrize("case", ["one hour", "one station", "constant", "zeros", "spikes", "dead", "copies", "ramp"])
def test_degenerate_history_gives_a_finite_ordered_forecast(readings, case):
    rng = np.random.default_rng(0)
    values = readings[:700]
    values = {
        "one hour": values[:1],
        "one station": values[:, :1],
        "constant": 20 + 1e-9 * values,
        "zeros": values - 70,
        "spikes": np.where(rng.random(values.shape) < 0.1, 3900, values),
        "dead": np.where(np.arange(700)[:, None] > 300, np.nan, values),
        "copies": values[:, [0, 0, 0]],
        "ramp": np.geomspace([1, 2], [3000, 3500], 700),
    }[case]
    (issue,) = replay_issues_from_readings(values)
    deciles = member.forecast(issue).deciles
    assert (deciles >= 0).all() and (np.diff(deciles, axis=0) >= 0).all() and deciles[4].max() < 25_000
    assert not any(np.isinf(field).any() for table in build_tables(issue).values() for field in table.fields.values())


def test_unstable_drift_is_bounded_and_unmeasured_series_has_no_forecast(readings):
    (issue,) = replay_issues_from_readings(np.column_stack([readings[:600], np.full(600, np.nan)]))
    issue = replace(issue, dynamics=replace(issue.dynamics))
    vars(issue.dynamics)["drift"] = np.broadcast_to(np.eye(3, 6) * 0.2, (4, 1, 3, 6))
    median = member.forecast(issue).deciles[4]
    assert np.isnan(median[:, 3]).all() and median[:, :3].max() < 1.5 * readings[:600].max()
