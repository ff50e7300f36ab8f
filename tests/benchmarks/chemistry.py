"""What a simulated chemistry forecast adds to the blend: python tests/benchmarks/chemistry.py [SEED]

The demo's town is backtested three times: without a chemistry forecast; with one that is informative but biased by
station; and with a useless one. The scores are for tomorrow's hours in each bulletin. The exit code is 1 unless the
informative forecast improves the blend beyond both rivals, and the useless one costs less than 1% of CRPS.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
from support.simulated_chemistry import make_useless_truth, regress_next_day, simulate_chemistry_runs

from smogcast.models.hours import to_hour, to_time
from smogcast.models.verification.sums import compute_crps
from smogcast.pipelines import network
from smogcast.pipelines.backtest.replay import replay
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.settings import Settings

END = pd.Timestamp("2024-03-01T00:00Z")
HISTORY_DAYS = 120
SCORED_DAYS = 60
ERROR_SCALE = 0.1
"""Makes the regression a close rival of the blend without it."""
MAX_USELESS_COST = 0.01
POLLUTANTS = "pm10", "no2"


def replay_bulletins(town, chemistry_runs):
    """Return `[bulletin, 9, 24, station, pollutant]` tomorrow's deciles, the issue times, and the mean weights."""
    tables = {"stations": town.stations, "readings": town.readings, "weather": town.weather, "nwp": town.nwp}
    if chemistry_runs:
        tables["chemistry"] = pd.concat(runs.assign(variable=name) for name, runs in chemistry_runs.items())
    settings = Settings(timezone="UTC", pollutants=POLLUTANTS)
    ((region, arrivals),) = network.load([network.NamedFrame(*item) for item in tables.items()], settings)
    last_hour = to_hour(END) - 25
    issues = replay(region, arrivals, settings, last_hour + 1 - 24 * SCORED_DAYS, last_hour)
    tomorrow = slice(24 - region.bulletin_hour, 48 - region.bulletin_hour)
    deciles = []
    times = []
    weights = []
    for issue in issues:
        if region.is_bulletin_hour(issue.hour):
            deciles.append(issue.ensemble.deciles[:, tomorrow])
            times.append(pd.Timestamp(to_time(issue.hour)))
            weights.append(issue.ensemble.weights.get("cams", np.zeros((72, len(POLLUTANTS))))[tomorrow])
    return np.array(deciles), times, np.mean(weights, axis=(0, 1))


def main(seed):
    town = simulate_town(END, HISTORY_DAYS + SCORED_DAYS, seed=seed)
    hours = pd.date_range(town.readings["time"].min().floor("D"), END, freq="h", inclusive="left", name="time")
    truths = {
        name: town.readings.pivot(index="time", columns="station", values=name).reindex(hours) for name in POLLUTANTS
    }
    informative = {}
    useless = {}
    for index, (name, truth) in enumerate(truths.items()):
        run_seed = 10 * seed + index
        informative[name] = simulate_chemistry_runs(truth, ERROR_SCALE, run_seed)
        useless[name] = simulate_chemistry_runs(make_useless_truth(truth, run_seed + 5), ERROR_SCALE, run_seed)

    deciles = {}
    weights = {}
    for label, runs in ("without", {}), ("informative", informative), ("useless", useless):
        deciles[label], times, weights[label] = replay_bulletins(town, runs)
    deciles["regression"] = np.stack(
        [[regress_next_day(informative[name], truths[name], time) for time in times] for name in POLLUTANTS], axis=-1
    )
    day_starts = [time.floor("D") + pd.Timedelta(days=1) for time in times]
    observed = np.stack([[truths[name].loc[start:][:24] for start in day_starts] for name in POLLUTANTS], axis=-1)
    crps = {
        label: np.nanmean(compute_crps(values.swapaxes(0, 1), observed), axis=(0, 1, 2))
        for label, values in deciles.items()
    }

    table = pd.DataFrame(crps, POLLUTANTS)
    print("CRPS in µg/m³", table.round(3), "Relative to the blend without it", sep="\n")
    print(
        table.div(table["without"], axis=0).round(3),
        "Its mean weight",
        pd.DataFrame(weights, POLLUTANTS).round(3),
        sep="\n",
    )
    is_better = crps["informative"] < np.minimum(crps["without"], crps["regression"])
    is_harmless = crps["useless"] < (1 + MAX_USELESS_COST) * crps["without"]
    return 0 if is_better.all() and is_harmless.all() else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1))
