"""Prometheus metrics, read from the store at each scrape."""

from datetime import datetime

import numpy as np
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from ...state import progress
from ...state.store import Store
from ..alerts.open_alerts import is_warning, list_open_alerts
from ..health import checks
from ..settings import Settings

MEDIA_TYPE = CONTENT_TYPE_LATEST
METRIC_DESCRIPTIONS = {
    "service_healthy": "1 unless a health check is failing",
    "service_warnings": "Health checks that warn",
    "service_tick_seconds": "How long the last tick took",
    "outbox_waiting": "Entries still to be sent",
    "outbox_refused": "Entries that the channel refused for good",
    "feed_ok": "1 if the feed's last poll brought fresh data",
    "feed_age": "Hours since the feed's newest data",
}


def render_metrics(store: Store, settings: Settings, now: datetime) -> bytes:
    """Return the metrics in Prometheus's text format. A NaN value is omitted."""
    registry = CollectorRegistry()
    for table in checks.collect_service_metrics(store, settings, now):
        for field, values in table.fields.items():
            name = f"{table.name}_{field}"
            metric = Gauge(f"smogcast_{name}", METRIC_DESCRIPTIONS.get(name, name), list(table.tags), registry=registry)
            for row in np.flatnonzero(~np.isnan(values)):
                labels = [column[row] for column in table.tags.values()]
                series = metric.labels(*labels) if labels else metric
                series.set(values[row])
    issue_time = Gauge("smogcast_issued_timestamp_seconds", "The newest issue time", ["region"], registry=registry)
    for region_progress in progress.list_region_progress(store):
        issue_time.labels(region_progress.region.name).set(region_progress.last_issue_hour * 3600)
    episode_ids = {record.message.episode_id for record in list_open_alerts(store, now) if is_warning(record)}
    Gauge("smogcast_open_episodes", "Episodes that are open", registry=registry).set(len(episode_ids))
    return generate_latest(registry)
