"""`Outlook`: the issued forecasts as of one time. The command line, the morning page and HTTP all render it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from ..models.alerts.assessment import FORECAST_DAYS, get_zone_membership
from ..models.core.region import Region
from ..models.errors import UnavailableError
from ..models.hours import iso, to_hour
from ..models.summary import ForecastSummary
from ..state import forecasts
from ..state.alerts import AlertRecord
from ..state.store import Store
from . import forecast_rows
from .alerts.open_alerts import covers_day, is_warning, list_open_alerts
from .forecast_rows import DailyRow, HourlyRow
from .health.checks import get_stale_timestamp, has_failing_readings, list_caveats
from .verdict import Verdict, build_verdict


@dataclass(frozen=True)
class Outlook:
    """One issue for each region, as read at `now`. In every method, `day` 0 is today and 1 is tomorrow.

    Attributes:
        is_relative_to_issue: Whether "today" is the day of the issue, instead of the day of `now`.
        issue_interval_hours: The time until the next issue of the same kind: 24 for bulletins.
        regions_without_forecast: The regions that have no issue among `summaries`.
        open_alerts: The alerts that are open at `now`.
        newer_summaries: For bulletins, each region's newest issue, which shows whether readings have stopped since.
    """

    summaries: Sequence[ForecastSummary]
    now: datetime
    is_relative_to_issue: bool = False
    issue_interval_hours: int = 1
    regions_without_forecast: Sequence[Region] = ()
    open_alerts: Sequence[AlertRecord] = ()
    newer_summaries: Sequence[ForecastSummary] = ()

    @classmethod
    def newest(cls, store: Store, now: datetime, *, bulletin: bool = False) -> Outlook:
        """Load each region's newest issue as of `now`, or with `bulletin` its newest bulletin.

        Days count from the issue's day for bulletins, and when no issue is recent enough to cover tomorrow.

        Raises:
            UnavailableError: Nothing had been issued by `now`.
        """
        hour = to_hour(now)
        summaries = forecasts.load_latest_forecasts(store, hour, bulletins_only=bulletin)
        if not summaries:
            issue_kind = "bulletin" if bulletin else "forecast"
            raise UnavailableError(
                f"No {issue_kind} has been issued by {iso(hour)}. `smogcast status` says how the service is doing."
            )
        covers_tomorrow = any(find_day_index(summary, 1, now) is not None for summary in summaries)
        return cls(
            summaries,
            now,
            is_relative_to_issue=bulletin or not covers_tomorrow,
            issue_interval_hours=24 if bulletin else 1,
            regions_without_forecast=forecasts.find_regions_without_forecast(store, summaries),
            open_alerts=list_open_alerts(store, now),
            newer_summaries=forecasts.load_latest_forecasts(store, hour) if bulletin else (),
        )

    def is_stale(self, summary: ForecastSummary) -> bool:
        """Return whether the issue that should replace `summary` is overdue."""
        return self.now.timestamp() >= get_stale_timestamp(summary.issue_hour + self.issue_interval_hours)

    def get_day_index(self, summary: ForecastSummary, day: int) -> int | None:
        """Return the index of `day` among the summary's days, or None if the summary does not cover it."""
        if self.is_relative_to_issue:
            return day if day < len(FORECAST_DAYS) else None
        return find_day_index(summary, day, self.now)

    def warnings(self) -> list[str]:
        """Return the limitations of the forecasts as sentences, starting with one for each stale issue."""
        hour = to_hour(self.now)
        warnings = [
            f"STALE: the forecast for {summary.region.name} was issued {hour - summary.issue_hour} hours ago. "
            "See `smogcast status`."
            for summary in self.summaries
            if self.is_stale(summary)
        ]
        warnings += [
            f"{region.name}: nothing has been issued yet. See `smogcast status`."
            for region in self.regions_without_forecast
        ]
        warnings += [
            f"{summary.region.name}: made afterwards, to fill downtime."
            for summary in self.summaries
            if summary.mode == "hindcast"
        ]
        warnings += [caveat for summary in self.summaries for caveat in list_caveats(summary)]
        return warnings

    def daily_rows(self, day: int) -> list[DailyRow]:
        """Return a row for each station and pollutant, grouped by pollutant, the highest risk first."""
        rows: list[DailyRow] = []
        for summary, day_index in self.find_covering_issues(day):
            rows += forecast_rows.iter_daily_rows(summary, day_index, is_stale=self.is_stale(summary))
        return forecast_rows.sort_by_risk(rows)

    def iter_hourly_rows(self, station: str | None = None) -> Iterator[HourlyRow]:
        """Yield a row for each pollutant and lead, at the station with the id `station` or at all stations."""
        for summary in self.summaries:
            yield from forecast_rows.iter_hourly_rows(summary, station, is_stale=self.is_stale(summary))

    def get_verdict(self, day: int) -> Verdict:
        """Return the verdict on `day` for the whole network.

        It is never `clear` while a zone cannot be assessed, a `readings` check fails or an alert is open for the day.
        A `clear` verdict names the stations that it omits.
        """
        return build_verdict(self.find_covering_issues(day), self._find_alerts(day), self.find_unknown_zones(day))

    @cached_property
    def clear_days(self) -> set[int]:
        """The days whose verdict is an all-clear."""
        return {day for day in range(len(FORECAST_DAYS)) if self.get_verdict(day).level == "clear"}

    def find_covering_issues(self, day: int) -> list[tuple[ForecastSummary, int]]:
        """Return each summary that covers `day`, with the day's index in it."""
        day_indices = [(summary, self.get_day_index(summary, day)) for summary in self.summaries]
        return [(summary, day_index) for summary, day_index in day_indices if day_index is not None]

    def _find_alerts(self, day: int) -> list[AlertRecord]:
        """Return the warnings that are open for `day`."""
        reference_hour = to_hour(self.now)
        if self.is_relative_to_issue:
            reference_hour = min((summary.issue_hour for summary in self.summaries), default=reference_hour)
        return [
            record
            for record in self.open_alerts
            if is_warning(record) and covers_day(record, reference_hour + 24 * day, self.now)
        ]

    def find_unknown_zones(self, day: int) -> set[str]:
        """Return the zones without a current forecast for `day`, or without current readings."""
        zones = {zone for region in self.regions_without_forecast for zone in get_zone_membership(region)[0]}
        for summary in self.summaries:
            if self.get_day_index(summary, day) is None or self.is_stale(summary):
                zones.update(summary.alert_outlook.zones)
        return zones | self._zones_without_readings

    @cached_property
    def _zones_without_readings(self) -> set[str]:
        zones = set()
        for summary in self.summaries:
            region = summary.region
            forecast_zones = {region.stations[index].zone or region.name for index, _ in summary.series_indices}
            zones.update(set(summary.alert_outlook.zones) - forecast_zones)
        for summary in (*self.summaries, *self.newer_summaries):
            if has_failing_readings(summary):
                zones.update(summary.alert_outlook.zones)
        return zones


def find_day_index(summary: ForecastSummary, day: int, now: datetime) -> int | None:
    """Return the index in `summary` of the day that is `day` days after `now`, or None if it is not covered."""
    elapsed_days = max((to_hour(now) - int(summary.day_start_hours[0])) // 24, 0)
    day_index = day + elapsed_days
    return day_index if day_index < len(FORECAST_DAYS) else None
