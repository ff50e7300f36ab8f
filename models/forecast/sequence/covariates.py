"""The weather and the calendar around each issue, which all of a region's series share.

An `hour` axis runs from `SEQUENCE_PAST_HOURS` before the issue time to the end of the horizon.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...core.calendar import SATURDAY, SUNDAY, get_day_type
from ...core.horizon import HORIZON_HOURS
from ...core.numerics import compute_finite_mean, compute_weighted_means
from ...core.quality_control import NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from ...core.region import Region
from ...hours import get_civil_hours
from .. import weather
from ..features import HOURS_PER_YEAR, SEQUENCE_PAST_HOURS, FeatureInputs, compute_sun_height

HOUR_OFFSETS = np.arange(-SEQUENCE_PAST_HOURS, HORIZON_HOURS)
CHANNEL_SCALES = {
    "temperature:": 4.0,
    "humidity:": 15.0,
    "pressure:": 6.0,
    "wind_speed:": 0.4,
    "wind_direction:east": 1.5,
    "wind_direction:north": 1.5,
    "precipitation:": 0.4,
    "radiation:": 200.0,
}
"""The typical anomaly of each weather channel that the pretrained weights read. Other channels are only regressors."""
LOCAL_FEATURE_COUNT = 4
"""The last hourly features are wind directions. Their effect differs between cities, so only adaptation uses them."""
VENTILATION_TIMESCALE_HOURS = 50
"""The hours that a 1 m/s wind needs to replace a region's air."""

_WINDOW = slice(NWP_LOOKBACK_HOURS - SEQUENCE_PAST_HOURS, NWP_LOOKBACK_HOURS + HORIZON_HOURS)


class Covariates(NamedTuple):
    """The shared inputs of several issues. A missing value is 0.

    Attributes:
        hourly: `[issue, hour, feature]` weather and calendar features of about unit size.
        static: `[issue, feature]` the climate, and which variables are forecast.
        regressors: `[issue, hour, regressor]` the inputs of `weather_response`, from every weather variable.
        remaining_fraction: `[issue, lead]` the share of the air at the issue time that the wind has not replaced.
    """

    hourly: np.ndarray
    static: np.ndarray
    regressors: np.ndarray
    remaining_fraction: np.ndarray


class _FilteredChannel(NamedTuple):
    """One channel's scaled anomaly, `[issue, hour]`: as it is, and its means over preceding or surrounding hours."""

    now: np.ndarray
    last4: np.ndarray
    last18: np.ndarray
    day: np.ndarray


def build_covariates(region: Region, inputs: FeatureInputs) -> Covariates:
    """Build the covariates from stacked `inputs`, whose NWP is already corrected."""
    channels, levels = _filter_channels(region, inputs)
    temperature, humidity, pressure, wind, east, north, rain, radiation = (channels[name] for name in CHANNEL_SCALES)
    calendar = _build_calendar_features(region, inputs.issue_hour)
    daylight = 2 * np.maximum(calendar[0], 0)

    log_wind = wind.now * CHANNEL_SCALES["wind_speed:"] + levels["wind_speed:"][:, None]
    wind_run = np.cumsum(np.expm1(log_wind[:, SEQUENCE_PAST_HOURS:]).clip(0, 30), axis=1)
    remaining_fraction = np.exp(-wind_run / VENTILATION_TIMESCALE_HOURS)
    weather_features = [
        wind.now,
        wind.last4,
        2 * log_wind - 2.5,
        temperature.day,
        temperature.now - temperature.day,
        2 * (temperature.now - temperature.last4),
        humidity.now,
        pressure.now,
        3 * (pressure.now - pressure.last18),
        rain.now,
        radiation.now,
        east.now * east.last18 + north.now * north.last18,
        np.isfinite(wind.now) | np.isfinite(temperature.now),
    ]
    local_features = [east.now, north.now, east.last18, north.last18]
    climate = [levels["temperature:"] / 10 - 1.3, 2 * levels["wind_speed:"] - 2.5]
    is_forecast = [np.isfinite(channels[name].now[:, SEQUENCE_PAST_HOURS]) for name in CHANNEL_SCALES]

    regressors = [series for channel in channels.values() for series in channel[:3]]
    regressors += [
        2 * east.now * north.now,
        east.now**2 - north.now**2,
        east.now * wind.now,
        north.now * wind.now,
        np.minimum(wind.now, 0),
        wind.now * daylight,
        temperature.now * daylight,
        temperature.now - temperature.day,
    ]
    return Covariates(
        hourly=_stack_features([*weather_features, *calendar, *local_features]).clip(-6, 6),
        static=_stack_features([*climate, *is_forecast]),
        regressors=_stack_features([*regressors, np.ones_like(daylight)]),
        remaining_fraction=np.nan_to_num(remaining_fraction),
    )


def _stack_features(features: list[np.ndarray]) -> np.ndarray:
    stacked = np.stack(features, axis=-1, dtype=np.float32)
    stacked[~np.isfinite(stacked)] = 0
    return stacked


def _filter_channels(
    region: Region, inputs: FeatureInputs
) -> tuple[dict[str, _FilteredChannel], dict[str, np.ndarray]]:
    """Return the regional anomaly and the level `[issue]` of each channel. Those of `CHANNEL_SCALES` may be all NaN."""
    issue_count = len(inputs.issue_hour)
    missing = np.full((issue_count, len(HOUR_OFFSETS)), np.nan, np.float32)
    channels = dict.fromkeys(CHANNEL_SCALES, _FilteredChannel(missing, missing, missing, missing))
    levels = dict.fromkeys(CHANNEL_SCALES, missing[:, 0])

    names, site_levels = weather.encode_channels(inputs.weather_level, region.weather_variables)
    is_direction = [weather.get_channel_variable(name) == "wind_direction" for name in names]
    site_levels = np.where(np.array(is_direction, bool), 0, site_levels)
    site_weather = weather.join_measured_weather(inputs.measured_weather, inputs.nwp)
    scales = np.array([CHANNEL_SCALES.get(name, 1) for name in names], np.float32)
    anomaly = compute_finite_mean(site_weather - site_levels[:, None], 2) / scales
    regional_levels = compute_finite_mean(site_levels, 1)
    for index, name in enumerate(names):
        # The past hours of a chemistry model are its shortest leads, which would overstate its skill for tomorrow.
        if name.startswith("cams_"):
            continue
        now = anomaly[:, _WINDOW, index]
        means = compute_weighted_means(_get_filters(), anomaly[..., index].T).T.reshape(issue_count, 3, -1)
        means = np.where(np.isnan(now[:, None]), np.nan, means)
        channels[name] = _FilteredChannel(now, *np.unstack(means, axis=1))
        levels[name] = regional_levels[:, index]
    return channels, levels


@cache
def _get_filters() -> np.ndarray:
    """Return the weights `[3 * hour, NWP hour]` of `_FilteredChannel.last4`, `last18` and `day`."""
    lag = HOUR_OFFSETS[:, None] - np.arange(-NWP_LOOKBACK_HOURS, NWP_HORIZON_HOURS)
    decays = [(lag >= 0) * (lag < 6 * timescale) * np.exp(-np.abs(lag) / timescale) for timescale in (4, 18)]
    return np.concatenate([*decays, np.abs(lag) <= 12], dtype=np.float32)


def _build_calendar_features(region: Region, issue_hours: np.ndarray) -> list[np.ndarray]:
    """Return `[issue, hour]` features, of which the first is the sun's height."""
    start_hour = int(issue_hours.min()) - SEQUENCE_PAST_HOURS
    stop_hour = int(issue_hours.max()) + HORIZON_HOURS
    civil_hours = get_civil_hours(start_hour, stop_hour, region.timezone)
    day_angle = 2 * np.pi * (civil_hours % 24) / 24
    year_angle = 2 * np.pi * civil_hours / HOURS_PER_YEAR
    sun_height = compute_sun_height(region, np.arange(start_hour, stop_hour), year_angle)
    # Without coordinates, the sun is that of an equinox at middle latitudes.
    sun_height = np.where(np.isnan(sun_height), -0.7 * np.cos(day_angle), sun_height)
    day_type = get_day_type(civil_hours, region.country)
    features = [
        sun_height,
        np.tanh(6 * sun_height),
        np.sin(day_angle),
        np.cos(day_angle),
        np.sin(2 * day_angle),
        np.cos(2 * day_angle),
        day_type == SATURDAY,
        day_type == SUNDAY,
    ]
    rows = (issue_hours - start_hour)[:, None] + HOUR_OFFSETS
    return [feature.astype(np.float32)[rows] for feature in features]
