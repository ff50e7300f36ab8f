"""Bounds on HTTP connections. Uvicorn has no timeout for a request's headers, and counts idle connections as load."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 128
"""A further connection evicts the one that has waited longest for its client."""
CLIENT_TIMEOUT_SECONDS = 10.0
"""How long a client may take to send a request, or go without reading any of its response."""


class BoundedProtocol(H11Protocol):
    """An HTTP/1.1 connection that is closed when its client stalls, or when a new connection needs its slot."""

    _timer: asyncio.TimerHandle
    _waiting_since: float

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._start_timer()
        if len(self.connections) > MAX_CONNECTIONS:
            # Never empty: this connection is itself waiting, and is evicted if all others are being served.
            waiting_connections = [
                connection
                for connection in self.connections
                if isinstance(connection, BoundedProtocol) and connection._is_waiting_for_client()
            ]
            min(waiting_connections, key=lambda connection: connection._waiting_since)._abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._start_timer()
        super().on_response_complete()

    def _is_waiting_for_client(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

    def _start_timer(self) -> None:
        self._waiting_since = self.loop.time()
        unsent_byte_count = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._handle_timeout, unsent_byte_count)

    def _handle_timeout(self, previous_unsent_byte_count: int) -> None:
        is_client_reading = self.transport.get_write_buffer_size() < previous_unsent_byte_count
        if self._is_waiting_for_client() and not is_client_reading:
            self._abort()
        else:
            self._start_timer()

    def _abort(self) -> None:
        # `connection_lost` runs only in a later iteration of the event loop, and `close` would wait for the client.
        self.connections.discard(self)
        self.transport.abort()
