"""Each station's annual exceedance budget, computed from the archive."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import cache, partial
from typing import NamedTuple, TypedDict, cast

import numpy as np

from ...models.alerts.budget import (
    DailyExceedances,
    YearReadings,
    apply_official_means,
    assess_annual_mean,
    count_exceedances,
    find_exceedances,
    select_counted_readings,
)
from ...models.alerts.rules import AveragingPeriod, Rule
from ...models.core.quality_control import QualityFlag
from ...models.core.region import Region
from ...models.hours import get_day_start_hour, to_date, to_day_start_hour, to_hour
from ...state import archive
from ...state.store import Store
from ..regions import build_regions
from ..settings import Settings

MAX_DAY_COUNT = 367
"""The days of a leap year and the day before it."""


class BudgetRow(TypedDict):
    """One station's budget under one rule.

    Attributes:
        applies: `now`, or `from YEAR` for a rule that is not yet in force.
        unit: `hours` or `days`, the unit of `allowed`, `used` and `left`; None for a limit on the annual mean.
        mean: The annual mean so far in µg/m³, for such a limit.
        unknown_days: The number of days with too little data to be classified.
    """

    station: str
    year: int
    rule: str
    label: str
    pollutant: str
    applies: str
    unit: str | None
    allowed: int | None
    used: int | None
    left: int | None
    mean: float | None
    unknown_days: int
    outcome: str


class _YearMeasurements(NamedTuple):
    """`[hour, station, variable]` in whole legal days, from the day before the year."""

    usable: np.ndarray
    suspect: np.ndarray
    is_flagged: np.ndarray
    is_year_complete: bool


class RegionYear:
    """A region's readings in a calendar year. They load on first use.

    They cover the days up to `last_day` that had ended by `as_of_hour`.
    """

    def __init__(self, store: Store, region: Region, year: int, as_of_hour: int, last_day: date = date.max) -> None:
        self.region = region
        self.year = year
        last_day = min(last_day, date(year, 12, 31))
        self._official_means = _load_official_means(store, region, date(year - 1, 12, 31), date(year, 12, 31))
        self._load_readings = cache(partial(_load_year_readings, store, region, last_day, as_of_hour))
        self._exceedances: dict[Rule, DailyExceedances] = {}

    def get_readings(self, pollutant: str, period: AveragingPeriod, day_offset: int | None = None) -> YearReadings:
        """Return the readings for means over `period`. For a day or a year, official daily means take precedence."""
        variable_index = self.region.measured_variables.index(pollutant)
        day_offset = self.region.day_offset if day_offset is None else day_offset
        usable, suspect, _, is_complete = self._load_readings(day_offset)
        readings = YearReadings(usable[..., variable_index].copy(), suspect[..., variable_index], is_complete)
        if period not in ("day", "year"):
            return readings
        return apply_official_means(readings, self._official_means[: len(usable) // 24, :, variable_index])

    def get_rule_readings(self, rule: Rule) -> YearReadings:
        return self.get_readings(rule.pollutant, rule.period, rule.day_offset)

    def get_exceedances(self, rule: Rule) -> DailyExceedances:
        if rule not in self._exceedances:
            self._exceedances[rule] = find_exceedances(rule, self.get_rule_readings(rule))
        return self._exceedances[rule]

    def get_flagged_mask(self, pollutant: str) -> np.ndarray:
        """Return whether each reading of `get_readings` was left out as flagged or excluded."""
        is_flagged = self._load_readings(self.region.day_offset).is_flagged
        return is_flagged[..., self.region.measured_variables.index(pollutant)]

    def list_station_indices(self, pollutant: str) -> list[int]:
        """Return the stations that measure `pollutant` hourly, or have an official daily mean of it in the year."""
        hourly_indices = {
            source.location_index
            for source in self.region.sources
            if source.table == "readings" and pollutant in source.variables
        }
        official_means = self._official_means[..., self.region.measured_variables.index(pollutant)]
        daily_indices = np.flatnonzero(~np.isnan(official_means).all(axis=0)).tolist()
        return sorted({*hourly_indices, *daily_indices})

    def select_rules(self, rules: Iterable[Rule]) -> list[Rule]:
        """Return the rules of this year or later for the pollutants that the region measures."""
        variables = self.region.measured_variables
        return [rule for rule in rules if rule.valid_until.year >= self.year and rule.pollutant in variables]

    def list_budget_rows(self, rule: Rule) -> list[BudgetRow]:
        """Return a row for each station to which `rule` applies."""
        readings = self.get_rule_readings(rule)
        if rule.period == "year":
            budgets = assess_annual_mean(rule, readings)
        else:
            budgets = count_exceedances(rule, self.get_exceedances(rule), readings.is_year_complete)
        rule_columns = {
            "year": self.year,
            "rule": rule.id,
            "label": rule.threshold_record.label,
            "pollutant": rule.pollutant,
            "applies": "now" if rule.valid_from.year <= self.year else f"from {rule.valid_from.year}",
        }
        return [
            cast(BudgetRow, {"station": self.region.stations[index].id, **rule_columns, **budgets[index]})
            for index in self.list_station_indices(rule.pollutant)
            if rule.is_station_eligible(self.region.stations[index])
        ]


def has_budget(rule: Rule) -> bool:
    """Return whether `rule` limits a year's exceedances or its mean."""
    return rule.allowed is not None or rule.period == "year"


def compute_network_budget(store: Store, settings: Settings, now: datetime, year: int | None = None) -> list[BudgetRow]:
    """Return the rows of `compute_budget_rows` for every region, under the configured rules."""
    rules = settings.alerts.build_policy().rules
    regions = build_regions(store, settings)
    return [row for region in regions for row in compute_budget_rows(store, region, rules, to_hour(now), year)]


def compute_budget_rows(
    store: Store, region: Region, rules: tuple[Rule, ...], as_of_hour: int, year: int | None = None
) -> list[BudgetRow]:
    """Return a row for each station and each limit of `year` or later, over the days that had ended by `as_of_hour`.

    `year` defaults to that of `as_of_hour`. The rows are sorted by station.
    """
    region_year = RegionYear(store, region, year or to_date(as_of_hour, region.day_offset).year, as_of_hour)
    budget_rules = filter(has_budget, region_year.select_rules(rules))
    rows = [row for rule in budget_rules for row in region_year.list_budget_rows(rule)]
    return sorted(rows, key=lambda row: row["station"])


def _load_official_means(store: Store, region: Region, first_day: date, last_day: date) -> np.ndarray:
    """Return the official daily means, `[day from first_day, station, variable]`; NaN where there is none."""
    means = np.full((MAX_DAY_COUNT, len(region.stations), len(region.measured_variables)), np.nan)
    station_indices = {station_id: index for index, station_id in enumerate(region.station_ids)}
    for (station_id, variable, day), value in archive.load_daily_values(store, region, first_day, last_day).items():
        if variable in region.measured_variables:
            day_index = (day - first_day).days
            means[day_index, station_indices[station_id], region.measured_variables.index(variable)] = value
    return means


def _load_year_readings(
    store: Store, region: Region, last_day: date, as_of_hour: int, day_offset: int
) -> _YearMeasurements:
    year = last_day.year
    start_hour = to_hour(datetime(year, 1, 1, tzinfo=UTC)) - day_offset
    year_end_hour = to_hour(datetime(year + 1, 1, 1, tzinfo=UTC)) - day_offset
    today_start_hour = get_day_start_hour(as_of_hour, day_offset)
    stop_hour = min(max(today_start_hour, start_hour), to_day_start_hour(last_day, day_offset) + 24)
    values, flags = archive.load_measurements(store, region, start_hour - 24, stop_hour)
    usable, suspect = select_counted_readings(values, flags)
    is_flagged = np.isnan(usable) & ~np.isnan(values) & (flags != QualityFlag.MISSING_CODE)
    return _YearMeasurements(usable, suspect, is_flagged, is_year_complete=stop_hour == year_end_hour)
