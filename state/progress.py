"""Each region's last committed issue hour, and the stage snapshots from which processing resumes."""

from collections.abc import Sequence
from typing import NamedTuple

from ..models.core.region import Region
from .codec import decode_msgpack, encode_msgpack
from .store import Store


class RegionProgress(NamedTuple):
    """The last committed issue hour, the region at that hour, and a digest of the input of its snapshots."""

    last_issue_hour: int
    region: Region
    input_digest: str


def load_progress(store: Store, region_name: str) -> RegionProgress | None:
    row = store.db.execute("SELECT cursor, definition, basis FROM regions WHERE name = ?", (region_name,)).fetchone()
    return _decode_progress(*row) if row else None


def list_region_progress(store: Store) -> list[RegionProgress]:
    rows = store.db.execute("SELECT cursor, definition, basis FROM regions ORDER BY name")
    return [_decode_progress(*row) for row in rows]


def _decode_progress(last_issue_hour: int, region_blob: bytes, input_digest: str) -> RegionProgress:
    return RegionProgress(last_issue_hour, decode_msgpack(region_blob, Region), input_digest)


def load_snapshots(store: Store, region_name: str) -> dict[str, bytes]:
    """Return the region's encoded stage states, by snapshot key."""
    return dict(store.db.execute("SELECT stage, state FROM snapshots WHERE region = ?", (region_name,)))


def load_snapshot(store: Store, region_name: str, snapshot_key: str) -> bytes | None:
    query = "SELECT state FROM snapshots WHERE region = ? AND stage = ?"
    row = store.db.execute(query, (region_name, snapshot_key)).fetchone()
    return row[0] if row else None


def save_progress(store: Store, progress: RegionProgress, snapshots: dict[str, bytes]) -> None:
    """Replace the region's progress and all of its snapshots, in one transaction."""
    region_name = progress.region.name
    with store.transaction():
        store.db.execute(
            "REPLACE INTO regions VALUES (?, ?, ?, ?)",
            (region_name, progress.last_issue_hour, encode_msgpack(progress.region), progress.input_digest),
        )
        store.db.execute("DELETE FROM snapshots WHERE region = ?", (region_name,))
        rows = [(region_name, stage, state) for stage, state in snapshots.items()]
        store.db.executemany("INSERT INTO snapshots VALUES (?, ?, ?)", rows)


def set_active_regions(store: Store, regions: Sequence[Region], first_issue_hour: int) -> None:
    """Make `regions` the only active ones. A new one starts at `first_issue_hour`; a removed one keeps its issues."""
    with store.transaction():
        stored_names = {name for (name,) in store.db.execute("SELECT name FROM regions")}
        for name in stored_names - {region.name for region in regions}:
            store.db.execute("DELETE FROM regions WHERE name = ?", (name,))
            store.db.execute("DELETE FROM snapshots WHERE region = ?", (name,))
        for region in regions:
            if region.name not in stored_names:
                save_progress(store, RegionProgress(first_issue_hour - 1, region, ""), {})


def invalidate_snapshots(store: Store, region_name: str) -> None:
    """Force a rebuild of the region's snapshots, by deleting that of the first stage, whose key is `known`."""
    store.db.execute("DELETE FROM snapshots WHERE region = ? AND stage = 'known'", (region_name,))
