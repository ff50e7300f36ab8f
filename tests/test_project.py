"""Rules on the source that import-linter cannot check, and what a wheel must hold."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("models", "state", "pipelines")


def test_only_the_command_line_names_its_flags():
    """Flink's coordinator passes Beam's own options, which are not smogcast's."""
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*") if path.suffix in (".py", ".j2")]
    paths_with_flags = {
        path.relative_to(ROOT).parent.as_posix()
        for path in paths
        if re.search(r"(?<![\w(;{-])--[a-z][\w-]*\b(?!:)", path.read_text(encoding="utf-8"))
    }
    assert paths_with_flags - {"pipelines/beam/flink"} == {"pipelines/cli"}


def test_models_open_no_file_and_read_no_clock():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "models").rglob("*.py"))
    called = {
        ast.unparse(node.func).split(".")[-1] for t in trees for node in ast.walk(t) if isinstance(node, ast.Call)
    }
    assert not called & {"open", "now", "today", "print"}


def test_reading_commands_load_nothing_heavy(demo):
    script = """
import contextlib, sys
from smogcast.pipelines.cli import main
for command in ("--help", "status", "forecast"):
    with contextlib.suppress(SystemExit):
        main([command])
print(*{"apache_beam", "pandas", "scipy", "matplotlib", "xgboost"} & sys.modules.keys(), file=sys.stderr)
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=demo, capture_output=True, text=True, check=True)
    assert "Market Square" in ran.stdout and ran.stderr.strip() == ""


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    expected = {f"smogcast/{path.relative_to(tmp_path).as_posix()}" for path in files}
    expected |= {"smogcast/__init__.py", "smogcast/py.typed"}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
