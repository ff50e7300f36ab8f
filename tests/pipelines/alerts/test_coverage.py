"""Every installation can raise an alert, or `status` says that it cannot."""

import json
from datetime import date
from types import SimpleNamespace

import pytest
from support.alert_issues import make_region
from support.service_harness import run_cli

from smogcast.models.core.region import Station
from smogcast.pipelines.alerts.coverage import find_coverage_gaps
from smogcast.pipelines.settings.alerts import AlertSettings

TODAY = date(2027, 1, 10)


@pytest.mark.parametrize(
    ("settings_text", "expected_labels"),
    [
        ("", []),
        ("pollutants = ['pm10', 'pm25', 'no2', 'o3', 'so2', 'co']\n[alerts]\nrule_sets = ['who']", []),
        ("[alerts]\nrule_sets = ['poland']", ["NO2"]),
        ("[alerts]\nrule_sets = []", ["PM10", "NO2"]),
        ("[alerts.rules]\neu-no2-alert.notify = false\neu-no2-information.valid_until = 2020-01-01", ["NO2"]),
    ],
)
def test_status_names_each_pollutant_without_an_alerting_rule(harness, settings_text, expected_labels):
    harness.write_settings(settings_text)
    checks = json.loads(run_cli("status", "--format", "json", cwd=harness.directory, check=False).out)
    details = [check["detail"] for check in checks if check["check"] == "alerts"]
    assert len(details) == len(expected_labels)
    assert all(label in detail for label, detail in zip(expected_labels, details, strict=True))


def test_zone_without_an_eligible_station_is_named(harness):
    region = make_region(Station("a", type="traffic", zone="Motorway"), Station("b", zone="Centre"))
    summary = SimpleNamespace(region=region, series_indices=[(0, 0), (1, 0)])
    (gap,) = find_coverage_gaps(harness.settings, [summary], TODAY)
    assert "PM10 in Motorway:" in gap


def test_who_thresholds_apply_only_where_no_other_rule_alerts():
    rules = AlertSettings(rule_sets=("poland", "who")).build_policy().rules
    alerting_ids = {rule.id for rule in rules if rule.sends_alerts}
    assert {"poland-pm10-alert", "who-no2-alert"} <= alerting_ids
    assert "who-pm10-alert" not in alerting_ids
