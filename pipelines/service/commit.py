"""The single committer: the only path from the graph's results to the store and the outbox."""

from datetime import datetime

from ...models.core.horizon import HORIZON_HOURS
from ...models.core.quality_control import REVISION_WINDOW_HOURS
from ...models.core.region import Region
from ...state import alerts, forecasts, progress, scores
from ...state.influx import references
from ...state.store import Store
from ..beam.block import BlockResult
from ..settings import Settings


def commit_result(store: Store, settings: Settings, result: BlockResult, now: datetime) -> bool:
    """Apply `result` in one transaction, and return whether it was applied.

    A result is skipped if it failed or does not start at the region's last issue hour, so repeating one is harmless.
    """
    region_name = result.region.name
    timestamp = now.timestamp()
    with store.transaction():
        if result.error or result.trajectories is None:
            return False
        region_progress = progress.load_progress(store, region_name)
        if region_progress is None or region_progress.last_issue_hour != result.start_hour:
            return False
        progress.save_progress(store, region_progress._replace(last_issue_hour=result.end_hour), result.snapshots)
        forecasts.save_trajectories(store, region_name, result.end_hour, result.trajectories)
        for summary, verification in zip(result.summaries, result.verifications, strict=True):
            forecasts.save_forecast(store, summary, timestamp)
            references.queue_issue(store, region_name, summary.issue_hour, timestamp)
            if summary.mode == "live":
                routing = settings.alerts.build_routing(has_influx=settings.influx is not None)
                alerts.commit_alerts(store, region_name, summary.issue_hour, summary.alert_outlook, routing, timestamp)
            scores.save_scores(store, region_name, summary.issue_hour, verification)
            references.queue_scores(store, region_name, verification, timestamp)
        if result.reading_hour_range:
            first_hour, last_hour = result.reading_hour_range
            propagate_reading_changes(store, result.region, first_hour, last_hour, result.end_hour, timestamp)
    return True


def propagate_reading_changes(
    store: Store, region: Region, first_hour: int, last_hour: int, issue_hour: int, timestamp: float
) -> None:
    """Queue the readings of `[first_hour, last_hour]` for InfluxDB, and rescore the bulletins that they affect.

    Within `REVISION_WINDOW_HOURS` of `issue_hour`, the Verify stage has already done the rescoring.
    """
    references.queue_readings(store, region.name, first_hour, last_hour + 1, timestamp)
    if first_hour >= issue_hour - REVISION_WINDOW_HOURS:
        return
    bulletin_hours = forecasts.list_live_bulletin_hours(store, region.name, first_hour - HORIZON_HOURS)
    if bulletin_hours:
        verification = scores.update_scores(store, region, bulletin_hours[0], issue_hour)
        references.queue_scores(store, region.name, verification, timestamp)
