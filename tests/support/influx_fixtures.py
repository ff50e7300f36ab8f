"""Filling and reading InfluxDB in tests."""

import shutil
from copy import replace

import pandas as pd
from support.servers import query_influx
from support.service_harness import DEMO_NOW, run_cli

NOW = pd.Timestamp(DEMO_NOW)
SPECIAL_CHARACTER_NAMES = {
    "market": 'O\'Brien "St.", a=b \\',
    "ring": "x' OR '1'='1",
    "works": "Łódź/Widzew (1) .*",
    "park": "007",
}


def make_influx_toml(settings):
    return f'\n[influx]\nurl = "{settings.url}"\ndatabase = "{settings.database}"\n'


def copy_and_resend_demo(demo_directory, directory, settings):
    """Copy the demo to `directory`, export it to the database of `settings`, and return `directory`."""
    shutil.copytree(demo_directory, directory, dirs_exist_ok=True)
    with (directory / "smogcast.toml").open("a", encoding="utf-8") as file:
        file.write(make_influx_toml(settings))
    run_cli("resend", cwd=directory)
    return directory


def run_query_at(settings, statement, now=NOW):
    """Return the rows of a query, as if the server's clock showed `now`."""
    return query_influx(settings, statement.replace("now()", f"{now.value // 10**9}s"))


def dump_points(settings):
    """Return every point that comes from the store, by measurement."""
    names = {row["name"] for row in query_influx(settings, "SHOW MEASUREMENTS")} - {
        "service",
        "outbox",
        "feed",
        "place",
    }
    return {name: query_influx(settings, f'SELECT * FROM "{name}" GROUP BY *') for name in names}


def truncate_history(town, days=3, names=None):
    """Return the town's last `days`, which are too few for training. `names` maps its station ids to new ones."""
    start = town.readings["time"].max().floor("D") - pd.Timedelta(days=days)
    tables = {"readings": town.readings, "weather": town.weather, "nwp": town.nwp}
    town = replace(town, **{name: table[table["time"] >= start] for name, table in tables.items()})
    if names:
        station_ids = town.stations["station"].map(names)
        stations = town.stations.assign(station=station_ids, name=station_ids + " [east]")
        town = replace(town, stations=stations, readings=town.readings.replace({"station": names}))
    return town
