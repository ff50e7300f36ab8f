"""The period report, for Python callers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from ...models.errors import InputError
from ..network import open_sources_or_store
from ..options import use_option_formatter
from ..period.report import build_report
from ..reports.data_notes import add_data_notes
from ..reports.page import ReportPage
from ..settings import load
from .inputs import Tables, build_settings, format_selection_option, list_sources, parse_time


def build_period_report(
    period: str | int,
    observations: Tables | None = None,
    *,
    weather: Tables | None = None,
    stations: Tables | None = None,
    sites: Tables | None = None,
    station_ids: str | Sequence[str] = (),
    config: str | PathLike[str] | None = None,
    now: datetime | str | None = None,
    **settings: Any,
) -> ReportPage:
    """Return the report of `smogcast period`, with `tables`, `figures`, `findings` and `write_files`.

    Args:
        period: A year or a month, as in `2024` or `"2024-03"`.
        observations: Station readings. Without any, the service's store is used, with its forecasts and alerts.
        weather: Measured weather, for the polar plot and the trend.
        stations: Names, positions, types and zones of the stations.
        sites: Positions of the weather sites.
        station_ids: The stations to report on; by default all.
        config: The store's settings file; by default smogcast.toml in the current directory.
        now: An earlier time, to report on what was known then.
        settings: With `observations`, any key of smogcast.toml or of its `[files]`.

    Raises:
        InputError: An argument is invalid, or a table cannot be read.
        NotFoundError: A station is unknown, or the period has no readings.
    """
    time = None if now is None else parse_time("now", now)
    sources = list_sources(stations=stations, sites=sites, observations=observations, weather=weather)
    if observations is None and (sources or settings):
        raise InputError("Other tables and settings need `observations`. The store's settings come from `config`.")
    if observations is not None and config is not None:
        raise InputError("Give either `observations` with settings as keywords, or `config` for the store.")
    report_settings = build_settings(settings) if sources else load(None if config is None else Path(config))
    selected_ids = station_ids.split(",") if isinstance(station_ids, str) else station_ids
    with open_sources_or_store(sources, report_settings, time) as loaded, use_option_formatter(format_selection_option):
        page = build_report(loaded.store, loaded.settings, str(period), time or datetime.now(UTC), selected_ids)
    add_data_notes(page, loaded.notes)
    return page
