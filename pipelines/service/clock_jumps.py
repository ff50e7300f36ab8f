"""Protection against clock jumps. Issues are immutable, so a clock that ran ahead would block the hours in between."""

import logging
import sqlite3

from ...models.errors import ConflictError, SmogcastError
from ...models.hours import iso
from ...state import metadata
from ...state.store import Store
from ..settings import Settings

log = logging.getLogger(__name__)

CLOCK_JUMP_THRESHOLD_HOURS = 3


def check_clock_jump(store: Store, settings: Settings, issue_hour: int, latest_reading_hour: int) -> None:
    """Reject a backward jump, and back up the store before a forward jump that no reading confirms.

    The backup is deleted once `latest_reading_hour` confirms the jump.

    Raises:
        ConflictError: `issue_hour` is before the store's watermark.
    """
    backup_path = settings.store.with_name(f"{settings.store.name}.before-jump")
    watermark_hour = metadata.WATERMARK.get(store)
    if watermark_hour and issue_hour < watermark_hour:
        message = f"It is {iso(issue_hour)}, but the store has reached {iso(watermark_hour)}. Check the clock."
        if backup_path.exists():
            message += f" If it was ahead before, stop the service and run `smogcast restore {backup_path}`."
        raise ConflictError(message)

    if latest_reading_hour >= metadata.CLOCK_JUMP_HOUR.get(store) - CLOCK_JUMP_THRESHOLD_HOURS:
        backup_path.unlink(missing_ok=True)
    jump_hours = issue_hour - max(watermark_hour or 0, latest_reading_hour)
    if jump_hours > CLOCK_JUMP_THRESHOLD_HOURS and not backup_path.exists():
        try:
            store.copy_to(backup_path)
            metadata.CLOCK_JUMP_HOUR.set(store, issue_hour)
        except (SmogcastError, OSError, sqlite3.OperationalError) as error:
            log.warning("Could not write %s: %s", backup_path, error)
