"""How often the checks for collapses and spikes mark real readings. Prints the table in docs/time.md.

python tests/benchmarks/reading_checks.py DATA/utrecht DATA/beijing ...
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from smogcast.models.core.quality_control import QualityFlag, flag_readings, mask_flagged_values
from smogcast.models.core.region import Region
from smogcast.models.core.spikes import BASELINE_HOURS, SPIKE_WINDOW_HOURS, find_spikes

POLLUTANTS = ("pm10", "no2", "pm25", "o3")
SPIKE_CHECK_INTERVAL_HOURS = 3


def load_readings(directory):
    """Return `[hour, station, pollutant]` in µg/m³."""
    table = pd.read_parquet(directory / "observations.parquet")
    grids = [table.pivot(index="time", columns="station", values=name).asfreq("h") for name in POLLUTANTS]
    return np.stack(grids, axis=-1).astype(float)


def mark_spikes(readings):
    """Return which readings any of the issues would report as a spike."""
    is_spike = np.zeros(readings.shape, bool)
    for stop in range(BASELINE_HOURS, len(readings), SPIKE_CHECK_INTERVAL_HOURS):
        is_spike[stop - SPIKE_WINDOW_HOURS : stop] |= find_spikes(readings[:stop], POLLUTANTS)
    return is_spike


def main():
    print("| Network | Readings | Collapsed | Spikes | Both, for the worst pollutant |\n|---|--:|--:|--:|--:|")
    for directory in map(Path, sys.argv[1:]):
        readings = load_readings(directory)
        flags = flag_readings(readings, Region(directory.name, (), POLLUTANTS, POLLUTANTS), 0)
        is_collapsed = flags == QualityFlag.COLLAPSED
        is_spike = mark_spikes(mask_flagged_values(readings, flags))
        counts = np.isfinite(readings).sum(axis=(0, 1))
        worst_share = ((is_collapsed | is_spike).sum(axis=(0, 1)) / counts.clip(1)).max()
        shares = is_collapsed.sum() / counts.sum(), is_spike.sum() / counts.sum(), worst_share
        print(f"| {directory.name} | {counts.sum():,} |", " | ".join(f"{share:.3%}" for share in shares), "|")


if __name__ == "__main__":
    main()
