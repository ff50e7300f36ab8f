"""A user's own members: the public protocol, scikit-learn regressors, and their failures."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.forecast import blend
from smogcast.models.forecast.members.protocol import MemberError
from smogcast.models.forecast.members.registry import ForecastIssue, forecast_members
from smogcast.models.forecast.members.user import adapt_user_member
from smogcast.models.forecast.model import Model
from smogcast.models.forecast.training import train_models
from smogcast.models.hours import to_time
from smogcast.models.replay import replay_issues
from smogcast.models.verification.sums import compute_crps
from smogcast.state.codec import decode_msgpack, encode_msgpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class StationMean:
    def fit(self, history):
        return {"mean": np.nanmean(history.readings, axis=0), "last_hour": history.times[-1].astype(int) // 3600}

    def predict(self, inputs):
        return np.tile(inputs.parameters["mean"], (len(inputs.forecast_times), 1, 1))


def fill_forecast(inputs, value):
    return np.full((HORIZON_HOURS, len(inputs.stations), len(inputs.pollutants)), value)


def create_members(*names):
    """Return new adapters for the members `names`, or for all, as a restarted process would."""
    definitions = {
        "mean": StationMean(),
        "ridge": Ridge(100),
        "trees": make_pipeline(ExtraTreesRegressor(3, max_depth=4, max_features=0.1)),
        "raises": SimpleNamespace(fit=lambda _: 1 / 0, predict=print),
        "returns_none": SimpleNamespace(fit=lambda _: None, predict=print),
        "returns_object": SimpleNamespace(fit=lambda _: {"estimator": Ridge()}, predict=print),
    }
    return {name: adapt_user_member(definitions[name], "v1") for name in names or definitions}


@pytest.fixture(scope="module")
def user_model(world):
    region, arrivals, now = world
    (model,) = train_models(region, arrivals, [now], create_members())
    return decode_msgpack(encode_msgpack(model), Model)


@pytest.fixture(scope="module")
def issue(world):
    region, arrivals, now = world
    return next(replay_issues(region, arrivals, [now]))


def blend_with_member(issue, definition):
    members = forecast_members(None, issue, {"custom": adapt_user_member(definition)})
    _, ensemble = blend.blend_members(None, ForecastIssue.extend(issue, members), None)
    return members, ensemble


def test_user_members_do_not_change_the_built_in_parameters(model, user_model):
    assert encode_msgpack(user_model.member_parameters) == encode_msgpack(model.member_parameters)


def test_fitted_member_predicts_from_its_stored_parameters(issue, user_model):
    parameters = user_model.user_member_fits["mean"].parameters
    assert parameters["last_hour"] == issue.hour - 1
    prediction = forecast_members(user_model, issue, create_members("mean")).predictions["mean"]
    np.testing.assert_allclose(prediction.mean[-1], parameters["mean"], rtol=1e-6)
    assert (np.diff(prediction.deciles, axis=0) > 0).all()


def test_regressor_beats_climatology_and_is_calibrated(world, user_model):
    region, arrivals, now = world
    history = History.from_arrivals(region, arrivals, now + 20 * 24)
    members = create_members("ridge")
    crps_sums = {"ridge": 0, "climatology": 0}
    is_covered = []
    for issue in replay_issues(region, arrivals, range(now, now + 17 * 24, 24)):
        observed = history.readings[issue.hour - history.start_hour :][:HORIZON_HOURS]
        predictions = forecast_members(user_model, issue, members).predictions
        for name in crps_sums:
            crps_sums[name] += np.nanmean(compute_crps(predictions[name].deciles, observed))
        deciles = predictions["ridge"].deciles
        is_covered.extend(((deciles[0] < observed) & (observed < deciles[8]))[np.isfinite(observed)])
    assert crps_sums["ridge"] < 0.9 * crps_sums["climatology"]
    assert np.mean(is_covered) == pytest.approx(0.8, abs=0.12)


def test_unseeded_regressor_predicts_the_same_after_a_restart(issue, user_model):
    first, second = (
        forecast_members(user_model, issue, create_members("trees")).predictions["trees"] for _ in range(2)
    )
    assert encode_msgpack(first) == encode_msgpack(second)


@pytest.mark.parametrize(
    ("name", "expected_error"),
    [("raises", "ZeroDivisionError"), ("returns_none", "must return a dictionary"), ("returns_object", "'estimator'")],
)
def test_failed_fit_is_reported_with_each_forecast(issue, user_model, name, expected_error):
    members = forecast_members(user_model, issue, create_members(name, "mean"))
    assert name not in members.predictions
    assert "mean" in members.predictions
    assert expected_error in members.errors[name]


def test_changed_member_waits_for_the_next_training(issue, user_model):
    members = forecast_members(user_model, issue, {"mean": adapt_user_member(StationMean(), "v2")})
    assert "mean" not in members.predictions
    assert "next training" in members.errors["mean"]


def test_trained_member_is_skipped_without_a_model(issue):
    members = forecast_members(None, issue, create_members("mean", "ridge"))
    assert not {"mean", "ridge"} & members.predictions.keys()
    assert not members.errors


@pytest.mark.parametrize(
    ("predict", "expected_error"),
    [
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: sys.exit(1), "SystemExit"),
        (lambda _: "high", "ValueError"),
        (lambda _: np.ones(HORIZON_HOURS), "shape (72,)"),
        (lambda inputs: fill_forecast(inputs, np.nan), "only NaN"),
        (lambda inputs: fill_forecast(inputs, np.inf), "outside the range"),
        (lambda inputs: fill_forecast(inputs, 1e9), "outside the range"),
        (lambda inputs: fill_forecast(inputs, -999), "outside the range"),
        (SimpleNamespace(predict=print, dependencies=["netwrok"]), "'netwrok'"),
    ],
)
def test_invalid_member_is_left_out_of_the_blend(issue, predict, expected_error):
    members, ensemble = blend_with_member(issue, predict)
    _, expected = blend_with_member(issue, lambda _: None)
    assert expected_error in members.errors["custom"]
    assert "custom" not in ensemble.weights
    np.testing.assert_array_equal(ensemble.trajectories, expected.trajectories)


def test_member_receives_labelled_copies_of_its_inputs_and_dependencies(issue):
    class Doubler:
        dependencies = ("persistence",)

        def predict(self, inputs):
            assert inputs.forecast_times[0].item() == to_time(issue.hour).replace(tzinfo=None)
            assert inputs.forecast_times[0] - inputs.times[-1] == np.timedelta64(1, "h")
            assert inputs.nwp["wind_speed"].shape == (HORIZON_HOURS, len(inputs.stations))
            assert inputs.weather["wind_speed"].shape == inputs.readings.shape[:2]
            inputs.readings[:] = 0
            deciles = inputs.forecasts["persistence"].deciles
            deciles *= 2
            return deciles[::-1]

    encoded_inputs = encode_msgpack(issue.inputs)
    members, _ = blend_with_member(issue, Doubler())
    assert not members.errors
    assert encode_msgpack(issue.inputs) == encoded_inputs
    expected = 2 * members.predictions["persistence"].deciles
    np.testing.assert_allclose(members.predictions["custom"].deciles, expected, rtol=1e-5, atol=1e-4)


def test_member_may_forecast_only_one_pollutant(issue):
    members, ensemble = blend_with_member(issue, lambda inputs: fill_forecast(inputs, [30, np.nan]))
    assert not members.errors
    assert np.isfinite(ensemble.trajectories).all()
    assert (ensemble.weights["custom"][:, 0] > 0.05).all()
    assert not ensemble.weights["custom"][:, 1].any()


@pytest.mark.parametrize("attributes", [{"prior_weight": 0}, {"prior_weight": "high"}, {"dependencies": "network"}])
def test_invalid_attribute_is_rejected(attributes):
    with pytest.raises(MemberError, match=next(iter(attributes))):
        adapt_user_member(SimpleNamespace(predict=print, **attributes))
