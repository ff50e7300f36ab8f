from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from smogcast.models import detrend
from smogcast.models.core import calendar, quality_control
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.region import Region, Station
from smogcast.models.hours import get_civil_hours, to_hour
from smogcast.models.replay import replay_issues

REGION = Region("r", (Station("old"), Station("new")), ("no2",), ("no2",), timezone="Europe/Amsterdam", country="NL")
START_HOUR = to_hour(pd.Timestamp("2023-01-02", tz="UTC"))


@pytest.fixture(scope="module")
def traffic():
    """A rush hour at 08:00 civil time on workdays, at one station, until after the change to summer time."""
    hours = np.arange(START_HOUR, START_HOUR + 24 * 86)
    civil_hours = get_civil_hours(START_HOUR, hours[-1] + 1, REGION.timezone)
    rows = np.zeros(len(hours), ARRIVAL_DTYPE)
    rows["seen"], rows["hour"] = hours + 1, hours
    rows["value"] = 20 + 40 * ((civil_hours % 24 == 8) & (calendar.get_weekday(civil_hours) < 5)) + hours % 2 / 10
    return SimpleNamespace(arrivals=Arrivals(rows, rows[:0], rows[:0]), end_hour=int(hours[-1]))


def test_the_cycle_follows_civil_time_and_a_new_station_uses_the_regional_cycle(traffic):
    (issue,) = replay_issues(REGION, traffic.arrivals, [traffic.end_hour])
    next_day = detrend.from_log(issue.baselines.expected[quality_control.LOOKBACK_HOURS :][:24, :, 0])
    peak_hours = get_civil_hours(issue.hour, issue.hour + 24, REGION.timezone)[next_day.argmax(axis=0)] % 24
    assert peak_hours.tolist() == [8, 8]
    assert (next_day[:, 0].max(), np.median(next_day[:, 0])) == pytest.approx((60, 20), rel=0.1)
    assert issue.baselines.has_measurements.ravel().tolist() == [True, False]


def test_skipping_issues_changes_no_baseline(traffic):
    *_, dense = replay_issues(REGION, traffic.arrivals, range(traffic.end_hour - 100, traffic.end_hour + 1))
    (sparse,) = replay_issues(REGION, traffic.arrivals, [traffic.end_hour])
    np.testing.assert_allclose(dense.baselines.expected, sparse.baselines.expected, 1e-6)


@pytest.mark.parametrize(
    ("day", "country", "expected_day_type"),
    [
        ("2023-04-27", "NL", calendar.SUNDAY),
        ("2023-04-27", "PL", calendar.WORKDAY),
        ("2023-04-27", "XX", calendar.WORKDAY),
        ("2023-04-29", "", calendar.SATURDAY),
    ],
)
def test_kings_day_is_a_sunday_only_in_the_netherlands(day, country, expected_day_type):
    assert (
        calendar.get_day_type(to_hour(pd.Timestamp(day, tz="UTC")) + np.arange(24), country) == expected_day_type
    ).all()
