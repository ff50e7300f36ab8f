"""Returning processed files to the inbox, after the store that held their readings was lost."""

import time
from pathlib import Path

from ...models.hours import to_time


def requeue_done_files(inbox: Path, since_hour: int) -> int:
    """Move the files ingested on or after the day of `since_hour` back into `inbox`, and return their count.

    They keep their modification times, so they are read in their original order.
    """
    first_day = f"{to_time(since_hour):%Y-%m-%d}"
    directories = [directory for directory in inbox.glob("done/????-??-??") if directory.name >= first_day]
    paths = sorted(path for directory in directories for path in directory.rglob("*") if path.is_file())
    for path in paths:
        target = inbox / path.name
        while target.exists():
            target = inbox / f"{time.time_ns()}-{path.name}"
        path.rename(target)
    return len(paths)
