"""Percentiles, AOT40, trends and the wind surface, against known answers."""

import numpy as np
import pytest

from smogcast.models.alerts.rules import Rule
from smogcast.models.period import ozone
from smogcast.models.period.statistics import compute_percentile, get_equivalent_percentile
from smogcast.models.period.trend import estimate_trend, remove_weather_influence
from smogcast.models.period.wind import compute_wind_surface


@pytest.mark.parametrize(
    ("period", "allowed", "expected"),
    [("day", 35, 90.4), ("day", 18, 95.07), ("8h", 25, 93.15), ("hour", 18, 99.79), ("hour", 3, 99.97)],
)
@pytest.mark.parametrize("day_count", [365, 366])
def test_percentile_of_a_full_year_is_the_first_value_beyond_the_allowance(period, allowed, expected, day_count):
    percentile = get_equivalent_percentile(Rule("id", "pm10", "limit", 50, period, allowed=allowed))
    descending = -np.arange(day_count * (24 if period == "hour" else 1), dtype=float)
    assert percentile == expected
    assert compute_percentile(descending[:, None], percentile) == descending[allowed]


@pytest.mark.parametrize("day_offset", [0, 1, 2])
def test_aot40_counts_the_same_central_european_hours_in_any_european_zone(day_offset):
    cet_hours = (np.arange(8760) - day_offset + 1) % 24
    hourly = np.tile(100.0 + cet_hours[:, None], 3)
    hourly[24 * 130 : 24 * 139, 1] = np.nan
    hourly[24 * 130 : 24 * 140, 2] = np.nan
    aot40 = ozone.compute_aot40(hourly, 2023, day_offset, ozone.AOT40_MONTHS["vegetation"])
    daily_sum = sum(range(28, 40))
    assert aot40.measured.tolist() == [92 * daily_sum, 83 * daily_sum, 82 * daily_sum]
    np.testing.assert_allclose(aot40.estimate, [92 * daily_sum, 92 * daily_sum, np.nan])
    assert ozone.compute_aot40(hourly[: 24 * 100], 2023, day_offset, ozone.AOT40_MONTHS["vegetation"]) is None


def test_trend_ignores_the_season_gaps_and_an_outlier():
    months = np.arange(54)
    means = 40 - 2 * months / 12 + 15 * np.cos(np.pi * months / 6) + np.random.default_rng(0).normal(0, 0.5, 54)
    means[[3, 4, 20]] = np.nan
    means[50] = 90
    trend = estimate_trend(means)
    assert trend.low < -2 < trend.high < 0
    assert trend.slope == pytest.approx(-2, abs=0.3)
    assert estimate_trend(means[:24]) is None


def test_adjustment_removes_a_calm_year_and_keeps_a_fall_in_emissions():
    rng = np.random.default_rng(0)
    years = np.arange(3 * 365) // 365
    speed = rng.gamma(6, 0.6, len(years)) * np.where(years == 2, 0.6, 1)
    emissions = 100 * 0.9 ** (np.arange(len(years)) / 365)
    measured = emissions / (1 + speed) * rng.lognormal(0, 0.05, len(years))
    weather = {"wind_speed": speed.repeat(24), "pressure": np.full(24 * len(years), np.nan)}
    adjusted, explained_share = remove_weather_influence(measured, weather)
    assert measured[years == 2].mean() > 1.1 * measured[years == 0].mean()
    assert adjusted[years == 2].mean() / adjusted[years == 0].mean() == pytest.approx(0.81, abs=0.03)
    assert adjusted.mean() == pytest.approx(measured.mean())
    assert explained_share > 0.9
    assert remove_weather_influence(measured, {}) is None


def test_wind_surface_peaks_towards_the_source():
    rng = np.random.default_rng(0)
    direction = rng.uniform(0, 360, 3000)
    values = 10 + 50.0 * (np.abs(direction - 110) < 15)
    speeds, means = compute_wind_surface(values, rng.uniform(0, 8, 3000), direction)
    north_index, east_index = np.unravel_index(np.nanargmax(means), means.shape)
    assert np.degrees(np.arctan2(speeds[east_index], speeds[north_index])) == pytest.approx(110, abs=8)
    assert np.nanmin(means) == pytest.approx(10)
