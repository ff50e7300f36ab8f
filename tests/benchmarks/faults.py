"""Inject each fault, and check that the store and a real InfluxDB equal a replay.

python tests/benchmarks/faults.py
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import fault_scenarios
from support.servers import InfluxServer

WINTER = "2024-02-01T06:00Z"
FAULTS = {
    "200 kills at random moments": (fault_scenarios.inject_kills, 200, WINTER),
    "InfluxDB down for three days": (fault_scenarios.inject_influx_outage, 72, WINTER),
    "A full disk for a day": (fault_scenarios.inject_full_disk, 24, WINTER),
    "The clock jumps ahead and back, 12 times": (fault_scenarios.inject_clock_jumps, 12, WINTER),
    "Summer time begins": (fault_scenarios.run_across_dst_change, 36, fault_scenarios.BEFORE_DST_START),
    "Summer time ends": (fault_scenarios.run_across_dst_change, 36, fault_scenarios.BEFORE_DST_END),
    "Repeated, reordered and revised input": (fault_scenarios.inject_shuffled_input, 60, WINTER),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Fault | Issues | Of them hindcasts | Alert messages | Equal to the replay |\n|---|--:|--:|--:|---|")
    for name, (run_scenario, size, start) in FAULTS.items():
        with TemporaryDirectory() as directory, InfluxServer(Path(directory)) as influxd:
            harness = fault_scenarios.FaultHarness(Path(directory, "service"), influxd, start)
            run_scenario(harness, size)
            print(
                f"| {name} |",
                *(f"{count} |" for count in harness.assert_matches_replay().values()),
                "yes |",
                flush=True,
            )
