"""The elements of the forecast graph: its input, the element between stages, and its output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby
from typing import Any

import numpy as np

from ...models import replay
from ...models.alerts.detection import AlertPolicy
from ...models.core.arrivals import Arrivals
from ...models.core.issue import IssueMode
from ...models.core.region import Region
from ...models.summary import ForecastSummary
from ...models.verification.scorecard import Verification
from ...state.codec import encode_msgpack
from ..user_members import MemberReference

Snapshots = dict[str, bytes]
"""Each stage's encoded state, by `Stage.snapshot_key`."""


@dataclass(frozen=True)
class Block:
    """One region's arrivals in the interval `(start_hour, end_hour]`, and the issues to make in it.

    Attributes:
        model_path: The model for these issues, on any of Beam's file systems; empty if there is none.
        snapshots: The state at `start_hour`, for stages that have no state or that of an earlier `epoch`. None means
            that this block continues the previous one.
        user_members: The user's members that join the blend.
    """

    region: Region
    start_hour: int
    issue_hours: tuple[int, ...]
    mode: IssueMode
    arrivals: Arrivals
    model_path: str
    policy: AlertPolicy
    snapshots: Snapshots | None = None
    epoch: int = 0
    user_members: tuple[MemberReference, ...] = ()

    @property
    def end_hour(self) -> int:
        return self.issue_hours[-1]


@dataclass(frozen=True)
class BlockInProgress:
    """A block between stages: its issues so far, the snapshots of the stages that it has passed, and any failure."""

    block: Block
    issues: list[Any] = field(default_factory=list)
    snapshots: Snapshots = field(default_factory=dict)
    error: str = ""
    failed_stage: str | None = None


@dataclass(frozen=True)
class BlockResult:
    """Everything that one block changes in the store. A result with an `error` changes nothing.

    Attributes:
        verifications: One for each of the `summaries`.
        trajectories: The last issue's ensemble, `[trajectory, lead, station, pollutant]`.
        reading_hour_range: The first and last hour of the block's readings, or None if it had none.
        failed_stage: The `Stage.name` of the stage that raised `error`, or None if no stage did.
    """

    region: Region
    start_hour: int
    end_hour: int
    epoch: int
    error: str = ""
    summaries: tuple[ForecastSummary, ...] = ()
    verifications: tuple[Verification, ...] = ()
    trajectories: np.ndarray | None = None
    snapshots: Snapshots = field(default_factory=dict)
    reading_hour_range: tuple[int, int] | None = None
    failed_stage: str | None = None


def rebuild_snapshots(region: Region, arrivals: Arrivals, until_hour: int) -> Snapshots:
    """Return the snapshots at `until_hour` of the stages whose state follows from `arrivals` alone."""
    states = replay.rebuild_stage_states(region, arrivals, until_hour)
    return {snapshot_key: encode_msgpack(state) for snapshot_key, state in states.items()}


def split_into_blocks(
    region: Region,
    start_hour: int,
    issue_hours: Sequence[int],
    arrivals: Arrivals,
    policy: AlertPolicy,
    snapshots: Snapshots,
    get_mode_and_model: Callable[[int], tuple[IssueMode, str]],
    max_issues: int = 24,
    user_members: tuple[MemberReference, ...] = (),
) -> Iterator[Block]:
    """Yield consecutive blocks of at most `max_issues` of the `issue_hours`. The first one carries `snapshots`.

    Args:
        get_mode_and_model: Returns an issue hour's mode and model path. A block ends where either changes.
    """
    block_snapshots: Snapshots | None = snapshots
    for (mode, model_path), group_hours in groupby(issue_hours, get_mode_and_model):
        for block_hours in batched(group_hours, max_issues, strict=False):
            yield Block(
                region=region,
                start_hour=start_hour,
                issue_hours=block_hours,
                mode=mode,
                arrivals=arrivals.select_by_arrival(start_hour, block_hours[-1]),
                model_path=model_path,
                policy=policy,
                snapshots=block_snapshots,
                user_members=user_members,
            )
            start_hour = block_hours[-1]
            block_snapshots = None
