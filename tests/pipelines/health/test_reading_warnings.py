"""`smogcast status` names spikes, collapses and surges in the tick that first sees them."""

import json
from copy import replace

import pytest
from support.service_harness import HOUR, START_TIME, run_cli

WARNING_TEXTS = {
    "spike": "suspect spike of PM10 at Market Square",
    "collapse": "implausible collapse of PM10 at Market Square",
    "surge": "PM10 readings are far above the recent forecasts",
}


@pytest.mark.parametrize("event", [None, *WARNING_TEXTS])
def test_status_names_each_event_and_nothing_else(life, event):
    readings = life.town.readings.assign(pm10=life.town.readings["pm10"] / 10 + 50)
    is_newest = (readings["station"] == "market") & (readings["time"] == START_TIME - HOUR)
    if event == "spike":
        readings.loc[is_newest, "pm10"] = 1985
    elif event == "collapse":
        readings.loc[is_newest, "pm10"] = 0
    elif event == "surge":
        readings.loc[readings["time"] >= START_TIME - 12 * HOUR, "pm10"] += 600
    life.town = replace(life.town, readings=readings)
    life.run_tick(START_TIME)

    now = (START_TIME + HOUR / 4).isoformat()
    rows = json.loads(run_cli("status", "--format", "json", "--now", now, cwd=life.directory, check=False).out)
    details = " ".join(row["detail"] for row in rows if row["state"] == "warning")
    assert {name for name, text in WARNING_TEXTS.items() if text in details} == {event} - {None}
