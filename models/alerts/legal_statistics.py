"""Each pollutant's legal statistic for each forecast day: the daily mean, or the highest hourly or 8-hour mean."""

from collections.abc import Iterable

import numpy as np
from msgspec import field

from ..core.stored import StoredRecord
from .assessment import FORECAST_DAYS, AssessmentInputs
from .indices import INDEX_BANDS, INDEX_SCALES, compute_air_index
from .rules import AveragingPeriod, Threshold
from .station_indices import compute_index_concentrations

DEFAULT_PERIODS: dict[str, AveragingPeriod] = {"no2": "hour", "o3": "8h"}
"""For a pollutant without a threshold. Any other pollutant has the daily mean."""
STATISTIC_LABELS = {"day": "daily mean", "hour": "highest hour", "8h": "highest 8-hour mean"}


class LegalStatistics(StoredRecord, frozen=True):
    """The statistics of one issue, in µg/m³. Days are `FORECAST_DAYS`, and today includes its measured hours.

    Attributes:
        periods: For each pollutant, the averaging period of its statistic.
        mean, q10, q90: `[day, station, pollutant]` the statistic's mean and 80% range over the trajectories.
        peak_hours: `[day, station, pollutant]` the hour of the legal day that is, or ends, the highest expected mean.
        index_concentrations: `[scale, day, station, pollutant]` the concentration that each index classifies.
    """

    periods: tuple[AveragingPeriod, ...] = field(name="periods")
    mean: np.ndarray = field(name="mean")
    q10: np.ndarray = field(name="q10")
    q90: np.ndarray = field(name="q90")
    peak_hours: np.ndarray = field(name="peak_hours")
    index_concentrations: np.ndarray = field(name="index_concentrations")

    def compute_indices(self, pollutants: tuple[str, ...]) -> dict[str, np.ndarray]:
        """Return, by scale, each pollutant's own index as `[day, station, pollutant]`; NaN where it has none."""
        indices = {scale: np.full(self.mean.shape, np.nan) for scale in INDEX_SCALES}
        for scale, concentrations in zip(INDEX_SCALES, self.index_concentrations, strict=True):
            for index, pollutant in enumerate(pollutants):
                if pollutant in INDEX_BANDS[scale]:
                    indices[scale][..., index] = compute_air_index(scale, pollutant, concentrations[..., index])
        return indices


def select_legal_period(pollutant: str, thresholds: Iterable[Threshold]) -> AveragingPeriod:
    """Return the averaging period of the most severe of `thresholds` for `pollutant`."""
    own_thresholds = [threshold for threshold in thresholds if threshold.pollutant == pollutant]
    if not own_thresholds:
        return DEFAULT_PERIODS.get(pollutant, "day")
    return max(own_thresholds, key=lambda threshold: threshold.severity_rank).period


def compute_legal_statistics(inputs: AssessmentInputs, thresholds: tuple[Threshold, ...]) -> LegalStatistics:
    """Compute the statistics from the same trajectories as the exceedance probabilities of `thresholds`."""
    region = inputs.issue.region
    periods: tuple[AveragingPeriod, ...] = tuple(select_legal_period(name, thresholds) for name in region.pollutants)
    shape = (len(FORECAST_DAYS), len(region.stations), len(region.pollutants))
    statistics = np.full((3, *shape), np.nan)
    peak_hours = np.zeros(shape, np.int8)
    index_concentrations = np.full((len(INDEX_SCALES), *shape), np.nan)
    for index, (pollutant, period) in enumerate(zip(region.pollutants, periods, strict=True)):
        series = inputs.get_series(pollutant, region.day_offset)
        means = series.get_period_means(period).joined[1:]  # [day, slot, trajectory, station]
        peaks = np.maximum(np.fmax.reduce(means, axis=1), 0)
        mean_and_range = [peaks.mean(axis=1), *np.quantile(peaks, [0.1, 0.9], axis=1)]
        statistics[..., index] = np.where(series.has_measurements, mean_and_range, np.nan)
        peak_hours[..., index] = np.nan_to_num(means.mean(axis=2), nan=-np.inf).argmax(axis=1)
        if pollutant in INDEX_BANDS["eaqi"]:
            index_concentrations[..., index] = compute_index_concentrations(pollutant, series)
    mean, q10, q90 = statistics.round(2).astype(np.float32)
    return LegalStatistics(periods, mean, q10, q90, peak_hours, index_concentrations.astype(np.float32))
