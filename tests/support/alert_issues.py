"""Issues built by hand for the tests of alerts: readings with their real quality flags, and a given ensemble."""

from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np

from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.models.alerts.rules import Rule
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.quality_control import (
    LOOKBACK_HOURS,
    InputWindow,
    QualityFlag,
    flag_readings,
    mask_flagged_values,
)
from smogcast.models.core.region import Region, Station
from smogcast.models.forecast.blend import BlendedIssue
from smogcast.models.hours import to_hour

MIDNIGHT_HOUR = to_hour(datetime(2027, 1, 10, tzinfo=UTC))
INFORMATION_RULE = Rule("info", "pm10", "information", 50, "day")
ALERT_RULE = Rule("alert", "pm10", "alert", 80, "day")


def make_region(*stations, **options):
    stations = tuple(Station(station) if isinstance(station, str) else station for station in stations or "a")
    return Region("town", stations, ("pm10",), ("pm10",), **options)


def make_issue(
    hour, past_values=(), forecast_values=10.0, region=None, mode="live", is_measured=True, keep_quality_flags=False
):
    """Return a `BlendedIssue` with only the fields that the alert code reads.

    Args:
        past_values: `[hour, station]` readings that end at `hour`. Earlier hours have clean air.
        forecast_values: Broadcasts to `[trajectory, HORIZON_HOURS, station]`.
        is_measured: Whether each station has ever measured the pollutant.
        keep_quality_flags: Whether to flag stuck and collapsed readings. By default they count as valid.
    """
    region = region or make_region()
    station_count = len(region.stations)
    # Clean air alternates between two values, so that it is not flagged as stuck.
    raw_readings = np.full((LOOKBACK_HOURS, station_count, 1), 10.0) + np.arange(LOOKBACK_HOURS)[:, None, None] % 2
    past_values = np.array(past_values, float)[-LOOKBACK_HOURS:]
    if len(past_values):
        raw_readings[-len(past_values) :, :, 0] = past_values.reshape(len(past_values), -1)
    flags = flag_readings(raw_readings, region, hour - LOOKBACK_HOURS)
    if not keep_quality_flags:
        flags[np.isin(flags, (QualityFlag.STUCK, QualityFlag.COLLAPSED))] = QualityFlag.NONE
    readings = mask_flagged_values(raw_readings, flags).astype(np.float32)
    empty = np.zeros(0)
    inputs = InputWindow(raw_readings, flags, readings, weather=empty, nwp=empty, nwp_run_hours=empty, elapsed_hours=1)
    baselines = SimpleNamespace(has_measurements=np.broadcast_to(is_measured, station_count)[:, None])
    forecast_values = np.asarray(forecast_values, np.float32)
    shape = np.broadcast_shapes(forecast_values.shape, (1, HORIZON_HOURS, station_count))
    ensemble = SimpleNamespace(trajectories=np.broadcast_to(forecast_values, shape)[..., None])
    return BlendedIssue(
        region,
        hour,
        mode,
        inputs,
        baselines,
        outside_forecasts={},
        modes=None,
        dynamics=None,
        members=None,
        ensemble=ensemble,
    )


def run_detector(
    truth,
    rules=(INFORMATION_RULE, ALERT_RULE),
    region=None,
    get_forecast=None,
    get_past_values=None,
    state=None,
    hours=None,
):
    """Run the detector on `truth[hour - MIDNIGHT_HOUR]`, and return its state and the `AlertOutlook` by hour index.

    `get_forecast(hour_index)` replaces the perfect forecast, and `get_past_values(hour_index)` the complete readings.
    """
    truth = np.array(truth, float).reshape(len(truth), -1)
    padded_truth = np.vstack([truth, np.full((HORIZON_HOURS, truth.shape[1]), 10.0)])
    outlooks = {}
    for index in hours or range(len(truth)):
        forecast_values = get_forecast(index) if get_forecast else padded_truth[index : index + HORIZON_HOURS]
        past_values = get_past_values(index) if get_past_values else truth[:index]
        issue = make_issue(MIDNIGHT_HOUR + index, past_values, forecast_values, region)
        state, outlooks[index] = detect_episodes(state, issue, AlertPolicy(tuple(rules)))
    return state, outlooks


def list_actions(outputs):
    """Return (hour index, action) for each message in the `outputs` of `run_detector`."""
    return [(index, message.action) for index, outlook in outputs.items() for message in outlook.messages]


def repeat_daily_means(*means):
    """Return an hourly series that is constant at each of `means` for a day."""
    return np.repeat(np.array(means, float), 24, axis=0)
