"""The public site's server. Its only content is the result of `render_site`."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePosixPath
from threading import Lock

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ...models.errors import SmogcastError
from ...state.store import Store
from ..local_time import resolve_timezone
from ..public.site import MEDIA_TYPES, ReleaseKey, load_release, read_release_key, render_site
from ..settings import Settings
from .security import BASE_POLICY

SITE_HEADERS = {
    # A cache must ask again each time, or it could show an expired bulletin.
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        f"{BASE_POLICY}; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class SiteCache:
    """The site's files, which are rendered again only when the release changes. It is thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = Lock()
        self._key: ReleaseKey | None = None
        self._files: dict[str, bytes] = {}

    def get_files(self, store: Store, now: datetime) -> dict[str, bytes]:
        settings = resolve_timezone(store, self._settings)
        key = read_release_key(store, settings, now)
        with self._lock:
            if key != self._key:
                self._files = render_site(load_release(store, settings, key), settings)
                self._key = key
            return self._files


def create_file_response(files: dict[str, bytes], name: str) -> Response:
    name = name or "index.html"
    if name not in files:
        return PlainTextResponse("Not found", 404, SITE_HEADERS)
    return Response(files[name], headers=SITE_HEADERS, media_type=MEDIA_TYPES[PurePosixPath(name).suffix])


def create_public_app(settings: Settings, get_time: Callable[[], datetime] = lambda: datetime.now(UTC)) -> Starlette:
    """Return the application. Its `state.refresh` renders the site ahead of the next request."""
    cache = SiteCache(settings)

    def get_files() -> dict[str, bytes]:
        with Store.existing(settings.store) as store:
            return cache.get_files(store, get_time())

    def get_file(request: Request) -> Response:
        try:
            response = create_file_response(get_files(), request.path_params["name"])
        except SmogcastError as error:
            log.warning("The public site failed: %s", error)
            return PlainTextResponse("No forecast is available at the moment.", 503, SITE_HEADERS)
        response.headers["Access-Control-Allow-Origin"] = "*"
        return response

    app = Starlette(routes=[Route("/{name:path}", get_file)])
    app.state.refresh = get_files
    return app
