"""The coordinator's Kafka client, which creates the topics, publishes blocks and consumes results."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from ....models.errors import ConfigurationError, UnavailableError
from ....state.codec import decode_msgpack
from ...options import format_option
from ...settings.cluster import MAX_KAFKA_RECORD_BYTES, ClusterSettings
from ..block import BlockResult
from .messages import encode_dead_letter

try:
    from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
    from confluent_kafka.admin import AdminClient
    from confluent_kafka.cimpl import NewTopic
except ImportError:
    raise ConfigurationError(
        f"{format_option('runner', 'flink')} needs a Kafka client. Install smogcast[cluster]."
    ) from None

PARTITION_COUNT = 16
BROKER_TIMEOUT_SECONDS = 20
POLL_TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)

# A partition has no leader while it is being created, and while a broker is being replaced.
_retry_kafka_errors = retry(
    retry=retry_if_exception_type(KafkaException),
    stop=stop_after_delay(BROKER_TIMEOUT_SECONDS),
    wait=wait_fixed(0.2),
    reraise=True,
)


class KafkaTopics:
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._client_config = {"bootstrap.servers": settings.brokers, "logger": logging.getLogger("librdkafka")}
        self._producer = Producer(
            self._client_config
            | {
                "enable.idempotence": True,
                "compression.type": "zstd",
                "message.max.bytes": MAX_KAFKA_RECORD_BYTES,
                "message.timeout.ms": 60_000,
            }
        )

    def create_missing_topics(self) -> None:
        """Create the topics that do not exist, with the broker's default replication factor."""
        size_config = {"max.message.bytes": str(MAX_KAFKA_RECORD_BYTES)}
        # Blocks must outlast an outage of the job. Results are read immediately or never.
        configs_by_topic = {
            self._settings.blocks_topic: size_config | _make_retention_config(hours=24),
            self._settings.results_topic: size_config | _make_retention_config(hours=1),
            self._settings.dead_letters_topic: size_config,
        }
        admin = AdminClient(self._client_config)
        with self._translate_kafka_errors():
            existing_topics = admin.list_topics(timeout=BROKER_TIMEOUT_SECONDS).topics
            for name in configs_by_topic.keys() - existing_topics.keys():
                topic = NewTopic(name, PARTITION_COUNT, config=configs_by_topic[name])
                admin.create_topics([topic], operation_timeout=BROKER_TIMEOUT_SECONDS)[name].result()

    def count_blocks(self) -> int:
        """Return the number of messages ever published to the blocks topic, which unlike a clock is monotonic."""
        with self._open_consumer() as consumer:
            return sum(partition.offset for partition in _fetch_end_offsets(consumer, self._settings.blocks_topic))

    def skip_old_blocks(self) -> None:
        """Commit the end offsets of the blocks topic, so that a new job starts there."""
        with self._open_consumer() as consumer:
            end_offsets = _fetch_end_offsets(consumer, self._settings.blocks_topic)
            _retry_kafka_errors(lambda: consumer.commit(offsets=end_offsets, asynchronous=False))()

    def publish_message(self, topic: str, key: str, message: bytes) -> None:
        """Publish `message`, and block until the broker acknowledges it."""
        delivery_errors: list[KafkaError | None] = []
        with self._translate_kafka_errors():
            self._producer.produce(topic, message, key, on_delivery=lambda error, _: delivery_errors.append(error))
            self._producer.flush()
            if delivery_errors[0]:
                raise KafkaException(delivery_errors[0])

    @contextmanager
    def subscribe_to_results(self) -> Iterator[Iterator[BlockResult | None]]:
        """Provide an endless iterator of new results, with None after each `POLL_TIMEOUT_SECONDS` without one."""
        with self._open_consumer() as consumer:
            consumer.assign(_fetch_end_offsets(consumer, self._settings.results_topic))
            yield self._receive_results(consumer)

    def _receive_results(self, consumer: Consumer) -> Iterator[BlockResult | None]:
        while True:
            record = consumer.poll(POLL_TIMEOUT_SECONDS)
            if record is None or record.error():
                yield None
            else:
                yield self._decode_result(record.value() or b"")

    def _decode_result(self, message: bytes) -> BlockResult | None:
        """Decode `message`. If it is invalid, publish it as a dead letter and return None."""
        try:
            return decode_msgpack(message, BlockResult)
        except Exception as error:
            results_topic = self._settings.results_topic
            dead_letters_topic = self._settings.dead_letters_topic
            log.warning("A message on %s is not a result, and was moved to %s", results_topic, dead_letters_topic)
            self.publish_message(dead_letters_topic, "", encode_dead_letter(results_topic, message, error))
            return None

    @contextmanager
    def _open_consumer(self) -> Iterator[Consumer]:
        """Provide a consumer that can commit the job's offsets, but never joins the job's consumer group."""
        config = self._client_config | {"group.id": self._settings.name, "enable.auto.commit": False}
        with self._translate_kafka_errors(), closing(Consumer(config)) as consumer:
            yield consumer

    @contextmanager
    def _translate_kafka_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise UnavailableError(
                f"Kafka at {self._settings.brokers} failed ({error.args[0].str()}). "
                "Check that it is running, and `brokers` under [cluster]."
            ) from error


def _make_retention_config(hours: int) -> dict[str, str]:
    # Kafka deletes only whole segments, so a segment must not span more than the retention period.
    return dict.fromkeys(("retention.ms", "segment.ms"), str(hours * 3600_000))


@_retry_kafka_errors
def _fetch_end_offsets(consumer: Consumer, topic: str) -> list[TopicPartition]:
    """Return the end offset of each partition of `topic`."""
    metadata = consumer.list_topics(topic, BROKER_TIMEOUT_SECONDS).topics[topic]
    partitions = [TopicPartition(topic, number, OFFSET_END) for number in metadata.partitions]
    end_offsets = consumer.offsets_for_times(partitions, BROKER_TIMEOUT_SECONDS) if partitions else []
    error = metadata.error or next((partition.error for partition in end_offsets if partition.error), None)
    if error:
        raise KafkaException(error)
    return end_offsets
