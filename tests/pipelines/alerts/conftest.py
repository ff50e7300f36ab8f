import pytest
from support.alert_harness import WEBHOOK_SECRET, AlertHarness, FakeSmtpServer, FakeWebhookServer
from support.alert_issues import repeat_daily_means, run_detector


@pytest.fixture(scope="session")
def episode_outlooks():
    """The outlooks, by hour, of an episode that opens at 24, escalates at 48, eases at 100 and clears at 124."""
    return run_detector(repeat_daily_means(10, 10, 60, 90, 60, 10))[1]


@pytest.fixture
def http_server():
    with FakeWebhookServer() as server:
        yield server


@pytest.fixture
def smtp_server():
    with FakeSmtpServer() as server:
        yield server


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", WEBHOOK_SECRET)
    harness = AlertHarness(tmp_path)
    with harness.store:
        yield harness
