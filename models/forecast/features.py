"""The features that the trained members share. Training and forecasting build them with the same code."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ..core.calendar import get_weekday, is_holiday
from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_decay_weights, compute_finite_mean, compute_weighted_means
from ..core.quality_control import LOOKBACK_HOURS, NWP_LOOKBACK_HOURS
from ..core.region import Region
from ..core.variables import POLLUTANTS
from ..detrend import DetrendedIssue
from ..hours import get_civil_hours
from . import weather
from .feature_columns import Feature, FeatureColumns

RECENT_TIMESCALE_HOURS = (0.7, 3, 10, 30, 120)
"""The timescales of the exponentially weighted means of past readings."""
SEQUENCE_PAST_HOURS = 48
"""The hours before the issue time that the sequence model reads one by one."""
UNFITTED_NWP_CORRECTION = np.array([np.nan, 1], np.float32)
"""Removes only the recent mean error; see `FeatureInputs.apply_nwp_correction`."""
HOURS_PER_YEAR = 8765.82
POLLUTION_NOISE_SCALE = 0.7
TIME_OF_DAY_NOISE_SCALE = 0.15
DAY_TYPE_NOISE_SCALE = 0.25
TIME_OF_YEAR_NOISE_SCALE = 1.0


class FeatureInputs(NamedTuple):
    """The data available at an issue time, in `to_log` units and `weather.encode_channels` channels.

    `from_list` adds a leading `issue` axis to each field. A `variable` axis follows `Region.measured_variables`.

    Attributes:
        issue_hour: `[]` hours since 1970.
        base_level: `[pollutant, station]` the slow level. The members forecast the deviation from it.
        regional_recent: `[timescale + 1, variable]` the regional mean anomaly over each of `RECENT_TIMESCALE_HOURS`,
            followed by the seasonal component.
        regional_hourly: `[lead, 3, variable]` the regional daily cycle, and the anomaly at that time of day over the
            last day and over the last week.
        age_hours: `[pollutant]` hours since the region's newest reading.
        station_recent: `[pollutant, timescale + 1, station]` each station's deviation from `regional_recent`.
        station_hourly: `[lead, pollutant, 3, station]` each station's deviation from `regional_hourly`.
        measured_weather: `[NWP_LOOKBACK_HOURS, site, channel]`.
        nwp: `[NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS, site, channel]`.
        weather_level: See `Baselines`.
        expected: `[pollutant, station, SEQUENCE_PAST_HOURS + HORIZON_HOURS]` the baseline.
        anomaly: `[pollutant, station, SEQUENCE_PAST_HOURS]` the readings minus the baseline.
        regional_anomaly: `[SEQUENCE_PAST_HOURS, variable]` its mean over the stations.
        anomaly_spread: `[pollutant, station]` its standard deviation over the lookback window.
        reading_count: `[pollutant, station]`; see `Baselines`.
    """

    issue_hour: np.ndarray
    base_level: np.ndarray
    regional_recent: np.ndarray
    regional_hourly: np.ndarray
    age_hours: np.ndarray
    station_recent: np.ndarray
    station_hourly: np.ndarray
    measured_weather: np.ndarray
    nwp: np.ndarray
    weather_level: np.ndarray
    expected: np.ndarray
    anomaly: np.ndarray
    regional_anomaly: np.ndarray
    anomaly_spread: np.ndarray
    reading_count: np.ndarray

    @classmethod
    def from_issue(cls, issue: DetrendedIssue) -> FeatureInputs:
        """Summarise the baselines and the weather of one issue."""
        baselines = issue.baselines
        pollutant_count = len(issue.region.pollutants)

        def average_stations(values: np.ndarray) -> np.ndarray:
            return compute_finite_mean(np.where(baselines.has_measurements, values, np.nan), -2)

        filters = _get_anomaly_filters()
        season = baselines.level - baselines.slow_level
        cycle = baselines.expected[LOOKBACK_HOURS:] - baselines.level
        regional_anomaly = average_stations(baselines.anomaly)
        regional_season = average_stations(season)
        regional_cycle = average_stations(cycle)
        regional_recent, regional_hourly = _split_filtered_anomaly(
            compute_weighted_means(filters, regional_anomaly), regional_season, regional_cycle
        )

        deviation = (baselines.anomaly - regional_anomaly[:, None])[..., :pollutant_count]
        # A gap counts as zero deviation, because a station's old deviation has little predictive value.
        normalised_filters = filters / filters.sum(axis=1, keepdims=True)
        filtered_deviation = normalised_filters @ np.nan_to_num(deviation).reshape(LOOKBACK_HOURS, -1)
        station_recent, station_hourly = _split_filtered_anomaly(
            filtered_deviation.reshape(-1, *deviation.shape[1:]),
            (season - regional_season[..., None, :])[..., :pollutant_count],
            (cycle - regional_cycle[..., None, :])[..., :pollutant_count],
        )

        has_reading = np.isfinite(regional_anomaly[::-1, :pollutant_count])
        age_hours = np.where(has_reading.any(axis=0), has_reading.argmax(axis=0), LOOKBACK_HOURS)
        weather_variables = issue.region.weather_variables
        _, measured_weather = weather.encode_channels(issue.inputs.weather[-NWP_LOOKBACK_HOURS:], weather_variables)
        anomaly = baselines.anomaly[..., :pollutant_count]
        anomaly_variance = compute_finite_mean((anomaly - compute_finite_mean(anomaly, 0)) ** 2, 0)
        return cls(
            issue_hour=np.array(issue.hour),
            base_level=baselines.slow_level[:, :pollutant_count].T,
            regional_recent=regional_recent,
            regional_hourly=regional_hourly,
            age_hours=age_hours.astype(np.float32),
            station_recent=np.nan_to_num(station_recent.transpose(2, 0, 1)),
            station_hourly=np.nan_to_num(station_hourly.transpose(0, 3, 1, 2)),
            measured_weather=measured_weather,
            nwp=weather.average_nwp_runs(issue.inputs.nwp, weather_variables),
            weather_level=baselines.weather_level,
            expected=baselines.expected[LOOKBACK_HOURS - SEQUENCE_PAST_HOURS :, :, :pollutant_count].T.copy(),
            anomaly=anomaly[-SEQUENCE_PAST_HOURS:].T.copy(),
            regional_anomaly=regional_anomaly[-SEQUENCE_PAST_HOURS:].copy(),
            anomaly_spread=np.sqrt(anomaly_variance).T,
            reading_count=baselines.reading_count[:, :pollutant_count].T,
        )

    @classmethod
    def from_list(cls, feature_inputs: list[FeatureInputs]) -> FeatureInputs:
        """Stack the inputs of several issues along a new first axis."""
        return cls(*map(np.stack, zip(*feature_inputs, strict=True)))

    def apply_nwp_correction(self, correction: np.ndarray) -> FeatureInputs:
        """Return the stacked inputs with `nwp` mapped by `correction`, a `Model.nwp_correction`.

        Where its offset is NaN, the mean NWP error over the lookback window is the offset.
        """
        fitted_offset, slope = correction
        nwp_errors = self.measured_weather - self.nwp[:, :NWP_LOOKBACK_HOURS]
        recent_error = np.nan_to_num(compute_finite_mean(nwp_errors, 1))[:, None]
        offset = np.where(np.isnan(fitted_offset), recent_error, fitted_offset)
        return self._replace(nwp=offset + slope * self.nwp)


@dataclass(frozen=True)
class FeatureSet:
    """The stacked inputs of several issues, and the features derived from them. NaN marks a missing value.

    Attributes:
        definitions: The `Feature` of each column of `regional_features`.
        regional_features: `[issue, lead, feature]` the features that all stations share.
        regional_weather: `[issue, NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS, channel]` the mean over the sites.
    """

    region: Region
    inputs: FeatureInputs
    definitions: tuple[Feature, ...]
    regional_features: np.ndarray
    weather_channels: tuple[str, ...]
    regional_weather: np.ndarray

    @classmethod
    def from_inputs(cls, region: Region, feature_inputs: FeatureInputs) -> FeatureSet:
        """Build the weather, pollution and calendar features from stacked `feature_inputs`."""
        channels, _ = weather.encode_channels(np.zeros(len(region.weather_variables)), region.weather_variables)
        columns, regional_weather = weather.build_weather_features(
            channels, feature_inputs.measured_weather, feature_inputs.nwp
        )
        columns.update(_build_pollution_features(region, feature_inputs, columns, channels))
        columns.update(_build_calendar_features(region, feature_inputs.issue_hour))
        values = np.empty((len(regional_weather), len(columns), HORIZON_HOURS), np.float32)
        for index, column in enumerate(columns.values()):
            values[:, index] = column.values
        definitions = tuple(column.feature for column in columns.values())
        return cls(region, feature_inputs, definitions, values.mT.copy(), tuple(channels), regional_weather)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column of `regional_features`."""
        return tuple(feature.name for feature in self.definitions)

    @property
    def has_nwp(self) -> np.ndarray:
        """`[issue, lead]` whether an NWP run covers the hour."""
        return self.regional_features[..., self._nwp_missing_index] == 0

    def select_regional_features(
        self, issue_indices: np.ndarray, lead_indices: np.ndarray, nwp_dropout_mask: np.ndarray
    ) -> np.ndarray:
        """Return `[row, feature]` from `regional_features`. Rows in `nwp_dropout_mask` appear to have no NWP run."""
        rows = self.regional_features[issue_indices, lead_indices]
        rows[nwp_dropout_mask] = np.where(self._is_nwp_derived, np.nan, rows[nwp_dropout_mask])
        rows[nwp_dropout_mask, self._nwp_missing_index] = 1
        return rows

    def select_station_features(self, issue_indices: np.ndarray, lead_indices: np.ndarray) -> np.ndarray:
        """Return the stations' deviations from the region, `[row, pollutant, station feature, station]`."""
        recent = self.inputs.station_recent[issue_indices]
        hourly = self.inputs.station_hourly[issue_indices, lead_indices]
        return np.concatenate([recent, hourly], axis=2)

    @cached_property
    def _is_nwp_derived(self) -> np.ndarray:
        return np.array([feature.is_nwp_derived for feature in self.definitions])

    @cached_property
    def _nwp_missing_index(self) -> int:
        return self.definitions.index(weather.NWP_MISSING_FEATURE)


def _split_filtered_anomaly(
    filtered: np.ndarray, season: np.ndarray, cycle: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Arrange the outputs of the anomaly filters as the `recent` and `hourly` arrays of `FeatureInputs`."""
    timescale_count = len(RECENT_TIMESCALE_HOURS)
    by_time_of_day = filtered[timescale_count:].reshape(2, 24, *season.shape)
    by_lead = by_time_of_day[:, np.arange(HORIZON_HOURS) % 24]
    recent = np.concatenate([filtered[:timescale_count], season[None]])
    hourly = np.stack([cycle, *by_lead], axis=1)
    return recent, hourly


@cache
def _get_anomaly_filters() -> np.ndarray:
    """Return decay weights `[timescale + 2 * 24, LOOKBACK_HOURS]`: over all hours, then near each time of day."""
    hour_distance = (np.arange(LOOKBACK_HOURS) - np.arange(24)[:, None] + 12) % 24 - 12
    time_of_day = compute_decay_weights(LOOKBACK_HOURS, (24, 200))[:, None] * np.maximum(2 - np.abs(hour_distance), 0)
    all_hours = compute_decay_weights(LOOKBACK_HOURS, RECENT_TIMESCALE_HOURS)
    return np.concatenate([all_hours, time_of_day.reshape(-1, LOOKBACK_HOURS)], dtype=np.float32)


def _build_pollution_features(
    region: Region, inputs: FeatureInputs, weather_columns: FeatureColumns, weather_channels: list[str]
) -> FeatureColumns:
    """Build the features of past readings: all of them for a forecast pollutant, and a few for other variables."""
    columns = FeatureColumns()
    weather_variables = tuple(map(weather.get_channel_variable, weather_channels))
    for index, variable in enumerate(region.measured_variables):
        # Stored forests were trained with a variable such as `radiation_uv` treated as weather.
        is_forest_input = not variable.startswith(weather_variables)
        plain = Feature(variable, "", is_nwp_derived=variable in weather_variables, is_forest_input=is_forest_input)
        noisy = plain._replace(noise_scale=POLLUTION_NOISE_SCALE)
        recent = inputs.regional_recent[:, None, :, index]
        hourly = inputs.regional_hourly[..., index]
        season = recent[..., -1]
        is_target = variable in region.pollutants

        for hours in RECENT_TIMESCALE_HOURS if is_target else RECENT_TIMESCALE_HOURS[1::2]:
            feature = noisy._replace(detail=f"last{hours}", is_forest_input=is_forest_input or hours == 30)
            columns.add(feature, recent[..., RECENT_TIMESCALE_HOURS.index(hours)] + season)
        if is_target or variable not in POLLUTANTS:
            columns.add(plain._replace(detail="cycle"), hourly[..., 0])
        if not is_target:
            continue

        hours_since_reading = inputs.age_hours[:, index, None] + np.arange(1, HORIZON_HOURS + 1)
        columns.add(noisy._replace(detail="same_hour"), hourly[..., 1])
        columns.add(noisy._replace(detail="same_hours"), hourly[..., 2])
        columns.add(plain._replace(detail="ahead"), np.log(hours_since_reading))
        columns.add(noisy._replace(detail="carried"), recent[..., 0] * np.exp(-hours_since_reading / 5))
        for timescale in weather.VENTILATION_TIMESCALE_HOURS:
            remaining_fraction = weather_columns.get(f"wind_speed:left{timescale}")
            if remaining_fraction is not None:
                feature = noisy._replace(detail=f"left{timescale}", is_nwp_derived=True)
                columns.add(feature, remaining_fraction.values * (recent[..., 1] + season))
    return columns


def _build_calendar_features(region: Region, issue_hours: np.ndarray) -> FeatureColumns:
    """Build the features of the time of day, the time of year and the type of day."""
    start_hour = int(issue_hours.min())
    stop_hour = int(issue_hours.max()) + HORIZON_HOURS
    civil_hours = get_civil_hours(start_hour, stop_hour, region.timezone)
    day_angle = 2 * np.pi * (civil_hours % 24) / 24
    year_angle = 2 * np.pi * civil_hours / HOURS_PER_YEAR
    holiday_flags = is_holiday(np.concatenate([civil_hours, civil_hours + 8]), region.country)
    holiday, holiday_in_8_hours = holiday_flags.reshape(2, -1)
    # Hours before 04:00 count as the previous day.
    weekdays = get_weekday(civil_hours - 4)
    new_year_hours = civil_hours.astype("M8[h]").astype("M8[Y]").astype("M8[h]").astype(int)
    sun_height = compute_sun_height(region, np.arange(start_hour, stop_hour), year_angle)

    columns = FeatureColumns()
    rows = (issue_hours - start_hour)[:, None] + np.arange(HORIZON_HOURS)

    def add_time_of_day(detail: str, values: np.ndarray) -> None:
        columns.add(Feature("time_of_day", detail, noise_scale=TIME_OF_DAY_NOISE_SCALE), values[rows])

    def add_day_type(detail: str, values: np.ndarray, is_slow_to_learn: bool = False) -> None:
        feature = Feature(
            "kind_of_day", detail, is_flag=True, is_slow_to_learn=is_slow_to_learn, noise_scale=DAY_TYPE_NOISE_SCALE
        )
        columns.add(feature, values[rows])

    functions = {"sin": np.sin, "cos": np.cos}
    for name, function in functions.items():
        for harmonic in (1, 2, 3):
            add_time_of_day(f"{name}{harmonic}", function(harmonic * day_angle))
    for name, function in functions.items():
        feature = Feature("time_of_year", name, is_slow_to_learn=True, noise_scale=TIME_OF_YEAR_NOISE_SCALE)
        columns.add(feature, function(year_angle)[rows])
    add_day_type("weekday0", weekdays == 0, is_slow_to_learn=True)
    add_day_type("weekday4", weekdays == 4, is_slow_to_learn=True)
    add_day_type("weekday5", weekdays == 5)
    add_day_type("weekday6", weekdays == 6)
    add_day_type("holiday", holiday)
    add_day_type("eve", holiday_in_8_hours & ~holiday)
    add_day_type("rest", holiday | (weekdays == 6))
    add_day_type("new_year", np.exp((new_year_hours - civil_hours) / 4))
    add_day_type("year_end", np.cos(year_angle + 0.07) > 0.993, is_slow_to_learn=True)
    add_time_of_day("sun", np.maximum(sun_height, 0))
    add_time_of_day("daylight", np.tanh(6 * sun_height))
    return columns


def compute_sun_height(region: Region, hours: np.ndarray, year_angle: np.ndarray) -> np.ndarray:
    """Return the sine of the solar elevation in the middle of each of `hours`; NaN without station coordinates."""
    coordinates = [
        (station.latitude, station.longitude)
        for station in region.stations
        if None not in (station.latitude, station.longitude)
    ]
    if not coordinates:
        return np.full(len(hours), np.nan)
    latitude, longitude = np.radians(np.median(np.array(coordinates, float), axis=0))
    hour_angle = 2 * np.pi * (hours + 0.5) / 24 + longitude
    declination = -0.409 * np.cos(year_angle + 0.17)
    return np.sin(latitude) * np.sin(declination) - np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
