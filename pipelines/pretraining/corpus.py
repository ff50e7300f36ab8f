"""Reading a corpus network, and preparing its samples as the service would have had them."""

import json
from collections.abc import Iterator
from copy import replace
from pathlib import Path

import numpy as np

from ...models import detrend
from ...models.core.history import History
from ...models.core.issue import CleanedIssue
from ...models.core.quality_control import LOOKBACK_HOURS, NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS, InputWindow
from ...models.forecast.examples import build_targets, build_training_inputs, fill_missing_nwp
from ...models.forecast.features import FeatureInputs
from ...models.forecast.sequence.batches import BatchSampler
from ...models.forecast.weather import encode_channels, get_channel_variable
from .. import network
from ..settings import Settings

FILE_NAMES = "stations.csv", "sites.csv", "observations.parquet", "weather.parquet"
POLLUTANTS = "pm10", "no2", "pm25", "o3"
MAX_HISTORY_HOURS = 5 * 8766
SHORT_HISTORY_HOURS = 36 * 24
SHORT_HISTORY_STRIDE_HOURS = 97 * 24
"""A new installation is simulated at this interval, and followed for `SHORT_HISTORY_HOURS`."""
VARIABLE_DROPOUT_RATES = {"humidity": 0.15, "pressure": 0.15, "precipitation": 0.2, "radiation": 0.3}
"""The fraction of issues that lose each weather variable."""
WEATHER_DROPOUT_RATE = 0.02


def load_histories(directory: Path) -> Iterator[History]:
    """Yield each region's last `MAX_HISTORY_HOURS` with both readings and weather."""
    description = json.loads((directory / "network.json").read_text())
    settings = Settings(
        timezone=description["timezone"],
        country=description["country"],
        day_offset=description["day_utc_offset_hours"],
        pollutants=POLLUTANTS,
    )
    for region, arrivals in network.load([directory / name for name in FILE_NAMES], settings):
        history = History.from_arrivals(region, arrivals, int(arrivals.readings["seen"].max()))
        rows = np.flatnonzero(np.isfinite(history.weather).any(axis=(1, 2)))
        if len(rows):
            yield _slice_history(history, max(rows[0], rows[-1] - MAX_HISTORY_HOURS), rows[-1])


def split_into_short_histories(history: History) -> Iterator[History]:
    """Yield the histories of simulated new installations."""
    for start_row in range(0, len(history.readings) - SHORT_HISTORY_HOURS, SHORT_HISTORY_STRIDE_HOURS):
        yield _slice_history(history, start_row, start_row + SHORT_HISTORY_HOURS)


def create_sampler(history: History, rng: np.random.Generator) -> BatchSampler:
    """Return a sampler of two issues a day, with simulated NWP runs and missing weather variables."""
    # Each history has another bulletin hour, so that no time of day is favoured.
    history = replace(history, region=replace(history.region, bulletin_hour=int(rng.integers(5, 12))))
    inputs = FeatureInputs.from_list([build_training_inputs(issue) for issue in _detrend_history(history)])
    fill_missing_nwp(inputs, history)
    _drop_weather_variables(inputs, history, rng)
    issue_weights = np.ones(len(inputs.issue_hour))
    return BatchSampler(history.region, inputs, build_targets(history, inputs), issue_weights, rng)


def _slice_history(history: History, start_row: int, stop_row: int) -> History:
    return replace(
        history,
        start_hour=history.start_hour + int(start_row),
        stop_hour=history.start_hour + int(stop_row),
        readings=history.readings[start_row:stop_row],
        weather=history.weather[start_row:stop_row],
    )


def _detrend_history(history: History) -> Iterator[detrend.DetrendedIssue]:
    """Yield the learning issues. The history is already cleaned, so the Clean stage is not repeated."""
    region = history.region
    padding = [(LOOKBACK_HOURS, 0), (0, 0), (0, 0)]
    readings = np.pad(history.readings.astype(np.float32), padding, constant_values=np.nan)
    weather = np.pad(history.weather.astype(np.float32), padding, constant_values=np.nan)
    nwp = np.full((1, NWP_LOOKBACK_HOURS + NWP_HORIZON_HOURS, *weather.shape[1:]), np.nan, np.float32)
    flags = np.zeros(readings[:LOOKBACK_HOURS].shape, np.uint8)
    run_hours = np.zeros(nwp.shape[1], int)
    state = None
    previous_hour = history.start_hour
    for hour in filter(region.is_learning_hour, range(history.start_hour + 1, history.stop_hour)):
        rows = slice(hour - history.start_hour, hour - history.start_hour + LOOKBACK_HOURS)
        window = InputWindow(readings[rows], flags, readings[rows], weather[rows], nwp, run_hours, hour - previous_hour)
        issue = CleanedIssue(region, hour, "warmup", window)
        state, baselines = detrend.update_baselines(state, issue)
        previous_hour = hour
        yield detrend.DetrendedIssue.extend(issue, baselines)


def _drop_weather_variables(inputs: FeatureInputs, history: History, rng: np.random.Generator) -> None:
    """Remove variables from random issues, in place."""
    variables = history.region.weather_variables
    channels, _ = encode_channels(np.zeros(len(variables)), variables)
    rates = [VARIABLE_DROPOUT_RATES.get(get_channel_variable(name), 0) for name in channels]
    issue_count = len(inputs.issue_hour)
    has_no_weather = rng.random((issue_count, 1)) < WEATHER_DROPOUT_RATE
    is_dropped = has_no_weather | (rng.random((issue_count, len(channels))) < rates)
    for values in inputs.nwp, inputs.measured_weather:
        np.copyto(values, np.nan, where=is_dropped[:, None, None])
    inputs.weather_level[has_no_weather[:, 0]] = np.nan
