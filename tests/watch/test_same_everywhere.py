"""However the events arrive, and whenever the state is saved, a watched model's story is the same."""

import os
import subprocess
import sys

import numpy as np
import pytest

from online import Fleet, Monitor

EVENTS = 2400


@pytest.fixture
def troubled(one_shop):
    """A level that comes late, a null feature, a bias and a bad release."""
    shop, rows = one_shop, slice(EVENTS)
    X = shop.X.assign(
        km=shop.X["km"].mask(shop.after(600, 900)), city=shop.X["city"].mask(shop.after(2100), "Nice")
    )
    new = shop.after(1700)
    y, prediction = shop.y + 5 * shop.after(1000, 1300), shop.prediction - 2 * shop.noise * new
    columns = y, prediction, 1.7e9 + 600.0 * np.arange(len(y)), np.where(new, "v2", "v1")
    return X[rows], *(column[rows] for column in columns)


def told(report, alerts):
    fields = "recent", "totals", "inputs", "segments", "versions", "correctable_share"
    return report.model_dump(include=set(fields)) | dict(enumerate(map(dict, alerts)))


def test_singly_in_batches_across_a_save_and_with_labels_apart(troubled, tmp_path):
    X, y, prediction, times, versions = troubled
    whole, single, resumed, fleet = Monitor(), Monitor(), Monitor(), Fleet(pages_per_week=1e9)
    whole.observe_many(*troubled)
    assert {alert.kind for alert in whole.alerts} >= {"input", "excess_loss", "version"}
    for row, x in enumerate(X.to_dict("records")):
        single.observe(x, y[row], prediction[row], times[row], versions[row])
        fleet.predict("k", x, row, prediction[row], times[row], versions[row])
        fleet.label("k", row, y[row])
    for start in range(0, EVENTS, 333):
        resumed.observe_many(*(column[start : start + 333] for column in troubled))
        resumed.save(tmp_path / "state")
        resumed = Monitor.load(tmp_path / "state")
    expected = told(whole.report(), whole.alerts)
    assert told(single.report(), single.alerts) == expected
    assert told(resumed.report(), resumed.alerts) == expected
    assert told(fleet.report("k"), fleet.alerts("k")) == expected


def test_the_kernels_give_the_same_as_checked_python(troubled, tmp_path):
    troubled[0].to_csv(tmp_path / "X.csv", index=False)
    np.savez(tmp_path / "rest.npz", *troubled[1:])
    script = (
        "import numpy as np, pandas as pd, online; monitor = online.Monitor();"
        "monitor.observe_many(pd.read_csv('X.csv'), *np.load('rest.npz').values());"
        "print([(a.kind, a.start, a.end, a.message) for a in monitor.alerts], monitor.report().inputs)"
    )
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    compiled, checked = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_DISABLE_JIT": off, "PYTHONPATH": paths},
        )
        for off in "01"
    )
    assert b"version" in compiled
    assert checked == compiled
