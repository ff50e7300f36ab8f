"""A feed's `unit` and `scale` correct what its provider states."""

import os
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError
from support.reader_helpers import load_stored_values

from smogcast.pipelines.feeds.poller import Poller
from smogcast.pipelines.settings import Settings
from smogcast.pipelines.settings.feeds import FeedSettings
from smogcast.state.store import Store

NOW = datetime(2024, 3, 5, 14, tzinfo=UTC)


def poll_value(directory, **corrections):
    settings = Settings(folder=directory, feeds=[{"provider": "tables", "folder": "drop", **corrections}])
    poller = Poller(settings)
    poller.start_sessions(NOW)
    poller.wait_for_polls()
    poller.join_sessions()
    with Store(settings.store) as store:
        [value] = load_stored_values(store).values()
    return value


def test_a_changed_correction_revises_the_stored_value(tmp_path):
    path = tmp_path / "drop" / "a.csv"
    path.parent.mkdir()
    path.write_text("time,station,no2 (ppb)\n2024-03-05T10:00Z,a,80\n")
    os.utime(path, (NOW.timestamp() - 600,) * 2)
    assert poll_value(tmp_path) == 153
    assert poll_value(tmp_path, unit="no2=ug/m3") == 80
    assert poll_value(tmp_path, scale={"no2": 0.5}) == 76.5


@pytest.mark.parametrize("correction", [{"unit": "ug/m3"}, {"unit": "pm10=ppb"}, {"scale": "no2=-1"}])
def test_an_invalid_correction_is_rejected(correction):
    with pytest.raises(ValidationError):
        FeedSettings(provider="openaq", **correction)


def test_unset_corrections_leave_the_checkpoint_keys_unchanged():
    values = FeedSettings(provider="openaq").model_dump()
    assert not {"unit", "scale"} & values.keys()
    assert not {"rename", "scale", "profile"} & values["read"].keys()
