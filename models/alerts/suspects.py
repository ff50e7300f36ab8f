"""Suspect readings: their summaries, and the notices that report them to the forecaster."""

from copy import replace

import numpy as np
from msgspec import field

from ..core.issue import CleanedIssue
from ..core.quality_control import QualityFlag
from ..core.region import Region
from ..core.spikes import find_spikes
from ..core.stored import StoredRecord
from .assessment import AssessmentInputs
from .messages import AlertMessage, create_episode_id
from .rules import Rule

MAX_REPORTED_VALUE = 1e9
"""µg/m³; keeps an infinite reading valid in JSON."""
SUSPECT_WINDOW_HOURS = 24
"""Hours for which a flagged reading is reported, and for which a notice about it is not repeated."""


class SuspectReadings(StoredRecord, frozen=True):
    """Suspect readings of one series in the hours `range(start, stop)`. `value` is the highest, in µg/m³."""

    station: str = field(name="station")
    pollutant: str = field(name="pollutant")
    start: int = field(name="start")
    stop: int = field(name="stop")
    value: float = field(name="value")


def summarise_marked_readings(issue: CleanedIssue, is_marked: np.ndarray) -> tuple[SuspectReadings, ...]:
    """Return a record for each series with a mark in `is_marked[hour up to the issue, station, pollutant]`."""
    region = issue.region
    first_hour = issue.hour - len(is_marked)
    values = issue.inputs.raw_readings[-len(is_marked) :]
    records = []
    for pollutant, station in np.argwhere(is_marked.any(axis=0).T).tolist():
        rows = np.flatnonzero(is_marked[:, station, pollutant])
        records.append(
            SuspectReadings(
                station=region.stations[station].id,
                pollutant=region.pollutants[pollutant],
                start=first_hour + int(rows[0]),
                stop=first_hour + int(rows[-1]) + 1,
                value=min(float(values[rows, station, pollutant].max()), MAX_REPORTED_VALUE),
            )
        )
    return tuple(records)


def list_spikes(issue: CleanedIssue) -> tuple[SuspectReadings, ...]:
    """Return the recent spikes that no other station confirms."""
    pollutants = issue.region.pollutants
    is_spike = find_spikes(issue.inputs.readings[..., : len(pollutants)], pollutants)
    return summarise_marked_readings(issue, is_spike)


def list_collapses(issue: CleanedIssue) -> tuple[SuspectReadings, ...]:
    """Return the collapses of the last `SUSPECT_WINDOW_HOURS`."""
    flags = issue.inputs.flags[-SUSPECT_WINDOW_HOURS:, :, : len(issue.region.pollutants)]
    return summarise_marked_readings(issue, flags == QualityFlag.COLLAPSED)


def mark_suspect_stations(message: AlertMessage, spikes: tuple[SuspectReadings, ...]) -> AlertMessage:
    """Return `message` with those of its stations that have a spike of its pollutant as `suspect_stations`."""
    station_ids = {spike.station for spike in spikes if spike.pollutant == message.threshold.pollutant}
    suspect_stations = tuple(station for station in message.stations if station.id in station_ids)
    return replace(message, suspect_stations=suspect_stations)


def list_suspect_exceedances(inputs: AssessmentInputs, rules: list[Rule]) -> tuple[SuspectReadings, ...]:
    """Return the suspect readings of the last `SUSPECT_WINDOW_HOURS` that are above the threshold of any of `rules`."""
    pollutants = inputs.issue.region.pollutants
    values = inputs.suspect_readings[-SUSPECT_WINDOW_HOURS:, :, : len(pollutants)]
    lowest_thresholds = [
        min((rule.effective_threshold for rule in rules if rule.pollutant == pollutant), default=np.inf)
        for pollutant in pollutants
    ]
    return summarise_marked_readings(inputs.issue, values > lowest_thresholds)


def create_suspect_notices(
    suspect_readings: tuple[SuspectReadings, ...],
    notified_series: tuple[tuple[str, str], ...],
    alerting_rules: list[Rule],
    region: Region,
    issue_hour: int,
) -> tuple[tuple[tuple[str, str], ...], list[AlertMessage]]:
    """Create one notice for each series whose suspect readings are high enough to have raised an alert.

    Args:
        notified_series: The (station id, pollutant) pairs that already have a notice.
        alerting_rules: The rules that send alerts, most severe first.

    Returns:
        The next issue's `notified_series`, and the new notices.
    """
    suspect_series = []
    notices = []
    for readings in suspect_readings:
        station = region.stations[region.station_ids.index(readings.station)]
        exceeded_rules = [
            rule
            for rule in alerting_rules
            if rule.pollutant == readings.pollutant
            and rule.is_station_eligible(station)
            and readings.value > rule.effective_threshold
        ]
        if not exceeded_rules:
            continue
        series_key = readings.station, readings.pollutant
        suspect_series.append(series_key)
        if series_key in notified_series:
            continue
        episode_id = f"doubt-{create_episode_id(readings.station, readings.pollutant, issue_hour)}"
        notices.append(
            AlertMessage(
                id=f"{episode_id}.{issue_hour}",
                episode_id=episode_id,
                action="doubt",
                is_open=False,
                zone=station.zone or region.name,
                threshold=exceeded_rules[-1].threshold_record,
                start_hour=readings.start,
                stop_hour=readings.stop,
                day_offset=region.day_offset,
                peak=readings.value,
                stations=(station,),
            )
        )
    return tuple(suspect_series), notices
