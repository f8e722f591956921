"""The package works outside its checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.system


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def pip(*arguments, python=sys.executable):
    run(python, "-m", "pip", "--quiet", *arguments)


def test_the_demo_runs_from_a_git_url_with_only_the_declared_dependencies(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip(
        "install",
        "--constraint",
        ROOT / "requirements.lock",
        f"git+{ROOT.as_uri()}",
        python=tmp_path / "venv/bin/python",
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert "floor" in run(tmp_path / "venv/bin/online", "demo", cwd=tmp_path, env=environment).lower()
    shutil.rmtree(tmp_path / "venv")


def test_the_lowest_declared_versions_work(tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.fullmatch(r"(.+?)>=([\d.]+).*", line).expand(r"\1==\2") for line in declared]
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip("install", "--no-compile", "pytest", *lowest, python=python)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert "floor" in run(python, "-m", "online", "demo", cwd=tmp_path, env=environment).lower()
    smoke = [
        f"tests/service/test_{name}.py" for name in ("routes", "batches", "settings", "limits", "openapi")
    ]
    options = ["-q", "-m", "not system", "-p", "no:cacheprovider", "--basetemp", tmp_path / "runs"]
    run(python, "-m", "pytest", *options, *smoke, cwd=ROOT, env=environment)
    shutil.rmtree(tmp_path / "venv")


def test_the_demo_runs_from_a_wheel_in_a_folder_that_cannot_take_a_cache(tmp_path):
    site = tmp_path / "site"
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    pip("install", "--no-deps", "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    # Root ignores permissions, so a file also stands where each cache folder would go.
    folders = [path.parent for path in site.glob("online/**/__init__.py")]
    for folder in folders:
        (folder / "__pycache__").touch()
        folder.chmod(0o555)
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    environment = {"PYTHONPATH": path, "HOME": str(tmp_path), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
    try:
        first, second = (
            run(sys.executable, "-S", "-m", "online", "demo", cwd=tmp_path, env=environment) for _ in "12"
        )
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert "Compiling" in first
    assert "Compiling" not in second
    assert "floor" in second.lower()
