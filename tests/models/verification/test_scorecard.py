from copy import replace
from types import SimpleNamespace

import numpy as np
import pytest

from smogcast.models.alerts.detection import AssessedIssue
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.quality_control import LOOKBACK_HOURS
from smogcast.models.core.region import Region, Station
from smogcast.models.prediction import Prediction
from smogcast.models.verification.scorecard import Verification, VerificationState, verify_forecasts
from smogcast.models.verification.sums import ScoreTerm
from smogcast.state import scores
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.influx.diagnostics import build_score_tables
from smogcast.state.store import Store

REGION = Region("town", (Station("a"), Station("b")), ("pm10",), ("pm10", "no"))
BULLETIN_HOUR = 24 * 20 + 9


def make_issue(hour, readings, mode="live", region=REGION, blend=22.0):
    """`readings` starts at hour 0. Every member is a point forecast, so its CRPS is its absolute error."""

    def make_point_prediction(value):
        shape = HORIZON_HOURS, len(region.stations), 1
        return Prediction(np.full(shape, value), np.full((9, *shape), value))

    inputs = SimpleNamespace(readings=readings[hour - LOOKBACK_HOURS : hour])
    members = SimpleNamespace(
        predictions={
            "forest": make_point_prediction(np.nan),
            "climatology": make_point_prediction(28.0),
            "persistence": make_point_prediction(24.0),
        }
    )
    return AssessedIssue(
        region,
        hour,
        mode,
        inputs,
        baselines=None,
        outside_forecasts={},
        modes=None,
        dynamics=None,
        members=members,
        ensemble=make_point_prediction(blend),
        alert_outlook=None,
    )


def verify_and_save(store, hours, readings, state=None, **options):
    for hour in hours:
        state, verification = verify_forecasts(state, make_issue(hour, readings, **options))
        state = decode_msgpack(encode_msgpack(state), VerificationState)
        with store.transaction():
            for _ in range(2):
                scores.save_scores(store, "town", hour, decode_msgpack(encode_msgpack(verification), Verification))
    return state


@pytest.fixture
def readings():
    return np.full((BULLETIN_HOUR + 600, 2, 2), 20.0)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


def test_a_bulletin_is_scored_as_hours_arrive_and_again_when_revised(readings):
    state, verification = verify_forecasts(None, make_issue(BULLETIN_HOUR, readings))
    assert len(state.band_forecasts) == 4 and not verification.scores
    state, verification = verify_forecasts(state, make_issue(BULLETIN_HOUR + 8, readings))
    assert [score.sums[ScoreTerm.COUNT, :, 0, 0].tolist() for score in verification.scores] == [
        [6, 6, 6, 0],
        [2, 2, 2, 0],
    ]

    readings[BULLETIN_HOUR, 0], readings[BULLETIN_HOUR + 1, 0] = 32, np.nan
    state, verification = verify_forecasts(state, make_issue(BULLETIN_HOUR + 9, readings))
    assert verification.scores[0].sums[ScoreTerm.CRPS, 0, :, 0] == pytest.approx([10 + 4 * 2, 6 * 2])
    table = build_score_tables(verification.scores[0])[0]
    assert table.tags["member"] == ("blend", "persistence", "climatology", "forest")
    assert table.fields["crps"][0] == pytest.approx(30 / 11) and set(table.hours) == {BULLETIN_HOUR}
    assert [
        score.key.lead_band for score in verify_forecasts(state, make_issue(BULLETIN_HOUR + 10, readings))[1].scores
    ] == ["7-24"]


def test_hindcasts_are_not_scored_but_supply_observations(readings):
    assert verify_forecasts(None, make_issue(BULLETIN_HOUR, readings, "hindcast")) == (
        VerificationState(),
        Verification(),
    )
    state, _ = verify_forecasts(None, make_issue(BULLETIN_HOUR, readings))
    assert verify_forecasts(state, make_issue(BULLETIN_HOUR + 1, readings, "hindcast"))[1].scores


def test_scores_match_stations_by_id_when_the_region_changes(readings):
    state, _ = verify_forecasts(None, make_issue(BULLETIN_HOUR, readings))
    readings[:, 0] = 25
    changed = replace(REGION, stations=(Station("b"), Station("new")))
    (score,) = verify_forecasts(state, make_issue(BULLETIN_HOUR + 6, readings, region=changed))[1].scores
    assert score.sums[ScoreTerm.CRPS, 0, :, 0] == pytest.approx([0, 6 * 3])


def test_state_is_bounded_and_the_store_reports_recent_skill(store, readings):
    state = verify_and_save(store, range(BULLETIN_HOUR, BULLETIN_HOUR + 240, 6), readings)
    assert len(
        encode_msgpack(verify_and_save(store, range(BULLETIN_HOUR + 240, BULLETIN_HOUR + 480, 6), readings, state))
    ) == len(encode_msgpack(state))
    (recent,) = scores.compute_recent_scores(store, BULLETIN_HOUR + 480)
    assert recent.skill == pytest.approx({"persistence": 0.5, "climatology": 0.75})
    assert not recent.is_worse_than_baseline and "50% better than persistence" in recent.description


def test_skill_below_a_baseline_is_reported_once_there_are_enough_bulletins(store, readings):
    state = verify_and_save(store, range(BULLETIN_HOUR, BULLETIN_HOUR + 72, 24), readings, blend=26.0)
    assert not scores.compute_recent_scores(store, BULLETIN_HOUR + 72)[0].is_worse_than_baseline
    verify_and_save(store, range(BULLETIN_HOUR + 72, BULLETIN_HOUR + 168, 24), readings, state, blend=26.0)
    (recent,) = scores.compute_recent_scores(store, BULLETIN_HOUR + 168)
    assert (
        recent.is_worse_than_baseline
        and "50% worse than persistence and 25% better than climatology" in recent.description
    )
