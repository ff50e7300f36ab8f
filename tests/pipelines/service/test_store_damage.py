"""Detection of damage, and backup and restore, in a simulated town with an open episode."""

import hashlib
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sqlite3
import sys
import threading
import zlib
from contextlib import closing
from copy import replace
from datetime import UTC, datetime

import pandas as pd
import pytest
from support.service_harness import HOUR, START_TIME, ServiceHarness, run_cli, run_status_command
from support.store_damage import PAGE_SIZE, flip_blob_bit, zero_page, zero_root_page

from smogcast.models.errors import ConflictError
from smogcast.models.hours import to_hour
from smogcast.pipelines.alerts.open_alerts import tabulate_alerts
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.state import alerts, archive, integrity, outbox, restoration, scores, versions
from smogcast.state import store as store_module
from smogcast.state.codec import decompress, encode_msgpack, remove_checksum
from smogcast.state.store import Store

SETTINGS = """[alerts]
rule_sets = []
rules.always = { pollutant = "pm10", kind = "alert", threshold = 1, period = "day" }
"""
ROUTING = alerts.AlertRouting(public_queues=("public",))
BLOB_COLUMNS = {
    "arrivals": "rows",
    "forecasts": "summary",
    "models": "model",
    "regions": "definition",
    "snapshots": "state",
    "trajectories": "array",
    "alerts": "message",
    "scores": "score",
}
LAST_TICK = START_TIME + 5 * HOUR


@pytest.fixture(scope="module")
def base_harness(town, tmp_path_factory):
    """`before.db` is from before the episode opened, and `after.db` equals the store."""
    is_recent = town.readings["time"] >= START_TIME - 72 * HOUR
    readings = town.readings[is_recent & town.readings["station"].isin(["market", "works"])]
    harness = ServiceHarness(
        tmp_path_factory.mktemp("base"), replace(town, readings=readings), "[alerts]\nrule_sets = []\n"
    )
    harness.run_tick(START_TIME + 3 * HOUR)
    run_cli("backup", "before.db", cwd=harness.directory)
    harness.write_settings(SETTINGS)
    summary = harness.run_tick(LAST_TICK)
    with harness.open_store() as store:
        assert scores.compute_recent_scores(store, summary.issue_hour)
        versions.save_model(store, replace(summary.region, name="elsewhere"), 0, 0, encode_msgpack(list(range(99))))
    run_cli("backup", "after.db", cwd=harness.directory)
    return harness


@pytest.fixture
def harness(base_harness, tmp_path):
    harness = ServiceHarness(shutil.copytree(base_harness.directory, tmp_path / "service"), base_harness.town, SETTINGS)
    harness.input_written_until = base_harness.input_written_until
    return harness


def run_command(harness, *arguments):
    return run_cli(*arguments, cwd=harness.directory, check=False)


def select_rows(harness, query):
    with harness.open_store() as store:
        return store.db.execute(query).fetchall()


def list_actions(harness):
    with harness.open_store() as store:
        return [row["action"] for row in tabulate_alerts(store, datetime.max.replace(tzinfo=UTC), include_closed=True)]


def approve_first_alert(store):
    (alert_id,) = store.db.execute("SELECT id FROM alerts").fetchone()
    alerts.record_decision(store, alert_id, True, "Ann", "", ROUTING, LAST_TICK.timestamp() + 900)


def load_readings(harness, station="market"):
    with harness.open_store() as store:
        return archive.load_location_rows(store, station, False, "hour", *archive.UNBOUNDED_HOUR_RANGE)


def convert_to_format_1(path, target):
    """Write the store at `path` as 0.1.0 did: with its schema and zlib, and without checksums."""
    with closing(sqlite3.connect(target, isolation_level=None)) as connection:
        for script in sorted(store_module.MIGRATIONS_DIRECTORY.glob("001_*.sql")):
            connection.executescript(script.read_text())
        connection.executescript(f"PRAGMA application_id = {store_module.APPLICATION_ID}; PRAGMA user_version = 1")
        connection.execute("ATTACH ? AS new", (str(path),))
        for (table,) in connection.execute("SELECT name FROM main.sqlite_schema WHERE type = 'table'").fetchall():
            columns = ", ".join(row[1] for row in connection.execute(f"PRAGMA main.table_info({table})"))
            connection.execute(f"REPLACE INTO main.{table} SELECT {columns} FROM new.{table}")
        connection.create_function("strip", 1, lambda blob: bytes(remove_checksum(blob)))
        connection.create_function("digest", 1, lambda blob: hashlib.sha256(blob).hexdigest()[:32])
        connection.create_function("restrip", 1, lambda blob: zlib.compress(remove_checksum(decompress(blob))))
        connection.create_function("recompress", 1, lambda blob: zlib.compress(decompress(blob)))
        connection.execute("UPDATE main.arrivals SET rows = recompress(rows)")
        for table, column in BLOB_COLUMNS.items():
            connection.execute(f"UPDATE main.{table} SET {column} = strip({column})")
        connection.execute("UPDATE main.forecasts SET summary = restrip(summary)")
        connection.execute("UPDATE main.models SET digest = digest(model)")


def test_every_blob_column_is_verified():
    query = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
    with Store() as store:
        for table, column in store.db.execute(query):
            assert column in integrity.VALUE_CHECKS[table][0]


@pytest.mark.parametrize("table", BLOB_COLUMNS)
def test_flipped_bit_fails_restore_backup_and_status(harness, table):
    generator = random.Random(table)
    for fraction in (0, generator.random(), 1):
        damaged = shutil.copy(harness.directory / "after.db", harness.directory / "damaged.db")
        flip_blob_bit(damaged, table, BLOB_COLUMNS[table], fraction)
        assert "damaged.db is damaged" in run_command(harness, "restore", "damaged.db").err
    assert not list(harness.directory.glob("*.replaced-*"))
    assert ("store", "failing") not in run_status_command(harness, LAST_TICK)[1]

    flip_blob_bit(harness.settings.store, table, BLOB_COLUMNS[table])
    assert "smogcast restore" in run_command(harness, "backup", "new.db").err
    assert not list(harness.directory.glob("new.db*"))
    result = run_command(harness, "status", "--now", LAST_TICK.isoformat())
    assert result.code == 1 and "smogcast restore" in result.out + result.err


def test_a_zeroed_page_is_detected_or_unused(harness):
    def dump_database(path):
        with closing(sqlite3.connect(path)) as connection:
            return list(connection.iterdump())

    original = harness.directory / "after.db"
    page_count = original.stat().st_size // PAGE_SIZE
    for page_number in [*range(1, 12), *random.Random(1).sample(range(12, page_count + 1), 20)]:
        damaged = shutil.copy(original, harness.directory / "damaged.db")
        zero_page(damaged, page_number)
        with closing(sqlite3.connect(damaged)) as connection:
            cause = integrity.find_damage(connection)
        assert cause or dump_database(damaged) == dump_database(original)


def test_a_backup_of_format_1_is_verified_and_not_modified(harness):
    format_1_path = harness.directory / "old.db"
    convert_to_format_1(harness.directory / "after.db", format_1_path)
    content = format_1_path.read_bytes()
    for table, column in BLOB_COLUMNS.items():
        damaged = shutil.copy(format_1_path, harness.directory / "damaged.db")
        flip_blob_bit(damaged, table, column, 0.5 if table in ("arrivals", "forecasts", "models") else 0)
        assert "is damaged" in run_command(harness, "restore", "damaged.db").err, table
    assert run_command(harness, "restore", "old.db").code == 0
    assert format_1_path.read_bytes() == content
    harness.run_tick(LAST_TICK + HOUR)
    assert list_actions(harness) == ["open"]


def test_a_damaged_store_does_not_overwrite_a_copy(harness):
    content = (harness.directory / "after.db").read_bytes()
    zero_root_page(harness.settings.store, "daily_values")
    with pytest.raises(integrity.StoreDamagedError), harness.open_store() as store:
        store.copy_to(harness.directory / "after.db")
    assert (harness.directory / "after.db").read_bytes() == content


def test_the_full_check_runs_daily_and_until_the_damage_is_gone(harness):
    service = Service(harness.settings, LocalEngine())
    zero_root_page(harness.settings.store, "daily_values")
    service.verify_store(LAST_TICK + HOUR)
    assert ("store", "failing") not in run_status_command(harness, LAST_TICK)[1]
    for hours in (24, 25):
        with pytest.raises(integrity.StoreDamagedError):
            service.verify_store(LAST_TICK + hours * HOUR)
    assert "smogcast restore" in run_status_command(harness, LAST_TICK)[1]["store", "failing"]
    assert run_command(harness, "restore", "after.db").code == 0
    assert ("store", "failing") not in run_status_command(harness, LAST_TICK)[1]


@pytest.mark.parametrize("damage", ["page", "blob"])
def test_store_damage_is_not_reported_as_invalid_input(harness, damage):
    table = harness.directory / "valid.csv"
    table.write_text(f"time,station,pm10\n{(LAST_TICK - HOUR).isoformat()},works,77\n")
    if damage == "page":
        zero_root_page(harness.settings.store, "arrivals")
    else:
        with harness.open_store() as store:
            store.db.execute("UPDATE arrivals SET rows = substr(rows, 2)")
    result = run_command(harness, "import", table)
    assert "is damaged" in result.err and "valid.csv" not in result.err
    shutil.copy(table, harness.settings.inbox)
    with pytest.raises(integrity.StoreDamagedError):
        harness.run_tick(LAST_TICK + HOUR, write_input=False)
    assert (harness.settings.inbox / "valid.csv").exists()
    assert not list(harness.settings.inbox.glob("rejected/*/*"))


def test_restore_keeps_newer_alerts_and_readings(harness):
    with harness.open_store() as store:
        approve_first_alert(store)
    queries = ("SELECT * FROM alerts", "SELECT channel, reference FROM outbox", "SELECT * FROM series")
    expected_rows = [select_rows(harness, query) for query in queries]
    expected_readings = load_readings(harness).tobytes()
    for _ in range(2):
        result = run_command(harness, "restore", "before.db")
        assert (result.code, result.err) == (0, "")
        assert [select_rows(harness, query) for query in queries] == expected_rows
        assert load_readings(harness).tobytes() == expected_readings
    summary = harness.run_tick(LAST_TICK + HOUR)
    assert list_actions(harness) == ["open"]
    ((episode, _, _),) = summary.alert_outlook.open_episodes
    assert episode in result.out
    assert run_command(harness, "alerts", "cancel", episode, "--note", "Ended").code == 0


def test_restore_does_not_queue_a_delivered_message_again(harness):
    with harness.open_store() as store:
        approve_first_alert(store)
        store.copy_to(harness.directory / "queued.db")
        (entry,) = outbox.list_pending_entries(store, "public")
        outbox.acknowledge_entries(store, [entry])
    run_cli("restore", "queued.db", cwd=harness.directory)
    assert not select_rows(harness, "SELECT * FROM outbox")


@pytest.mark.parametrize("loss", ["other table", "header", "file"])
def test_restore_reports_what_it_could_not_keep(harness, loss):
    if loss == "other table":
        zero_root_page(harness.settings.store, "forecasts")
    elif loss == "header":
        zero_page(harness.settings.store, 1)
    else:
        harness.settings.store.unlink()
    result = run_cli("restore", "before.db", cwd=harness.directory)
    is_lost = loss != "other table"
    assert ("cannot be cancelled" in result.err) == is_lost
    assert list_actions(harness) == ([] if is_lost else ["open"])
    assert any(harness.settings.inbox.glob("*.csv")) == is_lost


@pytest.mark.parametrize("change", ["DELETE FROM snapshots", "UPDATE snapshots SET state = x'00'"])
def test_a_lost_episode_snapshot_is_rebuilt_from_the_alerts(harness, change):
    with harness.open_store() as store:
        store.db.execute(f"{change} WHERE stage = 'episodes'")
    assert harness.run_tick(LAST_TICK + HOUR).alert_outlook.open_episodes
    assert list_actions(harness) == ["open"]


def test_restore_waits_for_another_command_and_keeps_what_it_wrote(harness, monkeypatch):
    arguments = (harness.directory / "before.db", harness.settings.store, pd.Timestamp.now("UTC"))
    with harness.open_store() as store:
        with monkeypatch.context() as patch, pytest.raises(ConflictError, match="Another smogcast command"):
            patch.setattr(restoration, "LOCK_TIMEOUT_SECONDS", 0)
            restoration.restore_backup(*arguments)
        thread = threading.Thread(target=restoration.restore_backup, args=arguments)
        thread.start()
        thread.join(0.5)
        approve_first_alert(store)
    thread.join()
    assert select_rows(harness, "SELECT approval FROM alerts") == [("approved",)]
    assert select_rows(harness, "SELECT max(hour) FROM forecasts") == [(to_hour(START_TIME) + 3,)]


def test_readings_ingested_after_a_clock_jump_are_used_after_restore(harness):
    harness.write_input(LAST_TICK + HOUR)
    harness.run_tick(LAST_TICK + 2 * HOUR + 2 * HOUR * 24, write_input=False)
    harness.write_input(LAST_TICK + 2 * HOUR)
    assert run_command(harness, "run", "--once", "--now", (LAST_TICK + 2 * HOUR).isoformat()).code == 1
    assert load_readings(harness)["seen"].max() > to_hour(LAST_TICK) + 48
    run_cli("restore", "smogcast.db.before-jump", cwd=harness.directory)
    assert load_readings(harness)["seen"].max() == to_hour(LAST_TICK) + 2
    assert select_rows(harness, "SELECT max(hour) FROM alerts")[0][0] <= to_hour(LAST_TICK)
    assert harness.run_tick(LAST_TICK + 2 * HOUR, write_input=False).age_hours[0, 0] == 0


def restore_with_fault(harness, file_size_limit, kill_at):
    """Run in a child process. `kill_at` counts the operations on files."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    remaining = [kill_at]

    def count_operation(event, _):
        if event in ("os.remove", "os.rename", "os.link", "shutil.copyfile", "sqlite3.connect"):
            remaining[0] -= 1
            if remaining[0] == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count_operation)
    os._exit(run_command(harness, "restore", "before.db").code)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_or_a_full_disk_never_leaves_restore_without_a_store(harness):
    backup_size = (harness.directory / "before.db").stat().st_size
    faults = [(size, -1) for size in (1000, backup_size // 2, backup_size - 1)]
    faults += [(resource.RLIM_INFINITY, kill_at) for kill_at in range(1, 30, 2)]
    exit_codes = []
    for fault in faults:
        process = multiprocessing.get_context("fork").Process(target=restore_with_fault, args=(harness, *fault))
        process.start()
        process.join()
        exit_codes.append(process.exitcode)
        with Store.existing(harness.settings.store) as store:
            store.verify()
        assert list_actions(harness) == ["open"]
    assert exit_codes[:4] == [1, 1, 1, -signal.SIGKILL]
    assert exit_codes[-1] == 0
