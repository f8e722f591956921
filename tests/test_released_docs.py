"""A program that was copied from the manual of an earlier release still runs. Spark's is tested in tests/spark."""

import subprocess
import sys

import pytest

from tests.released import PROGRAMS
from tests.service.harness import Server, environment


def run(page, folder, **variables):
    (folder / "page.py").write_text(PROGRAMS[page], "utf-8")
    command = [sys.executable, "page.py"]
    result = subprocess.run(command, cwd=folder, env=environment(**variables), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr  # an error in a callback is only logged


@pytest.mark.parametrize("page", sorted(PROGRAMS.keys() - {"docs/service.md", "docs/spark.md"}))
def test_a_page_runs_unchanged(page, tmp_path):
    run(page, tmp_path)


def test_the_clients_page_runs_unchanged(tmp_path):
    with Server(tmp_path) as server:
        run("docs/service.md", tmp_path, ONLINE_URL=server.url)
        assert server.report("eta")["events"] == 1
