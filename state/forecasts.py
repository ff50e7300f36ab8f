"""Issued forecasts. They are never rewritten, and only the newest keeps its trajectories."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..models.core.region import Region
from ..models.summary import ForecastSummary
from . import progress
from .codec import compress, decode_msgpack, decompress, encode_msgpack
from .store import Store


class IssueKey(NamedTuple):
    region_name: str
    issue_hour: int


def save_forecast(store: Store, summary: ForecastSummary, made_at: float) -> None:
    """Store `summary`, computed at the Unix time `made_at`, unless its region and issue hour already have one."""
    is_bulletin = summary.region.is_bulletin_hour(summary.issue_hour)
    blob = compress(encode_msgpack(summary))
    store.db.execute(
        "INSERT OR IGNORE INTO forecasts VALUES (?, ?, ?, ?, ?, ?)",
        (summary.region.name, summary.issue_hour, summary.mode, is_bulletin, made_at, blob),
    )


def load_forecast(store: Store, region_name: str, issue_hour: int) -> ForecastSummary | None:
    query = "SELECT summary FROM forecasts WHERE region = ? AND hour = ?"
    row = store.db.execute(query, (region_name, issue_hour)).fetchone()
    return decode_msgpack(decompress(row[0]), ForecastSummary) if row else None


def load_latest_forecasts(
    store: Store, until_hour: int = 2**31, *, bulletins_only: bool = False
) -> list[ForecastSummary]:
    """Return each region's last issue, or last bulletin, at or before `until_hour`, sorted by region name."""
    keys = list_latest_issue_keys(store, until_hour, bulletins_only=bulletins_only)
    summaries = (load_forecast(store, *key) for key in keys)
    return [summary for summary in summaries if summary is not None]


def list_latest_issue_keys(store: Store, until_hour: int, *, bulletins_only: bool = False) -> list[IssueKey]:
    """Return the keys of what `load_latest_forecasts` would load."""
    query = """SELECT name, (SELECT hour FROM forecasts WHERE region = name AND hour <= ? AND bulletin >= ?
                             ORDER BY hour DESC LIMIT 1) FROM regions ORDER BY name"""
    rows = store.db.execute(query, (until_hour, bulletins_only)).fetchall()
    return [IssueKey(region_name, issue_hour) for region_name, issue_hour in rows if issue_hour is not None]


def list_live_issue_hours(store: Store, region_name: str, first_hour: int, last_hour: int) -> list[int]:
    """Return the region's live issue hours in `[first_hour, last_hour]`, newest first."""
    query = "SELECT hour FROM forecasts WHERE region = ? AND hour BETWEEN ? AND ? AND mode = 'live' ORDER BY hour DESC"
    return [issue_hour for (issue_hour,) in store.db.execute(query, (region_name, first_hour, last_hour))]


def list_live_bulletin_hours(store: Store, region_name: str, since_hour: int) -> list[int]:
    """Return the issue hours of the region's live bulletins from `since_hour` on, in ascending order."""
    query = "SELECT hour FROM forecasts WHERE region = ? AND hour >= ? AND bulletin AND mode = 'live' ORDER BY hour"
    return [issue_hour for (issue_hour,) in store.db.execute(query, (region_name, since_hour))]


def find_regions_without_forecast(store: Store, summaries: Sequence[ForecastSummary]) -> list[Region]:
    """Return the active regions that have no forecast among `summaries`."""
    issued_names = {summary.region.name for summary in summaries}
    names = [name for (name,) in store.db.execute("SELECT name FROM regions ORDER BY name") if name not in issued_names]
    return [entry.region for name in names if (entry := progress.load_progress(store, name))]


def save_trajectories(store: Store, region_name: str, issue_hour: int, ensemble: np.ndarray) -> None:
    store.db.execute("REPLACE INTO trajectories VALUES (?, ?, ?)", (region_name, issue_hour, encode_msgpack(ensemble)))


def trajectories(store: Store, region: str) -> np.ndarray | None:
    """Return the newest ensemble of the region named `region`, `[trajectory, lead, station, pollutant]` in µg/m³."""
    row = store.db.execute("SELECT array FROM trajectories WHERE region = ?", (region,)).fetchone()
    return decode_msgpack(row[0], np.ndarray) if row else None
