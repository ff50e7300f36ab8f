"""Simulated station fields and boundary files."""

import json

import numpy as np

from smogcast.models.spatial.field import StationField, Statistic
from smogcast.models.spatial.variogram import Variogram

STATISTIC = Statistic("pm10", "day", 1, 0)
LEVEL_VARIOGRAM = Variogram(0.002, 0.0004, 100)
ANOMALY_VARIOGRAM = Variogram(0.01, 0.0003, 400, 0.05)


def make_field(coordinates, samples, levels=3.6, **fields):
    """Return a field whose `samples` broadcast to `[3 days, 100 trajectories, station]`."""
    count = len(coordinates)
    defaults = {
        "statistic": STATISTIC,
        "today_start_hour": 0,
        "station_ids": tuple(map(str, range(count))),
        "coordinates": np.array(coordinates, float),
        "levels": np.broadcast_to(levels, count),
        "level_day_count": 365,
        "level_changes": np.zeros(count),
        "level_variogram": LEVEL_VARIOGRAM,
        "anomaly_variogram": ANOMALY_VARIOGRAM,
        "nuggets": np.full(count, ANOMALY_VARIOGRAM.nugget),
        "measured": np.full((7, count), 20.0),
        "samples": np.broadcast_to(np.asarray(samples, float), (3, 100, count)),
    }
    return StationField(**defaults | fields)


def make_box_feature(west, south, east, north, **properties):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": [ring]}}


def encode_features(*features, **members):
    return json.dumps({"type": "FeatureCollection", **members, "features": features}, ensure_ascii=False)
