from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from smogcast.models.hours import get_civil_hours, get_day_start_hour, iso, to_date, to_hour


@pytest.mark.parametrize("zone", ["Europe/Lisbon", "America/Los_Angeles", "Australia/Sydney", "Asia/Kolkata"])
def test_civil_hours_agree_with_pandas(zone):
    times = pd.date_range("2024-01-01", periods=8784, freq="h", tz="UTC")
    civil = get_civil_hours(to_hour(times[0]), to_hour(times[-1]) + 1, zone)
    np.testing.assert_array_equal(civil % 24, (times + pd.Timedelta(minutes=59)).tz_convert(zone).hour)


def test_the_legal_day_keeps_its_offset_in_summer():
    hour = to_hour(datetime(2024, 7, 1, 22, 30, tzinfo=UTC))
    assert (to_date(hour, 1), iso(get_day_start_hour(hour, 1))) == (date(2024, 7, 1), "2024-06-30T23:00:00Z")
