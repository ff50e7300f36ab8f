"""State that is rebuilt from the messages continues an episode as the original state does."""

import numpy as np
import pytest
from support.alert_issues import MIDNIGHT_HOUR, list_actions, repeat_daily_means, run_detector

from smogcast.models.alerts.detection import DetectorState
from smogcast.models.alerts.recovery import apply_messages


def list_messages(outputs):
    return [(MIDNIGHT_HOUR + index, message) for index, outlook in outputs.items() for message in outlook.messages]


@pytest.mark.parametrize("seed", range(4))
def test_a_rebuilt_state_repeats_withdraws_and_loses_no_message(seed):
    generator = np.random.default_rng(seed)
    truth = repeat_daily_means(10, *generator.choice([10, 60, 90], 4), 60, 10, 10)
    _, expected = run_detector(truth)
    # A loss during the hours of low probability only delays the next message, so each loss follows a message.
    message_indices = [index for index, _ in list_actions(expected)]
    for last_index in generator.choice(message_indices, 2, replace=False).tolist():
        backup_index = int(generator.integers(0, last_index + 1))
        state = run_detector(truth, hours=range(backup_index))[0] if backup_index and seed % 2 else DetectorState()
        messages = [
            item for item in list_messages(expected) if state.issue_hour < item[0] <= MIDNIGHT_HOUR + last_index
        ]
        state = apply_messages(state, messages, MIDNIGHT_HOUR + last_index + 1)
        _, actual = run_detector(truth, state=state, hours=range(last_index + 1, len(truth)))
        assert list_messages(actual) == [
            item for item in list_messages(expected) if item[0] > MIDNIGHT_HOUR + last_index
        ]


def test_control_without_the_messages_the_episode_opens_again():
    _, outputs = run_detector(repeat_daily_means(10, 60, 60), hours=range(30, 31))
    assert list_actions(outputs) == [(30, "open")]
