"""Running each feed in its own thread, so that it blocks neither another feed nor the tick."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from threading import Event, Thread
from typing import NamedTuple

from ...models.core.region import Station
from ...models.errors import SmogcastError
from ...state import feeds, metadata
from ...state.store import Store
from ..settings import Settings
from ..settings.feeds import FeedSettings
from ..text import sanitise_line
from .poll_state import PollState
from .registry import check_feed_providers, load_provider_class
from .sites import assign_site_suffixes, find_stations_with_readings, update_weather_sites

POLL_TIMEOUT_SECONDS = 4 * 60
"""The limit for fetching recent data, which ends before the tick."""
SESSION_TIMEOUT_SECONDS = 45 * 60
"""The limit for a poll and its backfill, which ends before the next hour's session."""
IDLE_TIMEOUT_SECONDS = 10
"""How long a tick waits for a provider that does not respond."""
MAX_TICK_DELAY_SECONDS = 60
"""How long a tick waits for a provider that keeps responding."""
SHUTDOWN_TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)


class _FeedThread(NamedTuple):
    thread: Thread
    poll_state: PollState


@dataclass
class Poller:
    """Runs a poll session for each feed in `settings`.

    Attributes:
        report_progress: Called from a feed's thread with its label, and the completed and total backfill downloads.
        stop_event: Once set, each session ends at its next request.

    Raises:
        ConfigurationError: A feed names an unknown provider.
    """

    settings: Settings
    report_progress: Callable[[str, int, int], None] = lambda *_: None
    stop_event: Event = field(default_factory=Event)
    _threads_by_label: dict[str, _FeedThread] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_feed_providers(self.settings)

    def start_sessions(self, now: datetime) -> None:
        """Start a poll, followed by a backfill of missing history, for each feed that has none running."""
        with Store(self.settings.store) as store:
            feeds.delete_unconfigured_feeds(store, [feed.label for feed in self.settings.feeds])
            assign_site_suffixes(store, [feed.label for feed in self.settings.feeds if _is_weather_model(feed)])

        station_polls: list[Event] = []
        # Station feeds start first, so that `station_polls` is complete when the weather feeds start.
        for feed in sorted(self.settings.feeds, key=_is_weather_feed):
            previous = self._threads_by_label.get(feed.label)
            if previous and previous.thread.is_alive():
                continue
            poll_state = PollState(self.stop_event)
            if _is_weather_feed(feed):
                awaited_polls = station_polls
            else:
                awaited_polls = []
                station_polls.append(poll_state.poll_finished_event)
            # A daemon thread, so that a blocked request cannot keep the process alive. Each download commits itself.
            thread = Thread(target=self._run_feed, args=(feed, now, poll_state, awaited_polls), daemon=True)
            self._threads_by_label[feed.label] = _FeedThread(thread, poll_state)
            thread.start()

    def wait_for_polls(self) -> None:
        """Delay the tick for the running polls. The first tick of a store also waits for their backfills."""
        with Store(self.settings.store) as store:
            is_first_tick = metadata.WATERMARK.get(store) is None
            while any(
                thread.is_alive() and _should_delay_tick(store, poll_state, is_first_tick)
                for thread, poll_state in self._threads_by_label.values()
            ):
                if self.stop_event.wait(0.05):
                    return

    def join_sessions(self) -> None:
        """Wait for the sessions to end. Once `stop_event` is set, abandon them after `SHUTDOWN_TIMEOUT_SECONDS`."""
        threads = [thread for thread, _ in self._threads_by_label.values()]
        for thread in threads:
            while thread.is_alive() and not self.stop_event.is_set():
                thread.join(0.1)
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())

    def _run_feed(
        self, feed: FeedSettings, now: datetime, poll_state: PollState, station_polls: Sequence[Event]
    ) -> None:
        """Run a session for `feed`, and another if `station_polls` find stations that need new weather sites."""
        try:
            with Store(self.settings.store) as store:
                sites = update_weather_sites(store, self.settings, feed.label)
                if sites or not station_polls:
                    self._run_session(store, feed, now, poll_state, sites)

                poll_state.awaited_events = station_polls
                for poll_finished_event in station_polls:
                    poll_finished_event.wait(POLL_TIMEOUT_SECONDS)
                poll_state.last_response_at = time.monotonic()
                poll_state.awaited_events = ()
                if station_polls:
                    updated_sites = update_weather_sites(store, self.settings, feed.label)
                    if updated_sites != sites or not sites:
                        self._run_session(store, feed, now, poll_state, updated_sites)
        except (SmogcastError, OSError, sqlite3.Error) as error:
            log.error("Feed %s: %s", feed.label, error)
        finally:
            poll_state.poll_finished_event.set()

    def _run_session(
        self, store: Store, feed: FeedSettings, now: datetime, poll_state: PollState, sites: list[Station]
    ) -> None:
        from .poll_session import PollSession  # imports httpx, which a service without feeds does not need

        settings = self.settings
        higher_priority_feeds = settings.feeds[: settings.feeds.index(feed)]
        feed = feed.model_copy(update={"folder": settings.folder / feed.folder if feed.folder else None})
        checkpoints = feeds.FeedCheckpoints(store, feed.label)
        provider_class = load_provider_class(feed.provider)
        with provider_class(feed, settings.pollutants, now, checkpoints, sites, poll_state) as provider:
            sharing_feed_count = sum(other.provider == feed.provider for other in settings.feeds)
            session = PollSession(store, provider, higher_priority_feeds, settings.day_offset, sharing_feed_count)
            poll_state.deadline = time.monotonic() + POLL_TIMEOUT_SECONDS
            message = session.poll_recent_data()
            poll_state.poll_finished_event.set()
            poll_state.deadline = poll_state.started_at + SESSION_TIMEOUT_SECONDS
            if session.is_resumable:
                message = session.resume_poll()
            self._log_warning(feed, message)
            self._log_warning(feed, session.backfill_history(self.report_progress))

    def _log_warning(self, feed: FeedSettings, message: str) -> None:
        if message and not self.stop_event.is_set():
            log.warning("Feed %s: %s", feed.label, sanitise_line(message))


def _is_weather_feed(feed: FeedSettings) -> bool:
    return load_provider_class(feed.provider).uses_weather_sites


def _is_weather_model(feed: FeedSettings) -> bool:
    return _is_weather_feed(feed) and not load_provider_class(feed.provider).is_chemistry_model


def _should_delay_tick(store: Store, poll_state: PollState, is_first_tick: bool) -> bool:
    """Return whether the tick should keep waiting for the running session that `poll_state` describes."""
    idle_seconds = time.monotonic() - poll_state.last_response_at
    elapsed_seconds = time.monotonic() - poll_state.started_at
    if station_polls := poll_state.awaited_events:
        return is_first_tick and all(event.is_set() for event in station_polls)
    if poll_state.poll_finished_event.is_set():
        return is_first_tick and idle_seconds < MAX_TICK_DELAY_SECONDS
    if idle_seconds < IDLE_TIMEOUT_SECONDS and (is_first_tick or elapsed_seconds < MAX_TICK_DELAY_SECONDS):
        return True
    return not find_stations_with_readings(store)  # without readings, the tick has nothing to forecast
