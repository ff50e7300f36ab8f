"""Usage errors give a one-line message and the right exit code, and change no file."""

import os
import pty
import subprocess
import sys

import pytest
from support.service_harness import DEMO_NOW, run_cli


@pytest.mark.parametrize(
    ("command_line", "expected_exit_code", "expected_text"),
    [
        ("forcast", 2, "Did you mean 'forecast'?"),
        ("forecast --explian", 2, "--explain"),
        ("forecast --format xml", 2, "'--format': 'xml' is not one of"),
        ("analyze", 2, "km, eof"),
        ("run --onec", 2, "See `smogcast run --help`."),
        ("run --now 2024-01-31", 2, "Add --once."),
        ("backtest a.csv --from 31/01/2024", 2, "such as 2024-01-31"),
        ("backtest", 1, "Name a file"),
        ("backtest a.csv", 1, "Check the path."),
        ("status --config .", 1, "Cannot use .: Is a directory."),
    ],
)
def test_usage_error_prints_one_line(command_line, expected_exit_code, expected_text, tmp_path):
    result = run_cli(*command_line.split(), cwd=tmp_path, check=False)
    assert (result.code, result.out, result.err.count("\n")) == (expected_exit_code, "", 1)
    assert expected_text in result.err
    assert not list(tmp_path.iterdir())


def test_command_summaries_are_not_truncated():
    assert "..." not in run_cli().out.split("Commands:")[1]


def test_report_overwrites_only_html_files(lived):
    for name in "smogcast.toml", "smogcast.db":
        original_bytes = (lived / name).read_bytes()
        assert "is not an HTML file" in run_cli("report", "--out", name, cwd=lived, check=False).err
        assert (lived / name).read_bytes() == original_bytes
    for _ in range(2):
        assert run_cli("report", "--out", "today", "--now", DEMO_NOW, cwd=lived).out == "Wrote today.\n"


def test_interrupt_prints_one_line_even_if_a_library_wraps_it():
    script = """
import signal
from smogcast.pipelines import cli, settings

def load(_):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as error:
        raise RuntimeError("KeyboardInterrupt [while running 'Train']") from error

settings.load = load
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main(["status"])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (130, "smogcast: Interrupted.\n")


def test_progress_is_shown_only_on_a_terminal_and_does_not_capture_stdout():
    script = """
from smogcast.pipelines.cli.common import show_progress
with show_progress() as report:
    report("Working", 1, 2)
    print("a result")
"""
    command = [sys.executable, "-c", script]
    controller_fd, terminal_fd = pty.openpty()
    with os.fdopen(controller_fd, "rb", 0) as terminal_output, os.fdopen(terminal_fd, "wb") as terminal:
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
        )
        assert result.stdout == b"a result\n"
        assert b"Working" in terminal_output.read(65536)
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
