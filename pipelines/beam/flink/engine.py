"""The service's engine on a cluster. The Flink job outlives the coordinator, which starts one if none is running."""

import time
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from hashlib import sha256
from itertools import batched
from pathlib import Path
from secrets import randbits
from typing import NamedTuple
from uuid import uuid4

from ....models.errors import UnavailableError
from ....state.codec import decode_msgpack, encode_msgpack
from ...settings.cluster import MAX_MESSAGE_BYTES, ClusterSettings
from ..block import Block, BlockResult, Snapshots
from ..training import TrainingJob, TrainingResult
from . import jobs as flink_jobs
from . import storage
from .client import FlinkClient
from .messages import make_size_error_result
from .topics import KafkaTopics

MAX_ISSUES_PER_BLOCK = 6
"""Each issue adds megabytes to an element of which Flink holds several copies, at every stage at once."""


class JobStateFingerprint(NamedTuple):
    """Identifies a region's state in a Flink job, by its hour and the digest of its snapshots."""

    job_id: str
    hour: int
    digest: bytes

    @classmethod
    def from_snapshots(cls, job_id: str, hour: int, snapshots: Snapshots) -> JobStateFingerprint:
        return cls(job_id, hour, sha256(encode_msgpack(sorted(snapshots.items()))).digest())


class FlinkEngine:
    """Runs blocks and training jobs on Flink. A relative `settings.storage` starts at `settings_directory`."""

    max_blocks_per_run = 256

    def __init__(self, settings: ClusterSettings, settings_directory: Path, beam_options: Sequence[str]) -> None:
        self._settings = settings
        self._flink = FlinkClient(settings, beam_options)
        self._storage_root = storage.resolve_storage_root(settings, settings_directory, self._flink.options)
        self._topics = KafkaTopics(settings)
        self._job_states: dict[str, tuple[JobStateFingerprint, int]] = {}
        """By region name, the state that the job is known to hold, and its epoch."""
        self._is_closed = False

    def run_blocks(self, blocks: Sequence[Block]) -> Iterator[BlockResult]:
        """Publish `blocks` to Kafka, and yield each region's results in order.

        Raises:
            UnavailableError: Kafka or Flink is unreachable, or the job ended or timed out.
        """
        if not blocks:
            return
        job_id = self._ensure_forecasting_job()
        # Greater than every earlier epoch. The random bits distinguish a second store that uses these topics.
        new_epoch = self._topics.count_blocks() << 24 | randbits(24)
        epochs: dict[str, int] = {}
        pending_start_hours: dict[str, list[int]] = {}
        oversized_regions: set[str] = set()
        with self._topics.subscribe_to_results() as results:
            for block in _split_long_blocks(blocks):
                region_name = block.region.name
                if region_name in oversized_regions:
                    continue
                if block.snapshots is not None:
                    # Flink continues from its own state only if that is known to equal the store's.
                    job_state, job_epoch = self._job_states.pop(region_name, (None, 0))
                    if job_state == JobStateFingerprint.from_snapshots(job_id, block.start_hour, block.snapshots):
                        epochs[region_name] = job_epoch
                        block = replace(block, snapshots=None)
                    else:
                        epochs[region_name] = new_epoch
                message = self._encode_block(block, epochs[region_name])
                if len(message) > MAX_MESSAGE_BYTES:  # the other regions continue
                    oversized_regions.add(region_name)
                    yield make_size_error_result(block, "a block", message)
                    continue
                self._topics.publish_message(self._settings.blocks_topic, region_name, message)
                pending_start_hours.setdefault(region_name, []).append(block.start_hour)

            for result in self._order_results(results, job_id, epochs, pending_start_hours):
                is_last_of_region = result.region.name not in pending_start_hours
                if is_last_of_region and not result.error:
                    job_state = JobStateFingerprint.from_snapshots(job_id, result.end_hour, result.snapshots)
                    self._job_states[result.region.name] = job_state, result.epoch
                yield result

    def train_models(self, jobs: Iterable[TrainingJob]) -> Iterator[TrainingResult]:
        """Train in a batch job. Inputs and models go through the shared storage, being too large for messages."""
        directory = storage.join(self._storage_root, "training")
        job_paths: dict[str, str] = {}
        try:
            for job in jobs:
                job_paths[job.region.name] = storage.join(directory, uuid4().hex)
                storage.write_shared_file(job_paths[job.region.name], encode_msgpack(job))
            error = self._flink.run_training_job(
                lambda pipeline: flink_jobs.build_training_pipeline(pipeline, job_paths)
            )
            for region_name, job_path in job_paths.items():
                result_path = flink_jobs.get_result_path(job_path)
                if storage.exists(result_path):
                    yield decode_msgpack(storage.read_shared_file(result_path), TrainingResult)
                elif not self._is_closed:  # a shutdown is not a failure, which would postpone the next training
                    yield TrainingResult(region_name, error=error or "the Flink job was cancelled")
        finally:
            storage.clear_directory(directory)  # including the files of a killed coordinator

    def close(self) -> None:
        self._is_closed = True
        self._flink.cancel_training_job()

    def _ensure_forecasting_job(self) -> str:
        """Return the id of the forecasting job, which is started if it is not running."""
        self._topics.create_missing_topics()
        if job_id := self._flink.find_forecasting_job():
            return job_id
        self._topics.skip_old_blocks()
        return self._flink.start_forecasting_job(
            lambda pipeline: flink_jobs.build_forecasting_pipeline(pipeline, self._settings)
        )

    def _encode_block(self, block: Block, epoch: int) -> bytes:
        """Upload the block's model to the shared storage, and return a message that refers to that copy."""
        model_path = ""
        if block.model_path:
            model_path = storage.upload_model(Path(block.model_path), storage.join(self._storage_root, "models"))
        return encode_msgpack(replace(block, epoch=epoch, model_path=model_path))

    def _order_results(
        self,
        results: Iterator[BlockResult | None],
        job_id: str,
        epochs: dict[str, int],
        pending_start_hours: dict[str, list[int]],
    ) -> Iterator[BlockResult]:
        """Yield each region's results in order and once each, up to its first error.

        Args:
            results: The results as they arrive, with None for each poll that timed out.
            epochs: The current epoch by region name. Results of other epochs are ignored.
            pending_start_hours: The start hours of the published blocks, by region name. A region's entry is removed
                before its last result is yielded.
        """
        buffered_results: dict[tuple[str, int], BlockResult] = {}
        timeout_minutes = self._settings.patience_minutes
        last_result_at = time.monotonic()
        while pending_start_hours:
            result = next(results)
            if (
                result is not None
                and result.start_hour in pending_start_hours.get(result.region.name, ())
                and result.epoch == epochs[result.region.name]
            ):
                buffered_results[result.region.name, result.start_hour] = result
                yield from _pop_consecutive_results(result.region.name, buffered_results, pending_start_hours)
                last_result_at = time.monotonic()
            elif result is None and self._flink.find_forecasting_job() != job_id:
                raise self._make_job_error(job_id, "has ended")
            elif time.monotonic() - last_result_at > 60 * timeout_minutes:
                self._flink.cancel_job(job_id)  # a new job inherits neither its state nor its offsets
                raise self._make_job_error(
                    job_id, f"gave no result for {min(pending_start_hours)} in {timeout_minutes:g} minutes"
                )

    def _make_job_error(self, job_id: str, description: str) -> UnavailableError:
        causes = self._flink.list_job_exceptions(job_id)
        hint = f"Its last exception: {causes[0]}" if causes else "Check that Flink has free slots."
        return UnavailableError(f"The Flink job {job_id} {description}, so the next tick starts a new one. {hint}")


def _pop_consecutive_results(
    region_name: str, buffered_results: dict[tuple[str, int], BlockResult], pending_start_hours: dict[str, list[int]]
) -> Iterator[BlockResult]:
    """Yield the region's buffered results up to the first missing one, and remove them from both dictionaries."""
    start_hours = pending_start_hours[region_name]
    while region_name in pending_start_hours and (region_name, start_hours[0]) in buffered_results:
        result = buffered_results.pop((region_name, start_hours.pop(0)))
        if result.error or not start_hours:
            del pending_start_hours[region_name]
        yield result


def _split_long_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Split each block into consecutive blocks of at most `MAX_ISSUES_PER_BLOCK` issues."""
    for block in blocks:
        start_hour = block.start_hour
        snapshots = block.snapshots
        for issue_hours in batched(block.issue_hours, MAX_ISSUES_PER_BLOCK, strict=False):
            arrivals = block.arrivals.select_by_arrival(start_hour, issue_hours[-1])
            yield replace(block, start_hour=start_hour, issue_hours=issue_hours, arrivals=arrivals, snapshots=snapshots)
            start_hour = issue_hours[-1]
            snapshots = None
