"""The steps that every request to the console passes: authentication, CSRF protection, roles and idempotence."""

import json
import logging
import secrets
import sqlite3
from collections.abc import Callable
from typing import Literal
from urllib.parse import parse_qsl

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from ....models.errors import ConflictError, InputError, NotFoundError, SmogcastError
from ....state import users
from ....state.store import Store
from ...actions.context import ActionContext, distribute_messages
from ...local_time import resolve_timezone
from ...options import use_option_formatter
from ..security import BASE_POLICY, RESPONSE_HEADERS, SESSION_SECRET_KEY
from .context import CSRF_KEY, FLASH_KEY, Redirect, RequestContext
from .state import ConsoleState

MAX_FORM_BYTES = 400_000
MAX_FORM_FIELDS = 200
STATUS_CODES = {InputError: 422, NotFoundError: 404, ConflictError: 409}
CONSOLE_HEADERS = RESPONSE_HEADERS | {
    "Content-Security-Policy": (
        f"{BASE_POLICY}; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}
PROSE_FIELDS = ("text", "note", "reason")
"""The fields, by the part of their name before any colon, that are shown again if their form cannot be applied."""

type Access = Literal["anyone", "viewer", "forecaster"]
type View = Callable[[RequestContext], Response]
type FormHandler = Callable[[RequestContext], Redirect]

log = logging.getLogger(__name__)


def create_page_route(path: str, view: View, access: Access = "viewer") -> Route:
    async def respond(request: Request) -> Response:
        return await run_in_threadpool(_respond, request, view, access, None)

    return Route(path, respond, methods=["GET"])


def create_post_route(path: str, view: View, access: Access) -> Route:
    """Return a route that passes a form with a valid CSRF token to `view`."""

    async def respond(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                return PlainTextResponse("The form is too large. Go back and shorten it.", 413, CONSOLE_HEADERS)
        try:
            fields = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=MAX_FORM_FIELDS)
        except ValueError:
            return PlainTextResponse("The form cannot be read.", 400, CONSOLE_HEADERS)
        return await run_in_threadpool(_respond, request, view, access, dict(fields))

    return Route(path, respond, methods=["POST"])


def create_form_route(path: str, handler: FormHandler, form_view: View, access: Access = "forecaster") -> Route:
    """Return a route that applies a form once, in one transaction. After an error it shows `form_view` again."""

    def apply_form(context: RequestContext) -> Response:
        store = context.store
        # Each rendering of a form has its own nonce, so only a repetition has the same fields.
        submission = json.dumps([context.request.url.path, sorted(context.form.items())])
        try:
            with store.transaction():
                if location := users.find_submission(store, submission):
                    return create_redirect(context, Redirect(location, "Done. The second click changed nothing."))
                redirect = handler(context)
                users.record_submission(store, submission, redirect.location, context.now.timestamp())
        except (InputError, NotFoundError, ConflictError) as error:
            context.error = str(error)
            response = form_view(context)
            response.status_code = _get_status_code(error)
            return response
        finally:
            context.state.discard_snapshot()
        response = create_redirect(context, redirect)
        response.background = BackgroundTask(_distribute_messages, context.state)
        return response

    return create_post_route(path, apply_form, access)


def create_redirect(context: RequestContext, redirect: Redirect) -> Response:
    if redirect.message:
        context.request.session[FLASH_KEY] = redirect.message
    return RedirectResponse(redirect.location, 303)


def render_sign_in(context: RequestContext, status_code: int) -> Response:
    """Show the sign-in form in place of the requested page, with any text that was submitted."""
    url = context.request.url
    is_page = context.request.method == "GET" and "sign-in" not in url.path
    next_path = f"{url.path}?{url.query}".rstrip("?") if is_page else context.form.get("next", "/console/")
    response = context.render("sign_in", next_path=next_path, unsaved_texts=_list_unsaved_texts(context))
    response.status_code = status_code
    return response


def render_error(context: RequestContext, message: str, status_code: int) -> Response:
    context.error = message
    response = context.render("error", unsaved_texts=_list_unsaved_texts(context))
    response.status_code = status_code
    return response


def _respond(request: Request, view: View, access: Access, form: dict[str, str] | None) -> Response:
    state: ConsoleState = request.app.state.console
    now = state.get_time()
    try:
        with Store.existing(state.settings.store) as store, use_option_formatter(_format_as_label):
            secret = request.session.get(SESSION_SECRET_KEY, "")
            user = users.find_credential_owner(store, secret, "session", now.timestamp())
            settings = resolve_timezone(store, state.settings)
            context = RequestContext(request, state, store, settings, now, user, form or {})
            response = _check_access(context, access, is_post=form is not None) or _call_view(context, view)
    except (SmogcastError, sqlite3.OperationalError) as error:
        log.warning("A request to the console failed: %s", error)
        response = PlainTextResponse("The store is not available. Run `smogcast status` on the server.", 503)
    for name, value in CONSOLE_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _check_access(context: RequestContext, access: Access, *, is_post: bool) -> Response | None:
    """Return the response that refuses the request, or None if it may proceed."""
    request = context.request
    if access != "anyone" and context.user is None:
        if is_post or SESSION_SECRET_KEY in request.session:
            context.error = "Your session has ended. Sign in again." + (" Nothing was saved." if is_post else "")
        return render_sign_in(context, 401)
    if is_post:
        expected_token = request.session.get(CSRF_KEY, "")
        is_valid = expected_token and secrets.compare_digest(expected_token.encode(), context.get_text("csrf").encode())
        if not is_valid or request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
            if context.user is None:
                context.error = "The form had expired. Try again. From another machine, the console needs HTTPS."
                return render_sign_in(context, 403)
            return render_error(context, "This form is out of date, so nothing was saved. Open its page again.", 403)
    if access == "forecaster" and context.user and context.user.role != "forecaster":
        return render_error(context, "Your account can only read. A forecaster can make this change.", 403)
    return None


def _call_view(context: RequestContext, view: View) -> Response:
    try:
        return view(context)
    except (InputError, NotFoundError, ConflictError) as error:
        return render_error(context, context.error or str(error), _get_status_code(error))


def _get_status_code(error: SmogcastError) -> int:
    return next(code for error_type, code in STATUS_CODES.items() if isinstance(error, error_type))


def _list_unsaved_texts(context: RequestContext) -> list[str]:
    return [text for name, text in context.form.items() if name.partition(":")[0] in PROSE_FIELDS and text.strip()]


def _format_as_label(name: str, value: str | None) -> str:
    return name if value is None else f"{name} {value}"


def _distribute_messages(state: ConsoleState) -> None:
    """Send what a form has queued, after its response. The service repeats this each minute."""
    try:
        with Store.existing(state.settings.store) as store:
            distribute_messages(ActionContext(store, resolve_timezone(store, state.settings), state.get_time()))
    except (SmogcastError, sqlite3.OperationalError) as error:
        log.warning("%s", error)
