"""FAIRMODE's indicators for forecasts, which compare errors with those of persistence and of the instruments."""

from typing import NamedTuple

import numpy as np

from ..core.numerics import divide_or_nan


class MeasurementUncertainty(NamedTuple):
    """The parameters of a quantity's measurement uncertainty; `reference` is in µg/m³."""

    relative: float
    reference: float
    alpha: float

    def __call__(self, concentration: np.ndarray) -> np.ndarray:
        return self.relative * np.sqrt((1 - self.alpha**2) * concentration**2 + (self.alpha * self.reference) ** 2)


MEASUREMENT_UNCERTAINTIES = {
    "no2": MeasurementUncertainty(0.24, 200, 0.20),
    "pm10": MeasurementUncertainty(0.28, 50, 0.25),
    "pm25": MeasurementUncertainty(0.36, 25, 0.50),
    "o3": MeasurementUncertainty(0.18, 120, 0.79),
}
"""For hourly NO2, daily means of particles, and the daily maximum 8-hour mean of ozone."""


def compute_indicators(
    forecast: np.ndarray, observed: np.ndarray, persistence: np.ndarray, uncertainty: MeasurementUncertainty
) -> dict[str, np.ndarray]:
    """Return `[station]` indicators from `[time, station]` arrays, over the times at which all three have a value.

    `mqi`, the modelling quality indicator, is the RMSE divided by a reference RMSE: that of persistence, with the
    measurement uncertainty added to each error. It passes at 1 or less, as do the performance indicators `mpi1` and
    `mpi2`. `bias` and `centred_rmse` are the target plot's coordinates, in units of the reference RMSE. `plain_ratio`
    is `mqi` without the measurement uncertainty.
    """
    is_valid = np.isfinite(forecast + observed + persistence)
    is_positive = is_valid & (observed > 0) & (persistence >= 0)

    def compute_mean(values: np.ndarray, where: np.ndarray = is_valid) -> np.ndarray:
        return divide_or_nan(np.sum(values, axis=0, where=where), where.sum(axis=0))

    def compute_fractional_error(values: np.ndarray) -> np.ndarray:
        return compute_mean(divide_or_nan(2 * np.abs(values - observed), values + observed), is_positive)

    bias = compute_mean(forecast - observed)
    mean_squared_error = compute_mean((forecast - observed) ** 2)
    reference_rmse = np.sqrt(compute_mean((np.abs(observed - persistence) + uncertainty(persistence)) ** 2))
    fractional_error = compute_fractional_error(forecast)
    fractional_uncertainty = compute_mean(divide_or_nan(2 * uncertainty(observed), observed), is_positive)
    return {
        "cases": is_valid.sum(axis=0),
        "mqi": np.sqrt(mean_squared_error) / reference_rmse,
        "plain_ratio": np.sqrt(divide_or_nan(mean_squared_error, compute_mean((observed - persistence) ** 2))),
        "bias": bias / reference_rmse,
        "centred_rmse": np.sqrt(np.maximum(mean_squared_error - bias**2, 0)) / reference_rmse,
        "mpi1": divide_or_nan(fractional_error, compute_fractional_error(persistence)),
        "mpi2": fractional_error / fractional_uncertainty,
    }


def compute_mqi90(mqi: np.ndarray) -> float:
    """Return the network's indicator: the 90th percentile of `mqi[station]`, interpolated as FAIRMODE defines it."""
    return float(np.interp(0.9 * len(mqi), np.arange(len(mqi) + 1), [0, *np.sort(mqi)]))
