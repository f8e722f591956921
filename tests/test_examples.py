"""Every example, every Python block of the manual, and every docstring's example runs."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from online import Report
from online.tracking.settings import FleetSettings

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def name(path):
    return str(path.relative_to(ROOT))


def run(program, folder):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, program], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=name)
def test_example(example, tmp_path):
    assert run(example, tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if PYTHON_BLOCK.search(page.read_text())], ids=name)
def test_code_in_the_manual(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(PYTHON_BLOCK.findall(page.read_text())))
    run("page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_in_the_manual_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("page", "model"), [("settings.md", FleetSettings), ("api.md", Report)])
def test_the_reference_names_every_field(page, model):
    text = (ROOT / "docs" / page).read_text()
    assert [field for field in model.model_fields if f"`{field}`" not in text] == []


@pytest.mark.parametrize(
    "source", [path for path in sorted(ROOT.glob("online/**/*.py")) if ">>> " in path.read_text()], ids=name
)
def test_docstring_examples(source):
    module = importlib.import_module(
        ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    )
    results = doctest.testmod(module)
    assert (results.failed, results.attempted > 0) == (0, True)
