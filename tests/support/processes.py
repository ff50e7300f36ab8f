"""Simulated processes whose drift and diffusion are known exactly, and networks that measure them."""

import numpy as np
from scipy import signal

from smogcast.models import replay
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.region import Region, Station

FIRST_HOUR = 473_352
"""2024-01-01T00:00Z."""


def simulate_ornstein_uhlenbeck(size, rate, diffusion, seed=0):
    """Return `[size, variable]` exact samples, one step apart, of dx = -rate x dt + sqrt(2 diffusion) dW."""
    variance = np.atleast_2d(diffusion) / rate * -np.expm1(-2 * rate)
    innovations = np.random.default_rng(seed).normal(size=(size, len(variance))) @ np.linalg.cholesky(variance).T
    return signal.lfilter([1], [1, -np.exp(-rate)], innovations, axis=0)


def make_diffusion_matrix(angle, major, minor):
    """Return the diffusion matrix with these eigenvalues, the larger at `angle` from the first axis."""
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return axes @ np.diag([major, minor]) @ axes.T


def make_network(readings, name="town"):
    """Return a region and its arrivals, from NO2 `readings[hour, station]` that start at `FIRST_HOUR`."""
    hours, station_indices = np.nonzero(~np.isnan(readings))
    rows = np.zeros(len(hours), ARRIVAL_DTYPE)
    rows["hour"] = FIRST_HOUR + hours
    rows["seen"] = FIRST_HOUR + hours + 1
    rows["place"] = station_indices
    rows["value"] = readings[hours, station_indices]
    stations = tuple(Station(f"{name}{index}") for index in range(readings.shape[1]))
    return Region(name, stations, ("no2",), ("no2",), timezone="Europe/Warsaw"), Arrivals(rows, rows[:0], rows[:0])


def replay_issues_from_readings(readings, hours=None):
    """Replay through the Forecast stage, issuing at the offsets `hours` into `readings`, by default at their end."""
    issue_hours = [FIRST_HOUR + hour for hour in hours or [len(readings)]]
    return list(replay.replay_issues(*make_network(readings), issue_hours))
