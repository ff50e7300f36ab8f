"""The checks that every built-in member passes. They are parametrised by `MEMBERS`."""

from copy import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from smogcast.models.core.arrivals import Arrivals
from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.quality_control import LOOKBACK_HOURS
from smogcast.models.forecast import blend, training
from smogcast.models.forecast.members import network
from smogcast.models.forecast.members.registry import MEMBERS, ForecastIssue, forecast_members
from smogcast.models.forecast.model import Model
from smogcast.models.forecast.training import train_models
from smogcast.models.replay import replay_issues
from smogcast.models.verification.sums import compute_crps
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.influx import diagnostics

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    with threadpool_limits(1):
        yield


def prepare_issue(region, arrivals, hour):
    return next(replay_issues(region, arrivals, [hour]))


@pytest.fixture(scope="module")
def chemistry_scenario(world):
    """Add a chemistry model's PM10 to the simulation, so that every member has a forecast."""
    region, arrivals, now = world
    history = History.from_arrivals(region, arrivals, now + 20 * 24)
    rows = arrivals.nwp[(arrivals.nwp["variable"] == 0) & (arrivals.nwp["hour"] < history.stop_hour)].copy()
    rows["value"] = 1.3 * history.readings[rows["hour"] - history.start_hour, 0, 0]
    region = replace(region, outside_variables=("pm10",), blended_forecasts=("cams",))
    arrivals = replace(arrivals, outside=rows)
    return region, arrivals, now, next(train_models(region, arrivals, [now]))


@pytest.fixture(scope="module")
def predictions_by_variant(chemistry_scenario):
    """Return the members' reference predictions, and those after each change that must have no effect."""
    region, arrivals, now, model = chemistry_scenario
    issue = prepare_issue(region, arrivals, now)
    encoded_inputs = encode_msgpack((model, issue.inputs, issue.baselines))
    forecasts = {"reference": forecast_members(model, issue), "repeated": forecast_members(model, issue)}
    assert encode_msgpack((model, issue.inputs, issue.baselines)) == encoded_inputs
    forecasts["decoded model"] = forecast_members(decode_msgpack(encode_msgpack(model), Model), issue)
    altered_arrivals = Arrivals(*(rows.copy() for rows in vars(arrivals).values()))
    for rows in vars(altered_arrivals).values():
        rows["value"][rows["seen"] > now] *= 0.5
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(3):
        for module in (training, network):
            patch.setattr(module, "cpu_count", lambda: 5)
        _, retrained_model = train_models(region, altered_arrivals, [now - 28 * 24, now])
        assert encode_msgpack(retrained_model) == encode_msgpack(model)
    forecasts["altered future"] = forecast_members(retrained_model, prepare_issue(region, altered_arrivals, now))
    return {variant: members.predictions for variant, members in forecasts.items()}


@pytest.mark.parametrize("name", MEMBERS)
def test_member_is_deterministic_and_has_no_look_ahead(predictions_by_variant, name):
    expected = encode_msgpack(predictions_by_variant["reference"][name])
    for variant, predictions in predictions_by_variant.items():
        assert encode_msgpack(predictions[name]) == expected, variant


def test_dependencies_precede_their_members():
    names = list(MEMBERS)
    for index, member in enumerate(MEMBERS.values()):
        assert set(member.dependencies) <= set(names[:index])


def drop_readings(arrivals, mask):
    return replace(arrivals, readings=arrivals.readings[~mask])


def stop_two_stations(region, arrivals, now):
    rows = arrivals.readings
    return region, drop_readings(arrivals, (rows["place"] < 2) & (rows["seen"] > now - 300))


def stop_all_feeds(region, arrivals, now):
    return region, arrivals.select_by_arrival(0, now - LOOKBACK_HOURS - 30)


def drop_all_weather(region, arrivals, now):
    region = replace(region, sites=(), nearest_site_indices=(), weather_variables=())
    return region, Arrivals(arrivals.readings, arrivals.weather[:0], arrivals.nwp[:0])


def drop_nwp(region, arrivals, now):
    return region, replace(arrivals, nwp=arrivals.nwp[:0])


def keep_only_short_nwp_runs(region, arrivals, now):
    rows = arrivals.nwp
    return region, Arrivals(arrivals.readings, arrivals.weather[:0], rows[rows["hour"] - rows["run"] <= 30])


def keep_one_station(region, arrivals, now):
    region = replace(region, stations=region.stations[:1], nearest_site_indices=(0,))
    return region, drop_readings(arrivals, arrivals.readings["place"] > 0)


def drop_one_pollutant(region, arrivals, now):
    return region, drop_readings(arrivals, arrivals.readings["variable"] == 1)


def inject_zeros_and_spikes(region, arrivals, now):
    rows = arrivals.readings.copy()
    rows["value"] = np.random.default_rng(0).choice([-3, 0, 0.1, 6, 3000], len(rows), p=[0.25, 0.25, 0.24, 0.25, 0.01])
    return region, replace(arrivals, readings=rows)


@pytest.mark.parametrize(
    "degrade_inputs",
    [
        stop_two_stations,
        stop_all_feeds,
        drop_all_weather,
        drop_nwp,
        keep_only_short_nwp_runs,
        keep_one_station,
        drop_one_pollutant,
        inject_zeros_and_spikes,
    ],
)
def test_members_and_blend_stay_valid_with_degraded_inputs(world, degrade_inputs):
    region, arrivals, now = world
    region, arrivals = degrade_inputs(region, arrivals.select_by_arrival(now - 22 * 24, now), now)
    (model,) = train_models(region, arrivals, [now])
    issue = prepare_issue(region, arrivals, now)
    issue = ForecastIssue.extend(issue, forecast_members(model, issue))
    assert {"sequence", "network", "forest", "langevin", "persistence", "climatology"} <= set(issue.members.predictions)
    for name, prediction in issue.members.predictions.items():
        has_forecast = ~np.isnan(prediction.mean)
        assert has_forecast[:, issue.baselines.has_measurements].all() or name == "analogues"
        assert np.isfinite(prediction.deciles[:, has_forecast]).all(), name
        assert (np.diff(prediction.deciles[:, has_forecast], axis=0, prepend=0) >= 0).all(), name
    trajectories = blend.blend_members(None, issue, model)[1].trajectories
    assert trajectories.shape[1:] == (HORIZON_HOURS, len(region.stations), 2)
    assert ((trajectories >= 0) & (trajectories < 1e5)).all()


def test_members_that_use_the_weather_beat_climatology(world, model):
    region, arrivals, now = world
    history = History.from_arrivals(region, arrivals, now + 20 * 24)
    crps_sums = dict.fromkeys(MEMBERS, 0.0)
    for issue in replay_issues(region, arrivals, range(now, now + 17 * 24, 24)):
        observed = history.readings[issue.hour - history.start_hour :][15:39]
        for name, prediction in forecast_members(model, issue).predictions.items():
            crps_sums[name] += np.nanmean(compute_crps(prediction.deciles[:, 15:39], observed))
    for name in ("sequence", "network", "forest", "analogues"):
        assert 0 < crps_sums[name] < 0.9 * crps_sums["climatology"], name


def test_persistence_is_the_last_value_at_that_hour(world):
    issue = prepare_issue(*world)
    yesterday = issue.inputs.readings[-24:]
    prediction = forecast_members(None, issue).predictions["persistence"]
    for day in prediction.mean.reshape(3, *yesterday.shape):
        assert np.nanmax(np.abs(day - yesterday)) < 1e-3


def test_forecast_has_analogues_and_lags(world, model):
    issue = prepare_issue(*world)
    members = forecast_members(model, issue)
    assert members.cutoff_hour == issue.hour > max(members.similar_day_hours)
    table = diagnostics._build_lag_tables(ForecastIssue.extend(issue, members))[0]
    lag_hours = dict(zip(table.tags["predictor"], table.fields["hours"], strict=True))
    assert lag_hours["wind_speed"] == members.lag_hours["pm10"]["wind_speed"]


def test_model_for_other_stations_is_ignored(world, model):
    _, _, now = world
    members = forecast_members(model, prepare_issue(*keep_one_station(*world), now))
    assert members.cutoff_hour is None
    assert set(members.predictions) == {"sequence", "langevin", "persistence", "climatology"}


def test_new_station_follows_its_neighbours(world):
    region, arrivals, now = world
    rows = arrivals.readings
    arrivals = drop_readings(arrivals, (rows["place"] == 0) & (rows["seen"] < now - 48))
    (model,) = train_models(region, arrivals, [now])
    mean = forecast_members(model, prepare_issue(region, arrivals, now)).predictions["network"].mean
    assert np.corrcoef(mean[:, 0, 0], mean[:, 1:, 0].mean(axis=1))[0, 1] > 0.9


def test_one_week_of_history_yields_no_model(world):
    region, arrivals, now = world
    models = train_models(region, arrivals.select_by_arrival(now - 7 * 24, now), [now - 8 * 24, now])
    assert list(models) == [None, None]
