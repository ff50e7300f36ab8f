"""A simulated region whose pollution is inversely proportional to lagged wind speed, with a biased daily NWP run."""

import numpy as np
from scipy.signal import lfilter

from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.history import History
from smogcast.models.core.region import Region, Station

WEATHER_VARIABLES = "temperature", "wind_direction", "wind_speed"
REGION = Region(
    "town", (Station("a"), Station("b")), ("pm10", "no2"), ("pm10", "no2"), ("mast",), (0, 0), WEATHER_VARIABLES
)
WIND_LAG_HOURS = 3
TEMPERATURE_BIAS = 2.0
RUN_HOUR = 6


def simulate_weather(days, seed=0):
    """Return `[hour, variable]` autocorrelated values of `WEATHER_VARIABLES`."""
    noise = lfilter([0.28], [1, -0.96], np.random.default_rng(seed).normal(size=(3, 24 * days)))
    return np.column_stack([10 + 5 * noise[0], 60 * noise[1] % 360, 3 * np.exp(0.4 * noise[2])])


def simulate_arrivals(true_weather, reach=84):
    """Return the readings, the measured weather, and daily NWP runs that arrive at `RUN_HOUR` with `reach` leads."""
    hours = np.arange(len(true_weather))
    lagged_wind_speed = np.roll(true_weather[:, 2], WIND_LAG_HOURS)
    series_factors = np.array([[1, 0.8], [1.5, 2]])  # [station, pollutant]
    levels = 120 / lagged_wind_speed[:, None, None] * series_factors
    readings = levels * np.random.default_rng(1).lognormal(0, 0.05, levels.shape)
    runs = []
    for run_hour in hours[RUN_HOUR::24]:
        window = slice(run_hour, run_hour + reach)
        runs.append(_build_rows(true_weather[window, None] + [TEMPERATURE_BIAS, 0, 0], hours[window], run_hour))
    return Arrivals(_build_rows(readings, hours), _build_rows(true_weather[:, None], hours), np.concatenate(runs))


def simulate_history(true_weather, region=REGION, **options):
    """Return the history of `simulate_arrivals(true_weather, **options)` at the end of the period."""
    return History.from_arrivals(region, simulate_arrivals(true_weather, **options), len(true_weather))


def _build_rows(values, hours, run_hour=None):
    """Return arrival rows for `values[hour, location, variable]`: an NWP run's, or else measurements."""
    hour_indices, location_indices, variable_indices = np.indices(values.shape).reshape(3, -1)
    rows = np.zeros(values.size, ARRIVAL_DTYPE)
    rows["hour"] = hours[hour_indices]
    rows["place"] = location_indices
    rows["variable"] = variable_indices
    rows["value"] = values.ravel()
    if run_hour is None:
        rows["seen"] = rows["hour"] + 1
    else:
        rows["run"] = run_hour
        rows["seen"] = run_hour
    return rows
