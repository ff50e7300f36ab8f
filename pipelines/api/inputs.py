"""Converting the Python interface's arguments: tables, settings as keywords, dates and times."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from ...models.core.variables import describe_variable
from ...models.errors import ConfigurationError, InputError
from ..network import NamedForecast, NamedFrame, Source, read_source
from ..readers.files import require_content
from ..readers.option_matching import require_option_matches
from ..readers.options import LenientReadOptions, ReadOptions, parse_timezone
from ..readers.tidy import mask_missing_value_codes
from ..settings import Settings
from ..settings.errors import format_validation_error

type Table = pd.DataFrame | str | PathLike[str]
type Tables = Table | Sequence[Table]
type DateLike = date | str


def read_table(table: Table, **read_options: Any) -> pd.DataFrame:
    """Read a file or a DataFrame in any supported layout, and return its hourly values in smogcast's names and units.

    Args:
        read_options: The keys of `[files]`, such as `clock="Europe/Rome"`.

    Returns:
        One row for each value: `time` (the hour's start in UTC), `station`, `variable` and `value`, and for forecasts
        `run` and `available`. `attrs` holds the `units` by variable and the reader's `notes`.
    """
    source = _to_source("table", table)
    options = _validate_settings({"files": read_options}).files
    with require_option_matches(options):
        readings = read_source(source, options)
        require_content(source.name, readings)
    columns = [name for name in ("run", "available", "time", "station", "variable", "value") if name in readings.rows]
    rows = mask_missing_value_codes(readings.rows).loc[:, columns].astype({"station": str, "variable": str})
    rows.attrs["units"] = {name: describe_variable(name).unit for name in rows["variable"].unique()}
    rows.attrs["notes"] = readings.notes
    return rows


def list_sources(**tables: Tables | None) -> list[Source]:
    """Return the sources of the arguments `tables`. A DataFrame takes its argument's name in messages."""
    sources = []
    for name, argument in tables.items():
        if isinstance(argument, list | tuple):
            sources += [_to_source(f"{name}[{index}]", table) for index, table in enumerate(argument)]
        elif argument is not None:
            sources.append(_to_source(name, argument))
    return sources


def list_forecast_sources(other_forecasts: Mapping[str, Tables] | None) -> list[Source]:
    """Return the sources of the argument `other_forecasts`, each with the name of its forecast."""
    if other_forecasts is not None and not isinstance(other_forecasts, Mapping):
        raise InputError('`other_forecasts` must map names to tables, as in {"official": frame}.')
    return [
        NamedForecast(name, _to_source(f"other_forecasts[{name!r}]", table))
        for name, tables in (other_forecasts or {}).items()
        for table in (tables if isinstance(tables, list | tuple) else [tables])
    ]


def _to_source(name: str, table: object) -> Path | NamedFrame:
    if isinstance(table, pd.DataFrame):
        return NamedFrame(name, table)
    if isinstance(table, str | PathLike):
        return Path(table)
    raise InputError(f"`{name}` must be a pandas DataFrame or a path, not {type(table).__name__}.")


def build_settings(options: Mapping[str, Any]) -> Settings:
    """Return the settings for the keyword arguments `options`, among which the keys of `[files]` may stand directly."""
    values = {key: value for key, value in options.items() if key not in ReadOptions.model_fields}
    read_options = {key: value for key, value in options.items() if key in ReadOptions.model_fields}
    values["files"] = {**values.get("files", {}), **read_options}
    if isinstance(values.get("pollutants"), str):
        values["pollutants"] = [values["pollutants"]]
    settings = _validate_settings(values)
    lenient_options = LenientReadOptions(**settings.files.model_dump()).with_timezone(settings.timezone)
    return settings.model_copy(update={"files": lenient_options})


def _validate_settings(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings.model_validate(dict(values))
    except ValidationError as error:
        raise ConfigurationError(format_validation_error(error, Settings)) from None


def parse_date(name: str, value: DateLike | None) -> date | None:
    """Return the argument `name` as a date; a time of day is ignored."""
    return None if value is None else _parse_timestamp(name, value).date()


def parse_time(name: str, value: datetime | str, clock: str | None = None) -> datetime:
    """Return the argument `name` with an offset. Without one it is read in the zone `clock`, by default UTC."""
    time = _parse_timestamp(name, value)
    return time if time.tzinfo else time.replace(tzinfo=parse_timezone(clock or "UTC"))


def _parse_timestamp(name: str, value: date | str) -> datetime:
    # Only ISO 8601 is accepted, because 01/02/2024 is ambiguous.
    timestamp = pd.to_datetime(value, format="ISO8601", errors="coerce")
    if pd.isna(timestamp):
        raise InputError(f"{name}={value!r} is not a date or time. Write it as in 2024-01-31 or 2024-01-31T08:00Z.")
    return timestamp.to_pydatetime()
