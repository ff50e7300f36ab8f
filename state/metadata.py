"""The typed keys of the store's metadata table. Key names and dictionary keys are part of the store format."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from .store import Store


@dataclass(frozen=True)
class MetadataKey[T]:
    """The name and the type of one JSON value, and the `default` that applies until a value is stored."""

    name: str
    default: T

    def get(self, store: Store) -> T:
        """Return the stored value, or a copy of `default`."""
        return store.get_metadata(self.name, deepcopy(self.default))

    def get_or[V](self: MetadataKey[V | None], store: Store, fallback: V) -> V:
        """Return the value of an optional key, or `fallback` if it is None."""
        value = self.get(store)
        return fallback if value is None else value

    def set(self, store: Store, value: T) -> None:
        store.set_metadata(self.name, value)


class TickReport(TypedDict):
    """A tick's Unix time, its duration in seconds, and its error message, which is empty on success."""

    at: float
    seconds: float
    error: str


class TrainingAttempt(TypedDict):
    """The result of a region's last training.

    Attributes:
        hour: The cutoff hour.
        again: The hour at which the next training is due.
        history: A fingerprint of the training input. If it changes, training is due at once.
        error: The error message, which is empty on success.
    """

    hour: int
    again: int
    history: str
    error: str


class IngestReport(TypedDict):
    """The counts of new and revised values that `source` delivered at the Unix time `at`."""

    source: str
    at: float
    new: int
    revised: int
    notes: list[str]


class InputWarning(TypedDict):
    """A warning about delivered input, and the Unix time of its last occurrence."""

    message: str
    at: float


class InboxFileProgress(TypedDict):
    """A file that stays in the inbox: a fingerprint of the version that was read, and the warning for `status`."""

    read: list[int]
    warning: str


class ReportedChanges(TypedDict):
    """The `keys` of the guidance changes that were reported for the `bulletin` id, up to `issue_hour`."""

    bulletin: str
    issue_hour: int
    keys: list[str]


ClockSource = Literal["system", "simulated"]

WATERMARK = MetadataKey[int | None]("sealed", default=None)
"""The last issue hour whose input is final."""
FIRST_ISSUE_HOUR = MetadataKey[int | None]("began", default=None)
"""The first value that the watermark had."""
CLOCK_JUMP_HOUR = MetadataKey[int]("jumped to", default=0)
"""The issue hour after the last forward jump of the clock."""
CLOCK_SOURCE = MetadataKey[ClockSource | None]("clock source", default=None)
"""The clock of the last tick. Stores of 0.1.0 have none."""
HOUR_SHIFT_SECONDS = MetadataKey[int]("hour_shift", default=0)
"""The seconds past a whole UTC hour at which local hours start; see `timezones`."""
SOURCE_TIMEZONE = MetadataKey[str]("source_timezone", default="")
"""The timezone of the pollutant readings; empty for UTC."""

LAST_TICK = MetadataKey[TickReport | None]("tick", default=None)
LAST_VERIFICATION_DAY = MetadataKey[int | None]("verified day", default=None)
"""The day of the last successful integrity check, counted from 1970-01-01."""
LAST_CLEANUP_DAY = MetadataKey[int | None]("tidied", default=None)
"""The day on which expired data was last deleted, counted from 1970-01-01."""
LAST_RESULTS_HOUR = MetadataKey[int | None]("results hour", default=None)
"""The issue hour after which the zones' measured results were last updated."""
REPORTED_GUIDANCE_CHANGES = MetadataKey[ReportedChanges](
    "reported guidance changes", default={"bulletin": "", "issue_hour": 0, "keys": []}
)
SESSION_KEY = MetadataKey[str]("session key", default="")
"""Signs the console's cookies. A cookie authenticates only with a secret whose digest is in `credentials`."""

INGEST_REPORTS = MetadataKey[list[IngestReport]]("intake", default=[])
"""The last delivery of each recent source, newest first."""
INPUT_WARNINGS = MetadataKey[list[InputWarning]]("input warnings", default=[])
"""Newest first."""
UNFINISHED_INBOX_FILES = MetadataKey[dict[str, InboxFileProgress]]("unfinished inbox files", default={})
"""By path, relative to the inbox."""
WEATHER_SITES = MetadataKey[list[list[float]]]("weather sites", default=[])
"""The `[latitude, longitude]` of each site for which feeds download weather."""
FORECASTER_OPTIONS = MetadataKey[dict[str, Any] | None]("forecaster options", default=None)
"""The keyword arguments of a saved `Forecaster`; None in a service's store."""

INFLUX_TARGET = MetadataKey[str | None]("influx", default=None)
"""The URL and the name of the database for which entries are queued; None if InfluxDB is not configured."""
INFLUX_CHECKPOINT = MetadataKey[int | None]("influx checkpoint", default=None)
"""The Unix time of the last checkpoint point that InfluxDB acknowledged. Stores of format 1 have none."""
INFLUX_IS_READABLE = MetadataKey[bool]("influx readable", default=True)
"""Whether the credentials allow queries."""
INFLUX_LOST_AT = MetadataKey[float | None]("influx lost at", default=None)
"""The Unix time at which a loss of InfluxDB's history was last detected."""


def get_training_key(region_name: str) -> MetadataKey[TrainingAttempt | None]:
    return MetadataKey[TrainingAttempt | None](f"training {region_name}", default=None)
