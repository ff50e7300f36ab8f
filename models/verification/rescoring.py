"""Scoring a stored bulletin outside the Verify stage, after late or revised observations."""

from collections.abc import Iterator

from ..core.history import History
from ..core.region import Region
from ..prediction import Prediction
from .scorecard import BandScore, split_into_bands
from .sums import stack_forecasts


def score_bulletin(
    region: Region, issue_hour: int, blend: Prediction, members: dict[str, Prediction], history: History
) -> Iterator[BandScore]:
    """Yield the score of each lead band against `history.readings`.

    `region` is the region as it was at `issue_hour`. Its stations may differ from those of `history.region`.
    """
    for band in split_into_bands(region, issue_hour, *stack_forecasts(blend, members)):
        observations = band.select_observations(history.region, history.readings, history.start_hour)
        yield band.compute_score(observations)
