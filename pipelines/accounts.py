"""Managing the console's accounts, and checking their passwords. `actor` is the name for the audit log."""

import re
from datetime import datetime, timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from ..models.errors import ConflictError, InputError, NotFoundError
from ..state import audit, users
from ..state.store import Store
from ..state.users import Role, User

NAME_PATTERN = re.compile(r"\w(?:[\w .@'-]{0,58}[\w.])?")
MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 1000
SESSION_LIFETIME = timedelta(hours=12)
LINK_LIFETIME = timedelta(hours=12)

_hasher = PasswordHasher()


def hash_password(password: str) -> str:
    """Raises `InputError` if `password` is too short or too long."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise InputError(f"Choose a password of {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH:,} characters.")
    return _hasher.hash(password)


def authenticate_user(store: Store, name: str, password: str) -> User | None:
    """Return the user if `password` is theirs. The time taken does not show whether `name` exists."""
    user = users.find_user(store, name)
    password_hash = user.password_hash if user else ""
    try:
        _hasher.verify(password_hash or _get_placeholder_hash(), password[: MAX_PASSWORD_LENGTH + 1])
    except VerificationError:
        return None
    return user if password_hash else None


@cache
def _get_placeholder_hash() -> str:
    return _hasher.hash("")


def add_user(store: Store, name: str, role: Role, password: str | None, actor: str, now: datetime) -> None:
    """Create an account. Without a `password`, only a token or a sign-in link can authenticate it.

    Raises:
        InputError: `name` or `password` is invalid.
        ConflictError: `name` exists, in any letter case.
    """
    if not NAME_PATTERN.fullmatch(name):
        raise InputError("A user name has up to 60 letters, digits, spaces and the characters . @ ' - _.")
    password_hash = "" if password is None else hash_password(password)
    with store.transaction():
        if users.find_user(store, name):
            raise ConflictError(f"The user {name} exists already.")
        users.save_user(store, User(name, role, password_hash))
        audit.record_action(store, now, actor, "user.add", name, role)


def change_password(store: Store, name: str, password: str, actor: str, now: datetime) -> None:
    """Set the password, and end the user's sessions, tokens and links."""
    password_hash = hash_password(password)
    with store.transaction():
        user = get_user(store, name)
        users.save_user(store, user._replace(password_hash=password_hash))
        users.revoke_credentials(store, name)
        audit.record_action(store, now, actor, "user.password", user.name)


def change_role(store: Store, name: str, role: Role, actor: str, now: datetime) -> None:
    with store.transaction():
        user = get_user(store, name)
        users.save_user(store, user._replace(role=role))
        audit.record_action(store, now, actor, "user.role", user.name, role)


def remove_user(store: Store, name: str, actor: str, now: datetime) -> None:
    with store.transaction():
        user = get_user(store, name)
        users.delete_user(store, name)
        audit.record_action(store, now, actor, "user.remove", user.name)


def create_token(store: Store, name: str, actor: str, now: datetime) -> str:
    """Return a new token for the read-only HTTP interface. It replaces the user's previous one."""
    with store.transaction():
        user = get_user(store, name)
        users.revoke_credentials(store, name, "token")
        audit.record_action(store, now, actor, "user.token", user.name)
        return users.create_credential(store, user.name, "token", None)


def create_sign_in_secret(store: Store, name: str, now: datetime) -> str:
    """Return the secret of a sign-in link, which works once within `LINK_LIFETIME`."""
    return users.create_credential(store, get_user(store, name).name, "link", (now + LINK_LIFETIME).timestamp())


def start_session(store: Store, user: User, now: datetime) -> str:
    """Return the secret of a new session, which ends after `SESSION_LIFETIME`."""
    with store.transaction():
        users.delete_expired_credentials(store, now.timestamp())
        audit.record_action(store, now, user.name, "session.start")
        return users.create_credential(store, user.name, "session", (now + SESSION_LIFETIME).timestamp())


def get_user(store: Store, name: str) -> User:
    user = users.find_user(store, name)
    if user is None:
        raise NotFoundError(f"There is no user {name}. `smogcast users` lists them.")
    return user
