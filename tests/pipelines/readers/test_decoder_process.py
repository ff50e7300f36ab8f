"""A decoder that crashes or loops costs only its own file."""

import os
import signal
import time
from contextlib import closing
from functools import partial

import pytest

from smogcast.pipelines.readers.formats.decoder_process import DecoderProcess


@pytest.fixture
def decoder():
    with closing(DecoderProcess()) as decoder:
        yield decoder


@pytest.mark.parametrize(
    ("function", "timeout_seconds"),
    [(partial(signal.raise_signal, signal.SIGKILL), 60), (partial(time.sleep, 60), 0.01)],
)
def test_crash_or_timeout_is_an_error_for_that_call_alone(decoder, function, timeout_seconds):
    with pytest.raises(ChildProcessError):
        decoder.call(function, timeout_seconds)
    assert decoder.call(partial(abs, -1), 60) == 1


def test_process_is_reused_after_an_exception_and_replaced_if_it_was_killed(decoder):
    process_id = decoder.call(os.getpid, 60)
    with pytest.raises(ValueError, match="invalid literal"):
        decoder.call(partial(int, "x"), 60)
    assert decoder.call(os.getpid, 60) == process_id != os.getpid()
    os.kill(process_id, signal.SIGKILL)
    assert decoder.call(os.getpid, 60) != process_id
