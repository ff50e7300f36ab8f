"""Record, approve and deliver an episode repeatedly, each time with SIGKILL at another line of the product.

cd tests && python -m support.alert_kills DIRECTORY TRIAL_COUNT    where DIRECTORY has a smogcast.toml with channels
"""

import itertools
import json
import os
import signal
import sys
import threading
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from support.alert_harness import AlertHarness, get_time_at
from support.alert_issues import make_region, repeat_daily_means, run_detector

from smogcast.models.core.region import Station
from smogcast.pipelines.alerts.open_alerts import tabulate_alerts
from smogcast.state import alerts, outbox

TRACED_FILES = ("state/alerts.py", "state/outbox.py", "state/files.py", "alerts/delivery.py", "alerts/channels.py")


def process_alerts(directory, outlooks):
    """Commit, approve and deliver each message. After a restart, every step is repeated."""
    harness = AlertHarness(directory, (directory / "smogcast.toml").read_text())
    with harness.store:
        for hour in (hour for hour in outlooks if outlooks[hour].messages):
            (message_id,) = harness.commit_alerts(outlooks, hour)
            if alerts.get_record(harness.store, message_id).approval == "pending":
                alerts.record_decision(
                    harness.store, message_id, True, "duty", "", harness.routing, get_time_at(hour).timestamp()
                )
            harness.deliver_alerts(hour)


def run_traced(function, kill_at_line):
    """Run `function`, and send SIGKILL before the traced line with the index `kill_at_line`. Return the count."""
    line_counter = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(line_counter) == kill_at_line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_filename.endswith(TRACED_FILES) else None

    threading.settrace(trace)
    sys.settrace(trace)
    function()
    threading.settrace(None)
    sys.settrace(None)
    return next(line_counter)


def run_and_kill(function, kill_at_line):
    """Run `function` in a fork, which needs no imports, and return whether it was killed before it finished."""
    child_pid = os.fork()
    if child_pid == 0:
        run_traced(function, kill_at_line)
        os._exit(0)
    _, wait_status = os.waitpid(child_pid, 0)
    return os.waitstatus_to_exitcode(wait_status) == -signal.SIGKILL


def run_trial(base_directory, trial_number, kill_at_line=None, count_lines=False):
    directory = base_directory / str(trial_number)
    directory.mkdir()
    (directory / "smogcast.toml").write_text((base_directory / "smogcast.toml").read_text())
    region = make_region(Station("a", zone=f"zone{trial_number}"))
    _, outlooks = run_detector(
        repeat_daily_means(10), region=region, get_forecast=lambda hour: 10 if hour else 60, hours=[0, 1, 4]
    )
    process = partial(process_alerts, directory, outlooks)
    was_killed = kill_at_line is not None and run_and_kill(process, kill_at_line)
    line_count = None
    if count_lines:
        line_count = run_traced(process, None)
    else:
        process()
    with AlertHarness(directory).store as store:
        recorded_ids = [
            row["id"] for row in tabulate_alerts(store, datetime.max.replace(tzinfo=UTC), include_closed=True)
        ]
        backlogs = outbox.list_backlogs(store)
    expected_ids = [message.id for outlook in outlooks.values() for message in outlook.messages]
    return {
        "killed": was_killed,
        "line_count": line_count,
        "expected": expected_ids,
        "recorded": recorded_ids,
        "backlogs": backlogs,
    }


def main(base_directory, trial_count):
    # The first trial performs the lazy imports, so that the second counts the same lines as every later one.
    trials = [run_trial(base_directory, 0), run_trial(base_directory, 1, count_lines=True)]
    line_count = trials[1]["line_count"]
    for index in range(trial_count):
        trials.append(run_trial(base_directory, index + 2, index * line_count // trial_count))
    print(json.dumps(trials))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
