"""The sequence model's layers, with their gradient.

Each patch of hours is embedded as one token. Residual blocks mix the tokens along time, with a learned sum of decays
for each channel, and then across channels. A head turns each future token and its hours' own features into deciles.
All nonlinearities but a bounded gate are piecewise linear, so the forecast follows levels beyond the training data.
Hidden states are `[channel, sample, token]`, which makes both kinds of mixing plain matrix products.
"""

from typing import NamedTuple

import numpy as np

from ...core.horizon import HORIZON_HOURS
from ...prediction import NORMAL_DECILES
from ..features import SEQUENCE_PAST_HOURS
from .samples import GATED_FEATURE_COUNT, Samples

type Weights = dict[str, np.ndarray]

PATCH_HOURS = 6
PAST_TOKEN_COUNT = SEQUENCE_PAST_HOURS // PATCH_HOURS
FUTURE_TOKEN_COUNT = HORIZON_HOURS // PATCH_HOURS
TOKEN_COUNT = PAST_TOKEN_COUNT + FUTURE_TOKEN_COUNT
CHANNEL_COUNT = 64
EXPANDED_CHANNEL_COUNT = 96
HEAD_CHANNEL_COUNT = 32
BLOCK_COUNT = 3
INITIAL_SPREAD = 0.35
MAX_LOG_SPREAD = 3

_SHAPE_BASIS = np.stack([np.ones(9), NORMAL_DECILES / 4, NORMAL_DECILES**2 / 8], axis=1).astype(np.float32)
"""`[decile, 3]` the effect of the scale, skew and kurtosis outputs on the logarithm of a decile's offset."""


def _build_mixing_basis() -> np.ndarray:
    """Return `[kernel, source token * target token]`: decays in both directions of time, shifts and past summaries."""
    tokens = np.arange(TOKEN_COUNT)
    lag = tokens - tokens[:, None]
    is_past = np.broadcast_to((tokens < PAST_TOKEN_COUNT)[:, None], lag.shape)
    kernels = [(lag > 0) * np.exp(-np.abs(lag) / timescale) for timescale in (1, 3, 10)]
    kernels += [(lag < 0) * np.exp(-np.abs(lag) / timescale) for timescale in (1, 4)]
    kernels += [lag == shift for shift in (-1, 1, 24 // PATCH_HOURS)]
    kernels += [is_past * np.exp(-np.abs(tokens[:, None] - PAST_TOKEN_COUNT) / timescale) for timescale in (0.5, 4)]
    return np.array([kernel.ravel() / kernel.sum(axis=0).max() for kernel in kernels], np.float32)


_MIXING_BASIS = _build_mixing_basis()


class _BlockActivations(NamedTuple):
    mixing: np.ndarray
    joined: np.ndarray
    expanded: np.ndarray


class Activations(NamedTuple):
    """The result of `run_layers`: the anomaly's `deciles[9, sample, lead]`, and what their gradient needs."""

    deciles: np.ndarray
    offsets: np.ndarray
    blocks: list[_BlockActivations]
    future_tokens: np.ndarray
    future_features: np.ndarray
    head: np.ndarray
    gates: np.ndarray


def create_weights(hourly_feature_count: int, static_feature_count: int, rng: np.random.Generator) -> Weights:
    """Return random weights whose forecast is the baseline, with the spread `INITIAL_SPREAD`."""

    def draw_matrix(row_count: int, column_count: int, deviation: float) -> np.ndarray:
        return deviation * rng.standard_normal((row_count, column_count), np.float32)

    patch_size = PATCH_HOURS * hourly_feature_count
    weights = {
        "embedding": draw_matrix(CHANNEL_COUNT, patch_size, patch_size**-0.5),
        "static": draw_matrix(CHANNEL_COUNT, static_feature_count, 0.1),
        "position": draw_matrix(CHANNEL_COUNT, TOKEN_COUNT, 0.05),
        "context": draw_matrix(CHANNEL_COUNT, PATCH_HOURS * HEAD_CHANNEL_COUNT, 0.06),
        "hourly": draw_matrix(hourly_feature_count, HEAD_CHANNEL_COUNT, 0.1),
        "gate": draw_matrix(CHANNEL_COUNT, GATED_FEATURE_COUNT, 0),
        "gate_bias": draw_matrix(1, GATED_FEATURE_COUNT, 0),
        "output": draw_matrix(4, HEAD_CHANNEL_COUNT, 0),
    }
    for block in range(BLOCK_COUNT):
        weights[f"mixing{block}"] = draw_matrix(CHANNEL_COUNT, len(_MIXING_BASIS), 0.4)
        weights[f"expansion{block}"] = draw_matrix(EXPANDED_CHANNEL_COUNT, 2 * CHANNEL_COUNT, 0.09)
        weights[f"bias{block}"] = draw_matrix(EXPANDED_CHANNEL_COUNT, 1, 0)
        weights[f"projection{block}"] = draw_matrix(CHANNEL_COUNT, EXPANDED_CHANNEL_COUNT, 0.04)
    return weights


def run_layers(weights: Weights, samples: Samples) -> Activations:
    """Run the forward pass."""
    sample_count, _, feature_count = samples.hourly.shape
    shape = CHANNEL_COUNT, sample_count, TOKEN_COUNT
    patches = samples.hourly.reshape(sample_count * TOKEN_COUNT, -1)
    hidden = (weights["embedding"] @ patches.T).reshape(shape)
    hidden += (weights["static"] @ samples.static.T)[..., None]
    hidden += weights["position"][:, None]

    blocks = []
    for block in range(BLOCK_COUNT):
        mixing = (weights[f"mixing{block}"] @ _MIXING_BASIS).reshape(CHANNEL_COUNT, TOKEN_COUNT, TOKEN_COUNT)
        joined = np.concatenate([hidden, hidden @ mixing]).reshape(2 * CHANNEL_COUNT, -1)
        expanded = weights[f"expansion{block}"] @ joined
        expanded += weights[f"bias{block}"]
        np.maximum(expanded, 0, out=expanded)
        hidden += (weights[f"projection{block}"] @ expanded).reshape(shape)
        blocks.append(_BlockActivations(mixing, joined, expanded))

    future_tokens = hidden[..., PAST_TOKEN_COUNT:].reshape(CHANNEL_COUNT, -1)
    future_features = samples.hourly[:, SEQUENCE_PAST_HOURS:].reshape(-1, feature_count)
    head = (future_tokens.T @ weights["context"]).reshape(-1, HEAD_CHANNEL_COUNT)
    head += future_features @ weights["hourly"]
    np.maximum(head, 0, out=head)
    outputs = weights["output"] @ head.T
    gates = np.tanh(future_tokens.T @ weights["gate"] + weights["gate_bias"])
    median = outputs[0] + (_get_gated_features(future_features) @ gates[..., None]).ravel()
    log_spread = (_SHAPE_BASIS @ outputs[1:]).clip(-MAX_LOG_SPREAD, MAX_LOG_SPREAD)
    offsets = INITIAL_SPREAD * NORMAL_DECILES[:, None] * np.exp(log_spread)
    deciles = (median + offsets).reshape(9, sample_count, HORIZON_HOURS)
    return Activations(deciles, offsets, blocks, future_tokens, future_features, head, gates)


def compute_gradients(
    weights: Weights, samples: Samples, activations: Activations, decile_gradient: np.ndarray
) -> Weights:
    """Return the gradient for each of `weights`, given `decile_gradient[9, sample, lead]` of the loss."""
    sample_count = len(samples.hourly)
    shape = CHANNEL_COUNT, sample_count, TOKEN_COUNT
    decile_gradient = decile_gradient.reshape(9, -1)
    median_gradient = decile_gradient.sum(axis=0)
    output_gradient = np.vstack([median_gradient, _SHAPE_BASIS.T @ (decile_gradient * activations.offsets)])
    head_gradient = output_gradient.T @ weights["output"]
    head_gradient *= activations.head > 0
    context_gradient = head_gradient.reshape(-1, PATCH_HOURS * HEAD_CHANNEL_COUNT)
    gated_features = _get_gated_features(activations.future_features)
    gate_gradient = (median_gradient.reshape(-1, 1, PATCH_HOURS) @ gated_features)[:, 0] * (1 - activations.gates**2)
    gradients = {
        "output": output_gradient @ activations.head,
        "hourly": activations.future_features.T @ head_gradient,
        "context": activations.future_tokens @ context_gradient,
        "gate": activations.future_tokens @ gate_gradient,
        "gate_bias": gate_gradient.sum(axis=0, keepdims=True),
    }

    future_gradient = weights["context"] @ context_gradient.T + weights["gate"] @ gate_gradient.T
    hidden_gradient = np.zeros(shape, future_gradient.dtype)
    hidden_gradient[..., PAST_TOKEN_COUNT:] = future_gradient.reshape(CHANNEL_COUNT, sample_count, -1)
    flat_gradient = hidden_gradient.reshape(CHANNEL_COUNT, -1)
    for block in reversed(range(BLOCK_COUNT)):
        mixing, joined, expanded = activations.blocks[block]
        expanded_gradient = weights[f"projection{block}"].T @ flat_gradient
        expanded_gradient *= expanded > 0
        direct_gradient, mixed_gradient = (weights[f"expansion{block}"].T @ expanded_gradient).reshape(2, *shape)
        mixing_gradient = joined[:CHANNEL_COUNT].reshape(shape).mT @ mixed_gradient
        gradients[f"projection{block}"] = flat_gradient @ expanded.T
        gradients[f"expansion{block}"] = expanded_gradient @ joined.T
        gradients[f"bias{block}"] = expanded_gradient.sum(axis=1, keepdims=True)
        gradients[f"mixing{block}"] = mixing_gradient.reshape(CHANNEL_COUNT, -1) @ _MIXING_BASIS.T
        hidden_gradient += direct_gradient
        hidden_gradient += mixed_gradient @ mixing.mT

    gradients["embedding"] = flat_gradient @ samples.hourly.reshape(sample_count * TOKEN_COUNT, -1)
    gradients["static"] = hidden_gradient @ np.ones(TOKEN_COUNT, np.float32) @ samples.static
    gradients["position"] = np.ones(sample_count, np.float32) @ hidden_gradient
    return gradients


def _get_gated_features(future_features: np.ndarray) -> np.ndarray:
    """Return a view `[sample * future token, hour, gated feature]`."""
    return future_features.reshape(-1, PATCH_HOURS, future_features.shape[-1])[..., :GATED_FEATURE_COUNT]
