"""The lagged-forest paper's whole protocol on one series."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from . import forest
from .regression import all_lags, apply_lags
from .search import PAPER_CONFIG, Front, SearchConfig, merge_fronts, runs

SEARCH_FRACTION = 0.3
"""The initial fraction of the measured hours that the lag search uses. The forests are fitted to the rest."""
VALIDATION_BLOCK_COUNT = 3
MIN_STUDY_HOURS = 4 * 7 * 24
MIN_GROUP_HOURS = 7 * 24


@dataclass(frozen=True)
class LagStudy:
    """Lags and their effect on a forest. The keys "Current" and "Lagged" name the forests without and with them.

    Attributes:
        run_fronts: The front of each run.
        front: The front over all runs.
        lags: `[predictor]` of `front.choice`. An excluded predictor stays in the forest, at lag 0.
        evaluation_rows: The measured hours after those of the search. The following results use them.
        out_of_bag: The forests with the paper's out-of-bag validation.
        block_estimates: `[row]` estimates for held-out blocks of time, also from the "All-lags regression".
        group_importances: The importances of forests fitted to each group's rows alone.
    """

    run_fronts: list[Front]
    front: Front
    lags: np.ndarray
    evaluation_rows: np.ndarray
    out_of_bag: dict[str, forest.Forest]
    block_estimates: dict[str, np.ndarray]
    group_importances: dict[str, dict[str, np.ndarray]]


def find_split_index(target: np.ndarray) -> int:
    """Return the index of the first hour that the lag search does not use.

    Raises:
        InputError: If `target` has fewer than `MIN_STUDY_HOURS` values.
    """
    measured_rows = np.flatnonzero(~np.isnan(target))
    if len(measured_rows) < MIN_STUDY_HOURS:
        raise InputError(
            f"The study of lags needs {MIN_STUDY_HOURS} hours with both a reading and a predictor, and there are "
            f"{len(measured_rows)}. Provide more data."
        )
    return int(measured_rows[int(SEARCH_FRACTION * len(measured_rows))])


def compute_weekly_profile(target: np.ndarray, civil_hours: np.ndarray) -> np.ndarray:
    """Return a proxy `[hour]` for traffic: the mean `target` by hour of the week, before `find_split_index`."""
    hour_of_week = civil_hours % 168
    rows = np.flatnonzero(~np.isnan(target[: find_split_index(target)]))
    counts = np.bincount(hour_of_week[rows], minlength=168)
    totals = np.bincount(hour_of_week[rows], target[rows], 168)
    return (totals / np.where(counts, counts, np.nan))[hour_of_week]


def study(
    predictors: np.ndarray, target: np.ndarray, groups: dict[str, np.ndarray], config: SearchConfig = PAPER_CONFIG
) -> LagStudy:
    """Search for lags on the first part of the data, and compare forests with and without them on the rest.

    Args:
        predictors: `[hour, predictor]`, with NaN in gaps.
        target: `[hour]`, with NaN in gaps.
        groups: Masks `[hour]` by name, such as seasons, for which importances are also computed.
        config: The bounds and the budget of the search.
    """
    split_index = find_split_index(target)
    run_fronts = runs(predictors[:split_index], target[:split_index], config)
    front = merge_fronts(run_fronts)
    lags = front.lags[front.choice]
    rows = split_index + np.flatnonzero(~np.isnan(target[split_index:]))
    tables = {"Current": predictors[rows], "Lagged": apply_lags(predictors, lags)[rows]}
    values = target[rows]

    out_of_bag = {name: forest.out_of_bag(table, values) for name, table in tables.items()}
    block_estimates = {name: forest.by_blocks(table, values, VALIDATION_BLOCK_COUNT) for name, table in tables.items()}
    block_estimates["All-lags regression"] = all_lags(predictors, target, rows, config.max_lag, VALIDATION_BLOCK_COUNT)
    group_importances = {}
    for group, mask in groups.items():
        in_group = mask[rows]
        if in_group.sum() >= MIN_GROUP_HOURS:
            group_importances[group] = {
                name: forest.out_of_bag(table[in_group], values[in_group]).importance for name, table in tables.items()
            }
    return LagStudy(run_fronts, front, lags, rows, out_of_bag, block_estimates, group_importances)
