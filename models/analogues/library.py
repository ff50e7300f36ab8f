"""The library that is searched for analogues: a region's past weather, NWP and pollution anomalies."""

import numpy as np
import pandas as pd
from msgspec import field

from ..core.arrivals import build_grid
from ..core.calendar import get_day_type
from ..core.history import History
from ..core.numerics import divide_or_nan
from ..core.quality_control import mask_invalid_values
from ..core.region import Region
from ..core.stored import StoredRecord
from ..detrend import CYCLE_SLOT_COUNT, LEVEL_HALF_LIFE_HOURS, SLOW_LEVEL_HALF_LIFE_HOURS, to_log
from ..hours import get_civil_hours

STEP_HOURS = 3
"""Weather is compared as means over this many hours, which also suits three-hourly reports."""
ANOMALY_RESOLUTION = 1 / 32
"""Anomalies are stored as whole multiples of this, in `to_log` units."""
MAX_LIBRARY_YEARS = 10
"""Older emissions are not representative, and the cost of an issue must stay bounded."""
ARCHIVE_LEAD_HOURS = 12
"""The archive prefers runs that arrived this long before the hour, so that their errors resemble a live forecast's."""
SKEWED_VARIABLES = ("wind_speed", "precipitation", "boundary_layer_height")
"""Compared as square roots, because pollution is most sensitive to their small values."""
VARIABLE_WEIGHTS = {"wind_speed": 3.0, "boundary_layer_height": 2.0, "pressure": 0.5, "precipitation": 0.5}
"""Weights in a match, highest for the variables that dilute pollution. The default is 1."""


class AnalogueLibrary(StoredRecord, frozen=True):
    """Row `i` of each hourly array is the hour `start_hour + i`.

    Attributes:
        start_hour: `[]` the first hour.
        scale: `[2, column]` the minimum and range of each weather column; NaN if it is absent or constant.
        column_weights: `[column]` weights in a match.
        weather: `[hour, column]` scaled measured weather over the `STEP_HOURS` from each hour. A gap holds the
            forecast, or else the column's mean.
        nwp: The same for forecast weather; a gap holds `weather`.
        has_weather: `[hour]` whether most columns of `weather` have data.
        has_nwp: `[hour, column]` where both a forecast and a measurement exist.
        has_run: `[hour]` whether any column `has_nwp`.
        daily_cycle: `[CYCLE_SLOT_COUNT, station, pollutant]` the mean cycle of each day type, in `to_log` units.
        anomaly: `[pollutant, hour, station]` in units of `ANOMALY_RESOLUTION`, relative to `daily_cycle` and the level
            from `compute_reference_levels`. A station's gap holds the regional anomaly.
        has_anomaly: `[pollutant, hour]` whether any station measured.
        pollution_state: `[hour, 3 * pollutant]` see `compute_pollution_state`; 0 where unknown.
        hyperparameters: `[3]` the paper's k, epsilon and eta.
    """

    start_hour: np.ndarray = field(name="start")
    scale: np.ndarray = field(name="scale")
    column_weights: np.ndarray = field(name="importance")
    weather: np.ndarray = field(name="weather")
    nwp: np.ndarray = field(name="nwp")
    has_weather: np.ndarray = field(name="has_weather")
    has_nwp: np.ndarray = field(name="has_nwp")
    has_run: np.ndarray = field(name="has_run")
    daily_cycle: np.ndarray = field(name="cycle")
    anomaly: np.ndarray = field(name="anomaly")
    has_anomaly: np.ndarray = field(name="has_anomaly")
    pollution_state: np.ndarray = field(name="state")
    hyperparameters: np.ndarray = field(name="settings")

    def scale_weather_steps(self, weather: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
        """Convert `weather[hour, site, variable]` to scaled step means `[step, column]`."""
        step_means = compute_step_means(encode_weather_columns(weather, variables))[::STEP_HOURS]
        return ((step_means - self.scale[0]) / self.scale[1]).astype(np.float32)


def build_library(history: History, cutoff_hour: int | None = None) -> AnalogueLibrary:
    """Build the library of the last `MAX_LIBRARY_YEARS` of `history`, with hyperparameters that reject no analogue.

    Scales and means use only the hours before `cutoff_hour`, so that later days can be forecast without look-ahead.
    """
    region = history.region
    variables = region.weather_variables
    start_hour = max(history.start_hour, history.stop_hour - MAX_LIBRARY_YEARS * 8766)
    first_row = start_hour - history.start_hour
    training_rows = slice(None if cutoff_hour is None else cutoff_hour - start_hour - STEP_HOURS)

    measured = compute_step_means(encode_weather_columns(history.weather[first_row:], variables))
    nwp = compute_step_means(encode_weather_columns(select_archived_nwp(history, start_hour), variables))
    combined = np.where(np.isnan(measured), nwp, measured)
    minimum = np.fmin.reduce(combined[training_rows], axis=0, initial=np.nan)
    maximum = np.fmax.reduce(combined[training_rows], axis=0, initial=np.nan)
    scale = np.array([minimum, np.where(maximum > minimum, maximum - minimum, np.nan)])
    combined = (combined - minimum) / scale[1]
    nwp = (nwp - minimum) / scale[1]
    weather = np.where(np.isnan(combined), np.nan_to_num(compute_nanmean(combined[training_rows], 0)), combined)
    has_nwp = np.isfinite(nwp + measured)
    # With wind direction there is one more column, its cosine.
    column_weights = [VARIABLE_WEIGHTS.get(name, 1) for name in variables] + [1] * (len(minimum) - len(variables))

    log_readings = to_log(history.readings[first_row:, :, : len(region.pollutants)].astype(np.float32))
    reference_level, season = compute_reference_levels(log_readings)
    deviation = log_readings - reference_level
    slots = get_cycle_slots(region, start_hour, history.stop_hour)
    cycle = np.array(
        [compute_nanmean(deviation[training_rows][slots[training_rows] == slot], 0) for slot in range(CYCLE_SLOT_COUNT)]
    )
    cycle = np.nan_to_num(np.where(np.isnan(cycle), compute_nanmean(cycle, 1)[:, None], cycle))
    anomaly = deviation - cycle[slots]
    regional_anomaly = compute_nanmean(anomaly, 1)
    anomaly = np.nan_to_num(np.where(np.isnan(anomaly), regional_anomaly[:, None], anomaly))
    quantised_anomaly = np.clip(np.rint(anomaly / ANOMALY_RESOLUTION), -127, 127)
    return AnalogueLibrary(
        start_hour=np.array(start_hour),
        scale=scale,
        column_weights=np.array(column_weights, np.float32),
        weather=weather.astype(np.float32),
        nwp=np.where(np.isnan(nwp), weather, nwp).astype(np.float32),
        has_weather=2 * np.isfinite(combined).sum(axis=1) >= max(np.isfinite(scale[1]).sum(), 1),
        has_nwp=has_nwp,
        has_run=has_nwp.any(axis=1),
        daily_cycle=cycle.astype(np.float32),
        anomaly=np.moveaxis(quantised_anomaly, 2, 0).astype(np.int8, order="C"),
        has_anomaly=np.isfinite(regional_anomaly).T.copy(),
        pollution_state=np.nan_to_num(compute_pollution_state(regional_anomaly, season)).astype(np.float16),
        hyperparameters=np.array([0.5, 1.0, 1.0]),
    )


def compute_reference_levels(log_readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute causal levels from `log_readings[hour, station, pollutant]`.

    Returns:
        Each station's level minus the regional season, which the weather should explain, and that season
        `[hour, pollutant]`.
    """
    level = _compute_exponential_mean(log_readings, LEVEL_HALF_LIFE_HOURS)
    season = compute_nanmean(level - _compute_exponential_mean(log_readings, SLOW_LEVEL_HALF_LIFE_HOURS), 1)
    return level - season[:, None], season


def select_archived_nwp(history: History, start_hour: int) -> np.ndarray:
    """Return NWP `[hour, site, variable]` from `start_hour` to the end of `history`.

    Each value is from the newest run with a lead of at least `ARCHIVE_LEAD_HOURS`, or else from any run.
    """
    rows = history.nwp
    region = history.region
    extent = start_hour, history.stop_hour, len(region.sites), len(region.weather_variables)
    is_long_lead = rows["hour"] - rows["seen"] >= ARCHIVE_LEAD_HOURS
    long_lead = build_grid(rows.compress(is_long_lead), *extent)
    short_lead = build_grid(rows.compress(~is_long_lead), *extent)
    return mask_invalid_values(np.where(np.isnan(long_lead), short_lead, long_lead), region.weather_variables)


def encode_weather_columns(weather: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Convert `weather[hour, site, variable]` to `[hour, column]`, averaged over the sites.

    Wind direction is circular, so its column holds its sine, and an additional last column holds its cosine.
    """
    values = weather.astype(np.float32)
    is_skewed = [name in SKEWED_VARIABLES for name in variables]
    values[..., is_skewed] = np.sqrt(np.maximum(values[..., is_skewed], 0))
    if "wind_direction" in variables:
        index = variables.index("wind_direction")
        angle = np.radians(values[..., index])
        values[..., index] = np.sin(angle)
        values = np.concatenate([values, np.cos(angle)[..., None]], axis=-1)
    return compute_nanmean(values, 1)


def compute_step_means(values: np.ndarray) -> np.ndarray:
    """Return the mean of `values[hour, column]` over the `STEP_HOURS` that start at each hour."""
    return _compute_trailing_mean(values[::-1], STEP_HOURS)[::-1]


def compute_pollution_state(regional_anomaly: np.ndarray, season: np.ndarray) -> np.ndarray:
    """Return `[hour, 3 * pollutant]`: the mean anomaly over the last 2 hours and the last 24 hours, and the season.

    Args:
        regional_anomaly: `[hour, pollutant]` the mean over the stations.
        season: The seasonal level minus the slow level, which broadcasts against `regional_anomaly`.
    """
    two_hour_mean = _compute_trailing_mean(regional_anomaly, 2)
    daily_mean = _compute_trailing_mean(regional_anomaly, 24)
    return np.hstack(np.broadcast_arrays(two_hour_mean, daily_mean, season))


def get_cycle_slots(region: Region, start_hour: int, stop_hour: int) -> np.ndarray:
    """Return the row of `AnalogueLibrary.daily_cycle` for each hour in `range(start_hour, stop_hour)`."""
    civil_hours = get_civil_hours(start_hour, stop_hour, region.timezone)
    return get_day_type(civil_hours, region.country) * 24 + civil_hours % 24


def compute_nanmean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return `np.nanmean(values, axis)`, without its warning for an empty slice."""
    is_present = ~np.isnan(values)
    return divide_or_nan(np.where(is_present, values, 0).sum(axis), is_present.sum(axis, dtype=values.dtype))


def _compute_trailing_mean(values: np.ndarray, window_hours: int) -> np.ndarray:
    sums = np.cumsum([np.nan_to_num(values), ~np.isnan(values)], axis=1, dtype=float)
    sums[:, window_hours:] -= sums[:, :-window_hours].copy()
    return divide_or_nan(*sums)


def _compute_exponential_mean(values: np.ndarray, half_life_hours: float) -> np.ndarray:
    means = pd.DataFrame(values.reshape(len(values), -1)).ewm(halflife=half_life_hours).mean()
    return means.to_numpy(np.float32).reshape(values.shape)
