"""Weather features, from measurements up to the issue time and from NWP after it.

An `hour` axis runs from `NWP_LOOKBACK_HOURS` before the issue time to `NWP_HORIZON_HOURS` after it. A channel is an
encoded weather variable, named `variable:` or `variable:component`.
"""

from functools import cache

import numpy as np

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_decay_weights, compute_finite_mean, compute_weighted_means, divide_or_nan
from ..core.quality_control import NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from ..core.variables import POLLUTANTS
from ..detrend import to_log
from .feature_columns import Feature, FeatureColumns

NWP_RUN_WEIGHTS = np.array([1, 0.8, 0.6], np.float32)
"""The weights of the newest run and the two before it. Their mean has a smaller error than the newest run alone."""
NWP_MISSING_FEATURE = Feature("weather_run", "missing", is_flag=True)
"""1 at the leads that no NWP run covers."""
FORECAST_SLICE = slice(NWP_LOOKBACK_HOURS, NWP_LOOKBACK_HOURS + HORIZON_HOURS)
DIFFERENCED_CHANNELS = ("temperature:", "humidity:", "pressure:")
"""Channels whose changes indicate mixing and fronts. The changes are small relative to the seasonal cycle."""
UPPER_AIR_TEMPERATURES = ("temperature_925hpa", "temperature_850hpa")
VENTILATION_WIND_SPEED = 3
"""The wind speed in m/s above which pollution is dispersed from a town."""
HEATING_BASE_TEMPERATURE = 10
"""The temperature in °C below which domestic heating starts."""
VENTILATION_TIMESCALE_HOURS = (15, 80)
"""The hours that a 1 m/s wind needs to replace the air of a town, and of its surroundings."""

_FOREST_STATISTICS = frozenset({"last30", "day-last30", "now-day", "range"})
"""The slow component and the daily cycle. The lagged forest gets the rest of the weather from its lagged channels."""


def encode_channels(values: np.ndarray, variables: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    """Transform `values[..., variable]` to scales that can be averaged and whose effect is about linear.

    Returns:
        The channel names, and the values `[..., channel]`.
    """
    by_variable = dict(zip(variables, np.moveaxis(values, -1, 0), strict=True))
    channels = {}
    for name, value in by_variable.items():
        if name == "wind_direction":
            magnitude = np.sqrt(by_variable.get("wind_speed", np.float32(1)))
            angle = np.radians(value)
            channels["wind_direction:east"] = magnitude * np.sin(angle)
            channels["wind_direction:north"] = magnitude * np.cos(angle)
        elif name in UPPER_AIR_TEMPERATURES:
            # An inversion is air aloft that is warm relative to the ground, at any temperature.
            channels[f"{name}:"] = value - by_variable.get("temperature", np.float32(0))
        elif name in ("wind_speed", "wind_speed_100m"):
            channels[f"{name}:"] = np.log(value + 1)
        elif name == "precipitation":
            channels[f"{name}:"] = np.sqrt(np.clip(value, 0, 4))
        elif name == "boundary_layer_height":
            channels[f"{name}:"] = np.log(value + 50)
        elif name in POLLUTANTS:
            # A model of store format 1 reads CAMS as weather, and serves until it is retrained.
            channels[f"cams_{name}:"] = to_log(value)
        else:
            channels[f"{name}:"] = value
    if not channels:
        return [], values
    return list(channels), np.stack(list(channels.values()), axis=-1)


def get_channel_variable(channel_name: str) -> str:
    """Return the variable of a channel, such as `wind_direction` for `wind_direction:east`."""
    return channel_name.partition(":")[0]


def average_nwp_runs(nwp: np.ndarray, variables: tuple[str, ...]) -> np.ndarray:
    """Return the weighted mean `[..., hour, site, channel]` of the runs in `nwp[..., run, hour, site, variable]`."""
    _, runs = encode_channels(nwp, variables)
    weights = np.isfinite(runs) * NWP_RUN_WEIGHTS[: runs.shape[-4], None, None, None]
    return divide_or_nan((np.where(weights > 0, runs, 0) * weights).sum(axis=-4), weights.sum(axis=-4))


def join_measured_weather(measured_weather: np.ndarray, nwp: np.ndarray) -> np.ndarray:
    """Return `nwp[issue, hour, site, channel]` with the measurements in its past hours, where there are any."""
    joined = nwp.copy()
    np.copyto(joined[:, :NWP_LOOKBACK_HOURS], measured_weather, where=np.isfinite(measured_weather))
    return joined


def build_weather_features(
    channel_names: list[str], measured_weather: np.ndarray, nwp: np.ndarray
) -> tuple[FeatureColumns, np.ndarray]:
    """Build the weather features of several issues.

    Args:
        channel_names: The names from `encode_channels`.
        measured_weather: `[issue, NWP_LOOKBACK_HOURS, site, channel]`.
        nwp: `[issue, hour, site, channel]`.

    Returns:
        The features, and the regional mean weather `[issue, hour, channel]` that they summarise.
    """
    site_weather = join_measured_weather(measured_weather, nwp)
    site_count = site_weather.shape[2]
    regional_weather = compute_finite_mean(site_weather, 2)
    channels = dict(zip(channel_names, np.moveaxis(regional_weather, -1, 0), strict=True))
    past_weights = compute_decay_weights(NWP_LOOKBACK_HOURS, (3, 24))
    past_means = compute_weighted_means(past_weights, regional_weather[:, :NWP_LOOKBACK_HOURS])[:, :, None]
    nwp_errors = compute_finite_mean(measured_weather - nwp[:, :NWP_LOOKBACK_HOURS], 2)
    recent_nwp_error = compute_weighted_means(compute_decay_weights(NWP_LOOKBACK_HOURS, (6,)), nwp_errors)
    error_decay = np.exp(-np.arange(HORIZON_HOURS, dtype=np.float32) / 12)

    columns = FeatureColumns()
    for index, name in enumerate(channel_names):
        variable, _, component = name.partition(":")
        means = _apply_filters(channels[name])
        if name in DIFFERENCED_CHANNELS:
            _add_nwp_features(columns, variable, _compute_changes(means, past_means[:, 1, :, index]))
            if name == "humidity:":
                _add_nwp_features(columns, variable, {"level": means["now"], "last30": means["last30"]})
        else:
            _add_nwp_features(columns, variable, means, prefix=component)
        if variable.startswith("wind"):
            for timescale_index, statistic in enumerate(("before3", "before24")):
                feature = Feature(variable, component + statistic, is_forest_input=False)
                columns.add(feature, past_means[:, timescale_index, :, index])
            if site_count > 1:
                for site in range(site_count):
                    deviations = _apply_filters(site_weather[:, :, site, index] - channels[name], "last3")
                    _add_nwp_features(columns, variable, deviations, prefix=component, suffix=f"site{site}")
        _add_nwp_features(columns, variable, {"error": recent_nwp_error[..., index] * error_decay}, prefix=component)

    is_meteorological = [not name.startswith("cams_") for name in channel_names]
    forecast_weather = regional_weather[:, FORECAST_SLICE][..., is_meteorological]
    columns.add(NWP_MISSING_FEATURE, np.isfinite(forecast_weather).sum(axis=-1) == 0)
    columns.update(_build_derived_features(channels, columns))
    return columns, regional_weather


def _add_nwp_features(
    columns: FeatureColumns, variable: str, statistics: dict[str, np.ndarray], prefix: str = "", suffix: str = ""
) -> None:
    """Add each of `statistics` to `columns` as an NWP-derived feature, with the detail `prefix + key + suffix`."""
    for statistic, values in statistics.items():
        detail = prefix + statistic + suffix
        feature = Feature(variable, detail, is_nwp_derived=True, is_forest_input=statistic in _FOREST_STATISTICS)
        columns.add(feature, values)


def _apply_filters(series: np.ndarray, *filter_names: str) -> dict[str, np.ndarray]:
    """Return the weighted means `[issue, lead]` of `series[issue, hour]` for the named filters, by default for all."""
    filter_names = filter_names or tuple(_get_filters())
    means = compute_weighted_means(_stack_filters(filter_names), series.T).T.reshape(len(series), -1, HORIZON_HOURS)
    # Without this mask, the filters would extend the last hours of a run beyond its end.
    means = np.where(np.isnan(series[:, None, FORECAST_SLICE]), np.nan, means)
    return {name: means[:, index] for index, name in enumerate(filter_names)}


def _compute_changes(means: dict[str, np.ndarray], past_day_mean: np.ndarray) -> dict[str, np.ndarray]:
    """Return differences between the filtered `means`, the daily mean, and its change since the issue time."""
    pairs = ("now", "day"), ("now", "last3"), ("last3", "last10"), ("day", "last30"), ("next", "now")
    changes = {f"{first}-{second}": means[first] - means[second] for first, second in pairs}
    return changes | {"day": means["day"], "since": means["day"] - past_day_mean}


def _build_derived_features(channels: dict[str, np.ndarray], channel_columns: FeatureColumns) -> FeatureColumns:
    """Build indicators of nocturnal stability, air-mass change, stagnation and steady wind, sorted by name."""
    columns = FeatureColumns()
    for name in {"temperature:", "wind_speed:"} & set(channels):
        centred = channels[name] - compute_finite_mean(channels[name], 1)[:, None]
        variance = _apply_filters(centred**2, "day")["day"] - _apply_filters(centred, "day")["day"] ** 2
        _add_nwp_features(columns, get_channel_variable(name), {"range": np.sqrt(np.maximum(variance, 0))})
    if "temperature:" in channels and "humidity:" in channels:
        _add_dew_point_features(columns, channels["temperature:"], channels["humidity:"])
    if "wind_direction:east" in channels:
        _add_wind_axis_features(columns, channels["wind_direction:east"], channels["wind_direction:north"])
        for statistic in ("last10", "last30", "day"):
            east = channel_columns[f"wind_direction:east{statistic}"].values
            north = channel_columns[f"wind_direction:north{statistic}"].values
            _add_nwp_features(columns, "wind_direction", {statistic: np.hypot(east, north)}, prefix="steady")
    if "wind_speed:" in channels:
        wind_speed = np.maximum(np.expm1(channels["wind_speed:"]), 0)
        _add_stagnation_features(columns, wind_speed)
        calmness = 1 / (wind_speed + 0.7)
        _add_nwp_features(columns, "wind_speed", _apply_filters(calmness, "last3", "last10"), suffix="calm")
        excess_speed = np.maximum(channels["wind_speed:"] - np.log1p(VENTILATION_WIND_SPEED), 0)
        _add_nwp_features(columns, "wind_speed", _apply_filters(excess_speed, "last10"), suffix="breeze")
    if "temperature:" in channels:
        heating_degrees = np.maximum(HEATING_BASE_TEMPERATURE - channels["temperature:"], 0)
        _add_nwp_features(columns, "temperature", {"heating": _apply_filters(heating_degrees, "last10")["last10"]})
    return FeatureColumns(sorted(columns.items()))


def _add_dew_point_features(columns: FeatureColumns, temperature: np.ndarray, humidity: np.ndarray) -> None:
    """Add changes of the approximate dew point, which indicate a new air mass."""
    dew_point = temperature + 15 * np.log(np.clip(humidity, 5, 100) / 100)
    means = _apply_filters(dew_point, "last3", "last10", "last30", "next")
    past_mean = compute_finite_mean(dew_point[:, NWP_LOOKBACK_HOURS - 48 : NWP_LOOKBACK_HOURS], 1)[:, None]
    changes = {
        "dew_rise": means["last3"] - means["last30"],
        "dew_next": means["next"] - means["last10"],
        "dew_since": means["last10"] - past_mean,
    }
    _add_nwp_features(columns, "humidity", changes)


def _add_wind_axis_features(columns: FeatureColumns, east: np.ndarray, north: np.ndarray) -> None:
    """Add the second harmonic of the wind direction, which is equal for opposite winds."""
    for name, harmonic in (("across", east**2 - north**2), ("diagonal", 2 * east * north)):
        means = _apply_filters(harmonic / (np.hypot(east, north) + 0.3), "last3", "last10")
        _add_nwp_features(columns, "wind_direction", means, suffix=name)


def _add_stagnation_features(columns: FeatureColumns, wind_speed: np.ndarray) -> None:
    """Add the outputs of a box model that is ventilated by `wind_speed[issue, hour]` in m/s.

    `stock` is the log concentration from a constant source. `left` is the fraction that remains of the air at the
    issue time.
    """
    has_wind = np.isfinite(wind_speed)
    wind_run = np.cumsum(np.where(has_wind, np.minimum(wind_speed, 25) + 0.3, 2.5), axis=1, dtype=float)
    is_covered = has_wind[:, FORECAST_SLICE]
    for timescale in VENTILATION_TIMESCALE_HOURS:
        air_changes = wind_run / timescale
        log_concentration = np.log(np.cumsum(np.exp(air_changes), axis=1)) - air_changes
        remaining_fraction = np.exp(air_changes[:, NWP_LOOKBACK_HOURS - 1, None] - air_changes[:, FORECAST_SLICE])
        outputs = {
            "stock": np.where(is_covered, log_concentration[:, FORECAST_SLICE], np.nan),
            "left": np.where(is_covered, remaining_fraction, np.nan),
        }
        _add_nwp_features(columns, "wind_speed", outputs, suffix=str(timescale))


@cache
def _stack_filters(filter_names: tuple[str, ...]) -> np.ndarray:
    return np.concatenate([_get_filters()[name] for name in filter_names])


@cache
def _get_filters() -> dict[str, np.ndarray]:
    """Return each filter's weights `[lead, hour]` for the hours around each forecast hour."""
    hours = np.arange(-NWP_LOOKBACK_HOURS, NWP_HORIZON_HOURS)
    lag = np.arange(HORIZON_HOURS)[:, None] - hours
    filters = {"now": np.maximum(1.5 - np.abs(lag), 0)}
    for timescale in (3, 10, 30):
        filters[f"last{timescale}"] = (lag >= 0) * (lag < 4 * timescale) * np.exp(-np.abs(lag) / timescale)
    filters["next"] = (lag < 0) * (lag >= -6)
    filters["day"] = np.abs(lag) <= 12
    filters["since"] = (lag >= 0) * (hours >= 0)
    return {name: weights.astype(np.float32) for name, weights in filters.items()}
