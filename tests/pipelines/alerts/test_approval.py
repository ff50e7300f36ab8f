"""Approval and manual alerts through the command line, and the CAP documents that the public receives."""

import csv
import io

import pytest
from support.alert_harness import make_channel_toml, validate_cap_documents
from support.alert_issues import (
    INFORMATION_RULE,
    MIDNIGHT_HOUR,
    make_issue,
    make_region,
    repeat_daily_means,
    run_detector,
)
from support.service_harness import run_cli

from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.models.core.region import Station
from smogcast.state import alerts


@pytest.fixture
def channel_harness(harness, http_server):
    """A harness with one zone, and a webhook and a CAP receiver for each audience."""
    harness.write_settings(
        "[stations.a]\nzone = 'town'",
        make_channel_toml("own", "webhook", f"{http_server.url}/own"),
        make_channel_toml("own-cap", "cap", f"{http_server.url}/own-cap"),
        make_channel_toml("public", "webhook", f"{http_server.url}/public", public=True),
        make_channel_toml("cap", "cap", f"{http_server.url}/cap", public=True),
    )
    yield harness
    validate_cap_documents(http_server.list_bodies("/own-cap"))
    validate_cap_documents(http_server.list_bodies("/cap"))


@pytest.fixture
def station_harness(channel_harness):
    """The same harness, after an import has added a station to the zone."""
    (channel_harness.directory / "a.csv").write_text(
        "time,station,pm10\n2027-01-09T00:00Z,a,20\n2027-01-09T01:00Z,a,21\n"
    )
    run_cli("import", "a.csv", cwd=channel_harness.directory)
    return channel_harness


def list_cap_types(http_server):
    return [
        (document["msgType"], document["responseType"])
        for document in validate_cap_documents(http_server.list_bodies("/cap"))
    ]


def test_public_channel_requires_approval_and_decision_is_recorded(channel_harness, http_server, episode_outlooks):
    (message_id,) = channel_harness.commit_alerts(episode_outlooks, 24)
    channel_harness.deliver_alerts(24)
    assert (
        http_server.list_message_ids("/own") == [message_id]
        and not http_server.list_message_ids("/public")
        and not http_server.list_message_ids("/cap")
    )
    assert f"smogcast alerts approve {message_id}" in http_server.list_payloads("/own")[0]["text"]["en"]["instruction"]
    assert validate_cap_documents(http_server.list_bodies("/own-cap"))[0]["scope"] == "Restricted"

    channel_harness.run_alerts_command(
        25, "approve", message_id, "--by", "duty officer", "--note", "inversion confirmed"
    )
    assert http_server.list_message_ids("/public") == http_server.list_message_ids("/cap") == [message_id]
    (row,) = channel_harness.list_alert_rows(25)
    assert (row["approval"], row["decided_by"], row["decided"]) == ("approved", "duty officer", "2027-01-11T01:20:00Z")
    for private_text in (b"duty officer", b"inversion", b"alerts approve"):
        assert private_text not in http_server.list_bodies("/public")[0] + http_server.list_bodies("/cap")[0]
    assert "it is approved" in channel_harness.run_alerts_command(25, "reject", message_id, check=False).err


def test_approved_episode_is_valid_cap(channel_harness, http_server, episode_outlooks):
    for hour in episode_outlooks:
        for message_id in channel_harness.commit_alerts(episode_outlooks, hour):
            channel_harness.run_alerts_command(hour, "approve", message_id)
    assert list_cap_types(http_server) == [("Alert", "Avoid"), *[("Update", "Avoid")] * 5, ("Update", "AllClear")]
    documents = validate_cap_documents(http_server.list_bodies("/cap"))
    assert [document["severity"] for document in documents] == [
        "Moderate",
        "Severe",
        "Severe",
        "Severe",
        "Moderate",
        "Moderate",
        "Minor",
    ]
    assert "Also on 2027-01-12: information threshold of 50 µg/m³ expected, chance >99%" in documents[1]["description"]
    assert (documents[1]["onset"], documents[1]["urgency"]) == ("2027-01-12T00:00:00-00:00", "Immediate")
    assert {document["status"] for document in documents} == {"Actual"}
    assert not channel_harness.list_alert_rows(125) and len(channel_harness.list_alert_rows(125, "--all")) == 7


def test_gaps_corrections_and_withdrawals_are_valid_cap(channel_harness, http_server):
    truth = repeat_daily_means(60, 60, *[float("nan")] * 9)

    def get_revised_values(hour):
        return [*repeat_daily_means(40), *truth[24:hour]] if hour >= 40 else truth[:hour]

    _, outlooks = run_detector(
        truth, get_past_values=get_revised_values, get_forecast=lambda hour: 60 if hour < 48 else 10
    )
    for hour in outlooks:
        for message_id in channel_harness.commit_alerts(outlooks, hour):
            channel_harness.run_alerts_command(hour, "approve", message_id)
    assert {"correct", "unknown", "withdraw"} <= {payload["action"] for payload in http_server.list_payloads("/public")}
    assert list_cap_types(http_server)[-1] == ("Cancel", "None") and ("Update", "AllClear") not in list_cap_types(
        http_server
    )
    assert "2027-01-10: information threshold of 50 µg/m³ not exceeded" in str(
        validate_cap_documents(http_server.list_bodies("/cap"))
    )


def test_suspect_reading_is_sent_only_to_the_operator(channel_harness, http_server):
    channel_harness.commit_alerts(
        {
            8: detect_episodes(
                None,
                make_issue(MIDNIGHT_HOUR + 8, [999] * 8, keep_quality_flags=True),
                AlertPolicy((INFORMATION_RULE,)),
            )[1]
        }
    )
    channel_harness.deliver_alerts(8)
    ((path, _, _),) = http_server.requests
    assert (
        "a reported up to 999 µg/m³" in http_server.list_payloads(path)[0]["text"]["en"]["description"]
        and path == "/own"
    )
    assert [row["approval"] for row in channel_harness.list_alert_rows(8, "--all")] == ["internal"]


def test_pending_message_expires_when_superseded(channel_harness, http_server, episode_outlooks):
    old_id, new_id = channel_harness.commit_alerts(episode_outlooks, 24, 48)
    result = channel_harness.run_alerts_command(48, "approve", old_id, check=False)
    assert result.code == 1 and "expired" in result.err and new_id in result.err
    channel_harness.run_alerts_command(48, "approve", new_id)
    assert http_server.list_message_ids("/cap") == [new_id] and list_cap_types(http_server) == [("Alert", "Avoid")]


def test_message_cannot_be_approved_after_its_period(channel_harness, episode_outlooks):
    (message_id,) = channel_harness.commit_alerts(episode_outlooks, 24)
    assert "expired" in channel_harness.run_alerts_command(72, "approve", message_id, check=False).err


def test_rejected_episode_sends_no_public_message(channel_harness, http_server, episode_outlooks):
    for hour in episode_outlooks:
        for message_id in channel_harness.commit_alerts(episode_outlooks, hour):
            channel_harness.run_alerts_command(hour, "reject", message_id, check=False)
    assert [row["approval"] for row in channel_harness.list_alert_rows(130, "--all")] == [*["rejected"] * 6, "internal"]
    assert len(http_server.list_message_ids("/own")) == 6 and not http_server.list_message_ids("/public")


def test_reminders_back_off_and_stop_after_the_decision(channel_harness, http_server, episode_outlooks):
    (message_id,) = channel_harness.commit_alerts(episode_outlooks, 24)
    for minutes in range(10, 140, 10):
        channel_harness.deliver_alerts(24, minutes)
    channel_harness.run_alerts_command(26, "reject", message_id)
    channel_harness.deliver_alerts(40)
    assert http_server.list_message_ids("/own") == [
        message_id,
        *(f"{message_id}.reminder{number}" for number in (1, 2, 3)),
    ]
    assert http_server.list_payloads("/own")[1]["text"]["en"]["headline"].startswith("Waiting for approval")


def test_channel_made_public_skips_previously_queued_messages(harness, http_server, episode_outlooks):
    harness.write_settings(make_channel_toml("hook", "webhook", http_server.url))
    harness.commit_alerts(episode_outlooks, 24)
    harness.write_settings(make_channel_toml("hook", "webhook", http_server.url, public=True))
    harness.deliver_alerts(24)
    assert not http_server.requests


def test_manual_alert_can_be_raised_amended_and_cancelled(station_harness, http_server):
    message_id = station_harness.run_alerts_command(
        9, "raise", "--note", "Saharan <dust>", "--to", "2027-01-11", "--peak", 140
    ).out.strip()
    assert "already open" in station_harness.run_alerts_command(9, "raise", "--note", "again", check=False).err
    assert "Forecaster's note: Saharan <dust>" in station_harness.run_alerts_command(9, "show", message_id).out
    station_harness.run_alerts_command(9, "approve", message_id)
    for hour, change in (10, ("amend", message_id, "--level", "alert")), (11, ("cancel", message_id)):
        station_harness.run_alerts_command(
            hour,
            "approve",
            station_harness.run_alerts_command(hour, *change, "--note", "seen", "--by", "duty").out.strip(),
        )
    assert list_cap_types(http_server) == [("Alert", "Avoid"), ("Update", "Avoid"), ("Cancel", "None")]
    rows = station_harness.list_alert_rows(12, "--all")
    assert [(row["action"], row["kind"]) for row in rows] == [
        ("open", "information"),
        ("escalate", "alert"),
        ("cancel", "alert"),
    ]
    assert (rows[1]["author"], rows[1]["peak"], rows[1]["end"]) == ("duty", 140, "2027-01-12T00:00:00Z")
    assert "has ended" in station_harness.run_alerts_command(12, "amend", message_id, "--note", "late", check=False).err


def test_manual_alert_ends_after_its_last_day(station_harness, episode_outlooks):
    station_harness.run_alerts_command(9, "raise", "--note", "fire")
    station_harness.commit_alerts(episode_outlooks, 10, 23)
    assert len(station_harness.list_alert_rows(23)) == 1 and not station_harness.list_alert_rows(24)


def test_cancellation_mutes_forecasts_but_not_observations(channel_harness):
    _, outlooks = run_detector(
        repeat_daily_means(10, 60, 10),
        get_forecast=lambda hour: [[60]] * max(48 - hour, 0) + [[10]] * (72 - max(48 - hour, 0)),
    )
    (message_id,) = channel_harness.commit_alerts(outlooks, 0)
    channel_harness.run_alerts_command(1, "cancel", message_id, "--note", "wind is coming")
    channel_harness.commit_alerts(outlooks, *range(2, 72))
    states = [(row["action"], row["approval"], row["observed"]) for row in channel_harness.list_alert_rows(72, "--all")]
    assert states[1:4] == [("cancel", "internal", False), ("update", "muted", False), ("update", "expired", True)]


def test_cancellation_does_not_mute_an_additional_day(channel_harness):
    _, outlooks = run_detector(
        repeat_daily_means(10, 10), get_forecast=lambda hour: [[10]] * (24 - hour % 24) + [[60]] * (48 + hour % 24)
    )
    channel_harness.run_alerts_command(
        1, "cancel", *channel_harness.commit_alerts(outlooks, 0), "--note", "wind is coming"
    )
    channel_harness.commit_alerts(outlooks, 24)
    assert [row["approval"] for row in channel_harness.list_alert_rows(24)] == ["pending"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["raise", "--note", " "], "--note"),
        (["raise", "--note", "x", "--zone", "elsewhere"], "town"),
        (["raise", "--note", "x", "--pollutant", "dust"], "pm10"),
        (["raise", "--note", "x", "--level", "red"], "information"),
        (["raise", "--note", "x", "--peak", "nan"], "--peak"),
        (["raise", "--note", "x", "--from", "2027-01-12", "--to", "2027-01-11"], "in order"),
        (["raise", "--note", "x", "--from", "tomorrow"], "--from"),
        (["approve", "nothing"], "--all"),
        (["test", "nothing"], "own-cap"),
    ],
)
def test_invalid_arguments_report_their_cause(station_harness, arguments, cause):
    result = station_harness.run_alerts_command(9, *arguments, check=False)
    assert result.code and cause in result.err and not station_harness.list_alert_rows(9, "--all")


def test_committing_an_issue_is_idempotent(channel_harness, http_server, episode_outlooks):
    channel_harness.commit_alerts(episode_outlooks, 24, 24, 48, 24, 48)
    channel_harness.deliver_alerts(48)
    assert [row["approval"] for row in channel_harness.list_alert_rows(48, "--all")] == ["expired", "pending"] and len(
        http_server.list_message_ids("/own")
    ) == 2


@pytest.mark.parametrize("region", ["town", "the successor of a region that is gone"])
def test_episode_missing_from_detector_state_is_withdrawn(channel_harness, episode_outlooks, region):
    channel_harness.commit_alerts(episode_outlooks, 24)
    alerts.commit_alerts(
        channel_harness.store,
        region,
        MIDNIGHT_HOUR + 25,
        episode_outlooks[0],
        channel_harness.routing,
        3600 * (MIDNIGHT_HOUR + 25),
    )
    assert [row["action"] for row in channel_harness.list_alert_rows(25, "--all")] == [
        "open",
        "withdraw",
    ] and not channel_harness.list_alert_rows(25)


def test_csv_output_escapes_formulas(harness):
    harness.commit_alerts(
        run_detector(repeat_daily_means(60), region=make_region(Station("=1+1", zone="@zone")), hours=[0])[1]
    )
    (row,) = csv.DictReader(io.StringIO(harness.run_alerts_command(0, "--format", "csv").out))
    assert (row["zone"], row["stations"]) == ("'@zone", "'=1+1")


@pytest.mark.parametrize(("pollutant", "is_refused"), [("pm10", True), ("no2", False)])
def test_all_clear_conflicts_with_an_open_manual_alert(station_harness, episode_outlooks, pollutant, is_refused):
    *earlier_hours, last_hour = (hour for hour, outlook in episode_outlooks.items() if outlook.messages)
    for hour in earlier_hours:
        for message_id in station_harness.commit_alerts(episode_outlooks, hour):
            station_harness.run_alerts_command(hour, "approve", message_id)
    (all_clear_id,) = station_harness.commit_alerts(episode_outlooks, last_hour)
    station_harness.run_alerts_command(last_hour, "raise", "--pollutant", pollutant, "--note", "Dust")
    result = station_harness.run_alerts_command(last_hour, "approve", all_clear_id, check=False)
    assert ("contradicts the open alert" in result.err) == is_refused
    assert bool(result.code) == is_refused
