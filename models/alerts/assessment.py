"""Each rule's daily outcome and exceedance probability, from the measured hours joined to the forecast hours."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.collapse import EVIDENCE_HOURS
from ..core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS, QualityFlag, mask_flagged_values
from ..core.region import Region
from ..forecast.blend import BlendedIssue
from ..hours import get_day_start_hour, to_date
from .probability import compute_critical_levels, compute_rolling_minimum, estimate_exceedance_probability
from .rules import (
    AveragingPeriod,
    Rule,
    compute_exceedance_bounds,
    compute_period_means,
    find_consecutive_exceedances,
    find_daily_exceedances,
)

FORECAST_DAYS = ("today", "tomorrow", "day after")
LOOKBACK_DAYS = LOOKBACK_HOURS // 24 - 1
"""The whole days before today that always fit in the lookback window."""
TODAY_INDEX = 3
"""Index of today in an assessment, which starts with the past days that feeds may still revise."""


class Outcome(IntEnum):
    """A rule's outcome for a day. `NOT_EXPECTED` and `EXPECTED` apply until the measurements decide it."""

    NOT_EXCEEDED = 0
    NOT_EXPECTED = 1
    UNKNOWN = 2
    EXPECTED = 3
    EXCEEDED = 4

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class RuleAssessment:
    """One rule at one issue. The `location` axis holds the stations, then the zones. Today is day `TODAY_INDEX`.

    Attributes:
        today_start_hour: The first hour of today's legal day.
        day_offset: The UTC offset of the rule's legal day, in hours.
        is_in_force: `[day]` whether the day is within the rule's dates.
        is_applicable: `[location]` whether the pollutant has ever been measured there.
        is_eligible: `[station, zone]` whether the station is in the zone, has measurements and has an accepted type.
        counts_for_zone: `is_eligible` without the stations that are out of service, if enough others remain.
        outcome: `[day, location]` an `Outcome`.
        probability: `[day, location]` the probability that the threshold is exceeded.
        peak: `[day, location]` the highest mean over the rule's period, measured or expected, in µg/m³.
        age_hours: `[station]` hours since the latest usable reading ended.
        recent_peak: `[station]` the highest of the latest `EVIDENCE_HOURS` usable readings, in µg/m³; NaN without any.
        area_zones: The zones that were assessed by the rule's area criterion, and not by their stations.
    """

    rule: Rule
    today_start_hour: int
    day_offset: int
    is_in_force: np.ndarray
    is_applicable: np.ndarray
    is_eligible: np.ndarray
    counts_for_zone: np.ndarray
    outcome: np.ndarray
    probability: np.ndarray
    peak: np.ndarray
    age_hours: np.ndarray
    recent_peak: np.ndarray
    area_zones: tuple[str, ...] = ()


class PeriodMeans(NamedTuple):
    """A pollutant's means over one averaging period, in µg/m³. See `compute_period_means` for the `slot` axis.

    Attributes:
        measured: `[day from LOOKBACK_DAYS ago, slot, station]` from the usable readings.
        joined: `[day from yesterday, slot, trajectory, station]` from the joined trajectories.
        peak: `[assessed day, station]` each day's highest mean, measured for past days and expected for the others.
    """

    measured: np.ndarray
    joined: np.ndarray
    peak: np.ndarray


def get_zone_membership(region: Region) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the zone names, and `[station, zone]` whether a station is in a zone. The default zone is the region."""
    station_zones = [station.zone or region.name for station in region.stations]
    zones = tuple(sorted(set(station_zones)))
    return zones, np.array([[station_zone == zone for zone in zones] for station_zone in station_zones])


def split_usable_and_suspect(values: np.ndarray, flags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the usable readings, and the flagged readings that could be real. Both are NaN elsewhere."""
    is_suspect = (flags == QualityFlag.STUCK) | (flags == QualityFlag.IMPOSSIBLE)
    return mask_flagged_values(values, flags), np.where(is_suspect, values, np.nan)


def _find_reporting_series(flags: np.ndarray, age_hours: np.ndarray) -> np.ndarray:
    """Return `[station, measured variable]` whether feed lag explains the hours since the latest usable reading.

    It does not once a faulty reading has arrived for one of those hours.
    """
    is_after_latest = np.arange(LOOKBACK_HOURS)[:, None, None] >= LOOKBACK_HOURS - age_hours
    is_faulty = (flags == QualityFlag.COLLAPSED) | (flags == QualityFlag.STUCK) | (flags == QualityFlag.IMPOSSIBLE)
    return (age_hours <= MAX_FEED_LAG_HOURS) & ~(is_after_latest & is_faulty).any(axis=0)


class AssessmentInputs:
    """The values that all rules share at one issue.

    Attributes:
        usable_readings, suspect_readings: `[LOOKBACK_HOURS, station, measured variable]`; NaN elsewhere.
        age_hours: `[station, measured variable]` hours since the latest usable reading ended.
        is_reporting: `[station, measured variable]` whether feed lag explains `age_hours`.
        zones, is_in_zone: See `get_zone_membership`.
    """

    def __init__(self, issue: BlendedIssue) -> None:
        inputs = issue.inputs
        self.issue = issue
        self.age_hours = inputs.age_hours
        self.zones, self.is_in_zone = get_zone_membership(issue.region)
        # Not `inputs.readings`, whose single precision could move a mean across its threshold.
        self.usable_readings, self.suspect_readings = split_usable_and_suspect(inputs.raw_readings, inputs.flags)
        self.is_reporting = _find_reporting_series(inputs.flags, self.age_hours)
        self._series_cache: dict[tuple[str, int], PollutantSeries] = {}

    def get_series(self, pollutant: str, day_offset: int) -> PollutantSeries:
        """Return the cached series of `pollutant`, aligned to legal days at UTC + `day_offset` hours."""
        if (pollutant, day_offset) not in self._series_cache:
            self._series_cache[pollutant, day_offset] = PollutantSeries(self, pollutant, day_offset)
        return self._series_cache[pollutant, day_offset]


class PollutantSeries:
    """One pollutant's hourly values in whole legal days, from `LOOKBACK_DAYS` ago to the last of `FORECAST_DAYS`.

    Attributes:
        dates: The assessed days; today is at `TODAY_INDEX`.
        issue_index: The index of the issue hour on the hour axis.
        usable_readings, suspect_readings: `[hour, station]`; NaN from the issue hour on.
        is_pending: `[hour, station]` whether a reading is still expected, because the hour is ahead or the feed lags.
    """

    def __init__(self, inputs: AssessmentInputs, pollutant: str, day_offset: int) -> None:
        issue = inputs.issue
        pollutant_index = issue.region.pollutants.index(pollutant)
        self.day_offset = day_offset
        self.today_start_hour = get_day_start_hour(issue.hour, day_offset)
        self.dates = [
            to_date(self.today_start_hour + 24 * day, day_offset) for day in range(-TODAY_INDEX, len(FORECAST_DAYS))
        ]
        self.issue_index = LOOKBACK_DAYS * 24 + issue.hour - self.today_start_hour
        self.has_measurements = issue.baselines.has_measurements[:, pollutant_index]
        self.usable_readings = self._align_to_days(inputs.usable_readings[..., pollutant_index])
        self.suspect_readings = self._align_to_days(inputs.suspect_readings[..., pollutant_index])
        self.age_hours = inputs.age_hours[:, pollutant_index]
        self.is_reporting = inputs.is_reporting[:, pollutant_index]

        hour_count = len(self.usable_readings)
        is_after_latest = np.arange(hour_count)[:, None] >= self.issue_index - self.age_hours
        self.is_pending = is_after_latest & self.is_reporting
        lead_count = hour_count - self.issue_index
        self._trajectories = issue.ensemble.trajectories[:, :lead_count, :, pollutant_index].swapaxes(0, 1)
        self._period_means_cache: dict[AveragingPeriod, PeriodMeans] = {}

    def _align_to_days(self, readings: np.ndarray) -> np.ndarray:
        """Return `readings[hour before the issue, station]` on this series' hour axis."""
        aligned = np.full(((LOOKBACK_DAYS + len(FORECAST_DAYS)) * 24, readings.shape[1]), np.nan)
        aligned[: self.issue_index] = readings[-self.issue_index :]
        return aligned

    @cached_property
    def joined_trajectories(self) -> np.ndarray:
        """`[hour from yesterday on, trajectory, station]` the readings, then the forecast trajectories.

        Hours within the feed lag are interpolated linearly between the latest reading and the first forecast hour.
        """
        past_count = self.issue_index - (LOOKBACK_DAYS - 1) * 24
        joined = np.empty((past_count + len(self._trajectories), *self._trajectories.shape[1:]), np.float32)
        joined[:past_count] = self.usable_readings[self.issue_index - past_count : self.issue_index, None]
        joined[past_count:] = self._trajectories
        for station in np.flatnonzero((self.age_hours > 0) & (self.age_hours <= MAX_FEED_LAG_HOURS)):
            lag = self.age_hours[station]
            latest_reading = joined[past_count - lag - 1, :, station]
            change = joined[past_count, :, station] - latest_reading
            steps = np.arange(1, lag + 1)[:, None]
            joined[past_count - lag : past_count, :, station] = latest_reading + change * steps / (lag + 1)
        return joined

    @cached_property
    def recent_peak(self) -> np.ndarray:
        """`[station]` the highest of the latest `EVIDENCE_HOURS` usable readings; NaN without any."""
        latest_first = self.usable_readings[: self.issue_index][::-1]
        is_recent = np.cumsum(~np.isnan(latest_first), axis=0) <= EVIDENCE_HOURS
        return np.fmax.reduce(np.where(is_recent, latest_first, np.nan), axis=0)

    @property
    def joined_mean(self) -> np.ndarray:
        """`[hour from yesterday on, station]` the readings, then the mean forecast."""
        return np.einsum("hts->hs", self.joined_trajectories) / self.joined_trajectories.shape[1]

    def get_period_means(self, period: AveragingPeriod) -> PeriodMeans:
        """Return the cached means over `period`."""
        if period not in self._period_means_cache:
            measured = compute_period_means(period, self.usable_readings)
            joined = compute_period_means(period, self.joined_trajectories)
            measured_peak = np.fmax.reduce(measured[LOOKBACK_DAYS - TODAY_INDEX : LOOKBACK_DAYS], 1)
            expected_peak = np.fmax.reduce(joined[1:], 1).mean(1)
            peak = np.concatenate([measured_peak, expected_peak])
            self._period_means_cache[period] = PeriodMeans(measured, joined, peak)
        return self._period_means_cache[period]


def assess_rules(inputs: AssessmentInputs, rules: tuple[Rule, ...], trigger_probability: float) -> list[RuleAssessment]:
    """Assess the short-term rules that are in force on any of the `FORECAST_DAYS`, for the forecast pollutants."""
    region = inputs.issue.region
    assessments = []
    for rule in rules:
        if rule.pollutant not in region.pollutants or rule.period == "year":
            continue
        series = inputs.get_series(rule.pollutant, rule.get_day_offset(region.day_offset))
        if any(rule.is_in_force(day) for day in series.dates[TODAY_INDEX:]):
            assessments.append(_assess_rule(rule, inputs, series, trigger_probability))
    return assessments


def _assess_rule(
    rule: Rule, inputs: AssessmentInputs, series: PollutantSeries, trigger_probability: float
) -> RuleAssessment:
    has_eligible_type = np.array([rule.is_station_eligible(station) for station in inputs.issue.region.stations])
    is_eligible = inputs.is_in_zone & (has_eligible_type & series.has_measurements)[:, None]
    # A station without a reading in the lookback window is out of service. It counts only if its zone needs it.
    is_in_service = is_eligible & (series.age_hours < LOOKBACK_HOURS)[:, None]
    counts_for_zone = np.where(is_in_service.sum(0) >= rule.stations, is_in_service, is_eligible)

    daily_tests = _evaluate_measurements(rule, series, counts_for_zone)
    assessed_tests = find_consecutive_exceedances(rule, daily_tests)[LOOKBACK_DAYS - TODAY_INDEX :]
    is_exceeded, is_possible, lacks_data, _ = assessed_tests.swapaxes(0, 1)
    probability = _compute_exceedance_probability(rule, series, counts_for_zone, daily_tests[:LOOKBACK_DAYS, -1])
    probability = np.where(is_exceeded, 1, np.where(is_possible, probability, 0))

    is_forecast_day = np.arange(len(probability)) >= TODAY_INDEX
    is_expected = (probability >= trigger_probability) & is_forecast_day[:, None]
    station_count = len(counts_for_zone)
    lacks_stations = np.append(np.zeros(station_count, bool), counts_for_zone.sum(0) < rule.stations)

    # Each assignment overrides those before it.
    outcome = np.where(is_possible, np.where(lacks_data, Outcome.UNKNOWN, Outcome.NOT_EXPECTED), Outcome.NOT_EXCEEDED)
    outcome[:TODAY_INDEX][is_possible[:TODAY_INDEX]] = Outcome.UNKNOWN
    outcome[TODAY_INDEX + 1 :][~is_possible[TODAY_INDEX + 1 :]] = Outcome.NOT_EXPECTED
    outcome[:, lacks_stations] = Outcome.UNKNOWN
    outcome[is_expected] = Outcome.EXPECTED
    outcome[is_exceeded] = Outcome.EXCEEDED

    station_peak = series.get_period_means(rule.period).peak
    zone_peak = np.fmax.reduce(np.where(counts_for_zone, station_peak[:, :, None], np.nan), 1)
    return RuleAssessment(
        rule=rule,
        today_start_hour=series.today_start_hour,
        day_offset=series.day_offset,
        is_in_force=np.array([rule.is_in_force(day) for day in series.dates]),
        is_applicable=np.append(series.has_measurements, inputs.is_in_zone[series.has_measurements].any(0)),
        is_eligible=is_eligible,
        counts_for_zone=counts_for_zone,
        outcome=outcome.astype(np.uint8),
        probability=probability,
        peak=np.concatenate([station_peak, zone_peak], axis=1),
        age_hours=series.age_hours,
        recent_peak=series.recent_peak,
    )


def _evaluate_measurements(rule: Rule, series: PollutantSeries, counts_for_zone: np.ndarray) -> np.ndarray:
    """Return `[day, test, location]` the results of four tests on the readings, before the rule's run of days.

    The tests are whether the threshold is:
        0. certainly exceeded;
        1. possibly exceeded;
        2. possibly exceeded even with zero in all pending hours, which means that data is missing;
        3. exceeded by the available readings, regardless of data capture.
    """
    # Axis 1 holds two scenarios: the actual readings, and the readings with zero in all pending hours.
    hourly = np.stack([series.usable_readings, np.where(series.is_pending, 0, series.usable_readings)], axis=1)
    is_pending = np.stack([series.is_pending, np.zeros_like(series.is_pending)], axis=1)
    is_suspect = (series.suspect_readings > rule.effective_threshold)[:, None]
    is_certain, is_possible = compute_exceedance_bounds(rule, hourly, is_pending, is_suspect)
    is_above = series.get_period_means(rule.period).measured[:, :, None] > rule.effective_threshold
    tests = np.concatenate([is_certain[:, :, :1], is_possible, is_above], axis=2)
    return find_daily_exceedances(rule, tests, counts_for_zone)


def _compute_exceedance_probability(
    rule: Rule, series: PollutantSeries, counts_for_zone: np.ndarray, past_exceedances: np.ndarray
) -> np.ndarray:
    """Return `[assessed day, location]` the probability that the threshold is exceeded.

    `past_exceedances[LOOKBACK_DAYS, location]` precede every trajectory, so that a run of days can start in the past.
    """
    threshold = rule.effective_threshold
    if rule.rounding != "none":
        # In single precision, an effective threshold just below 50.5 would round up to equal a mean of 50.5.
        threshold *= 1 - 1e-7
    forecast_levels = compute_critical_levels(rule, series.get_period_means(rule.period).joined, counts_for_zone)[1:]
    past_levels = np.where(past_exceedances[:, None], np.float32(np.inf), np.float32(-np.inf))
    past_levels = np.broadcast_to(past_levels, (LOOKBACK_DAYS, *forecast_levels.shape[1:]))
    levels = compute_rolling_minimum(np.concatenate([past_levels, forecast_levels]), rule.days)
    past_probability = levels[LOOKBACK_DAYS - TODAY_INDEX : LOOKBACK_DAYS, 0] > 0
    probability = estimate_exceedance_probability(levels[LOOKBACK_DAYS:].swapaxes(0, 1), threshold)
    if rule.stations == 1:
        # The tails are fitted separately, but "any station" is at least as likely as each one.
        station_count = len(counts_for_zone)
        likeliest_station = (probability[:, :station_count, None] * counts_for_zone).max(axis=1)
        probability[:, station_count:] = np.maximum(probability[:, station_count:], likeliest_station)
    return np.concatenate([past_probability, probability])
