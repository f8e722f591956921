"""A fleet that has learnt goes on in a forked child, as under gunicorn's --preload."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import faulthandler, os
import numpy as np, polars as pl
from online import Fleet

keys, y = ["a", "b", "c"] * 4000, np.arange(12_000.0)
batches = [(keys, None), (np.array(keys), None), (pl.Series(keys), None), (np.arange(12_000) % 3, {"city": keys})]
fleet = Fleet(threads=2)
for keys, X in batches:
    fleet.observe_many(keys, X, y)
if not (child := os.fork()):
    faulthandler.dump_traceback_later(60, exit=True)
    for keys, X in batches:
        fleet.observe_many(keys, X, y)
    print(sum(fleet.report(key).events + fleet.report(key).skipped for key in fleet), flush=True)
    os._exit(0)
os.waitpid(child, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_batches_with_text_keys_work_in_a_forked_child():
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=300, check=True
    )
    assert ran.stdout == "96000\n", ran.stderr
