"""An alert message together with its approval state, and its representation as a table row."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypedDict

from ..hours import iso
from .messages import AlertMessage, MessageAction
from .rules import ThresholdKind

ApprovalStatus = Literal["pending", "approved", "rejected", "expired", "internal", "muted"]
"""An `internal` message is for the operator only. A `muted` one followed a manual cancellation and was not sent."""


class AlertRow(TypedDict):
    """One message in tables, JSON and webhooks. Times are ISO 8601 in UTC; station ids are joined with `; `."""

    id: str
    short_id: str
    episode: str
    issued: str
    action: MessageAction
    open: bool
    zone: str
    pollutant: str
    kind: ThresholdKind
    rule: str
    label: str
    threshold: float
    start: str
    end: str
    observed: bool
    chance: float | None
    peak: float | None
    stations: str
    silent: str
    suspect: str
    note: str
    author: str
    approval: ApprovalStatus
    decided_by: str
    decided: str | None
    reason: str
    exercise: bool


@dataclass(frozen=True)
class AlertRecord:
    """A stored message. The `*_at` fields are Unix seconds.

    Attributes:
        sequence_number: The position among all messages in the store.
        region: The name of the region, or None in a manual episode, which a forecaster raised.
        exercise: Whether the episode is an exercise.
        approval: The stored status. `get_approval` also accounts for expiry.
    """

    message: AlertMessage
    sequence_number: int
    region: str | None
    issue_hour: int
    exercise: bool
    issued_at: float
    expires_at: float
    approval: ApprovalStatus
    decided_by: str = ""
    decided_at: float | None = None
    reason: str = ""
    reminder_count: int = 0

    @property
    def short_id(self) -> str:
        """An id such as `A12`, which is unique within one store."""
        return f"A{self.sequence_number}"

    def is_open(self, now: float) -> bool:
        """Return whether the episode is open at `now`. A manual episode closes on cancellation or at `expires_at`."""
        return self.message.is_open and (self.region is not None or now < self.expires_at)

    def get_approval(self, now: float) -> ApprovalStatus:
        """Return the status at the Unix time `now`. A pending message expires at `expires_at`."""
        if self.approval == "pending" and now >= self.expires_at:
            return "expired"
        return self.approval

    def is_pending(self, now: float) -> bool:
        """Return whether the message can be approved or rejected at the Unix time `now`."""
        return self.get_approval(now) == "pending"

    def to_row(self, now: float) -> AlertRow:
        message = self.message
        threshold = message.threshold
        return {
            "id": message.id,
            "short_id": self.short_id,
            "episode": message.episode_id,
            "issued": format_timestamp(self.issued_at),
            "action": message.action,
            "open": self.is_open(now),
            "zone": message.zone,
            "pollutant": threshold.pollutant,
            "kind": threshold.kind,
            "rule": threshold.id,
            "label": threshold.label,
            "threshold": threshold.value,
            "start": iso(message.start_hour, message.hour_shift_seconds),
            "end": iso(message.stop_hour, message.hour_shift_seconds),
            "observed": message.is_observed,
            "chance": message.probability,
            "peak": message.peak,
            "stations": "; ".join(station.id for station in message.stations),
            "silent": "; ".join(station.id for station in message.silent_stations),
            "suspect": "; ".join(station.id for station in message.suspect_stations),
            "note": message.note,
            "author": message.author,
            "approval": self.get_approval(now),
            "decided_by": self.decided_by,
            "decided": format_timestamp(self.decided_at) if self.decided_at else None,
            "reason": self.reason,
            "exercise": bool(self.exercise),
        }


def format_timestamp(unix_seconds: float) -> str:
    return f"{datetime.fromtimestamp(unix_seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
