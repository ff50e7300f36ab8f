import socket
from datetime import timedelta

import pytest
from support.provider_server import API_KEY, NOW, FakeProviderServer

from smogcast.models.hours import to_hour
from smogcast.pipelines.feeds import client, poller
from smogcast.pipelines.feeds.provider import Provider
from smogcast.pipelines.feeds.providers import gios
from smogcast.pipelines.settings import Settings
from smogcast.state import archive, feeds, locations
from smogcast.state.store import Store


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Allow only loopback connections, shorten the backoff, and set the API keys."""
    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host}"
        return getaddrinfo(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    monkeypatch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(poller, "IDLE_TIMEOUT_SECONDS", 600)  # a busy machine must not look like a dead provider
    monkeypatch.setattr(Provider, "rate_limits", ())
    monkeypatch.setattr(gios, "ARCHIVE_RATE_LIMIT", (2, 0))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("OPENAQ_API_KEY", API_KEY)
    monkeypatch.delenv("OPEN_METEO_API_KEY", raising=False)


@pytest.fixture
def server():
    with FakeProviderServer(NOW, days=12) as server:
        yield server


class FeedHarness:
    """A store and its feeds, on the fake server's clock.

    Each of `feed_tables` is a provider's name or a `[[feeds]]` table. By default a feed has no backfill.
    """

    def __init__(self, server, store, directory, feed_tables):
        self.server = server
        self.store = store
        self.settings = Settings(feeds=[self._apply_defaults(table) for table in feed_tables], folder=directory)

    def _apply_defaults(self, feed_table):
        if isinstance(feed_table, str):
            feed_table = {"provider": feed_table}
        defaults = {"near": self.server.centre, "history_days": 0}
        if "folder" not in feed_table:
            defaults["url"] = self.server.url
        return defaults | feed_table

    @property
    def current_hour(self):
        return to_hour(self.server.now)

    def poll(self, hours_later=0, **poller_options):
        """Run all poll sessions, advance the watermark as a tick would, and return the first feed's health."""
        self.server.now += timedelta(hours=hours_later)
        feed_poller = poller.Poller(self.settings, **poller_options)
        feed_poller.start_sessions(self.server.now)
        feed_poller.join_sessions()
        archive.advance_watermark(self.store, self.current_hour)
        return self.get_health_by_feed().get(self.settings.feeds[0].label)

    def get_health_by_feed(self):
        return {health.feed: health for health in feeds.list_feed_health(self.store, self.current_hour)}

    def load_rows(self, location_id, variable, is_forecast=False):
        rows = archive.load_location_rows(self.store, location_id, is_forecast, "hour", *archive.UNBOUNDED_HOUR_RANGE)
        return rows[rows["variable"] == locations.get_variable_numbers(self.store).get(variable, -1)]

    def load_values(self, location_id, variable, max_arrival_hour=archive.UNBOUNDED_HOUR_RANGE[1], run_hour=0):
        """Return the values by hour of the forecast run at `run_hour` or, by default, of the measurements."""
        rows = self.load_rows(location_id, variable, is_forecast=run_hour != 0)
        rows = rows[(rows["seen"] <= max_arrival_hour) & (rows["run"] == run_hour)]
        return dict(zip(rows["hour"].tolist(), rows["value"].tolist(), strict=True))

    def dump_archive(self):
        return self.store.db.execute("SELECT * FROM arrivals").fetchall()


@pytest.fixture
def make_harness(server, tmp_path):
    """A factory of `FeedHarness` objects that share one store."""
    with Store(tmp_path / "smogcast.db") as store:
        yield lambda *feed_tables: FeedHarness(server, store, tmp_path, feed_tables)
