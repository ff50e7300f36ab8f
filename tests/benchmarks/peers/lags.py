"""The lag search against pymoo's NSGA-II over scikit-learn's linear regression, with the same objectives."""

from functools import partial

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import ElementwiseProblem
from pymoo.indicators.hv import HV
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import IntegerRandomSampling
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from smogcast.models.lags.search import SearchConfig, search

SEARCH_CONFIG = SearchConfig(max_lag=12, fold_count=5, run_count=1, population_size=40, generation_count=30)
"""A small search, so that the peer ends within seconds."""
MAX_GENERATIONS = 100


class LagProblem(ElementwiseProblem):
    """Genes are each predictor's presence, lag and exponent. No model is fitted twice."""

    def __init__(self, predictors, target):
        count = predictors.shape[1]
        self.target = target[SEARCH_CONFIG.max_lag :]
        self.error_cache = {}
        self.powers = {power: predictors.T**power for power in (1, 2, 3)}
        self.folds = list(KFold(SEARCH_CONFIG.fold_count).split(self.target))
        bounds = np.repeat([0, 0, 1], count), np.repeat([1, SEARCH_CONFIG.max_lag, 3], count)
        super().__init__(n_var=3 * count, n_obj=3, xl=bounds[0], xu=bounds[1], vtype=int)

    def _evaluate(self, x, out, *args, **kwargs):
        terms = tuple((i, lag, power) for i, (kept, lag, power) in enumerate(x.reshape(3, -1).T.astype(int)) if kept)
        if terms not in self.error_cache:
            self.error_cache[terms] = self._compute_error(terms)
        out["F"] = [self.error_cache[terms], len(terms), max((power for *_, power in terms), default=1)]

    def _compute_error(self, terms):
        y = self.target
        columns = [self.powers[power][i, SEARCH_CONFIG.max_lag - lag :][: len(y)] for i, lag, power in terms]
        table = np.column_stack(columns or [np.zeros(len(y))])
        with config_context(assume_finite=True, skip_parameter_validation=True):
            estimates = [LinearRegression().fit(table[fit], y[fit]).predict(table[test]) for fit, test in self.folds]
        return np.mean((np.concatenate(estimates) - y) ** 2) / y.var()


def run_pymoo(predictors, target, volume, goal):
    """Return the hypervolume of its front, once that is within 1% of `goal` or after `MAX_GENERATIONS`."""
    integer_options = {"eta": 3, "vtype": float, "repair": RoundingRepair()}
    algorithm = NSGA2(
        SEARCH_CONFIG.population_size,
        IntegerRandomSampling(),
        crossover=SBX(**integer_options),
        mutation=PM(**integer_options),
    )
    algorithm.setup(LagProblem(predictors, target), termination=("n_gen", MAX_GENERATIONS), seed=0)
    reached = 0
    while algorithm.has_next() and reached < 0.99 * goal:
        algorithm.next()
        reached = volume(algorithm.opt.get("F"))
    return reached


def check_hypervolume(volume, ours, peer):
    return volume(ours.objectives) >= 0.995 * peer


def generate_cases():
    for hours, count in ((2_000, 4), (8_760, 6), (26_000, 8)):
        rng = np.random.default_rng(hours)
        predictors = lfilter([0.45], [1, -0.9], rng.normal(size=(hours, count)), axis=0)
        terms = [np.roll(x, rng.integers(13)) ** rng.integers(1, 3) for x in predictors.T]
        target = rng.random(count) @ terms + rng.normal(size=hours)
        ours, volume = partial(search, predictors, target, SEARCH_CONFIG), HV(ref_point=np.array([1.1, count + 1, 4]))
        peer = partial(run_pymoo, predictors, target, volume, volume(ours().objectives))
        yield f"Lag search, {hours:,} hours of {count} predictors", ours, peer, partial(check_hypervolume, volume), 20
