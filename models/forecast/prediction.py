"""The input and the output of a member's `predict`."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import field

from ..kramers_moyal.tracking import PreparedIssue
from ..prediction import Prediction
from .features import FeatureSet


class ExplainedPrediction(Prediction, frozen=True):
    """A prediction with its attribution; see `MemberForecasts` for the fields. It is never stored."""

    similar_day_hours: tuple[int, ...] = ()
    lag_hours: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class PredictionRequest:
    """The input of a member's `predict`.

    Attributes:
        dependency_predictions: The predictions of the members in `Member.dependencies`, in that order.
        get_features: Returns the issue's features, which are computed once for all members.
    """

    issue: PreparedIssue
    dependency_predictions: dict[str, Prediction]
    get_features: Callable[[], FeatureSet]

    @property
    def features(self) -> FeatureSet:
        """The issue's features."""
        return self.get_features()
