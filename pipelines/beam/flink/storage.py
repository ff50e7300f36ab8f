"""Files that the coordinator and the workers share, on any of Beam's file systems."""

from pathlib import Path
from uuid import uuid4

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from ....models.errors import ConfigurationError
from ...settings.cluster import ClusterSettings

join = FileSystems.join
exists = FileSystems.exists


def resolve_storage_root(settings: ClusterSettings, settings_directory: Path, options: PipelineOptions) -> str:
    """Return this store's directory in the shared storage, as an absolute path or URL."""
    FileSystems.set_options(options)
    if not FileSystems.get_scheme(settings.storage):
        return str((settings_directory / settings.storage / settings.name).resolve())
    try:
        path = join(settings.storage, settings.name)
        exists(path)  # checks access
    except Exception as error:  # each file system has its own exception types
        raise ConfigurationError(
            f"Beam cannot open `storage` under [cluster] ({error}). A bucket needs its credentials in the environment, "
            "and Beam's extra, such as apache-beam[aws]."
        ) from error
    return path


def read_shared_file(path: str) -> bytes:
    with FileSystems.open(path) as file:
        return file.read()


def write_shared_file(path: str, data: bytes) -> None:
    """Write `data` atomically."""
    temporary_path = f"{path}.{uuid4().hex}"
    with FileSystems.create(temporary_path) as file:
        file.write(data)
    FileSystems.rename([temporary_path], [path])


def upload_model(model_path: Path, directory: str) -> str:
    """Copy an exported model into `directory`. Its file name is its digest, so a cached copy is never stale."""
    path = join(directory, model_path.name)
    if not exists(path):
        write_shared_file(path, model_path.read_bytes())
    return path


def clear_directory(directory: str) -> None:
    """Delete the files that are direct children of `directory`."""
    files = FileSystems.match([join(directory, "*")])[0].metadata_list
    if files:
        FileSystems.delete([file.path for file in files])
