"""The interface through which training and forecasting call every member, built-in or a user's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...prediction import Prediction
from ..examples import TrainingSet
from ..model import MemberParameters
from ..prediction import PredictionRequest


@dataclass(frozen=True, kw_only=True)
class Member:
    """One forecaster in the blend.

    Attributes:
        prior_weight: Its weight before any error is known. The built-in members' weights sum to about 1.
        predict: Returns its forecast, or None if it has none. An untrained member receives empty parameters.
        fit: Returns its parameters, or None if the training set is too small. None for an untrained member.
        is_pretrained: Whether it forecasts before its first fit, with empty parameters.
        dependencies: The members whose predictions it reads. They must precede it, and it is skipped if one is absent.
        tail_parameter: The key of its parameter that holds each pollutant's upper-tail distribution for the blend.
        fingerprint: For a user's member, a digest that changes with its definition.
    """

    prior_weight: float
    predict: Callable[[MemberParameters, PredictionRequest], Prediction | None]
    fit: Callable[[TrainingSet], MemberParameters | None] | None = None
    is_pretrained: bool = False
    dependencies: tuple[str, ...] = ()
    tail_parameter: str | None = None
    fingerprint: str = ""

    @property
    def is_trained(self) -> bool:
        return self.fit is not None


type Members = Mapping[str, Member]
"""Members by name, in the order in which they predict."""

USER_CODE_ERRORS = (Exception, SystemExit)
"""What a user's member may raise without stopping the forecast."""


class MemberError(Exception):
    """A user's member violates the protocol or cannot be loaded. The member is left out of the forecast."""


def describe_member_error(error: BaseException) -> str:
    """Return one line about an `error` of a user's member."""
    message = " ".join(str(error).split())
    return message if isinstance(error, MemberError) else f"{type(error).__name__}: {message}"
