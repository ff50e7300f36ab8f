"""Recording what each zone measured on the last days, beside what had been forecast."""

from collections.abc import Sequence
from copy import replace
from datetime import date, datetime, timedelta
from typing import TypedDict

from ...models.alerts.assessment import split_usable_and_suspect
from ...models.alerts.rules import MAX_CONSECUTIVE_DAYS
from ...models.bulletins.guidance import build_zone_guidance
from ...models.bulletins.records import EntryKey, LevelValue, ZoneResult
from ...models.bulletins.scorecard import Score, compare_forecasts, compute_zone_results
from ...models.core.region import Region
from ...models.hours import to_date, to_day_start_hour, to_hour
from ...state import archive, bulletins, forecasts, metadata, progress
from ...state.store import Store
from ..settings import Settings

REVISED_DAY_COUNT = 3
"""The past days that are measured again at each update, since feeds may still revise them."""
SCORECARD_DAYS = 90


class ScorecardRow(TypedDict):
    """The score of one `forecast` (`signed` or `guidance`) on all zone-days or on the overridden `cases`."""

    pollutant: str
    cases: str
    count: int
    forecast: str
    correct: int
    too_low: int
    too_high: int
    mean_error: float | None


def update_results(store: Store, settings: Settings, now: datetime) -> None:
    """Store the results of the last `REVISED_DAY_COUNT` days, once after each tick."""
    issue_hour = metadata.WATERMARK.get(store)
    if issue_hour is None or metadata.LAST_RESULTS_HOUR.get(store) == issue_hour:
        return
    today = to_date(to_hour(now), settings.day_offset)
    days = [today - timedelta(days=days_ago) for days_ago in range(1, REVISED_DAY_COUNT + 1)]
    rules = settings.alerts.build_policy().rules
    regions = [entry.region for entry in progress.list_region_progress(store)]
    stop_hour = to_day_start_hour(today, settings.day_offset)
    start_hour = stop_hour - 24 * (REVISED_DAY_COUNT + MAX_CONSECUTIVE_DAYS)
    results: dict[date, list[ZoneResult]] = {day: [] for day in days}
    for region in regions:
        values, flags = archive.load_measurements(store, region, start_hour, stop_hour, to_hour(now))
        readings, _ = split_usable_and_suspect(values, flags)
        for day in days:
            hour_count = to_day_start_hour(day, settings.day_offset) + 24 - start_hour
            results[day] += compute_zone_results(region, readings[:hour_count], day, rules)
    for day in days:
        results[day] = _add_forecasts(store, settings, regions, day, results[day])
    with store.transaction():
        for day in days:
            bulletins.save_results(store, day, results[day])
        metadata.LAST_RESULTS_HOUR.set(store, issue_hour)


def _add_forecasts(
    store: Store, settings: Settings, regions: Sequence[Region], day: date, results: list[ZoneResult]
) -> list[ZoneResult]:
    """Return `results` with the forecasts of the day before `day`, which cannot change once they are stored."""
    stored = {(result.zone, result.pollutant): result for result in bulletins.load_results(store, day, day)}
    if all((result.zone, result.pollutant) in stored for result in results):
        return [
            replace(
                stored[result.zone, result.pollutant],
                measured=result.measured,
                measured_threshold=result.measured_threshold,
                station_name=result.station_name,
            )
            for result in results
        ]
    start_hour = to_day_start_hour(day, settings.day_offset)
    bulletin_id = bulletins.find_last_signed_id(store, day - timedelta(days=1), start_hour * 3600)
    if bulletin_id is None:
        guidance = _load_bulletin_hour_guidance(store, regions, start_hour - 24 + settings.bulletin_hour)
        return [replace(result, guidance=guidance.get((result.zone, result.pollutant, day))) for result in results]

    entries = {entry.guidance.key: entry for entry in bulletins.load_bulletin(store, bulletin_id).entries}
    scored = []
    for result in results:
        if entry := entries.get((result.zone, result.pollutant, day)):
            result = replace(
                result,
                guidance=LevelValue(entry.guidance.level, entry.guidance.value),
                signed=LevelValue(entry.level, entry.value),
                is_overridden=entry.source != "guidance",
            )
        scored.append(result)
    return scored


def _load_bulletin_hour_guidance(
    store: Store, regions: Sequence[Region], issue_hour: int
) -> dict[EntryKey, LevelValue]:
    summaries = (forecasts.load_forecast(store, region.name, issue_hour) for region in regions)
    return {
        item.key: LevelValue(item.level, item.value)
        for summary in summaries
        if summary and summary.mode == "live"
        for item in build_zone_guidance(summary)
    }


def load_recent_results(store: Store, today: date, day_count: int = SCORECARD_DAYS) -> list[ZoneResult]:
    return bulletins.load_results(store, today - timedelta(days=day_count), today - timedelta(days=1))


def tabulate_scorecard(results: Sequence[ZoneResult]) -> list[ScorecardRow]:
    return [
        build_scorecard_row(
            item.pollutant, "overridden" if item.is_overridden_only else "all", item.case_count, name, score
        )
        for item in compare_forecasts(results)
        for name, score in (("signed", item.signed), ("guidance", item.guidance))
    ]


def build_scorecard_row(pollutant: str, cases: str, case_count: int, forecast: str, score: Score) -> ScorecardRow:
    return ScorecardRow(
        pollutant=pollutant,
        cases=cases,
        count=case_count,
        forecast=forecast,
        correct=score.correct_count,
        too_low=score.too_low_count,
        too_high=score.too_high_count,
        mean_error=None if score.mean_error is None else round(score.mean_error, 1),
    )
