"""The fuzzy-analogue member. It imports `analogue_forecast` on use, so that read-only commands do not load pandas."""

from ...prediction import Prediction
from ..examples import TrainingSet
from ..model import MemberParameters
from ..prediction import ExplainedPrediction, PredictionRequest


def fit(examples: TrainingSet) -> MemberParameters | None:
    """Build the analogue library, or return None if the region has no weather site."""
    from ...analogues import member

    if not examples.history.region.sites:
        return None
    return member.fit(examples.history).to_stored_fields()


def predict(fit: MemberParameters, request: PredictionRequest) -> Prediction:
    """Predict from the library stored in `fit`, and report the most similar days."""
    from ...analogues import member
    from ...analogues.library import AnalogueLibrary

    prediction, similar_day_hours = member.forecast(AnalogueLibrary.from_stored_fields(fit), request.issue)
    return ExplainedPrediction(prediction.mean, prediction.deciles, similar_day_hours=similar_day_hours)
