"""Deleting data that is older than the configured retention."""

from .store import Store

ARCHIVE_EXPIRY_STATEMENTS = (
    "DELETE FROM forecasts WHERE bulletin = 1 AND hour < :cutoff",
    "DELETE FROM arrivals WHERE id IN (SELECT id FROM arrivals WHERE last_hour < :cutoff)",
    "UPDATE series SET first_hour = min(:cutoff, last_hour) WHERE first_hour < :cutoff",
    "DELETE FROM samples WHERE week < :cutoff / 168",
    "DELETE FROM scores WHERE issued < :cutoff",
    """DELETE FROM models WHERE version < (SELECT max(version) FROM models AS later
                                           WHERE later.region = models.region AND later.activation < :cutoff)""",
)


def delete_expired_data(store: Store, hourly_cutoff_hour: int, archive_cutoff_hour: int | None) -> None:
    """Delete old rows, whose space SQLite then reuses.

    Args:
        hourly_cutoff_hour: Earlier issues that are not bulletins are deleted, once they have left the outbox.
        archive_cutoff_hour: Earlier bulletins, readings, scores and superseded models are deleted. None keeps them.
    """
    query = "SELECT min(json_extract(reference, '$[1]')) FROM outbox WHERE kind = 'issue' AND due_at NOT NULL"
    with store.transaction():
        (oldest_queued_hour,) = store.db.execute(query).fetchone()
        cutoff_hour = min(hourly_cutoff_hour, oldest_queued_hour or hourly_cutoff_hour)
        store.db.execute("DELETE FROM forecasts WHERE bulletin = 0 AND hour < ?", (cutoff_hour,))
        if archive_cutoff_hour is not None:
            for statement in ARCHIVE_EXPIRY_STATEMENTS:
                store.db.execute(statement, {"cutoff": archive_cutoff_hour})
