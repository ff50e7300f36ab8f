"""Serving the HTTP interface, the console and the public site together."""

import gc
import logging
import multiprocessing
import signal
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from multiprocessing.process import BaseProcess
from socket import socket
from threading import Event, Thread

from starlette.applications import Starlette

from ...models.errors import SmogcastError
from ..public.site import read_logo
from ..settings import Settings
from .api import create_app
from .public import create_public_app
from .server import bind_listener, serve_listener

REFRESH_INTERVAL_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 15.0
THREAD_SWITCH_INTERVAL_SECONDS = 0.0005
"""While pages are being prepared, a request waits this long for the interpreter lock after each call to SQLite."""

type Endpoint = tuple[Starlette, socket]

log = logging.getLogger(__name__)


@contextmanager
def start_web_processes(
    settings: Settings, get_time: Callable[[], datetime] = lambda: datetime.now(UTC)
) -> Iterator[list[BaseProcess]]:
    """Serve each application in a process of its own for the duration of the block.

    In the service's process, every request would wait for the interpreter lock during a tick. The processes are
    forked, so call this before starting threads. Each ends when this process does.

    Raises:
        ConfigurationError: An address cannot be bound, or the logo cannot be read.
    """
    read_logo(settings)
    with ExitStack() as stack:
        listener = stack.enter_context(bind_listener(settings.http.host, settings.http.port, "http"))
        endpoints: list[Endpoint] = [(create_app(settings, get_time), listener)]
        if settings.public.port:
            listener = stack.enter_context(bind_listener(settings.public.host, settings.public.port, "public"))
            endpoints.append((create_public_app(settings, get_time), listener))
        context = multiprocessing.get_context("fork")
        processes: list[BaseProcess] = []
        stack.callback(_stop_processes, processes)
        for endpoint in endpoints:
            process = context.Process(target=_serve_until_stopped, args=endpoint, daemon=True)
            process.start()
            processes.append(process)
        yield processes


def _stop_processes(processes: Sequence[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        process.join(SHUTDOWN_TIMEOUT_SECONDS)
        process.kill()


def _serve_until_stopped(app: Starlette, listener: socket) -> None:
    """Run in the child: serve `app`, and keep its caches filled, until SIGTERM or the end of the parent."""
    sys.stderr = sys.__stderr__  # the parent's progress display may have replaced it
    gc.freeze()  # a collection of the parent's objects would pause every request
    sys.setswitchinterval(THREAD_SWITCH_INTERVAL_SECONDS)
    stop_event = Event()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    parent = multiprocessing.parent_process()
    assert parent

    def wait_for_parent() -> None:
        parent.join()
        stop_event.set()

    Thread(target=wait_for_parent, daemon=True).start()
    with serve_listener(app, listener):
        while not stop_event.is_set():
            try:
                with suppress(SmogcastError, sqlite3.Error):  # a request reports these to its client
                    app.state.refresh()
            except Exception:
                log.exception("Preparing the pages failed")
                stop_event.wait(60)
            stop_event.wait(REFRESH_INTERVAL_SECONDS)
