import pytest
from support.service_harness import run_cli

from smogcast.models.errors import ConfigurationError
from smogcast.pipelines.feeds.poller import Poller
from smogcast.pipelines.settings import Settings

CHOICES = "choose from airnow, cams, eea, gios, grids, met-norway, open-meteo, openaq, tables."


def test_run_reports_unknown_provider_with_file_and_entry(server, tmp_path):
    tables = [f'[[feeds]]\nprovider = "{name}"\nurl = "{server.url}"\n' for name in ("gios", "eeea")]
    (tmp_path / "smogcast.toml").write_text("".join(tables))
    exit_code, _, stderr = run_cli("run", "--once", cwd=tmp_path, check=False)
    assert exit_code == 1
    assert stderr == f"smogcast: smogcast.toml: `feeds.provider` in entry 2: there is no provider 'eeea'; {CHOICES}\n"
    assert not server.requests


def test_poller_rejects_unknown_provider_in_settings_built_in_code():
    with pytest.raises(ConfigurationError, match=r"^`feeds\.provider` in entry 1: there is no provider 'eeea'"):
        Poller(Settings(feeds=[{"provider": "eeea"}]))
