from copy import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.alert_issues import MIDNIGHT_HOUR, make_issue, make_region

from smogcast.models.core.history import History
from smogcast.models.core.region import Station
from smogcast.models.verification.interpolation import InterpolationScorer
from smogcast.pipelines.backtest.interpolation_scores import tabulate_interpolation
from smogcast.pipelines.reports.backtest.interpolation import format_interpolation_verdict

DAY_COUNT = 32


def score_network(station_factors, region_size):
    """Score forecasts that know each station's factor, and the day's level to 25%."""
    rng = np.random.default_rng(0)
    stations = [Station(f"s{index}", "", 50 + index % 2 / 20, 20 + index / 20) for index in range(len(station_factors))]
    levels = rng.lognormal(3.5, 0.3, DAY_COUNT + 1)
    truth = (levels * rng.lognormal(0, 0.25, len(levels)))[:, None] * station_factors
    scorer = InterpolationScorer()
    for start in range(0, len(stations), region_size):
        indices = slice(start, start + region_size)
        region = make_region(*stations[indices])
        readings = truth[:, indices].repeat(24, axis=0)[..., None]
        history = History(region, MIDNIGHT_HOUR, MIDNIGHT_HOUR + len(readings), readings, np.zeros(0), np.zeros(0))
        baselines = SimpleNamespace(
            has_measurements=np.ones((region_size, 1), bool), slow_level=np.full((region_size, 1), 3.5)
        )
        for day in range(DAY_COUNT):
            forecast = levels[day + 1] * rng.lognormal(0, 0.25, (20, 1, 1)) * station_factors[indices]
            issue = make_issue(MIDNIGHT_HOUR + 24 * day + 9, (), forecast, region)
            scorer.add_issue(replace(issue, baselines=baselines, members=SimpleNamespace(spatial_fits={})), history)
    return tabulate_interpolation(scorer.list_cases())


@pytest.mark.parametrize(
    ("factors", "expected"),
    [([1, 1.2, 1, 1.2, 1.4, 1.2], "map is worth using"), ([1, 4, 0.3, 1, 5, 0.4], "map is not worth using")],
)
def test_verdict_follows_the_networks_coherence_across_regions(factors, expected):
    (row,) = score_network(np.array(factors), region_size=3)["interpolation"].to_dict("records")
    assert (row["stations"], row["days"]) == (6, DAY_COUNT)
    assert expected in format_interpolation_verdict(row)
    assert "not yet proven" in format_interpolation_verdict(row | {"days": 5})


def test_three_stations_cannot_test_the_map():
    assert score_network(np.ones(3), region_size=3) == {}
