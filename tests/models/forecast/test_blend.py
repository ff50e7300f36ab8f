"""The blend, on synthetic members with known errors."""

from copy import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from smogcast.models.core.horizon import DECILE_LEVELS, HORIZON_HOURS
from smogcast.models.core.quality_control import LOOKBACK_HOURS, NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from smogcast.models.core.region import Region, Station
from smogcast.models.detrend import from_log, to_log
from smogcast.models.forecast import blend
from smogcast.models.forecast.members.registry import MEMBERS, MemberForecasts
from smogcast.models.prediction import Prediction
from smogcast.state.codec import decode_msgpack, encode_msgpack

REGION = Region("r", tuple(map(Station, "abc")), ("pm10",), ("pm10",))
DAY_COUNT = 250
END_HOUR = LOOKBACK_HOURS + 24 * DAY_COUNT
NON_LEARNING_HOUR = next(hour for hour in range(END_HOUR, END_HOUR + 24) if not REGION.is_learning_hour(hour))


def simulate_red_noise(seed, timescale_hours, station_count=1):
    autocorrelation = np.exp(-1 / timescale_hours)
    white_noise = np.random.default_rng(seed).standard_normal((24 * DAY_COUNT + 400, station_count, 1))
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], white_noise, axis=0)


SIGNAL = 4 + 0.5 * simulate_red_noise(0, 20) + np.zeros((3, 1))
TRUTH = SIGNAL + 0.25 * simulate_red_noise(1, 30) + 0.1 * simulate_red_noise(2, 2, 3)
NOISY_SIGNAL = SIGNAL + 0.4 * simulate_red_noise(3, 10)


def build_issue(hour, members):
    """Return a fake issue. `members` has each member's log-mean series and log-spread; other names are a user's."""
    predictions = {
        name: Prediction.from_lognormal(log_mean[hour:][:HORIZON_HOURS], log_spread)
        for name, (log_mean, log_spread) in members.items()
    }
    user_prior_weights = {name: 0.1 for name in members if name not in MEMBERS}
    return SimpleNamespace(
        region=REGION,
        hour=hour,
        outside_forecasts={},
        inputs=SimpleNamespace(
            readings=from_log(TRUTH[hour - LOOKBACK_HOURS : hour]),
            nwp_run_hours=np.zeros(NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS),
        ),
        baselines=SimpleNamespace(
            has_measurements=np.ones((3, 1), bool), expected=np.full((LOOKBACK_HOURS + HORIZON_HOURS, 3, 1), 6.0)
        ),
        members=MemberForecasts(predictions, None, (), user_prior_weights=user_prior_weights),
    )


def run_blend(members):
    """Return the final state, and the second half of the ensembles, each with its observations."""
    state = None
    results = []
    for hour in filter(REGION.is_learning_hour, range(LOOKBACK_HOURS, END_HOUR)):
        state, ensemble = blend.blend_members(state, build_issue(hour, members), None)
        results.append((ensemble, from_log(TRUTH[hour:][:HORIZON_HOURS])))
    return SimpleNamespace(state=state, results=results[DAY_COUNT:], last_ensemble=ensemble, members=members)


@pytest.fixture(scope="module")
def overconfident_run():
    return run_blend({"langevin": (SIGNAL + 0.15, 0.15)})


@pytest.fixture(scope="module")
def two_member_run():
    return run_blend({"langevin": (NOISY_SIGNAL, 0.3), "climatology": (SIGNAL, 0.3)})


def test_spread_and_bias_are_learned(overconfident_run):
    results = overconfident_run.results
    is_covered = [(ensemble.deciles[0] < observed) & (observed < ensemble.deciles[8]) for ensemble, observed in results]
    assert np.mean(is_covered) == pytest.approx(0.8, abs=0.05)
    member_bias = np.mean((SIGNAL + 0.15 - TRUTH)[LOOKBACK_HOURS + 12 * DAY_COUNT :])
    blend_bias = np.mean([to_log(ensemble.deciles[4]) - to_log(observed) for ensemble, observed in results])
    assert abs(blend_bias) < 0.75 * member_bias


def test_trajectories_have_the_correlation_of_the_errors(overconfident_run):
    trajectories = to_log(overconfident_run.last_ensemble.trajectories[..., 0])
    scores = (trajectories - trajectories.mean(axis=0)) / trajectories.std(axis=0)
    shared_variance = 0.25**2 / (0.25**2 + 0.1**2)
    assert (scores[..., 0] * scores[..., 1]).mean() == pytest.approx(shared_variance, abs=0.08)
    assert (scores[:, 12:] * scores[:, :-12]).mean() == pytest.approx(shared_variance * np.exp(-12 / 30), abs=0.12)


def test_trajectories_match_the_deciles_and_have_an_upper_tail(overconfident_run):
    ensemble = overconfident_run.last_ensemble
    trajectory_deciles = np.quantile(ensemble.trajectories, DECILE_LEVELS, axis=0, method="hazen")
    np.testing.assert_allclose(trajectory_deciles, ensemble.deciles, 0.01)
    np.testing.assert_allclose(ensemble.trajectories.mean(axis=0), ensemble.mean, 1e-4)
    assert (ensemble.trajectories.max(axis=0) > 2 * ensemble.deciles[8] - ensemble.deciles[4]).all()


def test_weight_moves_to_the_better_member(two_member_run):
    _, first_ensemble = blend.blend_members(None, build_issue(LOOKBACK_HOURS, two_member_run.members), None)
    weights = two_member_run.last_ensemble.weights
    assert (first_ensemble.weights["climatology"] < 0.3).all()
    assert (weights["climatology"] > 0.5).all()
    assert sum(weights.values()) == pytest.approx(1)


def test_weight_moves_to_a_better_user_member():
    run = run_blend({"langevin": (NOISY_SIGNAL, 0.3), "custom": (SIGNAL, 0.3)})
    _, first_ensemble = blend.blend_members(None, build_issue(LOOKBACK_HOURS, run.members), None)
    assert (first_ensemble.weights["custom"] < 0.2).all()
    assert (run.last_ensemble.weights["custom"] > 0.4).all()


def test_adding_and_removing_a_member_keeps_the_other_weights(two_member_run):
    members = two_member_run.members
    state = decode_msgpack(encode_msgpack(two_member_run.state), blend.BlendState)
    _, before = blend.blend_members(state, build_issue(NON_LEARNING_HOUR, members), None)

    extended_issue = build_issue(NON_LEARNING_HOUR, members | {"custom": (SIGNAL, 0.3)})
    extended_state, extended = blend.blend_members(state, extended_issue, None)
    assert extended_state.member_names == (*MEMBERS, "custom")
    assert extended.weights["climatology"] == pytest.approx(before.weights["climatology"], abs=0.1)

    restored_state, after = blend.blend_members(extended_state, build_issue(NON_LEARNING_HOUR, members), None)
    assert encode_msgpack(restored_state) == encode_msgpack(state)
    assert encode_msgpack(after) == encode_msgpack(before)


def test_member_statistics_follow_their_names(two_member_run):
    state = two_member_run.state
    reversed_names = state.member_names[::-1]
    reversed_state = replace(
        state,
        member_names=reversed_names,
        error_statistics=state.error_statistics.reindex_members(state.member_names, reversed_names),
        pending_forecasts=tuple(
            replace(forecast, member_deviations=forecast.member_deviations[::-1])
            for forecast in state.pending_forecasts
        ),
    )
    assert encode_msgpack(reversed_state.error_statistics) != encode_msgpack(state.error_statistics)
    restored_state, _ = blend.blend_members(
        reversed_state, build_issue(NON_LEARNING_HOUR, two_member_run.members), None
    )
    assert encode_msgpack(restored_state) == encode_msgpack(state)


def test_only_learning_issues_change_the_state_and_it_stays_small(overconfident_run):
    state = decode_msgpack(encode_msgpack(overconfident_run.state), blend.BlendState)
    assert len(state.pending_forecasts) <= 8
    for hour in range(END_HOUR, END_HOUR + 24):
        next_state, _ = blend.blend_members(state, build_issue(hour, {"langevin": (SIGNAL, 0.2)}), None)
        assert (encode_msgpack(next_state) != encode_msgpack(state)) == REGION.is_learning_hour(hour)
