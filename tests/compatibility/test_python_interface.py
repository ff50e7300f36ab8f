"""The names, parameters, result attributes and examples of docs/python.md and docs/methods.md in 0.1.0."""

import inspect
import pkgutil
import tomllib
from contextlib import chdir
from datetime import UTC, datetime

import numpy as np
import pytest
import time_machine

from smogcast.models.errors import SmogcastError
from smogcast.models.hours import to_hour, to_time
from smogcast.models.kramers_moyal.moments import ConditionalMoments
from smogcast.models.qgamma.goodness import compare
from smogcast.pipelines import network, settings
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.state.store import Store

from .comparison import find_differences
from .harness import FIXTURE_DIRECTORY, NEXT_HOUR_TICK, UPGRADE_TIME, get_input_directory, load_fixture_json
from .python_names import is_defined

INTERFACE = load_fixture_json("interface.json")
EXAMPLES = INTERFACE["python_examples"]

# The names that the prose gives without their module. The examples import the remaining ones.
UNQUALIFIED_NAMES = [
    "smogcast.models.analogues.fuzzy",
    "smogcast.models.eof.tracking.Modes.is_filled",
    "smogcast.models.errors.SmogcastError",
    "smogcast.models.kramers_moyal.langevin.Langevin.diffusion_at",
    "smogcast.models.kramers_moyal.langevin.Langevin.drift_at",
    "smogcast.models.lags.search.QUICK",
]
# Keyword parameters that the prose names. The examples pass the remaining ones.
KEYWORD_PARAMETERS = {
    "smogcast.models.eof.decomposition.decompose": ["centre"],
    "smogcast.pipelines.backtest.replay.replay": ["every_hour"],
}
# For each example, the attributes of its variables that its comments or the prose name.
RESULT_ATTRIBUTES = {
    "methods-0": {"found": ["drift", "diffusion", "grid"]},
    "methods-1": {"found": ["patterns", "components", "variances", "explained"]},
    "methods-2": {"law": ["alpha", "q", "rate"]},
    "methods-4": {"forecast": ["centroid", "fuzziness", "membership"]},
}


def run_example(name):
    variables = {"__name__": "__main__"}
    exec(compile(EXAMPLES[name], name, "exec"), variables)
    return variables


@pytest.fixture
def example_directory(installation, release_directory):
    """Work in a directory like the demo's, with the release's store and a file of readings in `inbox/done`."""
    done_directory = installation.directory / "inbox" / "done" / "2024-02-09"
    done_directory.mkdir(parents=True)
    readings_path = get_input_directory(release_directory / "input", NEXT_HOUR_TICK) / "feed.csv"
    readings_path.copy(done_directory / "readings-20240209T10.csv")
    with chdir(installation.directory), time_machine.travel(UPGRADE_TIME):
        yield installation.directory


def test_documented_names_exist():
    names = INTERFACE["python_names"] + UNQUALIFIED_NAMES
    assert [name for name in names if not is_defined(name)] == []
    assert not is_defined("smogcast.models.eof.tracking.Modes.removed_name")


@pytest.mark.parametrize("name", KEYWORD_PARAMETERS)
def test_documented_keyword_parameters_exist(name):
    signature = inspect.signature(pkgutil.resolve_name(name))
    signature.bind_partial(**dict.fromkeys(KEYWORD_PARAMETERS[name]))


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name.startswith("methods")])
def test_methods_example_of_the_release_runs(name):
    variables = run_example(name)
    for variable, attributes in RESULT_ATTRIBUTES.get(name, {}).items():
        assert [attribute for attribute in attributes if not hasattr(variables[variable], attribute)] == []


def test_conditional_moments_add():
    assert callable(ConditionalMoments.__add__)


def test_comparison_has_goodness():
    assert len(compare(np.random.default_rng(0).gamma(3, 10, 2000)).goodness) >= 4


def test_hours_count_from_1970():
    time = datetime(1970, 1, 2, 1, tzinfo=UTC)
    assert to_hour(time) == 25
    assert to_time(25) == time


def test_read_options_take_the_keys_of_the_files_table():
    settings_text = (FIXTURE_DIRECTORY / "all_settings.toml").read_text(encoding="utf-8")
    assert ReadOptions(**tomllib.loads(settings_text)["files"]).clock == "UTC+1"


def test_caller_error_raises_smogcast_error(tmp_path):
    with pytest.raises(SmogcastError):
        Store.existing(tmp_path / "missing.db")


@pytest.mark.usefixtures("example_directory")
def test_file_example_of_the_release_runs():
    readings = run_example("python-0")["readings"]
    assert set(readings.rows["station"]) == {"north", "south"}


@pytest.mark.usefixtures("example_directory")
def test_forecast_example_of_the_release_runs(release_outputs):
    variables = run_example("python-1")
    region = variables["region"]
    assert list(region.station_ids) == ["north", "south"]
    assert list(region.pollutants) == ["pm10", "no2"]
    assert variables["paths"].shape[1:] == (72, 2, 2)
    expected_rows = release_outputs["production"]["commands"]["forecast --format json"]
    assert find_differences(expected_rows, list(variables["outlook"].daily_rows(day=1))) == []


@pytest.mark.usefixtures("example_directory")
def test_replay_example_of_the_release_runs():
    ensemble = run_example("python-2")["issue"].ensemble
    assert ensemble.mean.shape == (72, 2, 2)
    assert ensemble.deciles.shape == (9, 72, 2, 2)
    assert ensemble.trajectories.shape[1:] == (72, 2, 2)


def test_network_loads_a_list_of_files(example_directory):
    paths = list(example_directory.glob("inbox/done/*/*.csv"))
    ((region, arrivals),) = network.load(paths, settings.load())
    assert list(region.station_ids) == ["north", "south"]
    assert len(arrivals.readings["hour"])
