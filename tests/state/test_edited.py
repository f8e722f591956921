"""State with valid checksums that this build did not write."""

import subprocess
import sys
from pathlib import Path
from shutil import copytree

import numpy as np
import pytest

import online
from online import Fleet, StateError
from tests.engine.test_state import rewritten
from tests.service.harness import ROOT


def saved_fleet():
    fleet, rng = Fleet(lags=2), np.random.default_rng(0)
    fleet.observe_many("a", rng.normal(size=(300, 3)), rng.normal(size=300))
    return fleet, fleet.predict("a", {"x0": 1.0}, id="p")


def other_lags(header):
    header["settings"]["lags"] = header["shapes"][0]["settings"]["lags"] = 7


@pytest.mark.parametrize(
    "edit",
    [
        lambda header: header.update(keys=["b"]),
        lambda header: header.update(keys=["a", "a"]),
        lambda header: header.update(last_seen=["yesterday"]),
        lambda header: header.update(labelled=["a"], labels=[{"team": 1}]),
        lambda header: header["tickets"][0].__setitem__(3, "AAAA"),
        lambda header: header["tickets"][0].__setitem__(3, "A" * 3200),
        lambda header: header["shapes"][0]["sizes"].update(rows=10**15),
        lambda header: header["shapes"][0]["sizes"].update(lags=-1),
        lambda header: header["fields"]["stream"].update(lanes=0),
        lambda header: header.update(fields="0123456789abcdef"),
        other_lags,
    ],
)
def test_a_header_that_contradicts_itself_is_refused(edit):
    with pytest.raises(StateError, match="damaged"):
        Fleet.load(rewritten(saved_fleet()[0].to_bytes(), edit))


def test_no_impossible_integer_crashes_or_hangs():
    command = [sys.executable, "-m", "tests.state.impossible"]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900, check=True)
    assert ran.stdout == ""


def test_a_build_with_more_fields_loads_this_one_s_state(tmp_path):
    fleet, served = saved_fleet()
    fleet.save(tmp_path / "state")
    package = copytree(Path(online.__file__).parent, tmp_path / "online", ignore=lambda *_: ["__pycache__"])
    for file, before in {
        "kernels/event.py": "    scale: float",
        "kernels/linear/fit.py": "    loss: float",
    }.items():
        text = (package / file).read_text()
        assert before in text
        (package / file).write_text(text.replace(before, f"    novel: float = 0.25\n{before}", 1))
    script = """
from online import Fleet
fleet = Fleet.load("state")
print(fleet.tracker("a").stream.model.long.novel, fleet.predict("a", id="p"), fleet._workspace.event.served.novel)
fleet.label("a", "p", 1.0)
print(fleet.report("a").loss, fleet.predict("a", {"x0": 2.0}))
"""
    variables = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(tmp_path)}
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    fleet.label("a", "p", 1.0)
    expected = [0.25, served, 0.25, fleet.report("a").loss, fleet.predict("a", {"x0": 2.0})]
    assert list(map(float, ran.stdout.split())) == pytest.approx(expected), ran.stderr
