"""The state that a feed's thread shares with the poller."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event


@dataclass
class PollState:
    """The progress of one poll session. Times are values of `time.monotonic`.

    Attributes:
        stop_event: Set when the service shuts down.
        poll_finished_event: Set when the recent data are stored. The backfill may still be running.
        deadline: The time by which all requests must have ended.
        awaited_events: The `poll_finished_event` of each station feed for which this weather feed is waiting.
    """

    stop_event: Event = field(default_factory=Event)
    poll_finished_event: Event = field(default_factory=Event)
    started_at: float = field(default_factory=time.monotonic)
    last_response_at: float = field(default_factory=time.monotonic)
    deadline: float = math.inf
    awaited_events: Sequence[Event] = ()
