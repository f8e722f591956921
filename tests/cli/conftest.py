import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Timer
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from online.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def online(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        with pytest.raises(SystemExit) as leaving:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        status = leaving.value.code
        if isinstance(status, str):
            status, err = 1, err + status + "\n"
        result = json.loads(out) if "--json" in arguments and out else {}
        return SimpleNamespace(status=status, out=out, err=err, words=" ".join(out.split()), **result)

    return call


@pytest.fixture
def start(tmp_path):
    """Starts the command in a process of its own, with pipes."""
    processes, watchdogs = [], []

    def start(*arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "online", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes | options)
        )
        watchdogs.append(Timer(240, processes[-1].kill))  # so that waiting for a line that never comes ends
        watchdogs[-1].start()
        return processes[-1]

    yield start
    for process, watchdog in zip(processes, watchdogs, strict=True):
        watchdog.cancel()
        process.kill()
        process.wait()


@pytest.fixture
def events():
    """A watched model that is right for 1,500 events, and then 3 too low."""
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 2000))
    y = 2 * a - b + noise + 3 * (np.arange(2000) >= 1500)
    return pl.DataFrame({"a": a, "b": b, "guess": 2 * a - b, "y": y})
