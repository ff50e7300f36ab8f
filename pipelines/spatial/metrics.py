"""The places' current forecast as InfluxDB's measurement `place`, for Grafana's map."""

from datetime import datetime

import numpy as np

from ...models.alerts.assessment import FORECAST_DAYS, Outcome
from ...models.core.metric_table import MetricTable
from ...models.hours import to_hour
from ...state import forecasts
from ...state.store import Store
from ..outlook import Outlook
from ..settings import Settings
from .outlook import SpatialOutlook
from .rows import build_place_rows, list_places

NUMERIC_COLUMNS = ("value", "value_q10", "value_q90", "threshold", "chance", "latitude", "longitude")


def collect_place_metrics(store: Store, settings: Settings, now: datetime) -> list[MetricTable]:
    """Return the table, at the newest issue's hour. It is empty without places or without an issue."""
    summaries = forecasts.load_latest_forecasts(store, to_hour(now)) if settings.places else []
    if not summaries:
        return []
    spatial = SpatialOutlook.load(store, settings, Outlook(summaries, now, is_relative_to_issue=True))
    rows = build_place_rows(spatial, list_places(settings), range(len(FORECAST_DAYS)))
    day_names = {day.isoformat(): name for day, name in zip(spatial.dates, FORECAST_DAYS, strict=True)}
    outcome_codes = {outcome.label: int(outcome) for outcome in Outcome}
    tags = {
        "place": tuple(row["name"] for row in rows),
        "pollutant": tuple(row["pollutant"] for row in rows),
        "day": tuple(day_names[row["date"]] for row in rows),
    }
    fields = {name: np.array([row[name] for row in rows], float) for name in NUMERIC_COLUMNS}
    fields["outcome"] = np.array([outcome_codes.get(row["outcome"]) for row in rows], float)
    fields["name"] = np.array(tags["place"])
    return [MetricTable("place", tags, fields, np.full(len(rows), spatial.newest_summary.issue_hour))]
