"""The table of built-in members, and the Forecast stage, which collects every member's prediction for one issue."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from ...core.outside_input import CHEMISTRY_MODEL_NAME
from ...explanation.fit import ExplanationFit
from ...kramers_moyal import member as langevin
from ...kramers_moyal.tracking import PreparedIssue
from ...outside.weights import OUTSIDE_PRIOR_WEIGHT
from ...prediction import Prediction
from ...spatial.fit import SpatialFit
from ..features import UNFITTED_NWP_CORRECTION, FeatureInputs, FeatureSet
from ..model import MemberParameters, Model
from ..prediction import ExplainedPrediction, PredictionRequest
from . import analogues, baselines, forest, network, sequence
from .protocol import USER_CODE_ERRORS, Member, MemberError, Members, describe_member_error


def create_untrained_member(prior_weight: float, predict: Callable[[PreparedIssue], Prediction | None]) -> Member:
    """Return a member that needs only the issue."""
    return Member(prior_weight=prior_weight, predict=lambda _, request: predict(request.issue))


def create_outside_member(name: str) -> Member:
    """Return the member that passes on the corrected outside forecast `name`."""

    def get_prediction(issue: PreparedIssue) -> Prediction | None:
        return issue.outside_forecasts[name].prediction if name in issue.outside_forecasts else None

    return create_untrained_member(OUTSIDE_PRIOR_WEIGHT, get_prediction)


MEMBERS: dict[str, Member] = {
    "sequence": Member(prior_weight=0.55, fit=sequence.fit, predict=sequence.predict, is_pretrained=True),
    "network": Member(prior_weight=0.56, fit=network.fit, predict=network.predict, tail_parameter="tails"),
    "forest": Member(prior_weight=0.015, fit=forest.fit, predict=forest.predict),
    "analogues": Member(prior_weight=0.1, fit=analogues.fit, predict=analogues.predict),
    "langevin": create_untrained_member(0.011, langevin.forecast),
    "persistence": create_untrained_member(0.001, baselines.predict_persistence),
    "climatology": create_untrained_member(0.004, baselines.predict_climatology),
    CHEMISTRY_MODEL_NAME: create_outside_member(CHEMISTRY_MODEL_NAME),
}


@dataclass(frozen=True)
class MemberForecasts:
    """The members' forecasts and their attribution.

    Attributes:
        predictions: By member. A member without a forecast is absent.
        cutoff_hour: The cut-off of the model that was used, or None if there was none.
        similar_day_hours: Issue hours of the best analogues, best first.
        lag_hours: By pollutant and weather predictor, the lag that the forest applies.
        tails: `[pollutant, parameter]` the fitted upper-tail distributions, or None without a model.
        user_prior_weights: By user's member, whether or not it has a forecast.
        errors: By user's member that was left out, the cause.
        spatial_fits, explanation_fit: Those of the model that was used.
    """

    predictions: dict[str, Prediction]
    cutoff_hour: int | None
    similar_day_hours: tuple[int, ...]
    lag_hours: dict[str, dict[str, int]] = field(default_factory=dict)
    tails: np.ndarray | None = None
    user_prior_weights: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    spatial_fits: dict[str, SpatialFit] = field(default_factory=dict)
    explanation_fit: ExplanationFit | None = None


@dataclass(frozen=True)
class ForecastIssue(PreparedIssue):
    """An issue after the Forecast stage."""

    members: MemberForecasts


def forecast_members(model: Model | None, issue: PreparedIssue, user_members: Members | None = None) -> MemberForecasts:
    """Return the predictions of the built-in members and of `user_members`.

    A `model` that was trained for other stations or variables is ignored. An error in a built-in member propagates;
    an error in a user's member is recorded in the result's `errors`.
    """
    named_forecasts = [name for name in issue.region.blended_forecasts if name not in MEMBERS]
    blended_members = {name: create_outside_member(name) for name in named_forecasts}
    user_members = {**blended_members, **(user_members or {})}
    if model and model.axes != issue.region.axes:
        model = None
    get_features = cache(partial(_build_features, model, issue))
    predictions: dict[str, Prediction] = {}

    def add_prediction(name: str, member: Member, parameters: MemberParameters | None) -> None:
        if member.is_trained and parameters is None and not member.is_pretrained:
            return
        if any(dependency not in predictions for dependency in member.dependencies):
            return
        dependency_predictions = {dependency: predictions[dependency] for dependency in member.dependencies}
        prediction = member.predict(parameters or {}, PredictionRequest(issue, dependency_predictions, get_features))
        if prediction and not np.isnan(prediction.mean).all():
            predictions[name] = prediction

    tails = None
    for name, member in MEMBERS.items():
        parameters = model.member_parameters.get(name) if model else None
        add_prediction(name, member, parameters)
        if parameters and member.tail_parameter:
            tails = parameters[member.tail_parameter]

    errors = {}
    preceding_names = list(MEMBERS)
    for name, member in user_members.items():
        try:
            _check_dependencies(member, preceding_names)
            add_prediction(name, member, _get_user_parameters(model, name, member))
        except USER_CODE_ERRORS as error:
            errors[name] = describe_member_error(error)
        preceding_names.append(name)

    explained = [prediction for prediction in predictions.values() if isinstance(prediction, ExplainedPrediction)]
    return MemberForecasts(
        predictions={name: Prediction(prediction.mean, prediction.deciles) for name, prediction in predictions.items()},
        cutoff_hour=model.cutoff_hour if model else None,
        similar_day_hours=tuple(hour for prediction in explained for hour in prediction.similar_day_hours),
        lag_hours={pollutant: lags for prediction in explained for pollutant, lags in prediction.lag_hours.items()},
        tails=tails,
        user_prior_weights={name: member.prior_weight for name, member in user_members.items()},
        errors=errors,
        spatial_fits=model.spatial_fits if model else {},
        explanation_fit=model.explanation_fit if model else None,
    )


def _build_features(model: Model | None, issue: PreparedIssue) -> FeatureSet:
    inputs = FeatureInputs.from_list([FeatureInputs.from_issue(issue)])
    correction = model.nwp_correction if model else UNFITTED_NWP_CORRECTION
    return FeatureSet.from_inputs(issue.region, inputs.apply_nwp_correction(correction))


def _check_dependencies(member: Member, preceding_names: list[str]) -> None:
    for dependency in member.dependencies:
        if dependency not in preceding_names:
            raise MemberError(f"its dependency {dependency!r} is not one of {', '.join(preceding_names)}")


def _get_user_parameters(model: Model | None, name: str, member: Member) -> MemberParameters | None:
    """Return the parameters of a user's member, or None if it needs none or the history was too short.

    Raises:
        MemberError: Its fit failed, or `model` was trained without this definition of it.
    """
    if model is None or not member.is_trained:
        return None
    fit = model.user_member_fits.get(name)
    if fit is None or fit.fingerprint != member.fingerprint:
        raise MemberError("it was added or changed after the model was trained, and needs the next training")
    if fit.error:
        raise MemberError(f"its training failed: {fit.error}")
    return fit.parameters
