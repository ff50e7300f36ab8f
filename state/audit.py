"""The audit log: who did what, and when. An entry commits with the change that it describes."""

from datetime import datetime
from typing import TypedDict

from ..models.alerts.records import format_timestamp
from .store import Store


class AuditRow(TypedDict):
    """One entry. `time` is ISO 8601 in UTC."""

    time: str
    user: str
    action: str
    subject: str
    detail: str


def record_action(store: Store, now: datetime, user: str, action: str, subject: str = "", detail: str = "") -> None:
    query = "INSERT INTO audit_log (recorded_at, user, action, subject, detail) VALUES (?, ?, ?, ?, ?)"
    store.db.execute(query, (now.timestamp(), user, action, subject, detail))


def list_actions(store: Store, limit: int = -1, offset: int = 0) -> list[AuditRow]:
    """Return the entries, newest first."""
    query = "SELECT recorded_at, user, action, subject, detail FROM audit_log ORDER BY number DESC LIMIT ? OFFSET ?"
    return [
        AuditRow(time=format_timestamp(recorded_at), user=user, action=action, subject=subject, detail=detail)
        for recorded_at, user, action, subject, detail in store.db.execute(query, (limit, offset))
    ]
