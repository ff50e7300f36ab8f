"""From CSV files to the first trained forecast: python tests/benchmarks/first_forecast.py SMOGCAST_EXECUTABLE...

Each executable, such as that of an earlier release, imports Utrecht's 2017 and 2018 into a new store and runs one tick.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "utrecht"
NOW = pd.Timestamp("2019-01-01T08:00Z")
ARRIVAL_COLUMNS = {"observations": "time", "weather": "time", "nwp": "available"}


def write_input_files(directory):
    for name, column in ARRIVAL_COLUMNS.items():
        table = pd.read_parquet(DATA_DIRECTORY / f"{name}.parquet")
        table[table[column] < NOW].to_csv(directory / f"{name}.csv", index=False, date_format="%Y-%m-%dT%H:%MZ")
    for name in ("stations.csv", "sites.csv"):
        (DATA_DIRECTORY / name).copy_into(directory)


def measure_command(command, directory):
    started = time.perf_counter()
    subprocess.run(command, cwd=directory, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def measure_first_forecast(executable, paths):
    """Return the seconds of the import and of the first tick."""
    with TemporaryDirectory() as directory:
        Path(directory, "smogcast.toml").write_text('timezone = "Europe/Amsterdam"\ncountry = "NL"\n')
        import_seconds = measure_command([executable, "import", *paths], directory)
        tick_seconds = measure_command([executable, "run", "--once", "--now", NOW.isoformat()], directory)
    return import_seconds, tick_seconds


if __name__ == "__main__":
    with TemporaryDirectory() as input_directory:
        write_input_files(Path(input_directory))
        for executable in sys.argv[1:]:
            seconds = measure_first_forecast(Path(executable).absolute(), sorted(Path(input_directory).iterdir()))
            print(f"{executable}: import {seconds[0]:.1f} s, first tick {seconds[1]:.1f} s, total {sum(seconds):.1f} s")
