"""The stations that an all-clear does not cover."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..models.alerts.assessment import Outcome
from ..models.core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS
from ..models.core.variables import describe_variable
from ..models.summary import ForecastSummary

MAX_NAMED_STATIONS = 20
"""For each reason. Further stations are only counted."""


def describe_omitted_stations(days: Iterable[tuple[ForecastSummary, int]]) -> str:
    """Return a sentence for each reason of omission, given each region's issue and the day's index in it."""
    names_by_reason: dict[str, list[str]] = defaultdict(list)
    for summary, day_index in days:
        for station_index, station in enumerate(summary.region.stations):
            name = station.name or station.id
            for reason, labels in _find_omissions(summary, day_index, station_index).items():
                names_by_reason[reason].append(f"{name} ({', '.join(labels)})")
    return " ".join(f"{reason}: {_join_names(names)}." for reason, names in names_by_reason.items())


def _join_names(names: list[str]) -> str:
    listed = ", ".join(names[:MAX_NAMED_STATIONS])
    return f"{listed} and {len(names) - MAX_NAMED_STATIONS} more" if len(names) > MAX_NAMED_STATIONS else listed


def _find_omissions(summary: ForecastSummary, day_index: int, station_index: int) -> dict[str, list[str]]:
    """Return the labels of the station's omitted pollutants, by reason."""
    labels = [describe_variable(pollutant).label for pollutant in summary.region.pollutants]
    pollutant_indices = np.flatnonzero(~np.isnan(summary.hourly.mean[0, station_index])).tolist()
    if not pollutant_indices:
        return {"Left out, with no usable readings": labels}
    labels_by_reason: dict[str, list[str]] = defaultdict(list)
    for pollutant_index in pollutant_indices:
        if reason := _find_reason(summary, day_index, station_index, pollutant_index):
            labels_by_reason[reason].append(labels[pollutant_index])
    return labels_by_reason


def _find_reason(summary: ForecastSummary, day_index: int, station_index: int, pollutant_index: int) -> str | None:
    alert_outlook = summary.alert_outlook
    pollutant = summary.region.pollutants[pollutant_index]
    is_for_pollutant = np.array([threshold.pollutant == pollutant for threshold in alert_outlook.thresholds], bool)
    is_assessed = is_for_pollutant & ~np.isnan(alert_outlook.probability[:, day_index, station_index])
    outcomes = alert_outlook.outcome[is_assessed, day_index, station_index]
    is_counted = alert_outlook.counts_for_zone[is_assessed, station_index]
    age_hours = summary.age_hours[station_index, pollutant_index]
    if age_hours >= LOOKBACK_HOURS:
        return "Left out, as out of service"
    if age_hours > MAX_FEED_LAG_HOURS:
        return "Left out, with no recent readings"
    # A rule that needs several stations can leave a zone below a threshold that one station exceeds.
    if (outcomes >= Outcome.EXPECTED).any():
        return "Above a threshold, or expected to be, without deciding the zone"
    if (outcomes == Outcome.UNKNOWN).any():
        return "Left out, with too little data"
    if not is_counted.all():
        return f"Left out of {'some' if is_counted.any() else 'all'} thresholds, by station type"
    return None
