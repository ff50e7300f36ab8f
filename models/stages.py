"""The table of stages, in the order in which every issue passes through them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import detrend
from .alerts import detection
from .core.issue import CleanedIssue, create_issue
from .core.quality_control import InputState
from .eof import tracking as eof
from .forecast import blend
from .forecast.members import registry
from .forecast.members.protocol import Members
from .forecast.model import Model
from .kramers_moyal import tracking as kramers_moyal
from .outside import correction
from .verification import scorecard


@dataclass(frozen=True)
class StageContext:
    """A step's inputs besides its state and the issue. Only the stages that use them load the model and members."""

    policy: detection.AlertPolicy
    load_model: Callable[[], Model | None]
    load_user_members: Callable[[], Members] = dict


@dataclass(frozen=True)
class Stage:
    """One stage of the forecast.

    Attributes:
        name: Its label in Beam and in error messages.
        snapshot_key: The key of its state in the store. It is part of the store format.
        state_type: The type of its state, which is None before the first issue.
        step: A pure function `(state, issue, *arguments) -> (state, output)`. Clean's is `create_issue`.
        issue_type: The issue record that holds its output.
        get_arguments: Returns the step's further `arguments`.
    """

    name: str
    snapshot_key: str
    state_type: type
    step: Callable[..., tuple[Any, Any]]
    issue_type: type[CleanedIssue]
    get_arguments: Callable[[StageContext], tuple[object, ...]] = lambda _: ()

    def apply(self, state: Any, issue: CleanedIssue, *arguments: object) -> tuple[Any, Any]:
        """Return the next state, and `issue` extended by the step's output."""
        state, output = self.step(state, issue, *arguments)
        return state, self.issue_type.extend(issue, output)


def _forecast_members(
    state: None, issue: kramers_moyal.PreparedIssue, model: Model | None, user_members: Members | None = None
) -> tuple[None, registry.MemberForecasts]:
    return state, registry.forecast_members(model, issue, user_members)


def _get_model(context: StageContext) -> tuple[Model | None]:
    return (context.load_model(),)


def _get_model_and_user_members(context: StageContext) -> tuple[Model | None, Members]:
    return context.load_model(), context.load_user_members()


def _get_policy(context: StageContext) -> tuple[detection.AlertPolicy]:
    return (context.policy,)


CLEAN = Stage("Clean", "known", InputState, create_issue, CleanedIssue)
DETREND = Stage("Detrend", "baselines", detrend.BaselineState, detrend.update_baselines, detrend.DetrendedIssue)
CORRECT_OUTSIDE = Stage(
    "CorrectOutside",
    "outside",
    correction.CorrectionState,
    correction.correct_outside_forecasts,
    correction.CorrectedIssue,
)
TRACK_MODES = Stage("TrackModes", "modes", eof.CovarianceState, eof.step, eof.TrackedIssue)
UPDATE_KRAMERS_MOYAL = Stage(
    "UpdateKramersMoyal", "dynamics", kramers_moyal.MomentState, kramers_moyal.step, kramers_moyal.PreparedIssue
)
FORECAST = Stage(
    "Forecast", "members", type(None), _forecast_members, registry.ForecastIssue, _get_model_and_user_members
)
BLEND = Stage("Blend", "ensemble", blend.BlendState, blend.blend_members, blend.BlendedIssue, _get_model)
DETECT_EPISODES = Stage(
    "DetectEpisodes",
    "episodes",
    detection.DetectorState,
    detection.detect_episodes,
    detection.AssessedIssue,
    _get_policy,
)
VERIFY = Stage("Verify", "verification", scorecard.VerificationState, scorecard.verify_forecasts, scorecard.Issue)

STATISTICS_STAGES = (DETREND, CORRECT_OUTSIDE, TRACK_MODES, UPDATE_KRAMERS_MOYAL)
"""The stages after Clean whose state follows from the archive alone, and so can be rebuilt."""
LEARNING_STAGES = (BLEND, DETECT_EPISODES, VERIFY)
"""The stages whose state follows from past forecasts, and so must be carried over."""
STAGES = (CLEAN, *STATISTICS_STAGES, FORECAST, *LEARNING_STAGES)
STAGES_BY_NAME = {stage.name: stage for stage in STAGES}
