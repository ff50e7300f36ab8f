"""Verification of next-day forecasts of the daily statistic that legal limits and FAIRMODE use."""

import numpy as np

from ..alerts.probability import estimate_exceedance_probability
from ..alerts.rules import AveragingPeriod, compute_period_means, reshape_by_day
from ..core.numerics import divide_or_nan
from . import events, fairmode

AVERAGING_PERIODS: dict[str, AveragingPeriod] = {"no2": "hour", "o3": "8h"}
"""The daily statistic is the highest mean over this period; for other pollutants, it is the daily mean."""
DAILY_STATISTIC_LABELS = {"hour": "daily maximum", "8h": "daily maximum 8-hour mean", "day": "daily mean"}
FAIRMODE_THRESHOLDS = {"pm10": 50.0, "pm25": 25.0, "no2": 200.0, "o3": 120.0}
"""FAIRMODE's default thresholds, in µg/m³."""
MIN_VALID_HOURS = 18


def compute_daily_statistic(pollutant: str, hourly: np.ndarray) -> np.ndarray:
    """Return `[day, ...]` from whole legal days of `hourly[hour, ...]`; NaN with fewer than `MIN_VALID_HOURS`."""
    period_means = compute_period_means(AVERAGING_PERIODS.get(pollutant, "day"), hourly)
    has_capture = reshape_by_day(~np.isnan(hourly)).sum(axis=1) >= MIN_VALID_HOURS
    return np.where(has_capture, np.fmax.reduce(period_means, axis=1), np.nan)


def get_daily_statistic_label(pollutant: str) -> str:
    return DAILY_STATISTIC_LABELS[AVERAGING_PERIODS.get(pollutant, "day")]


class DailyForecasts:
    """The observed and forecast daily statistic of one region and pollutant, in µg/m³. NaN marks a missing value.

    Attributes:
        thresholds: The limit, if there is one, and a level that is exceeded often enough to be scored in any network.
        observed, persistence: `[day, station]`.
        forecast: `[day, station]` the mean of the trajectories' statistics. The statistic of the mean trajectory would
            underestimate a maximum.
        hourly_observed, hourly_persistence, hourly_forecast: `[hour, station]` for the same days.
        probabilities: `[threshold, day, station]` exceedance probabilities.
        interval_coverage: `[day, station]` 1 where the trajectories' 80% interval contains the observation, else 0.
    """

    def __init__(
        self, pollutant: str, station_ids: tuple[str, ...], observed: np.ndarray, thresholds: list[float]
    ) -> None:
        """Start without forecasts. `observed[hour, station]` starts two days before the first forecast day."""
        self.pollutant = pollutant
        self.station_ids = station_ids
        self.thresholds = thresholds
        daily_values = compute_daily_statistic(pollutant, observed)
        self.observed = daily_values[2:]
        self.hourly_observed = observed[48:]
        # At the time of a bulletin, the last complete day is two days before the forecast day.
        self.persistence = daily_values[:-2]
        self.hourly_persistence = observed[:-48]
        self.hourly_forecast = np.full_like(self.hourly_observed, np.nan)
        self.forecast = np.full(self.observed.shape, np.nan)
        self.interval_coverage = np.full(self.observed.shape, np.nan)
        self.probabilities = np.full((len(thresholds), *self.observed.shape), np.nan, np.float32)

    def add_day(self, day_index: int, mean: np.ndarray, values: np.ndarray) -> None:
        """Record a day's hourly `mean[24, station]`, and its daily statistic as `values[trajectory, station]`."""
        self.hourly_forecast[24 * day_index : 24 * day_index + 24] = mean
        self.forecast[day_index] = values.mean(axis=0)
        low, high = np.quantile(values, [0.1, 0.9], axis=0)
        observed = self.observed[day_index]
        self.interval_coverage[day_index] = (low <= observed) & (observed <= high)
        for index, threshold in enumerate(self.thresholds):
            self.probabilities[index, day_index] = estimate_exceedance_probability(values, threshold)

    def compute_fairmode_indicators(self) -> dict[str, dict[str, np.ndarray]]:
        """Return FAIRMODE's `[station]` indicators for each quantity that it defines for the pollutant.

        The added `false_alarms` and `misses` determine a station's side of the target plot.
        """
        uncertainty = fairmode.MEASUREMENT_UNCERTAINTIES.get(self.pollutant)
        if uncertainty is None:
            return {}
        quantities = {}
        if AVERAGING_PERIODS.get(self.pollutant) == "hour":
            quantities["hourly"] = self.hourly_forecast, self.hourly_observed, self.hourly_persistence
        quantities[get_daily_statistic_label(self.pollutant)] = self.forecast, self.observed, self.persistence

        threshold = FAIRMODE_THRESHOLDS[self.pollutant]
        indicators = {}
        for name, (forecast, observed, persistence) in quantities.items():
            indicators[name] = fairmode.compute_indicators(forecast, observed, persistence, uncertainty)
            indicators[name]["false_alarms"] = ((forecast > threshold) & (observed <= threshold)).sum(axis=0)
            indicators[name]["misses"] = ((forecast <= threshold) & (observed > threshold)).sum(axis=0)
        return indicators


class ExceedanceCases:
    """The station-days of all regions that have both a forecast and an observation, for one threshold.

    Attributes:
        probability: `[case]` the blend's exceedance probability.
        is_exceeded: `[case]` whether the observation is above the threshold.
        persistence: `[case]` whether the last complete day at issue time was above it.
        climatology: `[case]` the station's exceedance frequency over the whole period, which is known only afterwards.
        interval_coverage: `[case]`; see `DailyForecasts`.
    """

    def __init__(self, daily_forecasts: list[DailyForecasts], threshold: float) -> None:
        columns_by_region = []
        for forecasts in daily_forecasts:
            probability = forecasts.probabilities[forecasts.thresholds.index(threshold)]
            is_exceeded = forecasts.observed > threshold
            is_valid = np.isfinite(probability + forecasts.observed)
            frequency = divide_or_nan((is_exceeded & is_valid).sum(axis=0), is_valid.sum(axis=0))
            climatology = np.broadcast_to(frequency, is_exceeded.shape)
            persistence = forecasts.persistence > threshold
            columns = probability, is_exceeded, persistence, climatology, forecasts.interval_coverage
            columns_by_region.append([column[is_valid] for column in columns])
        self.probability, self.is_exceeded, self.persistence, self.climatology, self.interval_coverage = map(
            np.hstack, zip(*columns_by_region, strict=True)
        )

    def compute_scores(self, trigger_probability: float) -> dict[str, dict[str, float]]:
        """Return the Brier score and the contingency scores of the blend, persistence and climatology."""
        probabilities = {"blend": self.probability, "persistence": self.persistence, "climatology": self.climatology}
        return {
            name: {
                "brier": events.compute_brier_score(probability, self.is_exceeded),
                **events.compute_contingency_scores(probability >= trigger_probability, self.is_exceeded),
            }
            for name, probability in probabilities.items()
        }
