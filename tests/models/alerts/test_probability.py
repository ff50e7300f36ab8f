"""Probabilities from 100 trajectories, against the distributions that they were drawn from."""

import numpy as np
import pytest
from scipy import stats

from smogcast.models.alerts.probability import estimate_exceedance_probability

LEVELS = (np.arange(100) + 0.5) / 100


@pytest.mark.parametrize("distribution", [stats.gamma(4, scale=8), stats.lognorm(0.3, scale=40)])
@pytest.mark.parametrize("expected", [0.002, 0.005, 0.03, 0.3, 0.97, 0.995])
def test_probability_is_resolved_beyond_the_sample(distribution, expected):
    probability = estimate_exceedance_probability(distribution.ppf(LEVELS), distribution.isf(expected))
    assert min(probability, 1 - probability) == pytest.approx(min(expected, 1 - expected), rel=0.55)


@pytest.mark.parametrize("seed", range(5))
def test_probability_falls_from_one_to_zero_as_the_threshold_rises(seed):
    values = np.random.default_rng(seed).lognormal(3, 0.6, (100, 4)).round()
    probabilities = np.array([estimate_exceedance_probability(values, level) for level in np.arange(0, 900, 1.5)])
    assert (np.diff(probabilities, axis=0) <= 0).all()
    assert (probabilities[0] > 0.995).all()
    assert (probabilities[-1] == 0).all()


@pytest.mark.parametrize(("value", "expected"), [(49, 0), (50, 0), (51, 1), (np.nan, 0)])
def test_measured_value_is_certain(value, expected):
    assert estimate_exceedance_probability(np.full(100, float(value)), 50) == expected
