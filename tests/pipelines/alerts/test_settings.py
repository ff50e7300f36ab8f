"""Rules and templates as users write them."""

import re
from pathlib import Path

import pytest
from support.alert_harness import make_channel_toml, validate_cap_documents
from support.alert_issues import list_actions, repeat_daily_means, run_detector

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.alerts.rendering import BUILTIN_TEMPLATES_DIRECTORY
from smogcast.pipelines.settings.alerts import RULE_SETS_DIRECTORY, AlertSettings


def build_rules(**settings):
    return {rule.id: rule for rule in AlertSettings(**settings).build_policy().rules}


def test_every_builtin_rule_has_a_source_and_runs():
    builtin_rules = build_rules(rule_sets=[path.stem for path in RULE_SETS_DIRECTORY.iterdir()])
    assert {name.split("-")[0] for name in builtin_rules} >= {"eu", "who", "poland", "france"}
    assert all(rule.source for rule in builtin_rules.values())
    assert list_actions(run_detector(repeat_daily_means(200), builtin_rules.values(), hours=[0])[1]) == [(0, "open")]


@pytest.mark.parametrize(
    ("rule_set", "daily_means", "expected_rule_ids"),
    [
        ("eu", (10, 90, 10), []),
        ("eu", (91, 91, 10), ["eu-pm10-information"]),
        ("eu", (91, 91, 91), ["eu-pm10-information", "eu-pm10-alert"]),
        ("poland", (101, 150, 151), ["poland-pm10-information", "poland-pm10-alert"]),
        ("france", (51, 10, 51), ["france-pm10-information"]),
        ("france", (51, 51, 81), ["france-pm10-information", "france-pm10-persistence", "france-pm10-alert"]),
        ("who", (100, 100, 100), []),
        ("who", (101, 101, 500), ["who-pm10-information", "who-pm10-alert"]),
    ],
)
def test_rule_set_triggers_the_expected_rules(rule_set, daily_means, expected_rule_ids):
    _, outlooks = run_detector(
        repeat_daily_means(10, 10, *daily_means), build_rules(rule_sets=[rule_set]).values(), hours=range(9, 120, 24)
    )
    assert (
        list(dict.fromkeys(message.threshold.id for outlook in outlooks.values() for message in outlook.messages))
        == expected_rule_ids
    )


def test_settings_add_override_and_disable_rules(harness):
    harness.write_settings("""[alerts.rules]
        smog = { pollutant = "pm10", kind = "alert", threshold = 120, period = "day", valid_from = 2027-01-01 }
        eu-pm10-alert = { days = 1 }
        eu-no2-information = { enabled = false }""")
    rows_by_id = {row["id"]: row for row in harness.list_alert_rows(0, "rules")}
    assert (rows_by_id["smog"]["threshold"], rows_by_id["smog"]["valid_from"], rows_by_id["smog"]["notify"]) == (
        120,
        "2027-01-01",
        True,
    )
    assert (
        rows_by_id["eu-pm10-alert"]["days"] == 1 and "changed in the settings" in rows_by_id["eu-pm10-alert"]["source"]
    )
    assert "eu-no2-information" not in rows_by_id


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[alerts]\nrule_sets = ['mars']", "france"),
        ("[alerts]\ntrigger = 50", "trigger"),
        ("[alerts]\ntrigger = true", "trigger"),
        ("[alerts.rules]\neu-pm10-alert = { enabled = 'flase' }", "enabled must be"),
        ("[alerts.rules]\neu-pm10-alert = { notify = 'false' }", "notify"),
        ("[alerts.rules]\neu-pm10-alert = { station_types = [] }", "matches no station"),
        ("[alerts.rules]\neu-pm10-alrt = { days = 1 }", "none of the rule sets"),
        ("[alerts.rules]\neu-pm10-alert = { day = 1 }", "no key 'day'"),
        ("[alerts.rules]\neu-pm10-alert = { days = 9 }", "days must be"),
        ("[alerts.rules]\neu-pm10-alert = { threshold = nan }", "threshold must"),
        ("[alerts.rules]\neu-pm10-alert = { threshold = 'high' }", "threshold"),
        ("[alerts.rules]\neu-pm10-alert = { capture = 75 }", "0.75"),
        ("[alerts.rules]\neu-pm10-alert = { pollutant = 'PM10' }", "pm10"),
        ("[alerts.rules]\neu-pm10-alert = { station_types = ['kerb'] }", "traffic"),
        (make_channel_toml("a", "webhook"), "exactly one of"),
        (make_channel_toml("a", "cap", folder="x") * 2, "same name"),
    ],
)
def test_invalid_settings_report_their_cause(harness, toml, cause):
    with pytest.raises(SmogcastError, match=re.escape(cause)):
        harness.write_settings(toml)


@pytest.mark.parametrize(("value", "expected"), [("false", False), ("no", False), (0, False), ("true", True)])
def test_enabled_is_parsed_like_other_booleans(value, expected):
    assert ("eu-pm10-alert" in build_rules(rules={"eu-pm10-alert": {"enabled": value}})) == expected


def test_documented_settings_load(harness):
    manual = (Path(__file__).parents[3] / "docs" / "alerts.md").read_text("utf-8")
    harness.write_settings(*re.findall(r"```toml\n(.*?)```", manual, re.DOTALL))
    assert harness.routing.operator_queues and harness.routing.public_queues and harness.settings.alerts.rules


@pytest.fixture
def czech_template_path(harness, http_server):
    """Configure Czech and English, and return the path of the Czech template, which does not exist yet."""
    harness.write_settings(
        "[alerts]\nlanguages = ['cs', 'en']\ntemplates = 'words'\nexercise = true",
        make_channel_toml("cap", "cap", http_server.url),
    )
    (harness.directory / "words").mkdir()
    return harness.directory / "words" / "cs.j2"


def test_each_language_has_a_cap_info_block(harness, http_server, episode_outlooks, czech_template_path):
    czech_template_path.write_text(
        (BUILTIN_TEMPLATES_DIRECTORY / "en.j2").read_text("utf-8").replace("Place", "Umístění"),
        "utf-8-sig",
        newline="\r\n",
    )
    harness.commit_alerts(episode_outlooks, 24)
    harness.deliver_alerts(24)
    (document,) = validate_cap_documents(http_server.list_bodies("/"))
    assert (document["language"], document["status"]) == ("cs", "Exercise") and "Umístění: town" in document[
        "description"
    ]
    assert http_server.list_bodies("/")[0].count(b"<info>") == 2 and document["headline"].startswith("EXERCISE")


@pytest.mark.parametrize("mistake", [None, ("{% endset %}", ""), ("day.outcome", "day.wynik")])
def test_invalid_template_fails_the_test_command_but_not_delivery(
    harness, http_server, episode_outlooks, czech_template_path, mistake
):
    if mistake:
        czech_template_path.write_text(
            (BUILTIN_TEMPLATES_DIRECTORY / "en.j2").read_text("utf-8").replace(*mistake), "utf-8"
        )
    assert "cs.j2" in harness.run_alerts_command(0, "test", check=False).err
    harness.commit_alerts(episode_outlooks, 24)
    assert harness.deliver_alerts(24) == {}
    assert validate_cap_documents(http_server.list_bodies("/"))[0]["language"] == "en"
