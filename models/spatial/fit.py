"""What the interpolation learns from a region's last year: each station's mean, and the variograms."""

from copy import replace
from datetime import date

import numpy as np
from msgspec import field

from ..core.daily import compute_valid_daily_means, split_into_days
from ..core.history import History
from ..core.numerics import compute_finite_mean, divide_or_nan
from ..core.partition import compute_station_distances
from ..core.region import Station
from ..core.stored import StoredRecord
from ..hours import to_date
from .transform import to_log_units
from .variogram import Variogram, fit_variogram

MIN_STATION_COUNT = 3
"""With fewer background stations, nothing shows how the air varies between them."""
FIT_DAY_COUNT = 365
MIN_STATION_DAY_COUNT = 5
MIN_ANNUAL_DAY_COUNT = 270
"""A user's annual mean is comparable with the stations' means only when these cover most of a year."""
LEVEL_PRIOR = Variogram(nugget=0.001, slope=0.0006, range_km=100)
DAILY_MEAN_PRIOR = Variogram(nugget=0.004, slope=0.0002, range_km=400, drift=0.05)
DAILY_PEAK_PRIOR = Variogram(nugget=0.01, slope=0.0004, range_km=400, drift=0.05)
"""The priors have the magnitudes of the Dutch network in 2017 and of Beijing in 2014."""
PRIOR_DAY_COUNT = 10
PRIOR_STATION_COUNT = 4
"""The weight of `LEVEL_PRIOR`, in stations."""
EXCESS_VARIANCE_SHARE = 0.7
"""The share of a station's excess error that is added to its nugget. Its neighbours cause the rest."""
STATION_NUGGET_FACTOR = 0.7
"""Stations agree more closely on polluted days, which dominate the error in µg/m³, than on the average day."""


class AnomalyFit(StoredRecord, frozen=True):
    """The `variogram` of a daily statistic's anomalies, and each station's own `nuggets`, `[station]`."""

    variogram: Variogram = field(name="variogram")
    nuggets: np.ndarray = field(name="nuggets")


class SpatialFit(StoredRecord, frozen=True):
    """One pollutant in one region.

    Attributes:
        levels: `[station]` the long-term mean in log units; NaN unless it is a background station with readings.
        day_count: The days that the means cover.
        level_changes: `[station]` `levels` minus those of the last calendar year, to which a user's annual means refer.
            0 if the readings do not cover that year.
    """

    levels: np.ndarray = field(name="levels")
    day_count: int = field(name="days")
    level_changes: np.ndarray = field(name="level_changes")
    level_variogram: Variogram = field(name="level_variogram")
    daily_mean: AnomalyFit = field(name="daily_mean")
    daily_peak: AnomalyFit = field(name="daily_peak")

    @classmethod
    def create_prior(cls, station_count: int) -> SpatialFit:
        """Return the fit of a region without history."""
        daily_mean, daily_peak = (
            AnomalyFit(prior, np.full(station_count, prior.nugget)) for prior in (DAILY_MEAN_PRIOR, DAILY_PEAK_PRIOR)
        )
        return cls(np.full(station_count, np.nan), 0, np.zeros(station_count), LEVEL_PRIOR, daily_mean, daily_peak)


def is_background_station(station: Station) -> bool:
    """Return whether `station` has a position, and represents more than its own street or plant."""
    has_position = station.latitude is not None and station.longitude is not None
    return has_position and station.type not in ("traffic", "industrial")


def fit_spatial_models(history: History) -> dict[str, SpatialFit]:
    """Return the fit of each forecast pollutant."""
    region = history.region
    start_hour, days = split_into_days(history, history.readings, 2 * FIT_DAY_COUNT + 1)
    first_date = to_date(start_hour, region.day_offset)
    year = to_date(history.stop_hour, region.day_offset).year
    last_year = slice(*(max((date(number, 1, 1) - first_date).days, 0) for number in (year - 1, year)))
    fits = {}
    for index, pollutant in enumerate(region.pollutants):
        fit = _fit_pollutant(region.stations, days[-FIT_DAY_COUNT:, ..., index])
        fits[pollutant] = replace(fit, level_changes=_compute_level_changes(fit.levels, days[last_year, ..., index]))
    return fits


def _compute_level_changes(levels: np.ndarray, year_days: np.ndarray) -> np.ndarray:
    """Return `SpatialFit.level_changes` from the readings `year_days[day, 24, station]`."""
    daily_means = compute_valid_daily_means(year_days)
    is_covered = (np.isfinite(daily_means).sum(axis=0) >= MIN_ANNUAL_DAY_COUNT) & np.isfinite(levels)
    if not is_covered.any():
        return np.zeros(len(levels))
    changes = levels[is_covered] - to_log_units(_estimate_long_term_means(daily_means[:, is_covered]))
    all_changes = np.full(len(levels), changes.mean())
    all_changes[is_covered] = changes
    return all_changes


def _fit_pollutant(stations: tuple[Station, ...], days: np.ndarray) -> SpatialFit:
    """Fit the readings `days[day, 24, station]`."""
    prior = SpatialFit.create_prior(len(stations))
    daily_means = compute_valid_daily_means(days)
    is_used = np.isfinite(daily_means).sum(axis=0) >= MIN_STATION_DAY_COUNT
    is_used &= [is_background_station(station) for station in stations]
    if not is_used.any():
        return prior
    daily_means = daily_means[:, is_used]
    day_count = int(np.isfinite(daily_means).any(axis=1).sum())
    used_levels = to_log_units(_estimate_long_term_means(daily_means))
    levels = prior.levels.copy()
    levels[is_used] = used_levels
    if len(used_levels) < MIN_STATION_COUNT:
        return replace(prior, levels=levels, day_count=day_count)

    used_stations = [stations[index] for index in np.flatnonzero(is_used)]
    distances_km = compute_station_distances(used_stations, used_stations)
    relative_levels = used_levels - used_levels.mean()

    def fit_anomalies(values: np.ndarray, prior_variogram: Variogram) -> AnomalyFit:
        anomalies = to_log_units(values) - used_levels
        variogram, excess = fit_variogram(anomalies, distances_km, relative_levels, prior_variogram, PRIOR_DAY_COUNT)
        nuggets = np.full(len(stations), variogram.nugget)
        nuggets[is_used] += np.maximum(EXCESS_VARIANCE_SHARE * excess, -variogram.nugget / 2)
        return AnomalyFit(variogram, STATION_NUGGET_FACTOR * nuggets)

    prior_weight = PRIOR_STATION_COUNT / (len(used_levels) - 1)
    level_variogram, _ = fit_variogram(used_levels[None], distances_km, relative_levels, LEVEL_PRIOR, prior_weight)
    daily_peaks = np.where(np.isnan(daily_means), np.nan, np.fmax.reduce(days[..., is_used], axis=1))
    return replace(
        prior,
        levels=levels,
        day_count=day_count,
        level_variogram=level_variogram,
        daily_mean=fit_anomalies(daily_means, DAILY_MEAN_PRIOR),
        daily_peak=fit_anomalies(daily_peaks, DAILY_PEAK_PRIOR),
    )


def _estimate_long_term_means(daily_means: np.ndarray) -> np.ndarray:
    """Return `[station]` means over all days, so that a station which ran only in winter does not seem polluted."""
    values = np.maximum(daily_means, 0.1)
    is_present = np.isfinite(values)
    means = compute_finite_mean(values, 0)
    for _ in range(10):
        day_factors = divide_or_nan(np.nansum(values, axis=1), is_present @ means)
        day_factors = np.nan_to_num(day_factors / np.nanmean(day_factors))
        means = np.nansum(values, axis=0) / (day_factors @ is_present)
    return means
