"""Gradient descent on the sequence model's pinball loss, for both pretraining and adaptation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.horizon import DECILE_LEVELS, HORIZON_HOURS
from .layers import Weights, compute_gradients, run_layers
from .samples import Samples

LOSS_WEIGHT_EXPONENT = 0.75
"""An hour's loss is weighted by this power of its forecast over the usual level, as errors in µg/m³ grow with it."""
WARMUP_FRACTION = 0.05
MOMENTUM = 0.9
SQUARE_MOMENTUM = 0.99
ORTHOGONALISED_LAYERS = ("embedding", "expansion", "projection", "context")
"""The layers that take Muon's orthogonalised steps, which need fewer samples. The others take Adam's."""
ORTHOGONAL_STEP_SIZE = 0.3
"""The root mean square of an orthogonalised step, which is about that of Adam's."""

_LEAD_WEIGHTS = np.interp(np.arange(HORIZON_HOURS), [0, 4, 40, HORIZON_HOURS], [2, 1, 1, 0.4]).astype(np.float32)
_LEVELS = DECILE_LEVELS.astype(np.float32)[:, None, None]


class Batch(NamedTuple):
    """Samples with their outcomes.

    Attributes:
        targets: `[sample, lead]` the reading minus the baseline; NaN in gaps.
        relative_baseline: `[sample, lead]` the baseline minus the usual level of the pollutant in the region.
    """

    samples: Samples
    targets: np.ndarray
    relative_baseline: np.ndarray


def train_weights(
    initial_weights: Weights,
    draw_batch: Callable[[], Batch],
    step_count: int,
    learning_rate: float,
    weight_decay: float = 0.0,
    report_loss: Callable[[int, float], None] | None = None,
) -> Weights:
    """Return the weights after `step_count` steps, with a learning rate that rises briefly and then falls to 0."""
    weights = {name: array.copy() for name, array in initial_weights.items()}
    means = {name: np.zeros_like(array) for name, array in weights.items()}
    mean_squares = {name: np.zeros_like(array) for name, array in weights.items()}
    for step in range(1, step_count + 1):
        batch = draw_batch()
        activations = run_layers(weights, batch.samples)
        decile_gradient = _compute_loss_gradient(activations.deciles, batch)
        if report_loss:
            report_loss(step, float(np.nansum(decile_gradient * (activations.deciles - batch.targets))))

        progress = step / (step_count + 1)
        step_size = learning_rate * min(progress / WARMUP_FRACTION, 1 - progress)
        for name, gradient in compute_gradients(weights, batch.samples, activations, decile_gradient).items():
            means[name] += (1 - MOMENTUM) * (gradient - means[name])
            if name.startswith(ORTHOGONALISED_LAYERS):
                update = _orthogonalise(MOMENTUM * means[name] + (1 - MOMENTUM) * gradient)
            else:
                mean_squares[name] += (1 - SQUARE_MOMENTUM) * (gradient**2 - mean_squares[name])
                update = means[name] / (np.sqrt(mean_squares[name] / (1 - SQUARE_MOMENTUM**step)) + 1e-8)
            weights[name] -= step_size * (update + weight_decay * weights[name])
    return weights


def _compute_loss_gradient(deciles: np.ndarray, batch: Batch) -> np.ndarray:
    """Return the gradient `[9, sample, lead]` of the weighted mean pinball loss."""
    relative_level = np.clip(deciles[4] + batch.relative_baseline, -1.5, 2)
    hour_weights = np.isfinite(batch.targets) * _LEAD_WEIGHTS * np.exp(LOSS_WEIGHT_EXPONENT * relative_level)
    gradient = (deciles > batch.targets).astype(deciles.dtype)
    gradient -= _LEVELS
    gradient *= hour_weights / batch.targets.size
    return gradient


def _orthogonalise(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` with nearly equal singular values, by the Newton-Schulz iteration of Muon."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if is_tall else matrix
    wide = wide / (np.linalg.norm(wide) + 1e-12)
    for _ in range(4):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    wide *= ORTHOGONAL_STEP_SIZE * wide.shape[1] ** 0.5
    return wide.T if is_tall else wide
