"""The parts of speed.py that run the whole service, each with a real influxd."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import pandas as pd
from speed import format_duration, print_header, print_row, read_memory_megabytes, run_in_subprocess
from support.servers import InfluxServer, query_influx
from support.service_harness import HOUR, START_TIME, ServiceHarness, replicate_stations

from smogcast.models.hours import to_hour
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.demo.town import SimulatedTown, simulate_town
from smogcast.pipelines.service.tick import Service
from smogcast.state import forecasts
from smogcast.state.store import Store

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"
SMOGCAST = Path(sys.executable).with_name("smogcast")
TABLES = "observations", "weather", "nwp"
# A child's peak memory starts at its parent's, so the parent must be small.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def load_network(directory):
    """Return a benchmark network as a `SimulatedTown`, and its settings as TOML."""
    town = SimulatedTown(
        pd.read_csv(directory / "stations.csv"), *(pd.read_parquet(directory / f"{name}.parquet") for name in TABLES)
    )
    return town, 'timezone = "{timezone}"\ncountry = "{country}"'.format(
        **json.loads((directory / "task.json").read_text())
    )


@contextmanager
def open_service(town, toml=""):
    with TemporaryDirectory() as directory, InfluxServer(Path(directory)) as influxd:
        yield ServiceHarness(Path(directory, "service"), town, f'{toml}\n[influx]\nurl = "{influxd.url}"\n')


def measure_command(harness, *arguments):
    """Return the seconds and peak MB of one command, from the start of its process."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, SMOGCAST, *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(launch, cwd=harness.directory).split()))


def run_warm_ticks(settings, batches, start):
    """Return each tick's seconds from inbox to InfluxDB, except the warm-up tick's, and the peak MB."""
    service = Service(settings, LocalEngine())
    times = []
    for step, batch in enumerate(batches):
        for path in batch.iterdir():
            path.rename(settings.inbox / path.name)
        now = start + step * HOUR + HOUR / 6
        started = time.perf_counter()
        service.run_tick(now)
        service.export_to_influx(now)
        times.append(time.perf_counter() - started)
    return times[1:], read_memory_megabytes()


def measure_ticks(harness, count=5):
    start = harness.input_written_until + HOUR
    inbox = harness.settings.inbox
    batches = [harness.directory / f"hour-{step}" for step in range(count)]
    for batch in batches:
        harness.write_input(harness.input_written_until + HOUR)
        batch.mkdir()
        for path in inbox.glob("*.csv"):
            path.rename(batch / path.name)
    times, memory = run_in_subprocess(run_warm_ticks, harness.settings, batches, start)
    with harness.open_store() as store:
        region_count = len(forecasts.load_latest_forecasts(store))
    issue_query = f"SELECT * FROM issue WHERE time = {to_hour(harness.input_written_until)}h"
    assert len(query_influx(harness.settings.influx, issue_query)) == region_count
    return median(times), memory, max(times)


def initialise_store(harness, until):
    """Import the data that had arrived by `until`, issue the first forecast, and return both commands' costs."""
    for name, table in {"stations": harness.town.stations, **harness.town.select_arrivals(None, until)}.items():
        table.to_parquet(harness.directory / f"{name}.parquet")
    harness.input_written_until = until
    import_cost = measure_command(harness, "import", *harness.directory.glob("*.parquet"))
    return import_cost, measure_command(harness, "run", "--once", "--now", until)


def benchmark_commands():
    columns = []
    for name in ("utrecht", "netherlands"):
        with open_service(*load_network(DATA_DIRECTORY / name)) as harness:
            first = ["`import`, 26 months", "First `run --once`: training, and all history to InfluxDB"]
            costs = dict(zip(first, initialise_store(harness, pd.Timestamp("2019-03-01T05:00Z")), strict=True))
            costs["Training alone"] = run_in_subprocess(measure_training, harness.settings)
            costs["A warm tick, from inbox to InfluxDB"] = measure_ticks(harness)
            harness.write_input(harness.input_written_until + HOUR)
            costs["`run --once`"] = measure_command(harness, "run", "--once", "--now", harness.input_written_until)
            costs["`--help`"] = min(measure_command(harness, "--help") for _ in range(3))
            for command_name in ("status", "forecast", "alerts", "report"):
                costs[f"`{command_name}`"] = min(
                    measure_command(harness, command_name, "--now", harness.input_written_until) for _ in range(3)
                )
            costs["`backtest`, a year"] = measure_command(harness, "backtest")
            columns.append(costs)
    print_header("Work", "16 stations", "Peak MB", "69 stations", "Peak MB")
    for name in columns[0]:
        print_row(
            name, *(cell for costs in columns for cell in (format_duration(costs[name][0]), f"{costs[name][1]:.0f}"))
        )


def measure_training(settings):
    with Store(settings.store) as store:
        store.db.executescript("DELETE FROM models; DELETE FROM facts WHERE key LIKE 'training %'")
    started = time.perf_counter()
    Service(settings, LocalEngine()).run_training()
    return time.perf_counter() - started, read_memory_megabytes()


def benchmark_scale():
    print_header(
        "Simulated stations", "Days of history", "Median tick", "Slowest tick", "Peak MB", "`status`", "`forecast`"
    )
    for stations, days in ((16, 365), (16, 3650), (100, 30), (1000, 30)):
        with open_service(replicate_stations(simulate_town(START_TIME + 6 * HOUR, days), stations)) as harness:
            initialise_store(harness, START_TIME)
            seconds, memory, slowest = measure_ticks(harness)
            command_durations = (
                format_duration(measure_command(harness, name, "--now", harness.input_written_until)[0])
                for name in ("status", "forecast")
            )
            print_row(
                f"{stations:,}",
                f"{days:,}",
                format_duration(seconds),
                format_duration(slowest),
                f"{memory:.0f}",
                *command_durations,
            )


def benchmark_year():
    """Measure the CPU time of a year of hourly ticks in one process, with retraining in a subprocess."""
    with open_service(replicate_stations(simulate_town(START_TIME + 8760 * HOUR, 365 + 60), 16)) as harness:
        initialise_store(harness, START_TIME)
        service = Service(harness.settings, LocalEngine(train_in_subprocess=True))
        print_header("Month", "Mean tick", "Resident MB", "Store MB", "InfluxDB MB")
        for month in range(1, 13):
            times = []
            memory = []
            for _ in range(730):
                harness.write_input(harness.input_written_until + HOUR)
                for path in harness.settings.inbox.glob("*.csv"):
                    os.utime(path, (1, 1))  # or the tick would wait to see whether the file still grows
                started = time.process_time()
                service.run_tick(harness.input_written_until)
                service.export_to_influx(harness.input_written_until)
                times.append(time.process_time() - started)
                memory.append(read_memory_megabytes("VmRSS"))
                service.run_training()
            files = harness.directory.glob("smogcast.db*"), harness.directory.parent.glob("[dw]a[tl]*/**/*")
            sizes = (sum(path.stat().st_size for path in paths if path.is_file()) / 1e6 for paths in files)
            print_row(month, format_duration(mean(times)), f"{mean(memory):.0f}", *(f"{size:.0f}" for size in sizes))


BENCHMARKS = {"commands": benchmark_commands, "scale": benchmark_scale, "year": benchmark_year}
