"""Advice, headlines, manual levels and the hint on suspect stations."""

from copy import replace
from types import SimpleNamespace

import pytest
from support.alert_harness import get_time_at, make_channel_toml
from support.alert_issues import MIDNIGHT_HOUR

from smogcast.models.alerts.messages import AlertMessage, DayOutlook
from smogcast.models.alerts.records import AlertRecord
from smogcast.models.alerts.rules import Threshold
from smogcast.models.core.region import Station
from smogcast.pipelines.alerts.rendering import render_alert_text
from smogcast.state import alerts

THRESHOLD = Threshold("eu-pm10-information", "pm10", "information", 90.0, "day")
NORMAL_ADVICE = "Normal outdoor activity"


def create_message(action, peaks, probability=0.0):
    outcome = "expected" if probability >= 0.5 else "not expected"
    outlook = tuple(
        DayOutlook(MIDNIGHT_HOUR + 24 * index, outcome, probability, peak) for index, peak in enumerate(peaks)
    )
    is_open = action not in ("clear", "withdraw", "cancel")
    period = MIDNIGHT_HOUR, MIDNIGHT_HOUR + 48
    return AlertMessage("e.1", "e", action, is_open, "town", THRESHOLD, *period, probability=probability, days=outlook)


def render_text(harness, message, **options):
    record = AlertRecord(message, 1, "town", MIDNIGHT_HOUR, False, 0, 1, "pending")
    (text,) = render_alert_text(record, harness.settings, **options).values()
    return text


@pytest.mark.parametrize("rule_set", ["eu", "poland", "who"])
@pytest.mark.parametrize("peaks", [(66, 87, 70), (20, 20, 60), (55, 20, 20)])
def test_all_clear_advises_normal_activity_only_below_the_limit(harness, rule_set, peaks):
    harness.write_settings(f"[alerts]\nrule_sets = ['{rule_set}']")
    text = render_text(harness, create_message("clear", peaks))
    assert NORMAL_ADVICE not in text.instruction
    assert "those at risk should cut down" in text.instruction
    assert "all clear" not in text.headline
    control = render_text(harness, create_message("clear", (20, 30, 40)))
    assert NORMAL_ADVICE in control.instruction
    assert "all clear" in control.headline


@pytest.mark.parametrize("action", ["unknown", "withdraw", "cancel"])
@pytest.mark.parametrize("peaks", [(), (20, 20, 20), (70, 70, 70)])
def test_other_actions_never_advise_normal_activity(harness, action, peaks):
    instruction = render_text(harness, create_message(action, peaks)).instruction
    assert "at risk" in instruction
    assert NORMAL_ADVICE not in instruction


@pytest.mark.parametrize(("peak", "is_for_everyone"), [(100, False), (240, True)])
def test_advice_in_a_warning_follows_the_peak(harness, peak, is_for_everyone):
    instruction = render_text(harness, create_message("open", (peak,), probability=0.9)).instruction
    assert ("everyone" in instruction) == is_for_everyone


@pytest.mark.parametrize("action", ["update", "ease"])
@pytest.mark.parametrize(("probability", "is_possible"), [(0.0, False), (0.3, True), (0.9, True)])
def test_headline_agrees_with_the_probability(harness, action, probability, is_possible):
    headline = render_text(harness, create_message(action, (60, 60), probability)).headline
    assert ("be exceeded" in headline) == is_possible


def test_template_without_the_new_variables_gives_no_false_advice(harness):
    harness.write_settings("[alerts]\nlanguages = ['pl']\ntemplates = '.'")
    parts = {"event": "smog", "headline": "koniec", "description": "opis", "instruction": "bez ograniczen"}
    (harness.directory / "pl.j2").write_text("".join(f"{{% set {name} = '{text}' %}}" for name, text in parts.items()))
    assert render_text(harness, create_message("clear", (20, 20)))._asdict() == parts
    elevated = render_text(harness, create_message("clear", (80, 80)))
    assert elevated.headline == "koniec"
    assert "those at risk" in elevated.instruction
    suspect = replace(create_message("open", (200,), 1.0), suspect_stations=(Station("a", "Old Works"),))
    assert "Old Works" in render_text(harness, suspect, is_internal=True).instruction
    assert render_text(harness, suspect)._asdict() == parts


def test_suspect_stations_reach_the_approver_and_not_the_public(harness, http_server):
    audiences = {"own": False, "public": True}
    harness.write_settings(
        *(
            make_channel_toml(f"{audience}-{kind}", kind, f"{http_server.url}/{audience}", public=is_public)
            for audience, is_public in audiences.items()
            for kind in ("webhook", "cap")
        )
    )
    message = replace(create_message("open", (200,), 1.0), suspect_stations=(Station("works", "Old works"),))
    outlook = SimpleNamespace(messages=[message], open_episodes=[("e", "town", THRESHOLD)])
    alerts.commit_alerts(harness.store, "town", MIDNIGHT_HOUR, outlook, harness.routing, get_time_at(0).timestamp())
    assert harness.list_alert_rows(0)[0]["suspect"] == "works"
    assert "works" in harness.run_alerts_command(0).out
    assert "Old works" in harness.run_alerts_command(0, "show", message.id).out
    harness.run_alerts_command(0, "approve", message.id)
    assert [b"Old works" in body for body in http_server.list_bodies("/own")] == [True, True]
    assert [b"works" in body for body in http_server.list_bodies("/public")] == [False, False]


def test_level_that_matches_several_rules_is_an_error(harness, episode_outlooks):
    harness.write_settings("[alerts]\nrule_sets = ['eu', 'poland']")
    (message_id,) = harness.commit_alerts(episode_outlooks, 24)
    error = harness.run_alerts_command(25, "amend", message_id, "--level", "alert", "--note", "dust", check=False).err
    assert "eu-pm10-alert" in error
    assert "poland-pm10-alert" in error
    for rule_id, value in (("poland-pm10-alert", 150), ("eu-pm10-alert", 90)):
        amendment_id = harness.run_alerts_command(
            25, "amend", message_id, "--level", rule_id, "--note", "dust"
        ).out.strip()
        text = harness.run_alerts_command(25, "show", amendment_id).out
        assert f"alert threshold ({value} µg/m³, daily mean)" in text
        assert "days running" not in text
