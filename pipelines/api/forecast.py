"""One issued forecast as labelled tables."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...models.alerts.assessment import FORECAST_DAYS
from ...models.errors import NotFoundError
from ...state.rewind import open_store_at
from .. import settings
from ..explanation.rows import list_explanation_rows
from ..explanation.what_if import WHAT_IF_NOTE, list_what_if_rows
from ..outlook import Outlook
from ..spatial.export import build_dataset
from ..spatial.outlook import SpatialOutlook
from ..spatial.rows import list_requested_rows
from .inputs import parse_time

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

UNIT = "µg/m³"
DAYS = range(len(FORECAST_DAYS))
VALUE_COLUMNS = ["mean", *(f"q{percentile}" for percentile in range(10, 100, 10))]
DISPLAYED_COLUMNS = [
    "date",
    "name",
    "pollutant",
    "statistic",
    "value",
    "value_q10",
    "value_q90",
    "threshold",
    "chance",
    "outcome",
    "estimate",
]


class Forecast:
    """The rows of `smogcast forecast`, for every station. Concentrations are in µg/m³, and times are UTC.

    Both tables have a column `estimate`, which marks a pollutant that the station has never measured.

    Attributes:
        hourly: The `mean` and `q10` to `q90` of each of 72 hours.
        daily: The legal statistic and the daily mean with their 80% ranges, and the chance of each legal level, for
            today, tomorrow and the day after.
        warnings: What the forecast lacked, and whether it is stale.
    """

    def __init__(self, spatial: SpatialOutlook, estimated_series: Collection[tuple[str, str]] = ()) -> None:
        """Build the tables of `spatial.outlook`. `estimated_series` holds pairs of a station id and a pollutant."""
        self._spatial = spatial
        outlook = spatial.outlook
        names = {
            station.id: station.name or station.id
            for summary in outlook.summaries
            for station in summary.region.stations
        }
        hourly = pd.DataFrame(list(outlook.iter_hourly_rows()))
        hourly.insert(3, "name", hourly["station"].map(names))
        hourly["time"] = pd.to_datetime(hourly["time"], utc=True)
        self.hourly = _label_table(hourly, estimated_series)

        daily = pd.DataFrame([row for day in DAYS for row in outlook.daily_rows(day)])
        daily["date"] = pd.to_datetime(daily["date"])
        self.daily = _label_table(daily, estimated_series)
        self.warnings = outlook.warnings()

    @property
    def issued(self) -> pd.Timestamp:
        """The issue time; the newest one, if regions differ."""
        return self.hourly["issued"].max()

    @cached_property
    def explanation(self) -> pd.DataFrame:
        """Each daily mean as a usual day plus one part for each cause, with the day's weather."""
        return _create_table([row for day in DAYS for row in list_explanation_rows(self._spatial.outlook, day)])

    @cached_property
    def what_if(self) -> pd.DataFrame:
        """Each daily mean with Sunday's traffic, and the kerbside increment. It is no emission model."""
        return _create_table([row for day in DAYS for row in list_what_if_rows(self._spatial, day)], [WHAT_IF_NOTE])

    @cached_property
    def places(self) -> pd.DataFrame:
        """Background air at the places and areas of the settings. Raises `NotFoundError` if there are none."""
        return _create_table(list_requested_rows(self._spatial, None, DAYS), self._spatial.list_notes())

    def at(self, latitude: float, longitude: float) -> pd.DataFrame:
        """Return the forecast of background air at a point. Where it is unknown, the values are NaN.

        Raises:
            InputError: The arguments are not degrees.
        """
        rows = list_requested_rows(self._spatial, f"{latitude},{longitude}", DAYS)
        return _create_table(rows, self._spatial.list_notes())

    def to_grid(self) -> xr.Dataset:
        """Return the map of background air on the dimensions `time`, `lat` and `lon`, with CF attributes."""
        return build_dataset(self._spatial)

    def to_xarray(self) -> xr.Dataset:
        """Return the hourly forecast on the dimensions `time`, `station` and `pollutant`, with `time` in naive UTC."""
        table = self.hourly.assign(time=self.hourly["time"].dt.tz_localize(None))
        dataset = table.set_index(["time", "station", "pollutant"]).loc[:, VALUE_COLUMNS].to_xarray()
        for variable in dataset.data_vars.values():
            variable.attrs["units"] = "ug m-3"
        by_series = table.groupby(["station", "pollutant"])
        is_estimate = by_series["estimate"].any().unstack(fill_value=False).stack().to_xarray()
        names = table.groupby("station")["name"].first().to_xarray()
        return dataset.assign_coords(name=names, estimate=is_estimate).assign_attrs(issued=self.issued.isoformat())

    def plot(self, station: str) -> Figure:
        """Return a fan chart of each pollutant at `station`, which is an id or a name.

        Raises:
            NotFoundError: The forecast has no such station.
        """
        from ..reports.forecast_plot import plot_station_forecast

        rows = self.hourly.loc[self.hourly["station"] == station]
        if rows.empty:
            rows = self.hourly.loc[self.hourly["name"] == station]
        if rows["station"].nunique() != 1:
            station_ids = ", ".join(self.hourly["station"].unique()[:20])
            raise NotFoundError(f"station={station!r} is not the id or the unique name of a station: {station_ids}.")
        return plot_station_forecast(rows)

    def _repr_html_(self) -> str:
        paragraphs = [f"Daily means in {UNIT}, issued {self.issued:%Y-%m-%d %H:%M} UTC.", *self.warnings]
        table = self.daily.loc[:, DISPLAYED_COLUMNS].to_html(index=False, max_rows=60, na_rep="")
        return "".join(f"<p>{escape(text)}</p>" for text in paragraphs) + table

    def __repr__(self) -> str:
        return f"<Forecast issued {self.issued:%Y-%m-%dT%H:%MZ} for {self.hourly['station'].nunique()} stations>"


def _create_table(rows: Sequence[Mapping[str, Any]], notes: Sequence[str] = ()) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    if rows:
        table["issued"] = pd.to_datetime(table["issued"], utc=True)
        table["date"] = pd.to_datetime(table["date"])
        empty_columns = [name for name in table.columns if table[name].isna().all()]
        table[empty_columns] = float("nan")
    table.attrs |= {"unit": UNIT, "notes": list(notes)}
    return table


def _label_table(table: pd.DataFrame, estimated_series: Collection[tuple[str, str]]) -> pd.DataFrame:
    table["issued"] = pd.to_datetime(table["issued"], utc=True)
    table["estimate"] = [
        series in estimated_series for series in zip(table["station"], table["pollutant"], strict=True)
    ]
    table.attrs["unit"] = UNIT
    return table


def load_forecast(
    config: str | PathLike[str] | None = None, *, now: datetime | str | None = None, bulletin: bool = False
) -> Forecast:
    """Return the newest forecast in the service's store, as `smogcast forecast` shows it.

    Args:
        config: The settings file; by default smogcast.toml in the current directory.
        now: An earlier time, to get what was known then.
        bulletin: Whether to return the last bulletin instead of the newest issue.
    """
    loaded_settings = settings.load(None if config is None else Path(config))
    time = None if now is None else parse_time("now", now)
    with open_store_at(loaded_settings.store, time) as store:
        outlook = Outlook.newest(store, time or datetime.now(UTC), bulletin=bulletin)
        return Forecast(SpatialOutlook.load(store, loaded_settings, outlook))
