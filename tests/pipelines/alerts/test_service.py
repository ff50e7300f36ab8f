"""The real service alerts on the present, and never on the past."""

from datetime import UTC, datetime

import pandas as pd
from support.alert_harness import WEBHOOK_SECRET, make_channel_toml
from support.service_harness import ServiceHarness, run_cli

from smogcast.pipelines.alerts.open_alerts import tabulate_alerts
from smogcast.pipelines.settings.alerts import QUEUE_PREFIX
from smogcast.state import outbox
from smogcast.state.store import Store


def test_only_a_live_issue_sends_an_alert(tmp_path, town, http_server, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", WEBHOOK_SECRET)
    channel_toml = make_channel_toml("hook", "webhook", http_server.url)
    start = pd.Timestamp("2024-01-08T09:00Z")
    service = ServiceHarness(tmp_path, town, f"[alerts]\nrule_sets = []\n{channel_toml}")
    service.run_tick(start)
    rule_toml = '{ pollutant = "pm10", kind = "alert", threshold = 1, period = "day" }'
    service.write_settings(f"[alerts]\nrule_sets = []\nrules.always = {rule_toml}\n{channel_toml}")
    summary = service.run_tick(start + pd.Timedelta(hours=30))
    (payload,) = http_server.list_payloads("/")
    assert (payload["action"], payload["issued"], payload["exercise"]) == ("open", "2024-01-09T15:10:00Z", False)
    assert payload["id"] == summary.alert_outlook.messages[0].id

    run_cli("backtest", "--from", "2024-01-06", "--to", "2024-01-07", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "backtest" / "alerts.csv")["hits"].max() > 0
    with service.open_store() as store:
        assert (
            len(tabulate_alerts(store, datetime.max.replace(tzinfo=UTC), include_closed=True))
            == len(http_server.requests)
            == 1
        )


def test_demo_alerts_are_exercises_and_are_not_queued(lived):
    with Store(lived / "smogcast.db") as store:
        rows = tabulate_alerts(store, datetime.max.replace(tzinfo=UTC), include_closed=True)
        assert rows and all(row["exercise"] for row in rows)
        assert not [backlog for backlog in outbox.list_backlogs(store) if backlog.channel.startswith(QUEUE_PREFIX)]
