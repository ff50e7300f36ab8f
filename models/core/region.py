"""Where a forecast is made: stations, weather sites, and the region that pools them."""

from typing import Literal

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike

from .stored import StoredRecord

EARTH_RADIUS_KM = 6371
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180


class Station(StoredRecord, frozen=True):
    """A monitoring station. `type` is `background`, `traffic`, `industrial`, `rural` or empty when unknown."""

    id: str = field(name="id")
    name: str = field(name="name", default="")
    latitude: float | None = field(name="latitude", default=None)
    longitude: float | None = field(name="longitude", default=None)
    type: str = field(name="type", default="")
    zone: str = field(name="zone", default="")

    @property
    def label(self) -> str:
        """The name with the id, as in `Market Square (PL0012)`; only the id if there is no other name."""
        return self.id if self.name in ("", self.id) else f"{self.name} ({self.id})"


class Exclusion(StoredRecord, frozen=True):
    """Readings that the user excludes in `range(start_hour, stop_hour)`. A `variable` of None means all variables."""

    station: str = field(name="station")
    variable: str | None = field(name="variable")
    start_hour: int = field(name="start")
    stop_hour: int = field(name="stop")


class SourceMapping(StoredRecord, frozen=True):
    """Maps `variables` at the archive's `location` to station or site `location_index` in a `table` of `Arrivals`."""

    table: Literal["readings", "weather", "nwp", "outside"] = field(name="part")
    location: str = field(name="place")
    location_index: int = field(name="index")
    variables: tuple[str, ...] = field(name="variables")


class Region(StoredRecord, frozen=True):
    """Nearby stations that share their models. The tuples name the axes of every array made for the region.

    Attributes:
        pollutants: The variables that are forecast.
        measured_variables: `pollutants` first, then other variables at the stations, which serve as predictors.
        sites: The locations that have weather data; empty without weather.
        nearest_site_indices: For each station, the index of its nearest site; empty without sites.
        weather_variables: The variables at sites, measured or forecast.
        timezone: The IANA timezone of civil time, which traffic follows.
        country: The ISO 3166 code that selects the public holidays.
        day_offset: The legal day's fixed offset from UTC, in hours.
        bulletin_hour: The hour of the official forecast, counted from the start of the legal day.
        site_groups: The indices of the sites that are different weather models at one position, for each such position.
        outside_variables: The stored names of the outside forecasts' pollutants; see `OutsideVariable`.
        blended_forecasts: The names of those forecasts that are members of the blend.
    """

    name: str = field(name="name")
    stations: tuple[Station, ...] = field(name="stations")
    pollutants: tuple[str, ...] = field(name="pollutants")
    measured_variables: tuple[str, ...] = field(name="measured")
    sites: tuple[str, ...] = field(name="sites", default=())
    nearest_site_indices: tuple[int, ...] = field(name="site_of", default=())
    weather_variables: tuple[str, ...] = field(name="weather", default=())
    timezone: str = field(name="timezone", default="UTC")
    country: str = field(name="country", default="")
    day_offset: int = field(name="day_offset", default=0)
    bulletin_hour: int = field(name="bulletin_hour", default=9)
    exclusions: tuple[Exclusion, ...] = field(name="exclusions", default=())
    sources: tuple[SourceMapping, ...] = field(name="sources", default=())
    site_groups: tuple[tuple[int, ...], ...] = field(name="site_groups", default=())
    outside_variables: tuple[str, ...] = field(name="outside_variables", default=())
    blended_forecasts: tuple[str, ...] = field(name="blended_forecasts", default=())

    @property
    def station_ids(self) -> tuple[str, ...]:
        return tuple(station.id for station in self.stations)

    @property
    def axes(self) -> tuple[tuple[str, ...], ...]:
        """The axis labels, which a trained model must match in order to forecast for the region."""
        return self.station_ids, self.pollutants, self.measured_variables, self.sites, self.weather_variables

    def is_bulletin_hour(self, hour: int) -> bool:
        """Return whether the issue at `hour` is the daily bulletin."""
        return (hour + self.day_offset) % 24 == self.bulletin_hour

    def is_learning_hour(self, hour: int) -> bool:
        """Return whether the issue at `hour` may update learned state: the bulletin, and one rotating hour a day."""
        day, hours_since_bulletin = divmod(hour + self.day_offset - self.bulletin_hour, 24)
        rotating_hour = 1 + day * 7 % 23
        return hours_since_bulletin in (0, rotating_hour)

    def count_hours_since_learning(self, hour: int) -> int:
        """Return the hours from the last learning hour before `hour` to `hour`."""
        return next(age for age in range(1, 25) if self.is_learning_hour(hour - age))


def compute_distance_km(
    latitude: ArrayLike, longitude: ArrayLike, latitude2: ArrayLike, longitude2: ArrayLike
) -> np.ndarray:
    """Return the great-circle distance between points in degrees. The arguments broadcast."""
    lat1, lon1, lat2, lon2 = map(np.radians, (latitude, longitude, latitude2, longitude2))
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine))


def to_unit_vectors(points: np.ndarray) -> np.ndarray:
    """Convert `[point, (latitude, longitude)]` in degrees to `[point, (x, y, z)]` on the unit sphere."""
    latitudes, longitudes = np.radians(points).T
    return np.column_stack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
    )
