import gc
import os
import shutil
from copy import replace
from pathlib import Path

import pandas as pd
import pytest
from argon2 import PasswordHasher
from argon2.profiles import CHEAPEST
from filelock import FileLock
from support.console_harness import ConsoleHarness
from support.servers import InfluxServer
from support.service_harness import DEMO_NOW, START_TIME, ServiceHarness, run_cli

from smogcast.pipelines import accounts, drop_directory
from smogcast.pipelines.demo.town import simulate_town


def pytest_collection_finish():
    gc.freeze()  # otherwise every full collection would traverse all imported libraries


@pytest.fixture(scope="session", autouse=True)
def skip_file_sampling_delay():
    """Skip each tick's wait for a new file to change. No test writes a file during that wait."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drop_directory, "SAMPLING_SECONDS", 0)
        yield


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and feed samples that developers keep beside the checkout."""
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("the real data is not beside this checkout")
    return directory


@pytest.fixture(scope="session")
def town():
    """Forty simulated days of four stations, which end at 2024-02-10T00:00Z."""
    return simulate_town(pd.Timestamp("2024-02-10", tz="UTC"), days=40)


@pytest.fixture(scope="session")
def influxd(tmp_path_factory):
    """A real InfluxDB 1.x on loopback."""
    with InfluxServer(tmp_path_factory.mktemp("influxd")) as server:
        yield server


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The directory of `smogcast demo --now DEMO_NOW`, created once for all workers. Modify only copies of it."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "demo"
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / "printed.txt").exists():
            (directory / "printed.txt").write_text(run_cli("demo", directory, "--now", DEMO_NOW).out)
    return directory


@pytest.fixture
def lived(demo, tmp_path):
    """A copy of the demo's directory: a store with a week of issues, scores and alerts."""
    return shutil.copytree(demo, tmp_path / "lived")


@pytest.fixture
def console(demo, tmp_path, monkeypatch):
    """The demo with accounts, cheap password hashes and a clock. Its `start` serves the console and the public site."""
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher.from_parameters(CHEAPEST))
    harness = ConsoleHarness(shutil.copytree(demo, tmp_path / "lived", ignore=shutil.ignore_patterns("done")))
    yield harness
    harness.stop()


def _select_last_week(town):
    return replace(town, readings=town.readings[town.readings["time"] >= START_TIME - pd.Timedelta(days=7)])


@pytest.fixture
def life(town, tmp_path):
    """A service with a week of history: too little to train on, so that its ticks are fast."""
    return ServiceHarness(tmp_path / "life", _select_last_week(town))


@pytest.fixture(scope="session")
def first_tick_template(town, tmp_path_factory):
    harness = ServiceHarness(tmp_path_factory.mktemp("first-tick"), _select_last_week(town))
    harness.run_tick(START_TIME)
    return harness


@pytest.fixture
def first_tick(life, first_tick_template):
    """Give `life` the result of its tick at `START_TIME`, which is computed once."""
    life.copy_state_from(first_tick_template)
