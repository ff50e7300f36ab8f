"""Running the service's graph over history, with the models that the service would have trained along the way."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from ...models.core.arrivals import Arrivals
from ...models.core.region import Region
from ...models.errors import InputError, UnavailableError
from ...models.forecast.model import Model
from ...models.forecast.training import get_next_training_hour
from ...models.verification.scorecard import Issue
from ...state.codec import encode_msgpack
from ..beam.block import Snapshots, rebuild_snapshots, split_into_blocks
from ..beam.bounded import run_bounded_pipeline
from ..beam.transforms import IssueForecasts
from ..geography.loading import add_zone_cells
from ..settings import Settings
from ..subprocesses import run_in_subprocess
from ..user_members import create_member_references, train_with_user_members

ISSUES_PER_BLOCK = 24
STATION_ISSUES_PER_RUN = 1600
"""Bounds the memory of one Beam run. An issue takes about 0.15 MB per station."""


def replay(
    region: Region, arrivals: Arrivals, settings: Settings, first: int, last: int, every_hour: bool = False
) -> Iterator[Issue]:
    """Yield the issues of a service that starts at the hour `first` and runs through the hour `last`.

    Args:
        every_hour: Whether to yield every hour's issue. By default only the two learning issues of each day are made.

    Raises:
        UnavailableError: A stage failed.
    """
    cutoff_hours = _list_cutoff_hours(arrivals, first, last)
    end_hours = [*cutoff_hours[1:], last]
    with _start_training(region, arrivals, settings, cutoff_hours) as models:
        snapshot_hour = first - 1
        snapshots = rebuild_snapshots(region, arrivals, snapshot_hour)
        for model, end_hour in zip(models, end_hours, strict=True):
            hours = range(snapshot_hour + 1, end_hour + 1)
            issue_hours = [hour for hour in hours if every_hour or region.is_learning_hour(hour)]
            results = replay_with_model(region, arrivals, settings, model, issue_hours, (snapshot_hour, snapshots))
            for issue, block_snapshots in results:
                snapshot_hour = issue.hour
                snapshots = block_snapshots
                yield issue


def train_model(region: Region, arrivals: Arrivals, settings: Settings, cutoff_hour: int) -> Model | None:
    """Train in this process on the data that had arrived by `cutoff_hour`. Returns None if the history is too short."""
    (model,) = train_with_user_members(region, arrivals, [cutoff_hour], create_member_references(settings))
    return model


def replay_with_model(
    region: Region,
    arrivals: Arrivals,
    settings: Settings,
    model: Model | None,
    issue_hours: Iterable[int],
    snapshots: tuple[int, Snapshots] | None = None,
) -> Iterator[tuple[Issue, Snapshots]]:
    """Yield the issues at `issue_hours`, made with one `model` in backtest mode.

    The learning issues in between are made too but not yielded, since the stages' state depends on them.

    Args:
        issue_hours: Strictly ascending, and after the hour of `snapshots`.
        snapshots: An hour and the stages' snapshots at that hour. By default the running sums are rebuilt from
            `arrivals` up to the first issue, and the blend starts from its prior weights.

    Yields:
        Each issue, and the snapshots at the end of its block. The last issue's snapshots are those at its own hour.

    Raises:
        InputError: `issue_hours` is not in that order.
        UnavailableError: A stage failed.
    """
    requested_hours = [int(hour) for hour in issue_hours]
    if not requested_hours:
        return
    start_hour = snapshots[0] if snapshots else requested_hours[0] - 1
    if any(earlier >= later for earlier, later in pairwise([start_hour, *requested_hours])):
        raise InputError(f"issue_hours must be strictly ascending and after hour {start_hour}.")
    stage_snapshots = snapshots[1] if snapshots else rebuild_snapshots(region, arrivals, start_hour)
    yielded_hours = set(requested_hours)
    learning_hours = filter(region.is_learning_hour, range(start_hour + 1, requested_hours[-1]))
    blocks_per_run = max(STATION_ISSUES_PER_RUN // (ISSUES_PER_BLOCK * len(region.stations)), 1)

    with TemporaryDirectory() as model_directory:
        model_path = _write_model(model, Path(model_directory)) if model else ""
        blocks = split_into_blocks(
            region,
            start_hour,
            sorted(yielded_hours.union(learning_hours)),
            arrivals,
            add_zone_cells(settings.alerts.build_policy(), settings, region),
            stage_snapshots,
            lambda _: ("backtest", model_path),
            ISSUES_PER_BLOCK,
            create_member_references(settings),
        )
        while batch := list(islice(blocks, blocks_per_run)):
            batch[0] = replace(batch[0], snapshots=stage_snapshots)
            outputs = run_bounded_pipeline(batch, IssueForecasts())
            for output in sorted(outputs, key=lambda output: output.block.start_hour):
                if output.error:
                    raise UnavailableError(f"The backtest of {region.name} stopped: {output.error}.")
                stage_snapshots = output.snapshots
                for issue in output.issues:
                    if issue.hour in yielded_hours:
                        yield issue, stage_snapshots


def _list_cutoff_hours(arrivals: Arrivals, first_hour: int, last_hour: int) -> list[int]:
    history_start_hour = int(arrivals.readings["hour"].min(initial=first_hour))
    cutoff_hours = [first_hour]
    while (next_hour := get_next_training_hour(history_start_hour, cutoff_hours[-1])) < last_hour:
        cutoff_hours.append(next_hour)
    return cutoff_hours


def _start_training(
    region: Region, arrivals: Arrivals, settings: Settings, cutoff_hours: Sequence[int]
) -> AbstractContextManager[Iterator[Model | None]]:
    """Return a context with the models for `cutoff_hours`. If possible, a subprocess trains one model ahead."""
    references = create_member_references(settings)
    train_models = partial(train_with_user_members, region, arrivals, cutoff_hours, references)
    if any(reference.is_process_local for reference in references):
        return nullcontext(train_models())
    return run_in_subprocess(train_models)


def _write_model(model: Model, directory: Path) -> str:
    path = directory / str(model.cutoff_hour)
    path.write_bytes(encode_msgpack(model))
    return str(path)
