"""Applying one stage to every issue of a block."""

import logging
from collections import Counter
from copy import replace
from functools import partial
from typing import Any

from apache_beam.io.filesystems import FileSystems

from ...models.forecast.members.registry import ForecastIssue
from ...models.forecast.model import Model
from ...models.stages import CLEAN, FORECAST, Stage, StageContext
from ...state.codec import decode_msgpack
from ..user_members import load_user_members
from .block import Block, BlockInProgress

log = logging.getLogger(__name__)

_model_cache: dict[str, tuple[str, Model]] = {}
"""By region name: the path and content of the model that was loaded last."""


def process_block(stage: Stage, state: Any, work: BlockInProgress) -> tuple[Any, BlockInProgress]:
    """Return the stage's state after the block, and `work` with the stage's output in each issue."""
    block = work.block
    issues = []
    if stage is CLEAN:
        for hour in block.issue_hours:
            state, issue = stage.step(state, block.region, block.arrivals, hour, block.mode)
            issues.append(issue)
    else:
        context = StageContext(
            policy=block.policy,
            load_model=partial(_load_model, block),
            load_user_members=partial(load_user_members, block.user_members),
        )
        arguments = stage.get_arguments(context)
        for previous_issue in work.issues:
            state, issue = stage.apply(state, previous_issue, *arguments)
            issues.append(issue)
    if stage is FORECAST:
        _log_member_errors(block, issues)
    return state, replace(work, issues=issues)


def _log_member_errors(block: Block, issues: list[ForecastIssue]) -> None:
    """Log one warning for each user's member that was left out of any of the `issues`, with its last error."""
    error_counts = Counter(name for issue in issues for name in issue.members.errors)
    last_errors = {name: error for issue in issues for name, error in issue.members.errors.items()}
    for name, error in last_errors.items():
        log.warning(
            "%s: member %r was left out of %d of %d forecasts: %s",
            block.region.name,
            name,
            error_counts[name],
            len(issues),
            error,
        )


def _load_model(block: Block) -> Model | None:
    if not block.model_path:
        return None
    cached_path, model = _model_cache.get(block.region.name, ("", None))
    if cached_path != block.model_path:
        with FileSystems.open(block.model_path) as file:
            model = decode_msgpack(file.read(), Model)
        _model_cache[block.region.name] = block.model_path, model
    return model
