"""Training: one model for each cut-off, from only the data that had arrived by then."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy, replace
from os import cpu_count

import numpy as np
from threadpoolctl import threadpool_limits

from .. import detrend
from ..concurrency import limit_blas_threads
from ..core.arrivals import Arrivals
from ..core.history import History
from ..core.issue import create_issue
from ..core.quality_control import InputState
from ..core.region import Region
from ..explanation.fit import fit_explanation
from ..spatial.fit import fit_spatial_models
from .examples import TrainingSet, build_training_inputs
from .features import FeatureInputs
from .members.protocol import USER_CODE_ERRORS, Members, describe_member_error
from .members.registry import MEMBERS
from .model import Model, UserMemberFit
from .weather_exclusion import RejectionLog

MIN_TRAINING_DAYS = 10
MAX_TRAINING_HOURS = 6 * 8766
"""Older emissions are not representative of today's, and the cost of training must stay bounded."""
WARMUP_ISSUE_COUNT = 2
"""The first issues have almost no readings before them, and are not trained on."""
MIN_RETRAINING_INTERVAL_DAYS = 7
MAX_RETRAINING_INTERVAL_DAYS = 91
HISTORY_DAYS_PER_INTERVAL_DAY = 6


def train_models(
    region: Region, arrivals: Arrivals, cutoff_hours: Sequence[int], user_members: Members | None = None
) -> Iterator[Model | None]:
    """Yield a model for each of the ascending `cutoff_hours`, or None with less than `MIN_TRAINING_DAYS` of readings.

    An error in one of the `user_members` is recorded in the model's `user_member_fits`, and is not raised.
    """
    feature_inputs: list[FeatureInputs] = []
    input_state = None
    baseline_state = None
    rejections = RejectionLog()
    next_hour = int(arrivals.readings["seen"][:1].min(initial=max(cutoff_hours, default=0)))
    for cutoff_hour in cutoff_hours:
        oldest_hour = cutoff_hour - MAX_TRAINING_HOURS
        # Native libraries round differently on several threads, so whole fits run in parallel instead.
        with limit_blas_threads(), threadpool_limits(1):
            for hour in filter(region.is_learning_hour, range(next_hour, cutoff_hour)):
                input_state, issue = create_issue(input_state, region, arrivals, hour, "warmup")
                rejections.add_report(hour, issue.inputs.weather_report)
                baseline_state, baselines = detrend.update_baselines(baseline_state, issue)
                if hour >= oldest_hour and baselines.has_measurements.any():
                    feature_inputs.append(build_training_inputs(detrend.DetrendedIssue.extend(issue, baselines)))
            next_hour = max(next_hour, cutoff_hour)
            feature_inputs = [inputs for inputs in feature_inputs if inputs.issue_hour >= oldest_hour]
            training_inputs = feature_inputs[WARMUP_ISSUE_COUNT:]
            history = _build_history(region, arrivals, cutoff_hour, input_state, rejections)
            model = _fit(history, training_inputs)
            if model and user_members:
                model = replace(model, user_member_fits=_fit_user_members(user_members, history, training_inputs))
        yield model


def _build_history(
    region: Region, arrivals: Arrivals, cutoff_hour: int, input_state: InputState | None, rejections: RejectionLog
) -> History:
    """Return the history at `cutoff_hour` without rejected weather. `rejections` covers the rows in `input_state`."""
    _, issue = create_issue(input_state, region, arrivals, cutoff_hour, "warmup")
    all_rejections = deepcopy(rejections)
    all_rejections.add_report(cutoff_hour, issue.inputs.weather_report)
    return all_rejections.filter_history(History.from_arrivals(region, arrivals, cutoff_hour))


def _fit(history: History, feature_inputs: list[FeatureInputs]) -> Model | None:
    """Fit the built-in members in parallel. Returns None if the history is too short."""
    pollutant_readings = history.readings[..., : len(history.region.pollutants)]
    day_count = int(np.isfinite(pollutant_readings).any(axis=(1, 2)).sum()) // 24
    if day_count < MIN_TRAINING_DAYS or not feature_inputs:
        return None
    training_set = TrainingSet.from_history(history, FeatureInputs.from_list(feature_inputs))
    if training_set.day_count < MIN_TRAINING_DAYS / 2:
        return None
    with ThreadPoolExecutor(cpu_count()) as pool:
        futures = {name: pool.submit(member.fit, training_set) for name, member in MEMBERS.items() if member.fit}
        results = {name: future.result() for name, future in futures.items()}
    return Model(
        axes=history.region.axes,
        cutoff_hour=history.stop_hour,
        training_day_count=day_count,
        stand_in=training_set.synthetic_nwp_fraction,
        nwp_correction=training_set.nwp_correction,
        member_parameters={name: parameters for name, parameters in results.items() if parameters},
        spatial_fits=fit_spatial_models(history),
        explanation_fit=fit_explanation(history),
    )


def _fit_user_members(
    user_members: Members, history: History, feature_inputs: list[FeatureInputs]
) -> dict[str, UserMemberFit]:
    """Fit the `user_members` that need training, in the calling thread, since they may not be thread-safe."""
    if not any(member.is_trained for member in user_members.values()):
        return {}
    training_set = TrainingSet.from_history(history, FeatureInputs.from_list(feature_inputs))
    fits = {}
    for name, member in user_members.items():
        if member.fit is None:
            continue
        try:
            fits[name] = UserMemberFit(member.fingerprint, member.fit(training_set))
        except USER_CODE_ERRORS as error:
            fits[name] = UserMemberFit(member.fingerprint, error=describe_member_error(error))
    return fits


def get_next_training_hour(first_hour: int, cutoff_hour: int) -> int:
    """Return when the model of `cutoff_hour` is replaced. The interval grows with the history since `first_hour`."""
    interval_days = (cutoff_hour - first_hour) // (HISTORY_DAYS_PER_INTERVAL_DAY * 24)
    return cutoff_hour + 24 * min(max(interval_days, MIN_RETRAINING_INTERVAL_DAYS), MAX_RETRAINING_INTERVAL_DAYS)
