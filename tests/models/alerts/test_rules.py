"""Rule evaluation: boundary cases, and properties checked against a reference implementation."""

from copy import replace
from datetime import UTC, date, datetime
from fractions import Fraction
from math import floor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.alert_issues import INFORMATION_RULE, MIDNIGHT_HOUR, make_issue, make_region

from smogcast.models.alerts.assessment import TODAY_INDEX, AssessmentInputs, Outcome, assess_rules
from smogcast.models.alerts.rules import Rule
from smogcast.models.core.region import Station
from smogcast.models.hours import to_hour

GAP = np.nan
HOURLY_RULE = Rule("hour", "pm10", "information", 200, "hour")
THREE_HOUR_RULE = replace(HOURLY_RULE, hours=3)
EIGHT_HOUR_RULE = Rule("8h", "pm10", "limit", 120, "8h")


def assess_last_two_days(rule, hours, region=None, midnight=MIDNIGHT_HOUR, **options):
    """Return the zone's outcomes for the two days before `midnight`, assessed at noon. `hours` end at `midnight`."""
    hours = np.array(hours, float).reshape(len(hours), -1)
    past = np.vstack([hours, np.full((12, hours.shape[1]), 10.0)])
    (assessment,) = assess_rules(
        AssessmentInputs(make_issue(midnight + 12, past, region=region, **options)), (rule,), 0.5
    )
    return [Outcome(outcome).label for outcome in assessment.outcome[TODAY_INDEX - 2 : TODAY_INDEX, -1]]


def assess_yesterday(*arguments, **options):
    return assess_last_two_days(*arguments, **options)[1]


def make_day(values, start_index=8):
    hours = np.full(24, 10.0)
    hours[start_index : start_index + len(values)] = values
    return hours


@pytest.mark.parametrize(
    ("changes", "mean", "outcome"),
    [
        ({}, 50.0, "not exceeded"),
        ({}, 50.4, "not exceeded"),
        ({}, 50.499, "not exceeded"),
        ({}, 50.5, "exceeded"),
        ({"rounding": "truncate"}, 50.9, "not exceeded"),
        ({"rounding": "truncate"}, 51.0, "exceeded"),
        ({"rounding": "none"}, 50.0, "not exceeded"),
        ({"rounding": "none"}, 50.01, "exceeded"),
        ({"threshold": 37.5}, 37.54, "not exceeded"),
        ({"threshold": 37.5}, 37.55, "exceeded"),
    ],
)
def test_a_mean_is_rounded_once_at_the_thresholds_precision(changes, mean, outcome):
    assert assess_yesterday(replace(INFORMATION_RULE, **changes), [mean] * 24) == outcome


def test_hours_are_not_rounded_before_the_mean():
    assert assess_yesterday(INFORMATION_RULE, [50.4] * 20 + [51.0] * 4) == "exceeded"
    assert assess_yesterday(INFORMATION_RULE, [50.5] * 20 + [50.0] * 4) == "not exceeded"


@pytest.mark.parametrize(("value", "expected"), [(20, "not exceeded"), (300, "exceeded")])
def test_a_daily_mean_needs_18_hours(value, expected):
    assert assess_yesterday(INFORMATION_RULE, [value] * 18 + [GAP] * 6) == expected
    assert assess_yesterday(INFORMATION_RULE, [value] * 17 + [GAP] * 7) == "unknown"


def test_a_rule_may_require_20_hours():
    rule = replace(INFORMATION_RULE, capture=0.83)
    assert [assess_yesterday(rule, [GAP] * (24 - n) + [20] * n) for n in (19, 20)] == ["unknown", "not exceeded"]


@pytest.mark.parametrize(
    ("values", "outcome"),
    [
        ([250, 250, 250], "exceeded"),
        ([250, 250, 200.4], "not exceeded"),
        ([250, 250, 10, 250], "not exceeded"),
        ([250, GAP, 250], "unknown"),
        ([250, 250, GAP, 250], "unknown"),
        ([250, 10, GAP, 10], "not exceeded"),
        ([250, 250, 250, GAP], "exceeded"),
    ],
)
def test_a_gap_neither_completes_nor_breaks_a_run_of_three_hours(values, outcome):
    assert assess_yesterday(THREE_HOUR_RULE, make_day(values)) == outcome


def test_a_run_across_midnight_counts_for_the_day_on_which_it_is_complete():
    assert assess_last_two_days(THREE_HOUR_RULE, [*make_day([250, 250], 22), *make_day([250], 0)]) == [
        "not exceeded",
        "exceeded",
    ]


def test_an_8_hour_mean_needs_6_hours_and_belongs_to_the_day_on_which_it_ends():
    assert assess_last_two_days(EIGHT_HOUR_RULE, [*make_day([125] * 7, 17), *make_day([125], 0)]) == [
        "not exceeded",
        "exceeded",
    ]
    assert assess_yesterday(EIGHT_HOUR_RULE, make_day([125] * 3 + [GAP] * 2 + [125] * 3)) == "exceeded"
    assert assess_yesterday(EIGHT_HOUR_RULE, make_day([125] * 3 + [GAP] * 3 + [125] * 2)) == "not exceeded"


def test_a_days_highest_8_hour_mean_needs_18_running_means():
    # A gap of n hours invalidates the n + 3 windows that hold three or more of them.
    assert [assess_yesterday(EIGHT_HOUR_RULE, make_day([GAP] * n)) for n in (3, 4)] == ["not exceeded", "unknown"]


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
def test_the_legal_day_has_24_hours_at_both_clock_changes(day):
    region = make_region(timezone="Europe/Warsaw", day_offset=1)
    midnight = to_hour(pd.Timestamp(day, tz="+01:00") + pd.Timedelta(days=1))
    # The mean is 50.5 only if both the first and the last hour count, and no other.
    assert assess_last_two_days(INFORMATION_RULE, [0] * 24 + [606] + [0] * 22 + [606], region, midnight) == [
        "not exceeded",
        "exceeded",
    ]


def test_a_rule_may_have_a_day_boundary_of_its_own():
    hours = [0] * 20 + [400] * 4
    assert assess_yesterday(INFORMATION_RULE, hours) == "exceeded"
    assert assess_yesterday(replace(INFORMATION_RULE, day_offset=3), hours) == "not exceeded"


def test_a_rule_may_require_two_consecutive_days():
    rule = replace(INFORMATION_RULE, days=2)
    assert assess_last_two_days(rule, [60] * 48) == ["not exceeded", "exceeded"]
    assert assess_yesterday(rule, [GAP] * 24 + [60] * 24) == "unknown"


@pytest.mark.parametrize(
    ("second", "outcome"),
    [(make_day([250]), "exceeded"), (make_day([250], 9), "not exceeded"), (make_day([GAP]), "unknown")],
)
def test_two_stations_must_be_above_at_once(second, outcome):
    assert (
        assess_yesterday(replace(HOURLY_RULE, stations=2), np.c_[make_day([250]), second], make_region("a", "b"))
        == outcome
    )


def test_a_zone_with_too_few_stations_is_unknown():
    assert assess_yesterday(replace(HOURLY_RULE, stations=2), make_day([])) == "unknown"
    assert assess_yesterday(HOURLY_RULE, make_day([]), make_region(Station("kerb", type="traffic"))) == "unknown"


def test_a_kerbside_station_counts_for_limits_but_by_default_not_for_alerts():
    hours = np.c_[[20] * 24, [90] * 24]
    region = make_region("park", Station("kerb", type="traffic"))
    assert assess_yesterday(INFORMATION_RULE, hours, region) == "not exceeded"
    assert assess_yesterday(replace(INFORMATION_RULE, kind="limit"), hours, region) == "exceeded"
    assert assess_yesterday(replace(INFORMATION_RULE, station_types=("traffic",)), hours, region) == "exceeded"


@pytest.mark.parametrize("rule", [INFORMATION_RULE, HOURLY_RULE, EIGHT_HOUR_RULE])
def test_flagged_readings_give_no_all_clear(rule):
    assert assess_yesterday(rule, make_day([-999] * 7), keep_quality_flags=True) == "unknown"
    assert assess_yesterday(rule, make_day([25] * 8), keep_quality_flags=True) == "unknown"
    # One hour would not breach the capture, but this one may have been real.
    assert assess_yesterday(rule, make_day([25_000])) == "unknown"


def test_a_rule_applies_between_its_dates():
    rules = (
        replace(INFORMATION_RULE, valid_until=date(2029, 12, 31)),
        replace(INFORMATION_RULE, valid_from=date(2030, 1, 1)),
    )

    def list_days_in_force(*day):
        assessments = assess_rules(AssessmentInputs(make_issue(to_hour(datetime(*day, tzinfo=UTC)))), rules, 0.5)
        return [assessment.is_in_force[TODAY_INDEX:].tolist() for assessment in assessments]

    assert list_days_in_force(2029, 12, 31) == [[True, False, False], [False, True, True]]
    assert list_days_in_force(2030, 1, 1) == [[True, True, True]]


def list_valid_windows(rule, hours):
    """Return the valid values of each of yesterday's valid averaging windows."""
    width = {"hour": 1, "8h": 8, "day": 24}[rule.period]
    windows = [hours[end - width : end] for end in ([48] if rule.period == "day" else range(25, 49))]
    valid = [[value for value in window if value is not None] for window in windows]
    return [values for values in valid if len(values) >= width * 0.75]


TENTHS = st.one_of(st.none(), st.integers(495, 515), st.integers(0, 600))
PERIODS = st.sampled_from(["hour", "8h", "day"])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(PERIODS, st.lists(TENTHS, min_size=48, max_size=48))
def test_outcomes_agree_with_exact_arithmetic(period, tenths):
    rule = replace(INFORMATION_RULE, period=period)
    means = [Fraction(sum(values), 10 * len(values)) for values in list_valid_windows(rule, tenths)]
    has_capture = len(means) >= (1 if period == "day" else 18)
    is_above = any(floor(mean + Fraction(1, 2)) > 50 for mean in means)
    expected = "not exceeded" if has_capture else "unknown"
    if is_above:
        expected = "exceeded"
    assert assess_yesterday(rule, [GAP if value is None else value / 10 for value in tenths]) == expected


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([INFORMATION_RULE, HOURLY_RULE, THREE_HOUR_RULE, EIGHT_HOUR_RULE]),
    st.sets(st.integers(0, 23), min_size=7),
    st.sampled_from([GAP, -999, -500, 1e5]),
    st.integers(0, 47),
    st.floats(0, 300),
)
def test_a_day_with_insufficient_capture_is_never_reported_as_not_exceeded(
    rule, missing_hours, invalid_value, hours_since_midnight, level
):
    past = np.random.default_rng(hours_since_midnight).uniform(0, level, (24 + hours_since_midnight, 2))
    past[list(missing_hours), 0] = invalid_value
    (assessment,) = assess_rules(
        AssessmentInputs(make_issue(MIDNIGHT_HOUR + hours_since_midnight, past, region=make_region("a", "b"))),
        (rule,),
        0.5,
    )
    station, _, zone = assessment.outcome[TODAY_INDEX - 1 - hours_since_midnight // 24]
    # Seven missing hours at the day's very end invalidate only five running means, so that day is still valid.
    lacks_capture = (
        rule.period != "8h"
        or len(list_valid_windows(rule, [0] * 24 + [None if h in missing_hours else 0 for h in range(24)])) < 18
    )
    assert not lacks_capture or {station, zone} <= {Outcome.UNKNOWN, Outcome.EXCEEDED}


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([INFORMATION_RULE, THREE_HOUR_RULE, replace(HOURLY_RULE, stations=2)]), st.sets(st.integers(0, 19))
)
def test_today_is_unknown_as_soon_as_it_cannot_reach_its_capture(rule, missing_hours):
    past = np.full((21, 2), 10.0)
    past[list(missing_hours)] = GAP
    (assessment,) = assess_rules(
        AssessmentInputs(make_issue(MIDNIGHT_HOUR + 21, past, region=make_region("a", "b"))), (rule,), 0.5
    )
    assert assessment.outcome[TODAY_INDEX, -1] == (Outcome.UNKNOWN if len(missing_hours) >= 7 else Outcome.NOT_EXPECTED)
