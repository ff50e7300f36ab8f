"""A forecaster that is fitted on tables, for Python callers."""

from collections.abc import Mapping
from copy import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python

from ...models.core.arrivals import Arrivals
from ...models.core.region import Region
from ...models.errors import ConfigurationError, ConflictError, InputError, NotFoundError
from ...models.forecast.model import Model
from ...models.hours import iso, to_hour, to_time
from ...models.summary import ForecastSummary, summarise_issue
from ...models.verification.scorecard import Issue
from ...state import versions
from ...state.codec import decode_msgpack, encode_msgpack
from ...state.influx.diagnostics import build_issue_tables
from ...state.metadata import FORECASTER_OPTIONS
from ...state.store import Store
from .. import network
from ..outlook import Outlook
from ..spatial.outlook import SpatialOutlook
from .forecast import Forecast
from .inputs import Tables, build_settings, list_forecast_sources, list_sources, parse_time

MAX_DATA_AGE_HOURS = 60 * 24
"""An issue time further beyond the newest reading is taken to be a mistake."""


class Forecaster:
    """The service's forecast, fitted on DataFrames or files.

    The data and the models are kept in a temporary store, of which `save` writes a copy.

    Args:
        settings: Any key of smogcast.toml or of its `[files]`, such as `timezone`, `pollutants`, `members` or `clock`.

    Attributes:
        notes: How each input was understood.
    """

    def __init__(self, **settings: Any) -> None:
        self._given_options = settings
        self._options = settings
        self._settings = build_settings(settings)
        self._directory: TemporaryDirectory[str] | None = None
        self._network: network.Network = []
        self.notes: list[str] = []

    def fit(
        self,
        observations: Tables,
        *,
        weather: Tables | None = None,
        nwp: Tables | None = None,
        stations: Tables | None = None,
        sites: Tables | None = None,
        other_forecasts: Mapping[str, Tables] | None = None,
    ) -> Self:
        """Train on these tables, in place of any earlier ones. The arguments are those of `run_backtest`."""
        sources = list_sources(stations=stations, sites=sites, observations=observations, weather=weather, nwp=nwp)
        sources += list_forecast_sources(other_forecasts)
        with network.load_sources(sources, build_settings(self._given_options)) as loaded:
            self._options = self._given_options | {
                "timezone": loaded.settings.timezone,
                "country": loaded.settings.country,
            }
            self._settings = build_settings(self._options)
            self.notes = loaded.notes
            self._adopt_store(loaded.store)

        cutoff_hour = self._get_next_issue_hour()
        with self._open_store() as store:
            for region, arrivals in self._network:
                if model := self._train_model(region, arrivals, cutoff_hour):
                    versions.save_model(store, region, cutoff_hour, cutoff_hour, encode_msgpack(model))
        return self

    def update(
        self,
        observations: Tables | None = None,
        *,
        weather: Tables | None = None,
        nwp: Tables | None = None,
        other_forecasts: Mapping[str, Tables] | None = None,
    ) -> Self:
        """Add newer readings, weather or weather forecasts for `predict`, without training again."""
        sources = list_sources(observations=observations, weather=weather, nwp=nwp)
        sources += list_forecast_sources(other_forecasts)
        with self._open_store() as store:
            with store.transaction():
                self.notes += network.ingest_sources(store, sources, self._settings)
            self._network = network.load_regions(store, self._settings)
        return self

    def predict(self, issue_time: datetime | str | None = None) -> Forecast:
        """Forecast the 72 hours from `issue_time`, using only what had arrived by then.

        The fitted model has seen all of its data, so for an `issue_time` within that data a model is trained anew on
        the part before it.

        Args:
            issue_time: By default the end of the newest reading. Without an offset, it is in `clock`, or else UTC.

        Raises:
            InputError: `issue_time` is before the first reading, or long after the last.
        """
        next_issue_hour = self._get_next_issue_hour()
        issue_hour = next_issue_hour
        if issue_time is not None:
            issue_hour = to_hour(parse_time("issue_time", issue_time, self._settings.files.clock))
        first_hour = min(int(arrivals.readings["seen"].min()) for _, arrivals in self._network)
        if not first_hour <= issue_hour <= next_issue_hour + MAX_DATA_AGE_HOURS:
            raise InputError(
                f"issue_time={iso(issue_hour)} is outside the readings, which allow issues from {iso(first_hour)} "
                f"to {iso(next_issue_hour)}. Add newer data with `update`."
            )
        issues = [self._issue_forecast(region, arrivals, issue_hour) for region, arrivals in self._network]
        summaries = [_summarise_all_series(issue) for issue in issues]
        outlook = Outlook(summaries, to_time(issue_hour), is_relative_to_issue=True)
        with self._open_store() as store:
            spatial = SpatialOutlook.load(store, self._settings, outlook)
        return Forecast(spatial, {series for issue in issues for series in _list_unmeasured_series(issue)})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings, the data and the models to one file, in the format of the service's store."""
        # A member is code, which is never stored.
        member_names = list(self._options.get("members", ()))
        with self._open_store() as store:
            FORECASTER_OPTIONS.set(store, to_jsonable_python(self._options | {"members": member_names}))
            store.copy_to(Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str], *, members: Mapping[str, Any] | None = None) -> Self:
        """Return the forecaster that `save` wrote to `path`.

        Args:
            members: The user's own members that the forecaster was fitted with, by name.

        Raises:
            NotFoundError: There is no file at `path`.
            ConfigurationError: A member is missing from `members`.
        """
        if not Path(path).is_file():
            raise NotFoundError(f"There is no saved forecaster at {path}.")
        with Store(Path(path)) as store:
            options = FORECASTER_OPTIONS.get(store)
            if options is None:
                raise InputError(f"{path} was not written by `Forecaster.save`. For a service, use `load_forecast`.")
            given_members = members or {}
            if missing_names := sorted(set(options["members"]) - given_members.keys()):
                raise ConfigurationError(f"{path} was fitted with the members {missing_names}. Pass them as `members`.")
            forecaster = cls(**options | {"members": {name: given_members[name] for name in options["members"]}})
            forecaster._adopt_store(store)
        return forecaster

    def _adopt_store(self, source: Store) -> None:
        """Replace the temporary store by a copy of `source`."""
        regions = network.load_regions(source, self._settings, self.notes.append)
        directory = TemporaryDirectory(prefix="smogcast-")
        source.copy_to(Path(directory.name, "forecaster.db"))
        self._directory = directory
        self._network = regions

    def _open_store(self) -> Store:
        return Store(Path(self._get_directory(), "forecaster.db"))

    def _get_directory(self) -> Path:
        if self._directory is None:
            raise ConflictError("The forecaster has no data yet. Call `fit` or `Forecaster.load` first.")
        return Path(self._directory.name)

    def _get_next_issue_hour(self) -> int:
        """Return the first issue hour that sees every reading."""
        self._get_directory()
        return max(int(arrivals.readings["seen"].max()) for _, arrivals in self._network)

    def _train_model(self, region: Region, arrivals: Arrivals, cutoff_hour: int) -> Model | None:
        from ..backtest.replay import train_model

        return train_model(region, arrivals, self._settings, cutoff_hour)

    def _issue_forecast(self, region: Region, arrivals: Arrivals, issue_hour: int) -> Issue:
        from ..backtest.replay import replay_with_model

        with self._open_store() as store:
            version = versions.find_active_version(store, region, issue_hour)
            model_path = version and versions.export_model(store, version, self._get_directory())
        if model_path:
            model = decode_msgpack(model_path.read_bytes(), Model)
        else:
            model = self._train_model(region, arrivals, issue_hour)
        ((issue, _),) = replay_with_model(region, arrivals, self._settings, model, [issue_hour])
        return issue

    def __repr__(self) -> str:
        if not self._network:
            return "<Forecaster, not fitted>"
        station_count = sum(len(region.stations) for region, _ in self._network)
        return f"<Forecaster of {station_count} stations, with readings up to {iso(self._get_next_issue_hour())}>"


def _summarise_all_series(issue: Issue) -> ForecastSummary:
    """Return the issue's summary, with values also for the series that were never measured."""
    summary = summarise_issue(issue, build_issue_tables(issue))
    baselines = replace(issue.baselines, has_measurements=np.ones_like(issue.baselines.has_measurements))
    complete = summarise_issue(replace(issue, baselines=baselines), ())
    return replace(summary, hourly=complete.hourly, daily=complete.daily, explanation=complete.explanation)


def _list_unmeasured_series(issue: Issue) -> list[tuple[str, str]]:
    region = issue.region
    is_unmeasured = ~issue.baselines.has_measurements[:, : len(region.pollutants)]
    return [
        (region.stations[station].id, region.pollutants[pollutant])
        for station, pollutant in np.argwhere(is_unmeasured).tolist()
    ]
