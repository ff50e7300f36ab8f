"""The US index against aqi-hub."""

from functools import partial

import numpy as np
from aqi_hub.aqi_usa.aqi import cal_iaqi_usa

from smogcast.models.alerts.indices import compute_air_index


def run_aqi_hub(values):
    return [cal_iaqi_usa(value, "PM10_24H") for value in values]


def generate_cases():
    for size in (72, 100_000):
        # Readings have few decimals. Within `TRUNCATION_TOLERANCE` below a whole number, only aqi-hub would truncate.
        values = np.random.default_rng(size).uniform(0, 600, size).round(2)
        ours, peer = partial(compute_air_index, "us_aqi", "pm10", values), partial(run_aqi_hub, values.tolist())
        # aqi-hub truncates the index, where the EPA rounds.
        yield f"US AQI, {size:,} values", ours, peer, lambda ours, peer: set(ours - peer) <= {0, 1}, 2
