import json
import tarfile

import pytest

from .harness import FIXTURE_DIRECTORY, FakeServer, Installation


@pytest.fixture(scope="session")
def release_directory(tmp_path_factory):
    """The extracted stores, backup, input and outputs of the release. Open only copies of its stores with smogcast."""
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(FIXTURE_DIRECTORY / "stores.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def release_outputs(release_directory):
    """What the release gave for each of its stores, by scenario."""
    return {
        scenario: json.loads((release_directory / scenario / "outputs.json").read_text(encoding="utf-8"))
        for scenario in ("production", "exercise")
    }


@pytest.fixture
def installation(release_directory, tmp_path):
    """An installation with a copy of the release's production store."""
    with FakeServer() as server:
        installation = Installation(tmp_path / "installation", server)
        installation.copy_release_file(release_directory / "production" / "smogcast.db", "smogcast.db")
        yield installation
