"""Selection of an analysis's data: one pollutant at some stations over a period."""

import difflib
import textwrap
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd

from ...models.core.arrivals import Arrivals
from ...models.core.history import History
from ...models.core.region import Region, Station
from ...models.core.variables import POLLUTANTS, describe_variable
from ...models.errors import InputError, NotFoundError
from ...models.hours import get_civil_hours, to_date, to_hour
from ..geography.boundaries import Boundaries
from ..options import format_option
from ..text import format_timezone

MIN_ANALYSIS_HOURS = 7 * 24
"""The minimum for every method. A method can require more with `DataSelection.require_min_count`."""
PANEL_TITLE_LENGTH = 36
"""In characters."""

type Network = Sequence[tuple[Region, Arrivals]]
"""The result of `pipelines.network.load`."""


@dataclass(frozen=True)
class DataSelection:
    """One pollutant of one region.

    Attributes:
        history: The whole region's data, limited to the period.
        pollutant: The variable to analyse.
        station_ids: The requested stations in the requested order, or else every usable one, most complete first.
        has_explicit_stations: Whether the caller requested the stations.
        notes: Assumptions and exclusions, for the page's subtitle.
        boundaries: The areas that a map shows.
    """

    history: History
    pollutant: str
    station_ids: tuple[str, ...]
    has_explicit_stations: bool = False
    notes: tuple[str, ...] = ()
    boundaries: Boundaries | None = None

    @property
    def timezone_label(self) -> str:
        return format_timezone(self.region.timezone)

    @property
    def region(self) -> Region:
        return self.history.region

    @property
    def pollutant_label(self) -> str:
        return describe_variable(self.pollutant).label

    @property
    def unit(self) -> str:
        return describe_variable(self.pollutant).unit

    @property
    def start_hour(self) -> int:
        return self.history.start_hour

    @property
    def values(self) -> np.ndarray:
        """`[hour, station]` readings of `station_ids`, with NaN for missing and flagged readings."""
        station_indices = [self.get_station_index(station_id) for station_id in self.station_ids]
        return self.history.readings[:, station_indices, self.region.measured_variables.index(self.pollutant)]

    @property
    def times(self) -> np.ndarray:
        """`[hour]` start times, as `datetime64` in UTC."""
        return np.arange(self.history.start_hour, self.history.stop_hour).astype("datetime64[h]")

    @property
    def timestamps(self) -> pd.DatetimeIndex:
        """`times` with their time zone, for a table's column."""
        return pd.DatetimeIndex(self.times.astype("datetime64[us]"), tz="UTC")

    @property
    def local_hours(self) -> np.ndarray:
        """`[hour]` hours since 1970 in civil time; see `hours.get_civil_hours`."""
        return get_civil_hours(self.history.start_hour, self.history.stop_hour, self.region.timezone)

    @property
    def period_label(self) -> str:
        return _format_period(self.history)

    def get_station_index(self, station_id: str) -> int:
        """Return the station's index on the region's station axis."""
        return self.region.station_ids.index(station_id)

    def get_station(self, station_id: str) -> Station:
        return self.region.stations[self.get_station_index(station_id)]

    def format_station(self, station_id: str) -> str:
        """Return the station's name and id, in lines that fit above a narrow panel."""
        return textwrap.fill(self.get_station(station_id).label, PANEL_TITLE_LENGTH, max_lines=2, placeholder="…")

    def format_footnote(self, subject: str = "") -> str:
        """Return the line under each figure: the pollutant, the period and `subject`."""
        return f"{format_variable_label(self.pollutant)}, {self.period_label}. {subject}".strip()

    def get_date(self, hour: int) -> date:
        """Return the legal day that contains `hour`."""
        return to_date(hour, self.region.day_offset)

    def get_station_weather(self, station_id: str) -> dict[str, np.ndarray]:
        """Return the `[hour]` values of each weather variable that the station's nearest site measured."""
        if not self.region.sites:
            return {}
        site_index = self.region.nearest_site_indices[self.get_station_index(station_id)]
        return {
            name: values
            for name, values in zip(self.region.weather_variables, self.history.weather[:, site_index].T, strict=True)
            if not np.isnan(values).all()
        }

    def require_min_count(self, actual_count: int, min_count: int, description: str) -> None:
        """Raise `InputError` if `actual_count < min_count`. `description` names what is counted, in the plural."""
        if actual_count < min_count:
            raise InputError(
                f"This analysis needs at least {min_count:,} {description}, and {self.pollutant_label} from "
                f"{self.period_label} has {actual_count:,}. Give more data, a longer period or other stations."
            )


def format_variable_label(name: str) -> str:
    """Return the variable's label, followed by its unit if it has one."""
    variable = describe_variable(name)
    return append_unit(variable.label, variable.unit)


def append_unit(label: str, unit: str) -> str:
    return f"{label} ({unit})" if unit else label


def find_most_complete_window(is_valid: np.ndarray, hour_count: int) -> slice:
    """Return the first window of `hour_count` hours with the most true values of `is_valid[hour]`."""
    start_index = int(np.convolve(is_valid, np.ones(hour_count), "valid").argmax())
    return slice(start_index, start_index + hour_count)


def select_data(
    network: Network,
    stations: Sequence[str] = (),
    pollutant: str | None = None,
    first_date: date | None = None,
    last_date: date | None = None,
    *,
    default_pollutant: str = "",
) -> DataSelection:
    """Select one region's data from `network`.

    Args:
        network: The regions and their data.
        stations: Ids of stations in one region. By default every usable station of the region with most readings.
        pollutant: A variable's name or label, in any case.
        first_date: The first legal day.
        last_date: The last legal day, inclusive.
        default_pollutant: Used without a `pollutant`, if it was measured. Otherwise the first measured variable is.

    Raises:
        InputError: The period is empty, the stations are in different regions, or a station has too little data.
        NotFoundError: A station or the pollutant is not in `network`.
    """
    if first_date and last_date and first_date > last_date:
        raise InputError(
            f"{format_option('start', str(first_date))} is after {format_option('end', str(last_date))}. Swap them."
        )
    requested_ids = tuple(dict.fromkeys(stations))
    region, arrivals = _select_region(network, requested_ids)
    history = _build_history(region, arrivals, first_date, last_date)
    measured_variables = _list_measured_variables(history, requested_ids)
    requested_pollutant = pollutant or None
    if requested_pollutant is None and default_pollutant in measured_variables:
        requested_pollutant = default_pollutant
    data_description = f"{' and '.join(requested_ids) or 'the stations'} from {_format_period(history)}"
    selected_pollutant = _resolve_pollutant(requested_pollutant, measured_variables, data_description)
    station_ids, notes = _select_stations(history, selected_pollutant, requested_ids)

    if pollutant is None and len(measured_variables) > 1:
        notes.append(
            f"This is {describe_variable(selected_pollutant).label}; {format_option('pollutant')} chooses among "
            f"{', '.join(measured_variables)}."
        )
    if not requested_ids and len(network) > 1:
        notes.append(
            f"This is {region.name}, the largest of {len(network)} regions; {format_option('stations')} chooses "
            "another."
        )
    notes.append(f"Times of day are {format_timezone(region.timezone)}; the `timezone` setting changes that.")
    return DataSelection(history, selected_pollutant, station_ids, bool(requested_ids), tuple(notes))


def merge_regions(network: Network) -> tuple[Region, Arrivals]:
    """Combine the readings of all regions into one region without weather, so that any stations can be compared."""
    _require_readings(network)
    variables = tuple(dict.fromkeys(name for region, _ in network for name in region.measured_variables))
    stations: tuple[Station, ...] = ()
    regional_rows = []
    for region, arrivals in network:
        variable_indices = np.array([variables.index(name) for name in region.measured_variables])
        rows = arrivals.readings.copy()
        rows["place"] += len(stations)
        rows["variable"] = variable_indices[rows["variable"]]
        stations += region.stations
        regional_rows.append(rows)

    first_region, _ = network[0]
    merged_region = replace(
        first_region,
        stations=stations,
        measured_variables=variables,
        exclusions=tuple(exclusion for region, _ in network for exclusion in region.exclusions),
        sites=(),
        nearest_site_indices=(),
        weather_variables=(),
        sources=(),
    )
    merged_rows = np.concatenate(regional_rows)
    arrival_order = np.argsort(merged_rows["seen"], kind="stable")
    no_rows = merged_rows[:0]
    return merged_region, Arrivals(merged_rows[arrival_order], no_rows, no_rows)


def _require_readings(network: Network) -> None:
    if not any(len(arrivals.readings) for _, arrivals in network):
        raise InputError("There are no readings to analyse. Name a data file, or run `smogcast import` first.")


def _select_region(network: Network, station_ids: tuple[str, ...]) -> tuple[Region, Arrivals]:
    """Return the region that contains `station_ids`, or without any the region with most readings."""
    _require_readings(network)
    if not station_ids:
        return max(network, key=lambda entry: len(entry[1].readings))
    region_indices = {
        station_id: index for index, (region, _) in enumerate(network) for station_id in region.station_ids
    }
    first_id = station_ids[0]
    for station_id in station_ids:
        if station_id not in region_indices:
            similar_ids = difflib.get_close_matches(station_id, region_indices, n=5, cutoff=0)
            raise NotFoundError(f"There is no station {station_id!r}. The closest ids are {', '.join(similar_ids)}.")
        if region_indices[station_id] != region_indices[first_id]:
            raise InputError(f"{first_id} and {station_id} are in different regions. Choose stations of one region.")
    return network[region_indices[first_id]]


def _build_history(region: Region, arrivals: Arrivals, first_date: date | None, last_date: date | None) -> History:
    """Return the region's history from `first_date` to `last_date`, or to its last reading."""
    history = History.from_arrivals(region, arrivals, int(arrivals.readings["seen"].max(initial=0)))
    start_hour = history.start_hour
    stop_hour = min(history.stop_hour, int(arrivals.readings["hour"].max(initial=0)) + 1)
    if first_date:
        start_hour = max(start_hour, _get_day_start_hour(region, first_date))
    if last_date:
        stop_hour = min(stop_hour, _get_day_start_hour(region, last_date) + 24)
    if start_hour >= stop_hour:
        raise InputError(
            f"The readings run from {_format_period(history)}. Choose {format_option('start')} and "
            f"{format_option('end')} inside that period."
        )
    window = slice(start_hour - history.start_hour, stop_hour - history.start_hour)
    return replace(
        history,
        start_hour=start_hour,
        stop_hour=stop_hour,
        readings=history.readings[window],
        weather=history.weather[window],
    )


def _get_day_start_hour(region: Region, day: date) -> int:
    return to_hour(datetime.combine(day, time(), UTC)) - region.day_offset


def _list_measured_variables(history: History, station_ids: tuple[str, ...]) -> list[str]:
    """Return the variables with a valid reading at any of `station_ids`, or without any at any station."""
    region = history.region
    readings = history.readings
    if station_ids:
        readings = readings[:, [region.station_ids.index(station_id) for station_id in station_ids]]
    return [name for index, name in enumerate(region.measured_variables) if not np.isnan(readings[..., index]).all()]


def _resolve_pollutant(requested_name: str | None, measured_variables: list[str], data_description: str) -> str:
    """Return the measured variable with the name or label `requested_name`, or without one the first."""
    if not measured_variables:
        raise InputError(
            f"There is no usable reading at {data_description}; one that never changes counts as a stuck "
            "instrument. Choose another period or station."
        )
    if requested_name is None:
        return measured_variables[0]
    names_by_spelling = {
        spelling.casefold(): name for name in measured_variables for spelling in (name, describe_variable(name).label)
    }
    spelling = requested_name.casefold()
    if spelling not in names_by_spelling:
        qualifier = "usable" if spelling in POLLUTANTS else "series called"
        raise NotFoundError(
            f"There is no {qualifier} {requested_name} at {data_description}. "
            f"Choose from {', '.join(measured_variables)}."
        )
    return names_by_spelling[spelling]


def _select_stations(
    history: History, pollutant: str, requested_ids: tuple[str, ...]
) -> tuple[tuple[str, ...], list[str]]:
    """Return the ids of the stations to analyse, and a note on each excluded station that has readings."""
    region = history.region
    readings = history.readings[..., region.measured_variables.index(pollutant)]
    series_by_station = dict(zip(region.station_ids, readings.T, strict=True))
    hour_counts: dict[str, int] = {}
    rejection_reasons: dict[str, str] = {}
    for station_id in requested_ids or region.station_ids:
        series = series_by_station[station_id]
        valid_values = series[~np.isnan(series)]
        hour_counts[station_id] = len(valid_values)
        if reason := _get_rejection_reason(valid_values):
            rejection_reasons[station_id] = reason

    usable_ids = [station_id for station_id in hour_counts if station_id not in rejection_reasons]
    if not usable_ids or (requested_ids and rejection_reasons):
        station_id = max(rejection_reasons, key=hour_counts.__getitem__)
        raise InputError(
            f"{describe_variable(pollutant).label} at {station_id} from {_format_period(history)} "
            f"{rejection_reasons[station_id]}. Give more data, a longer period or another station."
        )
    notes = [
        f"{station_id} is left out: it {reason}."
        for station_id, reason in rejection_reasons.items()
        if hour_counts[station_id]
    ]
    if not requested_ids:
        usable_ids.sort(key=hour_counts.__getitem__, reverse=True)
    return tuple(usable_ids), notes


def _get_rejection_reason(valid_values: np.ndarray) -> str | None:
    """Return why a series cannot be analysed, as the predicate of a sentence, or `None` if it can."""
    if len(valid_values) < MIN_ANALYSIS_HOURS:
        return (
            f"has {len(valid_values)} usable hours, and an analysis needs {MIN_ANALYSIS_HOURS} "
            "(a constant run is not usable)"
        )
    if valid_values.min() == valid_values.max():
        return "is constant"
    return None


def _format_period(history: History) -> str:
    day_offset = history.region.day_offset
    return f"{to_date(history.start_hour, day_offset)} to {to_date(history.stop_hour - 1, day_offset)}"
