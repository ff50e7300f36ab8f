"""Harnesses for tests and benchmarks: the command line, and a service in a simulated town."""

import io
import json
import shutil
from contextlib import chdir, redirect_stderr, redirect_stdout
from copy import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from smogcast.pipelines import cli, settings
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.demo.scenario import write_inbox_files
from smogcast.pipelines.service.tick import Service
from smogcast.state import forecasts
from smogcast.state.store import Store

DEMO_NOW = "2024-02-10T09:20Z"
HOUR = pd.Timedelta(hours=1)
START_TIME = pd.Timestamp("2024-02-01T06:00Z")


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str


def run_cli(*arguments, cwd=".", check=True):
    """Run a command in this process. With `check`, it must succeed."""
    stdout = io.StringIO()
    stderr = io.StringIO()
    exit_code = 0
    with chdir(cwd), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            if isinstance(system_exit.code, str):
                exit_code = 1
                print(system_exit.code, file=stderr)
            else:
                exit_code = system_exit.code or 0
    if check:
        assert exit_code == 0, stderr.getvalue() + stdout.getvalue()
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())


def run_status_command(harness, now):
    """Return the exit code of `smogcast status`, and each check's detail by its name and state."""
    result = run_cli("status", "--format", "json", "--now", now.isoformat(), cwd=harness.directory, check=False)
    return result.code, {(check["check"], check["state"]): check["detail"] for check in json.loads(result.out)}


class ServiceHarness:
    """A service in `directory`, fed from a simulated `town` through its inbox. Each tick is a restart."""

    def __init__(self, directory: Path, town, toml=""):
        self.directory = directory
        self.town = town
        self.input_written_until = None
        directory.mkdir(exist_ok=True)
        self.write_settings(toml)

    def write_settings(self, toml):
        (self.directory / settings.SETTINGS_FILE_NAME).write_text(toml, encoding="utf-8")
        self.settings = settings.load(self.directory / settings.SETTINGS_FILE_NAME)

    def copy_state_from(self, other):
        """Continue from a copy of the files of `other`, which has the same town and settings."""
        shutil.copytree(other.directory, self.directory, dirs_exist_ok=True)
        self.input_written_until = other.input_written_until

    def write_input(self, until):
        write_inbox_files(self.town, self.settings.inbox, self.input_written_until, until)
        self.input_written_until = until

    def run_tick(self, hour, write_input=True):
        """Run everything that is due at ten past `hour`. Return the first region's newest issue."""
        if write_input:
            self.write_input(hour)
        Service(self.settings, LocalEngine()).run_once(hour + pd.Timedelta(minutes=10))
        with self.open_store() as store:
            return forecasts.load_latest_forecasts(store)[0]

    def open_store(self):
        return Store(self.settings.store)


def replicate_stations(town, station_count, seed=0):
    """Return a town of `station_count` noisy copies of `town`'s stations, in zones of 25, with one weather site."""
    rng = np.random.default_rng(seed)
    indices = np.arange(station_count)
    stations = town.stations.iloc[indices % len(town.stations)].reset_index(drop=True)
    readings = town.readings.merge(stations[["station"]].assign(copy=indices))
    readings[["pm10", "no2"]] = (readings[["pm10", "no2"]] * rng.lognormal(0, 0.1, (len(readings), 2))).round(1)
    stations = stations.assign(
        station=[f"s{index}" for index in indices],
        name=stations["name"] + [f" {index}" for index in indices],
        zone=[f"Town {index // 25}" for index in indices],
        latitude=40 + indices // 25 % 20 + rng.uniform(0, 0.1, station_count),
        longitude=indices // 500 + rng.uniform(0, 0.1, station_count),
    )
    return replace(town, stations=stations, readings=readings.assign(station="s" + readings.pop("copy").astype(str)))
