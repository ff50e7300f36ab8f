"""The scale on which concentrations are interpolated. This package calls it log units."""

import numpy as np

LOG_OFFSET = 15.0
"""In µg/m³. It is larger than the forecast's, because stations differ by an amount in clean air and by a factor in
polluted air."""


def to_log_units(concentration: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(concentration, 0) + LOG_OFFSET)


def from_log_units(logarithm: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    concentration = np.exp(logarithm, out=out)
    concentration -= LOG_OFFSET
    return np.maximum(concentration, 0, out=out)
