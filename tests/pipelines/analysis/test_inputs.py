import numpy as np
import pytest
from support.processes import make_network, simulate_ornstein_uhlenbeck

from smogcast.models.errors import InputError
from smogcast.pipelines.analysis.inputs import merge_regions, select_data

VALUES = 100 + simulate_ornstein_uhlenbeck(300, 0.1, 9 * np.eye(3))
NETWORK = [make_network(VALUES[:, :2], "north"), make_network(VALUES[:, 2:], "south")]


def test_merged_regions_allow_stations_of_both():
    selection = select_data([merge_regions(NETWORK)], ["south0", "north1"])
    assert np.array_equal(selection.values, VALUES[:, [2, 1]])


def test_stations_of_separate_regions_are_rejected():
    with pytest.raises(InputError, match="different regions"):
        select_data(NETWORK, ["south0", "north1"])


def test_default_stations_are_usable_ones_by_completeness():
    values = VALUES.copy()
    values[:10, 0] = np.nan
    values[100:, 2] = np.nan
    selection = select_data([make_network(values)])
    assert selection.station_ids == ("town1", "town0")
    assert selection.notes[0].startswith("town2 is left out: it has 100 usable hours")
