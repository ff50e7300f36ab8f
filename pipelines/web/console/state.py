"""What the console keeps between requests: only caches, and the counts of sign-in attempts."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from ....models.bulletins.records import ZoneGuidance
from ....models.hours import to_hour, to_time
from ....state import bulletins, forecasts
from ....state.store import Store
from ...bulletins.guidance import Guidance, GuidanceLoader, load_guidance
from ...health.checks import HealthCheck, run_health_checks
from ...local_time import resolve_timezone
from ...public.bulletin_map import find_bulletin_map
from ...reports.maps.cache import MapSource, create_map_key
from ...settings import Settings
from ...spatial.outlook import SpatialOutlook
from ...spatial.rows import build_place_rows, create_point
from ..public import SiteCache

if TYPE_CHECKING:
    from ...reports.page import ReportPage

ATTEMPT_WINDOW_MINUTES = 5
ATTEMPTS_PER_NAME_AND_ADDRESS = RateLimitItemPerMinute(5, ATTEMPT_WINDOW_MINUTES)
ATTEMPTS_PER_NAME_OR_ADDRESS = RateLimitItemPerMinute(30, ATTEMPT_WINDOW_MINUTES)
"""Higher, so that one client cannot lock a user out."""
HEALTH_CACHE_LIFETIME = timedelta(seconds=30)
MAX_REMEMBERED_ISSUES = 24
SNAPSHOT_LIFETIME_SECONDS = 30
"""The longest time by which a page can lag behind the store."""
MAX_REFRESH_DELAY_SECONDS = 15
"""How long `refresh` keeps a snapshot while a tick is still committing regions."""
IDLE_TIMEOUT_SECONDS = 3600
"""`refresh` draws no map once the console has not been used for this long."""


class _Snapshot(NamedTuple):
    """Guidance with its views computed. `read_at` is the monotonic time at which the store was read."""

    guidance: Guidance
    checks: list[HealthCheck]
    read_at: float


class BuiltReport(NamedTuple):
    """A period report. `selection` is its period and its station id, which is empty for all stations."""

    selection: tuple[str, str]
    page: ReportPage
    expires_at: datetime


def _create_guidance_key(settings: Settings, guidance: Guidance) -> object:
    outlook = guidance.outlook
    issue_keys = [forecasts.IssueKey(summary.region.name, summary.issue_hour) for summary in outlook.summaries]
    return create_map_key(settings, issue_keys, outlook.now)


class ConsoleState:
    """Shared by all requests, on any thread.

    Attributes:
        password_lock: Allows one password hash at a time, since each takes 64 MB.
        report_lock: Guards `last_report`, and Matplotlib, whose settings are global.
    """

    def __init__(self, settings: Settings, get_time: Callable[[], datetime]) -> None:
        self.settings = settings
        self.get_time = get_time
        self.site = SiteCache(settings)
        self.password_lock = Lock()
        self.report_lock = Lock()
        self.last_report: BuiltReport | None = None
        self._loader = GuidanceLoader()
        self._limiter = MovingWindowRateLimiter(MemoryStorage())
        self._lock = Lock()
        self._zones_by_issue_hour: dict[int, list[ZoneGuidance]] = {}
        self._spatial_entries: list[tuple[object, SpatialOutlook]] = []
        self._solved_spatial: SpatialOutlook | None = None
        self._drawn_map_key: object = None
        self._active_until = 0.0
        self._health: tuple[Guidance, datetime, list[HealthCheck]] | None = None
        self._snapshot: _Snapshot | None = None
        self._discard_count = 0
        self._polled_keys: list[forecasts.IssueKey] = []

    def get_guidance(self, store: Store, settings: Settings, now: datetime) -> Guidance:
        """Return the guidance that `refresh` prepared, or without a recent snapshot the newest."""
        self._active_until = time.monotonic() + IDLE_TIMEOUT_SECONDS
        snapshot = self._get_snapshot(SNAPSHOT_LIFETIME_SECONDS)
        return snapshot.guidance if snapshot else self.load_guidance(store, settings, now)

    def _get_snapshot(self, max_age_seconds: float) -> _Snapshot | None:
        snapshot = self._snapshot
        return snapshot if snapshot and time.monotonic() - snapshot.read_at < max_age_seconds else None

    def discard_snapshot(self) -> None:
        """Make the next requests read the store, so that they show the result of a form."""
        with self._lock:
            self._snapshot = None
            self._discard_count += 1

    def load_guidance(self, store: Store, settings: Settings, now: datetime) -> Guidance:
        guidance = self._loader.load(store, settings, now)
        if guidance.issue_hour is not None:
            self._remember_issue(guidance.issue_hour, guidance)
        return guidance

    def load_earlier_guidance(self, store: Store, settings: Settings, issue_hour: int) -> list[ZoneGuidance]:
        """Return the zones' guidance as a page that was rendered from `issue_hour` showed it."""
        if (zones := self._zones_by_issue_hour.get(issue_hour)) is not None:
            return zones
        return self._remember_issue(issue_hour, load_guidance(store, settings, to_time(issue_hour)))

    def _remember_issue(self, issue_hour: int, guidance: Guidance) -> list[ZoneGuidance]:
        with self._lock:
            if issue_hour not in self._zones_by_issue_hour:
                if len(self._zones_by_issue_hour) >= MAX_REMEMBERED_ISSUES:
                    del self._zones_by_issue_hour[min(self._zones_by_issue_hour)]
                self._zones_by_issue_hour[issue_hour] = list(guidance.zones.values())
            return self._zones_by_issue_hour[issue_hour]

    def load_spatial_outlook(self, store: Store, settings: Settings, guidance: Guidance) -> SpatialOutlook:
        """Return the interpolation of `guidance`, which has an issue."""
        key = _create_guidance_key(settings, guidance)
        entries = self._spatial_entries
        for cached_key, spatial in entries:
            if cached_key == key:
                return spatial
        spatial = SpatialOutlook.load(store, settings, guidance.outlook)
        # Requests still use the previous one while `refresh` prepares this one.
        self._spatial_entries = [(key, spatial), *entries[:1]]
        return spatial

    def find_guidance_map(self, store: Store, settings: Settings, guidance: Guidance) -> MapSource | None:
        """Return None if nothing has been issued. The result reads from `store`."""
        if not guidance.outlook.summaries:
            return None
        key = _create_guidance_key(settings, guidance)
        return MapSource(key, lambda: self.load_spatial_outlook(store, settings, guidance))

    def get_health_checks(self, store: Store, guidance: Guidance, now: datetime) -> list[HealthCheck]:
        snapshot = self._get_snapshot(SNAPSHOT_LIFETIME_SECONDS)
        return snapshot.checks if snapshot else self._load_health_checks(store, guidance, now)

    def _load_health_checks(self, store: Store, guidance: Guidance, now: datetime) -> list[HealthCheck]:
        if self._health:
            checked_guidance, checked_at, checks = self._health
            if checked_guidance is guidance and timedelta() <= now - checked_at < HEALTH_CACHE_LIFETIME:
                return checks
        checks = run_health_checks(store, self.settings, now, guidance.outlook.summaries)
        self._health = (guidance, now, checks)
        return checks

    def count_sign_in_attempt(self, name: str, address: str) -> bool:
        """Count an attempt, and return whether it is within the limits."""
        name = name.casefold()
        return (
            self._limiter.hit(ATTEMPTS_PER_NAME_OR_ADDRESS, "address", address)
            and self._limiter.hit(ATTEMPTS_PER_NAME_AND_ADDRESS, name, address)
            and self._limiter.hit(ATTEMPTS_PER_NAME_OR_ADDRESS, "name", name)
        )

    def reset_sign_in_attempts(self, name: str, address: str) -> None:
        self._limiter.clear(ATTEMPTS_PER_NAME_AND_ADDRESS, name.casefold(), address)

    def refresh(self) -> None:
        """Prepare the snapshot from which pages are rendered, and then the maps, so that no request waits for them."""
        now = self.get_time()
        read_at = time.monotonic()
        discard_count = self._discard_count
        with Store.existing(self.settings.store) as store:
            keys = forecasts.list_latest_issue_keys(store, to_hour(now))
            is_tick_running = keys != self._polled_keys
            self._polled_keys = keys
            if is_tick_running and self._get_snapshot(MAX_REFRESH_DELAY_SECONDS):
                return
            settings = resolve_timezone(store, self.settings)
            guidance = self.load_guidance(store, settings, now)
            guidance.prepare_views()
            self._solve_interpolation(store, settings, guidance)
            checks = self._load_health_checks(store, guidance, now)
            with self._lock:
                if discard_count == self._discard_count:
                    self._snapshot = _Snapshot(guidance, checks, read_at)
            if not is_tick_running and time.monotonic() < self._active_until:
                self._draw_maps(store, settings, guidance, now)
                self.site.get_files(store, now)

    def _solve_interpolation(self, store: Store, settings: Settings, guidance: Guidance) -> None:
        """Interpolate one point, which solves the systems that every further point reuses."""
        if not guidance.outlook.summaries:
            return
        spatial = self.load_spatial_outlook(store, settings, guidance)
        if spatial is not self._solved_spatial:
            self._solved_spatial = spatial
            build_place_rows(spatial, [create_point(0, 0)], [])

    def _draw_maps(self, store: Store, settings: Settings, guidance: Guidance, now: datetime) -> None:
        """Draw the maps of `guidance` and the current bulletin, once for each issue, also if that fails."""
        source = self.find_guidance_map(store, settings, guidance)
        issue_hours = {summary.issue_hour for summary in guidance.outlook.summaries}
        is_tick_incomplete = len(issue_hours) > 1 and not guidance.is_stale
        if source is None or source.key == self._drawn_map_key or is_tick_incomplete:
            return
        self._drawn_map_key = source.key
        source.load_map()
        bulletin = bulletins.load_current_bulletin(store, now.timestamp())
        if bulletin and (bulletin_source := find_bulletin_map(store, settings, bulletin)):
            bulletin_source.load_map()
