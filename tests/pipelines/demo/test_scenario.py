import json

from support.service_harness import DEMO_NOW, run_cli

from smogcast.state.store import Store


def test_demo_opens_updates_and_clears_an_exercise_alert(demo):
    messages = json.loads(run_cli("alerts", "--all", "--format", "json", "--now", DEMO_NOW, cwd=demo).out)
    first_episode_actions = [message["action"] for message in messages if message["episode"] == messages[0]["episode"]]
    assert (first_episode_actions[0], first_episode_actions[-1]) == ("open", "clear")
    assert "update" in first_episode_actions
    assert all(message["exercise"] for message in messages)
    output = (demo / "printed.txt").read_text()
    assert "simulated" in output
    assert "Sunday 11 February 2024" in output


def test_demo_raises_no_reminder(lived):
    with Store(lived / "smogcast.db") as store:
        notice_ids = [notice_id for (notice_id,) in store.db.execute("SELECT id FROM notices")]
    assert {notice_id.partition("-")[0] for notice_id in notice_ids} == {"bulletin"}


def test_other_commands_work_in_the_demo_directory(lived):
    run_cli("status", "--now", DEMO_NOW, cwd=lived)
    output = run_cli("forecast", "--explain", "--now", DEMO_NOW, cwd=lived).out
    assert "most like tomorrow in Smogville: 20" in output
    assert "More PM10 than usual: calm" in output


def test_demo_does_not_overwrite_a_directory_in_use(tmp_path):
    (tmp_path / "smogcast.toml").write_text('timezone = "Europe/Paris"')
    assert "is in use" in run_cli("demo", tmp_path, check=False).err
    assert [path.name for path in tmp_path.iterdir()] == ["smogcast.toml"]
