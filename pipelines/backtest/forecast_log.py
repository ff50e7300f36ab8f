"""Every forecast of a backtest beside its observation."""

import numpy as np
import pandas as pd

from ...models.core.history import History
from ...models.core.horizon import HORIZON_HOURS
from ...models.forecast.blend import BlendedIssue
from ...state.timezones import get_hour_shift

VALUE_COLUMNS = ["mean", *(f"q{percentile}" for percentile in range(10, 100, 10)), "observed"]


class ForecastLog:
    """Collects the blend of each issue, for the series that had been measured by its issue time."""

    def __init__(self) -> None:
        self._tables: list[pd.DataFrame] = []

    def add_issue(self, issue: BlendedIssue, history: History) -> None:
        region = issue.region
        pollutant_count = len(region.pollutants)
        observed = np.full(issue.ensemble.mean.shape, np.nan)
        first_row = issue.hour - history.start_hour
        readings = history.readings[first_row : first_row + HORIZON_HOURS, :, :pollutant_count]
        observed[: len(readings)] = readings

        is_measured = np.broadcast_to(issue.baselines.has_measurements[:, :pollutant_count], observed.shape)
        leads, stations, pollutants = np.nonzero(is_measured)
        issue_seconds = issue.hour * 3600 + get_hour_shift(region.timezone)
        labels = {
            "issued": issue_seconds,
            "time": issue_seconds + leads * 3600,
            "station": pd.array(region.station_ids, dtype="str").take(stations),
            "pollutant": pd.array(region.pollutants, dtype="str").take(pollutants),
        }
        grids = [issue.ensemble.mean, *issue.ensemble.deciles, observed]
        values = {name: grid[is_measured] for name, grid in zip(VALUE_COLUMNS, grids, strict=True)}
        self._tables.append(pd.DataFrame(labels | values))

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each issue, forecast hour and series. Times are UTC, and values are in µg/m³."""
        table = pd.concat(self._tables, ignore_index=True)
        for column in ("issued", "time"):
            table[column] = pd.to_datetime(table[column], unit="s", utc=True)
        table.attrs["unit"] = "µg/m³"
        return table
