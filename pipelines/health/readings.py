"""The health checks' sentences on spikes, collapses and surges."""

from collections.abc import Iterator

from ...models.alerts.suspects import SuspectReadings
from ...models.core.region import Region
from ...models.core.variables import describe_variable
from ...models.hours import iso
from ...models.summary import ForecastSummary

MIN_REPORTED_SURGE_STRENGTH = 0.5
"""A weaker correction is within the ordinary error of a forecast."""


def describe_suspect_readings(summary: ForecastSummary) -> Iterator[str]:
    region = summary.region
    for spike in summary.alert_outlook.spikes:
        yield (
            f"{region.name}: suspect spike of {_describe_series(region, spike)}, up to {spike.value:,.0f} µg/m³. "
            "No other station confirms it. It counts as measured, since it could be a local fire; "
            "check it before you approve an alert."
        )
    for collapse in summary.alert_outlook.collapses:
        yield (
            f"{region.name}: implausible collapse of {_describe_series(region, collapse)}, "
            f"to at most {collapse.value:g} µg/m³. It allows no all-clear; check the instrument and its unit."
        )


def describe_surges(summary: ForecastSummary) -> Iterator[str]:
    if summary.surge_strength is None:
        return
    region = summary.region
    for pollutant, strengths in zip(region.pollutants, summary.surge_strength.T, strict=True):
        names = [
            station.name or station.id
            for station, strength in zip(region.stations, strengths, strict=True)
            if strength >= MIN_REPORTED_SURGE_STRENGTH
        ]
        if names:
            yield (
                f"{region.name}: {describe_variable(pollutant).label} readings are far above the recent forecasts at "
                f"{', '.join(names)}. The forecast follows them, with a wider range."
            )


def _describe_series(region: Region, readings: SuspectReadings) -> str:
    station = region.stations[region.station_ids.index(readings.station)]
    return f"{describe_variable(readings.pollutant).label} at {station.name or station.id} from {iso(readings.start)}"
