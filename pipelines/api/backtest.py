"""The backtest, for Python callers."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from .. import network
from ..backtest.forecast_log import ForecastLog
from ..backtest.scores import BacktestScores
from ..reports.backtest.report import build_backtest_report
from ..reports.data_notes import add_data_notes
from ..reports.page import ReportPage
from .inputs import DateLike, Tables, build_settings, list_forecast_sources, list_sources, parse_date


class BacktestResult:
    """The scores and forecasts of a backtest. Concentrations and errors are in µg/m³, and times are UTC.

    Attributes:
        scores: One row for each pollutant, member and lead window. The member `blend` is the issued forecast.
        forecasts: One row for each forecast hour: `issued`, `time`, `station`, `pollutant`, `mean`, `q10` to `q90`, and
            `observed`, which is NaN where there is no usable reading.
        tables: Every table of docs/backtest.md, by name.
        notes: How each input was understood.
    """

    def __init__(self, scores: BacktestScores, forecasts: pd.DataFrame, notes: list[str]) -> None:
        self._scores = scores
        self.scores = scores.tables["members"]
        self.forecasts = forecasts
        self.tables = scores.tables
        self.notes = notes

    @property
    def findings(self) -> list[str]:
        """The report's conclusions, one sentence each."""
        return self._report.findings

    @property
    def figures(self) -> dict[str, Figure]:
        """The report's figures, by name."""
        return self._report.figures

    def write_report(self, output_directory: str | PathLike[str]) -> Path:
        """Write the page, tables and figures of `smogcast backtest`, and return the page's path."""
        return self._report.write_files(Path(output_directory))

    @cached_property
    def _report(self) -> ReportPage:
        page = build_backtest_report(self._scores)
        add_data_notes(page, self.notes)
        return page

    def _repr_html_(self) -> str:
        return self._report._repr_html_()

    def __repr__(self) -> str:
        return f"<BacktestResult {self._scores.first_date} to {self._scores.last_date}: {len(self.forecasts):,} rows>"


def run_backtest(
    observations: Tables,
    *,
    weather: Tables | None = None,
    nwp: Tables | None = None,
    stations: Tables | None = None,
    sites: Tables | None = None,
    other_forecasts: Mapping[str, Tables] | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    every_hour: bool = False,
    **settings: Any,
) -> BacktestResult:
    """Replay history as the service would have forecast it, and score the forecasts.

    Args:
        observations: Hourly station readings, long or wide: a DataFrame, a path, or a list of them.
        weather: Measured weather.
        nwp: Archived weather forecasts, with their `run` time.
        stations: Names, positions, types and zones of the stations.
        sites: Positions of the weather sites.
        other_forecasts: By name, forecasts of pollutants with their `run` time, which are scored beside smogcast's.
        start: The first day of issue; by default up to a year before `end`.
        end: The last day of issue; by default the last day whose tomorrow was measured.
        every_hour: Whether to replay 24 issues a day instead of two.
        settings: Any key of smogcast.toml or of its `[files]`, such as `timezone`, `pollutants` or `clock`.

    Raises:
        InputError: A table cannot be read, or the period has too little data.
        ConfigurationError: A setting is invalid.
    """
    first_date = parse_date("start", start)
    last_date = parse_date("end", end)
    validated_settings = build_settings(settings)
    sources = list_sources(stations=stations, sites=sites, observations=observations, weather=weather, nwp=nwp)
    sources += list_forecast_sources(other_forecasts)
    notes: list[str] = []
    regions = network.load(sources, validated_settings, notes.append)

    from ..backtest.run import backtest_network

    log = ForecastLog()
    scores = backtest_network(regions, validated_settings, first_date, last_date, every_hour, on_issue=log.add_issue)
    return BacktestResult(scores, log.to_frame(), notes)
