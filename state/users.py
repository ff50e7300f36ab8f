"""Accounts, their credentials, and the forms that they have submitted. Only digests of secrets are stored."""

import secrets
from hashlib import sha256
from typing import Literal, NamedTuple

from .store import Store

Role = Literal["viewer", "forecaster"]
CredentialKind = Literal["session", "token", "link"]
USER_COLUMNS = "name, role, password_hash, index_scale"
SUBMISSION_RETENTION_SECONDS = 24 * 3600


class User(NamedTuple):
    """`password_hash` is empty if the account has no password, and `index_scale` if the settings' index applies."""

    name: str
    role: Role
    password_hash: str
    index_scale: str = ""


def save_user(store: Store, user: User) -> None:
    store.db.execute(f"REPLACE INTO users ({USER_COLUMNS}) VALUES (?, ?, ?, ?)", user)


def delete_user(store: Store, name: str) -> None:
    store.db.execute("DELETE FROM users WHERE name = ?", (name,))
    revoke_credentials(store, name)


def find_user(store: Store, name: str) -> User | None:
    row = store.db.execute(f"SELECT {USER_COLUMNS} FROM users WHERE name = ?", (name,)).fetchone()
    return User(*row) if row else None


def list_users(store: Store) -> list[User]:
    return [User(*row) for row in store.db.execute(f"SELECT {USER_COLUMNS} FROM users ORDER BY name")]


def create_credential(store: Store, name: str, kind: CredentialKind, expires_at: float | None) -> str:
    """Return a new secret that authenticates `name` until the Unix time `expires_at`."""
    secret = secrets.token_urlsafe(32)
    store.db.execute("INSERT INTO credentials VALUES (?, ?, ?, ?)", (_compute_digest(secret), kind, name, expires_at))
    return secret


def find_credential_owner(store: Store, secret: str, kind: CredentialKind, now: float) -> User | None:
    query = f"""SELECT {USER_COLUMNS} FROM credentials JOIN users ON name = user
                WHERE digest = ? AND kind = ? AND (expires_at IS NULL OR expires_at > ?)"""
    row = store.db.execute(query, (_compute_digest(secret), kind, now)).fetchone()
    return User(*row) if row else None


def delete_credential(store: Store, secret: str) -> None:
    store.db.execute("DELETE FROM credentials WHERE digest = ?", (_compute_digest(secret),))


def revoke_credentials(store: Store, name: str, kind: CredentialKind | None = None) -> None:
    """Delete the user's credentials of `kind`, or all of them."""
    store.db.execute("DELETE FROM credentials WHERE user = ? AND kind = coalesce(?, kind)", (name, kind))


def delete_expired_credentials(store: Store, now: float) -> None:
    store.db.execute("DELETE FROM credentials WHERE expires_at <= ?", (now,))


def find_submission(store: Store, form: str) -> str | None:
    """Return the location that was given in response to the serialised `form`, if it has been applied."""
    row = store.db.execute("SELECT location FROM submissions WHERE digest = ?", (_compute_digest(form),)).fetchone()
    return row[0] if row else None


def record_submission(store: Store, form: str, location: str, now: float) -> None:
    store.db.execute("DELETE FROM submissions WHERE submitted_at < ?", (now - SUBMISSION_RETENTION_SECONDS,))
    store.db.execute("INSERT INTO submissions VALUES (?, ?, ?)", (_compute_digest(form), now, location))


def _compute_digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()
