"""A reusable subprocess for C libraries that can crash or loop on a damaged file. This module is its entry point."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE, Popen
from threading import Lock
from typing import Any


class DecoderProcess:
    """Calls functions in one subprocess, one at a time. It starts on first use, and again after a crash.

    Unlike `run_in_subprocess`, it imports the libraries once: a model run may come as hundreds of files.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._process: Popen[bytes] | None = None

    def call[T](self, function: Callable[[], T], timeout_seconds: float) -> T:
        """Return the result of the picklable `function`, or raise its exception.

        Raises:
            ChildProcessError: `function` crashed a new subprocess, or ran in it for over `timeout_seconds`.
        """
        with self._lock:
            outcome = None
            if self._process:
                outcome = self._exchange(function, timeout_seconds)
            # A used subprocess may have been killed, or corrupted by an earlier file, so only a new one is conclusive.
            if outcome is None:
                self._process = Popen([sys.executable, "-P", "-m", __name__], stdin=PIPE, stdout=PIPE)
                outcome = self._exchange(function, timeout_seconds)
        if outcome is None:
            raise ChildProcessError(f"the decoder crashed, or ran for over {timeout_seconds:,.0f} s")
        result, error = outcome
        if error:
            raise error
        return result

    def close(self) -> None:
        process = self._process
        self._process = None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, function: Callable[[], Any], timeout_seconds: float) -> tuple[Any, Exception | None] | None:
        """Return the result and the exception of `function`, or None if the subprocess ends without sending them."""
        assert self._process and self._process.stdin and self._process.stdout
        outcome = None
        try:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((function, timeout_seconds), self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
                outcome = pickle.load(self._process.stdout)
        finally:
            if outcome is None:
                self.close()
        return outcome


def _serve_calls() -> None:
    """Unpickle functions from stdin until it closes, and pickle the outcome of each to stdout."""
    # Ctrl-C and systemd signal this process too. If it ended first, its file would be rejected as damaged.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as result_stream:
        os.dup2(2, 1)  # Printed text goes to stderr, so that it cannot corrupt the results.
        while True:
            function, timeout_seconds = pickle.load(sys.stdin.buffer)
            # This watchdog needs no GIL, so it also ends a loop inside a C library.
            faulthandler.dump_traceback_later(timeout_seconds, exit=True, file=null_descriptor)
            try:
                outcome = function(), None
            except Exception as error:
                error.add_note(traceback.format_exc())
                outcome = None, error
            faulthandler.cancel_dump_traceback_later()
            pickle.dump(outcome, result_stream)
            result_stream.flush()
            del function, outcome  # They hold the file's content.


if __name__ == "__main__":
    _serve_calls()
