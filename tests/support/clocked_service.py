"""`smogcast run` in a subprocess whose system clock the test sets.

cd tests && python -m support.clocked_service DIRECTORY
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import Thread

import time_machine

from smogcast.pipelines.cli import main

CLOCK_FILE_NAME = "clock.txt"
LOG_FILE_NAME = "service.log"
EXIT_TIMEOUT_SECONDS = 120


def set_service_clock(directory, now):
    """Move the clock of the service in `directory` to `now`, from which it runs on at the real rate."""
    temporary_path = directory / f"{CLOCK_FILE_NAME}.tmp"
    temporary_path.write_text(now.isoformat())
    temporary_path.replace(directory / CLOCK_FILE_NAME)


@contextmanager
def run_service(directory, now):
    """Run the service from `now` for the duration of the block, and assert that SIGTERM then stops it cleanly."""
    set_service_clock(directory, now)
    command = [sys.executable, "-m", __name__, directory]
    log_path = directory / LOG_FILE_NAME
    with log_path.open("w") as log, subprocess.Popen(command, cwd=Path(__file__).parents[1], stderr=log) as process:
        try:
            yield
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(EXIT_TIMEOUT_SECONDS)
            finally:
                process.kill()
                print(log_path.read_text())  # pytest shows it after a failure
    assert process.returncode == 0
    assert "Traceback" not in log_path.read_text()


def _follow_clock_file(clock_path):
    """Make the clock of this process, and of the HTTP servers that it forks, follow the time in `clock_path`."""
    applied_text = clock_path.read_text()
    traveller = time_machine.travel(datetime.fromisoformat(applied_text)).start()

    def poll_clock_file():
        nonlocal applied_text
        while True:
            text = clock_path.read_text()
            if text != applied_text:
                traveller.move_to(datetime.fromisoformat(text))
                applied_text = text
            time.sleep(0.02)

    def start_polling():
        Thread(target=poll_clock_file, daemon=True).start()

    os.register_at_fork(after_in_child=start_polling)
    start_polling()


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    _follow_clock_file(Path.cwd() / CLOCK_FILE_NAME)
    main(["run"])
