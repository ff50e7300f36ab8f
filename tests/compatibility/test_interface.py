"""The documented interface of 0.1.0. Additions are allowed, and removals fail.

`test_upgrade.py` covers the parts that need a tick or stored alerts: the columns of `forecast`, `alerts` and `status`,
the webhook payload, the template variables and the InfluxDB schema.
"""

import pytest

from smogcast.models.errors import SmogcastError
from smogcast.pipelines import settings

from .comparison import find_differences
from .harness import FIXTURE_DIRECTORY, load_fixture_json
from .observations import observe_commands, observe_http_interface, observe_other_columns, observe_resent_points
from .reports import REPORT_COMMANDS, observe_report_files

INTERFACE = load_fixture_json("interface.json")


def test_comparison_allows_additions_only():
    expected = {"rows": [{"mean": 1.5, "stale": False}]}
    assert find_differences(expected, {"rows": [{"mean": 1.5, "stale": False, "added": 1}], "notes": []}) == []
    assert find_differences(expected, {"rows": [{"mean": 1.5}]}) == ["/rows/0/stale: missing"]
    assert find_differences(expected, {"rows": [{"mean": 1.6, "stale": False}]})
    assert find_differences(expected, {"rows": [{"mean": 1.5, "stale": 0}]})
    assert find_differences(expected, {"rows": expected["rows"] * 2})


def test_commands_and_options_exist():
    assert find_differences(INTERFACE["commands"], observe_commands()) == []


def test_every_settings_key_loads(tmp_path):
    settings_path = (FIXTURE_DIRECTORY / "all_settings.toml").copy_into(tmp_path)
    assert settings.load(settings_path).store == tmp_path.resolve() / "data" / "store.db"


def test_unknown_settings_key_is_rejected(tmp_path):
    """The control for `test_every_settings_key_loads`: a removed key would not be ignored."""
    settings_path = tmp_path / "smogcast.toml"
    settings_path.write_text("[retention]\nremoved_key = 1\n")
    with pytest.raises(SmogcastError, match="removed_key"):
        settings.load(settings_path)


@pytest.mark.parametrize("name", INTERFACE["toml_examples"])
def test_settings_example_of_the_release_loads(name, tmp_path):
    settings_path = tmp_path / "smogcast.toml"
    settings_path.write_text(INTERFACE["toml_examples"][name], encoding="utf-8")
    settings.load(settings_path)


def test_columns_of_other_commands_exist(installation):
    """`alerts test` also renders the user template for every action, with `milder` and `revised` days."""
    assert find_differences(INTERFACE["columns"], observe_other_columns(installation)) == []


def test_http_paths_and_columns_exist(installation):
    assert all(response["is_served"] for response in INTERFACE["http"].values())
    assert find_differences(INTERFACE["http"], observe_http_interface(installation)) == []


def test_resend_writes_the_same_points(installation, release_outputs):
    assert find_differences(release_outputs["production"]["points"], observe_resent_points(installation)) == []


@pytest.mark.parametrize("command", REPORT_COMMANDS)
def test_report_files_and_columns_exist(command, tmp_path):
    actual = observe_report_files(tmp_path, [command])
    assert find_differences(INTERFACE["reports"][command], actual[command]) == []
