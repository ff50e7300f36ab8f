"""The forecast graph gives the same issues however its blocks are split, ordered or repeated."""

import random
from copy import replace

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import statesampler
from apache_beam.testing import test_stream
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import core
from support.service_harness import START_TIME

from smogcast.models.hours import to_hour
from smogcast.pipelines import network
from smogcast.pipelines.beam import bounded
from smogcast.pipelines.beam.block import BlockResult, rebuild_snapshots, split_into_blocks
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.beam.transforms import IssueForecasts, Summarise
from smogcast.state.codec import decode_msgpack, encode_msgpack


@pytest.fixture
def build_blocks(life):
    """Return a function that splits the same twelve issues into blocks of a given size."""
    life.write_input(START_TIME)
    ((region, arrivals),) = network.load(sorted(life.settings.inbox.iterdir()), life.settings)
    start_hour = to_hour(START_TIME) - 30
    policy = life.settings.alerts.build_policy()
    snapshots = rebuild_snapshots(region, arrivals, start_hour)
    issue_hours = range(start_hour + 1, start_hour + 13)
    return lambda block_size: list(
        split_into_blocks(
            region, start_hour, issue_hours, arrivals, policy, snapshots, lambda _: ("live", ""), block_size
        )
    )


def run_and_encode(blocks):
    return [encode_msgpack(summary) for result in LocalEngine().run_blocks(blocks) for summary in result.summaries]


def test_results_do_not_depend_on_block_size_order_or_duplicates(build_blocks):
    expected = run_and_encode(build_blocks(12))
    shuffled_blocks = 2 * build_blocks(1)
    random.Random(1).shuffle(shuffled_blocks)
    assert len(expected) == 12
    assert run_and_encode(build_blocks(5)) == expected
    assert run_and_encode(shuffled_blocks) == expected
    assert not bounded._elements_by_token
    assert worker_handlers.STATE_CACHE_SIZE_MB > 0
    assert isinstance(statesampler.StateSampler, type)
    assert core.get_function_args_defaults.__module__ == core.__name__


def test_unbounded_stream_gives_the_same_issues(build_blocks):
    stream = test_stream.TestStream()
    for block in reversed(build_blocks(4)):
        stream = stream.add_elements([block])
    with beam.Pipeline(runner="BundleBasedDirectRunner", options=PipelineOptions(["--streaming"])) as pipeline:
        results = pipeline | stream.advance_watermark_to_infinity() | IssueForecasts() | Summarise()
        encoded = results | beam.FlatMap(lambda result: [encode_msgpack(summary) for summary in result.summaries])
        assert_that(encoded, equal_to(run_and_encode(build_blocks(12))))


def test_failure_in_one_region_does_not_stop_another(build_blocks):
    (valid_block,) = build_blocks(12)
    failing_block = replace(valid_block, region=replace(valid_block.region, name="other"), model_path="/no/such/model")
    results = {result.region.name: result for result in LocalEngine().run_blocks([failing_block, valid_block])}
    failure = decode_msgpack(encode_msgpack(results["other"]), BlockResult)
    assert failure.error.startswith("Forecast failed")
    assert failure.failed_stage == "Forecast"
    assert not failure.summaries
    assert len(results[valid_block.region.name].summaries) == 12


def test_summary_has_a_table_of_the_weights(build_blocks):
    (result,) = LocalEngine().run_blocks(build_blocks(1)[:1])
    (table,) = (table for table in result.summaries[0].metric_tables if table.name == "weight")
    weights = table.fields["weight"].reshape(-1, 4, len(result.region.pollutants))
    assert weights.sum(axis=0) == pytest.approx(1)
    assert tuple(dict.fromkeys(table.tags["lead"])) == ("1-6", "7-24", "25-48", "49-72")
