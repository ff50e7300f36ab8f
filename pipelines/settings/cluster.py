"""The `[cluster]` section of the settings. The defaults suit the local cluster of `make cluster-up`."""

from pydantic import BaseModel, Field

MAX_MESSAGE_BYTES = 64 << 20
"""The largest block or result."""
MAX_KAFKA_RECORD_BYTES = MAX_MESSAGE_BYTES + (1 << 20)
"""The largest message, plus its key and Kafka's headers."""


class ClusterSettings(BaseModel, extra="forbid", frozen=True):
    """The addresses of Kafka and the shared storage. Flink's address is among Beam's own options.

    Attributes:
        name: Names the Flink job and prefixes the topic names. Each store needs its own.
        brokers: Kafka's bootstrap servers, as the coordinator and the task managers both reach them.
        expansion_service: The Java service that supplies Beam's Kafka reader and writer.
        storage: A directory or bucket that every worker can read and write, for models and training data.
            A relative path is resolved against the directory of the settings file.
        patience_minutes: The timeout for the next result, after which the tick fails and the job is cancelled.
    """

    name: str = Field(default="smogcast", pattern=r"^[a-z][a-z0-9-]{0,62}$")
    brokers: str = "127.0.0.1:9092"
    expansion_service: str = "127.0.0.1:8097"
    storage: str = "cluster-storage"
    patience_minutes: float = Field(default=10, gt=0)

    @property
    def blocks_topic(self) -> str:
        return f"{self.name}-blocks"

    @property
    def results_topic(self) -> str:
        return f"{self.name}-results"

    @property
    def dead_letters_topic(self) -> str:
        return f"{self.name}-dead-letters"
