"""Importing a tidy CSV against DuckDB and against pandas with SQLite, each into a file where a repeat adds nothing."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd
from importing import write_readings_csv

from smogcast.pipelines.readers.files import read_file
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.state import intake
from smogcast.state.store import Store

TABLE = "readings (time {}, station TEXT, variable TEXT, value DOUBLE, PRIMARY KEY (time, station, variable))"


def run_smogcast(path):
    with TemporaryDirectory() as directory, Store(Path(directory, "store")) as store:
        return intake.ingest_readings(
            store, read_file(path, ReadOptions()), path.name, datetime.now(UTC), is_history=True
        ).new_count


def run_duckdb(path):
    with TemporaryDirectory() as directory, duckdb.connect(Path(directory, "store")) as db:
        db.execute(f"CREATE TABLE {TABLE.format('TIMESTAMP')}")
        columns = {"time": "TIMESTAMP", "station": "TEXT", "variable": "TEXT", "value": "DOUBLE"}
        query = "INSERT OR REPLACE INTO readings FROM read_csv(?, header = true, auto_detect = false, columns = ?)"
        return db.execute(query, [str(path), columns]).fetchone()[0]


def run_pandas(path):
    table = pd.read_csv(path, engine="pyarrow").astype({"time": "int64"})
    with TemporaryDirectory() as directory, closing(sqlite3.connect(Path(directory, "store"))) as db, db:
        db.execute(f"CREATE TABLE {TABLE.format('INTEGER')} WITHOUT ROWID")
        columns = (table[name].tolist() for name in table)
        return db.executemany("REPLACE INTO readings VALUES (?, ?, ?, ?)", zip(*columns, strict=True)).rowcount


def generate_cases():
    with TemporaryDirectory() as directory:
        for size in 40_000, 2_000_000:
            path = Path(directory, f"{size}.csv")
            write_readings_csv(path, size, "long")
            for name, peer in ("DuckDB", run_duckdb), ("pandas and SQLite", run_pandas):
                yield f"Import, {size:,} readings, {name}", partial(run_smogcast, path), partial(peer, path), eq, 2
