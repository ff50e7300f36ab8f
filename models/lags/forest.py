"""The lagged-forest paper's random forest, its validation and its five scores."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xgboost

TREE_COUNT = 100
BOOTSTRAP_FRACTION = 0.5
"""Each tree is fully grown on this fraction of the rows, drawn with replacement, as in the paper."""
PREDICTOR_FRACTION = 4 / 6
_XGBOOST_PARAMETERS = {
    "tree_method": "exact",
    "max_depth": 64,
    "learning_rate": 1,
    "reg_lambda": 0,
    "colsample_bylevel": PREDICTOR_FRACTION,
    "nthread": 1,
}


class Forest(NamedTuple):
    """The results of fitting a forest.

    Attributes:
        estimates: `[row]` the mean of the trees that were not trained on the row.
        importance: `[predictor]` the reduction in squared error from its splits, scaled to a maximum of 100.
    """

    estimates: np.ndarray
    importance: np.ndarray


def out_of_bag(predictors: np.ndarray, target: np.ndarray, seed: int = 0) -> Forest:
    """Fit `target[row]` from `predictors[row, predictor]`, which may have gaps, and validate out of bag."""
    return _fit_forest(predictors, target, np.arange(len(target)), None, seed)


def by_blocks(predictors: np.ndarray, target: np.ndarray, block_count: int, seed: int = 0) -> np.ndarray:
    """Return estimates `[row]` for each of `block_count` contiguous blocks, from a forest fitted to the others."""
    rows = np.arange(len(target))
    estimates = []
    for test_rows in np.array_split(rows, block_count):
        forest = _fit_forest(predictors, target, np.delete(rows, test_rows), test_rows, seed)
        estimates.append(forest.estimates[test_rows])
    return np.concatenate(estimates)


def scores(estimates: np.ndarray, measured: np.ndarray) -> dict[str, float]:
    """Return the scores of Table 3 and Pearson's r; NaN where undefined.

    MAPE excludes readings below 1, which would dominate it.
    """
    error = estimates - measured
    is_in_mape = np.abs(measured) >= 1
    both_vary = np.ptp(measured) > 0 and np.ptp(estimates) > 0
    return {
        "R²": float(1 - np.mean(error**2) / measured.var()) if np.ptp(measured) > 0 else np.nan,
        "MADE": float(np.abs(error).mean()),
        "MAPE": float(np.abs(error[is_in_mape] / measured[is_in_mape]).mean()) if is_in_mape.any() else np.nan,
        "RMSE": float(np.sqrt(np.mean(error**2))),
        "r": float(np.corrcoef(estimates, measured)[0, 1]) if both_vary else np.nan,
    }


def _fit_forest(
    predictors: np.ndarray, target: np.ndarray, training_rows: np.ndarray, test_rows: np.ndarray | None, seed: int
) -> Forest:
    """Fit on `training_rows` and predict `test_rows`, or each tree's out-of-bag rows if that is None."""
    predictor_count = predictors.shape[1]

    # XGBoost's random forests do not expose each tree's sample, so the trees are fitted individually.
    def fit_tree(tree_index: int) -> tuple[np.ndarray, np.ndarray, list]:
        rng = np.random.default_rng([seed, tree_index])
        sample = rng.choice(training_rows, int(BOOTSTRAP_FRACTION * len(training_rows)))
        bag, draw_counts = np.unique(sample, return_counts=True)
        parameters = _XGBOOST_PARAMETERS | {"seed": int(rng.integers(2**31))}
        data = xgboost.DMatrix(predictors[bag], target[bag], weight=draw_counts, nthread=1)
        booster = xgboost.train(parameters, data, 1)
        held_out_rows = np.delete(training_rows, bag) if test_rows is None else test_rows
        gain_by_name = booster.get_score(importance_type="total_gain")
        gains = [gain_by_name.get(f"f{index}", 0) for index in range(predictor_count)]
        return held_out_rows, booster.inplace_predict(predictors[held_out_rows]), gains

    estimate_sums, estimate_counts = np.zeros((2, len(target)))
    total_gains = np.zeros(predictor_count)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for held_out_rows, estimates, gains in pool.map(fit_tree, range(TREE_COUNT)):
            estimate_sums[held_out_rows] += estimates
            estimate_counts[held_out_rows] += 1
            total_gains += gains
    return Forest(estimate_sums / np.maximum(estimate_counts, 1), 100 * total_gains / max(total_gains.max(), 1e-300))
