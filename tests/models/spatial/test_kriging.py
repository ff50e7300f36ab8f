from copy import replace

import numpy as np
import pytest
from support.spatial_fields import ANOMALY_VARIOGRAM, LEVEL_VARIOGRAM, make_field

from smogcast.models.core.history import History
from smogcast.models.core.region import Region, Station
from smogcast.models.spatial.areas import compute_share_levels
from smogcast.models.spatial.field import merge_fields
from smogcast.models.spatial.fit import fit_spatial_models
from smogcast.models.spatial.kriging import ChemistryField, Interpolator, compute_distances_km
from smogcast.models.spatial.transform import from_log_units, to_log_units

POINTS = np.random.default_rng(0).uniform((51, 4), (52, 6), (24, 2))
CENTRE = np.array([[51.5, 5.0]])
TODAY = range(1)


def sample_gaussian_field(variogram, count, rng):
    """Return `[count, point]` at `POINTS`, from the covariance written out here."""
    distances_km = compute_distances_km(POINTS, POINTS)
    covariance = variogram.slope * variogram.range_km * np.exp(-distances_km / variogram.range_km)
    covariance += variogram.nugget * np.exp(-distances_km / 10)
    return rng.multivariate_normal(np.zeros(len(POINTS)), covariance + variogram.nugget * np.eye(len(POINTS)), count)


def interpolate_mean(field, points, annual_means=None, chemistry=None):
    interpolator = Interpolator(field, chemistry)
    return interpolator.sample_points(interpolator.compute_weights(points, annual_means), TODAY)[0].mean(axis=0)


def test_anomalies_equal_those_of_an_independent_gaussian_process():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    # On the equator, a degree is the same distance in both directions.
    points = POINTS - [51.5, 5]
    values = np.random.default_rng(1).uniform(25, 45, len(points))
    interpolator = Interpolator(make_field(points[4:], values[4:]))
    logs = interpolator.interpolate_logs(interpolator.compute_weights(points[:4]), TODAY)[0, 0]
    kernel = 0.12 * kernels.Matern(400 / 111.195, nu=0.5) + 0.01 * kernels.Matern(10 / 111.195, nu=0.5) + 1e5
    process = GaussianProcessRegressor(kernel, alpha=ANOMALY_VARIOGRAM.nugget, optimizer=None)
    assert logs == pytest.approx(process.fit(points[4:], to_log_units(values[4:])).predict(points[:4]), abs=1e-3)


def test_leaving_one_out_equals_removing_the_station():
    rng = np.random.default_rng(2)
    values = rng.uniform(10, 80, 8)
    values[0] = 900
    levels = rng.uniform(3.4, 3.8, 8)
    interpolator = Interpolator(make_field(POINTS[:8], values, levels))
    weights = interpolator.compute_leave_one_out_weights()
    for index in range(8):
        is_kept = np.arange(8) != index
        reduced = Interpolator(make_field(POINTS[:8][is_kept], values[is_kept], levels[is_kept]))
        expected = reduced.compute_weights(POINTS[index : index + 1])
        assert weights.anomaly_weights[index, is_kept] == pytest.approx(expected.anomaly_weights[0])
        assert weights.day_shifts[:, index] == pytest.approx(expected.day_shifts[:, 0], abs=1e-6)
        assert weights.levels[index] == pytest.approx(expected.levels[0])
        assert weights.error_variance[index] == pytest.approx(expected.error_variance[0])


def test_interval_covers_80_percent_of_simulated_unseen_points():
    rng = np.random.default_rng(3)
    variogram = replace(ANOMALY_VARIOGRAM, drift=0)
    all_levels = 4.2 + sample_gaussian_field(LEVEL_VARIOGRAM, 150, rng)
    is_covered = []
    for levels, anomalies in zip(all_levels, sample_gaussian_field(variogram, 150, rng), strict=True):
        forecast_logs = levels + anomalies + rng.normal(0, 0.1) + rng.normal(0, 0.1, (100, 1))
        field = make_field(POINTS[8:], from_log_units(forecast_logs[:, 8:]), levels[8:], anomaly_variogram=variogram)
        interpolator = Interpolator(field)
        samples = interpolator.sample_points(interpolator.compute_weights(POINTS[:8]), TODAY)[0]
        low, high = np.quantile(samples, [0.1, 0.9], axis=0)
        observed = from_log_units(levels + anomalies)[:8]
        is_covered.append((low <= observed) & (observed <= high))
    assert np.mean(is_covered) == pytest.approx(0.8, abs=0.04)


def test_fit_recovers_the_variogram_and_ignores_kerbside_stations():
    rng = np.random.default_rng(4)
    truth = replace(ANOMALY_VARIOGRAM, nugget=0.003, slope=0.0005)
    daily = from_log_units(4.5 + sample_gaussian_field(truth, 400, rng))
    daily[:, 0] = rng.uniform(100, 900, 400)
    daily[:, 1] *= rng.lognormal(0, 0.3, 400)
    daily[:, 2] = np.where(daily[:, 2] > np.median(daily[:, 2]), daily[:, 2], np.nan)
    stations = tuple(Station(str(index), "", *point, "" if index else "traffic") for index, point in enumerate(POINTS))
    readings = np.repeat(daily, 24, axis=0)[..., None]
    history = History(Region("r", stations, ("pm10",), ("pm10",)), 0, len(readings), readings, np.zeros(0), np.zeros(0))
    fit = fit_spatial_models(history)["pm10"]
    assert np.isnan(fit.levels[0])
    assert fit.daily_mean.variogram.slope == pytest.approx(truth.slope, rel=0.4)
    assert fit.daily_mean.nuggets[1] > 4 * np.median(fit.daily_mean.nuggets), "a noisy station must count for less"
    assert fit.levels[2] == pytest.approx(np.nanmedian(fit.levels), abs=0.1), "it ran only on polluted days"


def test_extreme_station_colours_its_own_surroundings_only():
    field = make_field(POINTS, np.where(np.arange(len(POINTS)), 20, 1000))
    beside, apart = interpolate_mean(field, POINTS[0] + np.array([[0.002, 0], [0, -0.3]]))
    assert beside > 500
    assert apart < 50


def test_annual_mean_scales_the_forecast_once_the_stations_have_a_year():
    field = make_field(POINTS, 60, to_log_units(np.array(20.0)))
    plain, doubled = interpolate_mean(field, CENTRE.repeat(2, axis=0), np.array([np.nan, 40]))
    assert plain == pytest.approx(60, abs=2)
    assert doubled == pytest.approx(75 * 55 / 35 - 15, rel=0.1)
    assert interpolate_mean(replace(field, level_day_count=60), CENTRE, np.array([40])) == pytest.approx(plain)


def test_chemistry_model_adds_its_contrast_as_far_as_the_stations_bear_it_out():
    cells = np.concatenate([POINTS, CENTRE])
    model = np.append(np.random.default_rng(5).uniform(10, 70, len(POINTS)), 150)
    chemistry = ChemistryField(cells, np.tile(model, (3, 1)))
    confirmed = make_field(POINTS, model[:-1])
    assert interpolate_mean(confirmed, CENTRE) < 60 < 110 < interpolate_mean(confirmed, CENTRE, chemistry=chemistry)
    contradicted = make_field(POINTS, 80 - model[:-1])
    assert interpolate_mean(contradicted, CENTRE, chemistry=chemistry) == interpolate_mean(contradicted, CENTRE)
    no_run = ChemistryField(cells, np.full((3, len(cells)), np.nan))
    assert interpolate_mean(confirmed, CENTRE, chemistry=no_run) == interpolate_mean(confirmed, CENTRE)


def test_border_between_regions_keeps_the_forecasts_spread():
    rng = np.random.default_rng(6)
    west, east = POINTS[POINTS[:, 1] < 5], POINTS[POINTS[:, 1] >= 5]
    fields = [make_field(points, from_log_units(rng.normal(4.5, 0.4, (100, 1)))) for points in (west, east)]
    interpolator = Interpolator(merge_fields(fields))
    assert interpolator.interpolate_logs(interpolator.compute_weights(CENTRE), TODAY).std() > 0.36


def test_area_errors_have_the_points_variance_and_are_correlated():
    interpolator = Interpolator(make_field(POINTS[:4], 200))
    weights = interpolator.compute_weights(np.array([[53, 5], [53, 5.01]]))
    logs = to_log_units(interpolator.sample_area(weights, TODAY)[0])
    assert logs.var(axis=0) == pytest.approx(weights.error_variance, rel=0.3)
    assert np.corrcoef(logs.T)[0, 1] > 0.7


def test_share_level_is_the_highest_that_enough_cells_reach():
    samples = np.array([10.0, 40, 30, 20])
    shares = np.array([0.6, 0.1, 0.1, 0.2])
    assert [compute_share_levels(samples, shares, share) for share in (0.1, 0.2, 0.3, 1)] == [40, 30, 20, 10]
