"""The maps that this process drew last. Drawing one takes seconds on a large network."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from threading import Lock
from typing import NamedTuple

from ....models.hours import to_date, to_hour
from ....state.forecasts import IssueKey
from ...geography.loading import try_load_boundaries
from ...health.checks import get_stale_timestamp
from ...settings import Settings
from ...spatial.outlook import SpatialOutlook
from .layers import ForecastMap, LayerKey, build_forecast_map

MAX_CACHED_MAPS = 4

log = logging.getLogger(__name__)

_entries: list[tuple[object, ForecastMap | None]] = []
"""Each map with its key, the most recently used first."""
_entries_lock = Lock()
_build_lock = Lock()


def create_map_key(settings: Settings, issue_keys: Sequence[IssueKey], now: datetime) -> object:
    """Return a value that changes whenever the interpolation of `issue_keys`, as read at `now`, does."""
    issue_keys = sorted(issue_keys)
    stale_flags = [now.timestamp() >= get_stale_timestamp(key.issue_hour + 1) for key in issue_keys]
    today = to_date(to_hour(now), settings.day_offset)
    boundaries, _ = try_load_boundaries(settings)
    return settings.store, issue_keys, stale_flags, today, settings.places, settings.alerts, boundaries


class MapSource(NamedTuple):
    """A map that may not be drawn yet.

    Attributes:
        key: From `create_map_key`.
        layer_keys: The pollutants and days that may be shown; None for all.
    """

    key: object
    load_spatial_outlook: Callable[[], SpatialOutlook]
    layer_keys: set[LayerKey] | None = None

    @property
    def is_cached(self) -> bool:
        """Whether `load_map` returns without delay."""
        return bool(_find_cached_maps(self.key))

    def load_map(self) -> ForecastMap | None:
        """Return None if there is nothing to show, or if drawing fails."""
        try:
            (forecast_map,) = _find_cached_maps(self.key) or self._build_map()
        except Exception:  # A signed bulletin must reach the public in any case.
            log.exception("Drawing the map failed")
            return None
        if forecast_map is None or self.layer_keys is None:
            return forecast_map
        return forecast_map.select_layers(self.layer_keys)

    def _build_map(self) -> list[ForecastMap | None]:
        with _build_lock:
            if cached_maps := _find_cached_maps(self.key):
                return cached_maps
            forecast_map = build_forecast_map(self.load_spatial_outlook())
            with _entries_lock:
                _entries[:] = [(self.key, forecast_map), *_entries][:MAX_CACHED_MAPS]
            return [forecast_map]


def _find_cached_maps(key: object) -> list[ForecastMap | None]:
    """Return the one map of `key`, or an empty list. It does not wait for a map that is being drawn."""
    with _entries_lock:
        _entries.sort(key=lambda entry: entry[0] != key)
        return [forecast_map for cached_key, forecast_map in _entries[:1] if cached_key == key]
