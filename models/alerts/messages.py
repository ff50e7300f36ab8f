"""The content of an alert message, independent of its language and format."""

import re
import unicodedata
import zlib
from typing import Literal

from msgspec import field

from ..core.region import Station
from ..core.stored import StoredRecord
from ..hours import to_time
from .rules import Threshold

MessageAction = Literal[
    "open", "update", "escalate", "ease", "correct", "unknown", "clear", "withdraw", "cancel", "doubt", "test"
]
"""`clear` is the only all-clear; `withdraw` and `cancel` end an episode without one."""


class DayOutlook(StoredRecord, frozen=True):
    """A zone's outlook for one legal day. Alert templates use these attribute names.

    Attributes:
        start: The first hour of the day.
        outcome: An `Outcome`'s label.
        chance: The exceedance probability; None if the outcome is a forecaster's judgement.
        peak: The highest mean over the threshold's period, measured or expected, in µg/m³.
        past: Whether the day has ended.
    """

    start: int = field(name="start")
    outcome: str = field(name="outcome")
    chance: float | None = field(name="chance")
    peak: float | None = field(name="peak")
    past: bool = field(name="past", default=False)


class ThresholdDay(StoredRecord, frozen=True):
    """A day's outlook for a threshold that may differ from the message's threshold."""

    threshold: Threshold = field(name="threshold")
    day: DayOutlook = field(name="day")


class AlertMessage(StoredRecord, frozen=True):
    """One message of an alert episode.

    Attributes:
        episode_id: The id that all messages of the episode share.
        is_open: Whether the episode continues after this message.
        start_hour, stop_hour: The range of hours that the message covers.
        day_offset: The UTC offset, in hours, at which that range consists of whole legal days.
        is_observed: Whether an exceedance in that range has been measured.
        probability: The highest daily exceedance probability in that range.
        peak: The highest mean over the threshold's period, measured or expected, in µg/m³.
        days: The outlook for the covered days and for the `FORECAST_DAYS`.
        stations: The stations at which the threshold is or may be exceeded.
        silent_stations: The zone's stations whose data is missing or suspect.
        lower_severity_days: The days on which only a less severe threshold is, or is expected to be, exceeded.
        revised_days: The days whose outcome revised data has reversed.
        author: The forecaster's name, if the message is a manual override.
        suspect_stations: The `stations` whose recent readings include a spike that no other station confirms.
        hour_shift_seconds: The offset of `start_hour` and `stop_hour` from whole UTC hours; see `state.timezones`.
    """

    id: str = field(name="id")
    episode_id: str = field(name="episode")
    action: MessageAction = field(name="action")
    is_open: bool = field(name="open")
    zone: str = field(name="zone")
    threshold: Threshold = field(name="threshold")
    start_hour: int = field(name="start")
    stop_hour: int = field(name="stop")
    day_offset: int = field(name="day_offset", default=0)
    is_observed: bool = field(name="observed", default=False)
    probability: float | None = field(name="chance", default=None)
    peak: float | None = field(name="peak", default=None)
    days: tuple[DayOutlook, ...] = field(name="days", default=())
    stations: tuple[Station, ...] = field(name="stations", default=())
    silent_stations: tuple[Station, ...] = field(name="silent", default=())
    lower_severity_days: tuple[ThresholdDay, ...] = field(name="milder", default=())
    revised_days: tuple[ThresholdDay, ...] = field(name="revised", default=())
    note: str = field(name="note", default="")
    author: str = field(name="author", default="")
    suspect_stations: tuple[Station, ...] = field(name="suspect", default=())
    hour_shift_seconds: int = field(name="hour_shift", default=0)

    def create_closing_message(self, action: MessageAction, message_id: str = "") -> AlertMessage:
        """Return a message that closes this message's episode, and has no outlook."""
        return AlertMessage(
            id=message_id,
            episode_id=self.episode_id,
            action=action,
            is_open=False,
            zone=self.zone,
            threshold=self.threshold,
            start_hour=self.start_hour,
            stop_hour=self.stop_hour,
            day_offset=self.day_offset,
        )


def create_episode_id(location: str, pollutant: str, hour: int) -> str:
    """Return an id that is safe in CAP, a header, a file name and a shell, for any `location` name."""
    name = f"{location}-{pollutant}"
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", ascii_name))[:40].strip("-")
    # The checksum distinguishes names that have the same slug.
    checksum = "" if slug == name else f"{zlib.crc32(name.encode()) >> 8:06x}"
    return "-".join(filter(None, [slug, checksum, f"{to_time(hour):%Y%m%d%H}"]))
