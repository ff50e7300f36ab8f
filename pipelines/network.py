"""A network's regions with their data, for backtests, analyses and the Python interface."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..models.core.arrivals import Arrivals
from ..models.core.region import Region
from ..models.errors import InputError
from ..state import archive, intake
from ..state.readings import Readings
from ..state.store import Store
from . import geolocation
from .local_time import find_station_timezone, resolve_timezone
from .outside_forecasts import label_forecast
from .pending_series import describe_pending_series
from .readers.files import read_file, read_frame
from .readers.option_matching import require_option_matches
from .readers.options import ReadOptions
from .readers.tidy import summarise_readings
from .regions import build_regions, describe_unknown_names
from .settings import Settings


class NamedFrame(NamedTuple):
    """A DataFrame, and the `name` that messages use for it in place of a file name."""

    name: str
    frame: pd.DataFrame


class NamedForecast(NamedTuple):
    """A `table` that holds the outside forecast `forecast_name`."""

    forecast_name: str
    table: Path | NamedFrame

    @property
    def name(self) -> str:
        return self.table.name


type Source = Path | NamedFrame | NamedForecast
type Network = list[tuple[Region, Arrivals]]


class LoadedSources(NamedTuple):
    """An in-memory `store` of the sources, the `settings` with the inferred time zone, and the readers' `notes`."""

    store: Store
    settings: Settings
    notes: list[str]


def load(files: Sequence[Source], settings: Settings, on_note: Callable[[str], None] = lambda _: None) -> Network:
    """Return the regions of `files`, read with `settings.files`, or of the store if there are no `files`.

    `on_note` receives the sentences that say how each source was understood.
    """
    if not files:
        with Store.existing(settings.store) as store:
            return load_regions(store, settings, on_note)
    with load_sources(files, settings) as loaded:
        for note in loaded.notes:
            on_note(note)
        return load_regions(loaded.store, loaded.settings, on_note)


@contextmanager
def load_sources(sources: Sequence[Source], settings: Settings) -> Iterator[LoadedSources]:
    """Read `sources` into a store that lives in memory for the duration of the block."""
    with Store() as store:
        # A settings file's options also serve other sources, so they need not match these.
        with require_option_matches(settings.files if sources and not settings.source_path else ReadOptions()):
            notes = ingest_sources(store, sources, settings)
        local_settings = _infer_local_settings(store, settings)
        has_inferred_hour_shift = local_settings.files.hour_shift and settings.files.hour_shift is None
        if not has_inferred_hour_shift:
            yield LoadedSources(store, local_settings, notes)
            return
    # Samples written in UTC must be averaged over the local hours of the zone that was just inferred.
    with load_sources(sources, local_settings) as loaded:
        yield loaded


def ingest_sources(store: Store, sources: Sequence[Source], settings: Settings) -> list[str]:
    """Add `sources` to `store` as history, and return a note on how each was understood."""
    notes = []
    for source in sources:
        readings = read_source(source, settings.files)
        stored_readings = readings
        if isinstance(source, NamedForecast):
            stored_readings = label_forecast(readings, source.forecast_name)
        result = intake.ingest_readings(
            store, stored_readings, source.name, datetime.now(UTC), is_history=True, day_offset=settings.day_offset
        )
        notes.append(
            " ".join([f"{source.name}:", *summarise_readings(readings), *stored_readings.notes, *result.notes])
        )
    return notes


def read_source(source: Source, options: ReadOptions) -> Readings:
    if isinstance(source, NamedForecast):
        return read_source(source.table, options)
    if isinstance(source, NamedFrame):
        return read_frame(source.frame, source.name, options)
    return read_file(source, options)


def load_regions(store: Store, settings: Settings, on_note: Callable[[str], None] = lambda _: None) -> Network:
    """Return every region of `store` with all its rows.

    Raises:
        InputError: No station has hourly readings of any of `settings.pollutants`.
    """
    for note in [*describe_unknown_names(store, settings), *describe_pending_series(store, settings)]:
        on_note(note)
    regions = build_regions(store, settings)
    if not regions:
        pollutants = " or ".join(settings.pollutants)
        raise InputError(f"There are no hourly readings of {pollutants}. `smogcast read FILE` shows what a file holds.")
    return [(region, archive.load_arrivals(store, region)) for region in regions]


def _infer_local_settings(store: Store, settings: Settings) -> Settings:
    """Without a settings file, take the zone and country from the stations' position, or else the sources' clock."""
    if {"folder", "timezone"} & settings.model_fields_set:
        return resolve_timezone(store, settings)
    timezone = find_station_timezone(store) or resolve_timezone(store, settings).timezone
    country = settings.country or geolocation.find_country_code(timezone)
    return settings.with_timezone(timezone).model_copy(update={"country": country})
