"""Each station's overall air-quality indices at one issue: the highest index among its pollutants."""

import numpy as np

from ..core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS
from .assessment import FORECAST_DAYS, TODAY_INDEX, AssessmentInputs, PollutantSeries
from .indices import INDEX_BANDS, INDEX_SCALES, compute_air_index, compute_current_indices, compute_daily_indices

NO_INDEX = -1


def compute_station_indices(inputs: AssessmentInputs) -> np.ndarray:
    """Return `[scale, now and FORECAST_DAYS, station]` the highest index of the pollutants that a station measures.

    The result is `NO_INDEX` if the index of any of those pollutants is unknown, or if there are none.
    """
    region = inputs.issue.region
    highest = np.full((len(INDEX_SCALES), 1 + len(FORECAST_DAYS), len(region.stations)), NO_INDEX, float)
    for variable_index, pollutant in enumerate(region.measured_variables):
        if pollutant not in INDEX_BANDS["eaqi"]:
            continue
        age_hours = inputs.age_hours[:, variable_index]
        readings = inputs.usable_readings[..., variable_index]
        current = compute_current_indices(pollutant, readings, np.minimum(age_hours, MAX_FEED_LAG_HOURS))
        pollutant_indices = np.full_like(highest, NO_INDEX)
        pollutant_indices[:, 0] = np.where(inputs.is_reporting[:, variable_index], current, np.nan)
        if pollutant in region.pollutants:
            concentrations = compute_index_concentrations(pollutant, inputs.get_series(pollutant, region.day_offset))
            for scale_index, scale in enumerate(INDEX_SCALES):
                pollutant_indices[scale_index, 1:] = compute_air_index(scale, pollutant, concentrations[scale_index])
        # np.maximum propagates NaN, which marks an unknown index.
        highest = np.maximum(highest, np.where(age_hours < LOOKBACK_HOURS, pollutant_indices, NO_INDEX))
    return np.where(np.isnan(highest), NO_INDEX, highest).astype(np.int16)


def compute_index_concentrations(pollutant: str, series: PollutantSeries) -> np.ndarray:
    """Return `[scale, FORECAST_DAYS, station]` the expected peak over each scale's period; NaN without enough data.

    The peak of the mean trajectory would be lower, because the trajectories peak in different hours.
    """
    has_capture = ~np.isnan(compute_daily_indices(pollutant, series.joined_mean)[:, 1:])
    peaks = [series.get_period_means(INDEX_BANDS[scale][pollutant][0]).peak[TODAY_INDEX:] for scale in INDEX_SCALES]
    return np.where(has_capture, peaks, np.nan)
