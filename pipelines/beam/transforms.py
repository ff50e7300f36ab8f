"""The forecast graph. The service, the backtest and Flink all apply these transforms."""

from copy import replace
from typing import Any

import apache_beam as beam

from ...models.concurrency import limit_blas_threads
from ...models.stages import STAGES
from ...models.summary import summarise_issue
from ...state.influx.diagnostics import build_issue_tables
from .block import Block, BlockInProgress, BlockResult
from .stateful import ApplyStage, KeyedBlock


class IssueForecasts(beam.PTransform):
    """Maps `Block`s, in any order and with duplicates, to one finished `BlockInProgress` each."""

    def expand(self, input_or_inputs: Any) -> Any:
        keyed_blocks = input_or_inputs | "KeyByRegion" >> beam.Map(_key_by_region)
        for stage in STAGES:
            keyed_blocks = keyed_blocks | stage.name >> ApplyStage(stage)
        return keyed_blocks | "DropKeys" >> beam.Values()


def _key_by_region(block: Block) -> KeyedBlock:
    return block.region.name, BlockInProgress(block)


class Summarise(beam.PTransform):
    """Maps each finished `BlockInProgress` to the `BlockResult` that the service commits."""

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | beam.Map(_build_result)


def _build_result(work: BlockInProgress) -> BlockResult:
    block = work.block
    empty_result = BlockResult(block.region, block.start_hour, block.end_hour, block.epoch)
    if work.error:
        return replace(empty_result, error=work.error, failed_stage=work.failed_stage)
    try:
        with limit_blas_threads():
            summaries = tuple(summarise_issue(issue, build_issue_tables(issue)) for issue in work.issues)
        reading_hours = block.arrivals.readings["hour"]
        return replace(
            empty_result,
            summaries=summaries,
            verifications=tuple(issue.verification for issue in work.issues),
            trajectories=work.issues[-1].ensemble.trajectories,
            snapshots=work.snapshots,
            reading_hour_range=(int(reading_hours.min()), int(reading_hours.max())) if len(reading_hours) else None,
        )
    except Exception as error:
        return replace(empty_result, error=f"Summarise failed with {error!r}")
