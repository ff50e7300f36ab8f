"""The period report: its form, its page and its files."""

from datetime import timedelta
from urllib.parse import quote

from starlette.responses import RedirectResponse, Response

from ....models.errors import NotFoundError
from ...reports.formats import PAGE_FILE_NAME, VectorFormat
from ..security import BASE_POLICY
from .context import RequestContext
from .state import BuiltReport

MAX_REPORT_AGE = timedelta(minutes=10)
"""For this long, downloads come from the report whose page was opened last."""
MEDIA_TYPES = {
    "html": "text/html",
    "csv": "text/csv",
    "png": "image/png",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


def show_report_form(context: RequestContext) -> Response:
    if year := context.get_text("year"):
        period = "-".join(filter(None, [year, context.get_text("month")]))
        segments = filter(None, [period, context.get_text("station"), PAGE_FILE_NAME])
        return RedirectResponse("/console/reports/" + "/".join(quote(segment, safe="") for segment in segments), 303)
    last_month = context.guidance.days[0].replace(day=1) - timedelta(days=1)
    stations = [station for summary in context.guidance.outlook.summaries for station in summary.region.stations]
    return context.render("reports", last_month=last_month, stations=sorted(stations, key=lambda item: item.label))


def get_report_file(context: RequestContext) -> Response:
    """Serve `/reports/PERIOD[/STATION]/FILE`. With the selection in the path, the page's relative links work."""
    from ...period.report import build_report  # slow to load

    period = context.request.path_params["period"]
    station_id, _, file_name = context.request.path_params["path"].rpartition("/")
    media_type = MEDIA_TYPES.get(file_name.rpartition(".")[2])
    if not media_type:
        raise NotFoundError("The report has no such file.")
    state = context.state
    with state.report_lock:
        report = state.last_report
        is_reusable = report and report.selection == (period, station_id) and context.now < report.expires_at
        if not report or not is_reusable or file_name == PAGE_FILE_NAME:
            page = build_report(context.store, context.settings, period, context.now, [station_id])
            report = state.last_report = BuiltReport((period, station_id), page, context.now + MAX_REPORT_AGE)
        content = report.page.encode_file(file_name, list(VectorFormat))
    if file_name == PAGE_FILE_NAME:
        headers = {"Content-Security-Policy": f"{BASE_POLICY}; style-src 'unsafe-inline'; frame-ancestors 'none'"}
    else:
        headers = {"Content-Disposition": f'attachment; filename="{period.strip()}-{file_name}"'}
    return Response(content, headers=headers, media_type=media_type)
