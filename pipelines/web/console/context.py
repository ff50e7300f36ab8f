"""One request to the console: its user, its input, and the rendering of its page."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from math import isfinite
from typing import NamedTuple
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse

from ....models.alerts.records import AlertRecord
from ....models.errors import InputError
from ....state import alerts, bulletins
from ....state.store import Store
from ....state.users import User
from ...actions.context import ActionContext
from ...bulletins.draft import GuidanceChange, find_guidance_changes, get_deadline, load_baseline
from ...bulletins.guidance import Guidance
from ...settings import Settings
from .state import ConsoleState
from .templating import templates

PAGE_SIZE = 40
MAX_INTEGER = 10**7
CSRF_KEY = "csrf"
FLASH_KEY = "flash"


class Redirect(NamedTuple):
    """The result of a form: where to go, and the confirmation to show there."""

    location: str
    message: str = ""


class Page[T](NamedTuple):
    """One page of a list. A URL is None at that end of the list."""

    items: Sequence[T]
    previous_url: str | None
    next_url: str | None


class BulletinStatus(NamedTuple):
    """`header` is today's last version, and `deadline` the Unix time at which it is due."""

    header: bulletins.BulletinHeader | None
    deadline: float
    is_late: bool
    changes: list[GuidanceChange]


@dataclass
class RequestContext:
    """Everything that a view or a form handler needs.

    Attributes:
        settings: With the time zone resolved.
        user: None until the request is authenticated.
        form: The submitted fields. After an `error` they fill the form again, so that nothing typed is lost.
    """

    request: Request
    state: ConsoleState
    store: Store
    settings: Settings
    now: datetime
    user: User | None
    form: dict[str, str] = field(default_factory=dict)
    error: str = ""

    @property
    def user_name(self) -> str:
        assert self.user
        return self.user.name

    @property
    def index_scale(self) -> str:
        return (self.user and self.user.index_scale) or self.settings.index

    @property
    def action(self) -> ActionContext:
        return ActionContext(self.store, self.settings, self.now)

    @cached_property
    def guidance(self) -> Guidance:
        """A page can lag a few seconds behind a tick. A form always acts on the newest guidance."""
        get_guidance = self.state.load_guidance if self.request.method == "POST" else self.state.get_guidance
        return get_guidance(self.store, self.settings, self.now)

    @cached_property
    def pending_alerts(self) -> list[AlertRecord]:
        return alerts.list_pending_records(self.store, self.now.timestamp())

    @cached_property
    def bulletin_status(self) -> BulletinStatus:
        today = self.guidance.days[0]
        header = bulletins.find_current_header(self.store, self.now.timestamp())
        if header and header.day != today.isoformat():
            header = None
        deadline = get_deadline(today, self.settings)
        is_late = self.now.timestamp() >= deadline and not (header and header.signed_by)
        changes = find_guidance_changes(load_baseline(self.store, today, self.now), self.guidance)
        return BulletinStatus(header, deadline, is_late, changes)

    def get_text(self, name: str, default: str = "") -> str:
        """Return a field of the form, or else a query parameter."""
        return self.form.get(name, self.request.query_params.get(name, default)).strip()

    def get_integer(self, name: str, default: int = 0, maximum: int = MAX_INTEGER) -> int:
        text = self.get_text(name, str(default))
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) <= maximum):
            raise InputError(f"`{name}` must be a whole number from 0 to {maximum}.")
        return int(text)

    def get_number(self, name: str) -> float | None:
        """Return a number with a decimal point or comma; None if the field is empty."""
        text = self.get_text(name)
        if not text:
            return None
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = float("nan")
        if not isfinite(value):
            raise InputError(f"Give the {name} as a number, such as 85.")
        return value

    def get_date(self, name: str) -> date:
        try:
            return date.fromisoformat(self.get_text(name))
        except ValueError:
            raise InputError(f"Give the {name.replace('_', ' ')} as a date, such as 2024-01-31.") from None

    @property
    def page_offset(self) -> int:
        return self.get_integer("page") * PAGE_SIZE

    def create_page[T](self, items: Sequence[T]) -> Page[T]:
        """Return the requested page, given the items from `page_offset` on. One item beyond the page is enough."""
        number = self.get_integer("page")

        def get_url(page_number: int) -> str:
            return f"?{urlencode({**self.request.query_params, 'page': page_number})}"

        next_url = get_url(number + 1) if len(items) > PAGE_SIZE else None
        return Page(items[:PAGE_SIZE], get_url(number - 1) if number else None, next_url)

    def render(self, template_name: str, **variables: object) -> HTMLResponse:
        session = self.request.session
        if CSRF_KEY not in session:
            session[CSRF_KEY] = secrets.token_urlsafe(24)
        page = templates.get_template(f"{template_name}.html.j2").render(
            context=self,
            timezone=self.settings.timezone,
            can_write=bool(self.user and self.user.role == "forecaster"),
            csrf_token=session[CSRF_KEY],
            nonce=secrets.token_urlsafe(12),
            flash=session.pop(FLASH_KEY) if FLASH_KEY in session else "",
            **variables,
        )
        return HTMLResponse(page)
