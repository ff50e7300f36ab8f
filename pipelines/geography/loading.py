"""Loading `map.boundaries`. A bad file stops what was asked for by name, but never a forecast or a warning."""

from copy import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.alerts.assessment import get_zone_membership
from ...models.alerts.detection import AlertPolicy
from ...models.core.region import Region
from ...models.errors import InputError
from ..settings import Settings
from ..settings.geography import MapSettings

if TYPE_CHECKING:
    from .boundaries import Boundaries

ZONE_CELL_COUNT = 400
"""Enough to resolve 100 km² in a region of 20,000 km²."""


def load_boundaries(settings: Settings) -> Boundaries | None:
    """Return the boundaries, or None if the settings name no file.

    Raises:
        InputError: The file cannot be used.
    """
    boundaries, error = try_load_boundaries(settings)
    if error:
        raise InputError(error)
    return boundaries


def try_load_boundaries(settings: Settings) -> tuple[Boundaries | None, str]:
    """Return the boundaries, or else None and why the file cannot be used. It is read again only when it changes."""
    if settings.map.boundaries is None:
        return None, ""
    path = settings.folder / settings.map.boundaries
    try:
        status = path.stat()
    except OSError:
        return _read_boundaries.__wrapped__(path, settings.map, None)
    return _read_boundaries(path, settings.map, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=2)
def _read_boundaries(path: Path, settings: MapSettings, file_version: object) -> tuple[Boundaries | None, str]:
    from .boundaries import Boundaries
    from .geojson import read_areas

    try:
        return Boundaries(read_areas(path, settings)), ""
    except InputError as error:
        return None, str(error)


def add_zone_cells(policy: AlertPolicy, settings: Settings, region: Region) -> AlertPolicy:
    """Return `policy` with the cells of the region's zones that have a boundary, if any rule needs them."""
    if not any(rule.has_area_criterion for rule in policy.rules):
        return policy
    boundaries, _ = try_load_boundaries(settings)
    if boundaries is None:
        return policy
    zones, _ = get_zone_membership(region)
    cells_by_zone = {zone: boundaries.get_cells(zone, ZONE_CELL_COUNT) for zone in zones if zone in boundaries.areas}
    return replace(policy, cells_by_zone=cells_by_zone)
