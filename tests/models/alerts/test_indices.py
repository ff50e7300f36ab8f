from copy import replace

import numpy as np
import pytest
from aqi_hub.aqi_usa.aqi import cal_iaqi_usa
from support.alert_issues import MIDNIGHT_HOUR, make_issue, make_region

from smogcast.models.alerts import indices
from smogcast.models.alerts.detection import AlertPolicy, detect_episodes
from smogcast.pipelines.readers.units import convert_units


@pytest.mark.parametrize(
    ("scale", "pollutant", "values"),
    [
        ("eaqi", "pm10", {-2: 1, 15.4: 1, 15.5: 2, 45: 2, 46: 3, 120: 3, 195: 4, 270: 5, 271: 6}),
        ("eaqi", "pm25", {5: 1, 15: 2, 50: 3, 90: 4, 140: 5, 141: 6}),
        ("eaqi", "no2", {10: 1, 25: 2, 60: 3, 100: 4, 150: 5, 151: 6}),
        ("eaqi", "o3", {60: 1, 100: 2, 120: 3, 160: 4, 180: 5, 181: 6}),
        ("daqi", "pm10", {16: 1, 17: 2, 50.4: 3, 50.5: 4, 75: 6, 76: 7, 100: 9, 101: 10}),
        ("daqi", "pm25", {11: 1, 35: 3, 36: 4, 53: 6, 54: 7, 70: 9, 71: 10}),
        ("daqi", "no2", {67: 1, 200: 3, 201: 4, 400: 6, 401: 7, 601: 10}),
        ("daqi", "o3", {33: 1, 100: 3, 101: 4, 160: 6, 161: 7, 241: 10}),
        ("us_aqi", "pm25", {-1: 0, 9.0: 50, 9.09: 50, 9.1: 51, 35.4: 100, 35.5: 101, 35.9: 102, 225.5: 301, 900: 500}),
        ("us_aqi", "pm10", {54.9: 50, 55: 51, 154: 100, 200: 123, 424: 300, 604: 500}),
        ("us_aqi", "no2", {53 * 1.9125: 50, 54 * 1.9125: 51, 360 * 1.9125: 150}),
        ("us_aqi", "o3", {54 * 1.9953: 50, 55 * 1.9953: 51, 78 * 1.9953: 126, 200 * 1.9953: 300}),
    ],
)
def test_indices_change_at_the_band_edges(scale, pollutant, values):
    assert indices.compute_air_index(scale, pollutant, np.array(list(values))).tolist() == list(values.values())
    assert np.isnan(indices.compute_air_index(scale, pollutant, np.array([np.nan])))


@pytest.mark.parametrize(
    ("pollutant", "item", "max_concentration"), [("pm10", "PM10_24H", 604), ("pm25", "PM25_24H", 325)]
)
def test_the_us_index_agrees_with_aqi_hub(pollutant, item, max_concentration):
    values = np.random.default_rng(0).uniform(0, max_concentration, 500)
    # aqi-hub truncates the index, where the EPA rounds.
    peer_indices = [cal_iaqi_usa(value, item) for value in values]
    assert set(indices.compute_air_index("us_aqi", pollutant, values) - peer_indices) == {0, 1}


def test_nowcast_weights_recent_hours_and_needs_two_of_the_latest_three():
    gap = np.nan
    hours = [[20] * 12, [40] + [0] * 11, [40, 30] + [gap] * 10, [0] * 12, [40, gap, gap] + [40] * 9, [gap] * 12]
    expected = [20, 40 / (2 - 0.5**11), (40 + 0.75 * 30) / 1.75, 0, gap, gap]
    assert indices.compute_nowcast(np.array(hours).T) == pytest.approx(expected, nan_ok=True)


def compute_rows_by_day(issue):
    return {row["day"]: row for row in detect_episodes(None, issue, AlertPolicy(()))[1].to_air_index_rows(issue.region)}


def test_each_scale_uses_its_own_period():
    rows = compute_rows_by_day(make_issue(MIDNIGHT_HOUR + 12, [20] * 23 + [140], 60))
    # The last hour is 140, the running daily mean 25, and the NowCast 80.
    assert [rows["now"][scale] for scale in indices.INDEX_SCALES] == [4, 2, 63]
    assert [rows["tomorrow"][f"{scale}_band"] for scale in indices.INDEX_SCALES] == ["Moderate"] * 3


def test_missing_data_gives_no_index():
    rows = compute_rows_by_day(make_issue(MIDNIGHT_HOUR + 12, [np.nan] * 10))
    assert {rows[day][f"{scale}_band"] for day in ("now", "today") for scale in indices.INDEX_SCALES} == {"unknown"}


def test_a_pollutant_that_is_only_measured_counts_for_the_current_index():
    issue = make_issue(MIDNIGHT_HOUR)
    ozone = {name: np.tile(getattr(issue.inputs, name), 2) for name in ("raw_readings", "flags", "readings")}
    ozone["raw_readings"][..., 1] = 170
    region = replace(make_region(), measured_variables=("pm10", "o3"))
    rows = compute_rows_by_day(replace(issue, region=region, inputs=replace(issue.inputs, **ozone)))
    assert (rows["now"]["eaqi_band"], rows["tomorrow"]["eaqi_band"]) == ("Very poor", "Good")


@pytest.mark.parametrize(
    ("pollutant", "index_by_ppb"), [("o3", {54: 50, 70: 100, 71: 101, 85: 150, 86: 151}), ("no2", {100: 100, 101: 101})]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gas_read_in_ppb_gets_the_index_of_the_epa_table(pollutant, index_by_ppb, dtype):
    concentrations = convert_units(list(index_by_ppb), pollutant, "ppb").astype(dtype)
    assert indices.compute_air_index("us_aqi", pollutant, concentrations).tolist() == list(index_by_ppb.values())
