"""The points that each outbox entry refers to. docs/influxdb.md describes them for users.

The points are built from the store's current state, so entries can be sent in any order, and more than once.
"""

import json
from collections.abc import Iterator, Mapping
from copy import replace
from datetime import date
from typing import get_args

import numpy as np

from ...models.alerts.assessment import FORECAST_DAYS
from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ...models.alerts.rules import ThresholdKind
from ...models.bulletins.records import LEVELS
from ...models.core.collapse import COLLAPSE_LOOKBACK_HOURS, EVIDENCE_HOURS
from ...models.core.horizon import HORIZON_HOURS
from ...models.core.metric_table import MetricTable
from ...models.core.quality_control import LOOKBACK_HOURS, STUCK_HOURS_WHEN_LOW, QualityFlag
from ...models.hours import get_day_start_hour
from ...models.prediction import Prediction
from ...models.summary import ForecastSummary
from ...models.verification.scorecard import BandScore
from .. import alerts, archive, bulletins, forecasts, progress
from ..codec import decode_msgpack
from ..store import Store
from ..timezones import get_hour_shift
from .diagnostics import build_score_tables
from .lines import sanitise_tag

WITHDRAWN_SENTINEL = -999.0
"""A write cannot delete a point, so a withdrawn reading or published value is overwritten with this one."""


def build_metric_tables(store: Store, kind: str, reference: str) -> Iterator[MetricTable]:
    """Yield the tables of the outbox entry with `kind` and `reference`. Each has its `hours` set."""
    if kind == "alert":
        yield _build_annotation_table(store, reference)
        return
    builders = {
        "issue": _build_forecast_tables,
        "published": _build_published_tables,
        "readings": _build_reading_tables,
        "scores": _load_score_tables,
    }
    yield from builders[kind](store, *json.loads(reference))


def _build_annotation_table(store: Store, message_id: str) -> MetricTable:
    record = alerts.get_record(store, message_id)
    message = record.message
    threshold = message.threshold
    tags = {"zone": message.zone, "pollutant": threshold.pollutant, "kind": threshold.kind, "action": message.action}
    fields = {
        "id": message.id,
        "episode": message.episode_id,
        "text": f"{message.action.capitalize()}: {threshold.label}",
        "open": float(message.is_open),
        "threshold": float(threshold.value),
        "chance": np.nan if message.probability is None else message.probability,
        "peak": np.nan if message.peak is None else message.peak,
    }
    return MetricTable(
        "alert",
        {name: (value,) for name, value in tags.items()},
        {name: np.array([value]) for name, value in fields.items()},
        np.array([record.issue_hour]),
    )


def _build_published_tables(store: Store, iso_day: str, expiry_hour: int) -> Iterator[MetricTable]:
    """Yield the newest version of the bulletin of `iso_day`, without its names and reasons.

    Its points are stamped with `expiry_hour`. A correction therefore overwrites them, and the condition
    `time > now()` excludes an expired bulletin.
    """
    version = bulletins.get_last_version(store, date.fromisoformat(iso_day))
    if not version:
        return
    bulletin = bulletins.load_bulletin(store, f"{iso_day}-v{version}")
    entries = bulletin.entries
    tags = {
        "zone": tuple(entry.guidance.zone for entry in entries),
        "pollutant": tuple(entry.guidance.pollutant for entry in entries),
        "day": tuple(FORECAST_DAYS[(entry.guidance.day - bulletin.day).days] for entry in entries),
    }
    columns = {
        "date": [entry.guidance.day.isoformat() for entry in entries],
        "statistic": [STATISTIC_LABELS[entry.guidance.period] for entry in entries],
        "value": [_replace_missing(entry.value) for entry in entries],
        "level": [float(LEVELS.index(entry.level)) for entry in entries],
        "source": [entry.source for entry in entries],
        "guidance_value": [_replace_missing(entry.guidance.value) for entry in entries],
        "guidance_level": [float(LEVELS.index(entry.guidance.level)) for entry in entries],
    }
    header = {"version": version, "automatic": bulletin.is_automatic, "exercise": bulletin.is_exercise}
    fields = {name: np.array(values) for name, values in columns.items()}
    fields |= {name: np.full(len(entries), float(value)) for name, value in header.items()}
    yield MetricTable("published", tags, fields, np.full(len(entries), expiry_hour))


def _replace_missing(value: float | None) -> float:
    return WITHDRAWN_SENTINEL if value is None else float(value)


def _build_forecast_tables(store: Store, region_name: str, issue_hour: int) -> Iterator[MetricTable]:
    summary = forecasts.load_forecast(store, region_name, issue_hour)
    if summary is None:
        return
    region = summary.region
    valid_hours = issue_hour + np.arange(HORIZON_HOURS)
    blend_fields = {**_get_distribution_fields(summary.hourly), "issued": issue_hour * 3600}

    # `forecast` holds the newest forecast of each hour, so an issue ends where the next one starts.
    query = "SELECT min(hour) FROM forecasts WHERE region = ? AND hour > ?"
    (next_issue_hour,) = store.db.execute(query, (region_name, issue_hour)).fetchone()
    current_hours = valid_hours[valid_hours < (next_issue_hour or np.inf)]
    yield _build_series_table("forecast", summary, current_hours, blend_fields)

    daily_hours = np.full(len(FORECAST_DAYS), issue_hour)
    yield _build_series_table("daily", summary, daily_hours, _build_daily_fields(summary), day=FORECAST_DAYS)

    if region.is_bulletin_hour(issue_hour):
        day_indices = (valid_hours - get_day_start_hour(issue_hour, region.day_offset)) // 24
        days_ahead = tuple(map(str, day_indices))
        member_means = {name: member.mean for name, member in summary.members.items()}
        yield _build_series_table("bulletin", summary, valid_hours, blend_fields, days_ahead=days_ahead)
        yield _build_series_table("member", summary, valid_hours, member_means, days_ahead=days_ahead)

    labels = [[f"{station.name or station.id} \\ {sanitise_tag(station.id)}"] for station in region.stations]
    yield _build_series_table("station", summary, valid_hours[:1], {"label": np.array(labels)})

    issue_fields = {
        "issued": issue_hour * 3600,
        "hindcast": summary.mode == "hindcast",
        "nwp_hours": summary.nwp_coverage_hours,
        "nwp_age": issue_hour - (summary.nwp_run_hour or np.nan),
        "model_age": issue_hour - (summary.cutoff_hour or np.nan),
    }
    issue_table = MetricTable("issue", {}, {name: np.array([value], float) for name, value in issue_fields.items()})
    for table in (issue_table, *summary.metric_tables):
        yield _add_region_and_hour(table, region_name, issue_hour)


def _get_distribution_fields(prediction: Prediction) -> dict[str, np.ndarray]:
    deciles = prediction.deciles
    return {"mean": prediction.mean, "q10": deciles[0], "q50": deciles[4], "q90": deciles[8]}


def _build_daily_fields(summary: ForecastSummary) -> dict[str, np.ndarray]:
    """Return every field that a table or a map of the stations needs, since InfluxQL has no join."""
    stations = summary.region.stations
    outlook = summary.alert_outlook
    # The index -1 means no threshold. It selects the element that is appended to each array below.
    lowest_indices, worst_indices = summary.find_threshold_indices()
    day_indices, station_indices, _ = np.indices(lowest_indices.shape)

    def select_threshold(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        padding = np.full((1, *values.shape[1:]), np.nan, np.float32)
        return np.concatenate([values, padding])[indices, day_indices, station_indices]

    threshold_values = [threshold.value for threshold in outlook.thresholds]
    severities = [get_args(ThresholdKind).index(threshold.kind) + 1 for threshold in outlook.thresholds]
    statistics = summary.legal_statistics
    periods = np.array(statistics.periods)
    peak_times = (summary.day_start_hours.astype(np.int64)[:, None, None] + statistics.peak_hours) * 3600
    level_fields = {}
    not_counted = np.full(lowest_indices.shape, "", object)
    is_uncounted = np.concatenate([~outlook.counts_for_zone, np.zeros((1, len(stations)), bool)])
    for kind, indices in summary.find_threshold_indices_by_kind().items():
        level_fields[f"{kind}_threshold"] = np.array([*threshold_values, np.nan])[indices]
        level_fields[f"{kind}_chance"] = select_threshold(outlook.probability, indices)
        not_counted[is_uncounted[indices, station_indices] & (summary.age_hours < LOOKBACK_HOURS)] += f"; {kind}"
    return {
        **_get_distribution_fields(summary.daily),
        "statistic": np.array([STATISTIC_LABELS[period] for period in statistics.periods]),
        "value": statistics.mean,
        "value_q10": statistics.q10,
        "value_q90": statistics.q90,
        "peak_time": np.where(periods == "day", np.nan, peak_times + get_hour_shift(summary.region.timezone)),
        **level_fields,
        "not_counted": np.strings.lstrip(not_counted.astype(str), "; "),
        **statistics.compute_indices(summary.region.pollutants),
        "threshold": np.array([*threshold_values, np.nan])[lowest_indices],
        "chance": select_threshold(outlook.probability, lowest_indices),
        "outcome": select_threshold(outlook.outcome, lowest_indices),
        "worst": np.array([*severities, 0])[worst_indices],
        "age": summary.age_hours,
        "start": summary.day_start_hours.astype(np.int64)[:, None, None] * 3600,
        "name": np.array([[station.name or station.id] for station in stations]),
        "latitude": np.array([[station.latitude] for station in stations], float),
        "longitude": np.array([[station.longitude] for station in stations], float),
    }


def _build_series_table(
    measurement: str,
    summary: ForecastSummary,
    hours: np.ndarray,
    fields: Mapping[str, np.ndarray | int],
    **step_tags: tuple[str, ...],
) -> MetricTable:
    """Return a row for each step of each forecast series.

    `fields` broadcast to `[step, station, pollutant]`. `hours` and each of `step_tags` have one element per step.
    """
    region = summary.region
    step_count = len(hours)
    shape = (step_count, *summary.age_hours.shape)
    has_forecast = ~np.isnan(summary.hourly.mean[:step_count])
    # InfluxDB ingests rows faster if they are ordered by series than by hour.
    station_indices, pollutant_indices, step_indices = np.nonzero(np.moveaxis(has_forecast, 0, -1))
    tags = {name: _select_labels(labels, step_indices) for name, labels in step_tags.items()}
    tags["station"] = _select_labels(region.station_ids, station_indices)
    tags["pollutant"] = _select_labels(region.pollutants, pollutant_indices)
    columns = {}
    for name, field in fields.items():
        values = np.asarray(field)
        if values.ndim == 3:
            values = values[:step_count]
        columns[name] = np.broadcast_to(values, shape)[step_indices, station_indices, pollutant_indices]
    return MetricTable(measurement, tags, columns, hours[step_indices])


def _select_labels(labels: tuple[str, ...], indices: np.ndarray) -> tuple[str, ...]:
    return tuple(np.array(labels, object)[indices].tolist())


def _build_reading_tables(store: Store, region_name: str, start_hour: int, stop_hour: int) -> Iterator[MetricTable]:
    """Yield the readings of `[start_hour, stop_hour)`, and those around it whose quality flags may have changed."""
    region_progress = progress.load_progress(store, region_name)
    if region_progress is None:
        return
    region = region_progress.region
    margin = STUCK_HOURS_WHEN_LOW
    first_hour = start_hour - margin
    values, flags = archive.load_measurements(
        store, region, first_hour, stop_hour + COLLAPSE_LOOKBACK_HOURS, region_progress.last_issue_hour
    )
    # A new value can complete or interrupt a run of equal values, and so change the flags around it.
    is_affected = np.zeros(values.shape, bool)
    is_affected[1:] = values[1:] == values[:-1]
    is_affected[:-1] |= is_affected[1:]
    # It can also confirm or refute a collapse that began just before it, or that lasts beyond it.
    is_affected[margin - (EVIDENCE_HOURS - 1) :] = True
    has_reading = ~np.isnan(values) | (flags != QualityFlag.NONE)
    indices = np.nonzero(is_affected & has_reading)
    hour_indices, station_indices, variable_indices = indices
    tags = {
        "station": _select_labels(region.station_ids, station_indices),
        "pollutant": _select_labels(region.measured_variables, variable_indices),
    }
    selected_values = values[indices]
    fields = {
        "value": np.where(np.isfinite(selected_values), selected_values, WITHDRAWN_SENTINEL),
        "flag": flags[indices],
    }
    yield MetricTable("observation", tags, fields, first_hour + hour_indices)


def _load_score_tables(store: Store, region_name: str, issue_hour: int) -> Iterator[MetricTable]:
    query = "SELECT score FROM scores WHERE region = ? AND issued = ?"
    for (blob,) in store.db.execute(query, (region_name, issue_hour)).fetchall():
        for table in build_score_tables(decode_msgpack(blob, BandScore)):
            yield _add_region_and_hour(table, region_name, issue_hour)


def _add_region_and_hour(table: MetricTable, region_name: str, hour: int) -> MetricTable:
    """Return `table` with a `region` tag unless it has a `station` tag, and with `hour` unless it has its own hours."""
    row_count = len(next(iter(table.fields.values())))
    tags = table.tags if "station" in table.tags else {"region": (region_name,) * row_count, **table.tags}
    hours = np.full(row_count, hour) if table.hours is None else table.hours
    return replace(table, tags=tags, hours=hours)
