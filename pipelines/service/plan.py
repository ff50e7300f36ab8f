"""Planning the blocks that advance a region from its last stored issue to the current hour."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from importlib.metadata import version

import msgspec

from ...models.alerts.detection import AlertPolicy
from ...models.core.issue import IssueMode
from ...models.core.region import Region
from ...models.forecast.blend import BlendState, reset_station_state
from ...models.hours import to_hour
from ...models.stages import BLEND, CLEAN, DETECT_EPISODES, FORECAST, LEARNING_STAGES
from ...state import archive, episode_state, progress, versions
from ...state.codec import decode_msgpack, encode_msgpack
from ...state.store import Store
from ..beam.block import Block, Snapshots, rebuild_snapshots, split_into_blocks
from ..settings import Settings
from ..user_members import create_member_references
from .commit import propagate_reading_changes

MAX_CATCH_UP_HOURS = 60 * 24
"""Hours of downtime that are filled with hindcasts. Before those, only the running sums catch up."""
HOURLY_CATCH_UP_HOURS = 72
"""Hours of downtime that each get a hindcast. Before those, only the learning issues are made."""
PACKAGE_VERSION = version("smogcast")


def ensure_snapshots(store: Store, region: Region, now: datetime) -> None:
    """Rebuild the region's snapshots from the archive if they are missing, too old, or based on other inputs."""
    stored_progress = progress.load_progress(store, region.name)
    assert stored_progress
    backdated_import_count = archive.count_backdated_imports(store, region)
    input_digest = sha256(encode_msgpack((PACKAGE_VERSION, region, backdated_import_count))).hexdigest()
    start_hour = max(stored_progress.last_issue_hour, to_hour(now) - MAX_CATCH_UP_HOURS)
    is_outdated = stored_progress.input_digest != input_digest or stored_progress.last_issue_hour != start_hour
    if not is_outdated and progress.load_snapshot(store, region.name, CLEAN.snapshot_key) is not None:
        return
    stored_snapshots = progress.load_snapshots(store, region.name)
    arrivals = archive.load_arrivals(store, region, until_hour=start_hour)
    snapshots = rebuild_snapshots(region, arrivals, start_hour)
    snapshots |= _select_learned_snapshots(stored_snapshots, stored_progress.region, region)
    reading_hours = arrivals.readings["hour"]
    with store.transaction():
        progress.save_progress(store, progress.RegionProgress(start_hour, region, input_digest), snapshots)
        if is_outdated and len(reading_hours):
            first_hour = int(reading_hours.min())
            last_hour = int(reading_hours.max())
            propagate_reading_changes(store, region, first_hour, last_hour, start_hour, now.timestamp())


def _select_learned_snapshots(stored_snapshots: Snapshots, old_region: Region, new_region: Region) -> Snapshots:
    """Return the snapshots of the `LEARNING_STAGES` that are valid for `new_region`. Only the blend's has axes."""
    # The bytes are carried over undecoded: a snapshot that cannot be decoded then fails its stage, and is reported.
    snapshots = {
        stage.snapshot_key: stored_snapshots[stage.snapshot_key]
        for stage in LEARNING_STAGES
        if stage.snapshot_key in stored_snapshots
    }
    if old_region.pollutants != new_region.pollutants:
        snapshots.pop(BLEND.snapshot_key, None)
    elif old_region.station_ids != new_region.station_ids and BLEND.snapshot_key in snapshots:
        with suppress(msgspec.DecodeError):
            blend_state = decode_msgpack(snapshots[BLEND.snapshot_key], BlendState)
            snapshots[BLEND.snapshot_key] = encode_msgpack(reset_station_state(blend_state, new_region))
    return snapshots


def list_recovery_candidates(failed_stage: str | None) -> list[str]:
    """Return the snapshot keys of what may have caused a region's failure, the cheapest to discard first.

    `CLEAN` stands for all the running sums, and `FORECAST` for the model. A learning stage's state is a candidate only
    if that stage is `failed_stage`.
    """
    failed_learning_keys = [stage.snapshot_key for stage in LEARNING_STAGES if stage.name == failed_stage]
    return [CLEAN.snapshot_key, *failed_learning_keys, FORECAST.snapshot_key]


def plan_blocks(
    store: Store,
    settings: Settings,
    policy: AlertPolicy,
    region_name: str,
    issue_hour: int,
    excluded_stages: Collection[str] = (),
) -> Iterator[Block]:
    """Yield the blocks for the live issue at `issue_hour` and for the hindcasts since the region's last issue.

    Args:
        excluded_stages: The keys from `list_recovery_candidates` whose state or model must not be used.
    """
    region_progress = progress.load_progress(store, region_name)
    if not region_progress or region_progress.last_issue_hour >= issue_hour:
        return
    start_hour = region_progress.last_issue_hour
    region = region_progress.region

    def get_mode_and_model(hour: int) -> tuple[IssueMode, str]:
        mode = "live" if hour == issue_hour else "hindcast"
        if FORECAST.snapshot_key in excluded_stages:
            return mode, ""
        model_version = versions.find_active_version(store, region, hour)
        if model_version is None:
            return mode, ""
        return mode, str(versions.export_model(store, model_version, settings.cache_directory))

    issue_hours = [
        hour
        for hour in range(start_hour + 1, issue_hour + 1)
        if hour >= issue_hour - HOURLY_CATCH_UP_HOURS or region.is_learning_hour(hour)
    ]
    excluded_keys = {stage.snapshot_key for stage in LEARNING_STAGES} & set(excluded_stages)
    stored_snapshots = progress.load_snapshots(store, region_name)
    snapshots = {key: snapshot for key, snapshot in stored_snapshots.items() if key not in excluded_keys}
    snapshots[DETECT_EPISODES.snapshot_key] = episode_state.reconcile_snapshot(
        store, region_name, snapshots.get(DETECT_EPISODES.snapshot_key), issue_hour
    )
    yield from split_into_blocks(
        region,
        start_hour,
        issue_hours,
        archive.load_arrivals(store, region, start_hour, issue_hour),
        policy,
        snapshots,
        get_mode_and_model,
        user_members=create_member_references(settings),
    )
