import numpy as np
import pandas as pd
import pytest
from support.service_harness import HOUR, START_TIME, run_cli

from smogcast.models.hours import to_hour
from smogcast.models.verification.scorecard import BandScore
from smogcast.models.verification.sums import compute_scores
from smogcast.state.codec import decode_msgpack

ISSUED = START_TIME + 3 * HOUR


def stored(life):
    """The blend's scores for PM10 in the bulletin's first six hours."""
    with life.open_store() as store:
        query = "SELECT score FROM scores WHERE issued = ? AND band = '1-6'"
        (data,) = store.db.execute(query, (to_hour(ISSUED),)).fetchone()
    return compute_scores(decode_msgpack(data, BandScore).sums[:, 0, :, 0].sum(axis=1))


def test_the_service_scores_its_bulletin_and_again_after_early_and_late_revisions(life):
    bulletin = life.run_tick(ISSUED)
    table = life.town.readings.pivot(index="time", columns="station", values="pm10")
    observed = table.loc[ISSUED : ISSUED + 5 * HOUR, list(bulletin.region.station_ids)].to_numpy(copy=True)

    def check(hours):
        life.run_tick(ISSUED + hours * HOUR)
        error = bulletin.hourly.mean[:6, :, 0] - observed
        expected = [np.isfinite(error).sum(), np.nanmean(error), np.sqrt(np.nanmean(error**2))]
        assert [stored(life)[name] for name in ("hours", "bias", "rmse")] == pytest.approx(expected, abs=0.03)

    check(6)
    for hours, value in ((7, 200.0), (110, 400.0)):
        observed[0, 0] = value
        revision = pd.DataFrame({"time": [ISSUED], "station": bulletin.region.station_ids[0], "pm10": value})
        revision.to_csv(life.settings.inbox / f"revision {hours}.csv", index=False)
        check(hours)
    status = run_cli("status", "--now", (ISSUED + 111 * HOUR).isoformat(), cwd=life.directory, check=False)
    assert "last 1 scored bulletin: " in status.out
