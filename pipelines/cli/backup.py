"""`smogcast backup`."""

from pathlib import Path
from typing import Annotated

import typer

from ...models.errors import ConflictError, NotFoundError
from .common import ConfigOption


def backup(file: Annotated[Path, typer.Argument(help="The copy to write.")], config: ConfigOption = None) -> None:
    """Copy the store and verify the copy, even while the service is running."""
    from ...state.store import Store
    from ..settings import load

    if file.exists():
        raise ConflictError(f"{file} already exists. Choose a new name.")
    if not file.parent.is_dir():
        raise NotFoundError(f"There is no directory {file.parent}. Create it first.")
    with Store.existing(load(config).store) as store:
        store.copy_to(file)
    print(f"Wrote {file}.")
