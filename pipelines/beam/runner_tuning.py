"""Overrides of Beam's internals that cut the fixed cost of a short run. They apply only while one is in progress."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import ismethod
from typing import Any

from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import statesampler
from apache_beam.transforms import core

from ...models.concurrency import SharedContext

SAMPLING_PERIOD_MS = 10
"""Each bundle waits for the sampler's thread to wake up, which by default takes up to 200 ms."""

_inspect_arguments = core.get_function_args_defaults
_arguments_by_function: dict[object, tuple[list[str], list[Any]]] = {}


def _get_cached_arguments(function: Callable[..., Any]) -> tuple[list[str], list[Any]]:
    """Return the names and defaults of the arguments. Beam asks several times a run for each method of each DoFn."""
    # Other functions are unpickled anew for each run, and would only fill the cache.
    if not ismethod(function) or not function.__module__.startswith("apache_beam."):
        return _inspect_arguments(function)
    if function.__func__ not in _arguments_by_function:
        _arguments_by_function[function.__func__] = _inspect_arguments(function)
    names, defaults = _arguments_by_function[function.__func__]
    return names.copy(), defaults.copy()


@contextmanager
def _apply_overrides() -> Iterator[None]:
    overrides = [
        # Each stage is one bundle, so the state cache has no hits, and sizing its entries is slow.
        (worker_handlers, "STATE_CACHE_SIZE_MB", 0),
        (statesampler, "StateSampler", partial(statesampler.StateSampler, sampling_period_ms=SAMPLING_PERIOD_MS)),
        (core, "get_function_args_defaults", _get_cached_arguments),
    ]
    with ExitStack() as restorations:
        for module, name, value in overrides:
            restorations.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


runner_tuned = SharedContext(_apply_overrides)
