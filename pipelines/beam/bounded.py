"""A bounded Beam run inside this process, without the serialisation that only a distributed run needs."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from uuid import uuid4

import apache_beam as beam
from apache_beam.coders import Coder
from apache_beam.coders.typecoders import registry
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pipeline import PipelineVisitor
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment
from apache_beam.typehints import typehints

from ...models.concurrency import limit_blas_threads
from .root_logger import root_logger_protected
from .runner_tuning import runner_tuned
from .stateful import KeyedBlock


class _Run(NamedTuple):
    inputs: Sequence[Any]
    outputs: list[Any]


_runs_by_thread_id: dict[int, _Run] = {}
_elements_by_token: dict[bytes, Any] = {}
"""The elements that are between two stages."""


def run_bounded_pipeline(elements: Sequence[Any], *transforms: beam.PTransform) -> list[Any]:
    """Pass `elements` through `transforms`, whose constructors must take no arguments, and return the outputs."""
    # The pipeline looks its elements up by thread id, so its proto, half of a tick's cost, can be cached.
    thread_id = threading.get_ident()
    run = _Run(elements, [])
    _runs_by_thread_id[thread_id] = run
    try:
        # Each stage limits BLAS itself, but entering the limit once for all of them is cheaper.
        with root_logger_protected, runner_tuned, limit_blas_threads():
            pipeline_proto = _build_pipeline_proto(thread_id, *map(type, transforms))
            FnApiRunner().run_via_runner_api(pipeline_proto, PipelineOptions([]))
    except RuntimeError as error:
        if str(error).startswith("KeyboardInterrupt"):  # Beam wraps it and keeps only its text.
            raise KeyboardInterrupt from None
        raise
    finally:
        del _runs_by_thread_id[thread_id]
    return run.outputs


@lru_cache(maxsize=32)
def _build_pipeline_proto(thread_id: int, *transform_types: Callable[[], beam.PTransform]) -> Any:
    registry.register_coder(_ReferenceCoder, _ReferenceCoder)
    # The default runner would download a binary, and the empty list keeps Beam from parsing `sys.argv`.
    pipeline = beam.Pipeline(runner=FnApiRunner(), options=PipelineOptions([]))
    elements = pipeline | beam.Impulse() | beam.FlatMap(_get_inputs, thread_id)
    for transform_type in transform_types:
        elements |= transform_type()
    _ = elements | beam.Map(_collect_output, thread_id)
    pipeline.visit(_PassByReference())
    return pipeline.to_runner_api(default_environment=EmbeddedPythonEnvironment())  # pyright: ignore[reportCallIssue]


def _get_inputs(_: bytes, thread_id: int) -> Sequence[Any]:
    return _runs_by_thread_id[thread_id].inputs


def _collect_output(element: Any, thread_id: int) -> None:
    _runs_by_thread_id[thread_id].outputs.append(element)


class _ReferenceCoder(Coder):
    """Encodes an element as a token. Pickling took a third of a backtest, and no stage mutates its input."""

    def encode(self, value: Any) -> bytes:
        token = uuid4().bytes
        _elements_by_token[token] = value
        return token

    def decode(self, encoded: bytes) -> Any:
        return _elements_by_token.pop(encoded)

    def estimate_size(self, value: Any) -> int:
        return 16


class _PassByReference(PipelineVisitor):
    """Assigns `_ReferenceCoder` to the collections. Beam pickles even those that it does not store, to size them."""

    def visit_value(self, value: Any, producer_node: Any) -> None:
        if value.element_type == typehints.normalize(KeyedBlock):
            value.element_type = typehints.Tuple[str, _ReferenceCoder]
        elif not isinstance(producer_node.transform, beam.Impulse):
            value.element_type = _ReferenceCoder
