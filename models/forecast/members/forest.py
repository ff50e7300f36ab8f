"""The lagged-forest member: a random forest for the regional mean, on the weather at the lags that a search selects."""

from contextlib import suppress

import numpy as np

from ...core.horizon import HORIZON_HOURS
from ...core.numerics import compute_finite_mean
from ...core.quality_control import NWP_LOOKBACK_HOURS
from ...errors import InputError
from ...prediction import Prediction
from .. import trees
from ..examples import TrainingSet
from ..features import FeatureSet
from ..model import MemberParameters
from ..prediction import ExplainedPrediction, PredictionRequest

MAX_TRAINING_ROWS = 12_000
TRAINING_ROWS_PER_DAY = 30
VALIDATION_ROW_COUNT = 2000
MAX_TREE_DEPTH = 9
XGBOOST_PARAMETERS = {
    "eta": 1,
    "num_parallel_tree": 32,
    "max_depth": MAX_TREE_DEPTH,
    "min_child_weight": 12,
    "max_bin": 48,
    "subsample": 0.5,
    "colsample_bynode": 0.4,
}
MIN_LAG_SEARCH_DAYS = 30
"""With less history, every lag is 0."""
_LEADS = np.arange(HORIZON_HOURS)


def fit(examples: TrainingSet) -> MemberParameters:
    """Fit each pollutant's lags and trees, and estimate their error by lead on a held-out fold."""
    features = examples.features
    parameters = {}
    for index, pollutant in enumerate(features.region.pollutants):
        target = examples.compute_regional_targets(index)
        is_validation = np.isfinite(target) & (examples.fold_indices == 0)
        is_training = np.isfinite(target) & ~is_validation
        if not is_training.any() or not is_validation.any():
            continue
        lags = _search_lags(examples, target)
        row_count = int(min(TRAINING_ROWS_PER_DAY * examples.day_count, MAX_TRAINING_ROWS)) + 1
        issues, leads, nwp_dropout_mask = examples.sample_rows(is_training, row_count, index)
        rows = _build_rows(features, lags, issues, leads, nwp_dropout_mask)
        forest = trees.fit_trees(rows, target[issues, leads], XGBOOST_PARAMETERS)
        parameters[pollutant] = forest
        parameters[f"{pollutant}_lags"] = lags
        parameters[f"{pollutant}_spread"] = _estimate_spread(examples, index, forest, lags, is_validation)
    return parameters


def predict(fit: MemberParameters, request: PredictionRequest) -> Prediction:
    """Predict a lognormal distribution for each hour, with the lags that it used."""
    features = request.features
    region = request.issue.region
    issues = np.zeros_like(_LEADS)
    nwp_dropout_mask = np.zeros(HORIZON_HOURS, bool)
    channel_labels = [channel.replace(":", "_").rstrip("_") for channel in features.weather_channels]

    regional_mean, spread = np.full((2, HORIZON_HOURS, 1, len(region.pollutants)), np.nan)
    lag_hours = {}
    for index, pollutant in enumerate(region.pollutants):
        if pollutant not in fit:
            continue
        forest = fit[pollutant]
        lags = fit[f"{pollutant}_lags"]
        rows = _build_rows(features, lags, issues, _LEADS, nwp_dropout_mask)
        regional_mean[:, 0, index] = trees.predict_trees(forest, rows, MAX_TREE_DEPTH)
        spread[:, 0, index] = fit[f"{pollutant}_spread"]
        lag_hours[pollutant] = dict(zip(channel_labels, lags.tolist(), strict=True))
    station_offsets = _compute_station_offsets(features, issues, _LEADS).mT
    prediction = Prediction.from_lognormal(features.inputs.base_level[0].T + regional_mean + station_offsets, spread)
    return ExplainedPrediction(prediction.mean, prediction.deciles, lag_hours=lag_hours)


def _search_lags(examples: TrainingSet, target: np.ndarray) -> np.ndarray:
    """Return the lag `[channel]` in hours, or 0 for a channel that the linear search excludes.

    The first 24 leads of the bulletins are concatenated into one series.
    """
    from ...lags.search import QUICK, search

    features = examples.features
    if examples.day_count >= MIN_LAG_SEARCH_DAYS:
        is_bulletin = [features.region.is_bulletin_hour(hour) for hour in features.inputs.issue_hour.tolist()]
        weather = np.concatenate(features.regional_weather[is_bulletin, NWP_LOOKBACK_HOURS : NWP_LOOKBACK_HOURS + 24])
        with suppress(InputError):
            front = search(weather.astype(float), target[is_bulletin, :24].ravel().astype(float), QUICK)
            return np.maximum(front.lags[front.choice], 0)
    return np.zeros(len(features.weather_channels), int)


def _estimate_spread(
    examples: TrainingSet, pollutant_index: int, forest: np.ndarray, lags: np.ndarray, is_validation: np.ndarray
) -> np.ndarray:
    """Return the RMSE `[lead]` on the validation rows in `to_log` units, smoothed over neighbouring leads."""
    features = examples.features
    issues, leads, nwp_dropout_mask = examples.sample_rows(is_validation, VALIDATION_ROW_COUNT, pollutant_index)
    rows = _build_rows(features, lags, issues, leads, nwp_dropout_mask)
    regional_mean = trees.predict_trees(forest, rows, MAX_TREE_DEPTH)
    station_offsets = _compute_station_offsets(features, issues, leads)[:, pollutant_index]
    errors = examples.targets[issues, leads, pollutant_index] - regional_mean[:, None] - station_offsets
    kernel = np.exp(-np.abs(np.log((_LEADS[:, None] + 2) / (leads + 2))) * 3)
    return np.sqrt(kernel @ compute_finite_mean(errors**2, 1) / kernel.sum(axis=1))


def _build_rows(
    features: FeatureSet, lags: np.ndarray, issues: np.ndarray, leads: np.ndarray, nwp_dropout_mask: np.ndarray
) -> np.ndarray:
    """Return `[row, column]`: the lagged weather channels, followed by the features with `is_forest_input`."""
    hours = NWP_LOOKBACK_HOURS + leads[:, None] - lags
    lagged_weather = features.regional_weather[issues[:, None], hours, np.arange(len(lags))]
    lagged_weather[nwp_dropout_mask[:, None] & (hours >= NWP_LOOKBACK_HOURS)] = np.nan
    is_input = [feature.is_forest_input for feature in features.definitions]
    return np.hstack([lagged_weather, features.select_regional_features(issues, leads, nwp_dropout_mask)[:, is_input]])


def _compute_station_offsets(features: FeatureSet, issues: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return `[row, pollutant, station]`: each station's season, daily cycle and decaying last deviation."""
    recent = features.inputs.station_recent[issues]
    hourly = features.inputs.station_hourly[issues, leads]
    return recent[:, :, -1] + hourly[:, :, 0] + recent[:, :, 0] * np.exp(-(leads[:, None, None] + 1) / 5)
