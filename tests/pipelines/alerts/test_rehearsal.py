"""`--now` never changes live state, and an episode keeps its exercise flag."""

import json
from unittest.mock import patch

import pandas as pd
import pytest
from support.alert_harness import get_time_at, make_channel_toml, validate_cap_documents
from support.service_harness import HOUR, run_cli

from smogcast.pipelines.alerts.open_alerts import tabulate_alerts
from smogcast.pipelines.service import rehearsal
from smogcast.state.store import Store

PRESENT = pd.Timestamp("2024-03-05T14:20:00.123456Z")
PAST = PRESENT.floor("h") - 3 * HOUR
SETTINGS = "pollutants = ['pm10']\n" + make_channel_toml("cap", "cap", folder="cap", public=True)


def run_command(directory, *arguments, now=None, system_time=PRESENT, check=True):
    clock_options = ["--now", now.isoformat()] if now else []
    with patch.object(rehearsal, "get_system_time", return_value=system_time.to_pydatetime()):
        return run_cli(*arguments, *clock_options, cwd=directory, check=check)


def list_alerts(directory, *options):
    return json.loads(run_command(directory, "alerts", "--format", "json", *options, now=PRESENT + HOUR).out)


def dump_store(directory):
    with Store(directory / "smogcast.db") as store:
        return list(store.db.iterdump())


def read_cap_statuses(directory):
    return {validate_cap_documents([path.read_bytes()])[0]["status"] for path in directory.glob("cap/*.xml")}


@pytest.fixture
def directory(tmp_path):
    """A deployment with three simulated days of PM10 near 300 µg/m³, and no tick yet."""
    hours = pd.date_range(end=PRESENT.floor("h") - HOUR, periods=72, freq="h")
    pd.DataFrame({"time": hours, "station": "a", "pm10": 300 + hours.hour}).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "smogcast.toml").write_text(SETTINGS)
    run_command(tmp_path, "import", "a.csv")
    return tmp_path


def test_replayed_store_opens_a_real_episode_and_then_rejects_rehearsals(directory):
    for now in (PAST, PAST + HOUR):
        run_command(directory, "run", "--once", now=now)
    (exercise,) = list_alerts(directory)
    assert exercise["exercise"]

    run_command(directory, "run", "--once")
    (real,) = list_alerts(directory)
    assert (real["action"], real["exercise"]) == ("open", False)
    exercise_rows = [row for row in list_alerts(directory, "--all") if row["episode"] == exercise["episode"]]
    assert [(row["action"], row["exercise"]) for row in exercise_rows] == [("open", True), ("withdraw", True)]

    store_before = dump_store(directory)
    commands = [("run", "--once"), ("import", "a.csv"), ("alerts", "raise", "--pollutant", "no2", "--note", "x")]
    commands += [("alerts", verb, real["id"], "--note", "x") for verb in ("approve", "reject", "amend", "cancel")]
    for command in commands:
        for now in (PRESENT - HOUR, PRESENT + HOUR, PRESENT + 48 * HOUR):
            assert "is live" in run_command(directory, *command, now=now, check=False).err
    assert dump_store(directory) == store_before

    run_command(directory, "alerts", "approve", real["id"], now=PRESENT.floor("min"))
    assert read_cap_statuses(directory) == {"Actual"}


def test_future_tick_is_rejected_before_the_store_is_live(directory):
    assert "in the future" in run_command(directory, "run", "--once", now=PRESENT + HOUR, check=False).err
    run_command(directory, "run", "--once", now=PRESENT.floor("h"))
    assert [row["exercise"] for row in list_alerts(directory)] == [False]


@pytest.mark.parametrize(("made_at", "expected"), [(PAST.timestamp(), False), (PRESENT.timestamp(), True)])
def test_store_without_clock_source_is_classified_by_its_timestamps(made_at, expected):
    with Store() as store:
        store.db.execute("INSERT INTO forecasts VALUES ('town', 1, 'live', 0, ?, x'')", (made_at,))
        assert rehearsal.is_live(store) == expected


def test_exercise_stays_an_exercise_on_the_system_clock_and_blocks_no_real_alert(directory):
    exercise_id = run_command(directory, "alerts", "raise", "--note", "drill", now=PRESENT.floor("h")).out.strip()
    amendment_id = run_command(directory, "alerts", "amend", exercise_id, "--note", "drill").out.strip()
    run_command(directory, "alerts", "approve", amendment_id)
    assert read_cap_statuses(directory) == {"Exercise"}

    real_id = run_command(directory, "alerts", "raise", "--note", "fire").out.strip()
    run_command(directory, "alerts", "cancel", exercise_id, "--note", "drill over")
    flags = [(row["action"], row["exercise"]) for row in list_alerts(directory)]
    assert flags == [("update", True), ("open", False), ("cancel", True)]
    assert list_alerts(directory)[1]["id"] == real_id


def test_real_episode_stays_real_when_the_exercise_setting_is_turned_on(harness, episode_outlooks):
    (message_id,) = harness.commit_alerts(episode_outlooks, 24)
    harness.write_settings("[alerts]\nexercise = true")
    harness.run_alerts_command(25, "amend", message_id, "--note", "confirmed")
    harness.commit_alerts(episode_outlooks, 48)
    rows = tabulate_alerts(harness.store, get_time_at(49), include_closed=True)
    assert [row["exercise"] for row in rows] == [False] * 3
