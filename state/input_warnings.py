"""Warnings about delivered input, kept for `smogcast status`."""

from datetime import datetime

from .metadata import INPUT_WARNINGS, InputWarning
from .store import Store

RETENTION_SECONDS = 24 * 3600
MAX_WARNINGS = 10


def add_warning(store: Store, message: str, now: datetime) -> None:
    """Record `message`, or renew it. Call this inside a transaction."""
    others = [entry for entry in INPUT_WARNINGS.get(store) if entry["message"] != message]
    entries = [InputWarning(message=message, at=now.timestamp()), *others]
    INPUT_WARNINGS.set(store, entries[:MAX_WARNINGS])


def list_warnings(store: Store, now: datetime) -> list[str]:
    """Return the messages of the last `RETENTION_SECONDS`, newest first."""
    oldest_at = now.timestamp() - RETENTION_SECONDS
    return [entry["message"] for entry in INPUT_WARNINGS.get(store) if entry["at"] > oldest_at]
