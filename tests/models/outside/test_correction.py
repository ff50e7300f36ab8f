"""The correction of an outside forecast, and the weight that it earns. tests/benchmarks/chemistry.py adds training."""

from copy import replace

import numpy as np
import pandas as pd
import pytest
from support.processes import FIRST_HOUR, make_network
from support.simulated_chemistry import draw_red_noise, make_useless_truth, regress_next_day, simulate_chemistry_runs

from smogcast.models import replay, stages
from smogcast.models.core.arrivals import ARRIVAL_DTYPE
from smogcast.models.hours import to_time
from smogcast.models.verification.sums import compute_crps

DAY_COUNT = 45
SCORED_DAYS = 20
TOMORROW = slice(15, 39)


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(3)
    hours = pd.date_range(to_time(FIRST_HOUR), periods=24 * DAY_COUNT, freq="h", name="time")
    anomalies = 0.5 * draw_red_noise(rng, (len(hours), 1), 30) + 0.12 * draw_red_noise(rng, (len(hours), 3), 5)
    return pd.DataFrame(np.exp(anomalies + np.array([3.3, 3.6, 3.9])) - 5, hours, pd.Index(range(3), name="station"))


def to_rows(runs):
    rows = np.zeros(len(runs), ARRIVAL_DTYPE)
    for key, column in ("hour", "time"), ("run", "run"), ("seen", "available"):
        rows[key] = (runs[column] - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(hours=1)
    rows["place"] = runs["station"]
    rows["value"] = runs["value"]
    return rows[np.argsort(rows["seen"], kind="stable")]


def make_outside_network(truth, rows):
    region, arrivals = make_network(truth.to_numpy())
    return replace(region, outside_variables=("no2",), blended_forecasts=("cams",)), replace(arrivals, outside=rows)


def list_bulletin_hours(first_day, stop_day):
    return [FIRST_HOUR + 24 * day + 9 for day in range(first_day, stop_day)]


def blend_bulletins(issues):
    """Return the ensembles of an untrained service that starts at the first of `issues`."""
    state = None
    ensembles = []
    for issue in issues:
        _, forecast_issue = stages.FORECAST.apply(None, issue, None, {})
        state, blended_issue = stages.BLEND.apply(state, forecast_issue, None)
        ensembles.append(blended_issue.ensemble)
    return ensembles


def score_tomorrow(deciles_by_bulletin, issues, truth):
    observed = [truth.to_numpy()[issue.hour - FIRST_HOUR :][TOMORROW] for issue in issues]
    return np.mean([compute_crps(*pair) for pair in zip(deciles_by_bulletin, observed, strict=True)])


def score_blend(issues, truth):
    ensembles = blend_bulletins(issues)
    crps = score_tomorrow([ensemble.deciles[:, TOMORROW, :, 0] for ensemble in ensembles], issues, truth)
    return crps, [ensemble.weights["cams"][TOMORROW].mean() for ensemble in ensembles if "cams" in ensemble.weights]


def replay_scored_bulletins(truth, runs):
    hours = list_bulletin_hours(DAY_COUNT - SCORED_DAYS - 2, DAY_COUNT - 2)
    return list(replay.replay_issues(*make_outside_network(truth, to_rows(runs)), hours))


def test_biased_forecast_is_corrected_by_station_and_earns_weight_within_weeks(truth):
    runs = simulate_chemistry_runs(truth, 0.15)
    issues = replay_scored_bulletins(truth, runs)
    medians = [issue.outside_forecasts["cams"].prediction.deciles[4, TOMORROW, :, 0] for issue in issues]
    observed = [truth.to_numpy()[issue.hour - FIRST_HOUR :][TOMORROW] for issue in issues]
    assert np.abs(np.log(np.divide(medians, observed)).mean(axis=(0, 1))).max() < 0.08  # from -0.6 to 0.3

    crps, weights = score_blend(issues, truth)
    crps_without, _ = score_blend([replace(issue, outside_forecasts={}) for issue in issues], truth)
    regression = [regress_next_day(runs, truth, pd.Timestamp(to_time(issue.hour))) for issue in issues]
    assert weights[0] > 0.5
    assert crps < 0.7 * crps_without
    corrected = [issue.outside_forecasts["cams"].prediction.deciles[:, TOMORROW, :, 0] for issue in issues]
    assert score_tomorrow(corrected, issues, truth) < 1.1 * score_tomorrow(regression, issues, truth)


def test_useless_forecast_costs_under_one_percent(truth):
    issues = replay_scored_bulletins(truth, simulate_chemistry_runs(make_useless_truth(truth), 0.15))
    crps, _ = score_blend(issues, truth)
    crps_without, _ = score_blend([replace(issue, outside_forecasts={}) for issue in issues], truth)
    assert crps < 1.01 * crps_without


def test_archived_values_teach_the_bias_and_earn_no_weight(truth):
    """They are perfect apart from their bias, but each arrives after its day. Only the last run is a forecast."""
    (issue_hour,) = list_bulletin_hours(10, 11)
    biased = ((truth + 5) * [0.5, 1, 2] - 5).stack().rename("value").reset_index()
    last_run = pd.Timestamp(to_time(issue_hour)).floor("D")
    runs = biased["time"].dt.floor("D").clip(upper=last_run)
    available = (runs + pd.Timedelta(days=1)).where(runs < last_run, last_run)
    rows = to_rows(biased.assign(run=runs, available=available))
    (issue,) = replay.replay_issues(*make_outside_network(truth, rows), [issue_hour])
    corrected = issue.outside_forecasts["cams"]
    expected = truth.to_numpy()[issue_hour - FIRST_HOUR :][:72]
    np.testing.assert_allclose(corrected.prediction.deciles[4, :, :, 0], expected, rtol=0.03, atol=0.3)
    assert not corrected.precision_gain.any()


def test_result_depends_neither_on_later_rows_nor_on_which_issues_are_made(truth):
    rows = to_rows(simulate_chemistry_runs(truth, 0.15))
    (issue_hour,) = list_bulletin_hours(7, 8)
    (expected,) = replay.replay_issues(*make_outside_network(truth, rows), [issue_hour])
    rows["value"][rows["seen"] > issue_hour] = 999
    hours = range(issue_hour - 30, issue_hour + 1)
    *_, actual = replay.replay_issues(*make_outside_network(truth, rows), hours)
    assert expected.outside_forecasts["cams"].precision_gain.any()
    np.testing.assert_allclose(
        actual.outside_forecasts["cams"].prediction.deciles, expected.outside_forecasts["cams"].prediction.deciles, 1e-5
    )
