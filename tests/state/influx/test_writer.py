"""The writer against a real InfluxDB 1, and against fakes of what versions 2 and 3 and proxies do differently."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx
import pandas as pd
import pytest
from filelock import FileLock
from support.influx_fixtures import dump_points, make_influx_toml, truncate_history
from support.servers import InfluxServer, query_influx
from support.service_harness import HOUR, ServiceHarness, run_cli, run_status_command

from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.state import outbox
from smogcast.state.influx import references, writer
from smogcast.state.influx.settings import TOKEN_ENVIRONMENT_VARIABLE, InfluxSettings
from smogcast.state.influx.writer import InfluxConnection, InfluxRejectedError, InfluxUnavailableError, drain_outbox
from smogcast.state.store import Store

START = pd.Timestamp("2024-02-09T08:00Z")
LINE = b"m value=1 0\n"


@pytest.fixture(autouse=True)
def unset_token(monkeypatch):
    monkeypatch.delenv(TOKEN_ENVIRONMENT_VARIABLE, raising=False)


@pytest.fixture(scope="module")
def harness(town, tmp_path_factory):
    harness = ServiceHarness(tmp_path_factory.mktemp("service"), truncate_history(town))
    harness.run_tick(START)
    harness.run_tick(START + 2 * HOUR)
    return harness


@pytest.fixture
def store(harness, tmp_path):
    """Three issues and their readings, all queued."""
    with harness.open_store() as original:
        original.copy_to(tmp_path / "smogcast.db")
    with Store(tmp_path / "smogcast.db") as store:
        references.queue_full_export(store, InfluxSettings(), 0)
        yield store


@contextmanager
def run_fake_influx(get_response):
    """Serve the status and text of `get_response(body)`. Yield the server's settings and its accepted requests."""
    accepted_requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, text = get_response(body)
            if status == 204:
                accepted_requests.append((urlsplit(self.path), self.headers["Authorization"], body))
            self.send_response(status)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield (
                InfluxSettings(url=f"http://127.0.0.1:{server.server_port}/base/", database="air & dust"),
                accepted_requests,
            )
        finally:
            server.shutdown()


def send_outbox(store, settings):
    with InfluxConnection(settings) as influx:
        return list(drain_outbox(store, influx, 0))


def test_outage_loses_no_entry_and_delays_no_forecast(town, tmp_path):
    server = InfluxServer(tmp_path)
    settings = server.make_settings()
    rebuilt_settings = server.make_settings()
    harness = ServiceHarness(tmp_path / "service", truncate_history(town), make_influx_toml(settings))
    with server:
        first = harness.run_tick(START)
    assert [harness.run_tick(START + hours * HOUR).issue_hour - first.issue_hour for hours in (1, 2)] == [1, 2]
    status = run_cli("status", "--now", (START + 2.3 * HOUR).isoformat(), cwd=harness.directory, check=False)
    assert (status.code, "cannot be reached" in " ".join(status.out.split())) == (1, True)
    assert "cannot be reached" in run_cli("resend", cwd=harness.directory, check=False).err
    with server:
        harness.run_tick(START + 3 * HOUR)
        with harness.open_store() as store:
            assert not outbox.list_backlogs(store)
        harness.write_settings(make_influx_toml(rebuilt_settings))
        run_cli("resend", cwd=harness.directory)
        assert dump_points(settings) == dump_points(rebuilt_settings)
        assert len(dump_points(settings)["issue"]) == 4


@pytest.mark.parametrize(
    "statements", [[], ["DROP DATABASE {}"], ["DROP DATABASE {}", "CREATE DATABASE {}"], ["DROP SERIES FROM /.*/"]]
)
def test_lost_history_is_exported_again(influxd, store, statements):
    settings = influxd.make_settings()
    deployment = ServiceHarness(store.path.parent, None, make_influx_toml(settings))
    service = Service(deployment.settings, LocalEngine())
    service.export_to_influx(START + 2 * HOUR)
    expected = dump_points(settings)
    for statement in statements:
        query_influx(settings, statement.format(settings.database))
    service.export_to_influx(START + 3 * HOUR)
    assert dump_points(settings) == expected and len(expected["issue"]) == 3
    warning = run_status_command(deployment, START + 3 * HOUR)[1].get(("influx", "warning"), "")
    assert ("lost its history" in warning) == bool(statements)
    assert ("influx", "warning") not in run_status_command(deployment, START + 28 * HOUR)[1]


def test_write_only_credentials_detect_a_missing_database(store, tmp_path, monkeypatch):
    def run_admin_query(text):
        parameters = {"q": text, "db": settings.database}
        return httpx.post(
            f"{server.url}/query", data=parameters, auth=("admin", "first"), trust_env=False, timeout=60
        ).text

    monkeypatch.setenv(TOKEN_ENVIRONMENT_VARIABLE, "writer:second")
    with InfluxServer(tmp_path, auth=True) as server:
        settings = server.make_settings()
        deployment = ServiceHarness(tmp_path, None, make_influx_toml(settings))
        service = Service(deployment.settings, LocalEngine())
        run_admin_query("CREATE USER admin WITH PASSWORD 'first' WITH ALL PRIVILEGES")
        run_admin_query("CREATE USER writer WITH PASSWORD 'second'")
        for _ in range(2):
            run_admin_query(f"CREATE DATABASE {settings.database}; GRANT WRITE ON {settings.database} TO writer")
            service.export_to_influx(START + 2 * HOUR)
            assert "hindcast" in run_admin_query("SELECT * FROM issue")
            run_admin_query(f"DROP DATABASE {settings.database}")
            service.export_to_influx(START + 2 * HOUR)
    assert "cannot read" in run_status_command(deployment, START + 2 * HOUR)[1]["influx", "warning"]


def test_authentication_on_version_1(tmp_path, monkeypatch):
    def write_as(token):
        monkeypatch.setenv(TOKEN_ENVIRONMENT_VARIABLE, token)
        with InfluxConnection(settings) as influx:
            influx.send_lines(LINE)

    def run_admin_query(text):
        response = httpx.post(
            f"{server.url}/query", data={"q": text}, auth=("admin", "first"), trust_env=False, timeout=60
        )
        assert "error" not in response.text

    with InfluxServer(tmp_path, auth=True) as server:
        settings = server.make_settings()
        run_admin_query("CREATE USER admin WITH PASSWORD 'first' WITH ALL PRIVILEGES")
        run_admin_query("CREATE USER writer WITH PASSWORD 'pä:ss w'")
        for token in ("", "admin:hunter2"):
            with pytest.raises(InfluxUnavailableError, match="credentials") as error_info:
                write_as(token)
            assert "hunter2" not in str(error_info.value)
        with pytest.raises(InfluxUnavailableError, match=r"no database .* Create it"):
            write_as("writer:pä:ss w")
        run_admin_query(f"CREATE DATABASE {settings.database}; GRANT WRITE ON {settings.database} TO writer")
        write_as("writer:pä:ss w\r\n")
        monkeypatch.setenv(TOKEN_ENVIRONMENT_VARIABLE, "admin:first")
        assert query_influx(settings, "SELECT * FROM m") == [{"time": 0, "value": 1}]


@pytest.mark.parametrize("token", ["se\ncret", "se中cret"])
def test_invalid_token_is_omitted_from_the_error(token, monkeypatch):
    monkeypatch.setenv(TOKEN_ENVIRONMENT_VARIABLE, token)
    with run_fake_influx(lambda _: (204, "")) as (settings, _), pytest.raises(InfluxUnavailableError) as error_info:
        InfluxConnection(settings)
    assert "cret" not in str(error_info.value)


def test_database_name_may_have_special_characters(influxd):
    settings = InfluxSettings(url=influxd.url, database='air "q"; DROP DATABASE ż&rp=x')
    with InfluxConnection(settings) as influx:
        influx.send_lines(LINE)
        assert influx.run_query("SELECT * FROM m")


def test_rejected_entry_does_not_block_others(influxd, store):
    settings = influxd.make_settings()
    with InfluxConnection(settings) as influx:
        influx.send_lines(f'bulletin,station=other mean="text" {START.value // 10**9}\n'.encode())
    send_outbox(store, settings)
    (backlog,) = outbox.list_backlogs(store)
    assert (backlog.pending_count, backlog.rejected_count, "conflict" in backlog.error) == (0, 1, True)
    assert len(query_influx(settings, "SELECT * FROM issue")) == 3
    assert query_influx(settings, "SELECT * FROM observation LIMIT 1")

    query_influx(settings, "DROP MEASUREMENT bulletin")
    (store.path.parent / "smogcast.toml").write_text(make_influx_toml(settings))
    run_cli("resend", cwd=store.path.parent)
    assert not outbox.list_backlogs(store)
    assert len(query_influx(settings, "SELECT * FROM bulletin")) == 72 * 4 * 2


def test_damaged_record_does_not_block_others(influxd, store):
    store.db.execute("UPDATE forecasts SET summary = x'00' WHERE bulletin")
    settings = influxd.make_settings()
    send_outbox(store, settings)
    assert [(backlog.pending_count, backlog.rejected_count) for backlog in outbox.list_backlogs(store)] == [(0, 1)]
    assert len(query_influx(settings, "SELECT * FROM issue")) == 2


def test_points_outside_the_retention_policy_are_acknowledged(influxd, store):
    settings = influxd.make_settings()
    query_influx(settings, f"CREATE DATABASE {settings.database} WITH DURATION 1d")
    assert send_outbox(store, settings)
    assert not outbox.list_backlogs(store)


def test_new_entry_precedes_the_backlog(influxd, store, monkeypatch):
    monkeypatch.setattr(writer, "TARGET_BATCH_BYTES", 1)
    region, latest_hour = store.db.execute("SELECT region, max(hour) FROM forecasts").fetchone()
    for start in range(10):
        references.queue_readings(store, region, start, start + 1, 0)
    last_entry_id = outbox.list_pending_entries(store, "influx")[-1].id
    with InfluxConnection(influxd.make_settings()) as influx:
        sent_entries = drain_outbox(store, influx, 0)
        assert str(latest_hour) in next(sent_entries).reference
        references.queue_issue(store, region, latest_hour, 0)
        assert [entry.id for entry in sent_entries].index(last_entry_id + 1) <= 1
    assert not outbox.list_backlogs(store)


def test_second_sender_returns_while_the_lock_is_held(influxd, store):
    with FileLock(f"{store.path}.influx.lock"):
        assert not send_outbox(store, influxd.make_settings())
    assert send_outbox(store, influxd.make_settings())


def test_versions_2_and_3_get_a_token_and_few_requests(store, monkeypatch):
    monkeypatch.setenv(TOKEN_ENVIRONMENT_VARIABLE, "apiv3_abc-DEF==")
    with run_fake_influx(lambda _: (204, "")) as (settings, accepted_requests):
        assert len(send_outbox(store, settings)) > 3
    ((address, authorization, _),) = accepted_requests
    assert (address.path, authorization) == ("/base/write", "Token apiv3_abc-DEF==")
    assert parse_qs(address.query) == {"db": ["air & dust"], "precision": ["s"]}


@pytest.mark.parametrize(
    ("status", "text", "advice"),
    [
        (404, '{"code":"not found","message":"no dbrp mapping found"}', "no bucket"),
        (403, '{"code":"forbidden","message":"insufficient permissions for write"}', "credentials"),
        (429, "", "429"),
        (500, '{"error":"engine: cache-max-memory-size exceeded"}', "cache"),
        (503, "<h1>\nDown\n</h1>", "<h1> Down </h1>"),
        (302, "", "302"),
        (200, "<html>Please log in</html>", "does not answer as InfluxDB does"),
    ],
)
def test_retryable_response_keeps_every_entry(store, status, text, advice):
    queued_count = len(outbox.list_pending_entries(store, "influx"))
    with (
        run_fake_influx(lambda _: (status, text)) as (settings, _),
        pytest.raises(InfluxUnavailableError, match=advice),
    ):
        send_outbox(store, settings)
    (backlog,) = outbox.list_backlogs(store)
    assert (backlog.pending_count, backlog.rejected_count, advice in backlog.error) == (queued_count, 0, True)


def test_rejected_batch_is_retried_entry_by_entry(store):
    """As version 3 does for any bad line."""
    with run_fake_influx(lambda body: (400, "bad line") if b"\nbulletin," in body else (204, "")) as (
        settings,
        accepted_requests,
    ):
        send_outbox(store, settings)
    assert [(backlog.pending_count, backlog.rejected_count) for backlog in outbox.list_backlogs(store)] == [(0, 1)]
    assert sum(body.count(b"\nissue,") for *_, body in accepted_requests) == 2


def test_version_2_retention_error_is_not_a_rejection():
    retention_error = (
        "failure writing points to database: partial write: dropped 2 points outside retention policy of duration 1h"
    )
    with run_fake_influx(lambda body: (422, retention_error if body == LINE else "field type conflict")) as (
        settings,
        _,
    ):
        InfluxConnection(settings).send_lines(LINE)
        with pytest.raises(InfluxRejectedError, match="conflict"):
            InfluxConnection(settings).send_lines(LINE * 2)


def test_oversized_request_is_split(monkeypatch):
    monkeypatch.setattr(writer, "MAX_REQUEST_BYTES", 5000)
    body = b"".join(b"m value=%d %d\n" % (i, i) for i in range(1000))
    with run_fake_influx(lambda body: (413, "") if len(body) > 1000 else (204, "")) as (settings, accepted_requests):
        InfluxConnection(settings).send_lines(body)
        assert b"".join(part for *_, part in accepted_requests) == body
        assert all(part.endswith(b"\n") for *_, part in accepted_requests)
        with pytest.raises(InfluxRejectedError, match="413"):
            InfluxConnection(settings).send_lines(b"m" * 2000 + LINE + b"last value=1\n")
        assert accepted_requests[-1][-1] == b"last value=1\n"
