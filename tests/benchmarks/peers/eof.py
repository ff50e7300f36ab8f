"""The leading EOFs and their components against xeofs, with its randomised solver and no check for gaps."""

from functools import partial

import numpy as np
import xarray
from xeofs.single import EOF

from smogcast.models.eof.decomposition import decompose

MODE_COUNT = 5


def run_xeofs(array):
    model = EOF(MODE_COUNT, check_nans=False, solver="randomized", random_state=0).fit(array, "time")
    return model.explained_variance().values, model.components().values, model.scores().values


def check_agreement(ours, peer):
    variances, patterns, _ = peer
    similarity = np.abs(patterns @ ours.patterns).diagonal()
    return np.allclose(ours.variances[:MODE_COUNT], variances, rtol=1e-6) and np.allclose(similarity, 1)


def generate_cases():
    for stations, years in ((16, 1), (100, 1), (1000, 5)):
        random, hours = np.random.default_rng(stations), 8766 * years
        table = random.normal(30, 2, (hours, stations))
        table += random.normal(size=(hours, 8)) * np.geomspace(12, 1, 8) @ random.normal(size=(8, stations))
        array = xarray.DataArray(table, {"time": np.arange(hours), "station": np.arange(stations)})
        name = f"{MODE_COUNT} leading EOFs, {stations:,} stations, {hours:,} hours"
        yield name, partial(decompose, table, MODE_COUNT), partial(run_xeofs, array), check_agreement, 2
