"""The map's CPU time beside a tick's: python tests/benchmarks/maps.py NETWORK_DIR

It runs the service on nine days of the network. They are too few to train on, so the tick is as short as it can be.
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

from smogcast.models import summary
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.outlook import Outlook
from smogcast.pipelines.reports.maps.html import MapDocument
from smogcast.pipelines.reports.maps.layers import build_forecast_map
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.settings import Settings
from smogcast.pipelines.spatial import export
from smogcast.pipelines.spatial.grid import ForecastGrid
from smogcast.pipelines.spatial.outlook import SpatialOutlook
from smogcast.pipelines.translation import load_translator
from smogcast.state.store import Store

HOUR = pd.Timedelta(hours=1)
TICK_COUNT = 5


def measure_cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def write_arrivals(tables, inbox, after, until):
    for name, table in tables.items():
        times = table["available"] if name == "nwp" else table["time"] + HOUR
        if len(rows := table[(times > after) & (times <= until)]):
            rows.to_parquet(inbox / f"{name}-{until:%d%H}.parquet")


def run_benchmark(directory, output_directory):
    task = json.loads((directory / "task.json").read_text())
    settings = Settings(folder=output_directory, timezone=task["timezone"])
    settings.inbox.mkdir()
    for name in ("stations.csv", "sites.csv"):
        (directory / name).copy_into(settings.inbox)
    tables = {name: pd.read_parquet(directory / f"{name}.parquet") for name in ("observations", "weather", "nwp")}
    now = pd.Timestamp(task["first_issue"], tz="UTC") + pd.Timedelta(days=56)
    write_arrivals(tables, settings.inbox, now - pd.Timedelta(days=9), now)
    service = Service(settings, LocalEngine())
    service.run_tick(now)

    own_seconds = []

    def add_timing(function):
        def call_timed(*arguments):
            start = time.process_time()
            result = function(*arguments)
            own_seconds.append(time.process_time() - start)
            return result

        return call_timed

    timed = {name: add_timing(getattr(summary, name)) for name in ("build_station_fields", "explain_daily_means")}
    tick_seconds = []
    with patch.multiple(summary, **timed):
        for _ in range(TICK_COUNT):
            now += HOUR
            write_arrivals(tables, settings.inbox, now - HOUR, now)
            tick_seconds.append(measure_cpu_seconds(service.run_tick, now))
    print(f"tick: {sum(tick_seconds) / TICK_COUNT:.3f} s")
    print(f"of which the map's input and the explanation: {sum(own_seconds) / TICK_COUNT:.3f} s")

    def load_spatial_outlook():
        with Store(settings.store) as store:
            return SpatialOutlook.load(store, settings, Outlook.newest(store, now))

    def compute_one_map():
        spatial = load_spatial_outlook()
        pollutant = spatial.pollutants["pm10"]
        estimates = ForecastGrid.from_outlook(spatial).estimate(pollutant)
        estimates.compute_mean(pollutant.legal_statistic)
        estimates.compute_probability(*next(iter(pollutant.rules.items())))

    def render_every_layer():
        forecast_map = build_forecast_map(load_spatial_outlook())
        MapDocument(forecast_map, load_translator("en"), now.date()).render_embedded()

    for label, function in {
        "PM10's level and chance for three days": compute_one_map,
        "every layer of the page": render_every_layer,
        "NetCDF": lambda: export.encode_netcdf(load_spatial_outlook()),
    }.items():
        print(f"{label}: {min(measure_cpu_seconds(function) for _ in range(2)):.3f} s")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as temporary_directory:
        run_benchmark(Path(sys.argv[1]), Path(temporary_directory))
