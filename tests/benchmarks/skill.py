"""The next-day benchmark: python tests/benchmarks/skill.py NETWORK_DIR OUT.parquet

It replays the directory's files through the product's backtest with default settings, and writes each day's forecast.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from smogcast.models.alerts.probability import estimate_exceedance_probability
from smogcast.models.hours import to_hour
from smogcast.pipelines import network
from smogcast.pipelines.backtest.replay import replay
from smogcast.pipelines.settings import Settings

FILE_NAMES = "stations.csv", "sites.csv", "observations.parquet", "weather.parquet", "nwp.parquet"


def load_task(directory: Path, **setting_overrides):
    """Return the task with its `first` and `last` issue hour, its settings, and its regions with their arrivals."""
    task = json.loads((directory / "task.json").read_text())
    day_offset = task["day_utc_offset_hours"]
    issue_hour_utc = task["issue_hour_utc"]
    settings = Settings(
        timezone=task["timezone"],
        country=task["country"],
        day_offset=day_offset,
        bulletin_hour=(issue_hour_utc + day_offset) % 24,
        **setting_overrides,
    )
    for bound in ("first", "last"):
        task[bound] = to_hour(pd.Timestamp(task[f"{bound}_issue"], tz="UTC")) + issue_hour_utc
    paths = [directory / name for name in FILE_NAMES if (directory / name).exists()]
    return task, settings, network.load(paths, settings)


def build_forecast_table(task, region, issues) -> pd.DataFrame:
    """Return the benchmark's rows from the bulletins among one region's `issues`."""
    leads = slice(task["first_lead"], task["first_lead"] + 24)
    is_pm10 = np.array(region.pollutants) == "pm10"
    issue_hours = []
    values = []
    for issue in issues:
        if not region.is_bulletin_hour(issue.hour):
            continue
        ensemble = issue.ensemble
        daily_means = ensemble.trajectories[:, leads].mean(axis=1)
        probability = estimate_exceedance_probability(daily_means, task["pm10_daily_threshold"])
        hourly_probability = np.where(is_pm10, np.tile(probability, (24, 1, 1)), np.nan)
        issue_hours.append(issue.hour)
        values.append(np.stack([ensemble.mean[leads], *ensemble.deciles[:, leads], hourly_probability], axis=-1))

    axes = {
        "issued": issue_hours,
        "time": range(leads.start, leads.stop),
        "station": region.station_ids,
        "pollutant": region.pollutants,
    }
    columns = ["mean", *(f"q{level}" for level in range(10, 100, 10)), "p_exceed"]
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    rows = pd.DataFrame(np.reshape(values, (-1, len(columns))), index, columns).reset_index()
    times = {"issued": rows["issued"], "time": rows["issued"] + rows["time"]}
    return rows.assign(**{name: pd.to_datetime(hours * 3600, unit="s", utc=True) for name, hours in times.items()})


def run_benchmark(directory: Path) -> pd.DataFrame:
    """Return the next-day forecasts of all regions for the task's period."""
    task, settings, regions = load_task(directory)
    tables = [
        build_forecast_table(task, region, replay(region, arrivals, settings, task["first"], task["last"]))
        for region, arrivals in regions
    ]
    return pd.concat(tables, ignore_index=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    run_benchmark(Path(sys.argv[1])).to_parquet(sys.argv[2])
