"""The transform that gives a pure step its state in Beam, and its blocks in order, without timers."""

import logging
from collections.abc import Iterator
from copy import replace
from typing import Any

import apache_beam as beam
from apache_beam.coders import PickleCoder
from apache_beam.transforms.userstate import BagStateSpec, ReadModifyWriteStateSpec

from ...models.concurrency import limit_blas_threads
from ...models.stages import STAGES_BY_NAME, Stage
from ...state.codec import decode_msgpack, encode_msgpack
from .block import BlockInProgress
from .processing import process_block

log = logging.getLogger(__name__)

KeyedBlock = tuple[str, BlockInProgress]
"""The key is the region's name."""


class ApplyStage(beam.PTransform):
    """Applies one stateful stage to a collection of `KeyedBlock`s."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage_name = stage.name

    def expand(self, input_or_inputs: Any) -> Any:
        transform = beam.ParDo(InOrder(self.stage_name))
        return input_or_inputs | transform.with_input_types(KeyedBlock).with_output_types(KeyedBlock)


class InOrder(beam.DoFn):
    """Processes a region's blocks in order: buffers a block that arrives early, and drops a duplicate.

    The class name and the names of the state specifications are part of Flink's savepoints.
    """

    STAGE_STATE = ReadModifyWriteStateSpec("held", PickleCoder())
    """The epoch, the end hour of the last processed block, and the stage's snapshot."""
    BUFFERED_BLOCKS = BagStateSpec("early", PickleCoder())

    def __init__(self, stage_name: str) -> None:
        self.stage_name = stage_name

    @property
    def stage(self) -> Stage:
        return STAGES_BY_NAME[self.stage_name]

    def process(  # pyright: ignore[reportIncompatibleMethodOverride]
        self,
        element: KeyedBlock,
        stage_state: Any = beam.DoFn.StateParam(STAGE_STATE),  # noqa: B008
        buffered_blocks: Any = beam.DoFn.StateParam(BUFFERED_BLOCKS),  # noqa: B008
    ) -> Iterator[KeyedBlock]:
        key, incoming = element
        if incoming.error:
            yield element
            return
        epoch, current_hour, snapshot = stage_state.read() or (-1, 0, None)
        if incoming.block.snapshots is not None and incoming.block.epoch > epoch:
            epoch = incoming.block.epoch
            current_hour = incoming.block.start_hour
            snapshot = incoming.block.snapshots.get(self.stage.snapshot_key)
        queue = sorted([incoming, *buffered_blocks.read()], key=_get_position)
        buffered_blocks.clear()
        for work in queue:
            if _get_position(work) > (epoch, current_hour):
                buffered_blocks.add(work)
            elif _get_position(work) == (epoch, current_hour):
                output = self._apply_stage(snapshot, work)
                if not output.error:
                    current_hour = output.block.end_hour
                    snapshot = output.snapshots[self.stage.snapshot_key]
                yield key, output
        stage_state.write((epoch, current_hour, snapshot))

    def _apply_stage(self, snapshot: bytes | None, work: BlockInProgress) -> BlockInProgress:
        stage = self.stage
        # An uncaught exception would make a cluster retry this block indefinitely, and stop every other region.
        try:
            state = decode_msgpack(snapshot, stage.state_type) if snapshot else None
            with limit_blas_threads():
                state, output = process_block(stage, state, work)
            return replace(output, snapshots=work.snapshots | {stage.snapshot_key: encode_msgpack(state)})
        except Exception as error:
            log.debug("%s failed", stage.name, exc_info=True)
            return BlockInProgress(work.block, error=f"{stage.name} failed with {error!r}", failed_stage=stage.name)


def _get_position(work: BlockInProgress) -> tuple[int, int]:
    return work.block.epoch, work.block.start_hour
