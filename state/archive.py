"""Reading the archive of measurements and NWP runs, as it was known at any issue time.

Rows have `ARRIVAL_DTYPE`. Its field `seen` is the arrival hour, which is the first issue hour that may use the row, and
its field `place` is the location.
"""

from collections.abc import Iterable
from datetime import date
from typing import Literal

import numpy as np

from ..models.core.arrivals import ARRIVAL_DTYPE, Arrivals, write_rows_to_grid
from ..models.core.collapse import COLLAPSE_LOOKBACK_HOURS
from ..models.core.outside_input import list_outside_variables
from ..models.core.quality_control import STUCK_HOURS_WHEN_LOW, QualityFlag, flag_readings
from ..models.core.region import Region
from ..models.hours import to_date
from . import metadata
from .codec import decompress
from .locations import get_variable_numbers
from .store import Store

UNBOUNDED_HOUR_RANGE = (-(2**31), 2**31 - 1)
MIN_CLUSTER_DAYS = 10
MAX_CLUSTER_GAP_DAYS = 366
"""A cluster of readings with fewer than `MIN_CLUSTER_DAYS` days, and further than this from the rest, is misdated."""
CLOCK_SKEW_SECONDS = 5 * 60
"""The time by which a source's clock may be ahead of this machine's."""

HourColumn = Literal["hour", "seen"]
"""The valid hour or the arrival hour."""


def advance_watermark(store: Store, issue_hour: int) -> None:
    """Make the input of every issue up to `issue_hour` final. Later rows get an arrival hour after it."""
    with store.transaction():
        metadata.WATERMARK.set(store, max(issue_hour, metadata.WATERMARK.get_or(store, issue_hour)))
        metadata.FIRST_ISSUE_HOUR.set(store, metadata.FIRST_ISSUE_HOUR.get_or(store, issue_hour))


def load_arrivals(
    store: Store, region: Region, after_hour: int = UNBOUNDED_HOUR_RANGE[0], until_hour: int = UNBOUNDED_HOUR_RANGE[1]
) -> Arrivals:
    """Return the region's rows whose arrival hour is in `(after_hour, until_hour]`."""
    readings, weather, nwp, outside = (
        _load_region_rows(store, region, table, "seen", after_hour + 1, until_hour)
        for table in ("readings", "weather", "nwp", "outside")
    )
    if after_hour == UNBOUNDED_HOUR_RANGE[0] and len(readings):
        readings = _drop_misdated_rows(readings, keep_trailing=until_hour != UNBOUNDED_HOUR_RANGE[1])
    return Arrivals(readings, weather, nwp, outside)


def load_outside_rows(store: Store, region: Region, start_hour: int, stop_hour: int) -> np.ndarray:
    """Return the rows of `Arrivals.outside` that are valid in `[start_hour, stop_hour)` or within a day of it."""
    return _load_region_rows(store, region, "outside", "hour", start_hour - 24, stop_hour + 23)


def _drop_misdated_rows(rows: np.ndarray, *, keep_trailing: bool) -> np.ndarray:
    """Drop small, isolated clusters of days at the start and, unless `keep_trailing`, at the end.

    One reading dated 1971 would make every replay and every grid span half a century.
    """
    row_days = rows["hour"] // 24
    days = np.flatnonzero(np.bincount(row_days))
    clusters = np.split(days, np.flatnonzero(np.diff(days) > MAX_CLUSTER_GAP_DAYS) + 1)
    min_day_count = min(MIN_CLUSTER_DAYS, max(map(len, clusters)))
    valid_clusters = [cluster for cluster in clusters if len(cluster) >= min_day_count]
    is_kept = row_days >= valid_clusters[0][0]
    if not keep_trailing:
        is_kept &= row_days <= valid_clusters[-1][-1]
    return rows if is_kept.all() else np.compress(is_kept, rows)


def get_latest_reading_hour(store: Store, until_hour: int) -> int:
    """Return the newest hour with readings, at most `until_hour`, or 0. Chunks that start later are ignored."""
    query = """SELECT max((SELECT max(min(last_hour, CAST(arrived_at / 3600 AS INTEGER))) FROM arrivals
                           WHERE place = number AND forecast = 0 AND first_hour < ?)) FROM places"""
    (latest_hour,) = store.db.execute(query, (until_hour,)).fetchone()
    return min(latest_hour or 0, until_hour)


def load_measurements(
    store: Store, region: Region, start_hour: int, stop_hour: int, as_of_hour: int = UNBOUNDED_HOUR_RANGE[1]
) -> tuple[np.ndarray, np.ndarray]:
    """Load the measurements of `[start_hour, stop_hour)` that had arrived by `as_of_hour`.

    Returns:
        The values and their `QualityFlag`s, both `[hour, station, measured variable]`.
    """
    margin = max(STUCK_HOURS_WHEN_LOW, COLLAPSE_LOOKBACK_HOURS)
    first_hour = start_hour - margin
    rows = _load_region_rows(store, region, "readings", "hour", first_hour, stop_hour + margin - 1)
    rows = rows[rows["seen"] <= as_of_hour]
    # In the grid, -inf is a value that never arrived, and NaN is one that its source withdrew.
    shape = (stop_hour - start_hour + 2 * margin, len(region.stations), len(region.measured_variables))
    grid = write_rows_to_grid(np.full(shape, -np.inf), first_hour, rows)
    values = np.where(grid == -np.inf, np.nan, grid)
    flags = flag_readings(values, region, first_hour)
    flags[np.isnan(grid)] = QualityFlag.MISSING_CODE
    return values[margin:-margin], flags[margin:-margin]


def load_daily_values(
    store: Store, region: Region, first_day: date, last_day: date
) -> dict[tuple[str, str, date], float]:
    """Return the official daily values from `first_day` to `last_day`, by station id, variable and day.

    Values that `region.exclusions` cover are omitted.
    """
    query = """SELECT variables.name, day, value FROM daily_values
               JOIN places ON places.number = place JOIN variables ON variables.number = variable
               WHERE id = ? AND day BETWEEN ? AND ? AND value NOT NULL"""
    values = {}
    for source in region.sources:
        if source.table != "readings":
            continue
        station_id = region.stations[source.location_index].id
        parameters = (source.location, first_day.isoformat(), last_day.isoformat())
        for variable, day, value in store.db.execute(query, parameters):
            values[station_id, variable, date.fromisoformat(day)] = value

    for exclusion in region.exclusions:
        first_excluded_day = _to_clamped_date(exclusion.start_hour, region.day_offset)
        last_excluded_day = _to_clamped_date(exclusion.stop_hour - 1, region.day_offset)
        for station_id, variable, day in list(values):
            is_same_series = station_id == exclusion.station and exclusion.variable in (None, variable)
            if is_same_series and first_excluded_day <= day <= last_excluded_day:
                del values[station_id, variable, day]
    return values


def _to_clamped_date(hour: int, day_offset: int) -> date:
    """Convert `hour` to a date. The hour of an unbounded exclusion is clamped to the archive's range of years."""
    return to_date(max(min(hour, 2**21), 24), day_offset)


def count_backdated_imports(store: Store, region: Region) -> int:
    """Return a count that increases whenever an import adds rows of the region before the watermark."""
    counts = dict(store.db.execute("SELECT id, backdated FROM places WHERE backdated"))
    return sum(counts.get(source.location, 0) for source in region.sources)


def load_location_rows(
    store: Store, location_id: str, is_forecast: bool, column: HourColumn, first_hour: int, last_hour: int
) -> np.ndarray:
    """Return one location's rows whose `column` is in `[first_hour, last_hour]`, in insertion order."""
    query = f"""SELECT arrivals.id, rows, last_hour, arrived_at FROM arrivals JOIN places ON number = place
                WHERE places.id = ? AND forecast = ? AND last_{column} >= ? AND first_{column} <= ?"""
    records = sorted(store.db.execute(query, (location_id, is_forecast, int(first_hour), int(last_hour))))
    if not records:
        return np.zeros(0, ARRIVAL_DTYPE)
    chunks = []
    for _, blob, chunk_last_hour, arrived_at in records:
        chunk = np.frombuffer(decompress(blob), ARRIVAL_DTYPE)
        if not is_forecast and chunk_last_hour * 3600 > arrived_at + CLOCK_SKEW_SECONDS:
            # Format 1 accepted measurements from the future. They stay in the store, and are never returned.
            chunk = chunk.compress((chunk["hour"] + 1) * 3600.0 <= arrived_at)
        chunks.append(chunk)
    rows = concatenate_rows(chunks)
    return np.compress((rows[column] >= first_hour) & (rows[column] <= last_hour), rows)


def _load_region_rows(
    store: Store, region: Region, table: str, column: HourColumn, first_hour: int, last_hour: int
) -> np.ndarray:
    """Return the rows of the region's sources in `table`, by arrival hour, with indices into the region's axes."""
    variable_numbers = get_variable_numbers(store)
    variables_by_table = {"readings": region.measured_variables, "outside": region.outside_variables}
    variables = variables_by_table.get(table, region.weather_variables)
    chunks = []
    for source in region.sources:
        if source.table != table:
            continue
        index_by_number = np.full(len(variable_numbers) + 1, -1)
        for name in source.variables:
            index_by_number[variable_numbers[name]] = variables.index(name)
        rows = load_location_rows(store, source.location, table in ("nwp", "outside"), column, first_hour, last_hour)
        rows["place"] = source.location_index
        rows["variable"] = index_by_number.take(rows["variable"], mode="clip")
        chunks.append(np.compress(rows["variable"] >= 0, rows))
    rows = concatenate_rows(chunks)
    rows = rows.take(np.argsort(rows["seen"], kind="stable"))
    if table == "outside":
        is_daily = np.array([variable.is_daily for variable in list_outside_variables(region)], bool)
        rows["hour"][is_daily[rows["variable"]]] -= region.day_offset
    return rows


def concatenate_rows(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate `ARRIVAL_DTYPE` arrays as bytes, which is several times faster than field by field."""
    return np.frombuffer(b"".join(chunk.data for chunk in chunks if len(chunk)), ARRIVAL_DTYPE)
