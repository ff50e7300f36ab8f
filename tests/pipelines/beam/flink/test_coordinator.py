"""Tests of the Flink engine that need no running cluster."""

import base64
import json
import random
import re
import socket
import subprocess
import sys
from copy import replace
from importlib.metadata import version

import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from support.cluster_harness import FLINK_DEPLOY_DIRECTORY

from smogcast.models.alerts.detection import AlertPolicy
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.region import Region, Station
from smogcast.models.errors import SmogcastError
from smogcast.pipelines.beam.block import Block, BlockResult
from smogcast.pipelines.beam.flink import jobs, messages, storage, topics
from smogcast.pipelines.beam.flink.engine import FlinkEngine
from smogcast.pipelines.beam.training import TrainingJob
from smogcast.pipelines.settings.cluster import ClusterSettings
from smogcast.state.codec import decode_msgpack, encode_msgpack

REGION = Region("Łódź/North", (Station("a"),), ("pm10",), ("pm10",))
ROWS = np.array([(11, 10, 0, 0, 0, 21.5)], ARRIVAL_DTYPE)
BLOCK = Block(REGION, 10, (11, 12), "live", Arrivals(ROWS, ROWS[:0], ROWS[:0]), "", AlertPolicy((), 0.5))


@pytest.fixture
def closed_address():
    """A loopback address that this test has bound, but does not listen on."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
def engine(closed_address, tmp_path):
    options = [f"--flink_master={closed_address}", f"--job_endpoint={closed_address}"]
    return FlinkEngine(ClusterSettings(brokers=closed_address, expansion_service=closed_address), tmp_path, options)


@pytest.mark.parametrize("seed", range(20))
def test_results_are_ordered_and_deduplicated(engine, seed):
    rng = random.Random(seed)
    start_hours = [3, 5, 6, 30]
    failed_start_hour = rng.choice(start_hours)
    sent = [
        BlockResult(
            replace(REGION, name=name), hour, hour + 1, 7, "failed" if (name, hour) == ("c", failed_start_hour) else ""
        )
        for name in "abc"
        for hour in start_hours
    ]
    arriving = [*sent, *rng.sample(sent, 6), *(replace(result, epoch=6, error="stale") for result in sent)]
    rng.shuffle(arriving)

    pending_start_hours = {name: list(start_hours) for name in "abc"}
    received = list(engine._order_results(iter(arriving), "job", dict.fromkeys("abc", 7), pending_start_hours))
    expected = [result for result in sent if result.region.name != "c" or result.start_hour <= failed_start_hour]
    assert sorted(received, key=lambda result: result.region.name) == expected


@pytest.mark.parametrize(
    ("beam_options", "cause"),
    [
        (["--parallelism=two"], "^Beam rejects argument --parallelism: invalid int value: 'two'.$"),
        (["--parallelism=2", "once"], "does not take once"),
        (["--parallelism", "2", "3"], "does not take 3"),
        (["--savepoint_path"], "expected one argument"),
    ],
)
def test_invalid_beam_option_is_rejected_at_construction(closed_address, tmp_path, capsys, beam_options, cause):
    with pytest.raises(SmogcastError, match=cause):
        FlinkEngine(ClusterSettings(brokers=closed_address), tmp_path, beam_options)
    assert "usage" not in capsys.readouterr().err


def test_worker_rejects_job_of_another_release():
    with pytest.raises(RuntimeError, match=r"install the coordinator's 0\.0\.1"):
        jobs._check_release("a job", "0.0.1")


@pytest.mark.parametrize(("shutdown", "errors"), [(False, ["it ended"]), (True, [])])
def test_training_cancelled_by_shutdown_is_not_a_failure(engine, monkeypatch, shutdown, errors):
    def fake_training_job(_):
        if shutdown:
            engine.close()
        return "it ended"

    monkeypatch.setattr(engine._flink, "run_training_job", fake_training_job)
    assert [result.error for result in engine.train_models([TrainingJob(REGION, BLOCK.arrivals, 12)])] == errors


def test_unreachable_broker_is_named_in_error(engine, closed_address, monkeypatch):
    monkeypatch.setattr(topics, "BROKER_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(SmogcastError, match=f"Kafka at {closed_address} failed"):
        list(engine.run_blocks([BLOCK]))


def test_unreachable_flink_is_named_in_error(engine, closed_address):
    with pytest.raises(SmogcastError, match=f"Flink does not answer at http://{closed_address}"):
        list(engine.train_models([]))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (encode_msgpack(replace(BLOCK, issue_hours=(12, 11))), "increasing"),
        (encode_msgpack(replace(BLOCK, start_hour=11)), "after its start"),
        (encode_msgpack(replace(BLOCK, mode="forecast")), "mode"),
        (encode_msgpack(replace(BLOCK, arrivals=Arrivals(np.zeros(3), ROWS, ROWS))), "lists of rows"),
        (encode_msgpack(BlockResult(REGION, 10, 12, 0)), "hours"),
    ],
    ids=range(5),
)
def test_dead_letter_holds_message_and_cause(message, cause):
    with pytest.raises(ValueError, match=cause) as error_info:
        messages.decode_block(message)
    dead_letter = json.loads(messages.encode_dead_letter("blocks", message, error_info.value))
    assert cause in dead_letter["cause"]
    assert base64.b64decode(dead_letter["message"]) == message


def test_valid_block_round_trips():
    assert encode_msgpack(messages.decode_block(encode_msgpack(BLOCK))) == encode_msgpack(BLOCK)


def test_oversized_result_becomes_error_result():
    result = BlockResult(REGION, 10, 12, 7, snapshots={"known": bytes(messages.MAX_MESSAGE_BYTES)})
    sent = decode_msgpack(messages.encode_result(result), BlockResult)
    assert replace(sent, error="") == replace(result, snapshots={})
    assert "the limit is 64" in sent.error


def test_relative_storage_path_starts_at_settings_directory(tmp_path):
    def resolve_root(text):
        return storage.resolve_storage_root(ClusterSettings(name="north", storage=text), tmp_path, PipelineOptions([]))

    assert resolve_root("shared") == str(tmp_path / "shared" / "north")
    assert resolve_root("/mnt/shared") == "/mnt/shared/north"
    with pytest.raises(SmogcastError, match=r"cannot open `storage`.*unknown://bucket"):
        resolve_root("unknown://bucket")


def test_clear_directory_keeps_sibling_files(tmp_path):
    for name in ("training/a", "training/b", "training-notes", "models/c"):
        storage.write_shared_file(str(tmp_path / name), b"x")
    for _ in range(2):
        storage.clear_directory(str(tmp_path / "training"))
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"training-notes", "c"}


def test_cluster_manual_names_beam_versions_in_use():
    (java_version,) = re.findall("<beam.version>(.*)<", (FLINK_DEPLOY_DIRECTORY / "pom.xml").read_text())
    manual = (FLINK_DEPLOY_DIRECTORY / "README.md").read_text()
    assert java_version in manual
    assert version("apache-beam") in manual


def test_missing_kafka_client_error_names_extra():
    code = "import sys; sys.modules['confluent_kafka'] = None; from smogcast.pipelines.beam.flink import topics"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.endswith('ConfigurationError: runner="flink" needs a Kafka client. Install smogcast[cluster].\n')
