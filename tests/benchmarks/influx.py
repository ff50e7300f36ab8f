"""InfluxDB's disk and series for a week of Utrecht: python tests/benchmarks/influx.py [DATA_DIRECTORY]"""

import logging
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.influx_fixtures import make_influx_toml
from support.servers import InfluxServer, query_influx
from support.service_harness import HOUR, ServiceHarness, run_cli

from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service

MONDAY = pd.Timestamp("2019-02-11T00:00Z")
"""InfluxDB keeps each week, from Monday, in a shard of its own."""


def run_service(data_directory: Path, directory: Path, toml: str) -> ServiceHarness:
    """Run every hourly issue from three days before the week until its bulletins are scored."""
    harness = ServiceHarness(directory, None, f'timezone = "Europe/Amsterdam"\n{toml}')
    start = MONDAY - 64 * HOUR
    for name in ("observations", "weather", "nwp"):
        rows = pd.read_parquet(data_directory / f"{name}.parquet")
        rows[rows["time"].between(start - 2400 * HOUR, start + 400 * HOUR)].to_parquet(directory / f"{name}.parquet")
    run_cli(
        "import",
        *directory.glob("*.parquet"),
        data_directory / "stations.csv",
        data_directory / "sites.csv",
        cwd=directory,
    )
    service = Service(harness.settings, LocalEngine())
    for now in pd.date_range(start + HOUR / 6, periods=13, freq="D"):
        service.run_tick(now)
        service.export_to_influx(now)
    return harness


def main(data_directory: Path, directory: Path) -> None:
    server = InfluxServer(directory)
    config_path = directory / "influxd.conf"
    immediate_compaction = '[data]\ncache-snapshot-write-cold-duration = "2s"\ncompact-full-write-cold-duration = "4s"'
    config_path.write_text(config_path.read_text().replace("[data]", immediate_compaction))
    with server:
        settings = server.make_settings()
        run_service(data_directory / "utrecht", directory / "service", make_influx_toml(settings))
        time.sleep(20)  # for the compaction
        (shard,) = (row for row in query_influx(settings, "SHOW SHARDS") if pd.Timestamp(row["start_time"]) == MONDAY)
        size = sum(path.stat().st_size for path in directory.glob(f"data/*/*/{shard['id']}/*.tsm"))
        stations = len(query_influx(settings, 'SHOW TAG VALUES FROM forecast WITH KEY = "station"'))
        series = len(query_influx(settings, "SHOW SERIES"))
    print(f"{stations} stations: {size / 7 * 365 / stations / 1e6:.1f} MB a station-year, {series} series")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[3] / "shared/data").resolve(), Path(scratch))
