"""Detection of forecasts for which the configured rules can never raise an alert."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date

from ...models.alerts.rules import Rule
from ...models.core.region import Station
from ...models.core.variables import describe_variable
from ...models.summary import ForecastSummary
from ..settings import Settings


def find_coverage_gaps(settings: Settings, summaries: Iterable[ForecastSummary], day: date) -> Iterator[str]:
    """Yield a sentence for each forecast pollutant that cannot raise an alert on `day`, anywhere or in some zones."""
    stations_by_pollutant: dict[str, dict[str, list[Station]]] = defaultdict(lambda: defaultdict(list))
    for summary in summaries:
        region = summary.region
        for station_index, pollutant_index in summary.series_indices:
            station = region.stations[station_index]
            stations_by_zone = stations_by_pollutant[region.pollutants[pollutant_index]]
            stations_by_zone[station.zone or region.name].append(station)

    active_rules = [
        rule for rule in settings.alerts.build_policy().rules if rule.sends_alerts and rule.is_in_force(day)
    ]
    for pollutant in settings.pollutants:
        label = describe_variable(pollutant).label
        rules = [rule for rule in active_rules if rule.pollutant == pollutant]
        if not rules:
            yield f"No rule can raise an alert for {label}. Add one to `rule_sets` or under [alerts.rules]."
            continue
        uncovered_zones = [
            zone
            for zone, stations in stations_by_pollutant[pollutant].items()
            if not any(_has_enough_stations(rule, stations) for rule in rules)
        ]
        if uncovered_zones:
            yield (
                f"No rule can raise an alert for {label} in {', '.join(sorted(uncovered_zones))}: too few stations "
                "count. Set `station_types` or `stations` under [alerts.rules]."
            )


def _has_enough_stations(rule: Rule, stations: list[Station]) -> bool:
    eligible_stations = [station for station in stations if rule.is_station_eligible(station)]
    return len(eligible_stations) >= rule.stations
