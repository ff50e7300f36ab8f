"""The status of one rule in one zone: its changes since the previous issue, and the messages that report it."""

from collections.abc import Collection

import numpy as np

from ..core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS
from ..core.region import Station
from .assessment import TODAY_INDEX, Outcome, RuleAssessment
from .messages import AlertMessage, DayOutlook, MessageAction

WARNING_DAYS = slice(TODAY_INDEX, TODAY_INDEX + 2)
"""Today and tomorrow, which can open or sustain a warning. The probability for the day after is only reported."""


class ZoneStatus:
    """One rule in one zone at one issue. A `day` is an index on the assessment's day axis.

    Attributes:
        counts_for_zone: `[station]` whether the station counts for this zone.
        probability, outcome: The zone's values by day; zero while the rule is not in force.
        max_probability: The highest probability on the `WARNING_DAYS`.
        exceeded_days: The days with a measured exceedance.
        newly_exceeded_days: Those of them, from yesterday on, that are not yet reported. Set by `detect_changes`.
        revised_days: The days whose outcome revised data has reversed. Set by `detect_changes`.
    """

    def __init__(self, assessment: RuleAssessment, stations: tuple[Station, ...], zone: str, zone_index: int) -> None:
        self.assessment = assessment
        self.stations = stations
        self.zone = zone
        self.zone_index = zone_index
        self.threshold = assessment.rule.threshold_record
        self.counts_for_zone = assessment.counts_for_zone[:, zone_index]
        self._location_index = len(stations) + zone_index
        is_in_force = assessment.is_in_force
        self.probability: list[float] = np.where(
            is_in_force, assessment.probability[:, self._location_index], 0
        ).tolist()
        self.outcome: list[int] = np.where(is_in_force, assessment.outcome[:, self._location_index], 0).tolist()
        self.max_probability = max(self.probability[WARNING_DAYS])
        self.exceeded_days = [day for day, outcome in enumerate(self.outcome) if outcome == Outcome.EXCEEDED]
        self.newly_exceeded_days: list[int] = []
        self.revised_days: list[int] = []

    def detect_changes(
        self, previous_exceedance_hours: Collection[int] | None, previous_issue_hour: int, issue_hour: int
    ) -> None:
        """Set `newly_exceeded_days` and `revised_days` by comparison with the previous issue.

        Args:
            previous_exceedance_hours: The start hours of the previous issue's `exceeded_days`, or None if that issue
                did not monitor this zone and threshold.
        """
        if previous_exceedance_hours is None:
            self.newly_exceeded_days = [day for day in self.exceeded_days if day == TODAY_INDEX]
            return

        def was_exceeded(day: int) -> bool:
            return self.get_day_start_hour(day) in previous_exceedance_hours

        def ended_during_downtime(day: int) -> bool:
            return previous_issue_hour < self.get_day_start_hour(day + 1) < issue_hour - MAX_FEED_LAG_HOURS

        added_days = [day for day in self.exceeded_days if not was_exceeded(day) and not ended_during_downtime(day)]
        removed_days = [day for day in range(TODAY_INDEX + 1) if was_exceeded(day) and day not in self.exceeded_days]
        yesterday = TODAY_INDEX - 1
        self.newly_exceeded_days = [day for day in added_days if day >= yesterday]
        self.revised_days = sorted(removed_days + [day for day in added_days if day < yesterday])

    def get_day_start_hour(self, day: int) -> int:
        return self.assessment.today_start_hour + 24 * (day - TODAY_INDEX)

    def list_days_at_risk(self, min_probability: float) -> list[int]:
        """Return the `WARNING_DAYS` whose probability is at least `min_probability`."""
        probabilities = enumerate(self.probability[WARNING_DAYS], TODAY_INDEX)
        return [day for day, probability in probabilities if probability >= min_probability]

    @property
    def silent_stations(self) -> tuple[Station, ...]:
        """The zone's eligible stations that have too little data or are out of service."""
        assessment = self.assessment
        has_unknown_outcome = (assessment.outcome[WARNING_DAYS, : len(self.stations)] == Outcome.UNKNOWN).any(0)
        is_out_of_service = assessment.age_hours >= LOOKBACK_HOURS
        is_silent = (has_unknown_outcome | is_out_of_service) & assessment.is_eligible[:, self.zone_index]
        return tuple(self.stations[index] for index in np.flatnonzero(is_silent))

    @property
    def is_reading_high(self) -> np.ndarray:
        """`[station]` whether it counts and has a recent hourly reading above the threshold, whatever the period."""
        return self.counts_for_zone & (self.assessment.recent_peak > self.assessment.rule.effective_threshold)

    def get_day_outlook(self, day: int) -> DayOutlook:
        peak = float(self.assessment.peak[day, self._location_index])
        return DayOutlook(
            start=self.get_day_start_hour(day),
            outcome=Outcome(self.outcome[day]).label,
            chance=round(self.probability[day], 3),
            peak=None if np.isnan(peak) else round(peak, 1),
            past=day < TODAY_INDEX,
        )

    def create_message(
        self, episode_id: str, hour: int, action: MessageAction, days: list[int], is_open: bool
    ) -> AlertMessage:
        """Return the message of the issue at `hour` that covers `days`, or today and tomorrow if `days` is empty."""
        stations = self._list_stations_at_risk(days) if is_open else ()
        days = days or [TODAY_INDEX, TODAY_INDEX + 1]
        outlooks = {day: self.get_day_outlook(day) for day in range(min(*days, TODAY_INDEX), len(self.probability))}
        peaks = [outlooks[day].peak for day in days]
        return AlertMessage(
            id=f"{episode_id}.{hour}",
            episode_id=episode_id,
            action=action,
            is_open=is_open,
            zone=self.zone,
            threshold=self.threshold,
            start_hour=self.get_day_start_hour(min(days)),
            stop_hour=self.get_day_start_hour(max(days) + 1),
            day_offset=self.assessment.day_offset,
            is_observed=any(day in self.exceeded_days for day in days),
            probability=round(max(self.probability[day] for day in days), 3),
            peak=max((peak for peak in peaks if peak is not None), default=None),
            days=tuple(outlook for day, outlook in outlooks.items() if self.assessment.is_in_force[day]),
            stations=stations,
            silent_stations=self.silent_stations,
        )

    def _list_stations_at_risk(self, days: list[int]) -> tuple[Station, ...]:
        """Return the stations with over half the highest probability on `days`, highest first.

        If no station has a positive probability, return those with a recent high reading.
        """
        probabilities = self.assessment.probability[days, : len(self.stations)].max(0, initial=0)
        probabilities = np.where(self.counts_for_zone, probabilities, 0)
        order = np.argsort(-probabilities, kind="stable")
        indices = [index for index in order if probabilities[index] > probabilities.max() / 2]
        if not indices:
            indices = np.flatnonzero(self.is_reading_high).tolist()
        return tuple(self.stations[index] for index in indices)
