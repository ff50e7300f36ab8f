"""What a network's own readings say about a traffic restriction."""

from collections.abc import Iterator
from math import isnan
from typing import TypedDict

import numpy as np

from ...models.detrend import from_log, to_log
from ...models.hours import iso, to_date
from ...models.summary import ForecastSummary
from ..spatial.outlook import SpatialOutlook

WHAT_IF_NOTE = (
    "This is no emission model. It compares past Sundays with other days in the same weather, and kerbside with "
    "background stations. Sundays also have less industry and other heating, and a restriction is not a Sunday."
)
CONFIDENCE_SCORE = 1.96


class WhatIfRow(TypedDict):
    """Daily means in µg/m³. None marks a value for which the network has no evidence.

    Attributes:
        mean: The issued forecast.
        sunday_mean, sunday_q10, sunday_q90: The same forecast with Sunday's traffic, and its 80% range.
        sunday_change, sunday_change_low, sunday_change_high: `sunday_mean` minus `mean`, and its 95% interval.
        background: At a traffic station, the background air that is interpolated to its position.
        kerbside_increment: `mean` minus `background`, which is about the most that closing that street could remove.
    """

    issued: str
    date: str
    station: str
    name: str
    type: str
    pollutant: str
    mean: float
    sunday_mean: float | None
    sunday_q10: float | None
    sunday_q90: float | None
    sunday_change: float | None
    sunday_change_low: float | None
    sunday_change_high: float | None
    background: float | None
    kerbside_increment: float | None
    stale: bool


def list_what_if_rows(spatial: SpatialOutlook, day: int, station_id: str | None = None) -> list[WhatIfRow]:
    """Return each pollutant's rows on `day`, where 0 is today, at `station_id` or all stations; the highest first."""
    outlook = spatial.outlook
    backgrounds = _estimate_kerbside_backgrounds(spatial, day, station_id)
    rows = [
        row
        for summary, day_index in outlook.find_covering_issues(day)
        if station_id in (None, *summary.region.station_ids)
        for row in _iter_rows(summary, day_index, backgrounds, outlook.is_stale(summary))
        if station_id in (None, row["station"])
    ]
    pollutants = [row["pollutant"] for row in rows]
    return sorted(rows, key=lambda row: (pollutants.index(row["pollutant"]), -row["mean"]))


def _estimate_kerbside_backgrounds(
    spatial: SpatialOutlook, day: int, station_id: str | None
) -> dict[tuple[str, str], float]:
    """Return the daily mean of background air, by traffic station and pollutant."""
    current_ids = {station.id for summary in spatial.summaries for station in summary.region.stations}
    if station_id is not None:
        current_ids &= {station_id}
    stations = [station for station in spatial.stations if station.type == "traffic" and station.id in current_ids]
    day_index = spatial.get_day_index(day)
    if not stations or day_index is None:
        return {}
    points = np.array([(station.latitude, station.longitude) for station in stations])
    backgrounds = {}
    for name, pollutant in spatial.pollutants.items():
        if estimates := spatial.estimate_points(pollutant, points):
            means = estimates.compute_mean(pollutant.daily_mean)[day_index].tolist()
            backgrounds |= {(station.id, name): mean for station, mean in zip(stations, means, strict=True)}
    return backgrounds


def _iter_rows(
    summary: ForecastSummary, day_index: int, backgrounds: dict[tuple[str, str], float], is_stale: bool
) -> Iterator[WhatIfRow]:
    region = summary.region
    explanation = summary.explanation
    for station_index, pollutant_index in summary.series_indices:
        station = region.stations[station_index]
        pollutant = region.pollutants[pollutant_index]
        cell = (day_index, station_index, pollutant_index)
        mean = float(summary.daily.mean[cell])
        effect = explanation.sunday_effects[cell] if explanation else np.nan
        margin = CONFIDENCE_SCORE * explanation.sunday_errors[cell] if explanation else np.nan
        q10, q90 = from_log(to_log(summary.daily.deciles[[0, -1], *cell]) + effect)
        sunday_mean, low, high = from_log(to_log(np.array(mean)) + effect + np.array([0, -margin, margin]))
        background = backgrounds.get((station.id, pollutant), np.nan)
        yield WhatIfRow(
            issued=iso(summary.issue_hour),
            date=to_date(summary.day_start_hours[day_index], region.day_offset).isoformat(),
            station=station.id,
            name=station.name or station.id,
            type=station.type,
            pollutant=pollutant,
            mean=round(mean, 2),
            sunday_mean=_round_or_none(sunday_mean),
            sunday_q10=_round_or_none(q10),
            sunday_q90=_round_or_none(q90),
            sunday_change=_round_or_none(sunday_mean - mean),
            sunday_change_low=_round_or_none(low - mean),
            sunday_change_high=_round_or_none(high - mean),
            background=_round_or_none(background),
            kerbside_increment=_round_or_none(mean - background),
            stale=is_stale,
        )


def format_sunday_change(row: WhatIfRow) -> str:
    """Return the change with its interval, as in `-12 (-15 to -9)`."""
    if row["sunday_change"] is None:
        return "too few Sundays"
    if row["sunday_change_low"] == row["sunday_change_high"] == 0:
        return "none: Sunday or holiday"
    return f"{row['sunday_change']:+z.0f} ({row['sunday_change_low']:+z.0f} to {row['sunday_change_high']:+z.0f})"


def _round_or_none(value: float) -> float | None:
    return None if isnan(value) else round(float(value), 2) + 0
