"""The Verify stage: score each live bulletin as its measurements arrive, and again whenever they are revised."""

from dataclasses import dataclass

import numpy as np
from msgspec import field

from ..alerts.detection import AssessedIssue
from ..core.horizon import LEAD_BANDS
from ..core.quality_control import LOOKBACK_HOURS, SETTLING_HOURS
from ..core.region import Region
from ..core.stored import StoredRecord
from .sums import compute_score_terms, stack_forecasts


class ScoreKey(StoredRecord, frozen=True):
    """Identifies one lead band of one bulletin. It holds its axis labels, so it stays valid if the region changes."""

    issue_hour: int = field(name="issued")
    lead_band: str = field(name="band")
    member_names: tuple[str, ...] = field(name="members")
    station_ids: tuple[str, ...] = field(name="stations")
    pollutants: tuple[str, ...] = field(name="pollutants")

    @property
    def valid_hours(self) -> range:
        leads = LEAD_BANDS[self.lead_band]
        return range(self.issue_hour + leads.start, self.issue_hour + leads.stop)


class BandScore(StoredRecord, frozen=True):
    """`sums[ScoreTerm, member, station, pollutant]` over the band's measured hours. It replaces any earlier score."""

    key: ScoreKey = field(name="heading")
    sums: np.ndarray = field(name="sums")


class BandForecast(StoredRecord, frozen=True):
    """One bulletin's forecasts for one lead band.

    Attributes:
        forecasts: `[mean and 9 deciles, member, hour, station, pollutant]` in half precision, which is within 0.05%.
    """

    key: ScoreKey = field(name="heading")
    forecasts: np.ndarray = field(name="forecasts")

    def select_observations(self, region: Region, readings: np.ndarray, first_hour: int) -> np.ndarray:
        """Return the band's `[hour, station, pollutant]` observations, NaN where `readings` has none.

        `readings` is `[hour - first_hour, station, measured variable]` on the axes of `region`.
        """
        axis_indices = (
            np.array(self.key.valid_hours) - first_hour,
            _find_indices(self.key.station_ids, region.station_ids),
            _find_indices(self.key.pollutants, region.measured_variables),
        )
        in_range = [
            (indices >= 0) & (indices < size) for indices, size in zip(axis_indices, readings.shape, strict=True)
        ]
        source_indices = [indices[mask] for indices, mask in zip(axis_indices, in_range, strict=True)]
        observed = self.create_empty_observations()
        observed[np.ix_(*in_range)] = readings[np.ix_(*source_indices)]
        return observed

    def create_empty_observations(self) -> np.ndarray:
        """Return `[hour, station, pollutant]` filled with NaN."""
        return np.full(self.forecasts.shape[2:], np.nan, np.float32)

    def compute_score(self, observed: np.ndarray) -> BandScore:
        """Return the band's score against `observed[hour, station, pollutant]`."""
        is_measured_hour = ~np.isnan(observed).all(axis=(1, 2))
        terms = compute_score_terms(self.forecasts[:, :, is_measured_hour], observed[is_measured_hour])
        return BandScore(self.key, terms.sum(axis=2))


class VerificationState(StoredRecord, frozen=True):
    """The Verify stage's state: the forecasts whose observations may still change, and the last scored observations."""

    band_forecasts: tuple[BandForecast, ...] = field(name="cards", default=())
    observations: tuple[np.ndarray, ...] = field(name="observed", default=())


@dataclass(frozen=True)
class Verification:
    """The scores that have changed since the previous issue."""

    scores: tuple[BandScore, ...] = ()


@dataclass(frozen=True)
class Issue(AssessedIssue):
    """A complete issue, with the output of every stage."""

    verification: Verification


def verify_forecasts(state: VerificationState | None, issue: AssessedIssue) -> tuple[VerificationState, Verification]:
    """Rescore the bands whose observations have changed, drop the settled ones, and add those of a live bulletin."""
    state = state or VerificationState()
    region = issue.region
    first_hour = issue.hour - LOOKBACK_HOURS
    changed_scores = []
    pending_bands = []
    pending_observations = []
    for band, previous_observed in zip(state.band_forecasts, state.observations, strict=True):
        observed = band.select_observations(region, issue.inputs.readings, first_hour)
        # After long downtime the band's first hours precede the lookback window. They must not count as withdrawn.
        is_in_window = band.key.valid_hours.start >= first_hour
        if is_in_window and not np.array_equal(observed, previous_observed, equal_nan=True):
            changed_scores.append(band.compute_score(observed))
        if band.key.valid_hours.stop > issue.hour - SETTLING_HOURS:
            pending_bands.append(band)
            pending_observations.append(observed)

    if issue.mode == "live" and region.is_bulletin_hour(issue.hour):
        member_names, forecasts = stack_forecasts(issue.ensemble, issue.members.predictions)
        for band in split_into_bands(region, issue.hour, member_names, forecasts):
            pending_bands.append(band)
            pending_observations.append(band.create_empty_observations())
    return VerificationState(tuple(pending_bands), tuple(pending_observations)), Verification(tuple(changed_scores))


def split_into_bands(
    region: Region, issue_hour: int, member_names: tuple[str, ...], forecasts: np.ndarray
) -> tuple[BandForecast, ...]:
    """Return a `BandForecast` for each lead band of the bulletin at `issue_hour`, from `stack_forecasts`' result."""
    # Rounded as in the store, so that a stored bulletin gives the same values.
    forecasts = np.minimum(forecasts.round(2), np.finfo(np.float16).max).astype(np.float16)
    axes = member_names, region.station_ids, region.pollutants
    return tuple(
        BandForecast(ScoreKey(issue_hour, band, *axes), forecasts[:, :, leads]) for band, leads in LEAD_BANDS.items()
    )


def _find_indices(names: tuple[str, ...], axis_labels: tuple[str, ...]) -> np.ndarray:
    """Return the index of each of `names` in `axis_labels`, or -1 if it is absent."""
    index_by_name = {name: index for index, name in enumerate(axis_labels)}
    return np.array([index_by_name.get(name, -1) for name in names], int)
