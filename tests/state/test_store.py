import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from smogcast.models.core.arrivals import ARRIVAL_DTYPE
from smogcast.models.errors import ConfigurationError, UnavailableError
from smogcast.state import outbox
from smogcast.state import store as store_module
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.store import Store


@pytest.fixture
def store_path(tmp_path, monkeypatch):
    """Return a store of the current format with one metadata value, and use a writable migrations directory."""
    with Store(tmp_path / "a.db") as store:
        store.set_metadata("kept", [1, 2])
    monkeypatch.setattr(
        store_module,
        "MIGRATIONS_DIRECTORY",
        shutil.copytree(store_module.MIGRATIONS_DIRECTORY, tmp_path / "migrations"),
    )
    return tmp_path / "a.db"


def test_a_migration_is_applied_once_and_keeps_the_data(store_path):
    (store_module.MIGRATIONS_DIRECTORY / "900_new.sql").write_text(
        "CREATE TABLE new (x);\nINSERT INTO new VALUES (1);\n"
    )
    for _ in range(2):
        with Store(store_path) as store:
            assert store.db.execute("SELECT x FROM new").fetchall() == [(1,)]
            assert store.get_metadata("kept") == [1, 2]


def test_a_failed_migration_changes_nothing(store_path):
    script = store_module.MIGRATIONS_DIRECTORY / "900_bad.sql"
    script.write_text("DELETE FROM facts;\nNONSENSE;\n")
    with pytest.raises(UnavailableError, match="Cannot open"):
        Store(store_path)
    script.unlink()
    with Store(store_path) as store:
        assert store.get_metadata("kept") == [1, 2]


@pytest.mark.parametrize(
    ("pragma", "cause"), [("user_version = 999", "newer smogcast"), ("application_id = 7", "another program")]
)
def test_unsupported_store_is_rejected(store_path, pragma, cause):
    with closing(sqlite3.connect(store_path)) as connection:
        connection.execute(f"PRAGMA {pragma}")
    with pytest.raises(ConfigurationError, match=cause):
        Store(store_path)


def test_rollback_includes_nested_transactions():
    with Store() as store:
        with pytest.raises(KeyError), store.transaction():
            with store.transaction():
                store.set_metadata("half", 1)
            raise KeyError
        assert store.get_metadata("half") is None


def test_the_outbox_backs_off_and_keeps_an_entry_until_it_is_acknowledged():
    with Store() as store:
        outbox.enqueue_entry(store, "mail", "alert", "a", 1000)
        delays = []
        for _ in range(7):
            outbox.schedule_retry(store, *outbox.list_pending_entries(store, "mail"), "down", 1000)
            delays.append(outbox.list_pending_entries(store, "mail")[0].due_at - 1000)
        assert delays == [30, 60, 120, 240, 480, 900, 900]
        (entry,) = outbox.list_pending_entries(store, "mail")
        assert [outbox.is_due(entry, now) for now in (1899, 1900, -5000)] == [False, True, True]
        outbox.acknowledge_entries(store, [entry])
        assert not outbox.list_backlogs(store)


@dataclass
class Sample:
    arrays: dict[str, np.ndarray]


def test_arrays_round_trip_through_msgpack():
    arrays = {
        "transposed": np.arange(6.0).reshape(2, 3).T,
        "rows": np.ones(2, ARRIVAL_DTYPE),
        "empty": np.zeros((0, 3), bool),
    }
    for name, array in decode_msgpack(encode_msgpack(Sample(arrays)), Sample).arrays.items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
    with pytest.raises(NotImplementedError):
        encode_msgpack(np.array([object()]))
