"""`import` asks a file's questions in a terminal, and its profiles serve the commands, the inbox and feeds."""

import os
import pty
from datetime import UTC, datetime

import pytest
from support.reader_helpers import load_stored_values
from support.service_harness import run_cli

import smogcast
from smogcast.models.errors import ConfigurationError, InputError
from smogcast.pipelines import cli, settings
from smogcast.pipelines.feeds.poller import Poller
from smogcast.pipelines.service import inbox
from smogcast.state.store import Store

NOW = datetime(2024, 3, 5, 14, tzinfo=UTC)
TABLE = "Datum,Station,Stof\n2024-03-05 11:00,a,210\n2024-03-05 12:00,a,300\n"
EXPECTED = {datetime(2024, 3, 5, 9, tzinfo=UTC): 21, datetime(2024, 3, 5, 10, tzinfo=UTC): 30}
PROFILE = '[profiles.city]\nclock = "UTC+1"\nstamp = "end"\ncolumn = ["Stof=pm10"]\nscale = ["pm10=0.1"]\n'


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "smogcast.toml").write_text("# A comment\nbulletin_hour = 8")
    (tmp_path / "a.csv").write_text(TABLE)
    return tmp_path


def run_in_terminal(command_line, typed_text):
    """Run a command with a pseudo-terminal as its input and error streams. Return its exit code and their output."""
    controller, terminal = pty.openpty()
    os.write(controller, typed_text.encode() + b"\4")
    with (
        os.fdopen(terminal, encoding="utf-8") as stdin,
        os.fdopen(os.dup(terminal), "w", encoding="utf-8") as stderr,
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(SystemExit) as exit_info,
    ):
        patch.setattr("sys.stdin", stdin)
        patch.setattr("sys.stderr", stderr)
        # The terminal's buffer is small and nothing drains it, so the output is collected instead.
        output = []
        patch.setattr(stderr, "write", output.append)
        cli.main(command_line.split())
    os.close(controller)
    return exit_info.value.code, "".join(output)


def load_values(station="a"):
    with Store(settings.load().store) as store:
        return load_stored_values(store, station)


def write_old_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (NOW.timestamp() - 600,) * 2)


def poll_feeds():
    poller = Poller(settings.load())
    poller.start_sessions(NOW)
    poller.wait_for_polls()
    poller.join_sessions()


def test_answers_are_previewed_reused_and_saved(directory):
    (directory / "b.csv").write_text(TABLE.replace(",a,", ",b,"))
    typed_text = "CET\nUTC+1\nend\npm10 (0.1 ug/m3)\ny\ndone\ncity\n"
    exit_code, output = run_in_terminal("import a.csv b.csv --valid V", typed_text)
    assert exit_code == 0, output
    for expected in "2024-03-05 11:00  a        210", "CET is ambiguous", "2024-03-05T09:00:00Z,a,pm10,21", "Not saved":
        assert expected in output
    assert output.count("Import this?") == 1
    assert load_values("a") == load_values("b") == EXPECTED
    assert (directory / "smogcast.toml").read_text().startswith("# A comment\n")
    assert settings.load().profiles["city"].valid == ["V"]
    assert "0 new, 0 revised, 2 unchanged" in run_cli("import", "a.csv", "--profile", "city").out


@pytest.mark.parametrize("typed_text", ["", "\n\n\n", "UTC\nend\npm10\nn\n"])
def test_nothing_is_stored_unless_the_user_confirms(directory, typed_text):
    exit_code, output = run_in_terminal("import a.csv", typed_text)
    assert exit_code == 1
    assert "a.csv: has 3 open questions" in output
    assert not settings.load().profiles
    assert "2 new" in run_cli("import", "a.csv", "--clock", "UTC", "--stamp", "end", "--variable", "pm10").out


def test_a_file_with_another_header_is_asked_about_again(directory):
    (directory / "b.csv").write_text(TABLE.replace("Datum", "Date").replace(",a,", ",b,"))
    exit_code, _ = run_in_terminal("import a.csv b.csv", "UTC\nend\npm10\ny\n\nUTC+5\nend\npm10\ny\n\n")
    assert exit_code == 0
    assert (min(load_values("a")).hour, min(load_values("b")).hour) == (10, 5)


def test_the_inbox_uses_the_profile_of_a_subdirectory(directory):
    (directory / "smogcast.toml").write_text(PROFILE)
    write_old_file(directory / "inbox/city/march/a.csv", TABLE)
    write_old_file(directory / "inbox/other/b.csv", TABLE)
    with Store(settings.load().store) as store:
        inbox.ingest_files(store, settings.load(), NOW)
    assert load_values() == EXPECTED
    assert [path.name for path in directory.glob("inbox/rejected/*/*.why")] == ["b.csv.why"]


def test_a_feed_uses_a_profile(directory):
    feed = '[[feeds]]\nprovider = "tables"\nfolder = "drop"\nread = { profile = "city" }\n'
    (directory / "smogcast.toml").write_text(PROFILE + feed)
    write_old_file(directory / "drop/a.csv", TABLE)
    poll_feeds()
    assert load_values() == EXPECTED


@pytest.mark.parametrize("table", ["[files]\n", '[[feeds]]\nprovider = "tables"\n[feeds.read]\n'])
def test_an_unknown_profile_is_an_error(directory, table):
    (directory / "smogcast.toml").write_text(PROFILE)
    assert "Did you mean city?" in run_cli("import", "a.csv", "--profile", "cty", check=False).err
    (directory / "smogcast.toml").write_text(f'{PROFILE}{table}profile = "cty"\n')
    with pytest.raises(ConfigurationError, match=r"no table \[profiles.cty\]"):
        settings.load()


def test_an_option_must_match_in_some_file_before_any_is_stored(directory):
    (directory / "tidy.csv").write_text("time,station,no2\n2024-03-05T10:00Z,a,5\n")
    command = "import", "tidy.csv", "a.csv", "--clock", "UTC", "--stamp", "start"
    result = run_cli(*command, "--column", "Stoff=pm10", check=False)
    assert result.code == 1
    assert "--column Stoff=pm10 matches no heading." in result.err
    assert "tidy.csv: 1 new" in run_cli(*command, "--column", "Stof=pm10").out


@pytest.mark.parametrize(
    "option", [{"column": "Memo=skip"}, {"rename": "8=no2"}, {"unit": "o3=ppb"}, {"scale": "co=2"}]
)
def test_an_unmatched_option_is_an_error_unless_it_is_a_default(directory, option):
    (directory / "tidy.csv").write_text("time,station,no2\n2024-03-05T10:00Z,a,5\n")
    with pytest.raises(InputError, match="matches no"):
        smogcast.read_table("tidy.csv", **option)
    [(name, value)] = option.items()
    assert "matches no" in run_cli("import", "tidy.csv", f"--{name}", value, check=False).err
    assert "matches no" in run_cli("backtest", "tidy.csv", f"--{name}", value, check=False).err
    (directory / "smogcast.toml").write_text(f'[files]\n{name} = "{value}"\n')
    assert "1 new" in run_cli("import", "tidy.csv").out


def test_a_file_without_readings_is_no_success(directory):
    (directory / "empty.csv").write_text("time,station,pm10\n2024-03-05T10:00Z,a,\n")
    for command in "import", "read":
        result = run_cli(command, "empty.csv", check=False)
        assert result.code == 1
        assert "empty.csv: holds no readings." in result.err


def test_a_suggested_option_is_quoted_for_the_shell(directory):
    (directory / "b.csv").write_text("time,station,PM10 raw\n2024-03-05T10:00Z,a,5\n")
    assert "--column 'PM10 raw=pm10'" in run_cli("read", "b.csv", check=False).err
