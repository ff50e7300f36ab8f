"""Model versions, each with a data cutoff and an activation hour, so that a replay can select the same model."""

import json
from pathlib import Path
from typing import NamedTuple

from ..models.core.region import Region
from .files import write_atomically
from .integrity import compute_model_digest, verify_model
from .store import Store


class ModelVersion(NamedTuple):
    """`cutoff` and `activation` are hours. `digest` identifies the model's bytes."""

    version: int
    cutoff: int
    activation: int
    digest: str


def save_model(store: Store, region: Region, cutoff_hour: int, activation_hour: int, model: bytes) -> None:
    store.db.execute(
        "INSERT INTO models VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (region.name, cutoff_hour, activation_hour, json.dumps(region.axes), compute_model_digest(model), model),
    )


def list_compatible_versions(store: Store, region: Region) -> list[ModelVersion]:
    """Return the versions that match the region's current stations and variables, oldest first."""
    query = "SELECT version, cutoff, activation, digest FROM models WHERE region = ? AND axes = ? ORDER BY version"
    return [ModelVersion(*row) for row in store.db.execute(query, (region.name, json.dumps(region.axes)))]


def find_active_version(store: Store, region: Region, issue_hour: int) -> ModelVersion | None:
    """Return the newest compatible version that was activated by `issue_hour`."""
    for version in reversed(list_compatible_versions(store, region)):
        if version.activation <= issue_hour:
            return version
    return None


def export_model(store: Store, version: ModelVersion, directory: Path) -> Path:
    """Return the path of a cached copy of the model in `directory`, for the graph, which cannot access the store."""
    path = directory / version.digest
    is_cached = path.exists() and compute_model_digest(path.read_bytes()) == version.digest
    if not is_cached:
        (model,) = store.db.execute("SELECT model FROM models WHERE version = ?", (version.version,)).fetchone()
        verify_model(model, version.digest)
        write_atomically(path, model)
    return path
