"""Build `Readings` from sensor series: convert units, drop duplicates, average to hours and merge sensors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import accumulate, batched, pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...models.core.quality_control import QualityFlag, is_missing_value_code
from ...models.core.region import Station
from ...models.core.sampling import (
    MIN_CAPTURE_MINUTES,
    SAMPLE_DTYPE,
    SECONDS_PER_HOUR,
    HourlyMeans,
    compute_hourly_means,
    is_on_hourly_grid,
)
from ...models.core.variables import POLLUTANTS, WEATHER_VARIABLES, describe_variable
from ...state.readings import Readings, SampleSeries
from ...state.timezones import find_timezone, to_hour_shift
from .keyed_values import TIME_BITS, KeyedValues, concatenate_values, count_flags_by_series
from .names import normalise_name
from .option_matching import record_variables
from .questions import ANY_HEADING, Question, report_question
from .sensor_series import HourlySeriesBatch, SensorSeries
from .units import IDENTITY_CONVERSION, convert_units, find_unit_conversion, get_correction, normalise_unit
from .wording import format_count, format_truncated_list

_SERIES_PER_BATCH = 128
_FLAG_DESCRIPTIONS: dict[int, str] = {
    QualityFlag.MISSING_CODE: "a missing-value code such as -999",
    QualityFlag.IMPOSSIBLE: "impossible",
    QualityFlag.STUCK: "a stuck instrument's",
}

_SeriesId = tuple[str, str]
"""A station id and a variable."""


class ReadingsCollector:
    """Accumulates the series, stations and notes of one file or response.

    Args:
        source_name: Identifies the source in error messages.
        hour_shift: The value of `ReadOptions.hour_shift`.
    """

    def __init__(self, source_name: str, hour_shift: int | None = None) -> None:
        self.source_name = source_name
        self.stations: dict[str, Station] = {}
        self.notes: list[str] = []
        self._network_hour_shift = hour_shift
        self._hour_shift = hour_shift or 0
        self._timezone = ""
        self._samples: dict[_SeriesId, list[SampleSeries]] = defaultdict(list)
        self._late_ending_series: set[_SeriesId] = set()
        self._note_counts: Counter[str] = Counter()
        self._flag_counts: dict[int, Counter[str]] = defaultdict(Counter)
        self._hourly_sensors: dict[_SeriesId, list[KeyedValues]] = defaultdict(list)
        self._daily_sensors: dict[_SeriesId, list[KeyedValues]] = defaultdict(list)

    def set_source_timezone(self, utc_offset: float, timezone: str = "") -> None:
        """Set the source's standard `utc_offset` in hours, and its `timezone` if named, for the series that follow."""
        if self._network_hour_shift is None:
            self._hour_shift = to_hour_shift(utc_offset)
        self._timezone = timezone or find_timezone(utc_offset)

    def add_note_count(self, template: str, value_count: int | np.integer) -> None:
        """Add `value_count` to the total that replaces `{}` in `template`. A note whose total is 0 is omitted."""
        self._note_counts[template] += int(value_count)

    def add_series(self, series: SensorSeries, is_daily: bool = False) -> None:
        """Add hourly or sub-hourly values or, if `is_daily`, daily values whose times are their dates.

        Raises:
            OpenQuestionsError: Many times have conflicting values, so `series` probably mixes several sensors.
        """
        values = self._convert_values(series)
        if values is None or not len(values):
            return
        keys = series.times.astype(np.int64)
        if series.run_times is not None:
            run_hours = series.run_times.astype(np.int64) // SECONDS_PER_HOUR
            keys = keys + (run_hours << TIME_BITS)
        sensor = KeyedValues(keys, values, series.available_times)
        rows = self._find_last_row_per_key(sensor, series)
        sensor = sensor.take_rows(rows)
        series_id = series.station, series.variable
        if is_daily:
            self._daily_sensors[series_id].append(sensor)
            return
        period_minutes = series.period_minutes
        if isinstance(period_minutes, np.ndarray):
            period_minutes = period_minutes[rows]
        sensor = self._average_to_hours(sensor, period_minutes, series)
        self._hourly_sensors[series_id].append(sensor)

    def add_hourly_batch(self, batch: HourlySeriesBatch) -> None:
        """Add the series of `batch`, with the result of `add_series` for each but without its fixed cost."""
        values = self._convert_values(batch)
        if values is None:
            return
        times = batch.times.astype(np.int64)
        keys = times - SECONDS_PER_HOUR if batch.is_period_end else times
        bounds = pairwise(accumulate(batch.row_counts, initial=0))
        sensor_rows = [(*sensor, slice(*bound)) for sensor, bound in zip(batch.sensors, bounds, strict=True)]
        for station_id, _, rows in sensor_rows:
            self._hourly_sensors[station_id, batch.variable].append(KeyedValues(keys[rows], values[rows]))
        if not batch.may_be_partial:
            return
        hours = keys // SECONDS_PER_HOUR
        samples = np.zeros(len(times), SAMPLE_DTYPE)
        samples["time"] = times
        samples["value"] = values
        for station_id, sensor, rows in sensor_rows:
            self._keep_samples((station_id, batch.variable), sensor, samples[rows], batch.is_period_end, hours[rows])

    def build_readings(self) -> Readings:
        """Return everything that was added. Call it once: it releases the collected series."""
        has_pollutants = any(variable in POLLUTANTS for _, variable in self._hourly_sensors)
        # Samples of only some of a series' sensors would displace the others' hourly values in the store.
        samples = [
            sensor_samples
            for series_id, sensors in self._samples.items()
            if len(sensors) == len(self._hourly_sensors[series_id])
            for sensor_samples in sensors
        ]
        station_ids = sorted({station_id for station_id, _ in self._hourly_sensors})
        hourly = self._build_table(self._hourly_sensors, self._late_ending_series)
        daily = self._build_daily_table() if self._daily_sensors else _get_empty_daily_table().copy()
        return Readings(
            hourly,
            daily,
            list(self.stations.values()),
            self._build_notes(station_ids),
            timezone=self._timezone if has_pollutants else "",
            samples=samples,
        )

    def _build_notes(self, station_ids: Iterable[str]) -> list[str]:
        notes = list(self.notes)
        for template, value_count in self._note_counts.items():
            if value_count:
                notes.append(template.replace("{}", format_count(value_count, "value"), 1))
        similar_ids = _find_similar_ids(station_ids)
        if similar_ids:
            id_list = format_truncated_list(similar_ids)
            notes.append(f"Kept apart, though only letter case or punctuation differs: the stations {id_list}.")
        for flag, counts_by_series in sorted(self._flag_counts.items()):
            total = format_count(counts_by_series.total(), "value")
            notes.append(
                f"Flagged {total} as {_FLAG_DESCRIPTIONS[flag]}, in {format_truncated_list(counts_by_series)}."
            )
        return list(dict.fromkeys(notes))

    def _convert_values(self, series: SensorSeries | HourlySeriesBatch) -> np.ndarray | None:
        """Return the values in smogcast's unit, or None if their unit cannot be converted."""
        record_variables([series.variable])
        variable = describe_variable(series.variable)
        corrected_unit, factor = get_correction(series.variable)
        unit = corrected_unit or series.unit or variable.unit
        conversion = find_unit_conversion(series.variable, unit)
        value_count = len(series.values)
        if conversion is None:
            cause = f"{unit[:40]!r} cannot be converted to {variable.unit}"
            self.add_note_count(f"Skipped {{}} of {variable.label}: {cause}.", value_count)
            return None
        if factor != 1:
            self.add_note_count(f"Multiplied {{}} of {variable.label} by {factor:g}.", value_count)
        source_unit = normalise_unit(unit) or unit
        if conversion != IDENTITY_CONVERSION and variable.unit not in ("", source_unit):
            reference = " at 20 °C" if source_unit.startswith("pp") else ""
            template = f"Converted {{}} of {variable.label} from {source_unit} to {variable.unit}{reference}."
            self.add_note_count(template, value_count)
        return convert_units(series.values, series.variable, unit)

    def _find_last_row_per_key(self, sensor: KeyedValues, series: SensorSeries) -> np.ndarray:
        """Return the index of the last row with each key, in ascending order of keys."""
        order = np.argsort(sensor.keys, kind="stable")
        values = sensor.values[order]
        is_superseded = np.diff(sensor.keys[order]) == 0
        is_both_nan = np.isnan(values[1:]) & np.isnan(values[:-1])
        is_conflict = is_superseded & (values[1:] != values[:-1]) & ~is_both_nan
        conflict_count = is_conflict.sum()
        if conflict_count > max(2, len(order) / 10) or conflict_count >= max(2, len(order) / 2):
            time = np.datetime64(int(sensor.keys[order[is_conflict.argmax()]]) % (1 << TIME_BITS), "s")
            problem = (
                f"{series.station!r} has several values of {series.variable} for {time}Z and other times, "
                "so some column must tell them apart."
            )
            choices = ["station", "variable", "sensor", "hour"]
            report_question(Question(self.source_name, problem, "column", choices, {ANY_HEADING: ()}))
        self.add_note_count("Replaced {} by a later row with the same time and another value.", conflict_count)
        return order[np.append(~is_superseded, True)]

    def _average_to_hours(
        self, sensor: KeyedValues, period_minutes: np.ndarray | float | None, series: SensorSeries
    ) -> KeyedValues:
        """Return the hourly values of `sensor`, whose keys ascend. Each forecast run is averaged separately."""
        samples = np.zeros(len(sensor.keys), SAMPLE_DTYPE)
        samples["time"] = sensor.keys % (1 << TIME_BITS)
        samples["value"] = sensor.values
        samples["period"] = 0 if period_minutes is None else np.multiply(period_minutes, 60)
        run_keys = sensor.keys - samples["time"]
        # Avoids the loop below, which is slow if every row is its own run.
        if run_keys.all() and is_on_hourly_grid(samples):
            return sensor._replace(keys=sensor.keys - SECONDS_PER_HOUR) if series.is_period_end else sensor
        run_starts = np.flatnonzero(np.diff(run_keys, prepend=-1)).tolist()
        series_id = series.station, series.variable
        runs = []
        for start, stop in pairwise([*run_starts, len(samples)]):
            means = compute_hourly_means(samples[start:stop], series.variable, series.is_period_end, self._hour_shift)
            self._count_samples(means)
            available_times = None
            if sensor.available_times is not None:
                last_sample_rows = start + np.searchsorted(means.sample_hours, means.hours, "right") - 1
                available_times = sensor.available_times[last_sample_rows]
            runs.append(KeyedValues(run_keys[start] + means.hours * SECONDS_PER_HOUR, means.values, available_times))
            if run_keys[start] != 0:
                continue
            if means.has_late_end:
                self._late_ending_series.add(series_id)
            if means.is_subhourly.any() or (series.may_be_partial and series.period_minutes is None):
                self._keep_samples(series_id, series.sensor, samples[start:stop], series.is_period_end, means.hours)
        return concatenate_values(runs)

    def _count_samples(self, means: HourlyMeans) -> None:
        self.add_note_count("Moved {} to the nearest whole hour of UTC.", means.is_misaligned.sum())
        if not means.is_subhourly.any():
            return
        is_usable = means.is_usable[means.is_subhourly]
        is_captured = np.isin(means.sample_hours[means.is_subhourly], means.hours)
        self.add_note_count("Averaged {} for periods under an hour into hours.", (is_usable & is_captured).sum())
        self.add_note_count(
            "Left {} out of hourly means as invalid, impossible or a missing-value code.", (~is_usable).sum()
        )
        self.add_note_count(
            f"Skipped {{}} in hours with under {MIN_CAPTURE_MINUTES} minutes of data, "
            "unless other files complete them.",
            (is_usable & ~is_captured).sum(),
        )

    def _keep_samples(
        self, series_id: _SeriesId, sensor: str, samples: np.ndarray, is_period_end: bool, hours: np.ndarray
    ) -> None:
        """Keep measurements for the store, because other files may hold more samples of their `hours`."""
        for other in self._samples[series_id]:
            if other.sensor == sensor and np.isin(samples["time"], other.samples["time"]).any():
                sensor += "+"  # This is a further column of the same variable.
        self._samples[series_id].append(
            SampleSeries(*series_id, sensor, samples, is_period_end, self._hour_shift, hours)
        )

    def _merge_sensors(self, sensors: list[KeyedValues]) -> KeyedValues:
        """Return the sensor with the most usable values, with its gaps filled from the others in the same order."""
        if len(sensors) == 1:
            return sensors[0]
        merged = concatenate_values(sorted(sensors, key=lambda sensor: -_is_usable(sensor.values).sum()))
        order = np.lexsort((~_is_usable(merged.values), merged.keys))
        is_first = np.diff(merged.keys[order], prepend=-1) > 0
        self.add_note_count(
            "Skipped {} from a second sensor where the one with most data has a value.", (~is_first).sum()
        )
        return merged.take_rows(order[is_first])

    def _count_quality_flags(self, series_ids: list[_SeriesId], all_series: list[KeyedValues]) -> None:
        """Count the values that quality control will flag, judging by this source alone."""
        indices_by_variable = defaultdict(list)
        for index, (_, variable) in enumerate(series_ids):
            indices_by_variable[variable].append(index)
        counts = np.zeros((len(series_ids), len(QualityFlag)), np.int64)
        for variable, indices in indices_by_variable.items():
            for batch in batched(indices, _SERIES_PER_BATCH, strict=False):
                counts[list(batch)] = count_flags_by_series([all_series[index] for index in batch], variable)
        for index, flag in np.argwhere(counts).tolist():
            station_id, variable = series_ids[index]
            # Weather (such as zero precipitation) and forecasts can be constant without a stuck instrument.
            if flag != QualityFlag.STUCK or not (variable in WEATHER_VARIABLES or all_series[index].has_runs):
                self._flag_counts[flag][f"{station_id} {describe_variable(variable).label}"] += int(counts[index, flag])

    def _build_daily_table(self) -> pd.DataFrame:
        daily = self._build_table(self._daily_sensors, set()).rename(columns={"time": "day"})
        daily["day"] = daily["day"].dt.tz_localize(None)
        return daily

    def _build_table(
        self, sensors_by_series: dict[_SeriesId, list[KeyedValues]], late_ending_series: set[_SeriesId]
    ) -> pd.DataFrame:
        """Return a table with the columns of `Readings.rows`, and clear `sensors_by_series` to release its memory."""
        series_ids = list(sensors_by_series)
        merged_series = [self._merge_sensors(sensors) for sensors in sensors_by_series.values()]
        row_counts = [len(series.keys) for series in merged_series]
        self._count_quality_flags(series_ids, merged_series)
        rows = concatenate_values([KeyedValues(np.zeros(0, np.int64), np.zeros(0)), *merged_series])
        sensors_by_series.clear()
        del merged_series
        self.add_note_count("Took {} that the source marks invalid as missing.", np.isnan(rows.values).sum())

        columns: dict[str, Any] = {
            "time": _to_datetime_index(rows.keys % (1 << TIME_BITS)),
            "station": _repeat_names([station_id for station_id, _ in series_ids], row_counts),
            "variable": _repeat_names([variable for _, variable in series_ids], row_counts),
            "value": rows.values,
        }
        if late_ending_series:
            columns["ends_late"] = np.repeat([series_id in late_ending_series for series_id in series_ids], row_counts)
        if rows.has_runs:
            run_hours = rows.keys >> TIME_BITS
            columns["run"] = _to_datetime_index(np.where(run_hours, run_hours * SECONDS_PER_HOUR, np.nan))
            if rows.available_times is not None:
                columns["available"] = _to_datetime_index(rows.available_times)
        return pd.DataFrame(columns, copy=False)


def _repeat_names(names: list[str], row_counts: list[int]) -> pd.Categorical:
    """Return each of `names` repeated by its row count, with sorted categories."""
    categories = tuple(sorted(set(names)))
    code_by_name = {name: code for code, name in enumerate(categories)}
    codes = np.array([code_by_name[name] for name in names], np.int32).repeat(row_counts)
    return pd.Categorical.from_codes(codes, dtype=_get_categorical_dtype(categories), validate=False)


@lru_cache(maxsize=16)
def _get_categorical_dtype(categories: tuple[str, ...]) -> pd.CategoricalDtype:
    """Cached, because a source sends the same names every hour and pandas validates them slowly."""
    return pd.CategoricalDtype(list(categories))


@cache
def _get_empty_daily_table() -> pd.DataFrame:
    dtypes = {"day": "datetime64[s]", "station": "category", "variable": "category", "value": float}
    return pd.DataFrame(columns=list(dtypes)).astype(dtypes)


def _find_similar_ids(station_ids: Iterable[str]) -> list[str]:
    """Return the ids that differ from another one only in letter case or punctuation."""
    spellings = defaultdict(list)
    for station_id in station_ids:
        spellings[normalise_name(station_id)].append(station_id)
    return [station_id for group in spellings.values() if len(group) > 1 for station_id in group]


def _is_usable(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) & ~is_missing_value_code(values)


def _to_datetime_index(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
