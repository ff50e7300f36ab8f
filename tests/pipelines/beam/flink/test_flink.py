"""Two deployments start from one store and get the same input: one on the local engine, one on real Flink and Kafka.

Each test advances both by some hours, after which their outputs must be byte-identical.
"""

import base64
import json
import re
import subprocess
import sys
from contextlib import closing
from copy import replace

import pandas as pd
import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from support.cluster_harness import (
    HOUR,
    DeploymentHarness,
    add_delays_and_revisions,
    kill_workers_in_next_tick,
    run_cluster,
)
from support.servers import wait_until

from smogcast.models.errors import SmogcastError
from smogcast.models.hours import to_hour
from smogcast.pipelines import cli
from smogcast.pipelines.beam.block import Block
from smogcast.pipelines.beam.flink.engine import MAX_ISSUES_PER_BLOCK
from smogcast.pipelines.beam.flink.topics import PARTITION_COUNT
from smogcast.pipelines.demo.town import simulate_town
from smogcast.state import forecasts
from smogcast.state.codec import decode_msgpack, encode_msgpack
from smogcast.state.store import Store

pytestmark = pytest.mark.cluster

START = pd.Timestamp("2024-02-09T07:00Z")
ZONES = "North", "Coast"
"""Flink hashes these names to different subtasks."""
GRPC_LOG_LINE = re.compile(r"^([IWE]\d{4} |WARNING: All log messages before absl).*\n", re.MULTILINE)
"""gRPC's native library writes these to stderr, depending on the timing of its threads."""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster") / "run") as running:
        yield running


@pytest.fixture(scope="module")
def deployments(tmp_path_factory, influxd, cluster):
    """The local and the Flink deployment: copies of a store with two distant zones, after its first tick."""
    town = simulate_town(START + 48 * HOUR, days=18)
    directory = tmp_path_factory.mktemp("deployments")
    zones = {name: ZONES[i % 2] for i, name in enumerate(town.stations["station"])}
    stations = town.stations.assign(zone=zones.values(), latitude=[50, 45, 50.1, 45.1])
    tables = {
        "stations": stations.assign(arrives=START),
        "readings": add_delays_and_revisions(town.readings, START),
        "weather": town.weather.assign(arrives=town.weather["time"] + HOUR),
        "nwp": town.nwp.assign(arrives=town.nwp["available"]),
    }
    initial = DeploymentHarness(directory / "initial", tables, {"alerts": {}})
    initial.write_arrivals(START)
    initial.service.run_once(START)
    return initial.clone_to(directory / "local", influxd), initial.clone_to(directory / "flink", influxd, cluster)


def tick_and_compare(deployments, hours=1):
    for deployment in deployments:
        deployment.run_next_tick(hours)
    return assert_equal_outputs(deployments)


def assert_equal_outputs(deployments):
    """Assert that both stores are identical and hold the current forecasts, and return their digests."""
    local_deployment, flink_deployment = deployments
    digests = flink_deployment.hash_stored_outputs()
    assert digests == local_deployment.hash_stored_outputs()
    assert {f"{zone} {to_hour(flink_deployment.now)}" for zone in ZONES} <= digests["forecasts"].keys()
    return digests


def write_inbox_file(deployments, name, table):
    for deployment in deployments:
        table.to_csv(deployment.settings.inbox / name, index=False)


def consume_all_messages(deployment, topic):
    """Return all messages in `topic`."""
    config = {
        "bootstrap.servers": deployment.settings.cluster.brokers,
        "group.id": "test",
        "enable.partition.eof": True,
    }
    values = []
    finished_partitions = set()
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(PARTITION_COUNT)])
        while len(finished_partitions) < PARTITION_COUNT:
            record = wait_until(lambda: consumer.consume(1, 1))[0]
            if record.error():  # the end of a partition
                finished_partitions.add(record.partition())
            else:
                values.append(record.value())
    return values


def publish_messages(deployment, topic, *values, key=None):
    producer = Producer({"bootstrap.servers": deployment.settings.cluster.brokers})
    for value in values:
        producer.produce(topic, value, key)
    assert producer.flush(60) == 0


def test_forecasts_equal_local_engine_through_bulletin_and_catch_up(deployments, cluster):
    for hours in (1, 1, MAX_ISSUES_PER_BLOCK + 1):
        tick_and_compare(deployments, hours)
    assert deployments[1].hash_influx_points() == deployments[0].hash_influx_points()

    job_id = cluster.get_forecasting_job_id()
    (stage,) = (vertex for vertex in cluster.call_rest_api(f"/jobs/{job_id}")["vertices"] if "Blend" in vertex["name"])
    subtasks = f"/jobs/{job_id}/vertices/{stage['id']}"
    assert stage["parallelism"] == 2
    wait_until(lambda: all(task["metrics"]["read-records"] for task in cluster.call_rest_api(subtasks)["subtasks"]))


def test_killed_job_resumes_from_checkpoint_and_misses_no_alert(deployments, cluster):
    local_deployment, flink_deployment = deployments
    tick_and_compare(deployments)
    job_id = cluster.get_forecasting_job_id()
    checkpoint_time = flink_deployment.now
    cluster.run_job_operation("checkpoints")
    initial_digests = tick_and_compare(deployments)
    episode_readings = pd.DataFrame(
        {"time": flink_deployment.now, "station": ["market", "park"], "no2": [171.0, 183.0]}
    )
    for deployment in deployments:
        deployment.write_arrivals(deployment.now + HOUR)
    write_inbox_file(deployments, "smog.csv", episode_readings)
    kill_workers_in_next_tick(flink_deployment)
    for deployment in deployments:
        deployment.service.run_once(deployment.now)
    assert len(assert_equal_outputs(deployments)["alerts"].keys() - initial_digests["alerts"].keys()) >= len(ZONES)
    digests = tick_and_compare(deployments)

    assert len(digests["cap"]) == len(digests["alerts"])
    points = flink_deployment.hash_influx_points()
    assert points == local_deployment.hash_influx_points()
    assert all(points[name][0] for name in ("forecast", "observation", "alert"))
    assert cluster.get_forecasting_job_id() == job_id
    assert cluster.call_rest_api(f"/jobs/{job_id}/checkpoints")["counts"]["restored"] >= 1
    # No block brought snapshots, so the state can only have come from the checkpoint.
    blocks = [
        decode_msgpack(message, Block)
        for message in consume_all_messages(flink_deployment, flink_deployment.settings.cluster.blocks_topic)
    ]
    assert {block.snapshots for block in blocks if block.end_hour > to_hour(checkpoint_time)} == {None}


def test_model_trained_on_flink_serves_without_restart(deployments, cluster):
    initial_digests = tick_and_compare(deployments)
    job_id = cluster.get_forecasting_job_id()
    older = simulate_town(START - 18 * 24 * HOUR, days=2).readings
    for deployment in deployments:
        older.to_csv(deployment.directory / "older.csv", index=False)
        with pytest.raises(SystemExit, match="0"):
            cli.main(
                [
                    "import",
                    str(deployment.directory / "older.csv"),
                    "--config",
                    str(deployment.directory / "smogcast.toml"),
                ]
            )
    assert len(tick_and_compare(deployments)["models"]) == len(initial_digests["models"]) + len(ZONES)
    tick_and_compare(deployments)

    flink_deployment = deployments[1]
    with Store(flink_deployment.settings.store) as store:
        assert {summary.cutoff_hour for summary in forecasts.load_latest_forecasts(store)} == {
            to_hour(flink_deployment.now) - 1
        }
    assert cluster.get_forecasting_job_id() == job_id
    (training,) = cluster.list_jobs("training")
    (stage,) = (v for v in cluster.call_rest_api(f"/jobs/{training['jid']}")["vertices"] if "Train" in v["name"])
    route = f"/jobs/{training['jid']}/vertices/{stage['id']}"
    # Flink caches a job's metrics for some seconds.
    wait_until(lambda: [task["metrics"]["read-records"] for task in cluster.call_rest_api(route)["subtasks"]] == [1, 1])
    assert not list(flink_deployment.directory.glob("cluster-storage/*/training/*"))


def test_commands_work_on_coordinator_store(deployments, cluster):
    tick_and_compare(deployments)
    job_id = cluster.get_forecasting_job_id()
    outputs = []
    for deployment, runner in zip(deployments, ([], ["--runner", "flink", *cluster.beam_options]), strict=True):
        deployment.write_arrivals(deployment.now + HOUR)

        def run_command(*arguments, deployment=deployment):
            command = [sys.executable, "-m", "smogcast.pipelines.cli", *arguments, "--now", deployment.now.isoformat()]
            process = subprocess.run(command, cwd=deployment.directory, capture_output=True, text=True)
            assert (process.returncode, GRPC_LOG_LINE.sub("", process.stderr)) == (0, "")
            return process.stdout

        run_command("run", "--once", *runner)
        # Flink returns the regions of one tick in any order, and messages are listed and numbered as recorded.
        alert_rows = sorted(line.split()[1:] for line in run_command("alerts", "--all").splitlines())
        outputs.append([run_command("forecast"), alert_rows])
    assert_equal_outputs(deployments)
    assert outputs[0] == outputs[1]
    assert "Market Square" in outputs[1][0]
    assert "failing" not in run_command("status")
    run_command("report", "--out", "page.html")
    assert "Market Square" in (deployments[1].directory / "page.html").read_text(encoding="utf-8")
    assert cluster.get_forecasting_job_id() == job_id


def test_upgrade_resumes_from_savepoint(deployments, cluster):
    tick_and_compare(deployments)
    old_job_id = cluster.get_forecasting_job_id()
    savepoint = cluster.run_job_operation("savepoints")["location"]
    flink_deployment = deployments[1]
    flink_deployment.restart_service("--paralelism=1")
    flink_deployment.write_arrivals(flink_deployment.now + HOUR)
    with pytest.raises(SmogcastError, match="option --paralelism"):
        flink_deployment.service.run_tick(flink_deployment.now)
    assert cluster.get_forecasting_job_id() == old_job_id

    flink_deployment.restart_service("--parallelism=1", f"--savepoint_path={savepoint}")
    flink_deployment.service.run_once(flink_deployment.now)
    deployments[0].run_next_tick()
    assert_equal_outputs(deployments)
    assert cluster.get_forecasting_job_id() != old_job_id
    assert (
        cluster.call_rest_api(f"/jobs/{cluster.get_forecasting_job_id()}/checkpoints")["latest"]["restored"][
            "external_path"
        ]
        == savepoint
    )


def test_malformed_messages_become_dead_letters_and_duplicates_are_ignored(deployments, cluster):
    flink_deployment = deployments[1]
    cluster_settings = flink_deployment.settings.cluster
    tick_and_compare(deployments)
    job_id = cluster.get_forecasting_job_id()
    sent_messages = consume_all_messages(flink_deployment, cluster_settings.blocks_topic)
    invalid_messages = [
        b'{"pm10": 12}',
        None,
        sent_messages[-1][:-9],
        encode_msgpack(replace(decode_msgpack(sent_messages[-1], Block), issue_hours=())),
    ]
    publish_messages(flink_deployment, cluster_settings.blocks_topic, *invalid_messages, *sent_messages)
    tick_and_compare(deployments)

    wait_until(
        lambda: (
            len(consume_all_messages(flink_deployment, cluster_settings.dead_letters_topic)) >= len(invalid_messages)
        )
    )
    dead_letters = [
        json.loads(message) for message in consume_all_messages(flink_deployment, cluster_settings.dead_letters_topic)
    ]
    causes = {base64.b64decode(dead_letter["message"]): dead_letter["cause"] for dead_letter in dead_letters}
    assert causes.keys() == {message or b"" for message in invalid_messages}
    assert "checksum" in causes[invalid_messages[2]]
    assert "hours" in causes[invalid_messages[3]]
    assert cluster.get_forecasting_job_id() == job_id
