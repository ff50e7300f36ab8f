# Flink 2.1 settings for smogcast. Merge them into your cluster's config.yaml; the local cluster uses them as they are.

# A region's state is a few megabytes, so the heap holds it.
state.backend.type: hashmap
execution.checkpointing.storage: filesystem
execution.checkpointing.num-retained: 2

# Forecasting never gives up by itself. The coordinator cancels a job that stays silent or a training that keeps failing.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.initial-backoff: 1 s
restart-strategy.exponential-delay.max-backoff: 1 min

# Set these for your own machines. Every Flink process must reach both folders.
# execution.checkpointing.dir: s3://bucket/checkpoints
# execution.checkpointing.savepoint-dir: s3://bucket/savepoints
# taskmanager.numberOfTaskSlots: 8
# taskmanager.memory.process.size: 8g
# taskmanager.memory.managed.size: 256m
