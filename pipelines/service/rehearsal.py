"""Isolation of rehearsals (commands that write with a simulated clock) from live state."""

from contextlib import suppress
from copy import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from ...models.alerts.detection import DetectorState
from ...models.errors import ConflictError, InputError
from ...models.hours import to_hour
from ...state import alerts, metadata, progress
from ...state.codec import decode_msgpack, encode_msgpack
from ...state.store import Store
from ..options import format_option
from ..settings import Settings

CLOCK_TOLERANCE = timedelta(minutes=5)
"""A simulated time this close to the system clock is the present, as in a script that passes the output of `date`."""
EPISODES_SNAPSHOT = "episodes"

ClockSource = Literal["system", "simulated"]


def get_system_time() -> datetime:
    return datetime.now(UTC)


def resolve_clock(settings: Settings, now: datetime | None) -> tuple[Settings, datetime]:
    """Return the settings and the time for an operation that writes as of `now`; None means the present.

    In a rehearsal, the returned settings have `alerts.exercise` set.

    Raises:
        ConflictError: The rehearsal would change a live store.
        InputError: `now` is in the future, where a write would block ticks on the system clock.
    """
    system_time = get_system_time()
    if now is None:
        return settings, system_time
    if not is_rehearsal(now):
        return settings, min(now, system_time)

    last_issue_hour = 0
    if settings.store.exists():
        with Store(settings.store) as store:
            if is_live(store):
                option = format_option("now")
                raise ConflictError(
                    f"{settings.store} is live, so {option} cannot change it. Omit {option}, or rehearse in another "
                    "directory with its own settings and store, or use `smogcast backtest`."
                )
            last_issue_hour = metadata.WATERMARK.get_or(store, 0)
    # A store that is already ahead of the system clock (a demo at a future time) has no real tick to block.
    is_store_ahead = last_issue_hour > to_hour(system_time)
    if now > system_time and not is_store_ahead:
        option = format_option("now", f"{now:%Y-%m-%dT%H:%MZ}")
        raise InputError(
            f"{option} is in the future, where a write would block the real hours before it. Use a past time."
        )
    exercise_settings = settings.alerts.model_copy(update={"exercise": True})
    return settings.model_copy(update={"alerts": exercise_settings}), now


def is_rehearsal(now: datetime | None) -> bool:
    return now is not None and abs(now - get_system_time()) > CLOCK_TOLERANCE


def is_live(store: Store) -> bool:
    """Return whether `store` has issued a forecast on the system clock, or holds a real alert of the present.

    Stores of 0.1.0 have no `CLOCK_SOURCE_KEY`. Their timestamps identify the clock: the system clock has microseconds,
    and a simulated time has none.
    """
    alert_query = "SELECT 1 FROM alerts WHERE NOT exercise AND (expires_at > ? OR issued_at != round(issued_at))"
    if store.db.execute(alert_query, (get_system_time().timestamp(),)).fetchone():
        return True
    clock_source = metadata.CLOCK_SOURCE.get(store)
    if clock_source is None:
        return store.db.execute("SELECT 1 FROM forecasts WHERE made_at != round(made_at)").fetchone() is not None
    return clock_source == "system" and metadata.WATERMARK.get(store) is not None


def record_clock_source(settings: Settings, clock_source: ClockSource) -> None:
    """Record which clock the next ticks use. The caller must hold the lock of `acquire_writer_lock`."""
    with Store(settings.store) as store:
        if metadata.CLOCK_SOURCE.get(store) != clock_source:
            metadata.CLOCK_SOURCE.set(store, clock_source)


def discard_exercise_episodes(store: Store, region_name: str) -> None:
    """Remove exercises from the region's episode state, so that a real tick cannot continue one.

    That tick opens a real episode if one is due, and its commit withdraws the exercise.
    """
    snapshot = progress.load_snapshot(store, region_name, EPISODES_SNAPSHOT)
    region_progress = progress.load_progress(store, region_name)
    if region_progress is None or snapshot is None:
        return
    with suppress(msgspec.DecodeError):  # The stage reports a snapshot that cannot be decoded.
        state = decode_msgpack(snapshot, DetectorState)
        real_episodes = tuple(
            episode
            for episode in state.episode_states
            if not alerts.is_exercise_episode(store, episode.last_message.episode_id)
        )
        if len(real_episodes) < len(state.episode_states):
            snapshots = progress.load_snapshots(store, region_name)
            snapshots[EPISODES_SNAPSHOT] = encode_msgpack(replace(state, episode_states=real_episodes))
            progress.save_progress(store, region_progress, snapshots)
