"""The release's stores and backup open whole, and the service continues their episodes."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import pytest

from smogcast.state.store import Store

from . import adapter
from .comparison import find_differences
from .harness import ALERT_CHANNELS, NEXT_HOUR_TICK, FakeServer, Installation, load_fixture_json
from .observations import observe_command_outputs, observe_further_ticks, observe_template_output
from .records import PRIMARY_KEYS, dump_table

# The columns that say which message an alert is. The others depend on the forecast's numbers.
IDENTITY_COLUMNS = ("id", "episode", "action", "open", "zone", "pollutant", "rule", "approval", "exercise")


class Upgrade(NamedTuple):
    expected: dict
    actual: dict


def dump_store(store_path):
    with Store.existing(store_path):
        pass  # Opening applies the migrations.
    return {table: dump_table(store_path, table, adapter.decode_blob) for table in PRIMARY_KEYS}


@pytest.fixture(scope="module", params=["production-store", "production-backup", "exercise-store"])
def upgrade(request, release_directory, release_outputs, tmp_path_factory):
    """What the release and the present code each gave for one of the release's files, before and after two ticks."""
    scenario, file_kind = request.param.split("-")
    with FakeServer() as server:
        directory = tmp_path_factory.mktemp(request.param)
        installation = Installation(directory, server, is_exercise=scenario == "exercise")
        if file_kind == "backup":
            backup_path = installation.copy_release_file(release_directory / scenario / "backup.db", "backup.db")
            installation.run("restore", backup_path)
        else:
            installation.copy_release_file(release_directory / scenario / "smogcast.db", "smogcast.db")
        actual = {
            "tables": dump_store(installation.store_path),
            "commands": observe_command_outputs(installation),
            "templates": observe_template_output(installation),
        }
        actual |= observe_further_ticks(installation, release_directory / "input", adapter.decode_blob)
    return Upgrade(release_outputs[scenario], actual)


def list_identities(alerts):
    return [{column: alert[column] for column in IDENTITY_COLUMNS} for alert in alerts]


def list_ids(messages):
    return [message["id"] for message in messages]


def find_table_differences(expected_tables, actual_tables):
    differences = []
    for table, expected_rows in expected_tables.items():
        differences += find_differences(expected_rows, actual_tables[table], table)
    # The test's InfluxDB has another port than the generator's.
    return [line for line in differences if not line.startswith("facts/influx/value:")]


@pytest.mark.parametrize("scenario", ["production", "exercise"])
def test_fixture_has_every_kind_of_state(release_outputs, scenario):
    tables = release_outputs[scenario]["tables"]
    assert [table for table, rows in tables.items() if not rows] == []
    alerts = tables["alerts"].values()
    open_alerts = {(row["approval"], row["region"] is None) for row in alerts if row["standing"]}
    assert open_alerts == {("approved", False), ("pending", False), ("approved", True)}
    # In the release, `--now` marks only a tick's alerts as an exercise, and not a manual one.
    assert {row["exercise"] for row in alerts if row["region"]} == {int(scenario == "exercise")}
    outbox_channels = {row["channel"] for row in tables["outbox"].values()}
    assert outbox_channels == {"influx", *(f"alerts:{name}" for name in ALERT_CHANNELS)}
    assert all(release_outputs[scenario]["deliveries"].values())


def test_every_stored_record_is_unchanged(upgrade):
    assert find_table_differences(upgrade.expected["tables"], upgrade.actual["tables"]) == []


def test_record_comparison_detects_lost_and_changed_rows(installation, release_outputs):
    with closing(sqlite3.connect(installation.store_path)) as connection, connection:
        connection.execute("DELETE FROM outbox WHERE id = (SELECT max(id) FROM outbox)")
        connection.execute("UPDATE alerts SET message = (SELECT message FROM alerts WHERE number = 2) WHERE number = 1")
    differences = find_table_differences(release_outputs["production"]["tables"], dump_store(installation.store_path))
    assert {line.partition("/")[0] for line in differences} == {"alerts", "outbox"}


def test_commands_print_the_stored_values(upgrade):
    assert find_differences(upgrade.expected["commands"], upgrade.actual["commands"]) == []


def test_user_template_renders_the_same_text(upgrade):
    assert all(upgrade.expected["templates"].values())
    assert upgrade.actual["templates"] == upgrade.expected["templates"]


def test_first_tick_repeats_and_withdraws_no_alert(upgrade):
    stored_alerts = upgrade.expected["commands"]["alerts --all --format json"]
    assert find_differences(stored_alerts, upgrade.actual["next_hour"]["alerts"]) == []


def test_undelivered_messages_arrive_once_with_the_same_payload(upgrade):
    expected_deliveries = upgrade.expected["next_hour"]["deliveries"]
    assert all(expected_deliveries.values())
    assert find_differences(expected_deliveries, upgrade.actual["next_hour"]["deliveries"]) == []


def test_undelivered_points_reach_influx(upgrade):
    next_hour = upgrade.actual["next_hour"]
    assert find_differences(upgrade.expected["next_hour"]["influx_times"], next_hour["influx_times"]) == []
    assert next_hour["tables"]["outbox"] == {}


def test_first_tick_uses_the_trained_model(upgrade):
    (model_row,) = upgrade.expected["tables"]["models"].values()
    hour = int(NEXT_HOUR_TICK.timestamp()) // 3600
    forecast_row = upgrade.actual["next_hour"]["tables"]["forecasts"][f"{model_row['region']} {hour}"]
    assert forecast_row["mode"] == "live"
    assert forecast_row["summary"]["cutoff"] == model_row["cutoff"]


def test_first_tick_keeps_the_learned_blend_state(upgrade):
    """The tick's hour is no learning issue, so the state must be equal, but for the axis of the members.

    That axis is relabelled, as `sequence` replaces `boosted`. test_blend.py checks that its values follow their names.
    """

    def drop_member_axes(state):
        record = {name: value for name, value in state["record"].items() if name != "products"}
        waiting = [{name: value for name, value in item.items() if name != "apart"} for item in state["waiting"]]
        return {"record": record, "joint": state["joint"], "waiting": waiting}

    snapshots = upgrade.expected["tables"]["snapshots"]
    expected = {key: drop_member_axes(row["state"]) for key, row in snapshots.items() if row["stage"] == "ensemble"}
    actual_snapshots = upgrade.actual["next_hour"]["tables"]["snapshots"]
    actual = {key: drop_member_axes(actual_snapshots[key]["state"]) for key in expected}
    assert expected
    assert find_differences(expected, actual) == []


def test_feed_continues_from_its_checkpoints(upgrade):
    before = upgrade.expected["tables"]["feed_marks"]
    after = upgrade.actual["next_hour"]["tables"]["feed_marks"]
    assert after["tables first poll"]["value"] == before["tables first poll"]["value"]
    assert int(after["tables cursor"]["value"]) == int(before["tables cursor"]["value"]) + 1


def test_episodes_continue_at_the_next_bulletin(upgrade):
    expected = upgrade.expected["next_bulletin"]
    actual = upgrade.actual["next_bulletin"]
    stored_open_alerts = upgrade.expected["commands"]["alerts --format json"]
    assert {row["episode"] for row in actual["open_alerts"]} == {row["episode"] for row in stored_open_alerts}
    assert len(actual["alerts"]) > len(upgrade.actual["next_hour"]["alerts"])
    assert list_identities(actual["alerts"]) == list_identities(expected["alerts"])


@pytest.mark.parametrize("channel", ALERT_CHANNELS)
def test_no_message_is_lost_or_repeated(upgrade, channel):
    delivered_ids = list_ids(upgrade.expected["deliveries"][channel])
    expected_ids = delivered_ids.copy()
    for step in ("next_hour", "next_bulletin"):
        delivered_ids += list_ids(upgrade.actual[step]["deliveries"][channel])
        expected_ids += list_ids(upgrade.expected[step]["deliveries"][channel])
    assert delivered_ids == expected_ids
    assert len(set(delivered_ids)) == len(delivered_ids)


def test_cap_updates_refer_to_the_messages_of_the_release(upgrade):
    expected_documents = upgrade.expected["next_bulletin"]["deliveries"]["cap"]
    assert any(document["references"] for document in expected_documents)
    assert upgrade.actual["next_bulletin"]["deliveries"]["cap"] == expected_documents


def test_new_forecasts_keep_the_influx_schema(upgrade):
    expected_schema = load_fixture_json("interface.json")["influx_schema"]
    assert find_differences(expected_schema, upgrade.actual["next_bulletin"]["influx_schema"]) == []
