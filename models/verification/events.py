"""Scores of forecasts of a binary event, such as a daily mean above a threshold."""

import numpy as np

from ..core.numerics import divide_or_nan


def compute_brier_score(probability: np.ndarray, is_observed: np.ndarray) -> float:
    """Return the mean squared difference between the forecast probability and the outcome."""
    return float(divide_or_nan(np.square(probability - is_observed.astype(float)).sum(), is_observed.size))


def compute_contingency_scores(is_warned: np.ndarray, is_observed: np.ndarray) -> dict[str, float]:
    """Return the contingency table's counts and ratios, NaN where undefined.

    `pod` is the probability of detection, `success_ratio` the fraction of warnings that were correct, `csi` the
    critical success index, and `gss` the Gilbert skill score, which is `csi` corrected for random hits.
    """
    case_count = is_observed.size
    hits = int(np.sum(is_warned & is_observed))
    misses = int(np.sum(~is_warned & is_observed))
    false_alarms = int(np.sum(is_warned & ~is_observed))
    event_count = hits + misses
    warning_count = hits + false_alarms
    union_count = hits + misses + false_alarms
    random_hits = float(divide_or_nan(event_count * warning_count, case_count))
    return {
        "hits": hits,
        "misses": misses,
        "false_alarms": false_alarms,
        "correct_negatives": case_count - union_count,
        "pod": float(divide_or_nan(hits, event_count)),
        "success_ratio": float(divide_or_nan(hits, warning_count)),
        "frequency_bias": float(divide_or_nan(warning_count, event_count)),
        "csi": float(divide_or_nan(hits, union_count)),
        "gss": float(divide_or_nan(hits - random_hits, union_count - random_hits)),
        "accuracy": float(divide_or_nan(case_count - misses - false_alarms, case_count)),
    }


def compute_reliability_curve(
    probability: np.ndarray, is_observed: np.ndarray, bin_count: int = 10
) -> dict[str, np.ndarray]:
    """Return each non-empty probability bin's number of `cases`, mean probability (`chance`) and event `frequency`."""
    bin_indices = np.minimum((probability * bin_count).astype(int), bin_count - 1)
    case_counts = np.bincount(bin_indices, minlength=bin_count)
    probability_sums = np.bincount(bin_indices, probability, bin_count)
    event_counts = np.bincount(bin_indices, is_observed, bin_count)
    has_cases = case_counts > 0
    return {
        "cases": case_counts[has_cases],
        "chance": probability_sums[has_cases] / case_counts[has_cases],
        "frequency": event_counts[has_cases] / case_counts[has_cases],
    }
