"""The Compose file, the Dockerfile and the systemd unit, as far as they can be checked without running them."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from support.servers import require_program

from smogcast.pipelines import settings
from smogcast.state.influx.settings import TOKEN_ENVIRONMENT_VARIABLE

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
COMPOSE = (DEPLOY / "compose.yaml").read_text()
PASSWORDS = sorted(set(re.findall(r"\$\{(\w+)", COMPOSE)))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


@pytest.fixture
def run_compose_config(tmp_path):
    """A function that runs `docker-compose config` with the named variables set, on a copy that has no .env."""
    shutil.copy(DEPLOY / "compose.yaml", tmp_path)
    command = [require_program("docker-compose"), "config", "--format", "json"]
    return lambda names: subprocess.run(
        command, cwd=tmp_path, env={"HOME": tmp_path} | {name: name.lower() for name in names}, capture_output=True
    )


@pytest.mark.parametrize("missing_name", PASSWORDS)
def test_compose_has_no_default_password(run_compose_config, missing_name):
    result = run_compose_config(set(PASSWORDS) - {missing_name})
    assert result.returncode
    assert missing_name in result.stderr.decode()
    assert missing_name.removesuffix("_PASSWORD") in (ROOT / "docs/deployment.md").read_text(encoding="utf-8")


def test_compose_pins_images_keeps_data_and_listens_on_loopback(run_compose_config):
    services = json.loads(run_compose_config(PASSWORDS).stdout)["services"]
    assert set(services) == {"smogcast", "influxdb", "grafana"}
    assert services["smogcast"]["image"] == f"smogcast:{PROJECT['project']['version']}"
    for name, service in services.items():
        assert re.search(r":\d+\.\d+\.\d+(\.dev\d+)?$", service["image"])
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert any(volume["type"] == "volume" for volume in service["volumes"])
        assert "healthcheck" in service or name == "smogcast"


def test_containers_agree_on_addresses_and_accounts():
    services = yaml.safe_load(COMPOSE)["services"]
    smogcast, influx, grafana = (services[name]["environment"] for name in ("smogcast", "influxdb", "grafana"))
    service_settings = settings.load(DEPLOY / "smogcast.toml")
    assert smogcast[TOKEN_ENVIRONMENT_VARIABLE] == f"{influx['INFLUXDB_USER']}:{influx['INFLUXDB_USER_PASSWORD']}"
    assert service_settings.influx.database == influx["INFLUXDB_DB"] == grafana["INFLUX_DATABASE"]
    assert str(service_settings.influx.url).rstrip("/") == grafana["INFLUX_URL"]
    assert grafana["INFLUX_READ_USER"] == influx["INFLUXDB_READ_USER"]
    assert grafana["INFLUX_READ_PASSWORD"] == influx["INFLUXDB_READ_USER_PASSWORD"]
    source = (DEPLOY / "grafana/provisioning/datasources/smogcast.yaml").read_text()
    assert set(re.findall(r"\$(\w+)", source)) <= set(grafana)
    assert services["smogcast"]["ports"][0].endswith(f":{service_settings.http.port}")
    assert services["smogcast"]["ports"][1].endswith(f":{service_settings.public.port}")
    assert service_settings.public.host == service_settings.http.host
    assert f"127.0.0.1:{service_settings.http.port}/health" in (DEPLOY / "Dockerfile").read_text()
    for source in (volume.split(":")[0] for service in services.values() for volume in service["volumes"]):
        assert not source.startswith("./") or (DEPLOY / source).exists()


def test_image_includes_every_install_input_and_runs_without_root():
    included_paths = set(re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    packages = {path.split("/")[0] for path in PROJECT["tool"]["setuptools"]["package-dir"].values()}
    assert {*packages, PROJECT["project"]["readme"], "pyproject.toml", "constraints.txt"} <= included_paths
    assert int(re.findall(r"^USER (\d+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[-1]) > 0


def test_image_and_install_steps_use_the_required_python_and_only_wheels():
    python_version = (ROOT / ".python-version").read_text().strip()
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    guide = (ROOT / "docs/deployment.md").read_text(encoding="utf-8")
    assert f"FROM python:{python_version}." in dockerfile
    assert f"python{python_version} -m venv" in guide
    for text in (dockerfile, guide):
        (install_command,) = re.findall(r"pip install .*", text)
        assert "--only-binary :all:" in install_command


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is for Linux")
def test_systemd_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "smogcast.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/smogcast/bin", str(Path(sys.executable).parent)))
    systemd_analyze = require_program("systemd-analyze")
    result = subprocess.run([systemd_analyze, "verify", "--man=no", unit], capture_output=True, text=True)
    assert not result.returncode
    assert unit.name not in result.stderr
    subprocess.run(
        [systemd_analyze, "security", "--offline=true", "--threshold=20", unit], check=True, capture_output=True
    )
