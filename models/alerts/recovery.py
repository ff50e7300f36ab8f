"""Rebuilding the DetectEpisodes stage's state from the messages that were issued."""

from collections.abc import Sequence
from copy import replace
from itertools import permutations

from .assessment import Outcome
from .detection import DetectorState
from .episode_state import EPISODE_MERGE_HOURS, EpisodeState, get_episode_key
from .messages import AlertMessage, ThresholdDay
from .rules import Threshold
from .suspects import SUSPECT_WINDOW_HOURS


def apply_messages(
    state: DetectorState, messages: Sequence[tuple[int, AlertMessage]], current_hour: int
) -> DetectorState:
    """Return `state` as it would be had it issued `messages`, which are pairs of issue hour and message, oldest first.

    No message records how long the probability has been low, so the release delay restarts. `state.issue_hour` does
    not advance, so that exceedances on days that have ended since then are not reported as new.
    """
    episodes = {get_episode_key(episode.last_message): episode for episode in state.episode_states}
    notified_series = list(state.notified_suspect_series)
    previous_days = {(zone, threshold): start_hours for zone, threshold, start_hours in state.exceedance_days}
    exceeded_days: dict[tuple[str, Threshold], set[int]] = {}
    updated_keys = set()
    for hour, message in messages:
        if message.action == "doubt":
            if hour >= current_hour - SUSPECT_WINDOW_HOURS:
                notified_series += [(station.id, message.threshold.pollutant) for station in message.stations]
            continue
        key = get_episode_key(message)
        previous = episodes.get(key)
        if (
            previous
            and previous.last_message.is_open
            and previous.last_message.episode_id != message.episode_id
            and not message.is_open
        ):
            continue  # it ends an older episode of the same zone and pollutant
        own_days = [ThresholdDay(message.threshold, day) for day in message.days]
        for threshold_day in (*own_days, *message.lower_severity_days, *message.revised_days):
            rule_key = (message.zone, threshold_day.threshold)
            start_hours = exceeded_days.setdefault(rule_key, set(previous_days.get(rule_key, ())))
            if threshold_day.day.outcome == Outcome.EXCEEDED.label:
                start_hours.add(threshold_day.day.start)
            else:
                start_hours.discard(threshold_day.day.start)
        last_exceeded_start = max(exceeded_days.get((message.zone, message.threshold), ()), default=0)
        episodes[key] = _apply_message(previous, message, hour, last_exceeded_start + 24)
        updated_keys.add(key)

    _add_implied_days(exceeded_days)
    # An outdated list of days would cause an exceedance to be reported twice.
    exceedances = [entry for entry in state.exceedance_days if (entry[0], entry[1].pollutant) not in updated_keys]
    exceedances += [
        (zone, threshold, tuple(sorted(start_hours))) for (zone, threshold), start_hours in exceeded_days.items()
    ]
    # For a threshold that `state` did not monitor, the days before `state.issue_hour` must not be reported either.
    has_new_threshold = not exceeded_days.keys() <= previous_days.keys()
    return replace(
        state,
        issue_hour=0 if has_new_threshold else state.issue_hour,
        episode_states=tuple(episodes.values()),
        exceedance_days=tuple(exceedances),
        notified_suspect_series=tuple(notified_series),
    )


def _add_implied_days(exceeded_days: dict[tuple[str, Threshold], set[int]]) -> None:
    """Add each exceedance day to the lower thresholds of the same period, since a message names only the highest."""
    for (zone, lower), (other_zone, higher) in permutations(exceeded_days, 2):
        is_comparable = (zone, lower.pollutant, lower.period) == (other_zone, higher.pollutant, higher.period)
        if is_comparable and lower.value < higher.value:
            exceeded_days[zone, lower] |= exceeded_days[other_zone, higher]


def _apply_message(
    previous: EpisodeState | None, message: AlertMessage, hour: int, exceeded_until_hour: int
) -> EpisodeState:
    """Return the episode after `message`. `exceeded_until_hour` ends the last day with a measured exceedance."""
    station_ids = {station.id for station in message.stations}
    reopen_until_hour = message.stop_hour
    if previous and previous.last_message.episode_id == message.episode_id:
        if previous.last_message.is_open:
            station_ids.update(previous.station_ids)
        if not message.is_open or message.action in ("unknown", "correct"):
            reopen_until_hour = previous.reopen_until_hour
    if message.action == "clear":
        reopen_until_hour = max(reopen_until_hour, exceeded_until_hour + EPISODE_MERGE_HOURS)
    elif message.action == "withdraw":
        reopen_until_hour = 0
    return EpisodeState(message, hour, reopen_until_hour, tuple(sorted(station_ids)))
