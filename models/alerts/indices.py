"""Air-quality indices: the European one of 2024, the UK's DAQI and the US AQI of 2024."""

import numpy as np

from ..core.numerics import divide_or_nan
from .rules import ROUNDING_TOLERANCE, AveragingPeriod, compute_period_means, reshape_by_day

INDEX_SCALES = ("eaqi", "daqi", "us_aqi")
MIN_VALID_HOURS_PER_DAY = 18
"""The number of valid values that a day needs for an index."""
PERIOD_HOURS = {"hour": 1, "8h": 8, "day": 24}

# By scale and pollutant: the averaging period, and each band's upper bound in µg/m³, inclusive after rounding.
INDEX_BANDS: dict[str, dict[str, tuple[AveragingPeriod, tuple[float, ...]]]] = {
    "eaqi": {
        "pm25": ("hour", (5, 15, 50, 90, 140)),
        "pm10": ("hour", (15, 45, 120, 195, 270)),
        "no2": ("hour", (10, 25, 60, 100, 150)),
        "o3": ("hour", (60, 100, 120, 160, 180)),
    },
    "daqi": {
        "pm25": ("day", (11, 23, 35, 41, 47, 53, 58, 64, 70)),
        "pm10": ("day", (16, 33, 50, 58, 66, 75, 83, 91, 100)),
        "no2": ("hour", (67, 134, 200, 267, 334, 400, 467, 534, 600)),
        "o3": ("8h", (33, 66, 100, 120, 140, 160, 187, 213, 240)),
    },
    # These bounds are multiples of `US_AQI_TRUNCATION_STEPS`, to which a concentration is truncated.
    "us_aqi": {
        "pm25": ("day", (90, 354, 554, 1254, 2254, 3254)),
        "pm10": ("day", (54, 154, 254, 354, 424, 604)),
        "no2": ("hour", (53, 100, 360, 649, 1249, 2049)),
        "o3": ("8h", (54, 70, 85, 105, 200)),
    },
}
US_AQI_TRUNCATION_STEPS = {"pm25": 0.1, "pm10": 1.0, "no2": 1.9125, "o3": 1.9953}
"""µg/m³; for the gases, one part per billion at 20 °C, at which the readers convert it."""
TRUNCATION_TOLERANCE = 1e-4
"""In steps. A whole number of ppb must stay whole after its conversion to µg/m³ in single precision."""
US_AQI_BREAKPOINTS = (50, 100, 150, 200, 300, 500)
INDEX_BAND_NAMES = {
    "eaqi": dict(enumerate(["Good", "Fair", "Moderate", "Poor", "Very poor", "Extremely poor"], 1)),
    "daqi": {3: "Low", 6: "Moderate", 9: "High", 10: "Very high"},
    "us_aqi": dict(
        zip(
            US_AQI_BREAKPOINTS,
            ["Good", "Moderate", "Unhealthy for sensitive groups", "Unhealthy", "Very unhealthy", "Hazardous"],
            strict=True,
        )
    ),
}


def compute_air_index(scale: str, pollutant: str, concentration: np.ndarray) -> np.ndarray:
    """Return the index of `concentration`, which holds means in µg/m³ over the period that `scale` uses.

    NaN gives NaN. A concentration above the highest band gives the scale's maximum.
    """
    _, upper_bounds = INDEX_BANDS[scale][pollutant]
    if scale != "us_aqi":
        band = 1 + np.searchsorted(upper_bounds, _round_half_up(concentration))
        return np.where(np.isnan(concentration), np.nan, band)
    steps = np.floor(concentration / US_AQI_TRUNCATION_STEPS[pollutant] + TRUNCATION_TOLERANCE)
    step_edges = _list_band_edges(upper_bounds)
    index_edges = _list_band_edges(US_AQI_BREAKPOINTS[: len(upper_bounds)])
    return _round_half_up(np.interp(steps, step_edges, index_edges))


def get_band_name(scale: str, value: int) -> str:
    """Return the name of the band of `scale` that contains the index `value`."""
    return next(name for upper_bound, name in INDEX_BAND_NAMES[scale].items() if value <= upper_bound)


def compute_daily_indices(pollutant: str, hourly: np.ndarray) -> np.ndarray:
    """Return `[scale, day, station]` each day's highest index of `hourly[hour, station]`; NaN without enough data."""
    periods: list[AveragingPeriod] = [INDEX_BANDS[scale][pollutant][0] for scale in INDEX_SCALES]
    daily_maxima = {}
    for period in set(periods):
        means = compute_period_means(period, hourly)
        is_valid = ~np.isnan(means if period == "8h" else reshape_by_day(hourly))
        has_capture = is_valid.sum(1) >= MIN_VALID_HOURS_PER_DAY
        daily_maxima[period] = np.where(has_capture, np.fmax.reduce(means, 1), np.nan)
    return np.stack(
        [
            compute_air_index(scale, pollutant, daily_maxima[period])
            for scale, period in zip(INDEX_SCALES, periods, strict=True)
        ]
    )


def compute_current_indices(pollutant: str, hourly: np.ndarray, age_hours: np.ndarray) -> np.ndarray:
    """Return `[scale, station]` the index of the rolling means that end `age_hours[station]` before `hourly` ends."""
    latest_first = np.take_along_axis(hourly, -1 - age_hours - np.arange(24)[:, None], 0)
    is_valid = ~np.isnan(latest_first)
    cumulative_counts = np.cumsum(is_valid, 0)
    cumulative_totals = np.cumsum(np.where(is_valid, latest_first, 0), 0)

    def compute_rolling_mean(scale: str) -> np.ndarray:
        period, _ = INDEX_BANDS[scale][pollutant]
        if scale == "us_aqi" and period == "day":
            return compute_nowcast(latest_first[:12])
        hour_count = PERIOD_HOURS[period]
        valid_count = cumulative_counts[hour_count - 1]
        has_capture = valid_count >= hour_count * MIN_VALID_HOURS_PER_DAY / 24
        return np.where(has_capture, divide_or_nan(cumulative_totals[hour_count - 1], valid_count), np.nan)

    return np.stack([compute_air_index(scale, pollutant, compute_rolling_mean(scale)) for scale in INDEX_SCALES])


def compute_nowcast(recent_readings: np.ndarray) -> np.ndarray:
    """Return the EPA's NowCast, an estimate of the daily mean of particles, from `[12 hours, station]`.

    The latest hour comes first. The result is NaN unless two of the latest three hours are valid.
    """
    is_valid = ~np.isnan(recent_readings)
    highest = np.fmax(np.fmax.reduce(recent_readings), ROUNDING_TOLERANCE)
    weight_factor = np.fmax(np.fmin.reduce(recent_readings) / highest, 0.5)
    weights = is_valid * weight_factor ** np.arange(len(recent_readings))[:, None]
    weighted_total = (weights * np.where(is_valid, recent_readings, 0)).sum(0)
    has_capture = is_valid[:3].sum(0) >= 2
    return np.where(has_capture, divide_or_nan(weighted_total, weights.sum(0)), np.nan)


def _round_half_up(values: np.ndarray) -> np.ndarray:
    return np.floor(values + 0.5 + ROUNDING_TOLERANCE)


def _list_band_edges(upper_bounds: tuple[float, ...]) -> list[float]:
    """Return the first and last integer of each band: `(50, 100)` gives `[0, 50, 51, 100]`."""
    edges: list[float] = [0]
    for upper_bound in upper_bounds:
        edges += upper_bound, upper_bound + 1
    return edges[:-1]
