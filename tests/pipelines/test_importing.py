"""`import_files` returns a typed result for each file."""

from datetime import UTC, datetime

import pytest
from support.reader_helpers import load_stored_values

from smogcast.pipelines.importing import ImportedFile, RejectedFile, import_files
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.pipelines.settings import load
from smogcast.state.store import Store

NOW = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "smogcast.toml").write_text('[files]\nclock = "UTC"\nstamp = "start"\n')
    (tmp_path / "a.csv").write_text("Date,Station,PM10\n2024-01-31 14:00,A,20\n")
    return load(tmp_path / "smogcast.toml")


def test_a_rejected_file_does_not_stop_the_import(tmp_path, settings):
    reported = []
    paths = [tmp_path / "absent.csv", tmp_path / "a.csv", tmp_path / "a.csv"]
    result = import_files(paths, settings, NOW, on_file_result=reported.append)
    rejected, imported, repeated = result.files
    assert reported == result.files
    assert result.rejected_files == [rejected]
    assert isinstance(rejected, RejectedFile) and "absent.csv: cannot be opened" in rejected.message
    assert isinstance(imported, ImportedFile) and (imported.new_count, imported.new_location_ids) == (1, ["A"])
    assert (repeated.new_count, repeated.unchanged_count, repeated.new_location_ids) == (0, 1, [])


def test_options_override_the_settings(tmp_path, settings):
    import_files([tmp_path / "a.csv"], settings, NOW, options=ReadOptions(clock="UTC+1"))
    with Store(settings.store) as store:
        assert load_stored_values(store, "A") == {datetime(2024, 1, 31, 13, tzinfo=UTC): 20}
