"""The noise on the pretraining's samples. Adaptation adds none: it is brief, and noise would damp its episodes."""

from functools import cache

import numpy as np

from ...models.forecast.sequence.covariates import HOUR_OFFSETS, LOCAL_FEATURE_COUNT
from ...models.forecast.sequence.samples import Samples
from ...models.forecast.synthetic_nwp import draw_red_noise

NOISE_POOL_SIZE = 512
NOISE_FACTOR = 0.7
HOURLY_NOISE_SCALES = np.concatenate(
    [
        [0.1, 0.15, 0, 0, 0.05, 0.05, 0.08, 0.15],  # the response, the daily cycle, and the carried anomalies
        [0.25, 0.25],  # the wind
        [0.25, 0, 0.25, 0.4, 0.4, 0.4],  # the past readings
        [0.35] * 10 + [0],  # the other weather, and whether there is any
        [0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0, 0],  # the calendar
        [0.35] * LOCAL_FEATURE_COUNT,
    ]
)
STATIC_NOISE_SCALES = np.array([0] * 4 + [0.3] * 8 + [0.4, 0.2, 0.2, 0] + [0.4] * 2 + [0.2] * 8, np.float32)
"""The standard deviation of the noise on each feature, before `NOISE_FACTOR`."""


def add_noise(samples: Samples, rng: np.random.Generator) -> None:
    """Blur `samples` in place, or the model would recognise individual days. Missing values stay 0."""
    hourly, static, _ = samples
    pool = _get_noise_pool()
    noise = pool[rng.integers(len(pool), size=len(hourly))]
    noise *= hourly != 0
    hourly += NOISE_FACTOR * noise
    static += NOISE_FACTOR * STATIC_NOISE_SCALES * rng.standard_normal(static.shape, np.float32)


@cache
def _get_noise_pool() -> np.ndarray:
    """Return autocorrelated noise `[sample, hour, feature]`. Drawing it for each batch would take too long."""
    shape = len(HOUR_OFFSETS), NOISE_POOL_SIZE, len(HOURLY_NOISE_SCALES)
    noise = draw_red_noise(shape, seed=0).swapaxes(0, 1) * HOURLY_NOISE_SCALES
    return np.ascontiguousarray(noise, np.float32)
