from contextlib import contextmanager

import numpy  # noqa: F401  (loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from smogcast.models.concurrency import SharedContext, limit_blas_threads


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_limit_is_restored():
    with threadpool_limits(2):
        original_counts = get_blas_thread_counts()
        with limit_blas_threads():
            assert get_blas_thread_counts() <= {1}
        assert get_blas_thread_counts() == original_counts


def test_shared_context_exits_with_its_last_user():
    events = []

    @contextmanager
    def record_events():
        events.append("enter")
        yield
        events.append("exit")

    context = SharedContext(record_events)
    with context:
        with context:
            pass
        assert events == ["enter"]
    assert events == ["enter", "exit"]
