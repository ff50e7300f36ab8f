"""A pool of Beam's Python workers, on loopback: `python workers.py PORT`, beside each task manager.

Beam's own pool listens on every interface, and runs code for any client. Outside Beam's container it also starts its
workers without the job's options, which they need in order to open a bucket.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2 as api
from apache_beam.portability.api import beam_fn_api_pb2_grpc, beam_provision_api_pb2, beam_provision_api_pb2_grpc
from google.protobuf.json_format import MessageToJson


class WorkerPool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self) -> None:
        self.workers: dict[str, subprocess.Popen[bytes]] = {}

    def StartWorker(self, request: api.StartWorkerRequest, context: object) -> api.StartWorkerResponse:
        with grpc.insecure_channel(request.provision_endpoint.url) as channel:
            provision_response = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
                beam_provision_api_pb2.GetProvisionInfoRequest(), metadata=[("worker_id", request.worker_id)]
            )
        environment = {
            "OMP_NUM_THREADS": "1",  # there is a worker for each core
            **os.environ,
            "WORKER_ID": request.worker_id,
            "PIPELINE_OPTIONS": MessageToJson(provision_response.info.pipeline_options),
            "CONTROL_API_SERVICE_DESCRIPTOR": str(request.control_endpoint),
        }
        command = [sys.executable, "-m", "apache_beam.runners.worker.sdk_worker_main"]
        self.workers = {worker_id: worker for worker_id, worker in self.workers.items() if worker.poll() is None}
        self.workers[request.worker_id] = subprocess.Popen(command, env=environment)
        return api.StartWorkerResponse()

    def StopWorker(self, request: api.StopWorkerRequest, context: object) -> api.StopWorkerResponse:
        if worker := self.workers.pop(request.worker_id, None):
            worker.kill()
            worker.wait()
        return api.StopWorkerResponse()


def run_server(port: str) -> None:
    server = grpc.server(ThreadPoolExecutor(1))
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    run_server(sys.argv[1])
