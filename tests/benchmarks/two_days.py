"""Two real days through the inbox and the command line: python tests/benchmarks/two_days.py NETWORK_DIR 2019-03-01

After each of the 48 ticks, a real influxd must return the store's newest forecast and every bulletin as issued.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
from service_speed import initialise_store, load_network, measure_command, open_service
from support.servers import query_influx
from support.service_harness import HOUR

from smogcast.state import forecasts


def assert_influx_matches(influx, measurement, summary):
    where = f"issued = {summary.issue_hour * 3600} AND time >= {summary.issue_hour}h"
    table = pd.DataFrame(
        query_influx(influx, f'SELECT "mean", q10, q90, station, pollutant FROM {measurement} WHERE {where}')
    )
    points_by_series = table.groupby(["station", "pollutant"])
    for station, pollutant in summary.series_indices:
        points = points_by_series.get_group((summary.region.station_ids[station], summary.region.pollutants[pollutant]))
        stored = [summary.hourly.mean[:, station, pollutant], *summary.hourly.deciles[[0, 8], :, station, pollutant]]
        np.testing.assert_allclose(points[["mean", "q10", "q90"]].T, stored, rtol=1e-6)


if __name__ == "__main__":
    bulletins = []
    with open_service(*load_network(Path(sys.argv[1]))) as harness:
        initialise_store(harness, pd.Timestamp(sys.argv[2], tz="UTC"))
        for _ in range(48):
            harness.write_input(harness.input_written_until + HOUR)
            measure_command(harness, "run", "--once", "--now", harness.input_written_until + HOUR / 6)
            with harness.open_store() as store:
                latest = forecasts.load_latest_forecasts(store)
            assert {summary.issue_hour * 3600 for summary in latest} == {harness.input_written_until.timestamp()}
            bulletins += [summary for summary in latest if summary.region.is_bulletin_hour(summary.issue_hour)]
            for measurement, summaries in (("forecast", latest), ("bulletin", bulletins)):
                for summary in summaries:
                    assert_influx_matches(harness.settings.influx, measurement, summary)
    print(f"InfluxDB equalled the store after each of 48 ticks, with {len(bulletins)} bulletins.")
