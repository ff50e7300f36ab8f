"""A smogcast installation driven through its command line, and the loopback server that it talks to."""

import gzip
import io
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import chdir, closing, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

import httpx
import time_machine

from smogcast.pipelines.cli import main

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "release-0.1.0"

LAST_RELEASE_TICK = datetime(2024, 2, 9, 9, 10, tzinfo=UTC)
UPGRADE_TIME = LAST_RELEASE_TICK + timedelta(minutes=25)
NEXT_HOUR_TICK = LAST_RELEASE_TICK + timedelta(hours=1)
NEXT_BULLETIN_TICK = LAST_RELEASE_TICK + timedelta(days=1)

ALERT_CHANNELS = ("duty", "website", "cap")
STARTUP_TIMEOUT_SECONDS = 180
SERVICE_SCRIPT = """
import sys, datetime, time_machine
from smogcast.pipelines.cli import main
time_machine.travel(datetime.datetime.fromisoformat(sys.argv[1])).start()
main(["run"])
"""


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_body(200, self.server.feed_table)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        endpoint = urlsplit(self.path).path.strip("/")
        if endpoint in self.server.unavailable_endpoints:
            self.send_body(503, b"")
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(ReceivedRequest(endpoint, headers, body.decode()))
        self.send_body(204, b"")

    def send_body(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ReceivedRequest(NamedTuple):
    endpoint: str
    headers: dict
    body: str


class FakeServer(ThreadingHTTPServer):
    """Serves a feed's table, and records POST requests to the alert channels and to InfluxDB's `/write`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.feed_table = b""
        self.unavailable_endpoints = set()
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def pop_requests(self):
        requests = self.requests
        self.requests = []
        return requests


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


def run_command(*arguments, directory=".", check=True):
    # `smogcast read` writes to `sys.stdout.buffer`.
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    stderr = io.StringIO()
    exit_code = 0
    with chdir(directory), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            exit_code = system_exit.code or 0
    assert not (check and exit_code), f"smogcast {arguments} exited with {exit_code}: {stderr.getvalue()}"
    return CommandResult(exit_code, stdout.buffer.getvalue().decode(), stderr.getvalue())


def get_input_directory(input_root, tick_time):
    return input_root / f"{tick_time:%Y%m%dT%H}"


class Installation:
    """A directory with the fixture's settings.

    With `is_exercise`, commands get their time from `--now`, which marks alerts as an exercise. Otherwise the system
    clock is faked, so that the store is that of a service in production.
    """

    def __init__(self, directory, server, *, is_exercise=False):
        self.directory = directory
        self.server = server
        self.is_exercise = is_exercise
        self.store_path = directory / "smogcast.db"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.http_port = listener.getsockname()[1]
        self.environment = {f"{name.upper()}_URL": f"{server.url}/{name}" for name in ALERT_CHANNELS}
        self.environment |= {"WEBHOOK_SECRET": "simulated-secret", "FEED_PORT": str(server.server_port)}

        (directory / "inbox").mkdir(parents=True)
        (directory / "templates").mkdir()
        (FIXTURE_DIRECTORY / "xx.j2").copy_into(directory / "templates")
        settings = (FIXTURE_DIRECTORY / "smogcast.toml").read_text(encoding="utf-8")
        settings += f'\n[influx]\nurl = "{server.url}"\n\n[http]\nport = {self.http_port}\n'
        (directory / "smogcast.toml").write_text(settings, encoding="utf-8")

    def copy_release_file(self, source, name):
        """Copy a store or backup of the release here, and set its InfluxDB address to this server's.

        A changed address would queue all points again, which would hide the loss of the release's outbox entries.
        """
        path = source.copy(self.directory / name)
        with closing(sqlite3.connect(path)) as connection, connection:
            target = json.dumps(f"{self.server.url}/ smogcast")
            connection.execute("UPDATE facts SET value = ? WHERE key = 'influx'", [target])
        return path

    def run(self, *arguments, now=None, check=True):
        """Run a command at the time `now`. Leave `now` out for a command that has no `--now` option."""
        if self.is_exercise:
            clock = nullcontext()
            arguments += ("--now", now.isoformat()) if now else ()
        else:
            clock = time_machine.travel(now or UPGRADE_TIME)
        with clock, mock.patch.dict(os.environ, self.environment):
            return run_command(*arguments, directory=self.directory, check=check)

    def list_alerts(self, *options, now):
        return json.loads(self.run("alerts", *options, "--format", "json", now=now).stdout)

    def run_tick(self, input_root, now):
        """Supply the input for the tick at `now`, `feed.csv` through the feed and the rest through the inbox."""
        modification_time = (now - timedelta(minutes=9)).timestamp()
        for source in sorted(get_input_directory(input_root, now).iterdir()):
            if source.name == "feed.csv":
                self.server.feed_table = source.read_bytes()
                continue
            temporary_path = source.copy(self.directory / source.name)
            os.utime(temporary_path, (modification_time, modification_time))
            temporary_path.rename(self.directory / "inbox" / source.name)
        return self.run("run", "--once", now=now)

    @contextmanager
    def start_service(self, now):
        """Run `smogcast run` in a subprocess whose clock starts at `now`, and yield a client for its HTTP interface."""
        command = [sys.executable, "-c", SERVICE_SCRIPT, now.isoformat()]
        process = subprocess.Popen(command, cwd=self.directory, env=os.environ | self.environment)
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{self.http_port}", timeout=120, trust_env=False) as client:
                wait_until_listening(client, process)
                yield client
        finally:
            process.kill()
            process.wait()


def wait_until_listening(client, process):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            client.get("/health")
        except httpx.TransportError:
            time.sleep(0.1)
        else:
            return
    raise TimeoutError(f"smogcast run did not listen at {client.base_url} (exit code {process.returncode})")


def load_fixture_json(name):
    return json.loads((FIXTURE_DIRECTORY / name).read_text(encoding="utf-8"))
