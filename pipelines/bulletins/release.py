"""The public form of a bulletin. These types have no field for a name, a reason or the guidance.

Their attribute names are the keys of the public JSON.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from ...models.alerts.indices import INDEX_BAND_NAMES, INDEX_BANDS, get_band_name
from ...models.alerts.records import format_timestamp
from ...models.bulletins.records import LEVELS, Bulletin, BulletinEntry, Level
from ..text import format_concentration

ADVICE_LEVELS = ("low", "moderate", "high", "very_high")
ADVICE_BY_BAND = {"eaqi": (0, 0, 1, 2, 3, 3), "daqi": (0, 1, 2, 3), "us_aqi": (0, 1, 2, 3, 3, 3)}
"""For each band of a scale, an index into `ADVICE_LEVELS`."""
MIN_ADVICE_BY_LEVEL = {"guideline": 1, "limit": 1, "information": 2, "alert": 3}
GRADES_BY_BAND = {"eaqi": (1, 2, 3, 4, 5, 6), "daqi": (1, 3, 4, 6), "us_aqi": (1, 3, 4, 4, 5, 6)}
"""For each band of a scale, its colour among the six of the style sheet."""


class AirIndex(Struct, frozen=True):
    """An index `value`, its `band`, the `pollutant` that determines it, and its `grade` from 1 (best) to 6."""

    value: int
    band: str
    pollutant: str
    grade: int


class PublicForecast(Struct, frozen=True):
    """One pollutant. `value` is its legal statistic over `period`, and `threshold` that of `level`, in µg/m³."""

    pollutant: str
    period: str
    value: int | None
    level: Level
    threshold: float | None


class PublicDay(Struct, frozen=True):
    """One zone on one day. `advice` is one of `ADVICE_LEVELS`, or None if the forecast is incomplete."""

    zone: str
    date: date
    level: Level
    index: AirIndex | None
    advice: str | None
    pollutants: list[PublicForecast]


class PublicPassage(Struct, frozen=True):
    language: str
    text: str


class PublicBulletin(Struct, frozen=True):
    """`highest` has the worst zone of each day, and `zones` the days of each zone. Times are ISO 8601 in UTC."""

    id: str
    date: date
    version: int
    issued: str
    expires: str
    automatic: bool
    exercise: bool
    index_scale: str
    highest: list[PublicDay]
    zones: dict[str, list[PublicDay]]
    discussion: dict[str, list[PublicPassage]]


def create_air_index(scale: str, value: int, pollutant: str) -> AirIndex:
    grade = GRADES_BY_BAND[scale][_get_band_index(scale, value)]
    return AirIndex(value, get_band_name(scale, value), pollutant, grade)


def find_air_index(entries: Sequence[BulletinEntry], scale: str) -> AirIndex | None:
    """Return the highest index of `entries`. If one lacks its index, there is none unless another is an exceedance."""
    covered = [entry for entry in entries if entry.guidance.pollutant in INDEX_BANDS[scale]]
    known = [entry for entry in covered if scale in entry.indices]
    if not known or (len(known) < len(covered) and not any(entry.threshold for entry in known)):
        return None
    highest = max(known, key=lambda entry: (entry.indices[scale], LEVELS.index(entry.level)))
    return create_air_index(scale, highest.indices[scale], highest.guidance.pollutant)


def create_public_bulletin(bulletin: Bulletin, first_day: date) -> PublicBulletin:
    """Return the public form of `bulletin`, without the days before `first_day`."""
    groups: dict[tuple[str, date], list[BulletinEntry]] = defaultdict(list)
    for entry in bulletin.entries:
        if entry.guidance.day >= first_day:
            groups[entry.guidance.zone, entry.guidance.day].append(entry)
    zones: dict[str, list[PublicDay]] = defaultdict(list)
    zones_by_day: dict[date, list[PublicDay]] = defaultdict(list)
    for (zone, day), entries in sorted(groups.items()):
        public_day = _create_public_day(entries, bulletin.index_scale)
        zones[zone].append(public_day)
        zones_by_day[day].append(public_day)

    return PublicBulletin(
        id=bulletin.id,
        date=bulletin.day,
        version=bulletin.version,
        issued=format_timestamp(bulletin.signed_at),
        expires=format_timestamp(bulletin.expires_at),
        automatic=bulletin.is_automatic,
        exercise=bulletin.is_exercise,
        index_scale=bulletin.index_scale,
        highest=[max(days, key=_get_severity) for _, days in sorted(zones_by_day.items())],
        zones=dict(zones),
        discussion={
            language: [PublicPassage(passage.language, passage.text) for passage in passages]
            for language, passages in bulletin.discussions.items()
        },
    )


def _get_severity(day: PublicDay) -> tuple[int, int, int]:
    """Return a sort key: the level, the index, and then the value of the pollutant that determines the index."""
    if day.index is None:
        return LEVELS.index(day.level), 0, 0
    value = next(item.value for item in day.pollutants if item.pollutant == day.index.pollutant)
    return LEVELS.index(day.level), day.index.value, value or 0


def _create_public_day(entries: Sequence[BulletinEntry], scale: str) -> PublicDay:
    entries = sorted(entries, key=lambda entry: LEVELS.index(entry.level), reverse=True)
    level = entries[0].level
    index = find_air_index(entries, scale)
    advice_indices = [MIN_ADVICE_BY_LEVEL[level]] if level in MIN_ADVICE_BY_LEVEL else []
    if index:
        advice_indices.append(ADVICE_BY_BAND[scale][_get_band_index(scale, index.value)])
    forecasts = [
        PublicForecast(
            pollutant=entry.guidance.pollutant,
            period=entry.guidance.period,
            value=None if entry.value is None else int(format_concentration(entry.value)),
            level=entry.level,
            threshold=entry.threshold.value if entry.threshold else None,
        )
        for entry in entries
    ]
    advice = ADVICE_LEVELS[max(advice_indices)] if advice_indices else None
    return PublicDay(entries[0].guidance.zone, entries[0].guidance.day, level, index, advice, forecasts)


def _get_band_index(scale: str, value: int) -> int:
    return next(index for index, upper_bound in enumerate(INDEX_BAND_NAMES[scale]) if value <= upper_bound)
