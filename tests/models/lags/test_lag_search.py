from itertools import product

import numpy as np
import pytest
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from smogcast.models.errors import InputError
from smogcast.models.lags.nsga import compute_crowding_distances, compute_pareto_ranks
from smogcast.models.lags.regression import EXCLUDED_LAG, Folds, all_lags, apply_lags
from smogcast.models.lags.search import QUICK, SearchConfig, search

pytestmark = pytest.mark.filterwarnings("error")


def simulate_lagged_series(lags, exponents, seed=0, hours=3000):
    """Return autocorrelated predictors, and a noisy sum of their lagged powers."""
    rng = np.random.default_rng(seed)
    predictors = lfilter([0.45], [1, -0.9], rng.normal(size=(hours, len(lags))), axis=0)
    terms = [
        np.roll(x, lag) ** e for x, lag, e in zip(predictors.T, lags, exponents, strict=True) if lag != EXCLUDED_LAG
    ]
    return predictors, sum(term / term.std() for term in terms) + rng.normal(0, 0.5, hours)


def test_apply_lags_delays_each_column_by_its_own_lag():
    shifted = apply_lags(np.arange(9.0).reshape(3, 3), np.array([1, EXCLUDED_LAG, 0]))
    np.testing.assert_array_equal(shifted, [[np.nan, 1, 2], [0, 4, 5], [3, 7, 8]])


@pytest.mark.parametrize("seed", range(6))
def test_search_recovers_lags_and_exponents_despite_gaps(seed):
    rng = np.random.default_rng(seed)
    lags, exponents = np.append(rng.integers(13, size=4), [EXCLUDED_LAG] * 2), np.array([1, 1, 1, 1 + seed % 3, 1, 1])
    predictors, target = simulate_lagged_series(lags, exponents, seed)
    predictors[rng.random(predictors.shape) < 0.02] = np.nan
    target[500:700] = np.nan
    front = search(predictors * [1, 1e4, 1e-3, 1, 1, 1], target, QUICK, seed)
    assert (front.lags[front.choice].tolist(), front.exponents[front.choice].tolist()) == ([*lags], [*exponents])


def test_front_matches_exhaustive_search():
    predictors, target = simulate_lagged_series([3, 0, 5], [1, 2, 1])
    lags, exponents = np.split(np.array(list(product(*[range(-1, 7)] * 3, *[(1, 2)] * 3))), 2, axis=1)
    exponents[lags == EXCLUDED_LAG] = 1
    errors = Folds.from_series(predictors, target, np.arange(6, len(target)), 6, 2, 10).error(lags, exponents)
    objectives = np.column_stack([errors, (lags != EXCLUDED_LAG).sum(axis=1), exponents.max(axis=1)])
    front_rows = NonDominatedSorting().do(objectives, only_non_dominated_front=True)
    front = search(predictors, target, SearchConfig(max_lag=6, max_exponent=2, run_count=2, generation_count=30))
    assert front.objectives == pytest.approx(np.unique(objectives[front_rows], axis=0))


def test_gram_matrix_regressions_match_scikit_learn():
    predictors, target = simulate_lagged_series([3, 0, 5], [1, 2, 1])
    predictors = predictors + 3
    rows = np.arange(6, len(target))

    def cross_validate(table):
        return cross_val_predict(LinearRegression(), table[rows], target[rows], cv=KFold(7))

    lags, exponents = np.array([2, EXCLUDED_LAG, 6]), np.array([3, 1, 2])
    residuals = cross_validate((apply_lags(predictors, lags) ** exponents)[:, [0, 2]]) - target[rows]
    error = Folds.from_series(predictors, target, rows, 6, 3, 7).error(lags[None], exponents[None])
    assert error == pytest.approx(np.mean(residuals**2) / target[rows].var())
    all_lag_table = np.hstack([apply_lags(predictors, np.full(3, lag)) for lag in range(7)])
    assert all_lags(predictors, target, rows, 6, 7) == pytest.approx(cross_validate(all_lag_table), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_and_crowding_distances_match_pymoo(seed):
    rng = np.random.default_rng(seed)
    tied, distinct = rng.integers(6, size=(150, 3)).astype(float), rng.random((150, 3))
    for points in (tied, distinct):
        assert compute_pareto_ranks(points).tolist() == NonDominatedSorting().do(points, return_rank=True)[1].tolist()
    rank = compute_pareto_ranks(distinct)
    for level in range(3):
        actual, reference = (
            compute_crowding_distances(distinct, rank)[rank == level],
            calc_crowding_distance(distinct[rank == level]),
        )
        assert actual / 3 == pytest.approx(reference)  # pymoo takes the mean over the objectives


def test_constant_empty_and_duplicate_predictors_are_excluded():
    predictors, target = simulate_lagged_series([4], [1])
    uninformative = np.full((len(target), 3), [0, 7, np.nan])
    front = search(np.hstack([predictors, predictors, uninformative]), target, QUICK)
    assert sorted(front.lags[front.choice]) == [EXCLUDED_LAG] * 4 + [4] and np.isfinite(front.objectives).all()


@pytest.mark.parametrize(
    ("predictors", "target"),
    [
        (np.ones((50, 1)), np.arange(50.0)),
        (np.ones((500, 0)), np.arange(500.0)),
        (np.ones((500, 1)), np.ones(500)),
        (np.ones((500, 1)), np.full(500, np.nan)),
    ],
)
def test_search_rejects_insufficient_data(predictors, target):
    with pytest.raises(InputError, match="needs a predictor, and a series that varies"):
        search(predictors, target, QUICK)
