"""Failures and changes that must neither stop the service permanently nor discard its learned state."""

import os
import signal
from copy import replace

import numpy as np
import pandas as pd
import pytest
from support.service_harness import HOUR, START_TIME, run_cli, run_status_command

from smogcast.models import replay
from smogcast.models.core.quality_control import InputState
from smogcast.models.errors import SmogcastError
from smogcast.models.forecast import blend
from smogcast.models.forecast.members import registry
from smogcast.models.hours import to_hour
from smogcast.pipelines.beam import engine, processing
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.state import archive, progress
from smogcast.state.codec import decode_msgpack, encode_msgpack

DAY = 24 * HOUR


def write_inbox_file(life, text, name="extra.csv"):
    life.settings.inbox.mkdir(exist_ok=True)
    (life.settings.inbox / name).write_text(text)


def load_snapshot(life, snapshot_key="ensemble"):
    with life.open_store() as store:
        return progress.load_snapshots(store, "Smogville")[snapshot_key]


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems reject such names")
def test_unusual_file_names_do_not_block_the_inbox(life):
    life.write_settings("[stations.new]\n")
    write_inbox_file(life, "time,station,pm10\n2024-02-01T05:00Z,new,40\n", os.fsdecode("Kraków.csv".encode("latin-1")))
    write_inbox_file(life, "nonsense\n", os.fsdecode("Kraków 2.csv".encode("latin-1")))
    write_inbox_file(life, "nonsense\n", "x" * 251 + ".csv")
    assert "new" in life.run_tick(START_TIME).region.station_ids
    assert "2 set aside" in run_status_command(life, START_TIME)[1]["inbox", "warning"]


@pytest.mark.usefixtures("first_tick")
def test_unusable_inbox_fails_the_health_check_but_not_the_forecast(life):
    life.write_settings('inbox = "smogcast.toml"')
    with pytest.raises(SmogcastError, match="inbox"):
        life.run_tick(START_TIME + HOUR, write_input=False)
    assert {("tick", "failing"), ("forecast", "ok")} <= run_status_command(life, START_TIME + 1.8 * HOUR)[1].keys()


def test_reading_of_1971_does_not_start_the_history(life):
    life.write_input(START_TIME)
    write_inbox_file(life, "time,station,pm10\n1971-01-01T00:00Z,market,40\n2024-02-01T05:00Z,market,40\n")
    write_inbox_file(
        life, "time,station,pm10\n2099-01-01T00:00Z,market,40\n2024-02-01T05:00Z,market,40\n", "future.csv"
    )
    life.run_tick(START_TIME, write_input=False)
    with life.open_store() as store:
        hours = archive.load_arrivals(store, progress.list_region_progress(store)[0].region).readings["hour"]
    assert (hours.min(), hours.max()) == (to_hour(START_TIME - 7 * DAY), to_hour(START_TIME - HOUR))


def test_reading_of_2099_does_not_confirm_a_clock_jump(life):
    write_inbox_file(life, "time,station,pm10\n2099-01-01T00:00Z,market,40\n2024-02-01T05:00Z,market,40\n")
    life.run_tick(START_TIME)
    life.run_tick(START_TIME + 5 * HOUR, write_input=False)
    assert (life.directory / "smogcast.db.before-jump").exists()


def test_incompatible_snapshot_is_discarded_within_the_tick(life):
    life.run_tick(START_TIME + 3 * HOUR)
    state = decode_msgpack(load_snapshot(life), blend.BlendState)
    incompatible_state = replace(state, error_statistics=replace(state.error_statistics, product_sums=np.zeros(1)))
    with life.open_store() as store:
        store.db.execute(
            "UPDATE snapshots SET state = ? WHERE stage = 'ensemble'", (encode_msgpack(incompatible_state),)
        )
        store.db.execute("UPDATE snapshots SET state = x'00' WHERE stage = 'baselines'")
    assert life.run_tick(START_TIME + 4 * HOUR).issue_hour == to_hour(START_TIME) + 4


def test_code_error_changes_neither_learned_state_nor_outbox(life, monkeypatch):
    life.write_settings('[influx]\nurl = "http://127.0.0.1:1"\n')
    monkeypatch.setattr(Service, "export_to_influx", lambda *_: None)
    life.run_tick(START_TIME + 3 * HOUR)
    with life.open_store() as store:
        snapshot = load_snapshot(life)
        outbox_count = store.db.execute("SELECT count(*) FROM outbox").fetchone()
        monkeypatch.setattr(blend, "_compute_prior_weights", lambda *_: 1 / 0)
        for _ in range(2):
            with pytest.raises(SmogcastError, match="Blend failed"):
                life.run_tick(START_TIME + 4 * HOUR, write_input=False)
        assert load_snapshot(life) == snapshot
        assert store.db.execute("SELECT count(*) FROM outbox").fetchone() == outbox_count


def test_damaged_or_outdated_model_is_replaced(trained_service):
    trained_service.run_tick(START_TIME + HOUR)
    (cached_model_path,) = trained_service.settings.cache_directory.iterdir()
    cached_model_path.write_bytes(b"")
    processing._model_cache.clear()
    assert trained_service.run_tick(START_TIME + 2 * HOUR).cutoff_hour == to_hour(START_TIME)
    with trained_service.open_store() as store:
        store.db.execute("UPDATE models SET digest = 'outdated', model = ?", (encode_msgpack({"format": 0}),))
    assert trained_service.run_tick(START_TIME + 12 * HOUR).cutoff_hour is None
    assert trained_service.run_tick(START_TIME + 13 * HOUR).cutoff_hour == to_hour(START_TIME) + 12


@pytest.mark.parametrize("failing_step", ["plan", "graph"])
def test_failing_new_region_stops_no_other_and_gives_no_all_clear(life, monkeypatch, failing_step):
    life.town = replace(life.town, readings=life.town.readings.assign(pm10=lambda table: table["pm10"] / 9))
    life.run_tick(START_TIME)
    write_inbox_file(life, "station,latitude,longitude,zone\nfar,40,0,Afar\n", "far.csv")
    write_inbox_file(life, "time,station,pm10\n2024-02-01T05:00Z,far,400\n")
    if failing_step == "plan":
        monkeypatch.setattr(replay, "rebuild_stage_states", lambda *_: 1 / 0)
    else:
        climatology = registry.MEMBERS["climatology"]

        def predict_or_fail(parameters, request):
            if request.issue.region.name == "Afar":
                raise ZeroDivisionError
            return climatology.predict(parameters, request)

        monkeypatch.setitem(registry.MEMBERS, "climatology", replace(climatology, predict=predict_or_fail))
    with pytest.raises(SmogcastError, match="No forecast for Afar"):
        life.run_tick(START_TIME + HOUR)
    output = run_cli("forecast", "--now", (START_TIME + 1.8 * HOUR).isoformat(), cwd=life.directory).out
    assert "No all-clear: Afar cannot" in output and "STALE" not in output
    assert "Afar" in run_status_command(life, START_TIME + HOUR)[1]["forecast", "failing"]


def test_new_predictor_waits_for_its_model(trained_service):
    rows = "".join(f"{(START_TIME - age * HOUR).isoformat()},market,{40 + age}\n" for age in range(1, 13))
    write_inbox_file(trained_service, f"time,station,o3\n{rows}")
    before_training = trained_service.run_tick(START_TIME + HOUR)
    after_training = trained_service.run_tick(START_TIME + 2 * HOUR)
    assert (before_training.cutoff_hour, before_training.region.measured_variables) == (
        to_hour(START_TIME),
        ("pm10", "no2"),
    )
    assert (after_training.cutoff_hour, after_training.region.measured_variables) == (
        to_hour(START_TIME) + 1,
        ("pm10", "no2", "o3"),
    )


def test_change_of_stations_triggers_training_before_the_next_tick(trained_service, capfd):
    trained_service.write_settings("[stations.works]\nactive = false\n")
    Service(trained_service.settings, LocalEngine(train_in_subprocess=True)).run_training(only_without_model=True)
    after = trained_service.run_tick(START_TIME + HOUR)
    assert (after.cutoff_hour, after.region.station_ids) == (to_hour(START_TIME), ("market",))
    assert not capfd.readouterr().err


def test_change_of_stations_keeps_error_statistics_and_pending_verifications(life):
    for hours in (3, 99):
        life.run_tick(START_TIME + hours * HOUR)
    before = decode_msgpack(load_snapshot(life), blend.BlendState).error_statistics
    life.write_settings("[stations.works]\nactive = false\n")
    life.run_tick(START_TIME + 100 * HOUR)
    after = decode_msgpack(load_snapshot(life), blend.BlendState).error_statistics
    assert before.bias_sums.any()
    assert encode_msgpack(after) == encode_msgpack(before)
    life.run_tick(START_TIME + 101 * HOUR)
    with life.open_store() as store:
        (scored,) = store.db.execute("SELECT max(scored) FROM scores").fetchone()
    assert scored == to_hour(START_TIME) + 101


def test_training_interrupted_by_shutdown_is_not_a_failure(trained_service):
    trained_service.write_settings("[stations.works]\nactive = false\n")
    service = Service(trained_service.settings, LocalEngine(train_in_subprocess=True))
    service.report_progress = lambda *_: service.engine.close()
    service.run_training()
    Service(trained_service.settings, LocalEngine()).run_training()
    assert trained_service.run_tick(START_TIME + HOUR).cutoff_hour
    assert ("model", "warning") not in run_status_command(trained_service, START_TIME + HOUR)[1]


@pytest.mark.usefixtures("first_tick")
def test_hung_training_times_out(life, monkeypatch):
    life.write_settings("[stations.works]\nactive = false\n")
    monkeypatch.setattr(engine, "TRAINING_TIMEOUT_HOURS", 0)
    Service(life.settings, LocalEngine(train_in_subprocess=True)).run_training()
    with life.open_store() as store:
        assert "0 hours" in store.get_metadata("training Smogville")["error"]


@pytest.mark.usefixtures("first_tick")
def test_history_from_the_inbox_is_used_to_its_last_hour(life):
    hours = pd.date_range(START_TIME - 5 * DAY, START_TIME - HOUR, freq="h")
    pd.DataFrame({"time": hours, "station": "new", "pm10": range(120)}).to_csv(
        life.settings.inbox / "old.csv", index=False
    )
    region = life.run_tick(START_TIME + HOUR).region
    input_state = decode_msgpack(load_snapshot(life, "known"), InputState)
    window = input_state.raw_readings[-121:-1, region.station_ids.index("new"), 0]
    assert window.tolist() == list(range(120))


def test_ctrl_c_inside_a_stage_is_not_a_failure(life, monkeypatch):
    monkeypatch.setattr(blend, "_compute_prior_weights", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        life.run_tick(START_TIME)
    assert ("tick", "failing") not in run_status_command(life, START_TIME)[1]
