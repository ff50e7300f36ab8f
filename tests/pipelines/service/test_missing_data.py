"""Missing data is reported, and never gives an all-clear."""

from copy import replace

import pandas as pd
import pytest
from support.service_harness import HOUR, START_TIME, run_cli, run_status_command

DAY = 24 * HOUR


@pytest.fixture
def clean_air_service(life):
    """A service whose readings are far below every threshold."""
    readings = life.town.readings
    life.town = replace(life.town, readings=readings.assign(pm10=readings["pm10"] / 9, no2=readings["no2"] / 9))
    return life


def run_forecast_command(harness, now):
    return run_cli("forecast", "--now", now.isoformat(), cwd=harness.directory).out


def test_zone_without_usable_readings_has_no_all_clear(clean_air_service):
    clean_air_service.write_settings('[stations.park]\nzone = "Hills"\n')
    clean_air_service.town.readings.loc[clean_air_service.town.readings["station"] == "park", ["pm10", "no2"]] = 99999
    clean_air_service.run_tick(START_TIME)
    assert "No all-clear: Hills cannot be judged" in run_forecast_command(clean_air_service, START_TIME)


def test_all_clear_omits_a_pollutant_without_readings(clean_air_service):
    clean_air_service.town = replace(
        clean_air_service.town, readings=clean_air_service.town.readings.drop(columns="pm10")
    )
    clean_air_service.run_tick(START_TIME)
    assert "No threshold for NO2 is expected" in run_forecast_command(clean_air_service, START_TIME)
    assert (
        "No station has readings of PM10" in run_status_command(clean_air_service, START_TIME)[1]["settings", "warning"]
    )


def test_pollutant_outage_at_every_station_fails_the_health_check(clean_air_service):
    clean_air_service.town.readings.loc[clean_air_service.town.readings["time"] >= START_TIME - DAY, "pm10"] = None
    clean_air_service.run_tick(START_TIME)
    assert (
        "no usable PM10 from any station for 24 h"
        in run_status_command(clean_air_service, START_TIME)[1]["readings", "failing"]
    )


def test_inactive_series_is_reported_with_a_working_remedy(clean_air_service, town):
    old_readings = town.readings[town.readings["time"].between(START_TIME - 12 * DAY, START_TIME - 10 * DAY)]
    old_readings = old_readings[old_readings["station"] == "park"]
    readings = clean_air_service.town.readings
    readings.loc[readings["station"] == "park", "pm10"] = None
    clean_air_service.town = replace(
        clean_air_service.town, readings=pd.concat([old_readings, old_readings.assign(station="shut"), readings])
    )
    clean_air_service.write_settings('[stations.shut]\nzone = "Old Town"\n')
    clean_air_service.run_tick(START_TIME)
    output = run_forecast_command(clean_air_service, START_TIME)
    warning = run_status_command(clean_air_service, START_TIME)[1]["readings", "warning"]
    assert "No all-clear: Old Town" in output
    assert output.count("unknown") == 3
    assert "Hill Park (PM10)" in warning
    assert "active = false" in warning
    clean_air_service.write_settings(
        '[stations.shut]\nactive = false\n[[exclude]]\nstation = "park"\nvariable = "pm10"\n'
    )
    clean_air_service.run_tick(START_TIME + HOUR)
    assert "No threshold" in run_forecast_command(clean_air_service, START_TIME + HOUR)
    _, details = run_status_command(clean_air_service, START_TIME + HOUR)
    assert {state for check, state in details if check in ("readings", "quality")} == {"ok"}


def test_pollutant_forecast_does_not_count_as_nwp_coverage(life):
    life.town = replace(life.town, nwp=life.town.nwp[["run", "available", "time", "site"]].assign(pm10=20))
    assert life.run_tick(START_TIME).nwp_coverage_hours == 0


def test_inactive_weather_site_falls_back_to_an_active_one(life):
    nwp = life.town.nwp
    life.town = replace(life.town, nwp=nwp.assign(site=nwp["site"].where(nwp["run"] < START_TIME - 12 * DAY, "cell")))
    life.write_settings(
        "[stations.airfield]\nlatitude = 50.06\nlongitude = 19.94\n[stations.cell]\nlatitude = 50.3\nlongitude = 20\n"
    )
    assert life.run_tick(START_TIME).nwp_coverage_hours == 72


def test_exclusion_follows_a_renamed_station_and_an_unknown_variable_is_reported(life):
    exclusion = '[[exclude]]\nstation = "market"\nfrom = 2024-01-31\n'
    life.write_settings(f'[stations.centre]\nformerly = ["market"]\n{exclusion}{exclusion}variable = "pm1O"\n')
    assert life.run_tick(START_TIME).age_hours[0, 0] == 30
    assert (
        "pm1O, which has no data. Did you mean pm10?" in run_status_command(life, START_TIME)[1]["settings", "failing"]
    )
