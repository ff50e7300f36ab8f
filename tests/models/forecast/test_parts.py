"""Stored trees, the copula, the network's gradient and synthetic NWP, checked against independent results."""

from copy import replace

import numpy as np
import pytest
import xgboost

from smogcast.models.core.arrivals import build_grid
from smogcast.models.core.horizon import DECILE_LEVELS
from smogcast.models.forecast import copula, synthetic_nwp, trees
from smogcast.models.forecast.members import forest, network
from smogcast.models.forecast.members.registry import forecast_members
from smogcast.models.forecast.training import train_models
from smogcast.models.replay import replay_issues


def test_stored_trees_match_xgboost():
    parameters = forest.XGBOOST_PARAMETERS
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((2000, 5), np.float32)
    target = 3 + rows[:, 0] + 0.3 * np.sin(rows[:, 1])
    rows[rng.random(rows.shape) < 0.1] = np.nan
    fitted_trees = trees.fit_trees(rows, target, parameters)
    data = xgboost.QuantileDMatrix(rows, target, max_bin=parameters["max_bin"], nthread=1)
    booster = xgboost.train(parameters | {"base_score": float(target.mean()), "nthread": 1}, data, 1)
    predictions = trees.predict_trees(fitted_trees, rows, parameters["max_depth"])
    np.testing.assert_allclose(predictions, booster.inplace_predict(rows), 1e-5)


def test_extreme_hours_gather_in_few_trajectories_and_marginals_are_kept(monkeypatch):
    quantiles = np.broadcast_to(np.arange(copula.TRAJECTORY_COUNT, dtype=np.float32), (72, 4, 1, 100))
    moments = np.zeros((2, len(copula.LAG_HOURS), 4, 4))

    def compute_extreme_share():
        samples = np.array([copula.build_trajectories(quantiles, moments, seed) for seed in range(10)])
        assert (np.sort(np.moveaxis(samples, 1, -1)) == quantiles).all()
        return (samples[:, :, :24].max(axis=(2, 3, 4)) >= 97).mean()

    mixture_share = compute_extreme_share()
    monkeypatch.setattr(copula, "_PAIR_SCALES", np.ones_like(copula._PAIR_SCALES))
    assert mixture_share < 0.8 * compute_extreme_share()


def test_network_gradient_matches_finite_difference_of_pinball_loss(monkeypatch):
    monkeypatch.setattr(network, "LOSS_WEIGHT_EXPONENT", 0)
    rng = np.random.default_rng(0)
    inputs, station_features, targets = (rng.standard_normal(shape) for shape in ((20, 4), (20, 2, 3, 5), (20, 2, 5)))
    targets[0, 0] = np.nan
    dropout_factors = rng.integers(0, 2, (20, 8)) * 2.0
    shapes = (4, 8), (8,), (8, 7), (7,), (7, 38), (38,)
    weights, direction = ([0.3 * rng.standard_normal(shape) for shape in shapes] for _ in range(2))

    def compute_loss(step_size):
        perturbed = network.NetworkWeights(*(a + step_size * b for a, b in zip(weights, direction, strict=True)))
        errors = targets[:, :, None] - network._compute_deciles(
            network._compute_activations(perturbed, inputs, dropout_factors)[-1], station_features
        )
        return np.nansum(errors * (DECILE_LEVELS[:, None] - (errors < 0)))

    gradient = network._compute_gradient(
        network.NetworkWeights(*weights), inputs, dropout_factors, station_features, targets, np.zeros(targets.shape)
    )
    slope = sum((a * b).sum() for a, b in zip(gradient, direction, strict=True))
    assert slope == pytest.approx((compute_loss(1e-7) - compute_loss(-1e-7)) / 2e-7, rel=1e-4)


def test_synthetic_runs_have_realistic_errors_even_when_averaged():
    weather = np.tile([10.0, 4.0, 350.0, 30.0], (30_000, 1, 1))
    weather[np.arange(len(weather)) % 3 > 0] = np.nan
    variables = "temperature", "wind_speed", "wind_direction", "pm10"
    runs = synthetic_nwp.simulate_nwp_runs(weather, variables, np.arange(0, 29_000, 12), np.arange(72))[:, :, 0]
    assert runs[:, 24, 0].std() == pytest.approx(1.6, rel=0.1)
    assert (runs[:, 24, 1].mean(), runs[:, 24, 1].std()) == pytest.approx((4, 1.3), rel=0.1)
    assert runs[:, 70, 0].std() > 1.3 * runs[:, 2, 0].std()
    assert ((runs[2:, 12, 0] + runs[1:-1, 24, 0] + runs[:-2, 36, 0]) / 3).std() > 1.2
    assert ((runs[..., 2] >= 0) & (runs[..., 2] <= 360)).all()
    assert np.isnan(runs[..., 3]).all()


def test_synthetic_runs_only_precede_the_archive(world):
    region, arrivals, now = world
    assert synthetic_nwp.add_synthetic_nwp(region, arrivals) == (arrivals, 0)
    late_archive = replace(arrivals, nwp=arrivals.select_by_arrival(now, 2**31 - 1).nwp)
    completed, archive_start_hour = synthetic_nwp.add_synthetic_nwp(region, late_archive)
    assert archive_start_hour == late_archive.nwp["seen"][0]
    assert np.array_equal(completed.select_by_arrival(now, 2**31 - 1).nwp, late_archive.nwp)
    shape = now - 240, now, 1, len(region.weather_variables)
    errors = build_grid(completed.nwp, *shape) - build_grid(arrivals.weather, *shape)
    assert 0.5 < errors[..., region.weather_variables.index("temperature")].std() < 2


def test_model_records_its_synthetic_nwp_fraction(world, model):
    region, arrivals, now = world
    half_archived = replace(
        arrivals.select_by_arrival(now - 20 * 24, now), nwp=arrivals.select_by_arrival(now - 10 * 24, now).nwp
    )
    assert model.stand_in == 0
    assert next(train_models(region, half_archived, [now])).stand_in == pytest.approx(0.5, abs=0.1)


def test_variable_missing_from_real_runs_is_not_synthesised(world):
    region, arrivals, now = world
    runs = arrivals.select_by_arrival(now, 2**31 - 1).nwp
    runs = runs[runs["variable"] != region.weather_variables.index("wind_speed")]
    completed, _ = synthetic_nwp.add_synthetic_nwp(region, replace(arrivals, nwp=runs))
    assert len(completed.nwp) > len(runs)
    assert set(completed.nwp["variable"]) == set(runs["variable"])


def test_biased_runs_are_corrected_without_an_nwp_archive(world):
    region, arrivals, now = world
    live = replace(arrivals.select_by_arrival(now - 20 * 24, now), nwp=arrivals.select_by_arrival(now - 24, now).nwp)
    shifted = replace(live, nwp=live.nwp.copy())
    shifted.nwp["value"][shifted.nwp["variable"] == region.weather_variables.index("temperature")] += 15
    (model,) = train_models(region, live, [now - 48])
    means = [
        forecast_members(model, next(replay_issues(region, rows, [now]))).predictions["network"].mean
        for rows in (live, shifted)
    ]
    np.testing.assert_allclose(*means, 1e-3)
