"""A real Kafka broker and a real Flink cluster on this machine's loopback: `python local.py up` or `down`."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

DEPLOY_DIRECTORY = Path(__file__).resolve().parent
JAR_DIRECTORY = DEPLOY_DIRECTORY.parents[1] / ".cluster"
HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 300
OPENED_JAVA_PACKAGES = "lang", "net", "io", "nio", "time", "util", "util.concurrent", "util.concurrent.atomic"


class Ports(NamedTuple):
    kafka: int = 9092
    controller: int = 9093
    rest: int = 8081
    rpc: int = 6123
    jobs: int = 8099
    artifacts: int = 8098
    expansion: int = 8097
    workers: int = 50000


@dataclass(frozen=True)
class LocalCluster:
    """Five processes, whose logs, data and process ids are kept in `folder`."""

    folder: Path
    ports: Ports = Ports()  # noqa: RUF009

    def start_all(self) -> None:
        """Start an empty cluster, and wait until all its ports accept connections."""
        for port in self.ports:
            if not is_port_free(port):
                sys.exit(f"Port {port} is in use. If that is the local cluster, `make cluster-down` stops it.")
        self.kill_all()
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self._write_configuration()
        try:
            processes = {name: self.start_process(name) for name in self._build_commands()}
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not all(map(_is_listening, self.ports)):
                for name, process in processes.items():
                    if process.poll() is not None:
                        sys.exit(f"The cluster did not start; see {self.folder / name}.log")
                if time.monotonic() > deadline:
                    sys.exit(f"The cluster did not start in {STARTUP_TIMEOUT_SECONDS} s; see the logs in {self.folder}")
                time.sleep(0.5)
        except BaseException:
            self.kill_all()
            raise

    def kill_all(self) -> None:
        for pid_path in self.folder.glob("*.pid"):
            self.kill_process(pid_path.stem)

    def start_process(self, name: str) -> subprocess.Popen[bytes]:
        environment = os.environ | {"NO_GCE_CHECK": "true"}  # or Google's libraries look for a metadata server
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                self._build_commands()[name],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        (self.folder / f"{name}.pid").write_text(str(process.pid))
        return process

    def kill_process(self, name: str) -> None:
        """Send SIGKILL to the process group of `name`, and wait until the process has exited."""
        pid_path = self.folder / f"{name}.pid"
        pid = pid_path.read_text()
        while _is_cluster_process(pid):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(pid), signal.SIGKILL)
            time.sleep(0.05)
        pid_path.unlink()

    def _build_commands(self) -> dict[str, list[str]]:
        ports = self.ports
        config_options = ["--configDir", str(self.folder)]
        job_server = [
            "org.apache.beam.runners.flink.FlinkJobServerDriver",
            f"--flink-master={HOST}:{ports.rest}",
            f"--job-host={HOST}",
            f"--job-port={ports.jobs}",
            f"--artifact-port={ports.artifacts}",
            "--expansion-port=0",
            f"--artifacts-dir={self.folder / 'artifacts'}",
        ]
        # The job server's own expansion service would run the Kafka reader in Docker.
        expansion_service = [
            "org.apache.beam.sdk.expansion.service.ExpansionService",
            str(ports.expansion),
            "--defaultEnvironmentType=EMBEDDED",
            "--experiments=use_deprecated_read",  # Flink itself then keeps the offsets, in its checkpoints
            "--filesToStage=config.yaml",  # anything small: an embedded worker has its classes already
        ]
        job_manager = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
        task_manager = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
        return {
            "kafka": self._build_java_command("kafka", 512, "kafka.Kafka", "kafka.properties"),
            "jobmanager": self._build_java_command("flink", 512, job_manager, *config_options),
            "taskmanager": self._build_java_command("flink", 2048, task_manager, *config_options),
            "beam": self._build_java_command("flink", 512, *job_server, "+", *expansion_service),
            "workers": [sys.executable, str(DEPLOY_DIRECTORY / "workers.py"), str(ports.workers)],
        }

    def _build_java_command(self, jar: str, heap_megabytes: int, *command: str) -> list[str]:
        return [
            *("java", f"-Xmx{heap_megabytes}m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
            *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in OPENED_JAVA_PACKAGES),
            "--enable-native-access=ALL-UNNAMED",  # Netty and the compression codecs load native libraries
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={self.folder}",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            *("-cp", str(JAR_DIRECTORY / f"{jar}.jar"), "Loopback", *command),
        ]

    def _write_configuration(self) -> None:
        ports = self.ports
        kafka_config = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{HOST}:{ports.kafka},CONTROLLER://{HOST}:{ports.controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{HOST}:{ports.controller}",
            "log.dirs": "kafka",
            "log.cleaner.enable": "false",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "broker.session.timeout.ms": 60_000,
        }
        flink_config = {
            "jobmanager.rpc.address": HOST,
            "jobmanager.rpc.port": ports.rpc,
            "jobmanager.bind-host": HOST,
            "rest.address": HOST,
            "rest.bind-address": HOST,
            "rest.port": ports.rest,
            "taskmanager.host": HOST,
            "taskmanager.bind-host": HOST,
            "taskmanager.numberOfTaskSlots": 4,
            "execution.checkpointing.dir": (self.folder / "checkpoints").as_uri(),
            "execution.checkpointing.savepoint-dir": (self.folder / "savepoints").as_uri(),
            "classloader.resolve-order": "parent-first",
            "heartbeat.interval": 2000,
            "pekko.ask.timeout": "60 s",
            # Flink's start scripts would compute these.
            "taskmanager.cpu.cores": 2,
            "taskmanager.memory.task.heap.size": "1792m",
            "taskmanager.memory.task.off-heap.size": "0m",
            "taskmanager.memory.framework.heap.size": "128m",
            "taskmanager.memory.framework.off-heap.size": "128m",
            "taskmanager.memory.managed.size": "128m",
            "taskmanager.memory.network.min": "64m",
            "taskmanager.memory.network.max": "64m",
            "taskmanager.memory.jvm-metaspace.size": "256m",
            "taskmanager.memory.jvm-overhead.min": "192m",
            "taskmanager.memory.jvm-overhead.max": "192m",
        }
        (self.folder / "kafka.properties").write_text(
            "".join(f"{key}={value}\n" for key, value in kafka_config.items())
        )
        (self.folder / "config.yaml").write_text(
            (DEPLOY_DIRECTORY / "config.yaml").read_text()
            + "".join(f"{key}: {value}\n" for key, value in flink_config.items())
        )
        (self.folder / "kafka").mkdir()
        (self.folder / "kafka" / "meta.properties").write_text(
            "version=1\nnode.id=1\ncluster.id=c21vZ2Nhc3QtbG9jYWwtMQ\n"
        )


def _is_cluster_process(pid: str) -> bool:
    """Return whether `pid` is a running process of this cluster. After a reboot, it may have been reused."""
    command = subprocess.run(["ps", "-ww", "-o", "command=", "-p", pid], capture_output=True, text=True).stdout
    return f"{JAR_DIRECTORY}{os.sep}" in command or str(DEPLOY_DIRECTORY / "workers.py") in command


def is_port_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


if __name__ == "__main__":
    cluster = LocalCluster(JAR_DIRECTORY / "run")
    if sys.argv[1:] == ["up"]:
        cluster.start_all()
        print("Kafka and Flink are up. Start the coordinator with `smogcast run --runner flink`.")
    elif sys.argv[1:] == ["down"]:
        cluster.kill_all()
    else:
        sys.exit(__doc__)
