"""The cluster engine: the same transforms, unbounded, on Flink, fed through Kafka."""
