"""Skill, the health of the data, exclusions and the audit log."""

import io
from datetime import datetime
from zoneinfo import ZoneInfo

from starlette.responses import Response

from ....models.errors import InputError
from ....state import audit, exclusions
from ...actions.exclusions import exclude_readings, undo_exclusion
from ...bulletins.results import SCORECARD_DAYS, load_recent_results, tabulate_scorecard
from ...health.checks import HealthCheck
from ...text import write_csv
from .context import PAGE_SIZE, Redirect, RequestContext
from .overview import get_review_rank

HEALTH_PATH = "/console/health"


def show_skill(context: RequestContext) -> Response:
    results = load_recent_results(context.store, context.guidance.days[0])
    scorecard = tabulate_scorecard(results)
    results.sort(key=lambda result: result.day, reverse=True)
    page = context.create_page(results[context.page_offset :])
    return context.render(
        "skill",
        scorecard=scorecard,
        day_count=SCORECARD_DAYS,
        page=page._replace(items=sorted(page.items, key=lambda item: (-item.day.toordinal(), get_review_rank(item)))),
        checks=[check for check in _get_checks(context) if check.check == "skill"],
    )


def show_health(context: RequestContext) -> Response:
    checks = [check for check in _get_checks(context) if check.check != "skill"]
    regions = [summary.region for summary in context.guidance.outlook.summaries]
    return context.render(
        "health",
        page=context.create_page(checks[context.page_offset :]),
        problem_count=len([check for check in checks if check.state != "ok"]),
        exclusions=exclusions.list_exclusions(context.store)[::-1],
        station_names={station.id: station.name or station.id for region in regions for station in region.stations},
        variables=dict.fromkeys(variable for region in regions for variable in region.measured_variables),
    )


def _get_checks(context: RequestContext) -> list[HealthCheck]:
    return context.state.get_health_checks(context.store, context.guidance, context.now)


def change_exclusion(context: RequestContext) -> Redirect:
    if "undo" in context.form:
        undo_exclusion(context.action, context.get_integer("undo"), context.user_name)
        return Redirect(HEALTH_PATH, "The exclusion is undone. The readings count again from the next issue.")
    exclude_readings(
        context.action,
        context.get_text("station"),
        context.get_text("variable") or None,
        _parse_local_time(context, "start"),
        _parse_local_time(context, "end"),
        context.get_text("reason"),
        context.user_name,
    )
    return Redirect(HEALTH_PATH, "The readings are excluded from the next issue on.")


def _parse_local_time(context: RequestContext, name: str) -> datetime:
    try:
        time = datetime.fromisoformat(context.get_text(name))
    except ValueError:
        raise InputError(f"Give the {name} as a date and a time.") from None
    return time.replace(tzinfo=ZoneInfo(context.settings.timezone))


def show_audit_log(context: RequestContext) -> Response:
    rows = audit.list_actions(context.store, PAGE_SIZE + 1, context.page_offset)
    return context.render("audit", page=context.create_page(rows))


def export_audit_log(context: RequestContext) -> Response:
    buffer = io.StringIO()
    write_csv(audit.list_actions(context.store), buffer)
    headers = {"Content-Disposition": 'attachment; filename="smogcast-audit.csv"'}
    # Without the byte order mark, Excel reads the file in a legacy encoding.
    return Response(buffer.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")
