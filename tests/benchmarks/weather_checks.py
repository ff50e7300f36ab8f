"""False alarms of the weather checks on real networks: python tests/benchmarks/weather_checks.py NETWORK_DIR...

It runs only the Clean step, at the learning issues. Missing-value codes and impossible values are not counted.
An hour is flagged if any variable at any site is rejected in it, even if a later issue accepts it again.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from smogcast.models.core.issue import create_issue
from smogcast.models.core.weather_input.faults import Cause
from smogcast.pipelines import network
from smogcast.pipelines.settings import Settings

FILE_NAMES = "stations.csv", "sites.csv", "observations.parquet", "weather.parquet", "nwp.parquet"


def measure_region(region, arrivals):
    """Return a line with the shares of flagged measured hours and NWP runs, their causes, and the time per issue."""
    arrival_hours = np.concatenate([arrivals.weather["seen"], arrivals.nwp["seen"]])
    issue_hours = list(filter(region.is_learning_hour, range(arrival_hours.min(), arrival_hours.max() + 24)))
    input_state = None
    flagged_values = set()
    rejected_runs = []
    start_time = time.process_time()
    for hour in issue_hours:
        input_state, issue = create_issue(input_state, region, arrivals, hour, "warmup")
        report = issue.inputs.weather_report
        rejected_runs += report.rejected_runs
        causes = report.measured_causes
        for index, site, variable in np.argwhere(causes > Cause.IMPOSSIBLE).tolist():
            label = f"{region.weather_variables[variable]} {Cause(causes[index, site, variable]).name}"
            flagged_values.add((hour - len(causes) + index, label))
    milliseconds = 1000 * (time.process_time() - start_time) / len(issue_hours)

    hour_count = len(np.unique(arrivals.weather["hour"]))
    flagged_count = len({hour for hour, _ in flagged_values})
    run_count = len(np.unique(arrivals.nwp["run"]))
    rejected_count = len({rejected.run for rejected in rejected_runs})
    counts = Counter(label for _, label in flagged_values)
    for rejected in rejected_runs:
        counts.update(f"NWP {region.weather_variables[index]}" for index in np.flatnonzero(rejected.mask.any(axis=0)))
    return (
        f"{flagged_count} of {hour_count} measured hours ({flagged_count / max(hour_count, 1):.2%}), "
        f"{rejected_count} of {run_count} runs ({rejected_count / max(run_count, 1):.2%}), "
        f"{milliseconds:.1f} ms per issue; {dict(counts)}"
    )


def load_regions(directory):
    """Return the regions with their arrivals; of those with the same weather sources, only the first."""
    paths = [directory / name for name in FILE_NAMES if (directory / name).exists()]
    regions = {}
    for region, arrivals in network.load(paths, Settings(pollutants=("pm10", "no2", "pm25"))):
        sources = tuple(source for source in region.sources if source.table != "readings")
        if sources:
            regions.setdefault(sources, (region, arrivals))
    return list(regions.values())


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for directory in map(Path, sys.argv[1:]):
        for region, arrivals in load_regions(directory):
            print(f"{directory.name}: {measure_region(region, arrivals)}", flush=True)
