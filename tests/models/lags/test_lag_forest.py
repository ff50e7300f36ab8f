import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestRegressor

from smogcast.models.hours import get_civil_hours, to_hour
from smogcast.models.lags import forest
from smogcast.models.lags.regression import apply_lags
from smogcast.models.lags.search import QUICK, search
from smogcast.models.lags.study import compute_weekly_profile, find_split_index

pytestmark = pytest.mark.filterwarnings("error")


def test_forest_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 6))
    y = 3 * np.sin(x[:, 0]) + x[:, 1] ** 2 + x[:, 2] + rng.normal(0, 0.7, len(x))
    reference = RandomForestRegressor(max_samples=0.5, max_features=4, oob_score=True, random_state=0).fit(x, y)
    actual = forest.out_of_bag(x, y)
    assert forest.scores(actual.estimates, y)["R²"] == pytest.approx(reference.oob_score_, abs=0.015)
    assert actual.importance == pytest.approx(
        100 * reference.feature_importances_ / reference.feature_importances_.max(), abs=4
    )


def test_only_block_validation_detects_overfitting_to_the_date():
    rng = np.random.default_rng(0)
    date = np.arange(600.0)[:, None]
    red_noise = np.convolve(rng.normal(size=619), np.ones(20), "valid")
    assert forest.scores(forest.out_of_bag(date, red_noise).estimates, red_noise)["R²"] > 0.8
    assert forest.scores(forest.by_blocks(date, red_noise, 3), red_noise)["R²"] < 0.1


def test_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    measured = 1 + rng.gamma(3, 10, 300)
    estimates = measured + rng.normal(2, 6, 300)
    assert forest.scores(estimates, measured) == pytest.approx(
        {
            "R²": metrics.r2_score(measured, estimates),
            "MADE": metrics.mean_absolute_error(measured, estimates),
            "MAPE": metrics.mean_absolute_percentage_error(measured, estimates),
            "RMSE": metrics.root_mean_squared_error(measured, estimates),
            "r": np.corrcoef(measured, estimates)[0, 1],
        }
    )


def test_weekly_profile_excludes_the_evaluation_hours():
    hours = np.arange(168 * 20)
    target = (hours % 168).astype(float)
    target[find_split_index(target) :] = -1
    assert find_split_index(target) == 168 * 6 and compute_weekly_profile(target, hours) == pytest.approx(hours % 168)


def test_lags_improve_the_forest_at_the_papers_station(shared):
    hours = pd.date_range("2015-01-01", "2018-01-01", freq="h", tz="UTC", inclusive="left")
    readings = pd.read_parquet(shared / "data/wroclaw/observations.parquet").query("station == 'DsWrocAlWisn'")
    weather = pd.read_parquet(shared / "data/wroclaw/weather.parquet").set_index("time").reindex(hours)
    no2 = readings.set_index("time")["no2"].reindex(hours).to_numpy(float)
    profile = compute_weekly_profile(no2, get_civil_hours(to_hour(hours[0]), to_hour(hours[-1]) + 1, "Europe/Warsaw"))
    predictors = np.column_stack([profile, weather[["humidity", "pressure", "temperature", "wind_speed"]]])
    split_index = find_split_index(no2)
    front = search(predictors[:split_index], no2[:split_index], QUICK)
    rows = split_index + np.flatnonzero(np.isfinite(no2[split_index:]))
    unlagged_score, lagged_score = (
        forest.scores(forest.out_of_bag(table[rows], no2[rows]).estimates, no2[rows])["R²"]
        for table in (predictors, apply_lags(predictors, front.lags[front.choice]))
    )
    assert 0.56 < unlagged_score < lagged_score
