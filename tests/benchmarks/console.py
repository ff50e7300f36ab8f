"""Response times and page sizes of the console and the public site with 1,000 simulated stations.

    python tests/benchmarks/console.py [DIRECTORY]

Preparing the store takes half of the run. `DIRECTORY` keeps it for the next one.
The servers run in their own processes, as in the service. Their CPU time is read from Linux's /proc, and the other
times are on the wall clock of a loopback client.
"""

import logging
import multiprocessing
import os
import re
import shutil
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from copy import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.console_harness import FormClient
from support.servers import find_free_port
from support.service_harness import HOUR, START_TIME, ServiceHarness, replicate_stations

from smogcast.pipelines import accounts
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.web.serving import start_web_processes

STATION_COUNT = 1000
HISTORY_DAYS = 8
"""Too few for training, which would take most of the run and changes no page's size much."""
BULLETIN_TIME = START_TIME.floor("D") + 9 * HOUR
IDLE_REQUEST_COUNT = 10
BUSY_TICK_COUNT = 2
SETTLING_SECONDS = 15
"""Lets the servers prepare their pages after the signature."""
REQUEST_INTERVAL_SECONDS = 0.05
CONSOLE_PATHS = (
    "",
    "map",
    "map?at=50,10",
    "stations",
    "stations?q=ring+pm10",
    "station?id=s500",
    "bulletin",
    f"bulletin/forecast?zone=Town+1&pollutant=pm10&day={BULLETIN_TIME.date()}",
    "bulletin/preview",
    "bulletins",
    f"bulletins/{BULLETIN_TIME.date()}-v1",
    "alerts",
    "alerts/A1",
    "alerts/new",
    "skill",
    "reports",
    "health",
    "audit",
    "account",
    "public/",
)
PUBLIC_PATHS = ("index.html", "bulletin.json")


def run_tick(settings, hour):
    logging.disable(logging.WARNING)
    service = Service(settings, LocalEngine())
    service.run_tick(hour + HOUR / 6)
    service.update_bulletins(hour + HOUR / 6)


def spread_stations(town):
    """Scatter each zone's stations over a cell of its own, so that the map has values everywhere."""
    rows, columns = np.divmod(town.stations["zone"].factorize()[0], 5)
    offsets = np.random.default_rng(0).uniform(size=(2, STATION_COUNT))
    stations = town.stations.assign(latitude=47 + 0.8 * (rows + offsets[0]), longitude=7 + 1.5 * (columns + offsets[1]))
    return replace(town, stations=stations)


def create_service(directory):
    stagnation_periods = ((-30, 60),)
    town = replicate_stations(simulate_town(BULLETIN_TIME + 6 * HOUR, HISTORY_DAYS, stagnation_periods), STATION_COUNT)
    toml = f"[http]\nport = {find_free_port()}\n[public]\nport = {find_free_port()}\n[alerts]\nexercise = true\n"
    return ServiceHarness(directory, spread_stations(town), f'timezone = "UTC"\n{toml}')


def prepare_store(directory, pool):
    harness = create_service(directory)
    for hour in (BULLETIN_TIME - 24 * HOUR, BULLETIN_TIME):
        harness.write_input(hour)
        pool.submit(run_tick, harness.settings, hour).result()


def find_largest_map_file(client, page_url):
    """Return the URL of the largest file that the map on `page_url` can load."""
    urls = re.findall(r'data-src="([^"]+)"', client.get(page_url).text)
    return max(urls, key=lambda url: len(client.get(url).raise_for_status().content))


def read_cpu_seconds(processes):
    fields = [Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split() for process in processes]
    return sum(int(values[11]) + int(values[12]) for values in fields) / os.sysconf("SC_CLK_TCK")


def measure_idle_page(client, url, processes):
    """Return the page's size in kB, and the servers' CPU milliseconds for one request."""
    size = len(client.get(url).raise_for_status().content) / 1000
    cpu_before = read_cpu_seconds(processes)
    for _ in range(IDLE_REQUEST_COUNT):
        client.get(url).raise_for_status()
    return size, 1000 * (read_cpu_seconds(processes) - cpu_before) / IDLE_REQUEST_COUNT


def measure_round(pages, milliseconds):
    """Request each of `pages` once, and add its time under its name."""
    for name, (client, url) in pages.items():
        response = client.get(url).raise_for_status()
        milliseconds[name].append(1000 * response.elapsed.total_seconds())
        time.sleep(REQUEST_INTERVAL_SECONDS)


def measure_pages(harness, pool):
    """Return each page's result of `measure_idle_page`, and its milliseconds during ticks."""
    settings = harness.settings
    clock = multiprocessing.Value("d", (BULLETIN_TIME + HOUR / 3).timestamp())

    def get_time():
        return datetime.fromtimestamp(clock.value, UTC)

    with harness.open_store() as store:
        accounts.add_user(store, "duty", "forecaster", None, "benchmark", get_time())
        secret = accounts.create_sign_in_secret(store, "duty", get_time())
    busy = defaultdict(list)
    with start_web_processes(settings, get_time) as processes:
        console = FormClient(base_url=f"http://127.0.0.1:{settings.http.port}", follow_redirects=True, timeout=120)
        console.get("/console/sign-in", params={"link": secret}).raise_for_status()
        console.submit_form("/console/bulletin/preview", {}).raise_for_status()
        public = httpx.Client(base_url=f"http://127.0.0.1:{settings.public.port}", timeout=120)
        pages = {f"/console/{path}": (console, f"/console/{path}") for path in CONSOLE_PATHS}
        pages |= {f"Public {path}": (public, path) for path in PUBLIC_PATHS}
        # The guidance's files are replaced by each tick, whereas the bulletin's stay.
        bulletin_url = f"/console/bulletins/{BULLETIN_TIME.date()}-v1?map=wait"
        pages["Largest file of a console map"] = (console, find_largest_map_file(console, bulletin_url))
        pages["Largest file of the public map"] = (public, find_largest_map_file(public, "index.html"))
        time.sleep(SETTLING_SECONDS)
        idle = {name: measure_idle_page(client, url, processes) for name, (client, url) in pages.items()}
        for step in range(1, BUSY_TICK_COUNT + 1):
            hour = BULLETIN_TIME + step * HOUR
            harness.write_input(hour)
            clock.value = (hour + HOUR / 6).timestamp()
            tick = pool.submit(run_tick, settings, hour)
            while not tick.done():
                measure_round(pages, busy)
            tick.result()
            # The console now loads the new issues and draws their map.
            while "map-pending" in (page := console.get("/console/map").text) or f"{hour:%H:%M}" not in page:
                measure_round(pages, busy)
    return idle, busy


def main():
    with TemporaryDirectory() as directory, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        prepared_directory = Path(sys.argv[1] if sys.argv[1:] else f"{directory}/prepared")
        if not prepared_directory.exists():
            prepare_store(prepared_directory, pool)
        harness = create_service(shutil.copytree(prepared_directory, Path(directory) / "service"))
        harness.input_written_until = BULLETIN_TIME
        idle, busy = measure_pages(harness, pool)
    print("| Page | kB | CPU ms | During a tick: median | 90th percentile | Slowest |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, idle_cells in idle.items():
        percentile_90 = quantiles(busy[name], n=10, method="inclusive")[-1]
        cells = (*idle_cells, median(busy[name]), percentile_90, max(busy[name]))
        print(f"| `{name}` | {' | '.join(f'{cell:.0f}' for cell in cells)} |")


if __name__ == "__main__":
    main()
