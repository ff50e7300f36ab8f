"""A simulated region in which every cause has a known effect. Its true daily means stand in for the issued ones."""

from copy import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from smogcast.models.core.arrivals import ARRIVAL_DTYPE
from smogcast.models.core.history import History
from smogcast.models.core.region import Region, Station
from smogcast.models.detrend import from_log, to_log
from smogcast.models.explanation.attribution import explain_daily_means, reconcile_parts
from smogcast.models.explanation.course import find_course
from smogcast.models.explanation.fit import fit_explanation
from smogcast.models.explanation.regressors import CAUSES

VARIABLES = ("precipitation", "temperature", "wind_direction", "wind_speed")
REGION = Region("town", (Station("a"),), ("pm10",), ("pm10",), ("mast",), (0,), VARIABLES)
DAY_COUNT = 362
TOMORROW = DAY_COUNT - 2
"""A Sunday. The planted days are weekdays a few days earlier."""
USUAL_WEATHER = (0.03, 8, 0, 3)
SUNDAY_EFFECT = -0.35


def compute_log_levels(weather, smoke):
    rain, temperature, direction, speed = weather.T
    is_sunday = (np.arange(len(weather)) + 3) % 7 == 6
    ventilation = -0.8 * np.log((speed + 1) / 4)
    effects = ventilation - 0.03 * (temperature - 8) + 0.3 * np.sin(np.radians(direction)) - 0.8 * np.sqrt(rain)
    return 3.8 + effects + SUNDAY_EFFECT * is_sunday + smoke


@cache
def simulate_days():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4, DAY_COUNT))
    rain = 0.2 * np.maximum(noise[0] - 0.5, 0)
    weather = np.column_stack([rain, 8 + 5 * noise[1], rng.uniform(0, 360, DAY_COUNT), 3 * np.exp(0.4 * noise[2])])
    return weather, lfilter([0.08], [1, -0.8], noise[3])


@cache
def fit_region(day_count=DAY_COUNT - 10):
    weather, smoke = simulate_days()
    readings = from_log(compute_log_levels(weather, smoke))[:day_count].repeat(24)[:, None, None]
    hourly_weather = weather[:day_count].repeat(24, axis=0)[:, None]
    return fit_explanation(History(REGION, 0, len(readings), readings, hourly_weather, np.zeros(0, ARRIVAL_DTYPE)))


def explain_planted_day(day, planted_weather=USUAL_WEATHER, planted_smoke=0.0, fit=None, nwp_bias=0):
    """Explain the issue of 09:00 on the day before `day`, after a week of usual weather."""
    weather, smoke = simulate_days()
    level = compute_log_levels(weather, smoke).mean()
    weather = np.tile(np.array(USUAL_WEATHER, float), (DAY_COUNT + 2, 1))
    weather[day] = planted_weather
    concentrations = from_log(compute_log_levels(weather, planted_smoke))
    hour = 24 * day - 15
    hourly_weather = weather.repeat(24, axis=0)[:, None]
    inputs = SimpleNamespace(
        readings=concentrations.repeat(24)[:hour, None, None],
        weather=hourly_weather[:hour],
        nwp=hourly_weather[None, hour - 72 : hour + 78] + nwp_bias,
    )
    baselines = SimpleNamespace(level=np.full((1, 1), level), weather_level=np.array([[0.04, 8, 180, 3.2]]))
    issue = SimpleNamespace(region=REGION, hour=hour, inputs=inputs, baselines=baselines)
    issued = concentrations[day - 1 : day + 2, None, None]
    return explain_daily_means(issue, fit, issued), issued


@pytest.mark.parametrize(
    ("cause", "sign", "day", "weather", "smoke"),
    [
        ("ventilation", 1, TOMORROW - 3, (0.03, 8, 0, 0.7), 0),
        ("ventilation", -1, TOMORROW - 3, (0.03, 8, 0, 8), 0),
        ("temperature", 1, TOMORROW - 3, (0.03, -8, 0, 3), 0),
        ("wind_direction", 1, TOMORROW - 3, (0.03, 8, 90, 3), 0),
        ("rain", -1, TOMORROW - 3, (0.5, 8, 0, 3), 0),
        ("weekday", -1, TOMORROW, USUAL_WEATHER, 0),
        ("recent_pollution", 1, TOMORROW - 3, USUAL_WEATHER, 0.9),
    ],
)
def test_planted_cause_has_the_largest_part(cause, sign, day, weather, smoke):
    explanation, issued = explain_planted_day(day, weather, smoke, fit_region())
    parts = explanation.parts[1, 0, 0]
    assert CAUSES[np.argmax(np.abs(parts))] == cause
    assert np.sign(parts[CAUSES.index(cause)]) == sign
    assert abs(parts[CAUSES.index(cause)]) > 0.5 * np.abs(parts).sum()
    assert explanation.usual + explanation.parts.sum(axis=-1) == pytest.approx(issued, abs=1e-3)


def test_region_without_a_fit_still_names_a_calm():
    explanation, _ = explain_planted_day(TOMORROW - 3, (0.03, 8, 0, 0.7))
    assert (explanation.fitted_day_count, CAUSES[explanation.parts[1, 0, 0].argmax()]) == (0, "ventilation")


def test_biased_weather_forecast_is_no_cause():
    unbiased, biased = (
        explain_planted_day(TOMORROW - 3, fit=fit_region(), nwp_bias=bias)[0] for bias in (0, np.array([0, -6, 0, 2]))
    )
    assert biased.parts == pytest.approx(unbiased.parts, abs=1.5)


def test_sunday_effect_is_measured_and_needs_enough_sundays():
    fit = fit_region()
    workday, _, sunday = fit.sunday_effects[:, 0, 0]
    assert (workday, sunday) == (pytest.approx(SUNDAY_EFFECT, abs=2.5 * fit.sunday_errors[0, 0, 0]), 0)
    assert fit.sunday_errors[0, 0, 0] < 0.04
    assert np.isnan(fit_region(30).sunday_effects).all()


def test_region_without_weather_is_fitted():
    region = replace(REGION, sites=(), nearest_site_indices=(), weather_variables=())
    readings = np.random.default_rng(0).uniform(10, 30, (24 * 20, 1, 1))
    fit = fit_explanation(History(region, 0, 480, readings, np.zeros((480, 0, 0)), np.zeros(0, ARRIVAL_DTYPE)))
    assert np.isfinite(fit.coefficients).all()


def test_parts_add_up_and_keep_their_signs_for_any_forecast():
    rng = np.random.default_rng(1)
    log_parts = rng.normal(0, 0.3, (500, len(CAUSES))) * (np.arange(len(CAUSES)) < 6)
    usual, issued = rng.uniform(0, 100, (2, 500))
    issued[:2] = usual[0], 0
    parts = reconcile_parts(log_parts, usual, issued)
    assert usual + parts.sum(axis=1) == pytest.approx(issued)
    assert (np.sign(parts) == np.sign(log_parts))[:, :-1].all()


def test_departure_without_a_cause_is_reported_as_other():
    usual = np.array(20.0)
    issued = from_log(to_log(usual) + 1)
    parts = reconcile_parts(np.array([0.02, 0.03, 0, 0, 0, 0, 0]), usual, issued)
    assert parts[-1] > 0.85 * (issued - usual)
    assert find_course(20, np.tile(parts, (3, 1))).causes == []
