"""The manual's code runs, its settings load, its commands exist and its links lead somewhere."""

import re
import runpy
import tomllib
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import typer
from compatibility.harness import FakeServer
from compatibility.python_names import is_defined, list_documented_names
from support.service_harness import DEMO_NOW, run_cli

from smogcast.pipelines import cli, settings
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.feeds import providers
from smogcast.pipelines.settings.errors import collect_setting_keys

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def list_code_blocks(language):
    return [
        pytest.param(block, id=f"{path.stem}-{number}")
        for path, text in PAGES.items()
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))
    ]


PYTHON_EXAMPLES = list_code_blocks("python")
METHODS_EXAMPLES = [example for example in PYTHON_EXAMPLES if example.id.startswith("methods-")]
PROVIDER_EXAMPLES = [example for example in PYTHON_EXAMPLES if "(Provider):" in example.values[0]]
DEMO_EXAMPLES = [example for example in PYTHON_EXAMPLES if example not in METHODS_EXAMPLES + PROVIDER_EXAMPLES]


def run_example(code, directory):
    (directory / "example.py").write_text(code, encoding="utf-8")
    with chdir(directory):
        runpy.run_path("example.py")


@pytest.mark.parametrize("code", METHODS_EXAMPLES)
def test_methods_example_runs_in_an_empty_directory(code, tmp_path):
    run_example(code, tmp_path)


@pytest.mark.parametrize("code", DEMO_EXAMPLES)
def test_example_runs_in_the_demo_directory(code, lived, capsys):
    town = simulate_town(pd.Timestamp("2024-02-01", tz="UTC"), 17)
    for name in ("readings", "weather", "nwp"):
        getattr(town, name).to_csv(lived / f"{name}.csv", index=False)
    run_example(code, lived)
    assert capsys.readouterr().out or "print(" not in code


@pytest.mark.parametrize("code", PROVIDER_EXAMPLES)
def test_provider_example_supplies_a_forecast(code, tmp_path, monkeypatch):
    """Install the example as the page says, and poll a loopback server with it."""
    module_directory = tmp_path / "providers"
    module_directory.mkdir()
    (module_directory / "my_city.py").write_text(code, encoding="utf-8")
    monkeypatch.setattr(providers, "__path__", [*providers.__path__, str(module_directory)])
    registration = re.search(r'`"([\w-]+)": "([\w:]+)",` to `PROVIDERS`', PAGES[ROOT / "docs/feeds.md"])
    monkeypatch.setitem(providers.PROVIDERS, registration[1], registration[2])

    rows = [f"2024-02-09T{hour:02}:00Z,park,{20 + hour}" for hour in range(9)]
    with FakeServer() as server:
        server.feed_table = "\n".join(["time,station,pm10", *rows]).encode()
        (tmp_path / "smogcast.toml").write_text(f'[[feeds]]\nprovider = "{registration[1]}"\nurl = "{server.url}"\n')
        run_cli("run", "--once", "--now", "2024-02-09T09:10Z", cwd=tmp_path)
    result = run_cli("forecast", "--format", "csv", "--now", "2024-02-09T09:20Z", cwd=tmp_path)
    assert ",park," in result.out
    assert "My City" in result.err


def test_names_in_methods_page_exist():
    names = list_documented_names(PAGES[ROOT / "docs/methods.md"])
    assert len(names) > 50
    assert [name for name in names if not is_defined(name)] == []


@pytest.mark.parametrize("toml", list_code_blocks("toml"))
def test_settings_load(toml):
    assert settings.Settings.model_validate(tomllib.loads(toml)).model_fields_set >= tomllib.loads(toml).keys()


def test_every_setting_and_health_check_is_described():
    manual = "".join(PAGES.values())
    keys = collect_setting_keys(settings.Settings) - {"folder"}
    assert [
        key for key in keys if not re.search(rf"[`.\[]{key}\b|^{key} =|--{key.replace('_', '-')}", manual, re.M)
    ] == []
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("pipelines/health/*.py"))
    checks = set(re.findall(r'(?:Check\(\s*|^        )"(\w+)"(?:,|: \w+\.)', source, re.M))
    assert checks == set(re.findall(r"^\| `(\w+)` \|", PAGES[ROOT / "docs/operations.md"], re.M))


def test_the_demos_tour_runs(lived):
    tour = PAGES[ROOT / "docs/quickstart.md"].split("## Look around")[1].split("```")[1].splitlines()[1:]
    assert tour and all(run_cli(*line.split()[1:], "--now", DEMO_NOW, cwd=lived).out for line in tour)


def test_commands_and_their_options_exist():
    top = typer.main.get_command(cli.build_app([]))
    lines = [
        line
        for text in PAGES.values()
        for line in re.findall(r"(?:^|`)smogcast ([a-z][^`#\n]*)", extract_code(text), re.M)
    ]
    assert len(lines) > 50
    for line in lines:
        name, *words = line.split()
        command = top.commands[name]
        command = getattr(command, "commands", {}).get(words[0] if words else "", command)
        options = {"--help", *(option for parameter in command.params for option in parameter.opts)}
        assert set(re.findall(r"--[a-z-]+\b", line)) <= options or "flink" in line, line


def extract_code(text):
    return "\n".join(re.findall(r"```sh\n.*?```|`[^`\n]+`", text, re.S))


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```", "", text, flags=re.S)
        ):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), (path.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8") if anchor else "", re.M)
            assert anchor in {"", *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings)}, (
                path.name,
                anchor,
            )
