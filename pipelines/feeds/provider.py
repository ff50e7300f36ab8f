"""The base classes of all providers."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec.structs import astuple

from ...models.core.quality_control import REVISION_WINDOW_HOURS
from ...models.core.region import Station, compute_distance_km
from ...models.errors import SmogcastError
from ...models.hours import to_hour
from ...state.feeds import FeedCheckpoints
from ...state.readings import Readings
from .. import drop_directory
from ..readers.formats.rows import MALFORMED_DATA_ERRORS
from ..readers.options import parse_variable_assignments
from ..readers.units import use_corrections
from ..settings.feeds import COMMON_SETTING_KEYS, CORRECTION_SETTING_KEYS, FeedSettings
from .client import HttpClient, compute_digest
from .errors import FatalFeedError
from .poll_state import PollState
from .readings import assign_location, merge_readings, select_variables

CATALOGUE_TTL_HOURS = 30 * 24
MAX_CATCH_UP_HOURS = 90 * 24
"""The longest outage whose data a poll still fetches."""
MAX_PAGES = 50
GRIB_INDEX_SUFFIXES = (".idx", ".index")
RUN_LENGTH_HOURS = 96
"""The stored length of a model run: the forecast horizon, plus a day for the run to be published and replaced."""


@dataclass(frozen=True)
class Task:
    """A download that is stored, or fails, atomically.

    Attributes:
        name: Describes the download in messages, and is part of its checkpoint key.
        fetch: Returns the readings, or None if they are unchanged since the last call.
        is_one_time: Whether the task is skipped once it has succeeded. All backfill tasks are.
        scope: A further part of the checkpoint key: with another scope, the task counts as not done.
        delay_hours: Overrides the provider's `delay_hours`.
        may_be_unpublished: Whether an empty response is expected, and gives no warning.
        cutoff: The time after which the source can hold no measurement, if that may be before the poll.
    """

    name: str
    fetch: Callable[[], Readings | None]
    is_one_time: bool = False
    scope: object = None
    delay_hours: int | None = None
    may_be_unpublished: bool = False
    cutoff: datetime | None = None


@dataclass(frozen=True)
class Sensor:
    """One instrument at a station. `id` is the provider's identifier for fetching its values."""

    id: str
    variable: str
    station: Station


class Provider(ABC):
    """A source of live data. An instance serves one poll session. Hours are the indices of `models.hours`.

    Attributes:
        credit: The source and its licence, as shown in outputs.
        terms_of_use: Restrictions that `smogcast init` prints.
        api_key_variable: The environment variable that holds the API key.
        setting_keys: The settings that apply to this provider, besides `COMMON_SETTING_KEYS`.
        rate_limits: The provider's limits, as (call count, window in seconds).
        delay_hours: The usual publication delay, from the end of an hour or the start of a run.
        lookback_hours: How long before the latest value a poll starts, to fetch late and revised values.
        stale_after_hours: The age beyond `delay_hours` at which the latest value or run makes the feed stale.
        history_days: The length of the backfill.
        max_daily_backfill_downloads: Limits the backfill, to leave part of a daily quota for the polls.
        uses_weather_sites: Whether the values are for weather sites rather than stations.
        is_chemistry_model: Whether the values at those sites are pollutants rather than weather.
        incomplete_reason: Set by a task that fetched only part of its data. That part is stored, and the task retried.
    """

    credit: ClassVar[str] = ""
    terms_of_use: ClassVar[str] = ""
    api_key_variable: ClassVar[str] = ""
    setting_keys: ClassVar[Sequence[str]] = ("url",)
    rate_limits: ClassVar[Sequence[tuple[int, float]]] = ((20, 1),)
    delay_hours: int = 1
    lookback_hours: ClassVar[int] = REVISION_WINDOW_HOURS
    stale_after_hours: ClassVar[int] = 10
    history_days: int = 730
    max_daily_backfill_downloads: float = math.inf
    uses_weather_sites: ClassVar[bool] = False
    is_chemistry_model: ClassVar[bool] = False

    def __init__(
        self,
        feed: FeedSettings,
        pollutants: Sequence[str],
        now: datetime,
        checkpoints: FeedCheckpoints,
        sites: Sequence[Station],
        poll_state: PollState,
    ) -> None:
        self.feed = feed
        self.pollutants = tuple(pollutants)
        self.now = now
        self.current_hour = to_hour(now)
        self.checkpoints = checkpoints
        self.sites = tuple(sites)
        self.poll_state = poll_state
        if feed.delay_hours is not None:
            self.delay_hours = feed.delay_hours
        if feed.history_days is not None:
            self.history_days = feed.history_days

        # Part of stored checkpoint keys, so it must remain False for a provider of station data.
        self._sites_scope = self.sites if self.uses_weather_sites else False
        settings_json = feed.model_dump_json(exclude={"timeout", "credit"})
        self.settings_digest = compute_digest(settings_json, self.pollutants, self._sites_scope)
        self.http = HttpClient(feed.timeout, self.rate_limits, poll_state, checkpoints, self.settings_digest)
        self.api_key = os.environ.get(self.api_key_variable, "").strip()
        if self.api_key:
            self.http.secrets.append(self.api_key)

        unused_keys = sorted(
            feed.model_fields_set - {*COMMON_SETTING_KEYS, *CORRECTION_SETTING_KEYS, *self.setting_keys}
        )
        self.warnings = [f"`{key}` does not apply to {feed.provider}." for key in unused_keys if getattr(feed, key)]
        self.incomplete_reason = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    @abstractmethod
    def recent(self, since: int) -> Iterable[Task]:
        """Return the tasks of a poll, which cover the hours from `since` on."""

    def history(self, start: int, stop: int) -> Iterable[Task]:
        """Return the tasks of a backfill, which cover the hours `range(start, stop)`."""
        return ()

    def fetch_task(self, task: Task) -> Readings | None:
        """Call `task.fetch` with the feed's `unit` and `scale` applied to every value that is parsed."""
        factors = {name: float(factor) for name, factor in parse_variable_assignments(self.feed.scale).items()}
        with use_corrections(units=parse_variable_assignments(self.feed.unit), factors=factors):
            return task.fetch()

    def compute_poll_start_hour(self, newest_hour: int) -> int:
        """Return the first hour to poll if the stored data end at `newest_hour`.

        Hours before the first poll's lookback are left to the backfill.
        """
        first_poll_hour = self.checkpoints.get("first poll", self.current_hour)
        min_start_hour = max(first_poll_hour - self.lookback_hours, self.current_hour - MAX_CATCH_UP_HOURS)
        max_start_hour = self.current_hour - self.lookback_hours
        return min(max(newest_hour - self.lookback_hours, min_start_hour), max_start_hour)

    def compute_series_start_hour(self, location_id: str, variable: str) -> int:
        """Return the first hour to poll for one series, which is earlier if that series alone had an outage."""
        stored_id = self.feed.rename.get(location_id, location_id)
        _, newest_hour = self.checkpoints.get(f"span {stored_id} {variable}", (0, self.current_hour))
        return self.compute_poll_start_hour(newest_hour)

    def server(self, default_url: str) -> str:
        """Return the base URL: the feed's `url` setting, or else `default_url`."""
        return (self.feed.url or default_url).rstrip("/")

    def format_error(self, error: Exception) -> str:
        """Return a one-line message without secrets. Any foreign exception is attributed to the response."""
        message = self.http.redact_secrets(str(error))
        if isinstance(error, SmogcastError):
            return message
        return f"unexpected response ({type(error).__name__}: {message:.160})"

    def create_file_tasks(self, reader: Callable[[Path], Readings]) -> Iterator[Task]:
        """Yield a one-time task for the current version of each file under the feed's `folder`, oldest first."""
        directory = self.feed.folder
        if directory is None:
            raise FatalFeedError("the feed needs a `folder`")
        if not directory.is_dir():
            raise FatalFeedError(f"there is no folder {directory}")
        for file in drop_directory.list_files(directory, lambda error: self.warnings.append(f"Cannot list: {error}.")):
            if file.path.suffix not in GRIB_INDEX_SUFFIXES:
                yield Task(
                    str(file.path.relative_to(directory)),
                    partial(file.read, reader),
                    is_one_time=True,
                    scope=(file.readable_size, file.version.mtime_ns, self._sites_scope),
                    cutoff=file.get_measurement_cutoff(self.now),
                )


class Network(Provider):
    """A provider with a catalogue of stations, from which the settings select."""

    setting_keys = "url", "radius_km", "stations"

    @cached_property
    def catalogue_errors(self) -> list[str]:
        """A message for each station whose sensors `catalogue` could not download. The next poll tries again."""
        return []

    @property
    def catalogue_key(self) -> str:
        """The checkpoint that caches the requested sensors."""
        return f"sensors {self.settings_digest}"

    @property
    def catalogue_keys(self) -> list[str]:
        """All checkpoints that `catalogue` fills and that a download needs."""
        return [self.catalogue_key]

    @abstractmethod
    def catalogue(self) -> Iterable[Sensor]:
        """Download the list of sensors. Those of stations that fail `is_station_requested` may be omitted."""

    def is_station_requested(self, station: Station) -> bool:
        if self.feed.stations:
            return station.id in self.feed.stations
        if self.feed.near is None or station.latitude is None or station.longitude is None:
            return False
        return bool(compute_distance_km(*self.feed.near, station.latitude, station.longitude) <= self.feed.radius_km)

    def select_sensors(self) -> list[Sensor]:
        """Return the requested sensors, lowest id first. They are cached for `CATALOGUE_TTL_HOURS`."""
        if not (self.feed.near or self.feed.stations):
            raise FatalFeedError("the feed needs `near = [LAT, LON]` or a list of `stations`")
        cached_hour, records = self.checkpoints.get(self.catalogue_key, (None, []))
        if cached_hour is None or self.current_hour - cached_hour >= CATALOGUE_TTL_HOURS:
            try:
                records = self._renew_catalogue(records)
            except Exception as error:
                if not records:
                    raise
                self.warnings.append(f"The list of stations could not be renewed: {self.format_error(error)}.")

        sensors = [Sensor(sensor_id, variable, Station(*fields)) for sensor_id, variable, fields in records]
        missing_ids = set(self.feed.stations) - {sensor.station.id for sensor in sensors}
        if missing_ids:
            self.warnings.append(f"The provider has no sensor for these stations: {', '.join(sorted(missing_ids))}.")
        return sorted(sensors, key=lambda sensor: (len(sensor.id), sensor.id))

    def _renew_catalogue(self, old_records: list[Any]) -> list[Any]:
        """Download and cache the sensors' records. An incomplete list keeps `old_records`, and expires in an hour."""
        records = [(sensor.id, sensor.variable, astuple(sensor.station)) for sensor in self._fetch_sensors()]
        cached_hour = self.current_hour
        if self.catalogue_errors:
            self.warnings.extend(f"No list of sensors for {message}." for message in self.catalogue_errors)
            records = list({tuple(record[:2]): record for record in [*old_records, *records]}.values())
            cached_hour -= CATALOGUE_TTL_HOURS - 1
        self.checkpoints[self.catalogue_key] = cached_hour, records
        return records

    def _fetch_sensors(self) -> list[Sensor]:
        """Return the catalogue's sensors for the requested stations and pollutants, without duplicates."""
        unique_sensors = {
            sensor.id + sensor.variable: sensor for sensor in self.catalogue() if sensor.variable in self.pollutants
        }
        sensors = [sensor for sensor in unique_sensors.values() if self.is_station_requested(sensor.station)]
        if not sensors and self.catalogue_errors:
            raise FatalFeedError(self.catalogue_errors[0])
        if not sensors:
            raise FatalFeedError(f"no station there measures {' or '.join(self.pollutants)}; try a larger radius")
        return sensors

    def group_sensors_by_series(self) -> dict[str, list[Sensor]]:
        """Return the requested sensors by the name of their series, "STATION VARIABLE"."""
        sensors_by_series: dict[str, list[Sensor]] = {}
        for sensor in self.select_sensors():
            sensors_by_series.setdefault(f"{sensor.station.id} {sensor.variable}", []).append(sensor)
        return sensors_by_series

    def fetch_merged_series(
        self, sensors: Sequence[Sensor], fetch: Callable[[Sensor], Readings | None]
    ) -> Readings | None:
        """Fetch the `sensors` of one series, and take each hour from the first that has a valid value.

        Returns:
            The merged series, or None if `fetch` reports every sensor as unchanged.
        """
        parts = []
        errors = []
        for sensor in sensors:
            try:
                readings = fetch(sensor)
            except FatalFeedError:
                raise
            except (SmogcastError, *MALFORMED_DATA_ERRORS) as error:
                errors.append(error)
                continue
            if readings is not None:
                parts.append(assign_location(select_variables(readings, [sensor.variable]), sensor.station))
        if errors:
            if all(part.rows.empty for part in parts):
                raise errors[0]
            self.incomplete_reason = f"one of its sensors failed: {self.format_error(errors[0])}"
        return merge_readings(parts, prefer_valid=True) if parts else None
