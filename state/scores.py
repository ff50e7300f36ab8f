"""The stored scores of live bulletins, and their recent totals."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..models.core.history import History
from ..models.core.quality_control import QualityFlag
from ..models.core.region import Region
from ..models.core.variables import describe_variable
from ..models.verification.rescoring import score_bulletin
from ..models.verification.scorecard import BandScore, Verification
from ..models.verification.sums import BASELINE_NAMES, ScoreTerm, compute_scores
from . import archive, forecasts
from .codec import decode_msgpack, encode_msgpack
from .store import Store

RECENT_WINDOW_DAYS = 14
MIN_BULLETINS_FOR_WARNING = 5
"""Any forecast is worse than a baseline on single days, so fewer bulletins than this give no warning."""


@dataclass(frozen=True)
class RecentScores:
    """The blend's scores over a region's recent bulletins, for all stations and leads; see `compute_scores`."""

    region: str
    pollutant: str
    bulletin_count: int
    bias: float
    rmse: float
    crps: float
    coverage_80: float
    skill: dict[str, float]
    """By baseline. A baseline with zero error is omitted."""

    @property
    def is_worse_than_baseline(self) -> bool:
        return self.bulletin_count >= MIN_BULLETINS_FOR_WARNING and min(self.skill.values(), default=0) < 0

    @property
    def description(self) -> str:
        comparison = " and ".join(
            f"{abs(skill):.0%} {'better' if skill >= 0 else 'worse'} than {name}" for name, skill in self.skill.items()
        )
        noun = "bulletins" if self.bulletin_count > 1 else "bulletin"
        return (
            f"{describe_variable(self.pollutant).label} in {self.region}, last {self.bulletin_count} scored {noun}: "
            f"{comparison or 'no baseline erred'}; the 80% range held {self.coverage_80:.0%} of hours."
        )


def save_scores(store: Store, region_name: str, scored_hour: int, verification: Verification) -> None:
    """Store the scores that were computed at `scored_hour`. An older score never replaces a newer one."""
    store.db.executemany(
        "INSERT INTO scores VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET scored = excluded.scored, score = excluded.score WHERE excluded.scored >= scored",
        (
            (region_name, score.key.issue_hour, score.key.lead_band, scored_hour, encode_msgpack(score))
            for score in verification.scores
        ),
    )


def update_scores(store: Store, region: Region, since_hour: int, as_of_hour: int) -> Verification:
    """Score the live bulletins from `since_hour` on against the archive as of `as_of_hour`.

    Returns:
        The scores that have changed, after storing them.
    """
    values, flags = archive.load_measurements(store, region, since_hour, as_of_hour, as_of_hour)
    readings = np.where(flags == QualityFlag.NONE, values, np.nan)
    history = History(region, since_hour, as_of_hour, readings, np.empty(0), np.empty(0))
    changed_scores = []
    for issue_hour in forecasts.list_live_bulletin_hours(store, region.name, since_hour):
        bulletin = forecasts.load_forecast(store, region.name, issue_hour)
        assert bulletin
        query = "SELECT band, score FROM scores WHERE region = ? AND issued = ?"
        stored_blobs = dict(store.db.execute(query, (region.name, issue_hour)))
        for score in score_bulletin(bulletin.region, issue_hour, bulletin.hourly, bulletin.members, history):
            stored_blob = stored_blobs.get(score.key.lead_band)
            if encode_msgpack(score) != stored_blob and (stored_blob or score.sums.any()):
                changed_scores.append(score)
    verification = Verification(tuple(changed_scores))
    save_scores(store, region.name, as_of_hour, verification)
    return verification


def compute_recent_scores(store: Store, hour: int) -> list[RecentScores]:
    """Sum the scores of the bulletins in the `RECENT_WINDOW_DAYS` before `hour`, by region and pollutant."""
    return sum_scores(store, hour - RECENT_WINDOW_DAYS * 24, hour)


def sum_scores(store: Store, first_hour: int, last_hour: int) -> list[RecentScores]:
    """Sum the scores of the bulletins that were issued in `[first_hour, last_hour]`, by region and pollutant."""
    totals: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(len(ScoreTerm)))
    issue_hours: dict[tuple[str, str], set[int]] = defaultdict(set)
    query = "SELECT region, score FROM scores WHERE issued BETWEEN ? AND ?"
    for region_name, blob in store.db.execute(query, (first_hour, last_hour)):
        score = decode_msgpack(blob, BandScore)
        blend_sums = score.sums[:, 0].sum(axis=1).T  # [pollutant, term]; member 0 is the blend
        for pollutant, sums in zip(score.key.pollutants, blend_sums, strict=True):
            if sums[ScoreTerm.COUNT]:
                totals[region_name, pollutant] += sums
                issue_hours[region_name, pollutant].add(score.key.issue_hour)
    return [_build_recent_scores(*key, len(issue_hours[key]), totals[key]) for key in sorted(totals)]


def _build_recent_scores(region_name: str, pollutant: str, bulletin_count: int, sums: np.ndarray) -> RecentScores:
    scores = {name: float(value) for name, value in compute_scores(sums).items()}
    skill = {name: scores[f"skill_{name}"] for name in BASELINE_NAMES if np.isfinite(scores[f"skill_{name}"])}
    return RecentScores(
        region_name, pollutant, bulletin_count, scores["bias"], scores["rmse"], scores["crps"], scores["cover80"], skill
    )
