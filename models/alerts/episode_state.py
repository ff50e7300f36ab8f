"""The state machine of an alert episode: when a zone's warning opens, changes and closes.

Each function takes the `ZoneStatus` of every alerting rule for one zone and pollutant, most severe first.
"""

from copy import replace

from msgspec import field

from ..core.quality_control import LOOKBACK_HOURS
from ..core.stored import StoredRecord
from .assessment import Outcome
from .messages import AlertMessage, MessageAction, ThresholdDay, create_episode_id
from .rules import Threshold
from .zone_status import WARNING_DAYS, ZoneStatus

RELEASE_RATIO = 0.5
"""Hysteresis: a warning stays open until its probability falls below this fraction of the trigger probability."""
RELEASE_DELAY_HOURS = 3
"""Hours for which the probability must stay below that level."""
RENEWAL_INTERVAL_HOURS = 24
"""Hours after which an open warning is repeated with current values."""
EPISODE_MERGE_HOURS = 48
"""An exceedance day that starts within this many hours of the end of the last one belongs to the same episode."""
EPISODE_MERGE_PROBABILITY = 0.1
"""The probability from which a forecast day counts as an exceedance day when episodes are merged."""


class EpisodeState(StoredRecord, frozen=True):
    """The state of the latest episode of one pollutant in one zone.

    Attributes:
        last_message_hour: The issue hour of `last_message`.
        reopen_until_hour: While open, the end of the last day with a warning. Once closed, an exceedance day that
            starts before this hour reopens the episode.
        station_ids: The stations that any message of the episode has named.
        low_probability_since_hour: The issue since which the probability has stayed below the release level.
    """

    last_message: AlertMessage = field(name="said")
    last_message_hour: int = field(name="hour")
    reopen_until_hour: int = field(name="until")
    station_ids: tuple[str, ...] = field(name="stations")
    low_probability_since_hour: int | None = field(name="calm_since", default=None)


def get_episode_key(message: AlertMessage) -> tuple[str, str]:
    """Return the zone and pollutant. Each such pair has at most one `EpisodeState`."""
    return message.zone, message.threshold.pollutant


def advance_episode(
    episode_state: EpisodeState | None, zone_statuses: list[ZoneStatus], issue_hour: int, trigger_probability: float
) -> EpisodeState | None:
    """Return the episode after the issue. It has a new message if its `last_message_hour` equals `issue_hour`."""
    triggered = next(
        (
            status
            for status in zone_statuses
            if status.newly_exceeded_days or status.max_probability >= trigger_probability
        ),
        None,
    )
    if episode_state and episode_state.last_message.is_open:
        episode = _advance_open_episode(episode_state, zone_statuses, triggered, issue_hour, trigger_probability)
    elif triggered:
        episode = _open_episode(episode_state, zone_statuses, triggered, issue_hour, trigger_probability)
    elif episode_state:
        episode = episode_state
    else:
        return None
    revisions_until_hour = episode_state.reopen_until_hour if episode_state else 0
    return _add_secondary_days(episode, revisions_until_hour, zone_statuses, issue_hour, trigger_probability)


def withdraw_episode(episode_state: EpisodeState, hour: int) -> EpisodeState:
    """Close an episode without an all-clear, because its rule or its stations no longer exist."""
    return replace(
        episode_state,
        last_message=create_withdrawal_message(episode_state.last_message, hour),
        last_message_hour=hour,
        reopen_until_hour=0,
    )


def create_withdrawal_message(last_message: AlertMessage, hour: int) -> AlertMessage:
    """Return the message that withdraws the episode of `last_message` at the issue `hour`."""
    return last_message.create_closing_message("withdraw", f"{last_message.episode_id}.{hour}")


def _open_episode(
    closed_episode: EpisodeState | None,
    statuses: list[ZoneStatus],
    triggered: ZoneStatus,
    issue_hour: int,
    trigger_probability: float,
) -> EpisodeState:
    """Reopen `closed_episode` if the first day at risk is soon enough after it, or else start a new episode."""
    merge_probability = min(EPISODE_MERGE_PROBABILITY, trigger_probability)
    first_start_hour = min(
        status.get_day_start_hour(day)
        for status in statuses
        for day in status.newly_exceeded_days + status.list_days_at_risk(merge_probability)
    )
    is_reopened = closed_episode is not None and first_start_hour < closed_episode.reopen_until_hour
    return _emit_warning(closed_episode if is_reopened else None, triggered, issue_hour, "open", trigger_probability)


def _advance_open_episode(
    episode: EpisodeState,
    statuses: list[ZoneStatus],
    triggered: ZoneStatus | None,
    issue_hour: int,
    trigger_probability: float,
) -> EpisodeState:
    """Escalate, update or release an open episode. `triggered` is the most severe status that calls for a warning."""
    threshold = episode.last_message.threshold
    release_probability = trigger_probability * RELEASE_RATIO
    exceeded_until_hour = max(
        (status.get_day_start_hour(day + 1) for status in statuses for day in status.exceeded_days), default=0
    )
    if not triggered and issue_hour == exceeded_until_hour + 23:
        # Hysteresis may delay the all-clear until the last hour of the first day without an exceedance, and no longer.
        episode = replace(episode, low_probability_since_hour=exceeded_until_hour)
        release_probability = trigger_probability

    # `current` is None if the episode's rule has been changed or removed.
    current = _find_status(statuses, threshold)
    # `sustained` is the most severe status, up to the episode's severity, that is still above the release level.
    sustained = next(
        (
            status
            for status in statuses
            if status.max_probability >= release_probability
            and status.threshold.severity_rank <= threshold.severity_rank
        ),
        None,
    )
    if triggered and triggered.threshold.severity_rank > threshold.severity_rank:
        is_edited_rule = current is None and triggered.threshold.id == threshold.id
        if not is_edited_rule:
            return _emit_warning(episode, triggered, issue_hour, "escalate", trigger_probability)
    if current is None:
        successor = triggered or sustained
        if successor is None:
            return withdraw_episode(episode, issue_hour)
        return _emit_warning(episode, successor, issue_hour, "update", trigger_probability)

    if current.newly_exceeded_days or current.max_probability >= release_probability:
        if _needs_update(episode, current, issue_hour, trigger_probability):
            return _emit_warning(episode, current, issue_hour, "update", trigger_probability)
        return replace(episode, low_probability_since_hour=None)

    episode = _release_episode(episode, statuses, current, sustained, issue_hour, trigger_probability)
    if episode.last_message.is_open:
        return episode
    reopen_until_hour = max(episode.reopen_until_hour, exceeded_until_hour + EPISODE_MERGE_HOURS)
    return replace(episode, reopen_until_hour=reopen_until_hour)


def _needs_update(episode: EpisodeState, current: ZoneStatus, issue_hour: int, trigger_probability: float) -> bool:
    """Return whether a warning that stays at its threshold needs a new message."""
    if current.newly_exceeded_days or _is_renewal_due(episode, issue_hour):
        return True
    days_at_risk = current.list_days_at_risk(trigger_probability)
    if not days_at_risk:
        return False
    is_extended = current.get_day_start_hour(max(days_at_risk) + 1) > episode.reopen_until_hour
    return is_extended or episode.last_message.action == "unknown"


def _release_episode(
    episode: EpisodeState,
    statuses: list[ZoneStatus],
    current: ZoneStatus,
    sustained: ZoneStatus | None,
    issue_hour: int,
    trigger_probability: float,
) -> EpisodeState:
    """Ease or close an episode whose probability is below the release level.

    The probability must have been low for `RELEASE_DELAY_HOURS`, and low readings must have arrived since.
    """
    low_since_hour = episode.low_probability_since_hour
    if low_since_hour is None:
        low_since_hour = issue_hour
    episode = replace(episode, low_probability_since_hour=low_since_hour)
    if issue_hour - low_since_hour < RELEASE_DELAY_HOURS:
        return episode

    def emit_status(action: MessageAction, *, is_open: bool) -> EpisodeState:
        message = current.create_message(episode.last_message.episode_id, issue_hour, action, [], is_open)
        return replace(episode, last_message=message, last_message_hour=issue_hour)

    is_in_episode = [station.id in episode.station_ids for station in current.stations]
    age_hours = current.assessment.age_hours[is_in_episode]
    if (age_hours >= LOOKBACK_HOURS).any() or not current.counts_for_zone.any():
        return emit_status("withdraw", is_open=False)

    if Outcome.UNKNOWN in current.outcome[WARNING_DAYS] or any(
        station.id in episode.station_ids for station in current.silent_stations
    ):
        if episode.last_message.action != "unknown" or _is_renewal_due(episode, issue_hour):
            return emit_status("unknown", is_open=True)
        return episode

    # An all-clear lifts every threshold. Easing lifts those above the sustained one.
    lifted = [status for status in statuses if sustained is None or status.threshold.value > sustained.threshold.value]
    lacks_new_readings = (issue_hour - age_hours <= low_since_hour).any()
    if lacks_new_readings or any(status.is_reading_high.any() for status in lifted):
        if _is_renewal_due(episode, issue_hour):
            return _emit_warning(episode, current, issue_hour, "update", trigger_probability)
        return episode

    if sustained:
        return _emit_warning(episode, sustained, issue_hour, "ease", trigger_probability)
    return emit_status("clear", is_open=False)


def _emit_warning(
    episode: EpisodeState | None, status: ZoneStatus, issue_hour: int, action: MessageAction, trigger_probability: float
) -> EpisodeState:
    """Return the open episode after a new warning for `status`. An `episode` of None starts a new one."""
    if episode:
        episode_id = episode.last_message.episode_id
    else:
        episode_id = create_episode_id(status.zone, status.threshold.pollutant, issue_hour)
    days_at_risk = status.list_days_at_risk(trigger_probability)
    if not days_at_risk:
        days_at_risk = status.list_days_at_risk(trigger_probability * RELEASE_RATIO)
    days = status.newly_exceeded_days + days_at_risk
    message = status.create_message(episode_id, issue_hour, action, days, is_open=True)

    station_ids = {station.id for station in message.stations}
    if episode and episode.last_message.is_open:
        station_ids.update(episode.station_ids)
    return EpisodeState(message, issue_hour, message.stop_hour, tuple(sorted(station_ids)))


def _add_secondary_days(
    episode: EpisodeState,
    revisions_until_hour: int,
    statuses: list[ZoneStatus],
    issue_hour: int,
    trigger_probability: float,
) -> EpisodeState:
    """Add the lower-severity days, and the revised days that start before `revisions_until_hour`, to the message.

    If the issue has no message yet, a revision or a newly measured lower-severity exceedance creates one.
    """
    message = episode.last_message
    revised_days = tuple(
        ThresholdDay(status.threshold, status.get_day_outlook(day))
        for status in statuses
        for day in status.revised_days
        if status.get_day_start_hour(day) < revisions_until_hour
    )
    lower_severity = _list_lower_severity_days(message, statuses, trigger_probability)

    if episode.last_message_hour != issue_hour:
        has_new_exceedance = any(day in status.newly_exceeded_days for status, day in lower_severity)
        if not revised_days and not has_new_exceedance:
            return episode
        action: MessageAction = "update"
        if revised_days:
            action = "correct"
        elif message.action == "unknown":
            action = "unknown"
        current = _find_status(statuses, message.threshold) or statuses[-1]
        days = current.list_days_at_risk(trigger_probability * RELEASE_RATIO)
        message = current.create_message(message.episode_id, issue_hour, action, days, message.is_open)

    lower_severity_days = tuple(
        ThresholdDay(status.threshold, status.get_day_outlook(day)) for status, day in lower_severity
    )
    message = replace(message, lower_severity_days=lower_severity_days, revised_days=revised_days)
    return replace(episode, last_message=message, last_message_hour=issue_hour)


def _list_lower_severity_days(
    message: AlertMessage, statuses: list[ZoneStatus], trigger_probability: float
) -> list[tuple[ZoneStatus, int]]:
    """Return (status, day) for the days whose most severe triggered threshold is below that of the open `message`."""
    if not message.is_open:
        return []
    most_severe_by_day = {
        day: status
        for status in reversed(statuses)
        for day in status.newly_exceeded_days + status.list_days_at_risk(trigger_probability)
    }
    return [
        (status, day)
        for day, status in sorted(most_severe_by_day.items())
        if status.threshold.severity_rank < message.threshold.severity_rank
    ]


def _find_status(statuses: list[ZoneStatus], threshold: Threshold) -> ZoneStatus | None:
    return next((status for status in statuses if status.threshold == threshold), None)


def _is_renewal_due(episode: EpisodeState, issue_hour: int) -> bool:
    return issue_hour - episode.last_message_hour >= RENEWAL_INTERVAL_HOURS
