import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist

from smogcast.models.analogues.fuzzy import Fuzzy, aggregate, alpha_beta, distance, mismatch, nearest

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("k", [0.25, 0.3, 0.5, 0.75, 1])
def test_distances_match_scipy(k):
    rng = np.random.default_rng(0)
    candidates, weights = rng.random((50, 24, 5)), rng.random((3, 24, 5))
    query, flat = candidates[7], candidates.reshape(50, -1)
    unweighted = cdist(flat, flat[7:8], "minkowski", p=k)[:, 0] / query.size ** (1 / k)
    assert distance(candidates, query, k) == pytest.approx(unweighted)
    weighted = [cdist(flat, flat[7:8], "minkowski", p=k, w=(w / w.sum()).ravel()) for w in weights]
    assert distance(candidates, query, k, weights) == pytest.approx(np.hstack(weighted))


@pytest.mark.parametrize("seed", range(5))
def test_fuzziness_and_centroid_equal_their_integrals(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(-20, 1000)
    number = Fuzzy(*np.array([low, low + rng.uniform(0, 5), *rng.uniform(0.2, 6, 2)])[:, None])

    def integrate_moment(power):
        edges = low, number.high[0]
        return quad(lambda x: x**power * number.membership(np.array([x]))[0], low - 60, low + 60, points=edges)[0]

    assert number.fuzziness == pytest.approx(integrate_moment(0))
    assert number.centroid == pytest.approx(integrate_moment(1) / integrate_moment(0))
    assert number.membership(np.array([low - number.left_width[0], low])) == pytest.approx([np.exp(-0.5), 1])


def test_fit_recovers_each_flank_and_ignores_gaps():
    rng = np.random.default_rng(0)
    flanks = np.abs(rng.normal(size=(2, 4000)))
    sample = np.concatenate([10 - flanks[0], np.linspace(10, 11, 2000), 11 + 3 * flanks[1], [np.nan] * 3000])
    fitted = Fuzzy.fit(np.column_stack([sample, np.full_like(sample, 5), np.full_like(sample, np.nan)]), 0.1)
    assert [parameter[0] for parameter in fitted] == pytest.approx([10, 11, 1, 3], rel=0.04)
    assert [parameter[1] for parameter in fitted] == [5, 5, 0.1, 0.1] and np.isnan(fitted.centroid[2])


def test_one_wet_day_among_dry_days_keeps_the_centroid_near_zero():
    assert Fuzzy.fit(np.append(np.zeros(49), 2)[:, None]).centroid < 0.15


@pytest.mark.parametrize("hours", [1, 73])
def test_mismatch_ranges_from_zero_to_one_for_any_size(hours):
    forecast = Fuzzy(*(np.full((hours, 9), value) for value in (0.0, 1.0, 1.0, 1.0)))
    candidates = np.array([0.5, 2, 100])[:, None, None] * np.ones((hours, 9))
    assert mismatch(forecast, candidates, 0.5) == pytest.approx([0, 1 - np.exp(-0.5), 1])


@pytest.mark.parametrize(("limit", "expected"), [(0.35, [3, 0, 4]), (0.0, [3, 0]), (np.inf, [3, 0, 4, 1])])
def test_nearest_selects_the_minimum_count_and_no_infinite_distance(limit, expected):
    indices, is_selected = nearest(np.array([0.2, 0.9, np.inf, 0.1, 0.3]), limit, 2, 5)
    assert indices[is_selected].tolist() == expected


def test_aggregate_excludes_analogues_with_zero_weight():
    mean, maximum = aggregate(np.array([[10.0, 40], [20, 10], [99, 99]]), np.array([0.25, 0.75, 0]))
    assert (mean.tolist(), maximum.tolist()) == ([17.5, 17.5], [20, 40])


def test_alpha_beta_is_least_squares_and_falls_back_to_the_mean():
    mean, maximum, measured = np.random.default_rng(0).uniform(10, 90, (3, 12, 3))
    measured[0] = np.nan
    measured[:, 1] = np.nan
    maximum[:, 2] = 2 * mean[:, 2]
    coefficients = np.array(alpha_beta(mean, maximum, measured)).T
    assert coefficients[0] == pytest.approx(
        np.linalg.lstsq(np.column_stack([mean[1:, 0], maximum[1:, 0]]), measured[1:, 0])[0]
    )
    assert coefficients[1:].tolist() == [[1, 0], [1, 0]]
