"""The local Kafka and Flink cluster, and deployments that run the same ticks on it and on the local engine."""

import hashlib
import importlib.util
import random
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import tomli_w
from support.servers import query_influx, wait_until

from smogcast.pipelines import settings
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.state.store import Store

HOUR = pd.Timedelta(hours=1)
FLINK_DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy" / "flink"
_spec = importlib.util.spec_from_file_location("local", FLINK_DEPLOY_DIRECTORY / "local.py")
local = sys.modules["local"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(local)

WATCHDOG_SCRIPT = """
import local, pathlib, sys
sys.stdin.read()
local.LocalCluster(pathlib.Path(sys.argv[1])).kill_all()
"""
OUTPUT_QUERIES = {
    "forecasts": "SELECT region || ' ' || hour, mode, summary FROM forecasts",
    "trajectories": "SELECT region, hour, array FROM trajectories",
    "snapshots": "SELECT region || ' ' || stage, state FROM snapshots",
    "models": "SELECT region || ' ' || cutoff, activation, digest FROM models",
    "scores": "SELECT region || ' ' || issued || ' ' || band, score FROM scores",
    "alerts": "SELECT id, message, issued_at, approval FROM alerts",
}


class ClusterHarness(local.LocalCluster):
    @property
    def beam_options(self):
        ports = self.ports
        addresses = {"flink_master": ports.rest, "job_endpoint": ports.jobs, "environment_config": ports.workers}
        return ["--parallelism=2", *(f"--{name}=127.0.0.1:{port}" for name, port in addresses.items())]

    @property
    def settings(self):
        return {"brokers": f"127.0.0.1:{self.ports.kafka}", "expansion_service": f"127.0.0.1:{self.ports.expansion}"}

    def call_rest_api(self, route, body=None):
        url = f"http://127.0.0.1:{self.ports.rest}{route}"
        return httpx.request("GET" if body is None else "POST", url, json=body, timeout=60).raise_for_status().json()

    def list_jobs(self, kind):
        """Return the jobs whose names contain `kind`, oldest first."""
        jobs = [job for job in self.call_rest_api("/jobs/overview")["jobs"] if kind in job["name"]]
        return sorted(jobs, key=lambda job: job["start-time"])

    def get_forecasting_job_id(self):
        """Return the id of the one forecasting job that has not ended."""
        (job,) = (job["jid"] for job in self.list_jobs("forecasting") if job["state"] not in ("CANCELED", "FINISHED"))
        return job

    def run_job_operation(self, route, **body):
        """Start an asynchronous REST operation on the forecasting job, and return its outcome."""
        job = self.get_forecasting_job_id()
        request = self.call_rest_api(f"/jobs/{job}/{route}", body)["request-id"]
        status = f"/jobs/{job}/{'checkpoints' if route == 'checkpoints' else 'savepoints'}/{request}"
        outcome = wait_until(lambda: self.call_rest_api(status).get("operation"))
        assert not outcome.keys() & {"failure-cause", "failureCause"}, outcome
        return outcome

    def kill_and_restart_workers(self):
        """Kill the task manager and its workers, and with them all state that no checkpoint holds."""
        self.kill_process("workers")
        self.kill_process("taskmanager")
        self.start_process("workers")
        self.start_process("taskmanager")


@contextmanager
def run_cluster(directory):
    """Run a cluster on free ports. A watchdog process stops it when its stdin closes, even if this one is killed."""
    candidate_ports = random.sample(range(20_000, 30_000), 100)  # the JVMs take ephemeral ports as they start
    free_ports = filter(local.is_port_free, candidate_ports)
    cluster = ClusterHarness(directory, local.Ports(*(next(free_ports) for _ in local.Ports._fields)))
    command = [sys.executable, "-B", "-c", WATCHDOG_SCRIPT, directory]
    with subprocess.Popen(command, cwd=FLINK_DEPLOY_DIRECTORY, stdin=subprocess.PIPE, start_new_session=True):
        cluster.start_all()
        yield cluster


def add_delays_and_revisions(readings, start):
    """Give `readings` an `arrives` column. From four days before `start`, a fifth come up to 8 hours late, and a tenth
    are wrong at first, to be corrected up to 90 hours later, which may be too late for the running sums."""
    rng = np.random.default_rng(8)
    on_time_arrivals = readings["time"] + HOUR
    draws = np.where(on_time_arrivals > start - 96 * HOUR, rng.random(len(readings)), 1)
    is_revised = draws < 0.1
    revision_delays = rng.integers(1, 91, len(readings))
    arrival_delays = rng.integers(1, 9, len(readings))
    delay_hours = np.select([is_revised, draws < 0.3], [revision_delays, arrival_delays], 0)
    provisional = readings.assign(arrives=on_time_arrivals, pm10=readings["pm10"] + 7)[is_revised]
    final = readings.assign(arrives=on_time_arrivals + pd.to_timedelta(delay_hours, "h"))
    return pd.concat([provisional, final], ignore_index=True)


class DeploymentHarness:
    """A directory with its settings, store and service. `tables` each have an `arrives` column."""

    def __init__(self, directory, tables, config, now=None, cluster=None):
        self.directory = directory
        self.tables = tables
        self.config = config
        self.now = now
        self.cluster = cluster
        (directory / "inbox").mkdir(parents=True, exist_ok=True)
        (directory / settings.SETTINGS_FILE_NAME).write_text(tomli_w.dumps(config), encoding="utf-8")
        self.settings = settings.load(directory / settings.SETTINGS_FILE_NAME)
        self.restart_service()

    def restart_service(self, *options):
        if self.cluster:
            from smogcast.pipelines.beam.flink.engine import FlinkEngine

            engine = FlinkEngine(self.settings.cluster, self.directory, [*self.cluster.beam_options, *options])
        else:
            engine = LocalEngine()
        self.service = Service(self.settings, engine)

    def clone_to(self, directory, influxd, cluster=None):
        """Return a copy that has its own InfluxDB database and CAP directory, and runs on `cluster` if there is one."""
        shutil.copytree(self.directory, directory)
        influx = influxd.make_settings()
        channel = {"name": "cap", "type": "cap", "folder": str(directory / "cap")}
        config = self.config | {
            "influx": {"url": str(influx.url), "database": influx.database},
            "alerts": self.config["alerts"] | {"channels": [channel]},
            "cluster": cluster.settings if cluster else {},
        }
        return DeploymentHarness(directory, self.tables, config, self.now, cluster)

    def write_arrivals(self, now):
        """Move the clock to `now`, and fill the inbox with what has arrived since."""
        for name, table in self.tables.items():
            new_rows = table[(table["arrives"] <= now) & (table["arrives"] > self.now if self.now else True)]
            if len(new_rows):
                new_rows = new_rows.sort_values("arrives", kind="stable").drop(columns="arrives")
                new_rows = new_rows.drop_duplicates(
                    new_rows.columns.intersection(["time", "station", "site", "run"]), keep="last"
                )
                new_rows.to_parquet(self.settings.inbox / f"{name}-{now:%Y%m%dT%H}.parquet", index=False)
        self.now = now

    def run_next_tick(self, hours=1):
        """Run one tick, `hours` after the last."""
        self.write_arrivals(self.now + hours * HOUR)
        self.service.run_once(self.now)

    def hash_stored_outputs(self):
        """Return digests of all stored outputs of the graph, by table and key."""
        digests = {}
        with Store(self.settings.store) as store:
            for name, query in OUTPUT_QUERIES.items():
                digests[name] = {key: _compute_digest(row) for key, *row in store.db.execute(query)}
        digests["cap"] = {path.name: _compute_digest(path.read_bytes()) for path in self.directory.glob("cap/**/*.xml")}
        return digests

    def hash_influx_points(self, since=0):
        """Return the count and digest of each measurement's points from the Unix time `since`."""
        influx = self.settings.influx
        digests = {}
        for name in (row["name"] for row in query_influx(influx, "SHOW MEASUREMENTS")):
            rows = query_influx(influx, f'SELECT * FROM "{name}" WHERE time >= {since}s GROUP BY *')
            digests[name] = len(rows), _compute_digest([row | {"tick_seconds": 0} for row in rows])
        return digests


def _compute_digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def kill_workers_in_next_tick(deployment):
    """Kill and restart the workers once the tick's blocks are published, before any result is read."""
    topics = deployment.service.engine._topics

    def kill_then_receive(consumer):
        del topics._receive_results
        deployment.cluster.kill_and_restart_workers()
        yield from topics._receive_results(consumer)

    topics._receive_results = kill_then_receive
