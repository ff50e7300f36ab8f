import numpy as np
import pytest
import scores as oracle
import xarray as xr

from smogcast.models.core.horizon import DECILE_LEVELS
from smogcast.models.verification import events, fairmode, sums


@pytest.fixture
def sample():
    rng = np.random.default_rng(1)
    level = rng.gamma(4, 8, 500)
    mean = level * rng.lognormal(0, 0.2, (4, 500))
    forecasts = np.concatenate([mean[None], mean * np.linspace(0.6, 1.5, 9)[:, None, None]])
    observed = level * rng.lognormal(0, 0.3, 500)
    observed[::7] = np.nan
    forecasts[:, 3, 250:] = np.nan
    return forecasts, observed


def compute_reference_crps(deciles, observed):
    losses = [
        oracle.continuous.quantile_score(xr.DataArray(quantile), observed, level)
        for quantile, level in zip(deciles, DECILE_LEVELS, strict=True)
    ]
    return 2 * np.mean(losses)


@pytest.mark.parametrize("member", [0, 3])
def test_hourly_scores_agree_with_the_scores_library(sample, member):
    forecasts, observed = sample
    actual = {
        name: values[member]
        for name, values in sums.compute_scores(sums.compute_score_terms(forecasts, observed).sum(-1)).items()
    }
    is_scored = np.isfinite(forecasts[0, member] + observed)
    forecasts, observed = forecasts[:, :, is_scored], xr.DataArray(observed[is_scored])
    mean, crps = xr.DataArray(forecasts[0, member]), compute_reference_crps(forecasts[1:, member], observed)
    assert actual == pytest.approx(
        {
            "hours": is_scored.sum(),
            "observed": float(observed.mean()),
            "bias": float(oracle.continuous.additive_bias(mean, observed)),
            "rmse": float(oracle.continuous.rmse(mean, observed)),
            "correlation": float(oracle.continuous.correlation.pearsonr(mean, observed)),
            "crps": crps,
            "cover80": float(((forecasts[1, member] <= observed) & (observed <= forecasts[9, member])).mean()),
            "skill_persistence": 1 - crps / compute_reference_crps(forecasts[1:, 1], observed),
            "skill_climatology": 1 - crps / compute_reference_crps(forecasts[1:, 2], observed),
        },
        abs=1e-4,
    )


def test_undefined_scores_are_nan_without_warnings(recwarn):
    assert np.isnan(sums.compute_scores(np.zeros(len(sums.ScoreTerm)))["crps"])
    constant = sums.compute_score_terms(np.full((10, 3, 50), 31.7), np.arange(50.0)).sum(-1)
    assert np.isnan(sums.compute_scores(constant)["correlation"]).all()
    assert np.isnan(events.compute_contingency_scores(np.zeros(5, bool), np.zeros(5, bool))["csi"])
    assert not recwarn


def test_event_scores_agree_with_the_scores_library():
    rng = np.random.default_rng(2)
    probability = rng.beta(0.5, 2, 20_000)
    is_observed = rng.random(probability.size) < probability
    outcome = xr.DataArray(is_observed.astype(float))
    table = oracle.categorical.BinaryContingencyManager(xr.DataArray(1.0 * (probability >= 0.4)), outcome).transform()
    actual = events.compute_contingency_scores(probability >= 0.4, is_observed)
    for name, compute_reference in {
        "pod": table.probability_of_detection,
        "success_ratio": table.success_ratio,
        "frequency_bias": table.frequency_bias,
        "csi": table.critical_success_index,
        "gss": table.gilberts_skill_score,
        "accuracy": table.accuracy,
    }.items():
        assert actual[name] == pytest.approx(float(compute_reference()))
    expected = float(oracle.probability.brier_score(xr.DataArray(probability), outcome))
    assert events.compute_brier_score(probability, is_observed) == pytest.approx(expected)
    curve = events.compute_reliability_curve(probability, is_observed)
    assert curve["cases"].sum() == probability.size
    assert curve["frequency"] == pytest.approx(curve["chance"], abs=0.06)


def test_fairmode_indicators_match_reference_values():
    levels = np.array([0, 20, 50, 200])
    assert fairmode.MEASUREMENT_UNCERTAINTIES["no2"](levels) == pytest.approx([9.600, 10.690, 15.179, 48.000], abs=5e-4)
    assert fairmode.MEASUREMENT_UNCERTAINTIES["pm10"](levels) == pytest.approx([3.500, 6.454, 14.000, 54.335], abs=5e-4)
    series = np.array([[28, 48, 52, 30, 99], [30, 60, 45, 20, 1], [25, 30, 60, 45, np.nan]])[..., None]
    actual = fairmode.compute_indicators(*series, fairmode.MEASUREMENT_UNCERTAINTIES["pm10"])
    assert (actual["mqi"][0], actual["plain_ratio"][0]) == pytest.approx((0.269446, 0.409052), abs=1e-6)
    assert np.hypot(actual["bias"], actual["centred_rmse"]) == pytest.approx(actual["mqi"])


@pytest.mark.parametrize("stations", [1, 2, 10, 13])
def test_mqi90_is_the_interpolated_ninetieth_percentile(stations):
    mqi = np.random.default_rng(stations).random(stations)
    expected = np.quantile(mqi, 0.9, method="interpolated_inverted_cdf") if stations > 1 else 0.9 * mqi[0]
    assert fairmode.compute_mqi90(mqi) == pytest.approx(expected)
