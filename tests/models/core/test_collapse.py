"""Collapses and spikes on simulated readings. Arrays are `[hour, station, (pm10, no2)]`."""

import numpy as np
import pytest

from smogcast.models.core.collapse import COLLAPSE_LOOKBACK_HOURS, find_collapsed_readings
from smogcast.models.core.numerics import get_median
from smogcast.models.core.spikes import find_spikes

POLLUTANTS = ("pm10", "no2")
ONSET = 40
FAULTS = {
    "zero": lambda values: values * 0,
    "minus one": lambda values: values * 0 - 1,
    "noise around zero": lambda values: np.resize([0.4, -0.8, 1.6, 0.1, 2.2], values.shape[::-1]).T,
    "mg/m3": lambda values: values / 1000,
    "hundredth": lambda values: values / 100,
    "constant": lambda values: values * 0 + 20,
}


def simulate_readings(station_count, pm10=240.0, hour_count=80):
    noise = np.random.default_rng(0).lognormal(0, 0.08, (hour_count, station_count, 2))
    return noise * [pm10, 80]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("station_count", "faulty_count"), [(1, 1), (4, 1), (4, 4)])
def test_a_collapse_is_marked_by_its_third_hour_and_until_it_ends(fault, station_count, faulty_count):
    readings = simulate_readings(station_count)
    assert not find_collapsed_readings(readings, POLLUTANTS).any()
    expected = np.zeros(readings.shape, bool)
    faulty = np.s_[ONSET : ONSET + 30, :faulty_count, 0]
    readings[faulty] = FAULTS[fault](readings[faulty])
    expected[faulty] = True
    np.testing.assert_array_equal(find_collapsed_readings(readings, POLLUTANTS), expected)
    np.testing.assert_array_equal(find_collapsed_readings(readings[: ONSET + 3], POLLUTANTS), expected[: ONSET + 3])


@pytest.mark.parametrize("station_count", [1, 4])
@pytest.mark.parametrize("gap_hours", [0, 6])
def test_a_tenth_is_marked_when_the_neighbours_or_the_other_pollutant_stay_high(station_count, gap_hours):
    readings = simulate_readings(station_count)
    readings[ONSET - gap_hours : ONSET, 0] = np.nan
    readings[ONSET:, 0, 0] /= 10
    assert find_collapsed_readings(readings, POLLUTANTS)[ONSET:, 0, 0].all()


@pytest.mark.parametrize("station_count", [1, 4])
@pytest.mark.parametrize("factor", [5, 15, 40, 70])
def test_a_front_that_cleans_the_air_within_an_hour_is_not_marked(station_count, factor):
    readings = simulate_readings(station_count, pm10=400)
    for station in range(station_count):
        readings[ONSET + station // 2 :, station] /= [factor, 4]
    assert not find_collapsed_readings(readings, POLLUTANTS).any()


def test_the_end_of_fireworks_is_not_marked():
    readings = simulate_readings(1, pm10=20)
    readings[ONSET : ONSET + 4, 0, 0] = [900, 600, 300, 150]
    assert not find_collapsed_readings(readings, POLLUTANTS).any()


def test_a_wrong_unit_is_marked_from_ordinary_levels_and_for_as_long_as_it_lasts():
    readings = simulate_readings(1, pm10=25, hour_count=400)
    readings[ONSET:, 0, 0] /= 1000
    assert find_collapsed_readings(readings, POLLUTANTS)[ONSET:, 0, 0].all()


@pytest.mark.parametrize("seed", range(10))
def test_marks_depend_on_no_more_than_the_lookback(seed):
    generator = np.random.default_rng(seed)
    scales = generator.choice([1, 1, 0.1, 0.01, 0, np.nan], (20, 3, 2)).repeat(10, axis=0)
    readings = simulate_readings(3, hour_count=200) * scales
    expected = find_collapsed_readings(readings, POLLUTANTS)[100:]
    assert expected.any()
    actual = find_collapsed_readings(readings[100 - COLLAPSE_LOOKBACK_HOURS :], POLLUTANTS)[COLLAPSE_LOOKBACK_HOURS:]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("values", [[1985], [400], [900, 1200, 800]])
def test_a_spike_is_found_in_its_own_hour_unless_another_station_shares_it(values):
    readings = simulate_readings(4, pm10=30)
    readings[-len(values) :, 2, 0] = values
    spikes = np.argwhere(find_spikes(readings, POLLUTANTS))
    assert spikes[:, 1:].tolist() == [[2, 0]] * len(values)
    readings[-len(values) :, 1, 0] = np.array(values) / 2
    assert not find_spikes(readings, POLLUTANTS).any()


def test_the_median_equals_numpys():
    generator = np.random.default_rng(1)
    values = np.where(generator.random((9, 50)) < 0.4, np.nan, generator.normal(size=(9, 50)))
    values[:, 0] = np.nan
    assert np.isnan(get_median(values, 0)[0])
    np.testing.assert_allclose(get_median(values, 0)[1:], np.nanmedian(values[:, 1:], 0))
