"""The stages that need no trained model, run over past arrivals to rebuild their state."""

from collections.abc import Iterable, Iterator
from typing import Any

from .concurrency import limit_blas_threads
from .core.arrivals import Arrivals
from .core.issue import create_issue
from .core.region import Region
from .kramers_moyal.tracking import PreparedIssue
from .stages import CLEAN, STATISTICS_STAGES


def replay_issues(
    region: Region, arrivals: Arrivals, issue_hours: Iterable[int], states: dict[str, Any] | None = None
) -> Iterator[PreparedIssue]:
    """Yield the issues at `issue_hours`, in order, as the service would have had them before its Forecast stage.

    `states` receives each stage's state under its `Stage.snapshot_key`.
    """
    requested_hours = set(issue_hours)
    if not requested_hours:
        return
    if states is None:
        states = {}
    first_hour = int(arrivals.readings["seen"][:1].min(initial=min(requested_hours)))
    for hour in range(first_hour, max(requested_hours) + 1):
        if hour in requested_hours or region.is_learning_hour(hour):
            issue = _prepare_issue(region, arrivals, hour, states)
            if hour in requested_hours:
                yield issue


def _prepare_issue(region: Region, arrivals: Arrivals, hour: int, states: dict[str, Any]) -> PreparedIssue:
    issue: Any
    states[CLEAN.snapshot_key], issue = create_issue(states.get(CLEAN.snapshot_key), region, arrivals, hour, "warmup")
    for stage in STATISTICS_STAGES:
        states[stage.snapshot_key], issue = stage.apply(states.get(stage.snapshot_key), issue)
    return issue


def rebuild_stage_states(region: Region, arrivals: Arrivals, until_hour: int) -> dict[str, Any]:
    """Return each stage's state after the issue at `until_hour`, by `Stage.snapshot_key`."""
    states: dict[str, Any] = {}
    with limit_blas_threads():
        list(replay_issues(region, arrivals, [until_hour], states))
    return states
