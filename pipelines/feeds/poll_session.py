"""One poll session of a feed: running its downloads, storing each one, and recording the feed's health."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace

import numpy as np
import pandas as pd

from ...models.errors import UnavailableError
from ...models.hours import iso, to_hour
from ...state import feeds, input_warnings, intake, integrity, samples
from ...state.readings import Readings
from ...state.store import Store
from ..outside_forecasts import label_forecast
from ..settings.feeds import FeedSettings
from .client import compute_digest
from .errors import FatalFeedError, PollDeadlineError
from .provider import Provider, Task

MAX_CONSECUTIVE_FAILURES = 3
MAX_WARNINGS = 10
MAX_LISTED_EMPTY_TASKS = 4
# A task's checkpoint holds one of these outcomes or, after a failure, the hour of that attempt.
TASK_DONE = "done"
TASK_HAS_DATA = "data"
TASK_EMPTY = "empty"


class PollSession:
    """A poll of recent data, followed by a backfill of history.

    Args:
        higher_priority_feeds: The feeds listed before this one. Their values supersede this feed's.
        day_offset: `Settings.day_offset`, which aligns daily values.
        sharing_feed_count: The number of feeds that share the provider's daily quota, including this one.

    Attributes:
        has_fresh_data: Whether a response held fresh data, or confirmed that the stored data are current.
    """

    def __init__(
        self,
        store: Store,
        provider: Provider,
        higher_priority_feeds: Sequence[FeedSettings],
        day_offset: int,
        sharing_feed_count: int = 1,
    ) -> None:
        self.store = store
        self.provider = provider
        self.feed = provider.feed
        self.checkpoints = provider.checkpoints
        self.day_offset = day_offset
        self.sharing_feed_count = sharing_feed_count
        self.higher_priority_checkpoints = [feeds.FeedCheckpoints(store, feed.label) for feed in higher_priority_feeds]
        self.errors: list[str] = []
        self.has_response = False
        self.has_fresh_data = False
        self.is_aborted = False
        self._consecutive_failure_count = 0
        self._fatal_error: FatalFeedError | None = None
        self._recent_tasks: list[Task] = []
        self._unpolled_tasks: list[Task] = []
        self._empty_task_names: list[str] = []
        self._is_first_data = self.checkpoints.get("newest") is None
        self._max_age_hours = provider.stale_after_hours + provider.delay_hours
        # These settings change the rows that a download gives, so they are part of each task's checkpoint key.
        self._parsing_settings_json = self.feed.model_dump_json(
            include={"provider", "rename", "clock", "archive_clock", "model", "read", "forecast", "unit", "scale"}
        )

    def poll_recent_data(self) -> str:
        """Fetch the recent data and record the feed's health. Return an error message, or "" if it is healthy."""
        provider = self.provider
        first_poll_hour = self.checkpoints.get("first poll", provider.current_hour)
        self.checkpoints["first poll"] = first_poll_hour
        self.checkpoints.save()

        with self._record_errors():
            if provider.uses_weather_sites and not provider.sites:
                raise FatalFeedError("no station has coordinates yet; give the feed `near = [LAT, LON]`")
            cursor_hour = self.checkpoints.get("cursor", first_poll_hour)
            self._recent_tasks = list(provider.recent(provider.compute_poll_start_hour(cursor_hour)))
            self._unpolled_tasks = self._select_pending_tasks(self._recent_tasks)
            # A file that was already read is the equivalent of a 304 response.
            self.has_fresh_data = bool(self.feed.folder) and len(self._unpolled_tasks) < len(self._recent_tasks)
        return self._run_unpolled_tasks()

    @property
    def is_resumable(self) -> bool:
        """Whether the poll's deadline left tasks that `resume_poll` can run."""
        return bool(self._unpolled_tasks) and isinstance(self._fatal_error, PollDeadlineError)

    def resume_poll(self) -> str:
        """Continue a poll that `is_resumable`, under a later deadline. Return as `poll_recent_data` does."""
        self.errors.pop()
        self._clear_abort()
        return self._run_unpolled_tasks()

    def _clear_abort(self) -> None:
        self.is_aborted = False
        self._fatal_error = None
        self._consecutive_failure_count = 0

    def _run_unpolled_tasks(self) -> str:
        """Run the poll's remaining tasks until it is aborted, then record the feed's health and return its message."""
        while self._unpolled_tasks and not self.is_aborted:
            self._run_task(self._unpolled_tasks[0])
            if not isinstance(self._fatal_error, PollDeadlineError):
                del self._unpolled_tasks[0]

        if self.provider.poll_state.stop_event.is_set():
            return ""
        is_complete = not any(task.is_one_time for task in self._select_pending_tasks(self._recent_tasks))
        queued_tasks = [task for task in self._unpolled_tasks if self._fatal_error and not task.is_one_time]
        latest_hour = self.checkpoints.get("newest")
        with self.store.transaction():
            self.checkpoints["unpolled"] = [self._get_checkpoint_key(task) for task in queued_tasks] or None
            if latest_hour is not None and self.has_fresh_data and is_complete:
                self.checkpoints["cursor"] = latest_hour
            self.checkpoints.save()
            self._record_health(latest_hour)

        if self.errors:
            return self.errors[0]
        if latest_hour is None:
            return "it has sent no data yet"
        if self.has_fresh_data and self._is_fresh(latest_hour):
            return ""
        return f"no data after {iso(latest_hour)}"

    def backfill_history(self, report_progress: Callable[[str, int, int], None]) -> str:
        """Continue to download the history before the first poll. Return why it is incomplete, or ""."""
        if self.errors and not self.has_response:
            return ""
        self.errors = []
        self._clear_abort()

        tasks: list[Task] = []
        pending_tasks: list[Task] = []
        with self._record_errors():
            tasks = self._plan_backfill()
            pending_tasks = self._select_pending_tasks(tasks)
            current_day = self.provider.current_hour // 24
            max_download_count = self.provider.max_daily_backfill_downloads / self.sharing_feed_count
            for completed_count, task in enumerate(pending_tasks, len(tasks) - len(pending_tasks)):
                quota_day, download_count = self.checkpoints.get("spent", (0, 0))
                if quota_day != current_day:
                    download_count = 0
                if self.is_aborted or download_count >= max_download_count:
                    break
                report_progress(self.feed.label, completed_count, len(tasks))
                self.checkpoints["spent"] = current_day, download_count + 1
                self._run_task(task)

        message = ""
        remaining_count = len(self._select_pending_tasks(tasks))
        if remaining_count:
            message = f"{remaining_count} of {len(tasks)} downloads of history are still to come"
        elif pending_tasks:
            report_progress(self.feed.label, len(tasks), len(tasks))
        if self.errors:
            message = f"{message or 'history is incomplete'}: {self.errors[0]}"
        feeds.record_backfill_error(self.store, self.feed.label, message)
        return message

    def _plan_backfill(self) -> list[Task]:
        """Return all backfill tasks. The first attempt fixes their hour range, so that later ones plan the same."""
        provider = self.provider
        checkpoint_key = f"began {provider.settings_digest}"
        first_attempt_hour = self.checkpoints.get(checkpoint_key, provider.current_hour)
        self.checkpoints[checkpoint_key] = first_attempt_hour
        start_hour = first_attempt_hour - 24 * provider.history_days
        stop_hour = first_attempt_hour - provider.lookback_hours
        if start_hour >= stop_hour:
            return []
        return [replace(task, is_one_time=True) for task in provider.history(start_hour, stop_hour)]

    def _record_health(self, latest_hour: int | None) -> None:
        outcome: feeds.PollOutcome = "empty"
        if self.has_fresh_data:
            outcome = "data"
        elif self.errors:
            outcome = "error"
        credit_lines = [self.feed.credit or self.provider.credit, *self.checkpoints.get("sources", [])]
        feeds.record_poll(
            self.store,
            self.feed.label,
            self.provider.now,
            outcome,
            credit="; ".join(filter(None, credit_lines)),
            latest_data_hour=latest_hour,
            fresh_until_hour=None if latest_hour is None else latest_hour + self._max_age_hours,
            error=self.errors[0] if self.errors else "",
            warnings=self._collect_warnings(),
        )

    def _collect_warnings(self) -> tuple[str, ...]:
        """Return the errors after the first, and the warnings, without duplicates or secrets."""
        warnings = self.errors[1:]
        if self._empty_task_names:
            names = ", ".join(self._empty_task_names[:MAX_LISTED_EMPTY_TASKS])
            unlisted_count = len(self._empty_task_names) - MAX_LISTED_EMPTY_TASKS
            if unlisted_count > 0:
                names += f" and {unlisted_count} more"
            warnings.append(f"The responses held no data for {names}.")
        warnings += self.provider.warnings
        return tuple(dict.fromkeys(map(self.provider.http.redact_secrets, warnings)))[:MAX_WARNINGS]

    def _select_pending_tasks(self, tasks: Iterable[Task]) -> list[Task]:
        """Return the `tasks` that are not done, recurring ones first.

        Those that the last poll did not reach come first, so that a rate limit excludes no sensor for good. Failed
        tasks come last, so that a broken sensor cannot abort every session.
        """
        self.checkpoints.save()
        queue_indices = {key: index for index, key in enumerate(self.checkpoints.get("unpolled", []))}
        prioritised_tasks = []
        for task in tasks:
            checkpoint_key = self._get_checkpoint_key(task)
            outcome = self.checkpoints.get(checkpoint_key)
            if task.is_one_time and outcome == TASK_DONE:
                continue
            last_failure_hour = outcome if isinstance(outcome, int) else 0
            queue_index = queue_indices.get(checkpoint_key, len(queue_indices))
            prioritised_tasks.append(((task.is_one_time, queue_index, last_failure_hour), task))
        return [task for _, task in sorted(prioritised_tasks, key=lambda pair: pair[0])]

    def _run_task(self, task: Task) -> None:
        """Fetch `task`, and commit its readings together with its checkpoints."""
        provider = self.provider
        checkpoint_key = self._get_checkpoint_key(task)
        with self._record_errors(task):
            provider.http.sleep_within_deadline(0)  # the deadline also applies to tasks that read files
            provider.incomplete_reason = ""
            readings = provider.fetch_task(task)
            if provider.incomplete_reason:
                self.errors.append(provider.http.redact_secrets(f"{task.name}: {provider.incomplete_reason}"))
            with self.store.transaction():
                if readings is None:
                    has_data = self.checkpoints.get(checkpoint_key) != TASK_EMPTY
                    self.has_fresh_data |= has_data
                else:
                    has_data = self._store_readings(task, readings)
                if task.is_one_time and not provider.incomplete_reason:
                    self.checkpoints[checkpoint_key] = TASK_DONE
                else:
                    self.checkpoints[checkpoint_key] = TASK_HAS_DATA if has_data else TASK_EMPTY
                self.checkpoints.save()
            self.has_response = True
            self._consecutive_failure_count = 0
            provider.poll_state.last_response_at = time.monotonic()

    def _store_readings(self, task: Task, readings: Readings) -> bool:
        """Add `readings` to the archive, and return whether they held any value."""
        if self.feed.forecast:
            readings = label_forecast(readings, self.feed.forecast)
        readings = samples.merge_samples(self.store, readings, self.provider.now, self.feed.label)
        rows = readings.rows
        daily = readings.daily
        if rows.empty and daily.empty and not readings.stations:
            self._record_empty_response(task, readings)
            return False
        new_ids = self.feed.rename
        if new_ids:
            rows = rows.assign(station=rows["station"].astype(str).replace(new_ids))
            daily = daily.assign(station=daily["station"].astype(str).replace(new_ids))

        rows = self._drop_future_rows(task, rows)
        valid_hours = rows["hour"][rows["value"].notna()]
        if len(valid_hours):
            latest_hour = int(valid_hours.max())
            self.checkpoints["newest"] = max(latest_hour, self.checkpoints.get("newest", latest_hour))
            self.has_fresh_data |= self._is_fresh(latest_hour)
        elif daily.empty:
            self._record_empty_response(task, readings)
        rows = rows[~self._update_spans_and_find_superseded(rows)]

        stations = [replace(station, id=new_ids.get(station.id, station.id)) for station in readings.stations]
        reporting_ids = {*rows["station"].unique(), *daily["station"].unique()}
        # A file with stations but no readings supplies the metadata for the readings in other files.
        if reporting_ids or not self.feed.folder:
            stations = [station for station in stations if station.id in reporting_ids]
        intake.ingest_readings(
            self.store,
            Readings(rows, daily, stations, readings.notes, readings.timezone),
            self.feed.label,
            self.provider.now,
            is_history=task.is_one_time or self._is_first_data,
            delay_hours=task.delay_hours or self.provider.delay_hours,
            day_offset=self.day_offset,
            cutoff=task.cutoff,
        )
        return len(valid_hours) > 0 or len(daily) > 0

    def _drop_future_rows(self, task: Task, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep the measurements whose hour has ended, and the forecasts whose run has started.

        Returns:
            Those rows, with the columns `forecast` (boolean) and `hour` (of the measurement or the run).
        """
        provider = self.provider
        if "run" in rows:
            is_forecast = rows["run"].notna()
            timestamps = rows["run"].where(is_forecast, rows["time"])
        else:
            is_forecast = pd.Series(False, rows.index)
            timestamps = rows["time"]
        hours = (pd.to_datetime(timestamps, utc=True) - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(hours=1)
        cutoff_hour = to_hour(task.cutoff or provider.now)

        future_count = int(((hours > cutoff_hour) & rows["value"].notna()).sum())
        if future_count:
            warning = f"{task.name}: skipped {future_count:,} values from the future; check the clock."
            provider.warnings.append(warning)
            # The feed's own warnings last only until its next poll.
            lasting_warning = provider.http.redact_secrets(f"{self.feed.label}, {warning}")
            input_warnings.add_warning(self.store, lasting_warning, provider.now)
        is_kept = (hours < cutoff_hour) | (is_forecast & (hours == cutoff_hour))
        return rows.assign(hour=hours, forecast=is_forecast)[is_kept].reset_index(drop=True)

    def _record_empty_response(self, task: Task, readings: Readings) -> None:
        if readings.samples:  # sub-hourly samples, which are stored until their hour is complete
            return
        if not (task.is_one_time or task.may_be_unpublished):
            self._empty_task_names.append(task.name)
        self.provider.warnings += [f"{task.name}: {note}" for note in readings.notes]

    def _update_spans_and_find_superseded(self, rows: pd.DataFrame) -> np.ndarray:
        """Extend the stored hour span of each measured series in `rows`.

        Returns:
            `[row]` whether the row lies within a higher-priority feed's span for its series.
        """
        is_superseded = np.zeros(len(rows), bool)
        measurements = rows[~rows["forecast"]]
        for (station_id, variable), series in measurements.groupby(["station", "variable"], observed=True):
            span_key = f"span {station_id} {variable}"
            hours = series["hour"]
            valid_hours = hours[series["value"].notna()]
            if len(valid_hours):
                bounds = [int(valid_hours.min()), int(valid_hours.max()), *self.checkpoints.get(span_key, [])]
                self.checkpoints[span_key] = min(bounds), max(bounds)
            for checkpoints in self.higher_priority_checkpoints:
                if span := checkpoints.get(span_key):
                    is_superseded[hours.index[hours.between(*span)]] = True
        return is_superseded

    def _is_fresh(self, data_hour: int) -> bool:
        return data_hour + self._max_age_hours >= self.provider.current_hour

    def _get_checkpoint_key(self, task: Task) -> str:
        return f"task {compute_digest(self._parsing_settings_json, self.provider.pollutants, task.name, task.scope)}"

    @contextmanager
    def _record_errors(self, task: Task | None = None) -> Iterator[None]:
        """Catch an error of the feed, append it to `errors`, and discard the unsaved checkpoints."""
        try:
            yield
        except Exception as error:
            if integrity.is_store_error(error):  # not an error of the feed, whose checkpoints must not advance
                raise
            if isinstance(error, UnavailableError):  # invalid content implies nothing about the next download
                self._consecutive_failure_count += 1
            if isinstance(error, FatalFeedError):
                self._fatal_error = error
            if self._fatal_error or self._consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES:
                self.is_aborted = True
            message = self.provider.format_error(error)
            self.errors.append(f"{task.name}: {message}" if task else message)
            self.checkpoints.pending.clear()
            if task and not isinstance(error, PollDeadlineError):
                self.checkpoints[self._get_checkpoint_key(task)] = self.provider.current_hour
                self.checkpoints.save()
