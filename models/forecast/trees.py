"""Trees fitted by XGBoost and stored as plain arrays, so that a stored model does not depend on its version."""

from typing import Any

import msgspec
import numpy as np

NODE_DTYPE = np.dtype([("column", "<i2"), ("limit", "<f4"), ("left", "<i2"), ("gap_goes_left", "?"), ("value", "<f4")])
"""A stored node: the feature index, the split threshold, the left child's index, the branch for NaN, and the value.

The right child's index is `left + 1`. A leaf is its own left child, and has an infinite threshold.
"""


def fit_trees(features: np.ndarray, target: np.ndarray, parameters: dict[str, Any]) -> np.ndarray:
    """Fit a forest `[tree, node]` whose leaves sum to an estimate of `target[row]` from `features[row, feature]`."""
    import xgboost

    parameters = parameters | {"nthread": 1, "base_score": float(target.mean())}
    data = xgboost.QuantileDMatrix(features, target, max_bin=parameters["max_bin"], nthread=1)
    booster = msgspec.json.decode(xgboost.train(parameters, data, num_boost_round=1).save_raw("json"))
    json_trees = booster["learner"]["gradient_booster"]["model"]["trees"]
    max_node_count = max(len(tree["left_children"]) for tree in json_trees)
    trees = np.zeros((len(json_trees), max_node_count), NODE_DTYPE)
    for padded_nodes, tree in zip(trees, json_trees, strict=True):
        left_children = np.array(tree["left_children"])
        is_leaf = left_children < 0
        # XGBoost stores a leaf's value as its split condition.
        split_conditions = np.array(tree["split_conditions"])
        nodes = padded_nodes[: len(left_children)]
        nodes["column"] = tree["split_indices"]
        nodes["limit"] = np.where(is_leaf, np.inf, split_conditions)
        nodes["left"] = np.where(is_leaf, np.arange(len(left_children)), left_children)
        nodes["gap_goes_left"] = is_leaf | np.array(tree["default_left"], bool)
        nodes["value"] = np.where(is_leaf, split_conditions, 0)
    trees["value"][0] += parameters["base_score"]
    return trees


def predict_trees(trees: np.ndarray, features: np.ndarray, depth: int) -> np.ndarray:
    """Return the sum `[row]` of the leaves that each row of `features` reaches in `trees` of at most `depth` splits."""
    feature_indices = trees["column"].ravel()
    thresholds = trees["limit"].ravel()
    left_children = trees["left"].ravel()
    nan_goes_left = trees["gap_goes_left"].ravel()
    root_indices = np.arange(len(trees)) * trees.shape[1]
    row_offsets = np.arange(len(features))[:, None] * features.shape[1]
    nodes = np.tile(root_indices, (len(features), 1))
    for _ in range(depth):
        values = features.take(row_offsets + feature_indices.take(nodes))
        goes_right = (values >= thresholds.take(nodes)) | (np.isnan(values) & ~nan_goes_left.take(nodes))
        # The right child directly follows the left one.
        nodes = root_indices + left_children.take(nodes) + goes_right
    return trees["value"].ravel().take(nodes).sum(axis=1)
