"""A simulated chemistry forecast that is biased by station, and the regression that an agency would apply to it."""

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

from smogcast.models.core.horizon import DECILE_LEVELS

RUN_HOURS = 96
DELAY_HOURS = 8
REGRESSION_DAYS = 60


def draw_red_noise(rng, shape, correlation_hours=18):
    """Return noise of unit variance that is correlated along the first axis."""
    correlation = np.exp(-1 / correlation_hours)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=shape), axis=0)


def simulate_chemistry_runs(truth, error_scale, seed=0):
    """Return daily 00 UTC runs as a long table with `run` and `available`.

    Args:
        truth: Concentrations by hour (the index, from a midnight) and station (the columns).
        error_scale: The standard deviation of the random error of the logarithm one day ahead.
    """
    rng = np.random.default_rng(seed)
    log_truth = np.log(truth.interpolate(limit_direction="both").clip(lower=0).to_numpy() + 5)
    hour_count, station_count = log_truth.shape
    level = log_truth.mean(axis=0)
    # A grid cell smooths and damps the anomalies, and has its own level and daily cycle at each station.
    signal = level + rng.uniform(0.6, 1, station_count) * (uniform_filter1d(log_truth, 3, axis=0) - level)
    phases = np.arange(hour_count)[:, None] * np.pi / 12 + rng.uniform(0, 2 * np.pi, station_count)
    biased = signal + np.linspace(-0.6, 0.3, station_count) + 0.05 * np.sin(phases)
    shared_error = 0.6 * draw_red_noise(rng, (hour_count, 1)) + 0.4 * draw_red_noise(rng, log_truth.shape)
    runs = []
    for start in range(0, hour_count, 24):
        hours = slice(start, start + RUN_HOURS)
        leads = np.arange(len(biased[hours]))[:, None]
        error = shared_error[hours] + (0.3 + leads / 90) * draw_red_noise(rng, leads.shape)
        values = np.maximum(np.exp(biased[hours] + error_scale * error) - 5, 0)
        table = pd.DataFrame(values, truth.index[hours], truth.columns).stack().rename("value").reset_index()
        runs.append(table.assign(run=truth.index[start]))
    table = pd.concat(runs, ignore_index=True)
    return table.assign(available=table["run"] + pd.Timedelta(hours=DELAY_HOURS))


def make_useless_truth(truth, seed=0):
    """Return series with the level and the variability of `truth` that are independent of it."""
    log_truth = np.log(truth.clip(lower=0) + 5)
    noise = draw_red_noise(np.random.default_rng(seed), (len(truth), 1), 30)
    values = np.exp(log_truth.mean().to_numpy() + log_truth.std().to_numpy() * noise) - 5
    return pd.DataFrame(values, truth.index, truth.columns)


def regress_next_day(runs, truth, issue_time):
    """Return `[9, 24, station]` tomorrow's deciles from each station's regression on the last `REGRESSION_DAYS`.

    The regression is of logarithms, on values of the same lead, and the deciles are those of its residuals.
    """
    next_day_runs = runs[runs["time"].dt.floor("D") == runs["run"] + pd.Timedelta(days=1)]
    forecasts = np.log(next_day_runs.pivot(index="time", columns="station", values="value") + 5)
    past = slice(issue_time - pd.Timedelta(days=REGRESSION_DAYS), issue_time - pd.Timedelta(hours=1))
    tomorrow = forecasts.loc[issue_time.floor("D") + pd.Timedelta(days=1) :][:24]
    deciles = []
    for station in truth.columns:
        pairs = pd.DataFrame({"x": forecasts.loc[past, station], "y": np.log(truth.loc[past, station] + 5)}).dropna()
        line = np.polynomial.Polynomial.fit(pairs["x"], pairs["y"], 1)
        residual_deciles = np.quantile(pairs["y"] - line(pairs["x"]), DECILE_LEVELS)
        deciles.append(np.exp(line(tomorrow[station].to_numpy()) + residual_deciles[:, None]) - 5)
    return np.stack(deciles, axis=-1)
