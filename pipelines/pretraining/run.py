"""Training the sequence model from random weights on a corpus of networks."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models.forecast.sequence import layers
from ...models.forecast.sequence.batches import BatchSampler, concatenate_batches
from ...models.forecast.sequence.covariates import LOCAL_FEATURE_COUNT
from ...models.forecast.sequence.optimisation import Batch, train_weights
from ...models.forecast.sequence.samples import FAMILY_COLUMNS, LEVEL_COLUMN
from . import corpus
from .noise import add_noise

STEP_COUNT = 7000
REGIONS_PER_BATCH = 8
SAMPLES_PER_REGION = 20
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.5
SHORT_HISTORY_SHARE = 0.3
SIZE_EXPONENT = 0.35
"""A region's share of the samples grows with this power of its size, since neighbouring stations repeat each other."""
UNLABELLED_RATE = 0.08
"""The fraction of samples whose pollutant is hidden, so that the model can forecast one that it does not know."""
LEVEL_NOISE = 0.4
"""The noise on a sample's level, which would otherwise identify its city."""
LOG_INTERVAL_STEPS = 250

log = logging.getLogger(__name__)


class WeightedSampler(NamedTuple):
    sampler: BatchSampler
    share: float


def prepare_corpus(directories: Sequence[Path], rng: np.random.Generator) -> list[WeightedSampler]:
    """Return a sampler for each region's whole history, and one for each of its short histories."""
    samplers = []
    for directory in directories:
        for history in corpus.load_histories(directory):
            whole = corpus.create_sampler(history, rng)
            share = whole.usable_count**SIZE_EXPONENT
            samplers.append(WeightedSampler(whole, share * (1 - SHORT_HISTORY_SHARE)))
            for short_history in corpus.split_into_short_histories(history):
                short = corpus.create_sampler(short_history, rng)
                coverage = corpus.SHORT_HISTORY_HOURS / corpus.SHORT_HISTORY_STRIDE_HOURS
                fraction = short.usable_count / max(whole.usable_count * coverage, 1)
                samplers.append(WeightedSampler(short, share * SHORT_HISTORY_SHARE * fraction))
            log.info("%s: %d samples", directory.name, whole.usable_count)
    return samplers


def pretrain_weights(
    samplers: Sequence[WeightedSampler], rng: np.random.Generator, step_count: int = STEP_COUNT
) -> layers.Weights:
    """Return weights in which the local features have no effect."""
    shares = np.array([share for _, share in samplers])
    probabilities = shares / shares.sum()
    losses = []

    def draw_batch() -> Batch:
        chosen = [samplers[index].sampler for index in rng.choice(len(samplers), REGIONS_PER_BATCH, p=probabilities)]
        batch = concatenate_batches([_draw_noisy_batch(sampler) for sampler in chosen])
        hourly, static, _ = batch.samples
        hourly[..., -LOCAL_FEATURE_COUNT:] = 0
        static[rng.random(len(static)) < UNLABELLED_RATE, FAMILY_COLUMNS] = 0
        static[:, LEVEL_COLUMN] += rng.normal(0, LEVEL_NOISE, len(static))
        return batch

    def report_loss(step: int, loss: float) -> None:
        losses.append(loss)
        if step % LOG_INTERVAL_STEPS == 0:
            log.info("Step %d of %d: loss %.4f", step, step_count, np.mean(losses[-LOG_INTERVAL_STEPS:]))

    hourly, static, _ = draw_batch().samples
    feature_count = hourly.shape[-1]
    initial_weights = layers.create_weights(feature_count, static.shape[-1], rng)
    weights = train_weights(initial_weights, draw_batch, step_count, LEARNING_RATE, WEIGHT_DECAY, report_loss)
    weights["hourly"][-LOCAL_FEATURE_COUNT:] = 0
    weights["embedding"].reshape(-1, feature_count)[:, -LOCAL_FEATURE_COUNT:] = 0
    return weights


def _draw_noisy_batch(sampler: BatchSampler) -> Batch:
    batch = sampler.build_batch(sampler.draw_indices(SAMPLES_PER_REGION))
    add_noise(batch.samples, sampler.rng)
    return batch
