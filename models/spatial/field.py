"""The input of the interpolation: one daily statistic of every trajectory, at the background stations."""

from collections.abc import Sequence
from copy import replace

import numpy as np
from msgspec import field

from ..core.numerics import compute_finite_mean
from ..core.stored import StoredRecord
from .transform import to_log_units
from .variogram import Variogram, pool_variograms


class Statistic(StoredRecord, frozen=True):
    """A day's highest level that the mean over `period` keeps for `hours` hours.

    Attributes:
        day_start_hour: The hour of the UTC day, from 0 to 23, at which its days start.
    """

    pollutant: str = field(name="pollutant")
    period: str = field(name="period")
    hours: int = field(name="hours")
    day_start_hour: int = field(name="day_start")


class StationField(StoredRecord, frozen=True):
    """One statistic at the background stations that are reporting. NaN marks a missing value.

    Attributes:
        coordinates: `[station, (latitude, longitude)]`.
        levels: `[station]` the long-term mean in log units.
        level_day_count: The days that `levels` cover.
        level_changes: `[station]`; see `SpatialFit`.
        nuggets: `[station]` each station's own nugget, in place of that of `anomaly_variogram`.
        measured: `[past day, station]` in µg/m³, up to yesterday.
        samples: `[day from today, trajectory, station]` in µg/m³.
    """

    statistic: Statistic = field(name="statistic")
    today_start_hour: int = field(name="today")
    station_ids: tuple[str, ...] = field(name="stations")
    coordinates: np.ndarray = field(name="coordinates")
    levels: np.ndarray = field(name="levels")
    level_day_count: int = field(name="level_days")
    level_changes: np.ndarray = field(name="level_changes")
    level_variogram: Variogram = field(name="level_variogram")
    anomaly_variogram: Variogram = field(name="anomaly_variogram")
    nuggets: np.ndarray = field(name="nuggets")
    measured: np.ndarray = field(name="measured")
    samples: np.ndarray = field(name="samples")

    def compute_anomalies(self, days: range) -> np.ndarray:
        """Return `[day, trajectory, station]` in log units. Day 0 is today, and -1 is yesterday.

        A missing value gets the mean of the other stations, and stays NaN if all are missing.
        """
        shape = self.samples.shape[1:]
        values = [self.samples[day] if day >= 0 else np.broadcast_to(self.measured[day], shape) for day in days]
        anomalies = to_log_units(np.array(values, np.float32)) - self.levels.astype(np.float32)
        return np.where(np.isnan(anomalies), compute_finite_mean(anomalies, 2)[..., None], anomalies)


def merge_fields(fields: Sequence[StationField]) -> StationField:
    """Join the regions' `fields` of one statistic and one day.

    Regions sample their trajectories independently, whereas neighbours share most of their error. The trajectories
    are therefore paired by their rank, since a mean of independent ones would be too certain at a region's border.
    """
    if len(fields) == 1:
        return fields[0]
    weights = [len(item.station_ids) for item in fields]
    trajectory_count = min(item.samples.shape[1] for item in fields)
    ranked_samples = []
    for item in fields:
        mean_anomalies = item.compute_anomalies(range(len(item.samples))).mean(axis=(0, 2))
        ranked_samples.append(item.samples[:, np.argsort(mean_anomalies[:trajectory_count])])
    return replace(
        fields[0],
        station_ids=tuple(station_id for item in fields for station_id in item.station_ids),
        coordinates=np.concatenate([item.coordinates for item in fields]),
        levels=np.concatenate([item.levels for item in fields]),
        level_day_count=round(np.average([item.level_day_count for item in fields], weights=weights)),
        level_changes=np.concatenate([item.level_changes for item in fields]),
        level_variogram=pool_variograms([item.level_variogram for item in fields], weights),
        anomaly_variogram=pool_variograms([item.anomaly_variogram for item in fields], weights),
        nuggets=np.concatenate([item.nuggets for item in fields]),
        measured=np.concatenate([item.measured for item in fields], axis=-1),
        samples=np.concatenate(ranked_samples, axis=-1),
    )
