from copy import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smogcast.models.core import quality_control
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.quality_control import NWP_LOOKBACK_HOURS, QualityFlag
from smogcast.models.core.region import Exclusion, Region, Station

REGION = Region("town", (Station("a"),), ("pm10",), ("pm10",), ("site",), (0,), ("temperature",))
NO_ROWS = np.zeros(0, ARRIVAL_DTYPE)


def compute_flags(*values):
    return quality_control.flag_values(np.array(values, float)[:, None], ("pm10",))[:, 0].tolist()


def make_rows(*fields):
    return np.array(
        [(arrival_hour, hour, run, 0, 0, value) for arrival_hour, hour, run, value in fields], ARRIVAL_DTYPE
    )


def test_codes_and_impossible_values_are_flagged_but_real_extremes_are_not():
    assert (
        compute_flags(-999, 9999, -300, 50_000, np.inf) == [QualityFlag.MISSING_CODE] * 2 + [QualityFlag.IMPOSSIBLE] * 3
    )
    assert compute_flags(-4, 0, 999, 1894, np.nan) == [QualityFlag.NONE] * 5


@pytest.mark.parametrize(("value", "hours"), [(37, 8), (3, 24)])
def test_consecutive_equal_readings_are_flagged_as_stuck(value, hours):
    assert compute_flags(20, *[value] * (hours - 1), 21) == [QualityFlag.NONE] * (hours + 1)
    assert compute_flags(20, *[value] * hours, 21) == [QualityFlag.NONE, *[QualityFlag.STUCK] * hours, QualityFlag.NONE]


@pytest.mark.parametrize("step", [5, 100, 116.44])
def test_a_coarse_instrument_may_repeat_a_reading_for_a_day(step):
    def count_stuck(*step_counts):
        return compute_flags(*(step * count for count in step_counts)).count(QualityFlag.STUCK)

    assert count_stuck(5, 4, *[3] * 23) == 0
    assert count_stuck(5, 4, *[3] * 24) == 24
    assert count_stuck(15, 14, *[13] * 8) == 8  # at this level the steps are small enough to show a change
    assert count_stuck(9, 8, *[3] * 8) == 8  # it jumped to its frozen value


def test_a_flagged_or_excluded_value_is_kept_but_not_used():
    region = replace(REGION, exclusions=(Exclusion("a", None, 997, 998),))
    arrivals = Arrivals(make_rows((1000, 997, 0, 40), (1000, 998, 0, 30), (1000, 999, 0, -999)), NO_ROWS, NO_ROWS)
    _, inputs = quality_control.clean_inputs(None, region, 1000, arrivals)
    assert inputs.raw_readings[-3:, 0, 0].tolist() == [40, 30, -999]
    np.testing.assert_array_equal(inputs.readings[-3:, 0, 0], [np.nan, 30, np.nan])
    assert inputs.age_hours.item() == 1


@given(st.permutations([970, 976, 982, 988, 994]))
@settings(max_examples=20, derandomize=True, deadline=None)
def test_the_latest_runs_are_used_in_any_arrival_order(runs):
    state = None
    for hour, run in enumerate(runs, 1000):
        state, inputs = quality_control.clean_inputs(
            state, REGION, hour, Arrivals(NO_ROWS, NO_ROWS, make_rows((hour, 1010, run, run - 960)))
        )
    assert inputs.nwp[:, NWP_LOOKBACK_HOURS + 6, 0, 0].tolist() == [34, 28, 22]


@given(st.integers(0, 1000), st.sets(st.integers(1001, 1099)))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_inputs_do_not_depend_on_earlier_issues(seed, earlier_issue_hours):
    generator = np.random.default_rng(seed)
    arrival_hours = np.sort(generator.integers(1000, 1101, 300))
    readings = make_rows(
        *zip(
            arrival_hours,
            arrival_hours - generator.integers(1, 90, 300),
            0 * arrival_hours,
            generator.integers(9, 14, 300),
            strict=True,
        )
    )
    arrivals = Arrivals(readings, NO_ROWS, NO_ROWS)
    state = None
    start = 0
    for hour in [*sorted(earlier_issue_hours), 1100]:
        state, inputs = quality_control.clean_inputs(state, REGION, hour, arrivals.select_by_arrival(start, hour))
        start = hour
    np.testing.assert_array_equal(
        inputs.readings, quality_control.clean_inputs(None, REGION, 1100, arrivals)[1].readings
    )
