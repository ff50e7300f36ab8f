"""Measure the CPU time of a small import against pandas with SQLite, of an inbox file, and of matching stations.

Usage: python tests/benchmarks/small_imports.py
"""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from importing import VARIABLES, write_readings_csv
from peers.importing import run_pandas, run_smogcast

from smogcast.models.core.region import Station
from smogcast.pipelines.feeds.sites import find_site_points
from smogcast.pipelines.regions import build_regions
from smogcast.pipelines.service.inbox import ingest_files
from smogcast.pipelines.settings import Settings, load
from smogcast.state.intake import ingest_readings
from smogcast.state.readings import Readings
from smogcast.state.store import Store

REPEAT_COUNT = 9
FILES_PER_TICK = 8
FIRST_HOUR = datetime(2024, 1, 1, tzinfo=UTC)


def measure_cpu_milliseconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return 1000 * (time.process_time() - start)


def compare_imports(directory, reading_count):
    path = directory / "readings.csv"
    write_readings_csv(path, reading_count, "long")
    functions = run_smogcast, run_pandas
    times = [[measure_cpu_milliseconds(function, path) for function in functions] for _ in range(REPEAT_COUNT)]
    own_time, peer_time = np.min(times, axis=0)
    print(f"Import of {reading_count:,} readings: {own_time:.0f} ms; pandas and SQLite: {peer_time:.0f} ms")


def write_inbox_file(inbox, hour_index, station_count):
    timestamp = FIRST_HOUR + timedelta(hours=hour_index)
    values = np.random.default_rng(hour_index).lognormal(3, 0.5, (station_count, len(VARIABLES))).round(1)
    lines = [",".join(["time", "station", *VARIABLES])]
    lines += [",".join([timestamp.isoformat(), f"S{index}", *map(str, row)]) for index, row in enumerate(values)]
    path = inbox / f"{hour_index}.csv"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    os.utime(path, (timestamp.timestamp(), timestamp.timestamp()))


def measure_inbox(directory, station_count):
    directory.mkdir()
    (directory / "smogcast.toml").touch()
    settings = load(directory / "smogcast.toml")
    settings.inbox.mkdir()
    times = []
    with Store(settings.store) as store:
        for first_index in range(0, REPEAT_COUNT * FILES_PER_TICK, FILES_PER_TICK):
            for hour_index in range(first_index, first_index + FILES_PER_TICK):
                write_inbox_file(settings.inbox, hour_index, station_count)
            now = FIRST_HOUR + timedelta(hours=first_index + FILES_PER_TICK)
            times.append(measure_cpu_milliseconds(ingest_files, store, settings, now))
    assert len(list(settings.inbox.glob("done/*/*.csv"))) == REPEAT_COUNT * FILES_PER_TICK
    print(f"Inbox file, station_count={station_count}: {min(times) / FILES_PER_TICK:.1f} ms")


def make_readings(generator, prefix, location_count, variables, run=pd.NaT):
    """Return twelve hours of `variables` at random positions across Europe."""
    positions = generator.uniform((40, -5), (60, 25), (location_count, 2)).tolist()
    stations = [Station(f"{prefix}{index}", "", *position) for index, position in enumerate(positions)]
    axes = [station.id for station in stations], variables, pd.date_range(FIRST_HOUR, periods=12, freq="h")
    rows = pd.MultiIndex.from_product(axes, names=["station", "variable", "time"]).to_frame(index=False)
    return Readings(rows.assign(value=10.0, run=run), stations=stations)


def fill_matching_store(store, station_count):
    """Store the stations, and as many cells with forecasts of the weather and of a pollutant."""
    generator = np.random.default_rng(0)
    measurements = make_readings(generator, "station", station_count, ["pm10"])
    forecasts = make_readings(generator, "cell", station_count, ["temperature", "pm10"], FIRST_HOUR)
    for readings in measurements, forecasts:
        ingest_readings(store, readings, "simulated", FIRST_HOUR + timedelta(days=1))


def measure_matching(station_count):
    settings = Settings()
    with Store() as store:
        fill_matching_store(store, station_count)
        build_regions(store, settings)  # Assigns the regions, which happens once.
        region_time, site_time = (
            min(measure_cpu_milliseconds(function, store, settings) for _ in range(3))
            for function in (build_regions, find_site_points)
        )
    print(f"{station_count:,} stations: regions and their sources {region_time:.0f} ms; feed sites {site_time:.0f} ms")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        for count in 40_000, 200_000:
            compare_imports(Path(name), count)
        for count in 1, 16:
            measure_inbox(Path(name, str(count)), count)
    for count in 1_000, 10_000:
        measure_matching(count)
