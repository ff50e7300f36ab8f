"""Reading a store as it was at an earlier time.

SQLite resolves an unqualified table name in the connection's temporary schema first. Temporary views therefore hide
later rows from every query on that connection, and leave the file unchanged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from ..models.hours import to_hour
from . import metadata, progress, scores
from .store import Store


@contextmanager
def open_store_at(path: Path, now: datetime | None) -> Iterator[Store]:
    """Open the store for reading, without what it received after `now`. With `now=None`, nothing is hidden.

    The tick of `now`'s own hour counts as known. Alerts are not hidden here: `state.alerts` takes `now` itself.
    """
    with Store.existing(path) as store:
        if now is not None:
            hour = to_hour(now)
            next_hour_timestamp = (hour + 1) * 3600
            query = "SELECT max(made_at) FROM forecasts WHERE hour = ? AND made_at < ?"
            (tick_timestamp,) = store.db.execute(query, (hour, next_hour_timestamp)).fetchone()
            _hide_later_arrivals(store, max(now.timestamp(), tick_timestamp or 0), hour)
            if _has_tick_since(store, next_hour_timestamp):
                _hide_later_ticks(store, next_hour_timestamp)
                _rewind_scores(store, hour)
        yield store


def is_rewound(store: Store) -> bool:
    """Return whether later ticks are hidden. The outbox, the feeds' state and the inbox then describe a later time."""
    return store.db.execute("SELECT 1 FROM sqlite_temp_schema WHERE name = 'forecasts'").fetchone() is not None


def _has_tick_since(store: Store, timestamp: int) -> bool:
    last_tick = metadata.LAST_TICK.get(store)
    if last_tick and last_tick["at"] >= timestamp:
        return True
    query = "SELECT 1 FROM regions JOIN forecasts ON region = name WHERE hour >= ?"
    return store.db.execute(query, (timestamp // 3600,)).fetchone() is not None


def _hide_later_arrivals(store: Store, timestamp: float, hour: int) -> None:
    # By id, because history that was imported before a rehearsal of past hours has a later `arrived_at` than they do.
    (last_id,) = store.db.execute("SELECT max(id) FROM arrivals WHERE arrived_at <= ?", (timestamp,)).fetchone()
    # Before the first arrival, imported history counts as having come on time, as it does in a backtest.
    condition = f"first_seen <= {hour:d}" if last_id is None else f"id <= {last_id:d}"
    _filter_table(store, "arrivals", condition)


def _hide_later_ticks(store: Store, timestamp: int) -> None:
    _filter_table(store, "forecasts", f"made_at < {timestamp:d}")
    first_made_at = "SELECT made_at FROM main.forecasts WHERE region = name ORDER BY hour LIMIT 1"
    _filter_table(store, "regions", f"coalesce(({first_made_at}), 0) < {timestamp:d}")
    # These hold only the outcome of the newest tick and training.
    _filter_table(store, "facts", "key != 'tick' AND key NOT LIKE 'training %'")


def _rewind_scores(store: Store, hour: int) -> None:
    """Shadow the scores with those of `hour`. Later forecasts and arrivals must already be hidden.

    The store keeps only each band's newest score, so later ones are computed again, into a temporary table.
    """
    first_hour = hour - scores.RECENT_WINDOW_DAYS * 24
    copy_statement = "CREATE TEMP TABLE scores AS SELECT * FROM main.scores WHERE issued >= ? AND scored <= ?"
    store.db.execute(copy_statement, (first_hour, hour))
    store.db.execute("CREATE UNIQUE INDEX temp.scores_by_band ON scores (issued, region, band)")
    start_query = "SELECT min(issued) FROM main.scores WHERE region = ? AND issued BETWEEN ? AND ? AND scored > ?"
    stop_query = "SELECT max(hour) FROM forecasts WHERE region = ?"
    for entry in progress.list_region_progress(store):
        region = entry.region
        (start_hour,) = store.db.execute(start_query, (region.name, first_hour, hour, hour)).fetchone()
        (stop_hour,) = store.db.execute(stop_query, (region.name,)).fetchone()
        if start_hour is not None and stop_hour is not None and start_hour < stop_hour:
            scores.update_scores(store, region, start_hour, stop_hour)


def _filter_table(store: Store, table: str, condition: str) -> None:
    store.db.execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM main.{table} WHERE {condition}")
