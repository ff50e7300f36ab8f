"""What is wrong with the boundary file, for the health check."""

from collections.abc import Sequence

from ...models.summary import ForecastSummary
from ..settings import Settings
from ..text import format_zone_names
from .loading import try_load_boundaries

MAX_STATION_DISTANCE_DEGREES = 2


def list_boundary_problems(settings: Settings, summaries: Sequence[ForecastSummary]) -> list[str]:
    """Return a sentence for each problem. Having no file is not one."""
    boundaries, error = try_load_boundaries(settings)
    if error:
        return [f"{error} Until then there are no districts, and zones are judged by their stations."]
    if boundaries is None or not boundaries.areas:
        return []
    stations = [station for summary in summaries for station in summary.region.stations]
    points = [(station.latitude, station.longitude) for station in stations]
    points = [(latitude, longitude) for latitude, longitude in points if latitude is not None and longitude is not None]
    problems = []
    if points and not boundaries.is_near_any(points, MAX_STATION_DISTANCE_DEGREES):
        problems.append("No area of `map.boundaries` is near a station. GeoJSON has the longitude before the latitude.")
    zones = {zone for summary in summaries for zone in summary.alert_outlook.zones}
    has_area_rules = any(rule.has_area_criterion for rule in settings.alerts.build_policy().rules)
    if has_area_rules and (missing_zones := zones - boundaries.areas.keys()):
        problems.append(
            f"`map.boundaries` has no area named {format_zone_names(missing_zones)}, "
            "so the rules that ask for an area or a population count stations there."
        )
    return problems
