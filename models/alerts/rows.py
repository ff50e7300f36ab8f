"""The rows that `AlertOutlook` produces. Their keys are public: they appear in JSON, CSV and templates."""

from typing import TypedDict

from .rules import AveragingPeriod, ThresholdKind


class RuleRow(TypedDict):
    """The outlook for one rule, day and location.

    Attributes:
        station: The station id; empty in a zone's row.
        day: One of `FORECAST_DAYS`.
        date: The legal day in ISO 8601.
        threshold: µg/m³.
        chance: The exceedance probability.
        peak: The highest mean over `period`, in µg/m³.
        outcome: An `Outcome`'s label.
        counts: Whether the station counts for its zone; true in a zone's row.
    """

    zone: str
    station: str
    day: str
    date: str
    rule: str
    label: str
    pollutant: str
    kind: ThresholdKind
    period: AveragingPeriod
    threshold: float
    chance: float
    peak: float | None
    outcome: str
    counts: bool


class AirIndexRow(TypedDict):
    """A station's indices at one of `AIR_INDEX_TIMES`. Without data, an index is None and its band is `unknown`."""

    station: str
    day: str
    eaqi: int | None
    eaqi_band: str
    daqi: int | None
    daqi_band: str
    us_aqi: int | None
    us_aqi_band: str


class SuspectReadingRow(TypedDict):
    """`SuspectReadings`, with `start` and `stop` as ISO 8601 timestamps."""

    station: str
    pollutant: str
    start: str
    stop: str
    value: float
