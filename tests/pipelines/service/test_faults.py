"""Short versions of tests/benchmarks/faults.py."""

import pytest
from support import fault_scenarios
from support.servers import InfluxServer


@pytest.mark.parametrize(
    ("faults", "start"),
    [
        ({fault_scenarios.inject_kills: 6, fault_scenarios.inject_clock_jumps: 1}, fault_scenarios.BEFORE_DST_START),
        (
            {
                fault_scenarios.run_across_dst_change: 3,
                fault_scenarios.inject_influx_outage: 2,
                fault_scenarios.inject_full_disk: 3,
                fault_scenarios.inject_shuffled_input: 7,
            },
            fault_scenarios.BEFORE_DST_END,
        ),
    ],
    ids=["kills and clock jumps", "outage, full disk and shuffled input"],
)
def test_store_and_influxdb_equal_a_replay(faults, start, tmp_path):
    with InfluxServer(tmp_path) as influxd:
        harness = fault_scenarios.FaultHarness(tmp_path / "service", influxd, start, days=2)
        for run_scenario, count in faults.items():
            run_scenario(harness, count)
        assert harness.assert_matches_replay()["issues"] > 5
