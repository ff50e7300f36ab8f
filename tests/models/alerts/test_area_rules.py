from copy import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.alert_issues import INFORMATION_RULE, MIDNIGHT_HOUR, make_issue, make_region

from smogcast.models.alerts.assessment import AssessmentInputs, Outcome
from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.models.alerts.station_fields import build_station_field
from smogcast.models.core.region import Station
from smogcast.models.spatial.areas import AreaCells
from smogcast.models.spatial.field import Statistic
from smogcast.state.codec import decode_msgpack, encode_msgpack

POSITIONS = [(50, 20 + 0.3 * index) for index in range(5)]
REGION = make_region(
    *(Station(f"s{index}", "", *position) for index, position in enumerate(POSITIONS)),
    Station("kerb", "", 50, 20.6, "traffic"),
)
POINTS = np.column_stack([np.full(100, 50), np.linspace(20, 21.2, 100)])
EAST_SHARES = np.where(POINTS[:, 1] > 21, 1, 0) / np.sum(POINTS[:, 1] > 21)
CELLS = AreaCells(POINTS, 1000, 200_000, EAST_SHARES, {})
"""Everyone lives in the east."""
WESTERN_EPISODE = [150, 20, 20, 20, 20, 500]


def make_spatial_issue(forecast, past_values=()):
    issue = make_issue(MIDNIGHT_HOUR + 9, past_values, np.broadcast_to(forecast, (100, 72, 6)), REGION)
    baselines = SimpleNamespace(has_measurements=issue.baselines.has_measurements, slow_level=np.full((6, 1), 3.0))
    return replace(issue, baselines=baselines, members=SimpleNamespace(spatial_fits={}))


def assess(issue, cells=CELLS, **criteria):
    policy = AlertPolicy((replace(INFORMATION_RULE, **criteria),), cells_by_zone={"town": cells})
    # A cluster receives the policy as MessagePack.
    return detect_episodes(None, issue, decode_msgpack(encode_msgpack(policy), AlertPolicy))[1]


@pytest.mark.parametrize(
    ("criteria", "is_expected"),
    [
        ({"min_area_km2": 50}, True),
        ({"min_area_km2": 500}, False),
        ({"min_population_share": 0.1}, False),
        ({"min_area_km2": 50, "min_population_share": 0.1}, True),
        ({"min_area_km2": 500, "min_population": 1000}, False),
    ],
)
def test_episode_in_the_empty_west_warns_only_by_its_area(criteria, is_expected):
    outlook = assess(make_spatial_issue(WESTERN_EPISODE), **criteria)
    assert outlook.outcome[0, 1, -1] == (Outcome.EXPECTED if is_expected else Outcome.NOT_EXPECTED)
    assert [message.action for message in outlook.messages] == ["open"] * is_expected
    assert outlook.area_assessments == (("info", "town"),)


def test_probability_is_the_share_of_trajectories_that_meet_the_criterion():
    forecast = np.where(np.arange(100) < 30, 200, 10)[:, None, None]
    assert assess(make_spatial_issue(forecast), min_area_km2=500).probability[0, 1, -1] == pytest.approx(0.3)


def test_run_of_days_starts_with_measured_days():
    polluted_past = np.tile(100.0 + np.arange(33)[:, None] % 2, 6)
    for past_values, expected in ((polluted_past, 1), (polluted_past[-9:], 0)):
        outlook = assess(make_spatial_issue(100, past_values), min_area_km2=500, days=2)
        assert outlook.probability[0, 0, -1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("cells", "criteria"),
    [
        (CELLS, {"min_area_km2": 5000}),
        (replace(CELLS, population=None), {"min_population": 1000}),
        (replace(CELLS, points=POINTS + np.array([2, 0])), {"min_area_km2": 500}),
    ],
    ids=["too small", "no population", "out of reach"],
)
def test_zone_that_cannot_be_assessed_by_area_keeps_its_stations_warning(cells, criteria):
    outlook = assess(make_spatial_issue(WESTERN_EPISODE), cells, **criteria)
    assert (outlook.outcome[0, 1, -1], outlook.area_assessments) == (Outcome.EXPECTED, ())


def test_silent_station_is_not_interpolated_and_prevents_an_all_clear():
    past_values = np.tile(10.0 + np.arange(12)[:, None] % 2, 6)
    past_values[:, 0] = np.nan
    issue = make_spatial_issue(WESTERN_EPISODE, past_values)
    field = build_station_field(AssessmentInputs(issue), Statistic("pm10", "day", 1, 0))
    assert field.station_ids == ("s1", "s2", "s3", "s4")
    assert assess(issue, min_area_km2=50).outcome[0, 1, -1] == Outcome.UNKNOWN
