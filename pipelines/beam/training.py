"""The training pipeline: one independent job for each region."""

import logging
from dataclasses import dataclass
from typing import Any

import apache_beam as beam

from ...models.core.arrivals import Arrivals
from ...models.core.region import Region
from ...state.codec import encode_msgpack
from ..user_members import MemberReference, train_with_user_members

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    region: Region
    arrivals: Arrivals
    cutoff_hour: int
    user_members: tuple[MemberReference, ...] = ()


@dataclass(frozen=True)
class TrainingResult:
    """`model` is the encoded `Model`, or None if the history was too short or there is an `error`."""

    region_name: str
    model: bytes | None = None
    error: str = ""


class Train(beam.PTransform):
    """Maps `TrainingJob`s to `TrainingResult`s. One region's failure does not stop another's training."""

    def expand(self, input_or_inputs: Any) -> Any:
        return input_or_inputs | beam.Map(run_training_job)


def run_training_job(job: TrainingJob) -> TrainingResult:
    try:
        (model,) = train_with_user_members(job.region, job.arrivals, [job.cutoff_hour], job.user_members)
        return TrainingResult(job.region.name, encode_msgpack(model) if model else None)
    except Exception as error:
        log.debug("Training failed", exc_info=True)
        return TrainingResult(job.region.name, error=repr(error))
