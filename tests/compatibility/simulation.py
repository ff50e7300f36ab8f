"""A simulated network of two stations and one weather site, which shares no code with the product."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

RUN_HOURS = 96


def simulate_network(end_time, day_count, episode_start=None):
    """Return tables of readings, measured weather and daily weather runs for the `day_count` days up to `end_time`.

    From `episode_start` on the air is still, and PM10 stays near twice the EU's threshold of 90 µg/m³.
    """
    generator = np.random.default_rng(1)
    first_time = pd.Timestamp(end_time).floor("D") - pd.Timedelta(days=day_count)
    times = pd.date_range(first_time, periods=24 * (day_count + 5), freq="h")

    def draw_noise(autocorrelation):
        innovations = generator.standard_normal(len(times))
        return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)

    episode_strength = np.zeros(len(times))
    if episode_start:
        episode_hours = (times - episode_start) / pd.Timedelta(hours=1)
        episode_strength = np.clip(episode_hours.to_numpy() / 12, 0, 1)
    daily_cycle = np.sin(2 * np.pi * (times.hour.to_numpy() - 8) / 24)
    stagnation = 0.35 * draw_noise(0.95) * (1 - 0.8 * episode_strength) + 1.9 * episode_strength
    weather = pd.DataFrame({"time": times, "site": "airfield"})
    weather["wind_speed"] = 4 * np.exp(-0.8 * stagnation + 0.1 * draw_noise(0.5))
    weather["wind_direction"] = (240 + 50 * draw_noise(0.9)) % 360
    weather["temperature"] = 4 + 3 * daily_cycle - 3 * stagnation + draw_noise(0.9)

    readings = []
    for station in ("north", "south"):
        pm10 = 28 * np.exp(stagnation - 0.1 * daily_cycle + 0.06 * draw_noise(0.7))
        no2 = 22 * np.exp(0.25 * stagnation + 0.2 * daily_cycle + 0.1 * draw_noise(0.7))
        readings.append(pd.DataFrame({"time": times, "station": station, "pm10": pm10, "no2": no2}))

    runs = []
    for start_index in range(0, 24 * (day_count + 1), 24):
        run = weather.iloc[start_index : start_index + RUN_HOURS].copy()
        run["run"] = times[start_index]
        run["available"] = times[start_index + 4]
        run["wind_speed"] *= np.exp(0.1 * generator.standard_normal(RUN_HOURS))
        run["temperature"] += generator.standard_normal(RUN_HOURS)
        runs.append(run)
    return pd.concat(readings), weather, pd.concat(runs)


def write_table(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False, date_format="%Y-%m-%dT%H:%MZ", float_format="%.1f")
