from datetime import timedelta

import pytest

from smogcast.pipelines.feeds.poller import Poller
from smogcast.state import integrity


@pytest.mark.parametrize("is_damaged", [True, False])
def test_damaged_store_neither_fails_feed_nor_advances_cursor(make_harness, server, is_damaged):
    harness = make_harness("gios")
    harness.poll()
    store = harness.store
    cursor_query = "SELECT value FROM feed_marks WHERE key = 'cursor'"
    (cursor,) = store.db.execute(cursor_query).fetchall()
    if is_damaged:
        store.db.execute("UPDATE arrivals SET rows = x'00' WHERE place = (SELECT max(place) FROM arrivals)")
    server.now += timedelta(hours=2)
    poller = Poller(harness.settings)
    poller.start_sessions(server.now)
    poller.join_sessions()
    assert (store.db.execute(cursor_query).fetchall() == [cursor]) == is_damaged
    assert bool(integrity.get_recorded_damage(store.path)) == is_damaged
    assert not any(feed.error for feed in harness.get_health_by_feed().values())
