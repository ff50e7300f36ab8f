"""`smogcast run --once`."""

import json
from datetime import UTC, datetime

import pandas as pd
import pytest
import time_machine
from support.service_harness import HOUR, run_cli

SYSTEM_TIME = datetime(2024, 2, 9, 12, 30, tzinfo=UTC)


@pytest.mark.parametrize(("days_ago", "is_exercise"), [(0, False), (2, True)])
@time_machine.travel(SYSTEM_TIME)
def test_alerts_of_a_replayed_hour_are_an_exercise(days_ago, is_exercise, tmp_path):
    now = pd.Timestamp(SYSTEM_TIME) - pd.Timedelta(days=days_ago)
    hours = pd.date_range(end=now.floor("h") - HOUR, periods=72, freq="h")
    readings = pd.DataFrame({"time": hours, "station": "a", "pm10": 300 + hours.hour})
    readings.to_csv(tmp_path / "smog.csv", index=False)
    (tmp_path / "smogcast.toml").touch()
    run_cli("import", "smog.csv", "--now", now.isoformat(), cwd=tmp_path)
    run_cli("run", "--once", "--now", now.isoformat(), cwd=tmp_path)
    alerts = json.loads(run_cli("alerts", "--all", "--format", "json", cwd=tmp_path).out)
    assert {alert["exercise"] for alert in alerts} == {is_exercise}
