"""The sequence model's input. One sample is one pollutant at one station at one issue time, in `to_log` units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.horizon import HORIZON_HOURS
from ...core.numerics import compute_decay_weights, compute_finite_mean, compute_weighted_means
from ...core.region import Region
from ..features import RECENT_TIMESCALE_HOURS, SEQUENCE_PAST_HOURS, FeatureInputs
from .covariates import HOUR_OFFSETS, Covariates, build_covariates
from .weather_response import BLOCK_ISSUE_COUNT, WeatherResponse, fit_responses

POLLUTANT_FAMILIES = (("pm10", "pm25"), ("no2", "nox", "no", "co"), ("o3",))
"""Pollutants that behave alike. Any other pollutant is forecast as the pretraining's unlabelled series were."""
FAMILY_COLUMNS = slice(len(POLLUTANT_FAMILIES) + 1)
"""The static features that label the pollutant."""
LEVEL_COLUMN = FAMILY_COLUMNS.stop
TYPICAL_LEVEL = 3.3
GATED_FEATURE_COUNT = 10
"""The first hourly features enter the forecast linearly, with coefficients that the model computes."""
MAX_RESPONSE = 3

_PAST = slice(SEQUENCE_PAST_HOURS)
_FUTURE = slice(SEQUENCE_PAST_HOURS, None)
_LEADS = np.arange(HORIZON_HOURS, dtype=np.float32)
_RECENT_WEIGHTS = compute_decay_weights(SEQUENCE_PAST_HOURS, (0.4, 4, 20))
_SLOW_TIMESCALES = slice(RECENT_TIMESCALE_HOURS.index(30), None)
_SLOW_HOURS = np.array(RECENT_TIMESCALE_HOURS[_SLOW_TIMESCALES], np.float32)
_SLOW_WEIGHTS = np.exp(np.arange(-SEQUENCE_PAST_HOURS, 0, dtype=np.float32)[:, None] / _SLOW_HOURS) / _SLOW_HOURS
"""`[past hour, timescale]` each hour's share of the slow means."""
_SERIES_FEATURE_COUNT = 14


class SampleIndices(NamedTuple):
    """The issue, pollutant and station of each sample, all `[sample]`."""

    issue: np.ndarray
    pollutant: np.ndarray
    station: np.ndarray


class Samples(NamedTuple):
    """The model's input, in which a missing value is 0.

    Attributes:
        hourly: `[sample, SEQUENCE_PAST_HOURS + HORIZON_HOURS, feature]`.
        static: `[sample, feature]`.
        baseline: `[sample, lead]` the rolling baseline, from which the model forecasts the anomaly.
    """

    hourly: np.ndarray
    static: np.ndarray
    baseline: np.ndarray


@dataclass(frozen=True)
class SampleSource:
    """The stacked inputs of a region's issues, from which samples are built.

    Attributes:
        fit_indices: `[issue]` the fit in `response` that was available at each issue.
    """

    region: Region
    inputs: FeatureInputs
    covariates: Covariates
    response: WeatherResponse
    fit_indices: np.ndarray

    @classmethod
    def for_training(cls, region: Region, inputs: FeatureInputs) -> SampleSource:
        """Give each of the consecutive issues the weather response of the weeks before it."""
        covariates = build_covariates(region, inputs)
        response = fit_responses(covariates.regressors[:, _PAST], inputs.anomaly)
        return cls(region, inputs, covariates, response, np.arange(len(inputs.issue_hour)) // BLOCK_ISSUE_COUNT)

    @classmethod
    def for_forecast(cls, region: Region, inputs: FeatureInputs, response: WeatherResponse | None) -> SampleSource:
        """Give every issue the last fit in `response`, or none."""
        covariates = build_covariates(region, inputs)
        response = response or fit_responses(covariates.regressors[:0], inputs.anomaly[:0])
        return cls(region, inputs, covariates, response, np.full(len(inputs.issue_hour), -1))

    def build_samples(self, indices: SampleIndices, level_shift: np.ndarray | None = None) -> Samples:
        """Build the samples at `indices`.

        Args:
            level_shift: `[sample, past hour]` added to the pollutant's readings, to simulate an unexplained episode.
                Every feature of those readings must show it, or the model learns to tell it from a real episode.
        """
        inputs = self.inputs
        issue, pollutant, _ = indices
        if level_shift is None:
            level_shift = np.zeros((len(issue), SEQUENCE_PAST_HOURS), np.float32)
        anomaly = inputs.anomaly[indices] + level_shift
        regional_anomaly = inputs.regional_anomaly[issue, :, pollutant] + level_shift
        expected = inputs.expected[indices]
        level = expected.mean(axis=1, keepdims=True)
        coefficients = self.response.coefficients[self.fit_indices[issue], pollutant, indices.station]
        response = (self.covariates.regressors[issue] @ coefficients[..., None])[..., 0].clip(
            -MAX_RESPONSE, MAX_RESPONSE
        )

        # Where a station has a gap, the region stands in for it.
        is_present = np.isfinite(anomaly)
        filled_anomaly = np.where(is_present, anomaly, regional_anomaly)
        has_reading = np.isfinite(filled_anomaly[:, ::-1])
        age_hours = np.where(has_reading.any(axis=1), has_reading.argmax(axis=1), SEQUENCE_PAST_HOURS)
        hours_since_reading = age_hours[:, None].astype(np.float32) + _LEADS
        latest, recent, _ = compute_weighted_means(_RECENT_WEIGHTS, filled_anomaly.T)[..., None]
        _, _, unexplained = compute_weighted_means(_RECENT_WEIGHTS, (filled_anomaly - response[:, _PAST]).T)[..., None]

        features = np.zeros((_SERIES_FEATURE_COUNT, len(issue), len(HOUR_OFFSETS)), np.float32)
        features[0] = 2 * response
        features[1] = 2 * (expected - level)
        features[2:8, :, _FUTURE] = [
            latest * np.exp(-hours_since_reading / 3),
            (latest + expected[:, SEQUENCE_PAST_HOURS - 1, None] - expected[:, _FUTURE]) * (hours_since_reading < 3),
            recent * np.exp(-hours_since_reading / 14),
            recent * self.covariates.remaining_fraction[issue],
            unexplained * np.exp(-hours_since_reading / 96),
            2 * self._get_same_hour_anomaly(indices),
        ]
        features[8, :, _PAST] = 1.5 * filled_anomaly
        features[9, :, _PAST] = is_present
        features[10, :, _PAST] = 1.5 * regional_anomaly
        for index, family in enumerate(POLLUTANT_FAMILIES):
            if variable_indices := self._find_family_variables(family):
                features[11 + index, :, _PAST] = inputs.regional_anomaly[issue, :, variable_indices[0]]
                features[11 + index, :, _PAST] += level_shift * np.isin(pollutant, variable_indices)[:, None]
        features[np.isnan(features)] = 0

        # The wind's two features follow the eight that describe the forecast hours, so that all ten are gated.
        shared = self.covariates.hourly[issue]
        series = np.moveaxis(features, 0, -1)
        hourly = np.concatenate([series[..., :8], shared[..., :2], series[..., 8:], shared[..., 2:]], axis=-1)
        static = self._build_static_features(indices, level[:, 0], age_hours, level_shift)
        return Samples(hourly, static, expected[:, _FUTURE])

    def _find_family_variables(self, family: tuple[str, ...]) -> list[int]:
        variables = self.region.measured_variables
        return [variables.index(name) for name in family if name in variables]

    def _get_same_hour_anomaly(self, indices: SampleIndices) -> np.ndarray:
        """Return `[sample, lead]` last week's anomaly at each time of day, relative to that of all hours."""
        issue, pollutant, station = indices
        regional = self.inputs.regional_hourly[issue, :, 2, pollutant]
        anomaly = regional + self.inputs.station_hourly[issue, :, pollutant, 2, station]
        return anomaly - compute_finite_mean(anomaly, 1)[:, None]

    def _build_static_features(
        self, indices: SampleIndices, level: np.ndarray, age_hours: np.ndarray, level_shift: np.ndarray
    ) -> np.ndarray:
        inputs = self.inputs
        issue, pollutant, station = indices
        labels = np.array(
            [[*(name in family for family in POLLUTANT_FAMILIES), name == "pm25"] for name in self.region.pollutants]
        )
        regional_means = inputs.regional_recent[issue, _SLOW_TIMESCALES, pollutant]
        regional_means[:, :-1] += level_shift @ _SLOW_WEIGHTS
        station_deviations = inputs.station_recent[issue, pollutant, _SLOW_TIMESCALES, station]
        base_levels = inputs.base_level[issue, pollutant]
        response_hours = self.response.hour_count[self.fit_indices[issue], pollutant]
        columns = [
            labels[pollutant],
            level - TYPICAL_LEVEL,
            2 * regional_means,
            3 * station_deviations,
            2 * (inputs.base_level[indices] - base_levels.mean(axis=1)),
            5 * inputs.anomaly_spread[indices] - 2,
            np.log1p(inputs.reading_count[indices] / 24) / 2 - 1.5,
            np.log1p(response_hours / 48) / 3 - 1,
            np.log1p(age_hours) / 2,
            self.covariates.static[issue],
        ]
        return np.nan_to_num(np.column_stack(columns).astype(np.float32))
