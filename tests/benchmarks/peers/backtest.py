"""A year's backtest against mlforecast with LightGBM, set up as the benchmark's rival of that name.

Both start from the directory's files. The peer gives only a point forecast, of tomorrow, once a day.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import skill
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

DATA_DIRECTORY = Path(__file__).parents[4] / "shared" / "data"
TARGET_RATIOS = {"paris": 2, "wroclaw": 2, "utrecht": 3, "beijing": 3}
HOUR = pd.Timedelta(hours=1)


def run_mlforecast(directory, days=None):
    task = json.loads((directory / "task.json").read_text())
    issues = pd.date_range(task["first_issue"], task["last_issue"], tz="UTC")[:days] + task["issue_hour_utc"] * HOUR
    observed = pd.read_parquet(directory / "observations.parquet")
    horizon = task["first_lead"] + 24
    nwp = pd.read_parquet(directory / "nwp.parquet").sort_values("available")
    nwp = nwp[nwp["site"] == nwp["site"].iloc[0]].drop(columns=["site", "run"])

    def select_latest_runs(runs):
        return runs.drop(columns="available").drop_duplicates("time", keep="last")

    archive = select_latest_runs(nwp[nwp["time"] - nwp["available"] >= task["first_lead"] * HOUR])
    forecasts = []
    for pollutant in ("pm10", "no2"):
        series = observed.pivot(index="time", columns="station", values=pollutant).asfreq("h").ffill()
        past = series.melt(value_name="y", ignore_index=False).reset_index().dropna().merge(archive, "left")
        model = MLForecast(
            LGBMRegressor(n_estimators=300, learning_rate=0.06, verbose=-1),
            freq="h",
            lags=[1, 2, 3, 24, 48, 168],
            lag_transforms={1: [RollingMean(24), RollingMean(168)]},
            date_features=["hour", "dayofweek", "month"],
        )
        for day, issued in enumerate(issues):
            if day % 91 == 0:
                model.fit(past[past["time"] < issued], "station", "time", static_features=[], dropna=False)
            recent = past[past["time"].between(issued - 200 * HOUR, issued - HOUR)]
            future = pd.DataFrame({"time": pd.date_range(issued, periods=horizon, freq="h")})
            future = future.merge(select_latest_runs(nwp[nwp["available"].between(issued - 72 * HOUR, issued)]), "left")
            future = recent[["station"]].drop_duplicates().merge(future, "cross")
            forecast = model.predict(horizon, new_df=recent, X_df=future).rename(columns={"LGBMRegressor": "mean"})
            forecasts.append(
                forecast[forecast["time"] >= issued + task["first_lead"] * HOUR].assign(pollutant=pollutant)
            )
    return pd.concat(forecasts)


def generate_cases():
    warnings.filterwarnings("ignore", "Found null values")
    for name, target_ratio in TARGET_RATIOS.items():
        directory = DATA_DIRECTORY / name

        def is_as_accurate(ours, peer, directory=directory):
            observed = pd.read_parquet(directory / "observations.parquet")
            observed = observed.melt(["time", "station"], ["pm10", "no2"], "pollutant", "observed").dropna()
            errors = [np.mean((both["mean"] - both["observed"]) ** 2) for both in map(observed.merge, (ours, peer))]
            return errors[0] <= errors[1]

        yield (
            f"A year's backtest, {directory.name}",
            partial(skill.run_benchmark, directory),
            partial(run_mlforecast, directory),
            is_as_accurate,
            target_ratio,
        )
