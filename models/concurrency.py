"""Process-wide settings that apply only while a call needs them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import Lock

from threadpoolctl import ThreadpoolController


class SharedContext:
    """A reference-counted context manager for a process-wide setting. It is reentrant and thread-safe.

    The first caller enters `create_context()` and the last one exits it, so that no thread restores the setting while
    another still depends on it.
    """

    def __init__(self, create_context: Callable[[], AbstractContextManager[object]]) -> None:
        self._create_context = create_context
        self._exit_stack = ExitStack()
        self._lock = Lock()
        self._reference_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                self._exit_stack.enter_context(self._create_context())
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._exit_stack.close()


_single_threaded_blas = SharedContext(lambda: ThreadpoolController().select(user_api="blas").limit(limits=1))


def limit_blas_threads() -> SharedContext:
    """Return a context in which BLAS uses one thread.

    BLAS rounds differently on several threads, so a forecast's last digits would depend on the number of cores.
    """
    return _single_threaded_blas
