"""The console's routes. Paths are relative to `/console`."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from ...public.site import STYLE_SHEET_PATH
from ...reports import explanation
from ...reports.maps import html as map_html
from ...settings import Settings
from . import account, alerts, bulletins, maps, operations, overview, reports, stations
from .context import RequestContext
from .routing import create_form_route, create_page_route, create_post_route, render_error
from .state import ConsoleState

STATIC_DIRECTORY = Path(__file__).with_name("static")
SHARED_STATIC_PATHS = (STYLE_SHEET_PATH, map_html.STYLE_SHEET_PATH, map_html.SCRIPT_PATH, explanation.STYLE_SHEET_PATH)


def create_console_app(settings: Settings, get_time: Callable[[], datetime]) -> Starlette:
    """Return the application. It must be mounted at `/console`, inside a session middleware."""
    routes = [
        *(_create_static_route(path) for path in (*SHARED_STATIC_PATHS, *sorted(STATIC_DIRECTORY.iterdir()))),
        create_page_route("/", overview.show_overview),
        create_page_route("/changes", overview.get_changes),
        create_page_route("/map", maps.show_map),
        create_page_route("/map/{name}", maps.get_map_file),
        create_page_route("/stations", stations.show_stations),
        create_page_route("/station", stations.show_station),
        create_page_route("/bulletin", bulletins.show_editor),
        create_form_route("/bulletin", bulletins.save_discussion, bulletins.show_editor),
        create_page_route("/bulletin/forecast", bulletins.show_forecast_form),
        create_form_route("/bulletin/forecast", bulletins.save_forecast, bulletins.show_forecast_form),
        create_form_route("/bulletin/acknowledge", bulletins.acknowledge_guidance, overview.show_overview),
        create_page_route("/bulletin/preview", bulletins.show_preview),
        create_form_route("/bulletin/preview", bulletins.sign_bulletin, bulletins.show_preview),
        create_page_route("/bulletin/preview/{language}/{name}", bulletins.get_preview_map_file),
        create_page_route("/bulletins", bulletins.show_archive),
        create_page_route("/bulletins/{id}", bulletins.show_bulletin),
        create_page_route("/bulletins/{id}/{language}/{name}", bulletins.get_bulletin_map_file),
        create_page_route("/public/{name:path}", bulletins.get_public_file),
        create_page_route("/alerts", alerts.show_alerts),
        create_page_route("/alerts/new", alerts.show_raise_form),
        create_form_route("/alerts/new", alerts.raise_alert, alerts.show_raise_form),
        create_page_route("/alerts/{id}", alerts.show_alert),
        create_form_route("/alerts/{id}", alerts.change_alert, alerts.show_alert),
        create_page_route("/skill", operations.show_skill),
        create_page_route("/reports", reports.show_report_form),
        create_page_route("/reports/{period}/{path:path}", reports.get_report_file),
        create_page_route("/health", operations.show_health),
        create_form_route("/health", operations.change_exclusion, operations.show_health),
        create_page_route("/audit", operations.show_audit_log),
        create_page_route("/audit.csv", operations.export_audit_log),
        create_page_route("/account", account.show_account),
        create_post_route("/account/index", account.choose_index, "viewer"),
        create_post_route("/account/password", account.change_password, "viewer"),
        create_page_route("/sign-in", account.show_sign_in, "anyone"),
        create_post_route("/sign-in", account.sign_in, "anyone"),
        create_post_route("/sign-out", account.sign_out, "viewer"),
        create_page_route("/{path:path}", _show_not_found),
    ]
    app = Starlette(routes=routes)
    app.state.console = ConsoleState(settings, get_time)
    return app


def _create_static_route(path: Path) -> Route:
    headers = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}
    return Route(f"/static/{path.name}", lambda _: FileResponse(path, headers=headers))


def _show_not_found(context: RequestContext) -> Response:
    return render_error(context, "There is no such page.", 404)
