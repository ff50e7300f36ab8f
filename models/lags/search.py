"""The search of "Lag Variables in Nitrogen Oxide Concentration Modelling" for each predictor's lag and exponent."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .nsga import compute_pareto_ranks, evolve
from .regression import EXCLUDED_LAG, Folds

MIN_SEARCH_HOURS = 100
R_SQUARED_TOLERANCE = 0.005
"""The loss in R² that `Front.choice` accepts for a simpler model."""


@dataclass(frozen=True)
class SearchConfig:
    """The bounds and the budget of a search. With more than `max_rows` hours, a random sample is used."""

    max_lag: int = 24
    max_exponent: int = 3
    fold_count: int = 10
    run_count: int = 10
    population_size: int = 100
    generation_count: int = 100
    max_rows: int = 30_000


PAPER_CONFIG = SearchConfig()
QUICK = SearchConfig(max_lag=12, fold_count=5, run_count=1, population_size=80, generation_count=100, max_rows=6_000)
"""For scheduled training."""


@dataclass(frozen=True)
class Front:
    """The Pareto front of the three objectives, lowest error first.

    Attributes:
        lags: `[model, predictor]` hours, or `EXCLUDED_LAG`.
        exponents: `[model, predictor]`, 1 where excluded.
        objectives: `[model, 3]` cross-validated 1 - R², the number of predictors, and the highest exponent.
    """

    lags: np.ndarray
    exponents: np.ndarray
    objectives: np.ndarray

    @classmethod
    def from_candidates(cls, lags: np.ndarray, exponents: np.ndarray, objectives: np.ndarray) -> Front:
        """Return the Pareto front of the given models, without duplicates."""
        _, unique_rows = np.unique(objectives.round(12), axis=0, return_index=True)
        front_rows = unique_rows[compute_pareto_ranks(objectives[unique_rows]) == 0]
        return cls(lags[front_rows], np.where(lags == EXCLUDED_LAG, 1, exponents)[front_rows], objectives[front_rows])

    @property
    def choice(self) -> int:
        """The index of the model with the lowest exponent, then the fewest predictors, within `R_SQUARED_TOLERANCE`."""
        error, predictor_count, max_exponent = self.objectives.T
        return int(np.lexsort((predictor_count, max_exponent, error > error.min() + R_SQUARED_TOLERANCE))[0])


def search(predictors: np.ndarray, target: np.ndarray, config: SearchConfig = PAPER_CONFIG, seed: int = 0) -> Front:
    """Return the Pareto front over all `runs`."""
    return merge_fronts(runs(predictors, target, config, seed))


def runs(predictors: np.ndarray, target: np.ndarray, config: SearchConfig = PAPER_CONFIG, seed: int = 0) -> list[Front]:
    """Return the Pareto front of each independent run of NSGA-II.

    `predictors[hour, predictor]` and `target[hour]` cover consecutive hours, with NaN in gaps.

    Raises:
        InputError: If there is no predictor, or `target` is constant or too short.
    """
    predictor_count = predictors.shape[1]
    rows = np.flatnonzero(~np.isnan(target[config.max_lag :])) + config.max_lag
    rng = np.random.default_rng(seed)
    if len(rows) > config.max_rows:
        rows = np.sort(rng.choice(rows, config.max_rows, replace=False))
    if len(rows) < MIN_SEARCH_HOURS or not predictor_count or np.ptp(target[rows]) == 0:
        raise InputError(
            f"A lag search needs a predictor, and a series that varies over at least {MIN_SEARCH_HOURS} hours "
            f"after its first {config.max_lag}. Provide more data."
        )
    folds = Folds.from_series(predictors, target, rows, config.max_lag, config.max_exponent, config.fold_count)

    def decode_genes(genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_included, lags, exponents = np.split(genes, 3, axis=1)
        return np.where(is_included, lags, EXCLUDED_LAG), np.where(is_included, exponents, 1)

    def compute_objectives(genes: np.ndarray) -> np.ndarray:
        lags, exponents = decode_genes(genes)
        included_count = (lags != EXCLUDED_LAG).sum(axis=1)
        return np.column_stack([folds.error(lags, exponents), included_count, exponents.max(axis=1)])

    lower_bounds = np.repeat([0, 0, 1], predictor_count)
    upper_bounds = np.repeat([1, config.max_lag, config.max_exponent], predictor_count)
    fronts = []
    for _ in range(config.run_count):
        genes, objectives = evolve(
            compute_objectives, lower_bounds, upper_bounds, config.population_size, config.generation_count, rng
        )
        fronts.append(Front.from_candidates(*decode_genes(genes), objectives))
    return fronts


def merge_fronts(fronts: list[Front]) -> Front:
    """Return the Pareto front of all models in `fronts`."""
    return Front.from_candidates(
        lags=np.vstack([front.lags for front in fronts]),
        exponents=np.vstack([front.exponents for front in fronts]),
        objectives=np.vstack([front.objectives for front in fronts]),
    )
