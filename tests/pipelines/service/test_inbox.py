"""The inbox: unfinished files, subdirectories, and which errors reject a file."""

import gzip
import os
import sqlite3
import sys
import time
import zlib
from copy import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from smogcast.models.errors import InputError, SmogcastError
from smogcast.pipelines import drop_directory
from smogcast.pipelines.health.inputs import list_input_warnings
from smogcast.pipelines.options import format_option, use_option_formatter
from smogcast.pipelines.service import inbox
from smogcast.pipelines.settings import Settings
from smogcast.state import archive, intake
from smogcast.state.store import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="open files are detected with Linux leases")

NOW = datetime(2024, 2, 1, 6, 10, tzinfo=UTC)
VALUES = [120, 185, 160]
CONTENT = "time,station,pm10\n" + "".join(f"2024-02-01T0{hour}:00Z,a,{value}\n" for hour, value in enumerate(VALUES))
SPLIT_INDEX = CONTENT.index(",185") + 2


@pytest.fixture
def settings(tmp_path):
    settings = Settings(folder=tmp_path)
    settings.inbox.mkdir()
    return settings


@pytest.fixture
def store():
    with Store() as store:
        yield store


def get_values(store):
    return archive.load_location_rows(store, "a", False, "hour", *archive.UNBOUNDED_HOUR_RANGE)["value"].tolist()


def set_file_age(path, age_seconds):
    mtime = time.time() - age_seconds
    os.utime(path, (mtime, mtime))


@pytest.mark.parametrize("keeps_file_open", [True, False])
@pytest.mark.parametrize("data", [CONTENT.encode(), CONTENT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_pause_at_any_byte_gives_no_truncated_value(settings, data, keeps_file_open):
    path = settings.inbox / "logger.csv"
    for split_index in np.random.default_rng(0).choice(len(data), 10, replace=False):
        if not keeps_file_open and data[:split_index].endswith((b"\n", b"\r")):
            continue  # indistinguishable from a complete file
        with Store() as store:
            with path.open("wb", buffering=0) as file:
                file.write(data[:split_index])
                if not keeps_file_open:
                    file.close()
                assert inbox.ingest_files(store, settings, NOW) == []
            with path.open("ab") as file:
                file.write(data[split_index:])
            inbox.ingest_files(store, settings, NOW)
            assert get_values(store) == VALUES
            assert not path.exists()
    assert not (settings.inbox / "rejected").exists()


def test_an_open_file_is_read_up_to_its_last_line_once_and_is_reported(store, settings):
    path = settings.inbox / "logger.csv"
    with path.open("w") as file:
        file.write(CONTENT[:SPLIT_INDEX])
        file.flush()
        set_file_age(path, 7200)
        inbox.ingest_files(store, settings, NOW)
        (settings.inbox / "correction.csv").write_text("time,station,pm10\n2024-02-01T00:00Z,a,121\n")
        for _ in range(2):
            inbox.ingest_files(store, settings, NOW)
        assert get_values(store) == [120, 121]
        assert "logger.csv seems unfinished" in dict(list_input_warnings(store, settings, NOW))["inbox"]


def test_an_unterminated_last_line_is_read_once_the_file_is_idle(store, settings):
    path = settings.inbox / "logger.csv"
    path.write_text(CONTENT.rstrip())
    inbox.ingest_files(store, settings, NOW)
    assert get_values(store) == VALUES[:2]
    set_file_age(path, 600)
    inbox.ingest_files(store, settings, NOW)
    assert get_values(store) == VALUES
    assert not path.exists()


def test_a_file_whose_writer_is_unknown_is_read_at_once_and_moved_when_idle(store, settings, monkeypatch):
    monkeypatch.setattr(drop_directory, "_find_remote_devices", lambda: {settings.inbox.stat().st_dev})
    path = settings.inbox / "logger.csv"
    path.write_text(CONTENT)
    inbox.ingest_files(store, settings, NOW)
    assert get_values(store) == VALUES
    assert path.exists()
    set_file_age(path, 3600)
    inbox.ingest_files(store, settings, NOW)
    assert not path.exists()


def test_a_compressed_file_waits_until_it_is_closed(store, settings):
    data = gzip.compress(CONTENT.encode())
    with (settings.inbox / "logger.csv.gz").open("wb", buffering=0) as file:
        file.write(data[:30])
        inbox.ingest_files(store, settings, NOW)
        file.write(data[30:])
    inbox.ingest_files(store, settings, NOW)
    assert get_values(store) == VALUES


def test_subdirectories_are_read_except_those_with_another_use(store, settings):
    settings = Settings(folder=settings.folder, feeds=[{"provider": "tables", "folder": "inbox/feed"}])
    for name in ("2024/02", "done/2024-01-31", "rejected/2024-01-31", ".staging", "feed"):
        (settings.inbox / name).mkdir(parents=True)
        (settings.inbox / name / "a.csv").write_text(CONTENT if name == "2024/02" else CONTENT.replace("120", "7"))
    assert inbox.ingest_files(store, settings, NOW) == []
    assert get_values(store) == VALUES
    assert (settings.inbox / "done/2024-02-01/a.csv").read_text() == CONTENT
    assert len(list(settings.inbox.rglob("a.csv"))) == 5


def test_a_file_that_waited_holds_no_measurement_from_after_it_was_written(store, settings, monkeypatch):
    (settings.inbox / "logger.csv").write_text(CONTENT)
    (file,) = drop_directory.list_files(settings.inbox, print)
    written_at = NOW - timedelta(hours=6)
    monkeypatch.setattr(inbox, "list_files", lambda *_: [replace(file, changed_at=written_at.timestamp())])
    inbox.ingest_files(store, settings, NOW)
    assert get_values(store) == VALUES[:1]
    assert "from the future" in dict(list_input_warnings(store, settings, NOW))["input"]


@pytest.mark.parametrize("error", [zlib.error("bad blob"), SmogcastError("bad blob"), sqlite3.DatabaseError("bad")])
def test_a_store_error_leaves_the_file_in_the_inbox(store, settings, monkeypatch, error):
    def raise_error(*_, **__):
        raise error

    (settings.inbox / "logger.csv").write_text(CONTENT)
    with monkeypatch.context() as patch:
        patch.setattr(intake, "ingest_readings", raise_error)
        if isinstance(error, sqlite3.Error):
            with pytest.raises(sqlite3.Error):
                inbox.ingest_files(store, settings, NOW)
        else:
            assert "bad blob" in inbox.ingest_files(store, settings, NOW)[0]
    assert inbox.ingest_files(store, settings, NOW) == []
    assert get_values(store) == VALUES


@pytest.mark.parametrize(
    ("message", "expected_reason"),
    [
        ("Add {option}.", f'Add clock="UTC". {inbox.OPTIONS_HINT}'),
        ("The heading is a --b.", "The heading is a --b."),
    ],
)
def test_rejection_points_to_the_settings_only_if_it_names_an_option(
    store, settings, monkeypatch, message, expected_reason
):
    def raise_error(*_, **__):
        raise InputError(message.format(option=format_option("clock", "UTC")))

    monkeypatch.setattr(inbox, "read_file", raise_error)
    (settings.inbox / "logger.csv").write_text(CONTENT)
    with use_option_formatter(lambda name, value: f"--{name} {value}"):
        inbox.ingest_files(store, settings, NOW)
    (reason_path,) = settings.inbox.glob("rejected/*/logger.csv.why")
    assert reason_path.read_text() == f"{expected_reason}\n"


def test_an_input_error_from_intake_rejects_the_file(store, settings):
    (settings.inbox / "old.csv").write_text(CONTENT.replace("2024", "1969"))
    assert inbox.ingest_files(store, settings, NOW) == []
    assert len(list(settings.inbox.glob("rejected/*/old.csv.why"))) == 1
