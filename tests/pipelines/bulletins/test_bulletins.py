"""Drafts, signatures and their agreement with the alerts, on the simulated demo."""

import json
import random
import sqlite3
from datetime import timedelta

import pytest
from compatibility.harness import FakeServer
from support.console_harness import ZONE
from support.service_harness import DEMO_NOW, run_cli

from smogcast.models.alerts.messages import AlertMessage, DayOutlook
from smogcast.models.errors import ConflictError, InputError, SmogcastError
from smogcast.pipelines.actions import alerts as alert_actions
from smogcast.pipelines.actions.bulletins import sign_bulletin, write_discussion
from smogcast.pipelines.alerts.open_alerts import list_public_warnings
from smogcast.pipelines.alerts.overrides import ManualOverride
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.bulletins.draft import find_guidance_changes, load_baseline
from smogcast.pipelines.service.tick import Service
from smogcast.state import alerts, bulletins


def load_current(console):
    with console.open_store() as store:
        return bulletins.load_current_bulletin(store, console.now.timestamp())


def list_warnings(console):
    with console.open_store() as store:
        return list_public_warnings(store, console.now)


def get_entry(bulletin, day_index=1, pollutant="pm10"):
    key = (ZONE, pollutant, bulletin.day + timedelta(days=day_index))
    return next(entry for entry in bulletin.entries if entry.guidance.key == key)


def run_service_jobs(console):
    service = Service(console.settings, LocalEngine())
    service.update_bulletins(console.now)
    service.deliver_alerts(console.now)


def test_override_is_published_beside_its_guidance_with_a_matching_alert(console):
    guidance_value = get_entry(console.build_draft().bulletin).value
    console.set_forecast(value=160, reason="Deep inversion")
    entry = get_entry(console.sign_bulletin())
    assert (entry.value, entry.level, entry.source, entry.reason) == (
        160,
        "information",
        "forecaster",
        "Deep inversion",
    )
    assert entry.guidance.value == guidance_value
    assert entry.indices["daqi"] == 10  # the DAQI's last band starts at a daily mean of 101
    (warning,) = [record for record in list_warnings(console) if record.message.threshold.pollutant == "pm10"]
    assert (warning.message.peak, warning.decided_by, warning.message.note) == (160, "first.user", "")


def test_signed_bulletin_is_immutable_and_a_correction_is_a_new_version(console):
    first = console.sign_bulletin()
    with pytest.raises(ConflictError, match="signed this already"):
        console.sign_bulletin()
    console.set_forecast(level="clear")
    second = console.sign_bulletin()
    assert (first.id, second.id, get_entry(second).level) == ("2024-02-10-v1", "2024-02-10-v2", "clear")
    with console.open_store() as store:
        assert bulletins.load_bulletin(store, first.id) == first
        for statement in ("UPDATE bulletins SET signed_by = 'other'", "DELETE FROM bulletins"):
            with pytest.raises(sqlite3.IntegrityError, match="immutable"):
                store.db.execute(statement)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"value": 50.4}, (50.4, "clear")),
        ({"value": 50.5}, (50.5, "limit")),
        ({"value": 400, "level": "eu-pm10-alert"}, (400, "alert")),
        ({"value": 160, "level": "clear"}, "exceeds a higher level"),
        ({"value": 20, "level": "information"}, "does not exceed"),
        ({"level": "severe"}, "does not identify"),
        ({"value": -1}, "from 0"),
        ({"value": 60, "reason": " "}, "Give a reason"),
        ({}, "Give a value"),
    ],
)
def test_value_and_level_must_agree(console, options, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            console.set_forecast(**options)
        return
    console.set_forecast(**options)
    entry = get_entry(console.build_draft().bulletin)
    assert (entry.value, entry.level) == expected


def test_amended_alert_corrects_the_signed_bulletin(console):
    for day_index in range(3):
        console.set_forecast(day_index, value=30, pollutant="no2")
    assert get_entry(console.sign_bulletin(), pollutant="no2").level == "clear"
    tomorrow = console.now.date() + timedelta(days=1)
    override = ManualOverride("Fire", "second.user", "information", tomorrow, tomorrow, 180)
    record = console.run_action(alert_actions.raise_alert, None, "no2", override).record
    assert load_current(console).version == 1
    corrected = console.run_action(alert_actions.approve_alert, record.short_id, "second.user").bulletin
    entry = get_entry(corrected, pollutant="no2")
    assert (corrected.version, corrected.signed_by, entry.value, entry.level) == (2, "second.user", 180, "information")
    assert "NO2 is expected to exceed" in corrected.discussions["en"][0].text
    assert get_entry(console.build_draft().bulletin, pollutant="no2").value == 180


def add_pending_no2_alert(console, day_indices):
    """Add the message `other`, which expects NO2's alert level on each of `day_indices`, where 0 is today."""
    start_hours = [(int(console.now.timestamp()) // 86400 + index) * 24 for index in day_indices]
    days = tuple(DayOutlook(hour, "expected", 0.9, 250) for hour in start_hours)
    (rule,) = [rule for rule in console.settings.alerts.build_policy().rules if rule.id == "eu-no2-alert"]
    period = (start_hours[0], start_hours[-1] + 24)
    message = AlertMessage("other", "other", "open", True, ZONE, rule.threshold_record, *period, days=days)
    with console.open_store() as store, store.transaction():
        routing = alerts.AlertRouting(is_exercise=True)
        alerts.add_message(store, message, ZONE, routing, console.now.timestamp(), start_hours[0])


def test_signing_replaces_a_message_that_still_forecasts_yesterday(console):
    console.set_forecast(0, level="eu-no2-alert", pollutant="no2")
    console.set_forecast(1, value=30, pollutant="no2")
    add_pending_no2_alert(console, [-1, 0])
    console.sign_bulletin()
    (warning,) = [record.message for record in list_warnings(console) if record.message.episode_id == "other"]
    assert (warning.start_hour * 3600, warning.author) == (console.now.timestamp() // 86400 * 86400, "first.user")


@pytest.mark.parametrize("day_index", [-1, 3])
def test_signing_leaves_a_message_about_other_days_pending(console, day_index):
    for index in range(3):
        console.set_forecast(index, value=30, pollutant="no2")
    add_pending_no2_alert(console, [day_index])
    assert [record.message.id for record in console.build_draft().undecided_alerts] == ["other"]
    console.sign_bulletin()
    with console.open_store() as store:
        assert alerts.get_record(store, "other").approval == "pending"
    assert console.build_draft().is_published


def find_contradictions(console):
    """Compare today's and tomorrow's entries with the public warnings, by their hours."""
    bulletin = load_current(console)
    contradictions = []
    for day_index in range(3):
        hour = int(console.now.timestamp()) // 86400 * 24 + 24 * day_index
        for pollutant in ("pm10", "no2"):
            kinds = set()
            for record in list_warnings(console):
                message = record.message
                if message.threshold.pollutant != pollutant:
                    continue
                lower_kinds = [item.threshold.kind for item in message.lower_severity_days if item.day.start == hour]
                is_covered = message.start_hour <= hour < message.stop_hour
                kinds.update(lower_kinds or [message.threshold.kind] * is_covered)
            level = get_entry(bulletin, day_index, pollutant).level
            expected = "alert" if "alert" in kinds else next(iter(kinds), None)
            needs_warning = level in ("information", "alert") and day_index < 2
            if (expected or needs_warning) and expected != level:
                contradictions.append((day_index, pollutant, level, expected))
    return contradictions


@pytest.mark.parametrize("seed", range(2))
def test_bulletin_and_alerts_agree_after_any_sequence_of_actions(console, seed):
    rng = random.Random(seed)
    console.sign_bulletin()

    def create_override():
        first_day = console.now.date() + timedelta(days=rng.randrange(3))
        last_day = first_day + timedelta(days=rng.randrange(3))
        return ManualOverride("Note", "second.user", rng.choice(["information", "alert"]), first_day, last_day)

    def choose_alert_id():
        with console.open_store() as store:
            records = alerts.list_current_records(store, console.now.timestamp())
        return rng.choice(records).short_id if records else "A0"

    def set_random_level():
        console.set_forecast(rng.randrange(3), level=rng.choice(["clear", "limit", "information", "alert"]))

    def sign_and_check():
        console.sign_bulletin()
        assert console.build_draft().is_published

    steps = [
        set_random_level,
        set_random_level,
        sign_and_check,
        lambda: console.run_action(alert_actions.raise_alert, None, "pm10", create_override()),
        lambda: console.run_action(alert_actions.amend_alert, choose_alert_id(), create_override()),
        lambda: console.run_action(
            alert_actions.cancel_alert, choose_alert_id(), ManualOverride("Over", "second.user")
        ),
        lambda: console.run_action(alert_actions.approve_alert, choose_alert_id(), "second.user"),
        lambda: console.run_action(alert_actions.approve_alert, choose_alert_id(), "second.user"),
        lambda: console.run_action(alert_actions.reject_alert, choose_alert_id(), "second.user"),
    ]
    for step_index in range(80):
        console.now += timedelta(seconds=1)
        try:
            rng.choice(steps)()
        except SmogcastError:
            continue
        assert find_contradictions(console) == [], step_index
    assert load_current(console).version > 5


def test_new_guidance_refuses_an_old_preview_and_is_reported(console):
    console.set_forecast(value=160)
    fingerprint = console.build_draft().fingerprint
    console.issue_no2_alert_guidance()
    guidance = console.load_guidance()
    with pytest.raises(ConflictError, match="changed after your preview"):
        console.run_action(sign_bulletin, guidance, "first.user", fingerprint)
    with console.open_store() as store:
        (change,) = find_guidance_changes(load_baseline(store, guidance.days[0], console.now), guidance)
    assert (change.after.pollutant, change.after.level) == ("no2", "alert")


def test_stale_guidance_gives_no_all_clear(console):
    console.now += timedelta(hours=3)
    assert "clear" not in {entry.level for entry in console.build_draft().bulletin.entries}


def test_discussion_is_flagged_when_the_forecast_changes(console):
    console.write_settings(alerts='languages = ["en", "pl"]')
    console.run_action(write_discussion, console.load_guidance(), "en", "Cold and still.\r\n", "first.user")
    draft = console.build_draft()
    assert [passage.language for passage in draft.bulletin.discussions["pl"]] == ["pl", "en"]
    assert draft.outdated_languages == []
    console.set_forecast(level="eu-pm10-alert")
    assert console.build_draft().outdated_languages == ["en"]


def test_channels_get_the_bulletin_and_only_staff_get_reminders_once(console, monkeypatch):
    monkeypatch.setenv("SECRET", "secret")
    with FakeServer() as server:
        channel = '[[alerts.channels]]\nname = "{0}"\ntype = "webhook"\nurl = "{1}/{0}"\nsecret_env = "SECRET"\n{2}\n'
        console.write_settings(
            tables=channel.format("staff", server.url, "")
            + channel.format("web", server.url, "public = true")
            + "[bulletin]\ndeadline_hours = 0"
        )
        for _ in range(2):
            run_service_jobs(console)
        console.set_forecast(value=160, reason="PRIVATE")
        console.sign_bulletin()
        console.issue_no2_alert_guidance()
        for _ in range(2):
            run_service_jobs(console)
        requests = server.pop_requests()
    payloads = {
        name: [json.loads(item.body) for item in requests if item.endpoint == name] for name in ("staff", "web")
    }
    types = {name: [item["type"] for item in items if item["type"] != "alert"] for name, items in payloads.items()}
    assert [name for name in types["staff"] if name != "reminder"] == ["bulletin_late", "bulletin", "guidance_changed"]
    assert types["web"] == ["bulletin"]
    assert payloads["web"][-1]["bulletin"]["highest"][1]["pollutants"][0]["value"] == 160
    assert not any(text in json.dumps(payloads["web"]) for text in ("PRIVATE", "first.user"))


def test_automatic_bulletin_waits_for_the_deadline_and_ignores_the_draft(console):
    console.write_settings(tables="[bulletin]\nautomatic = true\ndeadline_hours = 1")
    console.set_forecast(value=444)
    run_service_jobs(console)
    assert load_current(console).day.day == 9
    console.now += timedelta(minutes=40)
    for _ in range(2):
        run_service_jobs(console)
    automatic = load_current(console)
    assert (automatic.id, automatic.is_automatic, get_entry(automatic).source) == ("2024-02-10-v1", True, "guidance")
    assert list_warnings(console) == []


def test_commands_do_the_morning(console):
    def run_command(*arguments):
        return run_cli("bulletin", "--now", DEMO_NOW, *arguments, cwd=console.directory).out

    (console.directory / "text.txt").write_text("Mróz\r\ni cisza.", encoding="utf-16")
    run_command("set", "--value", 160, "--note", "Inversion", "--by", "first.user")
    run_command("discuss", "text.txt")
    preview = run_command()
    assert "DRAFT" in preview
    assert "Signing will also" in preview
    assert run_command("sign", preview.split()[-1], "--by", "first.user") == "Signed 2024-02-10-v1\n"
    assert "Mróz\ni cisza." in run_command("show")
    rows = json.loads(run_command("show", "--format", "json"))
    assert [row["value"] for row in rows if row["source"] == "forecaster"] == [160]
    assert "2024-02-10-v1" in run_command("list")
    output = run_cli("forecast", "--now", DEMO_NOW, cwd=console.directory).out
    assert "Model guidance" in output
    assert "2024-02-10-v1" in output


def test_scorecard_compares_the_signed_forecast_with_the_guidance(console):
    console.set_forecast(value=20)
    guidance_value = get_entry(console.sign_bulletin()).guidance.value
    rows = [f"2024-02-11T{hour:02}:00Z,market,{200 + hour % 2 * 20}" for hour in range(24)]
    (console.directory / "more.csv").write_text("\n".join(["time,station,pm10", *rows]))
    run_cli("import", "more.csv", cwd=console.directory)
    console.issue_no2_alert_guidance()
    console.now += timedelta(days=2)
    run_service_jobs(console)
    output = run_cli("bulletin", "scores", "--format", "json", "--now", console.now.isoformat(), cwd=console.directory)
    scores = {row["forecast"]: row for row in json.loads(output.out) if row["cases"] == "overridden"}
    assert (scores["signed"]["count"], scores["signed"]["too_low"], scores["signed"]["mean_error"]) == (1, 1, 190)
    assert scores["guidance"]["mean_error"] == pytest.approx(210 - guidance_value, abs=0.06)


def test_restore_keeps_newer_bulletins_and_does_not_revive_a_removed_user(console):
    run_cli("backup", "old.db", cwd=console.directory)
    signed = console.sign_bulletin()
    run_cli("users", "remove", "second.user", cwd=console.directory)
    run_cli("restore", "old.db", cwd=console.directory)
    assert load_current(console) == signed
    assert "second.user" not in run_cli("users", cwd=console.directory).out
    assert signed.id in run_cli("users", "audit", cwd=console.directory).out
