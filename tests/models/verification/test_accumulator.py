from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import asdict

from smogcast.models.core.history import History
from smogcast.models.core.horizon import DECILE_LEVELS, HORIZON_HOURS
from smogcast.models.core.quality_control import NWP_HORIZON_HOURS, NWP_LOOKBACK_HOURS
from smogcast.models.core.region import Region, Station
from smogcast.models.forecast.blend import BlendedIssue
from smogcast.models.prediction import Prediction
from smogcast.models.verification.accumulator import ScoreAccumulator
from smogcast.models.verification.bootstrap import compute_confidence_intervals
from smogcast.models.verification.daily import ExceedanceCases, compute_daily_statistic
from smogcast.models.verification.sums import ScoreTerm, compute_scores

pytestmark = pytest.mark.filterwarnings("error")
FIRST_DAY = 10
DAY_COUNT = 30
POLLUTANTS = "pm10", "no2", "o3"


def make_history(offset=1, bulletin=9, name="town"):
    stations = Station(f"{name} a"), Station(f"{name} b")
    region = Region(
        name, stations, POLLUTANTS, POLLUTANTS, ("site",), (0, 0), ("wind_speed",), "UTC", "", offset, bulletin
    )
    rng = np.random.default_rng(len(name))
    hours = 24 * (FIRST_DAY + DAY_COUNT + 6)
    readings = np.repeat(rng.uniform(10, 90, (hours // 12, 2, 3)), 12, axis=0) + rng.normal(size=(hours, 2, 3))
    return History(region, 0, hours, readings, rng.random((hours, 1, 1)), np.empty(0))


def make_issue(history, hour, weather_error):
    """Return an issue in which the blend has an error of 1, persistence of 2 and climatology of 4."""
    truth = history.readings[hour : hour + HORIZON_HOURS]
    nwp = history.weather[None, hour - NWP_LOOKBACK_HOURS : hour + NWP_HORIZON_HOURS] + weather_error
    blend, *baseline_predictions = (
        Prediction(truth + shift, np.stack([truth + shift] * len(DECILE_LEVELS))) for shift in (1, 2, 4)
    )
    members = SimpleNamespace(predictions=dict(zip(("persistence", "climatology"), baseline_predictions, strict=True)))
    ensemble = SimpleNamespace(**asdict(blend), trajectories=np.stack([truth] * 5))
    inputs = SimpleNamespace(nwp=nwp)
    return BlendedIssue(
        history.region,
        hour,
        "backtest",
        inputs,
        baselines=None,
        outside_forecasts={},
        modes=None,
        dynamics=None,
        members=members,
        ensemble=ensemble,
    )


def accumulate_scores(*histories, weather_error=1.0, has_synthetic_nwp=False):
    accumulator = ScoreAccumulator(histories, FIRST_DAY, DAY_COUNT)
    for history in histories:
        for hour in range(24 * FIRST_DAY, 24 * (FIRST_DAY + DAY_COUNT)):
            accumulator.add_issue(
                make_issue(history, hour - history.region.day_offset, weather_error),
                has_synthetic_nwp=has_synthetic_nwp,
            )
    return accumulator


@pytest.mark.parametrize(("offset", "bulletin"), [(1, 9), (8, 0), (-5, 23)])
def test_forecasts_are_scored_against_the_readings_of_their_valid_hours(offset, bulletin):
    history = make_history(offset, bulletin)
    accumulator = accumulate_scores(history, make_history(offset, bulletin, "village"))
    scores = compute_scores(accumulator.sums_by_day["no2", "blend"].sum(axis=0).T)
    assert scores["hours"].tolist() == [4 * DAY_COUNT * hours for hours in (24, 12, 36, 48, 48)]
    assert scores["crps"] == pytest.approx(1, abs=1e-4) and scores["skill_climatology"] == pytest.approx(0.75, abs=1e-4)
    assert accumulator.rank_histograms["no2"][:, 0] == pytest.approx(scores["hours"])
    by_station = accumulator.sums_by_station["no2", "blend", "town"][:, 0]
    assert accumulator.sums_by_station_day["no2", "town"].sum(axis=1) == pytest.approx(by_station)

    daily_forecasts = accumulator.daily_forecasts["pm10"]["town"]
    start = 24 * (FIRST_DAY + 1) - offset
    assert daily_forecasts.forecast[0] == pytest.approx(history.readings[start : start + 24, :, 0].mean(axis=0))
    assert daily_forecasts.persistence[0] == pytest.approx(history.readings[start - 48 : start - 24, :, 0].mean(axis=0))
    assert daily_forecasts.compute_fairmode_indicators()["daily mean"]["mqi"] == pytest.approx(0, abs=1e-5)
    blend = ExceedanceCases(list(accumulator.daily_forecasts["pm10"].values()), 50).compute_scores(0.5)["blend"]
    assert (blend["brier"], blend["csi"]) == (0, 1)


@pytest.mark.parametrize(("error", "expected_source"), [(0.0, "hindsight"), (0.3, "forecast"), (np.nan, "none")])
def test_nwp_that_equals_the_measurements_is_detected(error, expected_source):
    assert accumulate_scores(make_history(), weather_error=error).weather_source_counts == {expected_source: DAY_COUNT}


def test_synthetic_runs_never_count_as_forecasts():
    assert accumulate_scores(make_history(), has_synthetic_nwp=True).weather_source_counts == {"stand-in": DAY_COUNT}


def test_the_daily_statistic_depends_on_the_pollutant_and_needs_eighteen_hours():
    hourly = np.tile(np.arange(24.0), 3)
    hourly[24:30], hourly[48:55] = np.nan, np.nan
    # Ozone's second day peaks in the 8-hour mean that holds only the last six hours of the first.
    for pollutant, expected in {"pm10": [11.5, 14.5], "no2": [23, 23], "o3": [19.5, 20.5]}.items():
        assert compute_daily_statistic(pollutant, hourly) == pytest.approx([*expected, np.nan], nan_ok=True)


def test_confidence_intervals_cover_the_true_value_with_autocorrelated_errors():
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(100):
        sums = np.ones((300, len(ScoreTerm)))
        sums[:, ScoreTerm.FORECAST] += np.convolve(rng.normal(size=302), np.ones(3), "valid")
        low, high = compute_confidence_intervals(sums)["bias"]
        if low < 0 < high:
            covered_count += 1
    assert 86 <= covered_count <= 99  # resampling single days would give about 74
    assert np.isnan(compute_confidence_intervals(sums[:20])["bias"]).all()
