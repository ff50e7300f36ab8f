"""Signing in and out, and a user's own settings."""

from starlette.responses import Response

from ....models.alerts.indices import INDEX_SCALES
from ....models.errors import InputError
from ....state import audit, users
from ....state.users import User
from ... import accounts
from ..security import SESSION_SECRET_KEY
from .context import Redirect, RequestContext
from .routing import create_redirect, render_sign_in
from .state import ATTEMPT_WINDOW_MINUTES

MAX_NAME_LENGTH = 100
TOO_MANY_ATTEMPTS = f"There were too many attempts. Try again in {ATTEMPT_WINDOW_MINUTES} minutes."


class TooManyAttemptsError(InputError):
    """The rate limit on password attempts has been reached."""


def show_sign_in(context: RequestContext) -> Response:
    """Show the form, or use the sign-in link in the query."""
    if secret := context.get_text("link"):
        with context.store.transaction():
            user = users.find_credential_owner(context.store, secret, "link", context.now.timestamp())
            users.delete_credential(context.store, secret)
        if user:
            return _start_session(context, user, Redirect("/console/"))
        context.error = "This sign-in link has been used already, or has expired."
    return create_redirect(context, Redirect("/console/")) if context.user else render_sign_in(context, 401)


def sign_in(context: RequestContext) -> Response:
    context.user = None
    try:
        user = _check_password(context, context.get_text("name")[:MAX_NAME_LENGTH])
    except TooManyAttemptsError as error:
        context.error = str(error)
        return render_sign_in(context, 429)
    if user is None:
        context.error = "The name or the password is wrong."
        return render_sign_in(context, 401)
    next_path = context.get_text("next")
    is_console_path = next_path.startswith("/console/") and next_path.isprintable()
    return _start_session(context, user, Redirect(next_path if is_console_path else "/console/"))


def sign_out(context: RequestContext) -> Response:
    with context.store.transaction():
        users.delete_credential(context.store, context.request.session[SESSION_SECRET_KEY])
        audit.record_action(context.store, context.now, context.user_name, "session.end")
    context.request.session.clear()
    return create_redirect(context, Redirect("/console/", "You have signed out."))


def show_account(context: RequestContext) -> Response:
    return context.render("account", min_password_length=accounts.MIN_PASSWORD_LENGTH)


def choose_index(context: RequestContext) -> Response:
    scale = context.get_text("index")
    if scale not in INDEX_SCALES:
        raise InputError(f"Choose one of the indices {', '.join(INDEX_SCALES)}.")
    with context.store.transaction():
        user = accounts.get_user(context.store, context.user_name)
        users.save_user(context.store, user._replace(index_scale=scale))
    return create_redirect(context, Redirect("/console/account", "Your index is saved."))


def change_password(context: RequestContext) -> Response:
    name = context.user_name
    try:
        if _check_password(context, name) is None:
            raise InputError("The current password is wrong.")
        with context.state.password_lock:
            accounts.change_password(context.store, name, context.form.get("new_password", ""), name, context.now)
    except InputError as error:
        context.error = str(error)
        response = show_account(context)
        response.status_code = 422
        return response
    redirect = Redirect("/console/account", "Your password is changed, and your other sessions have ended.")
    return _start_session(context, accounts.get_user(context.store, name), redirect)


def _check_password(context: RequestContext, name: str) -> User | None:
    """Return the user if the form has their password. Raises `TooManyAttemptsError`."""
    state = context.state
    address = context.request.client.host if context.request.client else ""
    if not state.count_sign_in_attempt(name, address):
        raise TooManyAttemptsError(TOO_MANY_ATTEMPTS)
    with state.password_lock:
        user = accounts.authenticate_user(context.store, name, context.form.get("password", ""))
    if user:
        state.reset_sign_in_attempts(name, address)
    elif known_user := users.find_user(context.store, name):  # An unknown name may be a mistyped password.
        audit.record_action(context.store, context.now, known_user.name, "password.wrong", address)
    return user


def _start_session(context: RequestContext, user: User, redirect: Redirect) -> Response:
    session = context.request.session
    users.delete_credential(context.store, session.get(SESSION_SECRET_KEY, ""))
    session.clear()
    session[SESSION_SECRET_KEY] = accounts.start_session(context.store, user, context.now)
    return create_redirect(context, redirect)
