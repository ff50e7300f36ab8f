"""The pretrained member: its gradient, its shipped weights, and what it does with little or no training."""

from copy import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.forecast import blend
from smogcast.models.forecast.features import SEQUENCE_PAST_HOURS
from smogcast.models.forecast.members import sequence
from smogcast.models.forecast.members.registry import ForecastIssue, forecast_members
from smogcast.models.forecast.sequence import layers, pretrained
from smogcast.models.forecast.sequence.samples import Samples
from smogcast.models.forecast.sequence.weather_response import BLOCK_ISSUE_COUNT, fit_responses
from smogcast.models.forecast.synthetic_nwp import draw_red_noise
from smogcast.models.forecast.training import train_models
from smogcast.models.hours import to_hour
from smogcast.models.replay import replay_issues
from smogcast.models.verification.sums import compute_crps
from smogcast.pipelines import network
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.settings import Settings

TOMORROW = slice(15, 39)


def sum_crps(region, arrivals, model, issue_hours):
    """Return each member's CRPS for tomorrow's first pollutant, summed over the issues."""
    history = History.from_arrivals(region, arrivals, issue_hours[-1] + HORIZON_HOURS)
    sums = {}
    for issue in replay_issues(region, arrivals, issue_hours):
        observed = history.readings[issue.hour - history.start_hour :][TOMORROW, :, 0]
        for name, prediction in forecast_members(model, issue).predictions.items():
            crps = compute_crps(prediction.deciles[:, TOMORROW, :, 0], observed)
            sums[name] = sums.get(name, 0) + np.nanmean(crps)
    return sums


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    hourly = rng.standard_normal((3, SEQUENCE_PAST_HOURS + HORIZON_HOURS, 12))
    samples = Samples(hourly, rng.standard_normal((3, 5)), np.zeros((3, HORIZON_HOURS)))
    initial_weights = layers.create_weights(12, 5, rng)
    weights = {name: array + 0.02 * rng.standard_normal(array.shape) for name, array in initial_weights.items()}
    decile_gradient = rng.standard_normal((9, 3, HORIZON_HOURS))
    gradients = layers.compute_gradients(weights, samples, layers.run_layers(weights, samples), decile_gradient)
    assert gradients.keys() == weights.keys()
    for name, gradient in gradients.items():
        step = 1e-8 * rng.standard_normal(gradient.shape)
        higher = layers.run_layers(weights | {name: weights[name] + step}, samples).deciles
        lower = layers.run_layers(weights | {name: weights[name] - step}, samples).deciles
        expected = ((higher - lower) * decile_gradient).sum() / 2
        assert (gradient * step).sum() == pytest.approx(expected, rel=2e-3), name


def test_shipped_weights_are_small_plain_arrays_that_the_model_card_identifies():
    assert len(files(pretrained.__package__).joinpath("weights.npz").read_bytes()) < 5e6
    assert {array.dtype for array in pretrained.load_pretrained_weights().values()} == {np.dtype(np.float32)}
    model_card = (Path(__file__).parents[3] / "docs" / "model-card.md").read_text("utf-8")
    assert pretrained.compute_weights_digest() in model_card


def test_stored_model_does_not_depend_on_later_weights(world, model, monkeypatch):
    region, arrivals, now = world
    issue = next(replay_issues(region, arrivals.select_by_arrival(now - 96, now), [now]))
    expected = forecast_members(model, issue).predictions["sequence"].deciles
    digest = model.member_parameters["sequence"]["pretrained_digest"]
    assert digest.tobytes().hex() == pretrained.compute_weights_digest()
    monkeypatch.setattr(sequence, "load_pretrained_weights", dict)
    assert np.array_equal(forecast_members(model, issue).predictions["sequence"].deciles, expected)


def test_response_is_fitted_only_to_earlier_blocks():
    rng = np.random.default_rng(0)
    regressors = rng.standard_normal((40 * BLOCK_ISSUE_COUNT, 24, 3))
    regressors[..., -1] = 1
    anomaly = (regressors @ [0.5, -0.2, 0])[:, None, None]
    coefficients = fit_responses(regressors, anomaly).coefficients
    np.testing.assert_allclose(coefficients[-1, 0, 0], [0.5, -0.2, 0], atol=0.02)
    anomaly[2 * BLOCK_ISSUE_COUNT :] = 9
    assert np.array_equal(fit_responses(regressors, anomaly).coefficients[:3], coefficients[:3])


def test_three_days_of_history_beat_both_baselines(world):
    region, arrivals, now = world
    recent_arrivals = arrivals.select_by_arrival(now - 72, now + 20 * 24)
    sums = sum_crps(region, recent_arrivals, None, range(now, now + 7 * 24, 24))
    assert sums["sequence"] < 0.9 * min(sums["persistence"], sums["climatology"])


@pytest.mark.parametrize("factor", [6, 15])
def test_sustained_level_beyond_the_training_data_carries_into_tomorrow(world, model, factor):
    region, arrivals, now = world
    arrivals = arrivals.select_by_arrival(now - 20 * 24, now)
    readings = arrivals.readings.copy()
    readings["value"][(readings["hour"] >= now - 40) & (readings["variable"] == 0)] *= factor
    ensembles = []
    for case_arrivals in arrivals, replace(arrivals, readings=readings):
        issue = next(replay_issues(region, case_arrivals, [now]))
        issue = ForecastIssue.extend(issue, forecast_members(model, issue))
        ensembles.append(blend.blend_members(None, issue, model)[1])
    ordinary, raised = (ensemble.mean[..., 0] for ensemble in ensembles)
    assert raised[0].mean() / ordinary[0].mean() == pytest.approx(factor, rel=0.25)
    assert 0.5 * factor < raised[TOMORROW].mean() / ordinary[TOMORROW].mean() < 1.5 * factor


def test_inversion_in_the_weather_runs_becomes_a_predictor(tmp_path):
    """PM10 is planted to follow an inversion that only the runs' 925 hPa temperature shows."""
    end_time = pd.Timestamp("2024-03-01", tz="UTC")
    town = simulate_town(end_time, days=50)
    times = pd.date_range(town.readings["time"].min(), town.nwp["time"].max(), freq="h")
    inversion = pd.Series(draw_red_noise((len(times),), seed=3), times).rolling(12, min_periods=1).mean()
    readings = town.readings.assign(pm10=town.readings["pm10"] * np.exp(0.7 * town.readings["time"].map(inversion)))
    forecast_error = np.random.default_rng(0).normal(0, 1, len(town.nwp))
    upper_temperature = town.nwp["temperature"] - 3 + 4 * town.nwp["time"].map(inversion) + forecast_error
    now = to_hour(end_time) - 14 * 24 + 8

    sums = []
    for nwp in town.nwp, town.nwp.assign(temperature_925hpa=upper_temperature):
        for name, table in vars(replace(town, readings=readings, nwp=nwp)).items():
            table.to_parquet(tmp_path / f"{name}.parquet")
        ((region, arrivals),) = network.load(sorted(tmp_path.iterdir()), Settings(pollutants=("pm10",)))
        (model,) = train_models(region, arrivals, [now])
        sums.append(sum_crps(region, arrivals, model, range(now, now + 11 * 24, 24)))
    without_variable, with_variable = sums
    for name in "sequence", "network":
        assert with_variable[name] < 0.85 * without_variable[name], name
