"""The HTTP server, in a thread."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn
from starlette.applications import Starlette

from ...models.errors import ConfigurationError
from ..settings import HttpSettings
from .connections import MAX_CONNECTIONS, BoundedProtocol

ACCEPT_BATCH_SIZE = 8
"""Connections accepted in one iteration of the event loop. Each holds a descriptor before it can evict another."""
LISTEN_BACKLOG = 2048
"""Connections that the kernel queues, which hold no descriptor."""


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio uses its `backlog` for both the batch size and the kernel's queue.
        for listener in sockets or ():
            listener.listen(LISTEN_BACKLOG)


def bind_listener(host: str, port: int, table_name: str) -> socket.socket:
    """Return a listening socket. Raises `ConfigurationError`, which names the settings' `table_name`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot serve on {host} port {port}: {error.strerror}. Set `host` or `port` under [{table_name}]."
        ) from None


@contextmanager
def run_http_server(app: Starlette, http_settings: HttpSettings) -> Iterator[None]:
    """Serve `app` in a thread for the duration of the block.

    Raises:
        ConfigurationError: The address cannot be bound.
    """
    with bind_listener(http_settings.host, http_settings.port, "http") as listener, serve_listener(app, listener):
        yield


@contextmanager
def serve_listener(app: Starlette, listener: socket.socket) -> Iterator[None]:
    """Serve `app` on `listener`, in a thread, for the duration of the block."""
    config = uvicorn.Config(
        app,
        http=BoundedProtocol,
        ws="none",
        backlog=ACCEPT_BATCH_SIZE,
        # Connections never reach this limit. It bounds the requests that still run after their client has left.
        limit_concurrency=MAX_CONNECTIONS + 1,
        log_config=None,
        # A sign-in link has its secret in the query.
        access_log=False,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    thread = Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
