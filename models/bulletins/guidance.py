"""An issue's guidance by zone: the unit in which a forecaster reads, overrides and publishes it."""

from copy import replace

import numpy as np

from ..alerts.assessment import FORECAST_DAYS, Outcome, get_zone_membership
from ..alerts.indices import INDEX_SCALES
from ..core.quality_control import LOOKBACK_HOURS
from ..hours import to_date
from ..summary import ForecastSummary
from .records import ThresholdProbability, ZoneGuidance


def build_zone_guidance(summary: ForecastSummary) -> list[ZoneGuidance]:
    """Return the guidance for each zone, each pollutant that it measures, and each of `FORECAST_DAYS`."""
    _, is_in_zone = get_zone_membership(summary.region)
    has_forecast = ~np.isnan(summary.hourly.mean[0])
    guidance = []
    for zone_index, pollutant_index in np.argwhere(is_in_zone.T @ has_forecast).tolist():
        stations = np.flatnonzero(is_in_zone[:, zone_index] & has_forecast[:, pollutant_index])
        guidance += [
            _build_day_guidance(summary, zone_index, pollutant_index, day_index, stations)
            for day_index in range(len(FORECAST_DAYS))
        ]
    return guidance


def _build_day_guidance(
    summary: ForecastSummary, zone_index: int, pollutant_index: int, day_index: int, stations: np.ndarray
) -> ZoneGuidance:
    """`stations` holds the indices of the zone's stations that have a forecast of the pollutant."""
    region = summary.region
    outlook = summary.alert_outlook
    statistics = summary.legal_statistics
    day_start_hour = int(summary.day_start_hours[day_index])
    pollutant = region.pollutants[pollutant_index]
    probabilities = list_zone_probabilities(summary, zone_index, day_index, stations, pollutant)
    exceeded = [item.threshold for item in probabilities if item.outcome >= Outcome.EXPECTED]
    guidance = ZoneGuidance(
        zone=outlook.zones[zone_index],
        pollutant=pollutant,
        day=to_date(day_start_hour, region.day_offset),
        period=statistics.periods[pollutant_index],
        probabilities=tuple(probabilities),
        issue_hour=summary.issue_hour,
    )
    stations = stations[summary.age_hours[stations, pollutant_index] < LOOKBACK_HOURS]
    if exceeded:
        guidance = replace(guidance, level=exceeded[-1].kind, threshold=exceeded[-1])
        stations = stations[outlook.counts_for_zone[outlook.thresholds.index(exceeded[-1]), stations]]
    elif len(stations) and all(item.outcome != Outcome.UNKNOWN for item in probabilities):
        guidance = replace(guidance, level="clear")

    values = statistics.mean[day_index, stations, pollutant_index]
    if np.isnan(values).all():
        return guidance
    station_index = int(stations[np.nanargmax(values)])
    station = region.stations[station_index]
    cell = (day_index, station_index, pollutant_index)
    concentrations = np.fmax.reduce(statistics.index_concentrations[:, day_index, stations, pollutant_index], axis=1)
    return replace(
        guidance,
        value=round(float(statistics.mean[cell]), 2),
        q10=round(float(statistics.q10[cell]), 2),
        q90=round(float(statistics.q90[cell]), 2),
        station_id=station.id,
        station_name=station.name or station.id,
        peak_hour=None if guidance.period == "day" else day_start_hour + int(statistics.peak_hours[cell]),
        index_concentrations={
            scale: value
            for scale, value in zip(INDEX_SCALES, concentrations.tolist(), strict=True)
            if not np.isnan(value)
        },
    )


def list_zone_probabilities(
    summary: ForecastSummary, zone_index: int, day_index: int, stations: np.ndarray, pollutant: str
) -> list[ThresholdProbability]:
    """Return the zone's probability for each threshold of `pollutant` in force, the least severe first.

    `stations` holds the indices of the zone's stations.
    """
    outlook = summary.alert_outlook
    location_index = len(summary.region.stations) + zone_index
    items = []
    for index, threshold in enumerate(outlook.thresholds):
        probabilities = outlook.probability[index, day_index]
        zone_probability = float(probabilities[location_index])
        if threshold.pollutant != pollutant or np.isnan(zone_probability):
            continue
        station_name = ""
        station_probability = 0.0
        counted = stations[outlook.counts_for_zone[index, stations]]
        if len(counted):
            order = np.lexsort((np.nan_to_num(outlook.peak[index, day_index, counted]), probabilities[counted]))
            likeliest_index = counted[order[-1]]
            station = summary.region.stations[likeliest_index]
            station_name = station.name or station.id
            station_probability = float(probabilities[likeliest_index])
        items.append(
            ThresholdProbability(
                threshold=threshold,
                probability=round(zone_probability, 3),
                outcome=Outcome(outlook.outcome[index, day_index, location_index]),
                station_name=station_name,
                is_any_station=zone_probability >= station_probability,
                is_by_area=(threshold.id, outlook.zones[zone_index]) in outlook.area_assessments,
            )
        )
    return sorted(items, key=lambda item: item.threshold.severity_rank)
