"""The stored records of bulletins. Concentrations are in µg/m³, and the `*_at` fields are Unix seconds."""

from datetime import date
from typing import Literal, get_args

from msgspec import field

from ..alerts.assessment import Outcome
from ..alerts.rules import AveragingPeriod, Threshold
from ..core.stored import StoredRecord

Level = Literal["clear", "unknown", "guideline", "limit", "information", "alert"]
LEVELS: tuple[Level, ...] = get_args(Level)
"""In ascending order of severity."""
EntrySource = Literal["guidance", "forecaster", "alert"]

type EntryKey = tuple[str, str, date]
"""A zone, a pollutant and a legal day."""


class ThresholdProbability(StoredRecord, frozen=True):
    """The probability that a zone exceeds `threshold`.

    Attributes:
        station_name: The station that is likeliest to exceed it.
        is_any_station: Whether one station is enough. Otherwise the rule requires several at once.
        is_by_area: Whether the area or population above the threshold decides, and not the stations.
    """

    threshold: Threshold = field(name="threshold")
    probability: float = field(name="chance")
    outcome: Outcome = field(name="outcome")
    station_name: str = field(name="station")
    is_any_station: bool = field(name="any_station")
    is_by_area: bool = field(name="by_area", default=False)


class ZoneGuidance(StoredRecord, frozen=True):
    """The model's forecast of one pollutant in one zone on one day.

    Attributes:
        period: The averaging period of the legal statistic.
        threshold: The most severe threshold that is, or is expected to be, exceeded.
        probabilities: One for each threshold in force, in ascending order of severity.
        value, q10, q90: The legal statistic at the highest of the stations that count for `threshold`.
        peak_hour: The hour that is, or ends, the highest mean; None for a daily mean.
        index_concentrations: By index scale, the concentration that it classifies.
    """

    zone: str = field(name="zone")
    pollutant: str = field(name="pollutant")
    day: date = field(name="day")
    period: AveragingPeriod = field(name="period")
    level: Level = field(name="level", default="unknown")
    threshold: Threshold | None = field(name="threshold", default=None)
    probabilities: tuple[ThresholdProbability, ...] = field(name="chances", default=())
    issue_hour: int | None = field(name="issued", default=None)
    value: float | None = field(name="value", default=None)
    q10: float | None = field(name="q10", default=None)
    q90: float | None = field(name="q90", default=None)
    station_id: str = field(name="station", default="")
    station_name: str = field(name="name", default="")
    peak_hour: int | None = field(name="peak_hour", default=None)
    index_concentrations: dict[str, float] = field(name="index_concentrations", default={})

    @property
    def key(self) -> EntryKey:
        return self.zone, self.pollutant, self.day

    @property
    def measured_threshold(self) -> Threshold | None:
        """The most severe threshold that the readings have already exceeded."""
        exceeded = [item.threshold for item in self.probabilities if item.outcome == Outcome.EXCEEDED]
        return exceeded[-1] if exceeded else None

    def find_probability(self, threshold: Threshold | None) -> ThresholdProbability | None:
        return next((item for item in self.probabilities if item.threshold == threshold), None)


class Override(StoredRecord, frozen=True):
    """A forecaster's own forecast. A `threshold` of None means below all thresholds. `reason` is never published."""

    zone: str = field(name="zone")
    pollutant: str = field(name="pollutant")
    day: date = field(name="day")
    threshold: Threshold | None = field(name="threshold")
    value: float | None = field(name="value")
    reason: str = field(name="reason")


class BulletinEntry(StoredRecord, frozen=True):
    """What a bulletin says of one zone, pollutant and day, with the `guidance` beside it.

    Attributes:
        source: What determined the entry: the guidance, an `Override`, or an alert in force.
        value: The legal statistic; None if only the level is known.
        indices: The pollutant's index, by scale.
        reason, author: Those of an override. They are never published.
    """

    guidance: ZoneGuidance = field(name="guidance")
    source: EntrySource = field(name="source")
    level: Level = field(name="level")
    threshold: Threshold | None = field(name="threshold")
    value: float | None = field(name="value")
    indices: dict[str, int] = field(name="indices")
    reason: str = field(name="reason", default="")
    author: str = field(name="author", default="")


class Passage(StoredRecord, frozen=True):
    """Part of a discussion. `is_generated` is false for a forecaster's own text."""

    language: str = field(name="language")
    text: str = field(name="text")
    is_generated: bool = field(name="generated")


class Bulletin(StoredRecord, frozen=True):
    """One published version of a day's bulletin.

    Attributes:
        signed_by: Empty if a setting published it.
        discussions: By the language of the page that shows them.
        warning_ids: The alert messages that were in force once it was signed.
    """

    day: date = field(name="day")
    version: int = field(name="version")
    signed_at: float = field(name="signed_at")
    signed_by: str = field(name="signed_by")
    expires_at: float = field(name="expires_at")
    is_exercise: bool = field(name="exercise")
    index_scale: str = field(name="index")
    entries: tuple[BulletinEntry, ...] = field(name="entries")
    discussions: dict[str, tuple[Passage, ...]] = field(name="discussions")
    warning_ids: tuple[str, ...] = field(name="warnings", default=())

    @property
    def id(self) -> str:
        return f"{self.day}-v{self.version}"

    @property
    def is_automatic(self) -> bool:
        return not self.signed_by


class LevelValue(StoredRecord, frozen=True):
    level: Level = field(name="level")
    value: float | None = field(name="value")


class ZoneResult(StoredRecord, frozen=True):
    """What was measured in a zone on a past day, and what was forecast on the day before.

    Attributes:
        station_name: Where `measured.value` was measured.
        measured_threshold: The threshold behind `measured.level`.
        signed: The entry of the last version that a forecaster signed before the day began.
        guidance: The guidance beside that entry, or else that of the bulletin hour.
    """

    zone: str = field(name="zone")
    pollutant: str = field(name="pollutant")
    day: date = field(name="day")
    period: AveragingPeriod = field(name="period")
    measured: LevelValue = field(name="measured")
    station_name: str = field(name="name")
    guidance: LevelValue | None = field(name="guidance", default=None)
    signed: LevelValue | None = field(name="signed", default=None)
    is_overridden: bool = field(name="overridden", default=False)
    measured_threshold: Threshold | None = field(name="threshold", default=None)


def get_severity_rank(threshold: Threshold | None) -> tuple[int, float, int, int]:
    """Return `threshold.severity_rank`, or a rank below all of them for None."""
    return threshold.severity_rank if threshold else (-1, 0, 0, 0)
