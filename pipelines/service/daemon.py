"""The long-running service. The scheduler only triggers jobs; each job derives its work from the store."""

import logging
import signal
import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from threading import Event, Lock

from apscheduler.job import Job
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger

from ...models.errors import SmogcastError, UnavailableError
from ...models.hours import iso, to_hour
from ...state import progress
from ...state.store import Store
from ..feeds.poller import Poller
from ..health.checks import TICK_MINUTE, get_due_issue_hour
from ..web.serving import start_web_processes
from .tick import Service

log = logging.getLogger(__name__)

POLL_MINUTE = TICK_MINUTE - 5
RETRAIN_MINUTES = range(TICK_MINUTE + 10, TICK_MINUTE + 15)
"""The training job runs every five minutes. Outside these minutes, it trains only regions without a usable model."""
VERIFY_MINUTE = TICK_MINUTE + 30
INFLUX_EXPORT_TIMEOUT_SECONDS = 45
JOB_DEFAULTS = {"misfire_grace_time": None, "coalesce": True, "max_instances": 1}
"""By default, APScheduler skips a job that starts a second late."""


def make_cron_trigger(minute: int | str) -> CronTrigger:
    """Return a trigger for `minute` of every hour. It uses UTC, in which no hour is skipped or repeated."""
    return CronTrigger(minute=minute, timezone="UTC")


class _HourlyPolls:
    """Starts the feeds' sessions once for each `POLL_MINUTE`, from whichever job first finds them due."""

    def __init__(self, poller: Poller) -> None:
        self._poller = poller
        self._lock = Lock()
        self._started_hour: int | None = None

    def start_if_due(self, now: datetime) -> None:
        due_hour = to_hour(now - timedelta(minutes=POLL_MINUTE))
        with self._lock:
            if due_hour != self._started_hour:
                self._poller.start_sessions(now)
                self._started_hour = due_hour


def run_daemon(service: Service) -> None:
    """Run the scheduler and the HTTP servers until SIGTERM or SIGINT. A tick in progress is allowed to finish.

    Raises:
        UnavailableError: A server's process has died. The service then stops, so that its supervisor restarts both.
    """
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: service.stop_event.set())

    scheduler = BackgroundScheduler(timezone="UTC", job_defaults=JOB_DEFAULTS)
    forecast_issued = Event()
    polls = _HourlyPolls(service.poller)

    def schedule_job(job: Callable[[datetime], None], minute: int | str) -> Job:
        return scheduler.add_job(_run_job, make_cron_trigger(minute), [job])

    def run_tick(now: datetime) -> None:
        service.run_tick(now)
        log.info("Issued the forecast of %s", iso(to_hour(now)))
        forecast_issued.set()

    def run_tick_if_due(now: datetime) -> None:
        if not _is_tick_due(service, now):
            return
        # At start-up, and after a suspension or a clock jump, the poll has not had its five minutes.
        _run_job(polls.start_if_due)
        _run_job(lambda _: service.poller.wait_for_polls())
        if not service.stop_event.is_set():
            _run_job(run_tick)

    def run_training(now: datetime) -> None:
        service.run_training(only_without_model=now.minute not in RETRAIN_MINUTES)

    delivery_jobs = (
        schedule_job(lambda now: service.export_to_influx(now, INFLUX_EXPORT_TIMEOUT_SECONDS), "*"),
        schedule_job(service.deliver_alerts, "*"),
        schedule_job(service.update_bulletins, "*"),
    )
    settings = service.settings
    has_server_died = False
    with start_web_processes(settings) as web_processes:
        log.info("The console is at http://%s:%d/console", settings.http.host, settings.http.port)
        if settings.public.port:
            log.info("The public site is at http://%s:%d", settings.public.host, settings.public.port)
        scheduler.start()
        _run_job(polls.start_if_due)
        _run_job(run_tick_if_due)

        schedule_job(polls.start_if_due, POLL_MINUTE)
        # Running every minute retries a failed tick, and recovers a trigger that was lost to a clock jump.
        # A retry before TICK_MINUTE would issue every region's next hour before its poll.
        schedule_job(run_tick_if_due, f"{TICK_MINUTE}-59")
        schedule_job(service.verify_store, VERIFY_MINUTE)
        training_job = schedule_job(run_training, "2-59/5")
        training_job.modify(next_run_time=datetime.now(UTC))

        # Only this thread calls the scheduler, which holds its locks while it shuts down.
        while not service.stop_event.wait(1):
            if forecast_issued.is_set():
                forecast_issued.clear()
                for job in delivery_jobs:
                    job.modify(next_run_time=datetime.now(UTC))
            # The scheduler sleeps on a monotonic clock, so it would miss a jump of the wall clock.
            scheduler.wakeup()
            # systemd signals every process of the service at once, which is no failure.
            if not all(process.is_alive() for process in web_processes) and not service.stop_event.wait(1):
                has_server_died = True
                service.stop_event.set()
        service.engine.close()
        service.poller.join_sessions()
        scheduler.shutdown()
    if has_server_died:
        raise UnavailableError(
            "The process of an HTTP server has died, perhaps for lack of memory. Start the service again."
        )


def _is_tick_due(service: Service, now: datetime) -> bool:
    """Return whether a region lacks the due issue, or every region is ahead of `now`, which the tick reports."""
    with Store(service.settings.store) as store:
        last_issue_hour = min((entry.last_issue_hour for entry in progress.list_region_progress(store)), default=0)
    return not get_due_issue_hour(now) <= last_issue_hour <= to_hour(now)


def _run_job(job: Callable[[datetime], None]) -> None:
    """Call `job` with the current time, and log any error instead of raising it."""
    try:
        job(datetime.now(UTC))
    except (SmogcastError, OSError, sqlite3.OperationalError) as error:
        log.error("%s", error)
    except Exception:
        log.exception("Unexpected failure; the service continues")
