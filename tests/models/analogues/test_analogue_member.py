from copy import replace

import numpy as np
import pytest
from support.simulated_weather import (
    REGION,
    TEMPERATURE_BIAS,
    WEATHER_VARIABLES,
    simulate_arrivals,
    simulate_history,
    simulate_weather,
)

from smogcast.models import detrend
from smogcast.models.analogues import member, search
from smogcast.models.analogues.library import AnalogueLibrary, build_library, encode_weather_columns
from smogcast.models.analogues.review import evaluate_analogues, weather_scores
from smogcast.models.analogues.tuning import tune_hyperparameters
from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.core.issue import create_issue
from smogcast.models.forecast.members.baselines import predict_climatology
from smogcast.models.verification.sums import compute_crps
from smogcast.state.codec import decode_msgpack, encode_msgpack

pytestmark = pytest.mark.filterwarnings("error")
DAYS = 200
NOW = 24 * (DAYS - 4) + 9


def build_issues(arrivals, last_hour=NOW, count=1, region=REGION):
    input_state = None
    baseline_state = None
    results = []
    for hour in range(max(last_hour - 24 * (40 + count), last_hour % 24), last_hour + 1, 24):
        input_state, issue = create_issue(input_state, region, arrivals, hour, "backtest")
        baseline_state, baselines = detrend.update_baselines(baseline_state, issue)
        results.append(detrend.DetrendedIssue.extend(issue, baselines))
    return results[-count:]


def fit_and_forecast(arrivals, hour=NOW):
    return member.forecast(member.fit(History.from_arrivals(REGION, arrivals, hour)), build_issues(arrivals, hour)[0])


@pytest.mark.parametrize("seed", range(3))
def test_inserted_analogue_ranks_first_even_before_the_nwp_archive(seed):
    truth = simulate_weather(DAYS, seed)
    analogue_hour = 24 * (20 + 9 * seed) + 9
    truth[analogue_hour - 30 : analogue_hour + HORIZON_HOURS] = truth[NOW - 30 : NOW + HORIZON_HOURS]
    arrivals = simulate_arrivals(truth)
    arrivals = replace(arrivals, nwp=arrivals.nwp[arrivals.nwp["run"] > 24 * 60])
    assert fit_and_forecast(arrivals)[1][0] == analogue_hour


def test_member_beats_climatology_after_a_storage_round_trip():
    truth = simulate_weather(DAYS)
    arrivals = simulate_arrivals(truth)
    readings = simulate_history(truth).readings
    library = member.fit(History.from_arrivals(REGION, arrivals, NOW - 24 * 20))
    library = decode_msgpack(encode_msgpack(library), AnalogueLibrary)
    losses = []
    for issue in build_issues(arrivals, count=20):
        prediction, _ = member.forecast(library, issue)
        observed = readings[issue.hour :][:HORIZON_HOURS]
        assert (np.diff(prediction.deciles, axis=0) > 0).all()
        losses.append(
            [compute_crps(candidate.deciles, observed).mean() for candidate in (prediction, predict_climatology(issue))]
        )
    member_crps, climatology_crps = np.mean(losses, axis=0)
    assert member_crps < 0.5 * climatology_crps


def test_tuned_thresholds_select_a_reasonable_number_of_analogues_on_a_later_day():
    history = simulate_history(simulate_weather(600))
    row = 24 * 590 + 9
    library = tune_hyperparameters(build_library(history), 24 * 580 + 9)
    _, epsilon, eta = library.hyperparameters
    rows = search.find_candidate_rows(library, row)
    distances, _, mismatches = search.match_weather(library, rows, search.build_past_query(library, row))
    assert (
        10 < np.median((distances < epsilon).sum(axis=1)) < 160 and 40 < np.median((mismatches < eta).sum(axis=1)) < 300
    )


def test_analogues_end_before_the_issue():
    library = build_library(simulate_history(simulate_weather(DAYS)))
    rows = search.find_candidate_rows(library, 24 * 100 + 17)
    assert (
        set(rows % 24) == {17}
        and rows.max() + HORIZON_HOURS == 24 * 100 + 17
        and rows.min() >= search.WEATHER_LOOKBACK_HOURS
    )


def test_wind_direction_encoding_is_circular():
    east, west, south = encode_weather_columns(np.array([1.0, 359, 180])[:, None, None], ("wind_direction",))
    assert np.abs(east - west).sum() < 0.04 and np.abs(east - south).sum() > 1.9


def test_forecast_covers_only_hours_with_nwp():
    prediction, similar_day_hours = fit_and_forecast(simulate_arrivals(simulate_weather(DAYS), 33))
    assert (
        np.isfinite(prediction.mean[:30]).all() and np.isnan(prediction.mean[30:]).all() and len(similar_day_hours) == 5
    )


@pytest.mark.parametrize(("nwp_horizon_hours", "hour"), [(0, NOW), (84, 24 * 12 + 9)])
def test_no_forecast_without_nwp_or_two_weeks_of_history(nwp_horizon_hours, hour):
    prediction, similar_day_hours = fit_and_forecast(simulate_arrivals(simulate_weather(DAYS), nwp_horizon_hours), hour)
    assert np.isnan(prediction.deciles).all() and similar_day_hours == ()


@pytest.mark.parametrize(
    ("field_name", "is_removed"),
    [
        ("weather", lambda rows: rows["hour"] >= 0),
        ("weather", lambda rows: rows["variable"] == 0),
        ("nwp", lambda rows: rows["variable"] == 0),
        ("nwp", lambda rows: rows["run"] < NOW - 24),
        ("weather", lambda rows: rows["hour"] % 3 > 0),
        ("readings", lambda rows: rows["place"] == 1),
        ("readings", lambda rows: rows["hour"] > NOW - 24 * 10),
        ("readings", lambda rows: (rows["variable"] == 1) & (rows["hour"] < NOW - 24 * 90)),
    ],
)
def test_forecast_stays_accurate_with_missing_data(field_name, is_removed):
    truth = simulate_weather(DAYS)
    arrivals = simulate_arrivals(truth)
    observed = simulate_history(truth).readings[NOW:][:HORIZON_HOURS]
    rows = getattr(arrivals, field_name)
    prediction, _ = fit_and_forecast(replace(arrivals, **{field_name: rows[~is_removed(rows)]}))
    assert np.isfinite(prediction.deciles).all()
    assert np.abs(np.log(prediction.mean / observed))[:, 0].mean() < 0.2


def test_evaluation_detects_nwp_bias_without_look_ahead():
    history = simulate_history(simulate_weather(120))
    evaluation = evaluate_analogues(history, 0, "pm10")
    error = {
        name: np.nanmean(values[..., 0]) for name, values in weather_scores(evaluation.days, WEATHER_VARIABLES).items()
    }
    assert error["NWP to measured"] == pytest.approx(TEMPERATURE_BIAS)
    assert error["Shifted centroid to measured"] < 0.01 and not evaluation.uses_measured_weather

    day = evaluation.days[5]
    history.readings[day.issue_hour :] *= 3
    history.weather[day.issue_hour :] *= 0.5
    perturbed_day = evaluate_analogues(history, 0, "pm10").days[5]
    for name in day.pollution.keys() - {"Measured"}:
        np.testing.assert_array_equal(perturbed_day.pollution[name], day.pollution[name])
