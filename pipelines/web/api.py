"""The read-only HTTP interface. Each route renders the result of a function that the command line also calls."""

import io
import logging
import secrets
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.middleware.sessions import SessionMiddleware

from ...models.errors import ConflictError, InputError, NotFoundError, SmogcastError, UnavailableError
from ...state import alerts, bulletins, metadata
from ...state.store import Store
from ..accounts import SESSION_LIFETIME
from ..alerts import cap
from ..alerts.open_alerts import list_open_alerts, tabulate_alerts
from ..explanation.rows import list_explanation_rows
from ..explanation.what_if import list_what_if_rows
from ..health.checks import is_healthy, run_health_checks
from ..outlook import Outlook
from ..reports.morning import render_morning_page
from ..reports.redaction import REDACTED_DETAIL, redact_alert_rows, redact_checks, redact_record
from ..settings import Settings
from ..spatial import export
from ..spatial.outlook import SpatialOutlook
from ..spatial.rows import list_requested_rows
from ..text import write_csv
from . import metrics
from .atom import render_atom_feed
from .console.app import create_console_app
from .query import validate_query
from .security import RESPONSE_HEADERS, AuthenticationMiddleware, create_inline_policy, is_exposed, is_loopback

log = logging.getLogger(__name__)

TableFormat = Literal["json", "csv"]
Day = Annotated[int, Query(ge=0, le=2)]
TABLE_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"application/json": {}, "text/csv": {}}}}
CLIENT_ERROR_STATUS_CODES = {InputError: 422, NotFoundError: 404, ConflictError: 409}
"""The response quotes the message of these errors. Any other `SmogcastError` gives 503, without its message."""


def create_app(settings: Settings, get_time: Callable[[], datetime] = lambda: datetime.now(UTC)) -> FastAPI:
    """Return the application, with the console mounted. It opens the store anew for each request.

    Its `state.refresh` fills the console's caches ahead of the next request.

    A route's `name` determines its operation id in /openapi.json, and its docstring is published there.
    """
    app = FastAPI(
        title="smogcast",
        version=version("smogcast"),
        # The interactive documentation would load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(validate_query)],
    )
    console = create_console_app(settings, get_time)
    app.mount("/console", console)
    app.state.refresh = console.state.console.refresh
    app.add_middleware(AuthenticationMiddleware, settings=settings, get_time=get_time)
    app.add_middleware(
        SessionMiddleware,
        secret_key=_load_session_key(settings),
        # Browsers share cookies among the ports of a host.
        session_cookie=f"smogcast_{settings.http.port}",
        max_age=int(SESSION_LIFETIME.total_seconds()),
        https_only=is_exposed(settings.http),
    )
    if settings.http.names or (is_loopback(settings.http.host) and ":" not in settings.http.host):
        # Prevents DNS rebinding, by which a web page could read the responses under its own host name.
        allowed_hosts = ["localhost", "127.0.0.1", settings.http.host, *settings.http.names]
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    app.add_exception_handler(SmogcastError, _handle_error)
    # One rendering at a time, so that requests cannot starve the tick of CPU time.
    render_lock = Lock()

    def open_store() -> Store:
        try:
            return Store.existing(settings.store)
        except SmogcastError as error:
            # A missing store is the server's condition, not a mistake in the request.
            raise UnavailableError(str(error)) from error

    @lru_cache(maxsize=1)
    def render_cached_page(*cache_key: object) -> str:
        with open_store() as store:
            return render_morning_page(store, settings, get_time())

    @app.get("/", name="page", response_class=HTMLResponse)
    def get_morning_page() -> Response:
        """The morning page."""
        now = get_time()
        current_minute = now.replace(second=0, microsecond=0)
        with render_lock, open_store() as store:
            bulletin = bulletins.find_current_header(store, now.timestamp())
            store_version = repr((metadata.LAST_TICK.get(store), list_open_alerts(store, now), bulletin))
            page = render_cached_page(current_minute, store_version)
        return HTMLResponse(page, headers=RESPONSE_HEADERS | {"Content-Security-Policy": create_inline_policy(page)})

    @app.get("/console", include_in_schema=False)
    def redirect_to_console() -> Response:
        # Starlette's own redirect is absolute, and would have the wrong scheme behind a proxy.
        return RedirectResponse("/console/", 303)

    @app.get("/forecast.{kind}", name="forecast", responses=TABLE_RESPONSES)
    def get_daily_forecast(kind: TableFormat, day: Day = 1, bulletin: bool = False) -> Response:
        """Guidance in µg/m³ and chances, by station and pollutant. `day` 1 is tomorrow. Mind the column `stale`."""
        with open_store() as store:
            outlook = Outlook.newest(store, get_time(), bulletin=bulletin)
        return _make_table_response(outlook.daily_rows(day), kind)

    @app.get("/hourly.{kind}", name="hourly", responses=TABLE_RESPONSES)
    def get_hourly_forecast(kind: TableFormat, station: str | None = None, bulletin: bool = False) -> Response:
        """The mean and deciles of the next 72 hours, in µg/m³, for one station or all. Mind the column `stale`."""
        with open_store() as store:
            outlook = Outlook.newest(store, get_time(), bulletin=bulletin)
        if station and not any(station in summary.region.station_ids for summary in outlook.summaries):
            raise NotFoundError(f"There is no station {station!r}. /forecast.json lists the station ids.")
        return _make_table_response(outlook.iter_hourly_rows(station), kind)

    def load_spatial_outlook(bulletin: bool) -> SpatialOutlook:
        with open_store() as store:
            return SpatialOutlook.load(store, settings, Outlook.newest(store, get_time(), bulletin=bulletin))

    @app.get("/places.{kind}", name="places", responses=TABLE_RESPONSES)
    def get_place_forecast(kind: TableFormat, at: str | None = None, day: Day = 1, bulletin: bool = False) -> Response:
        """Background air at every place and area, or `at` one name or `LAT,LON`. Mind the column `stale`."""
        with render_lock:
            return _make_table_response(list_requested_rows(load_spatial_outlook(bulletin), at, [day]), kind)

    @app.get("/explanation.{kind}", name="explanation", responses=TABLE_RESPONSES)
    def get_explanation(kind: TableFormat, day: Day = 1, bulletin: bool = False) -> Response:
        """Each daily mean as a usual day plus one part for each cause, in µg/m³, with the day's weather."""
        with open_store() as store:
            outlook = Outlook.newest(store, get_time(), bulletin=bulletin)
        return _make_table_response(list_explanation_rows(outlook, day), kind)

    @app.get("/what-if.{kind}", name="what_if", responses=TABLE_RESPONSES)
    def get_what_if(kind: TableFormat, day: Day = 1, bulletin: bool = False) -> Response:
        """Each daily mean with Sunday's traffic, and the kerbside increment. It is no emission model."""
        return _make_table_response(list_what_if_rows(load_spatial_outlook(bulletin), day), kind)

    @app.get("/map.geojson", name="map_geojson")
    def get_geojson_map(day: Day = 1, bulletin: bool = False) -> Response:
        """The grid of background air, with the areas, places and stations."""
        with render_lock:
            return _make_response(export.encode_geojson(load_spatial_outlook(bulletin), day), "application/geo+json")

    @app.get("/map.nc", name="map_netcdf")
    def get_netcdf_map(bulletin: bool = False) -> Response:
        """The grid of background air for three days, as NetCDF with the CF conventions."""
        with render_lock:
            return _make_response(export.encode_netcdf(load_spatial_outlook(bulletin)), "application/x-netcdf")

    @app.get("/alerts.atom", name="feed")
    def get_alert_feed(request: Request) -> Response:
        """An Atom feed of the approved CAP messages that have not expired."""

        def get_message_url(message_id: str) -> str:
            return str(request.url_for("message", name=message_id))

        with open_store() as store:
            document = render_atom_feed(store, settings, get_time(), str(request.url_for("feed")), get_message_url)
        return _make_response(document, "application/atom+xml")

    @app.get("/alerts.{kind}", name="alert_rows", responses=TABLE_RESPONSES)
    def get_alerts(kind: TableFormat, include_closed: Annotated[bool, Query(alias="all")] = False) -> Response:
        """Open alerts, approved or not; with `all`, past messages too. Never a rejected one, a name or a reason."""
        now = get_time()
        with open_store() as store:
            rows = tabulate_alerts(store, now, include_closed=include_closed)
        return _make_table_response(redact_alert_rows(rows), kind)

    @app.get("/cap/{name}.xml", name="message")
    def get_cap_message(name: str) -> Response:
        """One approved message in CAP 1.2."""
        with open_store() as store:
            for record in alerts.list_published_records(store):
                if record.message.id == name:
                    document = cap.render_cap_document(store, redact_record(record), settings)
                    return _make_response(document, "application/cap+xml")
        raise NotFoundError("There is no approved alert with this id.")

    @app.get("/health", name="checks", responses={503: {"description": "A check is failing"}})
    def get_health() -> Response:
        """The checks of `smogcast status`, without the details that may be private."""
        with open_store() as store:
            checks = redact_checks(run_health_checks(store, settings, get_time()))
        body = {"healthy": is_healthy(checks), "checks": [check._asdict() for check in checks]}
        return JSONResponse(body, 200 if body["healthy"] else 503, RESPONSE_HEADERS)

    @app.get("/metrics", name="prometheus")
    def get_metrics() -> Response:
        """Prometheus metrics."""
        with open_store() as store:
            return _make_response(metrics.render_metrics(store, settings, get_time()), metrics.MEDIA_TYPE)

    return app


def _handle_error(_: Request, error: Exception) -> Response:
    for error_type, status_code in CLIENT_ERROR_STATUS_CODES.items():
        if isinstance(error, error_type):
            return JSONResponse({"detail": str(error)}, status_code, RESPONSE_HEADERS)
    # The message may name a path on the server, so it goes only to the log.
    log.warning("An HTTP request failed: %s", error)
    return JSONResponse({"detail": f"The data is not available. {REDACTED_DETAIL}"}, 503, RESPONSE_HEADERS)


def _load_session_key(settings: Settings) -> str:
    """Return the key that signs cookies. It is kept in the store, so that sessions survive a restart."""
    with Store(settings.store) as store, store.transaction():
        if not metadata.SESSION_KEY.get(store):
            metadata.SESSION_KEY.set(store, secrets.token_urlsafe(32))
        return metadata.SESSION_KEY.get(store)


def _make_response(content: bytes | str, media_type: str) -> Response:
    return Response(content, headers=RESPONSE_HEADERS, media_type=media_type)


def _make_table_response(rows: Iterable[Mapping[str, Any]], table_format: TableFormat) -> Response:
    if table_format == "json":
        return _make_response(msgspec.json.encode(list(rows)), "application/json")
    buffer = io.StringIO()
    write_csv(list(rows), buffer)
    return _make_response(buffer.getvalue(), "text/csv")
