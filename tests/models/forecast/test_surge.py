"""The forecast follows readings that run far above it, on the simulated town with its trained model."""

import numpy as np
import pytest

from smogcast.models import replay
from smogcast.models.core.arrivals import Arrivals
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.forecast import blend, surge
from smogcast.models.forecast.members import registry


def forecast_after_plateau(world, model, level, plateau_hours):
    """Return the ensemble after `plateau_hours` in which every station's PM10 is within 8% of `level`."""
    region, arrivals, start = world
    rows = arrivals.readings.copy()
    is_replaced = (rows["hour"] >= start) & (rows["variable"] == region.pollutants.index("pm10"))
    if level:
        rows["value"][is_replaced] = level * np.random.default_rng(0).uniform(0.92, 1.08, is_replaced.sum())
    end = start + plateau_hours
    hours = [hour for hour in range(start - 24, end) if region.is_learning_hour(hour)]
    state = None
    for issue in replay.replay_issues(region, Arrivals(rows, arrivals.weather, arrivals.nwp), [*hours, end]):
        forecast_issue = registry.ForecastIssue.extend(issue, registry.forecast_members(model, issue))
        state, ensemble = blend.blend_members(state, forecast_issue, model)
    return ensemble


@pytest.mark.parametrize(("level", "plateau_hours"), [(300, 12), (300, 110), (1000, 30)])
def test_tomorrows_forecast_follows_a_plateau_and_widens(world, model, level, plateau_hours):
    ensemble = forecast_after_plateau(world, model, level, plateau_hours)
    low, median, high = ensemble.deciles[::4, 24:48, :, 0].mean(axis=1)
    assert (ensemble.surge_strength[:, 0] > 0.5).all()
    assert (median > 0.5 * level).all()
    assert (high > 0.9 * level).all()
    assert (low < 0.5 * median).all()
    assert not ensemble.surge_strength[:, 1].any()


def test_ordinary_readings_are_not_a_surge(world, model):
    assert not forecast_after_plateau(world, model, None, 66).surge_strength.any()


@pytest.mark.parametrize(
    ("newest_excesses", "expected_strength"),
    [([2] * 12, 1), ([2] * 12 + [np.nan] * 8, 1), ([4] * 3, 0), ([2] * 12 + [0] * 2, 0), ([0.3] * 24, 0)],
)
def test_surge_must_be_large_sustained_and_ongoing(newest_excesses, expected_strength):
    ceiling = np.full((24, 1, 1), 3.0)
    readings = ceiling.copy()
    readings[-len(newest_excesses) :, 0, 0] += newest_excesses
    assert surge.measure_surge(readings, ceiling)[0].item() == expected_strength


@pytest.mark.parametrize(("strength", "baseline", "expected"), [(1, 3, 4), (0.5, 3, 6), (1, 5.5, 5.5), (1, 7, 6)])
def test_full_surge_holds_its_ceiling_until_the_baseline_adapts(strength, baseline, expected):
    measured_surge = surge.Surge(strength=np.array([strength]), level=np.array([5.5]), excess=np.array([1.5]))
    assert surge.hold_ceiling(np.array([6.0]), measured_surge, np.array([baseline])) == expected


def test_surge_correction_never_lowers_or_crosses_the_deciles():
    generator = np.random.default_rng(0)
    deciles = np.sort(generator.normal(4, 1, (9, HORIZON_HOURS, 5, 2)), axis=0).astype(np.float32)
    raised = surge.apply_surge_correction(deciles, generator.random((5, 2)), generator.normal(4, 1, (5, 2)))
    assert (raised >= deciles).all()
    assert (np.diff(raised, axis=0) >= 0).all()
