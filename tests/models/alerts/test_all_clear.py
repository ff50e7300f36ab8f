"""An all-clear needs evidence. The forecast here always predicts clean air, so only the readings can prevent it."""

from types import SimpleNamespace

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

from smogcast.models.alerts.assessment import AssessmentInputs
from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.models.alerts.rules import Rule
from smogcast.models.core import quality_control
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.region import Region, Station
from smogcast.models.forecast.blend import BlendedIssue
from smogcast.models.summary import compute_daily_means

NO_ROWS = np.zeros(0, ARRIVAL_DTYPE)
EPISODE_HOURS = 72
VALUE_FAULTS = (
    lambda values, _: values * 0,
    lambda values, _: values * 0 - 1,
    lambda values, _: values / 1000,
    lambda values, _: values / 100,
    lambda values, _: values * 0 - 9999,
    lambda values, _: values * np.nan,
    lambda values, generator: values * 0 + generator.uniform(2, 40),
    lambda values, generator: generator.normal(0, 0.5, values.shape),
    lambda values, generator: np.where(generator.random(values.shape) < 0.5, 0, np.nan),
)


def simulate_episode(generator, station_count, clean_hours=0):
    """Return `[hour, station, (pm10, no2)]` true values: an episode, then a front and `clean_hours` of clean air."""
    levels = np.tile([generator.uniform(110, 400), 70], (EPISODE_HOURS + clean_hours, station_count, 1))
    levels[EPISODE_HOURS:] = [15, 20]
    return levels * generator.lognormal(0, 0.06, levels.shape)


def replay_readings(readings, delays=0):
    """Return each message as (hours since the start, message). `delays[hour, station]` are hours of feed lag."""
    hours, stations, variables = np.indices(readings.shape)
    rows = np.zeros(readings.shape, ARRIVAL_DTYPE)
    rows["hour"] = MIDNIGHT_HOUR + hours
    rows["seen"] = MIDNIGHT_HOUR + hours + 1 + np.asarray(delays)[..., None]
    rows["place"] = stations
    rows["variable"] = variables
    rows["value"] = readings
    arrivals = Arrivals(np.sort(rows.ravel(), order="seen"), NO_ROWS, NO_ROWS)

    station_count = readings.shape[1]
    region = Region("town", tuple(Station(f"s{index}") for index in range(station_count)), ("pm10",), ("pm10", "no2"))
    input_state = state = None
    messages = []
    for hour in range(MIDNIGHT_HOUR + 1, MIDNIGHT_HOUR + len(readings) + 1):
        input_state, inputs = quality_control.clean_inputs(
            input_state, region, hour, arrivals.select_by_arrival(hour - 1, hour)
        )
        baselines = SimpleNamespace(has_measurements=np.ones((station_count, 2), bool))
        ensemble = SimpleNamespace(trajectories=np.full((1, HORIZON_HOURS, station_count, 1), 10, np.float32))
        issue = BlendedIssue(
            region,
            hour,
            "live",
            inputs,
            baselines,
            outside_forecasts={},
            modes=None,
            dynamics=None,
            members=None,
            ensemble=ensemble,
        )
        state, outlook = detect_episodes(state, issue, AlertPolicy((INFORMATION_RULE,)))
        messages += [(hour - MIDNIGHT_HOUR, message) for message in outlook.messages]
    return messages


def get_actions(messages):
    return [message.action for _, message in messages]


@pytest.mark.parametrize("seed", range(40))
def test_no_fault_gives_an_all_clear_during_an_episode(seed):
    generator = np.random.default_rng(seed)
    station_count = generator.choice([1, 1, 2, 4])
    readings = simulate_episode(generator, station_count)
    delays = np.full(readings.shape[:2], generator.choice([0, 0, 3, 8]))
    for _ in range(generator.integers(1, 4)):
        start = generator.integers(26, 52)
        hours = slice(start, start + generator.integers(3, 60))
        stations = generator.choice([slice(None), slice(1)])
        variables = generator.choice([slice(None), slice(1)])
        apply_fault = generator.choice(VALUE_FAULTS)
        readings[hours, stations, variables] = apply_fault(readings[hours, stations, variables], generator)
    outage_start = generator.integers(26, 70)
    delays[outage_start : outage_start + generator.integers(0, 12)] += generator.integers(1, 12)

    actions = get_actions(replay_readings(readings, delays))
    assert "open" in actions
    assert "clear" not in actions


@pytest.mark.parametrize("station_count", [1, 4])
def test_a_front_clears_the_episode_within_hours(station_count):
    readings = simulate_episode(np.random.default_rng(0), station_count, clean_hours=8)
    clear_hours = [hour for hour, message in replay_readings(readings) if message.action == "clear"]
    assert clear_hours == [EPISODE_HOURS + 4]


def test_a_collapse_makes_the_outcome_unknown_from_its_first_hour():
    def get_outcomes(last_reading):
        issue = make_issue(MIDNIGHT_HOUR + 2, [*np.linspace(60, 70, 6), last_reading], keep_quality_flags=True)
        outlook = detect_episodes(None, issue, AlertPolicy((INFORMATION_RULE,)))[1]
        return {row["outcome"] for row in outlook.to_rule_rows(issue.region)}, len(outlook.collapses)

    assert get_outcomes(0) == ({"unknown"}, 1)
    assert get_outcomes(40) == ({"not expected"}, 0)


def test_a_warning_held_by_high_readings_is_renewed_and_names_their_station():
    truth = np.c_[repeat_daily_means(10, 10, 10), repeat_daily_means(10, 10, 10)]
    truth[:, 1] = np.resize([60, 10, 10], 72)
    _, outputs = run_detector(truth, region=make_region("a", "b"), get_forecast=lambda hour: 70 if hour < 2 else 10)
    assert list_actions(outputs) == [(0, "open"), (24, "update"), (48, "update")]
    assert [station.id for station in outputs[48].messages[0].stations] == ["b"]


@pytest.mark.parametrize(("reading", "is_eased"), [(85, False), (70, True)])
def test_a_warning_is_not_eased_while_readings_are_above_its_threshold(reading, is_eased):
    _, outputs = run_detector(
        [reading] * 12, (INFORMATION_RULE, ALERT_RULE), get_forecast=lambda hour: 90 if hour < 2 else 60
    )
    assert ((5, "ease") in list_actions(outputs)) == is_eased


@pytest.mark.parametrize(("neighbour_reading", "expected_suspects"), [(30, ["a"]), (1900, [])])
def test_a_lone_spike_opens_an_alert_that_names_it_as_suspect(neighbour_reading, expected_suspects):
    issue = make_issue(MIDNIGHT_HOUR + 22, [[1985, neighbour_reading]], 30, make_region("a", "b"))
    (message,) = detect_episodes(None, issue, AlertPolicy((INFORMATION_RULE,)))[1].messages
    assert message.action == "open"
    assert [station.id for station in message.suspect_stations] == expected_suspects


@pytest.mark.parametrize("lag_hours", [0, 5, 8, 9, 12])
def test_with_late_readings_the_daily_mean_and_its_probability_agree(lag_hours):
    trajectories = np.linspace(5, 95, 100)[:, None, None]
    issue = make_issue(MIDNIGHT_HOUR + 8 + lag_hours, [80] * 4 + [30] * 4 + [np.nan] * lag_hours, trajectories)
    rule = Rule("limit", "pm10", "limit", 50, "day", rounding="none")
    probability = detect_episodes(None, issue, AlertPolicy((rule,)))[1].probability[0, 0, 0]
    assert 0 < probability < 1
    daily_means = compute_daily_means(AssessmentInputs(issue))
    assert probability == pytest.approx((daily_means[:, 0] > 50).mean(), abs=0.011)
