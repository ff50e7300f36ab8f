"""The pretrained member: a station-independent sequence model, which forecasts at once and adapts with history."""

import numpy as np

from ...prediction import Prediction
from ..examples import RECENCY_HALF_LIFE_HOURS, TrainingSet
from ..model import MemberParameters
from ..prediction import PredictionRequest
from ..sequence import layers
from ..sequence.batches import BatchSampler
from ..sequence.optimisation import Batch, train_weights
from ..sequence.pretrained import compute_weights_digest, load_pretrained_weights
from ..sequence.samples import SampleIndices, Samples, SampleSource
from ..sequence.weather_response import WeatherResponse

BATCH_SIZE = 96
STEPS_PER_DAY = 0.3
MAX_STEP_COUNT = 150
MIN_STEP_COUNT = 10
"""With less history than this many steps need, only the weather response is fitted."""
LEARNING_RATE = 1.2e-3
WEIGHT_KEY_PREFIX = "weights/"


def fit(training_set: TrainingSet) -> MemberParameters | None:
    """Fit the weather response, and fine-tune the weights. The result does not depend on a later package's weights."""
    history = training_set.history
    inputs = training_set.features.inputs
    recency = 0.5 ** ((history.stop_hour - inputs.issue_hour) / RECENCY_HALF_LIFE_HOURS)
    sampler = BatchSampler(history.region, inputs, training_set.targets, recency, np.random.default_rng(0))
    if not sampler.usable_count:
        return None

    def draw_batch() -> Batch:
        indices = sampler.draw_indices(BATCH_SIZE)
        batch = sampler.build_batch(indices)
        return batch._replace(samples=_add_series_labels(batch.samples, indices, sampler.source))

    weights = _add_series_weights(load_pretrained_weights(), sampler.source)
    step_count = int(min(STEPS_PER_DAY * training_set.day_count, MAX_STEP_COUNT))
    if step_count >= MIN_STEP_COUNT:
        weights = train_weights(weights, draw_batch, step_count, LEARNING_RATE)
    return {
        "pretrained_digest": np.frombuffer(bytes.fromhex(compute_weights_digest()), np.uint8),
        "response_coefficients": sampler.source.response.coefficients[-1:],
        "response_hour_count": sampler.source.response.hour_count[-1:],
        **{WEIGHT_KEY_PREFIX + name: array for name, array in weights.items()},
    }


def predict(parameters: MemberParameters, request: PredictionRequest) -> Prediction:
    """Forecast every series, with the shipped weights if `parameters` is empty."""
    region = request.issue.region
    response = None
    if parameters:
        response = WeatherResponse(parameters["response_coefficients"], parameters["response_hour_count"])
    source = SampleSource.for_forecast(region, request.features.inputs, response)
    weights = _select_weights(parameters) or _add_series_weights(load_pretrained_weights(), source)

    series_shape = len(region.pollutants), len(region.stations)
    indices = SampleIndices(*np.indices((1, *series_shape)).reshape(3, -1))
    samples = _add_series_labels(source.build_samples(indices), indices, source)
    deciles = np.sort(layers.run_layers(weights, samples).deciles, axis=0) + samples.baseline
    return Prediction.from_log_deciles(deciles.reshape(9, *series_shape, -1).transpose(0, 3, 2, 1))


def _select_weights(parameters: MemberParameters) -> layers.Weights:
    return {
        key.removeprefix(WEIGHT_KEY_PREFIX): array
        for key, array in parameters.items()
        if key.startswith(WEIGHT_KEY_PREFIX)
    }


def _add_series_labels(samples: Samples, indices: SampleIndices, source: SampleSource) -> Samples:
    """Append a one-hot label of each sample's series to its static features."""
    _, pollutant_count, station_count = source.inputs.base_level.shape
    series_indices = indices.pollutant * station_count + indices.station
    labels = np.eye(pollutant_count * station_count, dtype=np.float32)[series_indices]
    return samples._replace(static=np.hstack([samples.static, labels]))


def _add_series_weights(weights: layers.Weights, source: SampleSource) -> layers.Weights:
    """Return `weights` with a zero embedding for each series label."""
    series_count = source.inputs.base_level[0].size
    return weights | {"static": np.pad(weights["static"], [(0, 0), (0, series_count)])}
