"""Fault injection for the service, for tests and a benchmark. Each scenario takes a `FaultHarness` and a count."""

import multiprocessing
import random
import resource
import signal
import sqlite3
import sys
import time
from copy import replace

import pandas as pd
import pytest
from support.reference_replay import list_differing_outputs, replay_store
from support.service_harness import HOUR, ServiceHarness

from smogcast.models.errors import SmogcastError
from smogcast.models.hours import to_hour
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.health.checks import run_health_checks
from smogcast.pipelines.service.tick import Service
from smogcast.state import outbox

# The fork server preloads the imports, so that a kill interrupts the tick and not the start-up.
FORKSERVER_CONTEXT = multiprocessing.get_context("forkserver")
FORKSERVER_CONTEXT.set_forkserver_preload(["smogcast.pipelines.service.tick", "smogcast.state.influx.writer", "pytest"])
SETTINGS_TEMPLATE = """
timezone = "Europe/Warsaw"
[influx]
url = "{0.url}"
database = "{0.database}"
[alerts.rules.eu-pm10-information]
threshold = 20
"""
BEFORE_DST_START = "2024-03-30T23:00Z"
BEFORE_DST_END = "2024-10-26T23:00Z"
HANDLED_ERROR_EXIT_CODE = 3
KILLED_EXIT_CODE = -signal.SIGKILL


class FaultHarness:
    """Two stations with 15 days of history, whose service has just issued its first forecast at `start`."""

    def __init__(self, directory, influxd, start="2024-02-01T06:00Z", days=12):
        self.start = pd.Timestamp(start)
        self.hour = self.start
        self.influxd = influxd
        self.random = random.Random(0)
        town = simulate_town(self.start + pd.Timedelta(days=days), 15 + days)
        town = replace(town, readings=town.readings[town.readings["station"].isin(["market", "works"])])
        self.service_harness = ServiceHarness(directory, town, SETTINGS_TEMPLATE.format(influxd.make_settings()))
        self.service_harness.run_tick(self.start)

    def run_tick(self, hours=1, write_input=True):
        """Advance the clock by `hours`, and run a tick."""
        self.hour += hours * HOUR
        return self.service_harness.run_tick(self.hour, write_input)

    def advance_hour(self):
        """Advance the clock by one hour and write its input, without running a tick."""
        self.hour += HOUR
        self.service_harness.write_input(self.hour)

    def start_tick_process(self, max_file_bytes=resource.RLIM_INFINITY):
        process = FORKSERVER_CONTEXT.Process(
            target=_run_limited_tick, args=(self.service_harness.settings, self.hour + HOUR / 6, max_file_bytes)
        )
        process.start()
        return process

    def get_failing_checks(self):
        with self.service_harness.open_store() as store:
            checks = run_health_checks(store, self.service_harness.settings, self.hour + HOUR * 5 / 6)
        return {check.check for check in checks if check.state == "failing"}

    def assert_matches_replay(self):
        """Run a tick without faults; assert that each hour is issued once and equals a replay. Return the counts."""
        self.run_tick()
        settings = self.service_harness.settings
        with self.service_harness.open_store() as store:
            issues = store.db.execute("SELECT hour, mode FROM forecasts ORDER BY hour").fetchall()
            (alert_count,) = store.db.execute("SELECT count(*) FROM alerts").fetchone()
            assert not outbox.list_backlogs(store)
        assert [hour for hour, _ in issues] == list(range(to_hour(self.start), to_hour(self.hour) + 1))
        assert alert_count
        assert not self.get_failing_checks()
        assert not list(settings.inbox.glob("rejected/*/*"))
        differences = list_differing_outputs(settings, replay_store(settings, self.influxd.make_settings()))
        assert not differences, differences
        hindcast_count = [mode for _, mode in issues].count("hindcast")
        return {"issues": len(issues), "hindcasts": hindcast_count, "alerts": alert_count}


def _run_limited_tick(settings, now, max_file_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        Service(settings, LocalEngine()).run_once(now)
    except SmogcastError, OSError, sqlite3.OperationalError:  # the errors that the command line reports in one line
        sys.exit(HANDLED_ERROR_EXIT_CODE)


def inject_kills(harness, kill_count):
    """Send SIGKILL to a tick at a random time; then retry the same hour, or advance to the next."""
    tick_seconds = 0.0
    while kill_count:
        is_new_hour = not tick_seconds or harness.random.random() < 0.5
        if is_new_hour:
            harness.advance_hour()
        process = harness.start_tick_process()
        started_at = time.monotonic()
        process.join(harness.random.uniform(0, 1.2 * tick_seconds) if tick_seconds else None)
        # The first tick is the slowest. With its duration as the estimate, most kills would come too late.
        if is_new_hour and process.exitcode == 0:
            tick_seconds = time.monotonic() - started_at
        process.kill()
        process.join()
        assert process.exitcode in (0, KILLED_EXIT_CODE)
        if process.exitcode == KILLED_EXIT_CODE:
            kill_count -= 1
        tick_seconds *= 1.05  # otherwise one fast tick would make every later kill early


def inject_influx_outage(harness, hours):
    harness.influxd.stop()
    try:
        for _ in range(hours):
            assert harness.run_tick().issue_hour == to_hour(harness.hour)
        assert harness.get_failing_checks() == {"delivery"}
    finally:
        harness.influxd.start()


def inject_full_disk(harness, hours):
    """Make writes fail beyond a random file size, as on a disk that fills up during a tick."""
    exit_codes = set()
    for _ in range(hours):
        harness.advance_hour()
        process = harness.start_tick_process(int(10 ** harness.random.uniform(3.5, 5.5)))
        process.join()
        exit_codes.add(process.exitcode)
    assert exit_codes - {0} == {HANDLED_ERROR_EXIT_CODE}


def inject_clock_jumps(harness, jump_count):
    for _ in range(jump_count):
        harness.run_tick(harness.random.randint(2, 5))
        earlier_hour = harness.hour - harness.random.randint(1, 30) * HOUR
        with pytest.raises(SmogcastError, match="Check the clock"):
            harness.service_harness.run_tick(earlier_hour, write_input=False)


def run_across_dst_change(harness, hours):
    """Assert that bulletins stay on standard time. `harness` must start just before a change."""
    for _ in range(hours):
        summary = harness.run_tick()
        assert summary.region.is_bulletin_hour(summary.issue_hour) == (harness.hour.hour == 8)


def inject_shuffled_input(harness, hours):
    """Deliver each hour's file up to six hours late, up to three times, in any order, and sometimes first wrong."""
    service = harness.service_harness
    readings = service.town.readings
    service.town = replace(service.town, readings=readings[:0])
    deliveries = []
    for step in range(hours):
        rows = readings[readings["time"] == harness.hour]
        if harness.random.randrange(2):
            deliveries.append((step, rows.assign(pm10=2 * rows["pm10"])))
        deliveries += [(step + harness.random.randrange(7), rows) for _ in range(harness.random.randint(1, 3))]
        for index, (due_step, table) in enumerate(harness.random.sample(deliveries, len(deliveries))):
            if due_step == step and len(table):
                path = service.settings.inbox / f"late-{index}.csv"
                table.sample(frac=1, random_state=index).to_csv(path, index=False)
        harness.run_tick()
