"""Exceedance probabilities, and their rows and metrics from `AlertOutlook`."""

from copy import replace

import numpy as np
import pytest
from support.alert_issues import ALERT_RULE, INFORMATION_RULE, MIDNIGHT_HOUR, make_issue, make_region

from smogcast.models.alerts.detection import AlertOutlook, AlertPolicy, AssessedIssue, DetectorState, detect_episodes
from smogcast.models.alerts.rules import Rule
from smogcast.models.core.region import Station
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.influx.diagnostics import _build_alert_tables

HOURLY_RULE = Rule("hour", "pm10", "information", 200, "hour")


def compute_rows_by_day(rule, issue, station=""):
    rows = detect_episodes(None, issue, AlertPolicy((rule,)))[1].to_rule_rows(issue.region)
    return {row["day"]: row for row in rows if row["station"] == station}


def make_constant_trajectories(*values):
    """Return one constant trajectory for each value."""
    return np.array(values, float)[:, None, None]


def test_todays_mean_joins_the_hours_measured_to_the_hours_forecast():
    # Nine hours of 100 need 20.8 in the other fifteen to reach 50.5.
    rows = compute_rows_by_day(
        INFORMATION_RULE, make_issue(MIDNIGHT_HOUR + 9, [100] * 9, make_constant_trajectories(10, 20, 21, 60))
    )
    assert [(row["chance"], row["outcome"]) for row in rows.values()] == [
        (0.5, "expected"),
        (0.25, "not expected"),
        (0.25, "not expected"),
    ]
    assert rows["today"]["peak"] == pytest.approx((900 + 15 * 27.75) / 24, abs=0.05)
    assert [row["date"] for row in rows.values()] == ["2027-01-10", "2027-01-11", "2027-01-12"]


def test_a_run_may_begin_in_measured_hours():
    issue = make_issue(
        MIDNIGHT_HOUR + 9,
        [200.5, 200.5],
        np.where(np.arange(72)[:, None] == 0, make_constant_trajectories(150, 250), 10),
    )
    assert compute_rows_by_day(replace(HOURLY_RULE, hours=3), issue)["today"]["chance"] == 0.5


def test_a_run_of_days_joins_a_measured_day_to_a_forecast_day():
    rule = replace(INFORMATION_RULE, days=2)
    probabilities = [
        compute_rows_by_day(rule, make_issue(MIDNIGHT_HOUR, [past] * 24, make_constant_trajectories(10, 60)))["today"][
            "chance"
        ]
        for past in (40, 60)
    ]
    assert probabilities == [0, 0.5]


@pytest.mark.parametrize(
    "rule",
    [
        INFORMATION_RULE,
        replace(INFORMATION_RULE, days=2, stations=2),
        replace(HOURLY_RULE, threshold=70, hours=3, stations=2),
    ],
)
def test_probabilities_equal_a_count_over_trajectories(rule):
    generator = np.random.default_rng(1)
    past = generator.uniform(40, 60, (33, 3))
    forecast = generator.normal(48, 12, (60, 1, 1)) + generator.normal(0, 15, (60, 72, 3))

    def is_exceeded(hours, day):
        if rule.period == "day":
            return sum(hours[24 * day : 24 * day + 24].mean(0) >= 50.5) >= rule.stations
        return any(sum((hours[end - 2 : end + 1] >= 70.5).all(0)) >= 2 for end in range(24 * day, 24 * day + 24))

    trajectories = [np.vstack([past, trajectory]) for trajectory in forecast]
    expected = [
        np.mean([all(is_exceeded(trajectory, day - lag) for lag in range(rule.days)) for trajectory in trajectories])
        for day in (1, 2, 3)
    ]
    rows = compute_rows_by_day(rule, make_issue(MIDNIGHT_HOUR + 9, past, forecast, make_region("a", "b", "c")))
    assert [row["chance"] for row in rows.values()] == [
        # Beyond the first and the ninth decile, a fitted tail replaces the count.
        pytest.approx(share, abs=1e-3 if 0.1 < share < 0.9 else 0.02)
        for share in expected
    ]
    assert 0 < expected[1] < 1


def test_hours_within_the_feed_lag_are_not_a_gap():
    row = compute_rows_by_day(INFORMATION_RULE, make_issue(MIDNIGHT_HOUR + 12, [20] * 4 + [np.nan] * 8, 20))["today"]
    assert (row["outcome"], row["peak"]) == ("not expected", 20)


def test_a_silent_station_leaves_its_zone_unknown_until_it_counts_as_out_of_service():
    def compute_outcomes(missing_hours, forecast=10):
        issue = make_issue(
            MIDNIGHT_HOUR + 12, np.c_[[10] * missing_hours, [np.nan] * missing_hours], forecast, make_region("a", "b")
        )
        return {row["outcome"] for row in compute_rows_by_day(INFORMATION_RULE, issue).values()}

    assert compute_outcomes(10) == compute_outcomes(191) == {"unknown"}
    assert compute_outcomes(30, forecast=200) == {"expected"}
    assert compute_outcomes(192) == {"not expected"}
    issue_without_readings = make_issue(MIDNIGHT_HOUR, [np.nan] * 192)
    assert {row["outcome"] for row in compute_rows_by_day(INFORMATION_RULE, issue_without_readings).values()} == {
        "unknown"
    }


def test_zones_are_assessed_separately_and_a_station_without_the_pollutant_has_no_row():
    region = make_region(Station("a", zone="east"), Station("b", zone="west"), Station("c", zone="west"))
    issue = make_issue(MIDNIGHT_HOUR, [], [90, 10, 500], region, is_measured=[True, True, False])
    rows = detect_episodes(None, issue, AlertPolicy((INFORMATION_RULE,)))[1].to_rule_rows(region)
    assert {(row["zone"], row["station"]): row["chance"] for row in rows} == {
        ("east", "a"): 1,
        ("east", ""): 1,
        ("west", "b"): 0,
        ("west", ""): 0,
    }


def test_a_suspect_high_reading_is_listed_and_gives_one_notice():
    policy = AlertPolicy((INFORMATION_RULE, ALERT_RULE))
    state = None
    messages = []
    for hours in (8, 9):
        state, outlook = detect_episodes(
            state, make_issue(MIDNIGHT_HOUR + hours, [999] * hours, keep_quality_flags=True), policy
        )
        messages += outlook.messages
    span = {"start": "2027-01-10T00:00:00Z", "stop": "2027-01-10T09:00:00Z"}
    assert outlook.to_suspect_reading_rows() == [{"station": "a", "pollutant": "pm10", **span, "value": 999}]
    assert [(message.action, message.peak) for message in messages] == [("doubt", 999)]
    assert outlook.to_rule_rows(make_region())[0]["outcome"] == "unknown"


def test_a_sudden_real_peak_is_not_flagged():
    fireworks = make_issue(MIDNIGHT_HOUR + 4, [1894, 999, 999, 600], keep_quality_flags=True)
    assert compute_rows_by_day(INFORMATION_RULE, fireworks)["today"]["chance"] == 1


def test_metric_tables_hold_probabilities_and_the_level_of_open_episodes():
    issue = make_issue(MIDNIGHT_HOUR, [], make_constant_trajectories(10, 60, 60, 60))
    _, outlook = detect_episodes(None, issue, AlertPolicy((INFORMATION_RULE, ALERT_RULE)))
    tables = {table.name: table for table in _build_alert_tables(AssessedIssue.extend(issue, outlook))}
    assert tables["zone_chance"].tags["rule"] == ("info",) * 3 + ("alert",) * 3
    assert tables["zone_chance"].fields["chance"].tolist() == [0.75] * 3 + [0] * 3
    assert tables["episode"].fields["level"].tolist() == [2]


@pytest.mark.parametrize("rules", [(INFORMATION_RULE, ALERT_RULE), ()])
def test_state_outlook_and_policy_round_trip_through_msgpack(rules):
    policy = AlertPolicy(rules)
    state, outlook = detect_episodes(None, make_issue(MIDNIGHT_HOUR, [60] * 24, 60), policy)
    assert decode_msgpack(encode_msgpack(state), DetectorState) == state
    assert decode_msgpack(encode_msgpack(policy), AlertPolicy) == policy
    assert decode_msgpack(encode_msgpack(outlook), AlertOutlook).to_rule_rows(make_region()) == outlook.to_rule_rows(
        make_region()
    )
