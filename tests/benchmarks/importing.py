"""Time `smogcast import` on a CSV of ten million simulated readings, and check that importing it again changes nothing.

Usage: python tests/benchmarks/importing.py [READINGS]
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

STATION_COUNT = 100
VARIABLES = ("pm10", "no2", "pm25", "o3")
MAX_SECONDS = 20
MAX_MEGABYTES = 1500


def write_readings_csv(path: Path, reading_count: int, layout: str) -> None:
    """Write readings in time order, as a logger would, with three decimals so that few values repeat."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv

    times = pd.date_range("2020-01-01", periods=reading_count // STATION_COUNT // len(VARIABLES), freq="h")
    axes = {"time": times.strftime("%Y-%m-%dT%H:%M:%SZ"), "station": [f"NL{n:05}" for n in range(STATION_COUNT)]}
    axes |= {"variable": VARIABLES} if layout == "long" else {}
    table = pd.MultiIndex.from_product(list(map(pd.CategoricalIndex, axes.values())), names=axes).to_frame(index=False)
    random = np.random.default_rng(0)
    for name in ["value"] if layout == "long" else VARIABLES:
        table[name] = random.lognormal(3, 0.7, len(table)).round(3)
    pyarrow.csv.write_csv(pa.table(table), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def time_import(directory: Path) -> tuple[str, float, float, float]:
    """Return the command's first output line, its wall and CPU seconds, and its peak megabytes."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "smogcast.pipelines.cli", "import", "readings.csv"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return output.splitlines()[0], time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def main(reading_count: int = 10_000_000) -> bool:
    is_within_limits = True
    for layout in "long", "wide":
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            digests = set()
            (directory / "smogcast.toml").touch()
            # In its own process, because a child's peak memory starts from its parent's.
            writer = get_context("spawn").Process(
                target=write_readings_csv, args=(directory / "readings.csv", reading_count, layout)
            )
            writer.start()
            writer.join()
            print(f"{layout}, {(directory / 'readings.csv').stat().st_size / 1e6:.0f} MB")
            for attempt in "first", "again":
                output, wall, cpu, megabytes = time_import(directory)
                print(f"  {attempt}: {wall:.1f} s ({cpu:.1f} s of CPU), {megabytes:.0f} MB; {output}")
                with (directory / "smogcast.db").open("rb") as store:
                    digests.add(hashlib.file_digest(store, "sha256").digest())
                is_within_limits &= wall < MAX_SECONDS and megabytes < MAX_MEGABYTES
            print("  the store is the same, byte for byte" if len(digests) == 1 else "  THE STORE CHANGED")
            is_within_limits &= len(digests) == 1
    return is_within_limits


if __name__ == "__main__":
    if not main(*map(int, sys.argv[1:])):
        sys.exit(
            f"An import took over {MAX_SECONDS} s or {MAX_MEGABYTES} MB, or the repeated import changed the store."
        )
