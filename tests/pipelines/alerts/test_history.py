"""The state of an episode after a rejection, and as of a past time."""

import random

import pytest
from support.alert_harness import get_time_at
from support.alert_issues import repeat_daily_means, run_detector

from smogcast.pipelines.alerts.open_alerts import tabulate_alerts
from smogcast.state import alerts


def list_states(harness, hour):
    return [(row["action"], row["open"], row["approval"]) for row in harness.list_alert_rows(hour)]


def create_override(harness, hour, *arguments):
    return harness.run_alerts_command(hour, *arguments, "--note", "wind", "--by", "duty").out.strip()


@pytest.fixture
def published_id(harness, episode_outlooks):
    (message_id,) = harness.commit_alerts(episode_outlooks, 24)
    harness.run_alerts_command(24, "approve", message_id)
    return message_id


def test_rejected_cancellation_leaves_the_warning_open_and_cancellable(harness, episode_outlooks, published_id):
    harness.run_alerts_command(26, "reject", create_override(harness, 25, "cancel", published_id))
    harness.commit_alerts(episode_outlooks, 27)
    assert list_states(harness, 27) == [("open", True, "approved")]
    harness.run_alerts_command(28, "approve", create_override(harness, 28, "cancel", published_id))
    assert list_states(harness, 28) == []
    assert list_states(harness, 25) == [("open", True, "approved"), ("cancel", False, "pending")]


@pytest.mark.parametrize(
    ("decision", "expected"), [("reject", [("open", True, "approved"), ("update", True, "pending")]), ("approve", [])]
)
def test_rejected_cancellation_reissues_the_message_that_it_muted(harness, decision, expected):
    def get_forecast(hour):
        return [[60]] * (48 - hour) + [[10]] * (24 + hour)

    _, outlooks = run_detector(repeat_daily_means(10, 60), get_forecast=get_forecast, hours=[0, 24])
    (message_id,) = harness.commit_alerts(outlooks, 0)
    harness.run_alerts_command(0, "approve", message_id)
    cancellation_id = create_override(harness, 23, "cancel", message_id)
    harness.commit_alerts(outlooks, 24)
    harness.run_alerts_command(24, decision, cancellation_id)
    assert list_states(harness, 24) == expected


def test_rejected_amendment_has_no_effect(harness, published_id):
    harness.run_alerts_command(25, "reject", create_override(harness, 25, "amend", published_id, "--peak", 999))
    assert [row["id"] for row in harness.list_alert_rows(25)] == [published_id]


def test_rejected_all_clear_leaves_the_warning_open_until_it_expires(harness, episode_outlooks):
    for hour in range(125):
        for message_id in harness.commit_alerts(episode_outlooks, hour):
            harness.run_alerts_command(hour, "reject" if hour == 124 else "approve", message_id)
    harness.commit_alerts(episode_outlooks, 125)
    (row,) = harness.list_alert_rows(125)
    assert (row["open"], row["approval"]) == (True, "approved")
    assert harness.list_alert_rows(200) == []
    create_override(harness, 125, "cancel", row["id"])
    assert list_states(harness, 125) == [("update", True, "approved"), ("cancel", False, "pending")]


@pytest.mark.parametrize("seed", range(3))
def test_later_events_never_change_the_rows_of_a_past_time(harness, episode_outlooks, seed):
    generator = random.Random(seed)
    snapshots = {}

    def get_snapshot(hour):
        now = get_time_at(hour, 30)
        return tabulate_alerts(harness.store, now), tabulate_alerts(harness.store, now, include_closed=True)

    for hour in episode_outlooks:
        harness.commit_alerts(episode_outlooks, hour)
        rows = tabulate_alerts(harness.store, get_time_at(hour))
        # An episode whose end waits for a decision refuses overrides.
        is_end_pending = any(row["approval"] == "pending" and row["action"] in ("cancel", "clear") for row in rows)
        for row in rows:
            if row["approval"] == "pending" and generator.random() < 0.3:
                is_approved = generator.random() < 0.6
                alerts.record_decision(
                    harness.store, row["id"], is_approved, "duty", "why", harness.routing, get_time_at(hour).timestamp()
                )
            elif row["open"] and not is_end_pending and generator.random() < 0.08:
                create_override(harness, hour, generator.choice(["amend", "cancel"]), row["id"])
        snapshots[hour] = get_snapshot(hour)
    assert len({repr(snapshot) for snapshot in snapshots.values()}) > 5
    assert {hour: get_snapshot(hour) for hour in episode_outlooks} == snapshots


def test_show_uses_the_message_of_that_time(harness, episode_outlooks):
    first_id, second_id = harness.commit_alerts(episode_outlooks, 24, 48)
    episode = harness.list_alert_rows(48)[0]["episode"]
    assert f"Id: {first_id} (pending)" in harness.run_alerts_command(30, "show", episode).out
    assert f"Id: {second_id} (pending)" in harness.run_alerts_command(48, "show", episode).out
    assert "had not been issued" in harness.run_alerts_command(30, "show", second_id, check=False).err
