"""Response headers, host names, and the authentication of the read-only interface."""

import re
from base64 import b64encode
from collections.abc import Callable
from datetime import datetime
from hashlib import sha256
from ipaddress import ip_address

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ...models.errors import SmogcastError
from ...state import users
from ...state.store import Store
from ..settings import HttpSettings, Settings

RESPONSE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
BASE_POLICY = "default-src 'none'; base-uri 'none'; img-src 'self' data:"
SESSION_SECRET_KEY = "secret"
"""The key in the session cookie of the secret that `credentials` holds the digest of."""
UNAUTHENTICATED_PATH_PATTERN = re.compile(r"/(health|metrics|alerts\.atom|cap/[^/]+|console(/.*)?)")
"""Health, metrics and released alerts. The console authenticates its own requests."""
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_exposed(http: HttpSettings) -> bool:
    """Return whether other machines are meant to reach the server, directly or through a proxy."""
    return bool(http.names) or not is_loopback(http.host)


def create_inline_policy(page: str) -> str:
    """Return a content security policy that allows only the inline style and script of the escaped `page`."""
    directives = [BASE_POLICY, "form-action 'none'"]
    for tag in ("style", "script"):
        contents = re.findall(rf"<{tag}>(.*?)</{tag}>", page, re.DOTALL)
        digests = [b64encode(sha256(content.encode()).digest()).decode() for content in contents]
        directives.append(" ".join([f"{tag}-src", *(f"'sha256-{digest}'" for digest in digests)]))
    return "; ".join(directives)


class AuthenticationMiddleware:
    """Requires a session or a token for unreleased content, unless the request is from this machine."""

    def __init__(self, app: ASGIApp, settings: Settings, get_time: Callable[[], datetime]) -> None:
        self._app = app
        self._settings = settings
        self._get_time = get_time

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not UNAUTHENTICATED_PATH_PATTERN.fullmatch(scope["path"]):
            request = Request(scope)
            if not self._is_local(request) and not await run_in_threadpool(self._is_authenticated, request):
                detail = "Sign in at /console, or send a token from `smogcast users token` as a bearer token."
                app = JSONResponse({"detail": detail}, 401, RESPONSE_HEADERS | {"WWW-Authenticate": "Bearer"})
                if scope["path"] == "/":
                    app = RedirectResponse("/console/", 303, RESPONSE_HEADERS)
        await app(scope, receive, send)

    def _is_local(self, request: Request) -> bool:
        is_proxied = any(name in request.headers for name in PROXY_HEADERS)
        return is_loopback(self._settings.http.host) and is_loopback(request.url.hostname or "") and not is_proxied

    def _is_authenticated(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        timestamp = self._get_time().timestamp()
        try:
            with Store.existing(self._settings.store) as store:
                if scheme.lower() == "bearer":
                    return users.find_credential_owner(store, token.strip(), "token", timestamp) is not None
                secret = request.session.get(SESSION_SECRET_KEY, "")
                return users.find_credential_owner(store, secret, "session", timestamp) is not None
        except SmogcastError:  # `/health` reports the state of the store
            return False
