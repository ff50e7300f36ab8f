"""The reference members, which need no training."""

import numpy as np

from ...core.horizon import HORIZON_HOURS
from ...core.quality_control import LOOKBACK_HOURS
from ...detrend import DetrendedIssue, from_log, to_log
from ...prediction import Prediction

PRIOR_SPREAD = 0.45
"""The typical standard deviation of anomalies, in `to_log` units."""
PRIOR_SPREAD_HOURS = 96
"""The weight of `PRIOR_SPREAD`, in hours of a station's own readings."""


def predict_climatology(issue: DetrendedIssue) -> Prediction:
    """Forecast the rolling baseline for each hour's time of day and day type."""
    baseline = issue.baselines.expected[LOOKBACK_HOURS:, :, : len(issue.region.pollutants)]
    return Prediction.from_lognormal(baseline, estimate_climatological_spread(issue))


def estimate_climatological_spread(issue: DetrendedIssue) -> np.ndarray:
    """Return `[station, pollutant]` the standard deviation of the recent anomalies, in `to_log` units."""
    return _estimate_spread(issue.baselines.anomaly[..., : len(issue.region.pollutants)])


def predict_persistence(issue: DetrendedIssue) -> Prediction:
    """Forecast the latest reading at the same time of day, or the baseline if the input window has none."""
    pollutant_count = len(issue.region.pollutants)
    log_readings = to_log(issue.inputs.readings[..., :pollutant_count])
    days_newest_first = log_readings.reshape(LOOKBACK_HOURS // 24, 24, *log_readings.shape[1:])[::-1]
    latest_day_indices = (~np.isnan(days_newest_first)).argmax(axis=0)
    latest_readings = np.take_along_axis(days_newest_first, latest_day_indices[None], 0)[0]
    median = np.tile(latest_readings, (HORIZON_HOURS // 24, 1, 1))
    median = np.where(np.isnan(median), issue.baselines.expected[LOOKBACK_HOURS:, :, :pollutant_count], median)
    daily_spreads = [
        _estimate_spread(log_readings[lag:] - log_readings[:-lag]) for lag in range(24, HORIZON_HOURS + 1, 24)
    ]
    deciles = Prediction.from_lognormal(median, np.repeat(daily_spreads, 24, axis=0)).deciles
    return Prediction(from_log(median).astype(np.float32), deciles)


def _estimate_spread(errors: np.ndarray) -> np.ndarray:
    """Return the root mean square of `errors` over the first axis, shrunk towards `PRIOR_SPREAD`."""
    sum_of_squares = np.nansum(errors**2, axis=0) + PRIOR_SPREAD_HOURS * PRIOR_SPREAD**2
    return np.sqrt(sum_of_squares / (np.isfinite(errors).sum(axis=0) + PRIOR_SPREAD_HOURS))
