"""Running a function in a subprocess. This module is the subprocess's entry point, so it imports nothing heavy."""

import logging
import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen
from threading import Event

POLL_INTERVAL_SECONDS = 0.2
EXIT_TIMEOUT_SECONDS = 60


@contextmanager
def run_in_subprocess[T](
    function: Callable[[], Iterable[T]], timeout_seconds: float = math.inf, stop_event: Event | None = None
) -> Iterator[Iterator[T]]:
    """Call the picklable `function` in a subprocess, and provide an iterator over the items that it returns.

    The iterator ends early, without an error, if `stop_event` is set or the subprocess receives SIGINT or SIGTERM.

    Raises:
        TimeoutError: The iterator is still waiting for an item `timeout_seconds` after the start.
        ChildProcessError: The subprocess exited abnormally.
    """
    deadline = time.monotonic() + timeout_seconds

    def send_function() -> None:
        assert process.stdin
        with suppress(OSError), process.stdin:
            pickle.dump(function, process.stdin, pickle.HIGHEST_PROTOCOL)

    def receive_items() -> Iterator[T]:
        assert process.stdout
        while True:
            future = io_executor.submit(pickle.load, process.stdout)
            while not wait([future], POLL_INTERVAL_SECONDS).done:
                if stop_event and stop_event.is_set():
                    return
                if time.monotonic() > deadline:
                    raise TimeoutError
            if future.exception():
                break
            yield future.result()
        # Ctrl-C and systemd signal the subprocess as well as this process.
        if process.wait(EXIT_TIMEOUT_SECONDS) not in (0, -signal.SIGINT, -signal.SIGTERM):
            raise ChildProcessError("the training process died, perhaps for lack of memory")

    # Unlike multiprocessing, this does not run a user's script a second time.
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with Popen(command, stdin=PIPE, stdout=PIPE, env=environment) as process, ThreadPoolExecutor(1) as io_executor:
        try:
            io_executor.submit(send_function)
            yield receive_items()
        finally:
            process.kill()


def _run_received_function() -> None:
    """Unpickle a function from stdin, call it, and pickle each of its items to stdout."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.captureWarnings(True)
    logging.disable()
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as result_stream:
        os.dup2(2, 1)  # Printed text goes to stderr, so that it cannot corrupt the results.
        function = pickle.load(sys.stdin.buffer)
        for item in function():
            pickle.dump(item, result_stream)
            result_stream.flush()


if __name__ == "__main__":
    _run_received_function()
