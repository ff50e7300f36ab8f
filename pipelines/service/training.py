"""The training schedule: which regions need a new model, and when it is activated."""

import logging
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from hashlib import sha256

from ...models.core.region import Region
from ...models.forecast.sequence.pretrained import compute_weights_digest
from ...models.forecast.training import get_next_training_hour
from ...state import archive, metadata, progress, versions
from ...state.codec import encode_msgpack
from ...state.metadata import TrainingAttempt
from ...state.store import Store
from ..beam.engine import Engine
from ..beam.training import TrainingJob
from ..user_members import MemberReference
from .plan import PACKAGE_VERSION

log = logging.getLogger(__name__)

TRAINING_RETRY_HOURS = 12
"""The delay after a training that failed, had too little data, or produced a model that failed."""


def train_due_regions(
    store: Store,
    engine: Engine,
    regions: Sequence[Region],
    cutoff_hour: int,
    report_progress: Callable[[str, int, int], None],
    activation_hour: int | None = None,
    user_members: tuple[MemberReference, ...] = (),
) -> None:
    """Train and save a model for each of the `regions` that is due. After a failure the old model stays active.

    Args:
        activation_hour: The first issue hour of the new models. By default it is the hour after the watermark.
    """
    digests = {region.name: _compute_training_digest(store, region, user_members) for region in regions}
    due_regions = {
        region.name: region for region in regions if _is_training_due(store, region, digests[region.name], cutoff_hour)
    }
    if not due_regions:
        return
    first_reading_hours: dict[str, int] = {}

    def generate_jobs() -> Iterator[TrainingJob]:
        for index, region in enumerate(due_regions.values()):
            report_progress("Training", index, len(due_regions))
            arrivals = archive.load_arrivals(store, region, until_hour=cutoff_hour)
            first_reading_hours[region.name] = int(arrivals.readings["hour"].min(initial=cutoff_hour))
            yield TrainingJob(region, arrivals, cutoff_hour, user_members)

    for result in engine.train_models(generate_jobs()):
        name = result.region_name
        with store.transaction():
            if result.model:
                first_issue_hour = activation_hour or metadata.WATERMARK.get_or(store, cutoff_hour) + 1
                versions.save_model(store, due_regions[name], cutoff_hour, first_issue_hour, result.model)
                next_hour = get_next_training_hour(first_reading_hours[name], cutoff_hour)
            else:
                next_hour = cutoff_hour + TRAINING_RETRY_HOURS
            attempt = TrainingAttempt(hour=cutoff_hour, again=next_hour, history=digests[name], error=result.error)
            _save_attempt(store, name, attempt)
        if result.error:
            log.error("Training failed for %s: %s", name, result.error)
    report_progress("Training", len(due_regions), len(due_regions))


def schedule_retraining(store: Store, region_name: str) -> None:
    """Make the region's next training due `TRAINING_RETRY_HOURS` after its last one."""
    with store.transaction():
        if attempt := _load_attempt(store, region_name):
            attempt["again"] = attempt["hour"] + TRAINING_RETRY_HOURS
            _save_attempt(store, region_name, attempt)


def resolve_serving_region(store: Store, region: Region, issue_hour: int) -> Region:
    """Return `region` as it is forecast at `issue_hour`. A change of predictors alone waits for its own model."""
    stored_progress = progress.load_progress(store, region.name)
    if not stored_progress:
        return region
    old_region = stored_progress.region
    has_same_targets = old_region.station_ids == region.station_ids and old_region.pollutants == region.pollutants
    if old_region.axes == region.axes or not has_same_targets:
        return region
    if versions.find_active_version(store, region, issue_hour):
        return region
    if not versions.find_active_version(store, old_region, issue_hour):
        return region
    return replace(
        region,
        measured_variables=old_region.measured_variables,
        sites=old_region.sites,
        nearest_site_indices=old_region.nearest_site_indices,
        weather_variables=old_region.weather_variables,
        sources=old_region.sources,
        site_groups=old_region.site_groups,
        outside_variables=old_region.outside_variables,
        blended_forecasts=old_region.blended_forecasts,
    )


def _compute_training_digest(store: Store, region: Region, user_members: Sequence[MemberReference]) -> str:
    """Return a digest of everything, except the passage of time, whose change requires a new model."""
    calendar = region.timezone, region.country, region.day_offset, region.bulletin_hour
    backdated_import_count = archive.count_backdated_imports(store, region)
    members = [(reference.name, reference.fingerprint) for reference in user_members]
    software = PACKAGE_VERSION, compute_weights_digest()
    inputs = software, region.axes, region.exclusions, calendar, backdated_import_count, *members
    return sha256(encode_msgpack(inputs)).hexdigest()


def _is_training_due(store: Store, region: Region, training_digest: str, hour: int) -> bool:
    attempt = _load_attempt(store, region.name)
    return not attempt or attempt["history"] != training_digest or hour >= attempt["again"]


def _load_attempt(store: Store, region_name: str) -> TrainingAttempt | None:
    return metadata.get_training_key(region_name).get(store)


def _save_attempt(store: Store, region_name: str, attempt: TrainingAttempt) -> None:
    metadata.get_training_key(region_name).set(store, attempt)
