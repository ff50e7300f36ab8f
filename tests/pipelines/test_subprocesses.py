import os
import time
from functools import partial
from threading import Event

import pytest

from smogcast.pipelines.subprocesses import run_in_subprocess


def test_results_come_from_another_process_and_are_not_corrupted_by_printing():
    with run_in_subprocess(partial(map, eval, ["print('noise')", "__import__('os').getpid()"])) as results:
        print_result, process_id = results
    assert print_result is None
    assert process_id != os.getpid()


def test_abnormal_exit_raises():
    with pytest.raises(ChildProcessError), run_in_subprocess(partial(os._exit, 1)) as results:
        next(results)


def test_timeout_raises():
    with pytest.raises(TimeoutError), run_in_subprocess(partial(time.sleep, 600), timeout_seconds=0) as results:
        next(results)


def test_stop_event_ends_the_results_without_an_error():
    stop_event = Event()
    stop_event.set()
    with run_in_subprocess(partial(time.sleep, 600), stop_event=stop_event) as results:
        assert list(results) == []
