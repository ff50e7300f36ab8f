"""Random training batches from one region's history, with simulated faults and episodes."""

from collections.abc import Sequence

import numpy as np

from ...core.horizon import HORIZON_HOURS
from ...core.quality_control import NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from ...core.region import Region
from ..features import SEQUENCE_PAST_HOURS, FeatureInputs
from .covariates import HOUR_OFFSETS
from .optimisation import Batch
from .samples import SampleIndices, Samples, SampleSource

NWP_TRUNCATION_RATE = 0.08
"""The fraction of issues whose NWP run ends early or is absent."""
LEVEL_SHIFT_RATE = 0.02
"""The fraction of samples that get a simulated episode, which no weather explains."""
LEVEL_SHIFT_RANGE = 1.4, 3.0
"""In `to_log` units: from 4 to 20 times the concentration."""
LEVEL_SHIFT_MEAN_HOURS = 120
"""How long a simulated episode lasts after the issue time, on average."""


class BatchSampler:
    """Draws batches from consecutive training issues.

    Args:
        targets: See `TrainingSet.targets`.
        issue_weights: `[issue]` the relative probability of each issue.
    """

    def __init__(
        self,
        region: Region,
        inputs: FeatureInputs,
        targets: np.ndarray,
        issue_weights: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.source = SampleSource.for_training(region, _truncate_nwp_runs(inputs, rng))
        self._targets = targets
        self.rng = rng
        is_usable = np.isfinite(targets).any(axis=1) & (inputs.reading_count > 0)
        self.usable_count = int(is_usable.sum())
        self._cumulative_weights = np.cumsum(is_usable * issue_weights[:, None, None], dtype=float)
        self._usual_levels = np.median(inputs.base_level, axis=(0, 2))

    def draw_indices(self, sample_count: int) -> SampleIndices:
        """Draw samples that have readings before and after their issue."""
        positions = (1 - self.rng.random(sample_count)) * self._cumulative_weights[-1]
        flat_indices = np.searchsorted(self._cumulative_weights, positions)
        return SampleIndices(*np.unravel_index(flat_indices, self.source.inputs.base_level.shape))

    def build_batch(self, indices: SampleIndices) -> Batch:
        """Build the samples at `indices`, of which some get a simulated episode."""
        issue, pollutant, station = indices
        level_shift = self._draw_level_shifts(len(issue))
        samples = self.source.build_samples(indices, level_shift[:, :SEQUENCE_PAST_HOURS])
        log_readings = self._targets[issue, :, pollutant, station] + self.source.inputs.base_level[indices][:, None]
        targets = log_readings + level_shift[:, SEQUENCE_PAST_HOURS:] - samples.baseline
        # A simulated episode counts like the ordinary hours under it, or it would dominate the loss.
        usual_level = self._usual_levels[pollutant, None] + level_shift[:, SEQUENCE_PAST_HOURS - 1, None]
        return Batch(samples, targets, samples.baseline - usual_level)

    def _draw_level_shifts(self, sample_count: int) -> np.ndarray:
        """Return `[sample, hour]` steps that begin before the issue time and fade some time after it."""
        rng = self.rng
        shifts = np.zeros((sample_count, len(HOUR_OFFSETS)), np.float32)
        for index in np.flatnonzero(rng.random(sample_count) < LEVEL_SHIFT_RATE):
            hours_since_start = HOUR_OFFSETS + rng.uniform(4, SEQUENCE_PAST_HOURS + 12)
            hours_until_end = rng.exponential(LEVEL_SHIFT_MEAN_HOURS) - HOUR_OFFSETS
            ramp = np.minimum(hours_since_start / 3, 1 + hours_until_end / 12)
            shifts[index] = rng.uniform(*LEVEL_SHIFT_RANGE) * ramp.clip(0, 1)
        return shifts


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Join batches from several regions."""
    samples, targets, relative_baselines = zip(*batches, strict=True)
    joined_samples = Samples(*map(np.concatenate, zip(*samples, strict=True)))
    return Batch(joined_samples, np.concatenate(targets), np.concatenate(relative_baselines))


def _truncate_nwp_runs(inputs: FeatureInputs, rng: np.random.Generator) -> FeatureInputs:
    issue_count = len(inputs.issue_hour)
    run_lengths = rng.integers(-HORIZON_HOURS // 2, HORIZON_HOURS, issue_count).clip(0)
    is_truncated = rng.random(issue_count) < NWP_TRUNCATION_RATE
    is_removed = is_truncated[:, None] & (np.arange(-NWP_LOOKBACK_HOURS, NWP_HORIZON_HOURS) >= run_lengths[:, None])
    return inputs._replace(nwp=np.where(is_removed[..., None, None], np.nan, inputs.nwp))
