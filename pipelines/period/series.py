"""The series that the report's figures show, with their weather and their trends."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...models.alerts.rules import Rule
from ...models.core.variables import POLLUTANTS, describe_variable
from ...models.hours import to_day_start_hour
from ...models.period import trend
from ...models.period.statistics import compute_daily_values
from ...state import archive
from ...state.store import Store
from ..alerts.budget import RegionYear
from .dates import ReportPeriod
from .stations import StationGroup, narrow_region

MAX_PLOTTED_STATIONS = 3
"""For each pollutant, of those that the user selects."""
MIN_PREFERRED_CAPTURE = 75
"""In percent. A station with less is plotted unasked only if no other has as much."""
TREND_YEAR_COUNT = 10


@dataclass(frozen=True)
class PlottedSeries:
    """One pollutant at one station.

    Attributes:
        group: Holds only that station.
        limit: The earliest limit on days or hours, if the pollutant has one.
    """

    group: StationGroup
    limit: Rule | None

    @property
    def title(self) -> str:
        return f"{describe_variable(self.group.pollutant).label} at {self.group.stations[0].label}"

    def wrap_title(self, line_length: int) -> str:
        """Return `title` in at most two lines, for a narrow panel."""
        return textwrap.fill(self.title, line_length, max_lines=2, placeholder="…")

    def load_weather(self, store: Store, start_hour: int, stop_hour: int) -> dict[str, np.ndarray]:
        """Return the `[hour]` values of each variable that the station's nearest site measured."""
        region = self.group.region
        if not region.sites:
            return {}
        site_index = region.nearest_site_indices[self.group.indices[0]]
        weather = archive.load_weather(store, region, start_hour, stop_hour)[:, site_index]
        columns = zip(region.weather_variables, weather.T, strict=True)
        return {name: values for name, values in columns if not np.isnan(values).all()}


class SeriesTrend(NamedTuple):
    """Monthly means in µg/m³, with the columns `measured` and, given weather, `adjusted`; and each column's trend."""

    series: PlottedSeries
    monthly_means: pd.DataFrame
    trends: dict[str, trend.Trend | None]
    weather_share: float | None


def select_plotted_series(
    groups: Sequence[StationGroup], statistics: pd.DataFrame, station_ids: Sequence[str], rules: Sequence[Rule]
) -> list[PlottedSeries]:
    """Return for each pollutant the first of `station_ids`, or without any the station with the highest mean."""
    groups_by_key = {
        (group.pollutant, group.region.stations[index].id): group._replace(indices=[index])
        for group in groups
        for index in group.indices
    }
    plotted_series = []
    for pollutant in POLLUTANTS:
        rows = statistics.loc[(statistics["pollutant"] == pollutant) & (statistics["valid_days"] > 0)]
        if station_ids:
            measuring_ids = set(rows["station"])
            selected_ids = [name for name in station_ids if name in measuring_ids][:MAX_PLOTTED_STATIONS]
        else:
            ranked_rows = rows.assign(is_preferred=rows["capture"] >= MIN_PREFERRED_CAPTURE)
            selected_ids = ranked_rows.sort_values(["is_preferred", "mean"])["station"].tolist()[-1:]
        for station_id in selected_ids:
            group = groups_by_key[pollutant, station_id]
            limits = [
                rule
                for rule in group.readings.select_rules(rules)
                if (rule.pollutant, rule.kind) == (pollutant, "limit") and rule.period != "year"
            ]
            plotted_series.append(PlottedSeries(group, min(limits, key=lambda rule: rule.valid_from, default=None)))
    return plotted_series


def compute_series_trend(store: Store, series: PlottedSeries, period: ReportPeriod) -> SeriesTrend:
    """Cover the period's year and the earlier ones, up to `TREND_YEAR_COUNT` and back to the first without readings."""
    group = series.group
    station_region = narrow_region(group.region, group.indices, group.region.measured_variables)
    hourly_by_year = [group.readings.get_readings(group.pollutant, "day").usable[24:, group.indices]]
    for years_ago in range(1, TREND_YEAR_COUNT):
        readings = RegionYear(store, station_region, period.year - years_ago, period.as_of_hour)
        hourly = readings.get_readings(group.pollutant, "day").usable[24:]
        if np.isnan(hourly).all():
            break
        hourly_by_year.insert(0, hourly)
    first_day = date(period.year - len(hourly_by_year) + 1, 1, 1)
    daily_means = {"measured": compute_daily_values("day", np.concatenate(hourly_by_year))[:, 0]}

    weather = series.load_weather(store, to_day_start_hour(first_day, period.day_offset), period.stop_hour)
    adjustment = trend.remove_weather_influence(daily_means["measured"], weather)
    if adjustment:
        daily_means["adjusted"] = adjustment.adjusted
    month_indices, months = pd.date_range(first_day, period.last_day).to_period("M").factorize()
    monthly_means = {name: trend.compute_monthly_means(means, month_indices) for name, means in daily_means.items()}
    return SeriesTrend(
        series,
        pd.DataFrame(monthly_means, pd.PeriodIndex(months).to_timestamp()),
        trends={name: trend.estimate_trend(means) for name, means in monthly_means.items()},
        weather_share=adjustment.explained_share if adjustment else None,
    )
