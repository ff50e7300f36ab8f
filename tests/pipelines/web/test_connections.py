"""Idle and slow clients of a real server on loopback."""

import socket
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from fastapi import FastAPI, Response
from support.servers import find_free_port

from smogcast.pipelines.settings import HttpSettings
from smogcast.pipelines.web import connections
from smogcast.pipelines.web.server import run_http_server

LARGE_BODY = bytes(32 * 2**20)


@contextmanager
def start_server():
    app = FastAPI()
    app.get("/health")(lambda: "ok")
    app.get("/large")(lambda: Response(LARGE_BODY))
    http = HttpSettings(port=find_free_port())
    with run_http_server(app, http):
        yield "127.0.0.1", http.port


def is_open(client):
    client.setblocking(False)
    try:
        return client.recv(1) != b""
    except BlockingIOError:
        return True
    except ConnectionError:
        return False


def count_bytes_until_closed(client):
    byte_count = 0
    with suppress(ConnectionError):
        while chunk := client.recv(2**20):
            byte_count += len(chunk)
    return byte_count


@pytest.mark.parametrize("prefix", [b"", b"GET /health HTTP/1.1\r\nHost: loc"])
@pytest.mark.parametrize("connection_count", [64, 80, 600])
def test_idle_connections_are_bounded_and_block_no_request(connection_count, prefix, monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT_SECONDS", 600)
    with start_server() as address, ExitStack() as stack:
        clients = []
        for _ in range(connection_count):
            clients.append(stack.enter_context(socket.create_connection(address, timeout=30)))
            with suppress(ConnectionError):
                clients[-1].sendall(prefix)
        assert httpx.get(f"http://127.0.0.1:{address[1]}/health", timeout=30).status_code == 200
        assert sum(map(is_open, clients)) == min(connection_count, connections.MAX_CONNECTIONS - 1)


def test_half_sent_request_times_out(monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT_SECONDS", 0.2)
    with start_server() as address, socket.create_connection(address, timeout=30) as client:
        with suppress(ConnectionError):
            client.sendall(b"GET /hea")
        assert count_bytes_until_closed(client) == 0


@pytest.mark.parametrize("max_connections", [1, 2])
def test_unread_response_is_dropped_only_when_its_slot_is_needed(max_connections, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", max_connections)
    with start_server() as address, socket.create_connection(address, timeout=30) as client:
        client.sendall(b"GET /large HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        assert client.recv(1)
        assert httpx.get(f"http://127.0.0.1:{address[1]}/health", timeout=30).status_code == 200
        is_complete = count_bytes_until_closed(client) > len(LARGE_BODY)
        assert is_complete == (max_connections == 2)
