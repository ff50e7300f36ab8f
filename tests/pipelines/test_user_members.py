"""`Settings.members` in the backtest and in the service."""

import sys
from copy import replace
from uuid import uuid4

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.linear_model import Ridge
from support.service_harness import HOUR, START_TIME, ServiceHarness

from smogcast.models.errors import InputError
from smogcast.models.forecast.blend import BlendState
from smogcast.models.hours import to_hour
from smogcast.pipelines import network
from smogcast.pipelines.backtest.replay import replay, replay_with_model, train_model
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.settings import Settings
from smogcast.pipelines.user_members import create_member_references
from smogcast.state import progress
from smogcast.state.codec import decode_msgpack, encode_msgpack

START_HOUR = to_hour(START_TIME)
MEMBER_SOURCE = """
import numpy as np

class StationMean:
    def fit(self, history):
        return {"mean": np.nanmean(history.readings, axis=0)}

    def predict(self, inputs):
        return np.tile(inputs.parameters["mean"], (72, 1, 1))
"""


@pytest.fixture
def harness(town, tmp_path):
    """Return a service with two stations and enough history to train on."""
    readings = town.readings
    is_selected = (readings["time"] >= START_TIME - 14 * 24 * HOUR) & readings["station"].isin(["market", "works"])
    return ServiceHarness(tmp_path, replace(town, readings=readings[is_selected]))


@pytest.fixture
def region_and_arrivals(harness):
    harness.write_input(START_TIME + 72 * HOUR)
    (result,) = network.load(sorted(harness.settings.inbox.iterdir()), harness.settings)
    return result


@pytest.fixture
def module_name(tmp_path):
    """Write a module beside the settings, and return its name."""
    name = f"members_{uuid4().hex}"
    (tmp_path / f"{name}.py").write_text(MEMBER_SOURCE)
    yield name
    sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("members", "expected_error"),
    [
        ({"network": "a:b"}, "reserved"),
        ({"blend": "a:b"}, "reserved"),
        ({"my model": "a:b"}, "must be a letter"),
        ({"custom": "a.b"}, "import string"),
        ({"custom": 3}, "import string"),
    ],
)
def test_invalid_members_setting_is_rejected(members, expected_error):
    with pytest.raises(ValidationError, match=expected_error):
        Settings(members=members)


def test_fingerprint_follows_the_parameters_of_a_regressor():
    settings = Settings(members={"first": Ridge(1), "equal": Ridge(1), "different": Ridge(2)})
    first, equal, different = (reference.fingerprint for reference in create_member_references(settings))
    assert first == equal != different


def test_replay_blends_objects_and_equals_training_and_replaying_separately(region_and_arrivals):
    settings = Settings(members={"ridge": Ridge(100), "local": lambda inputs: np.full((72, 2, 2), 20)})
    issues = list(replay(*region_and_arrivals, settings, START_HOUR, START_HOUR + 48))
    assert all({"ridge", "local", "network"} <= issue.ensemble.weights.keys() for issue in issues)

    model = train_model(*region_and_arrivals, settings, START_HOUR)
    ((first_issue, snapshots),) = replay_with_model(*region_and_arrivals, settings, model, [issues[0].hour])
    resume_point = first_issue.hour, snapshots
    ((last_issue, _),) = replay_with_model(*region_and_arrivals, settings, model, [issues[-1].hour], resume_point)
    assert encode_msgpack(last_issue.ensemble) == encode_msgpack(issues[-1].ensemble)
    with pytest.raises(InputError, match="ascending"):
        list(replay_with_model(*region_and_arrivals, settings, model, [first_issue.hour], resume_point))


def test_added_member_is_trained_in_a_subprocess_blended_and_scored(harness, module_name, caplog):
    harness.run_tick(START_TIME)
    import_path = list(sys.path)
    harness.write_settings(f'[members]\ncustom = "{module_name}:StationMean"\n')
    Service(harness.settings, LocalEngine(train_in_subprocess=True)).run_training()
    bulletin = harness.run_tick(START_TIME + 3 * HOUR)
    assert "custom" in bulletin.members
    assert "left out" not in caplog.text
    assert sys.path == import_path

    harness.run_tick(START_TIME + 6 * HOUR)
    with harness.open_store() as store:
        state = decode_msgpack(progress.load_snapshots(store, bulletin.region.name)["ensemble"], BlendState)
        (score,) = store.db.execute("SELECT score FROM scores").fetchone()
    assert state.member_names[-1] == "custom"
    assert b"custom" in score


def test_member_that_cannot_be_imported_is_logged_and_the_forecast_is_issued(life, caplog):
    life.write_settings('[members]\ncustom = "no_such_module:Member"\n')
    assert life.run_tick(START_TIME).issue_hour == START_HOUR
    assert "member 'custom' was left out" in caplog.text
    assert "No module named 'no_such_module'" in caplog.text
