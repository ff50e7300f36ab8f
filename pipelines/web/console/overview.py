"""The first screen: what, where, when and how surely, for three days."""

from datetime import date
from typing import NamedTuple

from starlette.responses import JSONResponse, Response

from ....models.bulletins.entries import create_guidance_entry
from ....models.bulletins.records import LEVELS, BulletinEntry, ZoneGuidance, ZoneResult
from ....models.bulletins.scorecard import compare_levels
from ....state import bulletins
from ...bulletins.discussion import generate_reason
from ...bulletins.draft import find_guidance_changes
from ...bulletins.guidance import Guidance, get_risk
from ...bulletins.release import AirIndex, find_air_index
from ...bulletins.results import load_recent_results
from ...bulletins.wording import describe_guidance_change
from ...translation import SOURCE_LANGUAGE
from ...verdict import Verdict
from .context import RequestContext

MAX_ROWS = 8
MAX_REPORTED_CHANGES = 5


class DaySummary(NamedTuple):
    """One day. `leading` is the zone and pollutant with the highest risk, and `air_index` is that zone's.

    Attributes:
        published: The most severe entry of the current bulletin for the day.
    """

    day: date
    verdict: Verdict
    leading: ZoneGuidance | None
    air_index: AirIndex | None
    published: BulletinEntry | None


def show_overview(context: RequestContext) -> Response:
    guidance = context.guidance
    bulletin = bulletins.load_current_bulletin(context.store, context.now.timestamp())
    entries = bulletin.entries if bulletin else ()
    guidance_entries = [create_guidance_entry(item) for item in guidance.zones.values()]
    results = load_recent_results(context.store, guidance.days[0], day_count=1)
    return context.render(
        "overview",
        days=[_summarise_day(guidance, index, entries, context.index_scale) for index in range(len(guidance.days))],
        reason=generate_reason(guidance_entries, guidance.outlook.summaries, SOURCE_LANGUAGE),
        subjects=guidance.subjects[:MAX_ROWS],
        published={entry.guidance.key: entry for entry in entries},
        rows=guidance.rows_by_day[1][:MAX_ROWS],
        results=sorted(results, key=get_review_rank)[:MAX_ROWS],
    )


def _summarise_day(guidance: Guidance, day_index: int, entries: tuple[BulletinEntry, ...], scale: str) -> DaySummary:
    day = guidance.days[day_index]
    items = [item for item in guidance.zones.values() if item.day == day]
    leading = max((item for item in items if item.value is not None), key=get_risk, default=None)
    zone_entries = [create_guidance_entry(item) for item in items if leading and item.zone == leading.zone]
    published = max(
        (entry for entry in entries if entry.guidance.day == day),
        key=lambda entry: (LEVELS.index(entry.level), get_risk(entry.guidance)),
        default=None,
    )
    return DaySummary(day, guidance.verdicts[day_index], leading, find_air_index(zone_entries, scale), published)


def get_review_rank(result: ZoneResult) -> tuple[bool, bool, int, float]:
    """Return a sort key that puts missed breaches first, then other breaches and false alarms."""
    sign = compare_levels(result.signed or result.guidance, result.measured)
    is_notable = bool(sign) or result.measured.level != "clear"
    return sign != -1, not is_notable, -LEVELS.index(result.measured.level), -(result.measured.value or 0)


def get_changes(context: RequestContext) -> Response:
    """Tell a page that was rendered from the issue hour `issue` what has changed since."""
    guidance = context.guidance
    issue_hour = context.get_integer("issue")
    message = ""
    if guidance.is_stale:
        message = "The guidance is out of date. Do not rely on this page."
    elif issue_hour != guidance.issue_hour:
        earlier = context.state.load_earlier_guidance(context.store, context.settings, issue_hour)
        changes = find_guidance_changes(earlier, guidance)[:MAX_REPORTED_CHANGES]
        message = "There is newer guidance than this page shows."
        if changes:
            message = " ".join(["New guidance has crossed a threshold.", *map(describe_guidance_change, changes)])
    return JSONResponse({"message": message})
