"""A scikit-learn regressor as a member. Any object with that interface works; scikit-learn is never imported.

The stored parameters are the training rows, not the fitted estimator. Each process refits a copy of the regressor from
them, with fixed seeds, before its first prediction.
"""

import zlib
from copy import deepcopy
from typing import Any

import numpy as np

from ...core.horizon import DECILE_LEVELS, HORIZON_HOURS, LEAD_BANDS
from ...prediction import Prediction
from ..examples import TrainingSet
from ..features import FeatureSet
from ..model import MemberParameters
from ..prediction import PredictionRequest
from .protocol import MemberError

MAX_TRAINING_ROWS = 12_000
TRAINING_ROWS_PER_DAY = 100
HELD_OUT_FOLDS = (1, 4)
MIN_ROW_COUNT = 30
"""The fewest rows from which a regressor is fitted, or residual deciles are estimated."""
INPUT_NOISE_FACTOR = 0.4
"""The fraction of `TrainingSet.noise_scales` that is added to the rows, so that a regressor cannot memorise days."""
MAX_STANDARD_SCORE = 5
MIN_FEATURE_SPREAD = 1e-4
"""A feature with a smaller standard deviation is constant, and is set to 0."""


def is_regressor(candidate: object) -> bool:
    """Return whether `candidate` has the interface of a scikit-learn estimator."""
    return all(hasattr(candidate, method) for method in ("fit", "predict", "get_params"))


class RegressorAdapter:
    """Fits one copy of `regressor` for each pollutant, on rows that pool the region's stations and all leads.

    A row holds the standardised regional features, then the station's deviations from its region. The target is the
    `to_log` concentration minus the station's slow level.
    """

    def __init__(self, regressor: Any) -> None:
        self._regressor = regressor
        self._fitted_by_region: dict[str, tuple[int, dict[int, Any]]] = {}
        """By region name: the checksum of the training rows, and the fitted regressors by pollutant index."""

    def fit(self, training_set: TrainingSet) -> MemberParameters:
        """Sample the training rows, and estimate the deciles of the residuals on held-out folds."""
        row_count = int(min(TRAINING_ROWS_PER_DAY * training_set.day_count, MAX_TRAINING_ROWS))
        has_target = np.isfinite(training_set.targets).any(axis=2)
        issues, leads, nwp_dropout_mask = training_set.sample_rows(has_target.any(axis=-1), row_count, 0)
        generator = np.random.default_rng(0)
        # The largest random key selects one of the stations that have a target.
        stations = (generator.random(has_target[issues, leads].shape) + has_target[issues, leads]).argmax(axis=1)

        features = training_set.features
        mean, spread = training_set.feature_moments
        scaling = np.stack([mean, 1 / np.where(spread > MIN_FEATURE_SPREAD, spread, np.inf)])
        regional_rows = _standardise(features.select_regional_features(issues, leads, nwp_dropout_mask), scaling)
        noise = generator.standard_normal(regional_rows.shape, np.float32)
        noise *= INPUT_NOISE_FACTOR * training_set.noise_scales * (spread > MIN_FEATURE_SPREAD)
        station_rows = features.select_station_features(issues, leads)[np.arange(row_count), :, :, stations]
        targets = training_set.targets[issues, leads, :, stations]
        parameters = {
            "scaling": scaling,
            "regional_rows": (regional_rows + noise).astype(np.float16),
            "station_rows": station_rows.astype(np.float16),
            "targets": targets,
        }
        parameters["checksum"] = np.array(zlib.crc32(b"".join(array.tobytes() for array in parameters.values())))

        is_held_out = np.isin(training_set.fold_indices[issues, leads], HELD_OUT_FOLDS)
        residual_deciles = np.full((len(DECILE_LEVELS), HORIZON_HOURS, targets.shape[1]), np.nan, np.float32)
        for pollutant_index, pollutant_targets in enumerate(targets.T):
            is_training_row = np.isfinite(pollutant_targets) & ~is_held_out
            is_test_row = np.isfinite(pollutant_targets) & is_held_out
            if min(is_training_row.sum(), is_test_row.sum()) < MIN_ROW_COUNT:
                continue
            regressor = self._fit_copy(parameters, pollutant_index, is_training_row)
            test_rows = np.hstack([regional_rows[is_test_row], station_rows[is_test_row, pollutant_index]])
            residuals = pollutant_targets[is_test_row] - _predict_rows(regressor, test_rows)
            residual_deciles[..., pollutant_index] = _estimate_residual_deciles(residuals, leads[is_test_row])
        if np.isnan(residual_deciles).all():
            raise MemberError(f"no pollutant has {MIN_ROW_COUNT} training rows and as many held-out rows")
        return parameters | {"residual_deciles": residual_deciles}

    def predict(self, parameters: MemberParameters, request: PredictionRequest) -> Prediction:
        """Return the regressors' forecasts, with the held-out residuals as deciles around them."""
        base_level = request.features.inputs.base_level[0].T
        departures = np.full((HORIZON_HOURS, *base_level.shape), np.nan, np.float32)
        for pollutant_index, regressor in self._get_fitted_regressors(request.issue.region.name, parameters).items():
            rows = _build_forecast_rows(request.features, parameters["scaling"], pollutant_index)
            departures[..., pollutant_index] = _predict_rows(regressor, rows).reshape(HORIZON_HOURS, -1)
        with np.errstate(over="ignore"):  # The caller rejects infinite concentrations.
            return Prediction.from_log_deciles(base_level + departures + parameters["residual_deciles"][:, :, None])

    def _get_fitted_regressors(self, region_name: str, parameters: MemberParameters) -> dict[int, Any]:
        checksum = int(parameters["checksum"])
        cached_checksum, regressors = self._fitted_by_region.get(region_name, (None, {}))
        if cached_checksum != checksum:
            pollutant_indices = np.flatnonzero(np.isfinite(parameters["residual_deciles"][0, 0])).tolist()
            regressors = {
                index: self._fit_copy(parameters, index, np.isfinite(parameters["targets"][:, index]))
                for index in pollutant_indices
            }
            self._fitted_by_region[region_name] = checksum, regressors
        return regressors

    def _fit_copy(self, parameters: MemberParameters, pollutant_index: int, row_mask: np.ndarray) -> Any:
        regressor = deepcopy(self._regressor)
        seeds = {
            name: 0 for name, value in regressor.get_params().items() if name.endswith("random_state") and value is None
        }
        if seeds:
            regressor.set_params(**seeds)
        columns = [parameters["regional_rows"][row_mask], parameters["station_rows"][row_mask, pollutant_index]]
        regressor.fit(np.hstack(columns, dtype=float), parameters["targets"][row_mask, pollutant_index].astype(float))
        return regressor


def _standardise(rows: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Return clipped standard scores. A missing value becomes 0, which is the feature's mean."""
    mean, inverse_spread = scaling
    return np.nan_to_num(np.clip((rows - mean) * inverse_spread, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE))


def _build_forecast_rows(features: FeatureSet, scaling: np.ndarray, pollutant_index: int) -> np.ndarray:
    """Return `[lead * station, feature]` for the one issue in `features`."""
    leads = np.arange(HORIZON_HOURS)
    station_rows = features.select_station_features(np.zeros_like(leads), leads)[:, pollutant_index].mT
    station_count = station_rows.shape[1]
    regional_rows = np.repeat(_standardise(features.regional_features[0], scaling), station_count, axis=0)
    return np.hstack([regional_rows, station_rows.reshape(len(regional_rows), -1)])


def _predict_rows(regressor: Any, rows: np.ndarray) -> np.ndarray:
    values = np.asarray(regressor.predict(rows.astype(float)), float).ravel()
    if len(values) != len(rows) or not np.isfinite(values).all():
        raise MemberError(f"`predict` must return one finite number for each of the {len(rows)} rows")
    return values


def _estimate_residual_deciles(residuals: np.ndarray, leads: np.ndarray) -> np.ndarray:
    """Return `[9, lead]` the deciles of `residuals` around their median, for each lead band."""
    deciles = np.empty((len(DECILE_LEVELS), HORIZON_HOURS))
    for band in LEAD_BANDS.values():
        in_band = (leads >= band.start) & (leads < band.stop)
        sample = residuals[in_band] if in_band.sum() >= MIN_ROW_COUNT else residuals
        deciles[:, band] = np.quantile(sample - np.median(sample), DECILE_LEVELS)[:, None]
    return deciles
