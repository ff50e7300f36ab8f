"""Pending series: those with too few values to tell a new station, site or variable from a mistyped name.

They stay in the archive, and join their region with all their values once they have enough.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..models.core.quality_control import LOOKBACK_HOURS
from ..models.core.variables import POLLUTANTS
from ..state import locations
from ..state.locations import MIN_VALUE_COUNT, SeriesInfo
from ..state.store import Store
from .outside_sources import is_named_forecast
from .settings import Settings
from .text import suggest_close_match

MIN_FORECAST_VALUE_COUNT = 400
"""Exceeds the size of a few NWP runs, so that one run under a mistyped site id cannot displace the site in use."""


def split_series(store: Store, settings: Settings) -> tuple[list[SeriesInfo], list[SeriesInfo]]:
    """Return the established series and the pending ones.

    A series is pending below `MIN_VALUE_COUNT` values, unless it has half as many as the longest comparable series.
    So a new store starts at once, as does a declared location, whose series are compared only with each other.
    """
    all_series = locations.list_series(store)
    declared_ids = _find_declared_ids(store, settings)
    pollutant_counts = [series.value_count for series in all_series if _is_pollutant_reading(series)]
    max_pollutant_count = max(pollutant_counts, default=0)
    max_count = max((series.value_count for series in all_series), default=0)
    max_count_by_location: dict[str, int] = defaultdict(int)
    max_forecast_count_by_variable: dict[str, int] = defaultdict(int)
    for series in all_series:
        max_count_by_location[series.location_id] = max(max_count_by_location[series.location_id], series.value_count)
        if series.is_forecast:
            previous_max = max_forecast_count_by_variable[series.variable]
            max_forecast_count_by_variable[series.variable] = max(previous_max, series.value_count)

    def get_required_count(series: SeriesInfo) -> float:
        if is_named_forecast(series):  # It changes no model, and `describe_unknown_names` reports a mistyped id.
            return 0
        reference_count = max_pollutant_count if _is_pollutant_reading(series) else max_count
        if series.location_id in declared_ids:
            return min(MIN_VALUE_COUNT, reference_count / 2, max_count_by_location[series.location_id] / 2)
        required_count = min(MIN_VALUE_COUNT, reference_count / 2)
        if not series.is_forecast:
            return required_count
        return max(required_count, min(MIN_FORECAST_VALUE_COUNT, max_forecast_count_by_variable[series.variable] / 2))

    established = [series for series in all_series if series.value_count >= get_required_count(series)]
    pending = [series for series in all_series if series.value_count < get_required_count(series)]
    return established, pending


def describe_pending_series(store: Store, settings: Settings, hour: int | None = None) -> list[str]:
    """Return a message for each location with pending series; with `hour`, only for those that reach its last week."""
    established, pending = split_series(store, settings)
    series_by_location: dict[str, list[SeriesInfo]] = defaultdict(list)
    for series in pending:
        is_recent = hour is None or series.last_hour >= hour - LOOKBACK_HOURS
        station = settings.stations.get(series.location_id)
        if is_recent and (station is None or station.active):
            series_by_location[series.location_id].append(series)
    established_ids = {series.location_id for series in established}
    return [_format_message(location_id, series, established_ids) for location_id, series in series_by_location.items()]


def _format_message(location_id: str, pending: Sequence[SeriesInfo], established_ids: set[str]) -> str:
    counts = ", ".join(f"{series.value_count} of {series.variable}" for series in pending)
    message = f"{location_id} has too few values to be used ({counts}). They are kept, and used once more have come."
    if location_id in established_ids:
        return message
    hint = suggest_close_match(location_id, established_ids)
    return f"{message} If the id is right, add it under [stations] to use it now.{hint}"


def _find_declared_ids(store: Store, settings: Settings) -> set[str]:
    """Return the ids that the settings name, or that have a position of their own, which a mistyped id has not."""
    positions = {
        station.id: (station.latitude, station.longitude)
        for station in locations.load_locations(store).values()
        if station.latitude is not None
    }
    position_counts = Counter(positions.values())
    located_ids = {location_id for location_id, position in positions.items() if position_counts[position] == 1}
    former_ids = {location_id for station in settings.stations.values() for location_id in station.formerly}
    return located_ids | former_ids | settings.stations.keys()


def _is_pollutant_reading(series: SeriesInfo) -> bool:
    return not series.is_forecast and series.variable in POLLUTANTS
