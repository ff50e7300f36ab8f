"""The health checks behind `smogcast status`, `/health`, the morning page and the metrics."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np

from ...models.core.metric_table import MetricTable
from ...models.core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS
from ...models.core.region import Region
from ...models.core.variables import describe_variable
from ...models.hours import iso, to_date, to_hour
from ...models.summary import ForecastSummary
from ...state import feeds, forecasts, integrity, locations, metadata, outbox, scores
from ...state.influx import references
from ...state.rewind import is_rewound
from ...state.store import Store
from ..alerts.coverage import find_coverage_gaps
from ..geography.problems import list_boundary_problems
from ..regions import describe_unknown_names
from ..settings import Settings
from .inputs import list_input_warnings
from .readings import describe_surges, describe_suspect_readings
from .weather import check_weather

TICK_MINUTE = 10
"""The minute of each hour at which its forecast is issued."""
GRACE_PERIOD = timedelta(minutes=30)
"""How late a forecast or a delivery may be before its check fails."""
LOW_DISK_BYTES = 10**9

CheckState = Literal["ok", "warning", "failing"]
STATES_WORST_FIRST = ("failing", "warning", "ok")


class HealthCheck(NamedTuple):
    """The result of one check. The fields are output columns; docs/operations.md gives the remedy for each `check`."""

    check: str
    state: CheckState
    detail: str


def get_due_issue_hour(now: datetime) -> int:
    """Return the newest issue hour whose tick is due at `now`."""
    return to_hour(now - timedelta(minutes=TICK_MINUTE))


def get_stale_timestamp(next_issue_hour: int) -> float:
    """Return the Unix time from which a forecast is stale, unless the issue of `next_issue_hour` has replaced it."""
    return next_issue_hour * 3600 + TICK_MINUTE * 60 + GRACE_PERIOD.total_seconds()


def is_healthy(checks: list[HealthCheck]) -> bool:
    return all(check.state != "failing" for check in checks)


def run_health_checks(
    store: Store, settings: Settings, now: datetime, summaries: Sequence[ForecastSummary] | None = None
) -> list[HealthCheck]:
    """Run every check, and return the results with the worst state first.

    Args:
        summaries: Each region's newest issue, if the caller has loaded them already.
    """
    hour = to_hour(now)
    if summaries is None:
        summaries = forecasts.load_latest_forecasts(store)
    checks = [check for summary in summaries for check in _check_forecast(store, summary, now)]
    if not summaries:
        checks.append(HealthCheck("forecast", "failing", "No forecast has been issued. Start `smogcast run`."))
    for region in forecasts.find_regions_without_forecast(store, summaries):
        checks.append(HealthCheck("forecast", "failing", f"{region.name}: no forecast has been issued yet."))
    checks += _check_service(store, settings)
    if not is_rewound(store):
        checks += _check_deliveries(store, now)
        checks += _check_intake(store, settings, now)
    for gap in find_coverage_gaps(settings, summaries, to_date(hour, settings.day_offset)):
        checks.append(HealthCheck("alerts", "warning", gap))
    checks += [HealthCheck("map", "warning", problem) for problem in list_boundary_problems(settings, summaries)]
    for score in scores.compute_recent_scores(store, hour):
        checks.append(HealthCheck("skill", "warning" if score.is_worse_than_baseline else "ok", score.description))
    return sorted(checks, key=lambda check: STATES_WORST_FIRST.index(check.state))


def list_caveats(summary: ForecastSummary) -> list[str]:
    """Return a sentence for each missing or degraded input of the forecast."""
    return [check.detail for check in _check_forecast_inputs(summary) if check.state != "ok"]


def has_failing_readings(summary: ForecastSummary) -> bool:
    return any(check.state == "failing" for check in _check_reading_ages(summary))


def _check_forecast(store: Store, summary: ForecastSummary, now: datetime) -> Iterator[HealthCheck]:
    region_name = summary.region.name
    subject = f"{region_name}: issued for {iso(summary.issue_hour)}"
    age_hours = to_hour(now) - summary.issue_hour
    is_stale = now.timestamp() >= get_stale_timestamp(summary.issue_hour + 1)
    if age_hours < 0:
        yield HealthCheck("clock", "failing", f"{subject}, which is {-age_hours} h ahead of this machine's clock.")
    elif is_stale:
        yield HealthCheck("forecast", "failing", f"{subject}, which is {age_hours} h ago. It is stale.")
    else:
        yield HealthCheck("forecast", "ok", f"{subject}.")

    for check in _check_forecast_inputs(summary):
        # A passing `readings` check gives the data age at the issue time, which misleads once the issue is stale.
        is_outdated = is_stale and check.check == "readings" and check.state == "ok"
        if not is_outdated:
            yield check
    attempt = metadata.get_training_key(region_name).get(store)
    if attempt and (error := attempt["error"]):
        yield HealthCheck("model", "warning", f"{region_name}: the last training failed with {error}.")


def _check_forecast_inputs(summary: ForecastSummary) -> Iterator[HealthCheck]:
    """Check the readings, the weather and the model from which the forecast was made."""
    region = summary.region
    yield from _check_reading_ages(summary)
    yield from _check_flagged_readings(summary)
    for detail in describe_suspect_readings(summary):
        yield HealthCheck("quality", "warning", detail)
    for detail in describe_surges(summary):
        yield HealthCheck("model", "warning", detail)
    outlier_indices = [
        station_index
        for station_index, pollutant_index in summary.series_indices
        if summary.is_outlier[station_index, pollutant_index]
    ]
    if outlier_indices:
        names = _format_station_names(region, outlier_indices)
        yield HealthCheck("quality", "warning", f"{region.name}: at odds with the other stations: {names}.")

    yield HealthCheck("weather", *check_weather(summary))
    if summary.cutoff_hour is None:
        yield HealthCheck("model", "warning", f"{region.name}: made without a trained model, from baselines alone.")
    else:
        yield HealthCheck("model", "ok", f"{region.name}: trained on data up to {iso(summary.cutoff_hour)}.")


def _check_reading_ages(summary: ForecastSummary) -> Iterator[HealthCheck]:
    """Fail if a pollutant is late at every station, and warn about single series that are late."""
    region = summary.region
    ages_by_series = {series: int(summary.age_hours[series]) for series in summary.series_indices}
    min_ages_by_pollutant: dict[int, int] = {}
    for (_, pollutant_index), age in ages_by_series.items():
        min_ages_by_pollutant[pollutant_index] = min(age, min_ages_by_pollutant.get(pollutant_index, LOOKBACK_HOURS))
    outage_hours_by_pollutant = {index: age for index, age in min_ages_by_pollutant.items() if age > MAX_FEED_LAG_HOURS}

    if outage_hours_by_pollutant or not ages_by_series:
        subject = "reading"
        if outage_hours_by_pollutant != min_ages_by_pollutant:
            subject = " or ".join(_get_pollutant_label(region, index) for index in outage_hours_by_pollutant)
        outage_hours = min(outage_hours_by_pollutant.values(), default=LOOKBACK_HOURS)
        duration = f"{outage_hours} h" if outage_hours < LOOKBACK_HOURS else "more than a week"
        yield HealthCheck("readings", "failing", f"{region.name}: no usable {subject} from any station for {duration}.")

    other_ages = {series: age for series, age in ages_by_series.items() if series[1] not in outage_hours_by_pollutant}
    late_series = [series for series, age in other_ages.items() if MAX_FEED_LAG_HOURS < age < LOOKBACK_HOURS]
    if late_series:
        names = _format_series_names(region, late_series)
        detail = f"{region.name}: readings are more than {MAX_FEED_LAG_HOURS} h old at {names}."
        yield HealthCheck("readings", "warning", detail)
    inactive_series = [series for series, age in other_ages.items() if age == LOOKBACK_HOURS]
    if inactive_series:
        names = _format_series_names(region, inactive_series)
        advice = "Set `active = false` if a station has closed, or exclude a pollutant that it no longer measures."
        yield HealthCheck("readings", "warning", f"{region.name}: nothing for more than a week from {names}. {advice}")
    max_age = max(ages_by_series.values(), default=LOOKBACK_HOURS)
    if max_age <= MAX_FEED_LAG_HOURS:
        yield HealthCheck("readings", "ok", f"{region.name}: every station's readings are at most {max_age} h old.")


def _check_flagged_readings(summary: ForecastSummary) -> Iterator[HealthCheck]:
    region = summary.region
    for table in summary.metric_tables:
        if table.name != "quality":
            continue
        flagged_counts = table.fields["flagged"]
        flagged_rows = np.flatnonzero(flagged_counts > 0)
        if len(flagged_rows):
            station_indices = [region.station_ids.index(table.tags["station"][row]) for row in flagged_rows]
            names = _format_station_names(region, station_indices)
            total_count = flagged_counts[flagged_rows].sum()
            detail = f"{region.name}: {total_count:.0f} readings flagged in 24 h, at {names}."
            yield HealthCheck("quality", "warning", detail)


def _get_pollutant_label(region: Region, pollutant_index: int) -> str:
    return describe_variable(region.pollutants[pollutant_index]).label


def _format_station_names(region: Region, station_indices: Iterable[int]) -> str:
    stations = [region.stations[index] for index in sorted(set(station_indices))]
    return ", ".join(station.name or station.id for station in stations)


def _format_series_names(region: Region, series_indices: Iterable[tuple[int, int]]) -> str:
    """Format pairs of station and pollutant index, as in "Hill Park (PM10, NO2), Ring Road (NO2)"."""
    labels_by_station: dict[str, list[str]] = defaultdict(list)
    for station_index, pollutant_index in series_indices:
        station = region.stations[station_index]
        labels_by_station[station.name or station.id].append(_get_pollutant_label(region, pollutant_index))
    return ", ".join(f"{name} ({', '.join(labels)})" for name, labels in labels_by_station.items())


def _check_service(store: Store, settings: Settings) -> Iterator[HealthCheck]:
    if damage := integrity.get_recorded_damage(store.path):
        yield HealthCheck("store", "failing", str(damage))
    last_tick = metadata.LAST_TICK.get(store)
    if last_tick and (error := last_tick["error"]):
        yield HealthCheck("tick", "failing", f"The last tick failed: {error}")
    for detail in describe_unknown_names(store, settings):
        yield HealthCheck("settings", "failing", detail)
    measured_variables = {series.variable for series in locations.list_series(store) if not series.is_forecast}
    for pollutant in settings.pollutants:
        if pollutant not in measured_variables:
            label = describe_variable(pollutant).label
            yield HealthCheck("settings", "warning", f"No station has readings of {label}, so it is not forecast.")
    free_bytes = shutil.disk_usage(settings.store.parent).free
    if free_bytes < LOW_DISK_BYTES:
        yield HealthCheck("disk", "warning", f"Only {free_bytes // 10**6} MB are free beside the store.")


def _check_deliveries(store: Store, now: datetime) -> Iterator[HealthCheck]:
    for warning in references.list_history_warnings(store, now.timestamp()):
        yield HealthCheck("influx", "warning", warning)
    for backlog in outbox.list_backlogs(store):
        delay = timedelta(seconds=max(now.timestamp() - backlog.oldest_queued_at, 0))
        state: CheckState = "ok"
        if backlog.rejected_count or delay > GRACE_PERIOD:
            state = "failing"
        elif backlog.error:
            state = "warning"
        detail = (
            f"{backlog.channel}: {backlog.pending_count} waiting, {backlog.rejected_count} refused, "
            f"the oldest for {delay // timedelta(minutes=1)} min. {backlog.error}"
        )
        yield HealthCheck("delivery", state, detail.rstrip())


def _check_intake(store: Store, settings: Settings, now: datetime) -> Iterator[HealthCheck]:
    """Check the feeds and the inbox, and report what was last ingested."""
    for feed in feeds.list_feed_health(store, to_hour(now)):
        newest_data = f"newest data {iso(feed.latest_data_hour)}" if feed.latest_data_hour else "no data yet"
        detail = " ".join((f"{feed.feed}: {feed.status}, {newest_data}.", feed.error, *feed.warnings)).strip()
        is_ok = feed.status == "ok" and not feed.error and not feed.warnings
        yield HealthCheck("feed", "ok" if is_ok else "warning", detail)
    if reason_paths := sorted(settings.inbox.glob("rejected/*/*.why")):
        newest_path = reason_paths[-1]
        reason = newest_path.read_text(encoding="utf-8", errors="replace").strip()
        detail = f"{len(reason_paths)} set aside, the newest in {newest_path.parent}: {reason}"
        yield HealthCheck("inbox", "warning", detail)
    for check_name, detail in list_input_warnings(store, settings, now):
        yield HealthCheck(check_name, "warning", detail)
    for ingestion in metadata.INGEST_REPORTS.get(store):
        counts = f"{ingestion['source']}: {ingestion['new']:,} new and {ingestion['revised']:,} revised values."
        yield HealthCheck("input", "ok", " ".join((counts, *ingestion["notes"])))


def collect_service_metrics(store: Store, settings: Settings, now: datetime) -> list[MetricTable]:
    """Return the `service`, `outbox` and `feed` metric tables, with the hour of `now` as their timestamp."""
    hour = to_hour(now)
    checks = run_health_checks(store, settings, now)
    backlogs = {backlog.channel: backlog for backlog in outbox.list_backlogs(store)}
    channels = tuple(dict.fromkeys(["influx", *(channel.name for channel in settings.alerts.channels), *backlogs]))
    feed_health = feeds.list_feed_health(store, hour)

    def build_table(name: str, tags: dict[str, tuple[str, ...]], **columns: list[float]) -> MetricTable:
        fields = {field: np.array(values, float) for field, values in columns.items()}
        row_count = len(next(iter(fields.values())))
        return MetricTable(name, tags, fields, np.full(row_count, hour))

    last_tick = metadata.LAST_TICK.get(store)
    return [
        build_table(
            "service",
            {},
            healthy=[float(is_healthy(checks))],
            warnings=[[check.state for check in checks].count("warning")],
            tick_seconds=[last_tick["seconds"] if last_tick else np.nan],
        ),
        build_table(
            "outbox",
            {"channel": channels},
            waiting=[backlogs[name].pending_count if name in backlogs else 0 for name in channels],
            refused=[backlogs[name].rejected_count if name in backlogs else 0 for name in channels],
        ),
        build_table(
            "feed",
            {"feed": tuple(feed.feed for feed in feed_health)},
            ok=[float(feed.status == "ok") for feed in feed_health],
            age=[hour - (feed.latest_data_hour or np.nan) for feed in feed_health],
        ),
    ]
