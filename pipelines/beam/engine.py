"""The interface to a pipeline runner, and its local implementation. `flink.engine` implements it for a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from threading import Event
from typing import Protocol

from ..subprocesses import run_in_subprocess
from .block import Block, BlockResult
from .bounded import run_bounded_pipeline
from .training import Train, TrainingJob, TrainingResult
from .transforms import IssueForecasts, Summarise

TRAINING_TIMEOUT_HOURS = 2
"""For one region. A training that takes longer has hung, and would block all later ones."""


class Engine(Protocol):
    max_blocks_per_run: int
    """How many blocks to pass to one call of `run_blocks`, which bounds a tick's memory."""

    def run_blocks(self, blocks: Sequence[Block]) -> Iterable[BlockResult]:
        """Return each region's results in order. A region's first block carries the snapshots from the store."""
        ...

    def train_models(self, jobs: Iterable[TrainingJob]) -> Iterable[TrainingResult]:
        """Return a result for each job. A job that `close` interrupts has none."""
        ...

    def close(self) -> None:
        """Interrupt any training."""
        ...


class LocalEngine:
    """Executes each call as a bounded Beam run on this machine.

    Args:
        train_in_subprocess: Whether to isolate each training, so that it cannot slow or crash the service. A job with
            a member that only this process can load is trained in this process anyway.
    """

    max_blocks_per_run = 16

    def __init__(self, *, train_in_subprocess: bool = False) -> None:
        self.train_in_subprocess = train_in_subprocess
        self._closed = Event()

    def run_blocks(self, blocks: Sequence[Block]) -> list[BlockResult]:
        results = run_bounded_pipeline(blocks, IssueForecasts(), Summarise())
        return sorted(results, key=lambda result: result.start_hour)

    def train_models(self, jobs: Iterable[TrainingJob]) -> Iterator[TrainingResult]:
        for job in jobs:
            has_local_member = any(reference.is_process_local for reference in job.user_members)
            if self.train_in_subprocess and not has_local_member:
                result = _train_in_subprocess(job, self._closed)
            else:
                result = _train_in_process(job)
            if result is None:  # A shutdown is not a failure: the training stays due.
                return
            yield result

    def close(self) -> None:
        self._closed.set()


def _train_in_process(job: TrainingJob) -> TrainingResult:
    return run_bounded_pipeline([job], Train())[0]


def _train_in_subprocess(job: TrainingJob, stop_event: Event) -> TrainingResult | None:
    """Return the job's result, or None if `stop_event` or a signal interrupted it."""
    function = partial(map, _train_in_process, [job])
    try:
        with run_in_subprocess(function, 3600 * TRAINING_TIMEOUT_HOURS, stop_event) as results:
            return next(results, None)
    except TimeoutError:
        return TrainingResult(job.region.name, error=f"no result after {TRAINING_TIMEOUT_HOURS} hours")
    except ChildProcessError:
        return TrainingResult(job.region.name, error="an abnormal exit of its process, perhaps for lack of memory")
