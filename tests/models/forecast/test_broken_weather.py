"""Broken weather in training, in the forecast and in the health check, on the simulated town."""

from copy import replace
from types import SimpleNamespace

import numpy as np

from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.weather_input.faults import Cause, WeatherFault
from smogcast.models.forecast import training
from smogcast.models.forecast.members.registry import forecast_members
from smogcast.models.replay import replay_issues
from smogcast.pipelines.health.weather import check_weather


def scale_variable(region, rows, variable, factor, start_hour):
    rows = rows.copy()
    rows["value"][(rows["variable"] == region.weather_variables.index(variable)) & (rows["seen"] > start_hour)] *= (
        factor
    )
    return rows


def test_training_receives_no_broken_weather(world, monkeypatch):
    region, arrivals, now = world
    onset = now - 72
    nwp = scale_variable(region, arrivals.nwp, "wind_speed", 3.6, onset)
    weather = scale_variable(region, arrivals.weather, "temperature", 0, onset)
    monkeypatch.setattr(training, "_fit", lambda history, feature_inputs: history)
    (control,) = training.train_models(region, arrivals, [now])
    (history,) = training.train_models(region, replace(arrivals, nwp=nwp, weather=weather), [now])
    assert len(control.nwp) == len(arrivals.select_by_arrival(0, now).nwp)
    np.testing.assert_array_equal(control.weather, History.from_arrivals(region, arrivals, now).weather)
    is_broken = (control.nwp["variable"] == region.weather_variables.index("wind_speed")) & (
        control.nwp["seen"] > onset
    )
    np.testing.assert_array_equal(history.nwp, control.nwp[~is_broken])
    assert np.isnan(history.weather[-72:, 0, region.weather_variables.index("temperature")]).all()


def test_the_forecast_without_wind_is_better_than_without_any_nwp(world, model):
    region, arrivals, now = world
    history = History.from_arrivals(region, arrivals, now + 20 * 24)

    def compute_error(nwp):
        errors = []
        for issue in replay_issues(region, replace(arrivals, nwp=nwp), range(now + 96, now + 17 * 24, 24)):
            predictions = forecast_members(model, issue).predictions
            measured = history.readings[issue.hour - history.start_hour :][:HORIZON_HOURS]
            errors.append([np.nanmean(np.abs(predictions[name].mean - measured)) for name in ("network", "sequence")])
        return np.mean(errors, axis=0)

    without_wind = compute_error(scale_variable(region, arrivals.nwp, "wind_speed", 3.6, now))
    without_nwp = compute_error(arrivals.select_by_arrival(0, now).nwp)
    assert (without_wind < without_nwp).all()


def test_the_health_check_names_the_variable_and_the_cause(world):
    summary = SimpleNamespace(
        region=world[0], issue_hour=9, day_start_hours=[0, 24, 48], nwp_coverage_hours=HORIZON_HOURS, weather_faults=()
    )
    assert check_weather(summary)[0] == "ok"
    summary.weather_faults = (WeatherFault("nwp", "mast", "wind_speed", Cause.TOO_HIGH),)
    state, detail = check_weather(summary)
    assert state == "warning"
    assert "the weather forecast's wind speed at mast: far higher than before" in detail
