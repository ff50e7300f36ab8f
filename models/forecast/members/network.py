"""The neural member: small networks that predict every station's deciles directly.

A network reads the regional features of one forecast hour. It outputs the regional deciles, each station's shift and
scale of them, and the persistence of each station's recent deviation from the region. All stations and pollutants
therefore train the same hidden layers, and a station without history gets the regional forecast.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from os import cpu_count
from typing import NamedTuple

import numpy as np

from ...core.horizon import DECILE_LEVELS, HORIZON_HOURS
from ...detrend import from_log
from ...prediction import NORMAL_DECILES, Prediction
from ...qgamma.tail import fit_tail
from ..examples import FOLD_COUNT, TrainingSet
from ..model import MemberParameters
from ..prediction import PredictionRequest

NETWORK_COUNT = 3
"""Each holds out another fold. Beside the pretrained member, more add nothing."""
HIDDEN_LAYER_SIZES = 128, 64
BATCH_SIZE = 192
MAX_TRAINING_STEPS = 1400
TRAINING_STEPS_PER_DAY = 4
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 1.0
DROPOUT_RATE = 0.3
LOSS_WEIGHT_EXPONENT = 0.5
"""A row's loss is weighted by this power of the forecast concentration, because errors in µg/m³ grow with it."""
VALIDATION_ROW_COUNT = 4000
"""The held-out rows of each network, from which the spread and the tail are calibrated."""

_NOISE_POOL_ROWS = 2048
_QUANTILE_LEVELS = DECILE_LEVELS.astype(np.float32)[:, None]
_DECILE_BASIS = (np.linalg.qr(np.vander(NORMAL_DECILES, 6, True))[0] * [3, 1, 0.5, 0.3, 0.1, 0.1]).T.astype(np.float32)
"""`[degree, decile]` orthogonal polynomials for the regional deciles. Lower degrees have a larger scale."""
_STATION_BASIS = np.stack([np.full(9, 0.5), 0.15 * NORMAL_DECILES], axis=1).astype(np.float32)
"""`[decile, 2]` the effect of a station's shift and scale outputs."""


class NetworkWeights(NamedTuple):
    """The weights and biases of one network, or of several along a first axis."""

    first_weights: np.ndarray
    first_bias: np.ndarray
    second_weights: np.ndarray
    second_bias: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray


LAYER_KEYS = ("first", "first_bias", "second", "second_bias", "last", "last_bias")
"""The stored key of each field of `NetworkWeights`, in field order."""


def fit(examples: TrainingSet) -> MemberParameters:
    """Train `NETWORK_COUNT` networks, and calibrate the spread on the held-out predictions."""
    mean, deviation = examples.feature_moments
    scaling = np.stack([mean, 1 / np.where(deviation > 1e-4, deviation, np.inf)])
    has_target = np.isfinite(examples.targets).sum(axis=(2, 3)) > 0
    fold_indices = examples.fold_indices

    def train_fold(fold: int) -> tuple[NetworkWeights, np.ndarray]:
        is_validation = has_target & (fold_indices == fold)
        is_training = has_target & ~is_validation
        if not is_training.any():
            is_training = is_validation
        if not is_validation.any():
            is_validation = has_target
        weights = _train_network(examples, scaling, is_training, fold)
        return weights, _predict_validation_rows(examples, scaling, weights, is_validation, fold)

    with ThreadPoolExecutor(cpu_count()) as pool:
        networks, validation_results = zip(
            *pool.map(train_fold, range(0, FOLD_COUNT, FOLD_COUNT // NETWORK_COUNT)), strict=True
        )
    stacked_weights = NetworkWeights(*map(np.stack, zip(*networks, strict=True)))
    return {
        "scaling": scaling,
        **dict(zip(LAYER_KEYS, stacked_weights, strict=True)),
        **_calibrate_spread(np.concatenate(validation_results, axis=1)),
    }


def predict(fit: MemberParameters, request: PredictionRequest) -> Prediction:
    """Predict the deciles from the mean output of the networks in `fit`."""
    features = request.features
    leads = np.arange(HORIZON_HOURS)
    weights = NetworkWeights(*(fit[key] for key in LAYER_KEYS))
    inputs = _standardise_features(features.regional_features[0], fit["scaling"])
    outputs = _compute_activations(weights, inputs)[-1].mean(axis=0)
    station_features = features.select_station_features(np.zeros_like(leads), leads)
    deciles = np.sort(_compute_deciles(outputs, station_features).transpose(2, 0, 3, 1), axis=0)
    median = deciles[4]
    return Prediction.from_log_deciles(features.inputs.base_level[0].T + median + fit["widening"] * (deciles - median))


def _standardise_features(rows: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Standardise `rows` with `scaling`, the mean and the inverse standard deviation. NaN becomes 0."""
    standardised = np.clip((rows - scaling[0]) * scaling[1], -5, 5)
    standardised[np.isnan(standardised)] = 0
    return standardised


def _compute_activations(
    weights: NetworkWeights, inputs: np.ndarray, dropout_factors: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run the forward pass, and return the activations of both hidden layers and the outputs."""
    first = np.maximum(inputs @ weights.first_weights + weights.first_bias, 0) * dropout_factors
    second = np.maximum(first @ weights.second_weights + weights.second_bias, 0)
    return first, second, second @ weights.output_weights + weights.output_bias


def _compute_deciles(outputs: np.ndarray, station_features: np.ndarray) -> np.ndarray:
    """Return deciles `[row, pollutant, decile, station]` from `outputs` and `FeatureSet.select_station_features`.

    In memory the decile axis is first and the row axis last, because NumPy is slow along short axes.
    """
    row_count, pollutant_count, feature_count, station_count = station_features.shape
    basis_size = len(_DECILE_BASIS)
    outputs = outputs.reshape(row_count * pollutant_count, -1)
    basis_coefficients = outputs[:, :basis_size]
    persistence = outputs[:, None, basis_size : basis_size + feature_count]
    shift_and_scale = outputs[:, -2 * station_count :].T.copy()
    persisting_deviation = persistence @ station_features.reshape(-1, feature_count, station_count)
    shift_and_scale[:station_count] += 2 * persisting_deviation[:, 0].T
    deciles = (_STATION_BASIS @ shift_and_scale.reshape(2, -1)).reshape(9, station_count, -1)
    deciles += (_DECILE_BASIS.T @ basis_coefficients.T + 0.4 * NORMAL_DECILES[:, None])[:, None]
    return deciles.reshape(9, station_count, row_count, pollutant_count).transpose(2, 3, 0, 1)


def _compute_gradient(
    weights: NetworkWeights,
    inputs: np.ndarray,
    dropout_factors: np.ndarray,
    station_features: np.ndarray,
    targets: np.ndarray,
    relative_level: np.ndarray,
) -> NetworkWeights:
    """Return the gradient of the pinball loss, with each row weighted by its forecast concentration.

    `relative_level[row, pollutant, station]` is the base level minus the pollutant's mean base level.
    """
    first, second, outputs = _compute_activations(weights, inputs, dropout_factors)
    feature_count, station_count = station_features.shape[2:]
    deciles = _compute_deciles(outputs, station_features).transpose(2, 3, 0, 1).reshape(9, -1)
    targets = targets.reshape(-1, station_count).T.ravel()
    relative_level = relative_level.reshape(-1, station_count).T.ravel()

    decile_gradient = (deciles > targets).astype(deciles.dtype)
    decile_gradient -= _QUANTILE_LEVELS
    decile_gradient *= np.isfinite(targets) * np.exp(LOSS_WEIGHT_EXPONENT * np.clip(deciles[4] + relative_level, -2, 2))
    station_gradient = (_STATION_BASIS.T @ decile_gradient).reshape(2 * station_count, -1).T.copy()
    basis_gradient = (_DECILE_BASIS @ decile_gradient.reshape(9, station_count, -1).sum(axis=1)).T
    shift_gradient = station_gradient[:, :station_count, None]
    persistence_gradient = (station_features.reshape(-1, feature_count, station_count) @ shift_gradient)[..., 0] * 2

    output_gradient = np.concatenate([basis_gradient, persistence_gradient, station_gradient], axis=-1)
    output_gradient = output_gradient.reshape(len(inputs), -1)
    second_gradient = output_gradient @ weights.output_weights.T * (second > 0)
    first_gradient = second_gradient @ weights.second_weights.T * (first > 0) * dropout_factors
    ones = np.ones(len(inputs), np.float32)
    return NetworkWeights(
        first_weights=inputs.T @ first_gradient,
        first_bias=ones @ first_gradient,
        second_weights=first.T @ second_gradient,
        second_bias=ones @ second_gradient,
        output_weights=second.T @ output_gradient,
        output_bias=ones @ output_gradient,
    )


def _train_network(examples: TrainingSet, scaling: np.ndarray, is_eligible: np.ndarray, seed: int) -> NetworkWeights:
    """Train one network with AdamW on rows where `is_eligible[issue, lead]` is true."""
    features = examples.features
    rng = np.random.default_rng([seed, 1])
    step_count = int(np.clip(TRAINING_STEPS_PER_DAY * examples.day_count, 60, MAX_TRAINING_STEPS))
    sample = examples.sample_rows(is_eligible, step_count * BATCH_SIZE, seed)
    batches = zip(*(array.reshape(step_count, BATCH_SIZE) for array in sample), strict=True)

    first_row = features.select_station_features(np.array([0]), np.array([0]))
    _, pollutant_count, feature_count, station_count = first_row.shape
    input_size = len(features.definitions)
    output_size = pollutant_count * (len(_DECILE_BASIS) + feature_count + 2 * station_count)
    shapes = []
    for fan_in, fan_out in pairwise((input_size, *HIDDEN_LAYER_SIZES, output_size)):
        shapes += [(fan_in, fan_out), (1, fan_out)]
    parameter_count = sum(rows * columns for rows, columns in shapes)
    parameters, decay_rates, first_moment, second_moment = np.zeros((4, parameter_count), np.float32)
    weights = _view_as_layers(parameters, shapes)
    layer_decay_rates = _view_as_layers(decay_rates, shapes)
    for matrix, matrix_decay, variance in zip(weights[::2], layer_decay_rates[::2], (0.5, 1, 0.005), strict=True):
        matrix[:] = rng.normal(0, np.sqrt(variance / len(matrix)), matrix.shape)
        matrix_decay[:] = WEIGHT_DECAY

    # Batches take slices of these pools, because drawing noise for each batch would cost as much as the step itself.
    noise = rng.standard_normal((_NOISE_POOL_ROWS, input_size), np.float32) * examples.noise_scales
    is_active = rng.random((_NOISE_POOL_ROWS, HIDDEN_LAYER_SIZES[0])) > DROPOUT_RATE
    dropout_factors = is_active / np.float32(1 - DROPOUT_RATE)
    base_level = features.inputs.base_level
    relative_level = base_level - base_level.mean(axis=(0, 2), keepdims=True)
    for step, (issues, leads, nwp_dropout_mask) in enumerate(batches, 1):
        pool_start = rng.integers(_NOISE_POOL_ROWS - BATCH_SIZE)
        pool_rows = slice(pool_start, pool_start + BATCH_SIZE)
        rows = features.select_regional_features(issues, leads, nwp_dropout_mask)
        layer_gradients = _compute_gradient(
            weights,
            _standardise_features(rows, scaling) + noise[pool_rows],
            dropout_factors[pool_rows],
            features.select_station_features(issues, leads),
            examples.targets[issues, leads],
            relative_level[issues],
        )
        gradient = np.concatenate(layer_gradients, axis=None)
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient**2 - second_moment)
        learning_rate = LEARNING_RATE * min(step / 30, 1) * (1 - step / step_count)
        adam_update = first_moment / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8)
        parameters -= learning_rate * (adam_update + decay_rates * parameters)
    return weights


def _view_as_layers(vector: np.ndarray, shapes: list[tuple[int, int]]) -> NetworkWeights:
    """Return consecutive views of `vector` with the given `shapes`."""
    stops = np.cumsum([rows * columns for rows, columns in shapes])
    parts = np.split(vector, stops[:-1])
    return NetworkWeights(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))


def _predict_validation_rows(
    examples: TrainingSet, scaling: np.ndarray, weights: NetworkWeights, is_eligible: np.ndarray, seed: int
) -> np.ndarray:
    """Return deciles 1, 5 and 9 and the observation, `[4, row, pollutant, station]` in `to_log` units."""
    features = examples.features
    row_count = min(VALIDATION_ROW_COUNT // len(features.region.stations) + 500, is_eligible.sum())
    issues, leads, nwp_dropout_mask = examples.sample_rows(is_eligible, row_count, seed)
    inputs = _standardise_features(features.select_regional_features(issues, leads, nwp_dropout_mask), scaling)
    outputs = _compute_activations(weights, inputs)[-1]
    deciles = np.sort(_compute_deciles(outputs, features.select_station_features(issues, leads)), axis=2)
    deviations = np.stack([*np.moveaxis(deciles[:, :, ::4], 2, 0), examples.targets[issues, leads]])
    return deviations + features.inputs.base_level[issues]


def _calibrate_spread(validation_results: np.ndarray) -> MemberParameters:
    """Fit, by pollutant, the factor that gives the 80% interval its nominal coverage, and the tail above it."""
    factors = []
    tails = []
    for lower, median, upper, observed in np.moveaxis(validation_results, 2, 0):
        half_width = np.maximum(np.where(observed > median, upper - median, median - lower), 0.01)
        scaled_errors = np.abs(observed - median) / half_width
        scaled_errors = scaled_errors[np.isfinite(scaled_errors)]
        factor = np.clip(np.quantile(scaled_errors, 0.8), 0.5, 3) if len(scaled_errors) else 1
        factors.append(factor)
        tails.append(fit_tail(from_log(median), from_log(median + factor * (upper - median)), from_log(observed)))
    return {"widening": np.array(factors, np.float32), "tails": np.array(tails)}
