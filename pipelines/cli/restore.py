"""`smogcast restore`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..text import sanitise_line
from .common import ConfigOption, resolve_now


def restore(
    file: Annotated[Path, typer.Argument(help="A copy from `smogcast backup`.")], config: ConfigOption = None
) -> None:
    """Put a backup in the store's place. Newer alerts and readings are kept, and so is the replaced store."""
    from ...models.hours import iso
    from ...state.restoration import restore_backup
    from ..service.requeue import requeue_done_files
    from ..settings import load

    settings = load(config)
    result = restore_backup(file, settings.store, resolve_now(None))
    report = result.salvage
    if result.replaced_path:
        print(f"Kept {settings.store.name} as {result.replaced_path.name}.")
    if report.episodes:
        print(sanitise_line(f"Kept the newer alert messages and decisions of: {', '.join(report.episodes)}."))
    if report.value_count:
        print(f"Kept {report.value_count:,} values that the backup lacks.")

    cause = "The replaced store could not be read in full" if result.replaced_path else "There was no store"
    since = iso(result.backup_hour) if result.backup_hour else "the backup"
    if not report.has_all_alerts:
        print(
            f"{cause}, so alerts, approvals and deliveries since {since} may be missing. A missing alert cannot be "
            "cancelled from here. Compare `smogcast alerts --all` with what your channels received.",
            file=sys.stderr,
        )
    if not report.has_all_readings:
        file_count = requeue_done_files(settings.inbox, result.backup_hour)
        print(
            f"{cause}, so readings since {since} may be missing. Feeds download them again, and {file_count} files "
            "were moved back into the inbox. Repeat any `smogcast import` of that time.",
            file=sys.stderr,
        )
    print(f"Restored {settings.store}. The next tick catches up.")
