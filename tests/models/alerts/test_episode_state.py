"""The episode state machine. `list_actions` gives each message's hour index and action."""

from copy import replace
from datetime import date
from itertools import pairwise

import numpy as np
import pytest
from support.alert_issues import (
    ALERT_RULE,
    INFORMATION_RULE,
    MIDNIGHT_HOUR,
    list_actions,
    make_issue,
    make_region,
    repeat_daily_means,
    run_detector,
)

from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.models.alerts.messages import create_episode_id
from smogcast.models.alerts.rules import Rule


def list_messages(outputs):
    return [message for outlook in outputs.values() for message in outlook.messages]


def make_forecaster(get_probability):
    """Return a `get_forecast` with twenty trajectories, of which `get_probability(hour)` are high tomorrow."""
    return lambda hour: np.where(
        (np.arange(20) < 20 * get_probability(hour))[:, None, None] & ((hour % 24 + np.arange(72)) // 24 == 1)[:, None],
        60,
        10,
    )


def test_an_episode_opens_escalates_eases_and_clears_under_one_id():
    _, outputs = run_detector(repeat_daily_means(10, 10, 60, 90, 60, 10, 10))
    assert list_actions(outputs) == [
        (24, "open"),
        (48, "escalate"),
        (72, "update"),
        (96, "update"),
        (100, "ease"),
        (120, "update"),
        (124, "clear"),
    ]
    first, *_, last = messages = list_messages(outputs)
    assert len({message.episode_id for message in messages}) == 1
    assert len({message.id for message in messages}) == len(messages)
    assert (first.start_hour, first.stop_hour, first.probability, first.peak) == (
        MIDNIGHT_HOUR + 48,
        MIDNIGHT_HOUR + 72,
        1,
        60,
    )
    assert not first.is_observed and messages[3].is_observed and not last.is_open


def test_a_severe_warning_for_tomorrow_also_reports_todays_lower_severity_exceedance():
    rule = Rule("hour", "pm10", "information", 200, "hour")
    truth = repeat_daily_means(10)
    truth[8] = 250
    _, outputs = run_detector(
        truth, [rule, ALERT_RULE], get_forecast=lambda hour: 10 + 8 * (make_forecaster(lambda _: 1)(hour) - 10) / 5
    )
    assert list_actions(outputs) == [(0, "open"), (9, "update")]
    update = list_messages(outputs)[1]
    assert update.threshold.id == "alert"
    assert [
        (threshold_day.threshold.id, threshold_day.day.outcome) for threshold_day in update.lower_severity_days
    ] == [("hour", "exceeded")]


@pytest.mark.parametrize(("gap", "episode_count"), [(1, 1), (2, 2)])
@pytest.mark.parametrize("is_forecast", [True, False])
def test_exceedances_one_day_apart_merge_into_one_episode(gap, episode_count, is_forecast):
    _, outputs = run_detector(
        repeat_daily_means(10, 60, *[10] * gap, 60, 10), get_forecast=None if is_forecast else lambda _: 10
    )
    assert len({message.episode_id for message in list_messages(outputs)}) == episode_count
    assert list_messages(outputs)[-1].action == "clear"


def test_a_probability_that_oscillates_around_the_trigger_gives_one_message():
    _, outputs = run_detector(
        repeat_daily_means(10), get_forecast=make_forecaster(lambda hour: [0.55, 0.3, 0.1, 0.1][hour % 4])
    )
    assert list_actions(outputs) == [(0, "open")]


def test_a_warning_is_cleared_after_three_hours_of_low_probability():
    assert list_actions(
        run_detector(repeat_daily_means(10), get_forecast=make_forecaster(lambda hour: 0.5 if hour < 5 else 0.2))[1]
    ) == [(0, "open"), (8, "clear")]


@pytest.mark.parametrize(("probability", "clear_hours"), [(0.4, [71]), (0.6, [])])
def test_only_a_triggered_warning_keeps_an_episode_open_beyond_a_clean_day(probability, clear_hours):
    truth = repeat_daily_means(10, 60, 10)
    get_uncertain_forecast = make_forecaster(lambda _: probability)
    _, outputs = run_detector(truth, get_forecast=lambda hour: 60 if hour < 48 else get_uncertain_forecast(hour))
    assert [hour for hour, action in list_actions(outputs) if action == "clear"] == clear_hours


def test_the_trigger_is_a_setting():
    issue = make_issue(MIDNIGHT_HOUR, [], make_forecaster(lambda _: 0.3)(0))
    assert [
        len(detect_episodes(None, issue, AlertPolicy((INFORMATION_RULE,), trigger))[1].messages)
        for trigger in (0.3, 0.35)
    ] == [1, 0]


def test_an_unforecast_hourly_exceedance_is_reported_immediately():
    rule = Rule("hour", "pm10", "information", 200, "hour")
    truth = repeat_daily_means(10, 10)
    truth[8] = 250
    _, outputs = run_detector(truth, [rule], get_forecast=lambda _: 10)
    assert list_actions(outputs) == [(9, "open"), (27, "clear")]
    assert list_messages(outputs)[0].is_observed


def test_missing_data_delays_the_all_clear_until_the_station_reports_again():
    truth = np.c_[repeat_daily_means(60, 10, 10, 10), repeat_daily_means(10, 10, 10, 10)]
    truth[24:48, 0] = np.nan
    _, outputs = run_detector(
        truth, region=make_region("a", "b"), get_forecast=lambda hour: [60, 10] if hour < 24 else 10
    )
    assert "unknown" in dict(list_actions(outputs)).values()
    assert [hour for hour, action in list_actions(outputs) if action == "clear"] == [51]
    assert [
        station.id
        for station in next(
            message for message in list_messages(outputs) if message.action == "unknown"
        ).silent_stations
    ] == ["a"]


def test_a_station_that_never_reports_again_withdraws_its_episode():
    truth = np.c_[repeat_daily_means(60, *[np.nan] * 9), repeat_daily_means(*[10] * 10)]
    _, outputs = run_detector(
        truth, region=make_region("a", "b"), get_forecast=lambda hour: [60, 10] if hour < 24 else 10
    )
    actions = [action for _, action in list_actions(outputs)]
    assert actions[-2:] == ["unknown", "withdraw"] and "clear" not in actions


def make_revised_readings(truth, revision_hour, day, value):
    """Return a `get_past_values` in which `day` has `value` from `revision_hour` on."""
    return lambda hour: np.where((np.arange(hour) // 24 == day) & (hour >= revision_hour), value, truth[:hour])


@pytest.mark.parametrize(("value", "outcome"), [(40, "not exceeded"), (np.nan, "unknown")])
def test_a_late_correction_that_reverses_a_result_is_reported_once(value, outcome):
    truth = repeat_daily_means(10, 60, 10, 10)
    _, outputs = run_detector(truth, get_past_values=make_revised_readings(truth, 80, 1, value))
    assert list_actions(outputs)[-2:] == [(52, "clear"), (80, "correct")]
    correction = list_messages(outputs)[-1]
    assert [(threshold_day.day.start, threshold_day.day.outcome) for threshold_day in correction.revised_days] == [
        (MIDNIGHT_HOUR + 24, outcome)
    ]
    assert correction.episode_id == list_messages(outputs)[0].episode_id and not correction.is_open


def test_a_correction_during_an_episode_keeps_the_warning_open():
    truth = repeat_daily_means(10, 90, 60, 60, 10)
    _, outputs = run_detector(truth, get_past_values=make_revised_readings(truth, 60, 1, 70))
    (correction,) = outputs[60].messages
    assert (correction.action, correction.is_open, correction.threshold.id) == ("correct", True, "info")
    assert (correction.start_hour, correction.stop_hour) == (MIDNIGHT_HOUR + 48, MIDNIGHT_HOUR + 96)
    assert [threshold_day.threshold.id for threshold_day in correction.revised_days] == ["alert"]


def test_a_correction_that_reveals_yesterdays_exceedance_is_reported():
    truth = repeat_daily_means(10, 40, 10)
    assert list_actions(run_detector(truth, get_past_values=make_revised_readings(truth, 58, 1, 60))[1]) == [
        (58, "open"),
        (62, "clear"),
    ]


@pytest.mark.parametrize(
    ("rules", "action", "value"),
    [
        ([replace(INFORMATION_RULE, threshold=55)], "update", 55),
        ([replace(INFORMATION_RULE, threshold=45)], "update", 45),
        ([INFORMATION_RULE, replace(ALERT_RULE, threshold=55)], "escalate", 55),
        ([replace(INFORMATION_RULE, threshold=70)], "withdraw", 50),
        ([], "withdraw", 50),
    ],
)
def test_a_rule_change_updates_escalates_or_withdraws_an_open_episode(rules, action, value):
    truth = repeat_daily_means(60, 60, 60, 60)
    state, before = run_detector(truth, hours=range(54))
    _, after = run_detector(truth, rules, state=state, hours=range(54, 60))
    (message,) = list_messages(after)
    assert (message.action, message.threshold.value, message.revised_days) == (action, value, ())
    assert message.episode_id == list_messages(before)[0].episode_id


def test_an_expiring_rule_is_replaced_by_its_successor_at_midnight():
    old = replace(INFORMATION_RULE, valid_until=date(2027, 1, 10))
    new = replace(INFORMATION_RULE, id="new", threshold=45, valid_from=date(2027, 1, 11))
    _, outputs = run_detector(repeat_daily_means(60, 48, 10), [old, new])
    steps = [(message.action, message.threshold.value) for message in list_messages(outputs)]
    assert steps == [("open", 50), ("update", 45), ("update", 45), ("clear", 45)]
    assert len({message.episode_id for message in list_messages(outputs)}) == 1


def test_hindcasts_emit_no_messages_and_days_that_ended_during_downtime_are_not_reported():
    truth = repeat_daily_means(10, 90, 10)
    policy = AlertPolicy((INFORMATION_RULE, ALERT_RULE))
    before = state = detect_episodes(None, make_issue(MIDNIGHT_HOUR), policy)[0]
    for hour in range(1, 60):
        state, outlook = detect_episodes(
            state, make_issue(MIDNIGHT_HOUR + hour, truth[:hour], 90, mode="hindcast"), policy
        )
        assert state == before and not outlook.messages
    assert not detect_episodes(state, make_issue(MIDNIGHT_HOUR + 60, truth[:60]), policy)[1].messages


def test_limits_raise_alerts_only_with_notify():
    limit = replace(INFORMATION_RULE, kind="limit")
    assert not list_actions(run_detector(repeat_daily_means(60), [limit])[1])
    assert list_actions(run_detector(repeat_daily_means(60), [replace(limit, notify=True)])[1]) == [(0, "open")]


@pytest.mark.parametrize("seed", range(3))
def test_message_sequences_are_valid_under_noisy_forecasts_gaps_and_delay(seed):
    generator = np.random.default_rng(seed)
    truth = repeat_daily_means(*generator.choice([20, 45, 60, 90], 14), 10, 10, 10, 10, 10)[
        :, None
    ] * generator.uniform(0.8, 1.2, (456, 2))
    readings = np.where(generator.random(truth.shape) < 0.1, np.nan, truth)
    error = generator.normal(0, 0.25, 19).repeat(24)[:, None]
    _, outputs = run_detector(
        truth,
        region=make_region("a", "b"),
        get_forecast=lambda hour: (truth * np.exp(error))[hour : hour + 72] * generator.lognormal(0, 0.2, (20, 1, 1)),
        get_past_values=lambda hour: np.where(np.arange(hour)[:, None] < hour - 3 * seed, readings[:hour], np.nan),
        hours=range(384),
    )
    messages = list_messages(outputs)
    assert messages[0].action == "open" and not messages[-1].is_open and len(messages) < 3 * 16
    for earlier, later in pairwise(messages):
        assert (later.action == "open") == (later.is_open and not earlier.is_open)
        assert later.episode_id == earlier.episode_id or later.action == "open"
    for message in (message for message in messages if message.action == "clear"):
        assert {day.outcome for day in message.days[:2]} == {"not expected"} and not message.silent_stations


def test_episode_ids_are_ascii_and_distinguish_similar_names():
    assert create_episode_id("utrecht", "pm10", MIDNIGHT_HOUR) == "utrecht-pm10-2027011000"
    names = [create_episode_id(name, "pm10", MIDNIGHT_HOUR) for name in ("北京", "上海", "a b", "a,b", "../<x>\n")]
    assert len(set(names)) == 5 and all(name.replace("-", "").isalnum() and name.isascii() for name in names)
