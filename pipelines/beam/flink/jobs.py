"""The two Flink jobs: the forecast graph between Kafka's topics, and training between files."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import apache_beam as beam
from apache_beam.io.kafka import ReadFromKafka, WriteToKafka
from apache_beam.pvalue import TaggedOutput

from ....state.codec import decode_msgpack, encode_msgpack
from ...settings.cluster import MAX_KAFKA_RECORD_BYTES, ClusterSettings
from ..block import BlockResult
from ..training import Train, TrainingJob, TrainingResult
from ..transforms import IssueForecasts, Summarise
from . import storage
from .messages import decode_block, encode_dead_letter, encode_result

PACKAGE_VERSION = version("smogcast")
# Output tags of the decoding step. Like the step labels, they are part of the job graph.
BLOCK_TAG = "blocks"
DEAD_LETTER_TAG = "refused"

KafkaRecord = tuple[bytes, bytes]
"""A key and a value."""


def build_forecasting_pipeline(pipeline: beam.Pipeline, settings: ClusterSettings) -> None:
    """Add the streaming graph, from the blocks topic to the results and dead-letter topics."""
    expansion_service = settings.expansion_service
    broker_config = {"bootstrap.servers": settings.brokers}
    consumer_config = broker_config | {"group.id": settings.name, "auto.offset.reset": "earliest"}
    producer_config = broker_config | {
        "max.request.size": str(MAX_KAFKA_RECORD_BYTES),
        "buffer.memory": str(2 * MAX_KAFKA_RECORD_BYTES),
    }
    read_blocks = ReadFromKafka(
        consumer_config, [settings.blocks_topic], commit_offset_in_finalize=True, expansion_service=expansion_service
    )
    write_results = WriteToKafka(producer_config, settings.results_topic, expansion_service=expansion_service)
    write_dead_letters = WriteToKafka(producer_config, settings.dead_letters_topic, expansion_service=expansion_service)

    decoded = (
        pipeline
        | "ReadBlocks" >> read_blocks
        | "CheckRelease" >> beam.Map(_check_release, PACKAGE_VERSION)
        | "Decode" >> beam.FlatMap(_decode_record, settings.blocks_topic).with_outputs(DEAD_LETTER_TAG, main=BLOCK_TAG)
    )
    results = decoded[BLOCK_TAG] | IssueForecasts() | Summarise() | "Encode" >> beam.Map(_make_result_record)
    dead_letters = decoded[DEAD_LETTER_TAG] | "KeyDeadLetters" >> beam.Map(_make_dead_letter_record)
    _ = results | "WriteResults" >> write_results
    _ = dead_letters | "WriteDeadLetters" >> write_dead_letters


def _check_release(element: Any, coordinator_version: str) -> Any:
    """Fail on a worker with another release. A job refers to functions by name, so that would go undetected."""
    if coordinator_version != PACKAGE_VERSION:
        raise RuntimeError(
            f"a worker has smogcast {PACKAGE_VERSION}; install the coordinator's {coordinator_version} there"
        )
    return element


def _decode_record(record: Any, topic: str) -> Iterator[Any]:
    message = record[1] or b""
    try:
        block = decode_block(message)
    except Exception as error:  # after an uncaught error, Flink would retry the same message indefinitely
        yield TaggedOutput(DEAD_LETTER_TAG, encode_dead_letter(topic, message, error))
    else:
        yield block


def _make_result_record(result: BlockResult) -> KafkaRecord:
    return result.region.name.encode(), encode_result(result)


def _make_dead_letter_record(dead_letter: bytes) -> KafkaRecord:
    return b"", dead_letter


def build_training_pipeline(pipeline: beam.Pipeline, job_paths: dict[str, str]) -> None:
    """Add the batch graph, which reads each region's job from `job_paths` and writes to `get_result_path`."""
    _ = (
        pipeline
        | beam.Create(list(job_paths.values()), reshuffle=True)
        | "CheckRelease" >> beam.Map(_check_release, PACKAGE_VERSION)
        | "ReadJobs" >> beam.Map(_read_job)
        | Train()
        | "WriteModels" >> beam.Map(_write_result, job_paths)
    )


def get_result_path(job_path: str) -> str:
    return f"{job_path}-trained"


def _read_job(path: str) -> TrainingJob:
    return decode_msgpack(storage.read_shared_file(path), TrainingJob)


def _write_result(result: TrainingResult, job_paths: dict[str, str]) -> None:
    storage.write_shared_file(get_result_path(job_paths[result.region_name]), encode_msgpack(result))
