"""The operator's actions, called from Python."""

from copy import replace

import pytest
from support.alert_harness import get_time_at, make_channel_toml

from smogcast.models.errors import ConflictError, InputError, NotFoundError
from smogcast.pipelines.actions.alerts import amend_alert, approve_alert, cancel_alert, reject_alert
from smogcast.pipelines.actions.context import ActionContext
from smogcast.pipelines.alerts.overrides import ManualOverride
from smogcast.state import alerts


@pytest.fixture
def context(harness, http_server):
    harness.write_settings(make_channel_toml("public", "webhook", http_server.url, public=True))
    return ActionContext(harness.store, harness.settings, get_time_at(25))


@pytest.fixture
def message_id(context, harness, episode_outlooks):
    (message_id,) = harness.commit_alerts(episode_outlooks, 24)
    return message_id


def test_approval_is_reported_before_delivery_and_returns_delivery_errors(context, message_id, http_server):
    http_server.get_status_code = lambda _: 503
    request_counts = []
    context = replace(context, on_recorded=lambda _: request_counts.append(len(http_server.requests)))
    result = approve_alert(context, message_id, "duty")
    assert (result.record.approval, result.record.decided_by) == ("approved", "duty")
    assert result.delivery_errors == {"public": "the receiver answered with HTTP 503"}
    assert request_counts == [0]


def test_errors_are_typed_and_name_no_flag(context, message_id):
    with pytest.raises(NotFoundError, match=r"^There is no alert missing\.$"):
        approve_alert(context, "missing", "duty")
    with pytest.raises(InputError, match="`note`"):
        ManualOverride(" ", "duty")
    reject_alert(context, message_id, "duty")
    with pytest.raises(ConflictError, match="it is rejected"):
        approve_alert(context, message_id, "duty")


@pytest.mark.parametrize(
    ("action", "argument"),
    [
        (approve_alert, "duty"),
        (reject_alert, "duty"),
        (amend_alert, ManualOverride("dust", "duty")),
        (cancel_alert, ManualOverride("wind", "duty")),
    ],
)
def test_rehearsal_cannot_change_a_real_alert(context, message_id, action, argument):
    with pytest.raises(ConflictError, match="is a real alert"):
        action(replace(context, is_rehearsal=True), message_id, argument)
    records = alerts.list_records_as_of(context.store, context.now.timestamp())
    assert [record.approval for record in records] == ["pending"]
