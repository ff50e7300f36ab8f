"""Excluding a period of faulty readings, and undoing that. Both take effect at the next tick."""

from datetime import datetime, timedelta

from ...models.core.region import Exclusion
from ...models.errors import ConflictError, InputError, NotFoundError
from ...models.hours import iso, to_hour
from ...state import audit, exclusions, progress
from ..text import sanitise_line, suggest_close_match
from .context import ActionContext

MAX_REASON_LENGTH = 500
MAX_DISTANCE = timedelta(days=3660)
"""The furthest that a bound may lie from the present."""


def exclude_readings(
    context: ActionContext, station: str, variable: str | None, start: datetime, end: datetime, reason: str, author: str
) -> None:
    """Exclude the hours from `start` to `end`, of one `variable` or of all. `station` is an id or a unique name.

    Raises:
        InputError: An argument is invalid.
        ConflictError: The same exclusion exists.
    """
    store = context.store
    regions = [entry.region for entry in progress.list_region_progress(store)]
    candidates = [(region, other) for region in regions for other in region.stations]
    matches = [pair for pair in candidates if pair[1].id == station]
    matches = matches or [pair for pair in candidates if station and pair[1].name.casefold() == station.casefold()]
    if len(matches) != 1:
        hint = suggest_close_match(station, (other.name or other.id for _, other in candidates))
        raise InputError(f"{station!r} is not the id or the name of exactly one station.{hint}")
    region, match = matches[0]
    if variable and variable not in region.measured_variables:
        raise InputError(f"{station} does not measure {variable}.")
    if not context.now - MAX_DISTANCE < start < end < context.now + MAX_DISTANCE:
        raise InputError("Give a start before the end, and both within ten years of now.")
    reason = sanitise_line(reason).strip()
    if not reason or len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"Give a reason of 1 to {MAX_REASON_LENGTH} characters.")
    exclusion = Exclusion(match.id, variable, to_hour(start), to_hour(end - timedelta(seconds=1)) + 1)
    with store.transaction():
        if any(stored.exclusion == exclusion for stored in exclusions.list_exclusions(store)):
            raise ConflictError("That period is excluded already.")
        exclusions.add_exclusion(store, exclusion, reason, author)
        audit.record_action(store, context.now, author, "exclusion.add", _describe_exclusion(exclusion), reason)


def undo_exclusion(context: ActionContext, number: int, author: str) -> None:
    """Raises `NotFoundError` if there is no exclusion with `number`."""
    store = context.store
    with store.transaction():
        stored = next((stored for stored in exclusions.list_exclusions(store) if stored.number == number), None)
        if stored is None:
            raise NotFoundError("That exclusion has been undone already.")
        exclusions.delete_exclusion(store, number)
        audit.record_action(store, context.now, author, "exclusion.undo", _describe_exclusion(stored.exclusion))


def _describe_exclusion(exclusion: Exclusion) -> str:
    period = f"{iso(exclusion.start_hour)} to {iso(exclusion.stop_hour)}"
    return f"{exclusion.station} {exclusion.variable or 'all variables'} {period}"
