"""Submitting, finding and cancelling a store's forecasting and training jobs on Flink."""

import logging
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from hashlib import sha256
from io import StringIO
from itertools import pairwise
from typing import Any

import apache_beam as beam
import grpc
import httpx
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions, PortableOptions
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.runner import PipelineResult, PipelineState

from ....models.errors import ConfigurationError, UnavailableError
from ....state.codec import encode_msgpack
from ...settings.cluster import ClusterSettings
from .jobs import PACKAGE_VERSION

DEFAULT_BEAM_OPTIONS = (
    "--flink_master=127.0.0.1:8081",
    "--job_endpoint=127.0.0.1:8099",
    "--environment_type=EXTERNAL",
    "--environment_config=127.0.0.1:50000",
    "--parallelism=2",
    "--sdk_worker_parallelism=2",
    "--max_parallelism=1024",  # fixed, so that a savepoint fits any parallelism
    "--default_sdk_harness_log_level=WARN",  # at INFO a worker logs every option
    "--experiments=disable_logging_submission_environment",
)
"""Defaults for the local cluster. The user's options are appended, and so override them."""

STREAMING_BEAM_OPTIONS = (
    "--streaming",
    "--checkpointing_interval=60000",
    "--max_bundle_size=1",  # blocks are few and large, so no stage should wait for another
)
MAX_TRAINING_ATTEMPTS = 3
"""Flink ignores Beam's `--number_of_execution_retries` once the cluster has a restart strategy."""
INACTIVE_JOB_STATES = "CANCELLING", "CANCELED", "FAILED", "FINISHED"

PipelineBuilder = Callable[[beam.Pipeline], object]

log = logging.getLogger(__name__)


class FlinkClient:
    """A client of Beam's job server and Flink's REST API.

    Raises:
        ConfigurationError: `beam_options` has a positional argument or an invalid value.
    """

    def __init__(self, settings: ClusterSettings, beam_options: Sequence[str]) -> None:
        _reject_positional_arguments(beam_options)
        # A savepoint applies only to the next forecasting job, so it is kept out of the other options.
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--savepoint_path")
        with _translate_parser_exit():
            parsed, self._user_options = parser.parse_known_args(beam_options)
            self.options = PipelineOptions([*DEFAULT_BEAM_OPTIONS, *self._user_options])
            self.options.get_all_options()  # forces validation
        self._savepoint_options = [f"--savepoint_path={parsed.savepoint_path}"] if parsed.savepoint_path else []
        self._rest_url = FlinkRunner.add_http_scheme(self.options.view_as(FlinkRunnerOptions).flink_master)
        self._job_endpoint = self.options.view_as(PortableOptions).job_endpoint

        # A running job keeps its graph and options, so its name includes a digest of them.
        configuration = encode_msgpack((PACKAGE_VERSION, settings.brokers, self._user_options))
        self._forecasting_job_prefix = f"{settings.name}_forecasting_"
        self._forecasting_job_name = self._forecasting_job_prefix + sha256(configuration).hexdigest()[:8]
        self._training_job_name = f"{settings.name}_training"
        self._is_training = False
        self._http = httpx.Client(timeout=60, headers={"Connection": "close"})  # a pooled connection may be stale

    def find_forecasting_job(self) -> str | None:
        """Return the id of the forecasting job if it is running or recovering."""
        job_ids = self._list_active_jobs(self._forecasting_job_name)
        return job_ids[0] if job_ids else None

    def start_forecasting_job(self, build_pipeline: PipelineBuilder) -> str:
        """Submit the forecasting job, replacing any with another release or other options, and return its id."""
        log.info("Starting the Flink job %s", self._forecasting_job_name)
        job_options = [*STREAMING_BEAM_OPTIONS, *self._savepoint_options]
        result = self._submit_job(self._forecasting_job_name, self._forecasting_job_prefix, build_pipeline, job_options)
        self._savepoint_options = []  # if Flink cannot read the savepoint, the next attempt starts from the store
        while (job_id := self.find_forecasting_job()) is None:
            if self._has_ended(result):
                cause = _get_failure_message(result) or "its Flink job was cancelled"
                raise UnavailableError(f"Forecasting cannot start: {cause}.")
            time.sleep(0.5)
        return job_id

    def run_training_job(self, build_pipeline: PipelineBuilder) -> str:
        """Run the training job until it ends. Return its error message, or "" if it did not fail."""
        self._is_training = True
        try:
            result = self._submit_job(self._training_job_name, self._training_job_name, build_pipeline)
            while not self._has_ended(result):
                for job_id in self._list_active_jobs(self._training_job_name):
                    causes = self.list_job_exceptions(job_id)
                    if len(causes) >= MAX_TRAINING_ATTEMPTS:
                        self.cancel_job(job_id)
                        return f"the Flink job {job_id} stopped {len(causes)} times, last with {causes[0]}"
                time.sleep(1)
            return _get_failure_message(result)
        finally:
            self._is_training = False

    def cancel_training_job(self) -> None:
        """Cancel the job for which another thread is waiting in `run_training_job`, if any."""
        if not self._is_training:
            return
        with suppress(UnavailableError):
            for job_id in self._list_active_jobs(self._training_job_name):
                self.cancel_job(job_id)

    def cancel_job(self, job_id: str) -> None:
        self._call_rest_api("PATCH", f"/jobs/{job_id}?mode=cancel")

    def list_job_exceptions(self, job_id: str) -> list[str]:
        """Return the root causes of the job's failures and restarts, newest first."""
        try:
            history = self._call_rest_api("GET", f"/jobs/{job_id}/exceptions")["exceptionHistory"]
        except UnavailableError:  # a restarted job manager has no record of the job
            return []
        return [_extract_root_cause(entry["stacktrace"]) for entry in history["entries"]]

    def _has_ended(self, result: PipelineResult) -> bool:
        try:
            return PipelineState.is_terminal(result.state)
        except grpc.RpcError as error:
            raise UnavailableError(f"Beam's job server at {self._job_endpoint} is unreachable. Restart it.") from error

    def _list_active_jobs(self, name_prefix: str) -> list[str]:
        """Return the ids of the running or recovering jobs whose names start with `name_prefix`."""
        return [
            job["jid"]
            for job in self._call_rest_api("GET", "/jobs/overview")["jobs"]
            if job["name"].startswith(name_prefix) and job["state"] not in INACTIVE_JOB_STATES
        ]

    def _call_rest_api(self, method: str, route: str) -> Any:
        try:
            return self._http.request(method, self._rest_url + route).raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise UnavailableError(
                f"Flink does not answer at {self._rest_url}. Start it, or give its address with --flink_master."
            ) from error

    def _submit_job(
        self, job_name: str, replaced_prefix: str, build_pipeline: PipelineBuilder, job_options: Sequence[str] = ()
    ) -> PipelineResult:
        """Submit a job. Once its pipeline is built, cancel the jobs whose names start with `replaced_prefix`."""
        replaced_job_ids = self._list_active_jobs(replaced_prefix)
        options = PipelineOptions([*DEFAULT_BEAM_OPTIONS, *job_options, *self._user_options, f"--job_name={job_name}"])
        try:
            self._reject_unknown_options(options)
            pipeline = beam.Pipeline(FlinkRunner(), options)
            build_pipeline(pipeline)
            for job_id in replaced_job_ids:
                self.cancel_job(job_id)
            return pipeline.run()
        except (grpc.RpcError, grpc.FutureTimeoutError) as error:
            raise UnavailableError(
                f"Beam's job server at {self._job_endpoint} or its expansion service did not accept the job "
                f"{job_name}. Check that they run, --job_endpoint, and `expansion_service` under [cluster]."
            ) from error
        except ValueError as error:
            raise ConfigurationError(f"Beam rejects these options: {_extract_root_cause(str(error))}") from error

    def _reject_unknown_options(self, options: PipelineOptions) -> None:
        """Raise `ConfigurationError` for an option that the job server lacks. Beam itself would ignore it."""
        with _translate_parser_exit():
            supported_urns = FlinkRunner().create_job_service(options).get_pipeline_options()
            names = PipelineOptions(self._user_options).get_all_options(drop_default=True, retain_unknown_options=True)
        for name in names:
            if f"beam:option:{name}:v1" not in supported_urns:
                raise ConfigurationError(f"Neither smogcast nor Beam has the option --{name}. Check its spelling.")


def _reject_positional_arguments(beam_options: Sequence[str]) -> None:
    for previous, argument in pairwise(["", *beam_options]):
        is_option_value = previous.startswith("--") and "=" not in previous
        if not argument.startswith("--") and not is_option_value:
            raise ConfigurationError(
                f"`smogcast run` does not take {argument}. Beam's options look like --parallelism=4."
            )


@contextmanager
def _translate_parser_exit() -> Iterator[None]:
    """Raise `ConfigurationError` where Beam's argument parser would print its usage and exit."""
    with redirect_stderr(StringIO()) as stderr:
        try:
            yield
        except SystemExit:
            cause = stderr.getvalue().rpartition("error: ")[2].strip()
            raise ConfigurationError(f"Beam rejects {cause}.") from None


def _get_failure_message(result: PipelineResult) -> str:
    """Return the error message of an ended job, or "" if it did not fail."""
    try:
        result.wait_until_finish()
    except (RuntimeError, grpc.RpcError) as error:
        return f"its Flink job failed with {_extract_root_cause(str(error))}"
    return ""


def _extract_root_cause(stack_trace: str) -> str:
    """Return the last unindented line, which holds the root cause in both Python and Java stack traces."""
    unindented_lines = [line for line in stack_trace.strip().splitlines() if line[:1].strip()]
    return unindented_lines[-1].removeprefix("Caused by: ")[:300]
