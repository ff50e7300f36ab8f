"""Detection of spikes: very high readings that neither the station's past nor any other station supports.

A local fire looks the same as a faulty sample, so a spike stays in use and is only shown to the forecaster.
"""

import numpy as np

from .collapse import ELEVATED_LEVELS
from .numerics import get_median

SPIKE_FACTOR = 5
BASELINE_HOURS = 48
SPIKE_WINDOW_HOURS = 33
"""Hours for which a spike is reported: until the day that it may have decided has been measured, with a feed's lag."""


def find_spikes(readings: np.ndarray, pollutants: tuple[str, ...]) -> np.ndarray:
    """Return `[SPIKE_WINDOW_HOURS, station, pollutant]` which of the newest readings are spikes.

    Args:
        readings: `[consecutive hour, station, pollutant]` in µg/m³, ending at the issue time; NaN marks a gap.
        pollutants: The name of each pollutant.
    """
    recent = readings[-SPIKE_WINDOW_HOURS:]
    is_spike = recent > [2 * ELEVATED_LEVELS.get(name, np.inf) for name in pollutants]
    if not is_spike.any():
        return is_spike
    own_baseline = get_median(readings[-BASELINE_HOURS:], axis=0)
    is_spike &= recent > SPIKE_FACTOR * own_baseline
    for row, station, pollutant in np.argwhere(is_spike).tolist():
        # A plume reaches the stations at different times, so the adjacent hours count too.
        neighbours = np.delete(recent[max(row - 1, 0) : row + 2, :, pollutant], station, axis=1)
        neighbour_peak = np.fmax.reduce(neighbours, axis=None, initial=0)
        is_spike[row, station, pollutant] = recent[row, station, pollutant] > SPIKE_FACTOR * neighbour_peak
    return is_spike
