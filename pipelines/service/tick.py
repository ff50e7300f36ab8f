"""The service for one store: the hourly tick and its related jobs. Each is idempotent and crash-safe."""

import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from ...models.core.region import Region
from ...models.errors import NotFoundError, SmogcastError, UnavailableError
from ...models.hours import to_hour
from ...models.stages import CLEAN, FORECAST
from ...state import archive, integrity, metadata, progress, retention, versions
from ...state.influx import references
from ...state.store import Store
from ...state.timezones import get_hour_shift
from ..alerts import delivery
from ..beam.block import Block
from ..beam.engine import Engine
from ..bulletins.results import update_results
from ..bulletins.schedule import run_bulletin_schedule
from ..feeds.poller import Poller
from ..geography.loading import add_zone_cells
from ..health import checks
from ..local_time import resolve_timezone
from ..public.site import export_site
from ..regions import build_regions
from ..settings import Settings
from ..spatial.metrics import collect_place_metrics
from ..user_members import create_member_references
from . import clock_jumps, inbox, plan, rehearsal, training
from .commit import commit_result

log = logging.getLogger(__name__)

HOURS_PER_LEAP_YEAR = 366 * 24


class RegionFailure(NamedTuple):
    """Why an attempt made no forecast for a region. `stage_name` is None if the failure was outside the stages."""

    message: str
    stage_name: str | None = None


@dataclass
class Service:
    settings: Settings
    engine: Engine
    report_progress: Callable[[str, int, int], None] = lambda *_: None
    stop_event: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def poller(self) -> Poller:
        return Poller(self.settings, self.report_progress, self.stop_event)

    def run_once(self, now: datetime) -> None:
        """Run every job that is due at `now`. The forecast is published before any retraining starts."""
        self.poller.start_sessions(now)
        self.poller.wait_for_polls()
        tick_error = None
        try:
            self.run_tick(now)
        except Exception as error:  # One region's failure must not block the others' alerts and training.
            tick_error = error
        try:
            self.update_bulletins(now)
        except Exception as error:  # Nor must a failure here.
            tick_error = tick_error or error
        self.deliver_alerts(now)
        self.export_to_influx(now)
        self.poller.join_sessions()
        self.run_training()
        self.verify_store(now)
        if tick_error:
            raise tick_error

    def run_tick(self, now: datetime) -> None:
        """Issue every region's forecasts up to the hour of `now`, and record the tick's duration and error.

        Raises:
            NotFoundError: The store has no readings.
            UnavailableError: The inbox or a region failed. The other regions' forecasts are committed.
        """
        start_time = time.monotonic()
        error_message = ""
        with Store(self.settings.store) as store:
            try:
                self._ingest_and_forecast(store, now)
            except Exception as error:
                error_message = _describe_error(store.record_if_damage(error) or error)
                raise
            finally:
                elapsed_seconds = time.monotonic() - start_time
                metadata.LAST_TICK.set(
                    store, {"at": now.timestamp(), "seconds": elapsed_seconds, "error": error_message}
                )

    def run_training(self, *, only_without_model: bool = False) -> None:
        """Train the regions that are due, as the next tick will define them.

        Args:
            only_without_model: Whether to skip the regions that have a compatible model.
        """
        with Store(self.settings.store) as store:
            if not progress.list_region_progress(store):  # The first tick trains.
                return
            regions = build_regions(store, self.settings, save_assignments=False)
            if only_without_model:
                regions = [region for region in regions if not versions.list_compatible_versions(store, region)]
            self._train_regions(store, regions, metadata.WATERMARK.get_or(store, 0))

    def verify_store(self, now: datetime) -> None:
        """Check the whole store, if that was not done on this UTC day or there is a sign of damage.

        Raises:
            StoreDamagedError: The store is damaged.
        """
        day = to_hour(now) // 24
        with Store(self.settings.store) as store:
            # Damage can surface as any error, so a failed tick is a sign of it.
            last_tick = metadata.LAST_TICK.get(store)
            is_suspect = integrity.get_recorded_damage(store.path) or (last_tick and last_tick["error"])
            if is_suspect or metadata.LAST_VERIFICATION_DAY.get(store) != day:
                store.verify()
                metadata.LAST_VERIFICATION_DAY.set(store, day)

    def update_bulletins(self, now: datetime) -> None:
        """Publish and remind as the schedule requires, keep the static site current, and score the past days."""
        with Store(self.settings.store) as store:
            settings = resolve_timezone(store, self.settings)
            try:
                run_bulletin_schedule(store, settings, now)
            finally:  # An expired bulletin must leave the site in any case.
                export_site(store, settings, now)
            update_results(store, settings, now)

    def deliver_alerts(self, now: datetime) -> None:
        with Store(self.settings.store) as store:
            delivery.deliver_alerts(store, self.settings, now)

    def export_to_influx(self, now: datetime, timeout_seconds: float = float("inf")) -> None:
        """Send the outbox to InfluxDB for about `timeout_seconds` at most. An outage is logged, and loses no points."""
        if not self.settings.influx:
            return
        from ...state.influx import history, writer

        deadline = time.monotonic() + timeout_seconds
        with Store(self.settings.store) as store:
            try:
                with writer.InfluxConnection(self.settings.influx) as influx:
                    history.requeue_lost_history(store, influx, now.timestamp())
                    for _ in writer.drain_outbox(store, influx, now.timestamp()):
                        if self.stop_event.is_set() or time.monotonic() > deadline:
                            break
                    influx.write_tables(checks.collect_service_metrics(store, self.settings, now))
                    influx.write_tables(collect_place_metrics(store, self.settings, now))
            except SmogcastError as error:
                log.warning("%s The points are kept, and will be sent again.", error)

    def _train_regions(
        self, store: Store, regions: list[Region], cutoff_hour: int, activation_hour: int | None = None
    ) -> None:
        user_members = create_member_references(self.settings)
        training.train_due_regions(
            store, self.engine, regions, cutoff_hour, self.report_progress, activation_hour, user_members
        )

    def _ingest_and_forecast(self, store: Store, now: datetime) -> None:
        settings = self.settings
        hour = to_hour(now)
        references.set_export_target(store, settings.influx, now.timestamp())
        errors = inbox.ingest_files(store, resolve_timezone(store, settings), now)
        metadata.HOUR_SHIFT_SECONDS.set(store, get_hour_shift(resolve_timezone(store, settings).timezone))
        regions = build_regions(store, settings)
        if not regions:
            pollutants = " or ".join(settings.pollutants)
            advice = "see `smogcast status` about the feeds" if settings.feeds else "add a feed"
            errors.append(f"There are no readings of {pollutants} yet. Load some with `smogcast import`, or {advice}.")
            raise NotFoundError(" ".join(errors))
        latest_reading_hour = archive.get_latest_reading_hour(store, hour)
        clock_jumps.check_clock_jump(store, settings, hour, latest_reading_hour)
        archive.advance_watermark(store, hour)
        is_first_tick = not any(progress.load_progress(store, region.name) for region in regions)
        if is_first_tick:  # No forecast is in service yet, so training first delays none.
            self._train_regions(store, regions, hour, activation_hour=hour)
        regions = [training.resolve_serving_region(store, region, hour) for region in regions]
        progress.set_active_regions(store, regions, hour)
        region_errors = self._forecast_with_recovery(store, regions, now)
        errors += [f"No forecast for {name}: {message}." for name, message in region_errors.items()]
        # Age is measured from the latest reading, so that a system clock that is ahead cannot expire data.
        self._delete_expired_data(store, latest_reading_hour)
        if errors:
            raise UnavailableError(" ".join(errors))

    def _forecast_with_recovery(self, store: Store, regions: list[Region], now: datetime) -> dict[str, str]:
        """Forecast the `regions`, and return the error message of each that has no forecast, by name.

        A region that fails is retried, each time with one more of `plan.list_recovery_candidates` excluded. Only a
        success commits, so a failure with another cause loses no learned state.
        """
        excluded_stages: dict[str, list[str]] = {region.name: [] for region in regions}
        errors: dict[str, str] = {}
        while regions:
            failures = self._attempt_forecasts(store, regions, excluded_stages, now)
            retry_regions = []
            for region in regions:
                name = region.name
                excluded = excluded_stages[name]
                if name not in failures:
                    if message := errors.pop(name, ""):
                        log.warning("%s: %s. Its forecast was made without the state or model at fault.", name, message)
                    if FORECAST.snapshot_key in excluded:
                        training.schedule_retraining(store, name)
                    continue
                errors[name] = failures[name].message
                candidates = plan.list_recovery_candidates(failures[name].stage_name)
                candidate = next((key for key in candidates if key not in excluded), None)
                if candidate is None:
                    continue
                excluded.append(candidate)
                retry_regions.append(region)
                if candidate == CLEAN.snapshot_key:
                    progress.invalidate_snapshots(store, name)
            regions = retry_regions
        return errors

    def _attempt_forecasts(
        self, store: Store, regions: list[Region], excluded_stages: Mapping[str, Sequence[str]], now: datetime
    ) -> dict[str, RegionFailure]:
        """Plan, run and commit the blocks of the `regions` once, and return the failures by region name."""
        network_policy = self.settings.alerts.build_policy()
        batch: list[Block] = []
        failures: dict[str, RegionFailure] = {}
        for index, region in enumerate(regions):
            self.report_progress("Forecasting", index, len(regions))
            try:
                plan.ensure_snapshots(store, region, now)
                if not self.settings.alerts.exercise:
                    rehearsal.discard_exercise_episodes(store, region.name)
                excluded = excluded_stages[region.name]
                policy = add_zone_cells(network_policy, self.settings, region)
                batch += list(plan.plan_blocks(store, self.settings, policy, region.name, to_hour(now), excluded))
            except OSError, sqlite3.Error:  # These affect every region.
                raise
            except Exception as error:
                store.record_if_damage(error)
                failures[region.name] = RegionFailure(_describe_error(error))
            if batch and (len(batch) >= self.engine.max_blocks_per_run or region is regions[-1]):
                for result in self.engine.run_blocks(batch):
                    commit_result(store, self.settings, result, now)
                    if result.error:
                        failures[result.region.name] = RegionFailure(result.error, result.failed_stage)
                batch = []
        self.report_progress("Forecasting", len(regions), len(regions))
        return failures

    def _delete_expired_data(self, store: Store, hour: int) -> None:
        """Apply the retention settings as of `hour`, at most once a day."""
        day = hour // 24
        if metadata.LAST_CLEANUP_DAY.get(store) == day:
            return
        hourly_cutoff_hour = hour - 24 * self.settings.retention.hourly_days
        archive_years = self.settings.retention.archive_years
        archive_cutoff_hour = hour - HOURS_PER_LEAP_YEAR * archive_years if archive_years else None
        retention.delete_expired_data(store, hourly_cutoff_hour, archive_cutoff_hour)
        inbox.delete_ingested_files(self.settings, hourly_cutoff_hour)
        shutil.rmtree(self.settings.cache_directory, ignore_errors=True)
        metadata.LAST_CLEANUP_DAY.set(store, day)


def _describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, SmogcastError) else repr(error)
