"""What every action receives, and the delivery that follows it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from ...models.alerts.records import AlertRecord
from ...models.errors import SmogcastError
from ...state.store import Store
from ..alerts.delivery import deliver_alerts
from ..public.site import export_site
from ..settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActionContext:
    """The store, the settings and the clock of an action.

    Attributes:
        is_rehearsal: Whether `now` is a simulated time. Only exercises can then be changed.
        on_recorded: Called with an alert's record after its commit and before delivery, which can be slow.
    """

    store: Store
    settings: Settings
    now: datetime
    is_rehearsal: bool = False
    on_recorded: Callable[[AlertRecord], None] | None = None


def distribute_messages(context: ActionContext) -> dict[str, str]:
    """Write the static site and send what is due. Return the error of each failed channel, which is retried later.

    Inside a transaction it does nothing, because the messages may yet be rolled back. Call it again after the commit.
    """
    if context.store.db.in_transaction:
        return {}
    try:
        export_site(context.store, context.settings, context.now)
    except SmogcastError as error:  # The channels must not wait for the site, which the service writes again.
        log.warning("%s", error)
    return deliver_alerts(context.store, context.settings, context.now)
