"""The stored state of feeds: health, attribution, and the checkpoints that persist between polls."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from .store import Store

PollOutcome = Literal["data", "empty", "error"]
MAX_POLL_AGE_HOURS = 3
"""The service polls hourly, so a feed whose last poll is older than this is stale."""


@dataclass(frozen=True)
class FeedHealth:
    """One feed, as of its last poll.

    Attributes:
        status: `failing` when no request succeeded; `stale` when the responses held no data, or only old data.
        last_success: When a poll last returned data.
        latest_data_hour: The hour of the newest measurement, or of the newest run.
        error: The first error of the last poll; a feed can be `ok` although one of its sensors failed.
    """

    feed: str
    status: Literal["ok", "stale", "failing"]
    last_success: datetime | None
    latest_data_hour: int | None
    error: str
    warnings: tuple[str, ...]


def list_feed_health(store: Store, hour: int) -> list[FeedHealth]:
    """Return the health of each configured feed at `hour`, sorted by name."""
    feeds = []
    query = "SELECT name, polled, outcome, last_success, newest, due, error, history, warnings FROM feeds ORDER BY name"
    for row in store.db.execute(query):
        name, polled_at, outcome, succeeded_at, latest_data_hour, fresh_until_hour = row[:6]
        error, backfill_error, warnings_json = row[6:]
        is_fresh = fresh_until_hour is not None and hour <= min(
            fresh_until_hour, polled_at // 3600 + MAX_POLL_AGE_HOURS
        )
        if outcome == "error":
            status = "failing"
        elif outcome == "data" and is_fresh:
            status = "ok"
        else:
            status = "stale"
        last_success = None if succeeded_at is None else datetime.fromtimestamp(succeeded_at, UTC)
        warnings = tuple(_add_full_stop(text) for text in (backfill_error, *json.loads(warnings_json)) if text)
        feeds.append(FeedHealth(name, status, last_success, latest_data_hour, _add_full_stop(error), warnings))
    return feeds


def _add_full_stop(text: str) -> str:
    return f"{text.removesuffix('.')}." if text else text


def list_credits(store: Store) -> list[str]:
    """Return the source and licence lines of the feeds that have delivered data."""
    query = """SELECT DISTINCT credit FROM feeds JOIN feed_marks ON feed = name AND key = 'newest'
               WHERE credit != '' ORDER BY credit"""
    return [credit for (credit,) in store.db.execute(query)]


def record_poll(
    store: Store,
    feed: str,
    now: datetime,
    outcome: PollOutcome,
    *,
    credit: str = "",
    latest_data_hour: int | None = None,
    fresh_until_hour: int | None = None,
    error: str = "",
    warnings: tuple[str, ...] = (),
) -> None:
    """Record a poll's outcome. `fresh_until_hour` is the last hour at which the feed's stored data counts as fresh."""
    polled_at = int(now.timestamp())
    succeeded_at = polled_at if outcome == "data" else None
    store.db.execute(
        """INSERT INTO feeds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '') ON CONFLICT DO UPDATE SET
           credit = excluded.credit, polled = excluded.polled, outcome = excluded.outcome,
           last_success = coalesce(excluded.last_success, last_success), newest = excluded.newest, due = excluded.due,
           error = excluded.error, warnings = excluded.warnings""",
        (
            feed,
            credit,
            polled_at,
            outcome,
            succeeded_at,
            latest_data_hour,
            fresh_until_hour,
            error,
            json.dumps(warnings),
        ),
    )


def record_backfill_error(store: Store, feed: str, error: str) -> None:
    store.db.execute("UPDATE feeds SET history = ? WHERE name = ?", (error, feed))


def delete_unconfigured_feeds(store: Store, configured_names: list[str]) -> None:
    """Delete the health of the feeds that are not in `configured_names`. Their readings are kept."""
    store.db.execute(
        "DELETE FROM feeds WHERE name NOT IN (SELECT value FROM json_each(?))", (json.dumps(configured_names),)
    )


class FeedCheckpoints:
    """One feed's checkpoints, as JSON values by key.

    A new value is buffered in `pending` until `save`, which is called in the transaction that stores the related data.
    A download is therefore never marked as done or unchanged unless its rows are in the archive. None deletes a key.
    """

    def __init__(self, store: Store, feed: str) -> None:
        self.store = store
        self.feed = feed
        self.pending: dict[str, Any] = {}

    def get(self, key: str, default: Any = None) -> Any:
        if key in self.pending:
            return default if self.pending[key] is None else self.pending[key]
        query = "SELECT value FROM feed_marks WHERE feed = ? AND key = ?"
        row = self.store.db.execute(query, (self.feed, key)).fetchone()
        return json.loads(row[0]) if row else default

    def __setitem__(self, key: str, value: Any) -> None:
        self.pending[key] = value

    def save(self) -> None:
        for key, value in self.pending.items():
            if value is None:
                self.store.db.execute("DELETE FROM feed_marks WHERE feed = ? AND key = ?", (self.feed, key))
            else:
                self.store.db.execute("REPLACE INTO feed_marks VALUES (?, ?, ?)", (self.feed, key, json.dumps(value)))
        self.pending.clear()
