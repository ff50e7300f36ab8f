"""What the read-only HTTP interface and the public site leave out. The console and the command line show it."""

from collections.abc import Iterable, Mapping
from copy import replace
from typing import Any

from ...state.alerts import AlertRecord
from ..health.checks import HealthCheck

PRIVATE_ALERT_COLUMNS = ("author", "decided_by", "reason")
PUBLIC_CHECK_NAMES = ("forecast", "clock", "readings", "quality", "weather", "skill")
"""Checks whose detail describes only the forecast. Any other may quote a path, an address, a file or an exception."""
REDACTED_DETAIL = "Run `smogcast status` on the server for the details."


def redact_record(record: AlertRecord) -> AlertRecord:
    """Return `record` without names and the private reason, so that no user's template can print them either."""
    return replace(record, message=replace(record.message, author=""), decided_by="", reason="")


def redact_records(records: Iterable[AlertRecord]) -> list[AlertRecord]:
    return [redact_record(record) for record in records if record.approval != "rejected"]


def redact_alert_rows(rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Drop rejected messages. The private columns stay, empty, so that the table keeps its schema."""
    empty_columns = dict.fromkeys(PRIVATE_ALERT_COLUMNS, "")
    return [{**row, **empty_columns} for row in rows if row["approval"] != "rejected"]


def redact_checks(checks: Iterable[HealthCheck]) -> list[HealthCheck]:
    """Keep each check's name and state, and its detail only where that is known to be public."""
    return [check if _is_public(check) else check._replace(detail=REDACTED_DETAIL) for check in checks]


def _is_public(check: HealthCheck) -> bool:
    # A `model` warning may quote the exception of a failed training.
    return check.check in PUBLIC_CHECK_NAMES or (check.check, check.state) == ("model", "ok")
