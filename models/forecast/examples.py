"""The training set: the features of past issues, and the readings that followed them."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.history import History
from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean, divide_or_nan
from ..core.quality_control import LOOKBACK_HOURS, NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from ..detrend import DetrendedIssue, to_log
from . import synthetic_nwp, weather
from .features import FeatureInputs, FeatureSet

FOLD_COUNT = 6
FOLD_HOURS = 4 * 24
"""Hours are held out in blocks of this length, because neighbouring hours are nearly the same example."""
RECENCY_HALF_LIFE_HOURS = 550 * 24
NWP_DROPOUT_RATE = 0.06
"""The fraction of sampled rows whose NWP is masked, so that the members learn to forecast without a run."""
SYNTHETIC_NWP_DROPOUT_RATE = 0.4
"""Replaces `NWP_DROPOUT_RATE` if the history has no real run."""
MIN_DAYS_FOR_SEASONAL_FEATURES = 330
"""With less history, a feature that `is_slow_to_learn` would only identify individual days."""
MIN_FLAG_STANDARD_DEVIATION = 0.3
"""Prevents standardisation from turning a rare flag into an extreme value."""
NOISE_DOUBLING_DAYS = 60
"""The length of history at which the variance of the training noise is doubled."""
MIN_NWP_CORRECTION_PAIRS = 200
"""The number of hours with both a forecast and a measurement that the NWP correction needs."""


@dataclass(frozen=True)
class TrainingSet:
    """The training data that had arrived by `history.stop_hour`.

    Attributes:
        targets: `[issue, lead, pollutant, station]` the `to_log` readings minus `FeatureInputs.base_level`.
        nwp_correction: See `Model.nwp_correction`.
        synthetic_nwp_fraction: The fraction of the issues whose NWP run is synthetic.
    """

    history: History
    features: FeatureSet
    targets: np.ndarray
    nwp_correction: np.ndarray
    synthetic_nwp_fraction: float

    @classmethod
    def from_history(cls, history: History, feature_inputs: FeatureInputs) -> TrainingSet:
        """Build the training set from the stacked `feature_inputs` of issues within `history`."""
        region = history.region
        nwp_correction = _fit_nwp_correction(feature_inputs)
        feature_inputs = feature_inputs.apply_nwp_correction(nwp_correction)
        is_synthetic = fill_missing_nwp(feature_inputs, history)
        targets = build_targets(history, feature_inputs)
        features = FeatureSet.from_inputs(region, feature_inputs)
        if _count_days(targets) < MIN_DAYS_FOR_SEASONAL_FEATURES:
            is_slow_to_learn = [feature.is_slow_to_learn for feature in features.definitions]
            features.regional_features[..., is_slow_to_learn] = np.nan
        return cls(history, features, targets, nwp_correction, float(is_synthetic.mean()))

    @property
    def fold_indices(self) -> np.ndarray:
        """`[issue, lead]` the cross-validation fold of each forecast hour."""
        hours = self.features.inputs.issue_hour[:, None] + np.arange(HORIZON_HOURS) - self.history.start_hour
        block_hours = min(FOLD_HOURS, (self.history.stop_hour - self.history.start_hour) // FOLD_COUNT)
        return hours // block_hours % FOLD_COUNT

    @property
    def day_count(self) -> float:
        """The number of days with readings."""
        return _count_days(self.targets)

    @cached_property
    def feature_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """`[feature]` the mean and the standard deviation of each regional feature."""
        sample = np.concatenate(self.features.regional_features[:, ::5])
        mean = np.nan_to_num(compute_finite_mean(sample, 0))
        deviation = np.sqrt(np.nan_to_num(compute_finite_mean((sample - mean) ** 2, 0)))
        is_flag = [feature.is_flag for feature in self.features.definitions]
        return mean, np.where(is_flag, np.maximum(deviation, MIN_FLAG_STANDARD_DEVIATION), deviation)

    @property
    def noise_scales(self) -> np.ndarray:
        """`[feature]` the standard deviation of the noise added to standardised features against overfitting."""
        scales = np.array([feature.noise_scale for feature in self.features.definitions], np.float32)
        return scales * (1 + NOISE_DOUBLING_DAYS / self.day_count) ** 0.5

    def compute_regional_targets(self, pollutant_index: int) -> np.ndarray:
        """Return the mean `[issue, lead]` of the stations' targets."""
        return compute_finite_mean(self.targets[:, :, pollutant_index], -1)

    def sample_rows(
        self, is_eligible: np.ndarray, row_count: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample `row_count` rows with replacement where `is_eligible[issue, lead]` is true.

        Recent issues, hours with NWP, and a bulletin's today and tomorrow have a higher probability.

        Returns:
            The issue indices, the lead indices and the NWP dropout mask, each `[row]`.
        """
        region = self.history.region
        issue_hours = self.features.inputs.issue_hour
        is_bulletin = np.array([region.is_bulletin_hour(hour) for hour in issue_hours.tolist()])
        is_headline = is_bulletin[:, None] & (np.arange(HORIZON_HOURS) < 48 - region.bulletin_hour)
        recency = 0.5 ** ((self.history.stop_hour - issue_hours[:, None]) / RECENCY_HALF_LIFE_HOURS)
        weights = (
            is_eligible * recency * np.where(is_headline, 2, 1) * np.where(self.features.has_nwp, 1, 0.1)
        ).ravel()

        rng = np.random.default_rng(seed)
        draw_counts = rng.multinomial(row_count, weights / weights.sum())
        rows = rng.permutation(np.repeat(np.arange(weights.size), draw_counts))
        dropout_rate = NWP_DROPOUT_RATE if len(self.history.nwp) else SYNTHETIC_NWP_DROPOUT_RATE
        return rows // HORIZON_HOURS, rows % HORIZON_HOURS, rng.random(row_count) < dropout_rate


def build_training_inputs(issue: DetrendedIssue) -> FeatureInputs:
    """Return the feature inputs of `issue`. Some non-bulletin issues lose their last hours, to simulate feed lag."""
    rng = np.random.default_rng(issue.hour % 2**32)
    if not issue.region.is_bulletin_hour(issue.hour) and rng.random() < 0.4:
        is_short_lag = rng.random() < 0.7
        lag_hours = int(rng.integers(1, 9) if is_short_lag else min(rng.exponential(70) + 9, LOOKBACK_HOURS))
        anomaly = issue.baselines.anomaly.copy()
        anomaly[-lag_hours:] = np.nan
        measured_weather = issue.inputs.weather.copy()
        measured_weather[-lag_hours:] = np.nan
        baselines = replace(issue.baselines, anomaly=anomaly)
        issue = replace(issue, baselines=baselines, inputs=replace(issue.inputs, weather=measured_weather))
    return FeatureInputs.from_issue(issue)


def _count_days(targets: np.ndarray) -> float:
    """Return the number of days with readings. Training uses two issues per day."""
    return float(np.isfinite(targets[:, 0]).any(axis=(1, 2)).sum() / 2)


def build_targets(history: History, inputs: FeatureInputs) -> np.ndarray:
    """Return `TrainingSet.targets` for the stacked `inputs`."""
    log_readings = to_log(history.readings[..., : len(history.region.pollutants)]).astype(np.float32).mT
    padding = np.full((HORIZON_HOURS, *log_readings.shape[1:]), np.nan, np.float32)
    log_readings = np.concatenate([log_readings, padding])
    issue_rows = inputs.issue_hour - history.start_hour
    return log_readings[issue_rows[:, None] + np.arange(HORIZON_HOURS)] - inputs.base_level[:, None]


def fill_missing_nwp(inputs: FeatureInputs, history: History) -> np.ndarray:
    """Fill the missing runs in the stacked `inputs.nwp` with synthetic ones, in place.

    Returns:
        `[issue]` whether any channel was filled.
    """
    region = history.region
    nwp = inputs.nwp
    issue_rows = inputs.issue_hour - history.start_hour
    is_missing = np.isnan(nwp[:, NWP_LOOKBACK_HOURS])
    incomplete_issues = np.flatnonzero(is_missing.any(axis=(1, 2)))
    runs = synthetic_nwp.simulate_nwp_runs(
        synthetic_nwp.mask_variables_without_nwp(history.weather, region, history.nwp),
        region.weather_variables,
        issue_rows[incomplete_issues],
        np.arange(-NWP_LOOKBACK_HOURS, NWP_HORIZON_HOURS),
    )
    _, encoded_runs = weather.encode_channels(runs, region.weather_variables)
    nwp[incomplete_issues] = np.where(is_missing[incomplete_issues, None], encoded_runs, nwp[incomplete_issues])
    return (is_missing & np.isfinite(nwp[:, NWP_LOOKBACK_HOURS])).any(axis=(1, 2))


def _fit_nwp_correction(inputs: FeatureInputs) -> np.ndarray:
    """Regress measured weather on NWP, and return the offset and the slope as `[2, site, channel]`.

    The features join both in one series, but an NWP grid cell and a weather station differ systematically.
    """
    last_nwp = inputs.nwp[:, NWP_LOOKBACK_HOURS - 12 : NWP_LOOKBACK_HOURS]
    pairs = np.stack([last_nwp, inputs.measured_weather[:, -12:]]).astype(float)
    pairs = np.where(np.isfinite(pairs).all(axis=0), pairs, np.nan).reshape(2, 12 * pairs.shape[1], *pairs.shape[3:])
    means = compute_finite_mean(pairs, 1)
    forecast, measured = pairs - means[:, None]
    slope = divide_or_nan(compute_finite_mean(forecast * measured, 0), compute_finite_mean(forecast**2, 0))
    slope = np.clip(np.nan_to_num(slope, nan=1), 0.5, 1.5)
    has_enough_pairs = np.isfinite(forecast).sum(axis=0) >= MIN_NWP_CORRECTION_PAIRS
    offset = np.where(has_enough_pairs, means[1] - slope * means[0], np.nan)
    return np.stack([offset, np.where(has_enough_pairs, slope, 1)]).astype(np.float32)
