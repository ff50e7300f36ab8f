"""The DetectEpisodes stage: the outlook under every rule, and the alert messages that follow from it."""

from collections import defaultdict
from copy import replace
from dataclasses import dataclass

import numpy as np
from msgspec import field

from ..core.region import Region
from ..core.stored import StoredRecord
from ..forecast.blend import BlendedIssue
from ..hours import iso, to_date
from ..spatial.areas import AreaCells
from .area_rules import apply_area_criteria
from .assessment import FORECAST_DAYS, TODAY_INDEX, AssessmentInputs, Outcome, RuleAssessment, assess_rules
from .episode_state import EPISODE_MERGE_HOURS, EpisodeState, advance_episode, get_episode_key, withdraw_episode
from .indices import INDEX_SCALES, get_band_name
from .messages import AlertMessage
from .rows import AirIndexRow, RuleRow, SuspectReadingRow
from .rules import Rule, Threshold
from .station_indices import NO_INDEX, compute_station_indices
from .suspects import (
    SuspectReadings,
    create_suspect_notices,
    list_collapses,
    list_spikes,
    list_suspect_exceedances,
    mark_suspect_stations,
)
from .zone_status import ZoneStatus

AIR_INDEX_TIMES = ("now", *FORECAST_DAYS)


@dataclass(frozen=True)
class AlertPolicy:
    """The rules to apply, and the exceedance probability from which a warning is raised.

    Attributes:
        cells_by_zone: The zones that have a boundary, for the rules with an area criterion.
    """

    rules: tuple[Rule, ...]
    trigger_probability: float = 0.5
    cells_by_zone: dict[str, AreaCells] | None = None


class DetectorState(StoredRecord, frozen=True):
    """The DetectEpisodes stage's state. It is keyed by names, so it stays valid when stations or rules change.

    Attributes:
        issue_hour: The last issue that updated this state.
        episode_states: The open episodes, and the closed ones that can still reopen.
        exceedance_days: For each monitored zone and threshold, the start hours of the days with a measured exceedance.
        notified_suspect_series: The (station id, pollutant) pairs whose suspect readings already have a notice.
    """

    issue_hour: int = field(name="hour", default=0)
    episode_states: tuple[EpisodeState, ...] = field(name="threads", default=())
    exceedance_days: tuple[tuple[str, Threshold, tuple[int, ...]], ...] = field(name="exceedances", default=())
    notified_suspect_series: tuple[tuple[str, str], ...] = field(name="doubted", default=())


class AlertOutlook(StoredRecord, frozen=True):
    """The outlook at one issue. The `location` axis holds the stations, then the zones; days are `FORECAST_DAYS`.

    Attributes:
        day_start_hours: For each threshold, the first hour of today's legal day.
        probability: `[threshold, day, location]`; NaN where the rule is not in force or the pollutant is not measured.
        outcome: An `Outcome` for each probability.
        peak: For each probability, the highest mean over the threshold's period, in µg/m³.
        counts_for_zone: `[threshold, station]` whether the station counts for its zone.
        air_indices: `[scale, AIR_INDEX_TIMES, station]` the highest pollutant index; -1 where data is missing.
        suspect_readings: Flagged readings of the last 24 hours that are above a threshold and could be real.
        messages: The new messages of this issue.
        open_episodes: The id, zone and current threshold of each open episode.
        spikes: Recent readings that are used although no other station confirms them.
        collapses: Readings of the last 24 hours that were flagged as an implausible collapse.
        area_assessments: Each rule id and zone that was assessed by the area or population above the threshold.
    """

    thresholds: tuple[Threshold, ...] = field(name="thresholds")
    day_start_hours: tuple[int, ...] = field(name="starts")
    zones: tuple[str, ...] = field(name="zones")
    probability: np.ndarray = field(name="chance")
    outcome: np.ndarray = field(name="outcome")
    peak: np.ndarray = field(name="peak")
    counts_for_zone: np.ndarray = field(name="counts")
    air_indices: np.ndarray = field(name="indices")
    suspect_readings: tuple[SuspectReadings, ...] = field(name="doubts")
    messages: tuple[AlertMessage, ...] = field(name="messages")
    open_episodes: tuple[tuple[str, str, Threshold], ...] = field(name="open")
    spikes: tuple[SuspectReadings, ...] = field(name="spikes", default=())
    collapses: tuple[SuspectReadings, ...] = field(name="collapses", default=())
    area_assessments: tuple[tuple[str, str], ...] = field(name="by_area", default=())

    def to_rule_rows(self, region: Region) -> list[RuleRow]:
        """Return a row for each rule, day and location that has a probability."""
        locations = [(station.zone or region.name, station.id) for station in region.stations]
        locations += [(zone, "") for zone in self.zones]
        rows = []
        for rule_index, day, location_index in np.argwhere(~np.isnan(self.probability)).tolist():
            cell = rule_index, day, location_index
            threshold = self.thresholds[rule_index]
            zone, station_id = locations[location_index]
            noon_hour = self.day_start_hours[rule_index] + 24 * day + 12
            peak = self.peak[cell]
            rows.append(
                RuleRow(
                    zone=zone,
                    station=station_id,
                    day=FORECAST_DAYS[day],
                    date=to_date(noon_hour, region.day_offset).isoformat(),
                    rule=threshold.id,
                    label=threshold.label,
                    pollutant=threshold.pollutant,
                    kind=threshold.kind,
                    period=threshold.period,
                    threshold=threshold.value,
                    chance=round(float(self.probability[cell]), 3),
                    peak=None if np.isnan(peak) else round(float(peak), 1),
                    outcome=Outcome(self.outcome[cell]).label,
                    counts=not station_id or bool(self.counts_for_zone[rule_index, location_index]),
                )
            )
        return rows

    def to_air_index_rows(self, region: Region) -> list[AirIndexRow]:
        """Return a row for each station and each of `AIR_INDEX_TIMES`: measured for now, else the mean forecast's."""
        rows = []
        for station_index, station_id in enumerate(region.station_ids):
            for time, values in zip(AIR_INDEX_TIMES, self.air_indices[..., station_index].T.tolist(), strict=True):
                indices = {scale: value for scale, value in zip(INDEX_SCALES, values, strict=True) if value != NO_INDEX}
                bands = {scale: get_band_name(scale, value) for scale, value in indices.items()}
                rows.append(
                    AirIndexRow(
                        station=station_id,
                        day=time,
                        eaqi=indices.get("eaqi"),
                        eaqi_band=bands.get("eaqi", "unknown"),
                        daqi=indices.get("daqi"),
                        daqi_band=bands.get("daqi", "unknown"),
                        us_aqi=indices.get("us_aqi"),
                        us_aqi_band=bands.get("us_aqi", "unknown"),
                    )
                )
        return rows

    def to_suspect_reading_rows(self) -> list[SuspectReadingRow]:
        """Return a row for each of `suspect_readings`."""
        return [
            SuspectReadingRow(
                station=readings.station,
                pollutant=readings.pollutant,
                start=iso(readings.start),
                stop=iso(readings.stop),
                value=readings.value,
            )
            for readings in self.suspect_readings
        ]


@dataclass(frozen=True)
class AssessedIssue(BlendedIssue):
    """An issue after the DetectEpisodes stage."""

    alert_outlook: AlertOutlook


def detect_episodes(
    state: DetectorState | None, issue: BlendedIssue, policy: AlertPolicy
) -> tuple[DetectorState, AlertOutlook]:
    """Assess every rule, and return the next state and the outlook. A hindcast changes no state and has no messages."""
    state = state or DetectorState()
    region = issue.region
    inputs = AssessmentInputs(issue)
    assessments = [
        apply_area_criteria(assessment, inputs, policy.cells_by_zone or {}, policy.trigger_probability)
        for assessment in assess_rules(inputs, policy.rules, policy.trigger_probability)
    ]
    suspect_readings = list_suspect_exceedances(inputs, [assessment.rule for assessment in assessments])
    spikes = list_spikes(issue)

    messages: list[AlertMessage] = []
    if issue.mode != "hindcast":
        alerting_assessments = _select_alerting_assessments(assessments)
        zone_statuses = [
            ZoneStatus(assessment, region.stations, zone, zone_index)
            for assessment in alerting_assessments
            for zone_index, zone in enumerate(inputs.zones)
        ]
        state, episode_messages = advance_episodes(state, zone_statuses, issue.hour, policy.trigger_probability)
        alerting_rules = [assessment.rule for assessment in alerting_assessments]
        notified_series, notices = create_suspect_notices(
            suspect_readings, state.notified_suspect_series, alerting_rules, region, issue.hour
        )
        state = replace(state, notified_suspect_series=notified_series)
        messages = [mark_suspect_stations(message, spikes) for message in episode_messages] + notices

    def stack_forecast_days(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
        # The explicit shape keeps all axes when there are no rules.
        shape = len(assessments), len(FORECAST_DAYS), len(region.stations) + len(inputs.zones)
        return np.array([array[TODAY_INDEX:] for array in arrays], dtype).reshape(shape)

    probabilities = [
        np.where(assessment.is_in_force[:, None] & assessment.is_applicable, assessment.probability, np.nan)
        for assessment in assessments
    ]
    counts_for_zone = np.array([assessment.counts_for_zone.any(1) for assessment in assessments], bool)
    last_messages = [episode.last_message for episode in state.episode_states]
    return state, AlertOutlook(
        thresholds=tuple(assessment.rule.threshold_record for assessment in assessments),
        day_start_hours=tuple(assessment.today_start_hour for assessment in assessments),
        zones=inputs.zones,
        probability=stack_forecast_days(probabilities, np.float32),
        outcome=stack_forecast_days([assessment.outcome for assessment in assessments], np.uint8),
        peak=stack_forecast_days([assessment.peak for assessment in assessments], np.float32),
        counts_for_zone=counts_for_zone.reshape(len(assessments), len(region.stations)),
        air_indices=compute_station_indices(inputs),
        suspect_readings=suspect_readings,
        messages=tuple(messages),
        open_episodes=tuple(
            (message.episode_id, message.zone, message.threshold) for message in last_messages if message.is_open
        ),
        spikes=spikes,
        collapses=list_collapses(issue),
        area_assessments=tuple((item.rule.id, zone) for item in assessments for zone in item.area_zones),
    )


def advance_episodes(
    state: DetectorState, zone_statuses: list[ZoneStatus], issue_hour: int, trigger_probability: float
) -> tuple[DetectorState, list[AlertMessage]]:
    """Advance every episode to `issue_hour`, and return the next state and the new messages.

    `zone_statuses` covers the rules that send alerts, most severe first.
    """
    previous_exceedances = {(zone, threshold): start_hours for zone, threshold, start_hours in state.exceedance_days}
    statuses_by_key: dict[tuple[str, str], list[ZoneStatus]] = defaultdict(list)
    for status in zone_statuses:
        status.detect_changes(previous_exceedances.get((status.zone, status.threshold)), state.issue_hour, issue_hour)
        statuses_by_key[status.zone, status.threshold.pollutant].append(status)

    previous_episodes = {get_episode_key(episode.last_message): episode for episode in state.episode_states}
    episodes = [
        advance_episode(previous_episodes.get(key), statuses, issue_hour, trigger_probability)
        for key, statuses in statuses_by_key.items()
    ]
    episodes += [
        withdraw_episode(episode, issue_hour)
        for key, episode in previous_episodes.items()
        if key not in statuses_by_key and episode.last_message.is_open
    ]
    retained_episodes = tuple(episode for episode in episodes if episode and _is_retained(episode, issue_hour))

    messages = []
    if issue_hour > state.issue_hour:
        messages = [episode.last_message for episode in retained_episodes if episode.last_message_hour == issue_hour]
    exceedance_days = tuple(
        (status.zone, status.threshold, tuple(map(status.get_day_start_hour, status.exceeded_days)))
        for status in zone_statuses
    )
    return DetectorState(issue_hour, retained_episodes, exceedance_days, state.notified_suspect_series), messages


def _select_alerting_assessments(assessments: list[RuleAssessment]) -> list[RuleAssessment]:
    """Return the assessments of the rules that send alerts, most severe first."""
    alerting = [assessment for assessment in assessments if assessment.rule.sends_alerts]
    return sorted(alerting, key=lambda assessment: assessment.rule.threshold_record.severity_rank, reverse=True)


def _is_retained(episode: EpisodeState, issue_hour: int) -> bool:
    """Return whether `episode` is open, or closed so recently that it can still be reopened or corrected."""
    return episode.last_message.is_open or issue_hour <= episode.last_message_hour + EPISODE_MERGE_HOURS + 24
