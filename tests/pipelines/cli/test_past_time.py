"""With a past `--now`, a command reproduces its output of that time."""

from support.service_harness import HOUR, START_TIME, run_cli

from smogcast.state import scores

BULLETIN_TIME = START_TIME + 3 * HOUR


def collect_outputs(harness, now):
    commands = ["report", "status", "forecast --day 0", "alerts budget --format json"]
    outputs = {
        command: run_cli(
            *command.split(), "--now", now.isoformat(), cwd=harness.directory, check=False
        ).out.splitlines()
        for command in commands
    }
    # The `input` check has no history. Dropping it changes the width of the columns.
    outputs["status"] = [line.split() for line in outputs["status"] if not line.startswith("input")]
    outputs["report"] = (harness.directory / "smogcast.html").read_text(encoding="utf-8")
    return outputs


def test_later_ticks_revisions_and_scores_are_hidden(life):
    life.run_tick(BULLETIN_TIME)
    life.run_tick(BULLETIN_TIME + 3 * HOUR)
    past_time = BULLETIN_TIME + 3.25 * HOUR
    downtime = BULLETIN_TIME + 5.25 * HOUR
    expected_outputs = {now: collect_outputs(life, now) for now in (past_time, downtime)}
    assert any(line[0] == "skill" for line in expected_outputs[past_time]["status"])

    readings = life.town.readings
    revised = readings[readings["time"].between(START_TIME - 48 * HOUR, BULLETIN_TIME + 2 * HOUR)]
    revised.assign(pm10=revised["pm10"] + 30).to_csv(life.settings.inbox / "revised.csv", index=False)
    (life.settings.inbox / "unreadable.csv").write_text("not a table")
    life.run_tick(BULLETIN_TIME + 7 * HOUR)

    for now, expected in expected_outputs.items():
        assert collect_outputs(life, now) == expected
    later_outputs = collect_outputs(life, BULLETIN_TIME + 7.25 * HOUR)
    assert all(later_outputs[command] != output for command, output in expected_outputs[past_time].items())
    with life.open_store() as store:
        (stored_score, *_) = scores.compute_recent_scores(store, int(past_time.timestamp()) // 3600)
    assert stored_score.description not in " ".join(map(" ".join, expected_outputs[past_time]["status"]))
