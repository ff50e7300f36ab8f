"""Delivery to real HTTP and SMTP servers on loopback."""

import base64
import hmac
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from standardwebhooks import Webhook
from support.alert_harness import WEBHOOK_SECRET, make_channel_toml, validate_cap_documents
from support.alert_issues import make_region, repeat_daily_means, run_detector

from smogcast.models.core.region import Station
from smogcast.pipelines.alerts import delivery
from smogcast.state import outbox


def test_webhook_payload_is_complete_and_passes_the_reference_verifier(harness, http_server, episode_outlooks):
    harness.write_settings(make_channel_toml("hook", "webhook", f"{http_server.url}/hook"))
    (message_id,) = harness.commit_alerts(episode_outlooks, 24)
    assert harness.deliver_alerts(24) == harness.deliver_alerts(24) == {}
    ((_, headers, body),) = http_server.requests
    payload = Webhook(WEBHOOK_SECRET).verify(body, headers)
    assert (payload["id"], payload["type"], payload["action"], payload["chance"]) == (message_id, "alert", "open", 1)
    assert payload["days"][1] == {"date": "2027-01-12", "outcome": "expected", "chance": 1, "peak": 60}
    text = payload["text"]["en"]
    assert text["headline"] == "town: PM10 information threshold may be exceeded (2027-01-12)"
    assert "daily mean above 50 µg/m³" in text["description"]
    assert "2027-01-12: expected, chance >99%, expected peak 60 µg/m³" in text["description"]
    assert "Groups at risk" in text["instruction"] and "Advice" in text["instruction"]


def test_secret_without_prefix_is_the_signing_key(harness, http_server, episode_outlooks, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "open sesame")
    harness.write_settings(make_channel_toml("hook", "webhook", http_server.url))
    harness.commit_alerts(episode_outlooks, 24)
    harness.deliver_alerts(24)
    ((_, headers, body),) = http_server.requests
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert base64.b64decode(headers["webhook-signature"][3:]) == hmac.digest(b"open sesame", signed, "sha256")


def test_retries_after_an_outage_preserve_order_and_ids(harness, http_server, smtp_server, episode_outlooks):
    harness.write_settings(
        make_channel_toml("hook", "webhook", f"{http_server.url}/hook"),
        make_channel_toml("mail", "apprise", smtp_server.url),
    )
    message_ids = harness.commit_alerts(episode_outlooks)
    http_server.stop()
    smtp_server.stop()
    assert harness.deliver_alerts(130).keys() == {"hook", "mail"}
    http_server.start()
    smtp_server.start()
    assert harness.deliver_alerts(130) == {} and not http_server.requests  # backing off
    http_server.get_status_code = lambda _: 503
    smtp_server.smtp_response = "451 Try later"
    assert harness.deliver_alerts(131).keys() == {"hook", "mail"}
    http_server.get_status_code = lambda _: 200
    smtp_server.smtp_response = "250 OK"
    assert harness.deliver_alerts(132) == {}
    assert http_server.list_message_ids("/hook") == smtp_server.list_message_ids() == [message_ids[0], *message_ids]
    assert not outbox.list_backlogs(harness.store)


def test_blocked_channel_times_out_without_delaying_others(harness, http_server, episode_outlooks, monkeypatch):
    harness.write_settings(
        *(make_channel_toml(name, "webhook", f"{http_server.url}/{name}") for name in ("hung", "good"))
    )
    message_ids = harness.commit_alerts(episode_outlooks)
    release = threading.Event()

    def get_status_code(path):
        if len(http_server.list_message_ids("/good")) == len(message_ids):
            release.set()
        if path == "/good":
            return 204
        return 503 if release.wait(60) else 500

    http_server.get_status_code = get_status_code
    assert harness.deliver_alerts(130) == {"hung": "the receiver answered with HTTP 503"}
    assert http_server.list_message_ids("/good") == message_ids
    release.clear()
    monkeypatch.setattr(delivery, "DELIVERY_TIMEOUT_SECONDS", 0.1)
    http_server.get_status_code = lambda _: release.wait(60) and 503
    assert harness.deliver_alerts(131) == {"hung": "the receiver did not answer in time"}
    release.set()


def test_sigkill_loses_no_alert_and_changes_no_id(harness, http_server, smtp_server):
    http_channels = (
        make_channel_toml("hook", "webhook", f"{http_server.url}/hook"),
        make_channel_toml("cap", "cap", f"{http_server.url}/cap", public=True),
    )
    harness.write_settings(*http_channels, make_channel_toml("mail", "apprise", smtp_server.url))
    command = [sys.executable, "-m", "support.alert_kills", harness.directory, "12"]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    trials = json.loads(process.stdout)
    assert sum(trial["killed"] for trial in trials) >= 10
    assert all(trial["recorded"] == trial["expected"] and not trial["backlogs"] for trial in trials)
    message_ids = [message_id for trial in trials for message_id in trial["expected"]]
    assert (
        set(http_server.list_message_ids("/hook"))
        == set(smtp_server.list_message_ids())
        == set(http_server.list_message_ids("/cap"))
        == set(message_ids)
    )
    validate_cap_documents(dict.fromkeys(http_server.list_bodies("/cap")))  # a repeat is byte-identical


SPECIAL_CHARACTER_NAMES = [
    "<script>alert(\"x\")</script> & ]]> 'q'",
    "Main\r\nBcc: other@example.org\r\n.\r\nSt\x00\x1b[31m\u2028",
    "{{ 7*7 }} %s @everyone <!channel> [x](y) Żółć 北京",
]


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES)
def test_special_characters_are_escaped_in_every_channel(harness, http_server, smtp_server, name):
    harness.write_settings(
        make_channel_toml("hook", "webhook", f"{http_server.url}/hook"),
        make_channel_toml("cap", "cap", folder="cap"),
        make_channel_toml("mail", "apprise", smtp_server.url),
        make_channel_toml("html", "apprise", f"{smtp_server.url}&format=html"),
        make_channel_toml("chat", "apprise", f"json://127.0.0.1:{http_server.port}/chat?format=markdown"),
    )
    harness.commit_alerts(
        run_detector(repeat_daily_means(60), region=make_region(Station(name, name, zone=name)), hours=[0])[1]
    )
    assert harness.deliver_alerts(0) == {}
    printable_name = "".join(character if character.isprintable() else " " for character in name)

    (hook,) = http_server.list_payloads("/hook")
    assert hook["zone"] == hook["stations"][0]["name"] == name
    (file,) = (harness.directory / "cap").iterdir()
    (cap,) = validate_cap_documents([file.read_bytes()])
    assert cap["areaDesc"] == printable_name and f"Stations: {printable_name}".strip() in cap["description"]

    text_email, html_email = sorted(smtp_server.emails, key=lambda message: message.is_multipart())
    assert "Bcc" not in text_email and text_email["To"] == "duty@example.org"
    assert (
        text_email["Subject"].replace("\u200b", "").split()[: len(printable_name.split()) - 1]
        == printable_name.split()[:-1]
    )
    assert text_email.get_content_type() == "text/plain"
    assert "<script" not in html_email.get_body(["html"]).get_content()
    assert "49" not in text_email["Subject"]

    (chat,) = http_server.list_payloads("/chat")
    for markup in ("<script>", "@everyone", "<!channel>", "](y)", "\r", "\x1b"):
        assert markup not in chat["message"] + chat["title"]
    assert "\x1b" not in harness.run_alerts_command(0).out and len(harness.run_alerts_command(0).out.splitlines()) == 2


def test_errors_include_the_cause_and_omit_the_url(harness, http_server, episode_outlooks, monkeypatch, caplog):
    monkeypatch.setenv("ODD_URL", "nonsense://TOKEN")
    monkeypatch.setenv("HOOK_URL", f"{http_server.url}/TOKEN")
    monkeypatch.delenv("UNSET_URL", raising=False)
    (harness.directory / "file").touch()
    http_server.get_status_code = lambda _: 404
    harness.write_settings(
        make_channel_toml("unset", "webhook", url_env="UNSET_URL"),
        make_channel_toml("odd", "webhook", url_env="ODD_URL"),
        make_channel_toml("chat", "apprise", url_env="ODD_URL"),
        make_channel_toml("gone", "webhook", url_env="HOOK_URL"),
        make_channel_toml("folder", "cap", folder="file/cap"),
    )
    harness.commit_alerts(episode_outlooks, 24)
    errors = harness.deliver_alerts(24)
    causes = {"unset": "UNSET_URL", "odd": "not an http", "chat": "Apprise", "gone": "404", "folder": "cannot write"}
    assert all(cause in errors[name] for name, cause in causes.items())
    assert "TOKEN" not in f"{errors} {outbox.list_backlogs(harness.store)} {caplog.text}"


def test_entries_of_a_removed_channel_are_kept_for_a_day(harness, http_server, episode_outlooks):
    harness.write_settings(make_channel_toml("hook", "webhook", http_server.url))
    harness.commit_alerts(episode_outlooks, 24)
    harness.write_settings()
    harness.deliver_alerts(30)
    assert outbox.list_backlogs(harness.store)
    harness.deliver_alerts(50)
    assert not outbox.list_backlogs(harness.store) and not http_server.requests


def test_test_command_sends_to_each_channel_and_records_nothing(harness, http_server, smtp_server):
    http_channels = (
        make_channel_toml("hook", "webhook", f"{http_server.url}/hook"),
        make_channel_toml("cap", "cap", f"{http_server.url}/cap", public=True),
    )
    harness.write_settings(*http_channels, make_channel_toml("mail", "apprise", smtp_server.url))
    assert harness.run_alerts_command(0, "test").out.count("delivered") == 3
    assert (
        http_server.list_payloads("/hook")[0]["type"] == "test"
        and validate_cap_documents(http_server.list_bodies("/cap"))[0]["status"] == "Test"
    )
    assert "test" in smtp_server.emails[0]["Subject"] and not harness.list_alert_rows(0, "--all")
    http_server.get_status_code = lambda _: 500
    failed = harness.run_alerts_command(0, "test", "hook", check=False)
    assert failed.code == 1 and "HTTP 500" in failed.out
