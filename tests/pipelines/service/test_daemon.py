from datetime import UTC, datetime

import httpx
import pandas as pd
import time_machine
from support.alert_harness import WEBHOOK_SECRET, FakeWebhookServer, make_channel_toml
from support.clocked_service import run_service, set_service_clock
from support.influx_fixtures import make_influx_toml
from support.provider_server import FakeProviderServer
from support.servers import InfluxServer, find_free_port, query_influx, wait_until
from support.service_harness import HOUR, ServiceHarness, run_cli

from smogcast.models.hours import to_hour
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service import daemon
from smogcast.pipelines.service.tick import Service
from smogcast.state import feeds, outbox

MINUTE = pd.Timedelta(minutes=1)
BULLETIN_TIME = pd.Timestamp("2024-02-09T09:00Z")
SETTINGS_TEMPLATE = """
timezone = "UTC"
[[feeds]]
provider = "tables"
url = "{feed_url}/table.csv"
[http]
port = {port}
[public]
port = {public_port}
[bulletin]
automatic = true
deadline_hours = 1
"""


def test_fault_5_schedule_fires_in_the_repeated_dst_hour(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Lisbon")
    trigger = daemon.make_cron_trigger(10)
    fire_times = [datetime(2024, 10, 26, 23, 30, tzinfo=UTC)]
    for _ in range(3):
        fire_times.append(trigger.get_next_fire_time(fire_times[-1], fire_times[-1]))
    assert [f"{time.astimezone(UTC):%H:%M}" for time in fire_times[1:]] == ["00:10", "01:10", "02:10"]


class DaemonHarness:
    """A service with a loopback feed, an InfluxDB and a webhook, and the means to observe it."""

    def __init__(self, directory, feed_server, webhook_server, influx_settings):
        self.directory = directory
        self.feed_server = feed_server
        self.influx_settings = influx_settings
        self.port = find_free_port()
        self.public_port = find_free_port()
        toml = SETTINGS_TEMPLATE.format(feed_url=feed_server.url, port=self.port, public_port=self.public_port)
        toml += make_influx_toml(influx_settings) + make_channel_toml("hook", "webhook", f"{webhook_server.url}/hook")
        self.harness = ServiceHarness(directory, None, toml)

    def fetch_path(self, path, *, is_public=False):
        port = self.public_port if is_public else self.port
        return httpx.get(f"http://127.0.0.1:{port}{path}", timeout=60, verify=False)  # loading the CAs is slow

    def set_time(self, now):
        self.feed_server.now = now
        set_service_clock(self.directory, now)

    def get_latest_feed_hour(self):
        with self.harness.open_store() as store:
            (health,) = feeds.list_feed_health(store, to_hour(self.feed_server.now))
        return health.latest_data_hour

    def wait_for_issue(self, issue_time):
        """Wait until HTTP serves the issue of `issue_time`, and assert that it has the last hour's readings."""

        def get_issued_rows():
            response = self.fetch_path("/forecast.json")
            rows = response.json() if response.is_success else []
            return [row for row in rows if pd.Timestamp(row["issued"]) == issue_time]

        assert {(row["stale"], row["data_age"]) for row in wait_until(get_issued_rows)} == {(False, 0)}

    def cross_tick(self, issue_time):
        """Move the clock to the poll of `issue_time`, and then to its tick."""
        self.set_time(issue_time + daemon.POLL_MINUTE * MINUTE)
        wait_until(lambda: self.get_latest_feed_hour() == to_hour(issue_time) - 1)
        # Late in the minute, so that a job that was skipped because it was still running is soon triggered again.
        self.set_time(issue_time + (daemon.TICK_MINUTE + 0.9) * MINUTE)
        self.wait_for_issue(issue_time)

    def count_exported_issues(self):
        if {"name": self.influx_settings.database} not in query_influx(self.influx_settings, "SHOW DATABASES"):
            return 0
        return len(query_influx(self.influx_settings, "SELECT issued FROM issue"))


def test_fault_13_daemon_crosses_hourly_ticks_holds_the_lock_and_stops_without_losing_a_point(tmp_path, monkeypatch):
    """The steps share one process, whose start-up takes longer than all of its ticks."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HOOK_SECRET", WEBHOOK_SECRET)
    first_time = BULLETIN_TIME - HOUR
    last_time = BULLETIN_TIME + 3 * HOUR
    influx_server = InfluxServer(tmp_path)
    with FakeProviderServer(first_time, days=3) as feed_server, FakeWebhookServer() as webhook_server:
        service = DaemonHarness(tmp_path / "service", feed_server, webhook_server, influx_server.make_settings())
        with run_service(service.directory, first_time + 30 * MINUTE):
            with influx_server:
                service.wait_for_issue(first_time)
                wait_until(lambda: service.fetch_path("/health").is_success)
                assert service.fetch_path("/console/").status_code == 401
                assert not webhook_server.requests

                feed_server.value_overrides = {(station, "no2", to_hour(first_time)): 450.0 for station in (0, 1)}
                service.cross_tick(BULLETIN_TIME)
                alert, *_ = wait_until(lambda: webhook_server.list_payloads("/hook"))
                assert (alert["pollutant"], alert["exercise"]) == ("no2", False)
                assert "No current bulletin" in service.fetch_path("/", is_public=True).text

                service.cross_tick(BULLETIN_TIME + HOUR)
                bulletin = wait_until(lambda: service.fetch_path("/bulletin.json", is_public=True).json()["bulletin"])
                assert bulletin["id"] == "2024-02-09-v1"
                wait_until(lambda: service.count_exported_issues() == 3)

            # InfluxDB is down, and the machine wakes after two polls and two ticks were due.
            service.set_time(last_time + 30 * MINUTE)
            service.wait_for_issue(last_time)
            (tmp_path / "more.csv").write_text(f"time,station,pm10\n{(last_time - HOUR).isoformat()},T0,77\n")
            with time_machine.travel(last_time + 40 * MINUTE):
                assert "Another `smogcast run`" in run_cli("run", "--once", cwd=service.directory, check=False).err
                assert "T0" in run_cli("forecast", cwd=service.directory).out
                run_cli("import", tmp_path / "more.csv", cwd=service.directory)

    with service.harness.open_store() as store:
        issues = store.db.execute("SELECT mode, made_at FROM forecasts ORDER BY hour").fetchall()
        assert outbox.list_backlogs(store)[0].pending_count
    assert [mode for mode, _ in issues] == ["live", "live", "live", "hindcast", "live"]
    assert all(made_at % 3600 >= 60 * daemon.TICK_MINUTE for _, made_at in issues)
    with influx_server:
        restarted_service = Service(service.harness.settings, LocalEngine())
        restarted_service.run_tick(last_time + HOUR)
        restarted_service.export_to_influx(last_time + HOUR)
        assert service.count_exported_issues() == len(issues) + 1
        query = "SELECT last(value) FROM observation WHERE station = 'T0' AND pollutant = 'pm10'"
        assert query_influx(service.influx_settings, query)[0]["last"] == 77
