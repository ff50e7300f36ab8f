from collections import Counter

import numpy as np
import pytest

from smogcast.models.core.partition import MAX_REGION_STATIONS, assign_regions
from smogcast.models.core.region import Region, Station, compute_distance_km


def test_learning_hours_are_the_bulletin_and_one_rotating_hour():
    region = Region("town", (), (), (), day_offset=1)
    learning = Counter(hour % 24 for hour in range(8, 8 + 24 * 23) if region.is_learning_hour(hour))
    assert learning == {hour: 23 if hour == 8 else 1 for hour in range(24)}


def test_distance_from_the_equator_to_the_pole():
    assert compute_distance_km(0, 5, 90, 5) == pytest.approx(10_007.5, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_regions_are_small_keep_zones_whole_and_are_stable_when_stations_are_added(seed):
    coordinates = np.random.default_rng(seed).uniform([50, 3], [54, 8], (150, 2))
    stations = [
        Station(f"s{index}", "", latitude, longitude, zone=f"z{index // 5}" if index < 40 else "")
        for index, (latitude, longitude) in enumerate(coordinates)
    ]
    before = assign_regions(stations[:140], {})
    after = assign_regions(stations, before)
    assert max(Counter(before.values()).values()) <= MAX_REGION_STATIONS
    assert before.items() < after.items() and len(after) == 150
    assert all(after[f"s{i}"] == after[f"s{i - i % 5}"] for i in range(40))
