"""A backtest's scores as tables. docs/backtest.md describes each table and column."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ...models.verification import daily, events, fairmode
from ...models.verification.accumulator import SCORING_WINDOWS, TOMORROW_WINDOW, ScoreAccumulator
from ...models.verification.bootstrap import compute_confidence_intervals
from ...models.verification.comparison import ForecastComparison
from ...models.verification.sums import BLEND_NAME, ScoreTerm, compute_scores
from .warning_scores import summarise_warnings

SEASON_LABELS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
SCORES_WITHOUT_INTERVAL = ("hours", "observed")

type Labels = dict[str, object]


@dataclass(frozen=True)
class BacktestScores:
    """The result of a backtest, before any rendering.

    Attributes:
        first_date, last_date: The first and last day of issue.
        every_hour: Whether 24 issues a day were replayed.
        trigger_probability, miss_cost: The settings `alerts.trigger` and `alerts.miss_cost`.
        tables: By name; a table without rows is absent.
        daily_coverage: By pollutant, the share of station-days whose daily value lay in its 80% range.
        accumulator: The sums from which the tables were computed.
        comparisons: The rows of the table `comparison`.
    """

    first_date: date
    last_date: date
    every_hour: bool
    trigger_probability: float
    miss_cost: float | None
    tables: dict[str, pd.DataFrame]
    daily_coverage: dict[str, float]
    accumulator: ScoreAccumulator
    comparisons: Sequence[ForecastComparison] = ()

    @property
    def station_names(self) -> dict[str, str]:
        """By station id, the name to display."""
        histories = self.accumulator.histories.values()
        stations = [station for history in histories for station in history.region.stations]
        name_counts = Counter(station.name for station in stations)
        return {
            station.id: station.name if station.name and name_counts[station.name] == 1 else station.id
            for station in stations
        }

    @property
    def pollutants(self) -> list[str]:
        """The pollutants that were measured on any of the forecast days."""
        return _list_scored_pollutants(self.tables["tomorrow"])


def compute_tables(
    accumulator: ScoreAccumulator, alert_rows: Sequence[Mapping[str, object]], trigger_probability: float
) -> tuple[dict[str, pd.DataFrame], dict[str, float]]:
    """Return `BacktestScores.tables` and `BacktestScores.daily_coverage`."""
    members = _score_with_intervals(
        ({"pollutant": pollutant, "member": member, "lead": window}, daily_sums[:, window_index])
        for (pollutant, member), daily_sums in accumulator.sums_by_day.items()
        for window_index, window in enumerate(SCORING_WINDOWS)
    )
    is_tomorrow = members["lead"] == TOMORROW_WINDOW
    tomorrow = members.loc[is_tomorrow]
    pollutants = _list_scored_pollutants(tomorrow)
    season_members = _score_seasons(accumulator)
    cases = _list_exceedance_cases(accumulator, pollutants)
    fairmode_stations = _compute_fairmode_by_station(accumulator, pollutants)
    alerts = _tabulate_alerts(alert_rows)
    tables = {
        "warnings": summarise_warnings(alerts, trigger_probability) if alert_rows else alerts,
        "tomorrow": tomorrow,
        "members": members,
        "bands": members.loc[~is_tomorrow & (members["member"] == BLEND_NAME)],
        "leads": _score_leads(accumulator),
        "seasons": season_members.loc[season_members["member"] == BLEND_NAME],
        "season_members": season_members,
        "stations": _score_stations(accumulator),
        "station_members": _score_station_members(accumulator),
        "ranks": _tabulate_ranks(accumulator, pollutants),
        "exceedances": _score_exceedances(cases, trigger_probability),
        "reliability": _compute_reliability(cases),
        "alerts": alerts,
        "fairmode": _summarise_fairmode(fairmode_stations),
        "fairmode_stations": fairmode_stations,
    }
    # The coverage does not depend on the threshold.
    daily_coverage = {pollutant: float(case.interval_coverage.mean()) for (pollutant, _), case in cases.items()}
    return {name: table.reset_index(drop=True) for name, table in tables.items() if not table.empty}, daily_coverage


def _list_scored_pollutants(tomorrow: pd.DataFrame) -> list[str]:
    return tomorrow.loc[tomorrow["member"] == BLEND_NAME, "pollutant"].tolist()


def _score_with_intervals(groups: Iterable[tuple[Labels, np.ndarray]]) -> pd.DataFrame:
    """Return a row of scores and intervals for each `(labels, sums[day, ScoreTerm])` that has a measured hour."""
    rows = []
    for labels, daily_sums in groups:
        day_count = np.count_nonzero(daily_sums[:, ScoreTerm.COUNT])
        if not day_count:
            continue
        row = labels | {"days": day_count}
        row |= {name: float(value) for name, value in compute_scores(daily_sums.sum(axis=0)).items()}
        for name, (low, high) in compute_confidence_intervals(daily_sums).items():
            if name not in SCORES_WITHOUT_INTERVAL:
                row |= {f"{name}_low": low, f"{name}_high": high}
        rows.append(row)
    return pd.DataFrame(rows)


def _score_rows(labels: Labels, sums: np.ndarray) -> pd.DataFrame:
    """Return the scores, without intervals, of each row of `sums[row, ScoreTerm]` that has a measured hour."""
    return pd.DataFrame(labels | compute_scores(sums.T)).query("hours > 0")


def _score_leads(accumulator: ScoreAccumulator) -> pd.DataFrame:
    return pd.concat(
        _score_rows({"pollutant": pollutant, "member": member, "lead": np.arange(len(sums)) + 1}, sums)
        for (pollutant, member), sums in accumulator.sums_by_lead.items()
    )


def _score_seasons(accumulator: ScoreAccumulator) -> pd.DataFrame:
    forecast_days = (accumulator.first_day + 1 + np.arange(accumulator.day_count)).astype("datetime64[D]")
    months_since_epoch = forecast_days.astype("datetime64[M]").astype(int)
    season_indices = (months_since_epoch + 1) % 12 // 3
    return _score_with_intervals(
        ({"pollutant": pollutant, "member": member, "season": season}, daily_sums[season_indices == index, 0])
        for (pollutant, member), daily_sums in accumulator.sums_by_day.items()
        for index, season in enumerate(SEASON_LABELS)
    )


def _get_station_ids(accumulator: ScoreAccumulator, region_name: str) -> tuple[str, ...]:
    return accumulator.histories[region_name].region.station_ids


def _score_stations(accumulator: ScoreAccumulator) -> pd.DataFrame:
    return _score_with_intervals(
        ({"pollutant": pollutant, "station": station}, daily_sums)
        for (pollutant, region_name), station_sums in accumulator.sums_by_station_day.items()
        for station, daily_sums in zip(_get_station_ids(accumulator, region_name), station_sums, strict=True)
    )


def _score_station_members(accumulator: ScoreAccumulator) -> pd.DataFrame:
    tables = []
    for (pollutant, member, region_name), sums in accumulator.sums_by_station.items():
        labels: Labels = {"pollutant": pollutant, "station": _get_station_ids(accumulator, region_name)}
        for index, window in enumerate(SCORING_WINDOWS):
            tables.append(_score_rows(labels | {"member": member, "lead": window}, sums[:, index]))
    return pd.concat(tables)


def _tabulate_ranks(accumulator: ScoreAccumulator, pollutants: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {"pollutant": pollutant, "lead": window, "tenth": rank + 1, "hours": int(hour_count)}
        for pollutant in pollutants
        for window, counts in zip(SCORING_WINDOWS, accumulator.rank_histograms[pollutant], strict=True)
        for rank, hour_count in enumerate(counts)
    )


def _list_exceedance_cases(
    accumulator: ScoreAccumulator, pollutants: list[str]
) -> dict[tuple[str, float], daily.ExceedanceCases]:
    """Return the scored station-days by pollutant and threshold."""
    cases = {}
    for pollutant in pollutants:
        daily_forecasts = list(accumulator.daily_forecasts[pollutant].values())
        for threshold in daily_forecasts[0].thresholds:
            case = daily.ExceedanceCases(daily_forecasts, threshold)
            if case.is_exceeded.size:
                cases[pollutant, threshold] = case
    return cases


def _score_exceedances(
    cases: Mapping[tuple[str, float], daily.ExceedanceCases], trigger_probability: float
) -> pd.DataFrame:
    return pd.DataFrame(
        {"pollutant": pollutant, "threshold": threshold, "forecast": name, "events": case.is_exceeded.sum(), **scores}
        for (pollutant, threshold), case in cases.items()
        for name, scores in case.compute_scores(trigger_probability).items()
    )


def _compute_reliability(cases: Mapping[tuple[str, float], daily.ExceedanceCases]) -> pd.DataFrame:
    curves = []
    for (pollutant, threshold), case in cases.items():
        curve = events.compute_reliability_curve(case.probability, case.is_exceeded)
        curves.append(pd.DataFrame({"pollutant": pollutant, "threshold": threshold, **curve}))
    return pd.concat(curves) if curves else pd.DataFrame()


def _tabulate_alerts(rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    return table.astype({"csi": float, "warning_hours": float}) if rows else table


def _compute_fairmode_by_station(accumulator: ScoreAccumulator, pollutants: list[str]) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"pollutant": pollutant, "quantity": quantity, "station": forecasts.station_ids, **indicators})
        for pollutant in pollutants
        for forecasts in accumulator.daily_forecasts[pollutant].values()
        for quantity, indicators in forecasts.compute_fairmode_indicators().items()
    ]
    return pd.concat(tables).query("cases > 0") if tables else pd.DataFrame()


def _summarise_fairmode(by_station: pd.DataFrame) -> pd.DataFrame:
    if by_station.empty:
        return by_station
    rows = []
    for (pollutant, quantity), stations in by_station.groupby(["pollutant", "quantity"], sort=False):
        mqi90 = fairmode.compute_mqi90(stations["mqi"].to_numpy())
        rows.append(
            {
                "pollutant": pollutant,
                "quantity": quantity,
                "stations": len(stations),
                "mqi90": mqi90,
                "verdict": "pass" if mqi90 <= 1 else "fail",
                "median_plain_ratio": stations["plain_ratio"].dropna().quantile(),
            }
        )
    return pd.DataFrame(rows)
