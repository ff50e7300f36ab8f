"""Real servers on loopback, for tests and benchmarks."""

import os
import random
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from itertools import cycle, islice

import httpx
import pytest

from smogcast.state.influx.settings import InfluxSettings
from smogcast.state.influx.writer import InfluxConnection

TEST_PORTS = range(10_000, 20_000)
"""Below the ephemeral ports, which any client socket could take while a test's server is not listening."""


def require_program(program):
    """Return the path of `program`. If it is not installed, skip the test, or fail it in CI."""
    abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return shutil.which(program) or abort_test(f"{program} is not installed")


def _generate_candidate_ports():
    """Yield this xdist worker's share of `TEST_PORTS` endlessly. The random start separates simultaneous runs."""
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    worker_count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    ports = TEST_PORTS[worker_index::worker_count]
    return islice(cycle(ports), random.SystemRandom().randrange(len(ports)), None)


_candidate_ports = _generate_candidate_ports()


def find_free_port():
    """Return a port that stays free: neither the kernel, nor another worker, nor the next call assigns it."""
    for port in islice(_candidate_ports, len(TEST_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"No port in {TEST_PORTS} is free")


def wait_until(condition, timeout_seconds=120):
    """Poll `condition()` and return its first true value. Connection errors count as false."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except httpx.TransportError:
            pass
        time.sleep(0.05)
    raise TimeoutError(f"{condition} was still false after {timeout_seconds} s")


class InfluxServer:
    def __init__(self, directory, auth=False):
        self.directory = directory
        self.url = f"http://127.0.0.1:{find_free_port()}"
        (directory / "influxd.conf").write_text(f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "127.0.0.1:{find_free_port()}"
            [meta]
            dir = "{directory}/meta"
            [data]
            dir = "{directory}/data"
            wal-dir = "{directory}/wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "{self.url.removeprefix("http://")}"
            auth-enabled = {str(auth).lower()}
            log-enabled = false
        """)

    def start(self):
        command = [require_program("influxd"), "-config", self.directory / "influxd.conf"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: httpx.get(f"{self.url}/ping").is_success)
        return self

    def stop(self, *_):
        self.process.terminate()
        self.process.wait()

    __enter__ = start
    __exit__ = stop

    def make_settings(self):
        """Return settings with a unique database name. The database is not created."""
        return InfluxSettings(url=self.url, database=f"test_{uuid.uuid4().hex}")


def query_influx(settings, statement):
    with InfluxConnection(settings) as influx:
        return influx.run_query(statement)
