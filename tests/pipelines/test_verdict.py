"""The verdict on simulated clean air, on the page and in the terminal."""

import json
import re
from copy import replace

import numpy as np
import pytest
from support.service_harness import HOUR, START_TIME, run_cli

from smogcast.pipelines.outlook import Outlook
from smogcast.pipelines.reports import morning
from smogcast.pipelines.text import format_concentration
from smogcast.state import forecasts

NOW = START_TIME + HOUR / 4


@pytest.fixture
def service(life):
    readings = life.town.readings
    life.town = replace(life.town, readings=readings.assign(pm10=readings["pm10"] / 9, no2=readings["no2"] / 9))
    return life


def get_levels(service, now=NOW):
    """Return the three days' levels, on which the page and `Outlook` must agree."""
    with service.open_store() as store:
        page = morning.render_morning_page(store, service.settings, now)
        outlook = Outlook.newest(store, now)
    levels = re.findall(r'<article class="(\w+)">', page)
    assert levels == [outlook.get_verdict(day).level for day in range(3)]
    return levels


def run_command(service, *arguments, now=NOW):
    return run_cli(*arguments, "--now", now.isoformat(), cwd=service.directory).out


def test_open_alert_prevents_all_clear_on_its_days(service):
    def run_alerts(*arguments):
        run_command(service, "alerts", *arguments)
        return json.loads(run_command(service, "alerts", "--all", "--format", "json"))[-1]["id"]

    service.run_tick(START_TIME)
    assert get_levels(service) == ["clear", "clear", "clear"]
    alert_id = run_alerts("raise", "--note", "Dust", "--from", "2024-02-02", "--to", "2024-02-03")
    expected_levels = ["clear", "information", "information"]
    assert get_levels(service) == expected_levels
    assert "alert is open in" in run_command(service, "forecast")

    run_alerts("approve", alert_id)
    amendment_id = run_alerts("amend", alert_id, "--note", "Shorter", "--to", "2024-02-02")
    assert get_levels(service) == expected_levels
    run_alerts("reject", amendment_id)
    assert get_levels(service) == expected_levels
    cancellation_id = run_alerts("cancel", alert_id, "--note", "Over")
    assert get_levels(service) == expected_levels
    run_alerts("approve", cancellation_id)
    assert get_levels(service) == ["clear", "clear", "clear"]

    run_alerts("reject", run_alerts("raise", "--note", "Mistake", "--pollutant", "no2"))
    assert get_levels(service) == ["clear", "clear", "clear"]


@pytest.mark.parametrize("age_hours", [0, 9, 12])
def test_all_clear_requires_a_passing_readings_check(service, age_hours):
    service.write_input(START_TIME - age_hours * HOUR)
    service.run_tick(START_TIME, write_input=False)
    status = run_cli("status", "--format", "json", "--now", NOW.isoformat(), cwd=service.directory, check=False)
    is_failing = any((row["check"], row["state"]) == ("readings", "failing") for row in json.loads(status.out))
    assert is_failing == (age_hours > 0)
    assert set(get_levels(service)) == {"unknown" if is_failing else "clear"}
    assert ("not expected" in run_command(service, "forecast")) == (not is_failing)


def test_bulletin_is_not_all_clear_after_readings_have_stopped(service):
    summary = service.run_tick(START_TIME)
    stopped_summary = replace(summary, age_hours=summary.age_hours + 12)
    assert Outlook([summary], NOW, newer_summaries=[summary]).get_verdict(1).level == "clear"
    assert Outlook([summary], NOW, newer_summaries=[stopped_summary]).get_verdict(1).level == "unknown"


def test_all_clear_names_omitted_stations(service):
    service.write_settings('[alerts]\nrule_sets = ["poland"]\n')
    summary = service.run_tick(START_TIME)
    stations = summary.region.stations
    traffic_name = next(station.name for station in stations if station.type == "traffic")
    park_index = summary.region.station_ids.index("park")
    verdict = Outlook([summary], NOW).get_verdict(1)
    assert verdict.level == "clear"
    assert re.search(f"by station type: .*{traffic_name} \\(PM10\\)", verdict.sentence)
    assert "Hill Park" not in verdict.sentence

    for age_hours, reason in ((20, "no recent readings"), (192, "out of service")):
        ages = summary.age_hours.copy()
        ages[park_index] = age_hours
        verdict = Outlook([replace(summary, age_hours=ages)], NOW).get_verdict(1)
        assert f"{reason}: Hill Park (PM10, NO2)" in verdict.sentence


def test_terminal_and_page_round_half_up(service):
    summary = service.run_tick(START_TIME)
    statistics = replace(summary.legal_statistics, mean=np.full_like(summary.daily.mean, 50.5))
    with service.open_store() as store:
        store.db.execute("DELETE FROM forecasts")
        forecasts.save_forecast(store, replace(summary, stored_legal_statistics=statistics), NOW.timestamp())
        assert "<b>51</b>" in morning.render_morning_page(store, service.settings, NOW)
    assert re.search(r"Hill Park +PM10 +51 .* 0 h", run_command(service, "forecast"))
    assert " 0 h" not in run_command(service, "forecast", now=NOW + 2 * HOUR)
    assert [format_concentration(value) for value in (50.49, 50.5 - 1e-13, 51.5, 0)] == ["50", "51", "52", "0"]
