"""The search for the nearest past days against SciPy's `cdist`, with the same fractional exponent and input."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from smogcast.models.analogues.fuzzy import distance, nearest

HOUR_COUNT, COLUMN_COUNT, NEIGHBOUR_COUNT = 72, 8, 100


def run_smogcast(days, query, k):
    distances = distance(days, query, k)
    return distances[nearest(distances, np.inf, NEIGHBOUR_COUNT, NEIGHBOUR_COUNT)[0]]


def run_cdist(days, query, k):
    distances = cdist(query[None], days, "minkowski", p=k)[0] / query.size ** (1 / k)
    return distances[np.argsort(distances)[:NEIGHBOUR_COUNT]]


def generate_cases():
    for years, k in ((1, 0.5), (10, 0.5), (10, 0.3), (10, 0.8)):
        noise = np.random.default_rng(years).normal(size=(365 * years + 1, HOUR_COUNT, COLUMN_COUNT))
        weather = ndtr(lfilter([0.3], [1, -0.95], noise, axis=1)).astype(np.float32)
        flat = weather.reshape(len(weather), -1).astype(float)  # what cdist computes in, so that it need not convert
        ours, peer = partial(run_smogcast, weather[1:], weather[0], k), partial(run_cdist, flat[1:], flat[0], k)
        yield f"Analogue search, {365 * years:,} days, k = {k}", ours, peer, partial(np.allclose, rtol=1e-4), 2
