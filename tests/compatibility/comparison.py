"""Comparison with frozen values, in which added keys are allowed and everything else is a difference."""

import math


def find_differences(expected, actual, path=""):
    """Return one line for each value of `expected` that `actual` lacks or has changed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = []
        for key, value in expected.items():
            if key in actual:
                differences += find_differences(value, actual[key], f"{path}/{key}")
            else:
                differences.append(f"{path}/{key}: missing")
        return differences
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return [f"{path}: expected {len(expected)} items, got {len(actual)}"]
        return find_differences(dict(enumerate(expected)), dict(enumerate(actual)), path)
    if isinstance(expected, float) and isinstance(actual, float) and math.isclose(expected, actual, rel_tol=1e-6):
        return []
    if expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return []
    return [f"{path}: expected {expected!r:.200}, got {actual!r:.200}"]


def to_name_set(names):
    """Return `names` as a JSON object, so that `find_differences` allows additions and ignores the order."""
    return dict.fromkeys(sorted(names), True)
