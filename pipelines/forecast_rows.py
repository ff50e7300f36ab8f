"""The rows of the daily and hourly forecast tables. Their keys are the columns of the CSV and JSON output."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any, TypedDict, cast

import numpy as np

from ..models.alerts.assessment import Outcome
from ..models.alerts.rules import THRESHOLD_KINDS, ThresholdKind
from ..models.core.horizon import HORIZON_HOURS
from ..models.core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS
from ..models.hours import iso, to_date
from ..models.summary import ForecastSummary
from ..state.timezones import get_hour_shift

STATISTIC_NAMES = ("mean", *(f"q{percent}" for percent in range(10, 100, 10)))


class LevelRow(TypedDict):
    """A station's probability of exceeding one rule. `counts` is whether the station counts for its zone under it."""

    rule: str
    kind: ThresholdKind
    threshold: float
    label: str
    chance: float
    counts: bool


class DailyRow(TypedDict):
    """The model's guidance for one pollutant at one station on one day. Concentrations are in µg/m³.

    Attributes:
        mean, q10, q90: The daily mean and its 80% range.
        threshold: The lowest threshold that applies to the station, if any.
        period: The averaging period of `threshold`.
        chance: The probability of exceeding `threshold`.
        outcome: The label of the `Outcome` for `threshold`.
        worst: The kind of the most severe threshold that is, or is expected to be, exceeded.
        worst_threshold: The value of that threshold.
        data_age: The age of the newest usable reading at the issue time, in hours.
        stale: Whether a newer issue is overdue.
        source: Always `guidance`, as opposed to a signed bulletin.
        statistic: The averaging period of the legal statistic, which is the day's highest mean over that period.
        value, value_q10, value_q90: The legal statistic and its 80% range.
        peak_time: The start of the hour that is, or ends, the highest mean; None for a daily mean.
        worst_chance: The probability of exceeding `worst_threshold`.
        limit_threshold, limit_chance: The lowest threshold of that kind and its probability; likewise for each kind.
        not_counted: The kinds, joined with `; `, for which the station's type does not count.
        eaqi, daqi, us_aqi: The pollutant's own index.
        levels: Every threshold in force, the least severe first.
    """

    issued: str
    date: str
    zone: str
    station: str
    name: str
    pollutant: str
    mean: float
    q10: float
    q90: float
    threshold: float | None
    period: str | None
    chance: float | None
    outcome: str | None
    worst: ThresholdKind | None
    worst_threshold: float | None
    data_age: int
    stale: bool
    source: str
    statistic: str
    value: float | None
    value_q10: float | None
    value_q90: float | None
    peak_time: str | None
    worst_chance: float | None
    guideline_threshold: float | None
    guideline_chance: float | None
    limit_threshold: float | None
    limit_chance: float | None
    information_threshold: float | None
    information_chance: float | None
    alert_threshold: float | None
    alert_chance: float | None
    not_counted: str
    eaqi: int | None
    daqi: int | None
    us_aqi: int | None
    levels: list[LevelRow]


class HourlyRow(TypedDict):
    """The forecast mean and deciles, in µg/m³, of one pollutant at one station in the hour that starts at `time`."""

    issued: str
    time: str
    station: str
    pollutant: str
    mean: float
    q10: float
    q20: float
    q30: float
    q40: float
    q50: float
    q60: float
    q70: float
    q80: float
    q90: float
    data_age: int
    stale: bool


def iter_daily_rows(summary: ForecastSummary, day_index: int, *, is_stale: bool) -> Iterator[DailyRow]:
    """Yield a row for each station and pollutant, for the summary's day `day_index`."""
    region = summary.region
    alert_outlook = summary.alert_outlook
    lowest_indices, worst_indices = summary.find_threshold_indices()
    indices_by_kind = summary.find_threshold_indices_by_kind()
    statistics = summary.legal_statistics
    air_indices = statistics.compute_indices(region.pollutants)
    day_start_hour = int(summary.day_start_hours[day_index])
    hour_shift = get_hour_shift(region.timezone)
    issued = iso(summary.issue_hour)
    day = to_date(day_start_hour, region.day_offset).isoformat()
    probabilities = alert_outlook.probability[:, day_index].astype(float).round(3).tolist()
    is_counted = alert_outlook.counts_for_zone.tolist()
    labelled_thresholds = [
        (index, threshold, f"{threshold.kind} {threshold.short_label}")
        for index, threshold in sorted(enumerate(alert_outlook.thresholds), key=lambda item: item[1].severity_rank)
    ]
    for station_index, pollutant_index in summary.series_indices:
        station = region.stations[station_index]
        cell = (day_index, station_index, pollutant_index)
        age_hours = int(summary.age_hours[station_index, pollutant_index])
        lowest_index = lowest_indices[cell]
        worst_index = worst_indices[cell]
        lowest = alert_outlook.thresholds[lowest_index] if lowest_index >= 0 else None
        worst = alert_outlook.thresholds[worst_index] if worst_index >= 0 else None

        probability = None
        outcome = None
        if lowest is not None:
            probability = probabilities[lowest_index][station_index]
            outcome = Outcome(alert_outlook.outcome[lowest_index, day_index, station_index])
            if is_stale or age_hours > MAX_FEED_LAG_HOURS:
                # Old data can still show an exceedance, but never an all-clear.
                outcome = max(outcome, Outcome.UNKNOWN)
        elif age_hours >= LOOKBACK_HOURS:
            outcome = Outcome.UNKNOWN

        level_columns: dict[str, Any] = {}
        uncounted_kinds = []
        for kind, indices in indices_by_kind.items():
            index = indices[cell]
            level_columns[f"{kind}_threshold"] = alert_outlook.thresholds[index].value if index >= 0 else None
            level_columns[f"{kind}_chance"] = probabilities[index][station_index] if index >= 0 else None
            if index >= 0 and age_hours < LOOKBACK_HOURS and not is_counted[index][station_index]:
                uncounted_kinds.append(kind)
        has_current_data = not is_stale and age_hours <= MAX_FEED_LAG_HOURS
        index_columns: dict[str, Any] = {
            scale: int(values[cell]) if has_current_data and not isnan(values[cell]) else None
            for scale, values in air_indices.items()
        }

        period = statistics.periods[pollutant_index]
        peak_hour = day_start_hour + int(statistics.peak_hours[cell])
        deciles = summary.daily.deciles[:, *cell]
        yield DailyRow(
            issued=issued,
            date=day,
            zone=station.zone or region.name,
            station=station.id,
            name=station.name or station.id,
            pollutant=region.pollutants[pollutant_index],
            mean=round(float(summary.daily.mean[cell]), 2),
            q10=round(float(deciles[0]), 2),
            q90=round(float(deciles[-1]), 2),
            threshold=None if lowest is None else lowest.value,
            period=None if lowest is None else lowest.period,
            chance=probability,
            outcome=None if outcome is None else outcome.label,
            worst=None if worst is None else worst.kind,
            worst_threshold=None if worst is None else worst.value,
            data_age=age_hours,
            stale=is_stale,
            source="guidance",
            statistic=period,
            value=_round_or_none(statistics.mean[cell]),
            value_q10=_round_or_none(statistics.q10[cell]),
            value_q90=_round_or_none(statistics.q90[cell]),
            peak_time=None if period == "day" else iso(peak_hour, hour_shift),
            worst_chance=None if worst is None else probabilities[worst_index][station_index],
            **level_columns,
            not_counted="; ".join(uncounted_kinds),
            **index_columns,
            levels=[
                LevelRow(
                    rule=threshold.id,
                    kind=threshold.kind,
                    threshold=threshold.value,
                    label=label,
                    chance=probabilities[index][station_index],
                    counts=is_counted[index][station_index],
                )
                for index, threshold, label in labelled_thresholds
                if threshold.pollutant == region.pollutants[pollutant_index]
                if not isnan(probabilities[index][station_index])
            ],
        )


def _round_or_none(value: float) -> float | None:
    return None if isnan(value) else round(float(value), 2)


def sort_by_risk(rows: Sequence[DailyRow]) -> list[DailyRow]:
    """Group `rows` by pollutant, in order of appearance; then sort by descending severity, probability and mean."""
    pollutants = list(dict.fromkeys(row["pollutant"] for row in rows))

    def get_sort_key(row: DailyRow) -> tuple[int, int, float, float]:
        severity = -1 if row["worst"] is None else THRESHOLD_KINDS.index(row["worst"])
        return pollutants.index(row["pollutant"]), -severity, -(row["chance"] or 0), -row["mean"]

    return sorted(rows, key=get_sort_key)


def get_row_risk(row: DailyRow) -> tuple[int, float]:
    """Return a sort key: the severity, and then the legal statistic as a fraction of the lowest threshold."""
    severity = -1 if row["worst"] is None else THRESHOLD_KINDS.index(row["worst"])
    return severity, (row["value"] or 0) / (row["threshold"] or 1e9)


def sort_for_display(rows: Sequence[DailyRow]) -> list[DailyRow]:
    """Sort by descending severity and legal statistic, with each pollutant at the position of its highest row."""
    rows = sorted(rows, key=get_row_risk, reverse=True)
    pollutants = list(dict.fromkeys(row["pollutant"] for row in rows))
    return sorted(rows, key=lambda row: pollutants.index(row["pollutant"]))


def iter_hourly_rows(summary: ForecastSummary, station_id: str | None, *, is_stale: bool) -> Iterator[HourlyRow]:
    """Yield a row for each pollutant and lead, at `station_id` or, if that is None, at every station."""
    region = summary.region
    hour_shift = get_hour_shift(region.timezone)
    times = [iso(summary.issue_hour + lead, hour_shift) for lead in range(HORIZON_HOURS)]
    # [statistic, lead, station, pollutant]
    statistics = np.concatenate([summary.hourly.mean[None], summary.hourly.deciles]).astype(float).round(2)
    for station_index, pollutant_index in summary.series_indices:
        station = region.stations[station_index]
        if station_id not in (None, station.id):
            continue
        age_hours = int(summary.age_hours[station_index, pollutant_index])
        for time, values in zip(times, statistics[..., station_index, pollutant_index].T.tolist(), strict=True):
            row = {
                "issued": times[0],
                "time": time,
                "station": station.id,
                "pollutant": region.pollutants[pollutant_index],
                **dict(zip(STATISTIC_NAMES, values, strict=True)),
                "data_age": age_hours,
                "stale": is_stale,
            }
            yield cast(HourlyRow, row)
