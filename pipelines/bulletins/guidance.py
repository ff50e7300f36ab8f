"""`Guidance`: the model's outlook for three days, by zone and by station, and a cache for long-running readers."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from threading import Lock
from typing import NamedTuple

from ...models.alerts.assessment import FORECAST_DAYS
from ...models.alerts.rules import AveragingPeriod
from ...models.bulletins.guidance import build_zone_guidance
from ...models.bulletins.records import LEVELS, EntryKey, ZoneGuidance
from ...models.errors import NotFoundError
from ...models.hours import to_date, to_hour
from ...models.summary import ForecastSummary
from ...state import forecasts
from ...state.store import Store
from ..alerts.open_alerts import list_open_alerts
from ..forecast_rows import DailyRow, get_row_risk
from ..outlook import Outlook
from ..settings import Settings
from ..verdict import Verdict


@dataclass(frozen=True)
class Guidance:
    """The newest issues at one time.

    Attributes:
        days: Today, tomorrow and the day after.
        zones: An item for each zone, pollutant and day. Without current data its level is never `clear`.
    """

    outlook: Outlook
    days: tuple[date, ...]
    zones: dict[EntryKey, ZoneGuidance]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [self.outlook.get_verdict(day_index) for day_index in range(len(self.days))]

    @cached_property
    def rows_by_day(self) -> list[list[DailyRow]]:
        """Each day's rows by station and pollutant, the highest risk first."""
        return [sorted(self.outlook.daily_rows(day), key=get_row_risk, reverse=True) for day in range(len(self.days))]

    def prepare_views(self) -> None:
        """Compute the cached properties now."""
        _ = self.verdicts, self.rows_by_day, self.warnings, self.subjects

    @cached_property
    def warnings(self) -> list[str]:
        return self.outlook.warnings()

    @cached_property
    def is_stale(self) -> bool:
        summaries = self.outlook.summaries
        return not summaries or any(self.outlook.is_stale(summary) for summary in summaries)

    @property
    def issue_hour(self) -> int | None:
        """The oldest issue hour among the regions."""
        return min((summary.issue_hour for summary in self.outlook.summaries), default=None)

    @cached_property
    def subjects(self) -> list[tuple[str, str]]:
        """The pairs of zone and pollutant, the highest risk first."""
        subjects = dict.fromkeys((zone, pollutant) for zone, pollutant, _ in self.zones)

        def get_sort_key(subject: tuple[str, str]) -> tuple[int, float]:
            return max(get_risk(self.zones[*subject, day]) for day in self.days)

        return sorted(subjects, key=get_sort_key, reverse=True)

    def find_station_row(self, item: ZoneGuidance) -> DailyRow | None:
        """Return the row of the station from which `item` has its value."""
        rows = self.rows_by_day[self.days.index(item.day)]
        return next(
            (row for row in rows if (row["station"], row["pollutant"]) == (item.station_id, item.pollutant)), None
        )

    @cached_property
    def summaries_by_risk(self) -> list[ForecastSummary]:
        """The regions' issues, that of the zone with the highest risk first."""
        ranks = {zone: rank for rank, (zone, _) in reversed(list(enumerate(self.subjects)))}

        def get_rank(summary: ForecastSummary) -> int:
            return min(ranks.get(zone, len(self.subjects)) for zone in summary.alert_outlook.zones)

        return sorted(self.outlook.summaries, key=get_rank)

    def get_zone_guidance(self, key: EntryKey) -> ZoneGuidance:
        if key not in self.zones:
            zone, pollutant, day = key
            raise NotFoundError(f"Today's bulletin does not cover {pollutant} in the zone {zone!r} on {day}.")
        return self.zones[key]


def get_risk(guidance: ZoneGuidance) -> tuple[int, float]:
    """Return a sort key: the level, and then the value as a fraction of the lowest threshold."""
    lowest_value = min((item.threshold.value for item in guidance.probabilities), default=float("inf"))
    return LEVELS.index(guidance.level), (guidance.value or 0) / lowest_value


class _Issue(NamedTuple):
    summary: ForecastSummary
    zones: list[ZoneGuidance]


class GuidanceLoader:
    """Loads the guidance, and reuses what has not changed since its last call. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._issues: dict[forecasts.IssueKey, _Issue] = {}
        self._version: object = None
        self._guidance: Guidance | None = None

    def load(self, store: Store, settings: Settings, now: datetime) -> Guidance:
        """Return the guidance at `now`. `settings` must have their time zone resolved."""
        keys = forecasts.list_latest_issue_keys(store, to_hour(now))
        open_alerts = list_open_alerts(store, now)
        today = to_date(to_hour(now), settings.day_offset)
        with self._lock:
            self._issues = {key: self._issues.get(key) or _load_issue(store, key) for key in keys}
            summaries = [issue.summary for issue in self._issues.values()]
            missing_regions = forecasts.find_regions_without_forecast(store, summaries)
            outlook = Outlook(summaries, now, regions_without_forecast=missing_regions, open_alerts=open_alerts)
            stale_flags = [outlook.is_stale(summary) for summary in summaries]
            version = (keys, to_hour(now), stale_flags, open_alerts, missing_regions)
            if self._guidance is None or version != self._version:
                items = [item for issue in self._issues.values() for item in issue.zones]
                self._guidance = _build_guidance(outlook, today, items)
                self._version = version
            return self._guidance


def load_guidance(store: Store, settings: Settings, now: datetime) -> Guidance:
    return GuidanceLoader().load(store, settings, now)


def _load_issue(store: Store, key: forecasts.IssueKey) -> _Issue:
    summary = forecasts.load_forecast(store, key.region_name, key.issue_hour)
    assert summary
    return _Issue(replace(summary, members={}), build_zone_guidance(summary))


def _build_guidance(outlook: Outlook, today: date, items: Sequence[ZoneGuidance]) -> Guidance:
    days = tuple(today + timedelta(days=index) for index in range(len(FORECAST_DAYS)))
    items_by_key = {item.key: item for item in items}
    periods: dict[tuple[str, str], AveragingPeriod] = {(item.zone, item.pollutant): item.period for item in items}
    unknown_zones = {day: outlook.find_unknown_zones(day_index) for day_index, day in enumerate(days)}
    zones = {}
    for (zone, pollutant), period in periods.items():
        for day in days:
            item = items_by_key.get((zone, pollutant, day)) or ZoneGuidance(zone, pollutant, day, period)
            if item.level == "clear" and zone in unknown_zones[day]:
                item = replace(item, level="unknown")
            zones[item.key] = item
    return Guidance(outlook, days, zones)
