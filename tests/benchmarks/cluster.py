"""A week of the 69 Dutch stations on one machine and on the local Flink cluster, whose workers are killed on day four.

    make .cluster/flink.jar .cluster/kafka.jar
    python tests/benchmarks/cluster.py DATA_DIRECTORY

It fails unless both end with the same forecasts, alerts and points, and it prints the figures of docs/scaling.md.
CPU time and memory are read from /proc, so it needs Linux.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ["OMP_NUM_THREADS"] = "1"

import httpx
import pandas as pd
from support.cluster_harness import (
    HOUR,
    DeploymentHarness,
    add_delays_and_revisions,
    kill_workers_in_next_tick,
    run_cluster,
)
from support.servers import InfluxServer, query_influx

from smogcast.pipelines.service import plan
from smogcast.state import progress
from smogcast.state.store import Store

START = pd.Timestamp("2018-02-27T00:00Z")
"""Three days before the worst episode that has a year of history behind it."""
RULE = {"pollutant": "pm10", "kind": "information", "threshold": 50, "period": "day"}
"""Dutch air seldom reaches the EU's information threshold, and there must be alerts to compare."""
IDLE_SECONDS = 30
CONFIG = {"timezone": "Europe/Amsterdam", "country": "NL", "alerts": {"rules": {"pm10-50": RULE}}}


def load_tables(data_directory, hours):
    frames = {name: pd.read_parquet(data_directory / f"{name}.parquet") for name in ("observations", "weather", "nwp")}
    tables = {name: pd.read_csv(data_directory / f"{name}.csv").assign(arrives=START) for name in ("stations", "sites")}
    tables["observations"] = add_delays_and_revisions(frames["observations"], START)
    tables["weather"] = frames["weather"].assign(arrives=frames["weather"]["time"] + HOUR)
    tables["nwp"] = frames["nwp"].assign(arrives=frames["nwp"]["available"])
    return {name: table[table["arrives"] <= START + hours * HOUR] for name, table in tables.items()}


def read_process_usage(pid, *, group):
    """Return the CPU seconds and resident bytes of a process, or of its whole process group."""
    total = Counter()
    for path in Path("/proc").glob("[0-9]*/stat" if group else f"{pid}/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if not group or int(fields[2]) == pid:
            total["cpu"] += (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            total["memory"] += int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    return total


def read_server_usage(cluster, influxd):
    pids = {path.stem: int(path.read_text()) for path in cluster.folder.glob("*.pid")} if cluster else {}
    usage_by_process = {name: read_process_usage(pid, group=True) for name, pid in pids.items()}
    return usage_by_process | {"influxd": read_process_usage(influxd.process.pid, group=False)}


@contextmanager
def measure_cpu_time(cpu, name):
    started = time.process_time()
    yield
    cpu[name] += time.process_time() - started


def count_written_points(influxd):
    statistics = httpx.get(f"{influxd.url}/debug/vars").json().values()
    (http,) = (entry["values"] for entry in statistics if isinstance(entry, dict) and entry.get("name") == "httpd")
    return http["pointsWrittenOK"]


def run_week(deployment, influxd, hours):
    """Tick hour by hour, and return an hour's CPU seconds by process, beyond what it uses when idle.

    The first hour and the hour of the worker kill are excluded.
    """
    cluster = deployment.cluster
    service = deployment.service
    cpu = Counter()
    memory = Counter()
    tick_durations = []
    points = 0
    for hour in range(hours):
        if cluster and hour == hours // 2 - 3:
            cluster.run_job_operation("checkpoints")
        if cluster and hour == hours // 2:
            kill_workers_in_next_tick(deployment)
        deployment.write_arrivals(deployment.now + HOUR)
        hour_seconds = Counter()
        usage_before = read_server_usage(cluster, influxd)
        points_before = count_written_points(influxd)
        started = time.monotonic()
        with measure_cpu_time(hour_seconds, "tick"):
            service.run_tick(deployment.now)
        tick_seconds = time.monotonic() - started
        with measure_cpu_time(hour_seconds, "send"):
            service.deliver_alerts(deployment.now)
            service.export_to_influx(deployment.now)
        usage_after = read_server_usage(cluster, influxd)
        hour_seconds["wall"] = time.monotonic() - started
        memory |= Counter({name: usage["memory"] for name, usage in usage_after.items()})
        if hour not in (0, hours // 2):
            cpu += hour_seconds + Counter(
                {name: usage_after[name]["cpu"] - usage_before[name]["cpu"] for name in usage_after}
            )
            points += count_written_points(influxd) - points_before
            tick_durations.append(tick_seconds)
        elif cluster:
            print(f"  {'the worker kill' if hour else 'starting the job'}: a tick of {tick_seconds:.0f} s", flush=True)
    median_seconds = pd.Series(tick_durations).median()
    print(f"  median tick {median_seconds:.2f} s of wall time; {points / len(tick_durations):,.0f} points an hour")
    print("  max MB between ticks:", {name: size // 10**6 for name, size in memory.items()}, flush=True)
    time.sleep(IDLE_SECONDS)
    idle = {
        name: (usage["cpu"] - usage_after[name]["cpu"]) / IDLE_SECONDS
        for name, usage in read_server_usage(cluster, influxd).items()
    }
    print("  idle cores:", {name: round(cores, 3) for name, cores in idle.items()})
    wall = cpu.pop("wall")
    return {name: max(seconds - idle.get(name, 0) * wall, 0) / len(tick_durations) for name, seconds in cpu.items()}


def measure_sizes(deployment, hours):
    """Return the sizes of the stored and transferred data in bytes, for the whole network."""
    cluster = deployment.cluster
    cluster.run_job_operation("checkpoints")
    checkpoints = cluster.call_rest_api(f"/jobs/{cluster.get_forecasting_job_id()}/checkpoints")
    assert checkpoints["counts"]["restored"] >= 1
    assert len(cluster.list_jobs("forecasting")) == 1
    queries = {
        "snapshots": "SELECT sum(length(state)) FROM snapshots",
        "trajectories": "SELECT sum(length(array)) FROM trajectories",
        "models": "SELECT sum(length(model)) FROM models",
        "stored forecasts an hour": "SELECT sum(length(summary)) / count(DISTINCT hour) FROM forecasts",
    }
    with Store(deployment.settings.store) as store:
        byte_counts = {name: store.db.execute(text).fetchone()[0] for name, text in queries.items()}
    for topic in ("blocks", "results"):
        logs = cluster.folder.glob(f"kafka/*-{topic}-*/*.log")
        byte_counts[f"{topic} an hour"] = sum(path.stat().st_size for path in logs) / hours
    return byte_counts | {"checkpoint": checkpoints["latest"]["completed"]["state_size"]}


def main(data_directory, directory, hours):
    initial = DeploymentHarness(directory / "before", load_tables(data_directory / "netherlands", hours), CONFIG)
    setup_cpu_seconds = Counter()
    initial.write_arrivals(START)
    engine = initial.service.engine
    train = engine.train_models

    def timed_train(jobs):
        with measure_cpu_time(setup_cpu_seconds, "training"):
            return list(train(jobs))

    engine.train_models = timed_train
    initial.service.run_tick(START)
    with Store(initial.settings.store) as store, Store() as scratch:
        regions = [region_progress.region for region_progress in progress.list_region_progress(store)]
        store.db.backup(scratch.db)
        for region in regions:
            progress.invalidate_snapshots(scratch, region.name)
            with measure_cpu_time(setup_cpu_seconds, "rebuilding the snapshots"):
                plan.ensure_snapshots(scratch, region, START + HOUR)
    print("Stations by region:", [len(region.stations) for region in regions], flush=True)

    def print_per_region(title, figures, unit=1):
        print(f"{title}:", json.dumps({k: round(v / unit / len(regions), 3) for k, v in figures.items()}), flush=True)

    print_per_region("CPU seconds per region", setup_cpu_seconds)
    (directory / "influxd").mkdir()
    with InfluxServer(directory / "influxd") as influxd:
        single_machine = initial.clone_to(directory / "one", influxd)
        print_per_region("One machine, CPU seconds per region-hour", run_week(single_machine, influxd, hours))
        with run_cluster(directory / "cluster") as cluster:
            clustered = initial.clone_to(directory / "many", influxd, cluster)
            print_per_region("Cluster, CPU seconds per region-hour", run_week(clustered, influxd, hours))
            print_per_region("MB per region", measure_sizes(clustered, hours), 10**6)
        since = int((START - 8 * 24 * HOUR).timestamp())
        stored = clustered.hash_stored_outputs()
        points = clustered.hash_influx_points(since)
        print("Records:", {name: len(rows) for name, rows in stored.items()})
        print("Points:", {name: count for name, (count, _) in points.items()})
        print("Series:", len(query_influx(clustered.settings.influx, "SHOW SERIES")))
        pairs = (stored, single_machine.hash_stored_outputs()), (points, single_machine.hash_influx_points(since))
    different = [
        name for actual, expected in pairs for name in actual | expected if actual.get(name) != expected.get(name)
    ]
    if different:
        sys.exit(f"The cluster differs from one machine in: {', '.join(different)}")
    assert stored["alerts"] or hours < 168, "the week must have alerts to compare"
    print("The cluster and one machine agree to the byte.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the benchmark data directory")
    parser.add_argument("--hours", type=int, default=168, help="8 or more")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.data, Path(scratch), arguments.hours)
