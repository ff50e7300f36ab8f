"""`SpatialOutlook`: the issued forecasts, ready to be interpolated. Every table, map and export is made from it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...models.alerts.assessment import FORECAST_DAYS
from ...models.alerts.legal_statistics import select_legal_period
from ...models.alerts.location_estimates import AreaEstimates, Interpolators, PointEstimates
from ...models.alerts.rules import AveragingPeriod, Rule
from ...models.alerts.station_fields import get_rule_statistic
from ...models.core.region import Station
from ...models.core.variables import describe_variable
from ...models.hours import to_date
from ...models.spatial.areas import AreaCells
from ...models.spatial.field import StationField, Statistic, merge_fields
from ...models.spatial.fit import MIN_ANNUAL_DAY_COUNT, MIN_STATION_COUNT
from ...models.spatial.kriging import ChemistryField, Interpolator, can_interpolate
from ...models.summary import ForecastSummary
from ...state.store import Store
from ..geography.loading import try_load_boundaries
from ..outlook import Outlook
from ..settings import Settings
from .chemistry import load_chemistry_fields

if TYPE_CHECKING:
    from ..geography.boundaries import Boundaries

BACKGROUND_NOTE = "Values between stations are background air. Beside a busy road or a plant, expect more PM and NO2."


class PollutantOutlook(NamedTuple):
    """One pollutant across all regions.

    Attributes:
        rules: Those that can be evaluated in background air, with their statistics, the lowest threshold first.
        interpolators: Empty if too few background stations are reporting.
    """

    name: str
    period: AveragingPeriod
    legal_statistic: Statistic
    daily_mean: Statistic
    rules: dict[Rule, Statistic]
    interpolators: Interpolators

    @property
    def interpolator(self) -> Interpolator | None:
        return self.interpolators.get(self.legal_statistic)


@dataclass(frozen=True)
class SpatialOutlook:
    """Its day axes count from the day of the newest issue; see `get_day_index`."""

    outlook: Outlook
    settings: Settings
    chemistry_fields: Mapping[str, ChemistryField] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Store, settings: Settings, outlook: Outlook) -> SpatialOutlook:
        """Add the chemistry model's field from `store` to `outlook`, which must have a summary."""
        newest = cls(outlook, settings).newest_summary
        today_start_hour = int(newest.day_start_hours[0])
        return cls(
            outlook, settings, load_chemistry_fields(store, settings.pollutants, today_start_hour, newest.issue_hour)
        )

    @cached_property
    def newest_summary(self) -> ForecastSummary:
        return max(self.outlook.summaries, key=lambda summary: summary.issue_hour)

    @cached_property
    def summaries(self) -> list[ForecastSummary]:
        """The issues that are interpolated. A stale region is left out, unless the newest issue is stale too."""
        return [
            summary
            for summary in self.outlook.summaries
            if summary.day_start_hours[0] == self.newest_summary.day_start_hours[0]
            and self.outlook.is_stale(summary) == self.is_stale
        ]

    @property
    def is_stale(self) -> bool:
        return self.outlook.is_stale(self.newest_summary)

    @cached_property
    def dates(self) -> list[date]:
        summary = self.newest_summary
        return [to_date(hour, summary.region.day_offset) for hour in summary.day_start_hours]

    def get_day_index(self, day: int) -> int | None:
        """Return the index of `day`, where 0 is today, or None if the issue does not cover it."""
        return self.outlook.get_day_index(self.newest_summary, day)

    @cached_property
    def days_by_index(self) -> dict[int, int]:
        """The inverse of `get_day_index`, for the days that are not over."""
        return {index: day for day in range(len(FORECAST_DAYS)) if (index := self.get_day_index(day)) is not None}

    @cached_property
    def stations(self) -> list[Station]:
        """The stations that have a position."""
        stations = (station for summary in self.outlook.summaries for station in summary.region.stations)
        return [station for station in stations if station.latitude is not None and station.longitude is not None]

    @cached_property
    def boundaries(self) -> Boundaries | None:
        """None without a usable file; `list_notes` then says why."""
        return try_load_boundaries(self.settings)[0]

    @cached_property
    def pollutants(self) -> dict[str, PollutantOutlook]:
        region_fields: dict[Statistic, list[StationField]] = defaultdict(list)
        for summary in self.summaries:
            for region_field in summary.station_fields:
                region_fields[region_field.statistic].append(region_field)
        fields = {statistic: merge_fields(items) for statistic, items in region_fields.items()}
        rules = self.settings.alerts.build_policy().rules
        names = dict.fromkeys(name for summary in self.outlook.summaries for name in summary.region.pollutants)
        return {name: self._build_pollutant(name, fields, rules) for name in names}

    def _build_pollutant(
        self, name: str, fields: Mapping[Statistic, StationField], all_rules: Sequence[Rule]
    ) -> PollutantOutlook:
        day_offset = self.newest_summary.region.day_offset
        thresholds = [threshold for summary in self.summaries for threshold in summary.alert_outlook.thresholds]
        period = select_legal_period(name, thresholds)
        legal_statistic = Statistic(name, period, 1, -day_offset % 24)
        interpolators = {
            statistic: Interpolator(item, self.chemistry_fields.get(name))
            for statistic, item in fields.items()
            if statistic.pollutant == name and can_interpolate(item)
        }
        rules = {
            rule: get_rule_statistic(rule, day_offset)
            for rule in sorted(all_rules, key=lambda rule: (rule.threshold, rule.threshold_record.severity_rank))
            if rule.pollutant == name and rule.threshold_record in thresholds and _applies_to_background(rule)
        }
        daily_mean = Statistic(name, "day", 1, legal_statistic.day_start_hour)
        return PollutantOutlook(name, period, legal_statistic, daily_mean, rules, interpolators)

    def estimate_points(
        self, pollutant: PollutantOutlook, points: np.ndarray, own_means: np.ndarray | None = None
    ) -> PointEstimates | None:
        """Return None with too few stations. `own_means[point]` take precedence over those of the boundary file."""
        if pollutant.interpolator is None:
            return None
        file_means = self.boundaries.find_annual_means(points) if self.boundaries else {}
        annual_means = file_means.get(pollutant.name, np.full(len(points), np.nan))
        if own_means is not None:
            annual_means = np.where(np.isnan(own_means), annual_means, own_means)
        return PointEstimates(pollutant.interpolators, pollutant.legal_statistic, points, annual_means)

    def estimate_areas(self, pollutant: PollutantOutlook, areas: Sequence[AreaCells]) -> AreaEstimates | None:
        """Return None with too few stations."""
        if pollutant.interpolator is None:
            return None
        return AreaEstimates(pollutant.interpolators, pollutant.legal_statistic, areas)

    def list_notes(self) -> list[str]:
        """Return what a reader of interpolated values must know, as sentences."""
        notes = [BACKGROUND_NOTE]
        if error := try_load_boundaries(self.settings)[1]:
            notes.append(f"There are no districts or zones, because of {error}")
        has_annual_means = any(place.annual_mean for place in self.settings.places.values())
        has_annual_means |= bool(self.boundaries and self.boundaries.has_annual_means)
        for pollutant in self.pollutants.values():
            label = describe_variable(pollutant.name).label
            if (interpolator := pollutant.interpolator) is None:
                notes.append(
                    f"{label} is unknown between the stations: that needs {MIN_STATION_COUNT} background stations "
                    "with a position and current readings."
                )
                continue
            field = interpolator.field
            note = f"{label} comes from {len(field.station_ids)} background stations"
            if pollutant.name in self.chemistry_fields:
                note += " and the chemistry model"
            notes.append(f"{note}, and is unknown more than {interpolator.reach_km:.0f} km from them.")
            if has_annual_means and field.level_day_count < MIN_ANNUAL_DAY_COUNT:
                notes.append(
                    f"Annual means of {label} are not used until the stations have {MIN_ANNUAL_DAY_COUNT} days of "
                    "readings to compare them with."
                )
        return notes


def _applies_to_background(rule: Rule) -> bool:
    return any(rule.is_station_eligible(Station("", type=kind)) for kind in ("background", "rural", ""))
