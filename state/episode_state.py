"""Keeping DetectEpisodes' snapshot consistent with the alerts table, which is the record of what was issued."""

import logging

from ..models.alerts.detection import DetectorState
from ..models.alerts.messages import AlertMessage
from ..models.alerts.recovery import apply_messages
from .codec import CorruptDataError, decode_msgpack, encode_msgpack
from .store import Store

log = logging.getLogger(__name__)


def reconcile_snapshot(store: Store, region_name: str, snapshot: bytes | None, current_hour: int) -> bytes:
    """Return the encoded detector state of the region, after applying the messages that `snapshot` lacks.

    A missing or undecodable `snapshot` lacks all messages, and one from a backup lacks those issued since.
    """
    state = DetectorState()
    if snapshot:
        try:
            state = decode_msgpack(snapshot, DetectorState)
        except CorruptDataError as error:
            log.warning("%s: the episode state is unreadable (%s), and is rebuilt from the alerts.", region_name, error)
    last_messages = (episode.last_message for episode in state.episode_states)
    content_by_id = {message.id: _get_content(message) for message in last_messages}
    missing_messages = []
    query = "SELECT hour, message FROM alerts WHERE region = ? AND hour >= ? ORDER BY number"
    for hour, data in store.db.execute(query, (region_name, state.issue_hour)).fetchall():
        message = decode_msgpack(data, AlertMessage)
        # An hour that is issued again after a restore can give one id different content. Only the first was sent.
        is_different = message.id in content_by_id and content_by_id[message.id] != _get_content(message)
        if _is_automatic(message) and (hour > state.issue_hour or is_different):
            missing_messages.append((hour, message))
    if missing_messages:
        state = apply_messages(state, missing_messages, current_hour)
    return encode_msgpack(state)


def _get_content(message: AlertMessage) -> tuple[object, ...]:
    return message.action, message.threshold, message.start_hour, message.stop_hour


def _is_automatic(message: AlertMessage) -> bool:
    """Return whether a tick issued `message`. The id of a manual message, which the state ignores, ends in `.ownN`."""
    return message.id.rpartition(".")[2].isdigit()
