"""The service's guarantees, tested through its inbox."""

import json
from copy import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from support.reference_replay import list_differing_outputs, replay_store
from support.service_harness import HOUR, START_TIME, ServiceHarness, run_cli, run_status_command

from smogcast.models.errors import SmogcastError
from smogcast.models.forecast import training
from smogcast.models.hours import to_hour
from smogcast.pipelines.demo.scenario import write_inbox_files
from smogcast.pipelines.service import plan
from smogcast.state import archive, forecasts, progress, versions
from smogcast.state.codec import encode_msgpack

DAY = 24 * HOUR


@pytest.fixture
def short_catch_up(monkeypatch):
    """Fewer hindcasts after downtime, for the tests that do not read them."""
    monkeypatch.setattr(plan, "HOURLY_CATCH_UP_HOURS", 2)
    monkeypatch.setattr(plan, "MAX_CATCH_UP_HOURS", 7 * 24)


def test_later_arrivals_do_not_change_a_forecast(fortnight, tmp_path):
    """The later data is already in the store, as in a backtest."""
    summaries_by_variant = []
    for name, factor in (("original", 1), ("altered", 3)):
        tables = {part: getattr(fortnight, part).copy() for part in ("readings", "weather", "nwp")}
        for table in tables.values():
            is_later = table["available"] > START_TIME + HOUR if "available" in table else table["time"] > START_TIME
            table.loc[is_later, table.select_dtypes("number").columns] *= factor
        life = ServiceHarness(tmp_path / name, replace(fortnight, **tables))
        write_inbox_files(life.town, life.directory / "all", None, START_TIME + 5 * DAY)
        run_cli("import", *(life.directory / "all").iterdir(), cwd=life.directory)
        summaries_by_variant.append([life.run_tick(START_TIME + step * HOUR, write_input=False) for step in range(3)])
    assert summaries_by_variant[0][0].cutoff_hour == to_hour(START_TIME)
    is_equal = [
        encode_msgpack(original) == encode_msgpack(altered)
        for original, altered in zip(*summaries_by_variant, strict=True)
    ]
    assert is_equal == [True, True, False]


def test_ticks_with_restarts_downtime_and_a_retraining_equal_one_replay(fortnight, tmp_path):
    life = ServiceHarness(tmp_path, fortnight)
    for step in (0, 1, 2, 3, 4, 170, 171, 172):
        latest_summary = life.run_tick(START_TIME + step * HOUR)
    with life.open_store() as store:
        modes = dict(store.db.execute("SELECT hour - ?, mode FROM forecasts", (to_hour(START_TIME),)))
        activations = [
            version.activation - to_hour(START_TIME)
            for version in versions.list_compatible_versions(store, latest_summary.region)
        ]
    assert [step for step, mode in modes.items() if mode == "live"] == [0, 1, 2, 3, 4, 170, 171, 172]
    assert activations == [0, 171] and modes[169] == "hindcast"
    assert list_differing_outputs(life.settings, replay_store(life.settings)) == []


def test_failed_training_still_issues_a_labelled_forecast(fortnight, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "train_models", lambda *_: 1 / 0)
    life = ServiceHarness(tmp_path, fortnight)
    summary = life.run_tick(START_TIME)
    assert summary.cutoff_hour is None and len(summary.series_indices) == 4
    assert "without a trained model" in run_cli("forecast", "--now", START_TIME.isoformat(), cwd=tmp_path).out
    assert "ZeroDivisionError" in run_status_command(life, START_TIME)[1]["model", "warning"]


def test_fault_10_late_and_revised_values(life):
    first_hour = to_hour(START_TIME) + 2
    polls = [{"08": -999, "10": 30}, {"08": 22, "09": 25, "10": 28}, {"08": 22, "09": 25, "10": 28}]
    life.settings.inbox.mkdir()
    for step, poll in enumerate(polls):
        lines = (f"2024-02-01T{hour}:00Z,a,{value}\n" for hour, value in poll.items())
        (life.settings.inbox / "poll.csv").write_text("time,station,pm10\n" + "".join(lines))
        life.run_tick(START_TIME + (5 + step) * HOUR, write_input=False)
    with life.open_store() as store:
        ((_, region, _),) = progress.list_region_progress(store)
        assert not len(archive.load_arrivals(store, region, after_hour=first_hour + 4).readings)
        latest_values, _ = archive.load_measurements(store, region, first_hour, first_hour + 3)
        earlier_values, flags = archive.load_measurements(
            store, region, first_hour, first_hour + 3, as_of_hour=first_hour + 3
        )
    assert latest_values.ravel().tolist() == [22, 25, 28]
    np.testing.assert_array_equal(np.where(flags, np.nan, earlier_values).ravel(), [np.nan, np.nan, 30])


def test_fault_7_zeros_and_negative_readings_give_no_negative_forecast(life):
    noise = np.random.default_rng(0).integers(-4, 2, len(life.town.readings))
    life.town = replace(life.town, readings=life.town.readings.assign(pm10=noise))
    summary = life.run_tick(START_TIME)
    assert (summary.hourly.deciles >= 0).all() and summary.daily.mean[1, :, 0].max() < 3


def test_invalid_file_is_rejected_with_its_cause_and_the_others_are_ingested(life):
    life.write_input(START_TIME)
    (life.settings.inbox / "broken.csv").write_text(
        "time,station,pm10\n2024-02-01T01:00Z,a,4\n2024-02-31T02:00Z,a,5\n2024-02-01T03:00Z,a,6\n"
    )
    (life.settings.inbox / "upload.csv.part").write_text("time,sta")
    assert life.run_tick(START_TIME, write_input=False).issue_hour == to_hour(START_TIME)
    cause = run_status_command(life, START_TIME)[1]["inbox", "warning"]
    assert "broken.csv" in cause and "line 3" in cause
    assert {path.name for path in life.settings.inbox.iterdir()} == {"done", "rejected", "upload.csv.part"}
    assert len(list(life.settings.inbox.glob("rejected/*/broken.csv"))) == 1


@pytest.mark.usefixtures("first_tick")
def test_stale_forecast_is_labelled_in_every_format_and_gives_no_all_clear(life):
    assert run_status_command(life, START_TIME + 1.6 * HOUR)[0] == 0
    stale_time = START_TIME + 1.7 * HOUR
    assert run_status_command(life, stale_time)[0] == 1
    for now in (stale_time, START_TIME + 30 * DAY):
        output = run_cli("forecast", "--now", now.isoformat(), cwd=life.directory).out
        assert output.startswith("STALE") and "No all-clear" in output
        rows = json.loads(run_cli("forecast", "--format", "json", "--now", now.isoformat(), cwd=life.directory).out)
        assert {(row["stale"], row["outcome"]) for row in rows} == {(True, "unknown")}


@pytest.mark.usefixtures("short_catch_up")
@pytest.mark.usefixtures("first_tick")
def test_forecast_without_input_is_labelled_and_gives_no_all_clear(life):
    now = START_TIME + 5 * DAY
    assert len(life.run_tick(now, write_input=False).series_indices) == 8
    output = run_cli("forecast", "--now", now.isoformat(), cwd=life.directory).out
    assert all(phrase in output for phrase in ("No all-clear", "120 h", "without any weather forecast"))
    assert ("readings", "failing") in run_status_command(life, now)[1]


def test_stations_can_be_renamed_removed_and_added_without_a_reset(life):
    before = life.run_tick(START_TIME)
    renamed = life.town.readings.replace({"station": {"market": "centre"}})
    life.town = replace(
        life.town, readings=pd.concat([renamed, renamed[renamed["station"] == "ring"].assign(station="new")])
    )
    life.write_settings('[stations.centre]\nformerly = ["market"]\n[stations.park]\nactive = false\n[stations.new]\n')
    after = life.run_tick(START_TIME + HOUR)
    assert (after.region.name, after.region.station_ids) == (before.region.name, ("centre", "new", "ring", "works"))
    assert after.daily.mean[1, 0, 0] == pytest.approx(before.daily.mean[1, 0, 0], rel=0.2)
    with life.open_store() as store:
        values, _ = archive.load_measurements(
            store, progress.list_region_progress(store)[0].region, before.issue_hour - 100, before.issue_hour
        )
        assert np.isfinite(values[:, 0]).mean() > 0.9
        assert encode_msgpack(forecasts.load_forecast(store, before.region.name, before.issue_hour)) == encode_msgpack(
            before
        )


@pytest.mark.usefixtures("first_tick")
def test_exclusion_can_be_undone_and_a_mistyped_one_fails_the_health_check(life):
    life.write_settings('[[exclude]]\nstation = "market"\nfrom = 2024-01-31\n[[exclude]]\nstation = "parc"\n')
    assert life.run_tick(START_TIME + HOUR).age_hours[0, 0] == 31
    assert "Did you mean park?" in run_status_command(life, START_TIME + HOUR)[1]["settings", "failing"]
    life.write_settings("")
    assert life.run_tick(START_TIME + 2 * HOUR).age_hours[0, 0] == 0


def test_exclusion_covers_official_daily_values_too(life):
    life.write_settings('[[exclude]]\nstation = "market"\nto = 2024-01-29\n')
    life.write_input(START_TIME)
    (life.settings.inbox / "official.csv").write_text("day,station,pm10\n2024-01-29,market,70\n2024-01-30,market,80\n")
    life.run_tick(START_TIME, write_input=False)
    with life.open_store() as store:
        daily_values = archive.load_daily_values(
            store, progress.list_region_progress(store)[0].region, date(2024, 1, 1), START_TIME.date()
        )
    assert daily_values == {("market", "pm10", date(2024, 1, 30)): 80}


@pytest.mark.usefixtures("short_catch_up")
def test_clock_jump_of_a_year_loses_no_data_and_can_be_reverted(life):
    first = life.run_tick(START_TIME)
    life.run_tick(START_TIME + 365 * DAY, write_input=False)
    with life.open_store() as store:
        assert forecasts.load_forecast(store, first.region.name, first.issue_hour)
    with pytest.raises(SmogcastError, match=r"smogcast restore .*before-jump"):
        life.run_tick(START_TIME + HOUR, write_input=False)
    run_cli("restore", "smogcast.db.before-jump", cwd=life.directory)
    assert life.run_tick(START_TIME + HOUR).issue_hour == first.issue_hour + 1
    assert not (life.directory / "smogcast.db.before-jump").exists()


@pytest.mark.usefixtures("first_tick")
def test_backup_restores_and_the_replaced_store_is_kept(life):
    run_cli("backup", "copy.db", cwd=life.directory)
    assert "already exists" in run_cli("backup", "copy.db", cwd=life.directory, check=False).err
    second = life.run_tick(START_TIME + HOUR, write_input=False)
    assert run_cli("restore", "smogcast.toml", cwd=life.directory, check=False).code == 1
    run_cli("restore", "copy.db", cwd=life.directory)
    with life.open_store() as store:
        assert forecasts.load_latest_forecasts(store)[0].issue_hour == to_hour(START_TIME)
    assert encode_msgpack(life.run_tick(START_TIME + HOUR, write_input=False)) == encode_msgpack(second)
    assert len(list(life.directory.glob("smogcast.db.replaced-*"))) == 1


@pytest.mark.usefixtures("short_catch_up")
def test_retention_deletes_old_hourly_issues_and_keeps_bulletins(life):
    life.write_settings("[retention]\nhourly_days = 7\n")
    for step in (0, 3, 4, 200):
        life.run_tick(START_TIME + step * HOUR)
    with life.open_store() as store:
        query = "SELECT hour - ?1 FROM forecasts WHERE hour - ?1 < 27"
        assert store.db.execute(query, (to_hour(START_TIME),)).fetchall() == [(3,)]
