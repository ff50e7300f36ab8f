"""Health warnings about input that is not in use: future values, pending series and unfinished files."""

from datetime import datetime

from ...models.hours import to_hour
from ...state import input_warnings, metadata
from ...state.store import Store
from .. import pending_series
from ..settings import Settings

MAX_MESSAGES = 10


def list_input_warnings(store: Store, settings: Settings, now: datetime) -> list[tuple[str, str]]:
    """Return the check name and the message of each warning."""
    unfinished_files = metadata.UNFINISHED_INBOX_FILES.get(store).values()
    messages_by_check = {
        "input": input_warnings.list_warnings(store, now),
        "series": pending_series.describe_pending_series(store, settings, to_hour(now)),
        "inbox": [file["warning"] for file in unfinished_files if file["warning"]],
    }
    warnings = []
    for check, messages in messages_by_check.items():
        detail = " ".join(messages[:MAX_MESSAGES])
        if len(messages) > MAX_MESSAGES:
            detail += f" There are {len(messages) - MAX_MESSAGES} more."
        if detail:
            warnings.append((check, detail))
    return warnings
