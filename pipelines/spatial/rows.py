"""The table of points, places, districts and zones. Its keys are the columns of the CSV and JSON output."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any, Literal, NamedTuple

import numpy as np

from ...models.alerts.assessment import Outcome
from ...models.alerts.location_estimates import LocationEstimates
from ...models.alerts.rules import Rule
from ...models.errors import InputError, NotFoundError
from ...models.hours import iso
from ..geography.loading import load_boundaries
from ..settings import Settings
from ..text import suggest_close_match
from .outlook import PollutantOutlook, SpatialOutlook

DISTRICT_CELL_COUNT = 30

type PlaceRow = dict[str, Any]
"""docs/maps.md lists the keys. Besides the fixed ones, each rule has its `chance_<rule id>`."""


class Location(NamedTuple):
    """A point, or an area's label point. `annual_means` are a place's own, by pollutant."""

    name: str
    kind: Literal["point", "place", "district", "zone"]
    latitude: float
    longitude: float
    annual_means: dict[str, float] | None = None

    @property
    def is_area(self) -> bool:
        return self.kind in ("district", "zone")


def create_point(latitude: float, longitude: float) -> Location:
    """Raises `InputError` unless the arguments are degrees."""
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise InputError(
            f"{latitude:g},{longitude:g} is not a latitude from -90 to 90 and a longitude from -180 to 180."
        )
    return Location(f"{latitude:.7g},{longitude:.7g}", "point", latitude, longitude)


def list_places(settings: Settings) -> list[Location]:
    return [
        Location(name, "place", place.latitude, place.longitude, place.annual_mean)
        for name, place in settings.places.items()
    ]


def list_locations(spatial: SpatialOutlook) -> list[Location]:
    """Return the places of the settings, and then the areas of the boundary file."""
    locations = list_places(spatial.settings)
    zones = {zone for summary in spatial.outlook.summaries for zone in summary.alert_outlook.zones}
    for name, area in spatial.boundaries.areas.items() if spatial.boundaries else ():
        point = area.shape.representative_point()
        locations.append(Location(name, "zone" if name in zones else "district", round(point.y, 5), round(point.x, 5)))
    return locations


def find_location(spatial: SpatialOutlook, text: str) -> Location:
    """Return the place or area named `text`, or the point `LAT,LON`.

    Raises:
        InputError: The coordinates are out of range.
        NotFoundError: `text` is neither.
    """
    locations = list_locations(spatial)
    for location in locations:
        if location.name.casefold() == text.strip().casefold():
            return location
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        hint = suggest_close_match(text[:100], [location.name for location in locations])
        raise NotFoundError(
            f"{text[:100]!r} is neither a place or area of the settings, nor a position such as 52.09,5.12.{hint}"
        ) from None
    return create_point(latitude, longitude)


def list_requested_rows(spatial: SpatialOutlook, at: str | None, days: Sequence[int]) -> list[PlaceRow]:
    """Return the rows of the location `at`, or else those of all places and areas.

    Raises:
        InputError: The boundary file cannot be used, or the coordinates are out of range.
        NotFoundError: There is no such location, or none is configured.
    """
    load_boundaries(spatial.settings)
    locations = list_locations(spatial) if at is None else [find_location(spatial, at)]
    if not locations:
        raise NotFoundError("The settings have no [places] and no `map.boundaries`. See docs/maps.md.")
    return build_place_rows(spatial, locations, days)


def build_place_rows(spatial: SpatialOutlook, locations: Sequence[Location], days: Sequence[int]) -> list[PlaceRow]:
    """Return a row for each pollutant, location and covered day, where day 0 is today."""
    day_indices = [index for day in days if (index := spatial.get_day_index(day)) is not None]
    points = [location for location in locations if not location.is_area]
    areas = [location for location in locations if location.is_area]
    rows = []
    for pollutant in spatial.pollutants.values():
        if points:
            coordinates = np.array([(point.latitude, point.longitude) for point in points])
            means = np.array([(point.annual_means or {}).get(pollutant.name) for point in points], float)
            estimates = spatial.estimate_points(pollutant, coordinates, means)
            rows += _iter_rows(spatial, pollutant, points, estimates, day_indices)
        if areas and spatial.boundaries:
            cells = [spatial.boundaries.get_cells(area.name, DISTRICT_CELL_COUNT) for area in areas]
            rows += _iter_rows(spatial, pollutant, areas, spatial.estimate_areas(pollutant, cells), day_indices)
    return rows


def _iter_rows(
    spatial: SpatialOutlook,
    pollutant: PollutantOutlook,
    locations: Sequence[Location],
    estimates: LocationEstimates | None,
    day_indices: Sequence[int],
) -> Iterator[PlaceRow]:
    values = np.full((6, len(spatial.dates), len(locations)), np.nan)
    probabilities = {rule: np.full(values.shape[1:], np.nan) for rule in pollutant.rules}
    if estimates:
        probabilities |= {
            rule: estimates.compute_probability(rule, statistic)
            for rule, statistic in pollutant.rules.items()
            if statistic in pollutant.interpolators
        }
        statistics = pollutant.legal_statistic, pollutant.daily_mean
        values = np.concatenate([[estimates.compute_mean(item), *estimates.compute_range(item)] for item in statistics])
    empty_chances = {f"chance_{rule.id}": None for item in spatial.pollutants.values() for rule in item.rules}
    value_names = ("value", "value_q10", "value_q90", "mean", "q10", "q90")

    for index, location in enumerate(locations):
        for day_index in day_indices:
            assessments = {
                rule: _assess_rule(spatial, rule, location, day_index, float(probability[day_index, index]))
                for rule, probability in probabilities.items()
                if rule.is_in_force(spatial.dates[day_index])
            }
            lowest = next(iter(assessments), None)
            expected = [rule for rule, (_, outcome) in assessments.items() if outcome >= Outcome.EXPECTED]
            worst = max(expected, key=lambda rule: rule.threshold_record.severity_rank, default=None)
            row_values = [_round_or_none(value, 1) for value in values[:, day_index, index].tolist()]
            outcome = assessments[lowest][1].label if lowest else None
            yield {
                "issued": iso(spatial.newest_summary.issue_hour),
                "date": spatial.dates[day_index].isoformat(),
                "name": location.name,
                "kind": location.kind,
                "latitude": location.latitude,
                "longitude": location.longitude,
                "pollutant": pollutant.name,
                "air": "background",
                "statistic": pollutant.period,
                **dict(zip(value_names, row_values, strict=True)),
                "threshold": lowest and lowest.threshold,
                "chance": assessments[lowest][0] if lowest else None,
                "outcome": outcome or (Outcome.UNKNOWN.label if row_values[0] is None else None),
                "worst": worst and worst.kind,
                "worst_threshold": worst and worst.threshold,
                "station_km": estimates and round(float(estimates.coverage.distances_km[index]), 1),
                "annual_mean_used": bool(estimates and estimates.coverage.has_own_mean[index]),
                "stale": spatial.is_stale,
                "source": "guidance",
                **empty_chances,
                **{f"chance_{rule.id}": probability for rule, (probability, _) in assessments.items()},
            }


def _assess_rule(
    spatial: SpatialOutlook, rule: Rule, location: Location, day_index: int, probability: float
) -> tuple[float | None, Outcome]:
    """Return the probability and the outcome. A zone's are those that were issued for it, and that raise its alerts."""
    outcome = Outcome.EXPECTED if probability >= spatial.settings.alerts.trigger else Outcome.NOT_EXPECTED
    is_unreliable = spatial.is_stale
    if location.kind == "zone":
        probability, outcome = _get_zone_assessment(spatial, rule, location.name, day_index)
        is_unreliable |= location.name in spatial.outlook.find_unknown_zones(spatial.days_by_index[day_index])
    if is_unreliable or isnan(probability):
        outcome = max(outcome, Outcome.UNKNOWN)
    return _round_or_none(probability, 3), outcome


def _get_zone_assessment(spatial: SpatialOutlook, rule: Rule, zone: str, day_index: int) -> tuple[float, Outcome]:
    for summary in spatial.summaries:
        outlook = summary.alert_outlook
        if zone in outlook.zones and rule.threshold_record in outlook.thresholds:
            location_index = len(summary.region.stations) + outlook.zones.index(zone)
            cell = outlook.thresholds.index(rule.threshold_record), day_index, location_index
            return float(outlook.probability[cell]), Outcome(outlook.outcome[cell])
    return np.nan, Outcome.UNKNOWN


def _round_or_none(value: float, decimals: int) -> float | None:
    return None if isnan(value) else round(value, decimals)
