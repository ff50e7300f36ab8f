"""The interpolation on real networks: python tests/benchmarks/interpolation.py {measured,forecast} NETWORK_DIR

`measured` leaves out each background station, and estimates its daily means in the task's year from the others'
readings. The fit is renewed each quarter from the year before, as the service's is.

`forecast` removes every fourth background station from the network, and scores tomorrow's daily mean there.
"""

import json
import sys
from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from skill import FILE_NAMES, load_task

from smogcast.models.alerts.assessment import AssessmentInputs
from smogcast.models.alerts.location_estimates import PointEstimates
from smogcast.models.alerts.station_fields import build_station_field
from smogcast.models.core.history import History
from smogcast.models.core.partition import assign_regions
from smogcast.models.core.region import Region, Station
from smogcast.models.spatial.field import StationField, Statistic, merge_fields
from smogcast.models.spatial.fit import fit_spatial_models
from smogcast.models.spatial.kriging import Interpolator, can_interpolate
from smogcast.pipelines.backtest.replay import replay_with_model, train_model

POLLUTANTS = ("pm10", "no2")


def load_hourly(directory, stations):
    """Return `[hour, (pollutant, station)]` with a row for every hour."""
    observations = pd.read_parquet(directory / "observations.parquet")
    table = observations.pivot(index="time", columns="station", values=list(POLLUTANTS)).asfreq("h")
    return table.reindex(columns=pd.MultiIndex.from_product([POLLUTANTS, stations["station"]]))


def compute_daily_means(hourly, day_offset=0):
    days = hourly.shift(day_offset, "h").resample("D")
    return days.mean().where(days.count() >= 18)


def fit_network(stations, hourly, stop_time):
    """Return, by pollutant, a field without samples that pools the fits of the product's own regions."""
    records = [Station(row.station, latitude=row.latitude, longitude=row.longitude) for row in stations.itertuples()]
    region_names = assign_regions(records, {})
    past = hourly[hourly.index < stop_time]
    stop_hour = int(stop_time.timestamp()) // 3600
    fields = {pollutant: [] for pollutant in POLLUTANTS}
    for name in sorted(set(region_names.values())):
        members = tuple(station for station in records if region_names[station.id] == name)
        region = Region(name, members, POLLUTANTS, POLLUTANTS)
        readings = np.stack([past[pollutant][list(region.station_ids)] for pollutant in POLLUTANTS], axis=-1)
        history = History(region, stop_hour - len(past), stop_hour, readings, np.zeros(0), np.zeros(0))
        for pollutant, fit in fit_spatial_models(history).items():
            fields[pollutant].append(
                StationField(
                    statistic=Statistic(pollutant, "day", 1, 0),
                    today_start_hour=stop_hour,
                    station_ids=region.station_ids,
                    coordinates=np.array([(station.latitude, station.longitude) for station in members]),
                    levels=fit.levels,
                    level_day_count=fit.day_count,
                    level_changes=fit.level_changes,
                    level_variogram=fit.level_variogram,
                    anomaly_variogram=fit.daily_mean.variogram,
                    nuggets=fit.daily_mean.nuggets,
                    measured=np.zeros((0, len(members))),
                    samples=np.ones((1, 1, len(members))),
                )
            )
    return {pollutant: merge_fields(items) for pollutant, items in fields.items()}


def select_measured(field, values):
    """Return `field` with `values[station]` as its trajectories, at the stations that have one."""
    is_used = np.isfinite(values + field.levels)
    return replace(
        field,
        station_ids=tuple(np.array(field.station_ids)[is_used]),
        coordinates=field.coordinates[is_used],
        levels=field.levels[is_used],
        level_changes=field.level_changes[is_used],
        nuggets=field.nuggets[is_used],
        samples=np.tile(values[is_used], (1, 20, 1)),
    )


def score_measured_days(directory, year):
    """Return the RMSE in µg/m³ by pollutant, without and with the left-out station's mean of the year before."""
    stations = pd.read_csv(directory / "stations.csv").query("type == 'background'")
    hourly = load_hourly(directory, stations)
    daily = compute_daily_means(hourly)
    annual_means = daily.loc[str(year - 1)].mean()
    errors = {(pollutant, has_mean): [] for pollutant in POLLUTANTS for has_mean in (False, True)}
    for _, quarter in daily.loc[str(year)].groupby(lambda day: day.quarter):
        for pollutant, network_field in fit_network(stations, hourly, quarter.index[0]).items():
            for values in quarter[pollutant][list(network_field.station_ids)].to_numpy():
                field = select_measured(network_field, values)
                if not can_interpolate(field):
                    continue
                interpolator = Interpolator(field)
                for means in (None, annual_means[pollutant][list(field.station_ids)].to_numpy()):
                    samples = interpolator.sample_points(interpolator.compute_leave_one_out_weights(means), range(1))
                    errors[pollutant, means is not None] += (samples[0].mean(axis=0) - field.samples[0, 0]).tolist()
    return {key: round(float(np.sqrt(np.mean(np.square(values)))), 3) for key, values in errors.items()}


def replay_without_stations(directory, removed_ids):
    """Return the task, and by issue hour and pollutant each region's field. One model serves the whole year."""
    with TemporaryDirectory() as temporary_directory:
        reduced_directory = Path(temporary_directory)
        stations = pd.read_csv(directory / "stations.csv").query("type == 'background' and station not in @removed_ids")
        stations.to_csv(reduced_directory / "stations.csv", index=False)
        observations = pd.read_parquet(directory / "observations.parquet")
        observations = observations[observations["station"].isin(stations["station"])]
        observations.to_parquet(reduced_directory / "observations.parquet")
        for name in {*FILE_NAMES, "task.json"} - {"stations.csv", "observations.parquet"}:
            (directory / name).copy_into(reduced_directory)
        task, settings, regions = load_task(reduced_directory)
    fields = {}
    for region, arrivals in regions:
        model = train_model(region, arrivals, settings, task["first"])
        hours = range(task["first"], task["last"] + 1, 24)
        for issue, _ in replay_with_model(region, arrivals, settings, model, hours):
            for pollutant in POLLUTANTS:
                statistic = Statistic(pollutant, "day", 1, -region.day_offset % 24)
                if field := build_station_field(AssessmentInputs(issue), statistic):
                    fields.setdefault((issue.hour, pollutant), []).append(field)
    return task, fields


def score_unseen_stations(directory, replay=replay_without_stations):
    """Return, by pollutant, the coverage of the 80% interval and the RMSE at the removed stations."""
    removed = pd.read_csv(directory / "stations.csv").query("type == 'background'")[1::4]
    task, fields = replay(directory, set(removed["station"]))
    day_offset = task["day_utc_offset_hours"]
    daily = compute_daily_means(load_hourly(directory, removed), day_offset)
    points = removed[["latitude", "longitude"]].to_numpy()
    rows = []
    for (hour, pollutant), region_fields in fields.items():
        field = merge_fields(region_fields)
        if not can_interpolate(field):
            continue
        statistic = field.statistic
        estimates = PointEstimates({statistic: Interpolator(field)}, statistic, points, np.full(len(points), np.nan))
        tomorrow = pd.Timestamp((hour + day_offset) // 24 + 1, unit="D", tz="UTC")
        columns = daily.loc[tomorrow, pollutant], estimates.compute_mean(statistic)[1]
        rows += [(pollutant, *row) for row in zip(*columns, *estimates.compute_range(statistic)[:, 1], strict=True)]
    table = pd.DataFrame(rows, columns=["pollutant", "observed", "mean", "q10", "q90"]).dropna(subset="observed")
    table["known"] = table["mean"].notna()
    table["coverage"] = table["observed"].between(table["q10"], table["q90"]).astype(float).where(table["known"])
    table["rmse"] = (table["mean"] - table["observed"]) ** 2
    scores = table.groupby("pollutant")[["known", "coverage", "rmse"]].mean()
    return scores.assign(rmse=np.sqrt(scores["rmse"]), days=table.groupby("pollutant").size()).round(3)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("measured", "forecast"):
        sys.exit(__doc__)
    network_directory = Path(sys.argv[2])
    if sys.argv[1] == "measured":
        first_issue = json.loads((network_directory / "task.json").read_text())["first_issue"]
        print(score_measured_days(network_directory, int(first_issue[:4])))
    else:
        print(score_unseen_stations(network_directory))
